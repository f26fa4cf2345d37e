"""Combines an estimator's output with what a prior map says about each subgoal."""

from collections.abc import Sequence

import numpy as np

from whynot.estimation.corrections import apply_shifts
from whynot.estimation.oracle import SubgoalGroundTruth
from whynot.mapping.grid import Floats
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal
from whynot.prior.prior_map import AlignedPrior

# Log-likelihood ratios of success, for a trusted plan that shows a way to the goal and for one that shows none.
_PATH_LOG_ODDS = 3.5
_DEAD_END_LOG_ODDS = -3.0
_COST_WEIGHT = 0.9


def fuse_estimates(
    estimates: Floats, prior: AlignedPrior, planning_map: PlanningMap, subgoals: Sequence[Subgoal]
) -> Floats:
    """Return `estimates`, shape (n, 3), moved toward the prior's as far as it is trusted."""
    evidence = SubgoalGroundTruth(prior.oracle, planning_map, subgoals)
    has_path, is_dead_end = evidence.success == 1, evidence.success == 0
    if not has_path.any():  # Some subgoal must succeed, so the prior is wrong where it matters.
        return estimates
    shifts = np.zeros_like(estimates)
    shifts[:, 0] = np.select([has_path, is_dead_end], [_PATH_LOG_ODDS, _DEAD_END_LOG_ODDS])
    shifts[has_path, 1] = _COST_WEIGHT * (evidence.costs_m - estimates[:, 1])[has_path]
    shifts[is_dead_end, 2] = _COST_WEIGHT * (evidence.costs_m - estimates[:, 2])[is_dead_end]
    return apply_shifts(estimates, prior.trust * np.nan_to_num(shifts, posinf=0))
