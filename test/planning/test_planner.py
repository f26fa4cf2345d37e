import pytest
from support.maps import CORRIDOR, grid_from_ascii

from whynot import Estimate
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import find_subgoals
from whynot.planning.advice import AdviceContext
from whynot.planning.decision import ExclusionReason
from whynot.planning.planner import SubgoalPlanner

EAST_END_MAP = PlanningMap(grid_from_ascii(CORRIDOR), (7.3, 1.25, 0), (20, 1.25))
SUBGOALS = find_subgoals(EAST_END_MAP)


def make_decision(planner, preferred_id=0, now_s=0.0):
    estimates = {s.id: Estimate(float(s.id == preferred_id), 0, 500) for s in SUBGOALS}
    return planner.decide(EAST_END_MAP, SUBGOALS, estimates, now_s=now_s)


@pytest.mark.parametrize("is_reset", [False, True])
def test_decide_standing_at_subgoal_excludes_it_unless_detector_is_reset(is_reset):
    planner = SubgoalPlanner()
    for now_s in range(30):
        decision = make_decision(planner, now_s=now_s)
        if is_reset:
            planner.reset_stall_detector()
    assert (0 in decision.order) == is_reset


def test_exclude_subgoal_applies_until_restored():
    planner = SubgoalPlanner()
    planner.exclude_subgoal(0, ExclusionReason.UNREACHABLE)
    assert [(s.id, s.reason) for s in make_decision(planner).set_aside] == [(0, ExclusionReason.UNREACHABLE)]
    planner.restore_subgoal(0)
    assert make_decision(planner).order[0] == 0


def test_decide_alternating_estimates_stops_oscillating():
    planner = SubgoalPlanner()
    choices = [make_decision(planner, preferred_id=1 + index % 2).order[0] for index in range(40)]
    assert choices[:4] == [1, 2, 1, 2]
    assert len(set(choices[-10:])) == 1


def test_decide_with_subgoal_that_vanishes_whenever_chosen_stops_oscillating():
    planner, choices = SubgoalPlanner(), [None]
    for _ in range(40):
        estimates = {1: Estimate(1, 500, 0)} | ({} if choices[-1] == 2 else {2: Estimate(1, 20, 0)})
        choices.append(planner.decide(EAST_END_MAP, SUBGOALS, estimates).order[0])
    assert choices[1:5] == [2, 1, 2, 1]
    assert set(choices[-10:]) == {1}


def test_restore_excluded_subgoals_restores_each_once():
    planner, was_restored = SubgoalPlanner(), []
    for _ in range(2):
        planner.exclude_subgoal(0, ExclusionReason.REVEALED_NOTHING)
        planner.restore_excluded_subgoals()
        was_restored.append(0 in make_decision(planner).order)
    assert was_restored == [True, False]


def test_replan_without_new_advice_repeats_decision():
    planner = SubgoalPlanner()
    assert make_decision(planner) == planner.replan(AdviceContext())


def test_rollback_decision_removes_switch_cost():
    planner = SubgoalPlanner()
    first = make_decision(planner)
    planner.rollback_decision()
    second = make_decision(planner, preferred_id=1)
    assert (second.id, {subgoal.switch_cost for subgoal in second.subgoals}) == (first.id + 1, {0})


@pytest.mark.parametrize(("debounce", "driven_m", "expected_cost_m"), [(True, 1.4, 5), (True, 1.6, 1), (False, 1.4, 1)])
def test_decide_soon_after_change_raises_switch_cost(debounce, driven_m, expected_cost_m):
    planner = SubgoalPlanner()
    make_decision(planner, preferred_id=0)
    make_decision(planner, preferred_id=1)
    moved_map = PlanningMap(grid_from_ascii(CORRIDOR), (7.3 - driven_m, 1.25, 0), (20, 1.25))
    estimates = {subgoal.id: Estimate(0.5, 20, 5) for subgoal in SUBGOALS}

    decision = planner.decide(moved_map, SUBGOALS, estimates, debounce=debounce)

    assert decision.candidates_by_id[2].switch_cost == expected_cost_m
