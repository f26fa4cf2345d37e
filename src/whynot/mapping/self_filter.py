"""Removes the laser returns that come from the robot's own body."""

import math
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.config import FOOTPRINT_PADDING_M, Settings
from whynot.mapping.grid import Mask, Pose, validate_pose
from whynot.mapping.scan import Scan


def filter_self_hits(scan: Scan, robot_pose: Pose, settings: Settings) -> Scan:
    """Set the ranges of beams that end on the robot to -inf, so that they mark no obstacle and clear no space.

    `robot_pose` is taken at the time of the scan, in the same frame as `scan.pose`.
    """
    x, y, yaw = validate_pose(robot_pose, "the robot's pose")
    ranges = np.where(scan.has_return, scan.ranges, np.nan)
    offsets = complex(scan.pose[0] - x, scan.pose[1] - y) + ranges * np.exp(1j * (scan.pose[2] + scan.angles))
    is_self_hit = is_inside_footprint(offsets * np.exp(-1j * yaw), settings)
    return replace(scan, ranges=np.where(is_self_hit, -np.inf, scan.ranges))


def is_inside_footprint(points: NDArray[np.complex128], settings: Settings) -> Mask:
    """Test `points`, given as x + iy in the robot's frame.

    A polygon footprint is padded for range noise. `robot_radius` already includes that margin.
    """
    if not (corners := settings.footprint_corners):
        return np.abs(points) <= settings.robot_radius
    polygon = np.array(corners, np.float32)
    is_inside = np.abs(points) <= max(math.hypot(*corner) for corner in corners) + FOOTPRINT_PADDING_M
    is_inside[is_inside] = [
        cv2.pointPolygonTest(polygon, (point.real, point.imag), True) >= -FOOTPRINT_PADDING_M
        for point in points[is_inside].tolist()
    ]
    return is_inside
