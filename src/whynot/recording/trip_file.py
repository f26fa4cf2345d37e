"""The `.trip` format and its reader: each decision of a trip with its map, in one SQLite file."""

import json
import sqlite3
from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whynot.config import Settings
from whynot.errors import FileAccessError, FileFormatError
from whynot.estimation.protocol import View
from whynot.estimation.views import validate_panorama
from whynot.io import expand_user, forbid_sql_views, validate_model, wrap_read_errors
from whynot.io.images import decode_image
from whynot.mapping.grid import GridMap, validate_pose
from whynot.planning.decision import Decision
from whynot.recording.events import EVENT_ADAPTER, TripEvent

RECORDING_SUFFIX = ".trip"
_APPLICATION_ID = int.from_bytes(b"whyn", "big")
_FORMAT_VERSION = 3
# The table `moments` holds one frame per row.
SCHEMA_SQL = f"""
    BEGIN; PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {_FORMAT_VERSION};
    CREATE TABLE trip (settings TEXT);
    CREATE TABLE moments (decision TEXT, map BLOB, resolution REAL, origin TEXT, panorama BLOB, camera TEXT);
    CREATE TABLE models (first_decision INTEGER PRIMARY KEY, revision TEXT);
    CREATE TABLE events (event TEXT);
"""
HAS_MAP_SQL = "length(map) > 0"  # SQLite evaluates this without reading the blob.
_DECISION_ID_SQL = "CAST(coalesce(json_extract(decision, '$.id'), 0) AS INTEGER)"


class RecordedFrame(NamedTuple):
    """A decision, with the map and the panorama that it was made from."""

    decision: Decision
    grid: GridMap
    view: View | None = None


