"""Odometer and stopwatch for a trip."""

import math

from whynot.mapping.grid import Point

_MIN_STEP_M = 0.1  # Smaller displacements are localization jitter.


class UsageTracker:
    """Accumulates distance traveled and elapsed time from successive readings."""

    def __init__(self) -> None:
        self.distance_m = self.duration_s = 0.0
        self.position: Point | None = None
        self._time_s: float | None = None

    def add_position(self, position: Point) -> None:
        step_m = math.dist(self.position or position, position)
        if self.position is None or step_m >= _MIN_STEP_M:
            self.distance_m += step_m
            self.position = position

    def add_time(self, now_s: float) -> None:
        """Add the time since the previous reading. A clock that moves backwards adds nothing."""
        self.duration_s += 0.0 if self._time_s is None else max(now_s - self._time_s, 0.0)
        self._time_s = now_s

    def pause(self) -> None:
        """Count nothing between the previous readings and the next."""
        self.position = self._time_s = None
