"""Tree induction: a Linear Model U-Tree, or scikit-learn's CART as a baseline."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array
from scipy.special import expit

from whynot.errors import InvalidInputError
from whynot.estimation.protocol import Estimate
from whynot.estimation.tree.estimator import (
    CONSTANT_TERM,
    TERM_NAMES,
    Leaf,
    Split,
    TreeEstimator,
    build_design_matrix,
    encode_targets,
    exceeds_threshold,
)
from whynot.estimation.tree.features import TREE_FEATURE_NAMES
from whynot.inspection.tree.samples import DistillationSample
from whynot.mapping.grid import Floats
from whynot.planning.ordering import Indices

_MAX_ROW_COUNT = 40_000  # For choosing splits.
_MIN_ROWS_PER_LEAF = 40
_MIN_ROWS_PER_TERM = 12  # In a leaf, for each term of its p_success formula.
_QUANTILE_BIN_COUNT = 12  # A feature is split only at the edges of these bins.
_SHORTLIST_SIZE = 6  # Splits of a leaf that are evaluated exactly, with term selection on both sides.
_RIDGE_PENALTY = 1e-3


class TrainingSet(NamedTuple):
    """The subgoals of many decisions, one per row.

    Attributes:
        targets: Shape (rows, 3): the leaf outputs that decode to the reference's estimates.
    """

    features: NDArray[np.float32]
    design_matrix: NDArray[np.float32]
    targets: Floats

    @classmethod
    def from_samples(cls, samples: Sequence[DistillationSample]) -> "TrainingSet":
        if not samples:
            raise InvalidInputError("fitting a tree needs at least 1 decision with subgoals, got 0")
        features = np.concatenate([sample.features for sample in samples])
        estimates = np.concatenate([sample.estimates for sample in samples])
        return cls(features, build_design_matrix(features), encode_targets(estimates, features))

    def select_rows(self, rows: Indices | NDArray[np.bool_]) -> "TrainingSet":
        return TrainingSet(self.features[rows], self.design_matrix[rows], self.targets[rows])

    @property
    def sample_weights(self) -> Floats:
        """Higher for likelier subgoals: a tree chooses better if it spends its few parameters on them."""
        return np.sqrt(expit(self.targets[:, 0]) + 0.003)

    def downsample(self, weights: Floats | None = None) -> "TrainingSet":
        """Keep about `_MAX_ROW_COUNT` rows at most, each with a probability proportional to its weight."""
        row_count = len(self.targets)
        if row_count <= _MAX_ROW_COUNT:
            return self
        fractions = 1 / row_count if weights is None else weights / weights.sum()
        return self.select_rows(np.random.default_rng(0).random(row_count) < _MAX_ROW_COUNT * fractions)


def grow_linear_tree(
    training_set: TrainingSet, max_leaves: int, max_terms: int, initial_tree: TreeEstimator | None = None
) -> TreeEstimator:
    """Grow a tree best-first: repeatedly split the leaf whose squared error falls most.

    The splits of `initial_tree` are kept, and its leaves are refitted.
    """
    training_set = training_set.downsample(training_set.sample_weights)
    root = _GrowingNode(training_set, max_terms, initial_tree.root if initial_tree else None)
    while len(leaves := root.list_leaves()) < max_leaves:
        best_leaf = max(leaves, key=lambda leaf: leaf.split_gain)
        if best_leaf.split_gain <= 1e-6 * len(training_set.targets):
            break
        best_leaf.split = best_leaf.best_split
    return TreeEstimator(root.to_tree_node())


def grow_cart(training_set: TrainingSet, max_leaves: int) -> TreeEstimator:
    """Fit scikit-learn's regression tree to the same features and targets. Each leaf holds three constants."""
    from sklearn.tree import DecisionTreeRegressor

    subset = training_set.downsample()
    regressor = DecisionTreeRegressor(
        max_leaf_nodes=max(max_leaves, 2), min_samples_leaf=_MIN_ROWS_PER_LEAF, random_state=0
    )
    cart = regressor.fit(subset.features, subset.targets, subset.sample_weights).tree_

    def convert_node(index: int) -> Split | Leaf:
        if cart.children_left[index] < 0 or max_leaves == 1:
            return make_leaf(np.outer(cart.value[index], np.array(TERM_NAMES) == CONSTANT_TERM))
        return Split(
            feature=TREE_FEATURE_NAMES[cart.feature[index]],
            threshold=cart.threshold[index],
            up_to=convert_node(cart.children_left[index]),
            over=convert_node(cart.children_right[index]),
        )

    return TreeEstimator(convert_node(0))


