"""The trip logic that the planner node, the simulator and `Navigator` share. It has no ROS, clock or I/O."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from whynot.assistance.policies import QuestionPolicy
from whynot.assistance.question_manager import Advisor, QuestionManager
from whynot.estimation.protocol import Estimate
from whynot.keepout.regions import Keepouts, filter_static_keepouts, find_keepout_at
from whynot.mapping.grid import Point, Pose
from whynot.mapping.planning_map import PlanningMap
from whynot.navigation.budget import Budget
from whynot.navigation.commands import (
    GOAL_TARGET_ID,
    VIEWPOINT_TARGET_ID,
    Command,
    NavigationTarget,
    TargetId,
    TargetKind,
)
from whynot.navigation.config import ExecutiveConfig
from whynot.navigation.recovery import BlockedPathRecovery, RecoveryAction
from whynot.navigation.retries import RetryTracker
from whynot.navigation.snapshot import MapSnapshot
from whynot.navigation.states import FailureCause, TripState, get_next_state
from whynot.planning.decision import Decision, ExclusionReason
from whynot.planning.planner import SubgoalPlanner
from whynot.planning.usage import UsageTracker

_AWAIT_DECISION = Command(TripState.PLANNING, "Waiting for the next decision")
_AWAIT_GOAL_RETRY = Command(TripState.WAITING, "Waiting: the robot could not reach the goal, and will try again")
_AWAIT_SUBGOAL_RETRY = Command(
    TripState.WAITING, "Waiting: the robot could not reach the subgoals that are left, and will try again"
)
_ARRIVAL_STATES = (TripState.APPROACHING, TripState.RECOVERING, TripState.WAITING, TripState.PLAN_ONLY)


class _Plan(NamedTuple):
    """A decision and its inputs."""

    snapshot: MapSnapshot
    estimates: Mapping[int, Estimate]
    decision: Decision
    is_hold: bool  # The decision is halted only temporarily.


class NavigationExecutive:
    """Turns maps and estimates into commands for one trip.

    Call `update_plan` with each map, call `step` regularly and carry out its command, and call
    `report_target_failure` if the controller cannot. All timers run on trip time, which excludes pauses and questions.

    Args:
        budget: None for no limit.
        question_policy: Replaces the policy that `config.assistance.ask` names.
    """

    def __init__(
        self, config: ExecutiveConfig, budget: Budget | None, question_policy: QuestionPolicy | None = None
    ) -> None:
        self.question_manager = QuestionManager(config.assistance, question_policy)
        self._config, self._budget = config, budget
        self._planner = SubgoalPlanner(config.settings)
        self._plan: _Plan | None = None
        self._interruptions: dict[TripState, str] = {}
        self.restart()

    def restart(self) -> None:
        """Reset the state, budget, retries and recovery for a new goal. Decision ids keep counting."""
        self._command = self._planned_command = _AWAIT_DECISION
        self._is_plan_new = False
        self._usage = UsageTracker()
        self._retries = RetryTracker(self._config.retry)
        self._recovery = BlockedPathRecovery(self._config.recovery)
        self._no_path_start_s: float | None = None
        self._planner.clear_exclusions()

    @property
    def command(self) -> Command:
        """The latest."""
        return self._command

    @property
    def state(self) -> TripState:
        return self._command.state

    @property
    def decision(self) -> Decision | None:
        return self._plan.decision if self._plan else None

    @property
    def snapshot(self) -> MapSnapshot | None:
        """The one from which `decision` was made."""
        return self._plan.snapshot if self._plan else None

    @property
    def planned_target(self) -> NavigationTarget | None:
        """The target as of the latest step, even if an interruption keeps the robot from driving there."""
        return self._planned_command.navigation_target

    @property
    def target_failure_count(self) -> int:
        return self._retries.failure_count

    def validate_goal(self, planning_map: PlanningMap, keepouts: Keepouts) -> None:
        """Raise InvalidGoalError if the map's goal is new, and is obstructed or beyond the budget."""
        self._planner.validate_goal(planning_map, keepouts)
        if self._budget and (self.decision is None or self.decision.goal != planning_map.goal):
            self._budget.validate_goal(planning_map.pose[:2], planning_map.goal)

    def update_plan(
        self,
        snapshot: MapSnapshot,
        estimates: Mapping[int, Estimate],
        now_s: float,
        *,
        hold_reason: str | None = None,
        estimates_without_prior: Mapping[int, Estimate] | None = None,
    ) -> Decision:
        """Make a decision, which the next `step` acts on. It may open a question.

        Args:
            estimates: By subgoal id.
            hold_reason: Why the keepouts cannot be trusted. The decision is halted, but the trip does not end.
            estimates_without_prior: For explanations, if a prior map has changed `estimates`.

        Raises:
            InvalidGoalError: As `validate_goal` does.
        """
        planning_map, keepouts, subgoals = snapshot.planning_map, snapshot.keepouts, snapshot.subgoals
        self.validate_goal(planning_map, keepouts)
        self.update_usage(None, now_s)
        for target_id in self._retries.pop_expired_backoffs(self._usage.duration_s):
            if target_id.subgoal_id is not None:
                self._planner.restore_subgoal(target_id.subgoal_id)

        overrun = self._find_overrun(planning_map.goal)
        advice = self.question_manager.update_advice(planning_map, subgoals)
        decision = self._planner.decide(
            planning_map,
            subgoals,
            estimates,
            keepouts,
            overrun or hold_reason,
            advice,
            now_s=self._usage.duration_s,
            debounce=snapshot.is_merged,  # Estimates jump whenever frontiers are regrouped.
            estimates_without_prior=estimates_without_prior,
        )
        may_ask = self._interruptions.keys().isdisjoint((TripState.PAUSED, TripState.PLAN_ONLY))
        if may_ask or self.question_manager.pending_question:
            self.question_manager.update_question(planning_map, subgoals, decision)
        if self.question_manager.pending_question:
            self._planner.rollback_decision()  # The choice is tentative, so that no answer costs a switch.
        self._set_plan(_Plan(snapshot, estimates, decision, is_hold=bool(hold_reason)))
        return decision

    def adopt_decision(self, snapshot: MapSnapshot, decision: Decision) -> None:
        """Act on another planner's decision, so that a baseline waits, retries and gives up by the same rules."""
        self._retries.pop_expired_backoffs(self._usage.duration_s)
        self._set_plan(_Plan(snapshot, {}, decision, is_hold=False))

    def ask_advisor(self, advisor: Advisor) -> Decision:
        """Block until `advisor` answers the pending question, and remake the latest decision under the same id."""
        assert self._plan is not None
        self.question_manager.ask_blocking(advisor)
        snapshot = self._plan.snapshot
        decision = self._planner.replan(self.question_manager.update_advice(snapshot.planning_map, snapshot.subgoals))
        self._set_plan(self._plan._replace(decision=decision))
        return decision

    def step(self, pose: Pose | None, now_s: float, *, has_stopped: bool = True) -> Command:
        """Advance the state machine, and return what the robot should do now.

        Args:
            pose: None while the robot is not localized, during which the caller must also request a hold.
            has_stopped: False while the controller is still driving or turning, which postpones arrival.
        """
        if self.state.is_terminal:
            return self._command
        self.update_usage(pose, now_s)
        self._apply_plan(now_s)
        self._transition()
        if pose is not None and (has_stopped or self.state is TripState.PLAN_ONLY) and self._has_arrived(pose):
            self._transition(Command(TripState.SUCCEEDED, "Arrived"))
        if self.state not in (TripState.EXPLORING, TripState.APPROACHING):
            self.report_delay()
        return self._command

    def report_target_failure(self, target: NavigationTarget, reason: str, now_s: float) -> None:
        """Record that the controller could not reach `target`, and stand until the next decision.

        A subgoal is excluded for `retry_after`, and for good after `max_target_retries`. The goal itself is retried
        for at least `give_up_after`, since the controller may see a person whom the map does not show.
        """
        self.update_usage(None, now_s)
        self.invalidate_plan()
        trip_time_s = self._usage.duration_s
        if target.id.subgoal_id is not None:
            self._retries.record_failure(target, trip_time_s)
            self._planner.exclude_subgoal(target.id.subgoal_id, ExclusionReason.UNREACHABLE)
        elif target.id.kind is TargetKind.VIEWPOINT:  # Recovery has its own timeouts, so only the backoff applies.
            self._retries.record_failure(target, trip_time_s, min_retry_duration_s=math.inf)
        else:
            timeout_s = self._config.recovery.give_up_after
            if self._retries.record_failure(target, trip_time_s, min_retry_duration_s=timeout_s):
                self._planned_command = _AWAIT_GOAL_RETRY
            else:
                self.abort(FailureCause.GOAL_UNREACHABLE, f"could not reach the goal: {reason}")

    def report_delay(self) -> None:
        """Record that the robot was kept from moving, so its time at a subgoal is no sign of a stall."""
        self._planner.reset_stall_detector()

    def set_interruption(self, state: TripState, reason: str | None) -> None:
        """Request PAUSED, PLAN_ONLY or HOLDING from the next step on, or withdraw the request if `reason` is None."""
        if reason is None:
            self._interruptions.pop(state, None)
        else:
            self._interruptions[state] = reason

    def invalidate_plan(self) -> None:
        """Stand until the next decision, because something that the latest one relied on has changed."""
        self._planned_command, self._is_plan_new = _AWAIT_DECISION, False

    def restore_excluded_subgoals(self) -> None:
        """Give each subgoal that stalled or was unreachable one more attempt in this trip."""
        self._planner.restore_excluded_subgoals()

    def update_usage(self, pose: Pose | None, now_s: float) -> None:
        """Count time and motion against the budget, unless the trip is paused or a question is pending."""
        if TripState.PAUSED in self._interruptions or self.question_manager.pending_question:
            self._usage.pause()
            return
        self._usage.add_time(now_s)
        if pose is not None:
            self._usage.add_position(pose[:2])

    def skip_interval(self) -> None:
        """Count nothing between the previous call and the next, as when the clock has been set."""
        self._usage.pause()
        self.report_delay()

    def abort(self, cause: FailureCause, reason: str) -> Command:
        """End the trip as FAILED unless it has already ended, and return its final command."""
        return self._transition(Command(TripState.FAILED, reason, failure_cause=cause))

    def cancel(self) -> Command:
        """End the trip as CANCELED unless it has already ended, and return its final command."""
        return self._transition(Command(TripState.CANCELED, "Cancelled"))

    def _transition(self, *events: Command) -> Command:
        """Set the command from the plan, the interruptions and `events`. Only this method changes the state."""
        requests = [self._planned_command, *(Command(*request) for request in self._interruptions.items()), *events]
        if question := self.question_manager.pending_question:
            reason = f"Waiting for an answer to question {question.number}: {question.text}"
            requests.append(Command(TripState.ASKING, reason))
        commands = {command.state: command for command in requests}
        if self.state.is_terminal:
            commands[self.state] = self._command
        self._command = replace(commands[get_next_state(self.state, commands)], decision=self.decision)
        return self._command

    def _set_plan(self, plan: _Plan) -> None:
        previous_keepouts = filter_static_keepouts(self._plan.snapshot.keepouts) if self._plan else ()
        if filter_static_keepouts(plan.snapshot.keepouts) != previous_keepouts:
            self._recovery = BlockedPathRecovery(self._config.recovery)  # A new keepout is no blockage to wait at.
        self._plan, self._is_plan_new = plan, True

    def _find_overrun(self, goal: Point | None) -> str | None:
        return self._budget.find_overrun(self._usage, goal) if self._budget else None

    def _apply_plan(self, now_s: float) -> None:
        """Derive the planned command from the budget, or from a decision that has not been acted on yet."""
        plan = self._plan
        if overrun := self._find_overrun(plan.decision.goal if plan else None):
            if plan and not plan.decision.halted:  # So that the last decision, and its explanations, give the cause.
                self.update_plan(plan.snapshot, plan.estimates, now_s)
            self.abort(FailureCause.BUDGET_EXCEEDED, overrun)
        elif plan and self._is_plan_new:
            self._planned_command, self._is_plan_new = self._select_command(plan), False

    def _select_command(self, plan: _Plan) -> Command:
        planning_map, decision = plan.snapshot.planning_map, plan.decision
        if decision.halted:
            return _make_halt_command(plan)
        is_awaiting_retry = decision.target is None and any(
            self._retries.is_in_backoff(TargetId(TargetKind.SUBGOAL, subgoal.id)) for subgoal in decision.set_aside
        )
        self._update_no_path_timer(has_path=decision.target is not None or is_awaiting_retry)
        if is_awaiting_retry:
            return _AWAIT_SUBGOAL_RETRY
        if action := self._recovery.update(planning_map, decision, self._usage.duration_s):
            return self._make_recovery_command(action, plan)

        assert decision.target is not None  # Without a path, recovery always has an action.
        if chosen := decision.chosen:
            state, target_id = TripState.EXPLORING, TargetId(TargetKind.SUBGOAL, chosen.id)
        elif self._retries.is_in_backoff(GOAL_TARGET_ID):
            return _AWAIT_GOAL_RETRY
        else:
            state, target_id = TripState.APPROACHING, GOAL_TARGET_ID
        target = _make_target(target_id, decision.target, planning_map)
        return Command(state, f"Heading for {target_id.description}", target)

    def _update_no_path_timer(self, *, has_path: bool) -> None:
        """Restore the excluded subgoals halfway to giving up, by when whatever blocked them may have moved."""
        if has_path:
            self._no_path_start_s = None
        elif self._no_path_start_s is None:
            self._no_path_start_s = self._usage.duration_s
        elif self._usage.duration_s - self._no_path_start_s > self._config.recovery.give_up_after / 2:
            self.restore_excluded_subgoals()

    def _make_recovery_command(self, action: RecoveryAction, plan: _Plan) -> Command:
        if action.has_timed_out:
            return Command(TripState.FAILED, f"no way is left: {action.reason}", failure_cause=FailureCause.NO_PATH)
        reason = action.reason
        if plan.decision.target is None:
            reason += f"; the trip ends if that lasts through {self._config.recovery.give_up_after:g} s of looking"
        if action.viewpoint is None or self._retries.is_in_backoff(VIEWPOINT_TARGET_ID):
            return Command(TripState.WAITING, f"Waiting: {reason}")
        target = _make_target(VIEWPOINT_TARGET_ID, action.viewpoint, plan.snapshot.planning_map)
        return Command(TripState.RECOVERING, f"Going to look again: {reason}", target)

    def _has_arrived(self, pose: Pose) -> bool:
        if self.state not in _ARRIVAL_STATES or self.decision is None or self.decision.arrival is None:
            return False
        return math.dist(self.decision.arrival, pose[:2]) <= self._config.settings.goal_tolerance


def _make_target(target_id: TargetId, position: Point, planning_map: PlanningMap) -> NavigationTarget:
    distance_m = planning_map.get_robot_distance(position)
    return NavigationTarget(target_id, position, distance_m, planning_map.route_to(position))


def _make_halt_command(plan: _Plan) -> Command:
    """Return the command for a decision that the keepouts halted."""
    reason, snapshot = str(plan.decision.no_way), plan.snapshot
    if plan.is_hold:
        return Command(TripState.HOLDING, f"Waiting: {reason}")
    is_goal_in_keepout = find_keepout_at(filter_static_keepouts(snapshot.keepouts), snapshot.planning_map.goal)
    cause = FailureCause.GOAL_OCCUPIED if is_goal_in_keepout else FailureCause.ROBOT_IN_KEEPOUT
    return Command(TripState.FAILED, reason, failure_cause=cause)
