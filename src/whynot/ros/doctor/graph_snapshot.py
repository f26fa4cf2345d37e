"""The endpoints, messages and parameters observed in a running ROS graph. Topic and node names are absolute."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

GRID_TYPE = "OccupancyGrid"
SCAN_TYPE = "LaserScan"
CLOUD_TYPE = "PointCloud2"
TF_TYPE = "TFMessage"
DIAGNOSTICS_TYPE = "DiagnosticArray"

MAPPER_NODE = "whynot_mapper"
PLANNER_NODE = "whynot_planner"
WHYNOT_NODES = (MAPPER_NODE, "whynot_estimator", PLANNER_NODE, "whynot_explainer")
GLOBAL_COSTMAP_NODE = "global_costmap/global_costmap"
COSTMAP_NODES = (GLOBAL_COSTMAP_NODE, "local_costmap/local_costmap")
VELOCITY_NODES = ("controller_server", "velocity_smoother", "collision_monitor")  # Commands pass through in this order.
NAV2_NODES = ("bt_navigator", "planner_server", "behavior_server", *VELOCITY_NODES, *COSTMAP_NODES)
SLAM_NODE = "slam_toolbox"


class Endpoint(NamedTuple):
    """A publisher or a subscription."""

    topic: str
    type: str  # The message type, without its package.
    node: str
    is_publisher: bool
    reliable: bool = True
    latched: bool = False


class ReceivedMessage(NamedTuple):
    message: Any
    wall_time_s: float
    sim_time_s: float | None = None  # The latest time on /clock when the message arrived.


@dataclass
class GraphSnapshot:
    endpoints: list[Endpoint] = field(default_factory=list)
    received: dict[str, list[ReceivedMessage]] = field(default_factory=dict)  # By topic.
    parameters: dict[str, dict[str, Any]] = field(default_factory=dict)  # By node; empty if the node did not reply.
    lifecycle_states: dict[str, str] = field(default_factory=dict)  # By node.

    def get_publishers(self, topic: str) -> list[Endpoint]:
        return [endpoint for endpoint in self.endpoints if endpoint.topic == topic and endpoint.is_publisher]

    def get_subscribers(self, topic: str) -> list[Endpoint]:
        return [endpoint for endpoint in self.endpoints if endpoint.topic == topic and not endpoint.is_publisher]

    def get_published_topics(self, type_name: str) -> list[str]:
        publishers = (endpoint for endpoint in self.endpoints if endpoint.is_publisher)
        return sorted({publisher.topic for publisher in publishers if publisher.type == type_name})

    def get_laser_topics(self) -> list[str]:
        """Return the published topics that whynot can use as a laser."""
        return self.get_published_topics(SCAN_TYPE) + self.get_published_topics(CLOUD_TYPE)

    def get_subscribed_topics(self, node: str, type_name: str) -> list[str]:
        subscribers = (endpoint for endpoint in self.endpoints if not endpoint.is_publisher)
        return [
            subscriber.topic for subscriber in subscribers if (subscriber.node, subscriber.type) == (node, type_name)
        ]

    def get_messages(self, topic: str, type_name: str) -> list[Any]:
        return [message for message, *_ in self.received.get(topic, []) if type(message).__name__ == type_name]


def get_base_name(name: str) -> str:
    """Return a topic, node or type name without its namespace."""
    return name.rpartition("/")[2]


def may_be_slam_map(topic: str) -> bool:
    """Return False if an OccupancyGrid topic's name marks it as a costmap, a mask or whynot's own output."""
    return not any(word in topic for word in ("costmap", "keepout", "mask", "/whynot/"))