def add_feature_medians(tree: TreeEstimator, training_set: TrainingSet) -> TreeEstimator:
    """Return a copy in which each leaf's `typical` holds the medians of the features in its formulas."""
    leaf_indices, leaves = tree.find_leaf_indices(training_set.features), []
    for index, (rule, weights) in enumerate(zip(tree.rules, tree.weights, strict=True)):
        leaf_features = training_set.features[leaf_indices == index]
        medians = {
            TREE_FEATURE_NAMES[column]: float(f"{np.median(leaf_features[:, column]):.3g}")
            for column in np.flatnonzero(weights[:, :-1].any(0))
        }
        leaves.append(rule.leaf.model_copy(update={"typical": medians}))
    return tree.with_leaves(leaves)


def make_leaf(weights: Floats) -> Leaf:
    """Make a leaf from weights of shape (3, len(TERM_NAMES)), rounded for readability."""
    formulas = [
        {TERM_NAMES[column]: round(float(row[column]), 3) for column in [-1, *np.flatnonzero(row[:-1])]}
        for row in weights
    ]
    return Leaf.model_validate(dict(zip(Estimate._fields, formulas, strict=True)))


def fit_sparse_linear_model(training_set: TrainingSet, max_terms: int) -> tuple[Floats, float]:
    """Fit each target by ridge regression with greedy forward selection of features.

    Args:
        max_terms: The maximum number of features for p_success. Each cost gets half as many.

    Returns:
        Weights of shape (3, len(TERM_NAMES)), and the residual sum of squares.
    """
    columns = np.column_stack([training_set.design_matrix[:, :-1], training_set.targets])
    means, row_count, feature_count = columns.mean(0), len(columns), len(TREE_FEATURE_NAMES)
    centered = (columns - means).astype(np.float32)
    covariance = (centered.T @ centered).astype(np.float64) / row_count
    covariance[np.diag_indices(feature_count)] += _RIDGE_PENALTY
    weights, squared_error = np.zeros((len(Estimate._fields), len(TERM_NAMES))), 0.0
    for output, term_limit in enumerate((max_terms, max_terms // 2, max_terms // 2)):
        residual, selected, target = covariance.copy(), list[int](), feature_count + output
        for _ in range(min(term_limit, row_count // 10)):
            gains = residual[target, :feature_count] ** 2 / np.maximum(residual.diagonal()[:feature_count], 1e-9)
            if gains.max() < 1e-6:
                break
            selected.append(best := int(gains.argmax()))
            residual -= np.outer(residual[best], residual[best] / residual[best, best])
        coefficients = np.linalg.solve(covariance[np.ix_(selected, selected)], covariance[selected, target])
        weights[output, [*selected, -1]] = *coefficients, means[target] - coefficients @ means[selected]
        squared_error += row_count * residual[target, target]
    return weights, squared_error


class _FittedSplit(NamedTuple):
    feature: str
    threshold: float
    left: "_GrowingNode"
    right: "_GrowingNode"

    @property
    def squared_error(self) -> float:
        return self.left.squared_error + self.right.squared_error


class _GrowingNode:
    """A mutable node, with its training rows and the linear model fitted to them. It copies `template`'s splits."""

    def __init__(self, training_set: TrainingSet, max_terms: int, template: Split | Leaf | None = None) -> None:
        self._training_set, self._max_terms = training_set, max_terms
        self._weights, self.squared_error = fit_sparse_linear_model(training_set, max_terms)
        self.split: _FittedSplit | None = None
        if isinstance(template, Split):
            self.split = self._fit_split(template.feature, template.threshold, template.up_to, template.over)

    def list_leaves(self) -> list["_GrowingNode"]:
        return [*self.split.left.list_leaves(), *self.split.right.list_leaves()] if self.split else [self]

    def to_tree_node(self) -> Split | Leaf:
        if not self.split:
            return make_leaf(self._weights)
        feature, threshold, left, right = self.split
        return Split(feature=feature, threshold=threshold, up_to=left.to_tree_node(), over=right.to_tree_node())

    @cached_property
    def best_split(self) -> _FittedSplit | None:
        splits = (self._fit_split(*candidate) for candidate in _shortlist_splits(self._training_set, self._weights))
        return min(filter(None, splits), key=lambda split: split.squared_error, default=None)

    @property
    def split_gain(self) -> float:
        return self.squared_error - self.best_split.squared_error if self.best_split else 0.0

    def _fit_split(
        self,
        feature: str,
        threshold: float,
        left_template: Split | Leaf | None = None,
        right_template: Split | Leaf | None = None,
    ) -> _FittedSplit | None:
        """Return None if either side would be empty."""
        right_mask = exceeds_threshold(self._training_set.features[:, TREE_FEATURE_NAMES.index(feature)], threshold)
        if right_mask.all() or not right_mask.any():
            return None
        left = _GrowingNode(self._training_set.select_rows(~right_mask), self._max_terms, left_template)
        right = _GrowingNode(self._training_set.select_rows(right_mask), self._max_terms, right_template)
        return _FittedSplit(feature, threshold, left, right)


def _shortlist_splits(training_set: TrainingSet, weights: Floats) -> list[tuple[str, float]]:
    """Return the (feature, threshold) pairs that reduce the error most if each side refits only the existing terms."""
    features, design_matrix, targets = training_set
    (row_count, feature_count), bin_count = features.shape, _QUANTILE_BIN_COUNT
    levels = np.arange(1, bin_count) / bin_count
    quantiles = np.quantile(features[:: 1 + row_count // 2000], levels, axis=0, method="lower")
    thresholds = np.array([[float(f"{value:.2g}") for value in row] for row in quantiles])  # Rounded for readability.
    bins = np.arange(feature_count) * bin_count + sum(features > row for row in thresholds.astype(np.float32))
    bin_membership = csc_array(
        (np.ones(bins.size), bins.ravel(), np.arange(row_count + 1) * feature_count),
        (feature_count * bin_count, row_count),
    )

    def sum_by_side(values: NDArray[np.floating]) -> Floats:
        """Sum `values` up to and over each threshold, giving shape (2, features, thresholds, ...)."""
        bin_sums = bin_membership @ values.reshape(row_count, -1)
        cumulative = bin_sums.reshape(feature_count, bin_count, *values.shape[1:]).cumsum(1)
        return np.stack([cumulative[:, :-1], cumulative[:, -1:] - cumulative[:, :-1]])

    gains = np.zeros((feature_count, bin_count - 1))
    for output_weights, output_targets in zip(weights, targets.T, strict=True):
        terms = design_matrix[:, [*np.flatnonzero(output_weights[:-1]), -1]].astype(np.float64)
        moments = sum_by_side(terms * (output_targets - design_matrix @ output_weights)[:, None])
        gram = sum_by_side(terms[:, :, None] * terms[:, None])
        gram += _RIDGE_PENALTY * (1 + gram[..., -1:, -1:]) * np.eye(terms.shape[1])
        gains += (moments * np.linalg.solve(gram, moments[..., None])[..., 0]).sum((0, -1))
    min_side_rows = max(_MIN_ROWS_PER_LEAF, _MIN_ROWS_PER_TERM * int(np.count_nonzero(weights[0, :-1])))
    gains[sum_by_side(np.ones(row_count)).min(0) < min_side_rows] = 0
    return [
        (TREE_FEATURE_NAMES[column], float(thresholds[gains[column].argmax(), column]))
        for column in np.argsort(-gains.max(1))[:_SHORTLIST_SIZE]
        if gains[column].max() > 0
    ]
