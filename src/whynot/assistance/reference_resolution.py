"""Resolve the reference in a reply to subgoal ids."""

import math
from collections.abc import Sequence

import numpy as np

from whynot.assistance.reply_parser import (
    DirectionRef,
    OptionRef,
    OrdinalRef,
    ReplyParseError,
    SubgoalIdRef,
    SubgoalRef,
)
from whynot.explaining.descriptions import describe_subgoals
from whynot.mapping.grid import Point
from whynot.mapping.passages import Passage
from whynot.mapping.paths import compute_cumulative_distances
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.sides import BEARING_TOLERANCE_RAD, Side, to_robot_frame
from whynot.mapping.subgoals import Subgoal
from whynot.planning.decision import Decision

_SIDE_BEARINGS_RAD: dict[Side, float] = {"ahead": 0.0, "left": math.pi / 2, "right": -math.pi / 2, "behind": math.pi}
_DEFAULT_LOOKAHEAD_M = 3.0  # Path length that defines a path's direction, if the reply states no distance.
# A person's error in a stated distance: a constant, plus a fraction of the distance up to a maximum distance.
_DISTANCE_TOLERANCE_M = 1.5
_DISTANCE_TOLERANCE_FRACTION = 0.15
_MAX_TOLERANCE_DISTANCE_M = 20
_CLICK_RADIUS_M = 3.0


class ReferenceResolver:
    """Maps references to subgoal ids, for the map, the subgoals and the decision at which a question was asked."""

    def __init__(self, planning_map: PlanningMap, subgoals: Sequence[Subgoal], decision: Decision) -> None:
        self.planning_map, self.subgoals = planning_map, subgoals
        self.egocentric_subgoals = describe_subgoals(decision)

    def resolve_reference(self, reference: SubgoalRef, option_ids: Sequence[int]) -> list[int]:
        """Return the ids that `reference` denotes, at least one. `option_ids` are the question's options.

        Raises:
            ReplyParseError: No subgoal matches.
        """
        match reference:
            case SubgoalIdRef(subgoal_ids):
                for subgoal_id in subgoal_ids:
                    if subgoal_id not in self.egocentric_subgoals:
                        raise ReplyParseError(f"I have no Subgoal {subgoal_id}.")
                return list(dict.fromkeys(subgoal_ids))
            case OptionRef(option_indices):
                if max(option_indices) >= len(option_ids):
                    raise ReplyParseError(f"I offered only {len(option_ids)} ways.")
                return [option_ids[index] for index in option_indices]
            case OrdinalRef(side, rank, passage):
                side_ids = self._get_ids_on_side(side, passage, min_count=max(rank, 0) + 1)
                if rank >= len(side_ids) or not side_ids:
                    raise ReplyParseError(f"I count {len(side_ids)} opening{'s' * (len(side_ids) != 1)} that way.")
                return [side_ids[rank]]
            case DirectionRef():
                return self._resolve_direction(reference, option_ids)

    def find_nearest_subgoal(self, point: Point) -> int:
        """Return the id of the subgoal nearest to a clicked `point`. Raise ReplyParseError if it is too far."""
        nearest = min(self.egocentric_subgoals.values(), key=lambda subgoal: math.dist(subgoal.position, point))
        if not math.dist(nearest.position, point) <= _CLICK_RADIUS_M:
            raise ReplyParseError(f"No subgoal is within {_CLICK_RADIUS_M:g} m of there.")
        return nearest.subgoal

    def _resolve_direction(self, reference: DirectionRef, option_ids: Sequence[int]) -> list[int]:
        side, distance_m, passage = reference
        side_ids = self._get_ids_on_side(side, passage)
        if distance_m:
            # If no path heads that way, "turn left and go 10 metres" refers to the first door on the left.
            matching_ids = self._match_paths(side, distance_m) or side_ids[:1]
        else:
            matching_ids = [option_id for option_id in option_ids if option_id in side_ids] or side_ids
        if not (matching_ids := matching_ids or self._match_paths(side, _DEFAULT_LOOKAHEAD_M)):
            raise ReplyParseError("I see no way in that direction.")
        return matching_ids

    def _get_ids_on_side(self, side: Side, passage: Passage, min_count: int = 1) -> list[int]:
        """Return the ids of that passage on `side`, nearest first.

        If there are fewer than `min_count`, return all on that side: a person may see a door that the map does not.
        """
        subgoals = [subgoal for subgoal in self.egocentric_subgoals.values() if subgoal.side == side]
        matching_ids = [subgoal.subgoal for subgoal in subgoals if passage in (subgoal.passage, Passage.OPENING)]
        return matching_ids if len(matching_ids) >= min_count else [subgoal.subgoal for subgoal in subgoals]

    def _match_paths(self, side: Side, distance_m: float) -> list[int]:
        """Return the ids whose paths, after `distance_m`, are nearest to the point that far toward `side`."""
        direction = np.exp(1j * _SIDE_BEARINGS_RAD[side])
        errors_m = {}
        for subgoal in self.subgoals:
            path = self.planning_map.route_to(subgoal.position)
            endpoint = to_robot_frame(
                self.planning_map.pose, path[compute_cumulative_distances(path) <= distance_m][-1]
            )
            if abs(np.angle(endpoint / direction)) <= BEARING_TOLERANCE_RAD:
                errors_m[subgoal.id] = abs(endpoint - distance_m * direction)
        proportional_tolerance_m = _DISTANCE_TOLERANCE_FRACTION * min(distance_m, _MAX_TOLERANCE_DISTANCE_M)
        max_error_m = min(errors_m.values(), default=0) + _DISTANCE_TOLERANCE_M + proportional_tolerance_m
        return [subgoal_id for subgoal_id, error_m in errors_m.items() if error_m <= max_error_m]
