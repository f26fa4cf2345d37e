"""Each test starts from the snapshot of a healthy robot, and introduces one fault."""

from pathlib import Path

import numpy as np
import pytest
import yaml

pytest.importorskip("whynot_nav")

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan, PointCloud2
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from whynot.errors import ConfigError, FileAccessError
from whynot.mapping.grid import GridMap
from whynot.mapping.scan import Scan
from whynot.ros import conversions, topics
from whynot.ros.doctor.checks import run_checks
from whynot.ros.doctor.config import parse_launch_arguments
from whynot.ros.doctor.graph_snapshot import (
    NAV2_NODES,
    WHYNOT_NODES,
    Endpoint,
    GraphSnapshot,
    ReceivedMessage,
    get_base_name,
)
from whynot.ros.doctor.probe import GraphProbe

NOW_S = 1.7e9
GLOBAL_COSTMAP, LOCAL_COSTMAP = "/global_costmap/global_costmap", "/local_costmap/local_costmap"
BOX_FOOTPRINT = "[[0.4, 0.2], [0.4, -0.2], [-0.4, -0.2], [-0.4, 0.2]]"
SHIPPED_NAV2_PARAMETERS = yaml.safe_load((Path(__file__).parents[3] / "config" / "nav2.yaml").read_text())


def flatten_section(section, prefix=""):
    for name, value in section.items():
        yield from flatten_section(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]


def make_header(stamp, frame):
    return Header(stamp=conversions.time_to_ros(stamp), frame_id=frame)


def make_tf_message(stamp, *chain):
    links = zip(chain[::2], chain[1::2], strict=True)
    return TFMessage(transforms=[conversions.transform_to_ros((0, 0, 0), make_header(stamp, a), b) for a, b in links])


def make_snapshot(
    namespace="",
    scan="scan",
    tf=None,
    base="base_link",
    laser="laser",
    slam=True,
    latency_s=0.0,
    laser_latency_s=0.0,
    min_range_m=2.0,
):
    """Return the snapshot of a robot with SLAM and the shipped Nav2 parameters."""
    snapshot, tf, scan = GraphSnapshot(), f"{namespace}/tf" if tf is None else tf, f"{namespace}/{scan}"
    sweep = Scan((0, 0, 0), np.linspace(-3, 3, 10), [min_range_m, *[2.0] * 9], 12.0)
    links = ["odom", base, *(["map", "odom"] * slam)]
    times = NOW_S + np.arange(10) / 10
    grid = conversions.grid_to_ros(GridMap(np.array([[0, 70, 100]], np.int8), 0.05), make_header(NOW_S, "map"))
    snapshot.received = {
        scan: [
            ReceivedMessage(conversions.scan_to_ros(sweep, make_header(t - latency_s - laser_latency_s, laser)), t)
            for t in times
        ],
        tf: [ReceivedMessage(make_tf_message(t - latency_s - 0.25, *links), t) for t in times],  # later than the scans
        f"{tf}_static": [ReceivedMessage(make_tf_message(0, base, "laser"), NOW_S)],
        **({f"{namespace}/map": [ReceivedMessage(grid, NOW_S)]} if slam else {}),
    }
    snapshot.endpoints = [
        *(
            Endpoint(topic, type(item[0].message).__name__, f"{namespace}/driver", True)
            for topic, item in snapshot.received.items()
        ),
        Endpoint(f"{namespace}/navigate_to_pose/_action/status", "GoalStatusArray", f"{namespace}/bt_navigator", True),
        Endpoint(f"{namespace}/goal_pose", "PoseStamped", f"{namespace}/bt_navigator", False),
        Endpoint(f"{namespace}/cmd_vel", "Twist", f"{namespace}/velocity_smoother", True),
        Endpoint(f"{namespace}/cmd_vel", "Twist", f"{namespace}/base", False),
    ]
    for node in NAV2_NODES:
        if section := SHIPPED_NAV2_PARAMETERS.get(f"/**/{get_base_name(node)}"):
            snapshot.parameters[f"{namespace}/{node}"] = dict(
                flatten_section(section["ros__parameters"]), use_sim_time=False
            )
    return snapshot


def get_result_texts(snapshot, *arguments, level=("FAULT", "advice")):
    return [
        f"{item.level} {item.text}"
        for _, item in run_checks(snapshot, parse_launch_arguments(list(arguments)))
        if item.level in level
    ]


