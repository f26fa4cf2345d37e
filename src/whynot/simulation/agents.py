"""The planners that can drive a simulated robot.

An agent takes the robot and returns waypoints that start at it: one point to stand still, and none to end the trip.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from whynot.config import Settings
from whynot.keepout.conversions import load_static_keepouts
from whynot.keepout.overlay import apply_keepouts, extract_costmap_obstacles
from whynot.keepout.regions import Keepouts
from whynot.mapping.distance_field import DistanceField
from whynot.mapping.grid import Cells, Floats, Point
from whynot.mapping.planning_map import PlanningMap
from whynot.navigation.commands import Command
from whynot.navigation.config import ExecutiveConfig
from whynot.navigation.executive import NavigationExecutive
from whynot.navigation.navigator import Navigator
from whynot.navigation.progress import DEFAULT_PROGRESS_TIMEOUT_S, ProgressCheckpoint
from whynot.navigation.recovery import RecoveryConfig
from whynot.navigation.snapshot import MapSnapshot
from whynot.navigation.states import TripState
from whynot.planning.decision import Decision
from whynot.simulation.robot import GridRobot

Waypoints = Floats
Agent = Callable[[GridRobot], Waypoints]


def make_navigator(robot: GridRobot, **options: Any) -> Navigator:
    """Return a navigator with the keepout mask of the world's drops. It has no budget: `run_episode` sets the limit."""
    return Navigator(keepout=robot.hazards.keepout if robot.hazards else None, budget=None, **options)


class NavigatorAgent:
    """Carries out a navigator's commands. The navigator is given only what the robot has sensed."""

    def __init__(self, navigator: Navigator, on_decision: Callable[[Decision], None] = lambda _: None) -> None:
        self.command: Command | None = None  # The latest.
        self._navigator, self._on_decision = navigator, on_decision
        self._progress_checker = _ProgressChecker()

    def __call__(self, robot: GridRobot) -> Waypoints:
        navigator, previous = self._navigator, self.command
        if previous and (failure_reason := self._progress_checker.find_failure(robot, previous)):
            navigator.report_target_failure(failure_reason, time=robot.time_s)
        has_stopped = _is_at_target(robot, previous)
        command = self.command = navigator.step(goal=robot.episode.goal, has_stopped=has_stopped, **_sense(robot))
        if command.decision and not (previous and previous.decision is command.decision):
            self._on_decision(command.decision)
        return _get_waypoints(command, robot)

    def plan_path_to_goal(self, robot: GridRobot, goal: Point) -> Waypoints:
        """Return the path to the target of a single decision for any `goal`, with no recovery or retries."""
        decision = self._navigator.decide(goal=goal, **_sense(robot))
        self._on_decision(decision)
        assert self._navigator.observation is not None
        return self._navigator.observation.terrain.route_to(decision.target) if decision.target else np.empty((0, 2))


