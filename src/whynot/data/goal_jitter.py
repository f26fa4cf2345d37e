"""Varies the goal between the training decisions of one trip."""

import math

from whynot.mapping.grid import Point, Pose

_GOAL_JITTER_FRACTION = 0.5  # Of the straight-line distance to the goal.
_MIN_GOAL_JITTER_RADIUS_M = 7.0


def compute_goal_jitter_radius(robot_position: Point | Pose, goal: Point) -> float:
    """Return the radius in meters around a trip's goal from which a training decision's goal is sampled.

    With a fixed goal, a subgoal would keep its label throughout the trip, and a network would memorize it.
    """
    return max(_MIN_GOAL_JITTER_RADIUS_M, _GOAL_JITTER_FRACTION * math.dist(robot_position[:2], goal))
