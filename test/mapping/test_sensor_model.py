import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.maps import get_cell_value

from whynot import GridMap, LaserMapper, Scan
from whynot.mapping.fused_map import FusedMap
from whynot.mapping.grid import FREE, OCCUPIED, UNKNOWN
from whynot.simulation.laser_drivers import DRIVER_PROFILES, apply_driver

ANGLES = (np.arange(720) + 0.5) * math.tau / 720 - math.pi
HALF_WIDTH_M = 2.02
ROOM_RANGES = HALF_WIDTH_M / np.maximum(np.abs(np.cos(ANGLES)), np.abs(np.sin(ANGLES)))
# (no-return value, range_max) of the RPLIDAR, LDS-01, LDS-02, Hokuyo and pointcloud_to_laserscan drivers.
CONVENTIONS = [(math.inf, 12.0), (0.0, 3.5), (math.nan, 100.0), (65.533, 30.0), (13.0, 12.0)]


def make_scan(ranges, range_max=12.0, pose=(0, 0, 0), **fields):
    return Scan(pose, ANGLES, np.broadcast_to(ranges, ANGLES.shape), range_max, **fields)


def replace_sector(ranges, value, half_angle_deg, center_rad=0.0):
    return np.where(np.cos(ANGLES - center_rad) > math.cos(math.radians(half_angle_deg)), value, ranges)


def add_scans(mapper, scan, count):
    for _ in range(count):
        mapper.add(scan)
    return mapper


def count_free_outside_room(grid):
    return np.count_nonzero(
        np.abs(grid.cells_to_world(np.argwhere(grid.cells == FREE))).max(axis=1) > HALF_WIDTH_M + 0.1
    )


def count_walls(mapper):
    return np.count_nonzero(mapper.grid.cells == OCCUPIED)


FRONT_SCAN = make_scan(replace_sector(ROOM_RANGES, -math.inf, 20), sensor="front")


@settings(max_examples=20)
@given(st.sampled_from(list(DRIVER_PROFILES)), st.integers(0, 1000))
def test_add_with_driver_dropouts_clears_nothing_behind_walls(driver, seed):
    rng, mapper = np.random.default_rng(seed), LaserMapper()
    for _ in range(10):
        mapper.add(apply_driver(make_scan(ROOM_RANGES * 0.7), driver, rng))
    grid = mapper.grid
    assert np.abs(grid.cells_to_world(np.argwhere(grid.cells == FREE))).max() < 0.7 * HALF_WIDTH_M + 0.1
    assert np.count_nonzero(grid.cells == FREE) * 0.05**2 > 0.85 * (1.4 * HALF_WIDTH_M) ** 2


def test_add_with_single_dropout_in_first_scan_clears_only_to_wall():
    ranges = ROOM_RANGES.copy()
    ranges[360] = math.inf
    assert count_free_outside_room(add_scans(LaserMapper(), make_scan(ranges), 1).grid) == 0


@pytest.mark.parametrize(("no_return", "range_max"), CONVENTIONS)
def test_add_with_no_returns_clears_open_space(no_return, range_max):
    grid = add_scans(LaserMapper(), make_scan(no_return, range_max), 1).grid
    assert get_cell_value(grid, (3.0, 0.0)) == FREE
    assert grid.cells.max() == FREE


def test_add_with_driver_dropouts_clears_nearby_open_space():
    wall_ranges = np.where(np.cos(ANGLES) < -2 / 12, -2 / np.cos(ANGLES), np.inf)
    scan = apply_driver(make_scan(wall_ranges), "rplidar", np.random.default_rng(0))
    grid = add_scans(LaserMapper(), scan, 1).grid
    assert [get_cell_value(grid, (x, 0.1)) for x in (-2.5, 3.5, 11.0)] == [UNKNOWN, FREE, UNKNOWN]


@pytest.mark.parametrize(("no_return", "range_max"), CONVENTIONS)
def test_add_with_wide_gap_keeps_known_wall(no_return, range_max):
    mapper = add_scans(LaserMapper(), make_scan(ROOM_RANGES, range_max), 1)
    wall_count = count_walls(mapper)
    add_scans(mapper, make_scan(replace_sector(ROOM_RANGES, no_return, 45), range_max), 50)
    assert (count_walls(mapper), count_free_outside_room(mapper.grid), mapper.failures) == (wall_count, 0, {})