def assert_single_result(snapshot, *expected_fragments, arguments=()):
    (text,) = get_result_texts(snapshot, *arguments)
    assert all(fragment in text for fragment in expected_fragments), text


def test_run_checks_healthy_robot_passes():
    assert get_result_texts(make_snapshot()) == []
    assert len(get_result_texts(make_snapshot(), level=["ok"])) >= 7


@pytest.mark.parametrize(
    ("snapshot", "remedies"),
    [
        (make_snapshot(scan="front/scan"), ["scan_topic:=/front/scan"]),
        (
            make_snapshot(namespace="/jackal", scan="front/scan"),
            ["namespace:=jackal", "scan_topic:=/jackal/front/scan"],
        ),
    ],
)
def test_run_checks_suggested_arguments_fix_names(snapshot, remedies):
    for applied_count in range(len(remedies)):
        assert_single_result(snapshot, "FAULT", f"Give {remedies[applied_count]}", arguments=remedies[:applied_count])
    assert get_result_texts(snapshot, *remedies) == []


def test_check_scans_point_cloud_is_accepted():
    snapshot = make_snapshot(scan="points")
    snapshot.received["/points"] = [
        item._replace(message=PointCloud2(header=item.message.header)) for item in snapshot.received["/points"]
    ]
    snapshot.endpoints = [
        endpoint._replace(type="PointCloud2") if endpoint.topic == "/points" else endpoint
        for endpoint in snapshot.endpoints
    ]
    assert_single_result(snapshot, "FAULT", "Give scan_topic:=/points")
    assert get_result_texts(snapshot, "scan_topic:=points") == []


def test_check_parameters_inf_is_valid_is_fault():
    snapshot = make_snapshot()
    snapshot.parameters["/local_costmap/local_costmap"]["obstacle_layer.scan.inf_is_valid"] = True
    assert_single_result(snapshot, "FAULT", "inf_is_valid: true", "Set it to false")


def test_check_frames_global_tf_topic_is_suggested():
    snapshot = make_snapshot(namespace="/one", tf="/tf")
    assert_single_result(snapshot, "tf_topic:=/tf", arguments=["namespace:=one"])
    assert get_result_texts(snapshot, "namespace:=one", "tf_topic:=/tf", "tf_static_topic:=/tf_static") == []


def test_run_checks_other_namespace_is_ignored():
    one, other = make_snapshot(namespace="/one"), make_snapshot(namespace="/two")
    other.parameters["/two/planner_server"] |= {"GridBased.allow_unknown": True, "use_sim_time": True}
    both = GraphSnapshot(
        one.endpoints + other.endpoints, one.received | other.received, one.parameters | other.parameters
    )
    assert get_result_texts(both, "namespace:=one") == []
    assert len(get_result_texts(both, "namespace:=two")) == 2


@pytest.mark.parametrize(
    ("snapshot", "expected_fragments"),
    [
        (GraphSnapshot(), ["FAULT", "ROS_DOMAIN_ID"]),
        (make_snapshot(base="chassis_link"), ["FAULT", "no frame 'base_link'", "chassis_link"]),
        (make_snapshot(slam=False), ["FAULT", "--frame-id map --child-frame-id odom"]),
        (make_snapshot(laser="lidar"), ["FAULT", "No scan can be placed", "'lidar'"]),
        (make_snapshot(latency_s=0.8), ["advice", "0.80 s after"]),
        (make_snapshot(latency_s=3), ["FAULT", "3.00 s after"]),
        (make_snapshot(latency_s=-3), ["FAULT", "3.00 s before", "Synchronise"]),
        (make_snapshot(latency_s=NOW_S - 100), ["FAULT", "days from"]),
        (make_snapshot(min_range_m=0.15), ["advice", "1 of 10 beams"]),
    ],
)
def test_run_checks_frame_or_clock_fault_is_reported(snapshot, expected_fragments):
    assert_single_result(snapshot, *expected_fragments)


def test_check_frames_laser_clock_offset_is_fault():
    assert "the same clock as the odometry" in get_result_texts(make_snapshot(laser_latency_s=1.2), level=["FAULT"])[0]


