"""Why the planner is paused."""

from whynot.ros import topics
from whynot.ros.planner.state_store import PlannerStateStore


class PauseTracker:
    """Combines the operator's pause, which persists across goals and restarts, with an interruption of one trip."""

    def __init__(self, store: PlannerStateStore) -> None:
        self._store = store
        self._operator_status_text = _format_status("the planner was restarted during a pause")
        self._interruption_reason: str | None = None

    @property
    def status_text(self) -> str | None:
        """None unless paused."""
        if self._store.state.paused:
            return self._operator_status_text
        return self._interruption_reason and _format_status(self._interruption_reason)

    @property
    def is_paused(self) -> bool:
        return self.status_text is not None

    def pause(self) -> None:
        error_message = self._store.update(paused=True)
        self._operator_status_text = f"Paused. {error_message}" if error_message else "Paused"

    def resume(self) -> None:
        self._store.update(paused=False)
        self.clear_interruption()

    def interrupt(self, reason: str | None) -> None:
        """Pause the present trip if `reason` is not None. The first reason is kept."""
        self._interruption_reason = self._interruption_reason or reason

    def clear_interruption(self) -> None:
        self._interruption_reason = None


def _format_status(reason: str) -> str:
    return f"Paused: {reason}; call {topics.RESUME.name} to go on"
