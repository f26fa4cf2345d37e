"""Policy improvement through the expected cost: a loss on the true cost of the plans that the estimates lead to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from whynot.estimation.losses import MAX_SUCCESS_DETOUR_M
from whynot.estimation.sample import Sample
from whynot.mapping.grid import Floats
from whynot.planning.ordering import (
    Indices,
    OrderingProblem,
    compute_cost_and_gradient,
    compute_order_cost,
    solve_orders,
)
from whynot.training.explanation_loss import build_ordering_problem

_TEMPERATURE_M = 3.0  # Of the softmin over expected costs, which stands in for the planner's choice.


class Plans(NamedTuple):
    """The planner's best order for each of its k candidates as the first subgoal."""

    candidates: Indices  # Shape (k,): indices among the sample's subgoals.
    problem: OrderingProblem
    orders: Indices  # Shape (k, k).
    expected_costs_m: Floats  # Shape (k,).
    regrets_m: Floats  # Shape (k,): the cost of each order under the labels, minus the lowest.


def evaluate_plans(sample: Sample, estimates: Floats) -> Plans | None:
    """Plan with `estimates`, and follow each plan until a subgoal truly succeeds. None if a candidate has no label."""
    candidates, problem = build_ordering_problem(sample, estimates)
    success, cost_m, cost_to_go_m = (values[candidates].astype(np.float64) for values in sample.labels)
    if not np.isfinite(success + cost_m).all():
        return None
    success_cost_m = np.fmin(cost_m, cost_to_go_m + MAX_SUCCESS_DETOUR_M)
    true_problem = problem._replace(estimates=np.column_stack([success, success_cost_m, cost_m]))
    expected_costs_m, orders = solve_orders(problem)
    true_costs_m = np.array([compute_order_cost(true_problem, order, np.inf) for order in orders])
    return Plans(candidates, problem, orders, expected_costs_m, true_costs_m - true_costs_m.min())


def compute_regret_loss(estimates: Tensor, samples: Sequence[Sample]) -> Tensor:
    """Return the mean regret in meters of a planner that chooses by a softmin of the expected costs.

    The expected cost takes subgoals to be independent. This loss does not, so it corrects for those that share a fate.

    Args:
        estimates: Shape (subgoals, 3), concatenated over `samples`.
    """
    values = estimates.detach().cpu().double().numpy()
    gradient, total_regret_m = np.zeros_like(values), 0.0
    boundaries = np.cumsum([len(sample.robot_distances_m) for sample in samples])[:-1]
    for sample, sample_values, sample_gradient in zip(
        samples, np.split(values, boundaries), np.split(gradient, boundaries), strict=True
    ):
        if (plans := evaluate_plans(sample, sample_values)) is None:
            continue
        probabilities = np.exp((plans.expected_costs_m.min() - plans.expected_costs_m) / _TEMPERATURE_M)
        probabilities /= probabilities.sum()
        regret_m = float(probabilities @ plans.regrets_m)
        cost_gradients = np.array([compute_cost_and_gradient(plans.problem, order)[1] for order in plans.orders])
        weights = probabilities * (regret_m - plans.regrets_m) / _TEMPERATURE_M
        sample_gradient[plans.candidates] = np.tensordot(weights, cost_gradients, 1)
        total_regret_m += regret_m
    # A straight-through estimator: the value is the exact regret, and autograd sees `gradient`.
    return (total_regret_m + ((estimates - estimates.detach()) * estimates.new_tensor(gradient)).sum()) / len(samples)
