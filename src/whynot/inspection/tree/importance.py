"""Feature importance in a tree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whynot.estimation.tree.estimator import Split, TreeEstimator, exceeds_threshold, route_rows
from whynot.estimation.tree.features import TREE_FEATURE_NAMES
from whynot.inspection.tree.induction import TrainingSet, fit_sparse_linear_model
from whynot.inspection.tree.samples import DistillationSample

_SPLIT_NODE_TERM_COUNT = 8  # In the linear model that is fitted to an internal node.


class FeatureImportance(NamedTuple):
    """Two measures of importance, each normalized to sum to 1 over all features.

    Attributes:
        splits: Liu et al.'s feature influence. Each node that splits on the feature adds its variance reduction,
            times 1 + the feature's fraction of the node's squared weights.
        formulas: How far the feature moves the log-odds of success within leaves.
    """

    feature: str
    splits: float
    formulas: float


def feature_influence(tree: TreeEstimator, cases: Sequence[DistillationSample]) -> list[FeatureImportance]:
    """Compute the importance of each feature that `tree` uses, and return the most important first."""
    training_set, feature_count = TrainingSet.from_samples(cases).downsample(), len(TREE_FEATURE_NAMES)
    split_totals, formula_totals, leaf_weights = np.zeros(feature_count), np.zeros(feature_count), iter(tree.weights)
    for node, rows in route_rows(tree.root, training_set.features):
        subset = training_set.select_rows(rows)
        term_stds = subset.design_matrix[:, :-1].std(0) if len(rows) else np.zeros(feature_count)
        if not isinstance(node, Split):
            formula_totals += len(rows) * np.abs(next(leaf_weights)[0, :-1]) * term_stds
        elif len(rows):
            column = TREE_FEATURE_NAMES.index(node.feature)
            right_mask = exceeds_threshold(subset.features[:, column], node.threshold)
            child_variance = sum(
                mask.mean() * subset.targets[mask].var(0).sum() for mask in (right_mask, ~right_mask) if mask.any()
            )
            node_weights, _ = fit_sparse_linear_model(subset, _SPLIT_NODE_TERM_COUNT)
            squared_weights = ((node_weights[:, :-1] * term_stds) ** 2).sum(0)
            weight_fraction = squared_weights[column] / (squared_weights.sum() or 1)
            split_totals[column] += (1 + weight_fraction) * (subset.targets.var(0).sum() - child_variance)
    fractions = np.column_stack([totals / (totals.sum() or 1) for totals in (split_totals, formula_totals)])
    importances = [
        FeatureImportance(name, *row)
        for name, row in zip(TREE_FEATURE_NAMES, fractions.tolist(), strict=True)
        if any(row)
    ]
    return sorted(importances, key=lambda importance: -importance.splits - importance.formulas)
