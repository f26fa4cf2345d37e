"""Keeps Nav2 driving to a target that moves with every decision.

Nav2's results are unreliable here: a replaced goal ends as aborted, and its replacement may succeed meters away. So a
result means only that Nav2 has stopped, and progress is measured from the robot's pose.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from action_msgs.msg import GoalInfo, GoalStatus, GoalStatusArray
from geometry_msgs.msg import PoseStamped
from nav2_msgs.action import NavigateToPose
from pydantic import Field
from rclpy.action import ActionClient
from rclpy.action.client import ClientGoalHandle
from rclpy.task import Future
from unique_identifier_msgs.msg import UUID

from whynot.io import StrictModel
from whynot.mapping.grid import Point, Pose
from whynot.navigation.commands import TargetId
from whynot.navigation.progress import DEFAULT_PROGRESS_TIMEOUT_S, ProgressCheckpoint
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import Nav2ActionParameters
from whynot.ros.common.service_qos import ACTION_QOS
from whynot.ros.nav2.goal_states import GoalEvent, GoalState, get_next_goal_state
from whynot.ros.nav2.preemption import PreemptionMonitor, make_goal_id
from whynot.ros.nav2.watchdog import HEARTBEAT_PERIOD_S, MAX_MISSED_HEARTBEATS

_RESEND_DELAY_S = 1.0  # Nav2 takes this long to accept a newly mapped area.
_MIN_SPEED_MPS = 0.05  # Sets the deadline of one goal.
_NAV2_GOAL_TOLERANCE_M = 0.35  # Within this distance of its goal, Nav2 was right to stop.
_RETARGET_FRACTION = 0.2  # Of the distance to Nav2's goal: a target that moved less is not resent.


class Nav2Parameters(StrictModel):
    action: Nav2ActionParameters = Field(default_factory=Nav2ActionParameters)
    retarget_distance: float = Field(
        0.2, gt=0, description="Minimum displacement of the target before Nav2's goal is updated, in meters."
    )
    replace_distance: float = Field(
        1.0, ge=0, description="Within this many meters of Nav2's goal, it is canceled before another is sent."
    )
    nav2_timeout: float = Field(
        5.0, gt=0, description="Timeout for a response or feedback from Nav2 before the goal is resent, in seconds."
    )
    progress_timeout: float = Field(
        DEFAULT_PROGRESS_TIMEOUT_S,
        gt=0,
        description="A target fails if the robot moves less than 0.5 m in this many seconds.",
    )
    max_nav2_attempts: int = Field(
        3, ge=1, description="A target fails once Nav2 has stopped short of it this many times without progress."
    )


class Waypoint(NamedTuple):
    """The pose to send to Nav2, at a target or on the path to it."""

    pose: Pose
    target_id: TargetId
    distance_m: float  # The path length to the target.
    is_reachable: Callable[[Point], bool]  # Whether the latest map has a path to a position, such as an earlier goal.


@dataclass(eq=False)
class _Goal:
    waypoint: Waypoint
    deadline_s: float
    last_message_time_s: float  # When it was sent, Nav2 last reported on it, or it ended.
    id: UUID = field(default_factory=make_goal_id)
    state: GoalState = GoalState.PENDING
    handle: ClientGoalHandle | None = None  # Set on acceptance.
    is_heartbeat_expired: bool = False  # The watchdog may cancel it, which is then no preemption.

    def handle_event(self, event: GoalEvent) -> None:
        previous_state, self.state = self.state, get_next_goal_state(self.state, event)
        if self.state is GoalState.CANCELING and previous_state is not GoalState.CANCELING:
            assert self.handle is not None
            self.handle.cancel_goal_async()


@dataclass
class _Attempts(ProgressCheckpoint):
    """Nav2's stops since the robot last made progress."""

    has_stopped: bool = False
    short_stop_count: int = 0


