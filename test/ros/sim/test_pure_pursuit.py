import math

import numpy as np
import pytest

from whynot.config import Settings
from whynot.mapping.grid import GridMap
from whynot.mapping.planning_map import PlanningMap
from whynot.ros.sim.pure_pursuit import compute_velocity, plan_path, prune_path
from whynot.simulation.differential_drive import DifferentialDrive
from whynot.simulation.registry import load_world
from whynot.simulation.traversability import TraversabilityMap
from whynot.simulation.world import World


def drive_to_goal(world, start, goal):
    drive = DifferentialDrive(world, start, radius_m=0.18)
    path = plan_path(PlanningMap(world.grid, start, goal))
    for _ in range(3000):
        if math.dist(drive.pose[:2], goal) < 0.25:
            return drive
        path = prune_path(path, drive.pose)
        drive.step(*compute_velocity(path, drive.pose, max_speed_mps=0.8, max_turn_rate_radps=2.0), 0.1)
    pytest.fail(f"no progress from {drive.pose}")


@pytest.mark.parametrize("world_name", ["building:0", "building:1", "building:2", "maze:0"])
def test_pure_pursuit_generated_world_has_no_collision_or_detour(world_name):
    traversability, rng = TraversabilityMap(load_world(world_name), 0.22), np.random.default_rng(0)
    for _ in range(3):
        episode = traversability.sample_episode(rng, min_separation_m=10)
        drive = drive_to_goal(traversability.world, (*episode.start, 0.0), episode.goal)
        assert drive.collision_count == 0
        start_cell = traversability.world.grid.world_to_cell(episode.start)
        shortest_distance_m = traversability.compute_distances_to(episode.goal).get_distances(start_cell)
        assert drive.distance_traveled_m < 1.15 * shortest_distance_m


def test_pure_pursuit_u_turn_through_narrow_door_has_no_collision():
    cells = np.zeros((60, 100), np.int8)
    cells[[0, -1]] = cells[:, [0, -1]] = cells[29:31] = 100
    cells[29:31, 70:80] = 0
    assert drive_to_goal(World("door", GridMap(cells, 0.05)), (0.5, 1.1, 0.0), (0.5, 1.9)).collision_count == 0


def test_plan_path_across_unknown_space_is_empty():
    cells = np.zeros((40, 200), np.int8)
    cells[:, 90:110] = -1
    assert not len(plan_path(PlanningMap(GridMap(cells, 0.05), (1, 1, 0), (9, 1))))


@pytest.mark.parametrize(("depth_m", "expected_end_xs"), [(0.4, [4.975]), (0.7, [])])
def test_plan_path_goal_in_unknown_space_is_approached_within_tolerance(depth_m, expected_end_xs):
    cells = np.zeros((40, 200), np.int8)
    cells[:, 100:] = -1
    path = plan_path(PlanningMap(GridMap(cells, 0.05), (1, 1, 0), (5 + depth_m, 1), Settings(goal_tolerance=0.5)))
    assert [x for x, _ in path[-1:]] == pytest.approx(expected_end_xs)
