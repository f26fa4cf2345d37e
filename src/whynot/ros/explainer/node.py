"""The explainer node: subscribes to decisions, answers why-not queries, and publishes RViz markers.

It runs in its own process, so a query never changes or delays the robot's behavior.
"""

import json
import math
import sys

from geometry_msgs.msg import PointStamped
from numpy.typing import NDArray
from pydantic import Field
from whynot_nav import msg
from whynot_nav.srv import Advise, WhyNot

from whynot.errors import InvalidStateError, WhynotError
from whynot.explaining import templates
from whynot.explaining.explanation import Explanation, why_not_there
from whynot.explaining.history import NoDecisionError, UnknownDecisionError
from whynot.inspection.attribution_target import select_attribution_target
from whynot.mapping.grid import Point
from whynot.planning.decision import Decision
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.decision_subscriber import DecisionSubscriber
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.common.services import RateLimiter, ServiceParameters
from whynot.ros.common.spin import run_node
from whynot.ros.rviz import images, markers
from whynot.sensors import messages
from whynot.warmup import warm_up_planning

_SUBSCRIBER_POLL_PERIOD_S = 0.5
_ERROR_CODES: dict[type[WhynotError], int] = {
    NoDecisionError: WhyNot.Response.NO_DECISION,
    UnknownDecisionError: WhyNot.Response.UNKNOWN_DECISION,
}


class ExplainerParameters(FrameParameters):
    services: ServiceParameters = ServiceParameters()
    kept_decisions: int = Field(
        2000, ge=1, description="History length: the number of a trip's latest decisions that can be queried."
    )
    click_distance: float = Field(
        2.0, gt=0, description="Maximum distance, in meters, from a clicked point to the subgoal that it queries."
    )
    answer_lasts: float = Field(30.0, gt=0, le=86_400, description="Lifetime of an answer's RViz markers, in seconds.")