@pytest.fixture
def simulated_snapshot():
    snapshot = make_snapshot(latency_s=NOW_S - 100)
    scans = snapshot.received["/scan"]
    snapshot.received["/scan"] = [scan._replace(sim_time_s=scan.wall_time_s - NOW_S + 100) for scan in scans]
    snapshot.received["/clock"] = [ReceivedMessage(Clock(), NOW_S)]
    for values in snapshot.parameters.values():
        values["use_sim_time"] = True
    return snapshot


def test_check_clocks_all_nodes_on_sim_time_passes(simulated_snapshot):
    assert get_result_texts(simulated_snapshot, "use_sim_time:=true") == []


def test_check_clocks_real_time_node_in_simulation_is_named(simulated_snapshot):
    simulated_snapshot.parameters[LOCAL_COSTMAP]["use_sim_time"] = False
    assert_single_result(simulated_snapshot, f"use_sim_time:=true for {LOCAL_COSTMAP}, whynot's launch.")
    assert "ok Simulated time" not in get_result_texts(simulated_snapshot, level=["ok"])


def test_check_clocks_sim_time_on_real_robot_is_fault():
    assert_single_result(make_snapshot(), "FAULT", "use_sim_time:=false", arguments=["use_sim_time:=true"])


@pytest.mark.parametrize(
    ("node", "name", "value", "expected_fragments"),
    [
        ("/planner_server", "Smac.allow_unknown", True, ["FAULT", "Smac.allow_unknown: true"]),
        ("/controller_server", "goal_checker.xy_goal_tolerance", 0.3, ["FAULT", "to 0.2."]),
        ("/controller_server", "goal_checker.yaw_goal_tolerance", 0.25, ["advice", "3.15"]),
        ("/bt_navigator", "default_server_timeout", 20, ["advice", "1000"]),
        (GLOBAL_COSTMAP, "track_unknown_space", False, ["FAULT", "unknown space"]),
        (GLOBAL_COSTMAP, "lethal_cost_threshold", 100, ["FAULT", "to 55."]),
        (GLOBAL_COSTMAP, "robot_radius", 0.3, ["FAULT", "robot_radius:=0.3"]),
        (GLOBAL_COSTMAP, "footprint_padding", 0.11, ["FAULT", "robot_radius:=0.32"]),
        (GLOBAL_COSTMAP, "footprint", BOX_FOOTPRINT, ["advice", f'footprint:="{BOX_FOOTPRINT}"']),
        (LOCAL_COSTMAP, "robot_radius", 0.22, ["advice", "jams"]),
        ("/slam_toolbox", "base_frame", "base_footprint", ["FAULT", "no such frame", "base_link"]),
        ("/slam_toolbox", "mode", "localization", ["FAULT", "does not grow"]),
    ],
)
def test_run_checks_invalid_parameter_is_reported(node, name, value, expected_fragments):
    snapshot = make_snapshot()
    snapshot.parameters.setdefault(node, {})[name] = value
    assert_single_result(snapshot, *expected_fragments)


@pytest.mark.parametrize(
    ("endpoints", "expected_fragments"),
    [
        ([("/cmd_vel", "TwistStamped", "/mux", False)], ["FAULT", "enable_stamped_cmd_vel to true"]),
        ([("/cmd_vel", "TwistStamped", "/base", False)], None),  # It subscribes to both types.
        ([("/nav", "Twist", "/controller_server", True), ("/in", "Twist", "/mux", False)], ["FAULT", "for /in"]),
        ([("/goal_pose", "PoseStamped", "/rviz", True)], ["advice", "/whynot/goal_pose"]),
        ([("/map", "OccupancyGrid", "/map_server", True)], ["FAULT", "each publish"]),
        ([("/map", "OccupancyGrid", "/planner_server", False, True, True)], ["FAULT", "transient local"]),
        ([("/map", "OccupancyGrid", GLOBAL_COSTMAP, False)], ["advice", "map_topic to /whynot/map"]),
        ([("/whynot/map", "OccupancyGrid", GLOBAL_COSTMAP, False), ("/whynot/map", "OccupancyGrid", "/a", True)], None),
        (
            [("/odom", "Odometry", "/a", True, False), ("/odom", "Odometry", LOCAL_COSTMAP, False)],
            ["FAULT", "reliable"],
        ),
        (
            [("/odom", "Odometry", "/a", True, False), ("/odom", "Odometry", "/b", False)],
            None,
        ),  # Neither node is this robot's.
        ([("/local_costmap/scan", "LaserScan", LOCAL_COSTMAP, False)], ["FAULT", "they are on /scan"]),
        ([("/other_map", "OccupancyGrid", GLOBAL_COSTMAP, False)], ["FAULT", "not the map that whynot plans on"]),
    ],
)
def test_run_checks_added_endpoints_give_expected_result(endpoints, expected_fragments):
    snapshot = make_snapshot()
    snapshot.endpoints += [Endpoint(*endpoint) for endpoint in endpoints]
    if expected_fragments is None:
        assert get_result_texts(snapshot) == []
    else:
        assert_single_result(snapshot, *expected_fragments)


