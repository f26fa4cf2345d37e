import math

import numpy as np
import pytest

from whynot import GridMap
from whynot.mapping.passages import Passage, PassageCache, classify_passages
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import find_subgoals

GOAL = (40.0, 40.0)


def make_map(resolution_m=0.1, yaw=0.0):
    """Return a corridor that is open to the west, has a door and an unmapped piece of wall, and joins a hall."""
    cells = np.full((200, 300), -1, np.int8)
    cells[90:110, 20:180], cells[[89, 110], 20:180] = 0, 100
    cells[110:125, 80:90] = 0
    cells[89, 130:138] = -1
    cells[40:160, 180:260], cells[[39, 160], 179:260] = 0, 100
    cells[40:90, 179] = cells[110:160, 179] = 100
    scale = round(0.1 / resolution_m)
    grid = GridMap(cells.repeat(scale, 0).repeat(scale, 1), resolution_m, (0, 0, yaw))
    return grid, lambda row, column: grid.cell_to_world((row * scale, column * scale))


@pytest.mark.parametrize(("resolution_m", "yaw"), [(0.1, 0.0), (0.05, 0.0), (0.1, 2.0)])
def test_classify_passages_names_each_class(resolution_m, yaw):
    grid, to_world = make_map(resolution_m, yaw)
    planning_map = PlanningMap(grid, (*to_world(100, 110), 0.0), GOAL)
    subgoals = find_subgoals(planning_map)

    passages = classify_passages(planning_map, subgoals)

    expected = {(100, 20): "corridor", (124, 85): "door", (90, 134): "opening", (100, 259): "open_area"}
    for cell, expected_passage in expected.items():
        distances_m = [min(math.dist(point, to_world(*cell)) for point in subgoal.frontier) for subgoal in subgoals]
        assert passages[np.argmin(distances_m)] == expected_passage


def test_passage_cache_changed_frontier_is_classified_again():
    (grid, to_world), cache = make_map(), PassageCache()
    cells = grid.cells.copy()
    cells[110:125, 80:90] = -1  # The door, before the laser has seen through it.
    door_counts = []
    for current_grid in GridMap(cells, 0.1), grid:
        planning_map = PlanningMap(current_grid, (*to_world(100, 110), 0.0), GOAL)
        door_counts.append(cache.update(planning_map, find_subgoals(planning_map)).count(Passage.DOOR))
    assert door_counts == [0, 1]
