"""Determines whether a prior map is the reason for an answer, by deciding again without it."""

from whynot.estimation.protocol import Estimate
from whynot.planning.decision import Decision


def find_overruled_subgoal(decision: Decision, subgoal_id: int) -> int | None:
    """Return the candidate that would beat the chosen one but for the prior map, or None if there is none.

    That can only be `subgoal_id` or, if that is the chosen one, the best other candidate.
    """
    if subgoal_id not in decision.candidates_by_id or not any(s.without_prior_map for s in decision.subgoals):
        return None
    candidates = tuple(
        subgoal.model_copy(update=Estimate(*values)._asdict()) if (values := subgoal.without_prior_map) else subgoal
        for subgoal in decision.subgoals
    )
    costs_m, chosen_id = decision.model_copy(update={"subgoals": candidates}).cost_if_first, decision.order[0]
    rival_id = min(costs_m, key=costs_m.__getitem__) if subgoal_id == chosen_id else subgoal_id
    return rival_id if costs_m[rival_id] < costs_m[chosen_id] else None
