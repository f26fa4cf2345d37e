"""The tree's named features. They derive from `CropFeatures`, so a tree sees no more than the default network."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from whynot.estimation.crop_transformer.crops import CONTEXT_RESOLUTION_M, CROP_SIZE_PX, NEAR_RESOLUTION_M
from whynot.estimation.crop_transformer.features import SCALAR_FEATURE_NAMES, CropFeatures, extract_features
from whynot.estimation.crop_transformer.subgoal_images import IMAGE_HEIGHT_PX, IMAGE_WIDTH_PX
from whynot.estimation.protocol import Observation
from whynot.estimation.tree.frontier_geometry import Fractions, FrontierGeometry
from whynot.mapping.grid import Floats
from whynot.mapping.subgoals import Subgoal

_Columns = dict[str, Floats]  # By feature name, each of shape (subgoals,).

_RESOLUTIONS_M = np.array([NEAR_RESOLUTION_M, CONTEXT_RESOLUTION_M])  # By crop scale.
_DISC_SCALES_AND_RADII = {"1.5_m": (0, 1.5), "4_m": (0, 4.0), "12_m": (1, 12.0)}
_CENTER_PX = CROP_SIZE_PX // 2
# A ray reads the near crop, then the context crop from its first pixel beyond the near one.
_FIRST_CONTEXT_PX = round(_CENTER_PX * NEAR_RESOLUTION_M / CONTEXT_RESOLUTION_M)
_RAY_STEPS_M = np.repeat(_RESOLUTIONS_M, [_CENTER_PX, _CENTER_PX - _FIRST_CONTEXT_PX])
_RAY_BLOCKING_FRACTION = 0.7
_AREA_RADII_M = (1.5, 4.0, 10.0)  # The first is measured on the near crop.
_DECAY_LENGTHS_M = (2.0, 8.0)  # Extra unseen distance over which a frontier's weight falls by a factor of e.
_NO_NEIGHBOR_DISTANCE_M = 100.0

_LEADER_DESCRIPTIONS = {
    "unseen_distance": "metres of the best other way on",
    "unseen_detour": "metres by which the best other way on exceeds a straight line",
    "frontier_length": "width of the opening that has the best other way on, in metres",
    "wall_clearance_metres_touching": "metres of the best other way on that touch a wall",
}
_MASK_DESCRIPTIONS = {"wall": "a wall", "reachable": "reachable floor"}
_POINT_DESCRIPTIONS = {"goal": "the goal", "robot": "the robot", "frontier_middle": "the frontier's middle"}
_AXIS_DESCRIPTIONS = {
    "along": "along the walls, towards the goal",
    "across": "across the walls' line, on the goal's side",
}

# The keys are stored in tree files, and `whynot inspect rules` prints the descriptions. In them, the "way on" is the
# shortest path from a subgoal to the goal through unknown space, whose length is `Subgoal.unseen_distance`.
FEATURE_DESCRIPTIONS = {
    "robot_distance": "metres from the robot",
    "straight_to_goal": "metres to the goal in a straight line",
    "least_success_cost": "metres to the goal if all unknown space were free",
    "unseen_distance": "metres of the way on",
    "unseen_detour": "metres by which the way on exceeds a straight line",
    "trip_over_shortest": "metres by which the trip through it exceeds the shortest",
    "unseen_over_shortest": "metres by which its way on exceeds the shortest",
    "trip_rank": "subgoals with a shorter trip",
    "unseen_rank": "subgoals with a shorter way on",
    "frontier_length": "width of the opening, in metres",
    "journey_pixel": "metres to a pixel, in the crop that spans the way on",
    "robot_to_goal": "metres from the robot to the goal in a straight line",
    "subgoal_count": "subgoals that are judged",
    "explored_side": "side of a square as large as the reachable floor, in metres",
    "robot_radius": "the robot's radius, in metres",
    "goal_seen": "1 if the goal has been seen",
    "goal_enclosure_side": "side of the space that encloses the goal, in metres; 100 if none does",
    **{
        f"{point}_{axis}": f"metres to {point_text}, {axis_text}"
        for point, point_text in _POINT_DESCRIPTIONS.items()
        for axis, axis_text in _AXIS_DESCRIPTIONS.items()
    },
    **{f"outward_{axis}": f"how far it faces {text}, from -1 to 1" for axis, text in _AXIS_DESCRIPTIONS.items()},
    **{
        f"{mask}_clearance_{statistic}": template.format(mask_text)
        for mask, mask_text in _MASK_DESCRIPTIONS.items()
        for statistic, template in {
            "at_1_m": "metres to {}, 1 m along the way on",
            "at_2.5_m": "metres to {}, 2.5 m along the way on",
            "at_5_m": "metres to {}, 5 m along the way on",
            "at_goal": "metres from the goal to {}",
            "metres_touching": "metres of the way on that touch {}",
            "metres_near": "metres of the way on within 1.5 m of {}",
            "mean": "mean metres from the way on to {}",
        }.items()
    },
    # The map around the subgoal.
    **{
        f"{kind}_within_{disc}": f"percent of the map within {disc.replace('_', ' ')} that is {kind}"
        for disc in _DISC_SCALES_AND_RADII
        for kind in ("wall", "floor", "unseen")
    },
    "passage_length": "metres of the longer clear line through it, square with the walls",
    "passage_width": "metres of the shorter clear line through it, square with the walls",
    "clear_ahead": "metres to a known wall, the way that it faces",
    "clear_behind": "metres to a known wall behind it",
    "unseen_ahead": "metres of unseen space before a known wall, the way that it faces",
    "floor_behind": "metres of seen floor behind it, before a wall",
    "clear_along": f"metres to a known wall {_AXIS_DESCRIPTIONS['along']}",
    "clear_across": f"metres to a known wall {_AXIS_DESCRIPTIONS['across']}",
    "faces_goal": "1 if it faces the goal, -1 if it faces away",
    "detour_percent": "percent by which the way on exceeds a straight line",
    "unseen_over_least": "metres that returning to known space would save",
    # The whole frontier. Its "line" is the `CrossingLine`.
    "line_floor_near": "metres of seen floor behind it on its line, up to about 5",
    "line_unseen_near": "metres of unseen space beyond it on its line, up to about 5",
    "line_floor_far": "metres of seen floor behind it on its line, up to about 13",
    "line_unseen_far": "metres of unseen space beyond it on its line, up to about 13",
    "goal_down_line": "metres by which the goal lies ahead on its line",
    "line_faces_goal": "10 if its line points at the goal, -10 if it points away",
    "frontier_long_side": "metres of the longer side of the box around its frontier",
    "frontier_short_side": "metres of the shorter side of that box; near 0 for a frontier square with the walls",
    **{
        f"unseen_area_{radius_m:g}_m": f"square metres of unseen space within {radius_m:g} m of driving from it"
        for radius_m in _AREA_RADII_M
    },
    "floor_area_1.5_m": "square metres of seen floor within 1.5 m of driving from it",
    "wall_towards_goal": "percent of the nearby map between it and the goal that is wall",
    "floor_on_way": "metres of the first 5 or so of the way on that cross seen floor",
    # Comparisons with the other subgoals.
    "unseen_behind_best": "metres by which its way on exceeds the best other's; negative if it leads",
    "trip_behind_best": "metres by which its trip exceeds the best other's; negative if it leads",
    "straight_over_shortest": "metres by which it is farther from the goal than the nearest subgoal",
    "robot_distance_over_shortest": "metres by which it is farther from the robot than the nearest subgoal",
    "width_rank": "subgoals with a wider opening",
    "width_of_nearer": "total width of the openings with a shorter way on, in metres",
    "passage_rank": "subgoals in a longer passage",
    "openness_rank": "subgoals with more unseen space within 4 m",
    **{
        f"width_share_{decay_m:g}_m": f"thousandths of all openings' width, discounted by e per {decay_m:g} m of way on"
        for decay_m in _DECAY_LENGTHS_M
    },
    "nearest_subgoal": "metres to the nearest other subgoal",
    "width_within_3_m": "total width of the other openings within 3 m, in metres",
    "width_in_front": "total width of the openings that lie between it and the goal, in metres",
    **{f"leader_{name}": text for name, text in _LEADER_DESCRIPTIONS.items()},
    # The camera.
    **{f"floor_{color}": f"percent of the floor towards it that is {color}" for color in ("red", "green", "blue")},
}
TREE_FEATURE_NAMES = tuple(FEATURE_DESCRIPTIONS)


def extract_tree_features(observation: Observation, subgoals: Sequence[Subgoal]) -> NDArray[np.float32]:
    """Return the features of an observation, shape (subgoals, len(TREE_FEATURE_NAMES))."""
    return compute_tree_features(extract_features(observation, subgoals))


def compute_tree_features(features: CropFeatures) -> NDArray[np.float32]:
    """Convert the default network's features to the tree's, shape (subgoals, len(TREE_FEATURE_NAMES))."""
    columns = dict(zip(SCALAR_FEATURE_NAMES, features.scalars.T.astype(np.float64), strict=True))
    goal_offsets_m = np.column_stack([columns["goal_along"], columns["goal_across"]])
    near, context = (
        FrontierGeometry(features.crops[:, scale], resolution_m, goal_offsets_m)
        for scale, resolution_m in enumerate(_RESOLUTIONS_M)
    )
    blocked, free = np.stack([near.blocked, context.blocked], 1), np.stack([near.free, context.free], 1)
    columns |= _compute_disc_features(blocked, free)
    columns |= _compute_ray_features(blocked, free, columns)
    columns |= _compute_frontier_features(near, context, goal_offsets_m)
    columns |= _compute_relative_features(features.positions, columns)
    columns |= _compute_color_features(features)
    return np.array([columns[name] for name in TREE_FEATURE_NAMES], np.float32).T


def _compute_frontier_features(near: FrontierGeometry, context: FrontierGeometry, goal_offsets_m: Floats) -> _Columns:
    near_line, context_line = near.find_crossing_line(), context.find_crossing_line()
    short_side_m, long_side_m = near.bounding_box_sides_m
    goal_ahead_m = (near_line.direction * goal_offsets_m).sum(1)
    areas_m2 = near.compute_unseen_areas(_AREA_RADII_M[:1]) + context.compute_unseen_areas(_AREA_RADII_M[1:])
    return {
        "line_floor_near": near_line.free_length_m,
        "line_unseen_near": near_line.unseen_length_m,
        "line_floor_far": context_line.free_length_m,
        "line_unseen_far": context_line.unseen_length_m,
        "goal_down_line": goal_ahead_m,
        "line_faces_goal": 10 * goal_ahead_m / (np.linalg.norm(goal_offsets_m, axis=1) + 0.1),
        "frontier_long_side": long_side_m,
        "frontier_short_side": short_side_m,
        **{f"unseen_area_{radius_m:g}_m": area for radius_m, area in zip(_AREA_RADII_M, areas_m2, strict=True)},
        "floor_area_1.5_m": near.compute_free_areas([1.5])[0],
        "wall_towards_goal": 100 * near.blocked_fraction_toward_goal,
        "floor_on_way": near.free_path_length_m,
    }


def _compute_disc_features(blocked: Fractions, free: Fractions) -> _Columns:
    columns: _Columns = {}
    offsets_px = np.arange(CROP_SIZE_PX) + 0.5 - CROP_SIZE_PX / 2
    for disc, (scale, radius_m) in _DISC_SCALES_AND_RADII.items():
        disc_mask = np.hypot(offsets_px[:, None], offsets_px) * _RESOLUTIONS_M[scale] <= radius_m
        blocked_percent, free_percent = (
            np.asarray(100 * fractions[:, scale, disc_mask].mean(1), np.float64) for fractions in (blocked, free)
        )
        columns[f"wall_within_{disc}"] = blocked_percent
        columns[f"floor_within_{disc}"] = free_percent
        columns[f"unseen_within_{disc}"] = np.maximum(100 - blocked_percent - free_percent, 0)
    return columns


def _compute_ray_features(blocked: Fractions, free: Fractions, columns: _Columns) -> _Columns:
    clear_steps_m = np.cumprod(_sample_rays(blocked) < _RAY_BLOCKING_FRACTION, axis=-1) * _RAY_STEPS_M
    clear_m, free_m = clear_steps_m.sum(-1), (clear_steps_m * _sample_rays(free)).sum(-1)
    heading = np.array([columns["outward_along"], columns["outward_across"]])
    forward_rays, rows = np.concatenate([heading, -heading]).argmax(0), np.arange(len(blocked))
    backward_rays, axis_lengths_m = (forward_rays + 2) % 4, clear_m[:, :2] + clear_m[:, 2:]
    goal_distances_m = np.maximum(columns["straight_to_goal"], 0.1)
    return {
        "passage_length": axis_lengths_m.max(1),
        "passage_width": axis_lengths_m.min(1),
        "clear_ahead": clear_m[rows, forward_rays],
        "clear_behind": clear_m[rows, backward_rays],
        "unseen_ahead": (clear_m - free_m)[rows, forward_rays],
        "floor_behind": free_m[rows, backward_rays],
        "clear_along": clear_m[:, 0],
        "clear_across": clear_m[:, 1],
        "faces_goal": (heading[0] * columns["goal_along"] + heading[1] * columns["goal_across"]) / goal_distances_m,
        "detour_percent": 100 * columns["unseen_detour"] / goal_distances_m,
        "unseen_over_least": columns["unseen_distance"] - columns["least_success_cost"],
    }


def _sample_rays(fractions: Fractions) -> Fractions:
    """Return the pixels outward from the center, shape (subgoals, 4, steps): along, across, and their opposites."""
    center = slice(_CENTER_PX - 1, _CENTER_PX + 1)
    lines = np.stack([fractions[:, :, center].mean(2), fractions[:, :, :, center].mean(3)], axis=2)
    rays = np.concatenate([lines[..., _CENTER_PX:], lines[..., _CENTER_PX - 1 :: -1]], axis=2)
    return np.concatenate([rays[:, 0], rays[:, 1, :, _FIRST_CONTEXT_PX:]], axis=-1)


def _compute_relative_features(positions_m: NDArray[np.float32], columns: _Columns) -> _Columns:
    unseen_m, widths_m, straight_m = columns["unseen_distance"], columns["frontier_length"], columns["straight_to_goal"]
    total_costs_m = columns["robot_distance"] + unseen_m
    is_self = np.eye(len(positions_m), dtype=bool)
    # The index of the best other subgoal by each measure. A lone subgoal is compared with itself.
    best_by_unseen, best_by_total = (np.where(is_self, np.inf, costs).argmin(1) for costs in (unseen_m, total_costs_m))
    distances_m = np.linalg.norm(positions_m[:, None] - positions_m, axis=-1)
    distances_m = np.where(is_self, _NO_NEIGHBOR_DISTANCE_M, distances_m)
    is_toward_goal = distances_m + straight_m < 1.1 * straight_m[:, None]
    decayed_widths = {decay_m: widths_m * np.exp((unseen_m.min() - unseen_m) / decay_m) for decay_m in _DECAY_LENGTHS_M}
    rank_keys = {"width": widths_m, "passage": columns["passage_length"], "openness": columns["unseen_within_4_m"]}
    return {
        "unseen_behind_best": unseen_m - unseen_m[best_by_unseen],
        "trip_behind_best": total_costs_m - total_costs_m[best_by_total],
        "straight_over_shortest": straight_m - straight_m.min(),
        "robot_distance_over_shortest": columns["robot_distance"] - columns["robot_distance"].min(),
        **{f"{name}_rank": (values[:, None] < values - 1e-4).sum(1) for name, values in rank_keys.items()},
        "width_of_nearer": (unseen_m[:, None] > unseen_m) @ widths_m,
        **{f"width_share_{decay_m:g}_m": 1000 * widths / widths.sum() for decay_m, widths in decayed_widths.items()},
        "nearest_subgoal": distances_m.min(1),
        "width_within_3_m": (distances_m < 3) @ widths_m,
        "width_in_front": (is_toward_goal & ~is_self) @ widths_m,
        **{f"leader_{name}": columns[name][best_by_unseen] for name in _LEADER_DESCRIPTIONS},
    }


def _compute_color_features(features: CropFeatures) -> _Columns:
    """Return the percentage of floor pixels in which each channel dominates, or 0 for a subgoal without a view."""
    floor = features.images[:, IMAGE_HEIGHT_PX // 2 :, IMAGE_WIDTH_PX * 3 // 8 : IMAGE_WIDTH_PX * 5 // 8]
    percentages = np.zeros((len(features.view_geometry), 3))
    percentages[features.view_geometry[:, 0] >= 0] = 100 * (2.0 * floor > floor.sum(-1, keepdims=True)).mean((1, 2))
    return dict(zip(("floor_red", "floor_green", "floor_blue"), percentages.T, strict=True))
