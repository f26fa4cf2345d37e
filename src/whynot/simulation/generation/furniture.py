"""Random furniture that never disconnects the traversable space."""

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import Mask, inflate_mask
from whynot.numba_cache import njit
from whynot.simulation.world import LabelGrid, SemanticClass, get_floor_mask

CLEARANCE_M = 0.3  # A robot of this radius can drive around every added box.
_DOOR_CLEARANCE_M = 0.5

# Columns: length (m), width (m), whether it stands against a wall, and sampling weight.
_FURNITURE_TYPES = np.array(
    [
        (0.4, 0.4, True, 5),  # Bin, plant or pilaster.
        (0.9, 0.45, True, 4),  # Cabinet.
        (1.6, 0.75, True, 3),  # Desk.
        (3.0, 0.6, True, 1),  # Bench or shelves.
        (0.15, 1.6, True, 0.5),  # Screen.
        (0.45, 0.45, False, 1.5),  # Chair.
        (1.9, 1.2, False, 3),  # Table.
        (3.5, 1.1, False, 0.7),  # Laboratory bench.
    ]
)


def add_furniture(labels: LabelGrid, resolution_m: float, density_per_m2: float, rng: np.random.Generator) -> None:
    """Add up to `density_per_m2` items per square meter of room, and fewer along hallway walls, in place."""
    count = int(density_per_m2 * labels.size * resolution_m**2)
    weights = _FURNITURE_TYPES[:, 3] * rng.gamma(1.5, size=len(_FURNITURE_TYPES))
    items = _FURNITURE_TYPES[rng.choice(len(_FURNITURE_TYPES), count, p=weights / weights.sum())]
    sizes = np.maximum(np.rint(items[:, :2] * rng.uniform(0.75, 1.25, (count, 2)) / resolution_m), 1).astype(int)
    cells = rng.integers(labels.shape, size=(count, 2))
    is_against_wall, cell_labels = items[:, 2] > 0, labels[tuple(cells.T)]
    is_hallway_item = (cell_labels == SemanticClass.HALLWAY) & is_against_wall & (rng.random(count) < 0.3)
    selected = (cell_labels == SemanticClass.ROOM) | is_hallway_item
    add_boxes(
        labels, resolution_m, SemanticClass.CLUTTER, cells[selected], sizes[selected], is_against_wall[selected], rng
    )


def add_boxes(
    labels: LabelGrid,
    resolution_m: float,
    box_label: SemanticClass,
    cells: NDArray[np.int_],
    sizes: NDArray[np.int_],
    is_against_wall: Mask,
    rng: np.random.Generator,
) -> None:
    """Add boxes to `labels` in place, skipping any that would block a door or a path.

    Args:
        cells: Shape (n, 2): the row and column of each box.
        sizes: Shape (n, 2): the length and width of each box, in cells.
        is_against_wall: Shape (n,): whether the box slides from its cell, along a random axis, to the next obstacle.
    """
    vacant = get_floor_mask(labels)
    traversable = vacant & ~inflate_mask(~vacant, CLEARANCE_M, resolution_m)
    kernel = np.ones((2 * round(_DOOR_CLEARANCE_M / resolution_m) + 1,) * 2, np.uint8)
    vacant &= cv2.dilate((labels == np.uint8(SemanticClass.DOOR)).view(np.uint8), kernel) == 0
    directions, margin = rng.integers(4, size=len(cells)), int(CLEARANCE_M / resolution_m + 0.51)
    _insert_boxes(labels, vacant, traversable, int(box_label), cells, sizes, is_against_wall, directions, margin)


@njit(cache=True)
def _insert_boxes(
    labels: LabelGrid,
    vacant: Mask,
    traversable: Mask,
    box_label: int,
    cells: NDArray[np.int_],
    sizes: NDArray[np.int_],
    is_against_wall: Mask,
    directions: NDArray[np.int_],
    margin: int,
) -> None:
    row_count, column_count = labels.shape
    for index in range(len(cells)):
        row, column = cells[index, 0], cells[index, 1]
        row_step, column_step = ((1, 0), (-1, 0), (0, 1), (0, -1))[directions[index]]
        while (
            is_against_wall[index]
            and 0 < row < row_count - 1
            and 0 < column < column_count - 1
            and vacant[row + row_step, column + column_step]
        ):
            row, column = row + row_step, column + column_step
        height, width = (sizes[index, 1], sizes[index, 0]) if row_step else (sizes[index, 0], sizes[index, 1])
        top, left = row - (height - 1) * (row_step + 1) // 2, column - (width - 1) * (column_step + 1) // 2
        bottom, right = top + height, left + width
        border_distance = min(top, left, row_count - bottom, column_count - right)
        if border_distance <= margin or not vacant[top:bottom, left:right].all():
            continue
        if _has_path_around(traversable, top - margin - 1, left - margin - 1, bottom + margin, right + margin):
            labels[top:bottom, left:right] = box_label
            vacant[top:bottom, left:right] = False
            traversable[top - margin : bottom + margin, left - margin : right + margin] = False


@njit(cache=True)
def _has_path_around(traversable: Mask, top: int, left: int, bottom: int, right: int) -> bool:
    """Return True if the traversable cells of a rectangle's perimeter are contiguous, so no path needs its interior."""
    top_edge, bottom_edge = traversable[top, left:right], traversable[bottom, left + 1 : right + 1]
    left_edge, right_edge = traversable[top + 1 : bottom + 1, left], traversable[top:bottom, right]
    perimeter = np.concatenate((top_edge, right_edge, bottom_edge[::-1], left_edge[::-1]))
    return bool(perimeter.any() and (perimeter != np.roll(perimeter, 1)).sum() <= 2)
