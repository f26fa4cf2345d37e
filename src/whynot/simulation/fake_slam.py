"""A fake slam_toolbox with its default parameters, whose maps are delayed and have gaps between beams."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import FREE, OCCUPIED, UNKNOWN, GridMap, Pose
from whynot.mapping.poses import compose_poses, invert_pose
from whynot.mapping.scan import Scan
from whynot.numba_cache import njit

MAP_UPDATE_PERIOD_S = 5.0
_KEYFRAME_INTERVAL_M = 0.5  # A stationary robot adds no scans.
_MIN_PASS_COUNT = 3  # For a cell to become known.
_OCCUPIED_HIT_RATIO = 0.1
_MAX_HIT_RANGE_M = 20.0
_POSE_ERROR_STD = 0.02, 0.02, 0.004  # x (m), y (m), yaw (rad).
_POSE_ERROR_CORRELATION = 0.9  # Between consecutive keyframes.
_MARGIN_M = 1.0  # Around the world, since errors can place a wall outside it.


class FakeSlam:
    """Maps from the ground-truth pose plus correlated noise, with no scan matching. Cells align with `world_grid`."""

    def __init__(self, world_grid: GridMap, rng: np.random.Generator) -> None:
        margin = math.ceil(_MARGIN_M / world_grid.resolution)
        row_count, column_count = world_grid.cells.shape
        padded = world_grid.crop((-margin, -margin), (row_count + margin, column_count + margin))
        self._grid = replace(padded, cells=np.full_like(padded.cells, UNKNOWN))
        self._counts = np.zeros((*padded.cells.shape, 2), np.int32)  # Passes and hits.
        self._bounding_box = np.array([padded.cells.shape, (0, 0)])  # Of the traced cells; the upper end is exclusive.
        self._rng = rng
        self._pose_error = np.zeros(3)
        self._last_keyframe_pose: Pose | None = None
        self.map_from_odom: Pose = (0.0, 0.0, 0.0)

    @property
    def grid(self) -> GridMap:
        return self._grid.crop(*self._bounding_box.tolist())

    def add_scan(self, scan: Scan, odometry_pose: Pose) -> None:
        """Add a scan whose pose is the ground truth, if the robot has moved far enough since the last keyframe."""
        last_pose = self._last_keyframe_pose
        if last_pose and math.dist(last_pose[:2], odometry_pose[:2]) < _KEYFRAME_INTERVAL_M:
            return
        self._last_keyframe_pose = odometry_pose
        innovation = math.sqrt(1 - _POSE_ERROR_CORRELATION**2) * self._rng.normal(0, _POSE_ERROR_STD)
        self._pose_error = _POSE_ERROR_CORRELATION * self._pose_error + innovation
        x, y, yaw = (self._pose_error + scan.pose).tolist()
        self.map_from_odom = compose_poses((x, y, yaw), invert_pose(odometry_pose))

        grid, has_return = self._grid, scan.has_return  # A beam without a return clears no cells.
        ranges_m, bearings = scan.ranges[has_return], scan.angles[has_return] + (yaw - grid.origin[2])
        ranges_cells, origin = np.minimum(ranges_m, _MAX_HIT_RANGE_M) / grid.resolution, grid.world_to_grid((x, y))
        endpoints = origin + ranges_cells[:, None] * np.column_stack([np.sin(bearings), np.cos(bearings)])
        cells = np.clip(np.floor(np.vstack([origin, endpoints])), 0, np.subtract(grid.cells.shape, 1)).astype(np.int64)
        low, high = self._bounding_box
        self._bounding_box = np.array([np.minimum(low, cells.min(0)), np.maximum(high, cells.max(0) + 1)])
        _trace_beams(self._counts, grid.cells, cells[0], cells[1:], ranges_m < _MAX_HIT_RANGE_M)


@njit(cache=True)
def _trace_beams(
    counts: NDArray[np.int32],
    cells: NDArray[np.int8],
    origin_cell: NDArray[np.int64],
    end_cells: NDArray[np.int64],
    has_hit: NDArray[np.bool_],
) -> None:
    """Update `counts` and `cells` along each beam. A hit also counts as a second pass through its cell."""
    for beam in range(len(end_cells)):
        row_offset, column_offset = end_cells[beam, 0] - origin_cell[0], end_cells[beam, 1] - origin_cell[1]
        step_count = max(abs(row_offset), abs(column_offset), 1)
        for step in range(step_count + 1):
            row = origin_cell[0] + round(row_offset * step / step_count)
            column = origin_cell[1] + round(column_offset * step / step_count)
            is_hit = step == step_count and has_hit[beam]
            counts[row, column, 0] += 1 + is_hit
            counts[row, column, 1] += is_hit
            pass_count, hit_count = counts[row, column, 0], counts[row, column, 1]
            if pass_count >= _MIN_PASS_COUNT:
                cells[row, column] = OCCUPIED if hit_count > _OCCUPIED_HIT_RATIO * pass_count else FREE
