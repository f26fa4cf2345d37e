"""Finds the obstacles between the robot and its goal that may have moved since they were mapped."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from whynot.keepout.regions import Keepouts, filter_static_keepouts, rasterize_keepouts
from whynot.mapping.distance_field import DistanceField, GridGraph
from whynot.mapping.grid import FREE, UNKNOWN, Cells, Floats, GridMap, Mask, Point, inflate_mask
from whynot.mapping.planning_map import PlanningMap

INSPECTION_RADIUS_M = 2.0  # One inspection covers this much around a blockage.
_WALL_INSPECTION_DISTANCE_M = 3.5  # And this much path length along walls.
_MAX_PERSON_WIDTH_M = 0.6
_MAX_DOOR_THICKNESS_M = 0.3
_WALL_PENALTY_M = 100.0  # Added if no floor was seen behind a wall, and again if the goal's side is not behind it.
_MAX_COSTMAP_BLOCKAGE_DISTANCE_M = 12.0
_MIN_SHORTCUT_SAVING_M = 5.0  # Compared with the shortest path that may be open.


class Blockage(NamedTuple):
    position: Point  # Beside the obstacle, and reachable.
    far_side: Point | None = None  # Just past the obstacle, if it stands in previously traversable space.


class BlockageDetector:
    """Remembers which cells have ever been traversable. A static keepout does not move, and is never a blockage."""

    def __init__(self) -> None:
        self._history: GridMap | None = None  # FREE where the robot has ever had clearance.
        self.has_dynamic_obstacles = False

    def update(self, planning_map: PlanningMap) -> None:
        grid, history = planning_map.grid, self._history
        if history is None or (history.resolution, history.origin[2]) != (grid.resolution, grid.origin[2]):
            history = replace(grid, cells=np.full_like(grid.cells, UNKNOWN))
        self._history = history = history.align_to(grid)
        if not self.has_dynamic_obstacles:
            self.has_dynamic_obstacles = bool((planning_map.obstacles & (history.cells == FREE)).any())
        traversable = ~inflate_mask(~planning_map.free, planning_map.settings.robot_radius, grid.resolution)
        np.putmask(history.cells, traversable, FREE)

    def find_best_blockage(
        self, planning_map: PlanningMap, keepouts: Keepouts, inspected_positions: Sequence[Point]
    ) -> Blockage | None:
        """Return the blockage most worth inspecting when no path to the goal is left."""
        grid, static_keepouts = planning_map.grid, filter_static_keepouts(keepouts)
        clearable = self._get_clearable_mask(planning_map, include_small_obstacles=planning_map.is_goal_blocked)
        passes = [(keepouts, np.inf)]
        if static_keepouts != keepouts:
            # An obstacle that only a costmap has may be glass, so it comes second, and only if it is near.
            passes.append((static_keepouts, _MAX_COSTMAP_BLOCKAGE_DISTANCE_M))
        for immovable_keepouts, max_distance_m in passes:
            inspectable = _get_inspectable_mask(planning_map, immovable_keepouts, inspected_positions)
            if result := _find_first_blockage(planning_map, clearable & inspectable):
                blockage, _ = result
                cell = grid.world_to_cell(blockage.position)
                if inspectable[cell] and planning_map.robot_distance_field.get_distances(cell) <= max_distance_m:
                    return blockage

        # A closed door looks like any other wall, and a person in a doorway may look like part of its frame.
        once_traversable = self._get_clearable_mask(planning_map, include_small_obstacles=False)
        traversable = once_traversable & _get_inspectable_mask(planning_map, keepouts, inspected_positions)
        traversable |= planning_map.free & ~planning_map.blocked
        robot_field = GridGraph(traversable, grid.resolution).compute_distances(planning_map.start_cells)
        allowed = _get_inspectable_mask(planning_map, static_keepouts, ())
        cells, costs_m = _score_wall_cells(planning_map, robot_field, allowed, inspected_positions)
        if not len(cells):
            return None
        # Another door may have closed since the robot was there.
        return _get_blockage_on_path(planning_map, robot_field.trace_path(cells[costs_m.argmin()])[::-1])

    def find_shortcut_blockage(
        self, planning_map: PlanningMap, keepouts: Keepouts, *, include_small_obstacles: bool
    ) -> Blockage | None:
        """Return a dynamic blockage that closes a much shorter path than any that may be open."""
        clearable = self._get_clearable_mask(planning_map, include_small_obstacles=include_small_obstacles)
        result = _find_first_blockage(planning_map, clearable & _get_inspectable_mask(planning_map, keepouts, ()))
        if result is None:
            return None
        blockage, shortcut_m = result
        start_cells = planning_map.start_cells
        goal_field = planning_map.compute_goal_distance_field(~planning_map.blocked, 1, target_cells=start_cells)
        open_path_m = goal_field.get_distances(start_cells).min(initial=np.inf)
        return blockage if shortcut_m + _MIN_SHORTCUT_SAVING_M < open_path_m else None

    def _get_clearable_mask(self, planning_map: PlanningMap, *, include_small_obstacles: bool) -> Mask:
        """Return the cells that were once traversable, and optionally those that only person-sized obstacles block."""
        assert self._history is not None
        once_traversable = self._history.cells == FREE
        return (
            once_traversable | ~_inflate_large_obstacles(planning_map) if include_small_obstacles else once_traversable
        )


def _inflate_large_obstacles(planning_map: PlanningMap) -> Mask:
    """Return the cells that would stay blocked if every person-sized obstacle left."""
    resolution, obstacles = planning_map.grid.resolution, planning_map.obstacles
    _, labels, stats, _ = cv2.connectedComponentsWithStats(obstacles.view(np.uint8))
    is_large = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(1) * resolution > _MAX_PERSON_WIDTH_M
    large_obstacles = is_large[np.asarray(labels, np.int32)] & obstacles
    return inflate_mask(large_obstacles, planning_map.settings.robot_radius, resolution)


def _get_inspectable_mask(planning_map: PlanningMap, keepouts: Keepouts, inspected_positions: Sequence[Point]) -> Mask:
    """Return the cells that are near neither a keepout nor an inspected position."""
    grid, radius_m = planning_map.grid, planning_map.settings.robot_radius
    mask = (~inflate_mask(rasterize_keepouts(keepouts, grid), radius_m, grid.resolution)).view(np.uint8)
    radius_cells = round(INSPECTION_RADIUS_M / grid.resolution)
    for position in inspected_positions:
        cv2.circle(mask, grid.world_to_cell(position)[::-1], radius_cells, (0,), cv2.FILLED)
    return mask.view(np.bool_)


def _find_first_blockage(planning_map: PlanningMap, clearable: Mask) -> tuple[Blockage, float] | None:
    """Plan to the goal as if the `clearable` cells were free, and return the path's first blockage and its length."""
    if not len(planning_map.start_cells):
        return None
    traversable, start_cell = ~planning_map.blocked | clearable, planning_map.start_cells[0]
    if planning_map.is_goal_blocked:
        goal_field = GridGraph(traversable, planning_map.grid.resolution).compute_distances(planning_map.goal_cell)
    else:
        goal_field = planning_map.compute_goal_distance_field(traversable, 1, target_cells=start_cell)
    path = goal_field.trace_path(start_cell)
    reachable_indices = np.flatnonzero(planning_map.reachable[tuple(path.T)])
    if not len(reachable_indices):
        return None
    # An obstacle that the robot can drive around is no blockage, and one beyond a frontier cannot be inspected.
    next_cells = path[reachable_indices[-1] + 1 :][:1]
    if not (planning_map.is_goal_blocked or planning_map.blocked[tuple(next_cells.T)].any()):
        return None
    return _get_blockage_on_path(planning_map, path), float(goal_field.get_distances(path[0]))


