"""Shapley values of a decision's inputs, for the cost difference between two plans."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import roots_sh_legendre

from whynot.errors import InvalidInputError
from whynot.explaining.explanation import runner_up
from whynot.explaining.templates import PROPERTY_LABELS, format_property_value
from whynot.inspection.decision_lookup import format_advice_note, get_candidate_index
from whynot.mapping.grid import Floats
from whynot.planning.decision import Decision
from whynot.planning.ordering import ESTIMATE_PROPERTIES, OrderingProblem, compute_cost_and_gradient

_INPUT_NAMES = (*ESTIMATE_PROPERTIES, "robot_distance", "switch_cost")
_INPUT_LABELS = PROPERTY_LABELS | {"robot_distance": "way there", "switch_cost": "switch cost"}


class Contribution(NamedTuple):
    """One input of a decision, and its Shapley value.

    Attributes:
        subgoal: None for the pairwise distances between subgoals, which count as one input.
        average: The baseline value: the mean over the two subgoals that are compared.
        shapley_value_m: Positive if the input favors the chosen subgoal.
    """

    subgoal: int | None
    property: str
    value: float | None
    average: float
    shapley_value_m: float

    def __str__(self) -> str:
        if self.value is None:
            return "the distances between subgoals"
        value_text = format_property_value(self.property, self.value)
        return f"Subgoal {self.subgoal}'s {_INPUT_LABELS[self.property]}: {value_text}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "subgoal": self.subgoal,
            "property": self.property,
            "value": self.value,
            "average": self.average,
            "metres": self.shapley_value_m,
        }


@dataclass(frozen=True)
class ShapleyResult:
    """The cost difference between the best plans that start with each of two subgoals, split among the inputs.

    Attributes:
        contributions: In descending order of magnitude. They sum to `cost_difference_m`.
        advice_note: A sentence, if advice changed the estimator's probabilities.
    """

    decision_id: int
    chosen_id: int
    alternative_id: int
    cost_difference_m: float
    contributions: tuple[Contribution, ...]
    advice_note: str = ""

    @property
    def text(self) -> str:
        difference_text = f"{self.cost_difference_m:.1f} m more than with Subgoal {self.chosen_id}"
        return f"Starting with Subgoal {self.alternative_id} costs {difference_text}. {self.advice_note}".strip()

    def largest(self, count: int = 10) -> list[tuple[str, float]]:
        """Return (label, meters) for the `count` largest contributions, then one row that sums the others."""
        rows = [(str(contribution), contribution.shapley_value_m) for contribution in self.contributions[:count]]
        if others := self.contributions[count:]:
            rows.append((f"the other {len(others)}", sum(contribution.shapley_value_m for contribution in others)))
        return rows

    def to_dict(self) -> dict[str, Any]:
        return {
            "decision": self.decision_id,
            "chosen": self.chosen_id,
            "subgoal": self.alternative_id,
            "difference": self.cost_difference_m,
            "shares": [contribution.to_dict() for contribution in self.contributions],
            "advice": self.advice_note,
            "text": self.text,
        }


class CoalitionGame:
    """A cooperative game whose players are a decision's inputs, and whose payoff is a difference of two plans' costs.

    The plans are the best orders that start with each of `first_subgoal_ids`, and stay fixed. A player outside the
    coalition takes the mean value of those two subgoals. Subgoals with only mean values are indistinguishable, so
    the payoff of the empty coalition is 0.
    """

    def __init__(self, decision: Decision, first_subgoal_ids: tuple[int, int]) -> None:
        self._orders = [
            [get_candidate_index(decision, subgoal_id) for subgoal_id in decision.order_if_first[first_id]]
            for first_id in first_subgoal_ids
        ]
        self._inputs = np.array([[getattr(subgoal, name) for name in _INPUT_NAMES] for subgoal in decision.subgoals])
        self._distances_m = decision.ordering_problem.pairwise_distances_m
        first, second = (order[0] for order in self._orders)
        self._baseline_inputs = (self._inputs[first] + self._inputs[second]) / 2
        self._baseline_distance_m = (self._distances_m[first, second] + self._distances_m[second, first]) / 2
        self.players = [
            Contribution(subgoal.id, name, getattr(subgoal, name), baseline, 0.0)
            for subgoal in decision.subgoals
            for name, baseline in zip(_INPUT_NAMES, self._baseline_inputs.tolist(), strict=True)
        ] + [Contribution(None, "between", None, self._baseline_distance_m.item(), 0.0)]

    def compute_payoffs(self, coalitions: ArrayLike) -> Floats:
        """Return the payoff in meters of each row of `coalitions`: shape (n, players), with 1 for a member."""
        return np.array([self._compute_payoff(coalition) for coalition in np.asarray(coalitions, np.float64)])

    def compute_shapley_values(self) -> Floats:
        """Compute each player's Shapley value exactly, with no sampling.

        The game is multilinear, so its Shapley values are its gradient integrated along the diagonal (Owen, 1972).
        That is a polynomial, for which Gauss-Legendre quadrature of this order is exact.
        """
        nodes, weights = roots_sh_legendre(len(self._inputs) // 2 + 2)
        identity = np.eye(len(self.players))
        gradients = [
            self.compute_payoffs(node + identity) - self.compute_payoffs([np.full(len(identity), node)])
            for node in nodes
        ]
        return (weights @ gradients).round(10)  # Otherwise rounding errors would rank the null players.

    def _compute_payoff(self, coalition: Floats) -> float:
        membership = coalition[:-1].reshape(self._inputs.shape)
        inputs = self._baseline_inputs + membership * (self._inputs - self._baseline_inputs)
        distances_m = self._baseline_distance_m + coalition[-1] * (self._distances_m - self._baseline_distance_m)
        estimates, first_leg_costs_m = np.hsplit(inputs, [len(ESTIMATE_PROPERTIES)])
        # The failure cost is the same for both orders, so it is left at 0.
        problem = OrderingProblem(estimates.copy(), first_leg_costs_m.sum(1), distances_m, 0.0)
        first_m, second_m = (compute_cost_and_gradient(problem, np.array(order))[0] for order in self._orders)
        return first_m - second_m


def shapley(decision: Decision, subgoal: int | None = None) -> ShapleyResult:
    """Attribute the chosen subgoal's cost advantage over `subgoal` to the decision's inputs. It needs no estimator.

    Args:
        subgoal: The id of the alternative. None, or the chosen subgoal's id, selects the runner-up.

    Raises:
        InvalidInputError: The decision has fewer than two candidates.
        UnknownSubgoalError: `subgoal` is not a candidate.
    """
    if (runner_up_id := runner_up(decision)) is None:
        raise InvalidInputError(f"decision {decision.id} has fewer than 2 candidate subgoals, so nothing to compare")
    chosen_id, costs_m = decision.order[0], decision.cost_if_first
    if subgoal is None or subgoal == chosen_id:
        alternative_id = runner_up_id
    else:
        alternative_id = decision.subgoals[get_candidate_index(decision, subgoal)].id
    game = CoalitionGame(decision, (alternative_id, chosen_id))
    contributions = [
        player._replace(shapley_value_m=value_m)
        for player, value_m in zip(game.players, game.compute_shapley_values().tolist(), strict=True)
    ]
    contributions.sort(key=lambda contribution: -abs(contribution.shapley_value_m))
    return ShapleyResult(
        decision_id=decision.id,
        chosen_id=chosen_id,
        alternative_id=alternative_id,
        cost_difference_m=costs_m[alternative_id] - costs_m[chosen_id],
        contributions=tuple(contributions),
        advice_note=format_advice_note(decision),
    )
