"""Plots of one decision's saliency maps and Shapley values."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import PercentFormatter

from whynot.inspection.saliency.attribution import Attribution
from whynot.visualization import heatmaps
from whynot.visualization.plots.figures import GREEN, ORANGE, draw_grid_image, draw_map, save_figure

if TYPE_CHECKING:
    from whynot.inspection.shapley_values import ShapleyResult

_LABELS_BY_BEARING_DEG = {180: "behind", 90: "left", 0: "ahead", -90: "right", -180: "behind"}
_TARGET_COLOR = ORANGE
_ROBOT_COLOR = "#1b2430"
_UNKNOWN_COLOR = "#e1e4e8"
_MIN_VISIBLE_HEAT_FRACTION = 0.25  # The map's limits include every patch with this fraction of the peak.


def save_attribution_plot(path: Path, attributions: Sequence[Attribution], *, include_panorama: bool) -> None:
    """Plot one row for each of `attributions`, which must have the same target.

    Args:
        include_panorama: Draw the camera image under its heatmap. It may show bystanders.
    """
    first = attributions[0]
    if first.patches.view:
        width_in, row_height_in = 12, 3.6 if len(attributions) == 1 else 2.9
    else:
        width_in, row_height_in = 8, 5.5
    figure = Figure((width_in, 0.8 + row_height_in * len(attributions)), dpi=100, layout="constrained")
    title = f"Decision {first.scene.decision.id}, estimator {first.scene.revision}. {first.text}"
    figure.suptitle(textwrap.fill(title, 11 * width_in), size=11, parse_math=False)
    for row, attribution in zip(figure.subfigures(len(attributions), squeeze=False).flat, attributions, strict=True):
        _draw_attribution(row, attribution, include_panorama=include_panorama)
    save_figure(figure, path)


def save_shapley_plot(path: Path, result: "ShapleyResult") -> None:
    """Plot the largest contributions as horizontal bars."""
    labels, values_m = zip(*result.largest(), strict=True)
    figure = Figure((9, 1.3 + 0.32 * len(labels)), dpi=100, layout="constrained")
    axes = figure.add_subplot()
    colors = [np.divide(heatmaps.POSITIVE_RGB if value_m > 0 else heatmaps.NEGATIVE_RGB, 255) for value_m in values_m]
    axes.bar_label(axes.barh(labels, values_m, color=colors), fmt="%+.1f", padding=3)
    axes.axvline(0, color="grey", linewidth=1)
    axes.set(xlabel=f"metres in favour of Subgoal {result.chosen_id}, against Subgoal {result.alternative_id}")
    axes.use_sticky_edges = False
    axes.margins(x=0.15, y=0.02)
    axes.invert_yaxis()
    figure.suptitle(f"Decision {result.decision_id}. {result.text}", size=11)
    save_figure(figure, path)


def _draw_attribution(row: SubFigure, attribution: Attribution, *, include_panorama: bool) -> None:
    fidelity_text = "" if attribution.fidelity is None else f" (fidelity {attribution.fidelity:.2f})"
    title = f"{attribution.method}{fidelity_text}, for {attribution.subject}. {heatmaps.format_legend(attribution)}"
    row.suptitle(title, size=10, weight="bold")
    if attribution.patches.view:
        panorama_axes, map_axes = row.subplots(1, 2, width_ratios=(8, 5))
        _draw_panorama_heatmap(panorama_axes, attribution, include_panorama=include_panorama)
        _draw_map_heatmap(map_axes, attribution)
    else:
        _draw_map_heatmap(row.subplots(), attribution)
    _draw_colorbar(row, attribution)


def _draw_colorbar(row: SubFigure, attribution: Attribution) -> None:
    min_value = -1 if attribution.signed else 0
    colormap = ListedColormap(heatmaps.colorize_heatmap(np.linspace(min_value, 1, 201)) / 255)
    mappable, ticks = ScalarMappable(Normalize(min_value, 1), colormap), np.arange(min_value, 1.5, 0.5)
    colorbar = row.colorbar(
        mappable, ax=row.axes, ticks=ticks, format=PercentFormatter(1), shrink=0.8, aspect=30, pad=0.01
    )
    colorbar.set_label("share of the strongest heat", size=8)
    colorbar.ax.tick_params(labelsize=8)


def _draw_panorama_heatmap(axes: Axes, attribution: Attribution, *, include_panorama: bool) -> None:
    axes.imshow(heatmaps.render_panorama_heatmap(attribution, show_image=include_panorama), extent=(180, -180, -45, 45))
    axes.set_xticks(list(_LABELS_BY_BEARING_DEG), list(_LABELS_BY_BEARING_DEG.values()))
    axes.set(yticks=[], xlabel=None if include_panorama else "The picture is left out unless it is asked for.")
    bearing_deg = 180 - 360 * attribution.subgoal_column_fraction
    axes.plot((bearing_deg, bearing_deg), (38, 12), color=_TARGET_COLOR)
    _draw_subgoal_label(axes, (bearing_deg, 38), attribution.target.subgoal, is_target=True)


def _draw_map_heatmap(axes: Axes, attribution: Attribution) -> None:
    planning_map, decision = attribution.scene.observation.terrain, attribution.scene.decision
    grid, target_id, magnitudes = planning_map.grid, attribution.target.subgoal, np.abs(attribution.map_heat)
    if magnitudes.any():
        salient_patches = np.argwhere(magnitudes >= _MIN_VISIBLE_HEAT_FRACTION * magnitudes.max())
        points = grid.cells_to_world((salient_patches + 0.5) * attribution.patches.map_patch_size_cells)
    else:
        points = np.array(list(decision.positions.values()))
    overlay = heatmaps.colorize_heatmap(attribution.map_heat)
    draw_grid_image(axes, overlay, grid.origin, attribution.map_patch_size_m, zorder=1)
    draw_map(axes, grid, [*points, planning_map.pose[:2], decision.positions[target_id]])
    axes.set(facecolor=_UNKNOWN_COLOR)
    lower_corner, upper_corner = np.transpose([axes.get_xlim(), axes.get_ylim()])
    for subgoal_id in {*decision.order, target_id}:
        position = decision.positions[subgoal_id]
        if ((lower_corner < position) & (position < upper_corner)).all():
            _draw_subgoal_label(axes, position, subgoal_id, is_target=subgoal_id == target_id)
    axes.plot(*planning_map.pose[:2], "o", color=_ROBOT_COLOR, label="robot")
    clipped_goal = np.clip(planning_map.goal, lower_corner, upper_corner)
    goal_label = "goal" if np.array_equal(clipped_goal, planning_map.goal) else "goal, beyond"
    axes.plot(*clipped_goal, "*", color=GREEN, markersize=12, label=goal_label, clip_on=False)
    if view := attribution.patches.view:
        marker = 3, 0, math.degrees(view.pose[2]) - 90  # A triangle that points along the camera's yaw.
        axes.plot(*view.pose[:2], marker=marker, color=_ROBOT_COLOR, fillstyle="none", ms=13, ls="", label="camera")
    axes.tick_params(labelsize=8)
    axes.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, handletextpad=0.2, borderaxespad=0)


def _draw_subgoal_label(axes: Axes, position: Sequence[float], subgoal_id: int, *, is_target: bool) -> None:
    color = _TARGET_COLOR if is_target else "white"
    box = {"boxstyle": "round,pad=0.15", "facecolor": color, "linewidth": 0.6, "alpha": 0.85}
    x, y = position
    axes.text(x, y, str(subgoal_id), size=8, ha="center", va="center", bbox=box, zorder=4 if is_target else 3)
