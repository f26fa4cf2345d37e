"""An occupancy grid with per-cell evidence counts (integer log odds), and the ray casting that updates it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import FREE, OCCUPIED, UNKNOWN, Cell, Floats, GridMap, Mask, Pose, crop_padded
from whynot.mapping.ray_casting import (
    FRACTION_BITS,
    advance_ray,
    compute_directions,
    count_crossings,
    get_exit_length,
    start_line,
    start_ray,
)
from whynot.mapping.sensor_model import Beams
from whynot.numba_cache import jit_helper, njit

Int8s = NDArray[np.int8]

# Evidence per scan. A hit outweighs several misses, because beams that graze a wall cross its cells.
_HIT_EVIDENCE = 8
_MISS_EVIDENCE = 1
_MAX_EVIDENCE = 24
_MIN_EVIDENCE = -4
_PROVISIONALLY_FREE = -5  # The evidence of a cell that only beams with no return have crossed.
# Temporary cell values, which mark what a scan touches until `_accumulate_marks` converts them to evidence.
_WEAK_MISS_MARK = 101
_MISS_MARK = 102
_HIT_MARK = 103

_RANGE_UNIT_M = 0.5  # Of `detection_ranges`.
_VANISHED_DEPTH_M = 0.3  # Behind the near side of an obstacle that has left.
_WALL_DEPTH_CELLS = 4  # Behind a hit, in which other marks on the same wall may lie.
_MAX_RETRACTION_ANGLE_RAD = math.radians(10)  # On each side of a hit.
_SELF_CLEARANCE_CELLS = 1.5  # An obstacle this near the laser is a stale mark under the robot.
_BLOCK_CELLS = 16
_NO_DETECTION_RANGES = np.empty((0, 0), np.uint8)


@dataclass(frozen=True, eq=False)
class EvidenceGrid:
    grid: GridMap
    evidence: Int8s  # Positive where occupied.
    # For an obstacle that appeared in free space, the longest range from which a laser has detected it. From within
    # that range, no return means that it has left. It is 0 for a wall, which stops every beam with no return.
    detection_ranges: NDArray[np.uint8]
    layers: NDArray[np.uint8]  # For an obstacle, a bit for each height of laser that has hit it.

    @classmethod
    def from_grid(cls, grid: GridMap) -> "EvidenceGrid":
        evidence = np.select(
            [grid.cells == OCCUPIED, grid.cells == FREE], np.array([_MAX_EVIDENCE, -_MISS_EVIDENCE], np.int8)
        )
        detection_ranges, layers = np.zeros(grid.cells.shape, np.uint8), np.full(grid.cells.shape, 255, np.uint8)
        return cls(grid.crop((0, 0), grid.cells.shape), evidence, detection_ranges, layers)

    def crop(self, low: Cell, high: Cell) -> "EvidenceGrid":
        """Copy a box of cells, padded with unknown cells where it extends past the grid."""
        arrays = self.evidence, self.detection_ranges, self.layers
        return EvidenceGrid(self.grid.crop(low, high), *(crop_padded(array, low, high, 0) for array in arrays))

    def compute_bounds(self, beams: Beams, laser_pose: Pose) -> NDArray[np.int64]:
        """Return (low, high) of a box of cells around the beams."""
        row, column, yaw = _to_grid_frame(self.grid, laser_pose)
        lengths_m = beams.lengths_m + _VANISHED_DEPTH_M * beams.obstacle_vanished
        return np.array(
            _compute_bounds(row, column, compute_directions(beams.angles, yaw), lengths_m / self.grid.resolution)
        )

    def integrate(
        self, beams: Beams, laser_pose: Pose, robot_pose: Pose, bounds: NDArray[np.int64], layer: int
    ) -> None:
        """Add the evidence of one scan, whose `bounds` must lie inside the grid. `layer` is its laser's bit."""
        cells, resolution = self.grid.cells, self.grid.resolution
        row, column, yaw = _to_grid_frame(self.grid, laser_pose)
        angles, lengths, is_hit = beams.angles + yaw, beams.lengths_m / resolution, beams.is_hit
        # The robot occupies these cells, so any earlier obstacle in them has left.
        self.evidence[get_cells_under(self.grid, robot_pose)] = _MIN_EVIDENCE
        directions, end_indices = compute_directions(beams.angles, yaw), np.empty(len(angles), np.int64)
        _mark_misses(cells.ravel(), *cells.shape, row, column, directions, lengths, beams.has_return, end_indices)
        vanished = beams.obstacle_vanished
        _mark_vanished(cells, row, column, angles[vanished], lengths[vanished] + _VANISHED_DEPTH_M / resolution)
        hit_indices = end_indices[is_hit]
        flat_arrays = (array.ravel() for array in (cells, self.evidence, self.detection_ranges, self.layers))
        _mark_hits(*flat_arrays, layer, hit_indices, beams.lengths_m[is_hit])
        # No return came from such a cell before, so either it has a dark surface or something has moved in.
        is_unexpected = self.evidence.take(hit_indices) == _PROVISIONALLY_FREE
        _retract_behind_hits(cells, self.evidence, row, column, angles[is_hit], lengths[is_hit], is_unexpected)
        _accumulate_marks(self.evidence, cells, self.layers, layer, bounds)


