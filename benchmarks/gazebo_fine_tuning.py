"""Measure whether fine-tuning on bags adapts a model to an unfamiliar camera. docs/results.md has the results."""

# First, since it loads Gazebo's libraries.
from gazebo_ring import GazeboCameraRing, GazeboCameraRobot, get_stamp_s, make_traversability_map, open_camera_ring

# isort: split
import json
import shutil
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import typer
from rclpy.serialization import serialize_message
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from support.gazebo.bridge import make_static_transforms

from whynot.estimation.learned import LearnedEstimator
from whynot.estimation.loading import find_model_file
from whynot.estimation.protocol import Panorama
from whynot.evaluation.metrics import DistanceReduction
from whynot.mapping.grid import Pose
from whynot.mapping.map_io import save_map
from whynot.sensors.messages import Message
from whynot.simulation.agents import NavigatorAgent, OptimisticAgent, Waypoints, make_navigator
from whynot.simulation.episodes import TRAINING_SEEDS, Episode, read_episodes
from whynot.simulation.gazebo.robot import BRIDGED_TOPICS, CAMERA_TOPICS
from whynot.simulation.junctions import find_junction_choices
from whynot.simulation.robot import LASER_ONLY_CONFIG, GridRobot
from whynot.simulation.runner import run_episode
from whynot.simulation.traversability import TraversabilityMap

_CAMERA_CONDITION = "tuned, with pictures"

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command("record")
def record_bags(output_directory: Path, trips: int = 80) -> None:
    """Write a directory for each trip, with its bag, goal and map. An interrupted run resumes."""
    for index in range(trips):
        directory = output_directory / f"{index:03}"
        if (directory / "goal").exists():
            continue
        shutil.rmtree(directory / "bag", ignore_errors=True)
        directory.mkdir(parents=True, exist_ok=True)
        traversability_map, episode = _sample_long_episode(index)
        with open_camera_ring(episode, "cellar") as ring:
            _write_bag(directory / "bag", _capture_messages(ring, _collect_decision_poses(traversability_map, episode)))
        save_map(traversability_map.world.grid, directory / "floor.yaml")
        (directory / "goal").write_text("{} {}\n".format(*episode.goal))
        print(directory, flush=True)


@app.command("compare")
def compare_models(episodes_path: Path, output_path: Path, tuned: str, shipped: str = "default") -> None:
    """Run each episode with Gazebo's images, with shuffled images and with none. An interrupted run resumes."""
    pretrained, fine_tuned = (LearnedEstimator.load(find_model_file(name)) for name in (shipped, tuned))
    output_path.touch()
    for episode in read_episodes(episodes_path)[len(output_path.read_text().splitlines()) :]:
        with output_path.open("a") as file:
            print(json.dumps(_run_conditions(episode, pretrained, fine_tuned)), file=file)
    trials = [json.loads(line) for line in output_path.read_text().splitlines()]
    print(f"{len(trials)} trips, whose shortest paths total {sum(trial['shortest'] for trial in trials):.0f} m")
    for revision in pretrained.revision, fine_tuned.revision:
        is_accepted = [accepted for trial in trials for accepted in trial["accepted"][revision]]
        print(f"{revision} accepts {sum(is_accepted)} of {len(is_accepted)} images")
    scores_by_condition = {name: np.array([trial["trips"][name] for trial in trials]) for name in trials[0]["trips"]}
    for name, scores in scores_by_condition.items():
        print("{}: {:.0f} m, {:.0f} arrived, correct at {:.0f} of {:.0f} junctions".format(name, *scores.sum(0)))
        if name != _CAMERA_CONDITION:
            reduction = DistanceReduction.from_distances(scores_by_condition[_CAMERA_CONDITION][:, 0], scores[:, 0])
            low, high = reduction.confidence_interval
            print(
                f"  The images save {reduction.fraction:.1%} ({low:.1%} to {high:.1%}),"
                f" and {reduction.regression_fraction:.1%} of trips are over 10% longer with them"
            )


