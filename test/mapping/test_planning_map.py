import pytest
from support.maps import grid_from_ascii

from whynot.errors import InvalidInputError
from whynot.mapping.planning_map import PlanningMap

GRID = grid_from_ascii(".....  .....  ####.  .....  .....", character_size_m=1)
GOAL = (20.0, 1.25)


@pytest.fixture(scope="module")
def distances_m():
    return PlanningMap(GRID, (1, 1, 0), GOAL).compute_pairwise_distances([(0.5, 1.0), (0.5, 4.0), (3.5, 1.0)])


def test_compute_pairwise_distances_is_symmetric(distances_m):
    assert (distances_m == distances_m.T).all()


def test_compute_pairwise_distances_of_cached_subset_matches_new_search(distances_m):
    planning_map = PlanningMap(GRID, (1, 1, 0), GOAL)
    planning_map.compute_pairwise_distances([(3.5, 1.0), (2.0, 4.0), (0.5, 4.0), (0.5, 1.0)])
    assert (planning_map.compute_pairwise_distances([(0.5, 1.0), (0.5, 4.0), (3.5, 1.0)]) == distances_m).all()


def test_compute_pairwise_distances_goes_around_walls(distances_m):
    assert distances_m[0] == pytest.approx([0, 9.3, 3], abs=0.7)


@pytest.mark.parametrize("pose", [(1, 2.5, 0), (9, 1, 0)], ids=["in obstacle", "outside map"])
def test_planning_map_with_impossible_pose_raises(pose):
    with pytest.raises(InvalidInputError, match="pose"):
        PlanningMap(GRID, pose, GOAL)
