"""Reports a node's missing, stale and invalid inputs, in its log and on `diagnostics`."""

import math
import time
from collections.abc import Callable

from diagnostic_msgs.msg import DiagnosticStatus

DiagnosticCheck = Callable[[], str | None]  # Returns an error message, or None if the check passes.

_STARTUP_GRACE_PERIOD_S = 5.0  # Other nodes may still be starting, so failed checks are not yet logged.
_LOG_THROTTLE_PERIOD_S = 30.0
_WARNING_LIFETIME_S = 5.0


class DiagnosticUpdater:
    """Turns a node's named `checks` and its latest warning into diagnostic statuses."""

    def __init__(self, node_name: str, log: Callable[[str], object]) -> None:
        self.checks: dict[str, DiagnosticCheck] = {}
        self._node_name = node_name
        self._log = log
        self._warning = ""
        self._warning_time_s = -math.inf
        self._last_log_times_s: dict[str, float] = {}
        self._start_time_s: float | None = None

    def warn(self, message: str) -> None:
        """Report a one-time event that the node recovers from."""
        self._warning, self._warning_time_s = message, time.monotonic()
        self._log_throttled(message)

    def run_checks(self) -> list[DiagnosticStatus]:
        """Return a status for each check, and then one that is WARN if there was a recent warning."""
        now_s = time.monotonic()
        self._start_time_s = self._start_time_s or now_s
        error_messages = {name: check() for name, check in self.checks.items()}
        if now_s - self._start_time_s > _STARTUP_GRACE_PERIOD_S:
            for name, message in error_messages.items():
                if message:
                    self._log_throttled(f"{name}: {message}")
        warning = self._warning if now_s - self._warning_time_s < _WARNING_LIFETIME_S else None
        return [
            *(self.make_status(name, message, DiagnosticStatus.ERROR) for name, message in error_messages.items()),
            self.make_status("incidents", warning, DiagnosticStatus.WARN),
        ]

    def make_status(self, name: str, message: str | None, failure_level: bytes) -> DiagnosticStatus:
        """Return a status of `failure_level` if there is a `message`, and otherwise an OK status."""
        return DiagnosticStatus(
            name=f"{self._node_name}: {name}",
            level=failure_level if message else DiagnosticStatus.OK,
            message=message or "OK",
            hardware_id="none",
        )

    def _log_throttled(self, message: str) -> None:
        key = "".join(
            filter(str.isalpha, message)
        )  # Messages that differ only in their numbers are throttled together.
        if time.monotonic() - self._last_log_times_s.get(key, -math.inf) > _LOG_THROTTLE_PERIOD_S:
            self._last_log_times_s[key] = time.monotonic()
            self._log(message)
