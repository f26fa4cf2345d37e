import json
import threading

import numpy as np
import pytest

pytest.importorskip("whynot_nav")

from support.maps import CORRIDOR, grid_from_ascii
from whynot_nav import msg

from whynot import Estimate, Navigator, Settings
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.estimator.saliency import SaliencyWorker

GRID = grid_from_ascii(CORRIDOR, origin=(500.0, -30.0, 1.2))
POSE = (*GRID.cell_to_world((12, 45)), 0.0)
GOAL = GRID.cell_to_world((60, 150))
SALIENT_POINT = GRID.cell_to_world((12, 65))
TRIP_ID = 1

# Module-level, since the worker deep-copies the estimator.
worker_started, worker_may_run = threading.Event(), threading.Event()


class BlockingEstimator:
    """Depends only on whether SALIENT_POINT is free. On the worker thread, it blocks until `worker_may_run` is set."""

    call_count = 0

    def estimate(self, observation, subgoals):
        self.call_count += 1
        if threading.current_thread() is not threading.main_thread():
            worker_started.set()
            assert worker_may_run.wait(120)
        planning_map = observation.terrain
        is_free = planning_map.free[planning_map.grid.world_to_cell(SALIENT_POINT)]
        return [Estimate(0.2 + 0.5 * is_free, 20, 5)] * len(subgoals)


class WorkerHarness:
    """A SaliencyWorker that has cached the input of one decision."""

    def __init__(self, ros_graph):
        self.ros_graph = ros_graph
        self.node = ros_graph.add_node(BaseNode("estimator", FrameParameters))
        self.navigator = Navigator(estimator=BlockingEstimator())
        self.decision = self.navigator.decide(GRID, POSE, GOAL)
        self.worker = SaliencyWorker(self.node)
        self.request_publisher = self.node.add_publisher(topics.EVIDENCE_REQUEST)
        self.texts = ros_graph.subscribe(topics.EVIDENCE)
        self.marker_arrays = ros_graph.subscribe(topics.EVIDENCE_MARKERS, max_count=1)
        self.cache_input(TRIP_ID)
        ros_graph.wait_until("the worker", self.request_publisher.get_subscription_count)

    def cache_input(self, trip_id):
        trip = conversions.TripInfo(trip_id, GOAL, Settings())
        message = conversions.subgoals_to_ros(self.navigator.subgoals, trip, GRID, POSE, self.node.make_header())
        self.worker.cache_input(message, {}, self.navigator.estimator)

    def send_request(self, **overrides):
        fields = {"trip": TRIP_ID, "subgoal": self.decision.order[0], "property": "p_success"}
        fields["decision"] = json.dumps(self.decision.to_dict())
        self.request_publisher.publish(msg.EvidenceRequest(**fields | overrides))

    def pop_text(self):
        text = self.ros_graph.wait_until("the saliency text", lambda: self.texts and self.texts[-1].data)
        self.texts.clear()
        return text

    def get_markers(self):
        """Return the displayed markers, without the leading DELETEALL."""
        return self.marker_arrays[-1].markers[1:] if self.marker_arrays else []


@pytest.fixture
def harness(ros_graph):
    worker_started.clear()
    worker_may_run.set()
    yield WorkerHarness(ros_graph)
    worker_may_run.set()


def test_request_publishes_text_computed_on_estimator_copy(harness):
    harness.send_request()
    text = harness.pop_text()
    assert "70%" in text and "20%" in text
    assert harness.navigator.estimator.call_count == 1


def test_request_publishes_marker_at_salient_point(ros_graph, harness):
    harness.send_request()
    (marker,) = ros_graph.wait_until("the markers", harness.get_markers)
    (cell_center,), origin = marker.points, marker.pose.position
    rotation = np.exp(2j * np.arctan2(marker.pose.orientation.z, marker.pose.orientation.w))
    expected_center = complex(SALIENT_POINT[0] - origin.x, SALIENT_POINT[1] - origin.y) / rotation
    offset = expected_center - complex(cell_center.x, cell_center.y)
    assert max(abs(offset.real), abs(offset.imag)) < marker.scale.x / 2


def test_request_for_unknown_trip_is_rejected_while_worker_is_busy(ros_graph, harness):
    worker_may_run.clear()
    harness.send_request()
    ros_graph.wait_until("the worker thread", worker_started.is_set)
    harness.send_request(trip=7)
    assert harness.pop_text().startswith("No evidence")
    worker_may_run.set()
    assert "70%" in harness.pop_text()


def test_request_for_unknown_subgoal_publishes_error(harness):
    harness.send_request(subgoal=99)
    text = harness.pop_text()
    assert text.startswith("No evidence") and "99" in text


@pytest.mark.parametrize("decision", ["not JSON", "[]"])
def test_request_with_malformed_decision_is_dropped(ros_graph, harness, decision):
    harness.send_request(decision=decision)
    ros_graph.wait_until("the warning", lambda: "'decision'" in harness.node.diagnostics.run_checks()[-1].message)


def test_cache_input_for_new_trip_clears_markers(ros_graph, harness):
    harness.send_request()
    ros_graph.wait_until("the markers", harness.get_markers)
    harness.cache_input(TRIP_ID + 1)
    ros_graph.wait_until("the markers to be cleared", lambda: not harness.get_markers())
