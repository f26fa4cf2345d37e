"""Tests each injected fault as a plain action client observes it. The tests set the clock."""

import pytest

pytest.importorskip("whynot_nav")

from action_msgs.msg import GoalStatus
from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionClient

from whynot.ros import topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.sim.fake_nav2 import FakeNav2Server, Nav2FaultParameters

ABORTED, SUCCEEDED = GoalStatus.STATUS_ABORTED, GoalStatus.STATUS_SUCCEEDED
FAULT_START_S = 100.0


class FaultHarness:
    """A server with an active goal, whose fault has just started."""

    def __init__(self, ros_graph, fault):
        self.ros_graph = ros_graph
        received_goals = []
        node = ros_graph.add_node(BaseNode("nav2", FrameParameters))
        parameters = Nav2FaultParameters(faults=[fault])
        self.server = FakeNav2Server(node, parameters, on_goal=received_goals.append, on_stop=lambda _: None)
        self.client = ActionClient(ros_graph.node, NavigateToPose, topics.NAV2_ACTION)
        self.result_future = self.send_goal().get_result_async()
        ros_graph.wait_until("the goal", lambda: received_goals)
        self.server.inject_fault(0.0)
        self.velocity_override = self.server.inject_fault(FAULT_START_S)

    def advance_to(self, elapsed_s):
        self.server.inject_fault(FAULT_START_S + elapsed_s)

    def send_goal(self):
        self.ros_graph.wait_until("the server", self.client.server_is_ready)
        return self.ros_graph.wait_for_result("the goal response", self.client.send_goal_async(NavigateToPose.Goal()))

    def wait_for_result(self):
        response = self.ros_graph.wait_for_result("the result", self.result_future)
        return response.status, response.result.error_code

    def assert_pending(self, future):
        with pytest.raises(TimeoutError):
            self.ros_graph.wait_until("an unexpected response", future.done, timeout_s=0.3)


@pytest.mark.parametrize(
    ("fault", "duration_s", "expected_velocity", "expected_result"),
    [
        ("false_success", 0, None, (SUCCEEDED, 0)),
        ("false_abort", 0, None, (ABORTED, 0)),
        ("busy", 0, None, (ABORTED, 107)),
        ("new_map", 0, None, (ABORTED, 204)),
        ("paused", 0, None, (ABORTED, 0)),
        ("recoveries", 18, (0, 1), (ABORTED, 208)),
        ("stuck", 208, (0, 0), (ABORTED, 105)),
    ],
)
def test_inject_fault_ends_goal_with_nav2_result(ros_graph, fault, duration_s, expected_velocity, expected_result):
    harness = FaultHarness(ros_graph, fault)
    assert harness.velocity_override == expected_velocity
    harness.advance_to(duration_s)
    assert harness.wait_for_result() == expected_result
    assert harness.send_goal().accepted == (fault != "paused")


def test_inject_fault_late_results_delays_abort_of_replaced_goal(ros_graph):
    harness = FaultHarness(ros_graph, "late_results")
    harness.send_goal()
    harness.assert_pending(harness.result_future)
    harness.advance_to(3.0)
    assert harness.wait_for_result() == (ABORTED, 0)


def test_inject_fault_death_hangs_then_restarts_server(ros_graph):
    harness = FaultHarness(ros_graph, "death")
    assert harness.velocity_override is None
    harness.assert_pending(harness.client.send_goal_async(NavigateToPose.Goal()))
    harness.advance_to(20.0)
    ros_graph.wait_until("the server to disappear", lambda: not harness.client.server_is_ready())
    harness.advance_to(23.0)
    assert not harness.send_goal().accepted
    harness.advance_to(26.0)
    assert harness.send_goal().accepted
    assert not harness.result_future.done()