def cast_to_walls(
    grid: GridMap,
    laser_pose: Pose,
    angles: Floats,
    max_range_m: float,
    detection_ranges: NDArray[np.uint8] = _NO_DETECTION_RANGES,
) -> Floats:
    """Return the distance along each beam to just before the first cell above 50, or inf past `max_range_m`.

    A beam passes an obstacle from within its `detection_ranges`.
    """
    row, column, yaw = _to_grid_frame(grid, laser_pose)
    max_length = max_range_m / grid.resolution
    block_radius = math.ceil(max_length / _BLOCK_CELLS) + 1
    top, left = math.floor(row) - block_radius * _BLOCK_CELLS, math.floor(column) - block_radius * _BLOCK_CELLS
    block_maxima = np.zeros((2 * block_radius + 1,) * 2, np.int8)
    _pool_maxima(grid.cells, top, left, block_maxima)
    return _cast_to_walls(
        grid.cells, detection_ranges, block_maxima, top, left, row, column, angles + yaw, max_length, grid.resolution
    )


def get_cells_under(grid: GridMap, pose: Pose) -> tuple[slice, slice]:
    """Return the slices of the 3 by 3 cells around `pose`."""
    row, column = grid.world_to_cell(pose)
    return np.s_[max(row - 1, 0) : max(row + 2, 0), max(column - 1, 0) : max(column + 2, 0)]


def _to_grid_frame(grid: GridMap, laser_pose: Pose) -> tuple[float, float, float]:
    row, column = grid.point_to_grid(laser_pose)
    return row, column, laser_pose[2] - grid.origin[2]


@njit(cache=True)
def _cast_to_walls(
    cells: Int8s,
    detection_ranges: NDArray[np.uint8],
    block_maxima: Int8s,
    top: int,
    left: int,
    row: float,
    column: float,
    angles: Floats,
    max_length: float,
    resolution: float,
) -> Floats:
    ranges_m, (height, width) = np.empty(len(angles)), cells.shape
    for beam in range(len(angles)):
        angle, ranges_m[beam] = angles[beam], np.inf
        # Blocks without a wall are crossed in one step each, which halves the time of a scan in open space.
        ray, start = start_ray((row - top) / _BLOCK_CELLS, (column - left) / _BLOCK_CELLS, angle), 0.0
        while start < max_length and block_maxima[ray[0], ray[1]] <= OCCUPIED // 2:
            start, ray = get_exit_length(ray) * _BLOCK_CELLS, advance_ray(ray)
        if start >= max_length:
            continue
        start = max(start - 1, _SELF_CLEARANCE_CELLS)
        ray, entry = start_ray(row + start * math.sin(angle), column + start * math.cos(angle), angle), start
        while entry < max_length:
            if 0 <= ray[0] < height and 0 <= ray[1] < width and cells[ray[0], ray[1]] > OCCUPIED // 2:
                range_m = (entry - 1e-3) * resolution
                if not detection_ranges.size or range_m > detection_ranges[ray[0], ray[1]] * _RANGE_UNIT_M:
                    ranges_m[beam] = range_m
                    break
            entry, ray = start + get_exit_length(ray), advance_ray(ray)
    return ranges_m


