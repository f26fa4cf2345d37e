"""Preprocessing: each subgoal's map crops, scalar features and camera image."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.estimation.crop_transformer.crops import MapCropper
from whynot.estimation.crop_transformer.subgoal_images import (
    IMAGE_HEIGHT_PX,
    IMAGE_WIDTH_PX,
    NO_VIEW_GEOMETRY,
    extract_subgoal_image,
)
from whynot.estimation.protocol import Observation
from whynot.mapping.frontiers import get_neighbor_cells
from whynot.mapping.grid import Floats, Mask
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal
from whynot.numba_cache import njit

FEATURE_SET = "map_crops_v1"
CONNECTIVITY_TARGET = "connectivity"

_CLEARANCE_PROBE_DISTANCES_M = (1.0, 2.5, 5.0)  # Along the path to the goal.
_MAX_CLEARANCE_M = 20.0
_TOUCHING_CLEARANCE_M = 0.35
_NEAR_CLEARANCE_M = 1.5
_UNENCLOSED_SIDE_M = 100.0  # The value of goal_enclosure_side when nothing encloses the goal.
_MAX_EXTENSION_STEPS = 1000
_CLEARANCE_STATISTICS = (
    *(f"at_{distance_m:g}_m" for distance_m in _CLEARANCE_PROBE_DISTANCES_M),
    *("at_goal", "metres_touching", "metres_near", "mean"),
)

# Model files depend on this order, and tree files on these names. Lengths are in meters, and offsets from the subgoal
# are in the crop frame.
SCALAR_FEATURE_NAMES = (
    *("robot_distance", "straight_to_goal", "least_success_cost", "unseen_distance", "unseen_detour"),
    *("trip_over_shortest", "unseen_over_shortest", "trip_rank", "unseen_rank", "frontier_length", "journey_pixel"),
    *("robot_to_goal", "subgoal_count", "explored_side", "robot_radius", "goal_seen", "goal_enclosure_side"),
    *(f"{point}_{axis}" for point in ("goal", "robot", "frontier_middle", "outward") for axis in ("along", "across")),
    *(f"{mask}_clearance_{statistic}" for mask in ("wall", "reachable") for statistic in _CLEARANCE_STATISTICS),
)


class CropFeatures(NamedTuple):
    """Arrays over the n subgoals of one decision. The field names are keys in data sets."""

    crops: NDArray[np.uint8]  # Shape (n, scales, height, width, channels).
    axes: NDArray[np.float32]  # Shape (n, 2, 2): the crop frames.
    scalars: NDArray[np.float32]  # Shape (n, len(SCALAR_FEATURE_NAMES)).
    positions: NDArray[np.float32]  # Shape (n, 2): meters from the goal, along the grid's x and y axes.
    view_geometry: NDArray[np.float32]  # Shape (n, 3): a `ViewGeometry`, or NO_VIEW_GEOMETRY.
    images: NDArray[np.uint8]  # Shape (subgoals that have a view, height, width, 3).


def extract_features(observation: Observation, subgoals: Sequence[Subgoal]) -> CropFeatures:
    planning_map, grid = observation.terrain, observation.terrain.grid
    world_positions = np.array([subgoal.position for subgoal in subgoals])
    grid_positions = grid.world_to_grid(world_positions)
    frontiers = [grid.world_to_grid(subgoal.frontier) for subgoal in subgoals]
    paths = _trace_paths_to_goal(planning_map, grid_positions)
    crops = list(map(MapCropper(planning_map).crop, grid_positions, frontiers, paths))
    axes = np.array([crop.axes for crop in crops])
    offsets_m = _compute_offsets(planning_map, subgoals, grid_positions, frontiers)
    scalar_columns: list[Any] = [
        *_compute_distance_features(planning_map, subgoals, world_positions),
        [crop.goal_span_resolution_m for crop in crops],
        np.tile(_compute_global_features(planning_map, len(subgoals)), (len(subgoals), 1)),
        np.einsum("nij,nkj->nki", axes, offsets_m).reshape(len(subgoals), -1),
        _compute_clearance_features(planning_map, planning_map.blocked, paths),
        _compute_clearance_features(planning_map, planning_map.reachable, paths),
    ]
    view_geometry, images = _extract_camera_features(observation, subgoals)
    return CropFeatures(
        crops=np.array([crop.pixels for crop in crops]),
        axes=axes.astype(np.float32),
        scalars=np.column_stack(scalar_columns).astype(np.float32),
        positions=-offsets_m[:, 0, ::-1].astype(np.float32),
        view_geometry=view_geometry,
        images=images,
    )


def _compute_offsets(
    planning_map: PlanningMap, subgoals: Sequence[Subgoal], grid_positions: Floats, frontiers: list[Floats]
) -> Floats:
    """Return offsets in meters along (row, column), shape (n, 4, 2).

    They lead from each subgoal to the goal, to the robot, to its frontier's centroid, and 1 m along its heading.
    """
    grid = planning_map.grid
    headings_rad = np.array([subgoal.heading for subgoal in subgoals]) - grid.origin[2]
    offsets_cells = [
        grid.world_to_grid(planning_map.goal) - grid_positions,
        grid.world_to_grid(planning_map.pose) - grid_positions,
        np.array([frontier.mean(0) for frontier in frontiers]) - grid_positions,
        np.stack([np.sin(headings_rad), np.cos(headings_rad)], 1) / grid.resolution,
    ]
    return grid.resolution * np.stack(offsets_cells, axis=1)


def _extract_camera_features(observation: Observation, subgoals: Sequence[Subgoal]) -> tuple[NDArray, NDArray]:
    """Return `CropFeatures.view_geometry` and `CropFeatures.images`."""
    geometries, images = [], []
    for subgoal in subgoals:
        geometry = NO_VIEW_GEOMETRY
        if view := observation.views.get(subgoal.id):
            image, geometry = extract_subgoal_image(view, subgoal.position, observation.terrain.goal)
            images.append(image)
        geometries.append(geometry)
    return np.array(geometries, np.float32), np.array(images, np.uint8).reshape(-1, IMAGE_HEIGHT_PX, IMAGE_WIDTH_PX, 3)


def _compute_distance_features(
    planning_map: PlanningMap, subgoals: Sequence[Subgoal], world_positions: Floats
) -> list[Floats]:
    """Return the columns from robot_distance to frontier_length."""
    robot_distances_m, min_success_costs_m, unseen_distances_m, frontier_lengths_m = np.array(
        [
            (subgoal.robot_distance, subgoal.least_success_cost, subgoal.unseen_distance, subgoal.length)
            for subgoal in subgoals
        ]
    ).T
    straight_distances_m = np.linalg.norm(world_positions - planning_map.goal, axis=1)
    total_costs_m = robot_distances_m + unseen_distances_m
    ranks = [(values[:, None] > values + 1e-6).sum(1) for values in (total_costs_m, unseen_distances_m)]
    return [
        robot_distances_m,
        straight_distances_m,
        min_success_costs_m,
        unseen_distances_m,
        unseen_distances_m - straight_distances_m,
        total_costs_m - total_costs_m.min(),
        unseen_distances_m - unseen_distances_m.min(),
        *ranks,
        frontier_lengths_m,
    ]


def _compute_global_features(planning_map: PlanningMap, subgoal_count: int) -> list[float]:
    """Return the features from robot_to_goal to goal_enclosure_side, which all subgoals share."""
    resolution_m, goal_region = planning_map.grid.resolution, planning_map.unseen_distance_field.reached_mask
    is_goal_enclosed = not goal_region[1, 1]
    goal_region_side_m = math.sqrt(np.count_nonzero(goal_region)) * resolution_m * planning_map.block_size
    return [
        math.dist(planning_map.pose[:2], planning_map.goal),
        subgoal_count,
        math.sqrt(np.count_nonzero(planning_map.reachable)) * resolution_m,
        planning_map.settings.robot_radius,
        planning_map.grid.contains_cell(planning_map.goal_cell) and planning_map.free[planning_map.goal_cell],
        goal_region_side_m if is_goal_enclosed else _UNENCLOSED_SIDE_M,
    ]


def _trace_paths_to_goal(planning_map: PlanningMap, grid_positions: Floats) -> list[Floats]:
    """Return each subgoal's shortest path through unreached space, as fractional cells about one block apart."""
    distance_field, goal = planning_map.unseen_distance_field, planning_map.grid.world_to_grid(planning_map.goal)
    neighbors = get_neighbor_cells(grid_positions.astype(np.int64))
    start_cells = neighbors[np.arange(len(grid_positions)), distance_field.get_distances(neighbors).argmin(1)]
    return [
        _extend_path_to_goal(position, distance_field.trace_path(start_cell), goal, planning_map.block_size)
        for position, start_cell in zip(grid_positions, start_cells, strict=True)
    ]


