"""Gazebo, in a maze where a robot without the camera takes a wrong turn."""

import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.gazebo.server import GAZEBO_PREFIX

from whynot.simulation.episodes import Episode
from whynot.simulation.junctions import find_junction_choices
from whynot.simulation.registry import load_world
from whynot.simulation.traversability import TraversabilityMap

EPISODE = Episode(map="maze:0", start=(10.3, 10.3), goal=(10.3, 5.9))

pytestmark = pytest.mark.usefixtures("isolated_ros_domain")


@pytest.fixture(scope="module")
def gazebo_run(tmp_path_factory):
    if not GAZEBO_PREFIX.is_dir():
        pytest.skip("needs Gazebo; run `make gazebo`")
    from support.gazebo.trip import run_gazebo_episode

    log_directory = tmp_path_factory.mktemp("gazebo")
    try:
        trajectory = run_gazebo_episode(EPISODE, "maze", log_directory)
    finally:
        print(logs := "".join(log_path.read_text() for log_path in log_directory.glob("*.log")))
    return SimpleNamespace(trajectory=trajectory, logs=logs)


def test_gazebo_trip_in_maze_reaches_goal(gazebo_run):
    assert gazebo_run.trajectory.reached
    assert gazebo_run.trajectory.path[-1] == pytest.approx(EPISODE.goal, abs=0.3)


def test_gazebo_trip_in_maze_follows_floor_marks(gazebo_run):
    traversability_map = TraversabilityMap(load_world(EPISODE.map), 0.22)
    choices = find_junction_choices(traversability_map, EPISODE, gazebo_run.trajectory.path)
    assert [choice.is_correct for choice in choices] == [True, True]


def test_gazebo_trip_in_maze_logs_no_error(gazebo_run):
    assert "Traceback" not in gazebo_run.logs
    assert "Ignoring the camera" not in gazebo_run.logs


def test_gazebo_launch_with_nav2_reaches_goal(tmp_path, monkeypatch):
    pytest.importorskip("launch_ros", reason="the private ROS has no launch; a sourced one does")
    pytest.importorskip("launch_testing")
    from ament_index_python import get_packages_with_prefixes

    if not ({"ros_gz_bridge", "nav2_bt_navigator"} <= get_packages_with_prefixes().keys() and shutil.which("gz")):
        pytest.skip("needs ros_gz and Nav2")
    monkeypatch.setenv("ROS_LOG_DIR", str(tmp_path))
    scenario_path = Path(__file__).with_name("gazebo_launch_scenario.py")
    command = [sys.executable, "-m", "launch_testing.launch_test", scenario_path]
    subprocess.run(command, cwd=tmp_path, timeout=1500, check=True)
