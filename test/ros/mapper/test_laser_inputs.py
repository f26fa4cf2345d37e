"""Tests the mapper's lasers and their published faults, over DDS."""

import math

import numpy as np
import pytest

pytest.importorskip("whynot_nav")

from sensor_msgs.msg import LaserScan
from std_msgs.msg import Header, String
from support.laser_messages import ANGLES, HALF_WIDTH_M
from tf2_msgs.msg import TFMessage

from whynot import Scan, Settings
from whynot.mapping.grid import OCCUPIED
from whynot.ros import conversions, topics
from whynot.ros.mapper.node import MapperNode

ROOM_RANGES = HALF_WIDTH_M / np.maximum(np.abs(np.cos(ANGLES)), np.abs(np.sin(ANGLES)))
FRONT_HALF = slice(180, 540)

with_rear_laser = pytest.mark.parametrize(
    "ros_graph",
    [("-p", "extra_scan_topics:=[rear_scan]", "-p", "sensor_timeout:=0.7")],
    indirect=True,
    ids=["rear_laser"],
)


@pytest.fixture
def mapper(ros_graph):
    node = ros_graph.add_node(MapperNode())
    node.add_publisher(topics.SETTINGS).publish(String(data=Settings().model_dump_json()))
    links = ("map", "base_link", 0.0), ("base_link", "front", 0.0), ("base_link", "rear", math.pi)
    transforms = [
        conversions.transform_to_ros((0, 0, yaw), Header(frame_id=parent), child) for parent, child, yaw in links
    ]
    transforms[1].transform.translation.z = 0.6
    node.add_publisher(topics.TF_STATIC).publish(TFMessage(transforms=transforms))
    return node


@pytest.fixture
def wait_for_fault(ros_graph):
    """Return a function that calls `publish` until the fault contains `expected_text`, or is empty for None."""
    faults = ros_graph.subscribe(topics.LASER_FAULT, max_count=1)

    def wait(publish, expected_text):
        def publish_and_check():
            publish()
            return faults and (expected_text in faults[0].data if expected_text else not faults[0].data)

        ros_graph.wait_until(f"the laser fault {expected_text!r}", publish_and_check)

    return wait


def make_scan_publisher(ros_graph, mapper, topic_name, frame, beams=slice(None)):
    publisher = ros_graph.node.create_publisher(LaserScan, topic_name, 10)

    def publish(ranges=ROOM_RANGES):
        scan = Scan((0, 0, 0), ANGLES[beams], np.broadcast_to(ranges, ANGLES.shape)[beams], 12.0)
        publisher.publish(conversions.scan_to_ros(scan, mapper.make_header(frame=frame)))

    return publish


def test_laser_fault_no_return_since_startup_lasts_until_first_return(ros_graph, mapper, wait_for_fault):
    publish = make_scan_publisher(ros_graph, mapper, "scan", "front")
    wait_for_fault(lambda: publish(0.0), "since it started")
    wait_for_fault(publish, None)


def test_laser_fault_lost_returns_lasts_until_recovery(ros_graph, mapper, wait_for_fault):
    publish = make_scan_publisher(ros_graph, mapper, "scan", "front")
    wait_for_fault(publish, None)
    wait_for_fault(lambda: publish(math.inf), f"'{mapper.get_namespace()}/scan' has failed")
    assert mapper.checks["laser"]()
    wait_for_fault(publish, None)


@with_rear_laser
def test_laser_fault_extra_laser_missing_or_lagging_by_sensor_timeout_names_it(ros_graph, mapper, wait_for_fault):
    publish_front = make_scan_publisher(ros_graph, mapper, "scan", "front", FRONT_HALF)
    publish_rear = make_scan_publisher(ros_graph, mapper, "rear_scan", "rear", FRONT_HALF)
    wait_for_fault(publish_front, "rear_scan'")
    wait_for_fault(lambda: (publish_front(), publish_rear()), None)
    wait_for_fault(publish_front, "rear_scan' is over 0.7 s")


@with_rear_laser
def test_map_with_two_lasers_has_walls_of_both(ros_graph, mapper):
    publish_front = make_scan_publisher(ros_graph, mapper, "scan", "front", FRONT_HALF)
    publish_rear = make_scan_publisher(ros_graph, mapper, "rear_scan", "rear", FRONT_HALF)
    maps = ros_graph.subscribe(topics.MAP, max_count=1)

    def publish_and_get_wall_points():
        publish_front()
        publish_rear()
        grid = conversions.grid_from_ros(maps[0]) if maps else None
        wall_points = grid.cells_to_world(np.argwhere(grid.cells == OCCUPIED)).tolist() if grid else []
        return len(wall_points) > 400 and wall_points

    wall_points = ros_graph.wait_until("all four walls", publish_and_get_wall_points)
    assert np.abs(wall_points).max(axis=1) == pytest.approx(HALF_WIDTH_M, abs=0.06)
