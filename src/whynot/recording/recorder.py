"""Write a `.trip` file within a size limit. Each frame is one transaction, so a killed process loses no earlier one."""

import json
import logging
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whynot.config import Settings
from whynot.errors import ConfigError, FileAccessError, InvalidStateError
from whynot.estimation.views import normalize_panorama
from whynot.io import expand_user, wrap_read_errors
from whynot.io.images import encode_png
from whynot.recording.events import TripEvent
from whynot.recording.trip_file import HAS_MAP_SQL, RECORDING_SUFFIX, SCHEMA_SQL, RecordedFrame, read_pragma

_MIN_LIMIT_BYTES = 1_000_000
_MIN_IMAGE_FRACTION = 0.1  # Of the limit. Once maps and panoramas take less, decisions are downsampled too.
_RESERVED_PAGE_COUNT = 6  # Covers the next row's rounding to whole pages, and the growth of the B-tree.
_HAS_QUESTION_SQL = """instr(decision, '"exchange":')"""  # Inside a JSON string, the quotes would be escaped.


class _Strides(NamedTuple):
    """Downsampling factors, both powers of two: every nth frame retains its decision, or its map and panorama."""

    decisions: int = 1
    images: int = 1


class Recorder:
    """Writes one trip to a new file.

    To stay within `limit`, it retains the images of only every second frame, then every fourth, and so on. Only when
    few images remain does it downsample the decisions too. The first and the latest frame are always complete, and a
    decision with a question is never dropped.

    A frame that cannot be written, as on a full disk, is logged and counted in `dropped_count`, so that navigation
    continues. The file is unchanged, and later frames are still attempted.

    Args:
        path: The output file, which must not exist.
        pictures: Whether to store panoramas. Off by default, because they may show bystanders.
        limit: Maximum file size in bytes.
        strict: Raise FileAccessError for a frame that cannot be written, instead of logging it.
    """

    def __init__(
        self, path: Path | str, *, pictures: bool = False, limit: int = 200_000_000, strict: bool = False
    ) -> None:
        self.path = expand_user(path)
        self.dropped_count = 0
        self._include_panoramas = pictures
        self._max_bytes = limit
        self._is_strict = strict
        self._last_decision_id: int | None = None
        self._last_model_revision: str | None = None
        self._frame_count = 0
        self._strides = _Strides()
        if limit < _MIN_LIMIT_BYTES:
            raise ConfigError(f"the recording's limit must be at least {_MIN_LIMIT_BYTES:,} bytes, got {limit}")
        if self.path.exists():
            raise FileAccessError(f"{self.path} exists; record to another file")

    def add_frame(self, settings: Settings, frame: RecordedFrame, model_revision: str | None = None) -> None:
        """Append `frame`, whose estimates came from the estimator with `model_revision`.

        Raises:
            InvalidStateError: The decision id did not increase, so the frame belongs to another trip.
            FileAccessError: The write failed, and the recorder is strict.
        """
        decision_id = frame.decision.id
        if self._last_decision_id is not None and decision_id <= self._last_decision_id:
            raise InvalidStateError(
                f"{self.path} holds another trip, up to decision {self._last_decision_id}, so decision {decision_id}"
                " cannot be appended; create a Recorder for each navigator"
            )
        row = self._encode_frame(frame)
        try:
            self._strides = self._write_row(settings, row, decision_id, model_revision)
        except (OSError, ValueError, sqlite3.Error) as error:  # mkdir and sqlite3 raise ValueError for invalid strings.
            self._handle_write_error(error)
        else:
            self._last_decision_id, self._last_model_revision = decision_id, model_revision
            self._frame_count += 1

    def add_event(self, event: TripEvent) -> None:
        """Append `event`. It is ignored before the first frame, since a recording must have one.

        Raises:
            FileAccessError: The write failed or would exceed the limit, and the recorder is strict.
        """
        if not self._frame_count:
            return
        try:
            with closing(sqlite3.connect(self.path)) as database, database:
                database.execute("INSERT INTO events VALUES (?)", [event.model_dump_json()])
                if read_pragma(database, "page_count") * read_pragma(database, "page_size") > self._max_bytes:
                    raise FileAccessError(f"an event does not fit within the limit of {self._max_bytes:,} bytes")
        except (OSError, ValueError, sqlite3.Error) as error:
            self._handle_write_error(error)

    def _encode_frame(self, frame: RecordedFrame) -> tuple:
        """Return the column values of the table `moments`."""
        decision, grid, view = frame
        panorama_png = camera_pose_json = None
        if view and self._include_panoramas:
            panorama_png = encode_png(normalize_panorama(view.panorama)[..., ::-1])
            camera_pose_json = json.dumps(view.pose)
        map_columns = encode_png(grid.cells.view(np.uint8)), grid.resolution, json.dumps(grid.origin)
        return json.dumps(decision.to_dict()), *map_columns, panorama_png, camera_pose_json

    def _handle_write_error(self, error: Exception) -> None:
        self.dropped_count += 1
        message = f"cannot record to {self.path}: {error}"
        if self._is_strict:
            raise FileAccessError(message) from error
        if str(self.dropped_count).rstrip("0") == "1":  # At 1, 10, 100, ..., since the log may be on the same disk.
            logging.getLogger("whynot").warning(
                "Navigation continues, with %d decision(s) dropped so far: %s", self.dropped_count, message
            )

    def _write_row(self, settings: Settings, row: tuple, decision_id: int, model_revision: str | None) -> _Strides:
        """Downsample as needed and insert `row`, in one transaction. Return the new strides."""
        if not self._frame_count:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path)) as database, database:
            database.execute("PRAGMA secure_delete = OFF")  # Otherwise deleted data is first copied to the journal.
            if not self._frame_count:
                database.executescript(SCHEMA_SQL)
                database.execute("INSERT INTO trip VALUES (?)", [settings.model_dump_json()])
            if model_revision != self._last_model_revision:
                database.execute("INSERT INTO models VALUES (?, ?)", (decision_id, model_revision))
            strides = self._free_space(database, sum(len(value) for value in row if isinstance(value, str | bytes)))
            database.execute(
                "INSERT INTO moments (rowid, decision, map, resolution, origin, panorama, camera)"
                " VALUES (?, ?, ?, ?, ?, ?, ?)",
                (self._frame_count, *row),
            )
        return strides

    def _free_space(self, database: sqlite3.Connection, required_bytes: int) -> _Strides:
        """Double the strides until `required_bytes` more fit within the limit, and return them."""
        strides = self._strides
        _downsample(
            database, strides, first_rowid=self._frame_count - 1
        )  # That row was exempt while it was the latest.
        while _get_used_bytes(database) + required_bytes > self._max_bytes:
            (image_bytes,) = database.execute(
                "SELECT total(length(map)) + total(length(panorama)) FROM moments WHERE rowid > 0"
            ).fetchone()
            if image_bytes > _MIN_IMAGE_FRACTION * self._max_bytes:
                strides = strides._replace(images=2 * strides.images)
            elif strides.decisions < self._frame_count:
                strides = strides._replace(decisions=2 * strides.decisions)
            else:
                raise FileAccessError(
                    f"a frame of {required_bytes:,} bytes does not fit within the limit of {self._max_bytes:,} bytes"
                )
            _downsample(database, strides, first_rowid=0)
        return strides


