import math

import numpy as np
import pytest
from support.maps import grid_from_ascii

from whynot.estimation.protocol import View
from whynot.estimation.views import ViewCache
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import find_subgoals

PANORAMA = np.zeros((128, 512, 3), np.uint8)
OCCLUDED_POSE = (1, 4, 0)
OTHER_OCCLUDED_POSE = (2, 4, 0)
VISIBLE_POSE = (3, 1, 0)


@pytest.fixture(scope="module")
def planning_map():
    grid = grid_from_ascii("......  ......  ####..  ......  ......", character_size_m=1)
    return PlanningMap(grid, (1, 1, 0), (-20, 1))


@pytest.fixture(scope="module")
def subgoal(planning_map):
    return min(find_subgoals(planning_map), key=lambda subgoal: math.dist(subgoal.position, (0, 1)))


@pytest.mark.parametrize(
    ("poses", "expected_pose"),
    [
        pytest.param([OCCLUDED_POSE, OTHER_OCCLUDED_POSE], OCCLUDED_POSE, id="first_without_line_of_sight"),
        pytest.param([OCCLUDED_POSE, VISIBLE_POSE, OCCLUDED_POSE], VISIBLE_POSE, id="last_with_line_of_sight"),
    ],
)
def test_view_cache_selects_view(planning_map, subgoal, poses, expected_pose):
    cache = ViewCache()
    for pose in poses:
        views = cache.update(planning_map, [subgoal], View(PANORAMA, pose))
    assert views[subgoal.id].pose == expected_pose


def test_view_cache_evicts_vanished_subgoal(planning_map, subgoal):
    cache = ViewCache()
    cache.update(planning_map, [subgoal], View(PANORAMA, VISIBLE_POSE))
    assert cache.update(planning_map, [], None) == {}
