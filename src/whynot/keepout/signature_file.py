"""Reads and writes the file that records which map each keepout belongs to."""

import base64
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from whynot.errors import FileFormatError
from whynot.io import StrictModel, read_json, validate_model, wrap_read_errors, write_atomic
from whynot.keepout.map_signature import MAX_RADIUS_M, RESOLUTION_M
from whynot.mapping.grid import GridMap, Point

MAX_BINDING_COUNT = 8
MAX_KEY_COUNT = 1000
FILE_DESCRIPTION = "map signatures"

_SideCellCount = Annotated[int, Field(gt=0, le=round(2 * MAX_RADIUS_M / RESOLUTION_M) + 2)]


@dataclass(eq=False)
class MapBinding:
    """A map, and the keys of the keepouts that were drawn on it.

    `baseline` is the signature as it was created or loaded. `signature` adds what has been mapped since, which
    agrees with the live map by construction, and so is weaker evidence.
    """

    keys: list[str]
    baseline: GridMap
    signature: GridMap


class _StoredBinding(StrictModel):
    limits: list[str] = Field(max_length=MAX_KEY_COUNT)
    origin: Point
    shape: tuple[_SideCellCount, _SideCellCount]
    cells: str


class _SignatureFile(StrictModel):
    version: Literal[1]
    maps: list[_StoredBinding] = Field(max_length=MAX_BINDING_COUNT)


def read_bindings(path: Path) -> list[MapBinding]:
    with wrap_read_errors(path, FILE_DESCRIPTION):
        return [_decode_binding(stored) for stored in validate_model(_SignatureFile, read_json(path)).maps]


def write_bindings(path: Path, bindings: list[MapBinding]) -> None:
    write_atomic(path, _SignatureFile(version=1, maps=[*map(_encode_binding, bindings)]).model_dump_json().encode())


def _encode_binding(binding: MapBinding) -> _StoredBinding:
    grid = binding.signature
    cells = base64.b64encode(zlib.compress(grid.cells.data, 3)).decode()
    return _StoredBinding(limits=binding.keys, origin=grid.origin[:2], shape=grid.cells.shape, cells=cells)


def _decode_binding(stored: _StoredBinding) -> MapBinding:
    cell_count = stored.shape[0] * stored.shape[1]
    try:
        data = zlib.decompressobj().decompress(base64.b64decode(stored.cells), cell_count + 1)
    except (ValueError, zlib.error) as error:
        raise FileFormatError(f"cannot decompress 'cells': {error}") from error
    if len(data) != cell_count:
        raise FileFormatError(f"'cells' must hold exactly {cell_count} values, for 'shape' {stored.shape}")
    grid = GridMap(np.frombuffer(data, np.int8).reshape(stored.shape), RESOLUTION_M, (*stored.origin, 0.0))
    return MapBinding(stored.limits, grid, grid)
