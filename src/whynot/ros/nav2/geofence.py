"""Keeps Nav2, which plans its own path without whynot's keepouts, out of them.

The geofence gives Nav2 intermediate goals around the keepouts, and detects a plan or a motion that would enter one.
"""

import math
from bisect import bisect_left

import cv2
import numpy as np

from whynot.keepout.regions import Keepouts, PointArray, rasterize_keepouts
from whynot.mapping.distance_field import GridGraph
from whynot.mapping.grid import GridMap, Point, inflate_mask
from whynot.mapping.paths import compute_cumulative_distances
from whynot.mapping.planning_map import PlanningMap
from whynot.ros.nav2.clearance import Waypoints, increase_clearance

_MAX_DETOUR_RATIO = 1.5  # Nav2 is assumed not to prefer a path that is this many times longer than whynot's.
_MIN_GOAL_DISTANCE_M = 0.6  # Nav2 does not move for a much nearer goal.
_MIN_GOAL_DISTANCE_NEAR_STOP_M = 0.45
_NEAR_STOP_RADIUS_M = 1.5  # Around the position at which Nav2 was last stopped.
_CLEARANCE_MARGIN_M = 0.25  # Added to the intermediate goals' clearance, since Nav2 cuts the corners between them.
_MIN_CLEARANCE_RADIUS_FRACTION = 0.6  # A smaller clearance from a keepout is a violation.
_STOPPING_TIME_S = 0.6  # To cancel a goal and brake.
_MIN_VELOCITY_INTERVAL_S = 0.1
_MAX_VELOCITY_INTERVAL_S = 1.0
_CHECK_RESOLUTION_M = 0.04
_MAX_CHECK_DISTANCE_M = 20.0


class Geofence:
    def __init__(self, keepouts: Keepouts, robot_radius_m: float) -> None:
        self._keepouts = keepouts
        self._min_clearance_m = _MIN_CLEARANCE_RADIUS_FRACTION * robot_radius_m
        self._stop_positions: list[Point] = []  # The latest stop, and the earlier ones near it.
        self._motion_sample: tuple[Point, float] | None = None  # A position and its time.

    def truncate_path(self, path: Waypoints, raw_map: PlanningMap, planning_map: PlanningMap) -> Waypoints:
        """Return the longest prefix of `path` whose end Nav2 will not reach by a shortcut through a keepout.

        Args:
            raw_map: The map without keepouts, on which Nav2 plans.
            planning_map: The map with keepouts, on which `path` was planned.
        """
        if not self._keepouts or len(path) < 2:
            return path
        position = planning_map.pose[:2]
        is_near_stop = any(math.dist(stop, position) < _NEAR_STOP_RADIUS_M for stop in self._stop_positions[-1:])
        safe_count = 0 if is_near_stop else self._count_safe_waypoints(path, raw_map)
        if safe_count == len(path):
            return path
        shifted_path = increase_clearance(path, planning_map, _CLEARANCE_MARGIN_M)
        min_distance_m = _MIN_GOAL_DISTANCE_NEAR_STOP_M if is_near_stop else _MIN_GOAL_DISTANCE_M
        is_far_enough = np.linalg.norm(shifted_path - position, axis=1) >= min_distance_m
        return shifted_path[: max(safe_count, is_far_enough.argmax() + 1)] if is_far_enough.any() else path

    def path_violates(self, position: Point, path: PointArray) -> bool:
        """Return True if `path` has less than the minimum clearance from a keepout, and less than `position` has."""
        if not self._keepouts:
            return False
        resolution_m, min_clearance_m = _CHECK_RESOLUTION_M, self._min_clearance_m
        points = np.vstack([position, path[np.linalg.norm(path - position, axis=1) < _MAX_CHECK_DISTANCE_M]])
        origin = np.floor((points.min(0) - min_clearance_m) / resolution_m - 2) * resolution_m
        column_count, row_count = ((points.max(0) + min_clearance_m - origin) / resolution_m + 3).astype(np.int64)
        grid = GridMap(np.zeros((row_count, column_count), np.int8), resolution_m, (origin[0], origin[1], 0.0))
        is_allowed = ~rasterize_keepouts(self._keepouts, grid)
        clearance_map = cv2.distanceTransform(is_allowed.view(np.uint8), cv2.DIST_L2, 3) * resolution_m
        cells = grid.world_to_grid(points).astype(np.int64)
        robot_clearance_m, *path_clearances_m = clearance_map[tuple(cells.T)].tolist()
        threshold_m = min(min_clearance_m, max(robot_clearance_m - resolution_m, resolution_m / 2))
        return min(path_clearances_m, default=math.inf) < threshold_m

    def motion_violates(self, position: Point, now_s: float) -> bool:
        """Return True if the robot's velocity leads into a keepout within the stopping time. Call it for each pose."""
        if self._motion_sample is None:
            self._motion_sample = position, now_s
            return False
        previous_position, previous_time_s = self._motion_sample
        elapsed_s = now_s - previous_time_s
        if 0 <= elapsed_s < _MIN_VELOCITY_INTERVAL_S:
            return False
        self._motion_sample = position, now_s
        if not 0 < elapsed_s < _MAX_VELOCITY_INTERVAL_S:
            return False
        displacement = np.subtract(position, previous_position) * _STOPPING_TIME_S / elapsed_s
        if not displacement.any():
            return False
        return self.path_violates(position, np.linspace(position, position + displacement, 20))

    def record_stop(self, position: Point) -> int:
        """Record that Nav2 was stopped for a violation, and return the number of consecutive stops near `position`."""
        nearby_stops = [stop for stop in self._stop_positions if math.dist(stop, position) < _NEAR_STOP_RADIUS_M / 2]
        self._stop_positions = [*nearby_stops, position]
        return len(self._stop_positions)

    def _count_safe_waypoints(self, path: Waypoints, raw_map: PlanningMap) -> int:
        """Count the leading waypoints to which no path within `_MAX_DETOUR_RATIO` touches a keepout."""
        grid, is_traversable = raw_map.grid, ~raw_map.blocked
        is_forbidden = inflate_mask(rasterize_keepouts(self._keepouts, grid), self._min_clearance_m, grid.resolution)
        is_interior = cv2.erode(is_forbidden.view(np.uint8), np.ones((3, 3), np.uint8)).view(np.bool_)
        edge_cells = np.argwhere(is_forbidden & ~is_interior & is_traversable)
        edge_points = grid.cells_to_world(edge_cells)
        # The robot's own cell may be too near a wall to be traversable. Starting around it only shortens the paths.
        start_cells = raw_map.get_cells_within(raw_map.robot_cell, raw_map.settings.robot_radius + 2 * grid.resolution)
        distance_field = GridGraph(is_traversable, grid.resolution, raw_map.block_size).compute_distances(start_cells)
        edge_distances_m = np.maximum(
            distance_field.get_distances(edge_cells), np.linalg.norm(edge_points - path[0], axis=1)
        )
        path_distances_m = compute_cumulative_distances(path)

        def has_shortcut(index: int) -> bool:
            lower_bounds_m = edge_distances_m + np.linalg.norm(edge_points - path[index], axis=1)
            return bool((lower_bounds_m <= _MAX_DETOUR_RATIO * path_distances_m[index]).any())

        # If a waypoint has a shortcut, so have all later ones.
        return bisect_left(range(len(path)), True, key=has_shortcut)
