from functools import partial

import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

pytest.importorskip("whynot_nav")

from whynot.mapping.planning_map import PlanningMap
from whynot.navigation.snapshot import MapSnapshot
from whynot.ros.mapper.subgoal_extractor import SubgoalExtractor

CLOSED_DOOR = """
    ??????????????????
    ??????????????????
    ??##############??
    ??..............??
    ??..............??
    ??..............??
    ??##############??
"""
ENCLOSED_UNKNOWN = CLOSED_DOOR.replace("??..............??", "??.......???....??", 1)


def make_snapshot(ascii_map, goal=(20, 1.25)):
    planning_map = PlanningMap(grid_from_ascii(ascii_map), CORRIDOR_POSE, goal)
    return MapSnapshot(planning_map, (), planning_map, [])


def get_subgoal_ids(snapshot):
    return {subgoal.id for subgoal in snapshot.subgoals}


def make_extractor(clock=lambda: 0):
    """Return an extractor whose last update had the door closed."""
    extractor = SubgoalExtractor(clock=clock)
    extractor.update(make_snapshot(CLOSED_DOOR))
    return extractor


@pytest.mark.parametrize(
    ("snapshot_factory", "expected_update"),
    [
        (partial(make_snapshot, CORRIDOR), True),
        (partial(make_snapshot, CLOSED_DOOR), False),
        (partial(make_snapshot, ENCLOSED_UNKNOWN), False),
        (partial(make_snapshot, CORRIDOR, goal=(6, 1.25)), False),
        (lambda: None, False),
    ],
    ids=["open_door", "unchanged", "dead_end", "reachable_goal", "no_map"],
)
def test_update_if_new_frontier_updates_only_for_new_candidate(snapshot_factory, expected_update):
    assert bool(make_extractor().update_if_new_frontier(snapshot_factory)) is expected_update


def test_update_if_new_frontier_without_update_allocates_no_ids():
    extractor = make_extractor()
    assert extractor.update_if_new_frontier(partial(make_snapshot, ENCLOSED_UNKNOWN)) is None
    ids = get_subgoal_ids(extractor.update_if_new_frontier(partial(make_snapshot, CORRIDOR)))
    assert ids == get_subgoal_ids(make_extractor().update(make_snapshot(CORRIDOR))) == {0, 1, 2}


def test_update_if_new_frontier_reports_frontier_once():
    extractor = make_extractor()
    ids = get_subgoal_ids(extractor.update_if_new_frontier(partial(make_snapshot, CORRIDOR)))
    assert extractor.update_if_new_frontier(partial(make_snapshot, CORRIDOR)) is None
    assert get_subgoal_ids(extractor.update(make_snapshot(CORRIDOR))) == ids


def test_update_if_new_frontier_after_slow_check_skips_scans():
    extractor, checked_indices = make_extractor(clock=iter([0, 0, 1, 4.9, 5, 6]).__next__), []
    for index in range(3):
        extractor.update_if_new_frontier(partial(checked_indices.append, index))
    assert checked_indices == [0, 2]


def test_update_after_restore_reuses_only_restored_ids():
    subgoals_before_restart = SubgoalExtractor().update(make_snapshot(CORRIDOR)).subgoals
    restored_subgoal = subgoals_before_restart[0]
    restored_id, *new_ids = sorted(
        get_subgoal_ids(SubgoalExtractor([restored_subgoal]).update(make_snapshot(CORRIDOR)))
    )
    assert restored_id == restored_subgoal.id
    assert min(new_ids) > max(subgoal.id for subgoal in subgoals_before_restart)
