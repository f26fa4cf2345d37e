"""Validates and normalizes panoramas, and selects the one that shows each subgoal."""

from collections.abc import Sequence
from itertools import compress

import cv2
import numpy as np

from whynot.errors import InvalidInputError
from whynot.estimation.dual_fisheye import is_dual_fisheye
from whynot.estimation.protocol import Panorama, View
from whynot.mapping.grid import Pose, validate_pose
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.ray_casting import cast_rays
from whynot.mapping.subgoals import Subgoal

# A normalized panorama spans 360 degrees horizontally, and 45 degrees above and below the horizon.
PANORAMA_WIDTH_PX = 512
PANORAMA_HEIGHT_PX = 128
MAX_PANORAMA_WIDTH_PX = 16_384
_MIN_PANORAMA_HEIGHT_PX = 8
_MIN_ASPECT_RATIO = 1.9
_LINE_OF_SIGHT_TOLERANCE_M = 0.3
_MIN_VIEW_DISTANCE_M = 2.0  # The floor at a nearer subgoal may lie below the normalized panorama.


def normalize_panorama(panorama: Panorama) -> Panorama:
    """Crop and resize to PANORAMA_WIDTH_PX by PANORAMA_HEIGHT_PX, padding with black if `panorama` spans less."""
    height, width, _ = panorama.shape
    if (width, height) == (PANORAMA_WIDTH_PX, PANORAMA_HEIGHT_PX):
        return np.ascontiguousarray(panorama)
    row_count = min(height, round(width * PANORAMA_HEIGHT_PX / PANORAMA_WIDTH_PX))
    top_row = (height - row_count) // 2
    resized_height = min(PANORAMA_HEIGHT_PX, max(1, round(row_count * PANORAMA_WIDTH_PX / width)))
    cropped = panorama[top_row : top_row + row_count]
    resized = cv2.resize(cropped, (PANORAMA_WIDTH_PX, resized_height), interpolation=cv2.INTER_AREA)
    padding = PANORAMA_HEIGHT_PX - resized_height
    return np.pad(resized, ((padding // 2, (padding + 1) // 2), (0, 0), (0, 0)))


def validate_panorama(image: object) -> Panorama:
    """Return `image` if it is an equirectangular RGB array. Raises InvalidInputError otherwise."""
    if not (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,)):
        actual = f"{image.dtype} of shape {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
        raise InvalidInputError(f"a panorama must be a uint8 RGB array [height, width, 3], not {actual}")
    height, width, _ = image.shape
    if not (height >= _MIN_PANORAMA_HEIGHT_PX and _MIN_ASPECT_RATIO * height <= width <= MAX_PANORAMA_WIDTH_PX):
        raise InvalidInputError(
            "a panorama must be equirectangular, at least twice as wide as it is high and at most"
            f" {MAX_PANORAMA_WIDTH_PX:,} pixels wide, not {width} by {height}"
        )
    if is_dual_fisheye(image):
        raise InvalidInputError(
            f"the {width} by {height} image is a dual-fisheye frame (two circles on black), not an equirectangular"
            " panorama; enable stitching in the camera's driver, and use its equirectangular output"
        )
    return image


def validate_view(view: Panorama | View | None, robot_pose: Pose) -> View | None:
    """Validate a view. A panorama without a pose is given `robot_pose`."""
    if view is None:
        return None
    panorama, pose = view if isinstance(view, View) else (view, robot_pose)
    return View(validate_panorama(panorama), validate_pose(pose, "the camera's pose"))


class ViewCache:
    """Holds one normalized view for each subgoal of a trip.

    That is the latest view with a line of sight to the subgoal from at least _MIN_VIEW_DISTANCE_M, or else the first
    view since the subgoal appeared.
    """

    def __init__(self) -> None:
        self._views: dict[int, View] = {}

    def update(self, planning_map: PlanningMap, subgoals: Sequence[Subgoal], view: View | None) -> dict[int, View]:
        """Add `view`, evict the views of vanished subgoals, and return the views by subgoal id."""
        self._views = {subgoal.id: self._views[subgoal.id] for subgoal in subgoals if subgoal.id in self._views}
        if view is not None and subgoals:
            # Copied, because camera drivers reuse their buffers.
            view = View(normalize_panorama(validate_panorama(view.panorama)).copy(), view.pose)
            visible = select_visible_subgoals(planning_map, subgoals, view, min_distance_m=_MIN_VIEW_DISTANCE_M)
            self._views = {subgoal.id: view for subgoal in subgoals} | self._views
            self._views |= {subgoal.id: view for subgoal in visible}
        return dict(self._views)


def select_visible_subgoals(
    planning_map: PlanningMap, subgoals: Sequence[Subgoal], view: View, *, min_distance_m: float
) -> list[Subgoal]:
    """Return the subgoals that no known obstacle occludes, and that are at least `min_distance_m` from the camera."""
    if not subgoals:
        return []
    grid = planning_map.grid
    row, column = camera_position = grid.world_to_grid(view.pose)
    offsets = grid.world_to_grid([subgoal.position for subgoal in subgoals]) - camera_position
    distances_m = np.hypot(*offsets.T) * grid.resolution
    required_lengths = (distances_m - _LINE_OF_SIGHT_TOLERANCE_M) / grid.resolution
    ray_lengths = cast_rays(
        ~planning_map.obstacles, row, column, np.arctan2(*offsets.T), np.ceil(required_lengths.max())
    )
    return list(compress(subgoals, (ray_lengths >= required_lengths) & (distances_m >= min_distance_m)))
