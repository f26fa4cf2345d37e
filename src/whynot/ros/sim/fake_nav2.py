"""The follower's NavigateToPose server, which can inject each fault that has been observed in Nav2."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from pydantic import Field
from rclpy.task import Future

from whynot.io import StrictModel
from whynot.mapping.grid import Pose
from whynot.ros import topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.nav2.server import ErrorCode, NavigateServer
from whynot.ros.sim.faults import FaultInjector, FaultScheduleParameters

Nav2Fault = Literal[
    "false_success", "false_abort", "busy", "new_map", "recoveries", "stuck", "paused", "late_results", "death"
]

_FAULT_DURATIONS_S = {
    "false_success": 0.3,  # As when a goal is replaced just before it is reached.
    "false_abort": 0.3,  # As when a goal immediately follows a cancellation.
    "busy": 0.3,
    "new_map": 1.0,  # The goal is in a part of the map that the costmap has not received yet.
    "recoveries": 18.0,
    "stuck": 208.0,  # Or until the goal is canceled.
    "paused": 5.0,
    "late_results": 3.0,
    "death": 20.0,  # The robot keeps moving, and the server appears ready but does not respond.
    "absent": 3.0,  # Follows "death": the server is gone.
    "inactive": 3.0,  # Follows "absent": the server has restarted, and rejects goals.
}
_ABORT_CODES_DURING_FAULT = {
    "false_abort": ErrorCode.NONE,
    "paused": ErrorCode.NONE,
    "busy": ErrorCode.CONTROLLER_TIMED_OUT,
    "new_map": ErrorCode.GOAL_OUTSIDE_MAP,
}
_ABORT_CODES_AFTER_FAULT = {"recoveries": ErrorCode.NO_VALID_PATH, "stuck": ErrorCode.FAILED_TO_MAKE_PROGRESS}
_VELOCITY_OVERRIDES = {"recoveries": (0.0, 1.0), "stuck": (0.0, 0.0)}  # In m/s and rad/s.


class Nav2FaultParameters(StrictModel):
    schedule: FaultScheduleParameters = FaultScheduleParameters()
    faults: tuple[Nav2Fault, ...] = Field((), description="Nav2 faults to inject at random while a goal is active.")


class FakeNav2Server(NavigateServer):
    def __init__(
        self,
        node: BaseNode,
        parameters: Nav2FaultParameters,
        *,
        on_goal: Callable[[Pose], None],
        on_stop: Callable[[str], None],
    ) -> None:
        super().__init__(node, topics.NAV2_ACTION, on_goal=on_goal, on_stop=on_stop)
        self._injector = FaultInjector(
            parameters.faults, _FAULT_DURATIONS_S, parameters.schedule, node.get_logger().info
        )
        self._delayed_deliveries: list[Callable[[], None]] = []

    def inject_fault(self, now_s: float) -> tuple[float, float] | None:
        """Advance the fault schedule, and apply the active fault. Call this before each velocity command.

        Returns:
            The linear and angular velocity that override the command, or None.
        """
        injector, previous_fault = self._injector, self._injector.active_fault
        if previous_fault == "stuck" and self._handle is None:
            injector.end_fault()
        if ended_fault := injector.update(now_s, may_start=self._handle is not None):
            self._on_fault_ended(ended_fault)
        fault = injector.active_fault or ""
        if fault == "death" and previous_fault != "death":
            self._server.callback_group.beginning_execution(self._server)  # Blocks all of the server's callbacks.
        self.is_accepting = fault not in ("paused", "inactive")
        if fault == "false_success":
            self.succeed()
        elif fault in _ABORT_CODES_DURING_FAULT:
            self.abort(_ABORT_CODES_DURING_FAULT[fault], "")
        return _VELOCITY_OVERRIDES.get(fault)

    def publish_feedback(self, *args: Any, **kwargs: Any) -> None:
        if self._injector.active_fault != "death":
            super().publish_feedback(*args, **kwargs)

    def _on_fault_ended(self, fault: str) -> None:
        while self._delayed_deliveries:
            self._delayed_deliveries.pop()()
        if fault in _ABORT_CODES_AFTER_FAULT:
            self.abort(_ABORT_CODES_AFTER_FAULT[fault], "")
        elif fault == "death":
            self._handle = None
            self._on_stop("Died")
            self._server.destroy()
            self._injector.start_fault("absent")
        elif fault == "absent":
            self._server = self._create_server()
            self._injector.start_fault("inactive")

    def _deliver_result(self, result: Future, outcome: Any) -> None:
        if self._injector.active_fault == "late_results":
            self._delayed_deliveries.append(partial(super()._deliver_result, result, outcome))
        elif self._injector.active_fault != "death":
            super()._deliver_result(result, outcome)
