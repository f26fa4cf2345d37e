"""Scenarios for the executive. The tests supply the time, so nothing sleeps."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Budget, Estimate, FailureCause, NeverGo, TripState
from whynot.io.flat_config import build_config
from whynot.keepout.overlay import apply_keepouts
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.tracking import SubgoalTracker
from whynot.navigation.commands import TargetKind
from whynot.navigation.config import ExecutiveConfig
from whynot.navigation.executive import NavigationExecutive
from whynot.navigation.snapshot import MapSnapshot
from whynot.planning.decision import ExclusionReason

OPEN_CORRIDOR = grid_from_ascii(CORRIDOR)
ONE_EXIT_CORRIDOR = grid_from_ascii(CORRIDOR.replace("#..#", "####").replace("??..", "?#.."))
SEALED_CORRIDOR = grid_from_ascii(CORRIDOR.replace("#..#", "####").replace("??..", "?#..").replace("..??", "..#?"))
UNSEEN_GOAL, KNOWN_GOAL = (20.0, 1.25), (7.0, 1.25)
EAST_END_POSE = (7.3, 1.25, 0.0)


class Scenario:
    """Plays the mapper, the estimator and the clock."""

    def __init__(self, grid=OPEN_CORRIDOR, goal=UNSEEN_GOAL, budget=None, **settings):
        self.executive = NavigationExecutive(build_config(ExecutiveConfig, settings), budget)
        self.grid, self.goal, self.pose, self.zones = grid, goal, CORRIDOR_POSE, NeverGo()
        self.time_s, self.tracker = 0.0, SubgoalTracker()

    def update_plan(self, **options):
        raw_map, keepouts = PlanningMap(self.grid, self.pose, self.goal), tuple(self.zones)
        planning_map = apply_keepouts(raw_map, keepouts)
        subgoals = self.tracker.update(planning_map)
        estimates = {s.id: Estimate(0.5, s.unseen_distance, 5.0) for s in subgoals if not s.is_dead_end}
        snapshot = MapSnapshot(raw_map, keepouts, planning_map, subgoals)
        return self.executive.update_plan(snapshot, estimates, self.time_s, **options)

    def step(self, **options):
        return self.executive.step(self.pose, self.time_s, **options)

    def run_cycle(self, elapsed_s=0.0, **options):
        self.time_s += elapsed_s
        self.update_plan()
        return self.step(**options)

    def run_until(self, predicate, period_s=1.0):
        while not predicate(command := self.run_cycle(period_s)):
            assert self.time_s < 1000
        return command

    def fail_target(self):
        self.executive.report_target_failure(self.executive.command.navigation_target, "blocked", self.time_s)


def test_step_before_first_decision_is_planning():
    command = Scenario().step()
    assert (command.state, command.target, command.decision) == (TripState.PLANNING, None, None)


def test_step_unseen_goal_explores_chosen_subgoal():
    command = Scenario().run_cycle()
    assert command.state is TripState.EXPLORING
    assert command.navigation_target.id.subgoal_id == command.decision.order[0]
    assert command.target == command.decision.target == pytest.approx(command.path[-1])


def test_step_known_goal_approaches():
    command = Scenario(goal=KNOWN_GOAL).run_cycle()
    assert (command.state, command.target) == (TripState.APPROACHING, KNOWN_GOAL)
    assert command.navigation_target.id.kind is TargetKind.GOAL


@pytest.mark.parametrize(
    ("x", "has_stopped", "expected_state"),
    [(6.75, True, TripState.SUCCEEDED), (6.75, False, TripState.APPROACHING), (6.65, True, TripState.APPROACHING)],
)
def test_step_succeeds_only_when_stopped_within_tolerance(x, has_stopped, expected_state):
    scenario = Scenario(goal=KNOWN_GOAL)
    scenario.run_cycle()
    scenario.pose = (x, 1.25, 0.0)
    assert scenario.step(has_stopped=has_stopped).state is expected_state


def test_step_plan_only_at_goal_succeeds():
    scenario = Scenario(goal=CORRIDOR_POSE[:2])
    scenario.executive.set_interruption(TripState.PLAN_ONLY, "plans only")
    assert scenario.run_cycle(has_stopped=False).state is TripState.SUCCEEDED


@pytest.mark.parametrize("state", [TripState.PAUSED, TripState.HOLDING, TripState.PLAN_ONLY])
def test_interruption_stops_robot_until_withdrawn(state):
    scenario = Scenario()
    driving_command = scenario.run_cycle()

    scenario.executive.set_interruption(state, "a reason")
    command = scenario.step()
    assert (command.state, command.reason, command.target) == (state, "a reason", None)

    scenario.executive.set_interruption(state, None)
    assert scenario.step() == driving_command


def test_hold_outranks_pause():
    scenario = Scenario()
    scenario.executive.set_interruption(TripState.HOLDING, "no scans")
    scenario.executive.set_interruption(TripState.PAUSED, "paused")
    assert scenario.run_cycle().state is TripState.HOLDING


def test_invalidate_plan_stands_until_next_decision():
    scenario = Scenario()
    scenario.run_cycle()
    scenario.executive.invalidate_plan()
    assert scenario.step().state is TripState.PLANNING
    assert scenario.run_cycle().state is TripState.EXPLORING


def test_failed_subgoal_is_replaced_by_another():
    scenario = Scenario()
    failed_id = scenario.run_cycle().decision.order[0]
    scenario.fail_target()
    command = scenario.run_cycle(1)
    assert command.state is TripState.EXPLORING
    assert {s.id: s.reason for s in command.decision.set_aside} == {failed_id: ExclusionReason.UNREACHABLE}


@pytest.mark.parametrize("period_s", [0.5, 2.0])
@pytest.mark.parametrize("goal", [UNSEEN_GOAL, KNOWN_GOAL])
def test_failed_target_is_retried_after_backoff_at_any_decision_rate(goal, period_s):
    scenario = Scenario(ONE_EXIT_CORRIDOR, goal, retry_after=12)
    target = scenario.run_cycle().target
    scenario.fail_target()

    command = scenario.run_until(lambda command: command.state is not TripState.WAITING, period_s)

    assert (command.target, scenario.time_s) == (target, 12)


def test_subgoal_failing_past_max_retries_gets_one_more_attempt_halfway_to_timeout():
    scenario = Scenario(ONE_EXIT_CORRIDOR, max_target_retries=0, give_up_after=40)
    scenario.run_cycle()
    scenario.fail_target()
    scenario.run_until(lambda command: command.state is TripState.EXPLORING)
    assert scenario.time_s == pytest.approx(20, abs=3)

    scenario.fail_target()
    command = scenario.run_until(lambda command: command.state in (TripState.EXPLORING, TripState.FAILED))
    assert command.failure_cause is FailureCause.NO_PATH


def test_goal_failing_repeatedly_ends_trip_after_give_up_after():
    scenario = Scenario(goal=KNOWN_GOAL, give_up_after=90, retry_after=20)
    scenario.run_cycle()
    while not scenario.executive.state.is_terminal:
        scenario.fail_target()
        command = scenario.run_until(lambda command: command.state is not TripState.WAITING)
    assert command.failure_cause is FailureCause.GOAL_UNREACHABLE
    assert 90 <= scenario.time_s <= 90 + 20


@pytest.mark.parametrize("period_s", [0.25, 0.5, 2.0])
def test_stalled_subgoal_is_excluded_after_20_s_at_any_decision_rate(period_s):
    scenario = Scenario()
    scenario.pose = EAST_END_POSE
    stalled_id = scenario.run_cycle().decision.order[0]
    scenario.run_until(lambda command: stalled_id not in command.decision.order, period_s)
    assert 20 < scenario.time_s <= 20 + 2 * period_s


def test_hold_does_not_count_toward_stall():
    scenario = Scenario()
    scenario.pose = EAST_END_POSE
    subgoal_id = scenario.run_cycle().decision.order[0]
    scenario.executive.set_interruption(TripState.HOLDING, "no scans")
    assert all(scenario.run_cycle(5).decision.order[0] == subgoal_id for _ in range(10))


def test_no_path_fails_after_recovery():
    scenario, states = Scenario(SEALED_CORRIDOR, give_up_after=30), set()
    command = scenario.run_until(lambda command: states.add(command.state) or command.state.is_terminal)
    assert command.failure_cause is FailureCause.NO_PATH
    assert TripState.RECOVERING in states and states <= {TripState.RECOVERING, TripState.WAITING, TripState.FAILED}
    assert 30 <= scenario.time_s <= 3 * 30 + 2


def test_failed_viewpoint_is_not_resent_during_backoff():
    scenario = Scenario(SEALED_CORRIDOR, retry_after=12)
    scenario.run_until(lambda command: command.state is TripState.RECOVERING)
    failure_time_s = scenario.time_s
    scenario.fail_target()
    scenario.run_until(lambda command: command.target)
    assert scenario.time_s - failure_time_s == 12


def test_budget_spent_between_decisions_reaches_final_decision():
    scenario = Scenario(budget=Budget(max_duration=60))
    first_decision = scenario.run_cycle().decision
    scenario.time_s = 61

    command = scenario.step()

    assert command.failure_cause is FailureCause.BUDGET_EXCEEDED
    assert (command.decision.id, command.decision.halted) == (first_decision.id + 1, True)
    assert "max_duration" in command.decision.no_way


def test_budget_spent_before_any_decision_fails():
    scenario = Scenario(budget=Budget(max_duration=60))
    scenario.step()
    scenario.time_s = 61
    assert scenario.step().failure_cause is FailureCause.BUDGET_EXCEEDED


@pytest.mark.parametrize(
    ("interruption", "expected_state"), [(TripState.PAUSED, TripState.EXPLORING), (TripState.HOLDING, TripState.FAILED)]
)
def test_budget_counts_hold_but_not_pause(interruption, expected_state):
    scenario = Scenario(budget=Budget(max_duration=60))
    scenario.run_cycle()
    scenario.executive.set_interruption(interruption, "a reason")
    scenario.run_cycle(100)
    scenario.executive.set_interruption(interruption, None)
    assert scenario.run_cycle(1).state is expected_state


@pytest.mark.parametrize(
    ("center", "expected_cause"),
    [(UNSEEN_GOAL, FailureCause.GOAL_OCCUPIED), (CORRIDOR_POSE[:2], FailureCause.ROBOT_IN_KEEPOUT)],
)
def test_new_keepout_over_goal_or_robot_fails(center, expected_cause):
    scenario = Scenario()
    scenario.run_cycle()
    scenario.zones.add(place=center)
    assert scenario.run_cycle(1).failure_cause is expected_cause


def test_hold_reason_holds_without_ending_trip():
    scenario = Scenario()
    scenario.update_plan(hold_reason="the map differs")
    assert scenario.step().state is TripState.HOLDING
    assert scenario.run_cycle(1).state is TripState.EXPLORING


def test_pending_question_stops_robot_until_reply():
    scenario = Scenario(questions=1, ask="first", budget=Budget(max_duration=60))
    assert (scenario.run_cycle().state, scenario.run_cycle(100).state) == (TripState.ASKING, TripState.ASKING)
    scenario.executive.question_manager.handle_reply("the first")
    assert scenario.run_cycle(1).state is TripState.EXPLORING


def test_pause_defers_new_question():
    scenario = Scenario(questions=1, ask="first")
    scenario.executive.set_interruption(TripState.PAUSED, "paused")
    scenario.run_cycle()
    assert scenario.executive.question_manager.asked_count == 0


def test_cancel_after_success_keeps_result():
    scenario = Scenario(goal=CORRIDOR_POSE[:2])
    scenario.run_cycle()
    assert scenario.executive.cancel().state is TripState.SUCCEEDED


@settings(max_examples=40)
@given(st.lists(st.sampled_from(["plan", "fail", "pause", "resume", "invalidate", "cancel", "wait"]), max_size=15))
def test_any_event_sequence_drives_only_in_driving_states_and_keeps_terminal_state(events):
    scenario, terminal_state = Scenario(budget=Budget(max_duration=100)), None
    executive = scenario.executive
    handlers = {
        "plan": scenario.update_plan,
        "fail": lambda: executive.command.target and scenario.fail_target(),
        "pause": lambda: executive.set_interruption(TripState.PAUSED, "paused"),
        "resume": lambda: executive.set_interruption(TripState.PAUSED, None),
        "invalidate": executive.invalidate_plan,
        "cancel": executive.cancel,
        "wait": lambda: setattr(scenario, "time_s", scenario.time_s + 40),
    }
    for event in events:
        handlers[event]()
        command = scenario.step()
        is_driving = command.state in (TripState.EXPLORING, TripState.APPROACHING, TripState.RECOVERING)
        assert (command.target is not None) == is_driving
        assert (command.failure_cause is not None) == (command.state is TripState.FAILED)
        assert terminal_state in (None, command.state)
        terminal_state = command.state if command.state.is_terminal else None
