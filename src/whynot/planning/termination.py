"""Why a goal is rejected, or why a decision has no subgoals to rank. Reasons are clauses for the status text."""

from collections.abc import Sequence
from typing import Any

from whynot.keepout.regions import Keepouts, filter_static_keepouts, find_keepout_at, rasterize_keepouts
from whynot.mapping.grid import Point, format_point
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal


def format_goal_rejection(goal: Point, location_text: str) -> str:
    return f"the goal {format_point(goal)} is {location_text}"


def find_goal_obstruction(planning_map: PlanningMap, keepouts: Keepouts) -> str | None:
    """Return a phrase such as "inside an obstacle" if the goal is in a keepout or an obstacle."""
    if keepout := find_keepout_at(keepouts, planning_map.goal):
        return keepout.location_text
    return "inside an obstacle" if planning_map.is_goal_in_obstacle else None


def find_keepout_violation(planning_map: PlanningMap, keepouts: Keepouts) -> str | None:
    """Return the reason to halt if the goal or the robot is in a keepout.

    A robot in a keepout may be at the edge of a drop, so it does not drive out.
    """
    if keepout := find_keepout_at(keepouts, planning_map.goal):
        return f"the goal is {keepout.location_text}"
    position, grid = planning_map.pose[:2], planning_map.grid
    keepout = find_keepout_at(keepouts, position)
    # A line thinner than a cell is rasterized one cell wide, and from that cell a path could lead to either side.
    if not keepout and (nearby_keepout := find_keepout_at(keepouts, position, 3 * grid.resolution)):
        keepout = nearby_keepout if rasterize_keepouts(keepouts, grid)[planning_map.robot_cell] else None
    return f"the robot is {keepout.location_text}" if keepout else None


def get_terminal_fields(
    planning_map: PlanningMap, subgoals: Sequence[Subgoal], keepouts: Keepouts, halt_reason: str | None
) -> dict[str, Any]:
    """Return the Decision fields that say why it has no candidates: it is halted, at the goal, or has no path."""
    if halt_reason:
        return {"no_way": halt_reason, "halted": True}
    if goal := planning_map.reachable_goal:
        return {"arrival": goal, "arrival_distance": planning_map.get_robot_distance(goal)}
    return {"no_way": _get_no_path_reason(planning_map, subgoals, keepouts)}


def _get_no_path_reason(planning_map: PlanningMap, subgoals: Sequence[Subgoal], keepouts: Keepouts) -> str:
    if location_text := find_goal_obstruction(planning_map, keepouts):
        return f"the goal is {location_text}"
    if not planning_map.reachable.any():
        return "the robot has no room to move"
    if planning_map.is_goal_blocked:
        margin_m = planning_map.settings.robot_radius + planning_map.grid.resolution
        keepout = find_keepout_at(keepouts, planning_map.goal, margin_m)
        obstruction = f"a place {keepout.location_text}" if keepout else "an obstacle"
        return f"the goal is too close to {obstruction} for the robot to fit"
    if any(not subgoal.is_dead_end for subgoal in subgoals):
        return "every subgoal that could lead to the goal has been tried"
    condition = " without going off limits" if filter_static_keepouts(keepouts) else ""
    return f"no opening that the robot fits through can lead to the goal{condition}"
