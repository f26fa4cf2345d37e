"""The planner's state that persists across restarts: a pause, and the keepout mask that the robot relies on."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from whynot.errors import WhynotError
from whynot.io import StrictModel, read_json, validate_model, wrap_read_errors, write_atomic


class PlannerState(StrictModel):
    version: Literal[1]
    paused: bool = False
    keepout_topic: str = ""  # On which the robot last received a mask that forbade something.


class PlannerStateStore:
    """Raises FileError if the file at `path` is unreadable, since it may record a pause."""

    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self._path, self._warn = path, warn
        with wrap_read_errors(path, "planner state"):
            self.state = validate_model(PlannerState, read_json(path)) if path.exists() else PlannerState(version=1)
        self._saved_state = self.state

    def update(self, **changes: Any) -> str | None:
        """Apply `changes` and save them. They take effect even if saving fails, and then the error is returned."""
        self.state = self.state.model_copy(update=changes)
        if self.state == self._saved_state:
            return None
        try:
            write_atomic(self._path, self.state.model_dump_json().encode())
        except WhynotError as error:
            self._warn(message := f"This will not outlast a restart of the planner: {error}")
            return message
        self._saved_state = self.state
        return None
