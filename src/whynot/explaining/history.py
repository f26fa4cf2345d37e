"""Retain a trip's decisions, so that earlier ones can still be explained after the robot has moved."""

import zlib
from collections.abc import Iterable
from dataclasses import replace

from whynot.errors import InvalidInputError, InvalidStateError
from whynot.explaining import templates
from whynot.explaining.explanation import Explanation, why_not
from whynot.keepout.regions import Keepouts
from whynot.planning.decision import Decision


class NoDecisionError(InvalidStateError):
    """No decision has been made yet."""


class UnknownDecisionError(InvalidInputError):
    """The decision id never existed, or has been evicted."""


class _CompressedDecision:
    """A decision in a fifteenth of the memory, since thousands are retained. Its keepouts are shared, not copied."""

    def __init__(self, decision: Decision) -> None:
        self.subgoal_ids = decision.ids
        self._keepouts: Keepouts = decision.off_limits
        self._compressed_json = zlib.compress(decision.model_dump_json(exclude={"off_limits"}).encode(), 1)

    def decompress(self) -> Decision:
        decision = Decision.model_validate_json(zlib.decompress(self._compressed_json))
        return decision.model_copy(update={"off_limits": self._keepouts})


class DecisionHistory:
    """Retains the latest `max_length` decisions, or all if it is None."""

    def __init__(self, decisions: Iterable[Decision] = (), *, max_length: int | None = None) -> None:
        self._max_length = max_length
        self._entries_by_id: dict[int, _CompressedDecision] = {}
        for decision in decisions:
            self.add(decision)

    def add(self, decision: Decision) -> None:
        self._entries_by_id[decision.id] = _CompressedDecision(decision)
        if self._max_length and len(self._entries_by_id) > self._max_length:
            del self._entries_by_id[next(iter(self._entries_by_id))]

    def get_decision(self, decision_id: int | None = None) -> Decision:
        """Return the decision with `decision_id`, by default the latest.

        Raises:
            NoDecisionError: The history is empty.
            UnknownDecisionError: The id is not in the history.
        """
        return _get_entry(self._entries_by_id, decision_id).decompress()

    def why_not(self, subgoal_id: int, decision_id: int | None = None) -> Explanation:
        """Explain a subgoal in the decision with `decision_id`, by default the latest that contains the subgoal."""
        decision = self.get_decision(decision_id)
        if decision_id is None and subgoal_id not in decision.ids:
            for entry in reversed(self._entries_by_id.values()):
                if subgoal_id in entry.subgoal_ids:
                    explanation = why_not(entry.decompress(), subgoal_id)
                    note = templates.format_vanished(subgoal_id, explanation.decision)
                    return replace(explanation, text=f"{explanation.text} {note}", vanished=True)
        return why_not(decision, subgoal_id)


def find_decision(decisions: Iterable[Decision], decision_id: int | None) -> Decision:
    """Look up a decision like `DecisionHistory.get_decision`, without compressing `decisions` first."""
    return _get_entry({decision.id: decision for decision in decisions}, decision_id)


def _get_entry[Entry](entries_by_id: dict[int, Entry], decision_id: int | None) -> Entry:
    if not entries_by_id:
        raise NoDecisionError("no decision has been made yet; send a goal first")
    if decision_id is None:
        return next(reversed(entries_by_id.values()))
    if decision_id not in entries_by_id:
        first_id, last_id = min(entries_by_id), max(entries_by_id)
        qualifier = "" if len(entries_by_id) == last_id - first_id + 1 else "some of "
        raise UnknownDecisionError(f"there is no decision {decision_id}: {qualifier}{first_id} to {last_id} are kept")
    return entries_by_id[decision_id]
