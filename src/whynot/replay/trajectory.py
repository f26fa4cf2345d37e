"""Filters a log's trajectory, and derives the default goal from it."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from whynot.mapping.grid import Point, format_point
from whynot.replay.log import SensorFrame, SkipLog

_MAX_POSE_JUMP_M = 10.0  # Between consecutive scans.


def reject_pose_outliers(frames: Iterable[SensorFrame], skip_log: SkipLog) -> Iterator[SensorFrame]:
    """Drop each frame that is far from both of its neighbors: one wrong digit would extend the map by kilometers."""
    previous_frame: SensorFrame | None = None
    for frame, next_frame in pairwise(chain(frames, [None])):
        assert frame
        jumps_m = [
            math.dist(frame.pose[:2], neighbor.pose[:2]) for neighbor in (previous_frame, next_frame) if neighbor
        ]
        if min(jumps_m, default=0) > _MAX_POSE_JUMP_M:
            cause = f"{format_point(frame.pose)} is {min(jumps_m):.0f} m from the nearest"
            skip_log.record_skip("scans with a stray pose", cause)
            continue
        if previous_frame and jumps_m[0] > _MAX_POSE_JUMP_M:
            skip_log.add_warning(
                f"The pose leaps by over {_MAX_POSE_JUMP_M:.0f} m, so the map may show some places twice."
            )
        previous_frame = frame
        yield frame


def find_farthest_position(frames: Iterable[SensorFrame]) -> Point:
    """Return the position farthest from the first. The last is a poor goal, since logs often end where they start."""
    positions = (frame.pose[:2] for frame in frames)
    start = next(positions)
    return max(chain([start], positions), key=lambda position: math.dist(start, position))
