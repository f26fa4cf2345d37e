"""Publishes the robot's questions and receives the replies. A question is latched until it is answered or times out."""

import time
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from pydantic import Field
from whynot_nav.srv import Advise

from whynot.assistance.policies import QuestionPolicy
from whynot.assistance.question import Question
from whynot.assistance.question_manager import QuestionConfig, QuestionManager
from whynot.assistance.registry import load_policy
from whynot.assistance.reply_parser import ReplyParseError
from whynot.errors import InvalidInputError, InvalidStateError
from whynot.io import StrictModel
from whynot.mapping.grid import Point
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.services import add_limited_service
from whynot.sensors.messages import point_from_ros


class QuestionParameters(StrictModel):
    answer_timeout: float = Field(
        60.0,
        gt=0,
        le=86_400,
        description="Timeout for a reply to the robot's question, in wall-clock seconds. A pause does not count.",
    )


class QuestionServer:
    """Call `publish_changes` after each decision, and `check_timeout` regularly.

    Args:
        on_close: Called when a question has been answered or has timed out.
    """

    def __init__(
        self, node: BaseNode, parameters: QuestionParameters, config: QuestionConfig, on_close: Callable[[], None]
    ) -> None:
        self._node, self._parameters, self._config, self._on_close = node, parameters, config, on_close
        # Loaded now, so that a bad file stops the node and not a trip.
        self._policy = load_policy(config.ask) if config.questions else None
        self._wait_duration_s, self._check_time_s = 0.0, time.monotonic()
        self._publisher = node.add_publisher(topics.QUESTION)
        self._published_question: Question | None = None  # Until it is answered or withdrawn.
        # Whether the next reply may be meant for an earlier question, which closed without one.
        self._expects_late_reply = False
        self.set_trip(0, None)
        node.subscribe(topics.ACCEPTED, lambda _: self._manager.clear_advice())
        add_limited_service(node, topics.ADVISE, self._handle_advise)

    def copy_policy(self) -> QuestionPolicy | None:
        """Return the question policy for a new trip. A policy may have state, so trips do not share one."""
        return deepcopy(self._policy)

    def set_trip(self, trip_id: int, manager: QuestionManager | None) -> None:
        """Serve `manager`'s questions from now on. Between trips, `trip_id` is 0 and `manager` is None."""
        self._trip_id, self._manager = trip_id, manager or QuestionManager(self._config, self._policy)
        self._outcomes: dict[int, str] = {}  # How each question ended, by its number.
        self._publish_question()

    def publish_changes(self) -> None:
        """Publish a question that the latest decision opened or withdrew."""
        if (question := self._manager.pending_question) is self._published_question:
            return
        if question:
            self._wait_duration_s, self._check_time_s = 0.0, time.monotonic()
            self._node.get_logger().info(f"Question {question.number}: {question}")
        self._publish_question()

    def check_timeout(self, *, is_paused: bool) -> None:
        """Close the pending question once `answer_timeout` has elapsed."""
        previous_time_s, self._check_time_s = self._check_time_s, time.monotonic()
        self._wait_duration_s += 0 if is_paused else self._check_time_s - previous_time_s
        timeout_s = self._parameters.answer_timeout
        if (question := self._manager.pending_question) and self._wait_duration_s > timeout_s:
            self._manager.close_unanswered()
            self._node.get_logger().info(f"Nobody answered question {question.number}, so I go on alone")
            self._close_question(question, f"ran out after {timeout_s:g} s")

    def _handle_advise(self, request: Advise.Request, _: Any) -> str:
        # Every response says which question is pending, so the sender's next reply is unambiguous.
        may_be_late, self._expects_late_reply = self._expects_late_reply, False
        if not self._trip_id:
            raise InvalidStateError("no question is waiting for an answer: no trip is under way")
        if request.trip not in (0, self._trip_id):
            raise InvalidStateError("that question was about a trip that has ended")
        question = self._manager.pending_question
        if question is None or request.question not in (0, question.number):
            number = request.question or self._manager.asked_count
            subject = f"question {question.number} is" if question else "no question is"
            outcome = f"; question {number} {self._outcomes[number]}" if number in self._outcomes else ""
            raise InvalidStateError(f"{subject} waiting for an answer{outcome}")
        if may_be_late and not request.question:
            cause = "That reply may be meant for an earlier question, which ended unanswered, so I have not used it."
            self._publish_question(retry_prompt=f"{cause} Reply again to answer this one.")
            raise InvalidStateError(f"{cause} Reply again to answer question {question.number}: {question.text}")
        if request.answer and request.place:
            raise InvalidInputError("set either answer or place, not both")
        return self._handle_reply(question, point_from_ros(request.place[0]) if request.place else request.answer)

    def _handle_reply(self, question: Question, reply: str | Point) -> str:
        try:
            response = (
                self._manager.handle_reply(reply) if isinstance(reply, str) else self._manager.handle_click(reply)
            )
        except ReplyParseError as error:
            self._publish_question(retry_prompt=str(error))
            raise
        self._published_question = None
        self._close_question(question, "has been answered")
        return response

    def _close_question(self, question: Question, outcome: str) -> None:
        self._outcomes[question.number] = outcome
        self._publish_question()
        self._on_close()

    def _publish_question(self, retry_prompt: str = "") -> None:
        question = self._manager.pending_question
        if self._published_question and self._published_question is not question:
            self._expects_late_reply = True
        self._published_question = question
        message = conversions.question_to_ros(question)
        message.header, message.trip, message.again = self._node.make_header(), self._trip_id, retry_prompt
        message.left = max(self._config.questions - self._manager.asked_count, 0)
        self._publisher.publish(message)
