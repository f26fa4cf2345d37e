"""The follower's path planner and its pure pursuit controller."""

import math

import numpy as np

from whynot.mapping.grid import Point, Pose, get_disc_offsets
from whynot.mapping.planning_map import PlanningMap
from whynot.ros.nav2.clearance import Waypoints, increase_clearance

_CLEARANCE_MARGIN_M = 0.15  # Beyond the robot's radius, where the free space allows.
_LOOKAHEAD_DISTANCE_M = 0.3
_ROTATE_IN_PLACE_THRESHOLD_RAD = 0.6
_ROTATION_GAIN_PER_S = 4.0


def plan_path(planning_map: PlanningMap) -> Waypoints:
    """Return the shortest path to the goal with added clearance, or an empty one if known free space has none."""
    end = planning_map.reachable_goal or _find_reachable_point_near_goal(planning_map)
    if end is None:
        return np.empty((0, 2))
    return increase_clearance(planning_map.route_to(end), planning_map, _CLEARANCE_MARGIN_M)


def prune_path(path: Waypoints, pose: Pose) -> Waypoints:
    """Drop the waypoints before the one that is nearest to `pose`."""
    return path[np.argmin(np.linalg.norm(path - pose[:2], axis=1)) :]


def compute_velocity(
    path: Waypoints, pose: Pose, *, max_speed_mps: float, max_turn_rate_radps: float
) -> tuple[float, float]:
    """Return the linear and the angular velocity that follow a pruned path."""
    offsets = path - pose[:2]
    is_beyond_lookahead = np.linalg.norm(offsets, axis=1) >= _LOOKAHEAD_DISTANCE_M
    dx, dy = offsets[np.argmax(is_beyond_lookahead) if is_beyond_lookahead.any() else -1]
    bearing_rad = math.remainder(math.atan2(dy, dx) - pose[2], math.tau)
    if abs(bearing_rad) > _ROTATE_IN_PLACE_THRESHOLD_RAD:
        return 0.0, min(max(_ROTATION_GAIN_PER_S * bearing_rad, -max_turn_rate_radps), max_turn_rate_radps)
    curvature = 2 * math.sin(bearing_rad) / max(math.hypot(dx, dy), _LOOKAHEAD_DISTANCE_M)
    speed_mps = max_speed_mps / max(1.0, max_speed_mps * abs(curvature) / max_turn_rate_radps)
    return speed_mps, speed_mps * curvature


def _find_reachable_point_near_goal(planning_map: PlanningMap) -> Point | None:
    """Return the reachable point that is nearest to the goal, within `goal_tolerance`."""
    grid = planning_map.grid
    offsets = get_disc_offsets(planning_map.settings.goal_tolerance / grid.resolution)
    for cell in map(tuple, offsets + planning_map.goal_cell):
        if grid.contains_cell(cell) and planning_map.reachable[cell]:
            return grid.cell_to_world(cell)
    return None
