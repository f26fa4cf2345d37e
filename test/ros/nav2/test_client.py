"""The client over DDS, against a server that misbehaves as Nav2 does. The test moves the clock and the robot."""

import pytest

pytest.importorskip("whynot_nav")

from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionServer, CancelResponse, GoalResponse

from whynot.navigation.commands import TargetId, TargetKind
from whynot.ros import topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.nav2.client import Nav2Client, Nav2Parameters, Waypoint
from whynot.ros.nav2.goal_states import GoalState
from whynot.ros.nav2.watchdog import Watchdog

EAST_POSE, NORTH_POSE = (5.0, 0.0, 0.0), (0.0, 5.0, 0.0)


def make_waypoint(pose=EAST_POSE, subgoal_id=1, is_reachable=bool):
    return Waypoint(pose, TargetId(TargetKind.SUBGOAL, subgoal_id), 5.0, is_reachable)


class ClientHarness(BaseNode):
    def __init__(self, ros_graph):
        self.time_s, self.is_accepting, self.request_count, self.goals = 100.0, True, 0, []
        super().__init__("harness", FrameParameters)
        self.client = Nav2Client(self, Nav2Parameters())
        self.wait_until = ros_graph.wait_until

    def get_time_s(self):
        return self.time_s

    def start_nav2(self):
        self._server = ActionServer(
            self,
            NavigateToPose,
            topics.NAV2_ACTION,
            lambda _: NavigateToPose.Result(),
            goal_callback=self._on_request,
            handle_accepted_callback=self.goals.append,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )
        self.wait_until("discovery", self.client._client.server_is_ready)

    def drive_to(self, pose=EAST_POSE, *, position=(0.0, 0.0), elapsed_s=0.0, **waypoint_fields):
        """Call the client once, and wait for Nav2's response if it sent a goal."""
        self.time_s += elapsed_s
        self.client.drive_to(make_waypoint(pose, **waypoint_fields), (*position, 0.0))
        self.wait_until("a response", lambda: self.client.is_idle or self.client._goal.state is not GoalState.PENDING)

    def finish_goal(self, index, outcome, error_code=0):
        def execute(handle):
            getattr(handle, outcome)()
            return NavigateToPose.Result(error_code=error_code)

        self.goals[index].execute(execute)

    def wait_until_idle(self):
        self.wait_until("the result", lambda: self.client.is_idle)

    def wait_for_cancel_request(self, index):
        assert self.wait_until("the cancel request", lambda: self.goals[index].is_cancel_requested)

    def _on_request(self, _):
        self.request_count += 1
        return GoalResponse.ACCEPT if self.is_accepting else GoalResponse.REJECT


@pytest.fixture
def harness_without_nav2(ros_graph):
    return ros_graph.add_node(ClientHarness(ros_graph))


@pytest.fixture
def harness(harness_without_nav2):
    harness_without_nav2.start_nav2()
    return harness_without_nav2


def test_drive_to_absent_nav2_waits_until_it_starts(harness_without_nav2):
    harness = harness_without_nav2
    for _ in range(2):
        harness.drive_to(elapsed_s=100)
        assert topics.NAV2_ACTION in harness.client.wait_reason
    harness.start_nav2()
    harness.drive_to(elapsed_s=100)
    assert (len(harness.goals), harness.client.wait_reason, harness.client.failure_reason) == (1, None, None)


def test_drive_to_inactive_nav2_waits_without_failing(harness):
    harness.is_accepting = False
    for _ in range(5):
        harness.drive_to(elapsed_s=100)
        assert "rejects" in harness.client.wait_reason
        assert harness.client.failure_reason is None
    harness.is_accepting = True
    harness.drive_to(elapsed_s=1)
    assert (len(harness.goals), harness.client.wait_reason, harness.client.failure_reason) == (1, None, None)


@pytest.mark.parametrize(
    ("robot_x", "displacement_m", "waypoint_fields", "expected_resend"),
    [
        (0.0, 0.9, {}, False),
        (3.5, 0.1, {}, False),
        (3.5, 0.9, {}, True),
        (0.0, 0.1, {"subgoal_id": 2}, True),
        (0.0, 0.1, {"is_reachable": lambda _: False}, True),  # A loop closure has put a wall there.
    ],
)
def test_drive_to_resends_only_significant_change(harness, robot_x, displacement_m, waypoint_fields, expected_resend):
    harness.drive_to()
    harness.drive_to((5.0, displacement_m, 0.0), position=(robot_x, 0.0), elapsed_s=1, **waypoint_fields)
    assert harness.request_count == 1 + expected_resend


