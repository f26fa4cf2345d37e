"""Schedules the faults that the simulator and the follower inject: one at a time, in a seeded order."""

import random
from collections.abc import Callable, Mapping, Sequence

from pydantic import Field

from whynot.io import StrictModel


class FaultScheduleParameters(StrictModel):
    fault_period: float = Field(
        10.0, gt=0, description="Mean seconds from the end of one injected fault to the start of the next."
    )
    fault_seed: int = Field(0, ge=0, description="Random seed for the order and the timing of injected faults.")


class FaultInjector:
    """Cycles through `faults` in shuffled rounds, so that each occurs once before any is repeated.

    Args:
        durations_s: The duration of each fault, including those that only `start_fault` starts.
    """

    def __init__(
        self,
        faults: Sequence[str],
        durations_s: Mapping[str, float],
        schedule: FaultScheduleParameters,
        log: Callable[[str], object],
    ) -> None:
        self.active_fault: str | None = None
        self._faults = faults
        self._durations_s = durations_s
        self._mean_interval_s = schedule.fault_period
        self._log = log
        self._rng = random.Random(schedule.fault_seed)
        self._pending_faults: list[str] = []
        self._remaining_s = self._sample_interval_s()  # Of the active fault, or else until the next one.
        self._last_update_s: float | None = None

    def update(self, now_s: float, *, may_start: bool = True) -> str | None:
        """Advance the schedule to `now_s`, and return the fault that has just ended, if any.

        Args:
            may_start: If False, the countdown to the next fault is paused.
        """
        elapsed_s = 0.0 if self._last_update_s is None else max(now_s - self._last_update_s, 0.0)
        self._last_update_s = now_s
        if self.active_fault or (may_start and self._faults):
            self._remaining_s -= elapsed_s
        if self._remaining_s > 0:
            return None
        if ended_fault := self.active_fault:
            self.end_fault()
            return ended_fault
        self._pending_faults = self._pending_faults or self._rng.sample(self._faults, len(self._faults))
        self.start_fault(self._pending_faults.pop())
        return None

    def start_fault(self, fault: str) -> None:
        self.active_fault, self._remaining_s = fault, self._durations_s[fault]
        self._log(f"Fault: {fault}")

    def end_fault(self) -> None:
        self.active_fault, self._remaining_s = None, self._sample_interval_s()

    def _sample_interval_s(self) -> float:
        return self._mean_interval_s * self._rng.uniform(0.5, 1.5)
