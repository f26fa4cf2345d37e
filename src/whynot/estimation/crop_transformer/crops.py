"""Multi-scale map crops around a subgoal, invariant to the map's resolution and the building's orientation."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import Floats
from whynot.mapping.planning_map import PlanningMap
from whynot.numba_cache import jit_helper, njit

CROP_SIZE_PX = 32
CROP_CHANNELS = ("blocked", "free", "path")
PATH_CHANNEL = CROP_CHANNELS.index("path")
CROP_SCALES = ("near", "context", "goal_span")  # Two are centered on the subgoal, and one extends to the goal.
NEAR_RESOLUTION_M = 0.3
CONTEXT_RESOLUTION_M = 0.8
_MIN_GOAL_SPAN_RESOLUTION_M = 0.6
_MAX_GOAL_SPAN_RESOLUTION_M = 4.0
_GOAL_SPAN_MARGIN_M = 14.0  # Added to the width that spans the subgoal and the goal.

# Values in the path channel.
FRONTIER_INTENSITY = 255
_GOAL_INTENSITY = FRONTIER_INTENSITY
_PATH_INTENSITY = 110

# Offsets (along, across) from a subgoal, at which an auxiliary loss predicts connectivity. They are dense near the
# subgoal, and extend to 27 m.
_QUERY_OFFSETS_M = 2.2 * np.sinh(np.linspace(-3.2, 3.2, 12))
CONNECTIVITY_QUERY_POINTS = np.stack(np.meshgrid(_QUERY_OFFSETS_M, _QUERY_OFFSETS_M), axis=-1).reshape(-1, 2)

# Kernels take small vectors as tuples, which compile several times faster than arrays.
_Vector = tuple[float, float]
_Axes = tuple[_Vector, _Vector]


class MapCrops(NamedTuple):
    pixels: NDArray[np.uint8]  # Shape (scales, height, width, channels).
    axes: Floats  # Shape (2, 2): maps an offset in (row, column) to the crop frame's (along, across).
    goal_span_resolution_m: float


class MapCropper:
    """Crops a planning map in a canonical frame. All positions are in fractional (row, column) cells.

    The frame is aligned with the walls near the subgoal, then rotated and mirrored to put the goal in the first octant.
    Eight symmetric situations thus become one, and need not each be learned.
    """

    def __init__(self, planning_map: PlanningMap) -> None:
        self._resolution_m = planning_map.grid.resolution
        self._goal = planning_map.grid.world_to_grid(planning_map.goal)
        masks = cv2.merge([mask.view(np.uint8) for mask in (planning_map.blocked, planning_map.free)])
        self._integral_image = np.asarray(cv2.integral(masks), np.int32)

    def crop(self, subgoal: Floats, frontier: Floats, path_to_goal: Floats) -> MapCrops:
        """Return the crops around `subgoal`, with its frontier, its path and the goal drawn in the path channel."""
        pixels = np.zeros((len(CROP_SCALES), CROP_SIZE_PX, CROP_SIZE_PX, len(CROP_CHANNELS)), np.uint8)
        axes, goal_span_resolution_m = _render_crops(
            pixels, self._integral_image, self._resolution_m, subgoal, self._goal, frontier, path_to_goal
        )
        return MapCrops(pixels, np.array(axes), goal_span_resolution_m)

    def compute_pixel_coordinates(self, subgoal: Floats, axes: Floats) -> Floats:
        """Return the grid position of the center of each crop pixel, shape (scales, height, width, 2)."""
        steps = np.arange(CROP_SIZE_PX) + 0.5 - CROP_SIZE_PX / 2
        offsets = np.stack(np.meshgrid(steps, steps), -1) @ axes
        frames = _compute_crop_frames(self._resolution_m, subgoal, self._goal, axes[0])
        return np.array([center + offsets * (pixel_size_m / self._resolution_m) for center, pixel_size_m in frames])


@jit_helper
def _compute_crop_frames(
    resolution_m: float, subgoal: Floats, goal: Floats, along_axis: _Vector
) -> tuple[tuple[_Vector, float], ...]:
    """Return each scale's center in cells, and its pixel size in meters."""
    row, column = subgoal[0], subgoal[1]
    row_offset, column_offset = goal[0] - row, goal[1] - column
    goal_along_m = (row_offset * along_axis[0] + column_offset * along_axis[1]) * resolution_m
    pixel_size_m = (goal_along_m + _GOAL_SPAN_MARGIN_M) / CROP_SIZE_PX
    pixel_size_m = min(max(pixel_size_m, _MIN_GOAL_SPAN_RESOLUTION_M), _MAX_GOAL_SPAN_RESOLUTION_M)
    # Centered halfway to the goal, unless that would put the subgoal outside the crop.
    fraction = min(0.5, (CROP_SIZE_PX * pixel_size_m - _GOAL_SPAN_MARGIN_M) / 2 / max(goal_along_m, 1e-9))
    goal_span_center = row + fraction * row_offset, column + fraction * column_offset
    return ((row, column), NEAR_RESOLUTION_M), ((row, column), CONTEXT_RESOLUTION_M), (goal_span_center, pixel_size_m)


