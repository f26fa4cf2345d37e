"""Describe subgoal positions in the robot's frame."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from whynot.mapping.grid import Point
from whynot.mapping.sides import AHEAD_HALF_WIDTH_M, BEHIND_BEARING_RAD
from whynot.planning.decision import Decision

# For a lateral offset above AHEAD_HALF_WIDTH_M: (maximum absolute bearing, phrase).
_DIRECTION_PHRASES = (
    (math.radians(70), "ahead, on the {side}"),
    (BEHIND_BEARING_RAD, "to my {side}"),
    (math.radians(165), "behind me, on the {side}"),
    (math.inf, "behind me"),
)


@dataclass(frozen=True)
class RelativePosition:
    """The field names are the keys of `places` in an explanation's JSON."""

    subgoal: int
    position: Point  # In the map frame.
    distance: float  # Euclidean, in meters.
    bearing: float  # Radians, counterclockwise from the robot's heading.

    def __str__(self) -> str:
        if self.distance < 1:
            return "within a metre of me"
        if math.cos(self.bearing) > 0 and abs(self.distance * math.sin(self.bearing)) <= AHEAD_HALF_WIDTH_M:
            return f"{self.distance:.0f} m straight ahead"
        phrase = next(phrase for max_bearing_rad, phrase in _DIRECTION_PHRASES if abs(self.bearing) <= max_bearing_rad)
        return f"{self.distance:.0f} m {phrase.format(side='left' if self.bearing > 0 else 'right')}"


def compute_relative_positions(decision: Decision, subgoal_ids: Iterable[int | None]) -> tuple[RelativePosition, ...]:
    """Return one entry for each distinct id that has a position in `decision`; none if the decision has no pose."""
    if decision.pose is None:
        return ()
    x, y, yaw = decision.pose
    positions, relative_positions = decision.positions, []
    for subgoal_id in dict.fromkeys(subgoal_ids):
        if subgoal_id in positions:
            position = positions[subgoal_id]
            dx, dy = position[0] - x, position[1] - y
            bearing_rad = math.remainder(math.atan2(dy, dx) - yaw, math.tau)
            relative_positions.append(RelativePosition(subgoal_id, position, math.hypot(dx, dy), bearing_rad))
    return tuple(relative_positions)
