"""Predict the planner's choice if the estimator gave other values, from a decision alone.

A decision holds its values after two stages that themselves depend on the estimates: advice, and candidate selection.
So changes that win in the decision may still lose in the planner.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whynot.mapping.grid import Floats
from whynot.planning.advice import apply_likelihood_ratios, compute_likelihood_ratios, filter_by_instructions
from whynot.planning.candidate_selection import select_candidates
from whynot.planning.decision import CandidateSubgoal, Decision, ExcludedSubgoal
from whynot.planning.ordering import Indices, OrderingProblem, compute_order_cost, solve_orders

_POOLED_RIVAL_COUNT = 3  # Orders retained from each exact solve, besides the queried subgoal's.


class _ReplannedProblem(NamedTuple):
    """The planner's problem, within bounds: a decision has no distances to a subgoal that becomes a candidate."""

    indices: Indices  # Of the candidates, among the eligible subgoals, ascending.
    lower: OrderingProblem
    upper: OrderingProblem


class Replanner:
    """Computes the planner's cost gap: the most that starting with the queried candidate costs over any other start.

    `overrides` arguments have shape (n, 3), indexed like `decision.subgoals`, and are NaN where the estimator's own
    value stands. The gap is -inf if the planner's problem is the decision's with those values substituted.
    """

    def __init__(self, decision: Decision, query_id: int) -> None:
        self._decision, self._query_index = decision, list(decision.candidates_by_id).index(query_id)
        unranked = [
            entry for entry in decision.set_aside if entry.reason.is_eligible and entry.success_cost is not None
        ]
        self._subgoals: list[CandidateSubgoal | ExcludedSubgoal] = [*decision.subgoals, *unranked]
        self._ids = [subgoal.id for subgoal in self._subgoals]
        self._priors = np.array(
            [(s.prior_p_success, s.success_cost, s.exploration_cost) for s in self._subgoals], np.float64
        )
        self._robot_distances_m = np.array([subgoal.robot_distance for subgoal in self._subgoals])
        self._likelihood_ratios = compute_likelihood_ratios(self._ids, decision.advice)
        allowed_ids = {*filter_by_instructions(self._ids, decision.advice), *self._ids[: len(decision.subgoals)]}
        self._allowed_indices = np.flatnonzero([subgoal_id in allowed_ids for subgoal_id in self._ids])
        # The planner lists the active subgoal first, and charges a switch cost for every other.
        first, *others = decision.subgoals
        self._active_index = 0 if not first.switch_cost and all(other.switch_cost for other in others) else None
        self._order_pool = np.empty((0, len(self._ids)), np.int64)  # Each order is followed by the other subgoals.

    @cached_property
    def is_applicable(self) -> bool:
        """Whether replanning without overrides gives the decision. One that was stored or written by hand may not."""
        estimates = self._decision.ordering_problem.estimates
        indices, advised, _ = self._select(np.full(estimates.shape, np.nan))
        return self._is_original_selection(indices) and np.allclose(advised[indices], estimates, rtol=0, atol=1e-9)

    def estimate_gap(self, overrides: Floats) -> float:
        """Return the gap in meters over the orders that `solve_gap` has found so far."""
        problem = self._replan(overrides)
        return self._compute_gap(problem) if problem else -math.inf

    def solve_gap(self, overrides: Floats) -> float:
        """Return the exact gap in meters. The optimal orders join the pool, making `estimate_gap` exact there."""
        if not (problem := self._replan(overrides)):
            return -math.inf
        self._add_optimal_orders(problem)
        return self._compute_gap(problem)

    def _select(self, overrides: Floats) -> tuple[Indices, Floats, float]:
        """Return the candidates' indices, the advised estimates of all eligible subgoals, and the failure cost."""
        estimates, allowed = self._priors.copy(), self._allowed_indices
        np.copyto(estimates[: len(overrides)], overrides, where=~np.isnan(overrides))
        total_costs_m = estimates[:, 1] + self._robot_distances_m
        estimates[:, 0] = apply_likelihood_ratios(estimates[:, 0], total_costs_m, self._likelihood_ratios)
        if len(allowed) == len(overrides):
            return allowed, estimates, self._decision.failure_cost
        selected, failure_cost_m = select_candidates(
            estimates[allowed], self._robot_distances_m[allowed], len(overrides), self._active_index
        )
        return np.sort(allowed[selected]), estimates, failure_cost_m

    def _is_original_selection(self, indices: Indices) -> bool:
        return bool(indices[-1] < len(self._decision.subgoals))

    def _replan(self, overrides: Floats) -> _ReplannedProblem | None:
        """Return None if neither stage alters the decision's problem. The failure cost does not affect the choice."""
        indices, estimates, failure_cost_m = self._select(overrides)
        if self._is_original_selection(indices) and (self._likelihood_ratios == 1).all():
            return None
        arrays = estimates[indices], self._first_leg_costs_m[indices]
        lower, upper = (
            OrderingProblem(*arrays, distances_m.take(indices, 0).take(indices, 1), failure_cost_m)
            for distances_m in self._distance_bounds_m
        )
        return _ReplannedProblem(indices, lower, upper)

    @cached_property
    def _first_leg_costs_m(self) -> Floats:
        """A lower bound for the unranked subgoals, whose switch costs the decision lacks."""
        switch_costs_m = [subgoal.switch_cost for subgoal in self._decision.subgoals]
        return self._robot_distances_m + np.pad(switch_costs_m, (0, len(self._ids) - len(switch_costs_m)))

    @cached_property
    def _distance_bounds_m(self) -> tuple[Floats, Floats]:
        """A path is no shorter than the straight line, and no longer than going by the robot's position."""
        positions = np.array([subgoal.position or (np.nan, np.nan) for subgoal in self._subgoals])
        lower_m = np.nan_to_num(np.linalg.norm(positions[:, None] - positions, axis=-1))
        upper_m = np.maximum(self._robot_distances_m[:, None] + self._robot_distances_m, lower_m)
        count = len(self._decision.subgoals)
        lower_m[:count, :count] = upper_m[:count, :count] = self._decision.between
        return lower_m, upper_m

    def _add_optimal_orders(self, problem: _ReplannedProblem) -> None:
        costs_m, orders = solve_orders(problem.lower)
        is_query = problem.indices == self._query_index
        rivals = [row for row in costs_m.argsort() if not is_query[row]][:_POOLED_RIVAL_COUNT]
        orders = problem.indices[np.concatenate([orders[rivals], solve_orders(problem.upper)[1][is_query]])]
        unselected = np.delete(np.arange(len(self._ids)), problem.indices)
        orders = np.concatenate([self._order_pool, np.hstack([orders, np.tile(unselected, (len(orders), 1))])])
        self._order_pool = np.array(list({order.tobytes(): order for order in orders}.values()))

    def _compute_gap(self, problem: _ReplannedProblem) -> float:
        if self._query_index not in problem.indices:
            return math.inf
        if not len(self._order_pool):
            self._add_optimal_orders(problem)
        ranks = np.full(len(self._ids), -1)
        ranks[problem.indices] = np.arange(len(problem.indices))
        orders = ranks[self._order_pool]
        query_rank, query_cost_m, other_cost_m = ranks[self._query_index], math.inf, math.inf
        for order in orders[orders >= 0].reshape(len(orders), -1):
            if order[0] == query_rank:
                query_cost_m = min(query_cost_m, compute_order_cost(problem.upper, order, query_cost_m))
            else:
                other_cost_m = min(other_cost_m, compute_order_cost(problem.lower, order, other_cost_m))
        return query_cost_m - other_cost_m
