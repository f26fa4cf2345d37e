"""Computes subgoals' true properties from a map that shows more than the robot knew."""

from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.config import Settings
from whynot.estimation.protocol import Estimate, Observation
from whynot.estimation.sample import Connectivity, Labels
from whynot.mapping.distance_field import DistanceField, GridGraph
from whynot.mapping.frontiers import get_neighbor_cells
from whynot.mapping.grid import (
    Cell,
    Cells,
    Floats,
    GridMap,
    Mask,
    Point,
    crop_padded,
    get_disc_offsets,
    inflate_mask,
)
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal

# The model of a visit to a dead end, fitted to the planner's rollouts on validation floors.
_VISIBLE_DEPTH_M = 4.0  # The laser reveals this much of a dead end without the robot entering it.
_MIN_EXPLORATION_COST_M = 1.0  # If a visit were free, any dead end along the way would tie with the best subgoal.
_PATH_LENGTH_WEIGHT = 0.1  # Meters nearer to the goal for which the robot drives one more meter into a dead end.


class Oracle:
    """Holds the true map, a later one or a prior one. As an estimator, it shows how well perfect estimates would plan.

    Args:
        grid: Defines the frame of the masks.
        traversable_mask: Cells where the robot is known to fit.
        unexplored_mask: Cells where it may fit. None if the map is complete.
    """

    revision = "true"

    def __init__(self, grid: GridMap, traversable_mask: Mask, unexplored_mask: Mask | None = None) -> None:
        self.grid, self.traversable_mask, self.unexplored_mask = grid, traversable_mask, unexplored_mask
        self._graphs: dict[int, GridGraph] = {}

    @classmethod
    def from_later_map(cls, grid: GridMap, settings: Settings) -> "Oracle":
        """Create an oracle from a robot's own map, which may be incomplete."""
        # Padded, since a path around the outside is unexplored too.
        margin_cells = round(settings.robot_radius / grid.resolution) + 3
        row_count, column_count = grid.cells.shape
        grid = grid.crop((-margin_cells, -margin_cells), (row_count + margin_cells, column_count + margin_cells))
        has_clearance = ~inflate_mask(grid.cells >= settings.occupied_threshold, settings.robot_radius, grid.resolution)
        is_free = grid.cells.view(np.uint8) <= settings.free_threshold
        return cls(grid, has_clearance & is_free, has_clearance & ~is_free)

    def find_goal_cell(self, goal: Point, tolerance_m: float) -> Cell:
        """Return the nearest traversable cell within `tolerance_m` of `goal`, or else the nearest cell of the grid."""
        center = self.clip_cells(np.array(self.grid.world_to_cell(goal)))
        cells = self.clip_cells(center + get_disc_offsets(tolerance_m / self.grid.resolution))
        row, column = cells[self.traversable_mask[tuple(cells.T)].argmax()].tolist()
        return row, column

    def get_graph(self, block_size: int) -> GridGraph:
        """Return the graph of `traversable_mask`, which all the decisions in this map share."""
        if block_size not in self._graphs:
            self._graphs[block_size] = GridGraph(self.traversable_mask, self.grid.resolution, block_size)
        return self._graphs[block_size]

    def clip_cells(self, cells: Cells) -> Cells:
        return np.clip(cells, 0, np.subtract(self.traversable_mask.shape, 1))

    def estimate(self, observation: Observation, subgoals: Sequence[Subgoal]) -> list[Estimate]:
        ground_truth = SubgoalGroundTruth(self, observation.terrain, subgoals)
        return [
            Estimate(success, cost_m * success, cost_m * (1 - success))
            for success, cost_m in zip(ground_truth.success, ground_truth.costs_m, strict=True)
        ]


