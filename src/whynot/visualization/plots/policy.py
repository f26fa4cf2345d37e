"""Plots of a whole policy: rollouts, actions by region, and the choice for each goal position."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.patheffects import withStroke
from matplotlib.ticker import PercentFormatter
from scipy.ndimage import distance_transform_edt

from whynot.inspection.policy.goal_slice import GOAL_REACHABLE, GOAL_UNREACHABLE, GoalSlice
from whynot.inspection.policy.rollouts import ActionCategory, Region, Rollout, RolloutStep
from whynot.mapping.grid import FREE, GridMap, Point
from whynot.mapping.planning_map import PlanningMap
from whynot.visualization.plots.figures import GREEN, ORANGE, draw_map, save_figure

_UNREACHABLE_COLOR = "#d9d9d9"
_ACTION_COLORS = dict(zip(ActionCategory, (GREEN, "#56b4e9", ORANGE, "#cc79a7"), strict=True))
_EXTRA_COST_BIN_EDGES_M = 0.5 * 2.0 ** np.arange(8)
_MIN_LABELED_GOAL_COUNT = 4
_FULL_OPACITY_MARGIN_M = 5.0
_TEXT_OUTLINE = [withStroke(linewidth=2.5, foreground="white")]


def save_rollout_plot(path: Path, grid: GridMap, rollouts: Sequence[Rollout], estimator_name: str) -> None:
    """Plot the estimator's trajectories beside the optimistic planner's, with one color for each start."""
    trajectories_by_planner = {
        estimator_name: [rollout.trajectory for rollout in rollouts],
        "the optimistic planner": [rollout.optimistic_trajectory for rollout in rollouts],
    }
    figure, panels = _make_map_panels(np.ptp(_get_free_points(grid), axis=0), len(trajectories_by_planner))
    colors = colormaps["turbo"](np.linspace(0.03, 0.97, len(rollouts)))
    for axes, (planner_name, trajectories) in zip(panels, trajectories_by_planner.items(), strict=True):
        _draw_map_and_goal(axes, grid, rollouts[0].episode.goal)
        for number, (trajectory, color) in enumerate(zip(trajectories, colors, strict=True), 1):
            start, end = trajectory.path[0], trajectory.path[-1]
            axes.plot(*np.transpose(trajectory.path), color=color, linewidth=1.5, alpha=0.8)
            axes.plot(*start, "o", color=color, markeredgecolor="black", zorder=4)
            axes.annotate(str(number), start, (4, 4), textcoords="offset points", size=8, path_effects=_TEXT_OUTLINE)
            if not trajectory.reached:
                axes.plot(*end, "X", color=color, markeredgecolor="black", markersize=9, zorder=4)
        title = f"{planner_name}: {np.mean([trajectory.distance_m for trajectory in trajectories]):.1f} m a trip"
        if failure_count := sum(not trajectory.reached for trajectory in trajectories):
            title += f"; {failure_count} ended at a cross"
        axes.set_title(title, parse_math=False)
    figure.suptitle(f"{len(rollouts)} trips from the dots to the star, each with no map at first")
    save_figure(figure, path)


def save_policy_plot(
    path: Path,
    grid: GridMap,
    rollouts: Sequence[Rollout],
    regions: Sequence[Region],
    side_m: float,
    estimator_name: str,
) -> None:
    """Plot the most frequent action in each square of the map, and beside it in each bin of the estimates."""
    width_in, height_in = _compute_panel_size(np.ptp(_get_free_points(grid), axis=0), max_width_in=8.5)
    figure = Figure((max(width_in + 5, 11), max(height_in, 4) + 1.4), dpi=100, layout="constrained")
    map_axes, estimate_axes = figure.subplots(1, 2, width_ratios=(max(width_in, 4), 5))
    _draw_map_and_goal(map_axes, grid, rollouts[0].episode.goal)
    for region in regions:
        _draw_region(map_axes, region, side_m)
    map_axes.set_title("The commonest action, and the mean way driven\n(a short arrow: trips go both ways)", size=11)

    steps = [step for rollout in rollouts for step in rollout.steps]
    tradeoff_steps = [step for step in steps if (step.likeliest_extra_m or 0) > _EXTRA_COST_BIN_EDGES_M[0]]
    _draw_actions_by_estimate(estimate_axes, tradeoff_steps)
    counts = Counter(step.action for step in steps)
    handles = [
        Patch(color=color, label=f"{action.value} ({counts[action] / max(len(steps), 1):.0%})")
        for action, color in _ACTION_COLORS.items()
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    title = f"What {estimator_name} heads for, in {len(steps):,} decisions on {len(rollouts)} trips"
    figure.suptitle(title, parse_math=False)
    save_figure(figure, path)


def save_goal_slice_plot(path: Path, planning_map: PlanningMap, slices: Mapping[str, GoalSlice]) -> None:
    """Plot a panel for each estimator's slice. A subgoal, and the goals that select it, have one color in all."""
    x, y, *_ = next(iter(slices.values()))
    spacing_m = max(np.diff(x, append=x[-1]).max(), np.diff(y, append=y[-1]).max()) or 1.0
    extent = x[0] - spacing_m / 2, x[-1] + spacing_m / 2, y[0] - spacing_m / 2, y[-1] + spacing_m / 2
    goal_counts = Counter[int]()
    for goal_slice in slices.values():
        goal_counts.update(goal_slice.chosen_ids[goal_slice.chosen_ids >= 0].tolist())
    palette = [colormaps["tab10"](index) for index in range(10) if index != 7]  # Index 7 is gray.
    palette += [colormaps["tab20b"](index) for index in range(0, 20, 2)]
    colors = {
        subgoal_id: palette[rank % len(palette)] for rank, (subgoal_id, _) in enumerate(goal_counts.most_common())
    }
    colors |= {GOAL_REACHABLE: to_rgba("white"), GOAL_UNREACHABLE: to_rgba(_UNREACHABLE_COLOR)}

    figure, panels = _make_map_panels(np.diff(extent)[::2], len(slices))
    for axes, (estimator_name, goal_slice) in zip(panels, slices.items(), strict=True):
        image = np.array([[colors[chosen_id] for chosen_id in row] for row in goal_slice.chosen_ids.tolist()])
        image[..., 3] = 0.3 + 0.45 * np.minimum(goal_slice.cost_margins_m / _FULL_OPACITY_MARGIN_M, 1)
        axes.imshow(image, origin="lower", extent=extent, interpolation="nearest", zorder=-1)
        _draw_decision_boundaries(axes, goal_slice)
        draw_map(axes, planning_map.grid, np.reshape(extent, (2, 2)).T, 0.0, transparent_unknown=True)
        for subgoal_id, points in goal_slice.frontiers.items():
            _draw_frontier(axes, subgoal_id, points, colors[subgoal_id])
        axes.plot(*planning_map.pose[:2], "o", color="black", markeredgecolor="white", markersize=9, zorder=5)
        axes.set_title(Path(estimator_name).name, parse_math=False)
    handles = [
        Line2D([], [], marker="o", color="black", linewidth=0, label="the robot"),
        Patch(facecolor="white", edgecolor="grey", label="seen floor"),
        Patch(color=_UNREACHABLE_COLOR, label="no way"),
        Patch(color=palette[0], alpha=0.3, label="a close call"),
        Patch(color=palette[0], alpha=0.75, label=f"leads by {_FULL_OPACITY_MARGIN_M:g} m or more"),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False, fontsize=9)
    figure.suptitle("Each position of the goal has the colour of the subgoal that is chosen for it")
    save_figure(figure, path)


