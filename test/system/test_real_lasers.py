"""The nodes with scans as real laser drivers publish them."""

import itertools
from contextlib import suppress

import numpy as np
import pytest

pytest.importorskip("whynot_nav")

from rclpy.serialization import deserialize_message
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header
from support.apartment import GOAL
from support.laser_messages import make_cloud_fields, make_cloud_points
from support.node_stack import DRIVING_NODES
from tf2_msgs.msg import TFMessage
from whynot_nav.msg import State

from whynot.mapping.grid import FREE
from whynot.replay.bags.bag import Bag
from whynot.replay.log import SkipLog
from whynot.ros import conversions, topics
from whynot.sensors.messages import time_from_ros

CLOCK_TOPIC = topics.CLOCK._replace(name="clock")  # In the stack's namespace.
MAX_DECISION_LAG_S = 1.0


def publish_clock(stack, clock_publisher, time_s):
    clock_publisher.publish(Clock(clock=conversions.time_to_ros(time_s)))
    stack.client.executor.spin_once(timeout_sec=0)


def play_bag(stack, bag_path, duration_s):
    """Publish a bag's scans and transforms with a clock, no faster than the planner decides."""
    played_topics = topics.SCAN, topics.TF, topics.TF_STATIC
    publishers = {f"/{topic.name}": stack.create_publisher(topic) for topic in played_topics}
    clock_publisher, start_s = stack.create_publisher(CLOCK_TOPIC), None
    for record in Bag(bag_path, stack.output_directory).read_records(
        lambda channel: channel.topic in publishers, SkipLog()
    ):
        start_s = start_s or record.receive_time_s
        if record.receive_time_s > start_s + duration_s:
            return
        publish_clock(stack, clock_publisher, record.receive_time_s)
        publisher = publishers[record.channel.topic]
        publisher.publish(deserialize_message(record.data, publisher.msg_type))

        def has_caught_up(time_s=record.receive_time_s, start_s=start_s):
            decision_s = time_from_ros(stack.decisions[-1].header.stamp) if stack.decisions else start_s
            return decision_s > time_s - MAX_DECISION_LAG_S

        with suppress(TimeoutError):  # A best-effort scan may be lost.
            stack.client.wait_until("a decision", has_caught_up, timeout_s=0.2)


def test_trip_with_failing_lds_laser_holds_and_then_succeeds(stack):
    simulator = {"laser_driver": "lds", "laser_range": 3.5, "speed_up": 10, "faults": ["no_returns"], "fault_period": 6}
    stack.start_nodes(*DRIVING_NODES, simulator=simulator)
    stack.assert_trip_ends(stack.start_trip(GOAL), State.SUCCEEDED)
    assert stack.has_reported_state(State.HOLDING, "/scan' has failed")
    stack.assert_no_collision()


def test_planner_with_point_cloud_on_scan_topic_targets_opening(stack):
    stack.start_nodes("mapper", "estimator", "planner", planner={"publish_only": True})
    clock_publisher = stack.create_publisher(CLOCK_TOPIC)
    cloud_publisher = stack.client.node.create_publisher(PointCloud2, topics.SCAN.name, 1)
    links = [("map", "base_link"), ("base_link", "lidar")]
    transforms = [conversions.transform_to_ros((0, 0, 0), Header(frame_id=parent), child) for parent, child in links]
    transforms[1].transform.translation.z = 0.6
    stack.create_publisher(topics.TF_STATIC).publish(TFMessage(transforms=transforms))
    points = make_cloud_points((0, 0, 0.6))
    fields = make_cloud_fields(points[:, points[0] < 3.0])  # The wall in +x is missing.
    fields |= {"fields": [PointField(**field) for field in fields["fields"]], "data": fields["data"].tobytes()}
    times_s = itertools.count(100, 0.1)

    def publish_cloud_and_check_state():
        publish_clock(stack, clock_publisher, time_s := next(times_s))
        header = Header(stamp=conversions.time_to_ros(time_s), frame_id="lidar")
        cloud_publisher.publish(PointCloud2(header=header, **fields))
        return stack.decisions and stack.has_reported_state(State.PLAN_ONLY)

    stack.client.send_goal((10.0, 0.0))
    stack.client.wait_until("a decision", publish_cloud_and_check_state)
    assert stack.latest_decision.target[0] > 0.3


@pytest.fixture(scope="module")
def rplidar_stack(open_stack, shared_data):
    """A stack that has been played the first 15 s of a real RPLIDAR bag."""
    frames = {"map_frame": "odom"}
    parameters = dict.fromkeys(("mapper", "estimator", "explainer"), frames)
    parameters["planner"] = frames | {"publish_only": True}
    with open_stack() as stack:
        stack.start_nodes(*parameters, **parameters)
        stack.maps = stack.client.subscribe(topics.MAP, max_count=1)
        stack.client.wait_until("the scan subscribers", lambda: stack.client.node.count_subscribers("scan") == 2)
        stack.client.send_goal((11.0, 8.0), frame="odom")
        play_bag(stack, shared_data / "logs/rplidar_room.db3.zstd", duration_s=15)
        yield stack


def test_mapper_with_rplidar_bag_clears_space_only_inside_building(rplidar_stack):
    grid = conversions.grid_from_ros(rplidar_stack.maps[0])
    free_positions = grid.cells_to_world(np.argwhere(grid.cells == FREE))
    assert 25 < len(free_positions) * grid.resolution**2 < 50
    assert (free_positions > (-2, -2)).all() and (free_positions < (13.5, 4.5)).all()


def test_why_not_with_rplidar_bag_explains_second_subgoal(rplidar_stack):
    decision = next(message for message in reversed(rplidar_stack.decisions) if len(message.order) > 1)
    response = rplidar_stack.client.why_not(decision.order[1], decision.id)
    assert (response.error_code, response.decision) == (0, decision.id)
    assert f"Subgoal {decision.order[1]}" in response.text