class SubgoalGroundTruth:
    """The true properties of one decision's n subgoals, computed on first use. Implements `GroundTruth`.

    The cells of `planning_map` must be aligned with the oracle's.
    """

    def __init__(self, oracle: Oracle, planning_map: PlanningMap, subgoals: Sequence[Subgoal]) -> None:
        self._oracle, self._planning_map, self._subgoals = oracle, planning_map, subgoals
        self._resolution_m = oracle.grid.resolution
        # Subtracting this converts a planning map cell to an oracle cell.
        self._cell_offset = np.array(planning_map.grid.world_to_cell(oracle.grid.cell_to_world((0, 0))))
        self._goal_cell = oracle.find_goal_cell(planning_map.goal, planning_map.settings.goal_tolerance)
        # All the frontiers, concatenated: subgoal i has the cells from _frontier_starts[i] to _frontier_starts[i + 1].
        frontiers = [subgoal.frontier for subgoal in subgoals]
        self._frontier_cells = planning_map.grid.world_to_cells(np.concatenate(frontiers))
        self._frontier_starts = np.cumsum([0, *map(len, frontiers)])
        self._neighbor_cells = oracle.clip_cells(get_neighbor_cells(self._frontier_cells - self._cell_offset))
        bounds = self._cell_offset.tolist(), (self._cell_offset + oracle.traversable_mask.shape).tolist()
        self._reachable_mask = crop_padded(planning_map.reachable, *bounds, False)
        self._unreached_mask = crop_padded(planning_map.unreached_mask, *bounds, True)
        self._component_ids, self._borders_component = self._find_components(oracle.traversable_mask)

    @property
    def labels(self) -> Labels:
        return Labels(*np.array([self.success, self.costs_m, self._compute_costs_to_go()], np.float32))

    @cached_property
    def success(self) -> Floats:
        """1 or 0 for each subgoal, or NaN where unexplored space may yet connect it to the goal."""
        success = self._borders_component[:, self._component_ids[self._goal_cell]].astype(np.float64)
        if (unexplored_mask := self._oracle.unexplored_mask) is not None:
            component_ids, borders_component = self._find_components(self._oracle.traversable_mask | unexplored_mask)
            goal_component = component_ids[self._goal_cell]  # 0 if the goal has turned out to be inside a wall.
            success[(success == 0) & (borders_component[:, goal_component] | (goal_component == 0))] = np.nan
        return success

    @cached_property
    def total_costs_m(self) -> Floats:
        """The path length from the robot to the goal through each subgoal, or infinity if it fails."""
        graph = GridGraph(self._goal_component_mask, self._resolution_m, self._planning_map.block_size)
        leads_to_goal = _lookup_cells(self._goal_component_mask, self._neighbor_cells)
        distance_field = graph.compute_distances(self._goal_cell, target_cells=self._neighbor_cells[leads_to_goal])
        neighbor_costs_m = distance_field.get_distances(self._neighbor_cells)
        success_costs_m = np.where(leads_to_goal, neighbor_costs_m, np.inf).min(1)
        robot_distances_m = self._planning_map.robot_distance_field.get_distances(self._frontier_cells)
        return np.minimum.reduceat(robot_distances_m + success_costs_m, self._frontier_starts[:-1]) + self._resolution_m

    @cached_property
    def costs_m(self) -> Floats:
        """The success cost on success, the exploration cost on failure, and NaN without a label."""
        dead_end_mask = (self._component_ids > 0) & ~self._goal_component_mask
        dead_end_graph = GridGraph(dead_end_mask, self._resolution_m, self._planning_map.coarse_block_size)
        is_entrance = _lookup_cells(self._component_ids, self._neighbor_cells) > 0
        costs_m = np.full(len(self._subgoals), np.nan)
        for index, subgoal in enumerate(self._subgoals):
            if self.success[index] == 1:
                costs_m[index] = max(self.total_costs_m[index] - subgoal.robot_distance, subgoal.least_success_cost)
            elif self.success[index] == 0:
                frontier = slice(self._frontier_starts[index], self._frontier_starts[index + 1])
                entrance_cells = self._neighbor_cells[frontier][is_entrance[frontier]]
                costs_m[index] = self._compute_exploration_cost(dead_end_graph.compute_distances(entrance_cells))
        return costs_m

    def classify_connectivity(self, offsets_m: Floats) -> NDArray[np.uint8]:
        """Return the `Connectivity` at `offsets_m`, shape (n, k, 2), from each subgoal along (row, column)."""
        if self._oracle.unexplored_mask is not None:  # Points that look disconnected may yet be connected.
            return np.full(offsets_m.shape[:2], Connectivity.UNLABELED, np.uint8)
        positions = self._oracle.grid.world_to_grid([subgoal.position for subgoal in self._subgoals])
        cells = self._oracle.clip_cells(np.floor(positions[:, None] + offsets_m / self._resolution_m).astype(np.int64))
        component_ids = _lookup_cells(self._component_ids, cells)
        is_connected = np.take_along_axis(self._borders_component, component_ids, 1)
        return np.select(
            [_lookup_cells(self._reachable_mask, cells), is_connected, component_ids > 0],
            [Connectivity.UNLABELED, Connectivity.CONNECTED, Connectivity.DISCONNECTED],
            Connectivity.BLOCKED,
        ).astype(np.uint8)

    @cached_property
    def _goal_component_mask(self) -> Mask:
        return self._component_ids == (self._component_ids[self._goal_cell] or -1)

    def _compute_exploration_cost(self, dead_end_field: DistanceField) -> float:
        """Return the round trip in meters until the robot sees the dead end's nearest point to the goal.

        A room costs almost nothing, however large, since it is seen from its door. A wing that leads toward the goal
        costs twice its length.
        """
        cells = dead_end_field.reached_cells
        if not len(cells):
            return _MIN_EXPLORATION_COST_M
        depths_m = dead_end_field.get_distances(cells)
        goal_distances_m = np.hypot(*(cells - self._goal_cell).T) * self._resolution_m
        depth_m = depths_m[(goal_distances_m + _PATH_LENGTH_WEIGHT * depths_m).argmin()]
        return max(2 * (float(depth_m) - _VISIBLE_DEPTH_M), _MIN_EXPLORATION_COST_M)

    def _compute_costs_to_go(self) -> Floats:
        planning_map, oracle = self._planning_map, self._oracle
        goal_distance_field = oracle.get_graph(planning_map.block_size).compute_distances(self._goal_cell)
        cells = planning_map.grid.world_to_cells([subgoal.position for subgoal in self._subgoals])
        costs_m = goal_distance_field.get_distances(oracle.clip_cells(cells - self._cell_offset))
        # An unseen wall may block a subgoal's own cell. Then measure from the last traversable cell on the path to it.
        for index in np.flatnonzero(np.isinf(costs_m)):
            path_cells = planning_map.robot_distance_field.trace_path(cells[index])
            path_costs_m = goal_distance_field.get_distances(oracle.clip_cells(path_cells - self._cell_offset))
            step_count = int(np.isfinite(path_costs_m).argmax())
            costs_m[index] = path_costs_m[step_count] + step_count * planning_map.grid.resolution
        return np.where(np.isfinite(costs_m + self.success), costs_m, np.nan)

    def _find_components(self, traversable_mask: Mask) -> tuple[NDArray[np.int32], Mask]:
        """Label the connected components of `traversable_mask` that the robot cannot yet reach.

        Returns:
            Each cell's component id, or 0; and whether each subgoal borders each component, shape (n, components).
        """
        # A noisy map's walls are too thick. The free space under them would connect every subgoal to every other.
        count, component_ids = cv2.connectedComponents((traversable_mask & self._unreached_mask).view(np.uint8))
        subgoal_indices = np.repeat(np.arange(len(self._subgoals)), np.diff(self._frontier_starts))
        borders_component = np.zeros((len(self._subgoals), count), np.bool_)
        borders_component[subgoal_indices[:, None], _lookup_cells(component_ids, self._neighbor_cells)] = True
        borders_component[:, 0] = False
        return np.asarray(component_ids, np.int32), borders_component


def _lookup_cells(values: NDArray, cells: Cells) -> NDArray:
    return values[cells[..., 0], cells[..., 1]]
