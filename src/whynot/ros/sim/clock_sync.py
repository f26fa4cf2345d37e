"""Holds simulated time back for slow nodes, so that CPU load changes a trip's wall duration and not its path."""

_TIME_TOLERANCE_S = 1e-6


class ClockGate:
    """Keeps simulated time within the limit that each participant has set.

    A participant that blocks the clock for `timeout_s` of wall time is ignored until it sets a limit again.
    """

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._limits_s: dict[str, float] = {}
        self._wait_start_s: float | None = None

    def set_limit(self, participant: str, max_sim_time_s: float) -> None:
        self._limits_s[participant] = max_sim_time_s

    def clear_limit(self, participant: str) -> None:
        self._limits_s.pop(participant, None)

    def try_advance(self, sim_time_s: float, wall_time_s: float) -> bool:
        """Return True if the clock may advance to `sim_time_s`. After False, call this again to continue waiting."""
        lagging = [name for name, limit_s in self._limits_s.items() if sim_time_s > limit_s + _TIME_TOLERANCE_S]
        if self._wait_start_s is None:
            self._wait_start_s = wall_time_s
        if lagging and wall_time_s - self._wait_start_s < self._timeout_s:
            return False
        for participant in lagging:
            self.clear_limit(participant)
        self._wait_start_s = None
        return True
