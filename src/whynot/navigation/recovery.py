"""Recovery from blocked paths. People and doors move, so the robot waits and inspects before it turns away."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import Field

from whynot.io import StrictModel
from whynot.keepout.regions import Keepouts
from whynot.mapping.grid import Cells, Floats, Point
from whynot.mapping.planning_map import PlanningMap
from whynot.navigation.blockages import INSPECTION_RADIUS_M, Blockage, BlockageDetector
from whynot.planning.decision import Decision
from whynot.planning.usage import UsageTracker

DEFAULT_RECOVERY_TIMEOUT_S = 180.0
_DYNAMIC_OBSTACLE_WAIT_S = 20.0  # First visit to a blockage in previously free space.
_OBSERVE_DURATION_S = 6.0  # Repeat visits, and all other blockages.
_INSPECTION_LIFETIME_S = 240.0  # After this, a wall is worth inspecting again.
_MIN_OPEN_DURATION_S = 10.0  # A path must stay open this long to end a search, since one may flicker.
_APPROACH_TIMEOUT_S = 30.0  # Without progress toward a viewpoint for this long, its blockage counts as inspected.
_STANDOFF_DISTANCE_M = 0.8
_ARRIVAL_TOLERANCE_M = 0.6
_MAX_SHORTCUT_DISTANCE_M = 15.0
_REVISIT_INTERVAL_M = 15.0  # Multiplied by 1 + the number of earlier waits.


class RecoveryConfig(StrictModel):
    give_up_after: float = Field(
        DEFAULT_RECOVERY_TIMEOUT_S,
        ge=0,
        description="Recovery timeout: how long the robot waits and inspects blockages, with no path to the goal,"
        " before the trip fails, in seconds. 0 disables recovery.",
    )


class RecoveryAction(NamedTuple):
    """What to do instead of driving to the decision's target."""

    viewpoint: Point | None  # None to stand still.
    reason: str  # A clause for the status text.
    has_timed_out: bool = False


class _Closure(NamedTuple):
    """An obstacle that appeared across the path being driven."""

    position: Point
    target: Point
    time_s: float


class _Inspection(NamedTuple):
    """A visit to one blockage."""

    blockage: Blockage
    min_remaining_m: float  # The lowest path length to the viewpoint so far.
    progress_time_s: float
    is_repeat: bool = False

    def is_obsolete(self, planning_map: PlanningMap) -> bool:
        """Return True if the blockage has cleared, or another has appeared before it."""
        position, far_side = self.blockage
        has_cleared = far_side is not None and planning_map.is_reachable(far_side)
        return has_cleared or not len(_get_reachable_cells_near(planning_map, position))


class _InspectionRecord(NamedTuple):
    position: Point
    time_s: float


@dataclass
class _Search:
    """A period with no path to the goal."""

    start_time_s: float
    update_time_s: float
    driving_duration_s: float = 0.0
    round_count: int = 0
    dynamic_records: list[_InspectionRecord] = field(default_factory=list)  # Blockages in previously free space.
    wall_records: list[_InspectionRecord] = field(default_factory=list)


