"""Two complete trips with the camera: one with the shipped model, and one with a user's estimator and the recorder."""

import json
import math
from pathlib import Path
from types import SimpleNamespace

import pytest

pytest.importorskip("whynot_nav")

from rcl_interfaces.srv import DescribeParameters
from support.apartment import GOAL
from support.node_stack import read_recorded_decisions
from visualization_msgs.msg import Marker
from whynot_nav.msg import State
from whynot_nav.srv import WhyNot

from whynot import Decision, Recording, Settings
from whynot.data.dataset import SubgoalDataset
from whynot.data.hindsight_labeling import label_recordings
from whynot.explaining.explanation import runner_up
from whynot.parallel import TaskRunner
from whynot.ros import conversions, topics
from whynot.ros.testing.launcher import NODES

P_SUCCESS_WITH_VIEW = 0.4375
P_SUCCESS_WITHOUT_VIEW = 0.125
CUSTOM_ESTIMATOR_SOURCE = f"""
class Constant:
    revision = "constant-1"

    def estimate(self, observation, subgoals):
        return [
            ({P_SUCCESS_WITH_VIEW} if subgoal.id in observation.views else {P_SUCCESS_WITHOUT_VIEW}, 50.0, 3.0)
            for subgoal in subgoals
        ]
"""


def has_marker(marker_arrays, namespace):
    return any(marker.ns == namespace for array in marker_arrays for marker in array.markers)


def query_until_counterfactual(stack):
    """Call why_not on each decision's runner-up. Return the first decision, subgoal id and response with changes."""
    index = 0
    while True:
        stack.client.wait_until("a decision", lambda index=index: len(stack.decisions) > index)
        message = stack.decisions[index]
        subgoal_id = runner_up(conversions.decision_from_ros(message))
        if subgoal_id is not None and (response := stack.client.why_not(subgoal_id, message.id)).changes:
            return message, subgoal_id, response
        index += 1


@pytest.fixture(scope="module")
def default_trip(open_stack):
    """A finished trip with the shipped model, whose nodes are still running. They are not forked, as in production."""
    with open_stack(fork=False) as stack:
        client = stack.client
        stack.start_nodes(*NODES, estimator={"estimator": "default"}, simulator={"camera": True})
        trip = SimpleNamespace(
            stack=stack,
            feedback=[],
            marker_arrays=client.subscribe(topics.MARKERS),
            answer_marker_arrays=client.subscribe(topics.ANSWER_MARKERS),
            plans=client.subscribe(topics.PLAN),
            initial_state=stack.wait_for_state(State.IDLE),
            response_before_goal=client.why_not(0),
        )
        trip.result_future = stack.start_trip(GOAL, on_feedback=lambda message: trip.feedback.append(message.feedback))
        stack.wait_for_motion()
        trip.queried_decision, trip.queried_id, trip.response = query_until_counterfactual(stack)
        trip.unknown_subgoal_response = client.why_not(12345, trip.queried_decision.id)
        trip.unknown_decision_response = client.why_not(trip.queried_id, 12345)
        with stack.freeze_clock():
            client.wait_until("the answer's markers", lambda: has_marker(trip.answer_marker_arrays, "counterfactual"))
        stack.assert_trip_ends(trip.result_future, State.SUCCEEDED)
        yield trip


def test_trip_with_shipped_model_stops_at_goal_without_collision(default_trip):
    default_trip.stack.assert_robot_stops()
    assert math.dist(default_trip.stack.position, GOAL) <= 0.3
    default_trip.stack.assert_no_collision()


def test_state_topic_during_trip_goes_from_idle_to_succeeded(default_trip):
    stack = default_trip.stack
    assert default_trip.initial_state.trip == 0
    trip_states = [message for message in stack.states if message.state != State.IDLE]
    assert {message.trip for message in trip_states} == {stack.decisions[-1].trip}
    assert (trip_states[0].state, trip_states[-1].state) == (State.PLANNING, State.SUCCEEDED)
    assert stack.has_reported_state(State.EXPLORING) and stack.has_reported_state(State.APPROACHING)


def test_state_topic_while_driving_gives_target_and_subgoal(default_trip):
    for message in default_trip.stack.states:
        assert bool(message.target) == (message.state in (State.EXPLORING, State.APPROACHING, State.RECOVERING))
        assert (message.subgoal != State.NO_SUBGOAL) == (message.state == State.EXPLORING)


def test_feedback_during_trip_counts_down_distance(default_trip):
    assert default_trip.feedback[0].distance_remaining > 10
    assert default_trip.feedback[-1].distance_remaining < 1


