"""Adaptive importance sampling without replacement from a finite pool, to estimate the probability of an event."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import gammainc

from whynot.mapping.grid import Floats
from whynot.planning.ordering import Indices

# This fraction of the sample is uniform, whatever the risks, so no weight exceeds twice that of uniform sampling.
_UNIFORM_FRACTION = 0.5
_TAIL_PROBABILITY = 0.025
_MAX_ROUND_COUNT = 5


class ProbabilityEstimate(NamedTuple):
    """An estimate that is unbiased for any predicted risks, with a 95% confidence interval.

    The interval is for the population from which the pool was drawn at random.
    """

    estimate: float
    low: float
    high: float


def compute_inclusion_probabilities(risks: Floats, sample_size: int) -> Floats:
    """Compute each member's probability of being in the sample, from its predicted probability of the event.

    The variance of the estimate is lowest when that is proportional to the square root of the risk.
    """
    if sample_size >= len(risks):
        return np.ones(len(risks))
    min_probability = _UNIFORM_FRACTION * sample_size / len(risks)
    priorities = np.sqrt(risks) + 1e-9

    def compute_probabilities(log_scale: float) -> Floats:
        return np.minimum(min_probability + np.exp(log_scale) * priorities, 1)

    log_scale = brentq(lambda log_scale: compute_probabilities(log_scale).sum() - sample_size, -50, 50)
    return compute_probabilities(log_scale)


def sample_indices(inclusion_probabilities: Floats, rng: np.random.Generator) -> Indices:
    """Sample as many distinct indices as the probabilities sum to, by systematic sampling with ties shuffled."""
    order = np.lexsort((rng.random(len(inclusion_probabilities)), inclusion_probabilities))
    offsets = rng.random() + np.arange(round(inclusion_probabilities.sum()))
    return np.sort(order[np.searchsorted(inclusion_probabilities[order].cumsum()[:-1], offsets, "right")])


class AdaptiveSampler:
    """Draws a sample in rounds, so that each round's risks may depend on the outcomes of the earlier ones.

    Each round gives an unbiased count of the pool's events: those already found, plus a Horvitz-Thompson estimate of
    the rest (Des Raj, 1956). `weights` combines these counts with coefficients that are fixed in advance.

    Attributes:
        weights: Shape (pool_size,): how many members each sampled one stands for, and 0 for the others.
        max_weight: The highest weight that any member could have had.
    """

    def __init__(self, pool_size: int, sample_size: int, rng: np.random.Generator) -> None:
        self.round_count = 1 if sample_size >= pool_size else min(_MAX_ROUND_COUNT, sample_size)
        self.weights, self.max_weight = np.zeros(pool_size), 0.0
        sampled_counts = np.arange(self.round_count + 1) * min(sample_size, pool_size) // self.round_count
        # With equal risks, these coefficients give every sampled member the same weight.
        coefficients = np.diff(1 / np.maximum(pool_size - sampled_counts, 0.5))
        self._rounds = list(zip(np.diff(sampled_counts).tolist(), coefficients / coefficients.sum(), strict=True))
        self._rng = rng

    def sample_round(self, risks: Floats) -> Indices:
        """Return the next round's members, given every member's predicted probability of the event."""
        round_size, coefficient = self._rounds.pop(0)
        remaining_indices = np.flatnonzero(self.weights == 0)
        probabilities = compute_inclusion_probabilities(risks[remaining_indices], round_size)
        weights = coefficient / probabilities + sum(later_coefficient for _, later_coefficient in self._rounds)
        selected = sample_indices(probabilities, self._rng)
        self.weights[remaining_indices[selected]] = weights[selected]
        self.max_weight = max(self.max_weight, weights.max())
        return remaining_indices[selected]


def estimate_probability(event_weights: Floats, max_weight: float, pool_size: int) -> ProbabilityEstimate:
    """Estimate the probability of the event, from the weights of the sampled members that had it.

    The interval is the mid-p form of Fay and Feuer's gamma interval for a weighted sum of Poisson counts. It allows
    for one more event of the maximum weight, so it stays wide when few events or none were observed.
    """
    weights, max_weight = event_weights / pool_size, max_weight / pool_size
    estimate, variance = weights.sum(), (weights**2).sum()
    gamma_moments = (estimate, variance), (estimate + max_weight, variance + max_weight**2)

    def compute_quantile(level: float) -> float:
        def compute_residual(probability: float) -> float:
            cdfs = [gammainc(mean**2 / var, probability * mean / var) if mean else 1 for mean, var in gamma_moments]
            return sum(cdfs) / 2 - level

        if compute_residual(0) >= 0:
            return 0.0
        return 1.0 if compute_residual(1) <= 0 else brentq(compute_residual, 0, 1)

    return ProbabilityEstimate(
        float(estimate), compute_quantile(_TAIL_PROBABILITY), compute_quantile(1 - _TAIL_PROBABILITY)
    )
