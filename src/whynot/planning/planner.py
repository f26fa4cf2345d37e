"""Learning over Subgoals: assembles everything that determines a choice into a decision."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from whynot.config import Settings
from whynot.errors import InvalidGoalError
from whynot.estimation.protocol import Estimate
from whynot.keepout.regions import Keepouts, filter_static_keepouts
from whynot.mapping.grid import Point
from whynot.mapping.passages import PassageCache
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.sides import classify_side
from whynot.mapping.subgoals import Subgoal
from whynot.planning.advice import AdviceContext, apply_advice
from whynot.planning.candidate_selection import clamp_success_cost, select_candidates
from whynot.planning.decision import CandidateSubgoal, Decision, ExcludedSubgoal, ExclusionReason
from whynot.planning.hysteresis import SwitchPenalty
from whynot.planning.keepout_subgoals import KeepoutSubgoalTracker
from whynot.planning.stall_detection import StallDetector
from whynot.planning.termination import (
    find_goal_obstruction,
    find_keepout_violation,
    format_goal_rejection,
    get_terminal_fields,
)

_NO_ADVICE = AdviceContext()


class _DecisionInputs(NamedTuple):
    planning_map: PlanningMap
    subgoals: Sequence[Subgoal]
    estimates: Mapping[int, Estimate]
    keepouts: Keepouts
    halt_reason: str | None
    debounce: bool
    estimates_without_prior: Mapping[int, Estimate] | None


class SubgoalPlanner:
    """Makes the decisions of one trip."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self._switch_penalty = SwitchPenalty(self.settings.switch_cost)
        self._stall_detector = StallDetector()
        self._keepout_subgoals = KeepoutSubgoalTracker()
        self._passages = PassageCache()
        self._exclusions: dict[int, ExclusionReason] = {}
        self._restored_ids: set[int] = set()
        self._accepted_goal: Point | None = None
        self._inputs: _DecisionInputs | None = None
        self._decision_id = -1

    def decide(
        self,
        planning_map: PlanningMap,
        subgoals: Sequence[Subgoal],
        estimates: Mapping[int, Estimate],
        keepouts: Keepouts = (),
        halt_reason: str | None = None,
        advice_context: AdviceContext = _NO_ADVICE,
        *,
        now_s: float = 0.0,
        debounce: bool = False,
        estimates_without_prior: Mapping[int, Estimate] | None = None,
    ) -> Decision:
        """Make the next decision.

        Args:
            planning_map: With `keepouts` already applied.
            estimates: By subgoal id. A subgoal without one is excluded.
            halt_reason: Why the robot may drive nowhere, such as a spent budget.
            now_s: The clock for stall detection.
            debounce: As for `SwitchPenalty.get_switch_costs`.
            estimates_without_prior: For explanations, if a prior map has changed `estimates`.

        Raises:
            InvalidGoalError: As `validate_goal` does.
        """
        self.validate_goal(planning_map, keepouts)
        self._accepted_goal = planning_map.goal
        self._inputs = _DecisionInputs(
            planning_map, subgoals, estimates, keepouts, halt_reason, debounce, estimates_without_prior
        )
        self._decision_id += 1
        stalled_id = self._stall_detector.find_stalled_subgoal(planning_map, self._switch_penalty.active_subgoal, now_s)
        if stalled_id is not None:
            self.exclude_subgoal(stalled_id, ExclusionReason.REVEALED_NOTHING)
        return self._build_decision(self._inputs, advice_context)

    def replan(self, advice_context: AdviceContext) -> Decision:
        """Roll the latest decision back, and make it again under the same id with new advice."""
        assert self._inputs is not None
        self.rollback_decision()
        return self._build_decision(self._inputs, advice_context)

    def rollback_decision(self) -> None:
        """Treat the latest choice of a subgoal as tentative, so that leaving it costs no switch."""
        self._switch_penalty.rollback_choice()

    def validate_goal(self, planning_map: PlanningMap, keepouts: Keepouts) -> None:
        """Raise InvalidGoalError for a new goal in an obstacle or a keepout. An accepted one has no path instead."""
        if planning_map.goal != self._accepted_goal and (location := find_goal_obstruction(planning_map, keepouts)):
            raise InvalidGoalError(format_goal_rejection(planning_map.goal, location))

    def exclude_subgoal(self, subgoal_id: int, reason: ExclusionReason) -> None:
        """Leave a subgoal out of every decision until it is restored."""
        self._exclusions[subgoal_id] = reason

    def restore_subgoal(self, subgoal_id: int) -> None:
        self._exclusions.pop(subgoal_id, None)

    def restore_excluded_subgoals(self) -> None:
        """Restore every excluded subgoal, each only once, so that the trip still ends."""
        for subgoal_id in self._exclusions.keys() - self._restored_ids:
            self._restored_ids.add(subgoal_id)
            self.restore_subgoal(subgoal_id)

    def clear_exclusions(self) -> None:
        """Forget every exclusion and restoration, as for a new goal."""
        self._exclusions, self._restored_ids = {}, set()
        self.reset_stall_detector()

    def reset_stall_detector(self) -> None:
        self._stall_detector.reset()

    def _build_decision(self, inputs: _DecisionInputs, advice_context: AdviceContext) -> Decision:
        planning_map, subgoals, estimates, keepouts, halt_reason, debounce, estimates_without_prior = inputs
        halt_reason = halt_reason or find_keepout_violation(planning_map, filter_static_keepouts(keepouts))
        common_reason = None  # Why every subgoal is excluded.
        if halt_reason or planning_map.reachable_goal:
            common_reason = ExclusionReason.HALTED if halt_reason else ExclusionReason.NOT_NEEDED
        eligible = [] if common_reason else [s for s in subgoals if s.id in estimates and s.id not in self._exclusions]
        advised = apply_advice(eligible, estimates, advice_context.advice)
        candidates, failure_cost_m = self._select_candidates([s for s in eligible if s.id in advised], advised)
        switch_costs_m = self._switch_penalty.get_switch_costs(candidates, planning_map.pose[:2], debounce=debounce)
        reasons = self._exclusions | {s.id: ExclusionReason.TOLD_OTHERWISE for s in eligible if s.id not in advised}
        fields = _make_subgoal_fields(subgoals, estimates, advised)
        if estimates_without_prior:
            for subgoal_id, estimate in apply_advice(eligible, estimates_without_prior, advice_context.advice).items():
                fields[subgoal_id] |= {"without_prior_map": tuple(estimate)}
        if candidates:
            for subgoal, passage in zip(subgoals, self._passages.update(planning_map, subgoals), strict=True):
                fields[subgoal.id] |= {"passage": passage, "egocentric_side": classify_side(planning_map.pose, subgoal)}
        excluded = [
            ExcludedSubgoal(**fields[s.id], reason=common_reason or reasons.get(s.id) or _get_default_reason(s))
            for s in subgoals
            if s not in candidates
        ]

        decision = Decision(
            id=self._decision_id,
            pose=planning_map.pose,
            goal=planning_map.goal,
            subgoals=tuple(
                CandidateSubgoal(
                    **fields[s.id], switch_cost=switch_costs_m[s.id], least_success_cost=s.least_success_cost
                )
                for s in candidates
            ),
            between=planning_map.compute_pairwise_distances([subgoal.position for subgoal in candidates]).tolist(),
            failure_cost=failure_cost_m,
            set_aside=(*excluded, *self._keepout_subgoals.update(planning_map, subgoals, keepouts)),
            off_limits=keepouts,
            **advice_context._asdict(),
            **({} if candidates else get_terminal_fields(planning_map, subgoals, keepouts, halt_reason)),
        )
        if chosen := decision.chosen:
            chosen_subgoal = next(s for s in candidates if s.id == chosen.id)
            self._switch_penalty.record_choice(chosen_subgoal, candidates, planning_map.pose[:2])
        return decision

    def _select_candidates(
        self, eligible: list[Subgoal], estimates: Mapping[int, Estimate]
    ) -> tuple[list[Subgoal], float]:
        """Return the subgoals to order, and the failure cost in meters."""
        values = np.array([estimates[subgoal.id] for subgoal in eligible], np.float64).reshape(-1, 3)
        active_index = next((i for i, s in enumerate(eligible) if s.id == self._switch_penalty.active_id), None)
        distances_m = np.array([subgoal.robot_distance for subgoal in eligible])
        indices, failure_cost_m = select_candidates(values, distances_m, self.settings.weighed_subgoals, active_index)
        return [eligible[index] for index in indices], failure_cost_m


def _make_subgoal_fields(
    subgoals: Sequence[Subgoal], estimates: Mapping[int, Estimate], advised: Mapping[int, Estimate]
) -> dict[int, dict[str, Any]]:
    """Return, by id, the fields that candidates and excluded subgoals have in common."""
    fields_by_id: dict[int, dict[str, Any]] = {}
    for subgoal in subgoals:
        fields = {"id": subgoal.id, "position": subgoal.position, "robot_distance": subgoal.robot_distance}
        if unadvised := estimates.get(subgoal.id):
            estimate = advised.get(subgoal.id) or clamp_success_cost(unadvised, subgoal.least_success_cost)
            p_unadvised = None if unadvised.p_success == estimate.p_success else unadvised.p_success
            fields |= estimate._asdict() | {"p_unadvised": p_unadvised}
        fields_by_id[subgoal.id] = fields
    return fields_by_id


def _get_default_reason(subgoal: Subgoal) -> ExclusionReason:
    return ExclusionReason.DEAD_END if subgoal.is_dead_end else ExclusionReason.UNPROMISING
