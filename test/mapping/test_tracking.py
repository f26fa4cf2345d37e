import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.tracking import SubgoalTracker

GOAL = (20.0, 1.25)
WEST_ID, DOOR_ID, EAST_ID = 2, 1, 0
CLOSED_DOOR_GRID = grid_from_ascii(CORRIDOR.replace("#..#", "####"))


def track_ids_west_to_east(tracker, grid):
    subgoals = tracker.update(PlanningMap(grid, CORRIDOR_POSE, GOAL))
    return [subgoal.id for subgoal in sorted(subgoals, key=lambda subgoal: subgoal.position)]


@pytest.fixture
def tracker():
    """A tracker that has seen the corridor."""
    tracker = SubgoalTracker()
    assert track_ids_west_to_east(tracker, grid_from_ascii(CORRIDOR)) == [WEST_ID, DOOR_ID, EAST_ID]
    return tracker


def test_update_with_receded_frontier_on_shifted_map_keeps_ids(tracker):
    grid = grid_from_ascii(CORRIDOR.replace("#??", "###").replace(".??", "..."), origin=(0.13, -0.08, 0.01))
    assert track_ids_west_to_east(tracker, grid.crop((-30, -17), (60, 120))) == [WEST_ID, DOOR_ID, EAST_ID]


def test_update_after_frontier_disappears_keeps_other_ids(tracker):
    assert track_ids_west_to_east(tracker, CLOSED_DOOR_GRID) == [WEST_ID, EAST_ID]


def test_update_after_frontier_reappears_assigns_new_id(tracker):
    track_ids_west_to_east(tracker, CLOSED_DOOR_GRID)
    assert track_ids_west_to_east(tracker, grid_from_ascii(CORRIDOR)) == [WEST_ID, 3, EAST_ID]
