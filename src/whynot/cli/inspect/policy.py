"""`whynot inspect rollouts`, `regions` and `goals`: plots of the whole policy."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from whynot.cli.decisions import MiddleDecisionOption, find_middle_decision_id
from whynot.cli.options import (
    CameraOption,
    EstimatorOption,
    FigureOutputOption,
    JobsOption,
    OverwriteOption,
    RecordingArgument,
    SeedOption,
    WhatIfOption,
)
from whynot.cli.output import make_progress_bar, save_figure_data, validate_figure_path

if TYPE_CHECKING:
    from whynot.inspection.policy.rollouts import Rollout

WorldArgument = Annotated[str, Argument(help="A map's YAML file, building:SEED or maze:SEED.")]
GoalOption = Annotated[
    tuple[float, float] | None, Option(metavar="X Y", help="Goal position, in meters.", show_default="random")
]
TripsOption = Annotated[
    int, Option(min=1, max=10_000, help="Number of rollouts. Their starts are spread over the map.")
]


def rollouts(
    world: WorldArgument,
    goal: GoalOption = None,
    trips: TripsOption = 12,
    estimator: EstimatorOption = "default",
    camera: CameraOption = "off",
    seed: SeedOption = 0,
    out: FigureOutputOption = Path("rollouts.png"),
    jobs: JobsOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Plot rollouts from many starts to one goal, beside the optimistic planner's."""
    from whynot.simulation.registry import load_world
    from whynot.visualization.plots.policy import save_rollout_plot

    validate_figure_path(out, overwrite, estimator)
    results = _run_rollouts(world, goal, estimator, trips, camera, seed, jobs)
    save_rollout_plot(out, load_world(world).grid, results, Path(estimator).name)
    save_figure_data(out, _get_estimator_metadata(estimator) | {"trips": [rollout.to_dict() for rollout in results]})


def regions(
    world: WorldArgument,
    goal: GoalOption = None,
    trips: TripsOption = 40,
    side: Annotated[float, Option(min=0.1, max=100, help="Side of a square region, in meters.")] = 2.0,
    estimator: EstimatorOption = "default",
    camera: CameraOption = "off",
    seed: SeedOption = 0,
    out: FigureOutputOption = Path("regions.png"),
    jobs: JobsOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Plot the most frequent action in each region of a map, and in each region of the space of estimates."""
    from whynot.inspection.policy.rollouts import actions_by_region
    from whynot.simulation.registry import load_world
    from whynot.visualization.plots.policy import save_policy_plot

    validate_figure_path(out, overwrite, estimator)
    results = _run_rollouts(world, goal, estimator, trips, camera, seed, jobs)
    visited_regions = actions_by_region(results, side)
    save_policy_plot(out, load_world(world).grid, results, visited_regions, side, Path(estimator).name)
    data = {
        "goal": results[0].episode.goal,
        "side": side,
        "regions": [region.to_dict() for region in visited_regions],
        "steps": [step.to_dict() for rollout in results for step in rollout.steps],
    }
    save_figure_data(out, _get_estimator_metadata(estimator) | data)


def goals(
    recording: RecordingArgument,
    decision: MiddleDecisionOption = None,
    estimator: EstimatorOption = "default",
    what_if: WhatIfOption = False,
    against: Annotated[str, Option(help="Estimator to compare with in a second panel, or 'none'.")] = "optimistic",
    count: Annotated[int, Option(min=1, help="Approximate number of goal positions.")] = 900,
    margin: Annotated[float, Option(min=0, help="How far the goals extend beyond the known map, in meters.")] = 8.0,
    out: FigureOutputOption = Path("goals.png"),
    overwrite: OverwriteOption = False,
) -> None:
    """Plot the subgoal that would be chosen for each goal position, on one decision's map."""
    from whynot.inspection.policy.goal_slice import choices_by_goal
    from whynot.inspection.scene import Scene
    from whynot.visualization.plots.policy import save_goal_slice_plot

    validate_figure_path(out, overwrite, estimator, against)
    decision_id = find_middle_decision_id(recording) if decision is None else decision
    names = [estimator] if against == "none" else [estimator, against]
    scenes = {
        name: Scene.recorded(recording, decision_id, name, what_if=what_if or name != estimator) for name in names
    }
    with make_progress_bar() as progress:
        track = partial(progress.track, description="Moving the goal")
        slices = {
            name: choices_by_goal(scene, goals=count, margin=margin, track=track) for name, scene in scenes.items()
        }
    save_goal_slice_plot(out, scenes[estimator].observation.terrain, slices)
    panels = [{"estimator": name, "model": scenes[name].revision} | slices[name].to_dict() for name in slices]
    save_figure_data(out, {"decision": decision_id, "slices": panels})


def _run_rollouts(
    world: str,
    goal: tuple[float, float] | None,
    estimator_name: str,
    rollout_count: int,
    camera: str,
    seed: int,
    job_count: int | None,
) -> "list[Rollout]":
    """Run the rollouts with a progress bar, and sort them by start so that the output is deterministic."""
    from whynot.inspection.policy.rollouts import roll_out
    from whynot.parallel import TaskRunner
    from whynot.simulation.robot import RobotConfig

    robot_config, task_runner = RobotConfig(camera=camera == "on"), TaskRunner(job_count)
    pending = roll_out(
        world, goal, estimator_name, trips=rollout_count, seed=seed, rig=robot_config, workers=task_runner
    )
    with make_progress_bar() as progress:
        completed = progress.track(pending, total=rollout_count, description="Driving")
        return sorted(completed, key=lambda rollout: rollout.episode.start)


def _get_estimator_metadata(estimator_name: str) -> dict[str, Any]:
    from whynot.estimation.protocol import get_revision
    from whynot.simulation.caching import load_cached_estimator

    return {"estimator": estimator_name, "model": get_revision(load_cached_estimator(estimator_name), estimator_name)}