def _draw_region(axes: Axes, region: Region, side_m: float) -> None:
    """Draw a square in the action's color, and an arrow whose length is proportional to the heading concentration."""
    (x, y), color = region.center, _ACTION_COLORS[region.action]
    axes.add_patch(Rectangle((x - side_m / 2, y - side_m / 2), side_m, side_m, color=color, alpha=0.6, linewidth=0))
    direction = np.array([math.cos(region.heading), math.sin(region.heading)])
    dx, dy = 0.8 * side_m * region.heading_concentration * direction
    head_size_m = 0.3 * side_m * region.heading_concentration
    head_style = {"head_width": head_size_m, "head_length": head_size_m, "length_includes_head": True}
    axes.arrow(x - dx / 2, y - dy / 2, dx, dy, color="black", linewidth=0.6, zorder=3, **head_style)


def _draw_actions_by_estimate(axes: Axes, steps: Sequence[RolloutStep]) -> None:
    """Draw a point for each step, over bins in the color of their most frequent action."""
    points = np.array([(step.likeliest_extra_m, step.shortest_p_success) for step in steps], float).reshape(-1, 2)
    extra_costs_m, p_success = np.minimum(points[:, 0], _EXTRA_COST_BIN_EDGES_M[-1]), points[:, 1]
    bin_edges = _EXTRA_COST_BIN_EDGES_M, np.linspace(0, 1, 6)
    action_masks = [np.array([step.action == action for step in steps], bool) for action in _ACTION_COLORS]
    counts = np.array([np.histogram2d(extra_costs_m[mask], p_success[mask], bin_edges)[0].T for mask in action_masks])
    most_frequent = np.ma.masked_array(counts.argmax(0), ~counts.any(0))
    colormap = ListedColormap(list(_ACTION_COLORS.values()))
    axes.pcolormesh(*bin_edges, most_frequent, cmap=colormap, vmin=-0.5, vmax=3.5, alpha=0.25)
    axes.scatter(extra_costs_m, p_success, 16, [_ACTION_COLORS[step.action] for step in steps], linewidths=0)
    axes.set(xscale="log", xlabel="extra metres through the likeliest subgoal", ylabel="p_success of the shortest")
    axes.set_xticks(_EXTRA_COST_BIN_EDGES_M, [f"{edge_m:g}" for edge_m in _EXTRA_COST_BIN_EDGES_M])
    axes.minorticks_off()
    axes.set_box_aspect(1)
    axes.set_title(f"The {len(steps):,} decisions in which the likeliest\nsubgoal is not the shortest", size=11)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _draw_decision_boundaries(axes: Axes, goal_slice: GoalSlice) -> None:
    """Outline and label the goals that select each subgoal, since there may be more subgoals than colors."""
    x, y = (np.pad(values, 1, "reflect", reflect_type="odd") for values in (goal_slice.x, goal_slice.y))
    for subgoal_id in goal_slice.frontiers:
        mask = np.pad(goal_slice.chosen_ids == subgoal_id, 1).astype(np.uint8)
        axes.contour(x, y, mask, [0.5], colors="white", linewidths=0.8, zorder=-0.5)
        if mask.sum() >= _MIN_LABELED_GOAL_COUNT:
            row, column = np.unravel_index(distance_transform_edt(mask).argmax(), mask.shape)
            axes.text(float(x[column]), float(y[row]), str(subgoal_id), size=9, ha="center", va="center", zorder=2)


