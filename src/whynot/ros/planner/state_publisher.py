"""Publishes the trip's state: typed on `whynot/state`, and as a sentence on `whynot/status`."""

from std_msgs.msg import String
from whynot_nav import msg

from whynot.navigation.commands import Command
from whynot.navigation.states import FailureCause, TripState
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.nav2.server import ErrorCode

_ERROR_CODES = {
    None: ErrorCode.NONE,
    FailureCause.NO_PATH: ErrorCode.NO_VALID_PATH,
    FailureCause.GOAL_UNREACHABLE: ErrorCode.FAILED_TO_MAKE_PROGRESS,
    FailureCause.BUDGET_EXCEEDED: ErrorCode.TIMEOUT,
    FailureCause.GOAL_OCCUPIED: ErrorCode.GOAL_OCCUPIED,
    FailureCause.ROBOT_IN_KEEPOUT: ErrorCode.START_OCCUPIED,
    FailureCause.ABORTED: ErrorCode.UNKNOWN,
}


def get_error_code(command: Command) -> ErrorCode:
    return _ERROR_CODES[command.failure_cause]


class StatePublisher:
    """Publishes on each topic only when its content changes."""

    def __init__(self, node: BaseNode) -> None:
        self.status_text = ""
        self._node = node
        self._state_publisher, self._status_publisher = map(node.add_publisher, (topics.STATE, topics.STATUS))
        self._last_message: msg.State | None = None

    def publish(self, command: Command, trip_id: int, status_text: str | None = None) -> None:
        """Publish `command`'s state. The status text is `command.reason` unless `status_text` is given."""
        message = _make_state_message(command, trip_id)
        if self._last_message is not None:
            message.header = self._last_message.header
        if message != self._last_message:
            message.header, self._last_message = self._node.make_header(), message
            self._state_publisher.publish(message)
        # PLANNING lasts a fraction of a second, so it does not replace the sentence that a person is reading.
        if status_text or command.state is not TripState.PLANNING:
            self.publish_status(status_text or command.reason)

    def publish_status(self, status_text: str) -> None:
        if status_text != self.status_text:
            self.status_text = status_text
            self._status_publisher.publish(String(data=status_text))
            self._node.get_logger().info(status_text)


def _make_state_message(command: Command, trip_id: int) -> msg.State:
    target = command.navigation_target
    return msg.State(
        trip=trip_id,
        state=getattr(msg.State, command.state.name),
        reason=command.reason,
        target=[conversions.point_to_ros(target.position)] if target else [],
        subgoal=msg.State.NO_SUBGOAL if target is None or target.id.subgoal_id is None else target.id.subgoal_id,
        error_code=int(get_error_code(command)),
    )