class Recording:
    """Reads the frames that a `.trip` file held when this object was created, without blocking its `Recorder`.

    Raises:
        FileError: From any method, if the file is unreadable, corrupt or of an unsupported version.
    """

    def __init__(self, path: Path | str) -> None:
        self.path = expand_user(path)
        with self._connect() as database:
            settings_json = database.execute("SELECT settings FROM trip").fetchone()[0]
            self.settings = validate_model(Settings, json.loads(settings_json))
            last_row = database.execute("SELECT rowid, * FROM moments ORDER BY rowid DESC").fetchone()
            self._last_rowid, decision_json, *image_columns = last_row
            self.last_frame = RecordedFrame(_parse_decision(decision_json), *_decode_grid_and_view(*image_columns))

    @property
    def has_images(self) -> bool:
        """Whether any frame has a panorama."""
        with self._connect() as database:
            return bool(database.execute("SELECT 1 FROM moments WHERE length(panorama) > 0 LIMIT 1").fetchall())

    def get_model_revision(self, decision_id: int) -> str | None:
        """Return the revision of the estimator that made a decision, or None if it was not recorded."""
        with self._connect() as database:
            if read_pragma(database, "user_version") == 1:  # Version 1 has no `models` table.
                return None
            query = "SELECT CAST(revision AS TEXT) FROM models WHERE first_decision <= ? ORDER BY first_decision DESC"
            return next((revision for (revision,) in database.execute(query, (decision_id,))), None)

    def read_events(self) -> list[TripEvent]:
        """Return the interventions and the outcome, in the order of recording."""
        with self._connect() as database:
            if read_pragma(database, "user_version") < 3:  # Earlier versions have no `events` table.
                return []
            rows = database.execute("SELECT event FROM events ORDER BY rowid").fetchall()
            return [EVENT_ADAPTER.validate_json(event_json) for (event_json,) in rows]

    def read_latest_views(self, decision_ids: Iterable[int]) -> Iterator[View | None]:
        """For each id, yield the latest panorama up to that decision, or None if there is none so far.

        A decision has no panorama of its own if the camera has sent no image since the previous decision.
        """
        with self._connect() as database:
            rows = list(self._read_rows_before_last(database, f"{_DECISION_ID_SQL}, rowid", "length(panorama) > 0"))
            for decision_id in decision_ids:
                if decision_id >= self.last_frame.decision.id and self.last_frame.view:
                    yield self.last_frame.view
                elif earlier_count := bisect_right(rows, decision_id, key=lambda row: row[0]):
                    query = "SELECT panorama, camera FROM moments WHERE rowid = ?"
                    matches = database.execute(query, (rows[earlier_count - 1][1],)).fetchall()
                    yield _decode_view(*matches[0]) if matches else None  # The recorder may have downsampled it.
                else:
                    yield None

    def __iter__(self) -> Iterator[RecordedFrame]:
        return self.read_frames()

    def read_frames(self, decision_ids: Container[int] | None = None) -> Iterator[RecordedFrame]:
        """Yield the frames that still have a map after downsampling, optionally only those in `decision_ids`."""
        with self._connect() as database:
            rows = self._read_rows_before_last(database, f"{_DECISION_ID_SQL}, *", HAS_MAP_SQL)
            for decision_id, decision_json, *image_columns in rows:
                if decision_ids is None or decision_id in decision_ids:
                    yield RecordedFrame(_parse_decision(decision_json), *_decode_grid_and_view(*image_columns))
        if decision_ids is None or self.last_frame.decision.id in decision_ids:
            yield self.last_frame

    def read_frame_ids(self) -> list[int]:
        """Return the decision ids of the frames that still have a map, without parsing the decisions."""
        with self._connect() as database:
            rows = self._read_rows_before_last(database, _DECISION_ID_SQL, HAS_MAP_SQL)
            return [*(decision_id for (decision_id,) in rows), self.last_frame.decision.id]

    def decisions(self, *, require_map: bool = False) -> Iterator[Decision]:
        """Yield the stored decisions without decoding any image; with `require_map`, only those that have a map."""
        condition = HAS_MAP_SQL if require_map else "1"
        with self._connect() as database:
            for (decision_json,) in self._read_rows_before_last(database, "decision", condition):
                yield _parse_decision(decision_json)
        yield self.last_frame.decision

    def _read_rows_before_last(self, database: sqlite3.Connection, columns: str, condition: str) -> Iterator[tuple]:
        """Yield rows with one query each, because an open query holds a lock that blocks the recorder."""
        query = f"SELECT rowid, {columns} FROM moments WHERE rowid > ? AND rowid < ? AND {condition} ORDER BY 1 LIMIT 1"
        rowid = -1
        while rows := database.execute(query, (rowid, self._last_rowid)).fetchall():
            rowid = rows[0][0]
            yield rows[0][1:]

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with wrap_read_errors(self.path, "recording"):
            self.path.stat()  # Raises for a missing file, which SQLite would create.
            try:
                with closing(sqlite3.connect(self.path)) as database:
                    forbid_sql_views(database)
                    _validate_header(database)
                    yield database
            except (sqlite3.Error, TypeError) as error:
                if (journal_path := Path(f"{self.path}-journal")).exists():
                    remedy = f"copy the file and {journal_path.name} to a writable directory"
                    raise FileAccessError(f"cannot roll back an unfinished write ({error}); {remedy}") from error
                raise FileFormatError(f"the file is damaged or not a recording ({error})") from error


def read_pragma(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchone()[0])


def _validate_header(database: sqlite3.Connection) -> None:
    if (application_id := read_pragma(database, "application_id")) != _APPLICATION_ID:
        raise FileFormatError(f"not a whynot recording: application_id is {application_id}, expected {_APPLICATION_ID}")
    if not 1 <= (version := read_pragma(database, "user_version")) <= _FORMAT_VERSION:
        raise FileFormatError(f"unsupported format version {version}, expected 1 to {_FORMAT_VERSION}")


def _parse_decision(decision_json: str) -> Decision:
    return Decision.from_dict(json.loads(decision_json))


def _decode_grid_and_view(
    map_png: bytes, resolution_m: float, origin_json: str, panorama_png: bytes, camera_pose_json: str
) -> tuple[GridMap, View | None]:
    grid = GridMap(decode_image(map_png).view(np.int8), resolution_m, json.loads(origin_json))
    return grid, _decode_view(panorama_png, camera_pose_json)


def _decode_view(panorama_png: bytes, camera_pose_json: str) -> View | None:
    if not panorama_png:
        return None
    panorama = validate_panorama(decode_image(panorama_png)[..., ::-1])
    return View(panorama, validate_pose(json.loads(camera_pose_json), "camera"))
