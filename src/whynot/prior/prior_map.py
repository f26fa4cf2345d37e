"""Tracks where a prior map lies and how far it agrees with the robot's map, and completes that map with it."""

from dataclasses import replace
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from whynot.errors import ConfigError
from whynot.estimation.oracle import Oracle
from whynot.mapping.grid import GridMap, Mask, crop_padded, inflate_mask
from whynot.mapping.map_io import load_map
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.resampling import resample_nearest
from whynot.prior.alignment import PriorAligner

MAX_PRIOR_SIDE_CELLS = 20_000  # OpenCV's warps take fewer than 32,767.
_SOLID_THRESHOLD = 50  # Of occupancy values.
_WALL_TOLERANCE_M = 0.25
_AGREEMENT_RANGE = (0.7, 0.9)  # Trust rises from 0 to 1 over this range.
_WINDOW_MARGIN_M = 50.0  # Around the known map and the goal. Paths that stray farther are ignored.
_RADIUS_FRACTION = 0.7  # Plans draw doors inexactly, so the robot is assumed to be smaller.
_DOOR_THICKNESS_M = 0.4
_MAX_MISSING_DOOR_COUNT = 3


class _CellClass(IntEnum):
    UNKNOWN = 0  # The value outside a resampled grid.
    TRAVERSABLE = 1
    NEAR_WALL = 2
    SOLID = 3


class AlignedPrior(NamedTuple):
    oracle: Oracle  # Of the robot's map where that is known, and of the prior elsewhere.
    trust: float  # From 0 to 1.


class PriorMap:
    """A floor plan in the map frame, which may be misaligned, lack furniture and have wrong doors.

    Attributes:
        grid: The prior as it was given.
        agreement: From 0 to 1, as of the latest update: the fraction of the prior's walls in view that the laser has
            confirmed, times the fraction of the observed floor that the prior does not show as solid.

    Raises:
        FileError: `source` is not a readable map file.
        ConfigError: The map is too large, or has no wall beside free space.
    """

    def __init__(self, source: GridMap | Path | str) -> None:
        if not isinstance(source, GridMap | Path | str):
            raise ConfigError(f"prior_map must be a GridMap or a map file, got {source!r:.60}")
        grid = self.grid = source if isinstance(source, GridMap) else load_map(source)
        if max(grid.cells.shape) > MAX_PRIOR_SIDE_CELLS:
            raise ConfigError(
                f"prior_map must have at most {MAX_PRIOR_SIDE_CELLS:,} cells a side, got {grid.cells.shape}"
            )
        self._free_mask, self._solid_mask = grid.cells.view(np.uint8) < _SOLID_THRESHOLD, grid.cells >= _SOLID_THRESHOLD
        self._wall_mask = _find_wall_faces(self._solid_mask, self._free_mask)
        if not self._wall_mask.any():
            raise ConfigError("prior_map has no obstacle beside a free cell, so it cannot be aligned")
        self._wall_cells = np.argwhere(self._wall_mask)
        self._aligner: PriorAligner | None = None
        self.agreement = 0.0

    @property
    def trust(self) -> float:
        """How far the estimates follow the prior, from 0 to 1."""
        return float(np.interp(self.agreement, _AGREEMENT_RANGE, (0, 1)))

    def update(self, planning_map: PlanningMap) -> AlignedPrior | None:
        """Align the prior with `planning_map`. Return None while it agrees too little, or is not needed."""
        if planning_map.reachable_goal:
            return None
        self._aligner = self._aligner or PriorAligner(
            self._classify_cells(planning_map.settings.robot_radius), self._wall_mask, planning_map.pose[:2]
        )
        obstacle_cells = np.argwhere(_find_wall_faces(planning_map.obstacles, planning_map.free))
        self._aligner.update(planning_map.grid.cells_to_world(obstacle_cells))
        classes = self._aligner.aligned_grid
        self.agreement = self._compute_agreement(planning_map, classes)
        return AlignedPrior(_complete_map(planning_map, classes), self.trust) if self.trust else None

    def _classify_cells(self, robot_radius_m: float) -> GridMap:
        """Return the prior with a `_CellClass` in each cell."""
        near_wall_mask = inflate_mask(self._solid_mask, _RADIUS_FRACTION * robot_radius_m, self.grid.resolution)
        classes = np.array([_CellClass.SOLID, _CellClass.NEAR_WALL, _CellClass.TRAVERSABLE], np.int8)
        return replace(self.grid, cells=np.select([self._solid_mask, near_wall_mask, self._free_mask], classes))

    def _compute_agreement(self, planning_map: PlanningMap, classes: GridMap) -> float:
        grid = planning_map.grid
        cells = grid.world_to_cells(classes.cells_to_world(self._wall_cells))
        indices = tuple(cells[grid.contains_cells(cells)].T)
        near_obstacle = inflate_mask(planning_map.obstacles, _WALL_TOLERANCE_M, grid.resolution)
        open_floor = planning_map.free & ~near_obstacle
        confirmed_count, refuted_count = (int(mask[indices].sum()) for mask in (near_obstacle, open_floor))
        if not (confirmed_count and open_floor.any()):
            return 0.0
        floor_fraction = float(np.mean(resample_nearest(classes, grid)[open_floor] != _CellClass.SOLID))
        return floor_fraction * confirmed_count / (confirmed_count + refuted_count)


