import copy

import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

import whynot
from whynot import Budget, FailureCause, Navigator, TripState

GRID = grid_from_ascii(CORRIDOR)
UNSEEN_GOAL, KNOWN_GOAL = (20.0, 1.25), (7.0, 1.25)


def make_navigator(**options):
    return Navigator(estimator="geometric", **options)


def test_step_target_matches_decide():
    command = make_navigator().step(GRID, CORRIDOR_POSE, UNSEEN_GOAL, time=0)
    decision = make_navigator().decide(GRID, CORRIDOR_POSE, UNSEEN_GOAL, time=0)
    assert (command.state, command.target, command.decision) == (TripState.EXPLORING, decision.target, decision)


def test_step_after_success_keeps_result():
    navigator = make_navigator()
    assert navigator.step(GRID, (*KNOWN_GOAL, 0), KNOWN_GOAL, time=0).state is TripState.SUCCEEDED
    assert navigator.step(GRID, CORRIDOR_POSE, list(KNOWN_GOAL), time=1).state is navigator.state is TripState.SUCCEEDED


def test_step_new_goal_after_failure_has_fresh_budget():
    navigator = make_navigator(budget=Budget(max_duration=10))
    navigator.step(GRID, CORRIDOR_POSE, UNSEEN_GOAL, time=0)
    assert navigator.step(GRID, CORRIDOR_POSE, UNSEEN_GOAL, time=11).failure_cause is FailureCause.BUDGET_EXCEEDED
    assert navigator.step(GRID, CORRIDOR_POSE, KNOWN_GOAL, time=12).state is TripState.APPROACHING


def test_step_new_goal_already_given_to_decide_is_not_reported_reached():
    navigator = make_navigator()
    navigator.step(GRID, (*KNOWN_GOAL, 0), KNOWN_GOAL, time=0)
    navigator.decide(GRID, (*KNOWN_GOAL, 0), UNSEEN_GOAL, time=1)
    assert navigator.step(GRID, (*KNOWN_GOAL, 0), UNSEEN_GOAL, time=2).state is TripState.EXPLORING


def test_step_jittering_goal_keeps_budget():
    navigator = make_navigator(budget=Budget(max_duration=10))
    for time in range(12):
        command = navigator.step(GRID, CORRIDOR_POSE, (20.0 + 0.001 * time, 1.25), time=time)
    assert command.failure_cause is FailureCause.BUDGET_EXCEEDED


def test_step_rejected_goal_leaves_trip_running():
    navigator = make_navigator(budget=Budget(max_duration=10))
    navigator.step(GRID, CORRIDOR_POSE, UNSEEN_GOAL, time=0)
    with pytest.raises(whynot.InvalidGoalError):
        navigator.step(GRID, CORRIDOR_POSE, (4.5, 0.25), time=5)
    assert navigator.step(GRID, CORRIDOR_POSE, UNSEEN_GOAL, time=11).failure_cause is FailureCause.BUDGET_EXCEEDED


@pytest.mark.parametrize("method", ["step", "decide"])
def test_advisor_time_does_not_count_against_budget(method):
    navigator = make_navigator(budget=Budget(max_duration=10), questions=1, ask="first", advisor=lambda _: "the first")
    results = [getattr(navigator, method)(GRID, CORRIDOR_POSE, UNSEEN_GOAL, time=time) for time in (0, 500)]
    assert navigator.questions_asked == 1
    assert all(result.target for result in results)


@pytest.mark.parametrize(("time", "expected_in_order"), [(19, False), (20, True)])
def test_report_target_failure_excludes_subgoal_for_retry_after(time, expected_in_order):
    navigator = make_navigator()
    failed_id = navigator.step(GRID, CORRIDOR_POSE, UNSEEN_GOAL, time=0).decision.order[0]
    navigator.report_target_failure(reason="blocked")
    command = navigator.step(GRID, CORRIDOR_POSE, UNSEEN_GOAL, time=time)
    assert (failed_id in command.decision.order) is expected_in_order


def test_report_target_failure_twice_counts_once():
    navigator = make_navigator(max_target_retries=1, give_up_after=0)
    navigator.step(GRID, CORRIDOR_POSE, KNOWN_GOAL, time=0)
    navigator.report_target_failure()
    navigator.report_target_failure()
    assert navigator.step(GRID, CORRIDOR_POSE, KNOWN_GOAL, time=20).state is TripState.APPROACHING


def test_report_target_failure_before_step_raises():
    with pytest.raises(whynot.InvalidStateError):
        make_navigator().report_target_failure()


def test_deepcopy_is_independent():
    navigator = make_navigator()
    command = navigator.step(GRID, CORRIDOR_POSE, UNSEEN_GOAL, time=0)
    copy.deepcopy(navigator).report_target_failure()
    assert navigator.step(GRID, CORRIDOR_POSE, UNSEEN_GOAL, time=1).target == command.target
