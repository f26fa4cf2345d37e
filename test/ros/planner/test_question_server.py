"""Late replies, with the planner's question server and the explainer node in this process."""

import pytest

pytest.importorskip("whynot_nav")

from geometry_msgs.msg import PointStamped
from support.maps import CORRIDOR, grid_from_ascii

from whynot import Navigator
from whynot.assistance.question_manager import QuestionConfig, QuestionManager
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.common.services import ServiceParameters
from whynot.ros.explainer.node import ExplainerNode
from whynot.ros.planner.question_server import QuestionParameters, QuestionServer

GOAL = (15.0, 6.0)


class Parameters(FrameParameters):
    services: ServiceParameters = ServiceParameters()


class QuestionNode(BaseNode):
    def __init__(self):
        super().__init__("question_server", Parameters)
        self._config = QuestionConfig(questions=5, ask="first")
        parameters = QuestionParameters(answer_timeout=1e-9)  # Only `check_timeout` applies it.
        self.server = QuestionServer(self, parameters, self._config, on_close=lambda: None)
        self._navigator, self._x = Navigator(estimator="geometric"), 2.0
        self.start_trip(1)

    def start_trip(self, trip_id):
        self.manager = QuestionManager(self._config)
        self.server.set_trip(trip_id, self.manager)

    def ask_question(self):
        self._x = 7.0 - self._x  # Far enough from the previous question.
        decision = self._navigator.decide(grid_from_ascii(CORRIDOR), (self._x, 1.25, 0.0), GOAL)
        planning_map, subgoals = self._navigator.observation.terrain, self._navigator.subgoals
        self.manager.update_advice(planning_map, subgoals)
        assert self.manager.update_question(planning_map, subgoals, decision)
        self.server.publish_changes()
        return self.manager.pending_question


@pytest.fixture
def node(ros_graph):
    return ros_graph.add_node(QuestionNode())


@pytest.mark.parametrize("ending", ["timeout", "new_trip"])
def test_advise_rejects_first_unnumbered_reply_after_unanswered_question(ros_graph, node, ending):
    node.ask_question()
    node.server.check_timeout(is_paused=False) if ending == "timeout" else node.start_trip(2)
    question = node.ask_question()

    response = ros_graph.call(topics.ADVISE, answer="the first")

    assert not response.success and question.text in response.message
    assert node.manager.pending_question is question
    assert ros_graph.call(topics.ADVISE, answer="the first").success


def test_advise_accepts_numbered_reply_after_timeout(ros_graph, node):
    node.ask_question()
    node.server.check_timeout(is_paused=False)
    assert ros_graph.call(topics.ADVISE, answer="the first", question=node.ask_question().number).success


def test_advise_accepts_unnumbered_replies_without_timeout(ros_graph, node):
    for _ in range(2):
        node.ask_question()
        assert not ros_graph.call(topics.ADVISE, answer="whichever").success
        assert ros_graph.call(topics.ADVISE, answer="the first").success


def test_advise_accepts_unnumbered_reply_once_late_reply_has_arrived(ros_graph, node):
    node.ask_question()
    node.server.check_timeout(is_paused=False)
    assert "question 1 ran out" in ros_graph.call(topics.ADVISE, answer="the first").message
    node.ask_question()
    assert ros_graph.call(topics.ADVISE, answer="the first").success


def test_explainer_rejects_click_stamped_during_previous_question(ros_graph, node):
    explainer, clicks = ros_graph.add_node(ExplainerNode()), node.add_publisher(topics.CLICK)
    markers = ros_graph.subscribe(topics.QUESTION_MARKERS, max_count=1)

    def wait_for_markers(*, is_asking):
        ros_graph.wait_until("the markers", lambda: markers and (len(markers[0].markers) > 1) == is_asking)

    def get_incident():
        return explainer.diagnostics.run_checks()[-1].message

    node.ask_question()
    wait_for_markers(is_asking=True)
    late_header = node.make_header()
    node.server.check_timeout(is_paused=False)
    wait_for_markers(is_asking=False)
    question = node.ask_question()
    wait_for_markers(is_asking=True)
    point = conversions.point_to_ros(question.options[0].position)
    ros_graph.wait_until("the explainer", clicks.get_subscription_count)

    clicks.publish(PointStamped(header=late_header, point=point))
    ros_graph.wait_until("the rejection", lambda: "question 2" in get_incident())
    assert node.manager.pending_question is question
    clicks.publish(PointStamped(header=node.make_header(), point=point))
    ros_graph.wait_until("the reply", lambda: node.manager.pending_question is None)
