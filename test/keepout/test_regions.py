import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.maps import grid_from_ascii

from whynot import Decision, GridMap
from whynot.errors import WhynotError
from whynot.keepout.regions import (
    KEEPOUTS_ADAPTER,
    Boundary,
    KeepoutMask,
    KeepoutZone,
    find_keepout_at,
    rasterize_keepouts,
)

SEEDS = st.integers(0, 10_000)
RESOLUTIONS = st.sampled_from([0.02, 0.05, 0.1, 0.25])
YAWS = st.floats(-math.pi, math.pi)


def make_random_keepouts(rng, mask_resolution_m, mask_yaw):
    """Return one keepout of each shape."""
    cells = np.zeros((40, 40), np.int8)
    cells[5:30, 12] = cells[20:35, 20:33] = 100
    vertices = rng.uniform(-3, 3, (5, 2))
    vertices = vertices[np.arctan2(*(vertices - vertices.mean(0)).T).argsort()].tolist()
    return (
        *KeepoutMask.from_grid("keepout", GridMap(cells, mask_resolution_m, (*rng.uniform(-1, 1, 2), mask_yaw))),
        KeepoutZone(name="polygon", polygon=vertices),
        KeepoutZone(name="discs", places=vertices, radius=0.6),
        Boundary(polygon=vertices),
    )


@settings(max_examples=40)
@given(SEEDS, RESOLUTIONS, YAWS)
def test_keepouts_round_trip_through_json(seed, resolution_m, yaw):
    keepouts = make_random_keepouts(np.random.default_rng(seed), resolution_m, yaw)
    assert KEEPOUTS_ADAPTER.validate_json(KEEPOUTS_ADAPTER.dump_json(keepouts)) == keepouts


@settings(max_examples=40)
@given(SEEDS, RESOLUTIONS, YAWS)
def test_rasterize_keepouts_agrees_with_find_keepout_at(seed, resolution_m, yaw):
    rng = np.random.default_rng(seed)
    reference = GridMap(np.zeros((60, 60), np.int8), 0.1, (*rng.uniform(-4, -2, 2), 0.2))
    for keepout in make_random_keepouts(rng, resolution_m, yaw):
        mask = rasterize_keepouts([keepout], reference)
        for row, column in rng.integers(2, 58, (30, 2)):
            position = reference.cell_to_world((row, column))
            if mask[row, column]:
                assert find_keepout_at([keepout], position, 0.2)
            elif find_keepout_at([keepout], position):
                assert mask[row - 2 : row + 3, column - 2 : column + 3].any()


def test_mask_from_grid_ignores_values_below_100():
    assert KeepoutMask.from_grid("keepout", GridMap(np.array([[-1, 0, 50, 99]]), 1.0)) == ()


@given(SEEDS)
def test_zone_accepts_closed_polygon_in_utm_coordinates(seed):
    radii_m = np.random.default_rng(seed).uniform(1, 50, 30)
    points = radii_m * np.exp(1j * np.linspace(0, math.tau, 30, endpoint=False)) + complex(5e5, 4e6)
    vertices = [(point.real, point.imag) for point in points]
    assert find_keepout_at([KeepoutZone(name="star", polygon=[*vertices, vertices[0]])], (5e5, 4e6))


@pytest.mark.parametrize(
    ("overrides", "mask_count", "expected_pattern"),
    [
        ({"cells": "AAAA"}, 1, "'cells'"),
        ({"cells": "A"}, 1, "'cells'"),
        ({"shape": [9, 90]}, 1, r"\(9, 90\)"),
        ({"shape": [-5, -10]}, 1, "shape"),
        ({"shape": [15_000, 15_000]}, 1, "200,000,000"),
        ({"shape": [14_000, 14_000]}, 3, "400,000,000"),
        ({"resolution": 0}, 1, "resolution"),
        ({}, 211, "210"),
    ],
)
def test_decision_from_dict_with_invalid_masks_raises(overrides, mask_count, expected_pattern):
    (mask,) = KeepoutMask.from_grid("keepout", grid_from_ascii("##"))
    with pytest.raises(WhynotError, match=expected_pattern):
        Decision.from_dict({"subgoals": [], "between": [], "off_limits": [mask.model_dump() | overrides] * mask_count})