def _draw_frontier(axes: Axes, subgoal_id: int, points: np.ndarray, color: tuple[float, ...]) -> None:
    axes.plot(*points.T, ".", color=color, markersize=3)
    x, y = points[np.linalg.norm(points - points.mean(0), axis=1).argmin()]
    box = {"boxstyle": "circle,pad=0.2", "facecolor": color, "edgecolor": "white"}
    axes.text(x, y, str(subgoal_id), color="white", size=7, weight="bold", ha="center", va="center", bbox=box)


def _draw_map_and_goal(axes: Axes, grid: GridMap, goal: Point) -> None:
    draw_map(axes, grid, _get_free_points(grid), 1.0)
    axes.plot(*goal, "*", color="gold", markeredgecolor="black", markersize=17, zorder=5)


def _make_map_panels(map_size_m: np.ndarray, panel_count: int) -> tuple[Figure, list[Axes]]:
    """Make a figure with its panels in a row, or in a column if the map is wide."""
    row_count, column_count = (panel_count, 1) if map_size_m[1] < 0.55 * map_size_m[0] else (1, panel_count)
    width_in, height_in = _compute_panel_size(map_size_m, max_width_in=9.0 if column_count == 1 else 6.0)
    figure = Figure((max(column_count * width_in, 7.5), row_count * height_in + 1.0), dpi=100, layout="constrained")
    return figure, list(figure.subplots(row_count, column_count, squeeze=False).flat)


def _compute_panel_size(map_size_m: np.ndarray, max_width_in: float) -> tuple[float, float]:
    """Return the width and height in inches of a map's panel, including its labels."""
    width_in, height_in = (map_size_m + 1) * np.min(np.array([max_width_in - 0.7, 8.0]) / (map_size_m + 1))
    return width_in + 0.7, height_in + 0.8


def _get_free_points(grid: GridMap) -> np.ndarray:
    return grid.cells_to_world(np.argwhere(grid.cells == FREE))
