"""`Intervention`: an accepted explanation, with the data needed to apply it to later maps."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, field_validator

from whynot.errors import InvalidInputError
from whynot.estimation.corrections import Correction, apply_shifts, to_logit_space
from whynot.explaining import templates
from whynot.explaining.change import MIN_STATED_PROBABILITY, Change
from whynot.io import StrictModel
from whynot.mapping.frontier_association import find_parent_frontiers, match_outline_points
from whynot.mapping.grid import Floats, Point
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal
from whynot.planning.ordering import ESTIMATE_PROPERTIES

_DECAY_THRESHOLD = 0.5  # Fraction of the accepted p_success below which the changes to other subgoals decay.
_GOAL_TOLERANCE_M = 1.0
_POSITION_TOLERANCE_M = 3.0
_FRONTIER_TOLERANCE_M = 1.0

_Outline = Annotated[list[Point], Field(min_length=1)]


class Intervention(StrictModel):
    """An accepted explanation. The field names are the keys of the stored JSON."""

    version: Literal[1] = 1
    id: int = Field(ge=1)
    kept: bool  # True if it persists after its trip.
    model: str  # Revision of the estimator that it applies to.
    trip: int
    decision: int  # Id of the decision at which it was accepted.
    place: Point  # The robot's position at that decision.
    goal: Point
    subgoal: int
    p_success: float = Field(ge=0, le=1)  # Of `subgoal`, after the changes.
    changes: tuple[Change, ...]
    corrections: tuple[Correction, ...] = Field(repr=False)  # Empty unless the estimator is Correctable.
    frontiers: dict[int, _Outline] = Field(repr=False, min_length=1)  # At that decision, by subgoal id.

    @field_validator("changes")
    @classmethod
    def _validate_changes(cls, changes: tuple[Change, ...]) -> tuple[Change, ...]:
        if not changes or any(change.property not in ESTIMATE_PROPERTIES for change in changes):
            raise InvalidInputError(
                f"expected at least one change, each with a 'property' among {', '.join(ESTIMATE_PROPERTIES)}"
            )
        return changes

    @property
    def text(self) -> str:
        return templates.format_intervention(self.subgoal, self.changes)

    def matches_state(self, planning_map: PlanningMap, subgoals: Sequence[Subgoal]) -> bool:
        """Return whether the goal, the robot's position and the subgoal's frontier are as they were on acceptance."""
        if math.dist(planning_map.goal, self.goal) > _GOAL_TOLERANCE_M:
            return False
        if math.dist(planning_map.pose[:2], self.place) > _POSITION_TOLERANCE_M:
            return False
        outline = np.array(self.frontiers.get(self.subgoal, ())).reshape(-1, 1, 2)
        return any(
            (np.linalg.norm(subgoal.frontier - outline, axis=-1) <= _FRONTIER_TOLERANCE_M).any() for subgoal in subgoals
        )

    def find_parent_ids(self, planning_map: PlanningMap, subgoals: Sequence[Subgoal]) -> list[int | None]:
        """Return the id in `frontiers` that each subgoal descends from.

        A merged subgoal that includes the accepted frontier descends from it, wherever its own position is.
        """
        outline, parent_ids = (
            self.frontiers.get(self.subgoal, ()),
            find_parent_frontiers(planning_map, subgoals, self.frontiers),
        )
        return [
            self.subgoal if match_outline_points(planning_map, subgoal, outline).any() else parent_id
            for subgoal, parent_id in zip(subgoals, parent_ids, strict=True)
        ]

    def apply_to_estimates(self, estimates: Floats, planning_map: PlanningMap, subgoals: Sequence[Subgoal]) -> Floats:
        """Propagate each change to its subgoal's descendants: the current subgoals on or beyond that frontier.

        The descendants shift together in logit space until the likeliest has the accepted value, but never by more
        than the change itself. So their ranking is preserved, and new observations can outweigh the intervention.

        Args:
            estimates: Shape (n, 3), indexed like `subgoals`.
            planning_map: The current map.
            subgoals: The current subgoals.
        """
        parent_ids = np.array(self.find_parent_ids(planning_map, subgoals))
        shifts = np.zeros_like(estimates)
        for change in self.changes:
            if len(rows := np.flatnonzero(parent_ids == change.subgoal)):
                column = ESTIMATE_PROPERTIES.index(change.property)
                likeliest_row = rows[estimates[rows, 0].argmax()]
                values = _get_unrounded_bound(change), change.after, estimates[likeliest_row, column]
                before, after, current = to_logit_space(np.outer(values, np.ones(3)))[:, column]
                shifts[rows, column] = np.clip(after - current, min(after - before, 0), max(after - before, 0))
        # The changes to other subgoals decay as the accepted one becomes unlikely, so the robot can leave a dead end.
        accepted_mask = parent_ids == self.subgoal
        total_p_success = apply_shifts(estimates, shifts)[accepted_mask, 0].sum()
        shifts[~accepted_mask] *= min(total_p_success / max(_DECAY_THRESHOLD * self.p_success, 1e-9), 1)
        return apply_shifts(estimates, shifts)


def _get_unrounded_bound(change: Change) -> float:
    """Return the value farthest from `after` that `before` may stand for. Near 0 or 1, a percent is many logits."""
    if change.property != "p_success":
        return change.before
    return change.before - math.copysign(MIN_STATED_PROBABILITY, change.after - change.before)
