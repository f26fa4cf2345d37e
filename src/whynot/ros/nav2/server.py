"""A NavigateToPose server that behaves as Nav2's does: one goal at a time, and a new one aborts the last."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

from action_msgs.msg import GoalInfo
from action_msgs.srv import CancelGoal
from geometry_msgs.msg import PoseStamped
from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.task import Future

from whynot.errors import InvalidGoalError, WhynotError
from whynot.mapping.grid import Pose
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.service_qos import ACTION_QOS
from whynot.sensors import messages
from whynot.sensors.transforms import TransformUnavailableError, matrix_to_pose2d


class ErrorCode(IntEnum):
    """The numbers that Nav2 gives to the same failures."""

    NONE = 0
    FAILED_TO_MAKE_PROGRESS = 105
    CONTROLLER_TIMED_OUT = 107
    UNKNOWN = 200
    TF_ERROR = 202
    START_OUTSIDE_MAP = 203
    GOAL_OUTSIDE_MAP = 204
    START_OCCUPIED = 205
    GOAL_OCCUPIED = 206
    TIMEOUT = 207
    NO_VALID_PATH = 208


# What each code means when the planner aborts a trip.
ABORT_DESCRIPTIONS = {
    ErrorCode.NONE: "A new goal preempted it",
    ErrorCode.FAILED_TO_MAKE_PROGRESS: "The map has a path to the goal, and Nav2 failed on it for `give_up_after`",
    ErrorCode.UNKNOWN: "The goal is not finite, or the planner is shutting down",
    ErrorCode.TF_ERROR: "The goal's frame is unknown",
    ErrorCode.START_OCCUPIED: "The robot is in a keepout",
    ErrorCode.GOAL_OCCUPIED: "The goal is in a keepout, or in an obstacle of the map or the costmap",
    ErrorCode.TIMEOUT: "The goal is beyond `max_distance`, or the trip exceeded that or `max_duration`",
    ErrorCode.NO_VALID_PATH: "Recovery found no path to the goal within `give_up_after`",
}
_PREEMPTED_MESSAGE = "replaced by a new goal"


class GoalRejectedError(InvalidGoalError):
    """A goal failed validation. `error_code` goes into the action's result."""

    def __init__(self, error_code: ErrorCode, message: str) -> None:
        super().__init__(message)
        self.error_code = error_code


class NavigateServer:
    """Serves one goal at a time. An invalid goal is aborted with the cause, and does not disturb the active one.

    Args:
        on_goal: Called with each valid goal, in the map frame.
        on_stop: Called with a status text when a goal ends other than by preemption.
        validate_goal: May raise GoalRejectedError.
    """

    def __init__(
        self,
        node: BaseNode,
        name: str,
        *,
        on_goal: Callable[[Pose], None],
        on_stop: Callable[[str], None],
        validate_goal: Callable[[Pose], None] = lambda _: None,
    ) -> None:
        self.is_accepting = True
        self._node, self._name, self._on_goal, self._on_stop = node, name, on_goal, on_stop
        self._validate_goal = validate_goal
        self._handle: ServerGoalHandle | None = None
        self._result, self._start_time_s = Future(), 0.0
        self._server = self._create_server()
        self._cancel_client = node.add_client(topics.get_cancel_service(name))

    def submit_goal(self, goal: PoseStamped) -> None:
        """Start a goal that has no action client. Raises WhynotError if it is invalid."""
        pose = self._get_validated_pose(goal)
        if self.is_accepting:
            self._finish_goal(ServerGoalHandle.abort, message=_PREEMPTED_MESSAGE)
            self._on_goal(pose)

    def publish_feedback(self, pose: Pose, remaining_m: float, *, speed_mps: float, recovery_count: int = 0) -> None:
        if self._handle is not None:
            feedback = NavigateToPose.Feedback(
                current_pose=PoseStamped(header=self._node.make_header(), pose=conversions.pose_to_ros(pose)),
                navigation_time=conversions.duration_to_ros(max(self._node.get_time_s() - self._start_time_s, 0)),
                estimated_time_remaining=conversions.duration_to_ros(remaining_m / speed_mps if speed_mps else 0),
                number_of_recoveries=recovery_count,
                distance_remaining=float(remaining_m),
            )
            self._handle.publish_feedback(feedback)

    def succeed(self) -> None:
        self._finish_goal(ServerGoalHandle.succeed)
        self._on_stop("Arrived")

    def abort(self, error_code: ErrorCode, message: str) -> None:
        self._finish_goal(ServerGoalHandle.abort, error_code, message)
        self._on_stop(f"Gave up: {message}")

    def cancel(self) -> None:
        if self._handle is not None:  # rclpy lets a goal end as canceled only after a cancel request.
            self._cancel_client.call_async(CancelGoal.Request(goal_info=GoalInfo(goal_id=self._handle.goal_id)))
        self._on_stop("Cancelled")

    def _create_server(self) -> ActionServer:
        return ActionServer(
            self._node,
            NavigateToPose,
            self._name,
            self._execute,
            callback_group=MutuallyExclusiveCallbackGroup(),
            goal_callback=lambda _: GoalResponse.ACCEPT if self.is_accepting else GoalResponse.REJECT,
            cancel_callback=self._handle_cancel,
            **ACTION_QOS,
        )

    async def _execute(self, handle: ServerGoalHandle) -> Any:
        if handle.is_cancel_requested:
            handle.canceled()
            return NavigateToPose.Result()
        try:
            goal = self._get_validated_pose(handle.request.pose)
        except WhynotError as error:
            self._node.get_logger().error(f"Refusing the goal: {error}")
            handle.abort()
            return NavigateToPose.Result(error_code=int(_get_error_code(error)), error_msg=str(error))
        self._finish_goal(ServerGoalHandle.abort, message=_PREEMPTED_MESSAGE)
        result = Future(executor=self._node.executor)
        self._handle, self._result, self._start_time_s = handle, result, self._node.get_time_s()
        self._on_goal(goal)
        set_status, outcome = await result
        set_status(handle)
        return outcome

    def _get_validated_pose(self, goal: PoseStamped) -> Pose:
        """Transform `goal` to the map frame once, with the latest transform, since its stamp may be of any age."""
        map_frame = self._node.parameters.map_frame
        transform = self._node.transforms.lookup_transform(map_frame, goal.header.frame_id or map_frame)
        pose = matrix_to_pose2d(transform @ messages.matrix_from_ros(goal.pose, "the goal"))
        self._validate_goal(pose)
        return pose

    def _handle_cancel(self, handle: ServerGoalHandle) -> CancelResponse:
        if handle is self._handle:  # On Jazzy, == raises AttributeError if the other operand is None.
            self._finish_goal(ServerGoalHandle.canceled)
            self._on_stop("Cancelled")
        return CancelResponse.ACCEPT

    def _finish_goal(
        self, set_status: Callable[[ServerGoalHandle], None], error_code: ErrorCode = ErrorCode.NONE, message: str = ""
    ) -> None:
        if self._handle is not None:
            self._handle = None
            self._deliver_result(
                self._result, (set_status, NavigateToPose.Result(error_code=int(error_code), error_msg=message))
            )

    def _deliver_result(self, result: Future, outcome: Any) -> None:
        result.set_result(outcome)


def _get_error_code(error: WhynotError) -> ErrorCode:
    if isinstance(error, GoalRejectedError):
        return error.error_code
    return ErrorCode.TF_ERROR if isinstance(error, TransformUnavailableError) else ErrorCode.UNKNOWN
