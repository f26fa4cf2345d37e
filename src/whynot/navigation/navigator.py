"""The whole stack in one process: perception, estimation and the executive."""

import math
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from whynot.assistance.policies import QuestionPolicy
from whynot.assistance.question_manager import Advisor
from whynot.errors import ConfigError, FileAccessError, InvalidInputError, InvalidStateError, WhynotError
from whynot.estimation.loading import load_estimator
from whynot.estimation.protocol import Estimator, Observation, Panorama, View, get_revision, uses_merged_subgoals
from whynot.estimation.views import ViewCache, validate_view
from whynot.explaining.explanation import Explanation
from whynot.intervention.manager import InterventionManager
from whynot.intervention.record import Intervention
from whynot.io.flat_config import build_config
from whynot.keepout.conversions import load_static_keepouts
from whynot.keepout.map_verifier import describe_remedy
from whynot.keepout.overlay import apply_keepouts, extract_costmap_obstacles
from whynot.keepout.regions import KeepoutZone
from whynot.keepout.zone_store import NeverGo, get_subgoal_by_id
from whynot.mapping.grid import GridMap, Point, Pose, validate_point
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal
from whynot.mapping.tracking import SubgoalTracker
from whynot.navigation.budget import Budget
from whynot.navigation.commands import Command, NavigationTarget
from whynot.navigation.config import ExecutiveConfig
from whynot.navigation.executive import NavigationExecutive
from whynot.navigation.snapshot import MapSnapshot
from whynot.navigation.states import TripState
from whynot.planning.decision import Decision
from whynot.prior.prior_map import PriorMap
from whynot.recording.events import InterventionEvent
from whynot.recording.recorder import Recorder
from whynot.recording.trip_file import RecordedFrame

_DEFAULT_BUDGET = Budget()
_GOAL_JITTER_TOLERANCE_M = 0.05  # A goal that is transformed anew for each step must not restart the trip.


class _Perception(NamedTuple):
    snapshot: MapSnapshot
    view: View | None
    hold_reason: str | None  # Why the keepouts cannot be trusted on this map.


