"""Detects that another process, or an editor, has changed a file."""

from collections.abc import Callable
from pathlib import Path

from whynot.io import get_file_signature, wrap_read_errors


class FileWatcher:
    """Tracks the version of a file that was last read. A missing file, or a `path` of None, counts as unchanged.

    Args:
        path: The file to watch.
        description: What to call the file in a FileError.
    """

    def __init__(self, path: Path | None, description: str) -> None:
        self._path, self._description = path, description
        self._signature: object = None

    def read_if_changed[T](self, read: Callable[[Path], T]) -> T | None:
        """Return `read(path)` if the file has changed, and otherwise None. If `read` raises, the next call retries."""
        # The signature is taken first, so that a change during the read is detected by the next call.
        if self._path is None or (signature := self._get_signature()) == self._signature:
            return None
        content = read(self._path)
        self._signature = signature
        return content

    def mark_as_read(self) -> None:
        """Accept the file's present version, after this process has written it."""
        self._signature = self._get_signature()

    def _get_signature(self) -> object:
        if self._path is None:
            return None
        with wrap_read_errors(self._path, self._description):
            return get_file_signature(self._path) if self._path.exists() else self._signature
