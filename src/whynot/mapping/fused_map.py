"""Fuses the SLAM map with recent laser scans.

SLAM's first map may be nearly empty, and its next may be seconds away. It leaves unknown both what it has observed
sparsely and what lies along beams with no return. It also retains people and doors long after they have moved.
"""

import numpy as np
from numpy.typing import NDArray

from whynot.mapping.evidence_grid import get_cells_under
from whynot.mapping.grid import FREE, OCCUPIED, UNKNOWN, GridMap, Mask, Pose, get_disc_offsets, inflate_mask
from whynot.mapping.laser_mapper import LaserMapper
from whynot.mapping.scan import Scan
from whynot.mapping.sensor_model import SensorModels

_UNSHARED_RANGE_M = 2.5  # Nav2's costmap integrates each scan this far too, so it also knows the added cells.
_SHARED_RANGE_M = 12.0  # Beyond this, a small heading error displaces a wall too far.
_MISMATCH_WINDOW_RADIUS_M = 8.0
_WALL_TOLERANCE_M = 0.25  # Between a wall in the scan map and the same wall in the SLAM map.
_MAX_MISMATCH_FRACTION = 0.3  # Of the scan map's walls in the window.
_HIT_TOLERANCE_M = 0.15  # Between the positions of one laser return in the two maps.


