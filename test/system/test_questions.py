"""The robot's questions to a person, and the replies."""

import math
import signal

import pytest

pytest.importorskip("whynot_nav")

from support.apartment import GOAL, START
from support.node_stack import DRIVING_NODES, make_click, read_recorded_decisions
from whynot_nav.msg import State

from whynot.explaining.explanation import runner_up
from whynot.ros import conversions, topics
from whynot.ros.testing.launcher import NODES
from whynot.sensors.messages import point_from_ros

PLANNER = {"questions": 1, "ask": "first", "answer_timeout": 86_400}


class QuestionClient:
    """Receives a stack's questions, and replies to them."""

    def __init__(self, stack):
        self._stack, self._client = stack, stack.client
        self._messages = stack.client.subscribe(topics.QUESTION, max_count=1)

    @property
    def latest(self):
        return self._messages[0]

    def start_trip(self):
        """Send the goal, and return the trip's first question."""
        previous_trip_id = self._client.wait_until("the latched question", lambda: self._messages)[0].trip
        self._client.send_goal(GOAL)
        return self.wait_for_question(previous_trip_id)

    def wait_for_question(self, previous_trip_id):
        self._client.wait_until("a question", lambda: self.latest.number and self.latest.trip != previous_trip_id)
        return self.latest

    def wait_until_cleared(self):
        self._client.wait_until("the question to be cleared", lambda: self._messages and not self.latest.number)

    def reply(self, answer="", **fields):
        return self._client.call(topics.ADVISE, answer=answer, **fields)

    def assert_reply_is_rejected(self, expected_text, answer="", **fields):
        response = self.reply(answer, **fields)
        assert not response.success
        assert expected_text in response.message
        return response


def wait_for_decision(stack, trip_id, condition):
    """Return the trip's first decision that meets `condition`."""

    def find_decision():
        messages = (message for message in stack.decisions if message.trip == trip_id)
        return next(filter(condition, map(conversions.decision_from_ros, messages)), None)

    return stack.client.wait_until("the decision", find_decision)


def wait_for_exchange(stack, trip_id):
    """Return the decision that records how the trip's question ended."""
    return wait_for_decision(stack, trip_id, lambda decision: decision.exchange)


def advise_runner_up(stack, questions, question):
    """Pause, reply with the question's second option, and return the response and the resulting decision."""
    stack.client.call(topics.PAUSE)
    response = questions.reply(f"Subgoal {question.options[1].subgoal}, please!", trip=question.trip, question=1)
    assert response.success, response.message
    return response, wait_for_exchange(stack, question.trip)


@pytest.fixture(scope="module")
def stack(open_stack):
    """Shared by the tests in which the robot stays at its start pose."""
    with open_stack() as stack:
        recorder = {"record_to": str(stack.output_directory / "trips")}
        stack.start_nodes(*NODES, "recorder", estimator={"estimator": "default"}, planner=PLANNER, recorder=recorder)
        yield stack


@pytest.fixture(scope="module")
def questions(stack):
    return QuestionClient(stack)


@pytest.fixture
def question(stack, questions):
    """The pending question of a new trip."""
    with stack.reset_after_test():
        yield questions.start_trip()
    questions.reply()  # After an unanswered question, the planner rejects one reply as possibly late.


def test_advise_without_trip_fails(questions):
    questions.assert_reply_is_rejected("no trip", "3")


def test_question_message_gives_count_options_and_value(question):
    assert (question.number, question.left, len(question.options)) == (1, 0, 2)
    assert f"(Subgoal {question.options[1].subgoal})?" in question.text
    assert "save" in question.why


def test_planner_with_pending_question_is_asking_and_stands(stack, question):
    assert stack.wait_for_state(State.ASKING, question.text).trip == question.trip
    assert stack.measure_displacement(3) == 0


def test_advise_unparsable_reply_republishes_question_with_examples(stack, questions, question):
    response = questions.assert_reply_is_rejected('"not 3"', "<b>whichever</b>")
    messages = stack.client.subscribe(topics.QUESTION)  # A late subscriber.
    stack.client.wait_until("the retry prompt", lambda: messages and messages[-1].again == response.message)
    assert messages[-1].number == question.number
    stack.wait_for_state(State.ASKING)


def test_advise_wrong_question_number_fails(questions, question):
    questions.assert_reply_is_rejected("question 1", str(question.options[1].subgoal), question=2)


def test_advise_both_answer_and_place_fails(questions, question):
    option = question.options[1]
    questions.assert_reply_is_rejected("both", str(option.subgoal), place=[option.position])


def test_advise_valid_reply_closes_question(stack, questions, question):
    advise_runner_up(stack, questions, question)
    questions.assert_reply_is_rejected("answered", str(question.options[0].subgoal))
    questions.wait_until_cleared()


def test_advise_valid_reply_raises_p_success_without_switch_cost(stack, questions, question):
    chosen_id, advised_id = (option.subgoal for option in question.options)
    response, decision = advise_runner_up(stack, questions, question)
    assert f"evidence for Subgoal {advised_id}" in response.message
    is_raised = {subgoal.id: subgoal.p_success > subgoal.p_unadvised for subgoal in decision.subgoals}
    assert is_raised[advised_id] and not is_raised[chosen_id]
    assert not any(subgoal.switch_cost for subgoal in decision.subgoals)


def test_advise_valid_reply_is_published_and_recorded(stack, questions, question):
    response, decision = advise_runner_up(stack, questions, question)
    expected_answer = f"Subgoal {question.options[1].subgoal}, please!"
    assert (decision.exchange.answer, decision.exchange.reply) == (expected_answer, response.message)

    def is_recorded():
        decisions = read_recorded_decisions(stack.output_directory / "trips")
        return any(recorded == decision for recorded in decisions)

    with stack.freeze_clock():
        stack.client.wait_until("the recording", is_recorded)


