"""Backoff and retry for targets that the controller failed to reach."""

import math
from typing import NamedTuple

from pydantic import Field

from whynot.io import StrictModel
from whynot.mapping.grid import Point
from whynot.navigation.commands import NavigationTarget, TargetId

_MIN_PROGRESS_M = 2.0  # Earlier failures do not count once the robot is this much nearer, or the target moved this far.


class RetryConfig(StrictModel):
    retry_after: float = Field(
        20.0, gt=0, description="Backoff before a target that the robot failed to reach is retried, in seconds."
    )
    max_target_retries: int = Field(
        2, ge=0, description="Maximum number of retries of a failed target, while the robot gets no nearer to it."
    )


class _Failure(NamedTuple):
    target_id: TargetId
    position: Point
    distance_m: float
    time_s: float


class RetryTracker:
    """Tracks failed navigation targets, and applies a fixed backoff before each retry."""

    def __init__(self, config: RetryConfig) -> None:
        self._config = config
        self._failures: list[_Failure] = []
        self._backoff_start_times_s: dict[TargetId, float] = {}

    @property
    def failure_count(self) -> int:
        return len(self._failures)

    def is_in_backoff(self, target_id: TargetId) -> bool:
        return target_id in self._backoff_start_times_s

    def record_failure(self, target: NavigationTarget, now_s: float, *, min_retry_duration_s: float = 0.0) -> bool:
        """Record a failure, and return True if `target` will be retried.

        A target is abandoned after `max_target_retries` retries without progress, but not until
        `min_retry_duration_s` has elapsed since its first failure.
        """
        earlier_times_s = [
            failure.time_s
            for failure in self._failures
            if failure.target_id == target.id
            and math.dist(failure.position, target.position) < _MIN_PROGRESS_M
            and failure.distance_m - target.distance_m < _MIN_PROGRESS_M
        ]
        self._failures.append(_Failure(target.id, target.position, target.distance_m, now_s))
        elapsed_s = now_s - min(earlier_times_s, default=now_s)
        if len(earlier_times_s) < self._config.max_target_retries or elapsed_s < min_retry_duration_s:
            self._backoff_start_times_s[target.id] = now_s
        return self.is_in_backoff(target.id)

    def pop_expired_backoffs(self, now_s: float) -> list[TargetId]:
        """Remove and return the targets whose `retry_after` has elapsed."""
        start_times_s = self._backoff_start_times_s
        expired = [key for key, start_s in start_times_s.items() if now_s - start_s >= self._config.retry_after]
        for target_id in expired:
            del start_times_s[target_id]
        return expired
