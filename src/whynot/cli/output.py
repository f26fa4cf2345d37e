"""Command output: validation of output paths, JSON files, tables and progress bars."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from whynot.errors import ConfigError, FileAccessError
from whynot.terminal import escape_controls, print_text

if TYPE_CHECKING:
    from whynot.io import FileKind


def validate_output_path(path: Path, kind: "FileKind", *inputs: Path | str | None, may_exist: bool) -> None:
    """Raise FileAccessError if `path` cannot or must not be written. Call it before the command's work starts.

    Args:
        kind: What will be written. No other kind of file is replaced, even if `may_exist` is set.
        inputs: Paths, or as strings the names of estimators, that are never replaced.
    """
    from whynot.estimation.loading import resolve_model_path
    from whynot.io import check_replaceable

    check_replaceable(path, kind, [resolve_model_path(value) if isinstance(value, str) else value for value in inputs])
    if path.exists() and not may_exist:
        raise FileAccessError(f"{path} exists; write to another file, or give --overwrite")
    ancestor = next(parent for parent in path.absolute().parents if parent.exists())
    if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
        raise FileAccessError(f"cannot write {path}: {ancestor} is not a writable directory")


def validate_figure_path(path: Path, overwrite: bool, *inputs: Path | str | None) -> None:
    """Apply `validate_output_path` to a figure and to the JSON file beside it."""
    from whynot.io import FileKind

    if path.suffix.lower() not in FileKind.FIGURE.suffixes:
        raise ConfigError(f"{path} must be a PNG, SVG or PDF file")
    validate_output_path(path, FileKind.FIGURE, *inputs, may_exist=overwrite)
    validate_output_path(path.with_suffix(".json"), FileKind.INSPECTION, *inputs, may_exist=overwrite)


def save_figure_data(figure_path: Path, data: dict[str, Any]) -> None:
    """Save `data` as JSON beside a figure, and print both paths."""
    data_path = figure_path.with_suffix(".json")
    save_inspection_json(data_path, data)
    print_text(f"The picture is {figure_path}, and the numbers are in {data_path}")


def save_inspection_json(path: Path, data: dict[str, Any]) -> None:
    from whynot.io import FileKind, write_output

    write_output(path, json.dumps({"version": 1} | data, indent=1).encode(), FileKind.INSPECTION)


def make_text(text: str) -> Text:
    """Return `text` for rich to show literally, with no markup or control characters interpreted."""
    return Text(escape_controls(text))


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table. In a narrow terminal its cells wrap, since a truncated name or number could be misread."""
    rows = list(rows)
    table_columns = [Column(make_text(header), overflow="fold") for header in columns]
    table_columns[0].min_width = max((len(word) for row in rows for word in row[0].split()), default=0)
    table = Table(*table_columns, title=make_text(title), box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for row in rows:
        table.add_row(*map(make_text, row))
    Console().print(table)


def make_progress_bar(*, disable: bool = False) -> Progress:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    return Progress(*columns, console=Console(stderr=True), disable=disable)
