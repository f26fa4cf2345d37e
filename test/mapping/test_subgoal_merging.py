import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii, make_cluttered_world

from whynot import GridMap
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoal_merging import extract_subgoals
from whynot.simulation.traversability import TraversabilityMap

# A corridor whose east end opens into a room. The room is unknown to the north and to the south of the doorway.
CORRIDOR_TO_ROOM = """
    ????????????????????????????????????
    ?############################????#??
    ?#...............................#??
    ?#...............................#??
    ?#...............................#??
    ?############################????#??
    ????????????????????????????????????
"""
# Two parallel corridors, whose east ends are close to each other but far apart by path.
PARALLEL_CORRIDORS = """
    ?##############################???
    ?#.............................???
    ?#.............................???
    ?#.............................???
    ?#...##########################???
    ?#.............................???
    ?#.............................???
    ?#.............................???
    ?##############################???
"""
NORTH_GOAL = (16.0, 20.0)


def extract_merged(drawing, pose, goal=NORTH_GOAL):
    return extract_subgoals(PlanningMap(grid_from_ascii(drawing), pose, goal), merge=True)


def get_frontier_points(subgoals):
    return sorted(tuple(point) for subgoal in subgoals for point in subgoal.frontier.tolist())


def test_merge_joins_frontiers_of_distant_room_at_the_one_nearest_the_goal():
    (subgoal,) = extract_merged(CORRIDOR_TO_ROOM, (2.0, 1.75, 0.0))
    assert subgoal.position[1] > 2
    assert np.ptp(subgoal.frontier[:, 1]) > 1.3


def test_merge_separates_frontiers_when_robot_is_between_them():
    assert len(extract_merged(CORRIDOR_TO_ROOM, (15.5, 1.75, 0.0))) == 2


def test_merge_keeps_frontiers_on_opposite_sides_of_a_wall_apart():
    assert len(extract_merged(PARALLEL_CORRIDORS, (1.75, 2.25, 0.0))) == 2


def test_merge_keeps_openings_in_different_directions_apart():
    assert len(extract_merged(CORRIDOR, CORRIDOR_POSE)) == 3


@settings(max_examples=25)
@given(seed=st.integers(0, 1000))
def test_merge_keeps_every_frontier_that_may_lead_to_goal(seed):
    world, rng = make_cluttered_world(seed), np.random.default_rng(seed)
    start = TraversabilityMap(world, 0.22).sample_episode(rng).start
    is_unknown = np.kron(rng.random((15, 15)) < 0.25, np.ones((8, 8), bool))
    grid = GridMap(np.where(is_unknown, -1, world.grid.cells), world.grid.resolution)
    planning_map = PlanningMap(grid, (*start, 0.0), NORTH_GOAL)

    unmerged, merged = (extract_subgoals(planning_map, merge=merge) for merge in (False, True))

    assert get_frontier_points(merged) == get_frontier_points(unmerged)
    assert {subgoal.position for subgoal in merged} <= {subgoal.position for subgoal in unmerged}
    live_unmerged, live_merged = (
        set(get_frontier_points(subgoal for subgoal in subgoals if not subgoal.is_dead_end))
        for subgoals in (unmerged, merged)
    )
    assert live_unmerged <= live_merged
