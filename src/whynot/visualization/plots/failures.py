"""Plots of failure analysis: failure modes, decision sensitivity and rare events."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from whynot.evaluation.results import EpisodeResult, load_traversability_map
from whynot.inspection.failures.modes import FailureMode
from whynot.inspection.failures.rare_events import RareEventEstimate
from whynot.inspection.failures.sensitivity import DecisionSensitivity
from whynot.inspection.failures.trajectory_features import ResampledPath
from whynot.visualization.plots.figures import BLUE, GREEN, VERMILION, draw_map, save_figure

_MAX_COLUMN_COUNT = 3
_ANNOTATED_DECISION_COUNT = 3


def save_failure_mode_plot(path: Path, modes: Sequence[FailureMode], results: Sequence[EpisodeResult]) -> None:
    """Plot the most typical episode of each mode, with its deepest wrong turn highlighted."""
    results_by_episode = {result.episode: result for result in results}
    column_count = min(len(modes), _MAX_COLUMN_COUNT)
    row_count = math.ceil(len(modes) / column_count)
    figure = Figure((4.6 * column_count, 4.4 * row_count + 0.4), dpi=100, layout="constrained")
    for number, mode in enumerate(modes, 1):
        axes, result = figure.add_subplot(row_count, column_count, number), results_by_episode[mode.episodes[0]]
        _draw_episode(axes, result)
        resampled_path = ResampledPath(result)
        wrong_turn = resampled_path.points[resampled_path.find_deepest_wrong_turn()]
        axes.plot(*wrong_turn.T, color=VERMILION, linewidth=2.5, label="where it strays most")
        heading = f"Mode {number}: {mode.excess_fraction:.0%} of the lost distance, {len(mode.episodes)} of the trips"
        axes.set_title(f"{heading}\n{textwrap.fill(mode.description, 58)}", fontsize=9.5, loc="left")
        axes.set_xlabel(_format_distances(result), fontsize=9)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=min(5, 3 * column_count))
    save_figure(figure, path)


def save_sensitivity_plot(path: Path, result: EpisodeResult, sensitivities: Sequence[DecisionSensitivity]) -> None:
    """Plot the distance change from overriding each decision, on the map and against the distance traveled."""
    figure = Figure((11, 4.8), dpi=100, layout="constrained")
    map_axes, timeline_axes = figure.subplots(1, 2)
    _draw_episode(map_axes, result)
    changes_m = np.array([sensitivity.distance_change_m for sensitivity in sensitivities])
    traveled_m = np.array([sensitivity.distance_traveled_m for sensitivity in sensitivities])
    marker_style = {
        "c": changes_m,
        "cmap": "PuOr_r",
        "norm": CenteredNorm(0, np.abs(changes_m).max(initial=1)),
        "edgecolors": "black",
        "linewidths": 0.5,
        "zorder": 3,
    }
    map_axes.scatter(*np.transpose([sensitivity.position for sensitivity in sensitivities]), **marker_style)
    timeline_axes.vlines(traveled_m, 0, changes_m, color="grey", linewidth=1)
    timeline_axes.scatter(traveled_m, changes_m, **marker_style)
    largest_first = sorted(sensitivities, key=lambda sensitivity: -abs(sensitivity.distance_change_m))
    for sensitivity in largest_first[:_ANNOTATED_DECISION_COUNT]:
        arrow_style = {"arrowstyle": "->", "linestyle": ":"}
        map_axes.annotate("", sensitivity.alternative_position, sensitivity.position, arrowprops=arrow_style)
        timeline_point = sensitivity.distance_traveled_m, sensitivity.distance_change_m
        for axes, point in ((map_axes, sensitivity.position), (timeline_axes, timeline_point)):
            axes.annotate(str(sensitivity.decision_id), point, (5, 5), textcoords="offset points")
    timeline_axes.axhline(0, color="grey", linewidth=1)
    timeline_axes.set(
        xlabel="metres driven", ylabel="change in the whole trip (m)", title="Had it headed the other way"
    )
    map_axes.set_title(_format_distances(result))
    figure.legend(loc="outside lower center", ncols=4)
    save_figure(figure, path)


def save_rare_event_plot(path: Path, estimate: RareEventEstimate) -> None:
    """Plot the tail probability of the cost ratio, and each sampled episode's ratio against its weight."""
    figure = Figure((10, 4.5), dpi=100, layout="constrained")
    figure.suptitle(textwrap.fill(estimate.text, 110), size=11)
    tail_axes, sample_axes = figure.subplots(1, 2)
    threshold = estimate.ratio_threshold

    ratios = np.linspace(1, 1.5 * threshold, 81)
    probabilities, lows, highs = np.transpose([estimate.chance_over(ratio) for ratio in ratios])
    tail_axes.fill_between(ratios, lows, highs, color=BLUE, alpha=0.2, linewidth=0, label="95% interval at each ratio")
    tail_axes.plot(ratios, probabilities, color=BLUE, label="estimate")
    tail_axes.axvline(threshold, color=VERMILION, linestyle=":")
    tail_axes.set(yscale="log", ylim=(0.3 / len(estimate.weights), 1), xmargin=0)
    tail_axes.set(xlabel="times as long as the optimistic trip", ylabel="trips that are longer still")
    tail_axes.yaxis.set_major_formatter(FuncFormatter(lambda fraction, _: f"{100 * fraction:g}%"))
    tail_axes.legend()

    colors = np.where(estimate.cost_ratios > threshold, VERMILION, BLUE)
    sample_axes.scatter(estimate.weights[estimate.weights > 0], estimate.cost_ratios, c=colors, alpha=0.5, linewidths=0)
    sample_axes.axhline(threshold, color=VERMILION, linestyle=":")
    sample_axes.set(xlabel="episodes that the trip stands for", ylabel="times as long as the optimistic trip")
    sample_axes.set_title("Trips driven; those predicted to be risky have low weights", size=10)
    save_figure(figure, path)


def _draw_episode(axes: Axes, result: EpisodeResult) -> None:
    """Draw the true map, the robot's path and the shortest path, in a square view."""
    traversability_map = load_traversability_map(result)
    waypoints, shortest_path = np.array(result.path), traversability_map.plan_shortest_path(result.start, result.goal)
    points = np.vstack([waypoints, shortest_path, result.goal])
    center, half_side_m = (points.min(0) + points.max(0)) / 2, np.ptp(points, axis=0).max() / 2
    draw_map(axes, traversability_map.world.grid, [center - half_side_m, center + half_side_m])
    axes.plot(*shortest_path.T, "--", color=GREEN, linewidth=1.2, label="shortest way")
    axes.plot(*waypoints.T, color=BLUE, linewidth=1.2, label="path")
    axes.plot(*result.start, "s", color="black", label="start", zorder=4)
    axes.plot(*result.goal, "*", color="black", markersize=12, label="goal", zorder=4)


def _format_distances(result: EpisodeResult) -> str:
    baselines = f"optimistic {result.optimistic_m:.0f} m, known map {result.known_map_m:.0f} m"
    return f"episode {result.episode}: {result.distance_m:.0f} m; {baselines}"
