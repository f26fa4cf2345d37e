"""Look-ups in a decision that several inspection methods share."""

from whynot.errors import UnknownSubgoalError
from whynot.planning.decision import Decision


def get_candidate_index(decision: Decision, subgoal_id: int) -> int:
    """Return the index of a subgoal in `decision.subgoals`.

    Raises:
        UnknownSubgoalError: The subgoal is not a candidate in this decision.
    """
    candidate_ids = list(decision.candidates_by_id)
    if subgoal_id not in candidate_ids:
        id_list = ", ".join(map(str, sorted(candidate_ids))) or "none"
        raise UnknownSubgoalError(
            f"subgoal {subgoal_id} is not a candidate in decision {decision.id}; its candidates are: {id_list}"
        )
    return candidate_ids.index(subgoal_id)


def format_advice_note(decision: Decision) -> str:
    """Return a sentence that quotes the advice applied in `decision`, or "" if there was none."""
    quotes = ", then ".join(f"'{advice.words}'" for advice in decision.advice)
    return f"The decision heeds a person's advice, on top of the estimates: {quotes}." if quotes else ""
