"""Training samples and their labels, in the form that every architecture receives."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import Floats


class Labels(NamedTuple):
    """Arrays of shape (n,) over the subgoals of one decision. NaN marks a missing label."""

    success: NDArray[np.float32]  # 1 if free cells that the robot cannot yet reach connect the subgoal to the goal.
    cost_m: NDArray[np.float32]  # The success cost on success, and the exploration cost on failure.
    cost_to_go_m: NDArray[np.float32]  # The shortest path to the goal, which may return through known space.


class Sample[FeaturesT](NamedTuple):
    """One labeled decision with n subgoals."""

    features: FeaturesT  # From `Architecture.extract_features`.
    targets: Mapping[str, NDArray]  # From `Architecture.extract_targets`.
    labels: Labels
    robot_distances_m: NDArray[np.float32]  # Shape (n,).
    pairwise_distances_m: NDArray[np.float32]  # Shape (n, n).


class Connectivity(IntEnum):
    """How a point of the true map relates to a subgoal. Data sets store these values."""

    BLOCKED = 0
    CONNECTED = 1  # Traversable, and reachable through the subgoal without returning to known space.
    DISCONNECTED = 2
    UNLABELED = 3  # Already reachable, or not determined by the map.


class GroundTruth(Protocol):
    """Queries of the true map, from which an architecture derives its auxiliary targets."""

    def classify_connectivity(self, offsets_m: Floats) -> NDArray[np.uint8]:
        """Return the `Connectivity` of k points around each of n subgoals, shape (n, k).

        Args:
            offsets_m: Shape (n, k, 2): offsets from each subgoal, along the grid's rows and columns.
        """
        ...
