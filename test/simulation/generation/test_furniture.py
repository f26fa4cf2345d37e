from itertools import product

import cv2
import numpy as np
import pytest

from whynot.mapping.grid import inflate_mask
from whynot.simulation.generation.furniture import CLEARANCE_M, add_furniture
from whynot.simulation.world import SemanticClass, get_floor_mask


@pytest.fixture(scope="module", params=list(product(range(5), [1, 2])), ids=str)
def furnished_rooms(request):
    """Three rooms in a row: their labels before and after dense furnishing, and the number of cells per 0.1 m."""
    seed, scale = request.param
    labels = np.pad(np.full((50, 120), SemanticClass.ROOM, np.uint8), 5)
    labels[5:-5, [45, 85]] = SemanticClass.WALL
    labels[8:16, 45] = labels[40:48, 85] = SemanticClass.DOOR
    before = labels.repeat(scale, 0).repeat(scale, 1)
    after = before.copy()
    add_furniture(after, 0.1 / scale, 5, np.random.default_rng(seed))
    return before, after, scale


def test_add_furniture_replaces_only_room_cells(furnished_rooms):
    before, after, _ = furnished_rooms
    assert (after == SemanticClass.CLUTTER).mean() > 0.05
    assert (before[after != before] == SemanticClass.ROOM).all()


def test_add_furniture_at_high_density_keeps_doors_connected(furnished_rooms):
    _, after, scale = furnished_rooms
    traversable = ~inflate_mask(~get_floor_mask(after), CLEARANCE_M, 0.1 / scale)
    components = cv2.connectedComponents(traversable.view(np.uint8))[1]
    assert components[12 * scale, 45 * scale] == components[44 * scale, 85 * scale] > 0
