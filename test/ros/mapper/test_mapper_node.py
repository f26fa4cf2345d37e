import math

import numpy as np
import pytest

pytest.importorskip("whynot_nav")

from std_msgs.msg import Bool, Header, String
from tf2_msgs.msg import TFMessage

from whynot import Scan, Settings
from whynot.ros import conversions, topics
from whynot.ros.mapper.node import MapperNode
from whynot.ros.mapper.state_restore import make_empty_subgoals

ANGLES = np.radians(np.arange(360))


def start_mapper(ros_graph, robot_pose):
    """Return the node, and a function that publishes a scan."""
    mapper = ros_graph.add_node(MapperNode())
    transforms = [
        conversions.transform_to_ros(robot_pose, Header(frame_id="map"), "base_link"),
        conversions.transform_to_ros((0, 0, 0), Header(frame_id="base_link"), "laser"),
    ]
    mapper.add_publisher(topics.TF_STATIC).publish(TFMessage(transforms=transforms))
    scan_publisher = mapper.add_publisher(topics.SCAN)

    def publish_scan(ranges, stamp_s=None):
        scan = Scan((0, 0, 0), ANGLES, ranges, 5.0)
        scan_publisher.publish(conversions.scan_to_ros(scan, mapper.make_header(stamp_s, "laser")))

    return mapper, publish_scan


def start_trip(ros_graph):
    """Return the results of `start_mapper`, and a list that holds the latest Subgoals message."""
    mapper, publish_scan = start_mapper(ros_graph, (0, 0, 0))
    messages = ros_graph.subscribe(topics.SUBGOALS, max_count=1)
    mapper.add_publisher(topics.LAST_SUBGOALS).publish(make_empty_subgoals(1))
    mapper.add_publisher(topics.TRIP).publish(conversions.trip_to_ros(conversions.TripInfo(1, (9.0, 0.0), Settings())))
    return mapper, publish_scan, messages


def test_mapper_maps_only_returns_outside_footprint(ros_graph):
    mapper, publish_scan = start_mapper(ros_graph, (1.0, 1.0, math.pi / 2))
    maps = ros_graph.subscribe(topics.MAP, max_count=1)
    settings = Settings(footprint=[(0.5, 0.2), (-0.5, 0.2), (-0.5, -0.2), (0.5, -0.2)])
    mapper.add_publisher(topics.SETTINGS).publish(String(data=settings.model_dump_json()))
    ranges = np.full(360, 2.0)
    ranges[175:186] = ranges[85:96] = 0.42  # Inside the footprint at the rear, and outside it on the left.

    def publish_and_get_obstacles():
        publish_scan(ranges)
        grid = conversions.grid_from_ros(maps[0]) if maps else None
        return grid and grid.cells_to_world(np.argwhere(grid.cells >= settings.occupied_threshold)).tolist()

    obstacles = ros_graph.wait_until("obstacles", publish_and_get_obstacles)
    near_obstacles = [point for point in obstacles if math.dist(point, (1, 1)) < 1]
    assert near_obstacles and all(math.dist(point, (0.58, 1.0)) < 0.1 for point in near_obstacles)


def test_mapper_new_frontier_publishes_before_update_period(ros_graph):
    _, publish_scan, messages = start_trip(ros_graph)
    ranges = np.full(360, 2.0)

    def publish_and_get_message():
        publish_scan(ranges, stamp_s=1.0)  # With a constant stamp, only the first update is a periodic one.
        return messages[0] if messages else None

    assert not ros_graph.wait_until("the closed room", publish_and_get_message).subgoals
    ranges[:45] = np.inf
    ros_graph.wait_until("the new subgoal", lambda: publish_and_get_message().subgoals)


def test_mapper_merges_subgoals_once_estimator_asks(ros_graph):
    mapper, publish_scan, messages = start_trip(ros_graph)
    ranges = np.full(360, 3.5)
    ranges[:11] = ranges[15:26] = np.inf  # Two openings, on either side of a pillar.

    def publish_and_count_subgoals():
        publish_scan(ranges)
        return len(messages[0].subgoals) if messages else 0

    ros_graph.wait_until("two subgoals", lambda: publish_and_count_subgoals() == 2)
    mapper.add_publisher(topics.MERGE_SUBGOALS).publish(Bool(data=True))
    ros_graph.wait_until("one subgoal", lambda: publish_and_count_subgoals() == 1)