@pytest.mark.parametrize(("no_return", "expected_cell"), [(math.inf, FREE), (0.0, OCCUPIED)])
def test_add_with_door_sized_gap_clears_only_for_reliable_infinity(no_return, expected_cell):
    mapper = add_scans(LaserMapper(), make_scan(ROOM_RANGES, 3.5), 10)
    add_scans(mapper, make_scan(replace_sector(ROOM_RANGES, no_return, 13), 3.5), 50)
    assert get_cell_value(mapper.grid, (HALF_WIDTH_M, 0.02)) == expected_cell


@pytest.fixture(params=[math.inf, 0.0, math.nan, -math.inf])
def failed_mapper(request):
    """A mapper whose laser has failed after three copies of `FRONT_SCAN`."""
    return add_scans(add_scans(LaserMapper(), FRONT_SCAN, 3), make_scan(request.param, sensor="front"), 50)


def test_failures_includes_laser_without_returns(failed_mapper):
    assert list(failed_mapper.failures) == ["front"]


def test_add_from_failed_laser_changes_no_cell(failed_mapper):
    assert np.array_equal(failed_mapper.grid.cells, add_scans(LaserMapper(), FRONT_SCAN, 3).grid.cells)


def test_failures_excludes_recovered_laser(failed_mapper):
    assert add_scans(failed_mapper, FRONT_SCAN, 1).failures == {}


@pytest.mark.parametrize(("open_half_angle_deg", "x"), [(0, 0.0), (135, -1.0)], ids=["in a room", "near one wall"])
def test_failures_includes_laser_that_degrades_gradually(open_half_angle_deg, x):
    ranges = replace_sector(ROOM_RANGES, np.inf, open_half_angle_deg)
    mapper, rng = add_scans(LaserMapper(), make_scan(ranges), 3), np.random.default_rng(0)
    for return_fraction in 0.5 ** np.arange(1, 14):
        mapper.add(make_scan(np.where(rng.random(len(ANGLES)) < return_fraction, ranges, np.inf)))
    mapper.add(make_scan(np.inf, pose=(x, 0, 0)))
    assert list(mapper.failures) == [""]


def test_failures_excludes_laser_leaving_dark_wall():
    mapper = LaserMapper()
    for x in np.arange(0, 2.5, 0.04):
        ranges = np.where(np.cos(ANGLES) < 0, -(x + 1.02) / np.cos(ANGLES), np.inf)
        mapper.add(make_scan(np.where(ranges < 2.0, ranges, 0.0), 3.5, (x, 0, 0)))
        assert mapper.failures == {}
    assert get_cell_value(mapper.grid, (-1.02, 0.0)) == OCCUPIED


@pytest.mark.parametrize(("no_return", "range_max"), CONVENTIONS)
def test_add_after_initial_scans_without_returns_retracts_free_space(no_return, range_max):
    mapper = add_scans(LaserMapper(), make_scan(no_return, range_max), 5)
    assert count_free_outside_room(mapper.grid) > 1000
    assert count_free_outside_room(add_scans(mapper, make_scan(ROOM_RANGES, range_max), 1).grid) == 0


@pytest.mark.parametrize(("no_return", "range_max"), CONVENTIONS)
@pytest.mark.parametrize("scans_before_person", [0, 5])
def test_add_after_person_leaves_open_space_clears_obstacle(no_return, range_max, scans_before_person):
    mapper = add_scans(LaserMapper(), make_scan(no_return, range_max), scans_before_person)
    add_scans(mapper, make_scan(replace_sector(no_return, 2.02, 6), range_max), 30)
    assert count_walls(mapper) > 5
    assert count_walls(add_scans(mapper, make_scan(no_return, range_max), 30)) == 0


def test_add_with_pillar_keeps_free_space_behind_it():
    mapper = LaserMapper()
    mapper.add(make_scan(np.inf, 3.5, (5, 0, 0)))
    mapper.add(make_scan(replace_sector(np.inf, 1.42, 4), 3.5))
    assert get_cell_value(mapper.grid, (2.5, 0.0)) == FREE