def _sample_long_episode(seed: int) -> tuple[TraversabilityMap, Episode]:
    """Return the longest of six episodes in a training maze, since starting Gazebo takes as long as 20 m of trip."""
    rng = np.random.default_rng(seed)
    maze = make_traversability_map(f"maze:{rng.integers(TRAINING_SEEDS.start, TRAINING_SEEDS.stop)}")
    episodes = [maze.sample_episode(rng) for _ in range(6)]
    return maze, max(episodes, key=lambda episode: maze.compute_shortest_distance(episode.start, episode.goal) or 0)


def _collect_decision_poses(traversability_map: TraversabilityMap, episode: Episode) -> list[Pose]:
    """Return one pose per meter of the optimistic planner's trip, which ignores the marks and so takes wrong turns."""
    poses, agent = [], OptimisticAgent()

    def record_pose_and_plan(robot: GridRobot) -> Waypoints:
        poses.append(robot.pose)
        return agent(robot)

    run_episode(robot := GridRobot(traversability_map, episode, LASER_ONLY_CONFIG), record_pose_and_plan)
    return [*poses, robot.pose]


def _capture_messages(ring: GazeboCameraRing, poses: list[Pose]) -> Iterator[tuple[str, Message]]:
    yield "tf_static", make_static_transforms()
    yield from ring.camera_infos.items()
    for pose in poses:
        yield "tf", (transforms := ring.teleport(pose))
        images = ring.read_messages(CAMERA_TOPICS, after_s=get_stamp_s(transforms))
        yield from zip(CAMERA_TOPICS, images, strict=True)
        (scan,) = ring.read_messages(["scan"], after_s=max(map(get_stamp_s, images)))
        yield "scan", scan
        yield "tf", *ring.read_messages(["tf"], after_s=get_stamp_s(scan))


def _write_bag(path: Path, messages: Iterator[tuple[str, Message]]) -> None:
    with Writer(path, version=9, storage_plugin=StoragePlugin.MCAP) as bag:

        @cache
        def get_connection(topic: str) -> Any:
            ros_type, _ = BRIDGED_TOPICS[topic.removesuffix("_static")]
            return bag.add_connection(f"/{topic}", ros_type, typestore=get_typestore(Stores.ROS2_JAZZY))

        for topic, message in messages:
            bag.write(get_connection(topic), round(get_stamp_s(message) * 1e9), serialize_message(message))


def _run_conditions(episode: Episode, pretrained: LearnedEstimator, fine_tuned: LearnedEstimator) -> dict[str, Any]:
    maze, rng, images = make_traversability_map(episode.map), np.random.default_rng(0), []
    with open_camera_ring(episode, "cellar") as ring:

        def render_and_store(pose: Pose) -> Panorama:
            images.append(ring.render(pose))
            return images[-1]

        camera_scores = _score_episode(GazeboCameraRobot(maze, episode, render_and_store), fine_tuned)
    scores_by_condition = {
        _CAMERA_CONDITION: camera_scores,
        "tuned, shuffled": _score_episode(GazeboCameraRobot(maze, episode, lambda _: rng.choice(images)), fine_tuned),
        "tuned, no camera": _score_episode(GridRobot(maze, episode, LASER_ONLY_CONFIG), fine_tuned),
        "shipped, no camera": _score_episode(GridRobot(maze, episode, LASER_ONLY_CONFIG), pretrained),
    }
    accepted = {
        estimator.revision: list(map(estimator.model.ood_detector.is_in_distribution, images))
        for estimator in (pretrained, fine_tuned)
    }
    shortest_m = maze.compute_shortest_distance(episode.start, episode.goal)
    return {"shortest": shortest_m, "accepted": accepted, "trips": scores_by_condition}


def _score_episode(robot: GridRobot, estimator: LearnedEstimator) -> tuple[float, bool, int, int]:
    """Return the distance, whether the goal was reached, the number of correct choices and the number of junctions."""
    trajectory = run_episode(robot, NavigatorAgent(make_navigator(robot, estimator=estimator)))
    choices = find_junction_choices(robot.traversability_map, robot.episode, trajectory.path)
    return trajectory.distance_m, trajectory.reached, sum(choice.is_correct for choice in choices), len(choices)


if __name__ == "__main__":
    app()
