"""Attribute the difference in expected cost between two first subgoals to the ways in which they differ."""

import math
from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto
from itertools import combinations

import numpy as np

from whynot.mapping.grid import Floats
from whynot.planning.decision import Decision
from whynot.planning.ordering import OrderingProblem, compute_order_cost, solve_orders


class Factor(Enum):
    """A difference between the queried subgoal and the chosen one."""

    P_SUCCESS = auto()  # As estimated, before advice.
    TOTAL_COST = auto()  # robot_distance + success_cost: the path to the goal if the subgoal succeeds.
    LOCATION = auto()  # The distances from the robot and to the other subgoals, for a fixed total cost.
    EXPLORATION_COST = auto()
    ADVICE = auto()
    SWITCH_COST = auto()


_PROBABILITY_FACTORS = Factor.P_SUCCESS, Factor.ADVICE
_COST_FACTORS = Factor.TOTAL_COST, Factor.LOCATION, Factor.EXPLORATION_COST


def compute_contributions(decision: Decision, query_id: int) -> dict[Factor, float]:
    """Return each factor's Shapley value in meters. They sum to `cost_if_first[query_id] - expected_cost`.

    The probabilities come first, and the other factors are valued at the actual probabilities (asymmetric Shapley
    values). Otherwise the success cost of a sure dead end would count, though it has no effect on any plan.

    A factor is removed by giving the queried subgoal the chosen one's value. Each coalition is costed on the two
    subgoals' best orders, and on those orders with the two exchanged, so it needs no solve.
    """
    problem = decision.ordering_problem
    costs_m, orders = solve_orders(problem)
    query_index, chosen_index = list(decision.candidates_by_id).index(query_id), int(costs_m.argmin())
    exchange = np.arange(len(orders))
    exchange[[query_index, chosen_index]] = chosen_index, query_index
    query_orders = np.array([orders[query_index], exchange[orders[chosen_index]]])
    chosen_orders = exchange[query_orders]

    priors = np.array([subgoal.prior_p_success for subgoal in decision.subgoals])
    problem = problem._replace(first_leg_costs_m=np.array([s.robot_distance for s in decision.subgoals], np.float64))

    def compute_gap(coalition: Collection[Factor]) -> float:
        equalized = _equalize_subgoals(problem, priors, query_index, chosen_index, coalition)
        query_cost_m, chosen_cost_m = (
            min(compute_order_cost(equalized, order, math.inf) for order in pool)
            for pool in (query_orders, chosen_orders)
        )
        return query_cost_m - chosen_cost_m

    # The switch cost is additive, so it needs no coalitions.
    contributions_m = _compute_shapley_values(compute_gap, _PROBABILITY_FACTORS, frozenset())
    contributions_m |= _compute_shapley_values(compute_gap, _COST_FACTORS, frozenset(_PROBABILITY_FACTORS))
    query, chosen = decision.subgoals[query_index], decision.subgoals[chosen_index]
    return contributions_m | {Factor.SWITCH_COST: query.switch_cost - chosen.switch_cost}


def rank_factors(decision: Decision, query_id: int) -> list[Factor]:
    """Return the factors that count against `query_id`, largest contribution first.

    The switch cost leads if the subgoal would win without it, since it then accounts for the whole difference.
    """
    contributions_m = compute_contributions(decision, query_id)
    if contributions_m[Factor.SWITCH_COST] > sum(contributions_m.values()) + 1e-9:
        contributions_m[Factor.SWITCH_COST] = math.inf
    factors = sorted(contributions_m, key=contributions_m.__getitem__, reverse=True)
    return [factor for factor in factors if contributions_m[factor] > 0]


def _compute_shapley_values(
    compute_gap: Callable[[Collection[Factor]], float], factors: Sequence[Factor], present: frozenset[Factor]
) -> dict[Factor, float]:
    """Return the Shapley values of `factors`, given that the factors in `present` are in every coalition."""
    count = len(factors)
    coalitions = [frozenset(members) for size in range(count + 1) for members in combinations(factors, size)]
    gaps_m = {coalition: compute_gap(coalition | present) for coalition in coalitions}
    return {
        factor: sum(
            (gaps_m[coalition | {factor}] - gap_m) / (count * math.comb(count - 1, len(coalition)))
            for coalition, gap_m in gaps_m.items()
            if factor not in coalition
        )
        for factor in factors
    }


def _equalize_subgoals(
    problem: OrderingProblem, priors: Floats, query_index: int, chosen_index: int, coalition: Collection[Factor]
) -> OrderingProblem:
    """Return a copy of `problem` in which the two subgoals differ only by the factors in `coalition`.

    Args:
        problem: Without switch costs.
        priors: The values of p_success before advice.
    """
    estimates, robot_distances_m, distances_m = (array.copy() for array in problem[:3])
    total_costs_m = robot_distances_m + estimates[:, 1]
    if Factor.ADVICE not in coalition:
        estimates[:, 0] = priors
    if Factor.P_SUCCESS not in coalition:
        estimates[query_index, 0] = min(
            max(estimates[query_index, 0] + priors[chosen_index] - priors[query_index], 0), 1
        )
    if Factor.EXPLORATION_COST not in coalition:
        estimates[query_index, 2] = estimates[chosen_index, 2]
    if Factor.LOCATION not in coalition:
        separation_m = distances_m[chosen_index, query_index]
        robot_distances_m[query_index] = robot_distances_m[chosen_index]
        distances_m[query_index] = distances_m[chosen_index]
        distances_m[:, query_index] = distances_m[:, chosen_index]
        distances_m[query_index, chosen_index] = distances_m[chosen_index, query_index] = separation_m
    total_cost_m = total_costs_m[query_index if Factor.TOTAL_COST in coalition else chosen_index]
    estimates[query_index, 1] = total_cost_m - robot_distances_m[query_index]
    return OrderingProblem(estimates, robot_distances_m, distances_m, problem.failure_cost_m)
