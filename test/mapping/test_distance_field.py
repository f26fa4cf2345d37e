import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import lil_array
from scipy.sparse.csgraph import dijkstra

from whynot.errors import InvalidInputError
from whynot.mapping.distance_field import NEIGHBOR_OFFSETS, GridGraph, compute_octile_distance

SIDE_CELLS = 24
ALL_CELLS = np.argwhere(np.ones((SIDE_CELLS, SIDE_CELLS)))
SEEDS = st.integers(0, 10_000)


def make_random_problem(seed):
    """Return a random traversability mask, and three traversable cells."""
    rng = np.random.default_rng(seed)
    traversable = np.pad(rng.random((SIDE_CELLS - 2, SIDE_CELLS - 2)) < rng.uniform(0.4, 0.9), 1)
    return traversable, rng.choice(np.argwhere(traversable), 3)


def compute_scipy_distances(traversable, source_cells):
    graph, strides = lil_array((SIDE_CELLS**2, SIDE_CELLS**2)), (SIDE_CELLS, 1)
    for offset in NEIGHBOR_OFFSETS:
        cells = np.argwhere(traversable & np.roll(traversable, -offset, (0, 1)))
        graph[cells @ strides, (cells + offset) @ strides] = 17 / 12 if offset.all() else 1
    return dijkstra(graph.tocsr(), indices=source_cells @ strides)


@given(SEEDS)
def test_compute_distances_with_initial_distances_matches_scipy(seed):
    traversable, source_cells = make_random_problem(seed)
    initial_distances_m = np.array([5.0, 1.0, 2.5])
    expected = (compute_scipy_distances(traversable, source_cells) + initial_distances_m[:, None]).min(0)
    field = GridGraph(traversable, 1.0).compute_distances(source_cells, initial_distances_m=initial_distances_m)
    assert field.get_distances(ALL_CELLS) == pytest.approx(expected)


@given(SEEDS)
def test_compute_distances_with_targets_matches_full_search_at_targets(seed):
    traversable, (source, *targets) = make_random_problem(seed)
    graph = GridGraph(traversable, 1.0)
    expected = graph.compute_distances(source).get_distances(targets)
    assert graph.compute_distances(source, target_cells=targets).get_distances(targets) == pytest.approx(expected)


@given(SEEDS)
def test_trace_path_returns_shortest_traversable_path(seed):
    traversable, (source, *targets) = make_random_problem(seed)
    field = GridGraph(traversable, 1.0).compute_distances(source, target_cells=targets)
    path = field.trace_path(targets[0])
    length_m = np.linalg.norm(np.diff(path, axis=0), axis=1).sum() if len(path) else np.inf
    assert length_m == pytest.approx(field.get_distances(targets[0]), rel=0.002)
    assert traversable[tuple(path.T)].all()


@given(SEEDS, st.integers(2, 5))
def test_compute_distances_with_blocks_disconnects_no_path(seed, block_size):
    traversable, (source, *_) = make_random_problem(seed)
    fine, coarse = (
        GridGraph(traversable, 1.0, size).compute_distances(source).get_distances(ALL_CELLS) for size in (1, block_size)
    )
    assert np.isfinite(coarse[np.isfinite(fine)]).all()


@pytest.mark.parametrize("column", range(8, 12))
def test_compute_distances_with_blocks_stops_at_barrier_one_block_thick(column):
    traversable = np.ones((SIDE_CELLS, SIDE_CELLS), bool)
    traversable[:, column : column + 4] = False
    field = GridGraph(traversable, 1.0, 4).compute_distances((5, 2))
    assert field.get_distances([(20, 2), (5, 20)]).tolist() == [16, np.inf]


def test_compute_distances_with_queue_compaction_is_exact():
    cells, source_cells = np.argwhere(np.ones((400, 400))) + 1, np.array([(30, 40), (350, 200)])
    field = GridGraph(np.pad(np.ones((400, 400), bool), 1), 1.0).compute_distances(source_cells)
    assert np.allclose(field.get_distances(cells), compute_octile_distance(cells[:, None] - source_cells).min(1))


@pytest.mark.parametrize("cell", [(-1, 0), (0, SIDE_CELLS)])
def test_compute_distances_from_cell_outside_grid_raises(cell):
    with pytest.raises(InvalidInputError):
        GridGraph(np.ones((SIDE_CELLS, SIDE_CELLS), bool), 1.0).compute_distances(cell)
