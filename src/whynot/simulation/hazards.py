"""Hazards that a static laser map omits: people, doors, glass walls and drop-offs."""

from dataclasses import replace

import numpy as np

from whynot.mapping.grid import FREE, OCCUPIED, UNKNOWN, Floats, GridMap, Mask, Point, inflate_mask
from whynot.simulation.dynamic_obstacles import DynamicObstacles
from whynot.simulation.episodes import Episode
from whynot.simulation.traversability import TraversabilityMap
from whynot.simulation.world import World

_GLASS_PANE_COUNT = 6
_GLASS_PANE_SIZE_M = 3.0
_GLASS_DETECTION_RANGE_M = 1.6  # Of a sonar or similar sensor that feeds Nav2's costmap.
_MAX_DROP_COUNT = 3
_DROP_CANDIDATE_COUNT = 8
_DROP_SIZE_M = 2.0
_MAX_PATH_OFFSET_M = 2.0  # From the shortest path, so that the robot encounters the hazards.


class Hazards:
    """Random hazards for one episode. A reachable goal stays reachable, once doors open and people move away.

    Attributes:
        safe_traversability_map: The traversability map without the drop-offs.
        keepout: The drop-offs, as the keepout mask that an operator would draw.
        transparent_mask: The cells that a laser beam passes through. `advance` updates it in place.
    """

    def __init__(self, traversability_map: TraversabilityMap, episode: Episode, rng: np.random.Generator) -> None:
        grid = self._grid = traversability_map.world.grid
        self._robot_radius_m = traversability_map.radius_m
        path = traversability_map.plan_shortest_path(episode.start, episode.goal)
        anchors = path if len(path) else np.array([episode.start])
        pane_centers = _sample_positions_near(anchors, _GLASS_PANE_COUNT, rng)
        glass_mask = (grid.cells != FREE) & _rasterize_squares(grid, pane_centers, _GLASS_PANE_SIZE_M)
        self._glass_indices = np.nonzero(glass_mask)
        drop_centers = _sample_positions_near(anchors, _DROP_CANDIDATE_COUNT, rng)
        self.safe_traversability_map, drop_mask = _add_drops(traversability_map, episode, drop_centers)
        self.keepout = replace(grid, cells=drop_mask * np.int8(OCCUPIED))
        self._unsafe_mask = inflate_mask(drop_mask | glass_mask, self._robot_radius_m, grid.resolution)
        self._detected_glass_cells = np.full_like(grid.cells, UNKNOWN)
        self._static_transparent_mask: Mask = (grid.cells == FREE) | glass_mask
        self.transparent_mask = self._static_transparent_mask.copy()
        self._dynamic_obstacles = DynamicObstacles(self.safe_traversability_map, episode, rng)
        self._dynamic_cells = np.empty((0, 2), np.int64)

    @property
    def detected_glass(self) -> GridMap:
        """A grid in which glass that has been within detection range is OCCUPIED, and all else UNKNOWN."""
        return replace(self._grid, cells=self._detected_glass_cells)

    def advance(self, now_s: float, robot_position: Point) -> None:
        """Move people and doors to time `now_s`, and detect the glass near `robot_position`."""
        self._dynamic_obstacles.advance(now_s, robot_position)
        max_cell = np.subtract(self.transparent_mask.shape, 1)
        previous_indices = tuple(self._dynamic_cells.T)
        self.transparent_mask[previous_indices] = self._static_transparent_mask[previous_indices]
        self._dynamic_cells = np.clip(self._dynamic_obstacles.occupied_cells, 0, max_cell)
        self.transparent_mask[tuple(self._dynamic_cells.T)] = False
        rows, columns = self._glass_indices
        robot_row, robot_column = self._grid.world_to_cell(robot_position)
        range_cells = _GLASS_DETECTION_RANGE_M / self._grid.resolution + 1e-9
        is_in_range = (rows - robot_row) ** 2 + (columns - robot_column) ** 2 <= range_cells**2
        self._detected_glass_cells[rows[is_in_range], columns[is_in_range]] = OCCUPIED

    def is_obstructed(self, position: Point) -> bool:
        """Return True if a robot at `position` would touch a person or a closed door."""
        distances_cells = np.hypot(*(self._dynamic_cells - self._grid.world_to_cell(position)).T)
        return bool(((distances_cells - 0.5) * self._grid.resolution < self._robot_radius_m).any())

    def is_unsafe(self, position: Point) -> bool:
        """Return True if a robot at `position` would overlap a drop-off or glass."""
        return bool(self._unsafe_mask[self._grid.world_to_cell(position)])


def _sample_positions_near(anchors: Floats, count: int, rng: np.random.Generator) -> Floats:
    return rng.choice(anchors, count) + rng.uniform(-_MAX_PATH_OFFSET_M, _MAX_PATH_OFFSET_M, (count, 2))


def _rasterize_squares(grid: GridMap, centers: Floats, side_m: float) -> Mask:
    mask, half_side = np.zeros(grid.cells.shape, np.bool_), round(side_m / 2 / grid.resolution)
    for row, column in map(grid.world_to_cell, centers):
        rows = slice(max(row - half_side, 0), max(row + half_side, 0))
        mask[rows, max(column - half_side, 0) : max(column + half_side, 0)] = True
    mask[[0, -1]] = mask[:, [0, -1]] = False  # The border must stay opaque, to terminate laser beams.
    return mask


def _add_drops(
    traversability_map: TraversabilityMap, episode: Episode, candidate_centers: Floats
) -> tuple[TraversabilityMap, Mask]:
    """Add the first `_MAX_DROP_COUNT` drop-offs that keep the goal reachable. Return the new map and their mask."""
    world, drop_count = traversability_map.world, 0
    grid = world.grid
    drop_mask = np.zeros(grid.cells.shape, np.bool_)
    for center in candidate_centers:
        candidate_mask = drop_mask | (_rasterize_squares(grid, center[None], _DROP_SIZE_M) & (grid.cells == FREE))
        candidate_grid = replace(grid, cells=np.where(candidate_mask, np.int8(OCCUPIED), grid.cells))
        candidate_map = TraversabilityMap(World(world.name, candidate_grid, world.labels), traversability_map.radius_m)
        if candidate_map.are_connected(episode.start, episode.goal):
            traversability_map, drop_mask, drop_count = candidate_map, candidate_mask, drop_count + 1
            if drop_count == _MAX_DROP_COUNT:
                break
    return traversability_map, drop_mask
