"""`why_not` and `why_not_there`, and the `Explanation` that they return."""

import math
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Literal

from whynot.errors import InvalidInputError, UnknownSubgoalError
from whynot.explaining import templates
from whynot.explaining.change import MAX_STATED_PROBABILITY, Change, apply_changes
from whynot.explaining.counterfactual import CounterfactualSearch
from whynot.explaining.prior_influence import find_overruled_subgoal
from whynot.explaining.relative_positions import RelativePosition, compute_relative_positions
from whynot.explaining.replanning import Replanner
from whynot.explaining.replanning_search import ReplanningSearch
from whynot.explaining.summary import format_summary
from whynot.keepout.regions import Keepout, find_keepout_at
from whynot.mapping.grid import Floats, Point, format_point, validate_point
from whynot.planning.decision import CandidateSubgoal, Decision

NO_SUBGOAL_ID = -1
_KEEPOUT_CLICK_TOLERANCE_M = 0.2
_MIN_MARGIN_M = 1e-9  # Above the rounding error of a cost.

ExplanationKind = Literal["changes", "hopeless", "chosen", "set_aside", "off_limits", "goal_in_reach", "no_way"]


@dataclass(frozen=True)
class Explanation:
    """The answer to "why not subgoal X?", as text and as fields. docs/explanations.md describes each `kind`."""

    text: str
    kind: ExplanationKind
    subgoal: int  # The queried id; NO_SUBGOAL_ID for a point inside a keepout.
    decision: Decision = field(repr=False)
    changes: tuple[Change, ...] = ()  # In the order of the text.
    places: tuple[RelativePosition, ...] = ()  # Positions of the subgoals that the text names.
    reason: str | None = None  # The exclusion reason, the blocking keepout's source, or the decision's `no_way`.
    cost_at_best: float | None = None  # For "hopeless": `cost_if_first` at p_success 0.99 and the least success_cost.
    rival: int | None = None  # For "chosen": the runner-up. For "hopeless": the subgoal that beats `cost_at_best`.
    rival_cost: float | None = None
    vanished: bool = False  # True if later decisions no longer contain the subgoal.
    keepout: Keepout | None = field(default=None, repr=False)  # For "off_limits": the one that blocks the way.

    @cached_property
    def summary(self) -> str:
        """The main reason, in at most 35 plain words."""
        return format_summary(self)

    @property
    def acceptable(self) -> bool:
        """Whether accepting this explanation can send the robot to its subgoal."""
        if excluded := self.decision.excluded_by_id.get(self.subgoal):
            return excluded.reason.is_eligible and excluded.p_success is not None
        return self.kind in ("changes", "hopeless")

    @property
    def decision_id(self) -> int:
        return self.decision.id

    @property
    def order(self) -> tuple[int, ...]:
        """The decision's order, without the changes."""
        return tuple(self.decision.order)

    @property
    def expected_cost(self) -> float:
        return self.decision.expected_cost

    @property
    def cost_if_first(self) -> float | None:
        """The lowest expected cost with the subgoal first, without the changes; None if it is not a candidate."""
        return self.decision.cost_if_first.get(self.subgoal)

    @property
    def counterfactual(self) -> Decision | None:
        """The decision with the changes applied; None if there are no changes."""
        return apply_changes(self.decision, self.changes) if self.changes else None

    @property
    def counterfactual_order(self) -> list[int] | None:
        return counterfactual.order if (counterfactual := self.counterfactual) else None

    @property
    def counterfactual_cost(self) -> float | None:
        return counterfactual.expected_cost if (counterfactual := self.counterfactual) else None

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values, with the decision replaced by its id. Fields that do not apply are omitted."""
        field_names = [definition.name for definition in fields(self) if definition.name != "keepout"]
        property_names = ["acceptable", "order", "cost_if_first", "counterfactual_order", "counterfactual_cost"]
        values = {name: getattr(self, name) for name in ["summary", *field_names, *property_names]}
        values |= {name: tuple(map(asdict, values[name])) for name in ("changes", "places")}
        values["decision"] = self.decision_id
        values["expected_cost"] = None if math.isinf(self.expected_cost) else self.expected_cost
        return {name: value for name, value in values.items() if value is not None}


def why_not(decision: Decision, subgoal: int) -> Explanation:
    """Explain why the subgoal with the id `subgoal` was not chosen, and which changes of estimate would choose it.

    Applying only the returned changes to `decision` makes that subgoal strictly the best to visit first. So
    does an estimator that gives those values, in the planner that made `decision`.

    Raises:
        InvalidInputError: `decision` is not a Decision.
        UnknownSubgoalError: `subgoal` is not an integer, or the decision has candidates and no subgoal with that id.
    """
    _validate_decision(decision)
    subgoal_id = _validate_subgoal_id(decision, subgoal)
    candidate = decision.candidates_by_id.get(subgoal_id)
    if candidate is None:
        explanation = _explain_excluded(decision, subgoal_id)
    elif candidate == decision.chosen:
        explanation = _explain_chosen(decision, candidate)
    else:
        explanation = _explain_losing_candidate(decision, candidate)
    changed_ids = [change.subgoal for change in explanation.changes]
    mentioned_ids = [subgoal_id, *decision.order[:1], explanation.rival, *changed_ids]
    positions = compute_relative_positions(decision, mentioned_ids)
    text = templates.join_sentences(
        explanation.text,
        templates.format_prior_influence(decision, find_overruled_subgoal(decision, subgoal_id)),
        templates.format_advice(decision, mentioned_ids),
        templates.format_positions(decision, positions),
    )
    return replace(explanation, text=text, places=positions)


def why_not_there(decision: Decision, place: Point, *, reach: float = 2.0) -> Explanation:
    """Name the keepout that contains a point, or else return `why_not` for the subgoal nearest to it.

    Args:
        decision: The decision to explain.
        place: The point (x, y) in the map frame.
        reach: Search radius for a subgoal, in meters.

    Raises:
        InvalidInputError: `decision` or `place` is malformed.
        UnknownSubgoalError: The point is in no keepout, and no subgoal is within `reach`.
    """
    point = validate_point(place, "place")
    _validate_decision(decision)
    nearby_distances_m = {
        subgoal_id: distance_m
        for subgoal_id, position in decision.positions.items()
        if (distance_m := math.dist(position, point)) <= reach
    }
    keepout = find_keepout_at(decision.off_limits, point)
    if not keepout and not nearby_distances_m:
        # A glass wall may be marked by a line too thin to click on.
        keepout = find_keepout_at(decision.off_limits, point, min(reach, _KEEPOUT_CLICK_TOLERANCE_M))
    if keepout:
        text = templates.format_keepout_point(decision, point, keepout)
        return Explanation(text, "off_limits", NO_SUBGOAL_ID, decision, reason=keepout.source, keepout=keepout)
    if not nearby_distances_m:
        raise UnknownSubgoalError(f"{format_point(point)} is not off limits, and no subgoal is within {reach:g} m")
    return why_not(decision, min(nearby_distances_m, key=nearby_distances_m.__getitem__))


def runner_up(decision: Decision) -> int | None:
    """Return the id with the second-lowest `cost_if_first`, or None if there are fewer than two candidates."""
    costs_m = decision.cost_if_first
    return sorted(costs_m, key=costs_m.__getitem__)[1] if len(costs_m) > 1 else None


def _explain_excluded(decision: Decision, subgoal_id: int) -> Explanation:
    excluded = decision.excluded_by_id.get(subgoal_id)
    if excluded and excluded.barred_at and (keepout := find_keepout_at(decision.off_limits, excluded.barred_at)):
        text = templates.format_keepout_subgoal(decision, subgoal_id, keepout)
        return Explanation(text, "off_limits", subgoal_id, decision, reason=keepout.source, keepout=keepout)
    text = templates.format_excluded(decision, subgoal_id)
    if excluded and decision.subgoals:
        return Explanation(text, "set_aside", subgoal_id, decision, reason=excluded.reason.value)
    kind: ExplanationKind = "goal_in_reach" if decision.arrival else "no_way"
    return Explanation(text, kind, subgoal_id, decision, reason=decision.no_way)


def _explain_chosen(decision: Decision, candidate: CandidateSubgoal) -> Explanation:
    runner_up_id = runner_up(decision)
    runner_up_cost_m = None if runner_up_id is None else decision.cost_if_first[runner_up_id]
    text = templates.format_chosen(decision, candidate, runner_up_id)
    return Explanation(text, "chosen", candidate.id, decision, rival=runner_up_id, rival_cost=runner_up_cost_m)


def _explain_losing_candidate(decision: Decision, candidate: CandidateSubgoal) -> Explanation:
    if not (changes := _find_changes(decision, candidate)):
        return _explain_infeasible(decision, candidate.id, _make_best_case(decision, candidate))
    chosen_id = decision.order[0]
    changes.sort(key=lambda change: (change.subgoal != chosen_id, change.subgoal != candidate.id))
    text = templates.format_counterfactual(decision, candidate.id, changes)
    return Explanation(text, "changes", candidate.id, decision, tuple(changes))


def _find_changes(decision: Decision, candidate: CandidateSubgoal) -> list[Change]:
    """Search the decision alone, which is fast, and then with the planner's earlier stages if those undo the win."""
    search, replanner = CounterfactualSearch(decision, candidate.id), Replanner(decision, candidate.id)
    steps = _run_search(search, decision, candidate)
    if (
        steps is not None
        and replanner.solve_gap(search.decode_overrides(steps)) > -_MIN_MARGIN_M
        and replanner.is_applicable
    ):
        steps = _run_search(ReplanningSearch(decision, candidate.id, replanner), decision, candidate)
    return [] if steps is None else search.decode_changes(steps)


