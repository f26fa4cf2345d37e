"""Calls any estimator on a map's subgoals, and validates its output."""

import traceback
from collections.abc import Sequence
from pathlib import Path

from whynot.errors import EstimatorError
from whynot.estimation.protocol import MAX_COST_M, Estimate, Estimator, Observation
from whynot.mapping.subgoals import Subgoal

MAX_ESTIMATED_SUBGOALS = 48


def select_subgoals_to_estimate(subgoals: Sequence[Subgoal]) -> list[Subgoal]:
    """Drop known dead ends, and return the MAX_ESTIMATED_SUBGOALS with the lowest optimistic total cost."""
    candidates = [subgoal for subgoal in subgoals if not subgoal.is_dead_end]
    candidates.sort(key=lambda subgoal: subgoal.robot_distance + subgoal.unseen_distance)
    return candidates[:MAX_ESTIMATED_SUBGOALS]


def estimate_subgoals(
    estimator: Estimator, observation: Observation, subgoals: Sequence[Subgoal]
) -> dict[int, Estimate]:
    """Return estimates by subgoal id for `select_subgoals_to_estimate(subgoals)`, or none if the goal is reachable.

    Raises:
        EstimatorError: The estimator raised an exception, or returned invalid estimates.
    """
    candidates = [] if observation.terrain.reachable_goal else select_subgoals_to_estimate(subgoals)
    if not candidates:
        return {}
    estimator_name = type(estimator).__name__
    try:
        output = estimator.estimate(observation, candidates)
    except SystemError:  # numba reports Ctrl-C this way.
        raise
    except Exception as error:  # Third-party code must not crash a node.
        frame = traceback.extract_tb(error.__traceback__)[:2][-1]
        raise EstimatorError(
            f"the estimator {estimator_name} failed at {Path(frame.filename).name}:{frame.lineno}:"
            f" {type(error).__name__}: {error}"
        ) from error
    return _validate_estimates(output, candidates, estimator_name)


def _validate_estimates(
    output: Sequence[Estimate], subgoals: Sequence[Subgoal], estimator_name: str
) -> dict[int, Estimate]:
    prefix = f"the estimator {estimator_name}"
    try:
        estimates = [Estimate(*map(float, estimate)) for estimate in output]
    except (TypeError, ValueError, OverflowError) as error:
        raise EstimatorError(
            f"{prefix} must return three numbers ({', '.join(Estimate._fields)}) per subgoal"
        ) from error
    if len(estimates) != len(subgoals):
        raise EstimatorError(f"{prefix} returned {len(estimates)} estimates for {len(subgoals)} subgoals")
    for subgoal, estimate in zip(subgoals, estimates, strict=True):
        if not (0 <= estimate.p_success <= 1 and all(0 <= cost_m <= MAX_COST_M for cost_m in estimate[1:])):
            raise EstimatorError(
                f"{prefix} returned {estimate} for subgoal {subgoal.id}: p_success must be between 0 and 1,"
                f" and costs between 0 and {MAX_COST_M:.0e} m"
            )
    return {subgoal.id: estimate for subgoal, estimate in zip(subgoals, estimates, strict=True)}