class OptimisticAgent:
    """Takes the shortest path as if all unknown space were free, under the same executive as the learned planner."""

    def __init__(self, recovery_config: RecoveryConfig | None = None) -> None:
        self._executive = NavigationExecutive(ExecutiveConfig(recovery=recovery_config or RecoveryConfig()), None)
        self._progress_checker = _ProgressChecker()
        self._command: Command | None = None
        self._static_keepouts: Keepouts | None = None

    def __call__(self, robot: GridRobot) -> Waypoints:
        snapshot = self._make_snapshot(robot)
        planning_map, start_cells = snapshot.planning_map, snapshot.planning_map.start_cells
        goal_field = planning_map.compute_goal_distance_field(~planning_map.blocked, 1, target_cells=start_cells)
        start_cells = start_cells[np.isfinite(goal_field.get_distances(start_cells))]
        cells = goal_field.trace_path(start_cells[0]) if len(start_cells) else start_cells
        path = planning_map.grid.cells_to_world(cells)
        if len(path) and not (robot.hazards or robot.config.noisy):
            return path  # No path can close in a static, exact map, so the executive would change nothing.

        executive, previous = self._executive, self._command
        if previous and previous.navigation_target and (reason := self._progress_checker.find_failure(robot, previous)):
            executive.report_target_failure(previous.navigation_target, reason, robot.time_s)
        executive.adopt_decision(snapshot, _make_optimistic_decision(cells, snapshot))
        # The decision's target is the edge of known space, so reaching it is no arrival.
        command = self._command = executive.step(robot.pose, robot.time_s, has_stopped=False)
        return path if command.state is TripState.APPROACHING else _get_waypoints(command, robot)

    def _make_snapshot(self, robot: GridRobot) -> MapSnapshot:
        settings = Settings(robot_radius=robot.traversability_map.radius_m)
        raw_map = PlanningMap(robot.mapper.grid, robot.pose, robot.episode.goal, settings)
        keepouts: Keepouts = ()
        if hazards := robot.hazards:
            if self._static_keepouts is None:
                self._static_keepouts = load_static_keepouts(hazards.keepout, None)
            keepouts = (*self._static_keepouts, *extract_costmap_obstacles(raw_map, hazards.detected_glass))
        return MapSnapshot(raw_map, keepouts, apply_keepouts(raw_map, keepouts), [])


class KnownMapAgent:
    """Takes the shortest path on the true map, which no planner can beat."""

    def __init__(self) -> None:
        self._goal_field: DistanceField | None = None

    def __call__(self, robot: GridRobot) -> Waypoints:
        self._goal_field = self._goal_field or robot.safe_traversability_map.compute_distances_to(robot.episode.goal)
        grid = robot.traversability_map.world.grid
        return grid.cells_to_world(self._goal_field.trace_path(grid.world_to_cell(robot.pose)))


class _ProgressChecker:
    """Fails a target by the same timeout as the Nav2 client does."""

    def __init__(self) -> None:
        self._checkpoint: ProgressCheckpoint | None = None

    def find_failure(self, robot: GridRobot, command: Command) -> str | None:
        """Return the failure reason if the robot, having carried out `command`, is making no progress."""
        checkpoint, self._checkpoint = self._checkpoint, None
        if (target := command.navigation_target) is None:
            return None
        if checkpoint is None or checkpoint.is_superseded(target.id, robot.pose[:2]):
            checkpoint = ProgressCheckpoint(target.id, robot.pose[:2], robot.time_s)
        failure_reason = checkpoint.find_timeout(robot.time_s, DEFAULT_PROGRESS_TIMEOUT_S)
        self._checkpoint = None if failure_reason else checkpoint
        return failure_reason


def _sense(robot: GridRobot) -> dict[str, Any]:
    """Return the robot's sensor data as keywords for `Navigator.step` and `Navigator.decide`."""
    return {
        "grid": robot.mapper.grid,
        "pose": robot.pose,
        "panorama": robot.render_panorama(),
        "obstacles": robot.hazards and robot.hazards.detected_glass,
        "time": robot.time_s,
    }


def _is_at_target(robot: GridRobot, command: Command | None) -> bool:
    resolution = robot.traversability_map.world.grid.resolution
    return bool(command and command.target and math.dist(command.target, robot.pose[:2]) < resolution)


def _get_waypoints(command: Command, robot: GridRobot) -> Waypoints:
    return command.path if command.target or command.state.is_terminal else np.array([robot.pose[:2]])


def _make_optimistic_decision(path: Cells, snapshot: MapSnapshot) -> Decision:
    """Return a decision without subgoals, whose target is the last cell of `path` before unknown space."""
    planning_map = snapshot.planning_map
    known_count = int(np.append(planning_map.free[tuple(path.T)], False).argmin())
    if not known_count:
        return Decision(subgoals=(), between=(), off_limits=snapshot.keepouts, no_way="the goal is walled in")
    target = planning_map.grid.cells_to_world(path)[known_count - 1].tolist()
    return Decision(subgoals=(), between=(), off_limits=snapshot.keepouts, arrival=target)
