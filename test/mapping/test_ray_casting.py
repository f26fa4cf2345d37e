import math

import numpy as np
import pytest

from whynot.mapping.ray_casting import advance_ray, cast_rays, get_exit_length, start_ray


def cast_ray_by_cells(is_clear, row, column, angle, max_length):
    ray, entry_length = start_ray(row, column, angle), 0.0
    while entry_length < max_length:
        if not (0 <= ray[0] < is_clear.shape[0] and 0 <= ray[1] < is_clear.shape[1] and is_clear[ray[:2]]):
            return min(entry_length + 0.01, (entry_length + get_exit_length(ray)) / 2)
        entry_length, ray = get_exit_length(ray), advance_ray(ray)
    return math.inf


@pytest.mark.parametrize("max_length", [0.0, 7.3, math.inf])
@pytest.mark.parametrize(("row", "column"), [(10.5, 20.5), (0.2, 29.9), (12.0, 7.3), (19.7, 0.0)])
def test_cast_rays_matches_cell_by_cell_traversal(row, column, max_length):
    rng = np.random.default_rng(0)
    is_clear, angles = rng.random((20, 30)) > 0.04, np.append(rng.uniform(-7, 7, 200), np.arange(4) * math.pi / 2)
    expected_lengths = [cast_ray_by_cells(is_clear, row, column, angle, max_length) for angle in angles]
    np.testing.assert_allclose(cast_rays(is_clear, row, column, angles, max_length), expected_lengths, atol=1e-9)


@pytest.mark.parametrize(("row", "column"), [(-0.5, 1.0), (1.0, 3.0)])
def test_cast_rays_from_outside_grid_returns_zero(row, column):
    assert cast_rays(np.ones((3, 3), bool), row, column, np.array([0.0, 2.0]), 5.0).tolist() == [0, 0]
