"""A simulation next to a mock robot, over DDS on loopback. Each standalone node represents a process."""

import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.importorskip("whynot_nav")

from rclpy.parameter import Parameter
from tf2_msgs.msg import TFMessage

from whynot.ros import conversions, topics
from whynot.ros.bringup.simulation_guard import find_conflict
from whynot.ros.common.spin import create_standalone_node
from whynot.ros.sim.follower_node import FollowerNode
from whynot.ros.testing.launcher import isolate_ros_domain


@pytest.fixture
def create_node(ros_graph):
    with ExitStack() as stack:
        yield lambda name, **options: stack.enter_context(
            create_standalone_node(name, **{"namespace": ros_graph.node.get_namespace(), **options})
        )


def add_publisher(node, topic):
    return node.create_publisher(topic.type, topic.name, 1)


def add_subscription(node, topic):
    return node.create_subscription(topic.type, topic.name, lambda _: None, 1)


@pytest.fixture
def get_conflict(ros_graph, create_node):
    """Start a simulation, and a real robot in another namespace. Return a function that checks for a conflict."""
    simulator = create_node("simulator")
    add_publisher(simulator, topics.CLOCK)
    add_publisher(simulator, topics.TF)
    add_publisher(create_node("slam", parameter_overrides=[Parameter("use_sim_time", value=True)]), topics.TF)
    add_publisher(create_node("other_robot", namespace="/other_robot"), topics.TF)

    def describe_conflict(max_clock_count=1):
        return find_conflict(ros_graph.node, ["tf"], max_clock_count=max_clock_count) or ""

    ros_graph.wait_until(
        "no conflict", lambda: ros_graph.node.count_publishers("tf") == 2 and not describe_conflict(), timeout_s=30
    )
    return describe_conflict


def test_find_conflict_simulated_publishers_returns_none(get_conflict):
    assert not get_conflict()


def test_find_conflict_excess_clock_is_reported(get_conflict):
    assert topics.CLOCK.name in get_conflict(max_clock_count=0)


def test_find_conflict_real_time_publisher_is_reported(ros_graph, create_node, get_conflict):
    add_publisher(create_node("base"), topics.TF)
    ros_graph.wait_until("the conflict", lambda: "'base'" in get_conflict(), timeout_s=30)


def test_guard_real_laser_on_scan_topic_exits_with_error(ros_graph):
    add_publisher(ros_graph.node, topics.SCAN)
    arguments = ["scan", "--ros-args", "--disable-external-lib-logs", "-r", f"__ns:={ros_graph.node.get_namespace()}"]
    command = [sys.executable, "-m", "whynot.ros.bringup.simulation_guard", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert process.returncode == 1
    assert "/scan" in process.stderr


def test_follower_real_velocity_subscriber_suspends_commands(ros_graph, create_node):
    follower, simulator = ros_graph.add_node(FollowerNode()), create_node("simulator")
    add_publisher(simulator, topics.CLOCK)
    add_subscription(simulator, topics.VELOCITY)
    observer = create_node("whynot_console")
    commands = observer.create_subscription(topics.VELOCITY.type, topics.VELOCITY.name, lambda _: None, 100)
    tf_publisher = add_publisher(ros_graph.node, topics.TF)

    def publish_pose(stamp_s):
        transform = conversions.transform_to_ros((0, 0, 0), follower.make_header(stamp_s), "base_link")
        tf_publisher.publish(TFMessage(transforms=[transform]))

    def take_stamp():
        taken = commands.handle.take_message(topics.VELOCITY.type, False)
        return taken and taken[0].header.stamp.sec

    ros_graph.wait_until("a command", lambda: publish_pose(1.0) or take_stamp() == 1)
    base = create_node("base")
    base_subscription = add_subscription(base, topics.VELOCITY)
    ros_graph.wait_until("the base", lambda: follower.count_subscribers(topics.VELOCITY.name) == 3)
    ros_graph.wait_until("the diagnostic", follower.checks["velocity"])
    ros_graph.wait_until(
        "a pose", lambda: publish_pose(2.0) or follower.transforms._links["base_link"].history[-1].stamp_s == 2
    )
    for _ in range(5):  # Poses that are still queued.
        ros_graph.executor.spin_once(timeout_sec=0.02)
    base.destroy_subscription(base_subscription)
    publish_pose(3.0)

    stamps = []
    ros_graph.wait_until("a later command", lambda: publish_pose(3.0) or stamps.append(take_stamp()) or 3 in stamps)
    assert 2 not in stamps


@pytest.mark.skipif(not shutil.which("fast-discovery-server"), reason="needs Fast DDS's discovery server")
def test_isolate_ros_with_discovery_server_reaches_no_robot():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["fast-discovery-server", "42", "-l", "127.0.0.1", "-p", str(port)]
    scenario = [sys.executable, Path(__file__).with_name("discovery_server_scenario.py"), f"127.0.0.1:{port}"]
    isolate_ros_domain()
    with subprocess.Popen(command) as server:
        try:
            assert subprocess.check_output(scenario, text=True, timeout=180).split()[-1] == "0"
        finally:
            server.kill()