def _run_search(search: CounterfactualSearch, decision: Decision, candidate: CandidateSubgoal) -> Floats | None:
    """Allow more than a few changes only if the subgoal does not lose in its best case."""
    steps = search.find_sparse()
    if steps is None and _make_best_case(decision, candidate).compute_cost_margin(candidate.id) >= 0:
        return search.find_dense()
    return steps


def _explain_infeasible(decision: Decision, subgoal_id: int, best_case: Decision) -> Explanation:
    costs_m = best_case.cost_if_first
    winner_id = min((other_id for other_id in costs_m if other_id != subgoal_id), key=costs_m.__getitem__)
    return Explanation(
        templates.format_infeasible(decision, subgoal_id, best_case, winner_id),
        "hopeless",
        subgoal_id,
        decision,
        cost_at_best=costs_m[subgoal_id],
        rival=winner_id,
        rival_cost=costs_m[winner_id],
    )


def _make_best_case(decision: Decision, candidate: CandidateSubgoal) -> Decision:
    """Return `decision` with `candidate` at the highest stated p_success, and at its minimum success cost."""
    min_success_cost_m = min(candidate.least_success_cost, candidate.success_cost)
    changes = [
        Change(candidate.id, "p_success", candidate.p_success, max(candidate.p_success, MAX_STATED_PROBABILITY)),
        Change(candidate.id, "success_cost", candidate.success_cost, min_success_cost_m),
    ]
    return apply_changes(decision, changes)


def _validate_decision(decision: object) -> None:
    if not isinstance(decision, Decision):
        raise InvalidInputError(f"decision must be a Decision (see Decision.from_dict), got {type(decision).__name__}")


def _validate_subgoal_id(decision: Decision, subgoal_id: object) -> int:
    valid_ids = decision.ids
    id_list = f"subgoals {', '.join(map(str, valid_ids))}" if valid_ids else "no subgoals"
    hint = f"decision {decision.id} has {id_list}"
    if isinstance(subgoal_id, bool) or not isinstance(subgoal_id, Integral):
        raise UnknownSubgoalError(f"subgoal must be an integer id, got {subgoal_id!r:.60}: {hint}")
    # Without candidates, the explanation is the same for every id.
    if decision.subgoals and int(subgoal_id) not in valid_ids:
        raise UnknownSubgoalError(f"there is no subgoal {subgoal_id}: {hint}")
    return int(subgoal_id)
