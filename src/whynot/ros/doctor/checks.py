"""Runs every check, in the order in which their faults are best fixed."""

from whynot.ros.doctor import graph_checks, nav2_checks, robot_checks
from whynot.ros.doctor.config import DoctorConfig, get_running_config
from whynot.ros.doctor.graph_snapshot import GraphSnapshot
from whynot.ros.doctor.results import CheckResult

_CHECKS_BY_CATEGORY = {
    "whynot": [graph_checks.check_whynot_nodes],
    "scans": [robot_checks.check_scans],
    "clocks": [robot_checks.check_clocks],
    "frames": [robot_checks.check_frames],
    "map": [robot_checks.check_map, nav2_checks.check_static_layer],
    "wiring": [graph_checks.check_node_inputs, nav2_checks.check_velocity_topics],
    "QoS": [graph_checks.check_qos],
    "Nav2": [nav2_checks.check_action_server, nav2_checks.check_keepout_mask],
    "params": [nav2_checks.check_parameters],
    "shape": [nav2_checks.check_footprint],
}


def run_checks(snapshot: GraphSnapshot, launch_config: DoctorConfig) -> list[tuple[str, CheckResult]]:
    """Return each distinct result with its category. After a discovery fault, no other check runs."""
    if discovery_faults := list(graph_checks.check_discovery(snapshot, launch_config)):
        return [("ROS", result) for result in discovery_faults]
    config = get_running_config(launch_config, snapshot)
    results = [("whynot", result) for result in graph_checks.check_launch_arguments(launch_config, config)]
    for category, checks in _CHECKS_BY_CATEGORY.items():
        results += [(category, result) for check in checks for result in check(snapshot, config)]
    return list(dict.fromkeys(results))
