"""Importance sampling on synthetic pools, whose event probability is known."""

import numpy as np
import pytest
from scipy.stats import poisson

from whynot.inspection.failures.importance_sampling import (
    AdaptiveSampler,
    compute_inclusion_probabilities,
    estimate_probability,
    sample_indices,
)

POOL_SIZE = 2000
SAMPLE_SIZE = 400
TRUE_PROBABILITY = 0.008
TRIAL_COUNT = 800
FLAGGED_MASK = np.arange(POOL_SIZE) % 25 == 0  # The screening flags 4% of the pool as risky.
# For each recall of the screening: the variance of uniform sampling divided by that of importance sampling.
EXPECTED_VARIANCE_RATIOS = {1.0: 6.2, 0.8: 2.6, 0.5: 1.5, 0.04: 0.9, 0.0: 0.8}


@pytest.fixture(scope="module", params=EXPECTED_VARIANCE_RATIOS)
def recall(request):
    return request.param


@pytest.fixture(scope="module")
def trials(recall):
    """The estimates, lower bounds and upper bounds from many pools, in which `recall` of the events are flagged."""
    rng, flagged_fraction = np.random.default_rng(0), FLAGGED_MASK.mean()
    probabilities = compute_inclusion_probabilities(np.where(FLAGGED_MASK, 0.2, 1e-4), SAMPLE_SIZE)
    rates = TRUE_PROBABILITY * np.where(FLAGGED_MASK, recall / flagged_fraction, (1 - recall) / (1 - flagged_fraction))
    samples = (sample_indices(probabilities, rng) for _ in range(TRIAL_COUNT))
    events = (sample[rng.random(SAMPLE_SIZE) < rates[sample]] for sample in samples)
    weights = 1 / probabilities
    return np.transpose([estimate_probability(weights[indices], weights.max(), POOL_SIZE) for indices in events])


def make_skewed_risks(seed):
    rng = np.random.default_rng(seed)
    return rng.random(20) ** 12 * (rng.random(20) < 0.7)


def test_estimate_probability_is_unbiased(trials):
    estimates, _, _ = trials
    assert estimates.mean() == pytest.approx(TRUE_PROBABILITY, abs=3 * estimates.std() / TRIAL_COUNT**0.5)


def test_estimate_probability_interval_covers_true_value(trials):
    _, lows, highs = trials
    assert ((lows <= TRUE_PROBABILITY) & (highs >= TRUE_PROBABILITY)).mean() > 0.935


def test_estimate_probability_variance_depends_on_recall(trials, recall):
    estimates, _, _ = trials
    uniform_variance = TRUE_PROBABILITY * (1 - TRUE_PROBABILITY) / SAMPLE_SIZE
    assert uniform_variance / estimates.var() == pytest.approx(EXPECTED_VARIANCE_RATIOS[recall], rel=0.2)


@pytest.mark.parametrize("event_count", [0, 1, 12])
def test_estimate_probability_with_whole_pool_gives_mid_p_poisson_interval(event_count):
    estimate, low, high = 1000 * np.array(estimate_probability(np.ones(event_count), 1.0, 1000))
    mid_p_values = poisson.cdf(event_count, [low, high]) - poisson.pmf(event_count, [low, high]) / 2
    assert estimate == pytest.approx(event_count)
    assert mid_p_values == pytest.approx([0.975 if event_count else 0.5, 0.025])


@pytest.mark.parametrize(("seed", "sample_size"), list(enumerate((1, 3, 10, 19, 20, 50))))
def test_inclusion_probabilities_are_at_least_half_of_uniform(seed, sample_size):
    probabilities = compute_inclusion_probabilities(make_skewed_risks(seed), sample_size)
    expected_size = min(sample_size, 20)
    assert probabilities.sum() == pytest.approx(expected_size)
    assert probabilities.min() >= expected_size / 40


@pytest.mark.parametrize(("seed", "sample_size"), list(enumerate((1, 3, 10, 19, 20, 50))))
def test_sample_indices_follows_inclusion_probabilities(seed, sample_size):
    probabilities = compute_inclusion_probabilities(make_skewed_risks(seed), sample_size)
    rng = np.random.default_rng(seed)

    samples = [sample_indices(probabilities, rng) for _ in range(2000)]

    assert {len(set(sample)) for sample in samples} == {min(sample_size, 20)}
    assert np.bincount(np.concatenate(samples), minlength=20) / 2000 == pytest.approx(probabilities, abs=0.04)


@pytest.mark.parametrize(("pool_size", "sample_size"), [(1, 1), (10, 1), (10, 9), (10, 10), (10, 20), (103, 17)])
def test_adaptive_sampler_with_equal_risks_gives_equal_weights(pool_size, sample_size):
    sampler, expected_size = (
        AdaptiveSampler(pool_size, sample_size, np.random.default_rng(0)),
        min(sample_size, pool_size),
    )

    indices = np.concatenate([sampler.sample_round(np.ones(pool_size)) for _ in range(sampler.round_count)])

    assert len(set(indices)) == expected_size
    assert sampler.weights[indices] == pytest.approx(pool_size / expected_size)


def test_adaptive_sampler_chasing_clustered_events_is_unbiased_and_beats_uniform():
    rng, cluster_ids, counts = np.random.default_rng(0), np.arange(200) // 20, []
    is_event = (cluster_ids == 3) & (np.arange(200) % 2 == 0)
    for _ in range(600):
        sampler, risks = AdaptiveSampler(200, 50, rng), np.full(200, 1e-4)
        for _ in range(sampler.round_count):
            if (cluster_ids[sampler.sample_round(risks)] == 3).any():
                risks[cluster_ids == 3] = 0.5
        counts.append(sampler.weights @ is_event)

    uniform_variance = 200**2 * 0.05 * 0.95 / 50 * (1 - 50 / 200)
    assert np.mean(counts) == pytest.approx(10, abs=3 * np.std(counts) / 600**0.5)
    assert np.var(counts) < 0.7 * uniform_variance
