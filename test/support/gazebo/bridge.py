"""Replaces ros_gz: starts Gazebo, and bridges the same topics as ros_gz_bridge does in gazebo.launch.py."""

from gz import transport14 as transport  # First, since it needs a newer libstdc++ than the others would load.

# isort: split
import sys
from array import array
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from builtin_interfaces.msg import Time
from geometry_msgs import msg as geometry
from gz.msgs11 import camera_info_pb2, clock_pb2, image_pb2, laserscan_pb2, odometry_pb2, pose_v_pb2, twist_pb2
from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, LaserScan
from std_msgs.msg import Header
from support.gazebo.server import launch_server
from tf2_msgs.msg import TFMessage
from transforms3d.euler import euler2quat

from whynot.ros import topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.common.spin import run_node
from whynot.ros.topics import TopicSpec
from whynot.simulation.gazebo.robot import BRIDGED_TOPICS, SENSOR_MOUNTS, SensorMount
from whynot.simulation.gazebo.world import GazeboWorldConfig
from whynot.simulation.isolation import isolate_node_process

_SERVER_CHECK_PERIOD_S = 0.5


class BridgeParameters(FrameParameters):
    gazebo: GazeboWorldConfig = GazeboWorldConfig()


class BridgeNode(BaseNode[BridgeParameters]):
    def __init__(self) -> None:
        super().__init__("whynot_gazebo", BridgeParameters)
        self._exit_stack = ExitStack()
        self._server = self._exit_stack.enter_context(launch_server(self.parameters.gazebo))
        self._gazebo_node = transport.Node()
        for name, (_, gazebo_type_name) in BRIDGED_TOPICS.items():
            self._bridge_topic(name, *BRIDGED_TYPES[gazebo_type_name])
        self._velocity_publisher = self._gazebo_node.advertise(topics.VELOCITY.name, twist_pb2.Twist)
        self.subscribe(topics.VELOCITY, self._on_command)
        self.add_publisher(topics.TF_STATIC).publish(make_static_transforms())
        self.create_wall_timer(_SERVER_CHECK_PERIOD_S, self._check_server)

    def destroy_node(self) -> None:
        self._exit_stack.close()
        super().destroy_node()

    def _bridge_topic(self, name: str, gazebo_type: Any, ros_type: Any, convert: Callable[[Any], Any]) -> None:
        publisher = self.add_publisher(TopicSpec(name, ros_type, depth=10))
        self._gazebo_node.subscribe(gazebo_type, name, lambda message: publisher.publish(convert(message)))
        self._exit_stack.callback(self._gazebo_node.unsubscribe, name)

    def _on_command(self, message: geometry.TwistStamped) -> None:
        self._velocity_publisher.publish(
            twist_pb2.Twist(linear={"x": message.twist.linear.x}, angular={"z": message.twist.angular.z})
        )

    def _check_server(self) -> None:
        if self._server.poll() is not None:
            sys.exit(f"Gazebo exited with status {self._server.returncode}")


def make_static_transforms() -> TFMessage:
    return TFMessage(transforms=list(map(_mount_to_ros, SENSOR_MOUNTS)))


def _time_to_ros(time: Any) -> Time:
    return Time(sec=time.sec, nanosec=time.nsec)


def _get_header_value(message: Any, key: str) -> str:
    return next(entry.value[0] for entry in message.header.data if entry.key == key)


def _header_to_ros(message: Any) -> Header:
    return Header(stamp=_time_to_ros(message.header.stamp), frame_id=_get_header_value(message, "frame_id"))


def _copy_fields(ros_type: Any, source: Any) -> Any:
    """Convert a Gazebo message whose fields have the same names as those of `ros_type`."""
    return ros_type(**{name: getattr(source, name) for name in ros_type.get_fields_and_field_types()})


def _transforms_to_ros(poses: Any) -> TFMessage:
    return TFMessage(
        transforms=[
            geometry.TransformStamped(
                header=_header_to_ros(pose),
                child_frame_id=_get_header_value(pose, "child_frame_id"),
                transform=geometry.Transform(
                    translation=_copy_fields(geometry.Vector3, pose.position),
                    rotation=_copy_fields(geometry.Quaternion, pose.orientation),
                ),
            )
            for pose in poses.pose
        ]
    )


def _mount_to_ros(mount: SensorMount) -> geometry.TransformStamped:
    w, x, y, z = euler2quat(mount.roll, 0, mount.yaw).tolist()
    message = geometry.TransformStamped(header=Header(frame_id=mount.parent), child_frame_id=mount.child)
    message.transform.translation.z = mount.height_m
    message.transform.rotation = geometry.Quaternion(w=w, x=x, y=y, z=z)
    return message


def _odometry_to_ros(source: Any) -> Odometry:
    message = Odometry(header=_header_to_ros(source), child_frame_id=_get_header_value(source, "child_frame_id"))
    pose, twist = message.pose.pose, message.twist.twist
    pose.position = _copy_fields(geometry.Point, source.pose.position)
    pose.orientation = _copy_fields(geometry.Quaternion, source.pose.orientation)
    twist.linear.x, twist.angular.z = source.twist.linear.x, source.twist.angular.z
    return message


def _scan_to_ros(scan: Any) -> LaserScan:
    limits = {name: getattr(scan, name) for name in ("angle_min", "angle_max", "range_min", "range_max")}
    return LaserScan(
        header=_header_to_ros(scan), angle_increment=scan.angle_step, ranges=array("f", scan.ranges), **limits
    )


def _image_to_ros(image: Any) -> Image:
    layout = {"width": image.width, "height": image.height, "step": image.step, "encoding": "rgb8"}
    return Image(header=_header_to_ros(image), data=array("B", image.data), **layout)


def _camera_info_to_ros(info: Any) -> CameraInfo:
    return CameraInfo(header=_header_to_ros(info), width=info.width, height=info.height, k=list(info.intrinsics.k))


BRIDGED_TYPES: dict[str, tuple[Any, Any, Callable[[Any], Any]]] = {
    "gz.msgs.Clock": (clock_pb2.Clock, Clock, lambda clock: Clock(clock=_time_to_ros(clock.sim))),
    "gz.msgs.Pose_V": (pose_v_pb2.Pose_V, TFMessage, _transforms_to_ros),
    "gz.msgs.Odometry": (odometry_pb2.Odometry, Odometry, _odometry_to_ros),
    "gz.msgs.LaserScan": (laserscan_pb2.LaserScan, LaserScan, _scan_to_ros),
    "gz.msgs.Image": (image_pb2.Image, Image, _image_to_ros),
    "gz.msgs.CameraInfo": (camera_info_pb2.CameraInfo, CameraInfo, _camera_info_to_ros),
}

if __name__ == "__main__":
    isolate_node_process()
    sys.exit(run_node(BridgeNode))
