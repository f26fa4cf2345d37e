"""A node's response to invalid messages and to bugs in its callbacks."""

from threading import Event

import pytest

pytest.importorskip("whynot_nav")

from diagnostic_msgs.msg import DiagnosticStatus
from std_msgs.msg import String

from whynot.errors import InvalidMessageError
from whynot.ros import topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.common.spin import EXIT_INTERNAL_ERROR, spin_node

INPUT = topics.TopicSpec("input", String)
FAILURE_COUNT = 3


class FailingNode(BaseNode):
    """Its callback always raises `error`, and its shutdown completes only after several more messages."""

    def __init__(self, error):
        super().__init__("failing", FrameParameters)
        self.stop_requested = Event()
        self.is_shutdown_complete = False
        self._error, self._message_count = error, 0
        publisher = self.add_publisher(INPUT)
        self.subscribe(INPUT, self.handle_input)
        self.create_wall_timer(0.02, lambda: publisher.publish(String()))

    def handle_input(self, _):
        self._message_count += 1
        if self._message_count == FAILURE_COUNT:
            self.stop_requested.set()
        raise self._error

    def on_shutdown(self):
        self.is_shutdown_complete = self._message_count >= FAILURE_COUNT
        return self.is_shutdown_complete


def test_spin_node_whynot_error_drops_message(ros_graph, capfd):
    node = FailingNode(InvalidMessageError("ranges is empty"))
    assert spin_node(node, node.stop_requested) == 0
    output = "".join(capfd.readouterr())
    assert "[WARN]" in output and "ranges is empty" in output
    assert "[ERROR]" not in output


def test_spin_node_bug_is_logged_with_traceback(ros_graph, capfd):
    node = FailingNode(ValueError("shape mismatch"))
    assert spin_node(node, node.stop_requested) == EXIT_INTERNAL_ERROR
    error_output = "".join(capfd.readouterr()).partition("[ERROR]")[2]
    assert "in handle_input" in error_output and "ValueError: shape mismatch" in error_output


def test_spin_node_bug_is_published_in_diagnostics(ros_graph):
    arrays = ros_graph.subscribe(topics.DIAGNOSTICS)
    node = FailingNode(ValueError("shape mismatch"))
    ros_graph.wait_until("discovery", lambda: node.count_subscribers(topics.DIAGNOSTICS.name))
    spin_node(node, node.stop_requested)

    def get_errors():
        return [status for array in arrays for status in array.status if status.level == DiagnosticStatus.ERROR]

    assert "ValueError: shape mismatch" in ros_graph.wait_until("the diagnostic", get_errors, timeout_s=30)[0].message


def test_spin_node_recurring_bug_completes_shutdown(ros_graph):
    node = FailingNode(ValueError("shape mismatch"))
    spin_node(node, node.stop_requested)
    assert node.is_shutdown_complete
