"""Mutual exclusion between processes that read, modify and write the same file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from whynot.errors import FileAccessError
from whynot.io.writers import wrap_write_errors

_LOCK_TIMEOUT_S = 10.0
_POLL_INTERVAL_S = 0.005


@contextmanager
def lock_file(path: Path | None) -> Iterator[None]:
    """Hold the write lock of `path`, unless that is None. Readers need none, since writes are atomic.

    Raises:
        FileAccessError: The lock file cannot be created, or another process holds it until the timeout.
    """
    if path is None:
        yield
        return
    from filelock import FileLock, Timeout  # Slow to import, and most processes write no shared file.

    target_path = Path(os.path.realpath(path))  # Every symbolic link to a file shares its lock.
    lock = FileLock(target_path.with_name(f".{target_path.name:.50}.lock"))
    with wrap_write_errors(path):
        target_path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=_LOCK_TIMEOUT_S, poll_interval=_POLL_INTERVAL_S)
        except Timeout:
            raise FileAccessError(
                f"cannot write {path}: another process held its lock for {_LOCK_TIMEOUT_S:g} s"
            ) from None
    try:
        yield
    finally:
        lock.release()
