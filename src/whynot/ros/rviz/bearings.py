"""Overlays the map on a panorama. The two are misaligned if the camera's yaw or latency is wrong."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from whynot.estimation.protocol import View
from whynot.estimation.views import select_visible_subgoals
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.ray_casting import cast_rays
from whynot.mapping.subgoals import Subgoal
from whynot.sensors.stitching import RgbImage

_IMAGE_SCALE = 2
_ASSUMED_CAMERA_HEIGHT_M = 0.8
_MAX_WALL_DISTANCE_M = 30.0
_MAX_SUBGOAL_COUNT = 12
_WALL_COLOR = (0, 255, 255)
_VISIBLE_SUBGOAL_COLOR = (255, 0, 255)
_DEFAULT_COLOR = (255, 255, 255)
_FONT_SCALE = 0.55
_LABELED_BEARINGS_RAD = {"ahead": 0.0, "left": math.pi / 2, "right": -math.pi / 2}


def render_bearings_image(view: View, planning_map: PlanningMap, subgoals: Sequence[Subgoal]) -> RgbImage:
    """Draw dots where the map's walls meet the floor, and a numbered line at the bearing of each nearest subgoal.

    The line is thin and white if a known wall occludes the subgoal.
    """
    image = np.asarray(cv2.resize(view.panorama, None, fx=_IMAGE_SCALE, fy=_IMAGE_SCALE), np.uint8)
    _draw_walls(image, view, planning_map)
    _draw_subgoals(image, view, planning_map, subgoals)
    for label, bearing_rad in _LABELED_BEARINGS_RAD.items():
        _draw_label(image, label, _bearing_to_column(bearing_rad, image.shape[1]), 18, _DEFAULT_COLOR)
    return image


def _draw_walls(image: RgbImage, view: View, planning_map: PlanningMap) -> None:
    height, width, _ = image.shape
    grid = planning_map.grid
    bearings_rad = np.linspace(0, math.tau, width // 4, endpoint=False)
    grid_angles_rad = bearings_rad + view.pose[2] - grid.origin[2]
    camera_cell = grid.world_to_grid(view.pose)
    max_length_cells = np.ceil(_MAX_WALL_DISTANCE_M / grid.resolution)
    lengths = cast_rays(~planning_map.obstacles, camera_cell[0], camera_cell[1], grid_angles_rad, max_length_cells)
    for bearing_rad, distance_m in zip(bearings_rad, lengths * grid.resolution, strict=True):
        row = int(height / 2 + math.atan2(_ASSUMED_CAMERA_HEIGHT_M, distance_m) * (width / math.tau))
        cv2.circle(image, (_bearing_to_column(bearing_rad, width), min(row, height - 2)), 2, _WALL_COLOR, cv2.FILLED)


def _draw_subgoals(image: RgbImage, view: View, planning_map: PlanningMap, subgoals: Sequence[Subgoal]) -> None:
    height, width, _ = image.shape
    x, y, yaw = view.pose
    nearest = sorted(subgoals, key=lambda subgoal: math.dist(subgoal.position, (x, y)))[:_MAX_SUBGOAL_COUNT]
    visible_ids = {subgoal.id for subgoal in select_visible_subgoals(planning_map, nearest, view, min_distance_m=0)}
    columns_and_ids = sorted(
        (_bearing_to_column(math.atan2(subgoal.position[1] - y, subgoal.position[0] - x) - yaw, width), subgoal.id)
        for subgoal in nearest
    )
    for column, subgoal_id in columns_and_ids:
        color, thickness = (_VISIBLE_SUBGOAL_COLOR, 2) if subgoal_id in visible_ids else (_DEFAULT_COLOR, 1)
        cv2.line(image, (column, 45), (column, height), color, thickness)
    for index, (column, subgoal_id) in enumerate(columns_and_ids):
        baseline_row = 45 + 22 * (index % 3)  # Staggered, so that neighboring labels do not overlap.
        color = _VISIBLE_SUBGOAL_COLOR if subgoal_id in visible_ids else _DEFAULT_COLOR
        _draw_label(image, str(subgoal_id), column, baseline_row, color)


def _draw_label(image: RgbImage, text: str, center_column: int, baseline_row: int, color: tuple[int, int, int]) -> None:
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, _FONT_SCALE, 1)
    left = min(max(center_column - width // 2, 0), image.shape[1] - width)
    top_left, bottom_right = (left - 2, baseline_row - height - 2), (left + width + 2, baseline_row + 4)
    cv2.rectangle(image, top_left, bottom_right, (0, 0, 0), cv2.FILLED)
    cv2.putText(image, text, (left, baseline_row), cv2.FONT_HERSHEY_SIMPLEX, _FONT_SCALE, color, 1, cv2.LINE_AA)


def _bearing_to_column(bearing_rad: float, image_width: int) -> int:
    return int(image_width / 2 - bearing_rad * (image_width / math.tau)) % image_width
