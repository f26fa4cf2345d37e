"""What the executive tells a controller to do."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

import numpy as np

from whynot.mapping.grid import Floats, Point
from whynot.navigation.states import FailureCause, TripState
from whynot.planning.decision import Decision


class TargetKind(StrEnum):
    SUBGOAL = auto()
    GOAL = auto()
    VIEWPOINT = auto()  # From which to see whether a blockage has moved.


class TargetId(NamedTuple):
    """Identifies a target while its position changes from one decision to the next."""

    kind: TargetKind
    subgoal_id: int | None = None  # Set if `kind` is SUBGOAL.

    @property
    def description(self) -> str:
        if self.kind is TargetKind.SUBGOAL:
            return f"Subgoal {self.subgoal_id}"
        return "the goal" if self.kind is TargetKind.GOAL else "the place to look from"


GOAL_TARGET_ID = TargetId(TargetKind.GOAL)
VIEWPOINT_TARGET_ID = TargetId(TargetKind.VIEWPOINT)


@dataclass(frozen=True)
class NavigationTarget:
    """A position to drive to, and the shortest path there through known free space."""

    id: TargetId
    position: Point
    distance_m: float
    path: Floats = field(compare=False, repr=False)  # Shape (n, 2), from the robot, one point for each cell.


@dataclass(frozen=True)
class Command:
    """The result of one control step."""

    state: TripState
    reason: str  # For a person. Programs should read `state` and `failure_cause`.
    navigation_target: NavigationTarget | None = None
    failure_cause: FailureCause | None = None  # Set if `state` is FAILED.
    decision: Decision | None = field(default=None, repr=False)  # The latest.

    @property
    def target(self) -> Point | None:
        """Where to drive, or None to stand still."""
        return self.navigation_target.position if self.navigation_target else None

    @property
    def path(self) -> Floats:
        """Points of shape (n, 2) from the robot to `target` that avoid every keepout; empty without a target."""
        return self.navigation_target.path if self.navigation_target else np.empty((0, 2))
