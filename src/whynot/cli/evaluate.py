"""The commands `whynot evaluate` and `whynot episodes`."""

import math
import os
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from typer import Argument, Option

from whynot.cli.options import (
    EpisodesArgument,
    EstimatorOption,
    FootprintOption,
    JobsOption,
    MapsOption,
    OverwriteOption,
    PriorMapOption,
    RadiusOption,
    SchedulerOption,
    SeedOption,
    find_map_files,
)
from whynot.cli.output import make_progress_bar, validate_output_path
from whynot.errors import ConfigError
from whynot.evaluation.types import PlannerName
from whynot.simulation.types import LaserDriver

_PLANNER_HELP = f"Planner to evaluate: {', '.join(get_args(PlannerName))}. Only 'learned' uses --estimator."
_SimulationOption = partial(Option, rich_help_panel="Sensors and environment")
_QuestionOption = partial(Option, rich_help_panel="Questions to an advisor")


def evaluate(
    episodes_path: EpisodesArgument,
    planner: Annotated[PlannerName, Option(metavar="NAME", help=_PLANNER_HELP)] = "learned",
    output_path: Annotated[
        Path | None,
        Option("--out", help="JSON Lines file for one result per episode. An interrupted evaluation resumes from it."),
    ] = None,
    episode_count: Annotated[int | None, Option("--limit", min=1, help="Evaluate only the first N episodes.")] = None,
    estimator: EstimatorOption = "default",
    prior_map: PriorMapOption = None,
    calibration: Annotated[
        bool, Option("--calibration", help="Also measure the calibration of p_success against the ground truth.")
    ] = False,
    recording_directory: Annotated[
        Path | None, Option("--record", help="Directory in which to write a recording of each trip.")
    ] = None,
    radius: RadiusOption = 0.22,
    footprint: FootprintOption = "",
    camera: Annotated[
        Literal["on", "off", "shuffled"],
        _SimulationOption(help="Camera mode. 'shuffled' renders images from random poses, as a control."),
    ] = "on",
    laser_range: Annotated[float, _SimulationOption(help="Maximum range of the laser, in meters.")] = 12.0,
    field_of_view: Annotated[
        float, _SimulationOption(min=90, max=360, help="Field of view of the laser, in degrees.")
    ] = 360.0,
    laser_driver: Annotated[
        LaserDriver, _SimulationOption(help="Laser driver whose dropouts and special range values to emulate.")
    ] = "ideal",
    noisy: Annotated[
        bool, _SimulationOption("--noisy", help="Plan on delayed SLAM maps, built from a noisy laser and odometry.")
    ] = False,
    slam_only: Annotated[
        bool, _SimulationOption("--slam-only", help="Imply --noisy, and assume that Nav2 plans on SLAM's own map.")
    ] = False,
    hazards: Annotated[bool, _SimulationOption("--hazards", help="Add people, doors, glass and drop-offs.")] = False,
    question_budget: Annotated[
        int | None,
        _QuestionOption(
            "--budget", "--questions", min=0, max=100, help="Maximum questions per trip.", show_default="0"
        ),
    ] = None,
    question_policy: Annotated[
        str | None,
        _QuestionOption(
            "--ask",
            help="Policy for when to ask: learned, first, random, none, teacher (the oracle), or a policy file.",
            show_default="learned",
        ),
    ] = None,
    advice: Annotated[
        Literal["indirect", "direct"],
        _QuestionOption(help="How to use a reply: as evidence ('indirect'), or as an instruction ('direct')."),
    ] = "indirect",
    advisor_error_rate: Annotated[
        float, _QuestionOption("--mistakes", min=0, max=1, help="Fraction of the advisor's replies that are wrong.")
    ] = 0.0,
    seed: Annotated[
        int, Option(min=0, help="Random seed of the materials, sensor noise, hazards and advisor errors.")
    ] = 0,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Run a planner on episodes, and compare it with the optimistic and known-map planners."""
    from whynot.cli.tables import format_planner_name, print_summary
    from whynot.evaluation.evaluator import evaluate_episodes
    from whynot.evaluation.results import Setup
    from whynot.io import FileKind, validate_model
    from whynot.parallel import TaskRunner
    from whynot.simulation.episodes import read_episodes

    setup_fields: dict[str, Any] = {
        "planner": planner,
        "estimator": estimator,
        "settings": {"robot_radius": radius, "footprint": footprint},
        "prior_map": prior_map and str(prior_map.resolve()),
        "calibration": calibration,
        "rig": {
            "laser_range": laser_range,
            "field_of_view": math.radians(field_of_view),
            "laser_driver": laser_driver,
            "camera": camera != "off",
            "shuffled": camera == "shuffled",
            "noisy": noisy or slam_only,
            "slam_only": slam_only,
            "hazards": hazards,
            "style": seed,
        },
    }
    if question_budget is None and (question_policy not in (None, "none") or advisor_error_rate or advice == "direct"):
        raise ConfigError("--ask, --advice and --mistakes require a budget of questions; give --budget N")
    if question_budget and question_policy != "none":
        setup_fields["asking"] = {"questions": question_budget, "ask": question_policy or "learned", "advice": advice}
        setup_fields["mistakes"] = advisor_error_rate
    setup = validate_model(Setup, setup_fields)
    selected_episodes = read_episodes(episodes_path)[:episode_count]
    if output_path:
        validate_output_path(output_path, FileKind.RUNS, episodes_path, may_exist=True)
    pending_results = evaluate_episodes(
        setup,
        selected_episodes,
        output_path,
        TaskRunner(jobs, scheduler),
        overwrite=overwrite,
        recording_directory=recording_directory,
    )
    with make_progress_bar() as progress:
        results = list(progress.track(pending_results, total=len(selected_episodes), description="Driving"))
    print_summary({format_planner_name(results[0]): results})


def episodes(
    output_path: Annotated[Path, Argument(help="JSON Lines file to write the episodes to.")],
    maps: MapsOption = None,
    generator: Annotated[
        str, Option(help="Kind of world to generate for each episode if --maps is not given: 'building' or 'maze'.")
    ] = "building",
    count: Annotated[int, Option(min=1, max=1_000_000, help="Number of episodes.")] = 100,
    radius: Annotated[
        float, Option(min=0.01, max=2, help="Radius of the robot that must fit at each start and goal, in meters.")
    ] = 0.22,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
) -> None:
    """Sample random starts and goals for `whynot evaluate`."""
    from whynot.io import FileKind, write_output
    from whynot.simulation.traversability import draw_episodes

    validate_output_path(output_path, FileKind.EPISODES, may_exist=overwrite)
    sampled = draw_episodes(find_map_files(maps or []), generator, count, radius=radius, seed=seed)
    if maps:
        directory = output_path.resolve().parent
        sampled = (episode.model_copy(update={"map": os.path.relpath(episode.map, directory)}) for episode in sampled)
    with make_progress_bar() as progress:
        lines = [episode.model_dump_json() + "\n" for episode in progress.track(sampled, count, description="Sampling")]
    write_output(output_path, "".join(lines).encode(), FileKind.EPISODES)
