"""A counterfactual change to one estimated property of one subgoal."""

from collections.abc import Iterable
from dataclasses import dataclass

from whynot.planning.decision import Decision

# An estimate is never stated as certain.
MIN_STATED_PROBABILITY = 0.01
MAX_STATED_PROBABILITY = 0.99


@dataclass(frozen=True)
class Change:
    """The values are rounded as the text prints them: see `round_estimate`."""

    subgoal: int
    property: str  # One of ESTIMATE_PROPERTIES.
    before: float
    after: float


def round_estimate(property_name: str, value: float) -> float:
    """Round a cost to 0.1 m, or a probability to 0.01 within the stated range."""
    # Python rounds the exact value, as formatting does; numpy scales it first, and can differ at a tie.
    if property_name != "p_success":
        return round(value, 1)
    return min(max(round(value, 2), MIN_STATED_PROBABILITY), MAX_STATED_PROBABILITY)


def apply_changes(decision: Decision, changes: Iterable[Change]) -> Decision:
    """Return a copy of `decision` with each change's `after` value substituted, and all other values unchanged."""
    candidates = decision.candidates_by_id
    for change in changes:
        candidates[change.subgoal] = candidates[change.subgoal].model_copy(update={change.property: change.after})
    return decision.model_copy(update={"subgoals": tuple(candidates.values())})
