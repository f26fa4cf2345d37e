"""The guided maze of Stein (2021): a spanning tree of corridors, in which only floor marks indicate the goal."""

import numpy as np

from whynot.mapping.grid import Point
from whynot.simulation.world import SemanticClass, World

RESOLUTION_M = 0.1
ROW_COUNT = 6
COLUMN_COUNT = 8
CORRIDOR_WIDTH_CELLS = 14
WALL_THICKNESS_CELLS = 8
PITCH_CELLS = CORRIDOR_WIDTH_CELLS + WALL_THICKNESS_CELLS


def generate_maze(seed: int) -> World:
    rng = np.random.default_rng(seed)
    shape = ROW_COUNT * PITCH_CELLS + WALL_THICKNESS_CELLS, COLUMN_COUNT * PITCH_CELLS + WALL_THICKNESS_CELLS
    labels = np.full(shape, SemanticClass.WALL, np.uint8)
    components = np.arange(ROW_COUNT * COLUMN_COUNT).reshape(ROW_COUNT, COLUMN_COUNT)
    edges = [
        (row, column, row + row_step, column + column_step)
        for row, column in np.ndindex(ROW_COUNT, COLUMN_COUNT)
        for row_step, column_step in ((0, 1), (1, 0))
        if row + row_step < ROW_COUNT and column + column_step < COLUMN_COUNT
    ]
    # Kruskal's algorithm: open an edge only between maze cells that are not yet connected.
    for row, column, next_row, next_column in rng.permutation(edges):
        if components[row, column] != components[next_row, next_column]:
            components[components == components[row, column]] = components[next_row, next_column]
            rows = slice(row * PITCH_CELLS + WALL_THICKNESS_CELLS, (next_row + 1) * PITCH_CELLS)
            columns = slice(column * PITCH_CELLS + WALL_THICKNESS_CELLS, (next_column + 1) * PITCH_CELLS)
            labels[rows, columns] = SemanticClass.HALLWAY
    return World.from_labels(f"maze:{seed}", labels, RESOLUTION_M, is_guided=True)


def get_maze_cell_centers() -> list[Point]:
    """Return the center of each maze cell in row-major order. All are free in every maze."""
    offset_cells = WALL_THICKNESS_CELLS + CORRIDOR_WIDTH_CELLS / 2
    return [
        ((column * PITCH_CELLS + offset_cells) * RESOLUTION_M, (row * PITCH_CELLS + offset_cells) * RESOLUTION_M)
        for row, column in np.ndindex(ROW_COUNT, COLUMN_COUNT)
    ]