@njit(cache=True)
def _render_crops(
    pixels: NDArray[np.uint8],
    integral_image: NDArray[np.int32],
    resolution_m: float,
    subgoal: Floats,
    goal: Floats,
    frontier: Floats,
    path_to_goal: Floats,
) -> tuple[_Axes, float]:
    """Draw the crops in the zeroed array `pixels`, and return their axes and the goal span's pixel size in meters."""
    # The first crop doubles as the buffer for the wall angle, before it is overwritten.
    center, cells_per_pixel = (subgoal[0], subgoal[1]), 1.3 * (NEAR_RESOLUTION_M / resolution_m)
    _sample_masks(pixels[0], integral_image, center, ((0.0, 1.0), (1.0, 0.0)), cells_per_pixel)
    axes = _compute_canonical_axes(_estimate_wall_angle(pixels[0]), (goal[0] - subgoal[0], goal[1] - subgoal[1]))
    frames = _compute_crop_frames(resolution_m, subgoal, goal, axes[0])
    for scale in range(len(frames)):
        crop, (center, pixel_size_m) = pixels[scale], frames[scale]
        cells_per_pixel = pixel_size_m / resolution_m
        _sample_masks(crop, integral_image, center, axes, cells_per_pixel)
        _draw_points(crop, path_to_goal, center, axes, cells_per_pixel, _PATH_INTENSITY)
        _draw_points(crop, frontier, center, axes, cells_per_pixel, FRONTIER_INTENSITY)
        _draw_points(crop, goal.reshape(1, 2), center, axes, cells_per_pixel, _GOAL_INTENSITY)
    return axes, frames[2][1]


@jit_helper
def _sample_masks(
    output: NDArray[np.uint8], integral_image: NDArray[np.int32], center: _Vector, axes: _Axes, cells_per_pixel: float
) -> None:
    """Write the blocked and the free fraction of each pixel, scaled to 255, to the first two channels of `output`."""
    box_size = max(1, round(cells_per_pixel))
    scale, last_row, last_column = 255 / (box_size * box_size), integral_image.shape[0] - 1, integral_image.shape[1] - 1
    box_offset = (1 - box_size) / 2
    center_row, center_column = center
    (row_along, column_along), (row_across, column_across) = axes
    for y in range(CROP_SIZE_PX):
        for x in range(CROP_SIZE_PX):
            along = (x + 0.5 - CROP_SIZE_PX / 2) * cells_per_pixel
            across = (y + 0.5 - CROP_SIZE_PX / 2) * cells_per_pixel
            row = math.floor(center_row + along * row_along + across * row_across + box_offset + 1e-3)
            column = math.floor(center_column + along * column_along + across * column_across + box_offset + 1e-3)
            low = np.uint64(min(max(row, 0), last_row))
            high = np.uint64(min(max(row + box_size, 0), last_row))
            left = np.uint64(min(max(column, 0), last_column))
            right = np.uint64(min(max(column + box_size, 0), last_column))
            for channel in range(2):
                cell_count = (
                    integral_image[high, right, channel]
                    - integral_image[low, right, channel]
                    - integral_image[high, left, channel]
                    + integral_image[low, left, channel]
                )
                output[y, x, channel] = scale * cell_count + 0.5


@jit_helper
def _draw_points(
    output: NDArray[np.uint8], points: Floats, center: _Vector, axes: _Axes, cells_per_pixel: float, intensity: int
) -> None:
    for index in range(len(points)):
        row_offset = (points[index, 0] - center[0]) / cells_per_pixel
        column_offset = (points[index, 1] - center[1]) / cells_per_pixel
        x = row_offset * axes[0][0] + column_offset * axes[0][1] + CROP_SIZE_PX / 2 + 1e-3
        y = row_offset * axes[1][0] + column_offset * axes[1][1] + CROP_SIZE_PX / 2 + 1e-3
        if 0 <= x < CROP_SIZE_PX and 0 <= y < CROP_SIZE_PX:
            output[int(y), int(x), PATH_CHANNEL] = intensity


@jit_helper
def _estimate_wall_angle(crop: NDArray[np.uint8]) -> float:
    """Return the direction of nearby walls modulo pi/2, from the circular mean of four times each gradient's angle."""
    total_real = total_imag = 0.0
    for y in range(1, crop.shape[0] - 1):
        for x in range(1, crop.shape[1] - 1):
            diagonal = np.float64(crop[y + 1, x + 1, 0]) - crop[y - 1, x - 1, 0]
            antidiagonal = np.float64(crop[y - 1, x + 1, 0]) - crop[y + 1, x - 1, 0]
            horizontal = np.float64(crop[y, x + 1, 0]) - crop[y, x - 1, 0]
            vertical = np.float64(crop[y + 1, x, 0]) - crop[y - 1, x, 0]
            gradient = complex(  # The Scharr operator.
                3 * (diagonal + antidiagonal) + 10 * horizontal, 3 * (diagonal - antidiagonal) + 10 * vertical
            )
            squared = gradient * gradient
            fourth_power, divisor = squared * squared, gradient.real * gradient.real + gradient.imag * gradient.imag + 1
            total_real += fourth_power.real / divisor
            total_imag += fourth_power.imag / divisor
    return math.atan2(total_imag, total_real) / 4


@jit_helper
def _compute_canonical_axes(wall_angle_rad: float, goal_offset: _Vector) -> _Axes:
    """Return the wall-aligned axes (along, across) in which `goal_offset` lies in the first octant."""
    quarter_turns = round((math.atan2(goal_offset[0], goal_offset[1]) - wall_angle_rad) / (math.pi / 2))
    angle_rad = wall_angle_rad + quarter_turns * math.pi / 2
    sin, cos = math.sin(angle_rad), math.cos(angle_rad)
    handedness = 1.0 if goal_offset[0] * cos - goal_offset[1] * sin >= 0 else -1.0
    return (sin, cos), (handedness * cos, -handedness * sin)
