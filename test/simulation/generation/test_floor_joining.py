import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from whynot.mapping.grid import FREE
from whynot.simulation.generation.floor_joining import join_floors
from whynot.simulation.traversability import TraversabilityMap
from whynot.simulation.world import SemanticClass, World


def make_floor(length_cells=120, resolution_m=0.1, label=SemanticClass.HALLWAY):
    return World.from_labels("floor", np.pad(np.full((40, length_cells), label, np.uint8), 4), resolution_m)


def count_free_cells(world):
    return np.count_nonzero(world.grid.cells == FREE)


@settings(max_examples=15)
@given(seed=st.integers(0, 1000), label=st.sampled_from([SemanticClass.HALLWAY, SemanticClass.ROOM]))
def test_join_floors_connects_all_floors_inside_walls(seed, label):
    floors = [make_floor(length_cells, label=label) for length_cells in (120, 60, 200)]

    joined = join_floors(floors, np.random.default_rng(seed))

    assert count_free_cells(joined) >= sum(map(count_free_cells, floors))
    assert cv2.connectedComponents(TraversabilityMap(joined, 0.22).traversable_mask.view(np.uint8))[0] == 2
    assert np.count_nonzero(joined.grid.cells[1:-1, 1:-1] == FREE) == count_free_cells(joined)


def test_join_floors_skips_floor_of_other_resolution():
    joined = join_floors([make_floor(), make_floor(resolution_m=0.05)], np.random.default_rng(0))
    assert count_free_cells(joined) == count_free_cells(make_floor())


def test_join_floors_skips_floor_that_exceeds_size_limit():
    joined = join_floors([make_floor(), make_floor(32_000)], np.random.default_rng(0))
    assert count_free_cells(joined) == count_free_cells(make_floor())
