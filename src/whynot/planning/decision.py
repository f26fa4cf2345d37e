"""`Decision`: an immutable record of every input to a subgoal choice. The choice is a pure function of it.

The field names are the keys of the released JSON format, so they cannot be renamed.
"""

from enum import StrEnum
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from whynot.config import MAX_CANDIDATE_COUNT
from whynot.errors import InvalidInputError
from whynot.estimation.protocol import MAX_COST_M
from whynot.io import ExtensibleModel, validate_model
from whynot.keepout.regions import Keepouts
from whynot.mapping.grid import Floats, Point, Pose
from whynot.mapping.passages import Passage
from whynot.mapping.sides import Side
from whynot.planning.ordering import Indices, OrderingProblem, solve_orders
from whynot.terminal import escape_controls

FORMAT_VERSION = 1

Meters = Annotated[float, Field(ge=0, le=MAX_COST_M)]
Probability = Annotated[float, Field(ge=0, le=1)]
_EstimateValues = tuple[Probability, Meters, Meters]
# Explanations quote these strings, and users' programs print explanations.
_EscapedText = Annotated[str, AfterValidator(escape_controls)]


class CandidateSubgoal(ExtensibleModel):
    """A subgoal that takes part in the ordering, with the values that the ordering used."""

    id: int
    p_success: Probability
    success_cost: Meters
    exploration_cost: Meters
    robot_distance: Meters
    switch_cost: Meters = 0.0
    least_success_cost: Meters = 0.0  # Lower bound: the distance to the goal if all unknown space were free.
    position: Point | None = None
    p_unadvised: Probability | None = None  # The estimator's p_success, if advice has changed it.
    without_prior_map: _EstimateValues | None = None  # The three estimates, if a prior map has changed them.
    egocentric_side: Side | None = None
    passage: Passage | None = None

    @property
    def prior_p_success(self) -> float:
        """The estimator's p_success, before any advice."""
        return self.p_success if self.p_unadvised is None else self.p_unadvised


class ExclusionReason(StrEnum):
    """Why a subgoal is not a candidate."""

    DEAD_END = "dead_end"  # Known obstacles and known free space separate it from the goal.
    UNPROMISING = "unpromising"  # Its priority was too low in candidate selection.
    REVEALED_NOTHING = "revealed_nothing"  # The robot reached it, and the map did not grow.
    UNREACHABLE = "unreachable"  # The path follower failed to reach it.
    NOT_NEEDED = "not_needed"  # The goal is reachable through known space.
    OFF_LIMITS = "off_limits"  # A new keepout blocks the path to it.
    HALTED = "halted"  # The robot is not allowed to move.
    TOLD_OTHERWISE = "told_otherwise"  # Direct advice rules it out.

    @property
    def is_eligible(self) -> bool:
        """Whether different estimates or different advice could make the subgoal a candidate."""
        return self in (ExclusionReason.UNPROMISING, ExclusionReason.TOLD_OTHERWISE)


class ExcludedSubgoal(ExtensibleModel):
    """A subgoal that takes no part in the ordering."""

    id: int
    reason: ExclusionReason
    position: Point
    robot_distance: Meters
    # The estimates are as in CandidateSubgoal, and None if the subgoal was not estimated.
    p_success: Probability | None = None
    success_cost: Meters | None = None
    exploration_cost: Meters | None = None
    p_unadvised: Probability | None = None
    without_prior_map: _EstimateValues | None = None
    barred_at: Point | None = None  # For OFF_LIMITS: a point of the keepout that blocks the path.
    egocentric_side: Side | None = None
    passage: Passage | None = None

    @property
    def prior_p_success(self) -> float | None:
        return self.p_success if self.p_unadvised is None else self.p_unadvised


class Advice(ExtensibleModel):
    """A person's reply that still affects planning."""

    words: _EscapedText
    decision: int  # Id of the decision at which the question was asked.
    subgoals: tuple[int, ...]  # Ids of the current subgoals on or beyond the frontiers that the reply named.
    odds: float = Field(gt=0)  # Likelihood ratio that one of `subgoals` is the best; below 1 for a negated reply.
    direct: bool = False  # True for an instruction, False for evidence.


class QuestionRecord(ExtensibleModel):
    """A closed question and its outcome."""

    number: int  # Counts from 1 on each trip.
    question: _EscapedText
    why: _EscapedText
    options: tuple[int, ...]  # Subgoal ids.
    answer: _EscapedText | None = None  # The person's text; None if no usable reply arrived.
    reply: _EscapedText  # The robot's acknowledgment.


