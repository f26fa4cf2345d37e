"""Carries out the live page's commands through the nodes' own services and action, so all of their checks apply."""

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from action_msgs.msg import GoalStatus
from geometry_msgs.msg import PoseStamped
from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionClient

from whynot.errors import InvalidGoalError, InvalidStateError
from whynot.live import commands
from whynot.live.call_queue import CallQueue
from whynot.live.robot import RobotSnapshot
from whynot.mapping.grid import Point, format_point
from whynot.planning.decision import Decision
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.service_qos import ACTION_QOS
from whynot.ros.topics import ServiceSpec
from whynot.ros.web.monitor import RobotMonitor
from whynot.visualization.serialization import ExplanationFields

_GOAL_POLL_PERIOD_S = 0.05
_SERVICES = (
    topics.WHY_NOT,
    topics.ACCEPT,
    topics.UNDO,
    topics.ADVISE,
    topics.NEVER_GO,
    topics.LIFT,
    topics.PAUSE,
    topics.RESUME,
    topics.CANCEL,
)


class RosRobot:
    """A `LiveRobot`. Its coroutines run in the server's thread, and pass every request to the node's."""

    def __init__(self, node: BaseNode, monitor: RobotMonitor) -> None:
        self._node = node
        self._monitor = monitor
        self._clients = {service: node.add_client(service) for service in _SERVICES}
        self._navigate_client = ActionClient(node, NavigateToPose, topics.NAVIGATE_ACTION, **ACTION_QOS)
        self._calls: CallQueue = CallQueue(node.create_guard_condition(lambda: self._calls.run_pending_calls()).trigger)

    async def get_snapshot(self) -> RobotSnapshot:
        return self._monitor.get_snapshot()

    async def explain_subgoal(self, subgoal_id: int, decision_id: int) -> tuple[Decision, ExplanationFields]:
        message = self._monitor.find_decision(decision_id)
        response = await self._call_service(topics.WHY_NOT, subgoal=subgoal_id, decision=decision_id)
        if response.error_code:
            raise InvalidStateError(response.error_msg)
        return conversions.decision_from_ros(message), response

    async def execute_command(self, command: commands.ControlCommand) -> str:
        if isinstance(command, commands.SetGoal):
            return await self._send_goal(command.position)
        service, fields = _make_request(command)
        response = await self._call_service(service, **fields)
        if not response.success:
            raise InvalidStateError(response.message)
        await self._calls.submit_call(self._monitor.fetch_lists)
        return response.message

    async def _call_service(self, service: ServiceSpec, /, **fields: Any) -> Any:
        client = self._clients[service]
        if not await self._calls.submit_call(client.service_is_ready):
            raise InvalidStateError(f"the {service.server} is not running: the service '{service.name}' is unavailable")
        return await (await self._start_request(partial(client.call_async, service.type.Request(**fields))))

    async def _send_goal(self, position: Point) -> str:
        """Send a goal that faces away from the robot, and wait until the planner starts a trip or aborts the goal."""
        if not await self._calls.submit_call(self._navigate_client.server_is_ready):
            raise InvalidStateError(f"the planner is not running: '{topics.NAVIGATE_ACTION}' is unavailable")
        snapshot = await self.get_snapshot()
        x, y, _ = snapshot.pose or (*position, 0.0)
        pose = conversions.pose_to_ros((*position, math.atan2(position[1] - y, position[0] - x)))
        goal = NavigateToPose.Goal(pose=PoseStamped(header=self._node.make_header(0.0), pose=pose))
        handle = await (await self._start_request(partial(self._navigate_client.send_goal_async, goal)))
        if not handle.accepted:
            raise InvalidStateError("the planner is shutting down")
        result = await self._start_request(handle.get_result_async)
        while not result.done() and (await self.get_snapshot()).trip_id == snapshot.trip_id:
            await asyncio.sleep(_GOAL_POLL_PERIOD_S)
        if result.done() and result.result().status == GoalStatus.STATUS_ABORTED:
            raise InvalidGoalError(result.result().result.error_msg)
        return f"The goal is {format_point(position)}."

    async def _start_request(self, send_request: Callable[[], Any]) -> asyncio.Future:
        """Call `send_request`, which returns an rclpy future, in the node's thread. Return an asyncio future for it."""
        response: Future = Future()
        response.set_running_or_notify_cancel()  # So that a timeout cannot cancel it before its result is set.
        await self._calls.submit_call(
            lambda: send_request().add_done_callback(lambda future: response.set_result(future.result()))
        )
        return asyncio.wrap_future(response)


def _make_request(command: commands.ControlCommand) -> tuple[ServiceSpec, dict[str, Any]]:
    """Return the service that carries out `command`, and the fields of its request."""
    match command:
        case commands.Accept():
            return topics.ACCEPT, {"subgoal": command.subgoal, "decision": command.decision}
        case commands.Undo():
            return topics.UNDO, {"intervention": command.intervention}
        case commands.Reply():
            return topics.ADVISE, {"answer": command.reply, "trip": command.trip, "question": command.question}
        case commands.AddZone():
            return topics.NEVER_GO, {"name": command.name, "polygon": [*map(conversions.point_to_ros, command.polygon)]}
        case commands.RemoveZone():
            return topics.LIFT, {"name": command.name}
    return {commands.Pause: topics.PAUSE, commands.Resume: topics.RESUME, commands.Cancel: topics.CANCEL}[
        type(command)
    ], {}
