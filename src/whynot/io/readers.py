"""Reads JSON, YAML and binary files, with size limits and errors that name the file and the cause."""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from whynot.errors import ConfigError, FileAccessError, FileFormatError, MissingDependencyError, WhynotError
from whynot.terminal import escape_controls

MAX_JSON_BYTES = 50_000_000
MAX_YAML_BYTES = 200_000


def expand_user(path: Path | str) -> Path:
    """Expand a leading ~. Unlike `Path.expanduser`, accept a name such as ~draft.pgm, which names no user.

    Raises:
        ConfigError: `path` is not a path.
    """
    if not isinstance(path, str | os.PathLike):
        raise ConfigError(f"expected a path, got {path!r:.60}")
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def wrap_read_errors(path: Path, description: str, *, preserve: type[WhynotError] | None = None) -> Iterator[None]:
    """Convert a failure to read or parse `path` into a one-line error that names the file and the cause.

    Parsers and codecs raise a plain ValueError for malformed input, so that is converted too: keep the block to
    reading and validating.

    Args:
        description: What the file is, as in "cannot read the {description} {path}".
        preserve: An error class that gains the file's name but does not become a `FileFormatError`.

    Raises:
        FileAccessError: The file, or one that it refers to, is missing or unreadable.
        FileFormatError: Its content is invalid.
    """

    def format_message(cause: object) -> str:
        return escape_controls(f"cannot read the {description} {path}: {' '.join(str(cause).split())}")

    try:
        yield
    except MissingDependencyError:
        raise
    except FileAccessError as error:
        raise FileAccessError(format_message(error)) from error
    except OSError as error:
        raise FileAccessError(format_message(error.strerror or error)) from error
    except RecursionError:
        raise FileFormatError(format_message("values are nested too deeply")) from None
    except json.JSONDecodeError as error:
        raise FileFormatError(format_message(f"invalid JSON ({error})")) from error
    except (ValueError, yaml.YAMLError) as error:
        error_type = preserve if preserve and isinstance(error, preserve) else FileFormatError
        raise error_type(format_message(error)) from error


def get_file_signature(path: Path) -> tuple[int, int, int]:
    """Return the inode, size and change time: a cache key that changes when the file is edited or replaced."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_ctime_ns


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """Read a file, within `wrap_read_errors`. One over `max_bytes`, such as a bag given by mistake, is not opened."""
    if (size_bytes := path.stat().st_size) > max_bytes:
        raise FileFormatError(f"file size ({size_bytes:,} bytes) exceeds the limit of {max_bytes / 1e6:,g} MB")
    return path.read_bytes()


def read_yaml(path: Path) -> Any:
    return yaml.safe_load(read_bytes(path, MAX_YAML_BYTES))


def read_json(path: Path) -> Any:
    return parse_json(read_bytes(path, MAX_JSON_BYTES))


def parse_json(text: str | bytes) -> Any:
    return json.loads(text, object_pairs_hook=reject_duplicate_keys)


def reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict. Raise FileFormatError for a duplicate key, where parsers silently keep the last."""
    if len(values := dict(pairs)) < len(pairs):
        duplicate_key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise FileFormatError(f"duplicate key {duplicate_key!r:.60}")
    return values


def forbid_sql_views(database: sqlite3.Connection) -> None:
    """Deny access through views and triggers. A view can have a table's name and a query that never terminates."""
    database.set_authorizer(lambda *request: sqlite3.SQLITE_DENY if request[-1] else sqlite3.SQLITE_OK)
