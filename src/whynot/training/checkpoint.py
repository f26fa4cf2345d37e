"""Saves and restores the state of an unfinished training run."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from whynot.errors import ConfigError, FileFormatError
from whynot.io import write_atomic


class Checkpoint:
    """One run's checkpoint file.

    Args:
        run_record: The hyperparameters and the data set's size. A checkpoint with other values is rejected.
        network_record: The architecture and its configuration, likewise.
        components: The modules and optimizers whose state is saved.
    """

    def __init__(
        self,
        path: Path,
        run_record: dict[str, Any],
        network_record: dict[str, Any],
        components: Sequence[torch.nn.Module | torch.optim.Optimizer],
    ) -> None:
        self.path, self._components = path, components
        self._records = {"record": run_record, "network": network_record}

    def save(self, completed_steps: int) -> None:
        states = [component.state_dict() for component in self._components]
        torch.save(self._records | {"steps": completed_steps, "states": states}, buffer := io.BytesIO())
        write_atomic(self.path, buffer.getvalue())

    def restore(self) -> int:
        """Restore the components, and return the number of completed steps, which is 0 without a checkpoint."""
        if not self.path.exists():
            return 0
        remedy = "remove it, or give another --out"
        try:
            saved = torch.load(self.path, map_location="cpu", weights_only=True)
            saved_records = {key: saved[key] for key in self._records}
        except Exception as error:  # torch's reader may raise anything.
            raise FileFormatError(f"{self.path} is damaged or not a checkpoint; {remedy}") from error
        if saved_records != self._records:
            raise ConfigError(f"{self.path} is from a run with other data or settings; {remedy}")
        for component, state in zip(self._components, saved["states"], strict=True):
            component.load_state_dict(state)
        return saved["steps"]
