"""Accepting an explanation as an intervention on the shipped model."""

import math
import signal
from types import SimpleNamespace

import pytest

pytest.importorskip("whynot_nav")

from support.apartment import GOAL
from support.node_stack import make_click
from whynot_nav.msg import State

from whynot.estimation.loading import load_estimator
from whynot.explaining.explanation import runner_up
from whynot.ros import topics
from whynot.ros.testing.launcher import NODES

PARAMETERS = {"estimator": {"estimator": "default"}, "simulator": {"camera": True}}


def wait_for_next_decision(stack, condition=lambda _: True):
    """Return the next decision whose message meets `condition`."""
    stack.decisions.clear()
    stack.client.wait_until("a decision", lambda: stack.decisions and condition(stack.decisions[-1]))
    return stack.latest_decision


def start_paused_trip(stack):
    """Return a decision between several subgoals, made at the start pose so that it is the same in every run."""
    stack.client.call(topics.PAUSE)
    result_future = stack.start_trip(GOAL)
    wait_for_next_decision(stack, lambda message: len(message.order) > 1)
    stack.assert_robot_stops()
    decision = wait_for_next_decision(stack)
    return SimpleNamespace(
        result_future=result_future,
        decision=decision,
        runner_up_id=runner_up(decision),
        revision=stack.decisions[-1].revision,
    )


def accept_runner_up(stack, trip):
    response = stack.client.call(topics.ACCEPT, subgoal=trip.runner_up_id, decision=trip.decision.id)
    assert response.success, response.message
    return response.intervention


def wait_for_changed_choice(stack, trip):
    wait_for_next_decision(
        stack, lambda message: message.order[0] == trip.runner_up_id and message.revision != trip.revision
    )


def click_runner_up(stack, trip):
    """Return the answer, and a queue that holds its latest markers."""
    answers = stack.client.subscribe(topics.ANSWER)
    marker_arrays = stack.client.subscribe(topics.ANSWER_MARKERS, max_count=1)
    trip_id = stack.decisions[-1].trip
    stack.create_publisher(topics.CLICK).publish(make_click(trip.decision.positions[trip.runner_up_id]))
    stack.client.wait_until("the answer", lambda: answers and answers[-1].trip == trip_id)
    stack.client.wait_until("the answer's markers", lambda: marker_arrays and len(marker_arrays[0].markers) > 1)
    return answers[-1], marker_arrays


def list_interventions(stack):
    return stack.client.call(topics.LIST_INTERVENTIONS).interventions


@pytest.fixture(scope="module")
def stack(open_stack):
    """Shared by the tests in which the robot stays at its start pose."""
    with open_stack() as stack:
        stack.start_nodes(*NODES, **PARAMETERS)
        yield stack


@pytest.fixture
def trip(stack):
    with stack.reset_after_test():
        yield start_paused_trip(stack)
    stack.client.wait_until("the interventions to expire", lambda: not list_interventions(stack))


def test_accept_without_trip_fails(stack):
    response = stack.client.call(topics.ACCEPT, subgoal=0)
    assert not response.success
    assert "no trip" in response.message


def test_click_on_runner_up_publishes_explanation_and_keeps_choice(stack, trip):
    answer, marker_arrays = click_runner_up(stack, trip)
    assert answer.text.startswith(f"I would have preferred Subgoal {trip.runner_up_id}")
    assert answer.acceptable and answer.summary.startswith("That ")
    assert {"summary", "actual", "counterfactual", "changes"} <= {marker.ns for marker in marker_arrays[0].markers}
    assert wait_for_next_decision(stack).order[0] == trip.decision.order[0]


def test_accept_after_click_changes_choice_until_undo(stack, trip):
    click_runner_up(stack, trip)
    assert stack.client.call(topics.ACCEPT, subgoal=trip.runner_up_id).success
    wait_for_changed_choice(stack, trip)
    assert stack.client.call(topics.UNDO).success
    wait_for_next_decision(stack, lambda message: message.revision == trip.revision)
    assert not stack.client.call(topics.UNDO).success


def test_save_model_relative_path_fails(stack):
    response = stack.client.call(topics.SAVE_MODEL, path="corrected.safetensors")
    assert not response.success
    assert "absolute" in response.message


def test_save_model_after_accept_writes_corrections_to_new_file_only(stack, trip, tmp_path):
    accept_runner_up(stack, trip)
    model_path = tmp_path / "corrected.safetensors"
    assert [stack.client.call(topics.SAVE_MODEL, path=str(model_path)).success for _ in range(2)] == [True, False]
    assert load_estimator(model_path).corrections


def test_intervention_after_estimator_restart_lasts_until_trip_ends(open_stack):
    with open_stack() as stack:
        client = stack.client
        stack.start_nodes(*NODES, **PARAMETERS)
        trip = start_paused_trip(stack)
        _, marker_arrays = click_runner_up(stack, trip)
        intervention = accept_runner_up(stack, trip)

        stack.launcher.stop("estimator", stop_signal=signal.SIGKILL)
        stack.start_nodes("estimator", **PARAMETERS)
        wait_for_changed_choice(stack, trip)
        assert stack.call_restarted_service(topics.LIST_INTERVENTIONS).interventions == [intervention]

        target = trip.decision.positions[trip.runner_up_id]
        start_distance_m = math.dist(stack.position, target)
        client.call(topics.RESUME)
        client.wait_until("motion to the subgoal", lambda: math.dist(stack.position, target) < start_distance_m - 0.3)
        stack.assert_trip_ends(trip.result_future, State.SUCCEEDED)

        client.wait_until("the intervention to expire", lambda: not list_interventions(stack))
        client.wait_until("the markers to be deleted", lambda: len(marker_arrays[0].markers) == 1)
        assert client.call(topics.KEEP).success
        assert [intervention.kept for intervention in list_interventions(stack)] == [True]