@pytest.fixture
def masked_snapshot():
    """A robot whose Nav2 uses the keepout mask /stairs_mask."""
    snapshot = make_snapshot()
    snapshot.endpoints += [
        Endpoint("/stairs_mask", "OccupancyGrid", "/mask_server", True),
        Endpoint("/stairs_mask", "OccupancyGrid", GLOBAL_COSTMAP, False),
    ]
    return snapshot


def test_check_keepout_mask_nav2_mask_is_suggested(masked_snapshot):
    assert_single_result(masked_snapshot, "keepout_topic to /stairs_mask")


def test_check_keepout_mask_shared_mask_passes(masked_snapshot):
    assert get_result_texts(masked_snapshot, "keepout_topic:=stairs_mask") == []


def test_check_keepout_mask_unpublished_topic_is_fault(masked_snapshot):
    assert_single_result(masked_snapshot, "FAULT", "/stars_mask", arguments=["keepout_topic:=stars_mask"])


def test_check_keepout_mask_disabled_filter_is_advice(masked_snapshot):
    masked_snapshot.parameters[GLOBAL_COSTMAP]["keepout_layer.enabled"] = False
    assert_single_result(
        masked_snapshot, "KeepoutFilter", "/whynot/keepout_mask", arguments=["keepout_topic:=stairs_mask"]
    )


def test_check_keepout_mask_optional_mask_is_advice():
    snapshot = make_snapshot()
    snapshot.endpoints.append(Endpoint("/keepout_filter_mask", "OccupancyGrid", "/mask_server", True))
    assert_single_result(snapshot, "advice", "drives without it")
    assert get_result_texts(snapshot, "keepout_topic:=keepout_filter_mask") == []


def test_check_action_server_inactive_node_is_fault():
    snapshot = make_snapshot()
    snapshot.lifecycle_states = {"/planner_server": "inactive", "/bt_navigator": "active"}
    assert_single_result(snapshot, "FAULT /planner_server is inactive.")


def test_check_node_inputs_unresponsive_node_is_advice():
    snapshot = make_snapshot()
    snapshot.parameters[GLOBAL_COSTMAP] = {}
    assert_single_result(snapshot, "advice", GLOBAL_COSTMAP)


@pytest.fixture
def running_snapshot():
    """A robot on which whynot is running, with its scan topic remapped to /front."""
    snapshot = make_snapshot(scan="front")
    snapshot.parameters |= {f"/{node}": {"use_sim_time": False} for node in WHYNOT_NODES}
    snapshot.parameters["/whynot_planner"] |= {"robot_radius": 0.22, "publish_only": False}
    snapshot.endpoints.append(Endpoint("/front", "LaserScan", "/whynot_mapper", False, False))
    return snapshot


@pytest.mark.parametrize("arguments", [[], ["scan_topic:=front"]])
def test_run_checks_running_nodes_supply_config(running_snapshot, arguments):
    assert get_result_texts(running_snapshot, *arguments) == []


def test_run_checks_unreported_parameter_falls_back_to_argument(running_snapshot):
    del running_snapshot.parameters["/whynot_planner"]["robot_radius"]
    assert get_result_texts(running_snapshot, "robot_radius:=0.1", level=["FAULT"])


def test_check_launch_arguments_differing_value_is_advice(running_snapshot):
    assert_single_result(running_snapshot, "advice", "robot_radius:=0.1", "0.22", arguments=["robot_radius:=0.1"])


def test_check_node_inputs_unpublished_scan_topic_is_fault(running_snapshot):
    running_snapshot.endpoints.insert(0, Endpoint("/lidar", "LaserScan", "/whynot_planner", False, False))
    assert_single_result(running_snapshot, "FAULT /whynot_planner", "/lidar")


