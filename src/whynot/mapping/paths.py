"""Arc lengths along a path of waypoints of shape (n, 2)."""

import numpy as np
from numpy.typing import ArrayLike

from whynot.mapping.grid import Floats


def compute_cumulative_distances(waypoints: ArrayLike) -> Floats:
    """Return the path length from the first waypoint to each, starting with 0."""
    return np.append(0.0, np.linalg.norm(np.diff(np.reshape(waypoints, (-1, 2)), axis=0), axis=1).cumsum())


def compute_path_length(waypoints: ArrayLike) -> float:
    return float(compute_cumulative_distances(waypoints)[-1])
