import math
from dataclasses import replace

import numpy as np
import pytest

from whynot.errors import InvalidInputError, WhynotError
from whynot.mapping.grid import GridMap
from whynot.simulation.camera.rendering import PanoramaRenderer
from whynot.simulation.world import SemanticClass, World

POSE = (3.03, 3.02, 0.0)
PATH_TO_LEFT = np.array([[3.03, 3.6], [3.03, 5.5]])


def make_room(*, has_cabinet=False, has_partition=False, is_guided=False, name="plans/room.yaml"):
    """Return a 6 m square room. The cabinet is to the left of `POSE`, behind the partition."""
    labels = np.pad(np.full((60, 60), SemanticClass.ROOM, np.uint8), 1)
    if has_cabinet:
        labels[45:50, 28:33] = SemanticClass.CLUTTER
    if has_partition:
        labels[40] = SemanticClass.WALL
    return World.from_labels(name, labels, 0.1, is_guided=is_guided)


def render_panorama(world, pose=POSE, **options):
    return PanoramaRenderer(world, **options).render(pose)


def compute_difference(first, second):
    return np.abs(first.astype(int) - second).max(axis=2)


def test_render_returns_rgb_panorama():
    image = render_panorama(make_room())
    assert (image.shape, image.dtype) == ((128, 512, 3), np.uint8)


def test_render_furniture_projects_to_expected_pixels():
    difference = compute_difference(render_panorama(make_room()), render_panorama(make_room(has_cabinet=True)))
    rows, columns = np.nonzero(difference)
    assert columns.mean() == pytest.approx(128, abs=3)
    assert np.ptp(columns) == pytest.approx(2 * math.atan(0.25 / 1.48) * 512 / math.tau, abs=2)
    assert rows.min() > 0
    assert rows.max() > 80


def test_render_left_turn_shifts_image_right():
    renderer = PanoramaRenderer(make_room(has_cabinet=True))
    before, after = renderer.render(POSE), renderer.render((*POSE[:2], math.pi / 2))
    assert (compute_difference(np.roll(before, 128, axis=1), after) > 25).mean() < 0.001
    assert (compute_difference(before, after) > 25).mean() > 0.01


def test_render_is_invariant_to_map_origin_except_for_noise():
    world = make_room(has_cabinet=True)
    moved_world = replace(world, grid=replace(world.grid, origin=(-7, 40, 0.7)))
    moved_pose = (*moved_world.grid.cell_to_world(world.grid.world_to_grid(POSE) - 0.5), 0.7)
    assert (compute_difference(render_panorama(world), render_panorama(moved_world, moved_pose)) > 25).mean() < 0.001


def test_render_does_not_depend_on_map_directory():
    assert np.array_equal(render_panorama(make_room(name="a/map.yaml")), render_panorama(make_room(name="b/map.yaml")))


@pytest.mark.parametrize(("name", "seed"), [("b.yaml", 0), ("a.yaml", 1)])
def test_render_depends_on_map_name_and_seed(name, seed):
    reference = render_panorama(make_room(name="a.yaml"), seed=0)
    assert compute_difference(reference, render_panorama(make_room(name=name), seed=seed)).mean() > 10


@pytest.mark.parametrize("seed", range(4))
def test_render_guided_world_draws_green_marks_on_floor(seed):
    image = render_panorama(make_room(is_guided=True), seed=seed, guide_path=PATH_TO_LEFT).astype(int)
    rows, columns = np.nonzero(image[..., 1] > image[..., [0, 2]].max(axis=2) + 90)
    assert len(rows) > 100
    assert rows.min() >= 64
    assert columns.mean() == pytest.approx(128, abs=4)


def test_render_unguided_world_ignores_guide_path():
    assert np.array_equal(render_panorama(make_room(), guide_path=PATH_TO_LEFT), render_panorama(make_room()))


def test_render_wall_occludes_furniture():
    expected = render_panorama(make_room(has_partition=True))
    assert np.array_equal(render_panorama(make_room(has_partition=True, has_cabinet=True)), expected)


def test_render_map_border_appears_as_wall():
    assert render_panorama(World("open", GridMap(np.zeros((5, 5)), 0.1)), (0.0, 0.0, 0.0)).mean() > 50


@pytest.mark.parametrize("pose", [(0.05, 3, 0), (-1, 3, 0), (3, 3, math.nan)], ids=["in_wall", "off_map", "nan"])
def test_render_invalid_pose_raises(pose):
    with pytest.raises(WhynotError, match="camera"):
        render_panorama(make_room(), pose)


@pytest.mark.parametrize("guide_path", [[], [1, 2], [[1, math.nan]]])
def test_init_malformed_guide_path_raises(guide_path):
    with pytest.raises(InvalidInputError, match="guide_path"):
        PanoramaRenderer(make_room(is_guided=True), guide_path=guide_path)
