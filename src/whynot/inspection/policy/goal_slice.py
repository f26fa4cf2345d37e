"""A slice through the policy: on one partial map, the subgoal that is chosen for each position of the goal."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whynot.errors import ConfigError
from whynot.estimation.inference import estimate_subgoals
from whynot.estimation.protocol import Observation, uses_merged_subgoals
from whynot.inspection.scene import Scene
from whynot.mapping.frontiers import find_frontiers
from whynot.mapping.grid import Cell, Floats, Point
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoal_merging import extract_subgoals
from whynot.planning.planner import SubgoalPlanner

# The entries of `GoalSlice.chosen_ids` that are not subgoal ids.
GOAL_REACHABLE = -1  # The robot drives to the goal through known space.
GOAL_UNREACHABLE = -2  # The goal is in an obstacle, or no subgoal can lead to it.

_MAX_GOAL_COUNT = 40_000
_MAX_MARGIN_M = 1000


class GoalSlice(NamedTuple):
    """The planner's choice on a grid of goal positions.

    Attributes:
        chosen_ids: Shape (len(y), len(x)): a subgoal id, GOAL_REACHABLE or GOAL_UNREACHABLE.
        cost_margins_m: Same shape: the runner-up's expected cost minus the chosen subgoal's, or infinity.
        frontiers: The frontier points, shape (n, 2), of each subgoal in `chosen_ids`.
    """

    x: Floats
    y: Floats
    chosen_ids: NDArray[np.int64]
    cost_margins_m: Floats
    frontiers: dict[int, Floats]

    def to_dict(self) -> dict[str, Any]:
        return {
            "x": self.x.tolist(),
            "y": self.y.tolist(),
            "chosen": self.chosen_ids.tolist(),
            "lead_m": np.where(np.isinf(self.cost_margins_m), np.array(None), self.cost_margins_m).tolist(),
            "frontiers": {subgoal_id: points.round(3).tolist() for subgoal_id, points in self.frontiers.items()},
        }


def choices_by_goal(
    scene: Scene, *, goals: int = 900, margin: float = 8.0, track: Callable[[list], Iterable] = iter
) -> GoalSlice:
    """Plan on the scene's map for a grid of goal positions, with no switch cost or advice.

    Subgoals keep the decision's ids, and frontiers that it does not list get new ones.

    Args:
        goals: The approximate number of goal positions.
        margin: The distance in meters by which the grid extends beyond the known map.
        track: A progress callback that wraps the list of tasks.
    """
    if not 1 <= goals <= _MAX_GOAL_COUNT:
        raise ConfigError(f"the number of goals must be from 1 to {_MAX_GOAL_COUNT:,}, got {goals}")
    if not 0 <= margin <= _MAX_MARGIN_M:
        raise ConfigError(f"margin must be from 0 to {_MAX_MARGIN_M:,} m, got {margin}")
    planning_map = scene.observation.terrain
    grid = planning_map.grid
    known_points = np.vstack([grid.cells_to_world(np.argwhere(grid.cells >= 0)), planning_map.pose[:2]])
    lower_corner = known_points.min(0) - margin
    size_m = np.ptp(known_points, axis=0) + 2 * margin + grid.resolution
    spacing_m = math.sqrt(size_m.prod() / goals)
    x, y = (
        start + (np.arange(math.ceil(length_m / spacing_m)) + 0.5) * spacing_m
        for start, length_m in zip(lower_corner, size_m, strict=True)
    )
    frontiers = _find_frontiers_by_id(scene)
    ids_by_first_cell = {grid.world_to_cell(points[0]): subgoal_id for subgoal_id, points in frontiers.items()}
    chosen_ids, cost_margins_m = np.full((len(y), len(x)), GOAL_UNREACHABLE), np.full((len(y), len(x)), np.inf)
    for row, column in track(list(np.ndindex(chosen_ids.shape))):
        goal = float(x[column]), float(y[row])
        chosen_ids[row, column], cost_margins_m[row, column] = _choose_subgoal(scene, ids_by_first_cell, goal)
    chosen_frontiers = {subgoal_id: points for subgoal_id, points in frontiers.items() if subgoal_id in chosen_ids}
    return GoalSlice(x, y, chosen_ids, cost_margins_m, chosen_frontiers)


def _find_frontiers_by_id(scene: Scene) -> dict[int, Floats]:
    """Return each frontier's points, under the id of the decision's subgoal on it or else under a new id."""
    planning_map, first_unused_id = scene.observation.terrain, max(scene.decision.ids) + 1
    cells, start_indices = find_frontiers(planning_map)
    positions, tolerance_m = scene.decision.positions, planning_map.grid.resolution / 2
    frontiers: dict[int, Floats] = {}
    for index, points in enumerate(np.split(planning_map.grid.cells_to_world(cells), start_indices[1:])):
        matching_ids = (
            subgoal_id
            for subgoal_id, position in positions.items()
            if subgoal_id not in frontiers and np.linalg.norm(points - position, axis=1).min() < tolerance_m
        )
        frontiers[next(matching_ids, first_unused_id + index)] = points
    return frontiers


def _choose_subgoal(scene: Scene, ids_by_first_cell: dict[Cell, int], goal: Point) -> tuple[int, float]:
    """Return the entries of `chosen_ids` and `cost_margins_m` for one goal."""
    scene_map = scene.observation.terrain
    planning_map = PlanningMap(scene_map.grid, scene_map.pose, goal, scene_map.settings)
    if planning_map.reachable_goal:
        return GOAL_REACHABLE, math.inf
    if planning_map.is_goal_in_obstacle:
        return GOAL_UNREACHABLE, math.inf
    subgoals = [
        replace(subgoal, id=ids_by_first_cell[scene_map.grid.world_to_cell(subgoal.frontier[0])])
        for subgoal in extract_subgoals(planning_map, merge=uses_merged_subgoals(scene.estimator))
    ]
    estimates = estimate_subgoals(scene.estimator, Observation(planning_map, scene.observation.views), subgoals)
    decision = SubgoalPlanner(planning_map.settings).decide(planning_map, subgoals, estimates)
    if chosen := decision.chosen:
        return chosen.id, decision.compute_cost_margin(chosen.id)
    return GOAL_UNREACHABLE, math.inf
