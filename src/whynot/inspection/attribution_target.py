"""The estimate that a saliency map explains: one property of one subgoal."""

from typing import NamedTuple

from whynot.errors import WhynotError
from whynot.explaining.explanation import Explanation
from whynot.explaining.templates import PROPERTY_LABELS
from whynot.planning.decision import Decision


class SaliencyUnavailableError(WhynotError):
    """An explanation depends on no estimate, or its saliency cannot be computed."""


class AttributionTarget(NamedTuple):
    subgoal: int
    property: str = "p_success"

    def __str__(self) -> str:
        return f"Subgoal {self.subgoal}'s {PROPERTY_LABELS[self.property]}"


def select_attribution_target(explanation: Explanation) -> AttributionTarget:
    """Select the first estimate that `explanation` changes, or else the p_success of the queried subgoal.

    Raises:
        SaliencyUnavailableError: The explanation depends on no estimate.
    """
    if explanation.changes:
        return AttributionTarget(explanation.changes[0].subgoal, explanation.changes[0].property)
    target = AttributionTarget(explanation.subgoal)
    if explanation.decision.subgoals and get_recorded_value(explanation.decision, target) is not None:
        return target
    # `whynot why-not --evidence` prints this sentence as part of the robot's answer.
    raise SaliencyUnavailableError("there is no evidence to show, since this answer rests on no estimate")


def get_recorded_value(decision: Decision, target: AttributionTarget) -> float | None:
    """Return the value of `target` that `decision` stores, or None if it stores none."""
    subgoal = decision.candidates_by_id.get(target.subgoal) or decision.excluded_by_id.get(target.subgoal)
    return getattr(subgoal, target.property, None)