class BlockedPathRecovery:
    """Overrides a decision where waiting at a blockage, or inspecting one, may open a path.

    With no path left, it times out after `give_up_after` seconds of standing and observing. Blockages may be across
    the building, so driving between them does not count, up to twice as long again.
    """

    def __init__(self, config: RecoveryConfig) -> None:
        self._timeout_s = config.give_up_after
        self._detector = BlockageDetector()
        self._previous_plan: tuple[PlanningMap, Point] | None = None  # The map and target that were last followed.
        self._closure: _Closure | None = None
        self._wait_positions: list[Point] = []
        self._inspection: _Inspection | None = None
        self._search: _Search | None = None
        self._usage_since_inspection = UsageTracker()

    def update(self, planning_map: PlanningMap, decision: Decision, now_s: float) -> RecoveryAction | None:
        """Take the next decision that is not halted, and return None if the robot should follow it."""
        self._detector.update(planning_map)
        if self._inspection and self._inspection.is_obsolete(planning_map):
            self._inspection = None
        if self._timeout_s and (action := self._wait_at_closure(planning_map, now_s)):
            return action
        if decision.target is None:
            return self._search_for_path(planning_map, decision, now_s)
        if self._search:
            self._inspection = None
            if now_s - self._search.update_time_s > _MIN_OPEN_DURATION_S:
                self._search = None
        elif self._timeout_s and (action := self._inspect_shortcut(planning_map, decision.off_limits, now_s)):
            return action
        self._previous_plan = planning_map, decision.target
        return None

    def _wait_at_closure(self, planning_map: PlanningMap, now_s: float) -> RecoveryAction | None:
        previous_plan, self._previous_plan = self._previous_plan, None
        position = previous_plan and _find_new_closure(planning_map, *previous_plan)
        if previous_plan and position and not self._has_waited_near(position):
            self._closure = _Closure(position, previous_plan[1], now_s)
            self._wait_positions.append(position)
        if (closure := self._closure) is None:
            return None
        has_reopened = len(_get_reachable_cells_near(planning_map, closure.target)) > 0
        if has_reopened or now_s - closure.time_s > min(_DYNAMIC_OBSTACLE_WAIT_S, self._timeout_s):
            self._closure = None
            return None
        return RecoveryAction(_find_viewpoint(planning_map, closure.position), "something has moved into the way")

    def _inspect_shortcut(self, planning_map: PlanningMap, keepouts: Keepouts, now_s: float) -> RecoveryAction | None:
        self._usage_since_inspection.add_position(planning_map.pose[:2])
        if not self._detector.has_dynamic_obstacles or planning_map.reachable_goal:
            self._inspection = None
        elif self._inspection is None and (blockage := self._select_shortcut_blockage(planning_map, keepouts)):
            self._inspection = _Inspection(blockage, math.inf, now_s)
        if (inspection := self._inspection) is None:
            return None
        viewpoint = self._advance_inspection(planning_map, now_s)
        if self._inspection:
            return RecoveryAction(viewpoint, "what blocks a much shorter way may move")
        self._wait_positions.append(inspection.blockage.position)
        self._usage_since_inspection = UsageTracker()
        return None

    def _select_shortcut_blockage(self, planning_map: PlanningMap, keepouts: Keepouts) -> Blockage | None:
        """Select a blockage once if it is near, and again whenever the detour has cost more than returning would."""
        detour_m = self._usage_since_inspection.distance_m
        is_overdue = detour_m >= _REVISIT_INTERVAL_M * (1 + len(self._wait_positions))
        blockage = self._detector.find_shortcut_blockage(planning_map, keepouts, include_small_obstacles=is_overdue)
        if blockage is None:
            return None
        distance_m = planning_map.get_robot_distance(blockage.position)
        is_near = distance_m <= _MAX_SHORTCUT_DISTANCE_M and not self._has_waited_near(blockage.position)
        return blockage if is_near or (is_overdue and detour_m >= 2 * distance_m) else None

    def _has_waited_near(self, position: Point) -> bool:
        """The robot waits only once at each position, or a flickering wall would hold it forever."""
        return any(math.dist(position, earlier) <= INSPECTION_RADIUS_M for earlier in self._wait_positions)

    def _search_for_path(self, planning_map: PlanningMap, decision: Decision, now_s: float) -> RecoveryAction:
        if self._search is None:
            self._search, self._inspection = _Search(now_s, now_s), None
        search = self._search
        if self._inspection is None:
            blockage = self._select_next_blockage(planning_map, decision.off_limits, search, now_s)
            self._inspection = blockage and _Inspection(blockage, math.inf, now_s, is_repeat=search.round_count > 0)
        inspection, viewpoint = self._inspection, self._advance_inspection(planning_map, now_s)
        if inspection and not self._inspection:
            records = search.dynamic_records if inspection.blockage.far_side else search.wall_records
            records.append(_InspectionRecord(inspection.blockage.position, now_s))
        search.driving_duration_s += now_s - search.update_time_s if viewpoint else 0.0
        search.update_time_s = now_s
        counted_s = now_s - search.start_time_s - min(search.driving_duration_s, 2 * self._timeout_s)
        has_timed_out = counted_s >= self._timeout_s
        return RecoveryAction(None if has_timed_out else viewpoint, str(decision.no_way), has_timed_out)

    def _select_next_blockage(
        self, planning_map: PlanningMap, keepouts: Keepouts, search: _Search, now_s: float
    ) -> Blockage | None:
        """Select every dynamic blockage in turn, then walls: twice as many in each round."""
        search.wall_records = [r for r in search.wall_records if now_s - r.time_s < _INSPECTION_LIFETIME_S]
        inspected_positions = [record.position for record in search.dynamic_records + search.wall_records]
        blockage = self._detector.find_best_blockage(planning_map, keepouts, inspected_positions)
        if blockage is None:
            search.wall_records = []
        if (blockage and blockage.far_side) or not search.dynamic_records:
            return blockage
        recent_wall_count = sum(record.time_s > search.dynamic_records[-1].time_s for record in search.wall_records)
        if blockage and recent_wall_count < 2**search.round_count:
            return blockage
        search.dynamic_records, search.round_count = [], search.round_count + 1
        return self._select_next_blockage(planning_map, keepouts, search, now_s)

    def _advance_inspection(self, planning_map: PlanningMap, now_s: float) -> Point | None:
        """Return the viewpoint to drive to. Return None to stand and observe, or if the inspection has ended."""
        if (inspection := self._inspection) is None:
            return None
        position, far_side = inspection.blockage
        # An obstacle that outlasted one wait may be hidden around a corner, or be permanent.
        standoff_m = 0.0 if far_side and inspection.is_repeat else _STANDOFF_DISTANCE_M
        viewpoint = _find_viewpoint(planning_map, position, standoff_m)
        observe_s = _DYNAMIC_OBSTACLE_WAIT_S if far_side and not inspection.is_repeat else _OBSERVE_DURATION_S
        remaining_m = planning_map.get_robot_distance(viewpoint) if viewpoint else 0.0
        if remaining_m < inspection.min_remaining_m - _ARRIVAL_TOLERANCE_M:
            self._inspection = inspection._replace(min_remaining_m=remaining_m, progress_time_s=now_s)
        elif now_s - inspection.progress_time_s > (_APPROACH_TIMEOUT_S if viewpoint else observe_s):
            self._inspection = viewpoint = None
        return viewpoint