def _get_blockage_on_path(planning_map: PlanningMap, path: Cells) -> Blockage:
    """Return the blockage at the last reachable cell of a path that starts at the robot."""
    grid = planning_map.grid
    last_index = np.flatnonzero(planning_map.reachable[tuple(path.T)])[-1]
    remainder = path[last_index + 1 :]
    far_cells = np.concatenate([remainder[~planning_map.blocked[tuple(remainder.T)]], remainder[-1:]])
    return Blockage(grid.cell_to_world(path[last_index]), grid.cell_to_world(far_cells[0]) if len(far_cells) else None)


def _score_wall_cells(
    planning_map: PlanningMap, robot_field: DistanceField, allowed: Mask, inspected_positions: Sequence[Point]
) -> tuple[Cells, Floats]:
    """Return the cells beside walls that `robot_field` reaches, and a cost in meters that is low for likely doors."""
    grid, radius_m = planning_map.grid, planning_map.settings.robot_radius
    beside_wall = inflate_mask(planning_map.blocked & allowed, grid.resolution, grid.resolution) & ~planning_map.blocked
    cells = np.argwhere(robot_field.reached_mask & beside_wall)
    if inspected_cells := [cell for cell in map(grid.world_to_cell, inspected_positions) if grid.contains_cell(cell)]:
        inspected_field = robot_field.graph.compute_distances(inspected_cells)
        cells = cells[inspected_field.get_distances(cells) > _WALL_INSPECTION_DISTANCE_M]
    goal_distances_m = np.linalg.norm(grid.cells_to_world(cells) - planning_map.goal, axis=1)
    unreached = planning_map.unreached_mask & ~robot_field.reached_mask
    goal_side = planning_map.compute_goal_distance_field(unreached, 1).reached_mask
    goal_side_floor = planning_map.free & inflate_mask(goal_side, radius_m, grid.resolution)
    has_floor_behind, has_goal_side_behind = (
        inflate_mask(mask, 2 * radius_m + _MAX_DOOR_THICKNESS_M, grid.resolution)[tuple(cells.T)]
        for mask in (goal_side_floor, goal_side)
    )
    is_likely_door = has_floor_behind | (goal_distances_m < INSPECTION_RADIUS_M)
    penalties_m = np.select([is_likely_door, has_goal_side_behind], [0.0, _WALL_PENALTY_M], 2 * _WALL_PENALTY_M)
    return cells, robot_field.get_distances(cells) + goal_distances_m + penalties_m
