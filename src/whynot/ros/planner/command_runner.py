"""Carries out the executive's commands with Nav2, and keeps Nav2 out of the keepouts."""

import math
from dataclasses import replace

from whynot.keepout.regions import Keepouts, PointArray
from whynot.mapping.grid import Pose
from whynot.mapping.planning_map import PlanningMap
from whynot.navigation.commands import Command, NavigationTarget, TargetKind
from whynot.navigation.executive import NavigationExecutive
from whynot.navigation.states import TripState
from whynot.ros.common.base_node import BaseNode
from whynot.ros.nav2.client import Nav2Client, Waypoint
from whynot.ros.nav2.geofence import Geofence

_PATH_SPACING_M = 0.25
_MAX_GEOFENCE_STOP_COUNT = 3  # At one position, before the target has failed.


class CommandRunner:
    """Connects one trip's executive to Nav2.

    Args:
        goal_yaw: The heading to request at the goal, or None for the direction of travel.
    """

    def __init__(
        self,
        node: BaseNode,
        nav2: Nav2Client,
        executive: NavigationExecutive,
        geofence: Geofence,
        goal_yaw: float | None,
    ) -> None:
        self._node, self._nav2, self._executive = node, nav2, executive
        self._geofence, self._goal_yaw = geofence, goal_yaw
        self._cached_waypoint: tuple[NavigationTarget, Waypoint] | None = None

    def set_keepouts(self, keepouts: Keepouts, robot_radius_m: float) -> None:
        """Stand until a decision has been made with the new keepouts."""
        self._geofence = Geofence(keepouts, robot_radius_m)
        self.stop_and_replan()

    def stop_and_replan(self) -> None:
        """Stand until the next decision."""
        self._executive.invalidate_plan()
        self._nav2.stop()

    def check_nav2_plan(self, pose: Pose, plan: PointArray) -> None:
        """Stop if the path that Nav2 is following for this planner enters a keepout."""
        is_driving = not (self._nav2.is_idle or self._nav2.preemption_reason)
        if is_driving and self._geofence.path_violates(pose[:2], plan):
            self._stop_at_geofence(pose, "Nav2's plan led off limits")

    def step(self, pose: Pose | None, now_s: float) -> Command:
        """Step the executive, carry out its command, and return the command as it took effect."""
        executive, nav2 = self._executive, self._nav2
        if pose and self._geofence.motion_violates(pose[:2], now_s) and not nav2.is_idle:
            self._stop_at_geofence(pose, "the robot was heading off limits")
        # Until Nav2 stops, it may still be turning the robot to the goal's heading.
        command = executive.step(pose, now_s, has_stopped=nav2.has_stopped)
        if pose is None or (target := command.navigation_target) is None:
            nav2.stop()
            return command

        nav2.drive_to(self._get_waypoint(target), pose)
        if nav2.failure_reason:
            self._report_failure(target, nav2.failure_reason)
            return executive.step(pose, now_s, has_stopped=False)
        if nav2.wait_reason:
            executive.report_delay()
            return replace(
                command, state=TripState.HOLDING, reason=f"Waiting: {nav2.wait_reason}", navigation_target=None
            )
        return command

    def _get_waypoint(self, target: NavigationTarget) -> Waypoint:
        if self._cached_waypoint is None or self._cached_waypoint[0] is not target:
            self._cached_waypoint = target, self._make_waypoint(target)
        return self._cached_waypoint[1]

    def _make_waypoint(self, target: NavigationTarget) -> Waypoint:
        """Return the target's pose, or a nearer one on its path where Nav2 might cut across a keepout."""
        snapshot = self._executive.snapshot
        assert snapshot is not None
        planning_map = snapshot.planning_map
        safe_path = self._geofence.truncate_path(target.path, snapshot.raw_map, planning_map)
        if len(safe_path) < len(target.path):
            x, y = safe_path[-1].tolist()
            pose = x, y, _get_final_heading(safe_path, planning_map)
        elif target.id.kind is TargetKind.GOAL and self._goal_yaw is not None:
            pose = *target.position, self._goal_yaw
        else:
            pose = *target.position, _get_final_heading(target.path, planning_map)
        return Waypoint(pose, target.id, target.distance_m, planning_map.is_reachable)

    def _stop_at_geofence(self, pose: Pose, reason: str) -> None:
        """Stand until the next decision, whose waypoint will be nearer."""
        target = self._executive.planned_target
        self.stop_and_replan()
        if target is not None:
            self._node.get_logger().warning(f"Stopping: {reason}")
            if self._geofence.record_stop(pose[:2]) >= _MAX_GEOFENCE_STOP_COUNT:
                self._report_failure(target, reason)

    def _report_failure(self, target: NavigationTarget, reason: str) -> None:
        self._node.get_logger().warning(f"Could not reach {target.id.description}: {reason}")
        self._nav2.stop()
        self._executive.report_target_failure(target, reason, self._node.get_time_s())


def downsample_path(path: PointArray, resolution_m: float) -> PointArray:
    """Return points about 0.25 m apart, always including the last, from a path with one point for each cell."""
    return path[:: -math.ceil(_PATH_SPACING_M / resolution_m)][::-1]


def _get_final_heading(path: PointArray, planning_map: PlanningMap) -> float:
    if len(points := downsample_path(path, planning_map.grid.resolution)) < 2:
        return planning_map.pose[2]
    dx, dy = points[-1] - points[-2]
    return math.atan2(dy, dx)
