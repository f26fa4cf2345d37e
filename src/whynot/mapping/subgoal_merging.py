"""Merges the frontiers of one opening or room into one subgoal.

The merge radius grows with the distance from the robot. Frontiers that are far away and close to each other start with
the same drive, so they are one option; they separate again before the robot has to choose between them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal, find_subgoals

_RADIUS_PER_DISTANCE = 0.45
_MIN_RADIUS_M = 1.2
_MAX_RADIUS_M = 15.0
_MAX_SLIVER_LENGTH_M = 0.35
_SLIVER_RADIUS_FACTOR = 1.5


def extract_subgoals(planning_map: PlanningMap, *, merge: bool) -> list[Subgoal]:
    """Return one subgoal for each frontier or, with `merge`, for each group of frontiers."""
    subgoals = find_subgoals(planning_map)
    return merge_subgoals(planning_map, subgoals) if merge else subgoals


def merge_subgoals(planning_map: PlanningMap, subgoals: Sequence[Subgoal]) -> list[Subgoal]:
    """Return one subgoal for each group of `subgoals`, with the frontier cells of the whole group.

    No frontier is dropped, so merging never loses a path to the goal. The other fields are those of the group's
    leader: its first member that is neither a dead end nor a sliver, if it has one.

    Args:
        subgoals: In the order that `find_subgoals` gives, which the result keeps.
    """
    if len(subgoals) < 2:
        return list(subgoals)
    positions = np.array([subgoal.position for subgoal in subgoals])
    cells = planning_map.grid.world_to_cells(positions)
    is_sliver = np.array([subgoal.length <= _MAX_SLIVER_LENGTH_M for subgoal in subgoals])
    is_dead_end = np.array([subgoal.is_dead_end for subgoal in subgoals])
    robot_distances_m = np.array([subgoal.robot_distance for subgoal in subgoals])
    radii_m = np.clip(_RADIUS_PER_DISTANCE * robot_distances_m, _MIN_RADIUS_M, _MAX_RADIUS_M)
    radius_factors = np.where(is_sliver | is_dead_end, _SLIVER_RADIUS_FACTOR, 1.0)
    graph = planning_map.coarse_reachable_graph

    is_unassigned, merged_by_leader = np.ones(len(subgoals), np.bool_), {}
    for leader in np.lexsort((is_sliver, is_dead_end)).tolist():
        if not is_unassigned[leader]:
            continue
        is_unassigned[leader] = False
        limits_m = np.minimum(radii_m, radii_m[leader]) * radius_factors
        # The straight-line distance is a lower bound, which spares most of the search.
        members = np.flatnonzero(is_unassigned & (np.hypot(*(positions - positions[leader]).T) <= limits_m))
        if len(members):
            distance_field = graph.compute_distances(cells[leader], target_cells=cells[members])
            members = members[distance_field.get_distances(cells[members]) <= limits_m[members]]
        is_unassigned[members] = False
        merged_by_leader[leader] = _join_frontiers([subgoals[index] for index in (leader, *members)])
    return [merged_by_leader[leader] for leader in sorted(merged_by_leader)]


def _join_frontiers(group: Sequence[Subgoal]) -> Subgoal:
    frontier = np.concatenate([subgoal.frontier for subgoal in group])
    return replace(group[0], frontier=frontier, length=sum(subgoal.length for subgoal in group))
