"""Computes the saliency ("evidence") of an estimate on a worker thread, so that estimation is not delayed."""

import json
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy, deepcopy
from typing import NamedTuple

from numpy.typing import NDArray
from std_msgs.msg import Header, String
from visualization_msgs.msg import MarkerArray
from whynot_nav import msg

from whynot.errors import EstimatorError, InvalidMessageError, WhynotError
from whynot.estimation.corrections import Correctable
from whynot.estimation.inference import select_subgoals_to_estimate
from whynot.estimation.protocol import Estimator, Observation, View
from whynot.explaining.history import UnknownDecisionError
from whynot.inspection.attribution_target import AttributionTarget
from whynot.inspection.saliency.scoring import evidence
from whynot.inspection.scene import Scene
from whynot.planning.decision import Decision
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.rviz import images, markers

_INPUT_CACHE_SIZE = 120  # Each entry holds a compressed map, and at most one new panorama of 0.2 MB.
_POLL_PERIOD_S = 0.05
_RESULT_LIFETIME_S = 30.0


class _EstimatorInput(NamedTuple):
    subgoals_message: msg.Subgoals
    views: Mapping[int, View]
    estimator: Estimator


class _SaliencyResult(NamedTuple):
    text: str
    image: NDArray
    markers: MarkerArray


class SaliencyWorker:
    """Serves saliency requests. One request runs at a time, and only the latest is kept waiting."""

    def __init__(self, node: BaseNode) -> None:
        self._node = node
        self._input_cache: deque[_EstimatorInput] = deque(maxlen=_INPUT_CACHE_SIZE)
        self._executor = ThreadPoolExecutor(1)
        self._futures: deque[Future[_SaliencyResult]] = deque()
        self._text_publisher = node.add_publisher(topics.EVIDENCE)
        self._image_publisher = node.add_publisher(topics.EVIDENCE_PICTURE)
        self._marker_publisher = node.add_publisher(topics.EVIDENCE_MARKERS)
        self._poll_timer = node.create_wall_timer(_POLL_PERIOD_S, self._publish_finished_results)
        self._poll_timer.cancel()
        self._expiry_timer = node.create_wall_timer(_RESULT_LIFETIME_S, self._clear_display)
        self._clear_display()
        node.subscribe(topics.EVIDENCE_REQUEST, self._on_request)

    def cache_input(self, subgoals_message: msg.Subgoals, views: Mapping[int, View], estimator: Estimator) -> None:
        """Store the input of one estimation for later requests. A new trip discards the previous trip's."""
        if self._input_cache and self._input_cache[-1].subgoals_message.trip.id != subgoals_message.trip.id:
            self._input_cache.clear()
            self._futures.clear()
            self._clear_display()
        self._input_cache.append(_EstimatorInput(subgoals_message, views, estimator))

    def _on_request(self, request: msg.EvidenceRequest) -> None:
        if self._futures and self._futures[-1].cancel():
            self._futures.pop()
        decision = _parse_decision(request.decision)
        target = AttributionTarget(request.subgoal, request.property)
        header = self._node.make_header()
        try:
            estimator_input = self._find_input(decision, request.trip)
            estimator_input = estimator_input._replace(estimator=_copy_estimator(estimator_input.estimator))
        except WhynotError as error:
            self._publish_result(_make_error_result(error, header))
        else:
            self._futures.append(self._executor.submit(_compute_saliency, decision, target, estimator_input, header))
            self._poll_timer.reset()

    def _find_input(self, decision: Decision, trip_id: int) -> _EstimatorInput:
        """Return the latest cached input with the decision's pose and subgoals."""
        candidates = {(subgoal.id, subgoal.position) for subgoal in decision.subgoals}
        for estimator_input in reversed(self._input_cache):
            message = estimator_input.subgoals_message
            if (message.trip.id, tuple(message.pose)) == (trip_id, decision.pose) and candidates <= {
                (subgoal.id, (subgoal.position.x, subgoal.position.y)) for subgoal in message.subgoals
            }:
                return estimator_input
        raise UnknownDecisionError(
            f"decision {decision.id} is not among the estimator's last {_INPUT_CACHE_SIZE}; ask a recording about it"
        )

    def _publish_finished_results(self) -> None:
        while self._futures and self._futures[0].done():
            self._publish_result(self._futures.popleft().result())
        if not self._futures:
            self._poll_timer.cancel()

    def _publish_result(self, result: _SaliencyResult) -> None:
        self._node.get_logger().info(result.text)
        self._publish_display(result.image, result.markers)
        self._text_publisher.publish(String(data=result.text))
        self._expiry_timer.reset()

    def _clear_display(self) -> None:
        """Overwrite the latched topics, so that an image that may show bystanders does not stay on them."""
        placeholder = images.render_text_image("Evidence", "It follows a click, or a request with evidence: true.")
        self._publish_display(placeholder, markers.make_clear_markers(self._node.make_header()))
        self._expiry_timer.cancel()

    def _publish_display(self, image: NDArray, marker_array: MarkerArray) -> None:
        self._image_publisher.publish(conversions.panorama_to_ros(image, self._node.make_header()))
        self._marker_publisher.publish(marker_array)


def _parse_decision(text: str) -> Decision:
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidMessageError(f"the field 'decision' is not valid JSON: {error}") from error
    try:
        return Decision.from_dict(data)
    except WhynotError as error:
        raise InvalidMessageError(f"the field 'decision' is invalid: {error}") from error


def _copy_estimator(estimator: Estimator) -> Estimator:
    """Copy the estimator for the worker thread: deeply for a custom one, which may have state.

    The built-in estimators' weights are immutable, so their copies share them.
    """
    try:
        return copy(estimator) if isinstance(estimator, Correctable) else deepcopy(estimator)
    except Exception as error:
        raise EstimatorError(f"the estimator cannot be copied ({error}); ask a recording") from error


def _compute_saliency(
    decision: Decision, target: AttributionTarget, estimator_input: _EstimatorInput, header: Header
) -> _SaliencyResult:
    try:
        subgoals_message, views, estimator = estimator_input
        planning_map, subgoals = conversions.subgoals_from_ros(subgoals_message)
        scene = Scene(decision, Observation(planning_map, views), select_subgoals_to_estimate(subgoals), estimator)
        attribution = evidence(scene, target, use_gradients=False)  # torch would double the nodes' memory.
        return _SaliencyResult(
            f"In decision {decision.id}: {attribution.text}",
            images.render_saliency_image(attribution),
            markers.make_saliency_markers(attribution, header, _RESULT_LIFETIME_S),
        )
    except Exception as error:  # A query must never crash a node that navigation depends on.
        return _make_error_result(error, header)


def _make_error_result(cause: object, header: Header) -> _SaliencyResult:
    text = f"No evidence can be shown: {cause}"
    return _SaliencyResult(text, images.render_text_image("Evidence", text), markers.make_clear_markers(header))