def _find_wall_faces(obstacles: Mask, free: Mask) -> Mask:
    return obstacles & cv2.dilate(free.view(np.uint8), np.ones((3, 3), np.uint8)).view(np.bool_)


def _complete_map(planning_map: PlanningMap, classes: GridMap) -> Oracle:
    """Extend the robot's map with the prior's `classes`. What the robot has observed overrides them."""
    grid = planning_map.grid
    corners, margin = grid.world_to_cells(classes.corners), round(_WINDOW_MARGIN_M / grid.resolution)
    low = np.maximum(corners.min(0), np.minimum(planning_map.goal_cell, 0) - margin)
    high = np.minimum(corners.max(0), np.maximum(planning_map.goal_cell, grid.cells.shape) + margin)
    bounds = np.minimum(low, 0).tolist(), np.maximum(high, grid.cells.shape).tolist()
    window = grid.crop(*bounds)
    free, blocked, reachable = (
        crop_padded(mask, *bounds, False) for mask in (planning_map.free, planning_map.blocked, planning_map.reachable)
    )
    cell_classes = resample_nearest(classes, window)
    traversable = ~blocked & (free | (cell_classes == _CellClass.TRAVERSABLE))
    unexplored = ~blocked & ~free & (cell_classes == _CellClass.UNKNOWN)
    goal_cell = window.world_to_cell(planning_map.goal)
    if window.contains_cell(goal_cell) and not unexplored[goal_cell]:
        traversable |= _connect_goal(planning_map, goal_cell, traversable, ~blocked & ~reachable, reachable)
    return Oracle(window, traversable, unexplored if unexplored.any() else None)


def _connect_goal(
    planning_map: PlanningMap, goal_cell: tuple[int, int], traversable: Mask, unreached: Mask, reachable: Mask
) -> Mask:
    """Return the region around the goal that borders `reachable`, with walls removed where it takes that.

    The goal can be reached, so if the prior shows no way to it, then it lacks a door.
    """
    resolution_m, kernel = planning_map.grid.resolution, np.ones((3, 3), np.uint8)
    step_count = round((2 * planning_map.settings.robot_radius + _DOOR_THICKNESS_M) / resolution_m)
    beside_reachable = cv2.dilate(reachable.view(np.uint8), kernel).view(np.bool_)
    region = np.zeros(traversable.shape, np.uint8)
    region[goal_cell] = 1
    for _ in range(_MAX_MISSING_DOOR_COUNT + 1):
        filled = ((traversable & unreached) | region.view(np.bool_)).view(np.uint8)
        cv2.floodFill(filled, None, goal_cell[::-1], (2,), flags=8)
        region = (filled == 2).view(np.uint8)
        if (region.view(np.bool_) & beside_reachable).any():
            return region.view(np.bool_)
        for _ in range(step_count):  # One cell at a time, so as not to jump over a wall that the robot has seen.
            region[cv2.dilate(region, kernel).view(np.bool_) & unreached] = 1
    return np.zeros_like(traversable)
