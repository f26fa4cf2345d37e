"""Subscribes to Nav2's keepout mask. An unusable mask is a fault, and is never ignored."""

import numpy as np
from nav_msgs.msg import OccupancyGrid

from whynot.errors import ConfigError, InvalidMessageError, InvalidStateError, WhynotError
from whynot.keepout.conversions import EMPTY_MASK_WARNING
from whynot.keepout.mask_validation import validate_keepout_mask
from whynot.keepout.regions import KeepoutMask, Keepouts
from whynot.mapping.grid import OCCUPIED, GridMap
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.planner.state_store import PlannerStateStore

_DRIFT_TOLERANCE_M = 0.05  # A mask in a moving frame is updated once it has moved farther than this.


class KeepoutMaskSubscriber:
    """Requires a mask if its topic is configured, if it has a publisher, or if `store` records an earlier mask.

    Args:
        name: The parameter `keepout_topic`; empty for the default topic.
    """

    def __init__(self, node: BaseNode, name: str, store: PlannerStateStore) -> None:
        self._node = node
        self._store = store
        self._is_configured = bool(name)
        self._topic_name = node.resolve_topic_name(name or topics.KEEPOUT.name)
        if self._topic_name == node.resolve_topic_name(topics.WHYNOT_KEEPOUT.name):
            raise ConfigError(f"keepout_topic must not be '{self._topic_name}', which the planner publishes")
        self._description = f"the keepout mask on '{self._topic_name}'"
        self._message: OccupancyGrid | None = None
        self._validation_error: str | None = None
        self._mask_in_map: GridMap | None = None
        self._keepouts: Keepouts = ()
        node.subscribe(topics.KEEPOUT._replace(name=self._topic_name), self._on_mask)

    def get_keepouts(self) -> Keepouts:
        """Return the mask's lethal cells in the map frame. The robot must not move while this raises.

        Raises:
            InvalidStateError: A mask is required, and none has been received.
            WhynotError: The mask is invalid, or cannot be transformed to the map frame.
        """
        if self._message is None:
            if reason := self._get_wait_reason():
                raise InvalidStateError(f"no keepout mask has come on '{self._topic_name}'; {reason}")
            return ()
        if self._validation_error:
            raise InvalidMessageError(self._validation_error)
        map_frame, previous_mask = self._node.parameters.map_frame, self._mask_in_map
        if previous_mask is None or self._message.header.frame_id != map_frame:
            mask = conversions.transform_grid_from_ros(
                self._message, map_frame, self._node.transforms, self._description
            )
            if previous_mask is None or np.abs(mask.corners - previous_mask.corners).max() > _DRIFT_TOLERANCE_M:
                self._mask_in_map, self._keepouts = mask, KeepoutMask.from_grid("keepout", mask)
        return self._keepouts

    def require_mask(self) -> None:
        """Require a mask from now on, also after a restart."""
        self._store.update(keepout_topic=self._topic_name)

    def forget_mask(self) -> str:
        """Stop applying and requiring a mask whose server is gone, and return the reply for the user.

        Raises:
            InvalidStateError: `keepout_topic` is set, or the mask is still published.
        """
        if self._is_configured:
            raise InvalidStateError(
                f"keepout_topic requires a mask on '{self._topic_name}'; restart the planner without it"
            )
        if self._message is not None and self._node.count_publishers(self._topic_name):
            raise InvalidStateError(f"{self._description} is still published; stop its server first")
        self._message = None
        return self._store.update(keepout_topic="") or "The keepout mask is forgotten."

    def _get_wait_reason(self) -> str | None:
        if (earlier_topic := self._store.state.keepout_topic) and not self._is_configured:
            return (
                f"this robot has obeyed one on '{earlier_topic}', so start its server,"
                f" or call {topics.FORGET_KEEPOUT.name} to drive without it"
            )
        is_required = self._is_configured or self._node.count_publishers(self._topic_name)
        return "it must be reliable and transient local" if is_required else None

    def _on_mask(self, message: OccupancyGrid) -> None:
        self._message, self._mask_in_map, self._validation_error = message, None, None
        try:
            mask = conversions.grid_from_ros(message)
        except WhynotError:  # `get_keepouts` raises this again, with the topic's name.
            return
        try:
            validate_keepout_mask(mask, self._description)
        except WhynotError as error:
            self._validation_error = str(error)
        if self._validation_error or OCCUPIED in mask.cells:
            self.require_mask()
        else:
            self._node.get_logger().warning(f"The keepout mask on '{self._topic_name}' {EMPTY_MASK_WARNING}")
