"""Measure how often the map check holds a robot that restarts at its dock, and misses one that restarts elsewhere.

A first run drives from the dock to a goal, with a zone beside the end of its path. Each later run has SLAM's frame
at its own start pose, and other sensor noise, people and doors.
"""

import math
import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import typer

from whynot.errors import InvalidInputError
from whynot.keepout.map_verifier import MapVerifier
from whynot.keepout.regions import KeepoutZone
from whynot.mapping.grid import GridMap, Pose
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.poses import compose_poses, invert_pose
from whynot.simulation.agents import KnownMapAgent
from whynot.simulation.episodes import Episode
from whynot.simulation.registry import load_world
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.traversability import TraversabilityMap

Run = list[tuple[GridMap, Pose, float]]  # The map, the pose and the distance traveled, in the world's frame.

_MAX_STEP_COUNT = 50
_DOCKING_ERROR_STD = 0.03, 0.03, math.radians(0.5)  # Standard deviations of x, y and yaw.


def record_run(traversability_map: TraversabilityMap, episode: Episode, config: RobotConfig) -> Run:
    # Without glass, which would replace different walls in each run.
    with patch("whynot.simulation.hazards._GLASS_PANE_COUNT", 0):
        robot, agent, run = GridRobot(traversability_map, episode, config), KnownMapAgent(), []
    while len(run) < _MAX_STEP_COUNT and math.dist(robot.pose[:2], episode.goal) > 1:
        run.append((robot.mapper.grid, robot.pose, robot.distance_traveled_m))
        robot.follow_path(agent(robot))
    return run


def record_runs(seed: int) -> dict[str, Run]:
    """Record a run from each start. Odd seeds have a 3.5 m laser. Half have noisy SLAM, and all have hazards."""
    traversability_map, rng = TraversabilityMap(load_world(f"building:{seed}"), 0.22), np.random.default_rng(seed)
    episode = traversability_map.sample_episode(rng, min_separation_m=15)
    path = traversability_map.plan_shortest_path(episode.start, episode.goal)
    offsets_m = np.linalg.norm(path - episode.start, axis=1)
    starts = {
        "first": episode.start,
        "dock": episode.start,
        "near": tuple(path[np.argmax(offsets_m > rng.uniform(1, 3))]),
        "far": next(
            start for start in iter(lambda: traversability_map.sample_episode(rng).start, None)
            if min(math.dist(start, episode.start), math.dist(start, episode.goal)) > 5
        ),
    }  # fmt: skip
    config = {"camera": False, "hazards": True, "noisy": seed % 4 > 1, "laser_range": 3.5 if seed % 2 else 12.0}
    return {
        name: record_run(
            traversability_map, episode.model_copy(update={"start": start}), RobotConfig(style=style, **config)
        )
        for style, (name, start) in enumerate(starts.items())
    }


def find_first_hold(path: Path, zone: KeepoutZone, run: Run, frame: Pose) -> float:
    """Return the meters traveled before the first hold, or inf, if SLAM's frame is at `frame`."""
    verifier, frame_from_world = MapVerifier(path), invert_pose(frame)
    for grid, pose, distance_m in run:
        try:
            planning_map = PlanningMap(
                replace(grid, origin=compose_poses(frame_from_world, grid.origin)),
                compose_poses(frame_from_world, pose),
                (0, 0),
            )
        except InvalidInputError:  # Noise has placed an obstacle under the robot.
            continue
        if verifier.find_map_mismatch(planning_map, (zone,)):
            return distance_m
    return math.inf


def evaluate_runs(runs: dict[str, Run], seed: int, *, dock_only: bool) -> Iterator[tuple[str, float]]:
    """Yield each restart case with its distance to the first hold. With `dock_only`, the signature is of one scan."""
    rng = np.random.default_rng(seed)
    dock, near, far = (runs[name][0][1][:2] for name in ("first", "near", "far"))
    zone = KeepoutZone(name="stairs", places=[np.subtract(runs["first"][-1][1][:2], dock).tolist()], radius=1.0)
    docked = tuple(rng.normal((*dock, 0.0), _DOCKING_ERROR_STD))
    zone_error_m = math.dist(compose_poses(docked, (*zone.places[0], 0.0))[:2], np.add(dock, zone.places[0]))
    cases = {
        "The same dock, exactly": ("dock", (*dock, 0.0)),
        f"The same dock, with the zone {'under' if zone_error_m < 0.3 else 'over'} 0.3 m out": ("dock", docked),
        "The same dock, turned by 5 to 180 degrees": ("dock", (*dock, math.radians(rng.uniform(5, 180)))),
        "1 to 3 m away, with the same heading": ("near", (*near, 0.0)),
        "Elsewhere, with the same heading": ("far", (*far, 0.0)),
        "Elsewhere, with any heading": ("far", (*far, rng.uniform(0, math.tau))),
    }
    with TemporaryDirectory() as directory:
        stored_path, copy_path = Path(directory, "stored.json"), Path(directory, "copy.json")
        first_run = runs["first"][: 1 if dock_only else None]
        yield "No restart", find_first_hold(stored_path, zone, first_run, (*dock, 0.0))
        for case, (name, frame) in cases.items():
            yield case, find_first_hold(shutil.copy(stored_path, copy_path), zone, runs[name], frame)


def print_table(distances_m: dict[str, list[float]]) -> None:
    print("| Restart | Runs | Held before moving | Held within 5 m | Held at all |\n|---|---|---|---|---|")
    for case, values in sorted(distances_m.items()):
        counts = [sum(value <= limit_m for value in values) for limit_m in (0, 5, 1e9)]
        print(f"| {case} | {len(values)} | {' | '.join(map(str, counts))} |")


def main(first: int = 100, buildings: int = 60) -> None:
    tables = {dock_only: defaultdict(list) for dock_only in (False, True)}
    for seed in range(first, first + buildings):
        runs = record_runs(seed)
        for dock_only, distances_m in tables.items():
            for case, distance_m in evaluate_runs(runs, seed, dock_only=dock_only):
                distances_m[case].append(distance_m)
    for dock_only, distances_m in tables.items():
        print(f"\nWith a signature of {'the dock alone' if dock_only else 'a whole trip'}:\n")
        print_table(distances_m)


if __name__ == "__main__":
    typer.run(main)
