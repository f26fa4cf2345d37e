"""Limits on the distance and duration of one trip."""

import math

from pydantic import Field

from whynot.errors import InvalidGoalError
from whynot.io import StrictModel
from whynot.mapping.grid import Point, format_point
from whynot.planning.usage import UsageTracker


class GoalTooFarError(InvalidGoalError):
    """The straight-line distance to a goal exceeds `max_distance`."""


class Budget(StrictModel):
    max_distance: float = Field(1000.0, gt=0, description="Maximum distance that one trip may drive, in meters.")
    max_duration: float = Field(
        3600.0, gt=0, description="Maximum duration of one trip, in seconds. Pauses and questions do not count."
    )

    def validate_goal(self, position: Point, goal: Point) -> None:
        """Raise GoalTooFarError if a trip from `position` cannot stay within `max_distance`."""
        if (distance_m := math.dist(position, goal)) > self.max_distance:
            raise GoalTooFarError(
                f"the goal {format_point(goal)} is {distance_m:.0f} m away in a straight line,"
                f" and a trip may drive {self.max_distance:g} m (max_distance)"
            )

    def find_overrun(self, usage: UsageTracker, goal: Point | None) -> str | None:
        """Return why the trip must end, as soon as even a straight line to `goal` would exceed the budget."""
        remaining_m = math.dist(usage.position, goal) if usage.position and goal else 0.0
        if usage.distance_m + remaining_m > self.max_distance:
            return (
                f"the trip's budget of {self.max_distance:g} m (max_distance) is too small:"
                f" {usage.distance_m:.0f} m are driven, and the goal is at least {remaining_m:.0f} m away"
            )
        if usage.duration_s > self.max_duration:
            return f"the trip's budget of {self.max_duration:g} s (max_duration) is spent"
        return None
