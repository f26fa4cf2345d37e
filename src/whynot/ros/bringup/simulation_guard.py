"""Detects a real robot, or another simulation, on a simulation's topics.

Loopback does not separate programs on one computer, and a robot that lists this computer as a static peer still
connects to it. Such a robot would take the simulated scans, transforms and goals for its own.
"""

import argparse
import signal
import sys
import time
from collections.abc import Iterable, Sequence
from threading import Event
from typing import Any

import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import remove_ros_args

from whynot.ros import topics

_POLL_PERIOD_S = 0.25
_DISCOVERY_DURATION_S = 4.0  # Fast DDS repeats a missed announcement after 3 s.
# A process's publishers can be discovered seconds before its subscription to /clock.
_MIN_CONFLICT_DURATION_S = 5.0
_GUID_PREFIX_BYTES = 12  # The part of an endpoint's id that identifies its DDS participant, and so its process.
_OBSERVER_NAMES = ("_ros2cli", "rosbag2_recorder", "whynot_console")  # Prefixes of nodes that never drive a base.
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def find_conflict(node: Node, topic_names: Sequence[str], *, max_clock_count: int) -> str | None:
    """Describe an excess publisher of /clock, or a publisher of `topic_names` whose process runs on real time."""
    clock_publishers = node.get_publishers_info_by_topic(topics.CLOCK.name)
    if len(clock_publishers) > max_clock_count:
        return f"another simulation or a bag publishes {topics.CLOCK.name}. Set another ROS_DOMAIN_ID"
    simulated_participants = _get_participants(
        [*clock_publishers, *node.get_subscriptions_info_by_topic(topics.CLOCK.name)]
    )
    for topic_name in topic_names:
        for publisher in node.get_publishers_info_by_topic(topic_name):
            if not _get_participants([publisher]) <= simulated_participants:
                return (
                    f"'{publisher.node_name}' publishes {node.resolve_topic_name(topic_name)} without use_sim_time, so "
                    "a real robot may be connected. Give the simulation another namespace or ROS_DOMAIN_ID"
                )
    return None


def has_real_subscriber(node: Node, publisher: Any) -> bool:
    """Return True if `publisher` has a subscriber other than a simulator (a publisher of /clock) or an observer."""
    simulators = _get_participants(node.get_publishers_info_by_topic(topics.CLOCK.name))
    safe_subscriber_count = sum(
        _get_participants([subscriber]) <= simulators or subscriber.node_name.startswith(_OBSERVER_NAMES)
        for subscriber in node.get_subscriptions_info_by_topic(publisher.topic_name)
    )
    return (
        publisher.get_subscription_count() > safe_subscriber_count
    )  # DDS can match a subscriber before the graph lists it.


def _get_participants(endpoints: Iterable[Any]) -> set[bytes]:
    return {bytes(endpoint.endpoint_gid[:_GUID_PREFIX_BYTES]) for endpoint in endpoints}


def _wait_for_conflict(
    node: Node, topic_names: Sequence[str], stop_requested: Event, *, before_start: bool
) -> str | None:
    start_time_s = last_clear_time_s = time.monotonic()
    while not stop_requested.wait(_POLL_PERIOD_S):
        conflict = find_conflict(node, topic_names, max_clock_count=0 if before_start else 1)
        if conflict is None:
            last_clear_time_s = time.monotonic()
            if before_start and last_clear_time_s - start_time_s > _DISCOVERY_DURATION_S:
                break
        elif time.monotonic() - last_clear_time_s > _MIN_CONFLICT_DURATION_S:
            return conflict
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description="Exit with status 1 if a real robot shares a simulation's topics.")
    parser.add_argument("topic_names", nargs="*", help="The sensor and transform topics that the simulation publishes.")
    parser.add_argument("--before-start", action="store_true", help="Check once, and expect no /clock.")
    options = parser.parse_args(remove_ros_args(sys.argv)[1:])
    stop_requested = Event()

    def request_stop(*_: object) -> None:
        for stop_signal in _STOP_SIGNALS:  # Ctrl-C arrives twice: from the terminal, and from ros2 launch.
            signal.signal(stop_signal, signal.SIG_IGN)
        stop_requested.set()

    for stop_signal in _STOP_SIGNALS:
        signal.signal(stop_signal, request_stop)
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("simulation_guard", start_parameter_services=False)
    topic_names = [*options.topic_names, topics.COSTMAP.name, topics.STATUS.name]
    conflict = _wait_for_conflict(node, topic_names, stop_requested, before_start=options.before_start)
    node.destroy_node()
    rclpy.shutdown()
    if conflict:
        sys.exit(f"The simulation cannot run: {conflict}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
