"""Extracts one subgoal from each frontier, with its distances from the robot and to the goal."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from whynot.mapping.distance_field import NEIGHBOR_OFFSETS
from whynot.mapping.frontiers import borders_traversable_unknown, find_frontiers, get_neighbor_cells
from whynot.mapping.grid import Floats, Point
from whynot.mapping.planning_map import PlanningMap

MIN_MOVE_DISTANCE_M = 0.5  # A path follower counts a nearer target as reached, and would not move.


@dataclass(frozen=True, eq=False)
class Subgoal:
    """A frontier, as an action that the planner can choose. Lengths are in metres.

    Attributes:
        position: The frontier point on the shortest path to the goal, if all unknown space were free.
        heading: The yaw at `position` that faces unknown space.
        frontier: The centers (n, 2) of the frontier's cells.
        length: Length of the frontier.
        robot_distance: Path length from the robot through known free space.
        least_success_cost: Path length to the goal, if all unknown space were free.
        unseen_distance: The same, for a path that never re-enters reachable space.
    """

    id: int
    position: Point
    heading: float
    frontier: Floats
    length: float
    robot_distance: float
    least_success_cost: float
    unseen_distance: float

    @property
    def is_dead_end(self) -> bool:
        """Whether the known map already disconnects the space behind the frontier from the goal."""
        return math.isinf(self.unseen_distance)


def find_subgoals(planning_map: PlanningMap) -> list[Subgoal]:
    """Return the subgoals, with ids in order of `robot_distance + unseen_distance`, so dead ends come last."""
    cells, start_indices = find_frontiers(planning_map)
    if not len(cells):
        return []
    grid, cell_counts = planning_map.grid, np.diff(start_indices, append=len(cells))
    end_indices = start_indices + cell_counts
    neighbors = get_neighbor_cells(cells)
    is_unreached = planning_map.unreached_mask.take(neighbors[..., 0] * grid.cells.shape[1] + neighbors[..., 1])
    neighbor_distances_m = np.where(is_unreached, planning_map.unseen_distance_field.get_distances(neighbors), np.inf)
    unseen_distances_m = (
        neighbor_distances_m.T.copy().min(0) + grid.resolution
    )  # numpy is slow along a short last axis.
    robot_distances_m = planning_map.robot_distance_field.get_distances(cells)

    # From here on, the distance arrays have one element for each frontier.
    selected = _select_frontier_cells(start_indices, cell_counts, robot_distances_m, unseen_distances_m)
    points = grid.cells_to_world(cells)
    euclidean_distances_m = np.linalg.norm(points[selected] - planning_map.goal, axis=1)
    unseen_distances_m = np.maximum(unseen_distances_m[selected], euclidean_distances_m)
    robot_distances_m = robot_distances_m[selected]
    optimistic_field = planning_map.compute_goal_distance_field(
        ~planning_map.blocked, planning_map.block_size, target_cells=cells[selected]
    )
    min_costs_m = np.clip(optimistic_field.get_distances(cells[selected]), euclidean_distances_m, unseen_distances_m)
    normals = is_unreached[selected] @ NEIGHBOR_OFFSETS
    headings = np.arctan2(normals[:, 0], normals[:, 1]) + grid.origin[2]

    # Small or narrow patches of unknown cells inside a room are dead ends that no user would ask about.
    is_retained = np.isfinite(unseen_distances_m)
    is_long = cell_counts * grid.resolution > 4 * planning_map.settings.robot_radius
    for index in np.flatnonzero(~is_retained & is_long):
        is_retained[index] = borders_traversable_unknown(planning_map, cells[start_indices[index] : end_indices[index]])
    order = np.lexsort((robot_distances_m, robot_distances_m + unseen_distances_m))
    return [
        Subgoal(
            id=subgoal_id,
            position=tuple(points[selected[index]].tolist()),
            heading=math.remainder(headings[index], math.tau),
            frontier=points[start_indices[index] : end_indices[index]],
            length=float(cell_counts[index] * grid.resolution),
            robot_distance=float(robot_distances_m[index]),
            least_success_cost=float(min_costs_m[index]),
            unseen_distance=float(unseen_distances_m[index]),
        )
        for subgoal_id, index in enumerate(order[is_retained[order]].tolist())
    ]


def _select_frontier_cells(
    start_indices: NDArray[np.int64],
    cell_counts: NDArray[np.int64],
    robot_distances_m: Floats,
    unseen_distances_m: Floats,
) -> NDArray[np.int64]:
    """Return the index of each frontier's cell with the lowest total cost, among those that make the robot move."""

    def reduce_by_frontier(function: np.ufunc, values: Floats) -> Floats:
        return function.reduceat(values, start_indices).repeat(cell_counts)

    is_dead_end = np.isinf(reduce_by_frontier(np.minimum, unseen_distances_m))
    total_costs_m = robot_distances_m + np.where(is_dead_end, 0.0, unseen_distances_m)
    max_distances_m = reduce_by_frontier(np.maximum, np.where(np.isfinite(total_costs_m), robot_distances_m, 0.0))
    total_costs_m[robot_distances_m < np.minimum(max_distances_m, MIN_MOVE_DISTANCE_M)] = np.inf
    best_indices = np.flatnonzero(total_costs_m == reduce_by_frontier(np.minimum, total_costs_m))
    return best_indices[best_indices.searchsorted(start_indices)]
