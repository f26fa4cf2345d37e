"""Writes files atomically, with errors that name the file and the cause."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from whynot.errors import ConfigError, FileAccessError
from whynot.io.readers import read_json, wrap_read_errors
from whynot.io.validation import validate_model

_TEMP_SUFFIX = ".whynot-partial"
_STALE_TEMP_FILE_AGE_S = 3600  # Age is the only test, since a live writer may be on another host.


@contextmanager
def wrap_write_errors(path: Path) -> Iterator[None]:
    """Convert an OSError, such as a full disk, into a FileAccessError that names `path` and the cause."""
    try:
        yield
    except OSError as error:
        raise FileAccessError(f"cannot write {path}: {error.strerror or error}") from error


def write_atomic(path: Path, content: bytes) -> None:
    """Write `path` so that a kill or a full disk leaves either the old file or the complete new one.

    Raises:
        FileAccessError: The file cannot be written.
    """
    target_path = Path(os.path.realpath(path))  # Replace a symbolic link's target, not the link.
    temp_path = target_path.with_name(f".{target_path.name:.50}.{secrets.token_hex(4)}{_TEMP_SUFFIX}")
    try:
        with wrap_write_errors(path):
            target_path.parent.mkdir(parents=True, exist_ok=True)
            _remove_stale_temp_files(target_path.parent)
            with temp_path.open("xb") as file:
                with suppress(OSError):  # Keep the permissions, if the target exists and the file system has them.
                    temp_path.chmod(target_path.stat().st_mode)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temp_path.replace(target_path)
    finally:
        with suppress(OSError):
            temp_path.unlink()


def write_or_verify_config(path: Path, config: BaseModel) -> None:
    """Save the config of a resumable job to `path`, or check it against the one that an earlier run saved there.

    Raises:
        ConfigError: The job was started with a different config.
    """
    if not path.exists():
        write_atomic(path, config.model_dump_json(indent=1, by_alias=True).encode())
        return
    with wrap_read_errors(path, "settings"):
        stored_config = validate_model(type(config), read_json(path))
    changed_keys = [
        field.serialization_alias or name
        for name, field in type(config).model_fields.items()
        if getattr(config, name) != getattr(stored_config, name)
    ]
    if changed_keys:
        raise ConfigError(
            f"the job in {path.parent} was started with other settings ({', '.join(changed_keys)});"
            " write to a new directory"
        )


@cache  # Once per directory, or filling a directory would take quadratic time.
def _remove_stale_temp_files(directory: Path) -> None:
    """Remove the temporary files of writers that were killed."""
    for temp_path in directory.glob(f".*{_TEMP_SUFFIX}"):
        with suppress(OSError):
            if time.time() - temp_path.stat().st_mtime > _STALE_TEMP_FILE_AGE_S:
                temp_path.unlink()
