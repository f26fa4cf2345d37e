"""The simulator node, a fake robot: subscribes to velocities, and publishes sensor data, transforms and the clock."""

import math
import sys
import time

from geometry_msgs.msg import PoseArray, PoseStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from pydantic import Field
from rosgraph_msgs.msg import Clock
from tf2_msgs.msg import TFMessage
from whynot_nav import msg

from whynot.errors import InvalidMessageError
from whynot.mapping.grid import format_point
from whynot.mapping.scan import Scan
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import CmdVelParameters, FrameParameters
from whynot.ros.common.spin import run_node
from whynot.ros.sim.clock_sync import ClockGate
from whynot.ros.sim.robot import RobotParameters, SimulatedRobot
from whynot.sensors import messages
from whynot.simulation.isolation import isolate_node_process
from whynot.simulation.laser_drivers import DRIVER_PROFILES

_TIME_STEP_S = 0.1  # Each step publishes one scan.
_STEPS_PER_PANORAMA = 5
_COMMAND_TIMEOUT_S = 0.5  # As on a real base.
_REPUBLISH_PERIOD_S = 1.0  # Wall time.
_ODOM_FRAME = "odom"
_LASER_FRAME = "laser"
_CAMERA_FRAME = "camera"


class SimulatorParameters(FrameParameters):
    cmd_vel: CmdVelParameters = CmdVelParameters()
    robot: RobotParameters = RobotParameters()
    speed_up: float = Field(
        1.0, gt=0, le=100, description="Real-time factor from the first goal on, provided that the nodes keep up."
    )
    max_lag: float = Field(
        1.0,
        gt=0,
        description="Seconds that simulated time may run ahead of the latest decision. It must exceed the mapper's"
        " `update_period`.",
    )
    sync_timeout: float = Field(
        10.0,
        ge=0,
        description="Wall-clock seconds for which simulated time waits for a slow node. Set it to 0 with a real Nav2.",
    )


