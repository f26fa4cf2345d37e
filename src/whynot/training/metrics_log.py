"""The JSON Lines log of a training run's losses."""

import json
from pathlib import Path
from typing import Literal

from whynot.errors import FileFormatError
from whynot.io import parse_json, wrap_read_errors, write_atomic


class MetricsLog:
    """Buffers entries, and rewrites the file atomically on `flush`.

    Args:
        completed_steps: Existing entries up to this step are retained. A resumed run will repeat the later ones.

    Raises:
        FileError: `path` exists and is not a metrics log.
    """

    def __init__(self, path: Path, completed_steps: int) -> None:
        self.path = path
        self._lines: list[bytes] = []
        if path.exists():
            with wrap_read_errors(path, "metrics log"), path.open("rb") as file:
                self._lines = [line for line in file if _parse_step(line) <= completed_steps]

    def add(self, step: int, split: Literal["train", "validation"], losses: dict[str, float], **extra: float) -> None:
        entry = {"step": step, "split": split, **extra, "loss": sum(losses.values()), "losses": losses}
        self._lines.append(json.dumps(entry).encode() + b"\n")

    def flush(self) -> None:
        write_atomic(self.path, b"".join(self._lines))


def _parse_step(line: bytes) -> int:
    match parse_json(line):
        case {"step": int(step), "split": _, "losses": _}:
            return step
    raise FileFormatError("each line must have the keys step, split and losses; remove the file, or give another --out")
