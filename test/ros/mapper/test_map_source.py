import numpy as np
import pytest

pytest.importorskip("whynot_nav")

from nav_msgs.msg import MapMetaData, OccupancyGrid
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Header

from whynot import GridMap, Scan
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.mapper.map_source import MapSource, MapSourceParameters

HEADER = Header(frame_id="map")
SCAN_Y = 0.52
SCAN = Scan((0.52, SCAN_Y, 0.0), [0.0], [1.0], range_max=5.0)
SLAM_GRID = GridMap(np.full((30, 40), 20, np.int8), 0.1)


@pytest.fixture
def node(ros_graph):
    return ros_graph.add_node(BaseNode("mapper", FrameParameters))


def make_source(node, map_source):
    return MapSource(node, MapSourceParameters(map_source=map_source), map_frame="map")


def make_slam_publisher(ros_graph, durability=DurabilityPolicy.TRANSIENT_LOCAL, **qos):
    return ros_graph.node.create_publisher(topics.MAP.type, "map", QoSProfile(depth=1, durability=durability, **qos))


def add_nav2_costmap_node(ros_graph):
    ros_graph.add_node(BaseNode("global_costmap", FrameParameters)).subscribe(topics.WHYNOT_MAP, lambda _: None)


def make_scan_without_return(x):
    return Scan((x, SCAN_Y, 0.0), [0.0], [np.inf], range_max=4.0)


def get_cell_value(grid, point):
    cell = grid.world_to_cell(point)
    return grid.cells[cell] if grid.contains_cell(cell) else None


def get_latest_grid(messages):
    return conversions.grid_from_ros(messages[-1])


@pytest.mark.parametrize("durability", [DurabilityPolicy.TRANSIENT_LOCAL, DurabilityPolicy.VOLATILE])
@pytest.mark.parametrize("reliability", [ReliabilityPolicy.RELIABLE, ReliabilityPolicy.BEST_EFFORT])
def test_map_source_late_slam_with_any_qos_replaces_own_map(ros_graph, node, durability, reliability):
    source, maps = make_source(node, "auto"), ros_graph.subscribe(topics.MAP)
    source.add_scan(SCAN)
    assert source.publish_map(HEADER).resolution == 0.05
    ros_graph.wait_until("the map from scans", lambda: maps)

    slam_publisher = make_slam_publisher(ros_graph, durability, reliability=reliability)
    ros_graph.wait_until("SLAM's discovery", node.checks["map"])
    assert source.publish_map(HEADER) is None
    slam_message = conversions.grid_to_ros(SLAM_GRID, HEADER)
    grid = ros_graph.wait_until(
        "SLAM's map", lambda: slam_publisher.publish(slam_message) or source.publish_map(HEADER)
    )
    assert np.array_equal(grid.cells, SLAM_GRID.cells)
    assert [publisher.node_name for publisher in node.get_publishers_info_by_topic("map")] == [
        ros_graph.node.get_name()
    ]


def test_map_source_latched_map_in_other_frame_is_dropped(ros_graph, node):
    make_slam_publisher(ros_graph).publish(conversions.grid_to_ros(SLAM_GRID, Header(frame_id="world")))
    source = make_source(node, "slam")
    source.add_scan(SCAN)
    ros_graph.wait_until("the warning", lambda: "'world'" in node.diagnostics.run_checks()[-1].message)
    assert source.publish_map(HEADER) is None
    assert f"'{node.get_namespace()}/map'" in node.checks["map"]()


def test_map_source_without_nav2_subscriber_stays_within_slam_bounds(ros_graph, node):
    source = make_source(node, "slam")
    ros_graph.subscribe(topics.WHYNOT_MAP)  # A subscriber other than Nav2's costmap, such as RViz.
    make_slam_publisher(ros_graph).publish(conversions.grid_to_ros(SLAM_GRID, HEADER))
    ros_graph.wait_until("SLAM's map", lambda: source.publish_map(HEADER))
    source.add_scan(make_scan_without_return(3.5))
    assert get_cell_value(source.publish_map(HEADER), (6.0, SCAN_Y)) is None


def test_map_source_with_nav2_subscriber_keeps_space_beyond_slam_bounds(ros_graph, node):
    source, slam_publisher = make_source(node, "slam"), make_slam_publisher(ros_graph)
    maps = ros_graph.subscribe(topics.WHYNOT_MAP)
    slam_publisher.publish(conversions.grid_to_ros(SLAM_GRID, HEADER))
    ros_graph.wait_until("SLAM's map", lambda: source.publish_map(HEADER))
    add_nav2_costmap_node(ros_graph)
    ros_graph.wait_until("the map for Nav2", lambda: source.publish_map(HEADER) and maps)
    for x in (3.5, 7.0):
        source.add_scan(make_scan_without_return(x))

    slam_publisher.publish(conversions.grid_to_ros(GridMap(SLAM_GRID.cells + 1, 0.1, (-0.033, 0.0, 0.0)), HEADER))
    ros_graph.wait_until(
        "SLAM's update", lambda: source.publish_map(HEADER) and get_cell_value(get_latest_grid(maps), (1.0, 1.0)) == 21
    )
    for grid in (source.publish_map(HEADER), get_latest_grid(maps)):
        assert [get_cell_value(grid, (x, SCAN_Y)) for x in (6.0, 10.5)] == [0, 0]


def test_publish_map_growing_from_empty_slam_map_is_seldom_resized(ros_graph, node):
    source = make_source(node, "slam")
    add_nav2_costmap_node(ros_graph)
    maps = ros_graph.subscribe(topics.WHYNOT_MAP._replace(depth=50))
    make_slam_publisher(ros_graph).publish(OccupancyGrid(header=HEADER, info=MapMetaData(resolution=0.05)))
    ros_graph.wait_until("the map for Nav2", lambda: source.publish_map(HEADER) and maps)
    layouts = set()
    for x in np.arange(0.5, 6.0, 0.5):
        source.add_scan(make_scan_without_return(x))
        ros_graph.wait_until(
            "the next map",
            lambda x=x: source.publish_map(HEADER) and get_cell_value(get_latest_grid(maps), (x + 3.9, SCAN_Y)) == 0,
        )
        grid = get_latest_grid(maps)
        layouts.add((grid.cells.shape, tuple(np.round(grid.origin, 6))))
    assert len(layouts) == 2
