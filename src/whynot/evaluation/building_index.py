"""Groups maps into buildings, using the `index.csv` in each map's directory or its parent."""

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import takewhile
from operator import eq
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from whynot.errors import FileFormatError
from whynot.io import read_bytes, wrap_read_errors
from whynot.simulation.registry import WORLD_GENERATORS

_INDEX_NAME = "index.csv"
_MAX_INDEX_BYTES = 50_000_000
_COLUMNS = ("map", "building")
_DELIMITERS = ",;\t"


class _Entry(NamedTuple):
    path_key: tuple[str, ...]
    building: str
    location: str


def get_building_names(map_names: Iterable[str]) -> dict[str, str]:
    """Return the building of each map. A map that no index lists is a building of its own.

    Raises:
        FileFormatError: An index has no header, has a row with an empty cell, or puts a map in two buildings.
    """
    names = list(dict.fromkeys(map_names))
    paths = {name: Path(os.path.abspath(name)) for name in names if name.partition(":")[0] not in WORLD_GENERATORS}  # noqa: PTH100
    directories = {directory for path in paths.values() for directory in path.parents[:2]}
    indexes = {directory: _read_index(directory / _INDEX_NAME) for directory in directories}
    buildings, spellings = {}, dict[str, str]()
    for name, path in paths.items():
        matches = (_find_building(path, indexes[directory]) for directory in path.parents[:2])
        if building := next(filter(None, matches), None):
            buildings[name] = spellings.setdefault(building.casefold(), building)
    # An unlisted map is labeled by its stem, unless that would merge it with another group.
    label_counts = Counter([*spellings.values(), *(Path(name).stem for name in names if name not in buildings)])
    return {name: name if label_counts[Path(name).stem] > 1 else Path(name).stem for name in names} | buildings


def _find_building(map_path: Path, entries: Iterable[_Entry]) -> str | None:
    """Return the building of the entry that shares the most trailing path components with `map_path`."""
    path_key = _make_path_key(str(map_path))
    matches = {
        entry: len(list(takewhile(bool, map(eq, entry.path_key, path_key))))
        for entry in entries
        if entry.path_key[:1] == path_key[:1]
    }
    best_entries = [entry for entry, length in matches.items() if length == max(matches.values())]
    if len({entry.building.casefold() for entry in best_entries}) > 1:
        conflicts = " and ".join(f"{entry.building!r} ({entry.location})" for entry in best_entries)
        raise FileFormatError(f"the map {map_path} is listed in more than one building: {conflicts}")
    return best_entries[0].building if best_entries else None


def _make_path_key(path: str) -> tuple[str, ...]:
    """Return the components from last to first, ignoring case, the separator and the map's file extension."""
    return PureWindowsPath(re.sub(r"\.(ya?ml|pgm|png)$", "", _normalize_text(path).casefold())).parts[::-1]


def _normalize_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _read_index(path: Path) -> list[_Entry]:
    if not path.is_file():
        return []
    with wrap_read_errors(path, "building index"):
        text = read_bytes(path, _MAX_INDEX_BYTES).decode("utf-8-sig")
        try:
            for delimiter in _DELIMITERS:
                if (entries := _parse_entries(text, delimiter, path)) is not None:
                    return entries
        except csv.Error as error:
            raise FileFormatError(f"invalid CSV: {error}") from error
        raise FileFormatError("expected a header with the columns 'map' and 'building', separated by ',', ';' or tabs")


def _parse_entries(text: str, delimiter: str, path: Path) -> list[_Entry] | None:
    """Return the rows after the header, or None if no row is a header with this `delimiter`."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = ([_normalize_text(cell) for cell in row] for row in reader)
    headers = ([cell.casefold() for cell in row] for row in rows)
    if (header := next((row for row in headers if set(_COLUMNS) <= set(row)), None)) is None:
        return None
    if repeated := [column for column in _COLUMNS if header.count(column) > 1]:
        raise FileFormatError(f"the header has the column {repeated[0]!r} twice")
    entries = []
    for row in filter(any, rows):
        cells = dict(zip(header, row, strict=False))
        if empty := [column for column in _COLUMNS if not cells.get(column)]:
            raise FileFormatError(
                f"line {reader.line_num} has no value for {empty[0]!r}; fill it in or remove the line"
            )
        if any(row[len(header) :]):
            raise FileFormatError(
                f"line {reader.line_num} has more cells than the header; quote values with {delimiter!r}"
            )
        entries.append(_Entry(_make_path_key(cells["map"]), cells["building"], f"{path}, line {reader.line_num}"))
    return entries
