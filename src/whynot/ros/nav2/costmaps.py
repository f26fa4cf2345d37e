"""Extracts the obstacles that only Nav2's costmaps have. An unusable costmap is a fault, and is never ignored."""

from functools import partial

from map_msgs.msg import OccupancyGridUpdate
from nav_msgs.msg import OccupancyGrid

from whynot.errors import InvalidMessageError
from whynot.keepout.overlay import extract_costmap_obstacles
from whynot.keepout.regions import Keepouts
from whynot.mapping.planning_map import PlanningMap
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode


class CostmapSubscriber:
    """Holds each topic's latest costmap, with its updates applied. None is required, since Nav2 avoids its own."""

    def __init__(self, node: BaseNode, names: tuple[str, ...]) -> None:
        self._node = node
        self._costmaps: dict[str, OccupancyGrid] = {}  # By topic name.
        for name in names:
            node.subscribe(topics.COSTMAP._replace(name=name), partial(self._on_costmap, name))
            node.subscribe(topics.get_costmap_updates_topic(name), partial(self._on_update, name))

    def get_keepouts(self, raw_map: PlanningMap) -> Keepouts:
        """Return the costmaps' lethal cells that are not obstacles in `raw_map`.

        Raises:
            WhynotError: A costmap is malformed, or cannot be transformed to the map frame.
        """
        map_frame, transforms = self._node.parameters.map_frame, self._node.transforms
        grids = (
            conversions.transform_grid_from_ros(costmap, map_frame, transforms, f"the costmap on '{name}'")
            for name, costmap in self._costmaps.items()
        )
        return tuple(keepout for grid in grids for keepout in extract_costmap_obstacles(raw_map, grid))

    def _on_costmap(self, name: str, costmap: OccupancyGrid) -> None:
        self._costmaps[name] = costmap

    def _on_update(self, name: str, update: OccupancyGridUpdate) -> None:
        patch = conversions.cells_from_ros(update.data, update.height, update.width)
        costmap = self._costmaps.get(name)
        if costmap is not None and min(update.x, update.y) >= 0:
            cells = conversions.cells_from_ros(costmap.data, costmap.info.height, costmap.info.width)
            if (window := cells[update.y :, update.x :][: update.height, : update.width]).shape == patch.shape:
                window[:] = patch
                return
        # Nav2 publishes the full costmap only when it is resized, and then only if it has a subscriber.
        self._costmaps.pop(name, None)
        raise InvalidMessageError(
            f"no full costmap that contains the update has been received on '{name}'; "
            "set always_send_full_costmap in Nav2"
        )
