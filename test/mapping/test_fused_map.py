import math
from dataclasses import replace

import numpy as np
import pytest
from support.maps import get_cell_value, grid_from_ascii

from whynot import GridMap, Navigator, Scan
from whynot.mapping.fused_map import FusedMap
from whynot.mapping.grid import FREE, OCCUPIED, UNKNOWN
from whynot.simulation.laser import LaserSimulator
from whynot.simulation.world import World

ROOM = grid_from_ascii("######## #......# #......# #......# #......# ########", character_size_m=1.0)


def simulate_scan(grid, pose):
    return LaserSimulator(World("room", grid)).simulate_scan(pose)


def test_unshared_grid_fills_only_unknown_cells_near_robot():
    cells = np.full((20, 60), UNKNOWN, np.int8)
    cells[10, 15] = 70
    fused = FusedMap(GridMap(cells, 0.1, (1.0, -1.0, math.pi / 2)))
    fused.add(Scan((-0.05, 0.05, math.pi / 2), [0.0, math.pi], [4.0, 4.0], range_max=5.0))
    expected = np.full_like(cells, UNKNOWN)
    expected[10, :36] = [FREE] * 15 + [70] + [FREE] * 20
    assert np.array_equal(fused.grid.cells, expected)


def test_grid_with_empty_slam_map_gives_target_beyond_nav2_tolerance():
    fused = FusedMap(GridMap(np.full((200, 200), UNKNOWN, np.int8), 0.05))
    fused.add(Scan((5.0, 5.0, 0.0), np.linspace(-1, 1, 300), np.full(300, np.inf), range_max=8.0))
    target = Navigator(estimator="geometric").decide(fused.grid, (5.0, 5.0, 0.0), (0.5, 5.0)).target
    assert math.dist(target, (5.0, 5.0)) > 0.35
    assert get_cell_value(fused.grid, target) == FREE


@pytest.mark.parametrize(("is_shared", "expected_outside"), [(True, FREE), (False, UNKNOWN)])
def test_grid_extends_past_slam_map_only_if_shared(is_shared, expected_outside):
    fused = FusedMap(GridMap(np.full((10, 10), UNKNOWN, np.int8), 0.1), is_shared=is_shared)
    fused.add(Scan((0.55, 0.55, 0.0), [0.0], [np.inf], range_max=8.0))
    assert [get_cell_value(fused.grid, (x, 0.55)) for x in (0.85, 6.05)] == [FREE, expected_outside]


@pytest.mark.parametrize(("shift_m", "expected"), [(0.1, FREE), (1.0, UNKNOWN)])
def test_update_slam_map_discards_earlier_scans_only_if_walls_moved(shift_m, expected):
    fused = FusedMap(ROOM, is_shared=True)
    fused.add(Scan((0.05, -5.05, 0.0), [0.0], [np.inf], range_max=2.0))
    fused.add(simulate_scan(ROOM, (3.05, 3.05, 0.0)))
    fused.update_slam_map(replace(ROOM, origin=(shift_m, shift_m, 0.0)))
    assert get_cell_value(fused.grid, (1.05, -5.05)) == expected


@pytest.mark.parametrize(
    ("is_shared", "is_in_first_slam_map", "expected"),
    [(True, False, FREE), (True, True, OCCUPIED), (False, False, OCCUPIED)],
)
def test_grid_clears_slam_obstacle_only_if_laser_saw_it_appear(is_shared, is_in_first_slam_map, expected):
    cells = ROOM.cells.copy()
    cells[28:32, 40:44] = OCCUPIED
    room_with_person, pose = replace(ROOM, cells=cells), (2.05, 3.05, 0.0)
    fused = FusedMap(room_with_person if is_in_first_slam_map else ROOM, is_shared=is_shared)
    fused.add(simulate_scan(room_with_person, pose))
    fused.update_slam_map(room_with_person)
    assert get_cell_value(fused.grid, (4.05, 3.05)) == OCCUPIED

    for _ in range(10):
        fused.add(simulate_scan(ROOM, pose))

    assert get_cell_value(fused.grid, (4.05, 3.05)) == expected
    assert (fused.grid.align_to(ROOM).cells[ROOM.cells == OCCUPIED] == OCCUPIED).all()


def test_unshared_grid_clears_slam_obstacle_only_under_robot():
    cells = np.zeros((10, 30), np.int8)
    cells[5, [5, 20]] = OCCUPIED
    fused = FusedMap(GridMap(cells, 0.1))
    for _ in range(50):
        fused.add(Scan((0.55, 0.55, 0.0), [0.0], [np.inf], range_max=8.0))
    assert fused.grid.cells[5, [5, 20]].tolist() == [FREE, OCCUPIED]
