import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.maps import get_cell_value

from whynot import GridMap
from whynot.errors import InvalidInputError
from whynot.mapping.grid import inflate_mask

COORDINATES = st.floats(-50, 50)
ORIGINS = st.tuples(COORDINATES, COORDINATES, st.floats(-math.pi, math.pi))
ROTATED_GRID = GridMap(np.zeros((4, 6)), 0.5, (10, 20, math.pi / 2))


def test_cell_to_world_with_rotated_origin_runs_columns_along_its_x_axis():
    assert ROTATED_GRID.cell_to_world((0, 3)) == pytest.approx((9.75, 21.75))


def test_world_to_cell_with_rotated_origin_inverts_cell_to_world():
    assert ROTATED_GRID.world_to_cell((9.75, 21.75)) == (0, 3)


@given(ORIGINS, st.integers(-9, 3), st.integers(-9, 3))
def test_crop_preserves_world_position_of_each_cell(origin, row, column):
    grid = GridMap(np.arange(30).reshape(5, 6), 0.1, origin)
    cropped = grid.crop((row, column), (row + 7, column + 8))
    for cell in np.ndindex(7, 8):
        assert cropped.cells[cell] == get_cell_value(grid, cropped.cell_to_world(cell))


@given(st.floats(0.1, 0.4), st.sampled_from([0.025, 0.05, 0.1]), st.integers(0, 99))
def test_inflate_mask_matches_brute_force(radius_m, resolution_m, seed):
    obstacles = np.random.default_rng(seed).random((40, 40)) < 0.003
    distances = np.linalg.norm(np.argwhere(np.ones((40, 40)))[:, None] - np.argwhere(obstacles), axis=-1)
    expected = ((distances - 0.5) * resolution_m < radius_m).any(1).reshape(40, 40)
    assert (inflate_mask(obstacles, radius_m, resolution_m) == expected).all()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cells", np.zeros(4)),
        ("cells", np.zeros((0, 4))),
        ("cells", [[0, 0], [0]]),
        ("cells", np.full((2, 2), 255, np.uint8)),
        ("cells", np.full((2, 2), np.nan)),
        ("cells", np.full((2, 2), -0.01)),
        ("resolution", 0),
        ("resolution", math.nan),
        ("origin", (0, 0)),
        ("origin", (0, math.inf, 0)),
    ],
)
def test_grid_map_with_invalid_argument_raises(name, value):
    with pytest.raises(InvalidInputError, match=f"^{name} "):
        GridMap(**{"cells": np.zeros((2, 2)), "resolution": 0.1, name: value})
