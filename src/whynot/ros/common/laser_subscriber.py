"""A subscription to a laser topic of either LaserScan or PointCloud2."""

from collections.abc import Callable
from functools import partial

from rclpy.subscription import Subscription
from sensor_msgs.msg import LaserScan, PointCloud2

from whynot.ros import topics
from whynot.ros.common.base_node import BaseNode
from whynot.sensors.messages import Message

_TYPE_CHECK_PERIOD_S = 0.5
_MESSAGE_TYPES = {"sensor_msgs/msg/LaserScan": LaserScan, "sensor_msgs/msg/PointCloud2": PointCloud2}


class LaserSubscriber:
    """Resubscribes to match the publisher's type. `callback` gets the resolved topic name and the message."""

    def __init__(self, node: BaseNode, name: str, callback: Callable[[str, Message], None], depth: int) -> None:
        self.resolved_name = node.resolve_topic_name(name)
        self._node, self._callback = node, partial(callback, self.resolved_name)
        self._topic = topics.SCAN._replace(name=name, type=None, depth=depth)
        self._subscription: Subscription | None = None
        self._update_subscription()
        node.create_wall_timer(_TYPE_CHECK_PERIOD_S, self._update_subscription)

    def _update_subscription(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self.resolved_name)
        types = [
            _MESSAGE_TYPES[publisher.topic_type] for publisher in publishers if publisher.topic_type in _MESSAGE_TYPES
        ]
        if self._subscription is not None:
            if not types or self._topic.type in types:
                return
            self._node.destroy_subscription(self._subscription)
        self._topic = self._topic._replace(type=types[0] if types else LaserScan)
        self._subscription = self._node.subscribe(self._topic, self._callback)
