import numpy as np
import pytest

from whynot.estimation.protocol import View
from whynot.mapping.grid import GridMap
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import find_subgoals
from whynot.ros.rviz.bearings import render_bearings_image

POSE = (2.05, 1.05, 0.0)
MAGENTA, CYAN, WHITE = (255, 0, 255), (0, 255, 255), (255, 255, 255)


def make_black_view():
    return View(np.zeros((128, 512, 3), np.uint8), POSE)


def has_color(image, color):
    return (image == color).all(axis=-1)


@pytest.fixture(scope="module")
def left_corridor():
    """Return the view and its bearings image in a corridor that leads north, from a robot that faces east."""
    cells = np.full((100, 40), -1, np.int8)
    cells[:70, 9:32], cells[1:70, 10:31] = 100, 0
    planning_map, view = PlanningMap(GridMap(cells, 0.1), POSE, (2, 20)), make_black_view()
    return view, render_bearings_image(view, planning_map, find_subgoals(planning_map))


def test_render_bearings_visible_subgoal_is_magenta_at_its_bearing(left_corridor):
    _, image = left_corridor
    assert np.flatnonzero(has_color(image[-1], MAGENTA)).mean() == pytest.approx(image.shape[1] / 4, abs=8)


def test_render_bearings_farthest_wall_dots_are_at_corridor_bearing(left_corridor):
    _, image = left_corridor
    rows, columns = np.nonzero(has_color(image, CYAN))
    assert columns[rows == rows.min()].mean() == pytest.approx(image.shape[1] / 4, abs=25)


def test_render_bearings_does_not_modify_panorama(left_corridor):
    view, _ = left_corridor
    assert not view.panorama.any()


def test_render_bearings_occluded_subgoal_is_white_at_its_bearing():
    cells = np.full((100, 100), -1, np.int8)  # A corridor that leads north, and then east.
    cells[:72, 9:32] = cells[49:72, 9:80] = 100
    cells[1:71, 10:31] = cells[50:71, 10:80] = 0
    planning_map = PlanningMap(GridMap(cells, 0.1), POSE, (20, 6))
    (subgoal,) = find_subgoals(planning_map)
    image = render_bearings_image(make_black_view(), planning_map, [subgoal])
    (column,) = np.flatnonzero(has_color(image[-1], WHITE))
    bearing_rad = np.arctan2(subgoal.position[1] - POSE[1], subgoal.position[0] - POSE[0])
    assert column == pytest.approx(image.shape[1] * (0.5 - bearing_rad / 2 / np.pi), abs=1)
    assert not has_color(image, MAGENTA).any()
