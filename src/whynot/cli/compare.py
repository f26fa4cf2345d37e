"""The commands `whynot compare` and `whynot summarise`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from whynot.cli.options import OverwriteOption, RunsArgument
from whynot.cli.output import validate_output_path
from whynot.errors import ConfigError, InvalidInputError
from whynot.terminal import print_text

if TYPE_CHECKING:
    from whynot.evaluation.results import EpisodeResult


def compare(
    runs_path: RunsArgument,
    baseline_path: Annotated[
        Path | None,
        Argument(help="Runs file to compare against.", show_default="the optimistic planner"),
    ] = None,
    plot_path: Annotated[
        Path | None, Option("--plot", help="PNG, SVG or PDF file in which to plot the paired distances.")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Compare two evaluations of the same episodes, for each building and in total."""
    from whynot.cli.tables import print_comparison
    from whynot.evaluation.metrics import get_optimistic_distances, get_penalized_distances, merge_calibrations
    from whynot.io import FileKind

    if plot_path:
        validate_output_path(plot_path, FileKind.FIGURE, runs_path, baseline_path, may_exist=overwrite)
    results, baseline_results = _read_paired_results([runs_path, baseline_path or runs_path])
    if not _have_same_baseline(results, baseline_results):
        print_text("The robots or their conditions differ, so this compares more than the planners.")
    baseline_m = get_penalized_distances(baseline_results) if baseline_path else get_optimistic_distances(results)
    names = runs_path.stem, baseline_path.stem if baseline_path else "the optimistic planner"
    print_comparison(results, baseline_m, " against ".join(names))
    if plot_path:
        from whynot.visualization.plots.evaluations import save_comparison_plot

        save_comparison_plot(
            plot_path, get_penalized_distances(results), baseline_m, names, merge_calibrations(results)
        )


def summarise(
    runs_paths: Annotated[list[Path], Argument(help="Outputs of `whynot evaluate`, all for the same episodes.")],
    plot_path: Annotated[
        Path | None, Option("--plot", help="PNG, SVG or PDF file in which to plot the distance savings.")
    ] = None,
    by_budget: Annotated[
        bool, Option("--by-budget", help="Plot the distance savings against the question budget. Requires --plot.")
    ] = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Tabulate several evaluations against the optimistic and known-map planners."""
    from whynot.cli.tables import print_summary
    from whynot.io import FileKind

    if plot_path:
        validate_output_path(plot_path, FileKind.FIGURE, *runs_paths, may_exist=overwrite)
    elif by_budget:
        raise ConfigError("--by-budget requires --plot FILE")
    stems = [path.stem for path in runs_paths]
    names = stems if len(set(stems)) == len(stems) else map(str, runs_paths)
    paired_results = _read_paired_results(runs_paths)
    for path, results in zip(runs_paths, paired_results, strict=True):
        if not _have_same_baseline(results, paired_results[0]):
            raise InvalidInputError(
                f"{path} and {runs_paths[0]} are runs of different robots, so they have no common baseline;"
                " use `whynot compare`"
            )
    evaluations = dict(zip(names, paired_results, strict=True))
    print_summary(evaluations)
    if plot_path:
        from whynot.visualization.plots.evaluations import save_distance_reduction_plot, save_question_budget_plot

        if by_budget:
            save_question_budget_plot(plot_path, paired_results)
        else:
            save_distance_reduction_plot(plot_path, evaluations)


def _read_paired_results(paths: list[Path]) -> "list[list[EpisodeResult]]":
    """Read each runs file, truncated to the episodes that all contain, and print a notice if any is truncated."""
    from whynot.evaluation.results import pair_results, read_runs

    results_by_path = {path: read_runs(path) for path in paths}
    paired_by_path = pair_results(results_by_path)
    counts = {path: len(results) for path, results in results_by_path.items()}
    shortest = min(counts, key=counts.__getitem__)
    if max(counts.values()) > counts[shortest]:
        print_text(f"{shortest} holds only {counts[shortest]} whole runs, so only those episodes are compared.")
    return [paired_by_path[path] for path in paths]


def _have_same_baseline(first: "list[EpisodeResult]", second: "list[EpisodeResult]") -> bool:
    return [result.optimistic_m for result in first] == [result.optimistic_m for result in second]
