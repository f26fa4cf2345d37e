import numpy as np
import pytest
from support.maps import grid_from_ascii

from whynot import Settings
from whynot.estimation.oracle import Oracle, SubgoalGroundTruth
from whynot.estimation.sample import Connectivity
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import find_subgoals
from whynot.simulation.traversability import TraversabilityMap
from whynot.simulation.world import World


def make_corridor(interior_row, x_origin_m=0):
    """Return a map 3 m wide, with a character of `interior_row` for each meter between two walls."""
    wall = "#" * len(interior_row)
    return grid_from_ascii(f"{wall} {interior_row} {wall}", character_size_m=1, origin=(x_origin_m, 0, 0))


TRUE_MAP = make_corridor(f"#{'.' * 18}#")


def compute_ground_truth(oracle):
    """The robot has seen the corridor from x = 5 to 10. Subgoal 0 is the east end, which leads to the goal."""
    planning_map = PlanningMap(make_corridor(".....", x_origin_m=5), (7.05, 1.55, 0), (18.05, 1.55))
    subgoals = find_subgoals(planning_map)
    assert [round(subgoal.position[0]) for subgoal in subgoals] == [10, 5]
    return SubgoalGroundTruth(oracle, planning_map, subgoals)


def compute_hindsight_labels(later_map):
    return compute_ground_truth(Oracle.from_later_map(later_map, Settings())).labels


@pytest.fixture(scope="module")
def ground_truth():
    return compute_ground_truth(TraversabilityMap(World("corridor", TRUE_MAP), 0.22).oracle)


def test_labels_distinguish_success_from_dead_end(ground_truth):
    labels = ground_truth.labels
    assert labels.success.tolist() == [1, 0]
    assert labels.cost_m == pytest.approx([8.1, 1], abs=0.5)
    assert labels.cost_to_go_m == pytest.approx([8.1, 13], abs=0.3)


@pytest.mark.parametrize(("goal_x_m", "expected_cost_m"), [(6.5, 1), (15.5, 2 * (7 - 4)), (24.5, 2 * (16 - 4))])
def test_exploration_cost_is_round_trip_until_nearest_point_to_goal_is_visible(goal_x_m, expected_cost_m):
    """The goal is in the north corridor, and the robot has seen the south one, a dead end, up to x = 8."""
    wall, corridor = "#" * 27, f"#{'.' * 25}#"
    true_map = grid_from_ascii(f"{wall} {corridor} #.{'#' * 25} {corridor} {wall}", character_size_m=1)
    partial_map = grid_from_ascii("#.###### #....... ########", character_size_m=1)
    planning_map = PlanningMap(partial_map, (4.5, 1.5, 0), (goal_x_m, 3.5))
    dead_end = max(find_subgoals(planning_map), key=lambda subgoal: subgoal.position[0])
    oracle = TraversabilityMap(World("corridors", true_map), 0.22).oracle

    labels = SubgoalGroundTruth(oracle, planning_map, [dead_end]).labels

    assert (labels.success[0], labels.cost_m[0]) == pytest.approx((0, expected_cost_m), abs=1.2)


@pytest.mark.parametrize(
    ("offset_m", "expected"),
    [
        ((0, 5), Connectivity.CONNECTED),
        ((0, -2), Connectivity.UNLABELED),
        ((0, -7), Connectivity.DISCONNECTED),
        ((1, 5), Connectivity.BLOCKED),
        ((30, 0), Connectivity.BLOCKED),
    ],
)
def test_classify_connectivity_around_east_subgoal(ground_truth, offset_m, expected):
    assert ground_truth.classify_connectivity(np.tile(offset_m, (2, 1, 1)))[0, 0] == expected


def test_labels_from_complete_later_map_match_true_labels(ground_truth):
    np.testing.assert_allclose(compute_hindsight_labels(TRUE_MAP), ground_truth.labels, atol=0.3)


def test_labels_of_unexplored_branch_are_nan():
    labels = np.array(compute_hindsight_labels(make_corridor("." * 15, x_origin_m=5)))
    assert labels[0, 0] == 1
    assert np.isfinite(labels[:, 0]).all()
    assert np.isnan(labels[:, 1]).all()


def test_labels_without_goal_in_later_map_still_show_dead_end():
    np.testing.assert_array_equal(compute_hindsight_labels(make_corridor(f"#{'.' * 11}")).success, [np.nan, 0])