class Navigator:
    """Decides where to drive next. It remembers subgoals and its own choices, so make one for each trip.

    `step` gives the robot's whole behavior. `decide` gives only the planner's choice.

    Args:
        estimator: Anything that `load_estimator` takes.
        recorder: Receives every decision.
        interventions: A directory in which kept interventions persist between trips.
        prior_map: An inaccurate floor plan in the map frame, or its map file. It is evidence, and never drivable.
        keepout: A keepout mask, or its map file.
        boundary: A polygon to stay inside.
        zones: A store of keepout zones, its file, or that file's directory.
        budget: Limits on the trip's distance and duration, or None for no limit.
        advisor: Called with each question that the robot asks; returns the answer.
        ask: When to ask: a policy's name, its file, or a function.
        **settings: The leaf fields of `ExecutiveConfig`, such as `robot_radius` and `give_up_after`.

    Attributes:
        observation: What the latest decision was made from.
        subgoals: The subgoals of the latest decision.
        prior_map: None without one. It has the latest `agreement` and `trust`.
    """

    def __init__(
        self,
        *,
        estimator: Estimator | str | Path = "default",
        recorder: Recorder | None = None,
        interventions: Path | str | None = None,
        prior_map: GridMap | Path | str | None = None,
        keepout: GridMap | Path | str | None = None,
        boundary: Sequence[Point] | str | None = None,
        zones: NeverGo | Path | str | None = None,
        budget: Budget | None = _DEFAULT_BUDGET,
        advisor: Advisor | None = None,
        ask: QuestionPolicy | Path | str = "learned",
        **settings: Any,
    ) -> None:
        config = build_config(ExecutiveConfig, settings | ({} if callable(ask) else {"ask": str(ask)}))
        if (question_budget := config.assistance.questions) and not callable(advisor):
            raise ConfigError(f"questions={question_budget} requires a callable advisor, got advisor={advisor!r:.60}")
        if not isinstance(budget, Budget | None):
            raise ConfigError(f"budget must be a whynot.Budget, or None for no limit, got {budget!r:.60}")
        if not isinstance(recorder, Recorder | None):
            raise ConfigError(f"recorder must be a whynot.Recorder or None, got {recorder!r:.60}")

        self.settings = config.settings
        self._static_keepouts = load_static_keepouts(keepout, boundary)
        self.zones = zones if isinstance(zones, NeverGo) else _open_zone_store(zones)
        self.prior_map = None if prior_map is None else PriorMap(prior_map)
        self.estimator = load_estimator(estimator)
        self.interventions = InterventionManager(self.estimator, interventions)
        self.observation: Observation | None = None
        self.subgoals: list[Subgoal] = []
        self._executive = NavigationExecutive(config, budget, ask if callable(ask) else None)
        self._advisor, self._recorder = advisor, recorder
        self._tracker, self._views = SubgoalTracker(), ViewCache()
        self._merge_subgoals = uses_merged_subgoals(self.estimator)
        self._raw_map: PlanningMap | None = None
        self._trip_goal: Point | None = None  # Set only by `step`.
        self._active_target: NavigationTarget | None = None
        self._step_time_s: float | None = None

    def step(
        self,
        grid: GridMap,
        pose: Pose,
        goal: Point,
        *,
        panorama: Panorama | View | None = None,
        obstacles: GridMap | None = None,
        time: float | None = None,
        has_stopped: bool = True,
    ) -> Command:
        """Run one control cycle as the planner node does, with waiting, recovery, retries and arrival.

        The arguments are those of `decide`. A terminal state is final until `goal` moves by more than 5 cm, which
        starts a new trip. Pass `has_stopped=False` to postpone arrival while the controller is still moving.
        """
        executive, now_s = self._executive, _validate_time(time)
        if not isinstance(has_stopped, bool | np.bool_):
            raise InvalidInputError(f"has_stopped must be a bool, got {has_stopped!r:.60}")
        goal, trip_goal = validate_point(goal, "goal"), self._trip_goal
        if trip_goal is not None and math.dist(goal, trip_goal) <= _GOAL_JITTER_TOLERANCE_M:
            goal = trip_goal
            if executive.state.is_terminal:
                return executive.command

        perception = self._perceive(grid, pose, goal, panorama, obstacles)
        if goal != trip_goal:
            self._trip_goal = goal
            executive.restart()
        question_count = self.questions_asked
        self._update_plan(perception, now_s)
        command = executive.step(perception.snapshot.raw_map.pose, now_s, has_stopped=has_stopped)
        if self.questions_asked > question_count:
            executive.skip_interval()  # The advisor's time.
        self._active_target, self._step_time_s = command.navigation_target, now_s
        return command

    def report_target_failure(self, reason: str = "the controller failed", *, time: float | None = None) -> None:
        """Report that the controller cannot reach the latest command's target. The next `step` takes it into account.

        A report has no effect if that command had no target, or if its failure has already been reported.

        Args:
            time: On the clock given to `step`. The default is the time of the latest step.

        Raises:
            InvalidStateError: `step` has not been called.
        """
        if self._step_time_s is None:
            raise InvalidStateError("report_target_failure requires an earlier call to step")
        now_s = self._step_time_s if time is None else _validate_time(time)
        target, self._active_target = self._active_target, None
        if target is not None:
            self._executive.report_target_failure(target, str(reason), now_s)

    def decide(
        self,
        grid: GridMap,
        pose: Pose,
        goal: Point,
        *,
        panorama: Panorama | View | None = None,
        obstacles: GridMap | None = None,
        time: float | None = None,
    ) -> Decision:
        """Return the decision for the map so far. It never waits, retries or ends the trip.

        Args:
            grid: Between calls it may grow, move its origin or be corrected.
            obstacles: A costmap, whose cells of 100 count until the next call.
            time: In seconds on any one clock; by default the computer's.

        Raises:
            InvalidInputError: An argument is invalid. The navigator remains usable.
        """
        now_s = _validate_time(time)
        question_count = self.questions_asked
        decision = self._update_plan(self._perceive(grid, pose, goal, panorama, obstacles), now_s)
        if self.questions_asked > question_count:
            self._executive.skip_interval()  # The advisor's time.
        return decision

    @property
    def state(self) -> TripState:
        """The state as of the latest `step`."""
        return self._executive.state

    @property
    def questions_asked(self) -> int:
        return self._executive.question_manager.asked_count

    def accept(self, answer: Explanation, *, keep: bool = False) -> Intervention:
        """Adopt the estimates of a `why_not` explanation, so that the next decision heads for its subgoal.

        The intervention lasts for this trip unless `keep` is set, and withdraws earlier advice.

        Raises:
            StaleExplanationError: That way has since closed, or the goal has changed or become reachable.
            WhynotError: The explanation is not `acceptable`.
        """
        if not isinstance(answer, Explanation):
            raise InvalidInputError(f"answer must be an Explanation from why_not, got {answer!r:.60}")
        if (decision := self._executive.decision) is None:
            raise InvalidStateError("accept requires an earlier decision by this navigator")
        intervention = self.interventions.accept(answer, decision, keep=keep)
        self._executive.question_manager.clear_advice()
        if self._recorder:
            self._recorder.add_event(InterventionEvent.from_intervention(intervention))
        return intervention

    def never_go(self, name: str = "", *, subgoal: int | None = None, **shape: Any) -> KeepoutZone:
        """Add a keepout zone as `zones.add` does. `subgoal` is an id in the latest decision."""
        zone = self.zones.add(
            name, subgoal=None if subgoal is None else get_subgoal_by_id(subgoal, self.subgoals), **shape
        )
        self._verify_keepouts()
        return zone

    def confirm_zones(self) -> None:
        """Declare that the zones, the boundary and the keepout mask are right on the latest map, or else the next."""
        self.zones.refresh()
        self.zones.map_verifier.unbind_keepouts((*self.zones, *self._static_keepouts))
        self._verify_keepouts()

    def pause(self) -> None:
        """Count nothing until the next decision against the budget, a subgoal or a timeout."""
        self._executive.skip_interval()

    def try_again(self) -> None:
        """Restore the excluded subgoals, each at most once in a trip."""
        self._executive.restore_excluded_subgoals()

    def _perceive(
        self, grid: GridMap, pose: Pose, goal: Point, panorama: Panorama | View | None, obstacles: GridMap | None
    ) -> _Perception:
        """Validate the inputs, and only then update the subgoals."""
        raw_map = self._raw_map = PlanningMap(grid, pose, goal, self.settings)
        hold_reason = self._verify_keepouts()
        costmap_keepouts = () if obstacles is None else extract_costmap_obstacles(raw_map, obstacles)
        keepouts = (*self.zones, *self._static_keepouts, *costmap_keepouts)
        planning_map = apply_keepouts(raw_map, keepouts)
        self._executive.validate_goal(planning_map, keepouts)
        view = validate_view(panorama, planning_map.pose)
        self.subgoals = self._tracker.update(planning_map, merge=self._merge_subgoals)
        snapshot = MapSnapshot(raw_map, keepouts, planning_map, self.subgoals, self._merge_subgoals)
        return _Perception(snapshot, view, hold_reason)

    def _update_plan(self, perception: _Perception, now_s: float) -> Decision:
        """Estimate, decide, ask if that is worthwhile, and record."""
        (snapshot, view, hold_reason), executive = perception, self._executive
        planning_map, subgoals = snapshot.planning_map, snapshot.subgoals
        self.observation = Observation(planning_map, self._views.update(planning_map, subgoals, view))
        prior = self.prior_map.update(planning_map) if self.prior_map else None
        estimates = self.interventions.estimate_subgoals(self.observation, subgoals, prior)
        executive.update_usage(planning_map.pose, now_s)
        decision = executive.update_plan(
            snapshot,
            estimates,
            now_s,
            hold_reason=hold_reason,
            estimates_without_prior=self.interventions.estimates_without_prior,
        )
        if self._advisor and executive.question_manager.pending_question:
            decision = executive.ask_advisor(self._advisor)
        if self._recorder:
            model_revision = get_revision(self.interventions.estimator, type(self.estimator).__name__)
            self._recorder.add_frame(self.settings, RecordedFrame(decision, planning_map.grid, view), model_revision)
        return decision

    def _verify_keepouts(self) -> str | None:
        """Reload the zones, bind new keepouts to the latest map, and return why the robot must hold, if it must."""
        try:
            self.zones.refresh()
        except WhynotError as error:
            return str(error)
        if self._raw_map is None:
            return None
        mismatch = self.zones.map_verifier.find_map_mismatch(self._raw_map, (*self.zones, *self._static_keepouts))
        return mismatch and f"{mismatch}; {describe_remedy('Navigator.confirm_zones')}"


def _validate_time(time: float | None) -> float:
    if time is None:
        return monotonic()
    if not (isinstance(time, Real) and math.isfinite(time)):
        raise InvalidInputError(f"time must be a finite number of seconds, got {time!r:.60}")
    return float(time)


def _open_zone_store(path: Path | str | None) -> NeverGo:
    """Refuse a missing file, so that a mistyped name is not taken for having no zones."""
    zones = NeverGo(path)
    if zones.file and not zones.file.exists():
        raise FileAccessError(f"zones file {zones.file} does not exist; to create it, pass zones=whynot.NeverGo(FILE)")
    return zones
