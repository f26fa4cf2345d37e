"""Training by explaining: a loss on the planner's disagreement with the oracle's choice, for any architecture."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from whynot.estimation.sample import Sample
from whynot.explaining.ranking import compute_property_scales, select_top_properties
from whynot.mapping.grid import Floats
from whynot.planning.candidate_selection import select_candidates
from whynot.planning.ordering import Indices, OrderingProblem, compute_cost_and_gradient, solve_orders

_MAX_CANDIDATE_COUNT = 10  # More would barely change the expected cost.
_REGRET_TOLERANCE_M = 0.5  # A choice within this of the best counts as the oracle's.


def compute_explanation_loss(estimates: Tensor, samples: Sequence[Sample], property_count: int | None) -> Tensor:
    """Return the mean loss, whose gradient is one step toward explaining "why not the oracle's choice?".

    Args:
        estimates: Shape (subgoals, 3), concatenated over `samples`.
        property_count: How many of each decision's highest-ranked estimates receive a gradient. None for all.
    """
    losses = [estimates.sum() * 0]  # Keeps the result differentiable if no sample contributes.
    subgoal_counts = [len(sample.robot_distances_m) for sample in samples]
    for sample_estimates, sample in zip(estimates.split(subgoal_counts), samples, strict=True):
        regrets_m = compute_regrets(sample)
        if not (regrets_m <= _REGRET_TOLERANCE_M).any():
            continue
        estimate_values = sample_estimates.detach().cpu().double().numpy()
        candidates, problem = build_ordering_problem(sample, estimate_values, int(np.nanargmin(regrets_m)))
        # An unlabeled subgoal is in neither group.
        is_optimal = regrets_m[candidates] <= _REGRET_TOLERANCE_M
        is_suboptimal = regrets_m[candidates] > _REGRET_TOLERANCE_M
        if not is_suboptimal.any():
            continue
        costs_m, orders = solve_orders(problem)
        oracle_index, other_index = (np.where(mask, costs_m, np.inf).argmin() for mask in (is_optimal, is_suboptimal))
        gradient = compute_cost_and_gradient(problem, orders[oracle_index])[1]
        gradient = gradient - compute_cost_and_gradient(problem, orders[other_index])[1]
        if property_count:
            scales = compute_property_scales(problem.estimates, costs_m.min())
            gradient *= select_top_properties(gradient, scales, property_count)
        # A straight-through estimator: the value is the exact cost gap, and autograd sees `gradient`.
        zeros = sample_estimates[candidates] - sample_estimates[candidates].detach()
        cost_gap_m = costs_m[oracle_index] - costs_m[other_index] + (zeros * zeros.new_tensor(gradient)).sum()
        losses.append(torch.sqrt(1 + functional.softplus(cost_gap_m)) - 1)
    return torch.stack(losses).sum() / len(samples)


def build_ordering_problem(
    sample: Sample, estimates: Floats, required_index: int | None = None
) -> tuple[Indices, OrderingProblem]:
    """Return the candidates that the planner would select, including `required_index`, and their ordering problem."""
    robot_distances_m = sample.robot_distances_m.astype(np.float64)
    candidates, failure_cost_m = select_candidates(estimates, robot_distances_m, _MAX_CANDIDATE_COUNT, required_index)
    pairwise_distances_m = sample.pairwise_distances_m[np.ix_(candidates, candidates)].astype(np.float64)
    problem = OrderingProblem(
        estimates[candidates], robot_distances_m[candidates], pairwise_distances_m, failure_cost_m
    )
    return candidates, problem


def compute_regrets(sample: Sample) -> Floats:
    """Return the meters lost by visiting each subgoal first and then following the true map, or NaN if unlabeled."""
    total_costs_m = sample.robot_distances_m + sample.labels.cost_to_go_m
    # Passing the entrance of a dead end loses no distance, but the oracle would not choose it.
    failure_penalties_m = 2 * _REGRET_TOLERANCE_M * (1 - sample.labels.success)
    return total_costs_m - np.fmin.reduce(total_costs_m) + failure_penalties_m
