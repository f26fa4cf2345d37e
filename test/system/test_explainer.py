"""The explainer node's decision history, with decisions that the test publishes."""

import json

import pytest

pytest.importorskip("whynot_nav")

from whynot_nav import msg
from whynot_nav.srv import WhyNot

from whynot.ros import topics


class DecisionPublisher:
    def __init__(self, stack):
        self._client = stack.client
        self._publisher = stack.create_publisher(topics.DECISION)
        self._trip_id = 0

    def start_trip(self):
        self._trip_id += 1

    def publish(self, decision_id, subgoal_ids):
        """Publish a decision, and wait until the explainer has it."""
        estimate = {"p_success": 0.5, "success_cost": 10, "exploration_cost": 5}
        subgoals = [
            {"id": subgoal_id, "robot_distance": 1 + index, **estimate} for index, subgoal_id in enumerate(subgoal_ids)
        ]
        decision = {"id": decision_id, "subgoals": subgoals, "between": [[0, 4], [4, 0]]}
        self.publish_json(json.dumps(decision), decision_id)
        self._client.wait_until(
            "the explainer to receive the decision",
            lambda: not self._client.why_not(subgoal_ids[-1], decision_id).error_code,
        )

    def publish_json(self, text, decision_id=0):
        self._publisher.publish(msg.Decision(trip=self._trip_id, id=decision_id, json=text))


@pytest.fixture(scope="module")
def stack(open_stack):
    with open_stack() as stack:
        stack.start_nodes("explainer", explainer={"kept_decisions": 2})
        yield stack


@pytest.fixture(scope="module")
def shared_publisher(stack):
    return DecisionPublisher(stack)


@pytest.fixture
def publisher(shared_publisher):
    """Starts a trip with two decisions. Subgoal 1 is in both, and Subgoal 2 only in the first."""
    shared_publisher.start_trip()
    shared_publisher.publish(0, [1, 2])
    shared_publisher.publish(1, [1, 3])
    return shared_publisher


@pytest.mark.usefixtures("publisher")
@pytest.mark.parametrize(("subgoal_id", "expected_decision_id", "expected_vanished"), [(1, 1, False), (2, 0, True)])
def test_why_not_by_default_uses_latest_decision_with_subgoal(
    stack, subgoal_id, expected_decision_id, expected_vanished
):
    response = stack.client.why_not(subgoal_id)
    assert (response.error_code, response.decision, response.vanished) == (0, expected_decision_id, expected_vanished)


@pytest.mark.usefixtures("publisher")
def test_why_not_subgoal_absent_from_decision_returns_unknown_subgoal(stack):
    assert stack.client.why_not(2, 1).error_code == WhyNot.Response.UNKNOWN_SUBGOAL


def test_why_not_decision_beyond_kept_decisions_returns_unknown_decision(stack, publisher):
    publisher.publish(2, [1, 4])
    response = stack.client.why_not(1, 0)
    assert response.error_code == WhyNot.Response.UNKNOWN_DECISION
    assert "1 to 2" in response.error_msg


def test_why_not_subgoal_of_previous_trip_returns_unknown_subgoal(stack, publisher):
    publisher.start_trip()
    publisher.publish(0, [5, 6])
    assert stack.client.why_not(3).error_code == WhyNot.Response.UNKNOWN_SUBGOAL


def test_explainer_malformed_decision_is_dropped(stack, publisher):
    publisher.publish_json("not a decision")
    stack.wait_for_log("explainer", f"'{topics.DECISION.name}'")
    assert stack.client.why_not(1).decision == 1
    publisher.publish(2, [1, 4])