class SimulatorNode(BaseNode[SimulatorParameters]):
    def __init__(self) -> None:
        super().__init__("whynot_simulator", SimulatorParameters)
        parameters = self.parameters
        self._robot = SimulatedRobot(parameters.robot, self.get_logger().info)
        self._clock_gate = ClockGate(parameters.sync_timeout)
        self._step_count = 0
        self._step_count_at_last_check = -1
        self._is_step_due = False
        self._pause_time_s = math.inf
        self._command = Twist()
        self._command_time_s = 0.0
        self._trip_id = 0
        published_topics = [
            topics.CLOCK,
            topics.TF,
            topics.TF_STATIC,
            topics.ODOMETRY,
            topics.SCAN,
            topics.PANORAMA,
            topics.TRUE_POSE,
        ]
        if parameters.robot.localization.slam_period:
            published_topics.append(topics.MAP)
        self._topic_publishers = {topic: self.add_publisher(topic) for topic in published_topics}
        self._publish_static_transforms()
        self.subscribe(topics.get_velocity_topic(stamped=parameters.cmd_vel.enable_stamped_cmd_vel), self._on_command)
        self.subscribe(topics.PEOPLE, self._on_people)
        self.subscribe(topics.RUN_UNTIL, self._on_run_until)
        self.subscribe(topics.TRIP, self._on_trip)
        self.subscribe(topics.DECISION, self._on_decision)
        self._step_timer = self.create_wall_timer(_TIME_STEP_S, self._on_step_timer)
        self.create_wall_timer(_REPUBLISH_PERIOD_S, self._republish_if_stalled)

    def get_time_s(self) -> float:
        return self._step_count * _TIME_STEP_S

    def _on_command(self, message: Twist | TwistStamped) -> None:
        twist = message if isinstance(message, Twist) else message.twist
        if not (math.isfinite(twist.linear.x) and math.isfinite(twist.angular.z)):
            raise InvalidMessageError(
                f"the velocity must be finite, got linear.x={twist.linear.x} and angular.z={twist.angular.z}"
            )
        self._command, self._command_time_s = twist, self.get_time_s()
        stamp_s = self.get_time_s() if twist is message else messages.time_from_ros(message.header.stamp)
        self._clock_gate.set_limit("follower", stamp_s + _TIME_STEP_S)
        self._try_step()

    def _on_people(self, message: PoseArray) -> None:
        self._robot.people_positions = [messages.point_from_ros(pose.position) for pose in message.poses]

    def _on_run_until(self, message: Clock) -> None:
        self._pause_time_s = messages.time_from_ros(message.clock)
        self._try_step()

    def _on_trip(self, message: msg.Trip) -> None:
        self._trip_id = message.id
        if message.id:
            self._step_timer.timer_period_ns = round(_TIME_STEP_S / self.parameters.speed_up * 1e9)
            self._clock_gate.set_limit("planner", self.get_time_s() + self.parameters.max_lag)
        else:
            self._clock_gate.clear_limit("planner")

    def _on_decision(self, message: msg.Decision) -> None:
        if message.trip == self._trip_id:
            stamp_s = messages.time_from_ros(message.header.stamp)
            self._clock_gate.set_limit("planner", stamp_s + self.parameters.max_lag)
            self._try_step()

    def _on_step_timer(self) -> None:
        self._is_step_due = True
        self._try_step()

    def _republish_if_stalled(self) -> None:
        """Repeat the sensor data, since the node that blocks the clock may have started after the last step."""
        if self._step_count == self._step_count_at_last_check:
            self._publish_sensor_data()
        self._step_count_at_last_check = self._step_count

    def _try_step(self) -> None:
        """Advance the simulation by one step, if one is due and nothing blocks the clock."""
        drive, fault_injector, now_s = self._robot.drive, self._robot.fault_injector, self.get_time_s()
        if fault_injector.active_fault in ("no_scans", "no_transforms"):  # Without input, the nodes cannot respond.
            self._clock_gate.clear_limit("planner")
            self._clock_gate.clear_limit("follower")
        if now_s + _TIME_STEP_S / 2 > self._pause_time_s:
            return
        if not (self._is_step_due and self._clock_gate.try_advance(now_s + _TIME_STEP_S, time.monotonic())):
            return
        if now_s - self._command_time_s >= _COMMAND_TIMEOUT_S:
            self._command = Twist()
        previous_collision_count = drive.collision_count
        drive.step(self._command.linear.x, self._command.angular.z, _TIME_STEP_S)
        if drive.collision_count > previous_collision_count:
            self.get_logger().warning(f"Bumped into something at {format_point(drive.pose)}")
        self._step_count += 1
        self._is_step_due = False
        fault_injector.update(self.get_time_s())
        self._publish_sensor_data()

    def _publish_static_transforms(self) -> None:
        parameters = self.parameters
        links = [(parameters.robot_frame, _LASER_FRAME), (parameters.robot_frame, _CAMERA_FRAME)]
        if self._robot.localizer.map_from_odom is None and not parameters.robot.localization.external_slam:
            links.append((parameters.map_frame, _ODOM_FRAME))
        transforms = [
            conversions.transform_to_ros((0, 0, 0), self.make_header(frame=parent), child) for parent, child in links
        ]
        self._topic_publishers[topics.TF_STATIC].publish(TFMessage(transforms=transforms))

    def _publish_sensor_data(self) -> None:
        robot, publishers = self._robot, self._topic_publishers
        scan = robot.simulate_scan(self._step_count)
        slam_grid = robot.localizer.update(scan, self.get_time_s())
        publishers[topics.CLOCK].publish(Clock(clock=self.make_header().stamp))
        true_pose = PoseStamped(header=self.make_header(), pose=conversions.pose_to_ros(robot.drive.pose))
        publishers[topics.TRUE_POSE].publish(true_pose)
        self._publish_localization()
        if robot.fault_injector.active_fault != "no_scans":
            self._publish_scan(scan)
        if slam_grid is not None:
            publishers[topics.MAP].publish(conversions.grid_to_ros(slam_grid, self.make_header()))
        if self._step_count % _STEPS_PER_PANORAMA == 0 and (panorama := robot.render_panorama()) is not None:
            header = self.make_header(frame=_CAMERA_FRAME)
            publishers[topics.PANORAMA].publish(conversions.panorama_to_ros(panorama, header))

    def _publish_scan(self, scan: Scan) -> None:
        message = conversions.scan_to_ros(scan, self.make_header(frame=_LASER_FRAME))
        if profile := DRIVER_PROFILES.get(self.parameters.robot.laser_driver):
            stamp_s = max(self.get_time_s() - _TIME_STEP_S * max(profile.beam_times), 0.0)
            message.header = self.make_header(stamp_s, _LASER_FRAME)
            message.scan_time, message.time_increment = _TIME_STEP_S, _TIME_STEP_S / len(scan.ranges)
        self._topic_publishers[topics.SCAN].publish(message)

    def _publish_localization(self) -> None:
        """Publish the odometry and the dynamic transforms."""
        localizer, robot_frame = self._robot.localizer, self.parameters.robot_frame
        header = self.make_header(frame=_ODOM_FRAME)
        transforms = [conversions.transform_to_ros(localizer.odometry_pose, header, robot_frame)]
        if map_from_odom := localizer.map_from_odom:
            transforms.append(conversions.transform_to_ros(map_from_odom, self.make_header(), _ODOM_FRAME))
        if self._robot.fault_injector.active_fault != "no_transforms":
            self._topic_publishers[topics.TF].publish(TFMessage(transforms=transforms))
        odometry = Odometry(header=header, child_frame_id=robot_frame)
        odometry.pose.pose = conversions.pose_to_ros(localizer.odometry_pose)
        odometry.twist.twist = self._command
        self._topic_publishers[topics.ODOMETRY].publish(odometry)


def main() -> int:
    isolate_node_process()
    return run_node(SimulatorNode)


if __name__ == "__main__":
    sys.exit(main())
