"""A partial map for one robot, pose and goal: where the robot fits, what it can reach, and the distances."""

import math
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike

from whynot.config import Settings
from whynot.errors import InvalidInputError
from whynot.mapping.distance_field import DistanceField, GridGraph, compute_octile_distance
from whynot.mapping.grid import (
    Cell,
    Cells,
    Floats,
    GridMap,
    Mask,
    Point,
    Pose,
    compute_bounding_box,
    format_point,
    get_disc_offsets,
    inflate_mask,
    validate_point,
    validate_pose,
)

# Distances that the robot's own path does not depend on are computed on blocks of cells.
_BLOCK_SIZE_M = 0.2  # For distances to the goal.
_COARSE_BLOCK_SIZE_M = 0.4  # For distances between subgoals.
_MAX_OFF_MAP_DISTANCE_M = 3.0  # SLAM crops its map to what the laser saw, which may exclude the robot.


class PlanningMap:
    """The masks and distance fields that planning derives from a map. Each is computed on first use.

    Attributes:
        grid: The known part of the map, with a margin of unknown cells. Every mask and field has its layout.
        block_size: Cells along the side of a graph node, for distances to the goal.
        coarse_block_size: The same, for distances between subgoals.

    Raises:
        InvalidInputError: An argument is malformed, or `pose` is inside an obstacle or far outside the map.
    """

    def __init__(self, grid: GridMap, pose: Pose, goal: Point, settings: Settings | None = None) -> None:
        if not isinstance(grid, GridMap):
            raise InvalidInputError(f"grid must be a GridMap, got {type(grid).__name__}")
        self.settings = settings or Settings()
        self.pose = validate_pose(pose, "pose")
        self.goal = validate_point(goal, "goal")
        # A block wider than the robot could span a wall.
        self.block_size, self.coarse_block_size = (
            max(1, round(min(size_m, 2 * self.settings.robot_radius) / grid.resolution))
            for size_m in (_BLOCK_SIZE_M, _COARSE_BLOCK_SIZE_M)
        )
        self.grid = self._crop_to_known(grid)
        self.robot_cell = self.grid.world_to_cell(self.pose)
        self.goal_cell = self.grid.world_to_cell(self.goal)
        if self.grid.cells[self.robot_cell] >= self.settings.occupied_threshold:
            raise InvalidInputError(f"the pose {format_point(self.pose)} is inside an obstacle")
        self._pairwise_cache: tuple[dict[bytes, int], Floats] = {}, np.zeros((0, 0))

    @cached_property
    def obstacles(self) -> Mask:
        return self.grid.cells >= self.settings.occupied_threshold

    @cached_property
    def free(self) -> Mask:
        """Cells that are known to be free, or are under the robot, where its laser may have no coverage."""
        free = self.grid.cells.view(np.uint8) <= self.settings.free_threshold
        radius_m = max(self.settings.robot_radius, 1.5 * self.grid.resolution)
        free[tuple(self.get_cells_within(self.robot_cell, radius_m).T)] = True
        return free

    @cached_property
    def blocked(self) -> Mask:
        """The obstacles, inflated by the robot's radius."""
        return inflate_mask(self.obstacles, self.settings.robot_radius, self.grid.resolution)

    @cached_property
    def start_cells(self) -> Cells:
        """The robot's cell or, if that is blocked, the free and unblocked cells near it."""
        cells = self._find_unblocked_cells(self.robot_cell, self.settings.robot_radius + 2 * self.grid.resolution)
        return cells[self.free[tuple(cells.T)]]

    @cached_property
    def robot_distance_field(self) -> DistanceField:
        """Distances from the robot through known free space, at full resolution."""
        graph = GridGraph(self.free & ~self.blocked, self.grid.resolution)
        initial_distances_m = compute_octile_distance(self.start_cells - self.robot_cell) * self.grid.resolution
        return graph.compute_distances(self.start_cells, initial_distances_m=initial_distances_m)

    @cached_property
    def reachable(self) -> Mask:
        """Cells that the robot can reach through known free space."""
        return self.robot_distance_field.reached_mask

    @cached_property
    def reachable_graph(self) -> GridGraph:
        """The reachable cells in blocks, for approximate distances."""
        return GridGraph(self.reachable, self.grid.resolution, self.block_size)

    @cached_property
    def coarse_reachable_graph(self) -> GridGraph:
        """The reachable cells in coarse blocks, for distances between subgoals."""
        return GridGraph(self.reachable, self.grid.resolution, self.coarse_block_size)

    @cached_property
    def unreached_mask(self) -> Mask:
        """Cells where the robot may fit, but which it cannot yet reach."""
        return ~(self.blocked | self.reachable)

    @cached_property
    def is_goal_in_obstacle(self) -> bool:
        return self.grid.contains_cell(self.goal_cell) and bool(self.obstacles[self.goal_cell])

    @cached_property
    def goal_cells(self) -> Cells:
        """The goal's cell or, if that is blocked, the unblocked cells within `goal_tolerance`, nearest first."""
        if not self.grid.contains_cell(self.goal_cell) or self.is_goal_in_obstacle:
            return np.empty((0, 2), np.int64)
        return self._find_unblocked_cells(self.goal_cell, self.settings.goal_tolerance)

    @property
    def is_goal_blocked(self) -> bool:
        """Whether the goal is on the grid, and the robot fits at none of the cells that count as the goal."""
        return self.grid.contains_cell(self.goal_cell) and not len(self.goal_cells)

    @cached_property
    def reachable_goal(self) -> Point | None:
        """The position at which to stop, or None if no path through known free space leads to the goal."""
        for cell in self.goal_cells:
            if self.reachable[tuple(cell)]:
                return self.goal if tuple(cell) == self.goal_cell else self.grid.cell_to_world(cell)
        return None

    @cached_property
    def unseen_distance_field(self) -> DistanceField:
        """Distances to the goal along paths that never enter reachable space, if all unknown space were free."""
        return self.compute_goal_distance_field(self.unreached_mask, self.block_size)

    def compute_goal_distance_field(
        self, traversable: Mask, block_size: int, *, target_cells: ArrayLike = ()
    ) -> DistanceField:
        """Compute distances to the goal through `traversable` cells, and through all space outside the grid.

        With `target_cells`, the search may stop once those are settled.
        """
        graph = GridGraph(traversable, self.grid.resolution, block_size)
        border_cells = self._find_border_cells_facing_goal(block_size)
        source_cells = border_cells if len(border_cells) else self.goal_cells
        initial_distances_m = compute_octile_distance(source_cells - self.goal_cell) * self.grid.resolution
        return graph.compute_distances(source_cells, initial_distances_m=initial_distances_m, target_cells=target_cells)

    def is_reachable(self, position: ArrayLike) -> bool:
        cell = self.grid.world_to_cell(position)
        return self.grid.contains_cell(cell) and bool(self.reachable[cell])

    def get_robot_distance(self, position: ArrayLike) -> float:
        """Return the path length in metres from the robot to a `position` on the grid, or inf if it is unreachable."""
        return float(self.robot_distance_field.get_distances(self.grid.world_to_cell(position)))

    def route_to(self, target: Point) -> Floats:
        """Return the waypoints (n, 2) of a shortest path from the robot to a reachable `target`."""
        return self.grid.cells_to_world(self.robot_distance_field.trace_path(self.grid.world_to_cell(target))[::-1])

    def compute_pairwise_distances(self, points: ArrayLike) -> Floats:
        """Return the path lengths (n, n) in metres through known free space between reachable `points` (n, 2)."""
        points = np.asarray(points, np.float64).reshape(-1, 2)
        keys = [point.tobytes() for point in points]
        # Data collection asks about all the subgoals, and then the planner about a subset of them.
        index_by_key, distances_m = self._pairwise_cache
        if not index_by_key.keys() >= set(keys):
            index_by_key, distances_m = (
                {key: index for index, key in enumerate(keys)},
                self._search_pairwise_distances(points),
            )
            self._pairwise_cache = index_by_key, distances_m
        indices = np.array([index_by_key[key] for key in keys], np.intp)
        return distances_m[np.ix_(indices, indices)]

    def _search_pairwise_distances(self, points: Floats) -> Floats:
        cells = self.grid.world_to_cells(points)
        distances_m = np.zeros((len(cells), len(cells)))
        for index in range(1, len(cells)):
            field = self.coarse_reachable_graph.compute_distances(cells[index], target_cells=cells[:index])
            distances_m[index, :index] = field.get_distances(cells[:index])
        # A robot on a blocked cell may connect regions that are disconnected in the graph.
        robot_distances_m = self.robot_distance_field.get_distances(cells)
        distances_m = np.minimum(distances_m + distances_m.T, robot_distances_m[:, None] + robot_distances_m)
        return np.maximum(distances_m, np.linalg.norm(points[:, None] - points, axis=-1))

    def get_cells_within(self, center: Cell, radius_m: float) -> Cells:
        """Return the cells of the grid within `radius_m` of `center`, nearest first."""
        cells = get_disc_offsets(radius_m / self.grid.resolution) + center
        return cells[self.grid.contains_cells(cells)]

    def _crop_to_known(self, grid: GridMap) -> GridMap:
        robot_cell = np.array(grid.world_to_cell(self.pose))
        if np.maximum(-robot_cell, robot_cell - grid.cells.shape).max() * grid.resolution > _MAX_OFF_MAP_DISTANCE_M:
            raise InvalidInputError(
                f"the pose {format_point(self.pose)} is outside the map by more than {_MAX_OFF_MAP_DISTANCE_M:g} m"
            )
        known_low, known_high = compute_bounding_box(grid.cells >= 0)
        if known_low == known_high:
            known_low = known_high = tuple(robot_cell)
        margin = math.ceil(self.settings.robot_radius / grid.resolution) + 4 * self.block_size
        low, high = np.minimum(known_low, robot_cell) - margin, np.maximum(known_high, robot_cell + 1) + margin
        # Blocks are aligned with the map frame, so that distances stay stable as the map grows.
        low -= (low - np.rint(grid.world_to_grid((0, 0))).astype(np.int64)) % self.block_size
        high += (low - high) % self.block_size
        return grid.crop(low.tolist(), high.tolist())

    def _find_unblocked_cells(self, cell: Cell, radius_m: float) -> Cells:
        """Return `cell` if it is unblocked, or else the unblocked cells within `radius_m` that no wall cuts off."""
        if not self.blocked[cell]:
            return np.array([cell])
        nearby_cells = self.get_cells_within(cell, radius_m)
        local_indices = tuple((nearby_cells - nearby_cells.min(0)).T)
        is_open = np.zeros(np.ptp(nearby_cells, axis=0) + 1, np.uint8)
        is_open[local_indices] = ~self.obstacles[tuple(nearby_cells.T)]
        labels = cv2.connectedComponents(is_open, connectivity=4)[1][local_indices]
        return nearby_cells[(labels == labels[0]) & ~self.blocked[tuple(nearby_cells.T)]]

    def _find_border_cells_facing_goal(self, block_size: int) -> Cells:
        """Return the cells along the sides of the grid that face a goal outside it or in its outermost blocks."""
        low, high = np.array([block_size, block_size]), np.subtract(self.grid.cells.shape, block_size + 1)
        sides = [np.empty((0, 2), np.int64)]
        for axis in (0, 1):
            if not low[axis] <= self.goal_cell[axis] <= high[axis]:
                indices = np.arange(low[1 - axis], high[1 - axis] + 1, block_size)
                side = np.full((len(indices), 2), np.clip(self.goal_cell[axis], low[axis], high[axis]))
                side[:, 1 - axis] = indices
                sides.append(side)
        return np.concatenate(sides)
