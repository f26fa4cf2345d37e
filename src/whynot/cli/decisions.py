"""Reads a trip's decisions, and selects the default one for commands that take `--decision`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from whynot.errors import ConfigError, UnknownSubgoalError

if TYPE_CHECKING:
    from whynot.planning.decision import Decision

MiddleDecisionOption = Annotated[
    int | None, Option(help="Decision id.", show_default="the middle one of those with several subgoals")
]


def read_decisions(path: Path, *, require_map: bool = False) -> "list[Decision]":
    """Read a recording, or a .json file of one decision. `require_map` skips a recording's frames that have no map."""
    from whynot.io import read_json, wrap_read_errors
    from whynot.planning.decision import Decision
    from whynot.recording.trip_file import Recording

    if path.suffix.lower() != ".json":
        return list(Recording(path).decisions(require_map=require_map))
    with wrap_read_errors(path, "decision"):
        return [Decision.from_dict(read_json(path))]


def select_default_decision_id(decisions: "list[Decision]", subgoal_id: int) -> int:
    """Return the last decision with `subgoal_id` as a candidate, or else the last that excluded it before arrival."""
    matches = [decision for decision in decisions if subgoal_id in decision.ids]
    if not matches:
        raise UnknownSubgoalError(f"no decision has subgoal {subgoal_id}; omit the subgoal to list the valid ones")
    return max(matches, key=lambda match: (subgoal_id in match.candidates_by_id, not match.arrival, match.id)).id


def select_decision(path: Path, subgoal_id: int | None, decision_id: int | None) -> "Decision":
    """Return decision `decision_id`, or else the default for `subgoal_id`, or else the first with several subgoals."""
    from whynot.explaining.history import find_decision

    decisions = read_decisions(path, require_map=decision_id is None)
    if decision_id is None and subgoal_id is not None:
        decision_id = select_default_decision_id(decisions, subgoal_id)
    if decision_id is None:
        return next((decision for decision in decisions if len(decision.subgoals) > 1), decisions[0])
    return find_decision(decisions, decision_id)


def find_middle_decision_id(path: Path) -> int:
    """Return the middle one of the decisions that have a map and several subgoals."""
    decision_ids = [decision.id for decision in read_decisions(path, require_map=True) if len(decision.subgoals) > 1]
    if not decision_ids:
        raise ConfigError(f"{path} has no decision with a map and at least two subgoals; give --decision")
    return decision_ids[len(decision_ids) // 2]
