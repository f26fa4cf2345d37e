import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.maps import grid_from_ascii, make_cluttered_world

from whynot import Scan
from whynot.mapping.poses import compose_poses, invert_pose
from whynot.simulation.agents import NavigatorAgent, make_navigator
from whynot.simulation.fake_slam import FakeSlam
from whynot.simulation.laser import LaserSimulator
from whynot.simulation.noise import NoisyOdometry, add_scan_noise
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.runner import run_episode
from whynot.simulation.traversability import TraversabilityMap
from whynot.simulation.world import World

POSES = st.tuples(st.floats(-50, 50), st.floats(-50, 50), st.floats(-3, 3))
ROOM_GRID = grid_from_ascii(" ".join(["########", *["#......#"] * 6, "########"]), character_size_m=1.0)
ROOM = World("room", ROOM_GRID)
CENTER_POSE = (4.0, 4.0, 0.0)


@pytest.fixture(scope="module")
def range_errors_m():
    exact_scan = LaserSimulator(ROOM).simulate_scan(CENTER_POSE)
    return add_scan_noise(exact_scan, ROOM_GRID, np.random.default_rng(0)).ranges - exact_scan.ranges


@pytest.fixture(scope="module")
def position_errors_m():
    """The errors of odometry and of SLAM along 120 m of a circle."""
    rng, laser = np.random.default_rng(1), LaserSimulator(ROOM, beam_count=90)
    poses = [(4 + 2 * math.cos(angle), 4 + 2 * math.sin(angle), angle + math.pi / 2) for angle in np.arange(0, 60, 0.1)]
    odometry, slam = NoisyOdometry(poses[0], rng), FakeSlam(ROOM_GRID, rng)
    errors_m = {"odometry": [], "slam": []}
    for pose in poses:
        slam.add_scan(laser.simulate_scan(pose), odometry.update(pose))
        errors_m["odometry"].append(math.dist(odometry.pose[:2], pose[:2]))
        errors_m["slam"].append(math.dist(compose_poses(slam.map_from_odom, odometry.pose)[:2], pose[:2]))
    return errors_m


@pytest.fixture(scope="module")
def known_points_after_half_scan():
    """The cells that SLAM knows after one sparse scan with returns only ahead, at 3 m."""
    slam, angles = FakeSlam(ROOM_GRID, np.random.default_rng(0)), np.linspace(-math.pi, math.pi, 60, endpoint=False)
    slam.add_scan(Scan(CENTER_POSE, angles, np.where(np.cos(angles) > 0, 3.0, np.inf), 5.0), CENTER_POSE)
    return slam.grid.cells_to_world(np.argwhere(slam.grid.cells >= 0))


@given(POSES, POSES)
def test_invert_pose_undoes_compose_poses(frame, pose):
    assert compose_poses(invert_pose(frame), compose_poses(frame, pose)) == pytest.approx(pose, abs=1e-9)


def test_add_scan_noise_drops_few_beams(range_errors_m):
    assert 0.02 < np.isnan(range_errors_m).mean() < 0.1


def test_add_scan_noise_adds_centimeter_errors(range_errors_m):
    assert 0.015 < np.nanstd(range_errors_m) < 0.04


def test_noisy_odometry_drifts_over_long_path(position_errors_m):
    assert max(position_errors_m["odometry"]) > 1


def test_fake_slam_corrects_odometry_drift(position_errors_m):
    assert max(position_errors_m["slam"]) < 0.15


def test_fake_slam_beams_without_return_clear_no_cells(known_points_after_half_scan):
    assert known_points_after_half_scan[:, 0].min() > 3.8


def test_fake_slam_cells_with_few_passes_stay_unknown(known_points_after_half_scan):
    assert 0.1 < np.linalg.norm(known_points_after_half_scan - 4, axis=1).max() < 1


def test_fake_slam_stationary_robot_ignores_scans():
    slam = FakeSlam(ROOM_GRID, np.random.default_rng(0))
    scan = LaserSimulator(ROOM, beam_count=90).simulate_scan(CENTER_POSE)
    slam.add_scan(scan, scan.pose)
    expected_cells = slam.grid.cells
    for _ in range(5):
        slam.add_scan(scan, scan.pose)
    assert (slam.grid.cells == expected_cells).all()


@settings(max_examples=10)
@given(st.integers(0, 10_000), st.booleans())
def test_navigator_on_noisy_map_reaches_goal(seed, slam_only):
    world = make_cluttered_world(seed)
    # Sampled for a wider robot, since noise can close a gap that the robot barely fits through.
    episode = TraversabilityMap(world, 0.35).sample_episode(np.random.default_rng(seed))
    config = RobotConfig(camera=False, noisy=True, slam_only=slam_only)
    robot = GridRobot(TraversabilityMap(world, 0.22), episode, config)
    assert run_episode(robot, NavigatorAgent(make_navigator(robot, estimator="geometric"))).reached
