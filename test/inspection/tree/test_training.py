"""Tree distillation on synthetic samples, labeled by a known tree."""

import numpy as np
import pytest
from scipy.special import expit
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Navigator
from whynot.errors import ConfigError
from whynot.estimation.tree.estimator import Leaf, Split, TreeEstimator
from whynot.estimation.tree.features import TREE_FEATURE_NAMES
from whynot.inspection import (
    Scene,
    draw_episodes,
    feature_influence,
    fit_cart,
    fit_tree,
    play_tree,
    rules_behind,
    tree_fidelity,
)
from whynot.inspection.tree.induction import TrainingSet, add_feature_medians, grow_linear_tree
from whynot.inspection.tree.leaf_fitting import fit_leaves
from whynot.inspection.tree.samples import DistillationSample


def make_leaf(**p_success):
    return Leaf(p_success=p_success, success_cost={"constant": 1.0}, exploration_cost={"constant": 1.5})


REFERENCE_TREE = TreeEstimator(
    Split(
        feature="unseen_rank",
        threshold=2,
        up_to=make_leaf(constant=-1.0, frontier_length=1.5),
        over=make_leaf(constant=0.5, unseen_detour=-2.0),
    )
)


def make_samples(tree, count, seed):
    """Make decisions among 5 subgoals whose features are uniform integers from 0 to 5."""
    rng, samples = np.random.default_rng(seed), []
    for _ in range(count):
        features = rng.integers(6, size=(5, len(TREE_FEATURE_NAMES))).astype(np.float32)
        positions = rng.uniform(0, 10, (5, 2))
        distances_m = np.linalg.norm(positions[:, None] - positions, axis=-1).astype(np.float32)
        samples.append(DistillationSample(features, tree.predict(features), distances_m, np.zeros(5)))
    return samples


@pytest.fixture(scope="module")
def samples():
    return make_samples(REFERENCE_TREE, 150, 0)


@pytest.fixture(scope="module")
def fitted_tree(samples):
    return fit_tree(samples, leaves=2, terms=1)


@pytest.fixture(scope="module")
def tree_with_medians(samples):
    return add_feature_medians(REFERENCE_TREE, TrainingSet.from_samples(samples))


@pytest.fixture(scope="module")
def corridor_scene():
    navigator = Navigator(estimator=REFERENCE_TREE)
    return Scene.of(navigator, navigator.decide(grid_from_ascii(CORRIDOR), CORRIDOR_POSE, (4.5, 8.0)))


def test_fit_tree_recovers_reference_tree(fitted_tree):
    assert (fitted_tree.root.feature, fitted_tree.root.threshold) == ("unseen_rank", 2)
    assert fitted_tree.weights == pytest.approx(REFERENCE_TREE.weights, abs=0.1)


def test_fit_tree_beats_cart_of_same_size(samples, fitted_tree):
    cart = fit_cart(samples, leaves=2)
    fidelity, cart_fidelity = tree_fidelity([fitted_tree, cart], make_samples(REFERENCE_TREE, 100, 1))
    assert len(cart.rules) == 2
    assert fidelity.agreement > 0.95 > cart_fidelity.agreement
    assert fidelity.q_error_m < 0.1 < cart_fidelity.q_error_m


def test_fit_tree_with_constant_labels_has_one_leaf():
    assert len(fit_tree(make_samples(TreeEstimator(make_leaf(constant=-1.0)), 60, 0)).rules) == 1


@pytest.mark.parametrize(("name", "value"), [("leaves", 0), ("terms", -1)])
def test_fit_tree_with_invalid_size_raises(samples, name, value):
    with pytest.raises(ConfigError, match=f"^{name}"):
        fit_tree(samples, **{name: value})


def test_fit_leaves_reduces_regret(samples):
    (rule,) = grow_linear_tree(TrainingSet.from_samples(samples), max_leaves=1, max_terms=3).rules
    perturbed_tree = TreeEstimator(make_leaf(**{term: weight / 3 for term, weight in rule.leaf.p_success.items()}))
    before, after = tree_fidelity([perturbed_tree, fit_leaves(perturbed_tree, samples, epochs=10)], samples)
    assert after.regret_m < 0.9 * before.regret_m


def test_play_tree_fits_samples_from_each_round():
    episodes, collected_samples = list(draw_episodes(generator="maze", count=2, seed=1)), []
    trees = list(play_tree(episodes, "geometric", collected_samples, leaves=4))
    assert len(trees) == 2
    assert tree_fidelity(trees[-1:], collected_samples)[0].p_success_error < 0.03


def test_tree_fidelity_ignores_decisions_with_one_subgoal(samples):
    features, estimates, *_ = samples[0]
    single_subgoal = DistillationSample(features[:1], estimates[:1], np.zeros((1, 1), np.float32), np.zeros(1))
    assert tree_fidelity([REFERENCE_TREE], [*samples, single_subgoal]) == [(len(samples), 1, 1, 0, 0, 0, 0, 0)]


def test_tree_fidelity_applies_switch_cost_to_one_agreement_only(samples):
    opposite_tree = TreeEstimator(make_leaf(constant=1.0, frontier_length=-2.0))
    switch_costs_m = np.array([0.0, *[1000.0] * 4])

    (fidelity,) = tree_fidelity([opposite_tree], [sample._replace(switch_costs_m=switch_costs_m) for sample in samples])

    assert fidelity.agreement < 0.6
    assert fidelity.agreement_with_switch_cost == 1
    assert fidelity.regret_m > 0


def test_feature_influence_follows_published_formula():
    # Both features are 0 to 5, so each split is even, and the variance falls by a quarter of the squared step.
    inner = Split(feature="trip_rank", threshold=2, up_to=make_leaf(constant=6.0), over=make_leaf(constant=8.0))
    tree = TreeEstimator(Split(feature="unseen_rank", threshold=2, up_to=make_leaf(constant=11.0), over=inner))

    first, second = feature_influence(tree, make_samples(tree, 600, 2))

    assert (first.feature, second.feature) == ("unseen_rank", "trip_rank")
    # The root's weights are in the ratio 4 to 1, and the inner node has only one weight.
    assert first.splits / second.splits == pytest.approx((1 + 16 / 17) * 4 / (2 * 1), rel=0.1)


def test_add_feature_medians_keeps_revision(tree_with_medians):
    assert tree_with_medians.rules[0].leaf.typical["frontier_length"] in (2, 3)
    assert tree_with_medians.revision == REFERENCE_TREE.revision


def test_rules_behind_reproduces_expected_costs(tree_with_medians, corridor_scene):
    traces, decision = rules_behind(tree_with_medians, corridor_scene), corridor_scene.decision
    assert traces[0].subgoal == decision.order[0]
    assert {trace.subgoal: trace.expected_cost for trace in traces} == pytest.approx(decision.cost_if_first)


def test_rules_behind_terms_sum_to_log_odds(tree_with_medians, corridor_scene):
    for trace in rules_behind(tree_with_medians, corridor_scene):
        log_odds = sum(term.contribution for term in trace.formulas["p_success"])
        assert expit(log_odds) == pytest.approx(trace.estimate.p_success)


def test_rules_behind_lists_conditions(tree_with_medians, corridor_scene):
    for trace in rules_behind(tree_with_medians, corridor_scene):
        assert [(condition.feature, condition.range) for condition in trace.conditions] == [("unseen_rank", "up to 2")]
