"""Runs a navigator in open loop along a logged trajectory: its decisions do not affect the robot's motion."""

import math

from whynot.errors import InvalidGoalError, WhynotError
from whynot.mapping.grid import Point
from whynot.mapping.laser_mapper import LaserMapper
from whynot.mapping.planning_map import PlanningMap
from whynot.navigation.navigator import Navigator
from whynot.planning.decision import Decision
from whynot.replay.log import SensorFrame, SkipLog


class OfflineRunner:
    """Maps every scan, and decides every `decision_interval_m` until the goal is within that distance."""

    def __init__(
        self, navigator: Navigator, mapper: LaserMapper, goal: Point, decision_interval_m: float, skip_log: SkipLog
    ) -> None:
        self._navigator = navigator
        self._mapper = mapper
        self._goal = goal
        self._decision_interval_m = decision_interval_m
        self._min_step_m = decision_interval_m / 4
        self._skip_log = skip_log
        self._pending_frame: SensorFrame | None = None  # The latest frame, until a decision is attempted at it.
        self._next_decision_distance_m = 0.0
        self._is_at_goal = False
        self.path: list[Point] = []
        self.distance_traveled_m = 0.0
        self.mapped_scan_count = 0
        self.decision_count = 0
        self.subgoal_decision_count = 0  # Decisions with at least one candidate subgoal.
        self.last_decision: Decision | None = None

    @property
    def has_arrived(self) -> bool:
        decision = self.last_decision
        tolerance_m = max(self._decision_interval_m, self._navigator.settings.goal_tolerance)
        return bool(decision and decision.arrival and decision.arrival_distance <= tolerance_m)

    def process_frame(self, frame: SensorFrame) -> None:
        """Add the frame's scan to the map, and decide if a decision is due."""
        if not self._map_scan(frame) or self.has_arrived:
            return
        self._pending_frame, position = frame, frame.pose[:2]
        # The pose noise of a stationary robot must not accumulate as distance.
        if not self.path or math.dist(self.path[-1], position) >= self._min_step_m:
            self._extend_path(position)
        was_at_goal = self._is_at_goal
        self._is_at_goal = math.dist(position, self._goal) <= self._navigator.settings.goal_tolerance
        if self.distance_traveled_m >= self._next_decision_distance_m or (self._is_at_goal and not was_at_goal):
            self.decide_at_pending_frame()

    def decide_at_pending_frame(self) -> None:
        """Decide at the latest frame, unless that has already been attempted."""
        frame, self._pending_frame = self._pending_frame, None
        if frame is None:
            return
        grid = self._mapper.grid
        try:
            planning_map = PlanningMap(grid, frame.pose, self._goal, self._navigator.settings)
            if planning_map.is_goal_in_obstacle and self.last_decision is None:
                raise InvalidGoalError("the goal is inside an obstacle")
        except WhynotError as error:
            # The map may still show a person who has since moved. Retry after a short distance.
            self._skip_log.record_skip("decisions", error)
            self._next_decision_distance_m = self.distance_traveled_m + self._min_step_m
            return
        self.last_decision = self._navigator.decide(grid, frame.pose, self._goal, panorama=frame.decode_view())
        self._extend_path(frame.pose[:2])
        self.decision_count += 1
        self.subgoal_decision_count += bool(self.last_decision.subgoals)
        self._next_decision_distance_m = self.distance_traveled_m + self._decision_interval_m

    def _map_scan(self, frame: SensorFrame) -> bool:
        """Add the frame's scan to the map. Return False if it was skipped."""
        try:
            self._mapper.add(frame.scan)
        except WhynotError as error:
            self._skip_log.record_skip("scans too far from the rest", error)
            return False
        if failure := self._mapper.failures.get(frame.scan.sensor):
            self._skip_log.record_skip("scans of a failed laser", f"{frame.scan.sensor or 'the laser'}: {failure}")
            return False
        self.mapped_scan_count += 1
        return True

    def _extend_path(self, position: Point) -> None:
        self.distance_traveled_m += math.dist(self.path[-1], position) if self.path else 0.0
        self.path.append(position)
