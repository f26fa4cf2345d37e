"""Track the subgoals that a new keepout removed, so that decisions still list them and `why_not` can explain them."""

from collections.abc import Iterator, Sequence

from whynot.keepout.regions import Keepouts, find_keepout_at, rasterize_keepouts
from whynot.mapping.grid import inflate_mask
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal
from whynot.planning.decision import ExcludedSubgoal, ExclusionReason

_MAX_TRACKED_SUBGOALS = 50


class KeepoutSubgoalTracker:
    def __init__(self) -> None:
        self._blocked: list[ExcludedSubgoal] = []
        self._previous_inputs: tuple[PlanningMap, Sequence[Subgoal], Keepouts] | None = None

    def update(
        self, planning_map: PlanningMap, subgoals: Sequence[Subgoal], keepouts: Keepouts
    ) -> list[ExcludedSubgoal]:
        """Return the blocked subgoals. Each is tracked for as long as its `barred_at` point is inside a keepout."""
        previous_map, previous_subgoals, previous_keepouts = self._previous_inputs or (planning_map, subgoals, keepouts)
        self._previous_inputs = planning_map, subgoals, keepouts
        if keepouts == previous_keepouts:
            return self._blocked
        current_ids = {subgoal.id for subgoal in subgoals}
        removed = [
            subgoal
            for subgoal in previous_subgoals
            if subgoal.id not in current_ids and not planning_map.is_reachable(subgoal.position)
        ]
        new_keepouts = tuple(keepout for keepout in keepouts if keepout not in previous_keepouts)
        blocked = [
            subgoal for subgoal in self._blocked if subgoal.barred_at and find_keepout_at(keepouts, subgoal.barred_at)
        ]
        if removed and new_keepouts:
            blocked += _find_blocked_subgoals(previous_map, removed, new_keepouts)
        self._blocked = blocked[-_MAX_TRACKED_SUBGOALS:]
        return self._blocked


def _find_blocked_subgoals(
    planning_map: PlanningMap, subgoals: Sequence[Subgoal], keepouts: Keepouts
) -> Iterator[ExcludedSubgoal]:
    """Yield each subgoal whose path in `planning_map` collides with `keepouts`, with a point near the collision."""
    grid, robot_radius_m = planning_map.grid, planning_map.settings.robot_radius
    keepout_mask = rasterize_keepouts(keepouts, grid) & ~planning_map.obstacles
    inflated_mask = inflate_mask(keepout_mask, robot_radius_m, grid.resolution)
    for subgoal in subgoals:
        path_cells = planning_map.robot_distance_field.trace_path(grid.world_to_cell(subgoal.position))
        if not len(blocked_cells := path_cells[inflated_mask[tuple(path_cells.T)]]):
            continue
        nearby_cells = planning_map.get_cells_within(blocked_cells[0], robot_radius_m + 3 * grid.resolution)
        points = map(grid.cell_to_world, nearby_cells[keepout_mask[tuple(nearby_cells.T)]])
        if blocking_point := next((point for point in points if find_keepout_at(keepouts, point)), None):
            yield ExcludedSubgoal(
                id=subgoal.id,
                reason=ExclusionReason.OFF_LIMITS,
                position=subgoal.position,
                robot_distance=subgoal.robot_distance,
                barred_at=blocking_point,
            )
