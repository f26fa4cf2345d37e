"""Rank estimated properties by their effect on a cost. Shared by the counterfactual search and the explanation loss."""

import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import Floats

MAX_CHANGE_COUNT = 4


def compute_property_scales(estimates: Floats, expected_cost_m: float) -> Floats:
    """Return the normalization scale of each property, shape (n, 3).

    The scale is 1 for a probability, and for a cost is that cost plus half of `expected_cost_m`.
    """
    scales = estimates + max(expected_cost_m / 2, 1.0)
    scales[:, 0] = 1.0
    return scales


def select_top_properties(gradient: Floats, scales: Floats, count: int = MAX_CHANGE_COUNT) -> NDArray[np.bool_]:
    """Return a mask, shape (n, 3), of the `count` properties with the largest nonzero `abs(gradient * scales)`."""
    sensitivities = np.abs(gradient * scales)
    top_mask = np.zeros(sensitivities.shape, np.bool_)
    top_mask.flat[np.argsort(-sensitivities, axis=None, kind="stable")[:count]] = True
    return top_mask & (sensitivities > 0)
