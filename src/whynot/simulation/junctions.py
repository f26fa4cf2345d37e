"""Scores the choices that a trajectory makes at the junctions of the guided maze.

A "cell" here is the index of a maze cell in `get_maze_cell_centers`, not a grid cell.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from whynot.mapping.grid import FREE, Floats, GridMap, Point
from whynot.simulation.episodes import Episode
from whynot.simulation.generation.maze import get_maze_cell_centers
from whynot.simulation.traversability import TraversabilityMap

_CELL_CENTERS = np.array(get_maze_cell_centers())


class JunctionChoice(NamedTuple):
    is_correct: bool  # On its first visit, the trajectory continued along the shortest path.
    is_misleading: bool  # A wrong branch starts closer to the goal, in a straight line.


def find_junction_choices(
    traversability_map: TraversabilityMap, episode: Episode, path: Sequence[Point]
) -> list[JunctionChoice]:
    """Score `path` at each junction of the shortest path from which neither the goal nor a dead end is visible."""
    grid = traversability_map.world.grid
    shortest_cells = _to_cell_sequence(traversability_map.plan_shortest_path(episode.start, episode.goal))
    first_successors = dict(reversed(list(pairwise(_to_cell_sequence(path)))))
    goal_distances_m = np.linalg.norm(_CELL_CENTERS - episode.goal, axis=1).round(3).tolist()
    choices = []
    for index, (cell, next_cell) in enumerate(pairwise(shortest_cells)):
        branches = [neighbor for neighbor in _get_open_neighbors(grid, cell) if neighbor not in shortest_cells]
        ambiguous = [branch for branch in branches if not _is_straight([cell, *_walk_subtree(grid, cell, branch)])]
        if ambiguous and not _is_straight(shortest_cells[index:]):
            is_misleading = any(goal_distances_m[branch] < goal_distances_m[next_cell] for branch in ambiguous)
            choices.append(JunctionChoice(first_successors.get(cell) == next_cell, is_misleading))
    return choices


def _to_cell_sequence(path: Sequence[Point] | Floats) -> list[int]:
    nearest_cells = np.linalg.norm(np.reshape(path, (-1, 1, 2)) - _CELL_CENTERS, axis=2).argmin(axis=1)
    return [cell for cell, _ in groupby(nearest_cells.tolist())]


def _get_open_neighbors(grid: GridMap, cell: int) -> list[int]:
    distances_m = np.linalg.norm(_CELL_CENTERS - _CELL_CENTERS[cell], axis=1)
    return [
        neighbor
        for neighbor in np.flatnonzero(np.isclose(distances_m, np.sort(distances_m)[1])).tolist()
        if grid.cells[grid.world_to_cell(_CELL_CENTERS[[cell, neighbor]].mean(axis=0))] == FREE
    ]


def _walk_subtree(grid: GridMap, parent: int, root: int) -> Iterator[int]:
    yield root
    for child in set(_get_open_neighbors(grid, root)) - {parent}:
        yield from _walk_subtree(grid, root, child)


def _is_straight(cells: list[int]) -> bool:
    return bool(np.ptp(_CELL_CENTERS[cells], axis=0).min() == 0)
