"""What the ROS demo and the single-process demos share: the episode, when to query, and the final report."""

import math
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np

from whynot.config import Settings
from whynot.inspection.attribution_target import SaliencyUnavailableError
from whynot.mapping.grid import Point
from whynot.mapping.paths import compute_path_length
from whynot.planning.decision import Decision
from whynot.recording.trip_file import RECORDING_SUFFIX
from whynot.simulation.agents import OptimisticAgent
from whynot.simulation.episodes import Episode
from whynot.simulation.registry import load_world
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.runner import run_episode
from whynot.simulation.traversability import TraversabilityMap
from whynot.terminal import print_text
from whynot.visualization.payload import ReportOptions
from whynot.visualization.report import save_report

DEFAULT_WORLD = "building:1"

_TARGET_PATH_LENGTH_M = 40.0  # Long enough to involve choices, and short enough to watch.
_CANDIDATE_EPISODE_COUNT = 20
_MIN_QUERY_DISTANCE_M = 5.0  # From the start.
_BASELINE_NAME = "Optimistic planner"
_BASELINE_DESCRIPTION = "the usual baseline, which takes the shortest path as if all unseen space were free"


@dataclass(frozen=True)
class AnsweredQuery:
    """A why-not query about `subgoal_id`, with its explanation."""

    decision: Decision
    subgoal_id: int
    summary: str
    explanation_text: str

    def __str__(self) -> str:
        query = f"Heading for Subgoal {self.decision.order[0]}. Why not Subgoal {self.subgoal_id}?"
        return f"\n{query}\n\n{self.summary}\n\n{self.explanation_text}\n"


class DemoScenario:
    """An episode in a world, selected by its shortest path alone and never by how a planner performs on it.

    With `maximize_detour` it is the episode whose shortest path most exceeds the straight line, so that advice helps.
    """

    def __init__(self, world_name: str = DEFAULT_WORLD, seed: int = 0, *, maximize_detour: bool = False) -> None:
        self.traversability_map = TraversabilityMap(load_world(world_name), Settings().robot_radius)
        rng = np.random.default_rng(seed)
        episodes = [self.traversability_map.sample_episode(rng) for _ in range(_CANDIDATE_EPISODE_COUNT)]
        if maximize_detour:
            self.episode = max(episodes, key=self._compute_detour)
        else:
            self.episode = min(episodes, key=self._compute_length_error)

    def __str__(self) -> str:
        start, goal = (f"({x:.1f}, {y:.1f})" for x, y in (self.episode.start, self.episode.goal))
        return f"Driving from {start} to {goal} in {self.episode.map}, which the robot has never seen."

    def make_robot(self, *, has_camera: bool = True) -> GridRobot:
        """Return a simulated robot at the episode's start."""
        return GridRobot(self.traversability_map, self.episode, RobotConfig(camera=has_camera))

    def is_ready_for_query(self, decision: Decision) -> bool:
        """Return True if the robot has left the start, and `decision` has at least two candidate subgoals."""
        if decision.pose is None or len(decision.subgoals) < 2:
            return False
        return math.dist(decision.pose[:2], self.episode.start) >= _MIN_QUERY_DISTANCE_M

    def report_against_baseline(
        self, path: list[Point], query: AnsweredQuery | None, recording_path: Path, estimator: str
    ) -> None:
        """Compare a finished trip with the optimistic planner's. The report opens at `query`, with its saliency."""
        baseline = run_episode(self.make_robot(has_camera=False), OptimisticAgent())
        if not query:
            print_text("The robot never had two subgoals to choose between, so nothing was asked.")
        options = ReportOptions(
            path=path,
            other_paths={_BASELINE_NAME: baseline.path},
            path_descriptions={_BASELINE_NAME: _BASELINE_DESCRIPTION},
            question=(query.decision.id, query.subgoal_id) if query else None,
            evidence=estimator if query else None,
            evidence_for=0,
        )
        self.report_results("whynot", recording_path, options)

    def report_results(self, label: str, recording_path: Path, options: ReportOptions) -> None:
        """Print the lengths of the trip (as `label`), the other paths and the shortest path, and save the report."""
        paths = {label: options.path or (), **{name.lower(): path for name, path in options.other_paths.items()}}
        lengths_m = {name: compute_path_length(path) for name, path in paths.items()}
        lengths_m["with a known map"] = self._compute_shortest_distance(self.episode)
        rows = (f"  {name:<20}{length_m:6.1f} m" for name, length_m in lengths_m.items())
        print_text("Reached the goal.", *rows, sep="\n")
        print_text(f"Recorded the trip in {recording_path}; writing its report.", flush=True)
        options = replace(options, title=f"A trip through {Path(self.episode.map).name}", pictures=True)
        report_path = recording_path.with_suffix(".html")
        try:
            save_report(recording_path, report_path, options)
        except SaliencyUnavailableError as error:
            save_report(recording_path, report_path, replace(options, evidence=None))
            print_text(f"The report has no evidence: {error}")
        print_text(f"Open the trip's report in a browser: {report_path}")

    def _compute_shortest_distance(self, episode: Episode) -> float:
        return self.traversability_map.compute_shortest_distance(episode.start, episode.goal) or 0.0

    def _compute_detour(self, episode: Episode) -> float:
        return self._compute_shortest_distance(episode) - math.dist(episode.start, episode.goal)

    def _compute_length_error(self, episode: Episode) -> float:
        return abs(self._compute_shortest_distance(episode) - _TARGET_PATH_LENGTH_M)


def find_unused_recording_path(directory: Path, prefix: str) -> Path:
    """Return PREFIX-N.trip for the lowest N that no recording, report or log directory in `directory` uses."""
    index = next(index for index in count(1) if not any(directory.glob(f"{prefix}-{index}[.-]*")))
    return directory / f"{prefix}-{index}{RECORDING_SUFFIX}"
