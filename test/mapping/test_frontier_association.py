import numpy as np
import pytest
from support.maps import grid_from_ascii

from whynot.mapping.frontier_association import compute_frontier_outlines, find_child_subgoals, find_parent_frontiers
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import find_subgoals

# Subgoals from west to east: the door, and the end of the corridor.
EARLIER_MAP = """
    ????????????????
    ????????????????
    ????????????????
    ????????????????
    ?##...######????
    ?#..........????
    ?#..........????
    ?###########????
"""
# Two subgoals in the room behind the door, then the end of the corridor. In a straight line, the room's east end is
# nearest to the corridor's earlier end.
LATER_MAP = """
    ?#...########???
    ?#...........???
    ?#...........???
    ?#...........???
    ?##...#########?
    ?#.............?
    ?#.............?
    ?##############?
"""
DOOR_HALVES = {1: [(2.0, 1.75)], 2: [(2.6, 1.75)]}
OFF_MAP_OUTLINES = {7: [(500.0, 0.0)]}


def find_subgoals_west_to_east(drawing):
    planning_map = PlanningMap(grid_from_ascii(drawing), (2.0, 1.0, 0.0), (20, 20))
    return planning_map, sorted(find_subgoals(planning_map), key=lambda subgoal: subgoal.position[0])


def test_find_parent_frontiers_uses_path_distance():
    _, (door, end) = find_subgoals_west_to_east(EARLIER_MAP)
    parent_ids = find_parent_frontiers(*find_subgoals_west_to_east(LATER_MAP), compute_frontier_outlines([door, end]))
    assert parent_ids == [door.id, door.id, end.id]


def test_find_parent_frontiers_on_unchanged_map_returns_own_ids():
    planning_map, (door, end) = find_subgoals_west_to_east(EARLIER_MAP)
    assert find_parent_frontiers(planning_map, [end, door], compute_frontier_outlines([door, end])) == [end.id, door.id]


def test_find_parent_frontiers_with_outline_off_map_returns_none():
    assert find_parent_frontiers(*find_subgoals_west_to_east(LATER_MAP), OFF_MAP_OUTLINES) == [None] * 3


@pytest.mark.parametrize("parent_id", DOOR_HALVES)
def test_find_child_subgoals_of_adjacent_frontiers_are_shared(parent_id):
    planning_map, subgoals = find_subgoals_west_to_east(LATER_MAP)
    room_west, room_east, end = subgoals
    child_ids = find_child_subgoals(planning_map, subgoals, DOOR_HALVES | {3: end.frontier}, [parent_id])
    assert child_ids == [room_west.id, room_east.id]


def test_find_child_subgoals_excludes_subgoal_still_on_own_frontier():
    planning_map, subgoals = find_subgoals_west_to_east(LATER_MAP)
    outlines = DOOR_HALVES | {3: subgoals[-1].frontier, 4: [np.add(subgoals[-1].position, (-0.5, 0))]}
    assert find_child_subgoals(planning_map, subgoals, outlines, [4]) == []


def test_find_child_subgoals_with_outline_off_map_is_empty():
    assert find_child_subgoals(*find_subgoals_west_to_east(LATER_MAP), OFF_MAP_OUTLINES, [7]) == []
