"""Rebase an accepted explanation's changes on the current map, and extend them to win by a safe margin."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from whynot.errors import StaleExplanationError
from whynot.estimation.protocol import MAX_COST_M, Estimate
from whynot.explaining.change import MIN_STATED_PROBABILITY, Change, apply_changes, round_estimate
from whynot.explaining.explanation import Explanation
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal
from whynot.planning.candidate_selection import clamp_success_cost
from whynot.planning.decision import CandidateSubgoal, Decision
from whynot.planning.planner import SubgoalPlanner

# An explanation's changes are minimal, so the next scan could reverse the choice. The target margin is this fraction
# of the expected cost, plus this constant.
_MARGIN_FRACTION = 0.15
_BASE_MARGIN_M = 6.0
_MAX_SUBGOAL_DRIFT_M = 3.0  # A change to a subgoal that has moved farther no longer applies.
_MAX_RAISED_P_SUCCESS = 0.95
_RAISED_P_SUCCESS_VALUES = (0.5, 0.75, _MAX_RAISED_P_SUCCESS)
_MAX_UNLIKELY_P_SUCCESS = 0.05
_MIN_INCREASE_EFFECT = 0.85  # On the margin, per meter added to an unlikely rival's exploration cost.
_MAX_WIDENING_ROUNDS = 6
_MAX_SELECTION_ROUNDS = 5  # Changes alter which subgoals are candidates, and new candidates may need more changes.


class MarginSearch:
    """Finds the changes that make the planner choose `subgoal_id` on the current map.

    Args:
        estimates: Of the eligible subgoals, by id, before advice. Accepting clears the advice.
        latest_decision: Its choice is the active subgoal, which the planner always ranks and is reluctant to leave.
    """

    def __init__(
        self,
        planning_map: PlanningMap,
        subgoals: Sequence[Subgoal],
        estimates: Mapping[int, Estimate],
        subgoal_id: int,
        latest_decision: Decision,
    ) -> None:
        self._planning_map, self._subgoal_id = planning_map, subgoal_id
        self._subgoals = {subgoal.id: subgoal for subgoal in subgoals if subgoal.id in estimates}
        self._estimates = {
            s.id: clamp_success_cost(estimates[s.id], s.least_success_cost) for s in self._subgoals.values()
        }
        self._planner = SubgoalPlanner(planning_map.settings)
        active_subgoals = [s for s in self._subgoals.values() if s.id in latest_decision.order[:1]]
        self._planner.decide(planning_map, active_subgoals, estimates)  # Makes it this planner's active subgoal too.
        # The planner's own history may have multiplied the switch cost.
        switch_cost_m = max((candidate.switch_cost for candidate in latest_decision.subgoals), default=0.0)
        if candidate := latest_decision.candidates_by_id.get(subgoal_id):
            switch_cost_m = candidate.switch_cost
        self._extra_switch_cost_m = max(switch_cost_m - planning_map.settings.switch_cost, 0.0)

    @property
    def is_chosen(self) -> bool:
        """Whether the planner chooses the subgoal with no changes."""
        return self._plan(()).order[0] == self._subgoal_id

    def extend_changes(self, explanation: Explanation) -> tuple[Change, ...]:
        """Return those of the explanation's changes that still apply, and any more that are needed; at least one.

        Raises:
            StaleExplanationError: No estimates make the subgoal win.
        """
        subgoal_id, changes = self._subgoal_id, self._merge_changes(self._rebase_changes(explanation))
        decision = self._plan(changes)
        margin_m = _MARGIN_FRACTION * decision.expected_cost + _BASE_MARGIN_M
        for _ in range(_MAX_SELECTION_ROUNDS):
            if subgoal_id not in decision.candidates_by_id:
                extra_changes = self._promote_to_candidate(decision)
            elif not (extra_changes := _widen_margin(decision, subgoal_id, margin_m)):
                break
            changes = self._merge_changes([*changes, *extra_changes])
            decision = self._plan(changes)
        if decision.order[0] != subgoal_id:
            raise StaleExplanationError(f"the answer is stale: no estimates would now put Subgoal {subgoal_id} first")
        p_success = round_estimate("p_success", self._estimates[subgoal_id].p_success)
        return changes or (Change(subgoal_id, "p_success", p_success, max(p_success, _MAX_RAISED_P_SUCCESS)),)

    def _plan(self, changes: Iterable[Change]) -> Decision:
        estimates = dict(self._estimates)
        for change in changes:
            estimates[change.subgoal] = estimates[change.subgoal]._replace(**{change.property: change.after})
        decision = self._planner.decide(self._planning_map, list(self._subgoals.values()), estimates)
        self._planner.rollback_decision()
        return _add_switch_cost(decision, self._subgoal_id, self._extra_switch_cost_m)

    def _promote_to_candidate(self, decision: Decision) -> list[Change]:
        """Raise the subgoal's p_success or, if that was not enough, minimize that of the candidates."""
        p_success = decision.excluded_by_id[self._subgoal_id].p_success or 0.0
        if p_success < _MAX_RAISED_P_SUCCESS:
            return [Change(self._subgoal_id, "p_success", p_success, _MAX_RAISED_P_SUCCESS)]
        return list(map(_minimize_p_success, decision.subgoals))

    def _rebase_changes(self, explanation: Explanation) -> Iterable[Change]:
        """Yield the changes whose subgoal has stayed in place, and whose estimate has not already moved past them."""
        for change in explanation.changes:
            subgoal, previous_position = (
                self._subgoals.get(change.subgoal),
                explanation.decision.positions[change.subgoal],
            )
            if not subgoal or math.dist(subgoal.position, previous_position) > _MAX_SUBGOAL_DRIFT_M:
                continue
            after = change.after
            if change.property == "success_cost":  # Newly mapped obstacles may have raised the lower bound.
                after = max(after, round(subgoal.least_success_cost, 1))
            if (after - self._get_value(change)) * (change.after - change.before) > 0:
                yield replace(change, after=after)

    def _merge_changes(self, changes: Iterable[Change]) -> tuple[Change, ...]:
        """Return one change for each property, from its current value to its last `after`. Omit no-op changes."""
        last_changes = {(change.subgoal, change.property): change for change in changes}
        merged_changes = (
            replace(change, before=round_estimate(change.property, self._get_value(change)))
            for change in last_changes.values()
        )
        return tuple(change for change in merged_changes if change.before != change.after)

    def _get_value(self, change: Change) -> float:
        return getattr(self._estimates[change.subgoal], change.property)


