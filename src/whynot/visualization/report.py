"""Renders a recorded trip as one self-contained HTML file, whose content security policy blocks network access."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from whynot.io import FileKind, check_replaceable, expand_user, write_output
from whynot.recording.trip_file import Recording
from whynot.visualization.pages import render_page
from whynot.visualization.payload import ReportOptions, build_payload


def save_report(
    recording_path: Path | str,
    output_path: Path | str,
    options: ReportOptions | None = None,
    *,
    on_progress: Callable[[int, int], None] = lambda completed, total: None,
    **overrides: Any,
) -> None:
    """Write the report of a recording, and replace any report at `output_path`.

    Args:
        on_progress: Called with the number of completed frames, and their total.
        overrides: Fields of `ReportOptions`, such as `title` and `pictures`.

    Raises:
        FileError: The recording cannot be read, or `output_path` is unwritable or another kind of file.
    """
    recording, output_path = Recording(recording_path), expand_user(output_path)
    check_replaceable(output_path, FileKind.REPORT, [recording.path])
    payload = build_payload(recording, replace(options or ReportOptions(), **overrides), on_progress)
    # The default title is a file name, which need not be valid Unicode.
    write_output(output_path, render_page("report", trip=payload).encode(errors="replace"), FileKind.REPORT)
