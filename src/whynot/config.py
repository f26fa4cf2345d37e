"""The planner's settings. They are keywords of `Navigator`, and the ROS parameters derive from the same model."""

import ast
import json
import math
from typing import Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from whynot.errors import ConfigError
from whynot.io import StrictModel

MAX_CANDIDATE_COUNT = 16
FOOTPRINT_PADDING_M = 0.04  # With less, Nav2's controller gets stuck in a gap that the robot barely fits.

FootprintCorners = list[tuple[float, float]]

_MAX_CORNER_COUNT = 100
_MAX_CORNER_DISTANCE_M = 1.9
_MIN_FOOTPRINT_AREA_M2 = 5e-5


class Settings(StrictModel):
    """The robot's size, the map's thresholds and the planner's options."""

    footprint: str = Field(
        "",
        description='Polygon of a non-circular robot, as in Nav2: "[[x, y], ...]" in metres, with x forwards.',
    )
    room_to_turn: bool = Field(
        True,
        description="With a `footprint`, plan with its circumscribed radius, so that the robot can always rotate in"
        " place. If false, plan with half its width.",
    )
    robot_radius: float = Field(
        0.22,
        gt=0,
        le=2,
        validate_default=True,
        description="Minimum distance in metres from the robot's centre to an obstacle. `footprint` overrides it.",
    )
    goal_tolerance: float = Field(
        0.3,
        gt=0,
        le=5,
        description="Distance in metres from the goal within which the robot has arrived. A goal too close to an"
        " obstacle is moved by at most this distance.",
    )
    free_threshold: int = Field(49, ge=0, le=99, description="Highest occupancy value of a free map cell.")
    occupied_threshold: int = Field(55, ge=1, le=100, description="Lowest occupancy value of an obstacle map cell.")
    weighed_subgoals: int = Field(
        MAX_CANDIDATE_COUNT,
        ge=1,
        le=MAX_CANDIDATE_COUNT,
        description="Maximum number of candidate subgoals, for which the planner finds the optimal order.",
    )
    switch_cost: float = Field(
        1.0,
        gt=0,
        le=1000,
        description="Hysteresis: metres added to the cost of any plan that abandons the current subgoal.",
    )

    @property
    def footprint_corners(self) -> FootprintCorners:
        """The parsed `footprint`, which is empty for a circular robot."""
        return parse_footprint(self.footprint)

    @field_validator("footprint", mode="before")
    @classmethod
    def _serialize_footprint(cls, footprint: Any) -> str:
        """Store the footprint as text, because a ROS parameter cannot be a list of lists."""
        corners = parse_footprint(footprint)
        return json.dumps(corners) if corners else ""

    @field_validator("robot_radius")
    @classmethod
    def _derive_radius_from_footprint(cls, radius_m: float, info: ValidationInfo) -> float:
        if not (corners := parse_footprint(info.data.get("footprint", ""))):
            return radius_m
        half_width_m = max(abs(y) for _, y in corners) + FOOTPRINT_PADDING_M
        circumscribed_radius_m = max(math.hypot(*corner) for corner in corners)
        return round(max(half_width_m, circumscribed_radius_m) if info.data.get("room_to_turn") else half_width_m, 3)

    @model_validator(mode="after")
    def _validate_threshold_order(self) -> Self:
        if self.free_threshold >= self.occupied_threshold:
            raise ConfigError(
                f"free_threshold={self.free_threshold} must be below occupied_threshold={self.occupied_threshold}"
            )
        return self


def parse_footprint(footprint: Any) -> FootprintCorners:
    """Parse (x, y) pairs, or their text. As in Nav2, "" and "[]" mean no footprint.

    Raises:
        ConfigError: `footprint` is not a polygon of a plausible size.
    """
    try:
        pairs = ast.literal_eval(footprint.strip() or "[]") if isinstance(footprint, str) else footprint
        corners = [(float(x), float(y)) for x, y in pairs]
    except (SyntaxError, TypeError, ValueError, OverflowError, MemoryError, RecursionError):
        raise ConfigError('footprint must have the form "[[x, y], [x, y], [x, y], ...]"') from None
    if not corners:
        return corners
    if not 3 <= len(corners) <= _MAX_CORNER_COUNT:
        raise ConfigError(f"footprint must have 3 to {_MAX_CORNER_COUNT} corners, got {len(corners)}")
    for corner in corners:
        if not math.hypot(*corner) <= _MAX_CORNER_DISTANCE_M:
            raise ConfigError(
                f"footprint corner {corner} must be in metres, within {_MAX_CORNER_DISTANCE_M} m of the robot's centre"
            )
    edges = zip(corners, [*corners[1:], corners[0]], strict=True)
    if abs(sum(x * next_y - y * next_x for (x, y), (next_x, next_y) in edges)) / 2 < _MIN_FOOTPRINT_AREA_M2:
        raise ConfigError("footprint has no area; list its corners in order around the perimeter")
    return corners