def test_drive_to_sends_zero_stamp(harness):
    harness.drive_to()
    header = harness.goals[0].request.pose.header
    assert (header.frame_id, header.stamp.sec, header.stamp.nanosec) == ("map", 0, 0)


def test_stop_within_nav2_tolerance_is_no_failure(harness):
    for index in range(5):
        harness.drive_to(position=(4.75, 0.0), elapsed_s=1)
        harness.finish_goal(index, "succeed")
        harness.wait_until_idle()
        assert harness.client.has_stopped
    harness.drive_to(position=(4.75, 0.0), elapsed_s=1)
    assert harness.client.failure_reason is None


def test_watchdog_cancel_is_no_preemption(harness, ros_graph):
    watchdog = Watchdog(ros_graph.add_node(BaseNode("watchdog", FrameParameters)), topics.NAV2_ACTION)
    harness.drive_to()
    harness.wait_until("a heartbeat", lambda: watchdog._planner_goals)
    for timer in harness.timers:
        timer.cancel()
    harness.wait_for_cancel_request(0)
    harness.client._publish_heartbeat()
    harness.finish_goal(0, "canceled")
    harness.wait_until_idle()
    harness.drive_to(elapsed_s=1)
    assert (harness.request_count, harness.client.preemption_reason) == (2, None)


def test_distant_goal_is_replaced_in_motion_and_its_abort_ignored(harness):
    for index in range(5):
        harness.drive_to(NORTH_POSE if index % 2 else EAST_POSE)
    assert not any(goal.is_cancel_requested for goal in harness.goals)
    for index in range(4):
        harness.finish_goal(index, "abort")
    harness.wait_until("the results", lambda: len(harness.client._live_goals) == 1)
    harness.drive_to(elapsed_s=2)
    assert (harness.request_count, harness.client.is_idle, harness.client.failure_reason) == (5, False, None)


def test_near_goal_is_canceled_before_next_is_sent(harness):
    harness.drive_to()
    harness.drive_to(NORTH_POSE, position=(4.6, 0.0))
    harness.wait_for_cancel_request(0)
    harness.drive_to(NORTH_POSE, position=(4.6, 0.0), elapsed_s=2)
    assert harness.request_count == 1
    harness.finish_goal(0, "canceled")
    harness.wait_until("the next goal, without another call", lambda: len(harness.goals) == 2)
    assert harness.goals[1].request.pose.pose.position.y == 5.0


@pytest.mark.parametrize(
    ("outcome", "error_code", "expected_text"), [("succeed", 0, "no error"), ("abort", 208, "208")]
)
def test_three_stops_without_progress_fail_target(harness, outcome, error_code, expected_text):
    for index in range(3):
        harness.drive_to(elapsed_s=1)
        assert harness.client.failure_reason is None
        harness.finish_goal(index, outcome, error_code)
        harness.wait_until_idle()
        harness.drive_to()
        assert harness.request_count == index + 1
    assert expected_text in harness.client.failure_reason


def test_aborts_with_progress_are_no_failure(harness):
    for index in range(5):
        harness.drive_to(position=(0.6 * index, 0.0), elapsed_s=1)
        assert harness.client.failure_reason is None
        harness.finish_goal(index, "abort", 107)
        harness.wait_until_idle()


def test_silent_goal_is_canceled_and_resent(harness):
    harness.drive_to()
    harness.drive_to(elapsed_s=6)
    harness.wait_for_cancel_request(0)
    harness.drive_to(elapsed_s=1)
    assert len(harness.goals) == 2


@pytest.mark.parametrize(("amplitude_m", "timeout_s", "expected_text"), [(0.0, 32, "progress"), (1.0, 132, "too long")])
def test_stuck_or_oscillating_robot_times_out(harness, amplitude_m, timeout_s, expected_text):
    harness.drive_to()
    for index in range(timeout_s // 4):
        assert harness.client.failure_reason is None
        harness.goals[0].publish_feedback(NavigateToPose.Feedback())
        harness.wait_until("feedback", lambda: harness.client._goal.last_message_time_s == harness.time_s)
        harness.drive_to(position=(amplitude_m * (index % 2), 0.0), elapsed_s=4)
    assert expected_text in harness.client.failure_reason


def test_stop_cancels_pending_goal_once_accepted(harness):
    harness.client.drive_to(make_waypoint(), (0.0, 0.0, 0.0))
    harness.client.stop()
    harness.wait_until("the goal", lambda: harness.goals)
    harness.wait_for_cancel_request(0)


def test_rejected_replacement_cancels_previous_goal(harness):
    harness.drive_to()
    harness.is_accepting = False
    harness.drive_to(NORTH_POSE)
    harness.wait_for_cancel_request(0)