class ExplainerNode(BaseNode[ExplainerParameters]):
    def __init__(self) -> None:
        super().__init__("whynot_explainer", ExplainerParameters)
        warm_up_planning()
        self._active_trip_id = 0
        self._question = msg.Question()  # Its number is 0 unless the robot is waiting for a reply.
        # When the current question was first published, and when its predecessor was.
        self._question_time_s = self._previous_question_time_s = math.inf
        self._rate_limiter = RateLimiter(self.parameters.services.max_request_rate)
        self._decision_marker_publisher = self.add_publisher(topics.MARKERS)
        self._answer_marker_publisher = self.add_publisher(topics.ANSWER_MARKERS)
        self._question_marker_publisher = self.add_publisher(topics.QUESTION_MARKERS)
        self._answer_publisher = self.add_publisher(topics.ANSWER)
        self._image_publisher = self.add_publisher(topics.ANSWER_PICTURE)
        self._saliency_request_publisher = self.add_publisher(topics.EVIDENCE_REQUEST)
        # The markers are latched, so their lifetime alone would show an old answer to an RViz that starts later.
        self._answer_expiry_timer = self.create_wall_timer(self.parameters.answer_lasts, self._clear_answer_markers)
        self._undrawn_decision: tuple[Decision, msg.Decision] | None = None
        self._marker_timer = self.create_wall_timer(_SUBSCRIBER_POLL_PERIOD_S, self._publish_decision_markers)
        self._publish_prompt_image()
        self.subscribe(topics.TRIP, self._on_trip)
        self._decisions = DecisionSubscriber(self, self.parameters.kept_decisions, self._on_decision)
        self._advise_client = self.add_client(topics.ADVISE)
        self.subscribe(topics.CLICK, self._on_click)
        self.subscribe(topics.QUESTION, self._on_question)
        self.add_service(topics.WHY_NOT, self._handle_why_not)

    def _on_trip(self, message: msg.Trip) -> None:
        if message.id and message.id == self._active_trip_id:
            return
        self._active_trip_id, self._undrawn_decision = message.id, None
        self._decision_marker_publisher.publish(markers.make_clear_markers(self.make_header()))
        self._clear_answer_markers()
        self._publish_prompt_image()

    def _on_decision(self, decision: Decision, message: msg.Decision) -> None:
        if message.trip != self._active_trip_id:
            return
        self._undrawn_decision = decision, message
        self._marker_timer.reset()
        self._publish_decision_markers()
        if decision.exchange and decision.exchange.number >= self._question.number:
            self._publish_image(images.render_reply_image(decision.exchange))

    def _on_question(self, question: msg.Question) -> None:
        previous, self._question = self._question, question
        self._question_marker_publisher.publish(markers.make_question_markers(question, self.make_header()))
        if question.number:
            if (question.trip, question.number) != (previous.trip, previous.number):
                self._previous_question_time_s = self._question_time_s
                self._question_time_s = messages.time_from_ros(question.header.stamp)
            self._clear_answer_markers()
            self._publish_prompt_image()
        elif previous.number and previous.trip != question.trip:
            self._publish_prompt_image()

    async def _handle_why_not(self, request: WhyNot.Request) -> WhyNot.Response:
        if rejection_reason := self._rate_limiter.check_request():
            return WhyNot.Response(error_code=WhyNot.Response.TOO_FAST, error_msg=rejection_reason)
        await self._decisions.wait_for_decision(request.decision)
        decision_id = None if request.decision == request.LATEST else request.decision
        try:
            if request.place:
                explanation = self._explain_position(messages.point_from_ros(request.place[0]), decision_id)
            else:
                explanation = self._decisions.history.why_not(request.subgoal, decision_id)
        except WhynotError as error:
            self.get_logger().warning(f"Cannot answer: {error}")
            error_code = _ERROR_CODES.get(type(error), WhyNot.Response.UNKNOWN_SUBGOAL)
            return WhyNot.Response(error_code=error_code, error_msg=str(error))
        self._publish_explanation(explanation)
        response = conversions.explanation_to_ros(explanation)
        response.evidence = self._request_saliency(explanation) if request.evidence else ""
        return response

    def _on_click(self, click: PointStamped) -> None:
        """Treat a click as the reply to the pending question, or else as a why-not query.

        No other node subscribes to clicks, so that a click always means what the markers show.
        """
        position = conversions.click_from_ros(click, self.parameters.map_frame)
        trip_id, question_number = self._question.trip, self._question.number
        if not question_number:
            self._explain_click(position)
        elif self._previous_question_time_s <= messages.time_from_ros(click.header.stamp) < self._question_time_s:
            raise InvalidStateError(f"the click is stamped before question {question_number} was asked; click again")
        elif self._advise_client.service_is_ready():
            self._advise_client.call_async(Advise.Request(place=[click.point], trip=trip_id, question=question_number))
        else:
            raise InvalidStateError(f"the planner's service '{topics.ADVISE.name}' is unavailable")

    def _explain_click(self, position: Point) -> None:
        try:
            if self._active_trip_id != self._decisions.trip_id:
                raise NoDecisionError("no trip is under way")
            explanation = self._explain_position(position)
            self._publish_explanation(explanation)
            if any(self.count_subscribers(topic.name) for topic in (topics.EVIDENCE_PICTURE, topics.EVIDENCE_MARKERS)):
                self._request_saliency(explanation)
        except WhynotError as error:
            self.get_logger().info(f"Cannot answer the click: {error}")
            self._clear_answer_markers()

    def _explain_position(self, position: Point, decision_id: int | None = None) -> Explanation:
        decision = self._decisions.history.get_decision(decision_id)
        return why_not_there(decision, position, reach=self.parameters.click_distance)

    def _publish_explanation(self, explanation: Explanation) -> None:
        answer = msg.Answer(
            trip=self._decisions.trip_id,
            decision=explanation.decision_id,
            subgoal=explanation.subgoal,
            summary=explanation.summary,
            text=explanation.text,
            acceptable=explanation.acceptable,
        )
        query = templates.format_query(answer.subgoal)
        self.get_logger().info(f"{query} {answer.summary} In decision {answer.decision}: {answer.text}")
        self._answer_publisher.publish(answer)
        self._answer_marker_publisher.publish(
            markers.make_explanation_markers(explanation, self.make_header(), self.parameters.answer_lasts)
        )
        self._publish_image(images.render_explanation_image(explanation))
        self._answer_expiry_timer.reset()

    def _request_saliency(self, explanation: Explanation) -> str:
        """Ask the estimator node, which has the model, to publish the saliency. Return the reply for the user."""
        try:
            target = select_attribution_target(explanation)
        except WhynotError as error:
            return f"{str(error).capitalize()}."
        if not self._saliency_request_publisher.get_subscription_count():
            return "There is no evidence to show, since the estimator is not running."
        self._saliency_request_publisher.publish(
            msg.EvidenceRequest(
                trip=self._decisions.trip_id,
                decision=json.dumps(explanation.decision.to_dict()),
                subgoal=target.subgoal,
                property=target.property,
            )
        )
        topic_names = f"{topics.EVIDENCE.name}, {topics.EVIDENCE_PICTURE.name} and {topics.EVIDENCE_MARKERS.name}"
        return f"The evidence for {target} follows on {topic_names}."

    def _publish_decision_markers(self) -> None:
        """Draw the latest decision once its topic has a subscriber. Markers cost more than the rest of this node."""
        publisher = self._decision_marker_publisher
        if self._undrawn_decision and publisher.get_subscription_count():
            (decision, message), self._undrawn_decision = self._undrawn_decision, None
            publisher.publish(markers.make_decision_markers(decision, message.order, message.header))
        if self._undrawn_decision is None:
            self._marker_timer.cancel()

    def _publish_prompt_image(self) -> None:
        """Show what a click would do: reply to the pending question, or ask why not."""
        is_asking = bool(self._question.number)
        self._publish_image(images.render_question_image(self._question) if is_asking else images.render_help_image())

    def _publish_image(self, image: NDArray) -> None:
        self._image_publisher.publish(conversions.panorama_to_ros(image, self.make_header()))

    def _clear_answer_markers(self) -> None:
        self._answer_marker_publisher.publish(markers.make_clear_markers(self.make_header()))
        self._answer_expiry_timer.cancel()


def main() -> int:
    return run_node(ExplainerNode)


if __name__ == "__main__":
    sys.exit(main())
