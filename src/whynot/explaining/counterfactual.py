"""Search for a few small changes to the estimates that would put the queried subgoal first."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whynot.estimation.protocol import MAX_COST_M
from whynot.explaining.change import MAX_STATED_PROBABILITY, MIN_STATED_PROBABILITY, Change, round_estimate
from whynot.explaining.descent import (
    STEPS_PER_UNIT,
    SearchSpace,
    bisect_steps,
    compute_gap_and_gradient,
    compute_scales_and_slack,
    minimize_gap,
)
from whynot.explaining.ranking import MAX_CHANGE_COUNT, compute_property_scales, select_top_properties
from whynot.mapping.grid import Floats
from whynot.planning.decision import Decision
from whynot.planning.ordering import ESTIMATE_PROPERTIES, Indices, OrderingProblem, solve_order_from, solve_orders

_MARGIN_FRACTION = 1e-7  # Of the expected cost: far above any solver's rounding error, and far below one step.
_MAX_COST_INCREASE_SCALES = 4  # Upper bound on a cost's increase during descent, in multiples of its scale.
_UNRELATED_CHANGE_WEIGHT = 2  # Multiplies the size of a change to neither the chosen nor the queried subgoal.
_COUNTERINTUITIVE_CHANGE_WEIGHT = 4  # Likewise, for one that improves the chosen subgoal or worsens the queried one.
# A person cannot judge a change of cost below either size. It counts as this many further changes.
_MIN_JUDGEABLE_COST_CHANGE_M = 1.0
_MIN_JUDGEABLE_COST_FRACTION = 0.1
_UNJUDGEABLE_CHANGE_PENALTY = 2.0
_TYPICAL_TOTAL_SIZE = 1.0  # Normalized. The beam search stops once one more change is unlikely to be simpler.
_BEAM_WIDTH = 3
_MAX_PROPOSAL_COUNT = 6


class _DescentResult(NamedTuple):
    initial_steps: Floats
    active_mask: NDArray[np.bool_]
    gap_m: float
    steps: Floats


class CounterfactualSearch:
    """Finds changes that make the candidate `query_id` win, that is, be strictly the best to visit first.

    A set of changes is an array `steps` of shape (n, 3), in units of the printed precision. Candidates are proposed
    using a pool of known orders, and accepted only after an exact solve.
    """

    def __init__(self, decision: Decision, query_id: int) -> None:
        self._subgoal_ids = list(decision.candidates_by_id)
        problem, query_index = decision.ordering_problem, self._subgoal_ids.index(query_id)
        min_success_costs_m = np.array([subgoal.least_success_cost for subgoal in decision.subgoals])
        costs_m, orders = solve_orders(problem)
        self._space = _make_search_space(problem, min_success_costs_m, query_index, costs_m)
        self._order_pool = np.concatenate([orders, _promote_in_orders(orders, query_index)])
        self._solved_steps: set[bytes] = set()
        self._zero_steps = np.zeros_like(problem.estimates)
        self._min_judgeable_steps = np.maximum(
            _MIN_JUDGEABLE_COST_FRACTION * self._space.rounded_estimates, _MIN_JUDGEABLE_COST_CHANGE_M * STEPS_PER_UNIT
        )
        self._min_judgeable_steps[:, 0] = 0
        # The queried subgoal with its maximum p_success and its minimum success_cost.
        self._best_case_steps = self._zero_steps.copy()
        self._best_case_steps[query_index, 0] = self._space.max_steps[query_index, 0]
        self._best_case_steps[query_index, 1] = self._space.min_steps[query_index, 1]

    def find_sparse(self) -> Floats | None:
        """Return winning steps with at most MAX_CHANGE_COUNT nonzero entries, or None if the search finds none."""
        for _ in range(_MAX_PROPOSAL_COUNT):
            steps = self._propose_steps()
            pool_gap_m = self._compute_pool_gap(steps)
            if self._verify_win(steps):
                return self._minimize_steps(steps)
            if pool_gap_m >= 0 and self._compute_pool_gap(steps) <= pool_gap_m + self._space.margin_m:
                break
        return self._minimize_steps(self._best_case_steps) if self._verify_win(self._best_case_steps) else None

    def find_dense(self) -> Floats | None:
        """Return winning steps with any number of nonzero entries, or None if they need costs above MAX_COST_M."""
        steps = self._make_extreme_steps()
        return self._minimize_steps(steps) if self._verify_win(steps) else None

    def decode_changes(self, steps: Floats) -> list[Change]:
        before, after = (self._space.rounded_estimates / STEPS_PER_UNIT).tolist(), self.decode_overrides(steps).tolist()
        return [
            Change(self._subgoal_ids[row], ESTIMATE_PROPERTIES[column], before[row][column], after[row][column])
            for row, column in np.argwhere(steps).tolist()
        ]

    def decode_overrides(self, steps: Floats) -> Floats:
        """Return the changed estimates, shape (n, 3), with NaN where there is no change."""
        return np.where(steps != 0, (self._space.rounded_estimates + steps) / STEPS_PER_UNIT, np.nan)

    def _make_problem(self, steps: Floats) -> OrderingProblem:
        problem = self._space.problem
        return problem._replace(estimates=np.where(steps != 0, self.decode_overrides(steps), problem.estimates))

    def _propose_steps(self) -> Floats:
        """Beam-search sets of properties for the simplest steps that win in the pool, or else have the lowest gap."""
        beam = [_DescentResult(self._zero_steps, self._zero_steps != 0, 0.0, self._zero_steps)]
        best_steps, best_complexity = None, np.inf
        for change_count in range(1, MAX_CHANGE_COUNT + 1):
            unique_expansions = {
                (mask.tobytes(), id(result.initial_steps)): (result.initial_steps, mask)
                for result in beam
                for mask in self._expand_mask(result)
            }
            expansions = list(unique_expansions.values())
            if change_count == 2:
                # Near zero probability a success cost has no gradient, so descent alone would miss this pair.
                expansions.append((self._best_case_steps, self._best_case_steps != 0))
            results = [
                _DescentResult(steps, mask, *minimize_gap(self._space, self._order_pool, steps, mask))
                for steps, mask in expansions
            ]
            for steps in (self._shrink_in_pool(result.steps) for result in results if result.gap_m < 0):
                if (complexity := self._compute_complexity(steps)) < best_complexity:
                    best_steps, best_complexity = steps, complexity
            if best_complexity <= change_count + 1 + _TYPICAL_TOTAL_SIZE:
                break
            beam = sorted(results, key=lambda result: result.gap_m)[:_BEAM_WIDTH] or beam
        if best_steps is not None:
            return best_steps
        # The gradient covers only the best of several competitors of similar cost; pruning handles them all.
        pruned_steps = self._shrink_in_pool(self._make_extreme_steps())
        return pruned_steps if np.count_nonzero(pruned_steps) <= MAX_CHANGE_COUNT else beam[0].steps

    def _make_extreme_steps(self) -> Floats:
        """Give the queried subgoal its best case, and make every other a dead end that costs more than its plan."""
        problem, query_index, rounded = self._space.problem, self._space.query_index, self._space.rounded_estimates
        cost_bound_m = (
            problem.first_leg_costs_m[query_index]
            + problem.estimates.max()
            + problem.pairwise_distances_m.max()
            + problem.failure_cost_m
        )
        dead_end_cost_steps = np.ceil(min(2 * cost_bound_m + 1, MAX_COST_M) * STEPS_PER_UNIT[2])
        steps = self._zero_steps.copy()
        steps[:, 0], steps[:, 2] = self._space.min_steps[:, 0], np.maximum(dead_end_cost_steps - rounded[:, 2], 0)
        steps[query_index] = self._best_case_steps[query_index]
        return steps

    def _expand_mask(self, result: _DescentResult) -> Iterator[NDArray[np.bool_]]:
        """Yield `result.active_mask` plus one property, for each of the top-ranked properties at `result.steps`."""
        gradient = compute_gap_and_gradient(self._space, self._order_pool, result.steps)[1]
        feasible_scales = np.minimum(*compute_scales_and_slack(self._space, result.steps, gradient))
        for flat_index in np.flatnonzero(select_top_properties(gradient, feasible_scales * ~result.active_mask)):
            yield replace_entry(result.active_mask, flat_index, True)

    def _minimize_steps(self, steps: Floats) -> Floats:
        """Shrink winning steps until exact solves show that no entry can be dropped or halved."""
        while True:
            shrunk_steps = self._shrink_in_pool(steps)
            if (shrunk_steps != steps).any():
                # If they lose, the refuting order has joined the pool, so they will not be proposed again.
                steps = shrunk_steps if self._verify_win(shrunk_steps) else steps
            elif all(map(self._is_proven_loss, _iter_reductions(steps))):
                return steps
            elif (reduced_steps := next(filter(self._verify_win, _iter_reductions(steps)), None)) is not None:
                steps = reduced_steps
            else:
                return steps

    def _shrink_in_pool(self, steps: Floats) -> Floats:
        """Drop redundant entries, then bisect all entries together, then each alone, still winning in the pool."""
        scales = self._get_scales(steps)
        largest_first = sorted(np.flatnonzero(steps), key=lambda index: scales.flat[index] / abs(steps.flat[index]))
        for flat_index in reversed(largest_first):
            if self._wins_in_pool(pruned_steps := replace_entry(steps, flat_index, 0)):
                steps = pruned_steps
        steps = self._bisect(self._zero_steps, steps)
        for flat_index in largest_first:
            steps = self._bisect(replace_entry(steps, flat_index, 0), steps)
        return steps

    def _bisect(self, losing_steps: Floats, winning_steps: Floats) -> Floats:
        return bisect_steps(self._space, self._order_pool, losing_steps, winning_steps)

    def _compute_complexity(self, steps: Floats) -> float:
        """Return the number of changes, plus their normalized sizes, plus a penalty for each unjudgeable one."""
        sizes = np.abs(steps)
        penalty = _UNJUDGEABLE_CHANGE_PENALTY * np.count_nonzero(steps[sizes < self._min_judgeable_steps])
        return float(np.count_nonzero(steps) + (sizes / self._get_scales(steps)).sum() + penalty)

    def _get_scales(self, steps: Floats) -> Floats:
        return np.where(steps < 0, self._space.decrease_scales, self._space.increase_scales)

    def _compute_pool_gap(self, steps: Floats) -> float:
        return compute_gap_and_gradient(self._space, self._order_pool, steps)[0]

    def _wins_in_pool(self, steps: Floats) -> bool:
        return self._compute_pool_gap(steps) < 0

    def _is_proven_loss(self, steps: Floats) -> bool:
        """Return whether a pooled order beats the queried subgoal's optimal order, which needs only a partial solve."""
        best_order = solve_order_from(self._make_problem(steps), self._space.query_index)
        return compute_gap_and_gradient(self._space, np.vstack([best_order, self._order_pool]), steps)[0] >= 0

    def _verify_win(self, steps: Floats) -> bool:
        """Solve exactly, and return whether `steps` win. The optimal orders join the pool, making it exact there."""
        if steps.any() and steps.tobytes() not in self._solved_steps:
            self._solved_steps.add(steps.tobytes())
            orders = np.concatenate([solve_orders(self._make_problem(steps))[1], self._order_pool])
            self._order_pool = np.array(list({order.tobytes(): order for order in orders}.values()))
        return self._wins_in_pool(steps)


