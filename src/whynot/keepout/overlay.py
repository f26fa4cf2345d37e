"""Overlays keepouts on a planning map as obstacles, so that frontiers and distances treat them as walls."""

import math
from dataclasses import replace

import numpy as np

from whynot.errors import InvalidInputError
from whynot.keepout.regions import KeepoutMask, Keepouts, rasterize_keepouts
from whynot.mapping.grid import OCCUPIED, GridMap, Mask, compute_bounding_box
from whynot.mapping.planning_map import PlanningMap

MAX_EXTENSION_CELLS = 500  # Farther than this from the explored area, unknown space counts as free even in a keepout.


def apply_keepouts(raw_map: PlanningMap, keepouts: Keepouts) -> PlanningMap:
    """Return `raw_map` with `keepouts` as obstacles. The grid grows only for those that may lengthen a path."""
    if not keepouts:
        return raw_map
    grid, shape = raw_map.grid, np.array(raw_map.grid.cells.shape)
    coordinates = np.concatenate([grid.world_to_grid(keepout.bounding_points) for keepout in keepouts])
    low = np.clip(np.floor(coordinates.min(0)) - 1, -MAX_EXTENSION_CELLS, 0).astype(np.int64)
    high = np.clip(np.ceil(coordinates.max(0)) + 1, shape, shape + MAX_EXTENSION_CELLS).astype(np.int64)
    extended = grid.crop(low.tolist(), high.tolist())
    box_cells = np.array([(0, 0), shape, raw_map.goal_cell]) - low
    min_passage_cells = 2 * math.ceil(raw_map.settings.robot_radius / grid.resolution) + 2
    keepout_mask = _select_obstructing_cells(
        rasterize_keepouts(keepouts, extended), box_cells.min(0), box_cells.max(0), min_passage_cells
    )
    if not keepout_mask.any():
        return raw_map
    # A robot inside a keepout still gets a decision, which reports that. On a cell's edge, it may round to either cell.
    robot_coordinates = extended.world_to_grid(raw_map.pose) + np.array([[-1e-6], [1e-6]])
    (top, left), (bottom, right) = np.floor(robot_coordinates).astype(int)
    keepout_mask[top : bottom + 1, left : right + 1] = False
    np.putmask(extended.cells, keepout_mask, OCCUPIED)
    return PlanningMap(extended, raw_map.pose, raw_map.goal, raw_map.settings)


def extract_costmap_obstacles(raw_map: PlanningMap, costmap: GridMap) -> Keepouts:
    """Return the lethal cells of `costmap`, except those on the map's own obstacles or under the robot."""
    if not isinstance(costmap, GridMap):
        raise InvalidInputError(f"obstacles must be a GridMap, got {type(costmap).__name__}")
    lethal_cells = np.column_stack(np.divmod(np.flatnonzero(costmap.cells == OCCUPIED), costmap.cells.shape[1]))
    points = costmap.cells_to_world(lethal_cells)
    # The border of a planning map is unknown space, so points outside the map can be clipped to it.
    max_cell = np.subtract(raw_map.grid.cells.shape, 1)
    map_cells = np.clip(raw_map.grid.world_to_grid(points), 0, max_cell).astype(np.int64)
    robot_radius_m = max(raw_map.settings.robot_radius, costmap.resolution)
    is_outside_robot = np.linalg.norm(points - raw_map.pose[:2], axis=1) > robot_radius_m
    cells = np.zeros_like(costmap.cells)
    cells[tuple(lethal_cells[is_outside_robot & ~raw_map.obstacles[tuple(map_cells.T)]].T)] = OCCUPIED
    return KeepoutMask.from_grid("costmap", replace(costmap, cells=cells))


def _select_obstructing_cells(mask: Mask, low: np.ndarray, high: np.ndarray, margin: int) -> Mask:
    """Select the parts of `mask` within `margin` cells of a box, which grows to include each of them.

    No shortest path between two cells of the original box leaves the final one.
    """
    while True:
        window_low, window_high = np.maximum(low - margin, 0), high + margin
        window = np.s_[window_low[0] : window_high[0], window_low[1] : window_high[1]]
        mask_low, mask_high = compute_bounding_box(mask[window])
        if mask_low == mask_high or ((window_low + mask_low >= low).all() and (window_low + mask_high <= high).all()):
            selected = np.zeros_like(mask)
            selected[window] = mask[window]
            return selected
        low, high = np.minimum(low, window_low + mask_low), np.maximum(high, window_low + mask_high)
