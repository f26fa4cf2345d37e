"""Grid traversal along a ray, shared by lasers, cameras and line-of-sight checks. Lengths are in cells.

A `Ray` (Amanatides and Woo) advances by one cell, and gives the length at each. A `Line` visits the same cells with no
branch and no lengths, which is several times faster. It serves the loops that run for every beam of a scan.
"""

import cmath
import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import Floats, Mask
from whynot.numba_cache import jit_helper, njit

FRACTION_BITS = 40  # Of a `Line`'s fixed-point numbers.

# (row, column, row_step, column_step, row_exit, column_exit, row_spacing, column_spacing). An exit is the length at
# which the ray next enters another row or column, and a spacing is the length between two such crossings.
Ray = tuple[int, int, int, int, float, float, float, float]

# (start, speed, stride, limit) along one axis, mirrored so that the coordinate increases. At a length t, the line has
# crossed int(start + speed * t) cell boundaries. Each adds `stride` to its flat index, and `limit` are inside the grid.
Axis = tuple[float, float, int, int]
# (flat index of the first cell, major axis, minor axis, offset, slope). A step along the major axis has at most two
# cells. Where step k ends, the line has crossed (offset + k * slope) >> FRACTION_BITS boundaries of the minor axis.
Line = tuple[int, Axis, Axis, int, int]


@jit_helper
def start_ray(row: float, column: float, angle: float) -> Ray:
    """Start a ray at fractional grid coordinates, at `angle` from the grid's x axis."""
    sin, cos = math.sin(angle), math.cos(angle)
    cell_row, cell_column = math.floor(row), math.floor(column)
    row_spacing, column_spacing = 1 / max(abs(sin), 1e-12), 1 / max(abs(cos), 1e-12)
    row_exit = (cell_row + 1 - row if sin >= 0 else row - cell_row) * row_spacing
    column_exit = (cell_column + 1 - column if cos >= 0 else column - cell_column) * column_spacing
    row_step, column_step = 1 if sin >= 0 else -1, 1 if cos >= 0 else -1
    return cell_row, cell_column, row_step, column_step, row_exit, column_exit, row_spacing, column_spacing


@jit_helper
def get_exit_length(ray: Ray) -> float:
    """Return the length at which `ray` leaves its current cell."""
    return min(ray[4], ray[5])


@jit_helper
def advance_ray(ray: Ray) -> Ray:
    """Return `ray` in its next cell."""
    row, column, row_step, column_step, row_exit, column_exit, row_spacing, column_spacing = ray
    if column_exit < row_exit:
        next_exit = column_exit + column_spacing
        return row, column + column_step, row_step, column_step, row_exit, next_exit, row_spacing, column_spacing
    next_exit = row_exit + row_spacing
    return row + row_step, column, row_step, column_step, next_exit, column_exit, row_spacing, column_spacing


@jit_helper
def start_line(row: float, column: float, sin: float, cos: float, height: int, width: int) -> Line:
    """Start a line at fractional coordinates inside a grid of `height` by `width` cells."""
    rows, columns = _start_axis(row, sin, height, width), _start_axis(column, cos, width, 1)
    major, minor = (rows, columns) if rows[1] > columns[1] else (columns, rows)
    slope, scale = minor[1] / major[1], 1 << FRACTION_BITS
    offset = int((minor[0] + (1 - major[0]) * slope) * scale)
    return int(row) * width + int(column), major, minor, offset - (offset == 2 * scale), int(slope * scale)


@jit_helper
def _start_axis(coordinate: float, speed: float, size: int, stride: int) -> Axis:
    cell = int(coordinate)
    if speed >= 0:
        return coordinate - cell, speed, stride, size - 1 - cell
    return cell + 1 - coordinate, -speed, -stride, cell


@jit_helper
def count_crossings(axis: Axis, length: float) -> int:
    """Return the number of cell boundaries of `axis` that a line crosses within `length`."""
    return int(axis[0] + axis[1] * length)


@jit_helper
def _get_crossing_length(axis: Axis, count: int) -> float:
    """Return the length at which a line has crossed `count` cell boundaries of `axis`. For 0, it is not positive."""
    return (count - axis[0]) / max(axis[1], 1e-12)


def compute_directions(angles: Floats, yaw: float) -> Floats:
    """Return the sine and cosine of each of `angles + yaw`, with shape (n, 2)."""
    directions = _compute_unrotated_directions(np.asarray(angles, np.float64).tobytes()) * cmath.exp(-1j * yaw)
    return directions.view(np.float64).reshape(-1, 2)


@lru_cache(maxsize=8)
def _compute_unrotated_directions(angle_bytes: bytes) -> NDArray[np.complex128]:
    """Return sin + i cos. Cached, because a laser's angles repeat, and rotating is faster than a sine and cosine."""
    angles = np.frombuffer(angle_bytes)
    return np.asarray(np.sin(angles) + 1j * np.cos(angles), np.complex128)


def cast_rays(is_clear: Mask, row: float, column: float, angles: Floats, max_length: float, yaw: float = 0.0) -> Floats:
    """Return each ray's length to just inside the first cell that is not clear, or inf past `max_length`.

    `yaw` is added to `angles`. The border of the grid stops a ray.
    """
    height, width = is_clear.shape
    lengths = np.zeros(len(angles))
    if 0 <= row < height and 0 <= column < width:
        _cast_lines(is_clear.ravel(), height, width, row, column, compute_directions(angles, yaw), max_length, lengths)
    return lengths


@njit(cache=True)
def _cast_lines(
    is_clear: Mask,
    height: int,
    width: int,
    row: float,
    column: float,
    directions: Floats,
    max_length: float,
    lengths: Floats,
) -> None:
    """Fill `lengths`. `is_clear` is flat. Unsigned indices skip numba's wraparound check."""
    for beam in range(len(lengths)):
        index, major, minor, offset, slope = start_line(
            row, column, directions[beam, 0], directions[beam, 1], height, width
        )
        last_step = min(count_crossings(major, min(max_length, 2.0 * (height + width))), major[3])
        major_count = minor_count = 0
        while major_count <= last_step and is_clear[np.uint64(index + minor_count * minor[2])]:
            minor_count = offset >> FRACTION_BITS
            if minor_count > minor[3] or not is_clear[np.uint64(index + minor_count * minor[2])]:
                break
            index, offset, major_count = index + major[2], offset + slope, major_count + 1
        entry_length = max(_get_crossing_length(major, major_count), _get_crossing_length(minor, minor_count), 0.0)
        exit_length = min(_get_crossing_length(major, major_count + 1), _get_crossing_length(minor, minor_count + 1))
        is_in_range = entry_length < max_length
        lengths[beam] = min(entry_length + 0.01, (entry_length + exit_length) / 2) if is_in_range else np.inf
