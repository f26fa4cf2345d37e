"""The follower node, a fake Nav2: serves NavigateToPose, through the known free space of the published map."""

import math
import sys
from contextlib import suppress

import numpy as np
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import OccupancyGrid
from pydantic import Field
from sensor_msgs.msg import LaserScan

from whynot.config import Settings
from whynot.errors import WhynotError
from whynot.mapping.fused_map import FusedMap
from whynot.mapping.grid import Point, Pose, format_point
from whynot.mapping.paths import compute_path_length
from whynot.mapping.planning_map import PlanningMap
from whynot.ros import conversions, topics
from whynot.ros.bringup.arguments import SIMULATED_PREFIX
from whynot.ros.bringup.simulation_guard import has_real_subscriber
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import CmdVelParameters, FrameParameters
from whynot.ros.common.spin import run_node
from whynot.ros.nav2.clearance import Waypoints
from whynot.ros.nav2.server import ErrorCode
from whynot.ros.sim.fake_nav2 import FakeNav2Server, Nav2FaultParameters
from whynot.ros.sim.pure_pursuit import compute_velocity, plan_path, prune_path
from whynot.sensors import messages
from whynot.simulation.isolation import isolate_node_process
from whynot.warmup import warm_up

_REPLAN_PERIOD_S = 1.0  # As in Nav2's default behavior tree.
_PLANNER_TOLERANCE_M = 0.5  # A path may end this far from a blocked or unknown goal, as in Nav2.


class FollowerParameters(FrameParameters):
    cmd_vel: CmdVelParameters = CmdVelParameters()
    fault_injection: Nav2FaultParameters = Nav2FaultParameters()
    robot_radius: float = Field(0.22, gt=0, le=2, description=Settings.model_fields["robot_radius"].description)
    max_speed: float = Field(0.8, gt=0, le=1, description="Maximum linear velocity, in meters per second.")
    max_turn_rate: float = Field(2.0, gt=0, le=2, description="Maximum angular velocity, in radians per second.")
    goal_tolerance: float = Field(
        0.25, gt=0, description="Distance from the goal, in meters, at which the follower stops, with any heading."
    )


class _PlanningError(WhynotError):
    def __init__(self, error_code: ErrorCode, message: str = "") -> None:
        super().__init__(message)
        self.error_code = error_code


class FollowerNode(BaseNode[FollowerParameters]):
    def __init__(self) -> None:
        super().__init__("whynot_follower", FollowerParameters)
        warm_up()
        parameters = self.parameters
        self._settings = Settings(robot_radius=parameters.robot_radius, goal_tolerance=_PLANNER_TOLERANCE_M)
        self._is_command_stamped = parameters.cmd_vel.enable_stamped_cmd_vel
        self._costmap: FusedMap | None = None
        self._latest_scan: LaserScan | None = None
        self._goal: Point | None = None
        self._path: Waypoints = np.empty((0, 2))
        self._plan_stamp_s = -math.inf
        self._velocity_publisher = self.add_publisher(topics.get_velocity_topic(stamped=self._is_command_stamped))
        self.checks["velocity"] = self._check_velocity_subscribers
        self._server = FakeNav2Server(self, parameters.fault_injection, on_goal=self._on_goal, on_stop=self._on_stop)
        self.subscribe(topics.MAP, self._on_map)
        self.subscribe(topics.SCAN._replace(depth=1), self._on_scan)
        self.subscribe_to_transforms(on_update=self._publish_command)

    def _on_map(self, message: OccupancyGrid) -> None:
        self._costmap = FusedMap(conversions.grid_from_ros(message))

    def _on_scan(self, message: LaserScan) -> None:
        self._latest_scan = message

    def _on_goal(self, goal: Pose) -> None:
        self._goal, self._plan_stamp_s = goal[:2], -math.inf
        self._server.publish_feedback(goal, 0.0, speed_mps=0.0)  # Nav2's first feedback precedes its first path.

    def _on_stop(self, _: str) -> None:
        self._goal = None

    def _publish_command(self, stamp_s: float) -> None:
        """Answer each pose with a command of the same stamp, even at rest, so that the simulator can wait for it."""
        command = TwistStamped(header=self.make_header(stamp_s, self.parameters.robot_frame))
        velocity_override = self._server.inject_fault(stamp_s)
        if self._goal is not None and self._costmap is not None:
            try:
                velocity = self._run_control_cycle(self._costmap, self._goal, stamp_s)
                command.twist.linear.x, command.twist.angular.z = velocity_override or velocity
            except _PlanningError as error:
                self._server.abort(error.error_code, str(error))
            except WhynotError as error:
                self._server.abort(ErrorCode.NO_VALID_PATH, str(error))
        if self._check_velocity_subscribers() is None:
            self._velocity_publisher.publish(command if self._is_command_stamped else command.twist)

    def _check_velocity_subscribers(self) -> str | None:
        """Return a fault if a real base may be subscribed, since the follower has no collision checking."""
        topic_name = self._velocity_publisher.topic_name
        is_simulation_topic = topic_name.rpartition("/")[2].startswith(SIMULATED_PREFIX)
        if is_simulation_topic or not has_real_subscriber(self, self._velocity_publisher):
            return None
        return f"'{topic_name}' has a subscriber that is not a simulator, so no velocity is published"

    def _run_control_cycle(self, costmap: FusedMap, goal: Point, stamp_s: float) -> tuple[float, float]:
        """Replan if that is due, report progress to the client, and return the linear and angular velocity."""
        parameters = self.parameters
        pose = self.transforms.lookup_pose(parameters.map_frame, parameters.robot_frame)
        if abs(stamp_s - self._plan_stamp_s) >= _REPLAN_PERIOD_S:
            self._path, self._plan_stamp_s = self._plan_path(costmap, pose, goal), stamp_s
        if not len(self._path):
            raise _PlanningError(
                ErrorCode.NO_VALID_PATH, f"no path through known free space leads to {format_point(goal)}"
            )
        self._path = prune_path(self._path, pose)
        if math.dist(pose[:2], self._path[-1]) <= parameters.goal_tolerance:
            self._server.succeed()
            return 0.0, 0.0
        self._server.publish_feedback(pose, compute_path_length(self._path), speed_mps=parameters.max_speed)
        return compute_velocity(
            self._path, pose, max_speed_mps=parameters.max_speed, max_turn_rate_radps=parameters.max_turn_rate
        )

    def _plan_path(self, costmap: FusedMap, pose: Pose, goal: Point) -> Waypoints:
        self._add_latest_scan(costmap)
        grid = costmap.grid
        if not grid.contains_cell(grid.world_to_cell(pose)):
            raise _PlanningError(ErrorCode.START_OUTSIDE_MAP)
        if not grid.contains_cell(grid.world_to_cell(goal)):
            raise _PlanningError(ErrorCode.GOAL_OUTSIDE_MAP)
        return plan_path(PlanningMap(grid, pose, goal, self._settings))

    def _add_latest_scan(self, costmap: FusedMap) -> None:
        if (message := self._latest_scan) is None:
            return
        with suppress(WhynotError):  # The mapper reports unusable scans.
            stamp_s = messages.time_from_ros(message.header.stamp)
            laser_in_map = self.transforms.lookup_transform(self.parameters.map_frame, message.header.frame_id, stamp_s)
            costmap.add(messages.scan_from_ros(message, laser_in_map))


def main() -> int:
    isolate_node_process()
    return run_node(FollowerNode)


if __name__ == "__main__":
    sys.exit(main())