def _make_search_space(
    problem: OrderingProblem, min_success_costs_m: Floats, query_index: int, costs_if_first_m: Floats
) -> SearchSpace:
    chosen_index = int(costs_if_first_m.argmin())
    printed_values = [list(map(round_estimate, ESTIMATE_PROPERTIES, row)) for row in problem.estimates.tolist()]
    rounded = np.round(np.array(printed_values) * STEPS_PER_UNIT)
    scales = compute_property_scales(problem.estimates, costs_if_first_m[chosen_index]) * STEPS_PER_UNIT

    lower_bounds = np.zeros_like(rounded)
    lower_bounds[:, 0] = round(MIN_STATED_PROBABILITY * STEPS_PER_UNIT[0])
    lower_bounds[:, 1] = np.round(min_success_costs_m * STEPS_PER_UNIT[1])
    lower_bounds[:, 1] += lower_bounds[:, 1] / STEPS_PER_UNIT[1] < min_success_costs_m
    upper_bounds = np.minimum(rounded + np.ceil(_MAX_COST_INCREASE_SCALES * scales), MAX_COST_M * STEPS_PER_UNIT)
    upper_bounds[:, 0] = round(MAX_STATED_PROBABILITY * STEPS_PER_UNIT[0])
    # A small increase to a cost that is already well below its lower bound would state an infeasible value.
    upper_bounds = np.where(rounded + 1 < lower_bounds, rounded, upper_bounds)

    decrease_weights, increase_weights = np.full((2, *rounded.shape), float(_UNRELATED_CHANGE_WEIGHT))
    weight = _COUNTERINTUITIVE_CHANGE_WEIGHT
    decrease_weights[query_index] = increase_weights[chosen_index] = weight, 1, 1
    increase_weights[query_index] = decrease_weights[chosen_index] = 1, weight, weight
    return SearchSpace(
        problem=problem,
        query_index=query_index,
        margin_m=_MARGIN_FRACTION * max(float(costs_if_first_m[chosen_index]), 1.0),
        rounded_estimates=rounded,
        min_steps=np.minimum(lower_bounds - rounded, 0),
        max_steps=upper_bounds - rounded,
        decrease_scales=scales / decrease_weights,
        increase_scales=scales / increase_weights,
    )


def _promote_in_orders(orders: Indices, query_index: int) -> Indices:
    """Return each order with `query_index` moved to first, and to second: likely optima once its estimates improve."""
    others = orders[orders != query_index].reshape(len(orders), -1)
    return np.concatenate([np.insert(others, rank, query_index, axis=1) for rank in (0, 1)])


def _iter_reductions(steps: Floats) -> Iterator[Floats]:
    """Yield `steps` with each entry dropped, with each entry halved, and with all entries halved."""
    halved_steps = steps - np.trunc(steps / 2)
    for flat_index in np.flatnonzero(steps):
        yield replace_entry(steps, flat_index, 0)
        if halved_steps.flat[flat_index] != steps.flat[flat_index]:
            yield replace_entry(steps, flat_index, halved_steps.flat[flat_index])
    if (halved_steps != steps).any():
        yield halved_steps


def replace_entry(array: NDArray, flat_index: np.intp, value: float) -> NDArray:
    copy = array.copy()
    copy.flat[flat_index] = value
    return copy
