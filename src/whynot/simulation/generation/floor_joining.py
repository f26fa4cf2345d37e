"""Joins floors into larger buildings, whose wings may be close to each other and yet far apart by path."""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from whynot.simulation.semantic_labels import crop_to_reachable
from whynot.simulation.world import LabelGrid, SemanticClass, World, get_floor_mask

_MAX_CELL_COUNT = 1_500_000
_ATTEMPT_COUNT = 4  # The one with the shortest corridor is kept.
_CORRIDOR_WIDTH_RANGE_M = (1.5, 3.0)
_WALL_THICKNESS_M = 0.2
_MEAN_GAP_M = 2.0  # Between two floors, where they are closest.
_MEAN_CUT_LENGTH_M = 1.0  # A corridor preferably continues a hallway that ends at an outer wall.
_ROBOT_RADIUS_M = 0.25
_MIN_RETAINED_FLOOR_FRACTION = 0.85


def join_floors(worlds: Sequence[World], rng: np.random.Generator) -> World:
    """Attach each of the other worlds to the first by a straight corridor, on a random side.

    A world is skipped if it has another resolution, if it would make the map too large, or if the corridor would cut
    off too much floor. The result has its own frame.

    Args:
        worlds: Each must have semantic labels, as the result of `augment_world` has.
    """
    first, *others = worlds
    assert first.labels is not None
    labels, resolution_m = first.labels, first.grid.resolution
    for world in others:
        if world.labels is None or world.grid.resolution != resolution_m:
            continue
        parts, attempts = (labels, world.labels), []
        for _ in range(_ATTEMPT_COUNT):
            left, right = (np.rot90(part, rng.integers(4)) for part in parts)
            if attempt := _join_side_by_side(left, right, resolution_m, rng):
                attempts.append(attempt)
        if not attempts:
            continue
        joined = crop_to_reachable(min(attempts, key=itemgetter(1))[0], _ROBOT_RADIUS_M, resolution_m)
        if _count_floor_cells(joined) >= _MIN_RETAINED_FLOOR_FRACTION * sum(map(_count_floor_cells, parts)):
            labels = joined
    return World.from_labels(first.name, labels, resolution_m)


def _join_side_by_side(
    left: LabelGrid, right: LabelGrid, resolution_m: float, rng: np.random.Generator
) -> tuple[LabelGrid, int] | None:
    """Return both in one grid, and the length in cells of the corridor between them. None if the grid is too large."""
    half_width = round(rng.uniform(*_CORRIDOR_WIDTH_RANGE_M) / 2 / resolution_m)
    wall_thickness = max(1, round(_WALL_THICKNESS_M / resolution_m))
    margin = half_width + wall_thickness + 1
    # With `right` mirrored, the corridor leaves both grids toward their last column.
    parts = left, right[:, ::-1]
    exits = [_sample_exit(part, resolution_m, rng) for part in parts]
    corridor_row = max(row for row, _ in exits) + margin
    row_count = corridor_row + max(len(part) - row for part, (row, _) in zip(parts, exits, strict=True)) + margin
    padded_left, padded_right = (
        np.pad(part, ((corridor_row - row, row_count - corridor_row - len(part) + row), (0, 0)))
        for part, (row, _) in zip(parts, exits, strict=True)
    )
    left_extents, right_extents = (_get_row_extents(part != SemanticClass.WALL) for part in (padded_left, padded_right))
    gap = wall_thickness + round(rng.exponential(_MEAN_GAP_M) / resolution_m)
    # The rows next to a floor count too, so that a wall remains above and below it.
    neighbor_extents = np.max([np.roll(right_extents, shift) for shift in range(-margin, margin + 1)], axis=0)
    column_count = max(int((left_extents + neighbor_extents).max()) + gap, left.shape[1], right.shape[1])
    if row_count * column_count > _MAX_CELL_COUNT:
        return None

    joined = np.zeros((row_count, column_count), np.uint8)
    joined[:, : left.shape[1]] = padded_left
    joined[:, -right.shape[1] :] |= padded_right[:, ::-1]
    start_column, end_column = exits[0][1], column_count - exits[1][1]
    # The side walls start beyond the exits, so that they do not block the hallways there.
    joined[corridor_row - margin + 1 : corridor_row + margin - 1, start_column:end_column] = SemanticClass.WALL
    corridor_columns = slice(max(start_column - half_width, 1), end_column + half_width)
    joined[corridor_row - half_width : corridor_row + half_width, corridor_columns] = SemanticClass.HALLWAY
    return joined, end_column - start_column


def _sample_exit(labels: LabelGrid, resolution_m: float, rng: np.random.Generator) -> tuple[int, int]:
    """Return a row, and the column after its last hallway cell. A floor without hallways is left from any room."""
    floor_extents = _get_row_extents(get_floor_mask(labels))
    hallway_extents = _get_row_extents(labels == np.uint8(SemanticClass.HALLWAY))
    exit_extents = hallway_extents if hallway_extents.any() else floor_extents
    cut_lengths_m = (floor_extents - exit_extents) * resolution_m
    scores = np.where(exit_extents > 0, rng.gumbel(size=len(labels)) - cut_lengths_m / _MEAN_CUT_LENGTH_M, -np.inf)
    row = int(scores.argmax())
    return row, int(exit_extents[row])


def _get_row_extents(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return the column after each row's last true cell, or 0 if it has none."""
    return np.where(mask.any(1), mask.shape[1] - mask[:, ::-1].argmax(1), 0)


def _count_floor_cells(labels: LabelGrid) -> int:
    return int(np.count_nonzero(get_floor_mask(labels)))
