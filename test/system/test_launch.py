"""The launch files. These tests need a sourced ROS 2, since the private one has no `launch`."""

import subprocess
import sys
from pathlib import Path

import pytest

TIMEOUT_S = 900


@pytest.fixture(autouse=True)
def launch_environment(isolated_ros_domain, tmp_path, monkeypatch):
    pytest.importorskip("launch_ros", reason="the private ROS has no launch; a sourced one does")
    pytest.importorskip("launch_testing")
    monkeypatch.setenv("ROS_LOG_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def run_launch(launch_file, *arguments):
    """Return the completed process, with its standard error merged into `stdout`."""
    command = ["ros2", "launch", "whynot_nav", launch_file, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=TIMEOUT_S)


@pytest.mark.parametrize(("launch_name", "use_nav2"), [("sim", False), ("robot", False), ("robot", True)])
def test_launch_file_in_apartment_passes_scenario(apartment_map, launch_name, use_nav2):
    if use_nav2 and "nav2_bt_navigator" not in pytest.importorskip("ament_index_python").get_packages_with_prefixes():
        pytest.skip("needs Nav2")
    scenario_path = Path(__file__).with_name(f"{launch_name}_launch_scenario.py")
    command = [sys.executable, "-m", "launch_testing.launch_test", scenario_path]
    subprocess.run([*command, f"world:={apartment_map}", f"nav2:={use_nav2}"], timeout=TIMEOUT_S, check=True)


def test_robot_launch_invalid_parameter_exits_with_cause():
    assert "'robot_radius' is -1" in run_launch("robot.launch.py", "robot_radius:=-1").stdout


@pytest.mark.parametrize("section", ["whynot_planner", "/**/planner"])
def test_robot_launch_unmatched_parameter_section_suggests_pattern(tmp_path, section):
    (tmp_path / "custom.yaml").write_text(f"{section}: {{ros__parameters: {{robot_radius: 0.5}}}}")
    assert "'/**/whynot_planner'" in run_launch("robot.launch.py", "namespace:=one", "params_file:=custom.yaml").stdout


@pytest.mark.parametrize("launch_name", ["robot", "sim", "gazebo", "nav2"])
def test_launch_file_misspelled_argument_fails_with_suggestion(launch_name):
    process = run_launch(f"{launch_name}.launch.py", "namespce:=one")
    assert process.returncode != 0
    assert "'namespce'" in process.stdout and "'namespace'" in process.stdout


def test_sim_launch_beside_real_robot_starts_no_node():
    from whynot.ros import topics
    from whynot.ros.common.spin import create_standalone_node

    with create_standalone_node("lidar_driver", namespace="/one") as node:
        node.create_publisher(topics.SCAN.type, topics.SCAN.name, 1)
        output = run_launch("sim.launch.py", "namespace:=one").stdout
    assert all(text in output for text in ("'lidar_driver'", "/one/scan", "use_sim_time"))
    assert "process started" not in output
