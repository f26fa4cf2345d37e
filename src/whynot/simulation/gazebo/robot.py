"""The Gazebo robot's frames and topics. Standard library only: the launch file imports this under ROS's Python."""

import math
from typing import NamedTuple

BODY_RADIUS_M = 0.18
LASER_HEIGHT_M = 0.25
CAMERA_HEIGHT_M = 0.8
CAMERA_YAWS_RAD = {"front": 0.0, "left": math.pi / 2, "back": math.pi, "right": -math.pi / 2}
CAMERA_TOPICS = [f"camera/{name}/image_raw" for name in CAMERA_YAWS_RAD]
# Low priority, so that on a loaded computer the simulated clock slows down and does not outrun the nodes.
GAZEBO_COMMAND = ("nice", "-n", "5", "gz", "sim")


class SensorMount(NamedTuple):
    """A static transform from frame `parent` to frame `child`."""

    parent: str
    child: str
    height_m: float = 0.0
    roll: float = 0.0
    yaw: float = 0.0


SENSOR_MOUNTS = [
    SensorMount("map", "odom"),  # The identity, since Gazebo's odometry is ground truth.
    SensorMount("base_link", "laser", LASER_HEIGHT_M),
    *(
        SensorMount("base_link", f"camera_{name}_optical", CAMERA_HEIGHT_M, -math.pi / 2, yaw - math.pi / 2)
        for name, yaw in CAMERA_YAWS_RAD.items()
    ),
]

# The topics to bridge from Gazebo to ROS, each with its ROS type and its Gazebo type. cmd_vel is bridged in reverse.
BRIDGED_TOPICS = {
    "/clock": ("rosgraph_msgs/msg/Clock", "gz.msgs.Clock"),
    "tf": ("tf2_msgs/msg/TFMessage", "gz.msgs.Pose_V"),
    "odom": ("nav_msgs/msg/Odometry", "gz.msgs.Odometry"),
    "scan": ("sensor_msgs/msg/LaserScan", "gz.msgs.LaserScan"),
    **dict.fromkeys(CAMERA_TOPICS, ("sensor_msgs/msg/Image", "gz.msgs.Image")),
    **{f"camera/{name}/camera_info": ("sensor_msgs/msg/CameraInfo", "gz.msgs.CameraInfo") for name in CAMERA_YAWS_RAD},
}
