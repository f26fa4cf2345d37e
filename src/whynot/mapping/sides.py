"""Classifies a subgoal as ahead of the robot, behind it, or on its left or right."""

import cmath
import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from whynot.mapping.grid import Pose
from whynot.mapping.subgoals import Subgoal

Side = Literal["left", "right", "ahead", "behind"]

AHEAD_HALF_WIDTH_M = 0.5  # Maximum lateral offset of a point that is "straight ahead".
BEHIND_BEARING_RAD = math.radians(120)
BEARING_TOLERANCE_RAD = math.radians(60)


def classify_side(pose: Pose, subgoal: Subgoal) -> Side:
    """Classify by lateral offset, because a door far along a corridor has a small bearing but is on one side.

    A door in the wall that the robot is following has a small offset too, and is distinguished by its heading.
    """
    bearing_rad = cmath.phase(complex(to_robot_frame(pose, subgoal.position)))
    if abs(bearing_rad) > BEHIND_BEARING_RAD:
        return "behind"
    if abs(bearing_rad) < BEARING_TOLERANCE_RAD:
        outline = to_robot_frame(pose, subgoal.frontier)
        offsets_m = outline.imag[(outline.real > 0) & (abs(outline.imag) <= AHEAD_HALF_WIDTH_M)]
        is_facing_forward = abs(math.remainder(subgoal.heading - pose[2], math.tau)) < BEARING_TOLERANCE_RAD
        if len(offsets_m) and (is_facing_forward or offsets_m.min() <= 0 <= offsets_m.max()):
            return "ahead"
    return "left" if bearing_rad > 0 else "right"


def to_robot_frame(pose: Pose, points: ArrayLike) -> NDArray[np.complex128]:
    """Convert map-frame points to complex numbers: the real axis is forward, and the imaginary axis is left."""
    x, y, yaw = pose
    return (np.asarray(points) @ (1, 1j) - complex(x, y)) * cmath.exp(-1j * yaw)
