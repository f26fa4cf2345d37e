import numpy as np
import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Navigator
from whynot.estimation.tree.features import TREE_FEATURE_NAMES, extract_tree_features
from whynot.estimation.tree.frontier_geometry import FrontierGeometry

DOOR = 1
CORRIDOR_ENDS = [0, 2]


def extract_corridor_columns(panorama=None):
    """Return the features by name, for the west end, the door and the east end. The goal is beyond the door."""
    navigator = Navigator(estimator="geometric")
    navigator.decide(grid_from_ascii(CORRIDOR), CORRIDOR_POSE, (4.5, 8.0), panorama=panorama)
    subgoals = sorted(navigator.subgoals, key=lambda subgoal: subgoal.position)
    return dict(zip(TREE_FEATURE_NAMES, extract_tree_features(navigator.observation, subgoals).T, strict=True))


@pytest.fixture(scope="module")
def columns():
    return extract_corridor_columns()


@pytest.fixture(scope="module")
def geometry():
    """Two crops of a corridor. The second is closed by a wall just beyond the frontier."""
    crops = np.zeros((2, 32, 32, 3), np.uint8)
    crops[:, [13, 19], :, 0] = 255  # Walls.
    crops[1, 14:19, 20, 0] = 255
    crops[:, 14:19, :17, 1] = 255  # Free space.
    crops[:, 14:19, 16, 2] = 255  # The frontier.
    crops[:, 22, 26, 2] = 255  # The goal.
    return FrontierGeometry(crops, 0.5, np.array([(5.2, 3.2)] * 2))


def test_compute_unseen_areas_stops_at_walls(geometry):
    assert geometry.compute_unseen_areas([20])[0] == pytest.approx(np.array([16, 4]) * 5 * 0.5**2)


def test_find_crossing_line_follows_corridor(geometry):
    line = geometry.find_crossing_line()
    assert (line.free_length_m.tolist(), line.unseen_length_m.tolist()) == ([8.5, 8.5], [7.5, 1.5])
    assert line.direction.tolist() == [[1, 0]] * 2


def test_bounding_box_sides_exclude_goal_pixel(geometry):
    assert geometry.bounding_box_sides_m.T.tolist() == [[0, 2]] * 2


def test_blocked_fraction_toward_goal_counts_walls_in_box(geometry):
    assert geometry.blocked_fraction_toward_goal == pytest.approx([11 / 77, 14 / 77])


def test_tree_features_are_finite(columns):
    assert np.isfinite(list(columns.values())).all()


def test_width_features_mark_door_as_narrowest(columns):
    assert columns["width_rank"].tolist() == [0, 2, 0]
    assert columns["frontier_long_side"][DOOR] < columns["frontier_long_side"][CORRIDOR_ENDS].min()
    assert columns["width_share_2_m"].sum() == pytest.approx(1000)


def test_goal_features_favor_door(columns):
    assert columns["unseen_behind_best"][DOOR] < 0 < columns["unseen_behind_best"][CORRIDOR_ENDS].min()
    assert columns["faces_goal"][DOOR] > 0.9
    assert columns["line_faces_goal"][DOOR] > 9 > 0 > columns["line_faces_goal"][CORRIDOR_ENDS].max()


def test_floor_features_are_longer_at_corridor_ends(columns):
    assert columns["floor_behind"][DOOR] < 2.5 < 5 < columns["floor_behind"][CORRIDOR_ENDS].min()
    assert columns["line_floor_near"][DOOR] < 2.5 < 4 < columns["line_floor_near"][CORRIDOR_ENDS].min()


def test_color_features_without_view_are_zero(columns):
    assert not columns["floor_green"].any()


def test_color_features_detect_green_floor():
    columns = extract_corridor_columns(np.full((128, 512, 3), (20, 200, 20), np.uint8))
    assert (columns["floor_green"].tolist(), columns["floor_red"].tolist()) == ([100] * 3, [0] * 3)
