import math

import numpy as np
import pytest

from whynot import GridMap
from whynot.keepout.overlay import apply_keepouts
from whynot.keepout.regions import KeepoutZone, find_keepout_at
from whynot.mapping.planning_map import PlanningMap
from whynot.ros.nav2.geofence import Geofence
from whynot.ros.sim.pure_pursuit import plan_path

START, GOAL = (1.0, 2.0), (9.0, 2.0)
ROBOT_RADIUS_M = 0.22
WIDE_ZONE = KeepoutZone(name="stairs", polygon=[(4, 0), (6, 0), (6, 4), (4, 4)])
THIN_ZONE = KeepoutZone(name="glass", polygon=[(5, 0), (5.01, 0), (5.01, 4), (5, 4)])


def make_hall():
    return GridMap(np.pad(np.zeros((118, 198), np.int8), 1, constant_values=100), 0.05)


def get_truncated_path(geofence, grid, position, keepouts):
    raw_map = PlanningMap(grid, (*position, 0), GOAL)
    planning_map = apply_keepouts(raw_map, keepouts)
    return geofence.truncate_path(planning_map.route_to(GOAL), raw_map, planning_map)


def plan_without_keepouts(grid, position, goal):
    return plan_path(PlanningMap(grid, (*position, 0), goal))


def make_random_zone(rng, x):
    offsets = np.array([1, -1, -1, 1]) * rng.uniform(0.5, 1) + np.array([1j, 1j, -1j, -1j]) * rng.choice([0.005, 0.4])
    vertices = complex(x, rng.uniform(1, 3)) + offsets * np.exp(1j * rng.uniform(0, np.pi))
    return KeepoutZone(name="zone", polygon=np.column_stack([vertices.real, vertices.imag]).tolist())


@pytest.fixture
def geofence():
    return Geofence((THIN_ZONE,), ROBOT_RADIUS_M)


@pytest.mark.parametrize("zone", [WIDE_ZONE, THIN_ZONE], ids=["wide", "thin"])
def test_truncate_path_guides_planner_without_keepouts_around_zone(zone):
    grid, position, geofence = make_hall(), START, Geofence((zone,), ROBOT_RADIUS_M)
    assert any(find_keepout_at([zone], point, 0.05) for point in plan_without_keepouts(grid, START, GOAL))
    for _ in range(30):
        intermediate_goal = get_truncated_path(geofence, grid, position, (zone,))[-1]
        path = plan_without_keepouts(grid, position, intermediate_goal)
        assert not any(find_keepout_at([zone], point, 0.18) for point in path)
        assert not geofence.path_violates(position, path)
        if np.allclose(intermediate_goal, GOAL, atol=0.05):
            return
        position = path[np.linalg.norm(path - intermediate_goal, axis=1) > 0.25][-1]
    pytest.fail(f"no progress from {position}")


@pytest.mark.parametrize("seed", range(8))
def test_geofence_random_walls_and_zones_reaches_goal_without_violation(seed):
    rng, grid, position = np.random.default_rng(seed), make_hall(), START
    for row, column, height, width in rng.integers((0, 40, 2, 2), (110, 150, 30, 12), (4, 4)):
        grid.cells[row : row + height, column : column + width] = 100
    zones = tuple(make_random_zone(rng, x) for x in (3, 5, 7))
    geofence = Geofence(zones, ROBOT_RADIUS_M)
    for _ in range(100):
        if math.dist(position, GOAL) < 0.35:
            return
        path = plan_without_keepouts(grid, position, get_truncated_path(geofence, grid, position, zones)[-1])
        if geofence.path_violates(position, path):
            assert geofence.record_stop(position) < 3
            continue
        traversed_points = path[np.linalg.norm(path - path[-1], axis=1) > 0.25][:8]
        assert not any(find_keepout_at(zones, point, 0.1) for point in traversed_points)
        position = traversed_points[-1]
    pytest.fail(f"no progress from {position}")


def test_truncate_path_zone_behind_wall_keeps_full_path():
    keepouts, grid = (KeepoutZone(name="next room", places=[(5, 3)], radius=0.5),), make_hall()
    grid.cells[45] = 100
    path = get_truncated_path(Geofence(keepouts, ROBOT_RADIUS_M), grid, START, keepouts)
    assert path[-1] == pytest.approx(GOAL, abs=0.05)


def test_truncate_path_near_recorded_stop_is_short(geofence):
    assert len(get_truncated_path(geofence, make_hall(), START, (THIN_ZONE,))) > 40
    geofence.record_stop(START)
    assert len(get_truncated_path(geofence, make_hall(), START, (THIN_ZONE,))) <= 10


def test_record_stop_counts_only_nearby_stops(geofence):
    assert [geofence.record_stop(position) for position in (GOAL, START, START)] == [1, 1, 2]


@pytest.mark.parametrize(
    ("position", "end", "expected"), [(START, GOAL, True), ((4.95, 2), START, False)], ids=["entering", "leaving"]
)
def test_path_violates_only_when_approaching_zone(geofence, position, end, expected):
    assert geofence.path_violates(position, np.linspace(position, end, 160)) is expected


def test_motion_violates_toward_zone_leaves_braking_distance(geofence):
    times_s = np.arange(0, 4, 0.25)
    stop_time_s = next(time_s for time_s in times_s if geofence.motion_violates((3.5 + 0.5 * time_s, 2), time_s))
    assert 4.5 < 3.5 + 0.5 * stop_time_s < 4.75


def test_motion_violates_parallel_to_zone_is_false(geofence):
    assert not any(geofence.motion_violates((4.75, 0.5 * time_s), time_s) for time_s in np.arange(0, 4, 0.25))
