import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from support.maps import get_cell_value

from whynot import GridMap
from whynot.mapping.resampling import resample_grid

# Uniform blocks of 8 by 8 cells.
CELLS = np.random.default_rng(0).choice([-1, 0, 100], (5, 7), p=[0.3, 0.6, 0.1]).repeat(8, 0).repeat(8, 1)
ORIGINS = st.tuples(st.floats(-5, 5), st.floats(-5, 5), st.floats(-3, 3))
RESOLUTIONS = st.sampled_from([0.025, 0.05, 0.1, 0.15])


def test_resample_grid_with_aligned_reference_keeps_cells():
    grid = GridMap(CELLS, 0.1, (0.3, -0.7, 0))
    np.testing.assert_array_equal(resample_grid(grid, GridMap(np.zeros((2, 2)), 0.1, (5, 5, 0))).cells, CELLS)


@settings(max_examples=30)
@given(ORIGINS, ORIGINS, RESOLUTIONS)
def test_resample_grid_aligns_cells_with_reference(origin, reference_origin, resolution_m):
    reference = GridMap(np.zeros((1, 1)), resolution_m, reference_origin)
    offset = reference.world_to_grid(resample_grid(GridMap(CELLS, 0.1, origin), reference).origin)
    np.testing.assert_allclose(offset, offset.round(), atol=1e-6)


@settings(max_examples=30)
@given(ORIGINS, ORIGINS, RESOLUTIONS)
def test_resample_grid_preserves_values_including_thin_wall(origin, reference_origin, resolution_m):
    cells = CELLS.copy()
    cells[:, 8] = 100
    grid = GridMap(cells, 0.1, origin)
    resampled = resample_grid(grid, GridMap(np.zeros((1, 1)), resolution_m, reference_origin))
    block_centers, wall_cells = np.argwhere(np.ones((5, 7))) * 8 + 4, [(row, 8) for row in range(40)]
    for cell in [*block_centers, *wall_cells]:
        assert get_cell_value(resampled, grid.cell_to_world(cell)) == cells[tuple(cell)]
