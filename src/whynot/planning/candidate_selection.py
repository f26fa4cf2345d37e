"""Select the subgoals to order exactly, and compute the cost if they all fail. Shared by planning and training."""

import numpy as np

from whynot.estimation.protocol import Estimate
from whynot.mapping.grid import Floats
from whynot.planning.ordering import Indices


def clamp_success_cost(estimate: Estimate, min_success_cost_m: float) -> Estimate:
    """Raise `success_cost` to at least `min_success_cost_m`, the shortest path to the goal that the map allows."""
    return estimate._replace(success_cost=max(estimate.success_cost, min_success_cost_m))


def select_candidates(
    estimates: Floats, robot_distances_m: Floats, max_candidates: int, current_index: int | None = None
) -> tuple[Indices, float]:
    """Select the subgoals with the highest `p_success / (1 + total cost)`.

    Args:
        estimates: Shape (n, 3): p_success, success_cost and exploration_cost.
        robot_distances_m: Shape (n,): path length from the robot to each subgoal.
        max_candidates: Maximum number of subgoals to select.
        current_index: Index of the active subgoal, which is always selected.

    Returns:
        The selected indices in priority order, and the failure cost in meters: the p_success-weighted mean total
        cost of the other subgoals, or the highest selected total cost if that is greater, so that failing is never
        cheaper than succeeding.
    """
    p_success = estimates[:, 0]
    total_costs_m = robot_distances_m + estimates[:, 1]
    priorities = p_success / (1 + total_costs_m)
    if current_index is not None:
        priorities[current_index] = np.inf
    selected, excluded = np.split(np.argsort(-priorities, kind="stable"), [max_candidates])
    weights = p_success[excluded]
    excluded_cost_m = np.average(total_costs_m[excluded], weights=weights) if weights.any() else 0.0
    return selected, float(total_costs_m[selected].max(initial=excluded_cost_m))
