"""Prevents an output from replacing one of its inputs, or a file of another kind."""

import json
import os
from collections.abc import Iterable
from enum import Enum
from pathlib import Path

from whynot.errors import FileAccessError
from whynot.io.readers import MAX_YAML_BYTES
from whynot.io.writers import wrap_write_errors, write_atomic

_HEADER_BYTES = 4096
_MAX_INSPECTED_BYTES = 50_000_000


class FileKind(Enum):
    """A kind of output file, with its description and the suffixes that identify it if its content does not."""

    RECORDING = "a recording", (".trip",)
    REPORT = "a trip report", (".html", ".htm")
    FIGURE = "a figure", (".png", ".svg", ".pdf")
    IMAGE = "an image", (".png",)
    MAP = "a map's YAML file", (".yaml", ".yml")
    MODEL = "a model", (".safetensors",)
    EPISODES = "an episodes file", (".jsonl",)
    RUNS = "a runs file", (".jsonl",)
    TREE = "a tree", (".json",)
    POLICY = "an asking policy", (".json",)
    INSPECTION = "the JSON output of an inspection", (".json",)
    OTHER = "another kind of file", ()

    def __init__(self, description: str, suffixes: tuple[str, ...]) -> None:
        self.description, self.suffixes = description, suffixes


_KINDS_BY_JSON_KEYS = (
    ({"planner", "reached", "episode"}, FileKind.RUNS),
    ({"map", "start", "goal"}, FileKind.EPISODES),
    ({"version", "root"}, FileKind.TREE),
    ({"weights", "bias"}, FileKind.POLICY),
    ({"zones"}, FileKind.OTHER),
)
_INSPECTION_PREFIX = '{\n "version": 1,'


def check_replaceable(path: Path, kind: FileKind, inputs: Iterable[Path | str | None] = ()) -> None:
    """Raise FileAccessError unless `path` is missing, empty, or a file of `kind` that is none of `inputs`."""
    with wrap_write_errors(path):
        if not path.exists():
            return
        if path.is_dir():
            raise FileAccessError(f"{path} is a directory; give a file name")
        if not path.is_file():
            raise FileAccessError(f"{path} is a pipe or a device; give a file name")
        if any(input_path and Path(input_path).exists() and path.samefile(input_path) for input_path in inputs):
            raise FileAccessError(f"{path} is also an input; write to another file")
        if path.stat().st_size == 0:
            return
        existing_kind = _detect_kind(path) or (kind if path.suffix.lower() in kind.suffixes else FileKind.OTHER)
    if existing_kind is not kind:
        raise FileAccessError(
            f"{path} exists and is {existing_kind.description}, not {kind.description}; write to another file"
        )


def write_output(path: Path, content: bytes, kind: FileKind) -> None:
    """Write `path` atomically. Raise FileAccessError if it exists and is not a file of `kind`."""
    check_replaceable(path, kind)
    write_atomic(path, content)


def _detect_kind(path: Path) -> FileKind | None:
    """Return the kind that the content shows, or None if it is not recognized."""
    with path.open("rb") as file:
        content = file.read(_MAX_INSPECTED_BYTES)
    header = content[:_HEADER_BYTES]
    if header.startswith(b"SQLite format 3\0"):
        return FileKind.RECORDING if header[68:72] == b"whyn" else FileKind.OTHER  # SQLite's application_id
    if header[4:9] == b"\0\0\0\0{":  # safetensors: a 64-bit header length, then JSON
        return FileKind.MODEL if b'"whynot":' in header else FileKind.OTHER
    if header.lower().startswith((b"<!doctype html", b"<html")):
        return FileKind.REPORT if b'<meta name="generator" content="whynot">' in header else FileKind.OTHER
    if header.startswith((b"\x89PNG", b"\xff\xd8\xff")):
        return FileKind.FIGURE if b"Matplotlib" in header and not _is_map_image(path) else FileKind.IMAGE
    if header.startswith((b"%PDF", b"<?xml", b"<svg")):
        return FileKind.FIGURE if b"Matplotlib" in content else FileKind.OTHER
    return _detect_json_kind(content.decode("utf-8-sig", errors="replace"))


def _detect_json_kind(text: str) -> FileKind | None:
    """Classify by the keys of the first value, which in JSON Lines is the first line."""
    try:
        value, _ = json.JSONDecoder().raw_decode(text.lstrip())
    except (ValueError, RecursionError):
        return None
    keys = set(value) if isinstance(value, dict) else set()
    default_kind = FileKind.INSPECTION if text.startswith(_INSPECTION_PREFIX) else FileKind.OTHER
    return next((kind for required_keys, kind in _KINDS_BY_JSON_KEYS if required_keys <= keys), default_kind)


def _is_map_image(path: Path) -> bool:
    """Return True if a YAML file in the same directory names `path`. A map's image may be saved by Matplotlib."""
    yaml_paths = (yaml_path for suffix in FileKind.MAP.suffixes for yaml_path in path.parent.glob(f"*{suffix}"))
    return any(
        yaml_path.is_file()
        and yaml_path.stat().st_size <= MAX_YAML_BYTES
        and os.fsencode(path.name) in yaml_path.read_bytes()
        for yaml_path in yaml_paths
    )
