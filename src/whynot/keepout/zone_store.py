"""Stores never-go zones: the keepout zones that a user adds at run time."""

import os
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from whynot.errors import FileFormatError, InvalidInputError, InvalidStateError, UnknownSubgoalError
from whynot.io import StrictModel, expand_user, read_json, validate_model, wrap_read_errors, write_atomic
from whynot.io.locking import lock_file
from whynot.keepout.file_watcher import FileWatcher
from whynot.keepout.map_verifier import MapVerifier
from whynot.keepout.regions import MAX_NAME_LENGTH, MAX_ZONE_COUNT, KeepoutZone
from whynot.mapping.frontier_association import compute_frontier_outlines
from whynot.mapping.grid import Point, validate_point
from whynot.mapping.subgoals import Subgoal

ZONES_FILE_NAME = "zones.json"

_FILE_DESCRIPTION = "never-go zones"
_DEFAULT_RADIUS_M = 0.5


class _ZonesFile(StrictModel):
    version: Literal[1]
    frame: str
    zones: list[KeepoutZone] = Field(max_length=MAX_ZONE_COUNT)


class NeverGo:
    """A store of keepout zones. Each change is written to disk before the call returns.

    Args:
        file: A JSON file that persists the zones, or a directory that holds it as `zones.json`. Any number of
            processes may share it. With None, the zones are kept in memory.
        frame: The coordinate frame of the zones. A file with zones in another frame is rejected.

    Attributes:
        map_verifier: Records which map each zone belongs to. It uses a second file, so that only `add` and `lift`
            rewrite the one that a user may edit.
    """

    def __init__(self, file: Path | str | None = None, *, frame: str = "map") -> None:
        self.file, self._frame = None if file is None else expand_user(file), frame
        if self.file and os.path.isdir(self.file):  # noqa: PTH112
            self.file /= ZONES_FILE_NAME
        self.map_verifier = MapVerifier(self.file and Path(os.path.realpath(self.file)).with_suffix(".maps.json"))
        self._zones: list[KeepoutZone] = []
        self._watcher = FileWatcher(self.file, _FILE_DESCRIPTION)
        self.refresh()

    def refresh(self) -> None:
        """Load what another process has changed. If the file is unreadable, raise FileError and keep the zones."""
        if (zones := self._watcher.read_if_changed(lambda _: self._read_zones())) is not None:
            self._zones = zones

    def __iter__(self) -> Iterator[KeepoutZone]:
        """Iterate over the zones, oldest first."""
        return iter(self._zones)

    def __len__(self) -> int:
        return len(self._zones)

    def add(
        self,
        name: str = "",
        *,
        subgoal: Subgoal | None = None,
        place: Point | None = None,
        polygon: Sequence[Point] | None = None,
        radius: float = _DEFAULT_RADIUS_M,
    ) -> KeepoutZone:
        """Add a zone: a `polygon`, or the area within `radius` metres of the point `place` or of a subgoal's frontier.

        An empty `name` is replaced by the first unused one of "zone-1", "zone-2" and so on.

        Raises:
            InvalidInputError: The shape is invalid, or `name` is in use.
            InvalidStateError: The store is full.
            FileError: The file cannot be read or written.
        """
        if (shape_count := sum(shape is not None for shape in (subgoal, place, polygon))) != 1:
            raise InvalidInputError(f"expected exactly one of subgoal, place and polygon, got {shape_count}")
        if polygon is not None and radius != _DEFAULT_RADIUS_M:
            raise InvalidInputError(f"radius={radius!r:.60} does not apply to a polygon; enlarge the polygon instead")
        shape: dict[str, Any] = {"polygon": polygon}
        if subgoal is not None:
            shape = {"places": compute_frontier_outlines([subgoal])[subgoal.id], "radius": radius}
        elif place is not None:
            shape = {"places": [validate_point(place, "place")], "radius": radius}
        with lock_file(self.file):
            zones = self._read_zones()
            names = {zone.name for zone in zones}
            fields = {"name": name or _make_unique_name("zone", names, 1), **shape}
            zone = validate_model(KeepoutZone, fields, error_type=InvalidInputError)
            if zone.name in names:
                raise InvalidInputError(f"zone {zone.name!r} already exists; lift it, or use another name")
            if len(zones) >= MAX_ZONE_COUNT:
                raise InvalidStateError(
                    f"the maximum of {MAX_ZONE_COUNT} zones is reached; lift some, or use a keepout mask"
                )
            self.map_verifier.release_name(zone.name)
            self._write_zones([*zones, zone])
        return zone

    def lift(self, name: str) -> None:
        """Remove a zone.

        Raises:
            InvalidInputError: No zone has this `name`.
            FileError: The file cannot be read or written.
        """
        with lock_file(self.file):
            zones = self._read_zones()
            if all(zone.name != name for zone in zones):
                names = ", ".join(repr(zone.name) for zone in zones) or "none"
                raise InvalidInputError(f"unknown zone {name!r:.90} (existing zones: {names})")
            self._write_zones([zone for zone in zones if zone.name != name])

    def _read_zones(self) -> list[KeepoutZone]:
        """Return the latest zones. Every change starts here, so that another process's additions are not lost."""
        if self.file is None:
            return self._zones
        with wrap_read_errors(self.file, _FILE_DESCRIPTION):
            if not self.file.exists():
                return self._zones
            stored = validate_model(_ZonesFile, read_json(self.file))
            if stored.zones and stored.frame != self._frame:
                raise FileFormatError(f"'frame' is '{stored.frame}', expected the map frame '{self._frame}'")
        return _rename_duplicates(stored.zones)

    def _write_zones(self, zones: list[KeepoutZone]) -> None:
        if self.file is not None:
            write_atomic(self.file, _ZonesFile(version=1, frame=self._frame, zones=zones).model_dump_json().encode())
        self._zones = zones


def get_subgoal_by_id(subgoal_id: int, subgoals: Sequence[Subgoal]) -> Subgoal:
    """Return the subgoal around which to add a zone, or raise UnknownSubgoalError."""
    for subgoal in subgoals:
        if subgoal.id == subgoal_id:
            return subgoal
    current_ids = ", ".join(map(str, sorted(subgoal.id for subgoal in subgoals))) or "none"
    raise UnknownSubgoalError(
        f"unknown subgoal {subgoal_id!r:.60} (current subgoals: {current_ids}); give a place or a polygon instead"
    )


def _rename_duplicates(zones: list[KeepoutZone]) -> list[KeepoutZone]:
    """Give each later zone with a repeated name a numeric suffix, so that all apply and each can be removed."""
    all_names = {zone.name for zone in zones}
    zones_by_name: dict[str, KeepoutZone] = {}
    for zone in zones:
        name = zone.name
        if name in zones_by_name:
            name = _make_unique_name(name, all_names | zones_by_name.keys(), 2)
        zones_by_name[name] = zone.model_copy(update={"name": name})
    return list(zones_by_name.values())


def _make_unique_name(stem: str, used_names: set[str], first_number: int) -> str:
    suffixes = (f"-{number}" for number in count(first_number))
    names = (stem[: MAX_NAME_LENGTH - len(suffix)] + suffix for suffix in suffixes)
    return next(name for name in names if name not in used_names)
