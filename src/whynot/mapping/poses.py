"""Composes and inverts planar poses."""

import math

from whynot.mapping.grid import Pose


def compose_poses(frame_pose: Pose, relative_pose: Pose) -> Pose:
    """Transform `relative_pose`, which is given in a frame located at `frame_pose`, into that frame's parent."""
    x, y, yaw = frame_pose
    relative_x, relative_y, relative_yaw = relative_pose
    cos, sin = math.cos(yaw), math.sin(yaw)
    composed_yaw = math.remainder(yaw + relative_yaw, math.tau)
    return x + cos * relative_x - sin * relative_y, y + sin * relative_x + cos * relative_y, composed_yaw


def invert_pose(pose: Pose) -> Pose:
    return compose_poses((0.0, 0.0, -pose[2]), (-pose[0], -pose[1], 0.0))
