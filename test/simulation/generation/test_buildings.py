import cv2
import numpy as np
import pytest

from whynot.mapping.grid import FREE, inflate_mask
from whynot.simulation.generation.buildings import generate_building
from whynot.simulation.world import SemanticClass, get_floor_mask


@pytest.fixture(scope="module")
def buildings():
    return [generate_building(seed) for seed in range(40)]


def label_components(mask):
    return cv2.connectedComponents(mask.view(np.uint8))[1]


def has_furniture(labels):
    return (labels == SemanticClass.CLUTTER).any()


def has_hallway_loop(labels):
    outside_hallways = labels != SemanticClass.HALLWAY
    return (np.bincount(label_components(outside_hallways)[outside_hallways]) > 2000).sum() > 1


def has_many_inner_rooms(labels):
    room_ids = label_components(labels == SemanticClass.ROOM)
    near_hallway = cv2.dilate((labels == SemanticClass.HALLWAY).view(np.uint8), np.ones((11, 11), np.uint8)) > 0
    return len(np.unique(room_ids[near_hallway])) < 0.8 * room_ids.max()


def test_generate_building_traversable_space_is_connected(buildings):
    for world in buildings:
        traversable = ~inflate_mask(world.grid.cells != FREE, 0.3, world.grid.resolution)
        assert np.bincount(label_components(traversable)[traversable]).max() > 0.99 * traversable.sum(), world.name


def test_generate_building_floor_labels_equal_free_cells(buildings):
    for world in buildings:
        assert np.array_equal(get_floor_mask(world.labels), world.grid.cells == FREE), world.name


def test_generate_building_border_is_solid(buildings):
    for world in buildings:
        free_mask = world.grid.cells == FREE
        assert free_mask[1:-1, 1:-1].sum() == free_mask.sum(), world.name


def test_generate_building_size_is_realistic(buildings):
    for world in buildings:
        assert 20 <= max(world.grid.cells.shape) * world.grid.resolution <= 120, world.name


@pytest.mark.parametrize(
    ("label", "min_count"), [(SemanticClass.ROOM, 4), (SemanticClass.DOOR, 4), (SemanticClass.HALLWAY, 1)]
)
def test_generate_building_contains_each_floor_class(buildings, label, min_count):
    for world in buildings:
        assert label_components(world.labels == label).max() >= min_count, world.name


@pytest.mark.parametrize("has_feature", [has_furniture, has_hallway_loop, has_many_inner_rooms])
def test_generate_building_feature_varies_with_seed(buildings, has_feature):
    assert 0.1 < np.mean([has_feature(world.labels) for world in buildings]) < 0.9
