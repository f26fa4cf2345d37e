"""The counterfactual search for changes that win both in the decision and in the planner that made it."""

from collections.abc import Iterator
from typing import override

import numpy as np

from whynot.explaining.counterfactual import CounterfactualSearch, replace_entry
from whynot.explaining.ranking import MAX_CHANGE_COUNT
from whynot.explaining.replanning import Replanner
from whynot.mapping.grid import Floats
from whynot.planning.decision import Decision
from whynot.planning.ordering import solve_orders

_LIKELY_RIVAL_COUNT = 4
_CHEAP_RIVAL_COUNT = 2
_MAX_ADDED_CHANGE_COUNT = 4  # Shrinking usually removes some again.


class ReplanningSearch(CounterfactualSearch):
    """Requires a win from `replanner` too. Its gap has no gradient, so proposals move properties to their bounds."""

    def __init__(self, decision: Decision, query_id: int, replanner: Replanner) -> None:
        super().__init__(decision, query_id)
        self._replanner = replanner
        space, query_index = self._space, self._space.query_index
        self._bound_steps = np.column_stack([space.min_steps[:, 0], space.max_steps[:, 1:]])
        self._bound_steps[query_index] = space.max_steps[query_index, 0], *space.min_steps[query_index, 1:]
        # Likely subgoals hold the plan's probability, and those that are cheap to start with would take the lead.
        rankings = np.argsort(-space.problem.estimates[:, 0]), solve_orders(space.problem)[0].argsort()
        self._movable_mask = np.zeros(self._bound_steps.shape, np.bool_)
        self._movable_mask[[query_index, *rankings[0][:_LIKELY_RIVAL_COUNT], *rankings[1][:_CHEAP_RIVAL_COUNT]]] = True

    @override
    def _propose_steps(self) -> Floats:
        """Start from the queried subgoal's best case, and greedily add the change that lowers the gap most."""
        steps = self._best_case_steps
        for _ in range(_MAX_ADDED_CHANGE_COUNT):
            if self._wins_in_pool(steps):
                break
            steps = min(self._iter_expansions(steps), key=self._compute_pool_gap, default=steps)
        if self._wins_in_pool(steps):
            steps = self._shrink_in_pool(steps)
        return steps if np.count_nonzero(steps) <= MAX_CHANGE_COUNT else self._zero_steps

    def _iter_expansions(self, steps: Floats) -> Iterator[Floats]:
        for flat_index in np.flatnonzero(self._movable_mask & (steps != self._bound_steps)):
            yield replace_entry(steps, flat_index, self._bound_steps.flat[flat_index])

    @override
    def _bisect(self, losing_steps: Floats, winning_steps: Floats) -> Floats:
        while ((midpoint := winning_steps + np.trunc((losing_steps - winning_steps) / 2)) != winning_steps).any():
            if self._wins_in_pool(midpoint):
                winning_steps = midpoint
            else:
                losing_steps = midpoint
        return winning_steps

    @override
    def _compute_pool_gap(self, steps: Floats) -> float:
        return max(super()._compute_pool_gap(steps), self._estimate_replanned_gap(steps))

    @override
    def _wins_in_pool(self, steps: Floats) -> bool:
        return super()._compute_pool_gap(steps) < 0 and self._estimate_replanned_gap(steps) < 0

    def _estimate_replanned_gap(self, steps: Floats) -> float:
        return self._replanner.estimate_gap(self.decode_overrides(steps)) + self._space.margin_m

    @override
    def _verify_win(self, steps: Floats) -> bool:
        self._replanner.solve_gap(self.decode_overrides(steps))
        return super()._verify_win(steps)
