import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whynot.mapping.grid import FREE
from whynot.simulation.generation.buildings import generate_building
from whynot.simulation.generation.map_augmentation import augment_world, close_doors, open_doors, warp_labels
from whynot.simulation.world import SemanticClass, get_floor_mask


def count_components(mask):
    return cv2.connectedComponents(mask.view(np.uint8))[0] - 1


def make_two_rooms(wall_thickness=1):
    labels = np.pad(np.full((40, 80), SemanticClass.ROOM, np.uint8), 1)
    labels[:, 40 : 40 + wall_thickness] = SemanticClass.WALL
    return labels


@pytest.fixture(scope="module")
def world():
    return generate_building(12)


@pytest.fixture(scope="module")
def variants(world):
    return [augment_world(world, np.random.default_rng(seed)) for seed in range(25)]


@given(st.floats(0, math.tau), st.floats(0.8, 2.5), st.floats(0.8, 2.5), st.integers(0, 80))
def test_warp_labels_thin_wall_has_no_gap(angle, x_scale, y_scale, wall_column):
    labels = np.full((60, 81), SemanticClass.ROOM, np.uint8)
    wall_start, wall_end = (wall_column, 0), (80 - wall_column, 59)
    cv2.fillPoly(labels, [np.array([(0, 0), wall_start, wall_end, (0, 59)])], int(SemanticClass.HALLWAY))
    cv2.line(labels, wall_start, wall_end, int(SemanticClass.WALL), lineType=cv2.LINE_4)
    rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])

    warped = warp_labels(np.pad(labels, 1), rotation * (x_scale, y_scale))

    _, components, stats, _ = cv2.connectedComponentsWithStats(get_floor_mask(warped).view(np.uint8))
    assert (stats[1:, cv2.CC_STAT_AREA] > 0.4 * labels.size * x_scale * y_scale).sum() == 2
    assert set(components[warped == SemanticClass.ROOM]).isdisjoint(components[warped == SemanticClass.HALLWAY])


@pytest.mark.usefixtures("variants")
def test_augment_world_does_not_modify_input(world):
    assert np.array_equal(world.labels, generate_building(12).labels)


def test_augment_world_same_seed_is_deterministic(world, variants):
    assert np.array_equal(augment_world(world, np.random.default_rng(0)).labels, variants[0].labels)


def test_augment_world_varies_shape_and_resolution(variants):
    assert len({variant.labels.shape for variant in variants}) == len(variants)
    assert {variant.grid.resolution for variant in variants} == {0.05, 0.1}


def test_augment_world_floor_labels_equal_free_cells(variants):
    for variant in variants:
        assert np.array_equal(get_floor_mask(variant.labels), variant.grid.cells == FREE)


def test_augment_world_roughly_preserves_floor_area(world, variants):
    original_area_m2 = get_floor_mask(world.labels).sum() * world.grid.resolution**2
    for variant in variants:
        assert 0.45 < (variant.grid.cells == FREE).sum() * variant.grid.resolution**2 / original_area_m2 < 1.6


def test_open_doors_thin_wall_connects_rooms():
    labels = make_two_rooms()
    open_doors(labels, 0.1, 1, np.random.default_rng(0))
    assert (labels == SemanticClass.DOOR).sum() == 10
    assert count_components(get_floor_mask(labels)) == 1


def test_open_doors_thick_wall_is_unchanged():
    labels = make_two_rooms(wall_thickness=8)
    open_doors(labels, 0.1, 1, np.random.default_rng(0))
    assert np.array_equal(labels, make_two_rooms(wall_thickness=8))


def test_close_doors_never_closes_last_door():
    labels, rng = make_two_rooms(), np.random.default_rng(0)
    labels[5:14, 40] = labels[25:34, 40] = SemanticClass.DOOR
    assert {count_components(close_doors(labels, 0.1, rng) == SemanticClass.DOOR) for _ in range(400)} == {1, 2}
