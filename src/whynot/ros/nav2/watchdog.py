"""Stops the robot if the planner is killed or hangs. Nav2 keeps driving without its client, so another node cancels."""

from action_msgs.msg import GoalInfo, GoalStatusArray
from action_msgs.srv import CancelGoal

from whynot.ros import topics
from whynot.ros.common.base_node import BaseNode

HEARTBEAT_PERIOD_S = 0.25  # Wall time.
# A count of timer ticks and not a duration, so that a delay of the watchdog's own node does not cause a timeout.
MAX_MISSED_HEARTBEATS = 8


class Watchdog:
    """Cancels the Nav2 goals that the planner's last heartbeat listed, and never any others."""

    def __init__(self, node: BaseNode, action: str) -> None:
        self._node = node
        self._planner_goals: list[GoalInfo] = []
        self._missed_count = 0
        self._cancel_client = node.add_client(topics.get_cancel_service(action))
        node.subscribe(topics.HEARTBEAT, self._on_heartbeat)
        node.create_wall_timer(HEARTBEAT_PERIOD_S, self._check_heartbeat)

    def _on_heartbeat(self, message: GoalStatusArray) -> None:
        self._planner_goals = [status.goal_info for status in message.status_list]
        self._missed_count = 0

    def _check_heartbeat(self) -> None:
        self._missed_count += 1
        has_timed_out = self._missed_count > MAX_MISSED_HEARTBEATS
        if self._planner_goals and has_timed_out and self._cancel_client.service_is_ready():
            self._node.diagnostics.warn(
                f"Planner heartbeat timeout ({self._missed_count} missed); "
                f"canceling {len(self._planner_goals)} Nav2 goal(s)"
            )
            while self._planner_goals:
                self._cancel_client.call_async(CancelGoal.Request(goal_info=self._planner_goals.pop()))
