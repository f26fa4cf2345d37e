import pytest

pytest.importorskip("whynot_nav")

from whynot_nav import msg

from whynot import Decision
from whynot.ros import conversions, topics
from whynot.ros.common import decision_subscriber
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters

TRIP = msg.Trip(id=7)


class SubscriberHarness:
    """A DecisionSubscriber that has received the trip and its decision 0."""

    def __init__(self, ros_graph):
        self._graph, self._decision_ids = ros_graph, []
        node = ros_graph.add_node(BaseNode("subscriber", FrameParameters))
        self._subscriber = decision_subscriber.DecisionSubscriber(
            node, history_length=5, on_decision=lambda decision, _: self._decision_ids.append(decision.id)
        )
        self._publisher = node.add_publisher(topics.DECISION)
        trips = ros_graph.subscribe(topics.TRIP)
        node.add_publisher(topics.TRIP).publish(TRIP)
        ros_graph.wait_until("the trip", lambda: trips)
        self.publish_decision(0)

    def publish_decision(self, decision_id):
        decision = Decision(id=decision_id, subgoals=(), between=())
        self._publisher.publish(conversions.decision_to_ros(decision, msg.Estimates(judged=msg.Subgoals(trip=TRIP))))
        self._graph.wait_until("the decision", lambda: decision_id in self._decision_ids)

    def start_wait(self, decision_id):
        return self._graph.executor.create_task(self._subscriber.wait_for_decision, decision_id)


@pytest.fixture
def harness(ros_graph, monkeypatch):
    monkeypatch.setattr(decision_subscriber, "MAX_DECISION_WAIT_S", 1e6)
    return SubscriberHarness(ros_graph)


def test_wait_for_decision_in_transit_waits_for_arrival(ros_graph, harness):
    task = harness.start_wait(2)
    harness.publish_decision(1)
    assert not task.done()
    harness.publish_decision(2)
    ros_graph.wait_for_result("the end of the wait", task)


def test_wait_for_decision_past_or_distant_id_returns_at_once(ros_graph, harness):
    for decision_id in (-1, 0, 12345):
        ros_graph.wait_for_result("the end of the wait", harness.start_wait(decision_id))


def test_wait_for_decision_never_published_times_out(ros_graph, harness, monkeypatch):
    monkeypatch.setattr(decision_subscriber, "MAX_DECISION_WAIT_S", 0)
    ros_graph.wait_for_result("the timeout", harness.start_wait(1))