class FusedMap:
    """Takes each cell that SLAM knows from SLAM, unless the laser saw an obstacle both appear there and leave.

    Args:
        slam_map: SLAM's first map.
        is_shared: Whether Nav2 plans on the fused map too. If it plans on the SLAM map, the fused map adds cells only
            near the robot's path, retains all of SLAM's obstacles, and has SLAM's extent, as Nav2's costmap does.
        sensor_models: The state of each laser's model, if it is shared with another mapper.
    """

    def __init__(
        self, slam_map: GridMap, *, is_shared: bool = False, sensor_models: SensorModels | None = None
    ) -> None:
        self._slam_map, self.is_shared = slam_map, is_shared
        self._latest_scan: Scan | None = None
        self._new_obstacles = _make_empty_grid(slam_map)  # Occupied where the laser hit something before SLAM had it.
        max_range_m = _SHARED_RANGE_M if is_shared else _UNSHARED_RANGE_M
        self._mapper = LaserMapper(slam_map.resolution, max_range_m=max_range_m, sensor_models=sensor_models)
        self._reset_scan_map()

    @property
    def grid(self) -> GridMap:
        slam_map, scan_map = self._slam_map, self._mapper.grid
        scan_low = np.array(slam_map.world_to_cell(scan_map.cell_to_world((0, 0))))
        low, high = np.zeros(2, np.int64), np.array(slam_map.cells.shape)
        if self.is_shared and self._latest_scan:
            low, high = np.minimum(low, scan_low), np.maximum(high, scan_low + scan_map.cells.shape)
        fused = slam_map.crop(*np.array([low, high]).tolist())
        scan_cells, uses_scan_map = scan_map.align_to(fused).cells, fused.cells == UNKNOWN
        if self.is_shared:
            uses_scan_map |= self._find_vacated_cells(fused, scan_cells)
        np.copyto(fused.cells, scan_cells, where=uses_scan_map)
        if self._latest_scan:  # The SLAM map may still show a person where the robot now is.
            robot_cells = get_cells_under(fused, self._latest_scan.pose)
            fused.cells[robot_cells][scan_cells[robot_cells] == FREE] = FREE
        return fused

    def add(self, scan: Scan) -> None:
        self._mapper.add(scan, known_walls=self._slam_map)
        self._latest_scan = scan
        if self.is_shared:
            self._record_new_obstacles(scan)

    def update_slam_map(self, slam_map: GridMap) -> None:
        """Replace the SLAM map. If its walls have moved, as after a loop closure, discard the earlier scans."""
        previous_map, self._slam_map = self._slam_map, slam_map
        has_new_layout = (slam_map.resolution, slam_map.origin[2]) != (previous_map.resolution, previous_map.origin[2])
        if has_new_layout:
            self._new_obstacles = _make_empty_grid(slam_map)
        if has_new_layout or (self._latest_scan and self._is_misaligned(self._latest_scan.pose)):
            self._reset_scan_map()

    def _record_new_obstacles(self, scan: Scan) -> None:
        """Mark the hits that SLAM lacks. That excludes obstacles drawn into its map, or seen only by another sensor."""
        slam_map, scan_map, obstacles = self._slam_map, self._mapper.backing_grid, self._new_obstacles
        is_resized = obstacles.cells.shape != scan_map.cells.shape
        if is_resized or obstacles.world_to_cell(scan_map.cell_to_world((0, 0))) != (0, 0):
            obstacles = self._new_obstacles = obstacles.align_to(scan_map)
        offsets = get_disc_offsets(_HIT_TOLERANCE_M / slam_map.resolution)
        cells = (obstacles.world_to_cells(scan.hit_points)[:, None] + offsets).reshape(-1, 2)
        cells = cells[obstacles.contains_cells(cells)]
        slam_offset = slam_map.world_to_cell(obstacles.cell_to_world((0, 0)))
        slam_cells = np.clip(cells + slam_offset, 0, np.subtract(slam_map.cells.shape, 1))
        obstacles.cells[tuple(cells[~_is_wall(slam_map.cells[tuple(slam_cells.T)])].T)] = OCCUPIED

    def _find_vacated_cells(self, slam_map: GridMap, scan_cells: NDArray[np.int8]) -> Mask:
        """Find where the scan map overrides SLAM. Near a wall in the scan map, a SLAM obstacle may be that wall."""
        is_scan_wall = scan_cells == OCCUPIED
        was_new = self._new_obstacles.align_to(slam_map).cells == OCCUPIED
        is_vacated = _is_wall(slam_map.cells) & (scan_cells == FREE) & was_new
        is_certain = is_vacated & ~inflate_mask(is_scan_wall, _WALL_TOLERANCE_M, slam_map.resolution)
        return (is_vacated | is_scan_wall) & inflate_mask(is_certain, 2 * _WALL_TOLERANCE_M, slam_map.resolution)

    def _reset_scan_map(self) -> None:
        self._mapper.reset(_make_empty_grid(self._slam_map))
        if self._latest_scan:
            self._mapper.add(self._latest_scan, known_walls=self._slam_map)

    def _is_misaligned(self, pose: Pose) -> bool:
        """Return True if many of the scan map's walls near `pose` lie in SLAM's free space."""
        radius_cells = round(_MISMATCH_WINDOW_RADIUS_M / self._slam_map.resolution)
        scan_map = _crop_around(self._mapper.backing_grid, pose, radius_cells)
        slam_map = _crop_around(self._slam_map, pose, radius_cells)
        is_scan_wall = scan_map.cells == OCCUPIED
        is_matched = is_scan_wall & inflate_mask(_is_wall(slam_map.cells), _WALL_TOLERANCE_M, slam_map.resolution)
        mismatch_count = np.count_nonzero(is_scan_wall & ~is_matched & (slam_map.cells != UNKNOWN))
        return bool(mismatch_count > _MAX_MISMATCH_FRACTION * (mismatch_count + np.count_nonzero(is_matched)))


def _is_wall(cells: NDArray[np.int8]) -> Mask:
    return cells > OCCUPIED // 2


def _make_empty_grid(reference: GridMap) -> GridMap:
    """Make a grid of one unknown cell that is aligned with `reference`."""
    return reference.crop((-1, -1), (0, 0))


def _crop_around(grid: GridMap, pose: Pose, radius_cells: int) -> GridMap:
    row, column = grid.world_to_cell(pose)
    return grid.crop((row - radius_cells, column - radius_cells), (row + radius_cells, column + radius_cells))
