"""Converts decisions, explanations and paths to the JSON that the report and the live page both draw."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import cv2
import numpy as np
from numpy.typing import ArrayLike

from whynot.errors import InvalidInputError
from whynot.explaining.change import Change
from whynot.explaining.templates import format_change_label
from whynot.mapping.grid import Point, Pose
from whynot.mapping.planning_map import PlanningMap
from whynot.planning.decision import Decision

Json = dict[str, Any]

_PATH_SIMPLIFICATION_TOLERANCE_M = 0.12
_CHANGE_FIELDS = ("subgoal", "property", "before", "after")
_SUBGOAL_FIELDS = {
    "id",
    "kind",
    "position",
    "p_success",
    "success_cost",
    "exploration_cost",
    "robot_distance",
    "reason",
}


class ExplanationFields(Protocol):
    """What an `Explanation` and the why-not service's response have in common."""

    @property
    def summary(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def acceptable(self) -> bool: ...
    @property
    def changes(self) -> Sequence[Change]: ...
    @property
    def counterfactual_order(self) -> Sequence[int] | None: ...


def serialize_decision(decision: Decision) -> Json:
    """Return the decision's fields. `subgoals` lists the planned order, any other candidates, and then the excluded.

    Raises:
        InvalidInputError: The decision lacks its pose, its goal or a subgoal's position.
    """
    order, costs_m = decision.order, decision.cost_if_first
    subgoals = {**decision.candidates_by_id, **dict(sorted(decision.excluded_by_id.items()))}
    if missing_ids := subgoals.keys() - decision.positions.keys():
        raise InvalidInputError(
            f"subgoal {min(missing_ids)} of decision {decision.id} has no position, so it cannot be drawn"
        )
    return {
        "decision_id": decision.id,
        "goal": get_pose_and_goal(decision)[1],
        "order": order,
        "expected_cost": decision.expected_cost if math.isfinite(decision.expected_cost) else None,
        "no_path_reason": decision.no_way,
        "advice": [advice.words for advice in decision.advice if advice.subgoals],
        "subgoals": [
            subgoals[subgoal_id].model_dump(mode="json", include=_SUBGOAL_FIELDS, exclude_none=True)
            | {"cost_if_first": costs_m.get(subgoal_id)}
            for subgoal_id in dict.fromkeys([*order, *subgoals])
        ],
    }


def serialize_explanation(explanation: ExplanationFields) -> Json:
    return {
        "summary": explanation.summary,
        "acceptable": explanation.acceptable,
        "text": explanation.text,
        "changes": [
            {name: getattr(change, name) for name in _CHANGE_FIELDS} | {"label": format_change_label(change)}
            for change in explanation.changes
        ],
        "order": list(explanation.counterfactual_order or ()),
    }


def get_pose_and_goal(decision: Decision) -> tuple[Pose, Point]:
    if decision.pose is None or decision.goal is None:
        raise InvalidInputError(f"decision {decision.id} has no pose or no goal, so it cannot be drawn")
    return decision.pose, decision.goal


def plan_simplified_path(planning_map: PlanningMap, target: Point) -> list:
    """Return the vertices of the path through known space from the robot to `target`."""
    return simplify_path(np.vstack([planning_map.pose[:2], planning_map.route_to(target), target]))


def simplify_path(points: ArrayLike) -> list:
    """Return the vertices of a polyline that approximates `points`, of shape (n, 2), rounded to centimeters."""
    if not len(points := np.asarray(points)):
        return []
    offsets = (points - points[0]).astype(np.float32)  # OpenCV takes float32, too coarse for absolute coordinates.
    vertices = cv2.approxPolyDP(offsets, _PATH_SIMPLIFICATION_TOLERANCE_M, closed=False)[:, 0]
    return (points[0] + vertices).round(2).tolist()
