"""Captures a GraphSnapshot. It only subscribes and queries parameters and lifecycle states; it sends no command."""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from lifecycle_msgs.srv import GetState
from rcl_interfaces.srv import GetParameters, ListParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import parameter_value_to_python
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy, qos_profile_parameters
from sensor_msgs.msg import PointCloud2

from whynot.ros import topics
from whynot.ros.common.spin import create_standalone_node
from whynot.ros.doctor.graph_snapshot import (
    CLOUD_TYPE,
    GRID_TYPE,
    NAV2_NODES,
    PLANNER_NODE,
    SLAM_NODE,
    WHYNOT_NODES,
    Endpoint,
    GraphSnapshot,
    ReceivedMessage,
    get_base_name,
    may_be_slam_map,
)
from whynot.ros.topics import TopicSpec
from whynot.sensors.messages import time_from_ros

_RECORDED_TYPES = {
    topic.type.__name__: topic.type for topic in (topics.CLOCK, topics.TF, topics.SCAN, topics.MAP, topics.DIAGNOSTICS)
}
_QUERIED_NODE_NAMES = {get_base_name(name) for name in (*WHYNOT_NODES, *NAV2_NODES, SLAM_NODE)}
_REFRESH_PERIOD_S = 0.5
_MAX_DURATION_FACTOR = 3


def capture_snapshot(duration_s: float, scan_topic: str) -> GraphSnapshot:
    """Observe the graph for `duration_s`, or up to _MAX_DURATION_FACTOR times as long while replies are pending."""
    with create_standalone_node(f"whynot_doctor_{os.getpid()}", enable_rosout=False) as node:
        probe = GraphProbe(node, scan_topic)
        executor = SingleThreadedExecutor(context=node.context)
        executor.add_node(node)
        start_time_s = time.monotonic()
        try:
            while time.monotonic() - start_time_s < duration_s * (1 if probe.is_complete else _MAX_DURATION_FACTOR):
                executor.spin_once(timeout_sec=0.1)
        finally:
            executor.shutdown()
    return probe.snapshot


class GraphProbe:
    """Fills in `snapshot` while `node` spins."""

    def __init__(self, node: Any, scan_topic: str = "") -> None:
        self.snapshot = GraphSnapshot()
        self._node = node
        self._scan_topic = scan_topic
        self._subscribed_topics: set[TopicSpec] = set()
        self._service_clients: dict[str, Any] = {}
        self._pending_request_count = 0
        self._sim_time_s: float | None = None
        node.create_timer(_REFRESH_PERIOD_S, self._refresh_graph)

    @property
    def is_complete(self) -> bool:
        """Whether every discovered latched topic has delivered a message, and every queried node has replied."""
        return (
            all(topic.name in self.snapshot.received for topic in self._subscribed_topics if topic.latched)
            and self._pending_request_count == 0
            and all(self.snapshot.parameters.values())
        )

    def _refresh_graph(self) -> None:
        topic_names = [name for name, _ in self._node.get_topic_names_and_types()]
        endpoints = [endpoint for name in topic_names for endpoint in self._list_endpoints(name)]
        self.snapshot.endpoints = endpoints
        for topic, type_name, _, is_publisher, reliable, latched in endpoints:
            if is_publisher and type_name in _RECORDED_TYPES and (type_name != GRID_TYPE or may_be_slam_map(topic)):
                best_effort = not (latched and reliable)
                self._subscribe(
                    TopicSpec(topic, _RECORDED_TYPES[type_name], depth=100, latched=latched, best_effort=best_effort)
                )
        # Point clouds are large, so only the laser's is recorded.
        planner_topics = {endpoint.topic for endpoint in endpoints if get_base_name(endpoint.node) == PLANNER_NODE}
        for name in {self._scan_topic, *planner_topics}.intersection(self.snapshot.get_published_topics(CLOUD_TYPE)):
            self._subscribe(TopicSpec(name, PointCloud2, best_effort=True))
        for name, namespace in self._node.get_node_names_and_namespaces():
            if name in _QUERIED_NODE_NAMES:
                self._query_node(_join_name(namespace, name))

    def _list_endpoints(self, topic: str) -> list[Endpoint]:
        infos_by_is_publisher = {
            True: self._node.get_publishers_info_by_topic(topic),
            False: self._node.get_subscriptions_info_by_topic(topic),
        }
        return [
            Endpoint(
                topic,
                get_base_name(info.topic_type),
                _join_name(info.node_namespace, info.node_name),
                is_publisher,
                reliable=info.qos_profile.reliability != ReliabilityPolicy.BEST_EFFORT,
                latched=info.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL,
            )
            for is_publisher, infos in infos_by_is_publisher.items()
            for info in infos
            if info.node_name != self._node.get_name()
        ]

    def _subscribe(self, topic: TopicSpec) -> None:
        def record_message(message: Any) -> None:
            if topic.name == topics.CLOCK.name:
                self._sim_time_s = time_from_ros(message.clock)
            if topic.type is PointCloud2:
                message = PointCloud2(header=message.header)
            received = ReceivedMessage(message, time.time(), self._sim_time_s)
            self.snapshot.received.setdefault(topic.name, []).append(received)

        # A node can subscribe to a topic with only one type, even if it is published with two.
        has_other_type = any(other.name == topic.name and other.type != topic.type for other in self._subscribed_topics)
        if topic not in self._subscribed_topics and not has_other_type:
            self._subscribed_topics.add(topic)
            self._node.create_subscription(topic.type, topic.name, record_message, topic.get_qos(subscriber=True))

    def _query_node(self, node: str) -> None:
        """Repeat each request until it has a reply, since a reply that is sent before discovery completes is lost."""

        def store_state(response: Any) -> None:
            self.snapshot.lifecycle_states[node] = response.current_state.label

        if not self.snapshot.parameters.setdefault(node, {}):
            self._call_service(
                f"{node}/list_parameters",
                ListParameters,
                lambda response: self._request_parameters(node, response.result.names),
            )
        if node not in self.snapshot.lifecycle_states:
            self._call_service(f"{node}/get_state", GetState, store_state)

    def _request_parameters(self, node: str, names: list[str]) -> None:
        on_response = partial(self._store_parameters, node, names)
        self._call_service(f"{node}/get_parameters", GetParameters, on_response, names=names)

    def _store_parameters(self, node: str, names: list[str], response: Any) -> None:
        if len(response.values) == len(names):
            values = map(parameter_value_to_python, response.values)
            self.snapshot.parameters[node].update(zip(names, values, strict=True))
        elif len(names) > 1:  # One parameter without a value empties the whole response, so bisect.
            self._request_parameters(node, names[::2])
            self._request_parameters(node, names[1::2])

    def _call_service(self, name: str, service_type: Any, on_response: Callable[[Any], None], **fields: Any) -> None:
        def handle_future(future: Any) -> None:
            self._pending_request_count -= 1
            on_response(future.result())

        if name not in self._service_clients:
            self._service_clients[name] = self._node.create_client(
                service_type, name, qos_profile=qos_profile_parameters
            )
        client = self._service_clients[name]
        if client.service_is_ready():
            self._pending_request_count += 1
            client.call_async(service_type.Request(**fields)).add_done_callback(handle_future)


def _join_name(namespace: str, name: str) -> str:
    return f"{namespace.rstrip('/')}/{name}"