def test_markers_and_plan_after_trip_are_cleared(default_trip):
    client, marker_arrays, plans = default_trip.stack.client, default_trip.marker_arrays, default_trip.plans
    assert has_marker(marker_arrays, "numbers")
    assert any(plan.poses for plan in plans)
    client.wait_until(
        "no markers", lambda: [marker.action for marker in marker_arrays[-1].markers] == [Marker.DELETEALL]
    )
    client.wait_until("an empty plan", lambda: not plans[-1].poses)


def test_why_not_runner_up_describes_queried_decision(default_trip):
    response, decision = default_trip.response, default_trip.queried_decision
    assert response.text.startswith(f"I would have preferred Subgoal {default_trip.queried_id}")
    assert (response.error_code, response.decision, response.order) == (0, decision.id, decision.order)


def test_why_not_changes_applied_to_decision_select_runner_up(default_trip):
    response, decision = default_trip.response, default_trip.queried_decision
    fields = json.loads(decision.json)
    subgoals_by_id = {subgoal["id"]: subgoal for subgoal in fields["subgoals"]}
    for change in response.changes:
        subgoals_by_id[change.subgoal][change.property] = change.after
    assert Decision.from_dict(fields).order == list(response.counterfactual_order)
    assert response.counterfactual_order[0] == default_trip.queried_id != decision.order[0]


def test_why_not_invalid_query_returns_error_code(default_trip):
    assert default_trip.response_before_goal.error_code == WhyNot.Response.NO_DECISION
    assert default_trip.unknown_subgoal_response.error_code == WhyNot.Response.UNKNOWN_SUBGOAL
    assert default_trip.unknown_decision_response.error_code == WhyNot.Response.UNKNOWN_DECISION


def test_describe_parameters_returns_model_description(default_trip):
    client = default_trip.stack.client
    service_client = client.node.create_client(DescribeParameters, "whynot_planner/describe_parameters")
    client.wait_until("the parameter service", service_client.service_is_ready)
    future = service_client.call_async(DescribeParameters.Request(names=["robot_radius"]))
    (descriptor,) = client.wait_for_result("the description", future).descriptors
    assert descriptor.description == Settings.model_fields["robot_radius"].description


def test_nodes_do_not_load_torch(default_trip):
    processes = default_trip.stack.launcher.running.items()
    torch_nodes = [node for node, process in processes if "libtorch" in Path(f"/proc/{process.pid}/maps").read_text()]
    assert torch_nodes == []


@pytest.fixture(scope="module")
def custom_trip(open_stack):
    """The decision messages and the recording of a trip with an estimator from outside the package."""
    with open_stack() as stack, pytest.MonkeyPatch.context() as monkeypatch:
        (stack.output_directory / "custom_estimator.py").write_text(CUSTOM_ESTIMATOR_SOURCE)
        monkeypatch.syspath_prepend(stack.output_directory)  # A forked node inherits sys.path.
        recording_directory = stack.output_directory / "trips"
        stack.start_nodes(
            *NODES,
            "recorder",
            simulator={"camera": True},
            estimator={"estimator": "custom_estimator:Constant"},
            recorder={"record_to": str(recording_directory), "pictures": True},
        )
        stack.assert_trip_ends(stack.start_trip(GOAL), State.SUCCEEDED)
        with stack.freeze_clock():  # No node waits for the recorder, so it may lag or skip decisions.
            stack.client.wait_until(
                "the recording",
                lambda: any(decision.arrival for decision in read_recorded_decisions(recording_directory)),
            )
    (recording,) = map(Recording, recording_directory.iterdir())
    return SimpleNamespace(messages=stack.decisions, recording=recording)


def test_decisions_with_custom_estimator_carry_its_revision(custom_trip):
    assert {message.revision for message in custom_trip.messages} == {"constant-1"}


def test_custom_estimator_during_trip_receives_views(custom_trip):
    decisions = map(conversions.decision_from_ros, custom_trip.messages)
    p_success_values = {subgoal.p_success for decision in decisions for subgoal in decision.subgoals}
    assert p_success_values - {P_SUCCESS_WITHOUT_VIEW} == {P_SUCCESS_WITH_VIEW}


def test_recording_with_pictures_matches_published_decisions(custom_trip):
    published = {message.id: conversions.decision_from_ros(message) for message in custom_trip.messages}
    recorded = [frame.decision for frame in custom_trip.recording if frame.view and frame.decision.id in published]
    assert recorded
    assert recorded == [published[decision.id] for decision in recorded]


def test_label_recordings_on_node_recording_finds_successful_subgoal(custom_trip, tmp_path):
    list(label_recordings([custom_trip.recording.path], None, tmp_path / "data", TaskRunner(jobs=1)))
    assert (SubgoalDataset([tmp_path / "data"])[0].labels.success == 1).any()