def test_add_with_zero_ranges_clears_person_who_left_doorway():
    doorway = replace_sector(ROOM_RANGES, 0.0, 13)
    mapper = add_scans(LaserMapper(), make_scan(doorway, 3.5), 5)
    add_scans(mapper, make_scan(replace_sector(doorway, 2.02, 13), 3.5), 30)
    assert get_cell_value(mapper.grid, (2.02, 0.02)) == OCCUPIED
    assert get_cell_value(add_scans(mapper, make_scan(doorway, 3.5), 30).grid, (2.02, 0.02)) == FREE


def test_add_with_masked_sector_clears_nothing_after_it_faced_wall():
    mapper, masked = LaserMapper(), replace_sector(ROOM_RANGES / 2, 0.0, 20, math.pi)
    for yaw in [0.0, math.pi / 2, math.pi] * 3:
        mapper.add(make_scan(masked, 3.5, (0, 0, yaw)))
    mapper.add(make_scan(0.0, 3.5, (20, 0, 0)))
    assert [get_cell_value(mapper.grid, (x, 0.0)) for x in (18.0, 22.0)] == [UNKNOWN, FREE]


@pytest.mark.parametrize("outlier_count", [1, 3, 12])
@pytest.mark.parametrize("range_max", [80.0, 0.0])
def test_add_with_outlier_ranges_does_not_grow_map(outlier_count, range_max):
    ranges = ROOM_RANGES.copy()
    ranges[100 : 100 + outlier_count] = 65.0
    ranges[400:402] = 25.0
    assert max(add_scans(LaserMapper(), make_scan(ranges, range_max), 3).grid.cells.shape) * 0.05 < 4.5


def test_add_with_distant_wall_marks_it_occupied():
    mapper = add_scans(LaserMapper(), make_scan(replace_sector(ROOM_RANGES, 25.02, 3), 30.0), 1)
    assert get_cell_value(mapper.grid, (25.02, 0.1)) == OCCUPIED


def test_add_with_unset_range_max_uses_default():
    grids = [add_scans(LaserMapper(), make_scan(ROOM_RANGES, range_max), 1).grid for range_max in (0.0, 12.0)]
    assert np.array_equal(grids[0].cells, grids[1].cells)


@pytest.mark.parametrize(("other_height_m", "expected_cell"), [(0.25, FREE), (1.0, OCCUPIED)])
def test_add_clears_obstacle_only_from_same_height(other_height_m, expected_cell):
    mapper = add_scans(LaserMapper(), make_scan(replace_sector(ROOM_RANGES, 1.02, 10), sensor="a", height_m=0.2), 3)
    add_scans(mapper, make_scan(ROOM_RANGES, sensor="b", height_m=other_height_m), 30)
    assert get_cell_value(mapper.grid, (1.02, 0.02)) == expected_cell


def test_fused_map_add_stops_no_return_beams_at_slam_walls():
    slam = add_scans(LaserMapper(), make_scan(ROOM_RANGES), 1).grid
    fused = FusedMap(replace(slam, cells=np.where(slam.cells == OCCUPIED, OCCUPIED, UNKNOWN)), is_shared=True)
    add_scans(fused, make_scan(replace_sector(ROOM_RANGES, math.inf, 45)), 30)
    assert (get_cell_value(fused.grid, (1.5, 0.0)), count_free_outside_room(fused.grid)) == (FREE, 0)


@settings(max_examples=50)
@given(st.integers(0, 10_000), st.sampled_from([0, 1, 2, 5, 90]))
def test_add_with_arbitrary_readings_leaves_valid_cells(seed, beam_count):
    rng, mapper = np.random.default_rng(seed), LaserMapper(0.1)
    for _ in range(6):
        values = [math.inf, -math.inf, math.nan, 0.0, -1.0, 1e30, *rng.uniform(0, 15, 3)]
        angles = rng.uniform(-9, 9) + rng.uniform(-0.08, 0.08) * np.arange(beam_count)
        ranges = np.repeat(rng.choice(values, beam_count), rng.integers(1, 20))[:beam_count]
        mapper.add(Scan(rng.uniform(-2, 2, 3), angles, ranges, rng.choice([0, 3.5, 12, math.inf])))
    assert set(np.unique(GridMap(mapper.backing_grid.cells, 0.1).cells)) <= {UNKNOWN, FREE, OCCUPIED}
