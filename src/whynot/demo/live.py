"""`whynot demo --live`: a simulated robot in real time, which the live page controls without ROS."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from whynot.assistance.question import Question
from whynot.demo.scenario import DemoScenario, find_unused_recording_path
from whynot.errors import InvalidStateError, WhynotError
from whynot.estimation.loading import load_estimator
from whynot.estimation.protocol import View
from whynot.explaining.history import DecisionHistory
from whynot.keepout.conversions import build_nav2_keepout_mask
from whynot.keepout.zone_store import NeverGo
from whynot.live import commands
from whynot.live.call_queue import CallQueue
from whynot.live.config import ServerConfig
from whynot.live.robot import Loader, PendingQuestion, RobotSnapshot, extend_traveled_path
from whynot.live.server import LiveServer
from whynot.mapping.grid import Point, format_point
from whynot.mapping.planning_map import PlanningMap
from whynot.navigation.navigator import Navigator
from whynot.navigation.states import TripState
from whynot.planning.decision import Decision
from whynot.recording.events import InterventionEvent, OutcomeEvent
from whynot.recording.recorder import Recorder
from whynot.simulation.agents import NavigatorAgent
from whynot.terminal import print_text
from whynot.visualization.serialization import ExplanationFields

_STEP_DISTANCE_M = 0.25  # Half a second of driving, which is the nodes' period between decisions.
_IDLE_PERIOD_S = 0.2
_ANSWER_TIMEOUT_S = 60.0
_DECISION_HISTORY_LENGTH = 2000


@dataclass
class _Trip:
    navigator: Navigator
    agent: NavigatorAgent
    recorder: Recorder
    history: DecisionHistory = field(default_factory=lambda: DecisionHistory(max_length=_DECISION_HISTORY_LENGTH))
    needs_decision: bool = True  # Even during a pause.
    reply: str | None = None  # To the pending question.


class DemoRobot:
    """A `LiveRobot` whose simulation runs in the thread that calls `run`. Each trip is recorded in `output_directory`.

    Args:
        speed_up: Simulated seconds per real second.
        question_options: `Navigator`'s `questions` and `ask`.
    """

    def __init__(
        self,
        scenario: DemoScenario,
        estimator: str,
        output_directory: Path,
        *,
        speed_up: float = 1.0,
        **question_options: Any,
    ) -> None:
        self._robot, self._zones = scenario.make_robot(), NeverGo(None)
        self._make_navigator: Callable[..., Navigator] = partial(
            Navigator,
            estimator=load_estimator(estimator),
            zones=self._zones,
            advisor=self._wait_for_reply,
            **question_options,
        )
        self._output_directory, self._speed_up = output_directory, speed_up
        self._wake_event, self._stop_event, self._viewer_event = (threading.Event() for _ in range(3))
        self._calls = CallQueue(self._wake_event.set)
        self._snapshot = RobotSnapshot(0, TripState.IDLE, "")
        self._is_paused = False
        self._trip: _Trip | None = None
        self._start_trip(scenario.episode.goal)
        self._update_sensors()

    def run(self) -> None:
        """Simulate until `stop` is called. The first trip starts when a browser connects."""
        self._serve_calls(math.inf, self._viewer_event.is_set)
        while not self._stop_event.is_set():
            start_time_s, start_simulated_time_s = time.monotonic(), self._robot.time_s
            if (trip := self._trip) and (trip.needs_decision or not self._is_paused):
                self._step_trip(trip)
            period_s = (self._robot.time_s - start_simulated_time_s) / self._speed_up or _IDLE_PERIOD_S
            self._serve_calls(start_time_s + period_s)

    def stop(self) -> None:
        self._stop_event.set()
        self._wake_event.set()

    async def get_snapshot(self) -> RobotSnapshot:
        self._viewer_event.set()
        snapshot = self._snapshot  # It is immutable, so this need not wait for a step to end.
        return replace(snapshot, state=TripState.PAUSED, reason="Paused") if self._is_paused else snapshot

    async def explain_subgoal(self, subgoal_id: int, decision_id: int) -> tuple[Decision, ExplanationFields]:
        explanation = await self._calls.submit_call(lambda: self._get_trip().history.why_not(subgoal_id, decision_id))
        return explanation.decision, explanation

    async def execute_command(self, command: commands.ControlCommand) -> str:
        return await self._calls.submit_call(partial(self._apply_command, command))

    def _serve_calls(self, deadline_s: float, is_done: Callable[[], bool] = lambda: False) -> None:
        """Run the server's calls at least once, and then until the monotonic `deadline_s` or until `is_done`."""
        while True:
            self._wake_event.clear()
            self._calls.run_pending_calls()
            if is_done() or self._stop_event.is_set() or time.monotonic() >= deadline_s:
                return
            self._wake_event.wait(min(deadline_s - time.monotonic(), _IDLE_PERIOD_S))

    def _apply_command(self, command: commands.ControlCommand) -> str:
        match command:
            case commands.SetGoal():
                self._start_trip(command.position)
                return f"The goal is {format_point(command.position)}."
            case commands.Pause() | commands.Resume():
                self._is_paused = isinstance(command, commands.Pause)
                return "Paused" if self._is_paused else "Resuming"
            case commands.Cancel():
                self._end_trip(self._get_trip(), TripState.CANCELED, "Cancelled")
                return "Cancelled"
            case commands.Reply():
                if (question := self._snapshot.question) is None or question.number != command.question:
                    raise InvalidStateError(f"question {command.question} is not waiting for an answer")
                self._get_trip().reply = command.reply
                return "The reply is sent."
        message = self._change_planner_inputs(command)
        if self._trip:
            self._trip.needs_decision = True
            interventions = self._trip.navigator.interventions
            self._update(interventions=[InterventionEvent.from_intervention(entry) for entry in interventions])
        zones = tuple(self._zones)
        self._update(zones=zones, load_keepout_mask=partial(build_nav2_keepout_mask, zones))
        return message

    def _change_planner_inputs(
        self, command: commands.Accept | commands.Undo | commands.AddZone | commands.RemoveZone
    ) -> str:
        match command:
            case commands.Accept():
                trip = self._get_trip()
                intervention = trip.navigator.accept(trip.history.why_not(command.subgoal, command.decision))
                return f"Intervention {intervention.id}: {intervention.text}"
            case commands.Undo():
                self._get_trip().navigator.interventions.undo(command.intervention)
                return f"Intervention {command.intervention} is undone."
            case commands.AddZone():
                return f"I will never go {self._zones.add(command.name, polygon=command.polygon).location_text}."
            case commands.RemoveZone():
                self._zones.lift(command.name)
                return f"The zone '{command.name}' is lifted."

    def _get_trip(self) -> _Trip:
        if self._trip is None:
            raise InvalidStateError("no trip is under way")
        return self._trip

    def _start_trip(self, goal: Point) -> None:
        """Replace any trip by one to `goal`. Raise InvalidGoalError, and change nothing, if `goal` is obstructed."""
        robot = self._robot
        Navigator(estimator="optimistic", zones=self._zones).decide(robot.mapper.grid, robot.pose, goal)
        recorder = Recorder(find_unused_recording_path(self._output_directory, "live-demo"), pictures=True)
        navigator = self._make_navigator(recorder=recorder)
        if self._trip:
            self._end_trip(self._trip, TripState.CANCELED, "Replaced by a new goal")
        robot.episode = robot.episode.model_copy(update={"goal": goal})
        self._trip = _Trip(navigator, NavigatorAgent(navigator), recorder)
        trip_id, reason = self._snapshot.trip_id + 1, f"Setting off for {format_point(goal)}"
        self._update(trip_id=trip_id, state=TripState.PLANNING, reason=reason, goal=goal, traveled_path=())

    def _end_trip(self, trip: _Trip, state: TripState, reason: str) -> None:
        self._trip = None
        self._update(
            state=state, reason=reason, goal=None, interventions=(), load_decision=None, load_planned_path=None
        )
        trip.recorder.add_event(OutcomeEvent.model_validate({"state": state.value, "reason": reason}))
        if trip.recorder.path.exists():
            print_text(
                f"{reason}. For the trip's report, run: whynot report {trip.recorder.path} --pictures", flush=True
            )

    def _step_trip(self, trip: _Trip) -> None:
        """Make a decision, and drive one step unless paused."""
        trip.needs_decision = False
        try:
            waypoints = trip.agent(self._robot)
        except WhynotError as error:
            if trip is self._trip:
                self._end_trip(trip, TripState.FAILED, str(error))
            return
        if trip is not self._trip or (command := trip.agent.command) is None:  # It ended during a question.
            return
        if command.state.is_terminal:
            self._end_trip(trip, command.state, command.reason)
            return
        if command.decision:
            self._show_decision(trip, command.decision)
        self._update(state=command.state, reason=command.reason, load_planned_path=_make_loader(command.path))
        if not self._is_paused:
            self._robot.follow_path(waypoints, _STEP_DISTANCE_M)
            self._update_sensors()

    def _wait_for_reply(self, question: Question) -> str | None:
        """Act as the navigator's advisor: serve the page until it replies, the trip ends or the question times out."""
        trip = self._get_trip()
        trip.reply, option_ids = None, tuple(option.subgoal for option in question.options)
        self._show_decision(trip, question.decision)
        pending_question = PendingQuestion(question.number, question.text, question.again or question.why, option_ids)
        self._update(state=TripState.ASKING, reason="Waiting for an answer", question=pending_question)
        self._serve_calls(
            time.monotonic() + _ANSWER_TIMEOUT_S, lambda: trip.reply is not None or trip is not self._trip
        )
        self._update(question=None)
        return trip.reply

    def _show_decision(self, trip: _Trip, decision: Decision) -> None:
        trip.history.add(decision)
        self._update(load_decision=_make_loader(decision))

    def _update_sensors(self) -> None:
        robot, panorama = self._robot, self._robot.render_panorama()
        self._update(
            pose=robot.pose,
            traveled_path=extend_traveled_path(self._snapshot.traveled_path, robot.pose[:2]),
            load_map=_make_loader(PlanningMap(robot.mapper.grid, robot.pose, robot.pose[:2])),
            load_view=None if panorama is None else _make_loader(View(panorama, robot.pose)),
        )

    def _update(self, **fields: Any) -> None:
        self._snapshot = replace(self._snapshot, **fields)


def run_live_demo(robot: DemoRobot, config: ServerConfig) -> None:
    """Serve `robot` until the user interrupts the process."""
    server = LiveServer(robot, "simulated robot", config)
    try:
        print_text(f"Open the live page: {server.link}", flush=True)
        print_text("The robot sets off when the page opens. Press Ctrl-C to stop.", flush=True)
        robot.run()
    finally:
        server.close()


def _make_loader[Value](value: Value) -> Loader[Value]:
    return lambda: value
