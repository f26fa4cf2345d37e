"""The tree estimator and its JSON file format."""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import AfterValidator, Discriminator, Field, Tag

from whynot.errors import FileFormatError
from whynot.estimation.crop_transformer.features import FEATURE_SET, CropFeatures
from whynot.estimation.protocol import Estimate, Observation
from whynot.estimation.tree.features import TREE_FEATURE_NAMES, compute_tree_features, extract_tree_features
from whynot.io import (
    FileKind,
    StrictModel,
    expand_user,
    read_json,
    suggest_key,
    validate_model,
    wrap_read_errors,
    write_output,
)
from whynot.mapping.grid import Floats
from whynot.mapping.subgoals import Subgoal

CONSTANT_TERM = "constant"
TERM_NAMES = (*TREE_FEATURE_NAMES, CONSTANT_TERM)
MAX_LEAF_COUNT = 256
_UNSEEN_DISTANCE_INDEX = TREE_FEATURE_NAMES.index("unseen_distance")
_OUTPUT_BOUNDS = np.array([(-12.0, 0.0, 0.0), (12.0, 7.0, 7.0)])

_FeatureRanges = dict[str, tuple[float, float]]  # By feature name: exclusive lower bound, inclusive upper bound.


def _make_name_validator(known_names: Sequence[str]) -> AfterValidator:
    def validate_name(name: str) -> str:
        if name not in known_names:
            raise FileFormatError(f"unknown feature{suggest_key(name, known_names)}")
        return name

    return AfterValidator(validate_name)


_FeatureName = Annotated[str, _make_name_validator(TREE_FEATURE_NAMES)]
Formula = dict[Annotated[str, _make_name_validator(TERM_NAMES)], Annotated[float, Field(ge=-1e6, le=1e6)]]


class Leaf(StrictModel):
    """Three sparse linear models over `build_design_matrix`, whose outputs go to `decode_outputs`."""

    p_success: Formula
    success_cost: Formula
    exploration_cost: Formula
    # For display only: each term's contribution is reported relative to these feature values.
    typical: dict[_FeatureName, float] = Field(default_factory=dict)

    @property
    def formulas(self) -> dict[str, Formula]:
        return {name: getattr(self, name) for name in Estimate._fields}


class Split(StrictModel):
    feature: _FeatureName
    threshold: float
    up_to: "Node"
    over: "Node"


def _get_node_tag(node: Any) -> str:
    is_split = isinstance(node, Split) or (isinstance(node, dict) and node.keys() & Split.model_fields.keys())
    return "split" if is_split else "leaf"


Node = Annotated[Annotated[Split, Tag("split")] | Annotated[Leaf, Tag("leaf")], Discriminator(_get_node_tag)]
Split.model_rebuild()


class _TreeFile(StrictModel):
    version: Literal[1, 2]
    merge_subgoals: bool = False  # Since version 2.
    training: dict[str, Any] = Field(default_factory=dict)  # Provenance.
    root: Node


class Rule(NamedTuple):
    """A leaf, with the conditions on the path to it."""

    number: int  # Counts the leaves from 1, in file order.
    ranges: _FeatureRanges
    leaf: Leaf


