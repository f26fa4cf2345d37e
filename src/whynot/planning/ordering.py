"""The expected cost of visiting subgoals in a given order, its gradient, and an exact solver for the best orders."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from whynot.config import MAX_CANDIDATE_COUNT
from whynot.errors import InvalidInputError
from whynot.mapping.grid import Floats
from whynot.numba_cache import njit

Indices = NDArray[np.int64]

ESTIMATE_PROPERTIES = ("p_success", "success_cost", "exploration_cost")


class OrderingProblem(NamedTuple):
    """A decision as arrays over its n candidates."""

    estimates: Floats  # Shape (n, 3), with the columns of ESTIMATE_PROPERTIES.
    first_leg_costs_m: Floats  # Shape (n,): the distance from the robot plus the switch cost.
    pairwise_distances_m: Floats  # Shape (n, n), indexed [from, to].
    failure_cost_m: float  # Charged if every candidate fails.


def solve_orders(problem: OrderingProblem) -> tuple[Floats, Indices]:
    """Find the best order for every choice of first subgoal.

    Returns:
        The expected costs, shape (n,), and the orders, shape (n, n). Row i is the best order that starts with index i.

    Raises:
        InvalidInputError: There are more than MAX_CANDIDATE_COUNT subgoals.
    """
    if (count := len(problem.estimates)) > MAX_CANDIDATE_COUNT:
        raise InvalidInputError(f"cannot order {count} subgoals, expected at most {MAX_CANDIDATE_COUNT}")
    costs_m, orders = _solve_cached(*(np.asarray(field, np.float64).tobytes() for field in problem))
    return costs_m.copy(), orders.copy()


def solve_order_from(problem: OrderingProblem, first_index: int) -> Indices:
    """Find the best order that starts with `first_index`, in half the time of `solve_orders`.

    The result does not depend on the first subgoal's own estimates.
    """
    estimates, _, distances_m, failure_cost_m = problem
    others = np.delete(np.arange(len(estimates)), first_index)
    subproblem = OrderingProblem(
        estimates[others], distances_m[first_index, others], distances_m[others][:, others], failure_cost_m
    )
    costs_m, orders = solve_orders(subproblem)
    return np.append(first_index, others[orders[costs_m.argmin()]] if len(others) else others)


@lru_cache(maxsize=128)
def _solve_cached(*field_bytes: bytes) -> tuple[Floats, Indices]:
    """Solve a problem keyed by its bytes. A decision's properties and explanations repeat the same problems."""
    estimates, first_leg_costs_m, distances_m, failure_cost_m = (np.frombuffer(data).copy() for data in field_bytes)
    count = len(first_leg_costs_m)
    costs_m, orders = np.empty(count), np.empty((count, count), np.int64)
    _solve(
        estimates.reshape(count, 3),
        first_leg_costs_m,
        distances_m.reshape(count, count),
        failure_cost_m.item(),
        costs_m,
        orders,
    )
    return costs_m, orders


@njit(cache=False)  # Compiled into its caller, which is cached.
def _iter_set_bits(bitset: int) -> Iterator[int]:
    """Yield the index of each set bit. Testing every bit instead is three times slower, from branch mispredictions."""
    while bitset:
        yield trailing_zeros(bitset)  # type: ignore[call-arg]
        bitset &= bitset - 1


