import numpy as np
import pytest

from whynot import Navigator
from whynot.simulation.agents import NavigatorAgent
from whynot.simulation.laser import LaserSimulator
from whynot.simulation.laser_drivers import DRIVER_PROFILES, apply_driver
from whynot.simulation.registry import load_world
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.runner import run_episode
from whynot.simulation.traversability import TraversabilityMap


@pytest.fixture(scope="module")
def traversability_map():
    return TraversabilityMap(load_world("building:3"), 0.22)


@pytest.fixture(params=DRIVER_PROFILES)
def exact_and_driver_scans(request, traversability_map):
    rng = np.random.default_rng(0)
    pose = (*traversability_map.sample_episode(rng).start, 0.0)
    exact_scan = LaserSimulator(traversability_map.world).simulate_scan(pose)
    return exact_scan, apply_driver(exact_scan, request.param, rng)


def test_apply_driver_drops_realistic_fraction(exact_and_driver_scans):
    exact_scan, scan = exact_and_driver_scans
    assert 0.03 < 1 - scan.has_return.sum() / exact_scan.has_return.sum() < 0.3


def test_apply_driver_preserves_remaining_ranges(exact_and_driver_scans):
    exact_scan, scan = exact_and_driver_scans
    assert np.array_equal(scan.ranges[scan.has_return], exact_scan.ranges[scan.has_return])


@pytest.mark.parametrize(("driver", "range_m"), [("rplidar", 12), ("lds", 3.5), ("lds02", 8), ("hokuyo", 5.6)])
def test_navigator_with_emulated_driver_reaches_goal(traversability_map, driver, range_m):
    episode = traversability_map.sample_episode(np.random.default_rng(1))
    robot = GridRobot(traversability_map, episode, RobotConfig(camera=False, laser_driver=driver, laser_range=range_m))
    agent = NavigatorAgent(Navigator(estimator="geometric", budget=None))
    assert run_episode(robot, agent, max_distance_m=500).reached


def test_robot_config_dump_omits_default_driver():
    assert "laser_driver" not in RobotConfig().model_dump()


def test_robot_config_dump_preserves_other_driver():
    assert RobotConfig(**RobotConfig(laser_driver="lds").model_dump()).laser_driver == "lds"