def test_why_not_after_advice_cites_it(stack, questions, question):
    _, decision = advise_runner_up(stack, questions, question)
    assert "you told me" in stack.client.why_not(question.options[1].subgoal, decision.id).text.lower()


def test_accept_after_advice_clears_it(stack, questions, question):
    _, advised = advise_runner_up(stack, questions, question)
    latest = wait_for_decision(stack, question.trip, lambda decision: decision.id > advised.id)
    response = stack.client.call(topics.ACCEPT, subgoal=runner_up(latest), decision=latest.id)
    assert response.success, response.message
    wait_for_decision(
        stack,
        question.trip,
        lambda decision: decision.id > latest.id and not decision.advice and decision.order[0] == runner_up(latest),
    )
    assert stack.client.call(topics.UNDO).success


def test_question_markers_while_pending_label_options(stack, questions, question):
    marker_arrays = stack.client.subscribe(topics.QUESTION_MARKERS, max_count=1)

    def has_both_options():
        return marker_arrays and [marker.ns for marker in marker_arrays[0].markers].count("options") == 2

    stack.client.wait_until("the options' markers", has_both_options)
    expected_label = f"{question.options[1].words}?".replace(" ", "-")
    assert expected_label in [marker.text.replace("\n", "-") for marker in marker_arrays[0].markers]
    advise_runner_up(stack, questions, question)
    stack.client.wait_until("the markers to be deleted", lambda: len(marker_arrays[0].markers) == 1)


def test_click_with_pending_question_replies_and_afterward_asks_why_not(stack, questions, question):
    client, click_publisher = stack.client, stack.create_publisher(topics.CLICK)
    answers, option = client.subscribe(topics.ANSWER, max_count=1), question.options[1]
    click = make_click(point_from_ros(option.position))
    client.call(topics.PAUSE)
    marker_arrays = client.subscribe(topics.QUESTION_MARKERS, max_count=1)
    client.wait_until("the explainer to have the question", lambda: marker_arrays and marker_arrays[0].markers[1:])

    def has_answer():
        return answers and answers[0].trip == question.trip

    stack.publish_and_wait_for_ack(click_publisher, make_click((90.0, 0.0)))
    client.wait_until("the retry prompt", lambda: "No subgoal" in questions.latest.again)
    click_publisher.publish(click)
    assert wait_for_exchange(stack, question.trip).exchange.answer == f"Subgoal {option.subgoal}"
    client.wait_until("the markers to be deleted", lambda: len(marker_arrays[0].markers) == 1)
    assert not has_answer()
    client.wait_until("an explanation", lambda: click_publisher.publish(click) or has_answer())


def test_advise_for_preempted_trip_fails(questions, question):
    assert questions.start_trip().number == 1
    questions.assert_reply_is_rejected("ended", str(question.options[1].subgoal), trip=question.trip, question=1)


@pytest.mark.usefixtures("question")
def test_cancel_with_pending_question_clears_it(stack, questions):
    stack.client.call(topics.CANCEL)
    questions.wait_until_cleared()
    stack.wait_for_state(State.CANCELED)


def test_advise_subgoal_in_new_zone_does_not_select_it(stack, questions, question):
    option = question.options[1]
    stack.client.call(topics.PAUSE)
    assert stack.client.call(topics.NEVER_GO, name="lab", subgoal=option.subgoal, radius=0.3).success
    wait_for_decision(stack, question.trip, lambda decision: decision.off_limits)
    assert questions.reply(place=[option.position], question=question.number).success  # It predates the zone.
    decision = wait_for_exchange(stack, question.trip)
    assert math.dist(decision.target, point_from_ros(option.position)) > 0.3
    assert option.subgoal not in decision.order
    stack.client.call(topics.LIFT, name="lab")


def test_planner_after_restart_keeps_question_count_and_follows_direct_advice(open_stack):
    with open_stack() as stack:
        client, questions = stack.client, QuestionClient(stack)
        stack.start_nodes(*DRIVING_NODES, planner=PLANNER)
        first_question, subgoals_messages = questions.start_trip(), client.subscribe(topics.SUBGOALS, max_count=1)
        client.wait_until(
            "the mapper to have the count", lambda: subgoals_messages and subgoals_messages[0].trip.questions_asked
        )
        stack.launcher.stop("planner", stop_signal=signal.SIGKILL)
        planner = PLANNER | {"questions": 2, "advice": "direct", "resume_after_restart": True}
        stack.start_nodes("planner", planner=planner)
        stack.call_restarted_service(topics.LIST_ZONES)
        question = questions.wait_for_question(first_question.trip)
        assert (question.number, question.left) == (2, 0)

        option = question.options[1]
        assert f"head for Subgoal {option.subgoal}" in questions.reply("the second").message
        assert wait_for_exchange(stack, question.trip).order == [option.subgoal]
        target = point_from_ros(option.position)
        start_distance_m = math.dist(START, target)
        client.wait_until("motion to the subgoal", lambda: math.dist(stack.position, target) < start_distance_m - 0.5)


def test_trip_with_unanswered_question_succeeds_without_asking_again(open_stack):
    with open_stack() as stack:
        questions = QuestionClient(stack)
        stack.start_nodes(*DRIVING_NODES, planner=PLANNER | {"answer_timeout": 0.3})
        stack.assert_trip_ends(stack.start_trip(GOAL), State.SUCCEEDED)
        assert stack.has_reported_state(State.ASKING, "question 1")
        assert not stack.has_reported_state(State.ASKING, "question 2")
        exchange = wait_for_exchange(stack, stack.decisions[-1].trip).exchange
        assert (exchange.number, exchange.answer) == (1, None)
        questions.wait_until_cleared()
