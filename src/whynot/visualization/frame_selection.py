"""Selects the frames that a report shows. Their number is limited, since every subgoal of each is explained."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

import numpy as np

from whynot.mapping.grid import Floats

MAX_FRAME_COUNT = 100
MAX_SAMPLED_DECISION_COUNT = 2000  # Finding a decision's chosen subgoal solves its ordering problem.

# Frames that only fill gaps are spaced by the greater of these.
_MIN_SPACING_M = 1.5
_MIN_SPACING_TRIP_FRACTION = 1 / 60


def downsample_decision_ids(decision_ids: Sequence[int]) -> Sequence[int]:
    """Return every n-th id, for the smallest power of two that leaves at most `MAX_SAMPLED_DECISION_COUNT`."""
    while len(decision_ids) > MAX_SAMPLED_DECISION_COUNT:
        decision_ids = decision_ids[::2]
    return decision_ids


def select_frame_ids(
    chosen_subgoals: Mapping[int, int | None], distances_m: Mapping[int, float], required_ids: Collection[int]
) -> list[int]:
    """Select the first decision and `required_ids`, then changes of subgoal, then decisions that fill the widest gaps.

    Args:
        chosen_subgoals: The chosen subgoal's id, if any, for each selectable decision id, in order.
        distances_m: The distance traveled before each decision, by id.

    Returns:
        Decision ids, in ascending order.
    """
    selected_ids = {min(chosen_subgoals), *required_ids}
    switch_ids = [
        decision_id
        for previous_id, decision_id in pairwise(chosen_subgoals)
        if chosen_subgoals[previous_id] != chosen_subgoals[decision_id]
    ]
    _add_farthest_candidates(selected_ids, switch_ids, distances_m, min_spacing_m=0.0)
    min_spacing_m = max(_MIN_SPACING_M, _MIN_SPACING_TRIP_FRACTION * max(distances_m.values()))
    _add_farthest_candidates(selected_ids, list(chosen_subgoals), distances_m, min_spacing_m)
    return sorted(selected_ids)


def _add_farthest_candidates(
    selected_ids: set[int], candidate_ids: Sequence[int], distances_m: Mapping[int, float], min_spacing_m: float
) -> None:
    """Extend `selected_ids` by farthest-point sampling, up to `MAX_FRAME_COUNT` and down to `min_spacing_m`."""
    candidate_ids = [decision_id for decision_id in candidate_ids if decision_id not in selected_ids]
    candidate_distances_m = np.array([distances_m[decision_id] for decision_id in candidate_ids])
    selected_distances_m = [distances_m[decision_id] for decision_id in selected_ids]
    spacings_m: Floats = np.abs(candidate_distances_m[:, None] - selected_distances_m).min(1)
    while len(selected_ids) < MAX_FRAME_COUNT and spacings_m.max(initial=-1) >= min_spacing_m:
        index = int(spacings_m.argmax())
        selected_ids.add(candidate_ids[index])
        spacings_m = np.minimum(spacings_m, np.abs(candidate_distances_m - candidate_distances_m[index]))
        spacings_m[index] = -1
