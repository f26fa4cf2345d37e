"""Provides the map to plan on: SLAM's map fused with the scans or, if no node publishes one, a map from scans alone.

Nav2 can drive only where its own map has a path. If its costmap subscribes to `whynot/map`, it gets the fused map too.
"""

from typing import Literal

import numpy as np
from nav_msgs.msg import OccupancyGrid
from pydantic import Field
from rclpy.publisher import Publisher
from rclpy.subscription import Subscription
from std_msgs.msg import Header

from whynot.errors import InvalidMessageError
from whynot.io import StrictModel
from whynot.mapping.fused_map import FusedMap
from whynot.mapping.grid import UNKNOWN, GridMap
from whynot.mapping.laser_mapper import LaserMapper
from whynot.mapping.scan import Scan
from whynot.mapping.sensor_model import SensorModels
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.topics import TopicSpec

_DISCOVERY_PERIOD_S = 0.5  # Wall time.
_GROWTH_STEP_M = 4.0  # Nav2's costmap clears its obstacles whenever the map is resized, so resize seldom.


class MapSourceParameters(StrictModel):
    map_source: Literal["auto", "slam"] = Field(
        "auto",
        description="With `auto`, build a map from scans and publish it, unless another node publishes `map`. With"
        " `slam`, always wait for that node.",
    )
    resolution: float = Field(0.05, ge=0.01, le=1, description="Cell size, in meters, of a map built from scans.")


class MapSource:
    """Holds the current map. Once SLAM is discovered there is no fallback to scans, so that `map` has one publisher."""

    def __init__(
        self,
        node: BaseNode,
        parameters: MapSourceParameters,
        *,
        map_frame: str,
        sensor_models: SensorModels | None = None,
    ) -> None:
        self._node = node
        self._map_frame = map_frame
        self._map_topic_name = node.resolve_topic_name(topics.MAP.name)
        self._sensor_models = sensor_models
        self._map: LaserMapper | FusedMap | None = None
        if parameters.map_source == "auto":
            self._map = LaserMapper(parameters.resolution, sensor_models=sensor_models)
        self._map_publisher: Publisher | None = None
        self._nav2_map_publisher: Publisher | None = None  # Created when Nav2's costmap subscribes.
        self._slam_subscription: Subscription | None = None
        self._slam_topic: TopicSpec | None = None  # With the QoS of `_slam_subscription`.
        self._slam_grid: GridMap | None = None
        node.checks["map"] = self._find_fault
        node.create_wall_timer(_DISCOVERY_PERIOD_S, self._discover_nodes)

    @property
    def grid(self) -> GridMap | None:
        return None if self._map is None else self._map.grid

    def restore_map(self, grid: GridMap) -> None:
        """Continue from the map of this node's previous run, unless SLAM provides the map."""
        if isinstance(self._map, LaserMapper):
            self._map.reset(grid)

    def add_scan(self, scan: Scan) -> None:
        if self._map is not None:
            self._map.add(scan)

    def publish_map(self, header: Header) -> GridMap | None:
        """Publish the map on `map` unless SLAM does, and on `whynot/map` if Nav2 subscribes.

        Returns:
            The map, or None while waiting for SLAM.
        """
        if self._map is None:
            return None
        if isinstance(self._map, LaserMapper):
            self._map_publisher = self._map_publisher or self._node.add_publisher(topics.MAP)
        grid = self._map.grid
        if publishers := [publisher for publisher in (self._map_publisher, self._nav2_map_publisher) if publisher]:
            message = conversions.grid_to_ros(_pad_to_growth_step(grid), header)
            for publisher in publishers:
                publisher.publish(message)
        return grid

    def _discover_nodes(self) -> None:
        self._discover_slam()
        if self._nav2_map_publisher is None:
            self._discover_nav2()

    def _discover_nav2(self) -> None:
        subscribers = self._node.get_subscriptions_info_by_topic(topics.WHYNOT_MAP.name)
        if any(subscriber.node_name == "global_costmap" for subscriber in subscribers):
            self._node.get_logger().info(f"Nav2 plans on '{topics.WHYNOT_MAP.name}'")
            self._nav2_map_publisher = self._node.add_publisher(topics.WHYNOT_MAP)
            if self._slam_grid is not None:
                self._map = self._create_fused_map(self._slam_grid)

    def _discover_slam(self) -> None:
        node = self._node
        other_publishers = [
            publisher
            for publisher in node.get_publishers_info_by_topic(topics.MAP.name)
            if (publisher.node_name, publisher.node_namespace) != (node.get_name(), node.get_namespace())
        ]
        topic = topics.MAP.match_publishers(other_publishers)
        if not other_publishers or topic == self._slam_topic:
            return
        node.get_logger().info(f"Using the map on '{self._map_topic_name}', which another node publishes")
        if self._map_publisher is not None:
            node.destroy_publisher(self._map_publisher)
        if self._slam_subscription is not None:
            node.destroy_subscription(self._slam_subscription)
        self._map = self._map_publisher = self._slam_grid = None
        self._slam_topic = topic
        self._slam_subscription = node.subscribe(topic, self._on_slam_map)

    def _on_slam_map(self, message: OccupancyGrid) -> None:
        if (frame := message.header.frame_id.lstrip("/")) != self._map_frame.lstrip("/"):
            raise InvalidMessageError(f"the map is in the frame '{frame}', but map_frame is '{self._map_frame}'")
        if not message.info.width * message.info.height:  # slam_toolbox's map is empty until the first return.
            message.info.width, message.info.height, message.data = 1, 1, [UNKNOWN]
        self._slam_grid = conversions.grid_from_ros(message)
        if isinstance(self._map, FusedMap):
            self._map.update_slam_map(self._slam_grid)
        else:
            self._map = self._create_fused_map(self._slam_grid)

    def _create_fused_map(self, slam_grid: GridMap) -> FusedMap:
        return FusedMap(slam_grid, is_shared=self._nav2_map_publisher is not None, sensor_models=self._sensor_models)

    def _find_fault(self) -> str | None:
        return f"no map has come on '{self._map_topic_name}'; is SLAM running?" if self._map is None else None


def _pad_to_growth_step(grid: GridMap) -> GridMap:
    """Pad `grid` so that each edge is a multiple of `_GROWTH_STEP_M` from the origin of the map frame."""
    step_cells = max(round(_GROWTH_STEP_M / grid.resolution), 1)
    frame_origin_cell = np.rint(grid.world_to_grid((0.0, 0.0))).astype(np.int64)
    shape = np.array(grid.cells.shape)
    low = -(-frame_origin_cell % step_cells)
    high = shape + (frame_origin_cell - shape) % step_cells
    return grid.crop(low.tolist(), high.tolist())
