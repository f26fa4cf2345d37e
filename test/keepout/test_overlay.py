import numpy as np
import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import GridMap
from whynot.keepout.overlay import MAX_EXTENSION_CELLS, apply_keepouts, extract_costmap_obstacles
from whynot.keepout.regions import Boundary, KeepoutMask, KeepoutZone, find_keepout_at
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import find_subgoals

RAW_MAP = PlanningMap(grid_from_ascii(CORRIDOR), CORRIDOR_POSE, (20.0, 1.25))


def make_rectangle(left, bottom, right, top):
    return (left, bottom), (right, bottom), (right, top), (left, top)


@pytest.fixture
def costmap():
    """The map's own obstacles with their inflation, and a lethal cell under the robot."""
    cells = np.where(RAW_MAP.obstacles, 100, np.where(RAW_MAP.blocked, 99, 0))
    cells[RAW_MAP.robot_cell] = 100
    return GridMap(cells, 0.1, RAW_MAP.grid.origin)


@pytest.mark.parametrize("column", range(20, 30))
def test_apply_keepouts_with_thin_line_in_finer_mask_blocks_corridor(column):
    cells = np.zeros((300, 50), np.int8)
    cells[:, column] = 100
    keepouts = KeepoutMask.from_grid("keepout", GridMap(cells, 0.01, (6.0, 0.0, 0.0)))
    assert not apply_keepouts(RAW_MAP, keepouts).is_reachable((7.5, 1.25))


@pytest.mark.parametrize(
    ("y_ranges", "expected_cost_m"), [([], 12), ([(-10, 12)], 26.5), ([(-10, 12), (12.2, 40), (-20, -10.2)], 47.5)]
)
def test_apply_keepouts_in_unknown_space_lengthens_paths(y_ranges, expected_cost_m):
    zones = tuple(KeepoutZone(name="wall", polygon=make_rectangle(14, bottom, 15, top)) for bottom, top in y_ranges)
    subgoals = find_subgoals(apply_keepouts(RAW_MAP, zones))
    assert min(subgoal.least_success_cost for subgoal in subgoals) == pytest.approx(expected_cost_m, abs=1)


def test_apply_keepouts_with_boundary_makes_enclosed_subgoal_dead_end():
    subgoals = find_subgoals(apply_keepouts(RAW_MAP, (Boundary(polygon=make_rectangle(-5, 0.2, 25, 2.3)),)))
    assert sorted((round(subgoal.position[0]), subgoal.is_dead_end) for subgoal in subgoals) == [(1, True), (8, False)]


def test_apply_keepouts_away_from_all_paths_returns_raw_map():
    zone = KeepoutZone(name="distant", places=[(4, -20)], radius=2)
    assert apply_keepouts(RAW_MAP, (zone, Boundary(polygon=make_rectangle(-900, -900, 900, 900)))) is RAW_MAP


def test_apply_keepouts_with_very_long_zone_limits_grid_extension():
    planning_map = apply_keepouts(RAW_MAP, (KeepoutZone(name="long", polygon=make_rectangle(14, -4000, 15, 4000)),))
    assert 2 * MAX_EXTENSION_CELLS < planning_map.grid.cells.shape[0] < 2 * MAX_EXTENSION_CELLS + 100


def test_extract_costmap_obstacles_ignores_cells_on_walls_or_robot(costmap):
    assert extract_costmap_obstacles(RAW_MAP, costmap) == ()


def test_extract_costmap_obstacles_returns_unmapped_lethal_cell(costmap):
    costmap.cells[costmap.world_to_cell((6.05, 1.25))] = 100
    (mask,) = extract_costmap_obstacles(RAW_MAP, costmap)
    assert mask.shape == (1, 1)
    assert find_keepout_at([mask], (6.05, 1.25))
