import math

import numpy as np
import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import GridMap, Settings
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import find_subgoals

EAST_GOAL = (20.0, 1.25)
POCKET_GRID = grid_from_ascii("########  #???....  #???....  #???....  #???....  ########")


def find_subgoals_on(grid, pose=CORRIDOR_POSE, goal=EAST_GOAL, **settings):
    return find_subgoals(PlanningMap(grid, pose, goal, Settings(**settings)))


@pytest.fixture(scope="module", params=[0.025, 0.05, 0.1])
def corridor_subgoals(request):
    return find_subgoals_on(grid_from_ascii(CORRIDOR, resolution=request.param))


def test_find_subgoals_returns_one_for_each_opening(corridor_subgoals):
    east, door, west = corridor_subgoals
    assert (east.position[0], west.position[0]) == pytest.approx((8, 1), abs=0.1)
    assert door.position == pytest.approx((4.6, 2.5), abs=0.3)


def test_find_subgoals_heading_faces_unknown_space(corridor_subgoals):
    east, door, _ = corridor_subgoals
    assert (east.heading, door.heading) == pytest.approx((0, math.pi / 2), abs=0.5)


def test_find_subgoals_facing_goal_has_direct_distances(corridor_subgoals):
    east = corridor_subgoals[0]
    assert (east.robot_distance, east.least_success_cost, east.unseen_distance) == pytest.approx((3.5, 12, 12), abs=0.4)


def test_find_subgoals_unseen_distance_avoids_reachable_space(corridor_subgoals):
    west = corridor_subgoals[2]
    assert west.least_success_cost == pytest.approx(19, abs=0.5)  # Back along the corridor.
    assert west.unseen_distance > west.least_success_cost + 0.5


def test_find_subgoals_omits_gap_narrower_than_robot():
    assert len(find_subgoals_on(grid_from_ascii(CORRIDOR), robot_radius=0.55)) == 2


def test_find_subgoals_treats_grid_border_as_frontier():
    (subgoal,) = find_subgoals_on(grid_from_ascii("####  #...  #...  ####"), (1, 1, 0), (9, 1))
    assert subgoal.position[0] == pytest.approx(1.95)


def test_find_subgoals_on_circular_frontier_selects_side_nearest_goal():
    grid = GridMap(np.where(np.hypot(*np.mgrid[-40:41, -40:41]) < 30, 0, -1), 0.1, (-4.05, -4.05, 0))
    (subgoal,) = find_subgoals_on(grid, (0, 0, 0), (0, -50))
    assert subgoal.position == pytest.approx((0, -2.9), abs=0.35)


def test_find_subgoals_with_goal_outside_pocket_marks_pocket_as_dead_end():
    assert [subgoal.is_dead_end for subgoal in find_subgoals_on(POCKET_GRID, (3, 1.5, 0), (9, 1.5))] == [False, True]


def test_find_subgoals_with_goal_inside_pocket_marks_outside_as_dead_end():
    pocket, outside = find_subgoals_on(POCKET_GRID, (3, 1.5, 0), (1.2, 1.5))
    assert (pocket.position[0], pocket.is_dead_end, outside.is_dead_end) == (pytest.approx(2.05), False, True)


@pytest.mark.parametrize(("width_cells", "expected_count"), [(2, 0), (8, 1)])
def test_find_subgoals_keeps_unknown_strip_only_if_robot_fits(width_cells, expected_count):
    cells = np.pad(np.zeros((60, 60), np.int8), 1, constant_values=100)
    cells[20 : 20 + width_cells, 20:50] = -1
    assert len(find_subgoals_on(GridMap(cells, 0.1), (1, 1, 0))) == expected_count


def test_find_subgoals_with_robot_on_frontier_keeps_min_move_distance():
    east = find_subgoals_on(grid_from_ascii(CORRIDOR), (7.95, 0.85, 0), (20, 0.85))[0]
    assert 0.5 <= east.robot_distance < 0.8


def test_find_subgoals_thresholds_intermediate_occupancy_values():
    grid = grid_from_ascii(CORRIDOR)
    graded_grid = GridMap(np.select([grid.cells == 0, grid.cells == 100], [35, 70], -1), 0.1)
    expected_positions = [subgoal.position for subgoal in find_subgoals_on(grid)]
    assert [subgoal.position for subgoal in find_subgoals_on(graded_grid)] == expected_positions


def test_find_subgoals_is_invariant_to_grid_origin():
    grid, rotated_grid = grid_from_ascii(CORRIDOR), grid_from_ascii(CORRIDOR, origin=(-7, 3, 2.0))

    def transform_point(point):
        return rotated_grid.cell_to_world(grid.world_to_cell(point))

    subgoals = find_subgoals_on(rotated_grid, (*transform_point(CORRIDOR_POSE), 2.0), transform_point((20, 5)))

    for subgoal, expected in zip(subgoals, find_subgoals_on(grid, goal=(20, 5)), strict=True):
        assert math.dist(subgoal.position, transform_point(expected.position)) < 0.35
        assert subgoal.unseen_distance == pytest.approx(expected.unseen_distance, abs=0.4)
