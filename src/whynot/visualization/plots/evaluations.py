"""Plots of evaluation results."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from whynot.errors import ConfigError
from whynot.evaluation.calibration import Calibration
from whynot.evaluation.metrics import (
    MIN_EPISODES_FOR_INTERVAL,
    DistanceReduction,
    find_unaided_results,
    get_known_map_distances,
    get_optimistic_distances,
    get_penalized_distances,
)
from whynot.evaluation.results import EpisodeResult
from whynot.mapping.grid import Floats
from whynot.visualization.plots.figures import BLUE, save_figure

_REDUCTION_LABEL = "distance saved against the optimistic planner"


def save_comparison_plot(
    path: Path, distances_m: Floats, baseline_m: Floats, names: tuple[str, str], calibration: Calibration | None
) -> None:
    """Plot each episode's distance against the baseline's, and a reliability diagram if `calibration` is given.

    Args:
        names: The axis labels for `distances_m` and `baseline_m`.
    """
    panel_count = 2 if calibration else 1
    figure = Figure((4.6 * panel_count, 4.6), dpi=110, layout="constrained")
    _draw_distance_scatter(figure.add_subplot(1, panel_count, 1), distances_m, baseline_m, names)
    if calibration:
        _draw_reliability_diagram(figure.add_subplot(1, panel_count, 2), calibration)
    save_figure(figure, path)


def save_distance_reduction_plot(path: Path, evaluations: Mapping[str, Sequence[EpisodeResult]]) -> None:
    """Plot a bar for each named evaluation and for a known map, with confidence intervals given enough episodes."""
    first_results = next(iter(evaluations.values()))
    optimistic_m = get_optimistic_distances(first_results)
    distances_by_name = {name: get_penalized_distances(results) for name, results in evaluations.items()}
    distances_by_name["known map"] = get_known_map_distances(first_results)
    reductions = [DistanceReduction.from_distances(values_m, optimistic_m) for values_m in distances_by_name.values()]
    fractions = np.array([reduction.fraction for reduction in reductions])
    error_bars = np.abs(np.transpose([reduction.confidence_interval for reduction in reductions]) - fractions)
    has_intervals = len(first_results) >= MIN_EPISODES_FOR_INTERVAL

    figure = Figure((7.5, 1.3 + 0.34 * len(reductions)), dpi=110, layout="constrained")
    axes, rows = figure.add_subplot(), range(len(reductions))
    axes.barh(rows, fractions, xerr=error_bars if has_intervals else None, color=BLUE, capsize=3)
    axes.axvline(0, color="grey", linewidth=1)
    labels = [f"{name}   {fraction:.1%}" for name, fraction in zip(distances_by_name, fractions, strict=True)]
    axes.set_yticks(rows, labels, parse_math=False)
    title = f"{len(first_results):,} trips" + (", with 95% intervals" if has_intervals else "")
    axes.set(xlabel=_REDUCTION_LABEL, title=title)
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    save_figure(figure, path)


def save_question_budget_plot(path: Path, evaluations: Sequence[Sequence[EpisodeResult]]) -> None:
    """Plot the distance reduction against the question budget, with one line for each policy and advice setting.

    A line starts at budget 0 if `evaluations` includes the same setup without questions.
    """
    optimistic_m = get_optimistic_distances(evaluations[0])

    def compute_reduction(distances_m: Floats) -> float:
        return DistanceReduction.from_distances(distances_m, optimistic_m).fraction

    lines: dict[str, dict[int, float]] = {}
    for results in evaluations:
        setup = results[0].setup
        if not setup.asking.questions:
            continue
        error_text = f", {setup.mistakes:.0%} wrong" if setup.mistakes > 0 else ""
        label = f"{Path(setup.asking.ask).stem}, {setup.asking.advice}{error_text}"
        if label not in lines:
            baseline = find_unaided_results(results, evaluations)
            lines[label] = {0: compute_reduction(get_penalized_distances(baseline))} if baseline else {}
        lines[label][setup.asking.questions] = compute_reduction(get_penalized_distances(results))
    if not lines:
        raise ConfigError("a plot by budget needs an evaluation with --budget above 0, and none of these has one")

    figure = Figure((7.5, 4.2), dpi=110, layout="constrained")
    axes = figure.add_subplot()
    known_map_reduction = compute_reduction(get_known_map_distances(evaluations[0]))
    axes.axhline(known_map_reduction, color="grey", linewidth=1, label="a known map")
    for label, points in lines.items():
        axes.plot(*zip(*sorted(points.items()), strict=True), "o--" if ", direct" in label else "o-", label=label)
    axes.set(xlabel="questions allowed on each trip", ylabel=_REDUCTION_LABEL)
    axes.set_title(f"{len(optimistic_m):,} trips")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    for text in figure.legend(loc="outside right center").get_texts():
        text.set_parse_math(False)
    save_figure(figure, path)


def _draw_distance_scatter(axes: Axes, distances_m: Floats, baseline_m: Floats, names: tuple[str, str]) -> None:
    limits_m = (
        max(1.0, 0.8 * min(distances_m.min(), baseline_m.min())),
        1.2 * max(distances_m.max(), baseline_m.max(), 1.0),
    )
    axes.plot(limits_m, limits_m, color="grey", linewidth=1)
    axes.loglog(baseline_m, distances_m, ".", color=BLUE, alpha=0.4, markeredgewidth=0)
    axes.set(xlim=limits_m, ylim=limits_m, title=f"{len(distances_m):,} trips; below the line is shorter")
    for axis, name in zip((axes.yaxis, axes.xaxis), names, strict=True):
        axis.set_label_text(f"{name} (m)", parse_math=False)
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())


def _draw_reliability_diagram(axes: Axes, calibration: Calibration) -> None:
    bins = np.array([calibration.counts, calibration.estimated, calibration.succeeded])
    counts, probability_sums, success_counts = bins[:, bins[0] > 0]
    axes.plot((0, 1), (0, 1), color="grey", linewidth=1)
    axes.plot(probability_sums / counts, success_counts / counts, "o-", color=BLUE)
    title = f"Calibration error {calibration.expected_calibration_error:.3f}, Brier skill {calibration.brier_skill:.2f}"
    axes.set(
        xlim=(0, 1), ylim=(0, 1), xlabel="estimated p_success", ylabel="subgoals that led to the goal", title=title
    )
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