@njit(cache=True, nogil=True)
def _solve(
    estimates: Floats,
    first_leg_costs_m: Floats,
    distances_m: Floats,
    failure_cost_m: float,
    costs_m: Floats,
    orders: Indices,
) -> None:
    """Fill `costs_m` and `orders` by a Held-Karp dynamic program over (unvisited set, last subgoal).

    Its time is independent of the estimates.
    """
    count = len(estimates)
    # Fixed-length loops, with infinity in the unused entries, compile to vector instructions.
    visit_costs, p_failure, costs_from = np.empty(count), np.empty(count), np.empty(MAX_CANDIDATE_COUNT)
    distances_to = np.empty((MAX_CANDIDATE_COUNT, MAX_CANDIDATE_COUNT))
    distances_to[:] = 0.0
    for j in range(count):
        p_failure[j] = 1 - estimates[j, 0]
        visit_costs[j] = estimates[j, 0] * estimates[j, 1] + p_failure[j] * estimates[j, 2]
        for i in range(count):
            distances_to[j, i] = distances_m[i, j]

    # cost_to_go[unvisited, i]: the expected cost after a failure at i, with the bitset `unvisited` still to try.
    cost_to_go = np.empty((1 << count, MAX_CANDIDATE_COUNT))
    cost_to_go[0] = failure_cost_m
    for unvisited in range(1, 1 << count):
        costs_from[:] = np.inf
        for j in _iter_set_bits(unvisited):
            index, others = np.uint64(j), np.uint64(unvisited ^ 1 << j)  # Unsigned indices skip the wraparound check.
            costs_from[index] = visit_costs[index] + p_failure[index] * cost_to_go[others, index]
        for i in range(MAX_CANDIDATE_COUNT):
            min_cost = np.inf
            for j in range(MAX_CANDIDATE_COUNT - 1, -1, -1):  # Low indices last: they depend on the most recent rows.
                min_cost = min(min_cost, distances_to[j, i] + costs_from[j])
            cost_to_go[unvisited, i] = min_cost

    for first in range(count):
        last, unvisited = first, (1 << count) - 1 ^ 1 << first
        cost_from_first = visit_costs[first] + p_failure[first] * cost_to_go[unvisited, first]
        costs_m[first] = first_leg_costs_m[first] + cost_from_first
        orders[first, 0] = first
        for rank in range(1, count):
            best, min_cost = -1, np.inf
            for j in range(count):
                cost = distances_m[last, j] + (visit_costs[j] + p_failure[j] * cost_to_go[unvisited & ~(1 << j), j])
                if unvisited >> j & 1 and (best < 0 or cost < min_cost):
                    best, min_cost = j, cost
            orders[first, rank], last, unvisited = best, best, unvisited ^ 1 << best


@njit(cache=True)
def compute_order_cost(problem: OrderingProblem, order: Indices, cutoff_m: float) -> float:
    """Return the expected cost of `order`, or infinity as soon as the partial sum reaches `cutoff_m`."""
    estimates, first_leg_costs_m, distances_m, failure_cost_m = problem
    cost_m, p_visit = 0.0, 1.0
    for rank in range(len(order)):
        i = order[rank]
        p_success = estimates[i, 0]
        leg_m = distances_m[order[rank - 1], i] if rank else first_leg_costs_m[i]
        cost_m += p_visit * (leg_m + p_success * estimates[i, 1] + (1 - p_success) * estimates[i, 2])
        p_visit *= 1 - p_success
        if cost_m >= cutoff_m:
            return np.inf
    return cost_m + p_visit * failure_cost_m


@njit(cache=True)
def compute_cost_and_gradient(problem: OrderingProblem, order: Indices) -> tuple[float, Floats]:
    """Return the expected cost of `order`, and its gradient, shape (n, 3), with respect to the estimates.

    The cost is multilinear, so the gradient gives the exact effect of changing any single estimate.
    """
    estimates, first_leg_costs_m, distances_m, failure_cost_m = problem
    gradient = np.empty(estimates.shape)
    gradient[:] = 0.0
    cost_to_go_m = failure_cost_m
    for rank in range(len(order) - 1, -1, -1):
        i = order[rank]
        p_success, success_cost_m, exploration_cost_m = estimates[i, 0], estimates[i, 1], estimates[i, 2]
        gradient[i, 0] = success_cost_m - exploration_cost_m - cost_to_go_m
        gradient[i, 1], gradient[i, 2] = p_success, 1 - p_success
        leg_m = distances_m[order[rank - 1], i] if rank else first_leg_costs_m[i]
        cost_to_go_m = leg_m + p_success * success_cost_m + (1 - p_success) * (exploration_cost_m + cost_to_go_m)
    p_visit = 1.0
    for i in order:
        for column in range(3):
            gradient[i, column] *= p_visit
        p_visit *= 1 - estimates[i, 0]
    return cost_to_go_m, gradient
