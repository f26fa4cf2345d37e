"""Converts between keepouts and their external forms: a Nav2 keepout mask, and the vertices of a boundary."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from whynot.errors import ConfigError
from whynot.io import validate_model
from whynot.keepout.mask_validation import validate_keepout_mask
from whynot.keepout.regions import Boundary, KeepoutMask, Keepouts, rasterize_keepouts
from whynot.mapping.grid import MAX_RESOLUTION_M, OCCUPIED, UNKNOWN, GridMap, Point
from whynot.mapping.map_io import load_map_and_image

EMPTY_MASK_WARNING = "forbids nothing: only cells of 100 count, which are usually black"

_MIN_MASK_RESOLUTION_M = 0.05
_MAX_MASK_SIDE_CELLS = 4000
_MASK_MARGIN_CELLS = 20


def load_static_keepouts(keepout: GridMap | Path | str | None, boundary: Sequence[Point] | str | None) -> Keepouts:
    """Load the keepouts that are set at start-up.

    Args:
        keepout: A keepout mask, or the path of its map file.
        boundary: The vertices of a polygon to stay inside, or their JSON text.

    Raises:
        ConfigError: `boundary` is not a polygon, or `keepout` has the wrong type.
        FileError: The map file cannot be read.
        InvalidInputError: The mask has a mark that is neither free nor forbidden, or is too large.
    """
    return (*_parse_boundary(boundary), *_load_mask(keepout))


def build_nav2_keepout_mask(keepouts: Keepouts) -> GridMap:
    """Rasterize `keepouts` for Nav2's KeepoutFilter. Other cells are unknown, since a 0 would clear unknown space."""
    points = np.concatenate([keepout.bounding_points for keepout in keepouts] or [np.zeros((1, 2))])
    extents_m = np.ptp(points, axis=0)
    resolution_m = min(max(_MIN_MASK_RESOLUTION_M, extents_m.max() / _MAX_MASK_SIDE_CELLS), MAX_RESOLUTION_M)
    extent_cells = np.minimum(extents_m / resolution_m, _MAX_MASK_SIDE_CELLS).astype(np.int64)
    column_count, row_count = extent_cells + 2 * _MASK_MARGIN_CELLS
    x, y = points.min(0) - _MASK_MARGIN_CELLS * resolution_m
    mask = GridMap(np.full((row_count, column_count), UNKNOWN, np.int8), resolution_m, (x, y, 0.0))
    np.putmask(mask.cells, rasterize_keepouts(keepouts, mask), OCCUPIED)
    return mask


def _parse_boundary(boundary: Sequence[Point] | str | None) -> Keepouts:
    vertices = boundary
    if isinstance(boundary, str):
        try:
            vertices = json.loads(boundary or "[]")
        except (ValueError, RecursionError):
            raise ConfigError(
                f'boundary must have the form "[[x, y], [x, y], [x, y], ...]", got {boundary!r:.60}'
            ) from None
        vertices = None if vertices == [] else vertices
    try:
        return () if vertices is None else (validate_model(Boundary, {"polygon": vertices}),)
    except ConfigError as error:
        raise ConfigError(f"invalid boundary: {error}") from error


def _load_mask(mask: GridMap | Path | str | None) -> Keepouts:
    if isinstance(mask, Path | str):
        grid, pixels = load_map_and_image(mask)
        validate_keepout_mask(grid, f"the keepout mask {mask}", pixels)
        if not (keepouts := KeepoutMask.from_grid("keepout", grid)):
            logging.getLogger("whynot").warning("The keepout mask %s %s", mask, EMPTY_MASK_WARNING)
        return keepouts
    if mask is None:
        return ()
    if not isinstance(mask, GridMap):
        raise ConfigError(f"keepout must be a GridMap or the path of a map file, got {type(mask).__name__}")
    validate_keepout_mask(mask, "the keepout mask")
    return KeepoutMask.from_grid("keepout", mask)