def _widen_margin(decision: Decision, subgoal_id: int, margin_m: float) -> list[Change]:
    """Return changes with which a candidate wins by `margin_m`.

    They are not minimal, because they must survive the next maps. A minimal set would rather make a likely rival an
    expensive dead end, which has no effect once that rival looks a little likelier.
    """
    changes = _raise_p_success(decision, subgoal_id, margin_m)
    for _ in range(_MAX_WIDENING_ROUNDS):
        changed_decision = apply_changes(decision, changes)
        costs_m, candidates = changed_decision.cost_if_first, changed_decision.candidates_by_id
        min_rival_cost_m = costs_m.pop(subgoal_id) + margin_m
        rivals = [candidates[rival_id] for rival_id, cost_m in costs_m.items() if cost_m < min_rival_cost_m]
        if not rivals:
            break
        if likely_rivals := [rival for rival in rivals if rival.p_success > _MAX_UNLIKELY_P_SUCCESS]:
            changes += map(_minimize_p_success, likely_rivals)
            continue
        for rival in rivals:
            # The accepted subgoal's plan pays the increase too, but only if that subgoal fails.
            increase_m = (min_rival_cost_m - costs_m[rival.id]) / _MIN_INCREASE_EFFECT
            cost_m = min(math.ceil(rival.exploration_cost + increase_m), MAX_COST_M)
            changes.append(Change(rival.id, "exploration_cost", rival.exploration_cost, float(cost_m)))
    return changes


def _raise_p_success(decision: Decision, subgoal_id: int, margin_m: float) -> list[Change]:
    """Return at most one change, which raises p_success until the candidate wins by `margin_m`, or to the maximum.

    This property comes first, because a person who picks a subgoal presumably expects it to succeed.
    """
    changes: list[Change] = []
    p_success = decision.candidates_by_id[subgoal_id].p_success
    for raised_value in _RAISED_P_SUCCESS_VALUES:
        if raised_value > p_success and apply_changes(decision, changes).compute_cost_margin(subgoal_id) < margin_m:
            changes = [Change(subgoal_id, "p_success", p_success, raised_value)]
    return changes


def _minimize_p_success(candidate: CandidateSubgoal) -> Change:
    return Change(candidate.id, "p_success", candidate.p_success, MIN_STATED_PROBABILITY)


def _add_switch_cost(decision: Decision, subgoal_id: int, extra_cost_m: float) -> Decision:
    """Penalize a subgoal, if it is a candidate."""
    if not (candidate := decision.candidates_by_id.get(subgoal_id)):
        return decision
    change = Change(subgoal_id, "switch_cost", candidate.switch_cost, candidate.switch_cost + extra_cost_m)
    return apply_changes(decision, [change])