def test_check_whynot_nodes_error_diagnostic_is_fault(running_snapshot):
    status = DiagnosticStatus(name="whynot_estimator: camera", level=DiagnosticStatus.ERROR, message="dark image")
    running_snapshot.endpoints.append(Endpoint("/diagnostics", "DiagnosticArray", "/whynot_estimator", True))
    running_snapshot.received["/diagnostics"] = [ReceivedMessage(DiagnosticArray(status=[status]), NOW_S)]
    assert_single_result(running_snapshot, "FAULT whynot_estimator", "dark image")


def test_check_whynot_nodes_missing_node_is_fault(running_snapshot):
    del running_snapshot.parameters["/whynot_estimator"]
    assert_single_result(running_snapshot, "FAULT", "whynot_estimator")


def test_parse_launch_arguments_overrides_parameter_file(tmp_path):
    path = tmp_path / "fleet.yaml"
    path.write_text(
        "/**: {ros__parameters: {map_frame: world, robot_radius: 0.5}}\n"
        "one: {whynot_planner: {ros__parameters: {goal_tolerance: 1, publish_only: true}}}\n"
        "/two/whynot_planner: {ros__parameters: {goal_tolerance: 2}}\n"
    )
    config = parse_launch_arguments([f"params_file:={path}", "namespace:=one", "robot_radius:=0.3", "rviz:=true"])
    assert (config.map_frame, config.settings.goal_tolerance, config.settings.robot_radius) == ("world", 1, 0.3)


@pytest.mark.parametrize(
    ("text", "expected_name"),
    [
        ("/**/planner: {ros__parameters: {robot_radius: 0.5}}", "robot_radius"),
        ("/**/whynot_planner: {ros__parameters: {boundaries: x}}", "boundary"),
        ("/**: {ros__parameters: {map_frame: a, map_frame: b}}", "map_frame"),
        ("/**: {ros__parameters: {robot_radius: -1}}", "robot_radius"),
    ],
    ids=["unread_section", "misspelled_name", "repeated_key", "invalid_value"],
)
def test_parse_launch_arguments_file_that_nodes_reject_raises(tmp_path, text, expected_name):
    (path := tmp_path / "robot.yaml").write_text(text)
    with pytest.raises(ConfigError, match=f"'{expected_name}'"):
        parse_launch_arguments([f"params_file:={path}"])


@pytest.mark.parametrize(
    ("argument", "expected_error", "expected_name"),
    [
        ("scan", ConfigError, "'scan'"),
        ("scan_topc:=a", ConfigError, "'scan_topic'"),
        ("params_file:=none", FileAccessError, "none"),
    ],
)
def test_parse_launch_arguments_invalid_argument_raises(argument, expected_error, expected_name):
    with pytest.raises(expected_error, match=expected_name):
        parse_launch_arguments([argument])


def test_graph_probe_captures_any_qos_without_commanding(ros_graph):
    namespace, other = ros_graph.node.get_namespace(), ros_graph.add_node(rclpy.create_node("planner_server"))
    other.declare_parameter("GridBased.allow_unknown", True)
    scan_publisher = other.create_publisher(LaserScan, "front/scan", qos_profile_sensor_data)
    static_publisher = other.create_publisher(TFMessage, "tf_static", topics.TF_STATIC.get_qos(subscriber=False))
    static_publisher.publish(make_tf_message(0, "base_link", "laser"))
    probe = GraphProbe(ros_graph.node)
    snapshot = probe.snapshot
    ros_graph.wait_until(
        "all", lambda: scan_publisher.publish(LaserScan()) or (len(snapshot.received) == 2 and probe.is_complete)
    )
    assert snapshot.parameters[f"{namespace}/planner_server"]["GridBased.allow_unknown"] is True
    assert snapshot.get_publishers(f"{namespace}/front/scan") == [
        Endpoint(f"{namespace}/front/scan", "LaserScan", f"{namespace}/planner_server", True, reliable=False)
    ]
    assert {get_base_name(item.srv_name) for item in ros_graph.node.clients} == {
        "list_parameters",
        "get_parameters",
        "get_state",
    }
    assert {get_base_name(item.topic_name) for item in ros_graph.node.publishers} <= {"parameter_events"}
