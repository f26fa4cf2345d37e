import cv2
import numpy as np
import pytest

from whynot.mapping.grid import FREE
from whynot.simulation.generation.maze import generate_maze, get_maze_cell_centers


def count_components(mask):
    return cv2.connectedComponents(mask.view(np.uint8), connectivity=4)[0] - 1


@pytest.mark.parametrize("seed", range(5))
def test_generate_maze_all_cell_centers_are_free(seed):
    grid = generate_maze(seed).grid
    assert [grid.cells[grid.world_to_cell(center)] for center in set(get_maze_cell_centers())] == [FREE] * 48


@pytest.mark.parametrize("seed", range(5))
def test_generate_maze_is_spanning_tree(seed):
    free_mask = generate_maze(seed).grid.cells == FREE
    assert count_components(free_mask) == 1
    assert count_components(~free_mask) == 1  # A loop would enclose a separate wall component.


def test_generate_maze_corridor_width_matches_paper():
    grid = generate_maze(0).grid
    free_image = (grid.cells == FREE).view(np.uint8)
    expected_width = round(1.4 / grid.resolution)
    assert cv2.erode(free_image, np.ones((expected_width,) * 2, np.uint8)).any()
    assert not cv2.erode(free_image, np.ones((expected_width + 1,) * 2, np.uint8)).any()
