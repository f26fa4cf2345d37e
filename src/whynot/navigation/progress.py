"""Detects a robot that is not moving toward its target. Used by the controllers, real and simulated."""

import math
from dataclasses import dataclass

from whynot.mapping.grid import Point
from whynot.navigation.commands import TargetId

DEFAULT_PROGRESS_TIMEOUT_S = 30.0
_MIN_PROGRESS_M = 0.5  # Nav2's recovery behaviors move the robot less than this.


@dataclass
class ProgressCheckpoint:
    """Where and when the robot last made progress."""

    target_id: TargetId
    position: Point
    time_s: float

    def is_superseded(self, target_id: TargetId, position: Point) -> bool:
        """Return True if the target has changed or the robot has made progress, so a new checkpoint is due."""
        return target_id != self.target_id or math.dist(position, self.position) > _MIN_PROGRESS_M

    def find_timeout(self, now_s: float, timeout_s: float) -> str | None:
        """Return the failure reason if more than `timeout_s` has elapsed since this checkpoint."""
        return f"the robot made no progress for {timeout_s:g} s" if now_s - self.time_s > timeout_s else None
