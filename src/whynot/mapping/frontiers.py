"""Finds frontiers: the boundaries between reachable space and unknown space."""

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.mapping.distance_field import NEIGHBOR_OFFSETS
from whynot.mapping.grid import Cells, Mask
from whynot.mapping.planning_map import PlanningMap
from whynot.numba_cache import jit_helper, njit

_NEIGHBORHOOD = np.ones((3, 3), np.uint8)


def find_frontiers(planning_map: PlanningMap) -> tuple[Cells, NDArray[np.int64]]:
    """Return the reachable cells next to `unreached_mask`, grouped by frontier, and each frontier's start index."""
    boundary = cv2.dilate(planning_map.unreached_mask.view(np.uint8), _NEIGHBORHOOD).view(np.bool_)
    boundary &= planning_map.reachable
    boundary[[0, -1]] = boundary[:, [0, -1]] = False  # The flood fill makes no bounds check.
    cells, start_indices, frontier_count = _extract_components(boundary, np.flatnonzero(boundary))
    return cells, start_indices[:frontier_count]


def borders_traversable_unknown(planning_map: PlanningMap, frontier: Cells) -> bool:
    """Return True if the space behind `frontier` is anywhere as wide as the robot. Gaps between beams are not."""
    radius_cells = max(1, round(planning_map.settings.robot_radius / planning_map.grid.resolution))
    return _borders_unreached_square(planning_map.reachable, planning_map.unreached_mask, frontier, radius_cells)


def get_neighbor_cells(cells: Cells) -> NDArray[np.int64]:
    """Return the eight neighbors of each cell, with shape (n, 8, 2)."""
    return cells[:, None] + NEIGHBOR_OFFSETS


@njit(cache=True)
def _borders_unreached_square(reachable: Mask, unreached: Mask, frontier: Cells, radius: int) -> bool:
    for index in range(len(frontier)):
        for direction in range(8):
            row = frontier[index, 0] + NEIGHBOR_OFFSETS[direction, 0] * (radius + 1)
            column = frontier[index, 1] + NEIGHBOR_OFFSETS[direction, 1] * (radius + 1)
            if not (0 <= row < unreached.shape[0] and 0 <= column < unreached.shape[1]):
                return True
            if unreached[row, column] and not _is_any_in_square(reachable, row, column, radius):
                return True
    return False


@jit_helper
def _is_any_in_square(mask: Mask, center_row: int, center_column: int, radius: int) -> bool:
    for row in range(max(center_row - radius, 0), min(center_row + radius + 1, mask.shape[0])):
        for column in range(max(center_column - radius, 0), min(center_column + radius + 1, mask.shape[1])):
            if mask[row, column]:
                return True
    return False


@njit(cache=True)
def _extract_components(boundary: Mask, seeds: NDArray[np.int64]) -> tuple[Cells, NDArray[np.int64], int]:
    """Flood-fill and clear each connected component. Frontier cells are few, so this beats labeling the grid.

    `seeds` has the flat index of every true cell. The last result is the number of valid start indices.
    """
    cells, start_indices = np.empty((len(seeds), 2), np.int64), np.empty(len(seeds), np.int64)
    head = tail = component_count = 0  # `cells` is also the queue.
    for seed in seeds:
        row, column = divmod(seed, boundary.shape[1])
        if not boundary[row, column]:
            continue
        boundary[row, column], start_indices[component_count] = False, tail
        cells[tail, 0], cells[tail, 1] = row, column
        tail, component_count = tail + 1, component_count + 1
        while head < tail:
            for direction in range(8):
                row = cells[head, 0] + NEIGHBOR_OFFSETS[direction, 0]
                column = cells[head, 1] + NEIGHBOR_OFFSETS[direction, 1]
                if boundary[row, column]:
                    boundary[row, column] = False
                    cells[tail, 0], cells[tail, 1] = row, column
                    tail += 1
            head += 1
    return cells, start_indices, component_count