@njit(cache=True)
def _extend_path_to_goal(start: Floats, path_cells: NDArray[np.int64], goal: Floats, block_size: int) -> Floats:
    """Continue `path_cells` in a straight line to `goal`, which may be outside the grid."""
    end_row, end_column = (
        (path_cells[-1, 0] + 0.5, path_cells[-1, 1] + 0.5) if len(path_cells) else (start[0], start[1])
    )
    row_offset, column_offset = goal[0] - end_row, goal[1] - end_column
    step_count = min(int(max(abs(row_offset), abs(column_offset)) / block_size), _MAX_EXTENSION_STEPS) + 1
    path = np.empty((len(path_cells) + step_count, 2))
    for index in range(len(path)):
        if index < len(path_cells):
            path[index, 0], path[index, 1] = path_cells[index, 0] + 0.5, path_cells[index, 1] + 0.5
        else:
            fraction = (index + 1 - len(path_cells)) / step_count
            path[index, 0], path[index, 1] = end_row + fraction * row_offset, end_column + fraction * column_offset
    return path


def _compute_clearance_features(planning_map: PlanningMap, mask: Mask, paths: list[Floats]) -> list[Floats]:
    """Return the _CLEARANCE_STATISTICS of each path's distance from `mask`."""
    block_size = planning_map.block_size
    is_clear = ~mask[block_size // 2 :: block_size, block_size // 2 :: block_size]
    clearance_blocks = np.asarray(cv2.distanceTransform(is_clear.view(np.uint8), cv2.DIST_L2, 3), np.float32)
    return [_summarize_clearance(path, clearance_blocks, block_size, planning_map.grid.resolution) for path in paths]


@njit(cache=True)
def _summarize_clearance(
    path: Floats, clearance_blocks: NDArray[np.float32], block_size: int, resolution_m: float
) -> Floats:
    step_m, clearances_m = block_size * resolution_m, np.empty(len(path))
    touching_count, near_count, total_m = 0, 0, 0.0
    for index in range(len(path)):
        row, column = math.floor(path[index, 0]) // block_size, math.floor(path[index, 1]) // block_size
        clipped_row = min(max(row, 0), len(clearance_blocks) - 1)
        clipped_column = min(max(column, 0), clearance_blocks.shape[1] - 1)
        blocks_outside_grid = math.hypot(row - clipped_row, column - clipped_column)
        clearance = clearance_blocks[clipped_row, clipped_column] + blocks_outside_grid
        clearances_m[index] = min(clearance * step_m, _MAX_CLEARANCE_M)
        touching_count += clearances_m[index] < _TOUCHING_CLEARANCE_M
        near_count += clearances_m[index] < _NEAR_CLEARANCE_M
        total_m += clearances_m[index]
    statistics = np.empty(len(_CLEARANCE_STATISTICS))
    for index, distance_m in enumerate(_CLEARANCE_PROBE_DISTANCES_M):
        statistics[index] = clearances_m[min(int(distance_m / step_m), len(path) - 1)]
    statistics[-4], statistics[-1] = clearances_m[-1], total_m / len(path)
    statistics[-3], statistics[-2] = touching_count * step_m, near_count * step_m
    return statistics