class TreeEstimator:
    """Implements `Estimator` and `FeatureEstimator`.

    Attributes:
        weights: The leaves' coefficients, shape (len(rules), 3, len(TERM_NAMES)).
    """

    feature_set = FEATURE_SET

    def __init__(
        self, root: Split | Leaf, training: dict[str, Any] | None = None, *, merge_subgoals: bool = False
    ) -> None:
        self.root, self.training, self.merge_subgoals = root, training or {}, merge_subgoals
        self.rules = [Rule(number, ranges, leaf) for number, (ranges, leaf) in enumerate(_iter_leaves(root, {}), 1)]
        self.weights = np.zeros((len(self.rules), len(Estimate._fields), len(TERM_NAMES)))
        for leaf_weights, rule in zip(self.weights, self.rules, strict=True):
            for row, formula in zip(leaf_weights, rule.leaf.formulas.values(), strict=True):
                row[[TERM_NAMES.index(term) for term in formula]] = list(formula.values())

    @classmethod
    def load(cls, path: Path | str) -> "TreeEstimator":
        with wrap_read_errors(path := expand_user(path), "tree"):
            if path.suffix == ".safetensors":
                raise FileFormatError("the file is a network; `whynot inspect tree` fits a tree to one")
            file = validate_model(_TreeFile, read_json(path))
        return cls(file.root, file.training, merge_subgoals=file.merge_subgoals)

    def save(self, path: Path | str) -> None:
        file = _TreeFile(version=2, merge_subgoals=self.merge_subgoals, training=self.training, root=self.root)
        write_output(expand_user(path), file.model_dump_json(indent=1).encode() + b"\n", FileKind.TREE)

    @cached_property
    def revision(self) -> str:
        """A hash of the rules, which does not depend on the file's formatting."""
        rules = [(rule.ranges, rule.leaf.formulas) for rule in self.rules]
        content = json.dumps({"merged": rules} if self.merge_subgoals else rules, sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()[:12]

    def with_leaves(self, leaves: Iterable[Leaf]) -> "TreeEstimator":
        """Return a tree with the same splits, and `leaves` in the order of `rules`."""
        remaining_leaves = iter(leaves)

        def rebuild(node: Split | Leaf) -> Split | Leaf:
            if isinstance(node, Leaf):
                return next(remaining_leaves)
            return node.model_copy(update={"up_to": rebuild(node.up_to), "over": rebuild(node.over)})

        return TreeEstimator(rebuild(self.root), self.training, merge_subgoals=self.merge_subgoals)

    def estimate(self, observation: Observation, subgoals: Sequence[Subgoal]) -> list[Estimate]:
        return [Estimate(*row) for row in self.predict(extract_tree_features(observation, subgoals)).tolist()]

    def estimate_from_features(self, features: CropFeatures) -> list[Estimate]:
        return [Estimate(*row) for row in self.predict(compute_tree_features(features)).tolist()]

    def predict(self, tree_features: NDArray[np.float32]) -> Floats:
        """Return the estimates, shape (subgoals, 3)."""
        weights = self.weights[self.find_leaf_indices(tree_features)]
        return decode_outputs(np.einsum("nkt,nt->nk", weights, build_design_matrix(tree_features)), tree_features)

    def find_leaf_indices(self, tree_features: NDArray[np.float32]) -> NDArray[np.int64]:
        """Return each subgoal's index into `rules`."""
        rows_by_leaf = [rows for node, rows in route_rows(self.root, tree_features) if isinstance(node, Leaf)]
        leaf_indices = np.empty(len(tree_features), np.int64)
        row_counts = [len(rows) for rows in rows_by_leaf]
        leaf_indices[np.concatenate(rows_by_leaf)] = np.repeat(np.arange(len(rows_by_leaf)), row_counts)
        return leaf_indices


def route_rows(
    root: Split | Leaf, tree_features: NDArray[np.float32]
) -> Iterator[tuple[Split | Leaf, NDArray[np.int64]]]:
    """Yield each node in preorder, with the indices of the rows that reach it."""
    stack = [(root, np.arange(len(tree_features)))]
    while stack:
        node, rows = stack.pop()
        yield node, rows
        if isinstance(node, Split):
            is_over = exceeds_threshold(tree_features[rows, TREE_FEATURE_NAMES.index(node.feature)], node.threshold)
            stack += [(node.over, rows[is_over]), (node.up_to, rows[~is_over])]


def exceeds_threshold(values: NDArray[np.float32], threshold: float) -> NDArray[np.bool_]:
    """Compare in float32, so that a feature value of 0.1 does not exceed a threshold of 0.1."""
    return values > np.float32(min(max(threshold, -1e38), 1e38))


def build_design_matrix(tree_features: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the inputs of the leaves' linear models, shape (subgoals, len(TERM_NAMES))."""
    return np.column_stack([symlog(tree_features), np.ones(len(tree_features), np.float32)])


def symlog(values: ArrayLike) -> NDArray[np.floating]:
    """Return sign(x) * log(1 + |x|), which keeps a long distance from dominating a linear model."""
    return np.sign(values) * np.log1p(np.abs(values))


def decode_outputs(outputs: Floats, tree_features: NDArray[np.float32]) -> Floats:
    """Convert the linear models' outputs to estimates, both of shape (subgoals, 3).

    The outputs are logit(p_success), log(1 + success_cost - unseen_distance) and log(1 + exploration_cost).
    """
    logits, log_excess_costs, log_exploration_costs = np.clip(outputs, *_OUTPUT_BOUNDS).T
    success_costs_m = tree_features[:, _UNSEEN_DISTANCE_INDEX] + np.expm1(log_excess_costs)
    return np.column_stack([1 / (1 + np.exp(-logits)), success_costs_m, np.expm1(log_exploration_costs)])


def encode_targets(estimates: Floats, tree_features: NDArray[np.float32]) -> Floats:
    """Invert `decode_outputs`, clipping to the range that a tree can represent."""
    p_success, success_costs_m, exploration_costs_m = estimates.T
    with np.errstate(divide="ignore"):
        logits = np.log(p_success) - np.log1p(-p_success)
    excess_costs_m = np.maximum(success_costs_m - tree_features[:, _UNSEEN_DISTANCE_INDEX], 0)
    return np.clip(np.column_stack([logits, np.log1p(excess_costs_m), np.log1p(exploration_costs_m)]), *_OUTPUT_BOUNDS)


def _iter_leaves(node: Split | Leaf, ranges: _FeatureRanges) -> Iterator[tuple[_FeatureRanges, Leaf]]:
    if isinstance(node, Leaf):
        yield ranges, node
        return
    low, high = ranges.get(node.feature, (-math.inf, math.inf))
    yield from _iter_leaves(node.up_to, ranges | {node.feature: (low, min(high, node.threshold))})
    yield from _iter_leaves(node.over, ranges | {node.feature: (max(low, node.threshold), high)})
