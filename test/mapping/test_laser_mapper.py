import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.maps import get_cell_value, make_cluttered_world

from whynot import LaserMapper, Scan
from whynot.mapping.grid import FREE, OCCUPIED, UNKNOWN
from whynot.simulation.laser import LaserSimulator


@pytest.fixture
def mapper():
    return LaserMapper(0.1)


def make_single_beam_scan(range_m, pose=(0.05, 0.05, 0)):
    return Scan(pose, [0.0], [range_m], range_max=5.0, range_min=0.2)


@given(st.integers(0, 1000))
def test_add_with_exact_scans_matches_world(seed):
    world, mapper, rng = make_cluttered_world(seed), LaserMapper(0.1), np.random.default_rng(seed)
    for cell in rng.choice(np.argwhere(world.grid.cells == FREE), 3):
        position = world.grid.cells_to_world(cell) + rng.uniform(-0.04, 0.04, 2)
        mapper.add(LaserSimulator(world).simulate_scan((*position, rng.uniform(-3, 3))))
    grid = mapper.grid
    known_cells = np.argwhere(grid.cells != UNKNOWN)
    world_cells = world.grid.world_to_cells(grid.cells_to_world(known_cells))
    assert (grid.cells == OCCUPIED).any()
    assert (grid.cells[tuple(known_cells.T)] == world.grid.cells[tuple(world_cells.T)]).all()


def test_add_outside_grid_grows_it_without_losing_cells(mapper):
    positions = [(0.05, 0.05), (-40.05, 0.05), (30.05, -60.05), (0.05, 70.05)]
    for x, y in positions:
        mapper.add(make_single_beam_scan(2.0, (x, y, 0)))
    for x, y in positions:
        assert [get_cell_value(mapper.grid, (x + offset_m, y)) for offset_m in (1, 2)] == [FREE, OCCUPIED]


@pytest.mark.parametrize("range_m", [math.nan, -math.inf, 0.0, 0.1, -1.0, 81.9])
def test_add_with_invalid_range_changes_no_cell(mapper, range_m):
    mapper.add(make_single_beam_scan(range_m))
    assert (mapper.grid.cells == UNKNOWN).all()


def test_add_with_infinite_range_clears_up_to_range_max(mapper):
    mapper.add(make_single_beam_scan(math.inf))
    assert [get_cell_value(mapper.grid, (x, 0.05)) for x in (4.9, 5.3)] == [FREE, UNKNOWN]
    assert mapper.grid.cells.max() == FREE


@pytest.mark.parametrize(("miss_count", "expected"), [(1, OCCUPIED), (11, FREE)])
def test_add_clears_obstacle_only_after_repeated_misses(mapper, miss_count, expected):
    mapper.add(make_single_beam_scan(2.0))
    for _ in range(miss_count):
        mapper.add(make_single_beam_scan(4.0))
    assert get_cell_value(mapper.grid, (2.05, 0.05)) == expected


@pytest.mark.parametrize(("robot_pose", "expected_max"), [(None, OCCUPIED), (np.array([0.4, 0.05, 0]), UNKNOWN)])
def test_add_ignores_self_hit_only_with_robot_pose(mapper, robot_pose, expected_max):
    mapper.add(make_single_beam_scan(0.4), robot_pose)
    assert mapper.grid.cells.max() == expected_max


def test_reset_with_earlier_grid_continues_like_original_mapper(mapper):
    world, resumed_mapper = make_cluttered_world(1), LaserMapper()
    first_scan, second_scan = (
        LaserSimulator(world).simulate_scan((*world.grid.cell_to_world(cell), 0.3))
        for cell in np.argwhere(world.grid.cells == FREE)[[500, -500]]
    )
    mapper.add(first_scan)

    resumed_mapper.reset(mapper.grid)
    mapper.add(second_scan)
    resumed_mapper.add(second_scan)

    assert resumed_mapper.grid.origin == pytest.approx(mapper.grid.origin)
    assert np.array_equal(resumed_mapper.grid.cells, mapper.grid.cells)