@njit(cache=True)
def _pool_maxima(cells: Int8s, top: int, left: int, maxima: Int8s) -> None:
    """Max-pool blocks of cells, which may extend past the grid, into the zeroed array `maxima`."""
    first_column = max(left, 0)
    column_count = max(min(left + maxima.shape[1] * _BLOCK_CELLS, cells.shape[1]) - first_column, 0)
    column_maxima = np.empty(column_count, np.int8)
    for block_row in range(len(maxima)):
        first_row = top + block_row * _BLOCK_CELLS
        for index in range(column_count):
            column_maxima[index] = 0
        for row in range(max(first_row, 0), min(first_row + _BLOCK_CELLS, len(cells))):
            values = cells[row, first_column:]
            for index in range(column_count):
                column_maxima[index] = max(column_maxima[index], values[index])
        for index in range(column_count):
            block_column = (first_column + index - left) // _BLOCK_CELLS
            maxima[block_row, block_column] = max(maxima[block_row, block_column], column_maxima[index])


@njit(cache=True)
def _compute_bounds(row: float, column: float, directions: Floats, lengths: Floats) -> tuple[Cell, Cell]:
    below = above = left = right = 0.0
    for beam in range(len(lengths)):
        dy, dx = lengths[beam] * directions[beam, 0], lengths[beam] * directions[beam, 1]
        below, above, left, right = min(below, dy), max(above, dy), min(left, dx), max(right, dx)
    # A margin of one cell absorbs rounding in the traversal.
    low = math.floor(row + below) - 1, math.floor(column + left) - 1
    return low, (math.floor(row + above) + 2, math.floor(column + right) + 2)


@njit(cache=True)
def _retract_behind_hits(
    cells: Int8s, evidence: Int8s, row: float, column: float, angles: Floats, lengths: Floats, is_selected: Mask
) -> None:
    """Return to unknown the provisionally free space behind the selected hits, as far as the next hit on each side."""
    beam_count, (height, width) = len(angles), cells.shape
    max_length = 0.0  # Ray length to the farthest cell retracted so far.
    for beam, angle in enumerate(angles):
        if not is_selected[beam]:
            continue
        direction = angle - min((angle - angles[beam - 1]) % math.tau, _MAX_RETRACTION_ANGLE_RAD)
        end_direction = angle + min((angles[(beam + 1) % beam_count] - angle) % math.tau, _MAX_RETRACTION_ANGLE_RAD)
        while direction <= end_direction:
            ray, max_length = start_ray(row, column, direction), max(max_length, lengths[beam] + _WALL_DEPTH_CELLS)
            # The ray passes the unknown cells between earlier beams, and ends at any that is known for certain.
            while 0 <= ray[0] < height and 0 <= ray[1] < width and get_exit_length(ray) < 2 * max_length:
                if get_exit_length(ray) >= lengths[beam] and _is_provisional(
                    cells[ray[0], ray[1]], evidence[ray[0], ray[1]]
                ):
                    cells[ray[0], ray[1]], evidence[ray[0], ray[1]] = UNKNOWN, 0
                    max_length = max(max_length, get_exit_length(ray))
                elif cells[ray[0], ray[1]] != UNKNOWN and get_exit_length(ray) > lengths[beam] + _WALL_DEPTH_CELLS:
                    break
                ray = advance_ray(ray)
            direction += 0.5 / max_length


@jit_helper
def _is_provisional(cell: int, evidence: int) -> bool:
    """Return True if a cell is provisionally free, and the present scan has not marked it."""
    return cell == FREE and evidence == _PROVISIONALLY_FREE


