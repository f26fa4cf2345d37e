import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

import whynot
from whynot.navigation.budget import GoalTooFarError

GRID, EAST_GOAL = grid_from_ascii(CORRIDOR), (20.0, 1.25)


def make_navigator(**limits):
    return whynot.Navigator(estimator="geometric", budget=whynot.Budget(**limits))


def test_decide_goal_beyond_max_distance_raises():
    with pytest.raises(GoalTooFarError, match=r"1996 m.*1000 m"):
        make_navigator().decide(GRID, CORRIDOR_POSE, (2000, 1.25))


def test_decide_pose_jitter_costs_no_distance():
    navigator = make_navigator(max_distance=16)
    assert all(navigator.decide(GRID, (4.5 + 0.09 * (index % 2), 1.25, 0), EAST_GOAL).target for index in range(60))


def test_decide_halts_once_straight_line_would_exceed_max_distance():
    navigator = make_navigator(max_distance=20)
    *earlier, decision = (navigator.decide(GRID, (x, 1.25, 0), EAST_GOAL) for x in (4.5, 2.5, 2.0))
    assert [d.halted for d in (*earlier, decision)] == [False, False, True]
    assert "max_distance" in whynot.why_not(decision, decision.ids[0]).text


def test_decide_halts_after_max_duration_excluding_pause():
    navigator = make_navigator()
    assert all(navigator.decide(GRID, CORRIDOR_POSE, EAST_GOAL, time=time).target for time in (1000, 4000))
    navigator.pause()
    assert navigator.decide(GRID, CORRIDOR_POSE, EAST_GOAL, time=9000).target
    assert "max_duration" in navigator.decide(GRID, CORRIDOR_POSE, EAST_GOAL, time=9601).no_way
