"""The estimator node's services: accept an explanation as an intervention, and keep, undo, list or save those."""

from typing import Any

from whynot_nav import msg
from whynot_nav.srv import Accept, Amend, ListInterventions, SaveModel

from whynot.errors import InvalidInputError, InvalidStateError
from whynot.intervention.manager import FRONTIER_HISTORY_LENGTH, InterventionManager
from whynot.io import expand_user
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.decision_subscriber import DecisionSubscriber
from whynot.ros.common.services import add_limited_service


class InterventionServices:
    def __init__(self, node: BaseNode, manager: InterventionManager) -> None:
        self._manager = manager
        # A request may name any recent decision, and the explainer, which has the longer history, may not be running.
        self._decisions = DecisionSubscriber(node, FRONTIER_HISTORY_LENGTH)
        self._latest_answers: dict[int, msg.Answer] = {}  # By subgoal id.
        self._trip = msg.Trip()
        self._accepted_publisher = node.add_publisher(topics.ACCEPTED)
        node.subscribe(topics.TRIP, self.update_trip)
        node.subscribe(topics.ANSWER, self._on_answer)
        add_limited_service(node, topics.ACCEPT, self._handle_accept)
        add_limited_service(node, topics.KEEP, self._handle_keep)
        add_limited_service(node, topics.UNDO, self._handle_undo)
        add_limited_service(node, topics.SAVE_MODEL, self._handle_save_model)
        node.add_service(topics.LIST_INTERVENTIONS, self._handle_list)

    def update_trip(self, trip: msg.Trip) -> None:
        """Switch to `trip`. One that directly replaces a trip to the same goal, as after a restart, continues it."""
        if trip.id != self._trip.id:
            is_continuation = bool(trip.id and self._trip.id) and trip.goal == self._trip.goal
            self._trip = trip
            self._manager.begin_trip(trip.id, is_continuation=is_continuation)

    def _on_answer(self, answer: msg.Answer) -> None:
        self._latest_answers[answer.subgoal] = answer

    async def _handle_accept(self, request: Accept.Request, response: Accept.Response) -> str:
        decision_id = request.decision
        if decision_id == Accept.Request.LAST_ASKED:
            answer = self._latest_answers.get(request.subgoal)
            decision_id = answer.decision if answer and answer.trip == self._trip.id else None
        if decision_id is not None:
            await self._decisions.wait_for_decision(decision_id)
        if not self._trip.id or self._decisions.trip_id != self._trip.id:
            raise InvalidStateError("no trip is under way, or nothing has been decided on it yet")
        history = self._decisions.history
        explanation = history.why_not(request.subgoal, decision_id)
        intervention = self._manager.accept(explanation, history.get_decision(), keep=request.keep)
        response.intervention = conversions.intervention_to_ros(intervention)
        self._accepted_publisher.publish(response.intervention)
        return f"Intervention {intervention.id}: {intervention.text}"

    def _handle_keep(self, request: Amend.Request, _: Any) -> str:
        return f"Intervention {self._manager.keep(_get_intervention_id(request)).id} is kept."

    def _handle_undo(self, request: Amend.Request, _: Any) -> str:
        return f"Intervention {self._manager.undo(_get_intervention_id(request)).id} is undone."

    def _handle_save_model(self, request: SaveModel.Request, _: Any) -> str:
        if not request.path.startswith(("/", "~/")):  # The node's working directory is not the caller's.
            raise InvalidInputError(f"path must be absolute or start with '~/', got {request.path!r:.200}")
        self._manager.save_model(request.path)
        return f"Saved {expand_user(request.path)}; give it as the parameter 'estimator'."

    def _handle_list(self, _: Any) -> ListInterventions.Response:
        return ListInterventions.Response(interventions=list(map(conversions.intervention_to_ros, self._manager)))


def _get_intervention_id(request: Amend.Request) -> int | None:
    """Return the requested id, or None for the latest intervention."""
    return None if request.intervention == Amend.Request.LATEST else request.intervention
