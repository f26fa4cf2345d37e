"""Trains a Linear Model U-Tree (Liu et al., ECML PKDD 2018): offline, by active play (on-policy), or both."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from whynot.errors import ConfigError
from whynot.estimation.loading import load_estimator
from whynot.estimation.protocol import Estimator
from whynot.estimation.tree.estimator import MAX_LEAF_COUNT, TreeEstimator
from whynot.inspection.tree.induction import TrainingSet, add_feature_medians, grow_cart, grow_linear_tree
from whynot.inspection.tree.leaf_fitting import fit_leaves
from whynot.inspection.tree.samples import DistillationSample, collect_episode_samples
from whynot.simulation.episodes import Episode
from whynot.simulation.robot import LASER_ONLY_CONFIG, RobotConfig

MAX_PLAY_ROUNDS = 4
_DEFAULT_LEAF_COUNT = 16
_DEFAULT_TERM_COUNT = 16
_EPOCH_COUNT = 4


def fit_tree(
    cases: Sequence[DistillationSample],
    *,
    leaves: int = _DEFAULT_LEAF_COUNT,
    terms: int = _DEFAULT_TERM_COUNT,
    start: TreeEstimator | None = None,
) -> TreeEstimator:
    """Fit a tree offline (Liu et al.'s experience training).

    Args:
        leaves: The maximum number of leaves.
        terms: The maximum number of features in a leaf's p_success formula. Each cost gets half as many.
        start: A tree whose splits are kept.
    """
    _validate_tree_size(leaves, terms)
    training_set = TrainingSet.from_samples(cases)
    tree = grow_linear_tree(training_set, leaves, terms, start)
    tree.merge_subgoals = any(sample.is_merged for sample in cases)
    return add_feature_medians(fit_leaves(tree, cases, epochs=_EPOCH_COUNT), training_set)


def fit_cart(cases: Sequence[DistillationSample], *, leaves: int = _DEFAULT_LEAF_COUNT) -> TreeEstimator:
    """Fit scikit-learn's regression tree with at most `leaves` leaves, and convert it to an estimator."""
    _validate_tree_size(leaves, 0)
    tree = grow_cart(TrainingSet.from_samples(cases), leaves)
    tree.merge_subgoals = any(sample.is_merged for sample in cases)
    return tree


def play_tree(
    episodes: Sequence[Episode],
    estimator: Estimator | str | Path = "default",
    cases: list[DistillationSample] | None = None,
    *,
    leaves: int = _DEFAULT_LEAF_COUNT,
    terms: int = _DEFAULT_TERM_COUNT,
    rig: RobotConfig = LASER_ONLY_CONFIG,
) -> Iterator[TreeEstimator]:
    """Train by active play: the tree drives, `estimator` labels its decisions, and the tree grows after each round.

    Args:
        cases: Initial samples, to which the new ones are appended. While it is empty, `estimator` drives.

    Yields:
        The tree after each round of episodes.
    """
    _validate_tree_size(leaves, terms)
    reference, samples = load_estimator(estimator), [] if cases is None else cases
    rounds = np.array_split(np.arange(len(episodes)), max(1, min(MAX_PLAY_ROUNDS, len(episodes))))
    tree = fit_tree(samples, leaves=leaves, terms=terms) if samples else None
    for round_number, episode_indices in enumerate(rounds, 1):
        for index in episode_indices.tolist():
            samples += collect_episode_samples(reference, tree or reference, episodes[index], rig)
        if samples or round_number == len(rounds):
            tree = fit_tree(samples, leaves=max(1, leaves * round_number // len(rounds)), terms=terms, start=tree)
            yield tree


def _validate_tree_size(leaves: int, terms: int) -> None:
    if not 1 <= leaves <= MAX_LEAF_COUNT:
        raise ConfigError(f"leaves must be from 1 to {MAX_LEAF_COUNT}, got {leaves}")
    if terms < 0:
        raise ConfigError(f"terms must be at least 0, got {terms}")
