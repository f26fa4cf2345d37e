"""Keeps the directories of many zip archives in memory. Parsing one takes ten times as long as reading a sample."""

import io
import zipfile
from functools import lru_cache
from pathlib import Path

from whynot.io import get_file_signature

_MAX_CACHED_ARCHIVE_COUNT = 2048  # A shard's directory takes about 0.1 MB.


def open_cached_archive(path: Path) -> zipfile.ZipFile:
    """Return the archive at `path` for reading. Callers share it while the file is unchanged, and must not close it."""
    return _open_archive(path, get_file_signature(path))


@lru_cache(maxsize=_MAX_CACHED_ARCHIVE_COUNT)
def _open_archive(path: Path, _file_signature: object) -> zipfile.ZipFile:
    return zipfile.ZipFile(_ReopeningFile(path))


class _ReopeningFile(io.RawIOBase):
    """A read-only file that holds a descriptor only during a call, since a process may have as few as 1,024."""

    def __init__(self, path: Path) -> None:
        self._path, self._position = path, 0

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with self._open() as file:
            self._position = file.seek(offset, whence)
        return self._position

    def read(self, size: int = -1) -> bytes:
        with self._open() as file:
            content = file.read(size)
        self._position += len(content)
        return content

    def _open(self) -> io.BufferedReader:
        file = self._path.open("rb")
        file.seek(self._position)
        return file
