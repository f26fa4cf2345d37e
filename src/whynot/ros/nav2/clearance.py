"""Moves a path away from obstacles, where the free space allows."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.mapping.planning_map import PlanningMap

Waypoints = NDArray[np.float64]  # Shape (n, 2), spaced about one cell apart.

_OFFSET_COUNT = 21
_OFFSET_PENALTY = 0.1  # Meters of clearance that each meter of offset must gain.


def increase_clearance(path: Waypoints, planning_map: PlanningMap, margin_m: float) -> Waypoints:
    """Shift each waypoint but the last sideways, for a clearance of up to `margin_m` beyond the robot's radius."""
    grid, radius_m = planning_map.grid, planning_map.settings.robot_radius
    half_window = math.ceil(margin_m / grid.resolution)
    if len(path) <= 2 * half_window:
        return path
    clearance_map = cv2.distanceTransform((~planning_map.obstacles).view(np.uint8), cv2.DIST_L2, 5) * grid.resolution
    padded_path = np.pad(path, ((half_window, half_window), (0, 0)), mode="edge")
    tangents = padded_path[2 * half_window :] - padded_path[: -2 * half_window]
    normals = tangents[:, ::-1] * (-1, 1) / np.linalg.norm(tangents, axis=1, keepdims=True)
    offsets_m = np.linspace(-1, 1, _OFFSET_COUNT) * min(margin_m, radius_m)  # Within the radius, so never past a wall.
    candidates = path[:, None] + offsets_m[:, None] * normals[:, None]
    cells = (grid.world_to_grid(candidates) - 0.5).astype(np.float32)
    clearances_m = cv2.remap(clearance_map, cells[..., 1], cells[..., 0], cv2.INTER_LINEAR)
    scores = np.minimum(clearances_m, radius_m + margin_m) - _OFFSET_PENALTY * np.abs(offsets_m)
    return np.vstack([candidates[np.arange(len(path)), np.argmax(scores, axis=1)][:-1], path[-1]])
