"""Associates subgoals with the frontiers of an earlier map, which have since receded or split."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import Cells, Mask, Point
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal

FrontierOutlinesById = Mapping[int, Sequence[Point]]  # Points along each frontier, by subgoal id.

_OUTLINE_SPACING_M = 0.3
# A subgoal is a child of each frontier within this ratio and margin of its distance to the nearest frontier.
_CHILD_DISTANCE_RATIO = 1.25
_CHILD_DISTANCE_MARGIN_M = 1.5
_MAX_CHILD_DISTANCE_RATIO = 4.25


class FrontierSnapshot:
    """The positions and downsampled frontiers of one map's subgoals, compact enough to store for a thousand maps."""

    def __init__(self, subgoals: Sequence[Subgoal]) -> None:
        self._ids = [subgoal.id for subgoal in subgoals]
        self._positions = np.array([subgoal.position for subgoal in subgoals])
        self._points, self._end_indices = np.empty((0, 2)), np.empty(0, np.int64)
        if subgoals:
            point_counts = [len(subgoal.frontier) for subgoal in subgoals]
            points = np.concatenate([subgoal.frontier for subgoal in subgoals])
            subgoal_indices = np.repeat(np.arange(len(subgoals)), point_counts)
            x_bins, y_bins = np.floor(points.T / _OUTLINE_SPACING_M).astype(np.int64)
            bins = subgoal_indices, x_bins - x_bins.min(), y_bins - y_bins.min()
            keys = np.ravel_multi_index(bins, [axis.max() + 1 for axis in bins])
            sampled = np.unique(keys, return_index=True)[1]
            self._points, self._end_indices = points[sampled], np.bincount(subgoal_indices[sampled]).cumsum()

    @property
    def positions(self) -> dict[int, Point]:
        return {subgoal_id: (x, y) for subgoal_id, (x, y) in zip(self._ids, self._positions.tolist(), strict=True)}

    @property
    def outlines(self) -> dict[int, list[Point]]:
        outlines = np.split(self._points.round(3), self._end_indices)[:-1]
        return {
            subgoal_id: [(x, y) for x, y in outline.tolist()]
            for subgoal_id, outline in zip(self._ids, outlines, strict=True)
        }


def compute_frontier_outlines(subgoals: Sequence[Subgoal]) -> dict[int, list[Point]]:
    """Downsample each subgoal's frontier, and return the points by subgoal id."""
    return FrontierSnapshot(subgoals).outlines


def find_parent_frontiers(
    planning_map: PlanningMap, subgoals: Sequence[Subgoal], previous_outlines: FrontierOutlinesById
) -> list[int | None]:
    """Return, for each subgoal, the id of the previous frontier nearest by path, or None if none is reachable.

    All newly mapped space lies behind one previous frontier, and a path from there to any other crosses it first.
    """
    outline_ids, outline_cells = _rasterize_outlines(planning_map, previous_outlines)
    subgoal_cells = [planning_map.grid.world_to_cell(subgoal.position) for subgoal in subgoals]
    field = planning_map.reachable_graph.compute_distances(outline_cells, target_cells=subgoal_cells)
    paths = map(field.trace_path, subgoal_cells)
    return [int(outline_ids[np.abs(outline_cells - path[-1]).sum(1).argmin()]) if len(path) else None for path in paths]


def find_child_subgoals(
    planning_map: PlanningMap,
    subgoals: Sequence[Subgoal],
    previous_outlines: FrontierOutlinesById,
    parent_ids: Sequence[int],
) -> list[int]:
    """Return the ids of the subgoals that are about as near to the frontiers `parent_ids` as to any previous one.

    Adjacent frontiers often lead to the same space, and a nearest-only rule would assign all of it to one of them.
    """
    outline_ids, outline_cells = _rasterize_outlines(planning_map, previous_outlines)
    subgoal_cells = [planning_map.grid.world_to_cell(subgoal.position) for subgoal in subgoals]
    to_parent_m, to_nearest_m = (
        planning_map.reachable_graph.compute_distances(cells, target_cells=subgoal_cells).get_distances(subgoal_cells)
        for cells in (outline_cells[np.isin(outline_ids, parent_ids)], outline_cells)
    )
    # The second bound keeps a subgoal that is still on its own frontier from becoming a child of an adjacent one.
    max_distances_m = np.minimum(
        _CHILD_DISTANCE_RATIO * to_nearest_m + _CHILD_DISTANCE_MARGIN_M, _MAX_CHILD_DISTANCE_RATIO * to_nearest_m
    )
    child_mask = np.isfinite(to_parent_m) & (to_parent_m <= max_distances_m)
    return [subgoal.id for subgoal, is_child in zip(subgoals, child_mask, strict=True) if is_child]


def match_outline_points(planning_map: PlanningMap, subgoal: Subgoal, outline: Sequence[Point]) -> Mask:
    """Return whether each point of a previous frontier's `outline` is now in a cell of `subgoal`'s frontier."""
    offsets_m = np.reshape(outline, (-1, 1, 2)) - subgoal.frontier
    return np.asarray((np.abs(offsets_m) <= planning_map.grid.resolution / 2).all(2).any(1))


def _rasterize_outlines(planning_map: PlanningMap, outlines: FrontierOutlinesById) -> tuple[NDArray[np.int64], Cells]:
    """Return the subgoal id and the cell of each outline point that is on the map."""
    subgoal_ids = np.repeat(list(outlines), [len(outline) for outline in outlines.values()])
    cells = planning_map.grid.world_to_cells(np.concatenate(list(outlines.values())))
    is_on_map = planning_map.grid.contains_cells(cells)
    return subgoal_ids[is_on_map], cells[is_on_map]
