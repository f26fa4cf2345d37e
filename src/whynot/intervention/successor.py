"""Follow an explanation's subgoal to the current subgoal that continues the same way."""

from collections.abc import Mapping, Sequence

from whynot.errors import StaleExplanationError
from whynot.estimation.protocol import Estimate
from whynot.explaining import templates
from whynot.explaining.explanation import Explanation
from whynot.mapping.frontier_association import (
    FrontierOutlinesById,
    compute_frontier_outlines,
    find_child_subgoals,
    find_parent_frontiers,
    match_outline_points,
)
from whynot.mapping.grid import Point
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal
from whynot.planning.decision import Decision

_REMAINDER_ID = -1  # For the frontiers of a merged subgoal that the operator did not choose.


def validate_same_goal(explanation: Explanation, latest_decision: Decision, planning_map: PlanningMap) -> None:
    """Raise StaleExplanationError unless the robot is still exploring toward the explanation's goal."""
    if planning_map.goal != explanation.decision.goal:
        raise StaleExplanationError("the answer is stale: it is about another goal")
    if latest_decision.arrival or planning_map.reachable_goal:
        raise StaleExplanationError("the answer is stale: the goal can now be reached through known space")


def find_successor(
    subgoal_id: int,
    previous_outlines: FrontierOutlinesById,
    planning_map: PlanningMap,
    subgoals: Sequence[Subgoal],
    eligible_estimates: Mapping[int, Estimate],
) -> tuple[int, dict[int, list[Point]]] | None:
    """Return the likeliest eligible subgoal that continues `subgoal_id`, or None if that way has closed.

    In order of preference, it lies on or beyond the previous frontier; or that frontier was merged into it; or it lies
    in space that the previous frontier shares with another.

    Returns:
        Its id, and the current outlines by id. A merged successor's has only the points of the previous frontier.
    """
    eligible = [subgoal for subgoal in subgoals if subgoal.id in eligible_estimates]
    if not eligible:
        return None
    eligible.sort(key=lambda subgoal: -eligible_estimates[subgoal.id].p_success)
    outlines = compute_frontier_outlines(subgoals)
    parent_ids = find_parent_frontiers(planning_map, eligible, previous_outlines)
    if subgoal_id in parent_ids:
        return eligible[parent_ids.index(subgoal_id)].id, outlines
    previous_outline = previous_outlines[subgoal_id]
    for subgoal in eligible:
        if (is_shared := match_outline_points(planning_map, subgoal, previous_outline)).any():
            shared = [point for point, is_match in zip(previous_outline, is_shared, strict=True) if is_match]
            remainder = [point for point in outlines[subgoal.id] if point not in shared] or [subgoal.position]
            return subgoal.id, outlines | {subgoal.id: shared, _REMAINDER_ID: remainder}
    child_ids = find_child_subgoals(planning_map, eligible, previous_outlines, [subgoal_id])
    return (child_ids[0], outlines) if child_ids else None


def make_closed_error(subgoal_id: int, latest_decision: Decision) -> StaleExplanationError:
    """Say why a subgoal has no successor."""
    if excluded := latest_decision.excluded_by_id.get(subgoal_id):
        clause = f"is now set aside, because {templates.EXCLUSION_CLAUSES[excluded.reason]}"
    else:
        clause = "has vanished: I have since mapped that way, and it leads nowhere new"
    return StaleExplanationError(f"the answer is stale: Subgoal {subgoal_id} {clause}")
