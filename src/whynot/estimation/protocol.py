"""The inputs and outputs of an estimator. Any object that implements `Estimator` can replace the built-in ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import Pose
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal

MAX_COST_M = 1e9

# Equirectangular RGB, shape (height, width, 3), with square pixels: 2:1 is the whole sphere, and 4:1 spans 45 degrees
# up and down. The image center is the horizon straight ahead, and the robot's left is the image's left.
Panorama = NDArray[np.uint8]


class View(NamedTuple):
    panorama: Panorama
    pose: Pose  # Of the camera, in the map frame.


@dataclass(frozen=True, eq=False)
class Observation:
    terrain: PlanningMap  # The partial map, the pose and the goal, with derived masks and distance fields.
    views: Mapping[int, View] = field(default_factory=dict)  # By subgoal id, as selected by `ViewCache`.


class Estimate(NamedTuple):
    p_success: float  # Probability that the goal is reachable through the subgoal.
    success_cost: float  # Meters from the subgoal to the goal, on success.
    exploration_cost: float  # Meters traveled beyond the subgoal and back, on failure.


@runtime_checkable
class Estimator(Protocol):
    def estimate(self, observation: Observation, subgoals: Sequence[Subgoal]) -> Sequence[Estimate]:
        """Return one estimate for each subgoal, in the same order. `subgoals` is never empty."""
        ...


def uses_merged_subgoals(estimator: Estimator) -> bool:
    """Return `estimator.merge_subgoals`. An estimator without that attribute is given one subgoal for each frontier."""
    return bool(getattr(estimator, "merge_subgoals", False))


def get_revision(estimator: Estimator, name: str) -> str:
    """Return the identifier that results and recordings store: `estimator.revision` if it exists, or else `name`."""
    return str(getattr(estimator, "revision", name))
