"""Plots a tree's rules and its feature importances."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from whynot.estimation.tree.estimator import Leaf, Split, TreeEstimator, build_design_matrix
from whynot.estimation.tree.features import FEATURE_DESCRIPTIONS, TREE_FEATURE_NAMES
from whynot.inspection.tree.importance import FeatureImportance
from whynot.inspection.tree.samples import DistillationSample
from whynot.visualization.plots.figures import BLUE, ORANGE, save_figure

_LINE_HEIGHT_IN = 0.165
_MAX_FEATURE_COUNT = 12
_MAX_TERMS_PER_LEAF = 3


def save_tree_plot(
    path: Path,
    tree: TreeEstimator,
    samples: Sequence[DistillationSample],
    importances: Sequence[FeatureImportance],
    title: str,
) -> None:
    """Plot the largest `importances` above an outline of `tree`, with each leaf's statistics over `samples`."""
    importances = importances[:_MAX_FEATURE_COUNT]
    heights_in = 0.9 + 0.27 * len(importances), _LINE_HEIGHT_IN * (2 * len(tree.rules) + 2)
    figure = Figure((12, sum(heights_in) + 0.5), dpi=100, layout="constrained")
    rows = figure.add_gridspec(2, height_ratios=heights_in)
    top, bottom = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    _draw_importances(top.add_subplot(), importances)
    _draw_outline(bottom.add_subplot(), tree, np.concatenate([sample.features for sample in samples]))
    figure.suptitle(title, parse_math=False)
    save_figure(figure, path)


def _draw_importances(axes: Axes, importances: Sequence[FeatureImportance]) -> None:
    rows = np.arange(len(importances))
    split_fractions = [importance.splits for importance in importances]
    formula_fractions = [importance.formulas for importance in importances]
    axes.barh(rows - 0.2, split_fractions, 0.4, color=BLUE, label="in the splits")
    axes.barh(rows + 0.2, formula_fractions, 0.4, color=ORANGE, label="in the leaves' formulas")
    axes.set_yticks(rows, [f"{FEATURE_DESCRIPTIONS[name]}  ({name})" for name, *_ in importances], fontsize=8.5)
    axes.set_title("Share of the influence", fontsize=10)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.xaxis.set_major_locator(MaxNLocator(steps=(1, 2, 5, 10)))
    axes.invert_yaxis()
    axes.legend(fontsize=8.5, loc="lower right")


def _draw_outline(axes: Axes, tree: TreeEstimator, features: np.ndarray) -> None:
    """Draw one line for each branch, indented by depth. A leaf's line continues with its statistics."""
    row_leaf_indices, p_success = tree.find_leaf_indices(features), tree.predict(features)[:, 0]
    design_matrix = build_design_matrix(features)
    line_counter, leaf_counter = count(1), count()
    indent = 0.16 / max(10, *(len(rule.ranges) for rule in tree.rules))

    def draw_text(x: float, line: float, text: str, **style: object) -> None:
        axes.text(x, line, text, {"fontsize": 8.5, "va": "center", **style})

    def draw_node(node: Split | Leaf, depth: int, line: int) -> None:
        if not isinstance(node, Split):
            draw_leaf(next(leaf_counter), line)
            return
        for operator, child in ("≤", node.up_to), (">", node.over):
            child_line, x = next(line_counter), indent * depth
            axes.plot([x, x, x + 0.6 * indent], [line + 0.45, child_line, child_line], color="grey", linewidth=0.7)
            draw_text(x + 0.75 * indent, child_line, f"{node.feature} {operator} {node.threshold:.3g}")
            draw_node(child, depth + 1, child_line)

    def draw_leaf(leaf_index: int, line: int) -> None:
        axes.axhspan(line - 0.45, line + 0.45, color="#eef1f4", linewidth=0, zorder=0)
        draw_text(0.385, line, str(leaf_index + 1), ha="right", weight="bold")
        if not (row_mask := row_leaf_indices == leaf_index).any():
            return
        mean_p_success, weights = float(p_success[row_mask].mean()), tree.weights[leaf_index, 0, :-1]
        draw_text(0.44, line, f"{row_mask.mean():.1%}", ha="right")
        axes.barh(line, 0.06 * mean_p_success, 0.7, left=0.49, color=colormaps["viridis"](mean_p_success))
        draw_text(0.485, line, f"{mean_p_success:.0%}", ha="right")
        effect_sizes = np.abs(weights) * design_matrix[row_mask, :-1].std(0)
        labels = [
            ("↑" if weights[column] > 0 else "↓") + TREE_FEATURE_NAMES[column]
            for column in np.argsort(-effect_sizes)[:_MAX_TERMS_PER_LEAF]
            if weights[column]
        ]
        draw_text(0.565, line, "   ".join(labels), fontsize=7.5)

    draw_node(tree.root, 0, 0 if isinstance(tree.root, Split) else next(line_counter))
    draw_text(0, 0, "If", weight="bold")
    draw_text(0.385, 0, "Rule", ha="right", weight="bold")
    draw_text(0.44, 0, "Share", ha="right", weight="bold")
    draw_text(0.455, 0, "Mean p_success", weight="bold")
    draw_text(0.565, 0, "which rises (↑) or falls (↓) most with", weight="bold")
    axes.set(xlim=(-0.005, 1), ylim=(next(line_counter), -1))
    axes.set_axis_off()