@njit(cache=True)
def _mark_misses(
    cells: Int8s,
    height: int,
    width: int,
    row: float,
    column: float,
    directions: Floats,
    lengths: Floats,
    has_return: Mask,
    end_indices: NDArray[np.int64],
) -> None:
    """Mark the flat `cells` that beams cross, with the stronger mark last, and write where each beam ends."""
    for mark in (_WEAK_MISS_MARK, _MISS_MARK):
        for beam in range(len(lengths)):
            if has_return[beam] != (mark == _MISS_MARK):
                continue
            index, major, minor, offset, slope = start_line(
                row, column, directions[beam, 0], directions[beam, 1], height, width
            )
            shift = 0
            for _ in range(count_crossings(major, lengths[beam])):
                cells[np.uint64(index + shift)] = mark  # Unsigned indices skip numba's wraparound check.
                shift = (offset >> FRACTION_BITS) * minor[2]
                cells[np.uint64(index + shift)] = mark
                index, offset = index + major[2], offset + slope
            end_indices[beam] = index + count_crossings(minor, lengths[beam]) * minor[2]
            cells[index + shift] = cells[end_indices[beam]] = mark


@njit(cache=True)
def _mark_vanished(cells: Int8s, row: float, column: float, angles: Floats, lengths: Floats) -> None:
    """Mark a miss on only the occupied cells along these beams. Cells behind them are unchanged until those clear."""
    for beam, length in enumerate(lengths):
        ray = start_ray(row, column, angles[beam])
        while get_exit_length(ray) <= length:
            if cells[ray[0], ray[1]] == OCCUPIED:
                cells[ray[0], ray[1]] = _WEAK_MISS_MARK
            ray = advance_ray(ray)


@njit(cache=True)
def _mark_hits(
    cells: Int8s,
    evidence: Int8s,
    detection_ranges: NDArray[np.uint8],
    layers: NDArray[np.uint8],
    layer: int,
    end_indices: NDArray[np.int64],
    ranges_m: Floats,
) -> None:
    """Mark a hit on each cell in which a beam ends, however many other beams cross it. The arrays are flat."""
    for beam in range(len(ranges_m)):
        cell, range_m = np.uint64(end_indices[beam]), ranges_m[beam]
        cells[cell], detection_range = _HIT_MARK, math.ceil(range_m / _RANGE_UNIT_M) + 1
        layers[cell] = layer | (layers[cell] if evidence[cell] > 0 else 0)
        if evidence[cell] <= 0:
            detection_ranges[cell] = detection_range if evidence[cell] <= _MIN_EVIDENCE else 0
        elif detection_ranges[cell]:
            detection_ranges[cell] = max(detection_ranges[cell], detection_range)


@njit(cache=True)
def _accumulate_marks(
    evidence: Int8s, cells: Int8s, layers: NDArray[np.uint8], layer: int, bounds: NDArray[np.int64]
) -> None:
    """Convert the marks in a box to evidence. Every cell is written, so that it compiles to vector instructions."""
    for row in range(bounds[0, 0], bounds[1, 0]):
        totals, marks = evidence[row, bounds[0, 1] : bounds[1, 1]], cells[row, bounds[0, 1] : bounds[1, 1]]
        hit_layers = layers[row, bounds[0, 1] : bounds[1, 1]]
        for column in range(len(marks)):
            before, mark = totals[column], marks[column]
            after_hit = min(np.int8(before + _HIT_EVIDENCE), np.int8(_MAX_EVIDENCE))
            is_at_other_height = (before > 0) & (np.uint8(hit_layers[column] & np.uint8(layer)) == 0)
            after_miss = before if is_at_other_height else max(np.int8(before - _MISS_EVIDENCE), np.int8(_MIN_EVIDENCE))
            is_provisional = (mark == _WEAK_MISS_MARK) & ((before == 0) | (before == _PROVISIONALLY_FREE))
            after = after_hit if mark == _HIT_MARK else np.int8(_PROVISIONALLY_FREE) if is_provisional else after_miss
            state = np.int8(OCCUPIED) if after > 0 else np.int8(FREE)
            totals[column] = after if mark >= _WEAK_MISS_MARK else before
            marks[column] = state if mark >= _WEAK_MISS_MARK else mark
