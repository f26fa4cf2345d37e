"""Gradient descent on the cost gap: the best cost with the queried subgoal first, minus the best cost without.

Estimates change in integer steps of the printed precision, so the text can state every visited point exactly. Costs
are minimized over a pool of known orders, which is a thousand times faster than solving again, and exact wherever the
pool contains the optimal orders. The code uses explicit loops, because numba compiles each array expression to enough
code to measurably increase the compile time and a node's memory.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import Floats
from whynot.numba_cache import jit_helper, njit
from whynot.planning.ordering import Indices, OrderingProblem, compute_cost_and_gradient, compute_order_cost

STEPS_PER_UNIT = np.array([100.0, 10.0, 10.0])  # For each property: steps of 1% and of 0.1 m.
_MAX_ITERATIONS = 40
_MAX_NON_IMPROVING_ITERATIONS = 4
_MAX_UPDATE_FRACTION = 0.3  # Of a property's scale, in one iteration.


class SearchSpace(NamedTuple):
    """The queried subgoal and the allowed changes. Arrays have shape (n, 3), in steps."""

    problem: OrderingProblem
    query_index: int
    margin_m: float  # The queried subgoal must win by more than this.
    rounded_estimates: Floats
    min_steps: Floats
    max_steps: Floats
    decrease_scales: Floats  # The decrease that has a normalized size of 1.
    increase_scales: Floats


@jit_helper
def apply_steps(space: SearchSpace, steps: Floats) -> OrderingProblem:
    """Return the problem with `rounded estimate + steps` where `steps` is nonzero, and unrounded values elsewhere."""
    estimates, first_leg_costs_m, distances_m, failure_cost_m = space.problem
    estimates = estimates.copy()
    for index in np.ndindex(steps.shape):
        if steps[index]:
            estimates[index] = (space.rounded_estimates[index] + steps[index]) / STEPS_PER_UNIT[index[1]]
    return OrderingProblem(estimates, first_leg_costs_m, distances_m, failure_cost_m)


@njit(cache=True, nogil=True)
def compute_gap_and_gradient(space: SearchSpace, orders: Indices, steps: Floats) -> tuple[float, Floats]:
    """Return the cost gap plus the margin over the pool `orders`, and its gradient with respect to `steps`.

    The gap is negative when the queried subgoal wins.
    """
    problem = apply_steps(space, steps)
    gap_m, query_row, other_row = _compute_gap(space, problem, orders)
    gradient = compute_cost_and_gradient(problem, orders[query_row])[1]
    other_gradient = compute_cost_and_gradient(problem, orders[other_row])[1]
    for index in np.ndindex(gradient.shape):
        gradient[index] = (gradient[index] - other_gradient[index]) / STEPS_PER_UNIT[index[1]]
    return gap_m, gradient


@jit_helper
def _compute_gap(space: SearchSpace, problem: OrderingProblem, orders: Indices) -> tuple[float, int, int]:
    """Return the gap, and the rows of the best orders that do and do not start with the queried subgoal."""
    query_cost_m = other_cost_m = np.inf
    query_row = other_row = 0
    for row in range(len(orders)):
        is_query = orders[row, 0] == space.query_index
        cost_m = compute_order_cost(problem, orders[row], query_cost_m if is_query else other_cost_m)
        if is_query and cost_m < query_cost_m:
            query_cost_m, query_row = cost_m, row
        elif not is_query and cost_m < other_cost_m:
            other_cost_m, other_row = cost_m, row
    return query_cost_m - other_cost_m + space.margin_m, query_row, other_row


@njit(cache=True)
def compute_scales_and_slack(space: SearchSpace, steps: Floats, gradient: Floats) -> tuple[Floats, Floats]:
    """Return each property's scale, and its remaining steps to the bound, in the descent direction."""
    scales, slack = np.empty(gradient.shape), np.empty(gradient.shape)
    for index in np.ndindex(gradient.shape):
        if gradient[index] > 0:
            scales[index], slack[index] = space.decrease_scales[index], steps[index] - space.min_steps[index]
        else:
            scales[index], slack[index] = space.increase_scales[index], space.max_steps[index] - steps[index]
    return scales, slack


@njit(cache=True, nogil=True)
def minimize_gap(
    space: SearchSpace, orders: Indices, steps: Floats, active_mask: NDArray[np.bool_]
) -> tuple[float, Floats]:
    """Descend from `steps` along the properties in `active_mask`, until the gap is negative or stops decreasing.

    Returns:
        The lowest gap found, and its steps.
    """
    best_gap_m, best_steps, non_improving_count = np.inf, steps, 0
    for _ in range(_MAX_ITERATIONS):
        gap_m, gradient = compute_gap_and_gradient(space, orders, steps)
        if gap_m < best_gap_m:
            best_gap_m, best_steps = gap_m, steps
        else:
            non_improving_count += 1
        scales, slack = compute_scales_and_slack(space, steps, gradient)
        sensitivities, max_sensitivity, squared_norm = np.empty(gradient.shape), 0.0, 0.0
        for index in np.ndindex(sensitivities.shape):
            sensitivities[index] = 0.0
            if active_mask[index] and slack[index] > 0:
                sensitivities[index] = sensitivity = float(abs(gradient[index]) * scales[index])
                max_sensitivity = max(max_sensitivity, sensitivity)
                squared_norm += sensitivity * sensitivity
        if gap_m < 0 or non_improving_count == _MAX_NON_IMPROVING_ITERATIONS or max_sensitivity < 1e-12:
            break
        # The Polyak step size, which would just close the gap if the gradient were constant.
        step_size = min(
            (gap_m + space.margin_m) / squared_norm, _MAX_UPDATE_FRACTION / 2**non_improving_count / max_sensitivity
        )
        steps = steps.copy()
        for index in np.ndindex(sensitivities.shape):
            update = min(np.ceil(step_size * sensitivities[index] * scales[index]), slack[index])
            steps[index] -= np.sign(gradient[index]) * update
    return best_gap_m, best_steps


@jit_helper
def compute_midpoint(start_steps: Floats, end_steps: Floats) -> Floats:
    """Return the midpoint in integer steps, rounded toward `end_steps`."""
    midpoint = np.empty(end_steps.shape)
    for index in np.ndindex(end_steps.shape):
        midpoint[index] = end_steps[index] + np.trunc((start_steps[index] - end_steps[index]) / 2)
    return midpoint


@njit(cache=True, nogil=True)
def bisect_steps(space: SearchSpace, orders: Indices, losing_steps: Floats, winning_steps: Floats) -> Floats:
    """Return steps between the two bounds at which the gap over the pool `orders` is only just negative."""
    while True:
        midpoint = compute_midpoint(losing_steps, winning_steps)
        if _are_equal(midpoint, winning_steps):
            return winning_steps
        if _compute_gap(space, apply_steps(space, midpoint), orders)[0] < 0:
            winning_steps = midpoint
        else:
            losing_steps = midpoint


@jit_helper
def _are_equal(steps: Floats, other_steps: Floats) -> bool:
    for index in np.ndindex(steps.shape):  # noqa: SIM110 (numba has no generator expressions)
        if steps[index] != other_steps[index]:
            return False
    return True