class Nav2Client:
    """Call `drive_to` regularly, and then read the attributes. No method blocks.

    Attributes:
        wait_reason: Why Nav2 is not taking goals.
        failure_reason: Why the target has failed.
        preemption_reason: How another client took over. No goal is sent until `stop` is called.
    """

    def __init__(self, node: BaseNode, parameters: Nav2Parameters) -> None:
        self.wait_reason: str | None = None
        self.failure_reason: str | None = None
        self.preemption_reason: str | None = None
        self._node, self._parameters, self._action_name = node, parameters, parameters.action.nav2_action
        self._client = ActionClient(node, NavigateToPose, self._action_name, **ACTION_QOS)
        self._goal: _Goal | None = None
        self._live_goals: set[_Goal] = set()  # Nav2 may be driving to any: a goal outlives a rejected replacement.
        self._ended_goal: _Goal | None = None  # The last one that ended without being canceled.
        self._attempts: _Attempts | None = None
        self._last_stop_text = ""
        self._position: Point = (0.0, 0.0)
        self._waypoint: Waypoint | None = None  # The latest, until `stop`.
        self._heartbeat_publisher = node.add_publisher(topics.HEARTBEAT)
        self._heartbeat_time_s, self._heartbeat_had_goals = time.monotonic(), False
        node.create_wall_timer(HEARTBEAT_PERIOD_S, self._publish_heartbeat)
        self._preemption = PreemptionMonitor(node, self._action_name, is_driving=lambda: self._attempts is not None)

    @property
    def is_idle(self) -> bool:
        """Whether Nav2 holds no goal from this client."""
        return self._goal is None

    @property
    def has_stopped(self) -> bool:
        """Whether Nav2 has driven toward the present target and come to a halt."""
        return self.is_idle and self._attempts is not None and self._attempts.has_stopped

    def find_fault(self) -> str | None:
        """Return the diagnostic message if Nav2 is absent, or is not taking the goals that are sent."""
        return self._find_missing_server() or (self.wait_reason if self._attempts else None)

    def drive_to(self, waypoint: Waypoint, pose: Pose) -> None:
        now_s, missing_server = self._node.get_time_s(), self._find_missing_server()
        self._position, self._waypoint = pose[:2], waypoint
        if self._attempts is None or self._attempts.is_superseded(waypoint.target_id, self._position):
            self._attempts = _Attempts(waypoint.target_id, self._position, now_s)
        if missing_server:
            self._goal, self.wait_reason = None, missing_server
        elif self._goal is not None and abs(now_s - self._goal.last_message_time_s) > self._parameters.nav2_timeout:
            self._abandon_silent_goal(self._goal)
        if self._preemption.poll_preemption():
            self.preemption_reason = "somebody else gave Nav2 a goal"
        if self.wait_reason:
            self._attempts.time_s = now_s

        self.failure_reason = None if self.preemption_reason else self._find_failure(self._attempts, now_s)
        if not (self.preemption_reason or self.failure_reason or missing_server):
            self._update_goal(waypoint)

    def stop(self) -> None:
        """Cancel this client's goals, and clear the failure and the preemption."""
        self._attempts = self._waypoint = self._ended_goal = self.failure_reason = self.preemption_reason = None
        self._cancel_goals()

    def reset_preemption(self) -> None:
        """Let the next goal replace any that another client has given Nav2 so far."""
        self._preemption.poll_preemption()

    def _find_missing_server(self) -> str | None:
        if self._client.server_is_ready():
            return None
        return f"no action server is at '{self._action_name}'; is Nav2 running?"

    def _find_failure(self, attempts: _Attempts, now_s: float) -> str | None:
        if attempts.short_stop_count >= self._parameters.max_nav2_attempts:
            return f"Nav2 stopped {attempts.short_stop_count} times without progress ({self._last_stop_text})"
        if timeout_reason := attempts.find_timeout(now_s, self._parameters.progress_timeout):
            return timeout_reason
        return "Nav2 took too long" if self._goal is not None and now_s > self._goal.deadline_s else None

    def _update_goal(self, waypoint: Waypoint) -> None:
        if (goal := self._goal) is None:
            if self._may_resend(waypoint):
                self._send_goal(waypoint)
        elif goal.state is GoalState.ACTIVE and self._is_outdated(goal, waypoint):
            if self._is_within(goal, self._parameters.replace_distance):
                self._cancel_goals()  # Otherwise Nav2 may report arrival at the old goal as arrival at the new one.
            else:
                self._send_goal(waypoint)

    def _may_resend(self, waypoint: Waypoint) -> bool:
        """Return True after the resend delay, or at once if Nav2 reached a goal from which the target has moved on."""
        goal = self._ended_goal
        if goal is None or self._node.get_time_s() >= goal.last_message_time_s + _RESEND_DELAY_S:
            return True
        was_reached = goal.handle is not None and self._is_within(goal, _NAV2_GOAL_TOLERANCE_M)
        return was_reached and self._is_outdated(goal, waypoint)

    def _is_within(self, goal: _Goal, distance_m: float) -> bool:
        return math.dist(goal.waypoint.pose[:2], self._position) <= distance_m

    def _is_outdated(self, goal: _Goal, waypoint: Waypoint) -> bool:
        old_position, new_position = goal.waypoint.pose[:2], waypoint.pose[:2]
        if goal.waypoint.target_id != waypoint.target_id or not waypoint.is_reachable(old_position):
            return old_position != new_position
        tolerance_m = _RETARGET_FRACTION * math.dist(old_position, self._position)
        return math.dist(old_position, new_position) > max(self._parameters.retarget_distance, tolerance_m)

    def _send_goal(self, waypoint: Waypoint) -> None:
        now_s = self._node.get_time_s()
        deadline_s = now_s + self._parameters.progress_timeout + waypoint.distance_m / _MIN_SPEED_MPS
        goal = self._goal = _Goal(waypoint, deadline_s, now_s)
        self._live_goals.add(goal)
        self._publish_heartbeat()  # First, so that the watchdog knows of every goal that Nav2 does.
        # A stamp of zero selects the latest transform, so the goal does not age.
        pose = PoseStamped(header=self._node.make_header(0.0), pose=conversions.pose_to_ros(waypoint.pose))
        future = self._client.send_goal_async(NavigateToPose.Goal(pose=pose), partial(self._on_feedback, goal), goal.id)
        future.add_done_callback(partial(self._on_goal_response, goal))

    def _publish_heartbeat(self) -> None:
        previous_time_s, self._heartbeat_time_s = self._heartbeat_time_s, time.monotonic()
        is_late = self._heartbeat_time_s - previous_time_s > HEARTBEAT_PERIOD_S * MAX_MISSED_HEARTBEATS / 2
        goals = self._live_goals | ({self._goal} if self._goal else set())
        for goal in goals:
            goal.is_heartbeat_expired |= is_late
        if goals or self._heartbeat_had_goals:  # A restarted planner must not clear its predecessor's list.
            statuses = [GoalStatus(goal_info=GoalInfo(goal_id=goal.id)) for goal in goals]
            self._heartbeat_publisher.publish(GoalStatusArray(status_list=statuses))
        self._heartbeat_had_goals = bool(goals)

    def _cancel_goals(self) -> None:
        while self._live_goals:
            self._live_goals.pop().handle_event(GoalEvent.CANCEL)

    def _abandon_silent_goal(self, goal: _Goal) -> None:
        if goal.handle is None:
            self.wait_reason = "Nav2 does not answer"
        self._release_goal(goal, "it fell silent")
        self._cancel_goals()

    def _on_feedback(self, goal: _Goal, _: Any) -> None:
        if goal is self._goal and goal.state in (GoalState.PENDING, GoalState.ACTIVE):
            goal.last_message_time_s = self._node.get_time_s()

    def _on_goal_response(self, goal: _Goal, future: Future) -> None:
        handle = future.result()
        if handle.accepted:
            goal.handle, self.wait_reason = handle, None
            handle.get_result_async().add_done_callback(partial(self._on_result, goal))
            goal.handle_event(GoalEvent.ACCEPT)
            return
        if goal is self._goal:
            self.wait_reason = "Nav2 rejects goals; it may not be active yet"
            self._release_goal(goal, "it rejected the goal")
            self._cancel_goals()
        goal.handle_event(GoalEvent.REJECT)

    def _on_result(self, goal: _Goal, future: Future) -> None:
        self._live_goals.discard(goal)
        if goal is self._goal:
            result, was_canceled = future.result().result, future.result().status == GoalStatus.STATUS_CANCELED
            if was_canceled and goal.state is GoalState.ACTIVE and not goal.is_heartbeat_expired:
                self.preemption_reason = "somebody else cancelled Nav2's goal"
            error_text = f"error {result.error_code} {result.error_msg}".strip() if result.error_code else "no error"
            self._release_goal(goal, error_text)
            if (
                goal.state is GoalState.CANCELING
                and self._waypoint
                and not (self.failure_reason or self.preemption_reason)
            ):
                self._send_goal(self._waypoint)  # At once, before the robot has come to a halt.
        goal.handle_event(GoalEvent.RESULT)

    def _release_goal(self, goal: _Goal, stop_text: str) -> None:
        """Clear the current goal. Unless this client canceled it, it counts as a stop by Nav2."""
        goal.last_message_time_s = self._node.get_time_s()
        self._goal, self._ended_goal = None, goal if goal.state in (GoalState.PENDING, GoalState.ACTIVE) else None
        if goal.state is GoalState.ACTIVE and self._attempts is not None:
            self._attempts.has_stopped = True
            self._attempts.short_stop_count += not self._is_within(goal, _NAV2_GOAL_TOLERANCE_M)
            self._last_stop_text = stop_text
