import math

import numpy as np
import pytest

from whynot import Navigator
from whynot.mapping.grid import FREE, OCCUPIED, UNKNOWN
from whynot.simulation.agents import NavigatorAgent, make_navigator
from whynot.simulation.dynamic_obstacles import add_people_to_scan
from whynot.simulation.hazards import Hazards
from whynot.simulation.laser import LaserSimulator
from whynot.simulation.registry import load_world
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.runner import run_episode
from whynot.simulation.traversability import TraversabilityMap

HAZARD_CONFIG = RobotConfig(camera=False, hazards=True)


@pytest.fixture(scope="module")
def traversability_map():
    return TraversabilityMap(load_world("building:1"), 0.22)


@pytest.fixture(scope="module")
def episodes(traversability_map):
    rng = np.random.default_rng(0)
    candidates = (traversability_map.sample_episode(rng) for _ in range(40))
    return [
        episode
        for episode in candidates
        if 12 < traversability_map.compute_shortest_distance(episode.start, episode.goal) < 30
    ][:4]


@pytest.fixture
def hazards(traversability_map, episodes):
    return Hazards(traversability_map, episodes[0], np.random.default_rng(0))


@pytest.fixture
def glass_cells(traversability_map, hazards):
    return np.argwhere(hazards.transparent_mask & (traversability_map.world.grid.cells != FREE))


@pytest.mark.parametrize("index", range(4))
def test_navigator_with_keepout_reaches_goal_without_violation(traversability_map, episodes, index):
    robot = GridRobot(traversability_map, episodes[index], HAZARD_CONFIG)
    trajectory = run_episode(robot, NavigatorAgent(make_navigator(robot, estimator="geometric")))
    assert (trajectory.reached, trajectory.violation_count) == (True, 0)
    cells = traversability_map.world.grid.world_to_cells(np.array(trajectory.path))
    assert robot.safe_traversability_map.traversable_mask[tuple(cells.T)].all()


def test_navigator_without_keepout_drives_over_drops(traversability_map, episodes):
    def count_violations(episode):
        agent = NavigatorAgent(Navigator(estimator="geometric", budget=None))
        return run_episode(GridRobot(traversability_map, episode, HAZARD_CONFIG), agent).violation_count

    assert any(map(count_violations, episodes))


def test_transparent_mask_includes_glass_and_drops(hazards, glass_cells):
    assert len(glass_cells)
    assert hazards.transparent_mask[hazards.keepout.cells == OCCUPIED].all()


def test_advance_detects_glass_only_within_range(traversability_map, hazards, glass_cells):
    grid = traversability_map.world.grid
    assert (hazards.detected_glass.cells == UNKNOWN).all()
    hazards.advance(0.0, grid.cell_to_world(glass_cells[0]))
    detected_cells = np.argwhere(hazards.detected_glass.cells == OCCUPIED)
    assert 0 < np.linalg.norm(detected_cells - glass_cells[0], axis=1).max() * grid.resolution <= 1.6


def test_advance_moves_obstacles_without_touching_robot(hazards, episodes):
    robot_position, mask_hashes = episodes[0].start, set()
    for now_s in np.arange(0, 120, 0.5):
        hazards.advance(now_s, robot_position)
        mask_hashes.add(hash(hazards.transparent_mask.tobytes()))
        assert not hazards.is_obstructed(robot_position)
    assert len(mask_hashes) > 200


def test_add_people_to_scan_shortens_only_occluded_beams(traversability_map, episodes):
    scan = LaserSimulator(traversability_map.world).simulate_scan((*episodes[0].start, 0.0))
    beam = scan.ranges.argmax()
    position = np.add(episodes[0].start, [math.cos(scan.angles[beam]), math.sin(scan.angles[beam])])
    ranges = add_people_to_scan(scan, [tuple(position)]).ranges
    assert ranges[beam] == pytest.approx(0.8)
    is_unoccluded = np.cos(scan.angles - scan.angles[beam]) < math.cos(0.21)
    assert (ranges[is_unoccluded] == scan.ranges[is_unoccluded]).all()
