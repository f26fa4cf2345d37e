import numpy as np
import pytest

from whynot.simulation.episodes import Episode
from whynot.simulation.generation.maze import PITCH_CELLS, WALL_THICKNESS_CELLS, generate_maze, get_maze_cell_centers
from whynot.simulation.junctions import JunctionChoice, find_junction_choices
from whynot.simulation.traversability import TraversabilityMap
from whynot.simulation.world import SemanticClass, World

#                o--o
#                   |
#    .  .  o--o  .  G        The shortest path runs east from S, and then north to G.
#          |        |        At A the dead end is visible, and at C the goal is visible,
#    .  o  o  .  o--C        so only B is scored.
#       |  |        |
#    S--A--B--o--o--o
CORRIDORS = [  # First row, first column, last row, last column.
    (0, 0, 0, 5),
    (0, 1, 1, 1),
    (0, 2, 2, 2),
    (2, 2, 2, 3),
    (0, 5, 2, 5),
    (1, 4, 1, 5),
    (2, 5, 3, 5),
    (3, 4, 3, 5),
]


def get_cell_center(cell):
    return get_maze_cell_centers()[8 * cell[0] + cell[1]]


def score_path(*cells, goal=(2, 5)):
    labels = np.zeros_like(generate_maze(0).labels)
    for first_row, first_column, last_row, last_column in CORRIDORS:
        rows = slice(first_row * PITCH_CELLS + WALL_THICKNESS_CELLS, (last_row + 1) * PITCH_CELLS)
        columns = slice(first_column * PITCH_CELLS + WALL_THICKNESS_CELLS, (last_column + 1) * PITCH_CELLS)
        labels[rows, columns] = SemanticClass.HALLWAY
    traversability_map = TraversabilityMap(World.from_labels("maze", labels, 0.1), 0.22)
    episode = Episode(map="maze", start=get_cell_center(cells[0]), goal=get_cell_center(goal))
    return find_junction_choices(traversability_map, episode, list(map(get_cell_center, cells)))


def test_find_junction_choices_ignores_unambiguous_junctions():
    choices = score_path((0, 0), (0, 1), (1, 1), (0, 1), (0, 2), (0, 3), (0, 4), (0, 5), (1, 5), (1, 4))
    assert choices == [JunctionChoice(is_correct=True, is_misleading=False)]


def test_find_junction_choices_corrected_wrong_turn_is_incorrect():
    choices = score_path((0, 0), (0, 1), (0, 2), (1, 2), (0, 2), (0, 3))
    assert choices == [JunctionChoice(is_correct=False, is_misleading=False)]


def test_find_junction_choices_unreached_junction_is_incorrect():
    assert score_path((0, 0), (0, 1)) == [JunctionChoice(is_correct=False, is_misleading=False)]


@pytest.mark.parametrize(("next_cell", "goal", "expected"), [((0, 1), (1, 1), False), ((0, 3), (3, 4), True)])
def test_find_junction_choices_is_misleading_if_wrong_branch_is_nearer_goal(next_cell, goal, expected):
    assert score_path((0, 2), next_cell, goal=goal) == [JunctionChoice(is_correct=True, is_misleading=expected)]
