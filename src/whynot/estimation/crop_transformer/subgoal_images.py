"""Resamples a panorama into one subgoal's foveated image: centered on it, sharp around it and coarse behind."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whynot.estimation.protocol import View
from whynot.estimation.views import PANORAMA_HEIGHT_PX, PANORAMA_WIDTH_PX
from whynot.mapping.grid import Point
from whynot.numba_cache import njit

IMAGE_HEIGHT_PX = 32
IMAGE_WIDTH_PX = 64
# The width that the middle half of the image spans at the subgoal, so that a far door is as large as a near one.
_FOVEA_WIDTH_M = 6.0
# Two samples per pixel on each axis, from -1 to 1.
_ROW_SAMPLES = (np.arange(2 * IMAGE_HEIGHT_PX) + 0.5) / IMAGE_HEIGHT_PX - 1
_COLUMN_SAMPLES = (np.arange(2 * IMAGE_WIDTH_PX) + 0.5) / IMAGE_WIDTH_PX - 1


class ViewGeometry(NamedTuple):
    distance_m: float  # From the camera to the subgoal.
    goal_ahead_m: float  # From the subgoal to the goal, along the line of sight.
    goal_left_m: float


NO_VIEW_GEOMETRY = ViewGeometry(-1.0, 0.0, 0.0)


def extract_subgoal_image(view: View, subgoal: Point, goal: Point) -> tuple[NDArray[np.uint8], ViewGeometry]:
    """Return the image, shape (IMAGE_HEIGHT_PX, IMAGE_WIDTH_PX, 3), and its geometry.

    The image covers the whole normalized panorama, mirrored if necessary so that the goal is on the left.
    """
    rows, columns, geometry = _project_subgoal(view, subgoal, goal)
    image = np.empty((IMAGE_HEIGHT_PX, IMAGE_WIDTH_PX, 3), np.uint8)
    _average_samples(np.ascontiguousarray(view.panorama), rows, columns, image)
    return image, geometry


@njit(cache=True, boundscheck=True)
def _average_samples(
    panorama: NDArray[np.uint8], rows: NDArray[np.intp], columns: NDArray[np.intp], image: NDArray[np.uint8]
) -> None:
    """Set each pixel of `image` to the rounded mean of its 2 by 2 samples."""
    for y in range(image.shape[0]):
        top, bottom = panorama[rows[2 * y]], panorama[rows[2 * y + 1]]
        for x in range(image.shape[1]):
            left, right = columns[2 * x], columns[2 * x + 1]
            for channel in range(3):
                total = top[left, channel] + top[right, channel] + bottom[left, channel] + bottom[right, channel]
                image[y, x, channel] = (total + 2) >> 2


def compute_sample_indices(view: View, subgoal: Point, goal: Point) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the panorama rows and columns that `extract_subgoal_image` averages, two for each output row or column."""
    return _project_subgoal(view, subgoal, goal)[:2]


def _project_subgoal(
    view: View, subgoal: Point, goal: Point
) -> tuple[NDArray[np.intp], NDArray[np.intp], ViewGeometry]:
    bearing_rad = math.atan2(subgoal[1] - view.pose[1], subgoal[0] - view.pose[0])
    cos, sin = math.cos(bearing_rad), math.sin(bearing_rad)
    goal_x, goal_y = goal[0] - subgoal[0], goal[1] - subgoal[1]
    geometry = ViewGeometry(math.dist(view.pose[:2], subgoal), goal_x * cos + goal_y * sin, goal_y * cos - goal_x * sin)

    fovea_radius_px = math.atan2(_FOVEA_WIDTH_M / 2, geometry.distance_m) * PANORAMA_WIDTH_PX / math.tau
    center_column = PANORAMA_WIDTH_PX / 2 - (bearing_rad - view.pose[2]) * PANORAMA_WIDTH_PX / math.tau
    rows = PANORAMA_HEIGHT_PX / 2 + _foveate(_ROW_SAMPLES, fovea_radius_px, PANORAMA_HEIGHT_PX / 2)
    column_offsets = _foveate(_COLUMN_SAMPLES, 2 * fovea_radius_px, PANORAMA_WIDTH_PX / 2)
    columns = center_column + column_offsets * math.copysign(1, geometry.goal_left_m)
    return rows.astype(np.intp), np.floor(columns).astype(np.intp) % PANORAMA_WIDTH_PX, geometry


def _foveate(samples: NDArray[np.floating], center_slope: float, max_offset: float) -> NDArray[np.floating]:
    """Map `samples` from [-1, 1] to [-max_offset, max_offset], with a slope of at most `center_slope` at 0."""
    center_slope = min(center_slope, max_offset)
    return samples * (center_slope + (max_offset - center_slope) * np.square(samples * samples))
