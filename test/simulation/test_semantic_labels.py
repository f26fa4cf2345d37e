from dataclasses import replace

import numpy as np
import pytest

from whynot.errors import InvalidInputError
from whynot.mapping.grid import FREE, GridMap
from whynot.simulation.generation.buildings import generate_building
from whynot.simulation.semantic_labels import crop_to_reachable, get_semantic_labels
from whynot.simulation.world import SemanticClass, World, get_floor_mask


def make_office_labels():
    """Return four rooms along a hallway, with a table in the first."""
    labels = np.zeros((65, 165), np.uint8)
    labels[1:21, 1:-1] = SemanticClass.HALLWAY
    for left in range(1, 160, 41):
        labels[22:-1, left : left + 40] = SemanticClass.ROOM
        labels[21, left + 5 : left + 14] = SemanticClass.DOOR
    labels[40:50, 15:25] = SemanticClass.CLUTTER
    return labels


def infer_labels(world):
    return get_semantic_labels(replace(world, labels=None))


def test_get_semantic_labels_labeled_world_returns_its_labels():
    labels = make_office_labels()
    assert np.array_equal(get_semantic_labels(World.from_labels("offices", labels, 0.1)), labels)


@pytest.mark.parametrize("scale", [1, 2, 3])
def test_get_semantic_labels_unlabeled_offices_recovers_each_class(scale):
    expected = make_office_labels().repeat(scale, 0).repeat(scale, 1)
    inferred = infer_labels(World.from_labels("offices", expected, 0.1 / scale))
    for label in SemanticClass:
        assert (inferred[expected == label] == label).mean() > 0.9, label.name


def test_get_semantic_labels_generated_buildings_recovers_most_rooms_and_hallways():
    worlds = [generate_building(seed) for seed in range(8)]
    expected = np.concatenate([world.labels.ravel() for world in worlds])
    inferred = np.concatenate([infer_labels(world).ravel() for world in worlds])
    for label in (SemanticClass.ROOM, SemanticClass.HALLWAY):
        assert (inferred[expected == label] == label).mean() > 0.75, label.name


@pytest.mark.parametrize("resolution_m", [0.02, 0.05, 0.1, 1])
@pytest.mark.parametrize("occupied_fraction", [0, 0.05, 0.6, 1])
@pytest.mark.parametrize("shape", [(1, 1), (37, 53)])
def test_get_semantic_labels_floor_equals_free_cells(shape, occupied_fraction, resolution_m):
    cells = 100 * (np.random.default_rng(0).random(shape) < occupied_fraction)
    labels = get_semantic_labels(World("noise", GridMap(cells, resolution_m)))
    assert np.array_equal(get_floor_mask(labels), cells == FREE)
    assert labels.max() <= max(SemanticClass)


def test_crop_to_reachable_removes_room_behind_narrow_door():
    labels = make_office_labels()
    labels[21, 50:56] = SemanticClass.WALL
    removed_count = get_floor_mask(labels).sum() - get_floor_mask(crop_to_reachable(labels, 0.25, 0.1)).sum()
    assert removed_count == pytest.approx(42 * 40, rel=0.05)


def test_crop_to_reachable_robot_too_large_raises():
    with pytest.raises(InvalidInputError, match="radius 3"):
        crop_to_reachable(make_office_labels(), 3, 0.1)
