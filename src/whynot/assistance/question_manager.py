"""`QuestionManager`: one trip's question budget, pending question and active advice."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from pydantic import Field

from whynot.assistance.policies import Occasion, QuestionPolicy, never_ask
from whynot.assistance.question import Question, make_question
from whynot.assistance.reference_resolution import ReferenceResolver
from whynot.assistance.registry import load_policy
from whynot.assistance.reply_parser import DirectionRef, ReplyParseError, parse_reply
from whynot.assistance.value_of_information import ValueOfInformation
from whynot.errors import InvalidInputError, InvalidStateError
from whynot.explaining import templates
from whynot.io import StrictModel
from whynot.mapping.frontier_association import FrontierOutlinesById, compute_frontier_outlines, find_child_subgoals
from whynot.mapping.grid import Point, validate_point
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal
from whynot.planning.advice import AdviceContext
from whynot.planning.decision import Advice, Decision, QuestionRecord
from whynot.planning.usage import UsageTracker

Advisor = Callable[[Question], str | None]  # Returns the reply, or None for no reply.

MAX_QUESTION_COUNT = 100
_MIN_QUESTION_INTERVAL_M = 2.0  # Of travel, so that a person is not asked twice at one position.
_MAX_REPLY_ATTEMPTS = 20  # In `ask_blocking`, so that an advisor that repeats an invalid reply cannot block forever.
_MIN_INSTRUCTION_DISTANCE_M = 1.0


class QuestionConfig(StrictModel):
    questions: int = Field(
        0,
        ge=0,
        le=MAX_QUESTION_COUNT,
        description="Maximum number of times that the robot may ask a person for directions on one trip.",
    )
    ask: str = Field(
        "learned",
        description="Policy that decides when to ask for directions: learned, first, random, none, or a policy file.",
    )
    advice: Literal["indirect", "direct"] = Field(
        "indirect",
        description="How a person's directions are used: as evidence (indirect), or as an instruction (direct).",
    )
    reliability: float = Field(
        0.95,
        gt=0.5,
        lt=1,
        description="Assumed probability that a person's directions are correct, when `advice` is indirect.",
    )


class _ActiveAdvice(NamedTuple):
    advice: Advice  # Its ids refer to `frontier_outlines`.
    frontier_outlines: FrontierOutlinesById  # At the time of the question.
    expiry_distance_m: float  # The odometer reading at which an instruction is complete; otherwise infinite.


class QuestionManager:
    """Asks questions within the trip's budget, and converts the replies to advice.

    For each map, plan with the result of `update_advice`, then pass that decision to `update_question`. A question
    stays in `pending_question` until `handle_reply`, `handle_click` or `close_unanswered` closes it, and counts once
    against the budget however often it is repeated. Only `ask_blocking` blocks.

    Args:
        config: The budget, the policy's name and the advice mode.
        policy: Overrides the policy that `config.ask` names.
    """

    def __init__(self, config: QuestionConfig, policy: QuestionPolicy | None = None) -> None:
        self.config = config
        self.asked_count = 0
        self.pending_question: Question | None = None
        self._policy = policy or (load_policy(config.ask) if config.questions else never_ask)
        self._active_advice: list[_ActiveAdvice] = []
        self._unreported_record: QuestionRecord | None = None
        self._odometer = UsageTracker()
        self._last_question_distance_m = -math.inf
        self._goal: Point | None = None

    def update_advice(self, planning_map: PlanningMap, subgoals: Sequence[Subgoal]) -> AdviceContext:
        """Return the unexpired advice in terms of `subgoals`, and any question closed since the previous call."""
        self._odometer.add_position(planning_map.pose[:2])
        if planning_map.goal != self._goal:  # The advice and the question were about the previous goal.
            self._goal, self._active_advice, self.pending_question = planning_map.goal, [], None
        distance_m = self._odometer.distance_m
        self._active_advice = [entry for entry in self._active_advice if distance_m < entry.expiry_distance_m]
        advice = tuple(
            _propagate_advice(entry, planning_map, subgoals)
            for entry in self._active_advice
            if subgoals and not planning_map.reachable_goal
        )
        record, self._unreported_record = self._unreported_record, None
        return AdviceContext(advice, record)

    def update_question(
        self, planning_map: PlanningMap, subgoals: Sequence[Subgoal], tentative_decision: Decision
    ) -> Question | None:
        """Open and return a new question if the budget and the policy allow one; otherwise return None.

        A pending question is closed as unanswered if `tentative_decision` has no candidates.
        """
        if self.pending_question and not tentative_decision.subgoals:
            self.close_unanswered()
        remaining_count, distance_m = self.config.questions - self.asked_count, self._odometer.distance_m
        if (
            self.pending_question
            or remaining_count <= 0
            or len(tentative_decision.subgoals) < 2
            or distance_m < self._last_question_distance_m + _MIN_QUESTION_INTERVAL_M
        ):
            return None
        information = ValueOfInformation(tentative_decision)
        if not self._policy(
            Occasion(information, planning_map, subgoals, distance_m, self.asked_count, remaining_count)
        ):
            return None
        self.asked_count += 1
        self._last_question_distance_m = distance_m
        resolver = ReferenceResolver(planning_map, subgoals, tentative_decision)
        self.pending_question = make_question(information, resolver, self.asked_count)
        return self.pending_question

    def ask_blocking(self, advisor: Advisor) -> None:
        """Pass the pending question to `advisor`, repeating it after each unusable reply. Always close it."""
        try:
            for _ in range(_MAX_REPLY_ATTEMPTS):
                if (reply := advisor(self._require_pending_question())) is None:
                    break
                try:
                    self.handle_reply(reply)
                    break
                except ReplyParseError as error:
                    self.pending_question = replace(self._require_pending_question(), again=str(error))
        finally:
            self.close_unanswered()

    def handle_reply(self, text: str) -> str:
        """Close the pending question with a person's reply, and return the robot's acknowledgment.

        Raises:
            ReplyParseError: The reply is not understood, or names no usable subgoal. The question stays pending.
            InvalidInputError: `text` is not a string.
            InvalidStateError: No question is pending.
        """
        question = self._require_pending_question()
        if not isinstance(text, str):
            raise InvalidInputError(f"the reply to a question must be a string, got {text!r:.60}")
        reference, is_negated = parse_reply(text)
        printable_text = " ".join("".join(char if char.isprintable() else " " for char in text).split())
        if reference is None:
            return self._close_question(printable_text, "I will go on alone.")
        subgoal_ids = question.resolver.resolve_reference(reference, [option.subgoal for option in question.options])
        if not is_negated:
            subgoal_ids = _filter_eligible(subgoal_ids, question.decision)
        stated_distance_m = reference.distance_m if isinstance(reference, DirectionRef) else None
        self._add_advice(question, printable_text, subgoal_ids, is_negated, stated_distance_m)
        return self._close_question(printable_text, self._format_acknowledgment(question, subgoal_ids, is_negated))

    def handle_click(self, point: Point) -> str:
        """Call `handle_reply` with the subgoal nearest to `point`, which is in the map frame."""
        subgoal_id = self._require_pending_question().resolver.find_nearest_subgoal(validate_point(point, "place"))
        return self.handle_reply(f"Subgoal {subgoal_id}")

    def close_unanswered(self) -> None:
        """Close the pending question, if there is one, without adding advice."""
        if self.pending_question:
            self._close_question(None, "I had no answer that I could use, so I will go on alone.")

    def clear_advice(self) -> None:
        """Discard all advice, because an intervention supersedes it."""
        self._active_advice.clear()

    def _require_pending_question(self) -> Question:
        if self.pending_question is None:
            raise InvalidStateError("no question is waiting for an answer")
        return self.pending_question

    def _add_advice(
        self, question: Question, text: str, subgoal_ids: list[int], is_negated: bool, stated_distance_m: float | None
    ) -> None:
        subgoals, is_direct = question.resolver.subgoals, self.config.advice == "direct"
        reliability_odds = self.config.reliability / (1 - self.config.reliability)
        # A mistaken person could have named any other subgoal, so naming one of many is stronger evidence.
        other_count = sum(not subgoal.is_dead_end for subgoal in subgoals) - len(subgoal_ids)
        odds = 1 / reliability_odds if is_negated else reliability_odds * max(other_count / len(subgoal_ids), 1)
        advice = Advice(
            words=text, decision=question.decision.id, subgoals=tuple(subgoal_ids), odds=odds, direct=is_direct
        )
        expiry_distance_m = math.inf
        if is_direct and not is_negated:
            nearest_distance_m = min(subgoal.robot_distance for subgoal in subgoals if subgoal.id in subgoal_ids)
            instruction_distance_m = max(stated_distance_m or 0, nearest_distance_m, _MIN_INSTRUCTION_DISTANCE_M)
            expiry_distance_m = self._odometer.distance_m + instruction_distance_m
        self._active_advice.append(_ActiveAdvice(advice, compute_frontier_outlines(subgoals), expiry_distance_m))

    def _format_acknowledgment(self, question: Question, subgoal_ids: list[int], is_negated: bool) -> str:
        subject = templates.format_subgoal_list(subgoal_ids, "and" if is_negated else "or")
        if len(subgoal_ids) == 1:
            subject += f", {question.resolver.egocentric_subgoals[subgoal_ids[0]].format_description('robot')}"
        if self.config.advice == "direct":
            return f"I will {'keep away from' if is_negated else 'head for'} {subject}."
        return f"I will count that as evidence {'against' if is_negated else 'for'} {subject}."

    def _close_question(self, reply_text: str | None, acknowledgment: str) -> str:
        """Record the outcome for the next decision, and return `acknowledgment`."""
        question, self.pending_question = self._require_pending_question(), None
        self._last_question_distance_m = self._odometer.distance_m
        self._unreported_record = QuestionRecord(
            number=question.number,
            question=question.text,
            why=question.why,
            options=tuple(option.subgoal for option in question.options),
            answer=reply_text,
            reply=acknowledgment,
        )
        return acknowledgment


def _filter_eligible(subgoal_ids: list[int], decision: Decision) -> list[int]:
    """Return the ids that advice could make candidates. Raise ReplyParseError, with the reason, if there are none."""
    reasons_by_id = {
        excluded.id: excluded.reason
        for excluded in decision.set_aside
        if excluded.p_success is None or not excluded.reason.is_eligible
    }
    if eligible_ids := [subgoal_id for subgoal_id in subgoal_ids if subgoal_id not in reasons_by_id]:
        return eligible_ids
    clause = templates.EXCLUSION_CLAUSES[reasons_by_id[subgoal_ids[0]]]
    raise ReplyParseError(f"I cannot take Subgoal {subgoal_ids[0]}, because {clause}.")


def _propagate_advice(entry: _ActiveAdvice, planning_map: PlanningMap, subgoals: Sequence[Subgoal]) -> Advice:
    """Return the advice with the ids of the current subgoals on or beyond the frontiers that it named."""
    child_ids = find_child_subgoals(planning_map, subgoals, entry.frontier_outlines, entry.advice.subgoals)
    return entry.advice.model_copy(update={"subgoals": tuple(child_ids)})
