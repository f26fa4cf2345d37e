"""Small maps for tests."""

import numpy as np

from whynot import GridMap
from whynot.simulation.world import World


def grid_from_ascii(drawing, *, resolution=0.1, character_size_m=0.5, origin=(0.0, 0.0, 0.0)):
    """Build a grid from whitespace-separated rows, top row first: '#' is occupied, '.' is free and '?' is unknown."""
    rows = [[{"#": 100, ".": 0, "?": -1}[character] for character in line] for line in drawing.split()]
    cells_per_character = round(character_size_m / resolution)
    return GridMap(np.kron(rows[::-1], np.ones((cells_per_character, cells_per_character), int)), resolution, origin)


# A corridor with three frontiers: one at each end, and a door to the north.
CORRIDOR = """
    ??????????????????
    ??????????????????
    ??######..######??
    ??..............??
    ??..............??
    ??..............??
    ??##############??
"""
CORRIDOR_POSE = (4.5, 1.25, 0.0)


def get_cell_value(grid, position):
    """Return the occupancy value at `position`, or -1 outside the grid."""
    cell = grid.world_to_cell(position)
    return grid.cells[cell] if grid.contains_cell(cell) else -1


def make_cluttered_world(seed, resolution=0.1):
    """Make a walled 12 m square with random inner walls, which may disconnect it or leave impassable gaps."""
    rng = np.random.default_rng(seed)
    side_cells = round(12 / resolution)
    cells = np.pad(np.zeros((side_cells - 2, side_cells - 2), np.int8), 1, constant_values=100)
    for _ in range(14):
        row, column, length = rng.integers(side_cells, size=3)
        (cells if rng.random() < 0.5 else cells.T)[row, column : column + length] = 100
    return World(f"cluttered {seed}", GridMap(cells, resolution))
