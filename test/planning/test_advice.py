import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.brute_force import enumerate_outcomes

from whynot.planning.advice import compute_posterior, filter_by_instructions
from whynot.planning.decision import Advice


def make_advice(subgoal_ids, odds, *, direct=False):
    return Advice(words="", decision=0, subgoals=subgoal_ids, odds=odds, direct=direct)


@given(st.integers(0, 10_000), st.integers(1, 6))
def test_compute_posterior_matches_bayes_rule_over_all_outcomes(seed, count):
    rng = np.random.default_rng(seed)
    p_success, total_costs_m = rng.uniform(0.01, 0.99, count), rng.uniform(5, 50, count)
    advice = [make_advice(np.flatnonzero(rng.random(count) < 0.4).tolist(), odds) for odds in (30, 0.1)]
    success_weights, total_weight = np.zeros(count), 0.0
    for success_mask, probability in enumerate_outcomes(p_success):
        best_index = np.where(success_mask, total_costs_m, np.inf).argmin() if success_mask.any() else None
        weight = probability * np.prod([entry.odds for entry in advice if best_index in entry.subgoals])
        success_weights += weight * success_mask
        total_weight += weight

    posterior = compute_posterior(p_success, total_costs_m, range(count), advice)

    assert posterior == pytest.approx(success_weights / total_weight)


def test_filter_by_instructions_conflict_prefers_latest():
    advice = [make_advice([1], 9, direct=True), make_advice([2, 3], 9, direct=True)]
    assert filter_by_instructions([1, 2, 3], advice) == [2, 3]


def test_filter_by_instructions_ignores_negation_that_excludes_all():
    advice = [make_advice([1], 0.1, direct=True), make_advice([2], 0.1, direct=True)]
    assert filter_by_instructions([1, 2], advice) == [1]


@pytest.mark.parametrize("advice", [make_advice([7], 9, direct=True), make_advice([1], 9)], ids=["absent", "indirect"])
def test_filter_by_instructions_inapplicable_advice_allows_all(advice):
    assert filter_by_instructions([1, 2], [advice]) == [1, 2]
