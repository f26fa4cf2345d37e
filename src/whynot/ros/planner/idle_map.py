"""Receives the map between trips, when the mapper sends none to the planner."""

from collections.abc import Callable

from nav_msgs.msg import OccupancyGrid
from rclpy.subscription import Subscription

from whynot.config import Settings
from whynot.mapping.planning_map import PlanningMap
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.topics import TopicSpec


class IdleMapSubscriber:
    """Subscribes to `map` only while it is enabled, since maps are large and are seldom needed."""

    def __init__(self, node: BaseNode, settings: Settings, on_map: Callable[[PlanningMap], object]) -> None:
        self._node, self._settings, self._on_map = node, settings, on_map
        self._topic: TopicSpec | None = None
        self._subscription: Subscription | None = None

    def set_enabled(self, enabled: bool) -> None:
        """Call this regularly, so that the subscription follows the publishers' QoS."""
        topic = self._match_publishers() if enabled else None
        if topic != self._topic:
            if self._subscription is not None:
                self._node.destroy_subscription(self._subscription)
            self._topic, self._subscription = topic, topic and self._node.subscribe(topic, self._on_map_message)

    def _match_publishers(self) -> TopicSpec:
        publishers = self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(topics.MAP.name))
        return topics.MAP.match_publishers(publishers)

    def _on_map_message(self, message: OccupancyGrid) -> None:
        if not message.data:  # slam_toolbox publishes empty maps until the laser hits something.
            return
        node, parameters = self._node, self._node.parameters
        grid = conversions.transform_grid_from_ros(message, parameters.map_frame, node.transforms, "the map")
        pose = node.transforms.lookup_pose(parameters.map_frame, parameters.robot_frame)
        self._on_map(PlanningMap(grid, pose, pose[:2], self._settings))