def get_remaining_bytes(directory: Path, max_total_bytes: int) -> int:
    """Return the size limit for a new recording that keeps all those in `directory` within `max_total_bytes`.

    Raises:
        FileAccessError: The directory is unreadable, or too few bytes remain for a recording.
    """
    with wrap_read_errors(directory, "directory"):
        paths = expand_user(directory).glob(f"*{RECORDING_SUFFIX}")
        used_bytes = sum(path.stat().st_size for path in paths if path.is_file())
    if max_total_bytes - used_bytes < _MIN_LIMIT_BYTES:
        usage = f"{used_bytes / 1e6:,.1f} MB of the {max_total_bytes / 1e6:,.0f} MB allowed"
        raise FileAccessError(f"the recordings in {directory} take {usage}; move some away, or raise the limit")
    return max_total_bytes - used_bytes


def _downsample(database: sqlite3.Connection, strides: _Strides, *, first_rowid: int) -> None:
    """Delete the decisions and images that are not at a multiple of their stride, from `first_rowid` on."""
    off_stride_sql = "rowid >= ? AND rowid % ? != 0"
    database.execute(
        f"DELETE FROM moments WHERE {off_stride_sql} AND NOT {_HAS_QUESTION_SQL}", (first_rowid, strides.decisions)
    )
    database.execute(
        "UPDATE moments SET (map, resolution, origin, panorama, camera) = (NULL, NULL, NULL, NULL, NULL)"
        f" WHERE {off_stride_sql} AND {HAS_MAP_SQL}",
        (first_rowid, strides.images),
    )


def _get_used_bytes(database: sqlite3.Connection) -> int:
    used_page_count = read_pragma(database, "page_count") - read_pragma(database, "freelist_count")
    return (used_page_count + _RESERVED_PAGE_COUNT) * read_pragma(database, "page_size")
