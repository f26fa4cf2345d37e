"""The planner node. It serves NavigateToPose, feeds estimates to the executive, and has Nav2 carry out its commands."""

import math
import secrets
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from nav_msgs.msg import Path
from rclpy.serialization import deserialize_message
from std_msgs.msg import Bool, String
from std_srvs.srv import Trigger
from whynot_nav import msg

from whynot.errors import InvalidGoalError, WhynotError
from whynot.keepout.regions import filter_static_keepouts, find_keepout_at
from whynot.mapping.grid import Point, Pose, format_point
from whynot.mapping.subgoals import Subgoal
from whynot.navigation.budget import GoalTooFarError
from whynot.navigation.commands import Command
from whynot.navigation.executive import NavigationExecutive
from whynot.navigation.states import FailureCause, TripState
from whynot.planning.decision import Decision
from whynot.planning.termination import format_goal_rejection
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.spin import run_node
from whynot.ros.common.state_paths import get_planner_state_path
from whynot.ros.mapper.state_restore import make_empty_subgoals
from whynot.ros.nav2.client import Nav2Client
from whynot.ros.nav2.geofence import Geofence
from whynot.ros.nav2.server import ErrorCode, GoalRejectedError, NavigateServer
from whynot.ros.planner.command_runner import CommandRunner, downsample_path
from whynot.ros.planner.input_monitor import InputMonitor
from whynot.ros.planner.keepout_manager import KeepoutManager
from whynot.ros.planner.parameters import PlannerParameters
from whynot.ros.planner.pause import PauseTracker
from whynot.ros.planner.question_server import QuestionServer
from whynot.ros.planner.state_publisher import StatePublisher, get_error_code
from whynot.ros.planner.state_store import PlannerStateStore
from whynot.sensors import messages
from whynot.sensors.transforms import TransformUnavailableError
from whynot.warmup import warm_up_planning

_STEP_PERIOD_S = 0.25
_MAX_STEP_INTERVAL_S = 60.0  # A longer interval between steps means that the clock was set.
_IDLE_COMMAND = Command(TripState.IDLE, "Waiting for a goal")


@dataclass
class _Trip:
    info: conversions.TripInfo
    executive: NavigationExecutive
    runner: CommandRunner
    clock_reading_s: float
    estimates_message: msg.Estimates | None = None  # The input of the latest decision.
    published_decision: Decision | None = None
    expected_cost_m: float | None = None  # Of the latest decision that had a target.


