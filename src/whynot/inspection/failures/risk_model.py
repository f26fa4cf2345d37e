"""Predicts which episodes may go badly from those already run, since bad trips cluster by floor and by goal."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from whynot.mapping.grid import Floats
from whynot.simulation.episodes import Episode
from whynot.simulation.registry import get_floor_name

_SEVERITY_SLOPE = 10.0  # Log-odds per unit of log(cost ratio), so that a near miss counts for a little.
_ENDPOINT_SCALE_M = 10.0
_SAME_FLOOR_SIMILARITY = 0.1
_PRIOR_WEIGHT = 1.0  # In units of the similarity of two identical episodes.


class RiskModel:
    """A kernel regression of how bad a trip is on its floor, its start and its goal.

    Args:
        ratio_threshold: The cost ratio above which a trip is bad.
        earlier_ratios: Each episode's cost ratio with another model or robot, as the prior. Without them, the prior
            is the mean over the episodes run so far.
    """

    def __init__(self, episodes: Sequence[Episode], ratio_threshold: float, earlier_ratios: Floats | None) -> None:
        self._ratio_threshold = ratio_threshold
        self._floor_ids = np.unique([get_floor_name(episode.map) for episode in episodes], return_inverse=True)[1]
        self._endpoints = np.array([(episode.start[:2], episode.goal) for episode in episodes])
        self._prior_risks = None if earlier_ratios is None else self._compute_severity(earlier_ratios)
        self._severities: list[float] = []
        self._severity_sums, self._similarity_sums = np.zeros((2, len(episodes)))

    def add_result(self, episode_index: int, cost_ratio: float) -> None:
        on_floor = np.flatnonzero(self._floor_ids == self._floor_ids[episode_index])
        start_distances_m, goal_distances_m = np.linalg.norm(
            self._endpoints[on_floor] - self._endpoints[episode_index], axis=-1
        ).T
        goal_similarities = np.exp(-goal_distances_m / _ENDPOINT_SCALE_M)
        similarities = _SAME_FLOOR_SIMILARITY + goal_similarities * (1 + np.exp(-start_distances_m / _ENDPOINT_SCALE_M))
        self._severities.append(severity := float(self._compute_severity(np.array(cost_ratio))))
        self._severity_sums[on_floor] += severity * similarities
        self._similarity_sums[on_floor] += similarities

    def predict_risks(self) -> Floats:
        """Return each episode's predicted probability of being bad."""
        prior_risks = np.mean(self._severities or 1.0) if self._prior_risks is None else self._prior_risks
        return (self._severity_sums + _PRIOR_WEIGHT * prior_risks) / (self._similarity_sums + _PRIOR_WEIGHT)

    def _compute_severity(self, cost_ratios: Floats) -> Floats:
        return expit(_SEVERITY_SLOPE * np.log(cost_ratios / self._ratio_threshold))
