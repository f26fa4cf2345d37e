"""Detects a frontier that does not recede although the robot is at it."""

from dataclasses import dataclass, field

import numpy as np

from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import MIN_MOVE_DISTANCE_M, Subgoal
from whynot.planning.usage import UsageTracker

_AT_SUBGOAL_DISTANCE_M = 2 * MIN_MOVE_DISTANCE_M
_MAX_STALL_DISTANCE_M = 4.0
_MAX_STALL_DURATION_S = 20.0
_MIN_NEW_AREA_M2 = 0.1


@dataclass
class _Visit:
    """The motion and time spent at one subgoal since the reachable area last grew."""

    subgoal_id: int
    start_area_m2: float
    usage: UsageTracker = field(default_factory=UsageTracker)

    def record(self, planning_map: PlanningMap, now_s: float) -> None:
        self.usage.add_position(planning_map.pose[:2])
        self.usage.add_time(now_s)


class StallDetector:
    """Measures meters and seconds, so its result does not depend on how often decisions are made."""

    def __init__(self) -> None:
        self._visit: _Visit | None = None

    def find_stalled_subgoal(
        self, planning_map: PlanningMap, active_subgoal: Subgoal | None, now_s: float
    ) -> int | None:
        """Return the active subgoal's id once the robot has driven or stood at it too long without revealing space."""
        visit = self._visit
        if active_subgoal is None or active_subgoal.robot_distance > _AT_SUBGOAL_DISTANCE_M:
            if visit:  # Driving toward a distant subgoal does not count.
                visit.usage.pause()
                visit.record(planning_map, now_s)
            return None
        area_m2 = np.count_nonzero(planning_map.reachable) * planning_map.grid.resolution**2
        if visit is None or visit.subgoal_id != active_subgoal.id or area_m2 > visit.start_area_m2 + _MIN_NEW_AREA_M2:
            visit = self._visit = _Visit(active_subgoal.id, area_m2)
        visit.record(planning_map, now_s)
        if visit.usage.distance_m <= _MAX_STALL_DISTANCE_M and visit.usage.duration_s <= _MAX_STALL_DURATION_S:
            return None
        self.reset()
        return active_subgoal.id

    def reset(self) -> None:
        self._visit = None
