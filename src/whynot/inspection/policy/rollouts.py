"""Rollouts from many starts to one goal, and the actions taken in each region of the map.

A subgoal's optimistic cost is the distance to the goal through it, if all unknown space were free.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from whynot.config import Settings
from whynot.errors import ConfigError
from whynot.mapping.grid import Point, validate_point
from whynot.parallel import TaskRunner
from whynot.planning.decision import CandidateSubgoal, Decision
from whynot.simulation.agents import NavigatorAgent, OptimisticAgent, make_navigator
from whynot.simulation.caching import load_cached_estimator, load_cached_traversability_map
from whynot.simulation.episodes import Episode
from whynot.simulation.robot import LASER_ONLY_CONFIG, GridRobot, RobotConfig
from whynot.simulation.runner import Trajectory, get_max_distance, run_episode
from whynot.simulation.traversability import TraversabilityMap

_START_CANDIDATE_COUNT = 400
_COST_TOLERANCE_M = 0.5


class ActionCategory(StrEnum):
    """What a decision heads for. The values appear in the figure's legend and in the JSON output."""

    GOAL = "the goal itself"
    SHORTEST = "the subgoal with the shortest conceivable trip"
    LIKELIEST = "the likeliest subgoal, by a longer way"
    OTHER = "another subgoal"


class RolloutStep(NamedTuple):
    """One decision of a rollout.

    Attributes:
        heading: The direction in radians of the motion that followed.
        shortest_p_success: Of the subgoal with the lowest optimistic cost.
        likeliest_extra_m: By how much the likeliest subgoal's optimistic cost exceeds the lowest.
    """

    position: Point
    heading: float
    action: ActionCategory
    shortest_p_success: float | None = None
    likeliest_extra_m: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return {
            "place": self.position,
            "heading": self.heading,
            "action": self.action,
            "shortest_p_success": self.shortest_p_success,
            "likeliest_extra_m": self.likeliest_extra_m,
        }


class Rollout(NamedTuple):
    episode: Episode
    trajectory: Trajectory
    optimistic_trajectory: Trajectory
    steps: list[RolloutStep]

    def to_dict(self) -> dict[str, Any]:
        """Return the episode and both trajectories, without the steps."""
        baseline = {"optimistic": _trajectory_to_dict(self.optimistic_trajectory)}
        return self.episode.model_dump() | _trajectory_to_dict(self.trajectory) | baseline


class Region(NamedTuple):
    """The decisions made in one square of the map.

    Attributes:
        action: The most frequent category.
        heading: The circular mean of the steps' headings, in radians.
        heading_concentration: Their mean resultant length: 1 if all are equal, and 0 if they cancel out.
    """

    center: Point
    action: ActionCategory
    heading: float
    heading_concentration: float
    counts: dict[ActionCategory, int]

    def to_dict(self) -> dict[str, Any]:
        return {
            "centre": self.center,
            "action": self.action,
            "heading": self.heading,
            "accord": self.heading_concentration,
            "counts": self.counts,
        }


def roll_out(
    world: str | Path,
    goal: Point | None = None,
    estimator: str | Path = "default",
    *,
    trips: int = 16,
    seed: int = 0,
    rig: RobotConfig = LASER_ONLY_CONFIG,
    workers: TaskRunner | None = None,
) -> Iterator[Rollout]:
    """Run `trips` episodes from starts spread over the map, and yield each as it finishes.

    Args:
        world: A map's YAML file, "building:SEED" or "maze:SEED".
        goal: Sampled at random by default.
    """
    traversability_map = load_cached_traversability_map(str(world), Settings().robot_radius)
    rng = np.random.default_rng(seed)
    load_cached_estimator(str(estimator))  # Rejects a mistyped name before any worker starts.
    goal = traversability_map.sample_episode(rng).goal if goal is None else validate_point(goal, "the goal")
    traversability_map.validate_position(goal, "goal")
    starts = _sample_starts(traversability_map, goal, trips, rng)
    episodes = [Episode(map=str(world), start=start, goal=goal) for start in starts]
    completed = (workers or TaskRunner(1)).map_unordered(partial(_run_rollout, str(estimator), rig), episodes)
    return (rollout for _, rollout in completed)


