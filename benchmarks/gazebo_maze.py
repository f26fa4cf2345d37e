"""Measure whether the robot follows a maze's floor marks from Gazebo's images. docs/results.md has the results."""

# First, since it loads Gazebo's libraries.
from gazebo_ring import GazeboCameraRobot, make_traversability_map, open_camera_ring

# isort: split
import math
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from whynot.cli.output import validate_output_path
from whynot.estimation.loading import find_model_file, load_estimator
from whynot.estimation.trained_model import load_model, save_model
from whynot.io import FileKind
from whynot.navigation.navigator import Navigator
from whynot.simulation.agents import NavigatorAgent
from whynot.simulation.camera.rendering import PanoramaRenderer
from whynot.simulation.episodes import TRAINING_SEEDS, Episode, read_episodes
from whynot.simulation.junctions import find_junction_choices
from whynot.simulation.robot import LASER_ONLY_CONFIG, GridRobot
from whynot.simulation.runner import Trajectory, run_episode
from whynot.simulation.traversability import TraversabilityMap

_POSES_PER_MAZE = 8

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command("placed")
def evaluate_teleported(
    episodes_path: Path, estimator: str = "maze", camera: bool = True, least_junctions: int = 0
) -> None:
    """Drive and scan with the built-in robot, and teleport Gazebo's robot to its pose for each decision's images."""
    loaded_estimator = load_estimator(estimator)

    def run_trip(maze: TraversabilityMap, episode: Episode) -> Trajectory:
        agent = NavigatorAgent(Navigator(estimator=loaded_estimator))
        if not camera:
            return run_episode(GridRobot(maze, episode, LASER_ONLY_CONFIG), agent)
        with open_camera_ring(episode) as ring:
            return run_episode(GazeboCameraRobot(maze, episode, ring.render), agent)

    _print_junction_scores(episodes_path, least_junctions, run_trip)


@app.command("driven")
def evaluate_driven(
    episodes_path: Path, estimator: str = "maze", camera: bool = True, least_junctions: int = 0
) -> None:
    """Drive Gazebo's robot with the ROS nodes, using its own wheels, lidar and cameras."""
    from support.gazebo.trip import run_gazebo_episode

    from whynot.ros.testing.launcher import isolate_ros_domain

    isolate_ros_domain()
    with TemporaryDirectory() as log_directory:

        def run_trip(_: TraversabilityMap, episode: Episode) -> Trajectory:
            return run_gazebo_episode(episode, estimator, Path(log_directory), camera=camera)

        _print_junction_scores(episodes_path, least_junctions, run_trip)


@app.command("familiarise")
def refit_ood_detector(model_name: str, output_path: Path, mazes: int = 60) -> None:
    """Copy a model, with its out-of-distribution detector refitted to both Gazebo's and the built-in maze images."""
    validate_output_path(output_path, FileKind.MODEL, may_exist=False)
    model, rng, images = load_model(find_model_file(model_name)), np.random.default_rng(0), []
    for seed in rng.integers(TRAINING_SEEDS.start, TRAINING_SEEDS.stop, mazes):
        maze = make_traversability_map(f"maze:{seed}")
        episode = maze.sample_episode(rng)
        guide_path = maze.plan_shortest_path(episode.start, episode.goal)
        with open_camera_ring(episode) as ring:
            for x, y in rng.choice(guide_path, _POSES_PER_MAZE):
                pose = (x, y, rng.uniform(0, math.tau))
                renderer = PanoramaRenderer(maze.world, seed=int(rng.integers(1 << 30)), guide_path=guide_path)
                images += [ring.render(pose), renderer.render(pose)]
    model.network.ood_detector.fit(images)
    save_model(
        output_path, model.network, model.training | {"gazebo_mazes": mazes}, model.corrections, graph=model.graph
    )


def _print_junction_scores(
    episodes_path: Path, min_junction_count: int, run_trip: Callable[[TraversabilityMap, Episode], Trajectory]
) -> None:
    totals: Counter[str] = Counter()
    for episode in read_episodes(episodes_path):
        maze = make_traversability_map(episode.map)
        if len(find_junction_choices(maze, episode, [episode.start])) < min_junction_count:
            continue
        trajectory = run_trip(maze, episode)
        choices = find_junction_choices(maze, episode, trajectory.path)
        correct_count = sum(choice.is_correct for choice in choices)
        misleading = [choice for choice in choices if choice.is_misleading]
        distance_m, shortest_m = trajectory.distance_m, maze.compute_shortest_distance(episode.start, episode.goal)
        totals.update(trips=1, arrived=int(trajectory.reached), junctions=len(choices), correct=correct_count)
        totals.update(misleading=len(misleading), misleading_correct=sum(choice.is_correct for choice in misleading))
        totals.update(distance_m=distance_m, shortest_m=shortest_m)
        print(f"{episode.map}: {correct_count} of {len(choices)}, {distance_m:.1f} m for {shortest_m:.1f}", flush=True)
    print(
        "Correct at {correct} of {junctions} junctions, and at {misleading_correct} of {misleading} misleading ones."
        " {arrived} of {trips} trips arrived, in {distance_m:.0f} m; the shortest paths total {shortest_m:.0f} m."
        "".format_map(totals)
    )


if __name__ == "__main__":
    app()
