"""Estimators that need no model."""

import math
from collections.abc import Sequence

from whynot.estimation.protocol import Estimate, Observation
from whynot.mapping.subgoals import Subgoal


class GeometricEstimator:
    """Favors long frontiers with short, straight paths to the goal. The constants were tuned on validation floors."""

    revision = "geometric"

    def estimate(self, observation: Observation, subgoals: Sequence[Subgoal]) -> list[Estimate]:
        estimates = []
        for subgoal in subgoals:
            distance_rank = sum(other.unseen_distance < subgoal.unseen_distance for other in subgoals)
            detour_m = subgoal.unseen_distance - math.dist(subgoal.position, observation.terrain.goal)
            odds = 0.75 * (1 + subgoal.length) / (1 + distance_rank) ** 1.3 / (1 + max(detour_m, 0)) ** 0.6
            estimates.append(Estimate(odds / (1 + odds), 1.3 * subgoal.unseen_distance, 2.3))
        return estimates


class OptimisticEstimator:
    """Gives every subgoal p_success 1, so the robot takes the shortest path through unknown space."""

    revision = "optimistic"

    def estimate(self, observation: Observation, subgoals: Sequence[Subgoal]) -> list[Estimate]:
        return [Estimate(1.0, subgoal.unseen_distance, 0.0) for subgoal in subgoals]
