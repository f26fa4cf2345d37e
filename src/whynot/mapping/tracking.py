"""Matches subgoals between consecutive maps, so that a frontier keeps its id."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whynot.mapping.grid import Floats, Mask
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoal_merging import extract_subgoals
from whynot.mapping.subgoals import Subgoal
from whynot.numba_cache import njit

_MAX_DISPLACEMENT_M = 1.6  # A frontier that moves farther between two maps gets a new id.
_OUTLINE_SAMPLE_COUNT = 24


class SubgoalTracker:
    """Assigns subgoal ids that are stable during a trip. An id is never reused for another frontier.

    To resume a trip, pass its latest subgoals and a `next_id` above every id that it has used.
    """

    def __init__(self, previous_subgoals: Sequence[Subgoal] = (), next_id: int = 0) -> None:
        self._subgoals, self._next_id = list(previous_subgoals), next_id

    def update(self, planning_map: PlanningMap, *, merge: bool = False) -> list[Subgoal]:
        """Return the result of `extract_subgoals`, with the tracked ids."""
        subgoals = extract_subgoals(planning_map, merge=merge)
        matched_ids = _match_subgoals(self._subgoals, subgoals)
        self._subgoals = [
            replace(subgoal, id=matched_ids[index] if index in matched_ids else self._allocate_id())
            for index, subgoal in enumerate(subgoals)
        ]
        return list(self._subgoals)

    def _allocate_id(self) -> int:
        self._next_id += 1
        return self._next_id - 1


def _match_subgoals(old_subgoals: Sequence[Subgoal], new_subgoals: Sequence[Subgoal]) -> dict[int, int]:
    """Match greedily, lowest cost first, and return the old ids by index in `new_subgoals`."""
    if not old_subgoals or not new_subgoals:
        return {}
    costs_m = _compute_match_costs(_sample_outlines(old_subgoals), _sample_outlines(new_subgoals))
    pairs = np.argwhere(np.isfinite(costs_m))
    matched_ids: dict[int, int] = {}
    matched_old_indices = set()
    for old_index, new_index in pairs[np.argsort(costs_m[tuple(pairs.T)], kind="stable")].tolist():
        if old_index not in matched_old_indices and new_index not in matched_ids:
            matched_ids[new_index] = old_subgoals[old_index].id
            matched_old_indices.add(old_index)
    return matched_ids


def _sample_outlines(subgoals: Sequence[Subgoal]) -> Floats:
    """Return, for each subgoal, its position followed by evenly spaced points of its frontier."""
    numerators = np.arange(1, 2 * _OUTLINE_SAMPLE_COUNT, 2)
    outlines = np.empty((len(subgoals), 1 + _OUTLINE_SAMPLE_COUNT, 2))
    for outline, subgoal in zip(outlines, subgoals, strict=True):
        outline[0] = subgoal.position
        outline[1:] = subgoal.frontier.take(numerators * len(subgoal.frontier) // (2 * _OUTLINE_SAMPLE_COUNT), 0)
    return outlines


def _compute_match_costs(old_outlines: Floats, new_outlines: Floats) -> Floats:
    """Return a chamfer distance in metres for each old and new outline, or inf if neither lies along the other."""
    old_extents_m, new_extents_m = (
        np.abs(outlines - outlines[:, :1]).sum(2).max(1) for outlines in (old_outlines, new_outlines)
    )
    offsets_m = old_outlines[:, None, 0] - new_outlines[:, 0]
    max_separations_m = old_extents_m[:, None] + new_extents_m + _MAX_DISPLACEMENT_M
    is_near = np.hypot(offsets_m[..., 0], offsets_m[..., 1]) <= max_separations_m
    costs_m = np.full(is_near.shape, np.inf)
    _fill_match_costs(old_outlines, new_outlines, is_near, costs_m)
    return costs_m


@njit(cache=True)
def _fill_match_costs(old_outlines: Floats, new_outlines: Floats, is_near: Mask, costs_m: Floats) -> None:
    point_count = old_outlines.shape[1]
    to_new_m2, to_old_m2 = np.empty(point_count), np.empty(point_count)
    for old in range(len(old_outlines)):
        for new in range(len(new_outlines)):
            if not is_near[old, new]:
                continue
            for point in range(point_count):
                to_new_m2[point] = to_old_m2[point] = np.inf
            for old_point in range(point_count):
                for new_point in range(point_count):
                    dx = old_outlines[old, old_point, 0] - new_outlines[new, new_point, 0]
                    dy = old_outlines[old, old_point, 1] - new_outlines[new, new_point, 1]
                    squared_m2 = dx * dx + dy * dy
                    to_new_m2[old_point] = min(to_new_m2[old_point], squared_m2)
                    to_old_m2[new_point] = min(to_old_m2[new_point], squared_m2)
            forward_m = backward_m = 0.0
            for point in range(point_count):
                forward_m += math.sqrt(to_new_m2[point])
                backward_m += math.sqrt(to_old_m2[point])
            forward_m, backward_m = forward_m / point_count, backward_m / point_count
            if min(forward_m, backward_m) <= _MAX_DISPLACEMENT_M:
                # When a frontier splits, its id follows the part that the robot would have driven to.
                costs_m[old, new] = (forward_m + backward_m) / 2 + math.sqrt(to_new_m2[0])
