"""Runs one simulated episode."""

import math
from dataclasses import dataclass

from whynot.config import Settings
from whynot.mapping.grid import Point
from whynot.navigation.recovery import DEFAULT_RECOVERY_TIMEOUT_S
from whynot.simulation.agents import Agent
from whynot.simulation.robot import GridRobot

_MAX_IDLE_DURATION_S = 2 * DEFAULT_RECOVERY_TIMEOUT_S  # Longer than any wait that the executive commands.
_ROUNDING_ERROR_M = 1e-9  # An agent may stop on a cell that is exactly `goal_tolerance` from an occupied goal.


@dataclass(frozen=True)
class Trajectory:
    reached: bool
    distance_m: float  # The length of `path`.
    path: list[Point]
    violation_count: int = 0  # Steps over a drop or into glass.

    @property
    def rounded_path(self) -> list[Point]:
        """`path` at the precision of result files."""
        return [(round(x, 4), round(y, 4)) for x, y in self.path]


def run_episode(robot: GridRobot, agent: Agent, *, max_distance_m: float = 10_000.0) -> Trajectory:
    """Plan and drive in turn, until the robot arrives, the agent gives up, or a distance or idle limit is reached.

    Arrival is measured against the true goal, whatever the agent reports.
    """
    goal, tolerance_m, last_motion_time_s = robot.episode.goal, Settings().goal_tolerance, robot.time_s
    while robot.time_s - last_motion_time_s < _MAX_IDLE_DURATION_S and robot.distance_traveled_m < max_distance_m:
        remaining_m, previous_distance_m = math.dist(robot.path[-1], goal), robot.distance_traveled_m
        if remaining_m <= tolerance_m or not len(waypoints := agent(robot)):
            if remaining_m > tolerance_m + _ROUNDING_ERROR_M:
                break
            return Trajectory(True, previous_distance_m + remaining_m, [*robot.path, goal], robot.violation_count)
        robot.follow_path(waypoints)
        if robot.distance_traveled_m > previous_distance_m:
            last_motion_time_s = robot.time_s
    return Trajectory(False, robot.distance_traveled_m, robot.path, robot.violation_count)


def get_max_distance(optimistic_m: float) -> float:
    """Return the distance at which an episode is stopped, given the optimistic planner's distance."""
    return 10 * optimistic_m + 200
