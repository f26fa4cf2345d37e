"""The NavigateToPose server under concurrent requests, over DDS."""

import pytest

pytest.importorskip("whynot_nav")

from action_msgs.msg import GoalStatus
from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionClient
from rclpy.action.server import ServerGoalHandle

from whynot.ros import topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.common.service_qos import ACTION_QOS, MAX_REQUEST_BURST
from whynot.ros.nav2.server import NavigateServer


@pytest.fixture
def server(ros_graph):
    node = ros_graph.add_node(BaseNode("server", FrameParameters))
    return NavigateServer(node, topics.NAVIGATE_ACTION, on_goal=lambda _: None, on_stop=lambda _: None)


def wait_for_results(ros_graph, futures):
    ros_graph.wait_until("every reply", lambda: all(future.done() for future in futures), timeout_s=30)
    return [future.result() for future in futures]


def test_server_request_burst_answers_every_request(ros_graph, server):
    client = ActionClient(ros_graph.node, NavigateToPose, topics.NAVIGATE_ACTION, **ACTION_QOS)
    ros_graph.wait_until("the server", client.server_is_ready)

    handles = wait_for_results(
        ros_graph, [client.send_goal_async(NavigateToPose.Goal()) for _ in range(MAX_REQUEST_BURST)]
    )
    wait_for_results(ros_graph, [handle.cancel_goal_async() for handle in handles])
    results = wait_for_results(ros_graph, [handle.get_result_async() for handle in handles])

    expected_statuses = [GoalStatus.STATUS_ABORTED] * (MAX_REQUEST_BURST - 1) + [GoalStatus.STATUS_CANCELED]
    assert [result.status for result in results] == expected_statuses


def test_cancel_without_active_goal_succeeds_with_jazzy_handle_equality(ros_graph, server, monkeypatch):
    monkeypatch.setattr(ServerGoalHandle, "__eq__", lambda self, other: self.goal_id == other.goal_id)
    # The goal is accepted but not yet executing, as when its cancel request arrives in the same executor cycle.
    accepted_handles = []
    server._server.register_handle_accepted_callback(accepted_handles.append)
    handle = ros_graph.send_goal((1.0, 2.0))

    (reply,) = wait_for_results(ros_graph, [handle.cancel_goal_async()])
    accepted_handles[0].execute()

    assert len(reply.goals_canceling) == 1
    assert ros_graph.wait_for_result("the result", handle.get_result_async()).status == GoalStatus.STATUS_CANCELED