def _find_new_closure(planning_map: PlanningMap, previous_map: PlanningMap, target: Point) -> Point | None:
    """Return where the path to `target` now ends, if an obstacle in the middle of open floor has cut it."""
    if len(_get_reachable_cells_near(planning_map, target)):
        return None
    path, grid = previous_map.route_to(target), planning_map.grid
    cut_index = next((i for i, point in enumerate(path) if i and not planning_map.is_reachable(point)), None)
    if cut_index is None:
        return None
    cells = planning_map.get_cells_within(grid.world_to_cell(path[cut_index]), 2 * planning_map.settings.robot_radius)
    obstacle_points = grid.cells_to_world(cells[planning_map.obstacles[tuple(cells.T)]])
    x, y = path[cut_index - 1].tolist()
    return (x, y) if any(_is_open_floor(previous_map, point) for point in obstacle_points) else None


def _is_open_floor(planning_map: PlanningMap, point: Floats) -> bool:
    """Return False beside a wall or a frontier, where noise makes obstacles appear and vanish."""
    cells = planning_map.get_cells_within(planning_map.grid.world_to_cell(point), planning_map.settings.robot_radius)
    return planning_map.is_reachable(point) and bool(planning_map.free[tuple(cells.T)].all())


def _get_reachable_cells_near(planning_map: PlanningMap, position: Point) -> Cells:
    cells = planning_map.get_cells_within(planning_map.grid.world_to_cell(position), _ARRIVAL_TOLERANCE_M)
    return cells[planning_map.reachable[tuple(cells.T)]]


def _find_viewpoint(
    planning_map: PlanningMap, position: Point, standoff_m: float = _STANDOFF_DISTANCE_M
) -> Point | None:
    """Return where to drive to observe `position`, or None if the robot is there or cannot get there."""
    cells = _get_reachable_cells_near(planning_map, position)
    if not len(cells):
        return None
    path = planning_map.robot_distance_field.trace_path(cells[0])
    distances_m = planning_map.robot_distance_field.get_distances(path)
    if distances_m[0] <= standoff_m + _ARRIVAL_TOLERANCE_M:
        return None
    return planning_map.grid.cell_to_world(path[(distances_m <= distances_m[0] - standoff_m).argmax()])
