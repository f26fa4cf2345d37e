"""Sanity checks for attributions: a model randomization test, and a deletion test."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import spearmanr

from whynot.estimation.learned import LearnedEstimator
from whynot.inspection.saliency.attribution import Attribution
from whynot.inspection.saliency.methods import make_masked_estimator
from whynot.inspection.saliency.scoring import attribute
from whynot.inspection.scene import Scene
from whynot.inspection.shapley_values import CoalitionGame, shapley
from whynot.mapping.grid import Floats

# Maps masks of shape (batch, features) to values of shape (batch,). A feature is a patch or a Shapley player.
_ValueFunction = Callable[[NDArray], Floats]

_DELETION_FRACTIONS = (0.01, 0.02, 0.05, 0.1)
_RANDOM_ORDER_COUNT = 4
_randomize_cached = lru_cache(maxsize=1)(LearnedEstimator.with_random_weights)


class SanityCheckResult(NamedTuple):
    """A sound method has correlations near 0, and a `deletion` well above `random_deletion`.

    Attributes:
        rank_correlation: Spearman's, with the scores for a network with random weights. None if the estimator's
            weights cannot be randomized.
        magnitude_rank_correlation: The same, between absolute scores.
        deletion: The mean absolute change in the value when the top-scoring features are masked.
        random_deletion: The same, when as many features are masked at random.
    """

    rank_correlation: float | None
    magnitude_rank_correlation: float | None
    deletion: float
    random_deletion: float

    def to_dict(self) -> dict[str, float | None]:
        return {
            "likeness": self.rank_correlation,
            "likeness_of_sizes": self.magnitude_rank_correlation,
            "deletion": self.deletion,
            "random_deletion": self.random_deletion,
        }


def check(attribution: Attribution, twin: Attribution | None = None) -> SanityCheckResult:
    """Run both sanity checks. Deletion is measured in log-odds for p_success, and in meters for a cost.

    Args:
        twin: The result of `compute_randomized_attribution(attribution)`, if it is already available.
    """
    randomized, patches = twin or compute_randomized_attribution(attribution), attribution.patches
    model = make_masked_estimator(attribution.scene, attribution.target, patches)
    randomized_scores = randomized.scores if randomized else None
    return _run_checks(attribution.scores, randomized_scores, model.compute_target, [patches.panorama_patch_count])


def check_shapley(scene: Scene, subgoal: int | None = None) -> SanityCheckResult:
    """Run both sanity checks on the Shapley values, with the estimates of the scene's estimator.

    Deletion replaces inputs with their baselines, and measures the change in the cost difference in meters.
    """
    decision = scene.replan()
    result = shapley(decision, subgoal)
    subgoal_ids = result.alternative_id, result.chosen_id
    game, randomized_values = CoalitionGame(decision, subgoal_ids), None
    if randomized_scene := _randomize_weights(scene):
        randomized_values = CoalitionGame(randomized_scene.replan(), subgoal_ids).compute_shapley_values()
    return _run_checks(game.compute_shapley_values(), randomized_values, game.compute_payoffs, [])


def compute_randomized_attribution(attribution: Attribution) -> Attribution | None:
    """Repeat `attribution` for a network with random weights, or return None if the estimator is not supported."""
    if (scene := _randomize_weights(attribution.scene)) is None:
        return None
    patch_size_px = attribution.patches.panorama_patch_size_px
    return attribute(scene, *attribution.target, method=attribution.method, pixels=patch_size_px)


def _randomize_weights(scene: Scene) -> Scene | None:
    if not isinstance(scene.estimator, LearnedEstimator):
        return None
    return replace(scene, estimator=_randomize_cached(scene.estimator))


def _run_checks(
    scores: Floats, randomized_scores: Floats | None, compute_values: _ValueFunction, group_boundaries: list[int]
) -> SanityCheckResult:
    rng = np.random.default_rng(0)
    deletion = _measure_deletion(compute_values, scores * (-1 if scores.sum() < 0 else 1), group_boundaries)
    random_deletions = [
        _measure_deletion(compute_values, rng.random(len(scores)), group_boundaries) for _ in range(_RANDOM_ORDER_COUNT)
    ]
    correlation = magnitude_correlation = None
    if randomized_scores is not None:
        correlation = _compute_rank_correlation(scores, randomized_scores)
        magnitude_correlation = _compute_rank_correlation(np.abs(scores), np.abs(randomized_scores))
    return SanityCheckResult(correlation, magnitude_correlation, deletion, float(np.mean(random_deletions)))


def _measure_deletion(compute_values: _ValueFunction, scores: Floats, group_boundaries: list[int]) -> float:
    """Return the mean absolute change in the value when the top-scoring features are masked.

    The same fraction of each group (panorama and map) is masked, so that methods with different patch sizes mask
    the same area.
    """
    groups = np.split(scores, group_boundaries)
    rank_fractions = np.concatenate([np.argsort(np.argsort(-group)) / max(len(group), 1) for group in groups])
    masks = (rank_fractions >= np.array([0, *_DELETION_FRACTIONS])[:, None]).astype(np.float32)
    unmasked_value, *masked_values = compute_values(masks).tolist()
    return float(np.abs(np.subtract(masked_values, unmasked_value)).mean())


def _compute_rank_correlation(first: Floats, second: Floats) -> float:
    # Patches that neither network samples score 0 in both, and would inflate the correlation.
    nonzero_mask = (first != 0) | (second != 0)
    first, second = first[nonzero_mask], second[nonzero_mask]
    if not (nonzero_mask.any() and np.ptp(first) and np.ptp(second)):
        return 0.0
    return float(spearmanr(first, second)[0])
