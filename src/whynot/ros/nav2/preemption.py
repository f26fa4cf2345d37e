"""Detects that another client has sent Nav2 a goal."""

import secrets
from collections.abc import Callable

from action_msgs.msg import GoalStatus, GoalStatusArray
from rclpy.serialization import deserialize_message
from unique_identifier_msgs.msg import UUID

from whynot.ros import topics
from whynot.ros.common.base_node import BaseNode

_GOAL_ID_PREFIX = b"whynot"
_UUID_SIZE_BYTES = 16


def make_goal_id() -> UUID:
    """Return a random id with a prefix that distinguishes whynot's goals from those of other clients."""
    return UUID(uuid=list(_GOAL_ID_PREFIX + secrets.token_bytes(_UUID_SIZE_BYTES - len(_GOAL_ID_PREFIX))))


class PreemptionMonitor:
    """Monitors an action's status topic. The goals in its first message are ignored, unless `is_driving` by then."""

    def __init__(self, node: BaseNode, action: str, *, is_driving: Callable[[], bool]) -> None:
        self._is_driving = is_driving
        # Each message lists minutes of finished goals, so it is deserialized only when it is polled.
        self._serialized_statuses = b""
        self._foreign_goal_ids: set[bytes] | None = None  # Other clients' goals, as of the latest poll.
        node.subscribe_raw(topics.get_goal_status_topic(action), self._on_statuses)

    def poll_preemption(self) -> bool:
        """Return True if another client has sent a goal since the previous call.

        A goal counts even if it has finished, since one of whynot's may have replaced it.
        """
        if not self._serialized_statuses:
            return False
        status_list = deserialize_message(self._serialized_statuses, GoalStatusArray).status_list
        self._serialized_statuses = b""
        statuses = {bytes(goal.goal_info.goal_id.uuid): goal.status for goal in status_list}
        previous_ids = self._foreign_goal_ids
        self._foreign_goal_ids = {goal_id for goal_id in statuses if not goal_id.startswith(_GOAL_ID_PREFIX)}
        if previous_ids is None:
            return any(statuses[goal_id] == GoalStatus.STATUS_EXECUTING for goal_id in self._foreign_goal_ids)
        return not self._foreign_goal_ids <= previous_ids

    def _on_statuses(self, serialized_statuses: bytes) -> None:
        self._serialized_statuses = serialized_statuses
        if self._foreign_goal_ids is None and not self._is_driving():
            self.poll_preemption()