def actions_by_region(rollouts: Sequence[Rollout], side: float = 2.0) -> list[Region]:
    """Summarize the decisions in each square of `side` meters that contains any."""
    if not 0 < side < math.inf:
        raise ConfigError(f"side must be a positive, finite number of meters, got {side}")
    steps_by_square = defaultdict(list)
    for rollout in rollouts:
        for step in rollout.steps:
            steps_by_square[step.position[0] // side, step.position[1] // side].append(step)
    regions = []
    for (column, row), steps in sorted(steps_by_square.items()):
        counts = Counter(step.action for step in steps)
        mean_direction = np.mean([np.exp(1j * step.heading) for step in steps])
        regions.append(
            Region(
                center=((column + 0.5) * side, (row + 0.5) * side),
                action=max(ActionCategory, key=counts.__getitem__),
                heading=float(np.angle(mean_direction)),
                heading_concentration=float(abs(mean_direction)),
                counts=dict(counts),
            )
        )
    return regions


def _sample_starts(
    traversability_map: TraversabilityMap, goal: Point, count: int, rng: np.random.Generator
) -> list[Point]:
    """Select starts by farthest-point sampling: each is the candidate farthest from the goal and earlier starts."""
    cells = np.argwhere(traversability_map.compute_distances_to(goal).reached_mask)
    candidate_cells = cells[rng.integers(len(cells), size=max(_START_CANDIDATE_COUNT, count))]
    candidates = traversability_map.world.grid.cells_to_world(candidate_cells)
    distances_m, starts = np.linalg.norm(candidates - goal, axis=1), []
    for _ in range(count):
        x, y = candidates[distances_m.argmax()].round(4).tolist()
        starts.append((x, y))
        distances_m = np.minimum(distances_m, np.linalg.norm(candidates - (x, y), axis=1))
    return starts


def _run_rollout(estimator_name: str, robot_config: RobotConfig, episode: Episode) -> Rollout:
    traversability_map = load_cached_traversability_map(episode.map, Settings().robot_radius)
    baseline = run_episode(GridRobot(traversability_map, episode, robot_config), OptimisticAgent())
    robot, decision_log = GridRobot(traversability_map, episode, robot_config), []
    navigator = make_navigator(robot, estimator=load_cached_estimator(estimator_name))
    agent = NavigatorAgent(navigator, lambda decision: decision_log.append((robot.path[-1], decision)))
    trajectory = run_episode(robot, agent, max_distance_m=get_max_distance(baseline.distance_m))
    next_positions = [*(position for position, _ in decision_log[1:]), trajectory.path[-1]]
    steps = [
        _make_step(position, next_position, decision)
        for (position, decision), next_position in zip(decision_log, next_positions, strict=False)
        if next_position != position
    ]
    return Rollout(episode, trajectory, baseline, steps)


def _make_step(position: Point, next_position: Point, decision: Decision) -> RolloutStep:
    heading = math.atan2(next_position[1] - position[1], next_position[0] - position[0])
    if not (chosen := decision.chosen):
        return RolloutStep(position, heading, ActionCategory.GOAL)
    shortest = min(decision.subgoals, key=_get_optimistic_cost)
    likeliest = max(decision.subgoals, key=lambda subgoal: (subgoal.p_success, -_get_optimistic_cost(subgoal)))
    if _get_optimistic_cost(chosen) <= _get_optimistic_cost(shortest) + _COST_TOLERANCE_M:
        action = ActionCategory.SHORTEST
    else:
        action = ActionCategory.LIKELIEST if chosen is likeliest else ActionCategory.OTHER
    extra_cost_m = _get_optimistic_cost(likeliest) - _get_optimistic_cost(shortest)
    return RolloutStep(position, heading, action, shortest.p_success, extra_cost_m)


def _get_optimistic_cost(subgoal: CandidateSubgoal) -> float:
    return subgoal.robot_distance + subgoal.least_success_cost


def _trajectory_to_dict(trajectory: Trajectory) -> dict[str, Any]:
    return {
        "reached": trajectory.reached,
        "distance_m": trajectory.distance_m,
        "path": trajectory.path,
        "trespasses": trajectory.violation_count,
    }