class PlannerNode(BaseNode[PlannerParameters]):
    def __init__(self) -> None:
        super().__init__("whynot_planner", PlannerParameters)
        warm_up_planning()
        parameters = self.parameters
        self._settings = parameters.executive.settings
        self._trip: _Trip | None = None
        self._last_trip_id = 0
        self._merge_subgoals = False  # Received from the estimator.
        self._may_adopt_trip = True  # One that a previous planner process left unfinished.
        store = PlannerStateStore(get_planner_state_path(self, parameters.keepouts.zones), self.diagnostics.warn)
        self._pause = PauseTracker(store)
        published_topics = (topics.SETTINGS, topics.TRIP, topics.DECISION, topics.PLAN, topics.LAST_SUBGOALS)
        self._topic_publishers = {topic: self.add_publisher(topic) for topic in published_topics}
        self._state_publisher = StatePublisher(self)
        self._inputs = InputMonitor(self, parameters.inputs)
        self._topic_publishers[topics.SETTINGS].publish(String(data=self._settings.model_dump_json()))
        self._keepouts = KeepoutManager(
            self, parameters.keepouts, self._settings, store, self._get_subgoals, self._on_keepouts_changed
        )
        self._questions = QuestionServer(
            self, parameters.question_server, parameters.executive.assistance, self._on_question_closed
        )
        self._nav2 = Nav2Client(self, parameters.nav2)
        if not parameters.publish_only:
            self.checks["nav2"] = self._nav2.find_fault
        self._server = NavigateServer(
            self,
            topics.NAVIGATE_ACTION,
            on_goal=lambda goal: self._start_trip(goal[:2], goal[2]),
            on_stop=self._finish_trip,
            validate_goal=self._validate_goal,
        )
        self.subscribe(topics.GOAL, self._server.submit_goal)
        self.subscribe(topics.SUBGOALS, self._on_subgoals)
        self.subscribe(topics.ESTIMATES, self._on_estimates)
        self.subscribe(topics.MERGE_SUBGOALS, self._on_merge_subgoals)
        self.subscribe_raw(topics.get_nav2_plan_topic(parameters.nav2.action.nav2_action), self._on_nav2_plan)
        self._add_trigger_service(topics.PAUSE, self._handle_pause)
        self._add_trigger_service(topics.RESUME, self._handle_resume)
        self._add_trigger_service(topics.CANCEL, self._handle_cancel)
        self.create_timer(_STEP_PERIOD_S, self._step)
        self.create_wall_timer(1.0, self._step)  # So that the status gives the cause if a simulated clock is stopped.
        self._publish_state_without_trip()

    def on_shutdown(self) -> bool:
        self._may_adopt_trip = self._server.is_accepting = False
        if self._trip is not None:
            self._report_result(self._trip.executive.abort(FailureCause.ABORTED, "the planner is shutting down"))
            return False
        return self._nav2.is_idle

    def on_clock_jump(self) -> None:
        self._nav2.stop()

    def _step(self) -> None:
        self._pause.interrupt(self._nav2.preemption_reason)  # First, because stopping Nav2 clears the reason.
        self._keepouts.refresh()
        if (trip := self._trip) is None:
            return
        self._questions.check_timeout(is_paused=self._pause.is_paused)
        pose, now_s = self._get_pose(), self._sync_executive(trip)
        fault = self._inputs.find_fault() or self._keepouts.fault
        trip.executive.set_interruption(TripState.HOLDING, fault and f"Waiting: {fault}")

        command = trip.runner.step(pose, now_s)
        self._publish_new_decision(trip)
        if command.state.is_terminal:
            self._report_result(command)
            return
        self._state_publisher.publish(command, trip.info.id)
        if pose is not None:
            self._server.publish_feedback(
                pose,
                trip.expected_cost_m or math.dist(pose[:2], trip.info.goal),
                speed_mps=self.parameters.usual_speed,
                recovery_count=trip.executive.target_failure_count,
            )

    def _sync_executive(self, trip: _Trip) -> float:
        """Tell the executive of a pause or a clock jump, and return the time in seconds."""
        trip.executive.set_interruption(TripState.PAUSED, self._pause.status_text)
        previous_reading_s, trip.clock_reading_s = trip.clock_reading_s, self.get_time_s()
        if trip.clock_reading_s - previous_reading_s > _MAX_STEP_INTERVAL_S:
            trip.executive.skip_interval()
        return trip.clock_reading_s

    def _on_estimates(self, message: msg.Estimates) -> None:
        trip = self._trip
        if trip is None or message.judged.trip.id != trip.info.id:
            return
        snapshot = conversions.map_snapshot_from_ros(message.judged)._replace(is_merged=self._merge_subgoals)
        if filter_static_keepouts(snapshot.keepouts) != trip.info.keepouts:  # Made before the keepouts changed.
            return
        estimates, without_prior = map(conversions.estimates_from_ros, (message.estimates, message.without_prior_map))
        self._inputs.record_stamp(topics.ESTIMATES, message.judged.header)
        self._pause.interrupt(self._nav2.preemption_reason)
        if not self._keepouts.verify_map(snapshot.raw_map):  # Misplaced keepouts must not end the trip.
            trip.runner.stop_and_replan()
            self._step()
            return

        executive = trip.executive
        try:
            executive.update_plan(
                snapshot, estimates, self._sync_executive(trip), estimates_without_prior=without_prior
            )
        except WhynotError as error:
            self._report_result(executive.abort(_get_failure_cause(error), str(error)))
            return
        trip.estimates_message = message
        self._questions.publish_changes()
        if executive.question_manager.asked_count != trip.info.questions_asked:
            trip.info = trip.info._replace(questions_asked=executive.question_manager.asked_count)
            self._publish_trip()
        self._step()

    def _on_merge_subgoals(self, message: Bool) -> None:
        self._merge_subgoals = message.data

    def _on_subgoals(self, message: msg.Subgoals) -> None:
        if self._trip is not None and message.trip.id == self._trip.info.id:
            self._inputs.record_stamp(topics.SUBGOALS, message.header)
            self._topic_publishers[topics.LAST_SUBGOALS].publish(message)
        elif self._may_adopt_trip and (orphaned_trip := conversions.trip_from_ros(message.trip)):
            # The mapper is still on the trip of a planner that died, and that trip may have been paused.
            self._keepouts.require_inherited_mask(orphaned_trip.keepouts)
            self._start_trip(orphaned_trip.goal, None, orphaned_trip.questions_asked)
            if not self.parameters.resume_after_restart:
                self._pause.interrupt("the planner was restarted")

    def _on_nav2_plan(self, serialized: bytes) -> None:
        if self._trip is None or not self._keepouts.keepouts or not (pose := self._get_pose()):
            return
        plan, map_frame = deserialize_message(serialized, Path), self.parameters.map_frame
        transform = self.transforms.lookup_transform(map_frame, plan.header.frame_id or map_frame)
        points = np.array([messages.point_from_ros(stamped.pose.position) for stamped in plan.poses]).reshape(-1, 2)
        self._trip.runner.check_nav2_plan(pose, points @ transform[:2, :2].T + transform[:2, 3])

    def _on_question_closed(self) -> None:
        if self._trip is not None:
            self._trip.runner.stop_and_replan()

    def _on_keepouts_changed(self) -> None:
        if (trip := self._trip) is not None:
            self._pause.interrupt(self._nav2.preemption_reason)
            trip.info = trip.info._replace(keepouts=self._keepouts.keepouts)
            trip.runner.set_keepouts(trip.info.keepouts, self._settings.robot_radius)
            self._publish_trip()

    def _validate_goal(self, goal: Pose) -> None:
        self._keepouts.refresh()
        if keepout := find_keepout_at(self._keepouts.keepouts, goal[:2]):
            raise GoalRejectedError(ErrorCode.GOAL_OCCUPIED, format_goal_rejection(goal[:2], keepout.location_text))
        try:
            self.parameters.budget.validate_goal((self._get_pose() or goal)[:2], goal[:2])
        except GoalTooFarError as error:
            raise GoalRejectedError(ErrorCode.TIMEOUT, str(error)) from error

    def _start_trip(self, goal: Point, goal_yaw: float | None, questions_asked: int = 0) -> None:
        parameters, keepouts = self.parameters, self._keepouts.keepouts
        info = conversions.TripInfo(1 + secrets.randbits(52), goal, self._settings, keepouts, questions_asked)
        executive = NavigationExecutive(parameters.executive, parameters.budget, self._questions.copy_policy())
        executive.question_manager.asked_count = questions_asked
        executive.set_interruption(TripState.PLAN_ONLY, "Publishing plans only" if parameters.publish_only else None)
        runner = CommandRunner(self, self._nav2, executive, Geofence(keepouts, self._settings.robot_radius), goal_yaw)
        self._trip, self._last_trip_id = _Trip(info, executive, runner, self.get_time_s()), info.id
        self._may_adopt_trip = False
        self._nav2.stop()
        self._nav2.reset_preemption()
        self._pause.clear_interruption()
        self._questions.set_trip(info.id, executive.question_manager)
        self._inputs.set_trip_active(True)
        self._topic_publishers[topics.LAST_SUBGOALS].publish(make_empty_subgoals(info.id))
        self._publish_trip()
        self._state_publisher.publish(executive.command, info.id, f"Setting off for {format_point(goal)}")

    def _report_result(self, command: Command) -> None:
        """Send the result of a trip that the executive has ended. The server then calls `_finish_trip`."""
        if command.state is TripState.SUCCEEDED:
            self._server.succeed()
        else:
            self._server.abort(get_error_code(command), command.reason)

    def _finish_trip(self, status_text: str) -> None:
        trip, self._trip = self._trip, None
        self._nav2.stop()
        self._questions.set_trip(0, None)
        self._inputs.set_trip_active(False)
        self._publish_trip()
        self._topic_publishers[topics.PLAN].publish(conversions.path_to_ros(np.empty((0, 2)), self.make_header()))
        if trip is not None:  # If the executive has not ended the trip, a client has canceled it.
            self._state_publisher.publish(trip.executive.cancel(), trip.info.id, status_text)

    def _add_trigger_service(self, service: topics.ServiceSpec, handle: Callable[[], bool]) -> None:
        def respond(_: Trigger.Request) -> Trigger.Response:
            success = handle()
            self._step()
            message = self._state_publisher.status_text if success else "there is no trip"
            return Trigger.Response(success=success, message=message)

        self.add_service(service, respond)

    def _handle_pause(self) -> bool:
        self._pause.pause()
        if self._trip is None:
            self._publish_state_without_trip()
        else:  # Published now, because a hold would outrank it in the next step.
            self._state_publisher.publish_status(str(self._pause.status_text))
        return True

    def _handle_resume(self) -> bool:
        self._pause.resume()
        self._nav2.reset_preemption()
        if self._trip is None:
            self._publish_state_without_trip()
        else:
            self._state_publisher.publish_status("Resuming")
        return True

    def _handle_cancel(self) -> bool:
        if self._trip is None:
            return False
        self._server.cancel()
        return True

    def _get_pose(self) -> Pose | None:
        try:
            return self.transforms.lookup_pose(self.parameters.map_frame, self.parameters.robot_frame)
        except TransformUnavailableError:
            return None

    def _get_subgoals(self) -> Sequence[Subgoal]:
        snapshot = self._trip.executive.snapshot if self._trip else None
        return snapshot.subgoals if snapshot else ()

    def _publish_new_decision(self, trip: _Trip) -> None:
        decision, snapshot, message = trip.executive.decision, trip.executive.snapshot, trip.estimates_message
        if decision is None or snapshot is None or message is None or decision is trip.published_decision:
            return
        trip.published_decision = decision
        if decision.target:
            trip.expected_cost_m = decision.expected_cost
        target = trip.executive.planned_target
        path = downsample_path(target.path, snapshot.planning_map.grid.resolution) if target else np.empty((0, 2))
        self._topic_publishers[topics.DECISION].publish(conversions.decision_to_ros(decision, message))
        self._topic_publishers[topics.PLAN].publish(conversions.path_to_ros(path, message.judged.header))

    def _publish_trip(self) -> None:
        self._topic_publishers[topics.TRIP].publish(conversions.trip_to_ros(self._trip.info if self._trip else None))

    def _publish_state_without_trip(self) -> None:
        status_text = self._pause.status_text
        command = Command(TripState.PAUSED, status_text) if status_text else _IDLE_COMMAND
        self._state_publisher.publish(command, self._last_trip_id)


def _get_failure_cause(error: WhynotError) -> FailureCause:
    if isinstance(error, GoalTooFarError):
        return FailureCause.BUDGET_EXCEEDED
    return FailureCause.GOAL_OCCUPIED if isinstance(error, InvalidGoalError) else FailureCause.ABORTED


def main() -> int:
    return run_node(PlannerNode)


if __name__ == "__main__":
    sys.exit(main())
