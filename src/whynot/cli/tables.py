"""Prints evaluation results as terminal tables."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from whynot.cli.output import make_text
from whynot.evaluation import metrics
from whynot.evaluation.building_index import get_building_names
from whynot.evaluation.intervention_experiment import InterventionResult
from whynot.evaluation.results import EpisodeResult
from whynot.mapping.grid import Floats
from whynot.terminal import print_text


def print_summary(evaluations: Mapping[str, Sequence[EpisodeResult]]) -> None:
    """Print a row for each named evaluation and for both baselines. All must be of the same episodes."""
    first_results = next(iter(evaluations.values()))
    optimistic_m = metrics.get_optimistic_distances(first_results)
    reachable_count = sum(result.known_map_m is not None for result in first_results)
    rows = {
        "optimistic": (sum(result.optimistic_reached for result in first_results), optimistic_m),
        "known_map": (reachable_count, metrics.get_known_map_distances(first_results)),
    }
    for name, results in evaluations.items():
        rows[name] = sum(result.reached for result in results), metrics.get_penalized_distances(results)
    title = f"{len(first_results)} episode{'s' * (len(first_results) > 1)}, against the optimistic planner"
    table = _make_table(title, "Planner", "Reached")
    for name, (reached_count, distances_m) in rows.items():
        table.add_row(make_text(name), str(reached_count), *_format_metric_cells(distances_m, optimistic_m))
    Console().print(table)
    for name, results in evaluations.items():
        if results[0].setup.asking.questions:
            unaided_results = metrics.find_unaided_results(results, evaluations.values())
            print_text(f"{name}: {_format_question_usage(results, unaided_results)}.")
        if results[0].setup.rig.hazards:
            unsafe_count = sum(result.trespasses > 0 for result in results)
            print_text(f"{name}: {unsafe_count} trips went over a drop or into glass.")
        for kind, chosen_only in ("weighed", False), ("chosen", True):
            if calibration := metrics.merge_calibrations(results, chosen_only=chosen_only):
                print_text(
                    f"{name}: over {calibration.sample_count:,} {kind} subgoals, p_success has a calibration error of"
                    f" {calibration.expected_calibration_error:.3f} and a Brier skill of {calibration.brier_skill:.2f}."
                )


def print_comparison(results: Sequence[EpisodeResult], baseline_m: Floats, title: str) -> None:
    """Print the distance reduction relative to `baseline_m`, for each building and in total."""
    distances_m = metrics.get_penalized_distances(results)
    names_by_map = get_building_names(result.map for result in results)
    buildings = np.array([names_by_map[result.map] for result in results])
    table = _make_table(title, "Building", "Trips")
    for name in np.unique(buildings):
        mask = buildings == name
        table.add_row(make_text(name), str(mask.sum()), *_format_metric_cells(distances_m[mask], baseline_m[mask]))
    table.add_section()
    table.add_row("all", str(len(results)), *_format_metric_cells(distances_m, baseline_m))
    console = Console()
    console.print(table)
    console.print("Those intervals are for other trips in the same buildings.")
    if interval := metrics.compute_building_interval(distances_m, baseline_m, buildings.tolist()):
        console.print(
            f"For other buildings like these {len(set(buildings))}, it is {_format_interval(interval)}.",
            highlight=False,
        )


def print_interventions(
    results_before: Sequence[EpisodeResult],
    trials: Sequence[InterventionResult],
    results_after: Sequence[EpisodeResult],
    kept_indices: Collection[int],
) -> None:
    """Print the results of the intervention experiment.

    Args:
        results_after: The episodes of `results_before`, rerun with a model that contains the kept interventions.
            Empty if none was kept.
        kept_indices: The episodes whose interventions were kept.
    """
    baseline_m = metrics.get_penalized_distances(results_before)
    trial_indices = [trial.episode for trial in trials]
    trial_results = [
        results_before[trial.episode].model_copy(update={"reached": trial.reached, "distance_m": trial.distance_m})
        for trial in trials
    ]
    rows = [
        ("The worst, intervening once", trial_indices, metrics.get_penalized_distances(trial_results)),
        ("The same, with a known map", trial_indices, metrics.get_known_map_distances(results_before)[trial_indices]),
    ]
    if results_after:
        after_m = metrics.get_penalized_distances(results_after)
        other_indices = [index for index in range(len(results_before)) if index not in kept_indices]
        for label, indices in (("their own", list(kept_indices)), ("all others", other_indices)):
            rows.append((f"With {len(kept_indices)} kept: {label}", indices, after_m[indices]))
    table = _make_table("Against the same trips with no intervention", "Trips", "Count")
    for name, indices, distances_m in rows:
        if indices:
            table.add_row(name, str(len(indices)), *_format_metric_cells(distances_m, baseline_m[indices]))
    Console().print(table)
    effective_count, reached_count = sum(trial.took_effect for trial in trials), sum(trial.reached for trial in trials)
    print_text(
        f"Of {len(trials)} trips, an intervention took effect in {effective_count},"
        f" and {reached_count} reached the goal."
    )


def format_planner_name(result: EpisodeResult) -> str:
    has_custom_estimator = result.planner == "learned" and result.setup.estimator != "default"
    name = f"learned ({Path(result.setup.estimator).name[:20]})" if has_custom_estimator else result.planner
    return f"{name}, asking" if result.setup.asking.questions else name


def _format_question_usage(results: Sequence[EpisodeResult], unaided_results: Sequence[EpisodeResult] | None) -> str:
    mean_question_count = np.mean([result.questions for result in results])
    text = f"{mean_question_count:.2f} questions a trip, of {results[0].setup.asking.questions} allowed"
    if unaided_results:
        gap_closed = metrics.compute_gap_closed(results, unaided_results)
        interval_text = _format_interval(gap_closed.confidence_interval)
        text += f", removed {round(100 * gap_closed.fraction)}% ({interval_text}) of the gap to a known map"
    return text


def _make_table(title: str, *leading_headers: str) -> Table:
    headers = *leading_headers, "Mean", "Saving", "95% interval", ">10% longer"
    table = Table(*headers, title=make_text(title), box=box.SIMPLE_HEAD)
    for column in table.columns[1:]:
        column.justify, column.no_wrap = "right", True
    return table


def _format_metric_cells(distances_m: Floats, baseline_m: Floats) -> tuple[str, ...]:
    reduction = metrics.DistanceReduction.from_distances(distances_m, baseline_m)
    has_interval = len(distances_m) >= metrics.MIN_EPISODES_FOR_INTERVAL
    return (
        f"{distances_m.mean():.1f} m",
        f"{reduction.fraction:.1%}",
        _format_interval(reduction.confidence_interval) if has_interval else "too few",
        f"{reduction.regression_fraction:.1%}",
    )


def _format_interval(interval: metrics.Interval) -> str:
    return f"{100 * interval[0]:.1f} to {interval[1]:.1%}"