class Decision(ExtensibleModel):
    """The inputs of one subgoal choice. `order`, `target` and the costs are derived from them on access."""

    subgoals: tuple[CandidateSubgoal, ...]
    between: tuple[tuple[Meters, ...], ...]  # Pairwise path lengths through known space, indexed like `subgoals`.
    failure_cost: Meters = 0.0  # Charged if every candidate fails.
    set_aside: tuple[ExcludedSubgoal, ...] = ()
    off_limits: Keepouts = ()  # Already applied to the subgoals and distances.
    advice: tuple[Advice, ...] = ()  # Already applied to the candidates' values.
    exchange: QuestionRecord | None = None  # Set in the first decision after a question closes.

    id: int = 0  # Counts from 0 on each trip.
    pose: Pose | None = None
    goal: Point | None = None
    # Set once the goal is reachable through known space: the stopping point, and the path length to it.
    arrival: Point | None = None
    arrival_distance: Meters = 0.0
    no_way: _EscapedText | None = None  # Why the trip cannot continue, as a clause.
    halted: bool = False  # `no_way` is due to a keepout or the budget, so recovery cannot help.
    version: int = Field(FORMAT_VERSION, ge=1, le=FORMAT_VERSION)

    @model_validator(mode="after")
    def _validate_subgoals(self) -> Self:
        count = len(self.subgoals)
        if count > MAX_CANDIDATE_COUNT:
            raise InvalidInputError(f"'subgoals' has {count} entries, expected at most {MAX_CANDIDATE_COUNT}")
        if len(self.between) != count or any(len(row) != count for row in self.between):
            raise InvalidInputError(f"'between' must be {count} by {count}, one row and column for each subgoal")
        if len(set(self.ids)) != len(self.ids):
            raise InvalidInputError(f"subgoal ids must be unique, got {self.ids}")
        return self

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Decision":
        """Validate JSON values. Raise InvalidInputError, which names each invalid key."""
        return validate_model(cls, data, error_type=InvalidInputError)

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values from which `from_dict` builds an equal decision."""
        return self.model_dump(mode="json", exclude_none=True)

    @property
    def ids(self) -> list[int]:
        """The sorted ids of both the candidates and the excluded subgoals."""
        return sorted(subgoal.id for group in (self.subgoals, self.set_aside) for subgoal in group)

    @property
    def positions(self) -> dict[int, Point]:
        """The position of every subgoal that has one, by id."""
        groups = self.subgoals, self.set_aside
        return {subgoal.id: subgoal.position for group in groups for subgoal in group if subgoal.position}

    @property
    def candidates_by_id(self) -> dict[int, CandidateSubgoal]:
        return {subgoal.id: subgoal for subgoal in self.subgoals}

    @property
    def excluded_by_id(self) -> dict[int, ExcludedSubgoal]:
        return {subgoal.id: subgoal for subgoal in self.set_aside}

    def compute_cost_margin(self, subgoal_id: int) -> float:
        """Return the meters saved by starting with a candidate instead of the best other one; negative if it loses."""
        costs_m = self.cost_if_first
        subgoal_cost_m = costs_m.pop(subgoal_id)
        return min(costs_m.values(), default=float("inf")) - subgoal_cost_m

    @property
    def ordering_problem(self) -> OrderingProblem:
        """The solver's input, in new arrays that the caller may modify."""
        count = len(self.subgoals)
        estimates = [(subgoal.p_success, subgoal.success_cost, subgoal.exploration_cost) for subgoal in self.subgoals]
        return OrderingProblem(
            np.array(estimates).reshape(count, 3),
            np.array([subgoal.robot_distance + subgoal.switch_cost for subgoal in self.subgoals], np.float64),
            np.array(self.between, np.float64).reshape(count, count),
            self.failure_cost,
        )

    @property
    def cost_if_first(self) -> dict[int, float]:
        """The lowest expected cost with each candidate first, by id."""
        return {subgoal.id: float(cost) for subgoal, cost in zip(self.subgoals, self._solve()[0], strict=True)}

    @property
    def order_if_first(self) -> dict[int, list[int]]:
        """The best order of ids with each candidate first, by id."""
        subgoal_ids = [subgoal.id for subgoal in self.subgoals]
        return {subgoal_ids[order[0]]: [subgoal_ids[index] for index in order] for order in self._solve()[1]}

    @property
    def chosen(self) -> CandidateSubgoal | None:
        """The first subgoal of the best order. A tie goes to the one listed first."""
        return self.subgoals[int(np.argmin(self._solve()[0]))] if self.subgoals else None

    @property
    def order(self) -> list[int]:
        """The best order of subgoal ids; empty if the goal is reachable, or if no path is left."""
        if not self.subgoals:
            return []
        costs_m, orders = self._solve()
        return [self.subgoals[index].id for index in orders[costs_m.argmin()].tolist()]

    @property
    def expected_cost(self) -> float:
        """The expected distance to the goal in meters; infinite if no path is left."""
        if self.subgoals:
            return float(self._solve()[0].min())
        return self.arrival_distance if self.arrival else float("inf")

    @property
    def target(self) -> Point | None:
        """The point to drive to, through known free space; None if no path is left."""
        return chosen.position if (chosen := self.chosen) else self.arrival

    def _solve(self) -> tuple[Floats, Indices]:
        return solve_orders(self.ordering_problem)
