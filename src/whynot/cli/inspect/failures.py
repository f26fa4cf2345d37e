"""`whynot inspect failures`, `moments` and `rare`: failure analysis."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whynot.cli.options import (
    CameraOption,
    EstimatorOption,
    FigureOutputOption,
    JobsOption,
    OverwriteOption,
    RunsArgument,
    SchedulerOption,
    SeedOption,
)
from whynot.cli.output import make_progress_bar, print_table, save_figure_data, validate_figure_path
from whynot.errors import ConfigError
from whynot.terminal import print_text

_MAX_TABLE_ROWS = 5


def failures(
    runs: RunsArgument,
    out: FigureOutputOption = Path("failures.png"),
    against: Annotated[str, Option(help="Baseline planner: 'known_map' or 'optimistic'.")] = "known_map",
    ratio: Annotated[
        float, Option(min=1, help="A trip is bad if its distance exceeds this multiple of the baseline planner's.")
    ] = 1.2,
    modes: Annotated[
        int | None, Option(help="Number of clusters (failure modes).", show_default="by silhouette score")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Cluster an evaluation's bad trips into failure modes, and plot a typical trip of each."""
    from whynot.evaluation.results import read_runs
    from whynot.inspection.failures.modes import failure_modes
    from whynot.visualization.plots.failures import save_failure_mode_plot

    validate_figure_path(out, overwrite)
    results = read_runs(runs)
    if not (clusters := failure_modes(results, against=against, ratio=ratio, modes=modes)):
        print_text(f"None of the {len(results)} trips is over {ratio:g} times as long as {against}'s.")
        return
    rows = [
        (
            str(number),
            mode.description,
            str(len(mode.episodes)),
            f"{mode.excess_distance_m:.0f} m",
            f"{mode.excess_fraction:.0%}",
            str(mode.episodes[0]),
        )
        for number, mode in enumerate(clusters, 1)
    ]
    title = f"Bad trips: {sum(len(mode.episodes) for mode in clusters)} of {len(results)}"
    print_table(title, ("Mode", "A typical trip", "Trips", "Lost", "Share", "Typical episode"), rows)
    save_failure_mode_plot(out, clusters, results)
    save_figure_data(out, {"against": against, "ratio": ratio, "modes": [mode.to_dict() for mode in clusters]})


def moments(
    runs: RunsArgument,
    episode: Annotated[
        int | None,
        Option(min=0, help="Index of the episode, from 0.", show_default="the worst against the optimistic planner"),
    ] = None,
    out: FigureOutputOption = Path("moments.png"),
    count: Annotated[int, Option(min=1, help="Number of decisions to override. Each needs one rerun.")] = 30,
    estimator: Annotated[
        str | None,
        Option(help="If the runs' estimator is package.module:name, repeat it here to allow importing that code."),
    ] = None,
    jobs: JobsOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Find the decisions that a trip's distance is most sensitive to, by rerunning it with each one overridden."""
    from whynot.evaluation.results import read_runs
    from whynot.inspection.failures.sensitivity import sensitive_moments
    from whynot.parallel import TaskRunner
    from whynot.visualization.plots.failures import save_sensitivity_plot

    results = read_runs(runs)
    if not (matches := [result for result in results if episode in (None, result.episode)]):
        raise ConfigError(f"--episode {episode} is not in {runs}, which has {len(results)} runs, indexed from 0")
    result = max(matches, key=lambda result: result.distance_m - result.optimistic_m)
    validate_figure_path(out, overwrite, result.setup.estimator)
    if not (sensitivities := sensitive_moments(result, count=count, workers=TaskRunner(jobs), estimator=estimator)):
        print_text(f"In episode {result.episode} the robot never had two subgoals to choose between.")
        return
    largest_first = sorted(sensitivities, key=lambda sensitivity: -abs(sensitivity.distance_change_m))
    rows = [
        (
            str(sensitivity.decision_id),
            f"{sensitivity.distance_traveled_m:.0f} m",
            str(sensitivity.chosen_id),
            str(sensitivity.alternative_id),
            f"{sensitivity.cost_margin_m:.1f} m",
            f"{sensitivity.distance_change_m:+.1f} m",
        )
        for sensitivity in largest_first[:_MAX_TABLE_ROWS]
    ]
    columns = "Decision", "Driven", "Chose", "Over", "By", "Change in the trip"
    print_table(f"The moments that mattered most in episode {result.episode}", columns, rows)
    save_sensitivity_plot(out, result, sensitivities)
    entries = [sensitivity.to_dict() for sensitivity in sensitivities]
    save_figure_data(out, {"episode": result.episode, "moments": entries})


def rare(
    episodes: Annotated[Path, Argument(help="Pool of random episodes, as `whynot episodes` writes.")],
    trips: Annotated[
        int | None, Option(min=1, help="Number of episodes to sample and run.", show_default="a fifth of the pool")
    ] = None,
    ratio: Annotated[
        float, Option(help="A trip is bad if its distance exceeds this multiple of the optimistic planner's.")
    ] = 2.0,
    earlier: Annotated[
        Path | None,
        Option(help="Runs of the same episodes with another model or robot, to guide the sample from the start."),
    ] = None,
    estimator: EstimatorOption = "default",
    camera: CameraOption = "off",
    noisy: Annotated[bool, Option("--noisy", help="Simulate sensor noise, and plan on delayed SLAM maps.")] = False,
    hazards: Annotated[bool, Option("--hazards", help="Simulate people, doors, glass and drops.")] = False,
    seed: SeedOption = 0,
    out: FigureOutputOption = Path("rare.png"),
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Estimate the probability of a very bad trip, by importance sampling of a pool of episodes."""
    from whynot.evaluation.results import Setup, read_runs
    from whynot.inspection.failures.rare_events import rare_trips
    from whynot.parallel import TaskRunner
    from whynot.simulation.episodes import read_episodes
    from whynot.simulation.robot import RobotConfig
    from whynot.visualization.plots.failures import save_rare_event_plot

    validate_figure_path(out, overwrite, estimator)
    pool, earlier_results = read_episodes(episodes), read_runs(earlier) if earlier else None
    setup = Setup(estimator=estimator, rig=RobotConfig(camera=camera == "on", noisy=noisy, hazards=hazards))
    task_runner = TaskRunner(jobs, scheduler)
    with make_progress_bar() as progress:
        estimate = rare_trips(
            pool,
            setup,
            trips=trips,
            ratio=ratio,
            earlier=earlier_results,
            seed=seed,
            workers=task_runner,
            track=progress.track,
        )
    rows = [
        (
            str(result.episode),
            Path(result.map).stem,
            f"{result.distance_m:.0f} m" + ("" if result.reached else ", and did not arrive"),
            f"{result.optimistic_m:.0f} m",
            f"{estimate.weights[result.episode]:.1f}",
        )
        for result in estimate.bad[:_MAX_TABLE_ROWS]
    ]
    if rows:
        print_table("The worst trips", ("Episode", "Map", "Drove", "Optimistic", "Stands for"), rows)
    print_text(f"{estimate.text}\nThat took {estimate.duration_s:,.0f} s.")
    save_rare_event_plot(out, estimate)
    save_figure_data(out, {"seed": seed} | estimate.to_dict())
