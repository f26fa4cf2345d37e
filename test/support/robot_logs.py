"""Simulates one drive through an office, and writes it as a bag or a CARMEN log."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from support.maps import grid_from_ascii
from transforms3d.euler import euler2quat

from whynot import LaserMapper, Scan
from whynot.replay.factory import open_log
from whynot.replay.log import SensorFrame, SkipLog, Sources
from whynot.simulation.laser import LaserSimulator
from whynot.simulation.world import World

_OFFICE = """
    ############
    #...#...#..#
    #...#...#..#
    ##.###.###.#
    #..........#
    #.####.##.##
    #...#...#..#
    ############
"""
WORLD = World("offices", grid_from_ascii(_OFFICE, character_size_m=1.0))
LASER_IN_ROBOT = (0.12, 0.03, 0.2)
START_POSITION = (1.513, 1.517)
END_POSITION = (10.513, 6.517)
START_TIME_S = 1_700_000_000.0
SCAN_PERIOD_S = 0.25
SCAN_COUNT = 57
BEAM_COUNT = 360

_ANGLE_INCREMENT = math.pi / BEAM_COUNT
_BEAM_ANGLES = -math.pi / 2 + _ANGLE_INCREMENT * np.arange(BEAM_COUNT)


class DriveStep(NamedTuple):
    time_s: float
    pose: tuple[float, float, float]
    ranges: np.ndarray


class BagEvent(NamedTuple):
    receive_time_s: float
    topic: str
    message_type: str
    fields: dict  # Omitted fields are zero or empty.


class LogContents(NamedTuple):
    description: str
    frames: list[SensorFrame]
    skip_summary: str


def compose_poses(outer, inner):
    cos, sin = math.cos(outer[2]), math.sin(outer[2])
    return outer[0] + cos * inner[0] - sin * inner[1], outer[1] + sin * inner[0] + cos * inner[1], outer[2] + inner[2]


def get_odom_in_map(step_index):
    """Return the pose of the odom frame, which drifts by 1 mm per step."""
    return compose_poses((1.0, -2.0, 0.5), (0.001 * step_index, 0, 0))


def map_to_odom(pose, step_index):
    x, y, yaw = get_odom_in_map(step_index)
    return compose_poses(compose_poses((0, 0, -yaw), (-x, -y, 0)), pose)


@cache
def simulate_drive():
    """Drive up into the corridor, along it, and into the last room. One beam of each scan has no return."""
    corners = np.array([START_POSITION, (START_POSITION[0], 3.517), (END_POSITION[0], 3.517), END_POSITION])
    distances_m = np.linspace(0, 14, SCAN_COUNT)
    positions = np.column_stack([np.interp(distances_m, [0, 2, 11, 14], axis) for axis in corners.T])
    laser = LaserSimulator(WORLD, beam_count=BEAM_COUNT)
    laser.angles = _BEAM_ANGLES
    steps = []
    for index, (x, y) in enumerate(positions.tolist()):
        pose = x, y, 0.01 + (0 if 2 <= distances_m[index] < 11 else math.pi / 2)
        ranges = (laser.simulate_scan(compose_poses(pose, LASER_IN_ROBOT)).ranges + 0.02).astype(np.float32)
        ranges[7] = np.nan
        steps.append(DriveStep(START_TIME_S + SCAN_PERIOD_S * index, pose, ranges))
    return steps


@cache
def build_expected_map():
    mapper = LaserMapper()
    for step in simulate_drive():
        mapper.add(Scan(compose_poses(step.pose, LASER_IN_ROBOT), _BEAM_ANGLES, step.ranges, 12.0))
    return mapper.grid


def read_log(path, temp_directory, *, find_camera=False, **sources):
    reader, skip_log = open_log(path, temp_directory, Sources(**sources), find_camera=find_camera), SkipLog()
    return LogContents(reader.description, list(reader.read_frames(skip_log)), "\n".join(skip_log))


def make_carmen_lines(message_type="FLASER", no_return_m=81.91):
    lines = ["# CARMEN Logfile", "PARAM robot_front_laser_max 10 nohost 0"]
    for time_s, pose, ranges in simulate_drive():
        readings = " ".join(map(str, [BEAM_COUNT, *np.nan_to_num(ranges.astype(float), nan=no_return_m).tolist()]))
        laser_pose = " ".join(map(str, compose_poses(pose, LASER_IN_ROBOT)))
        if message_type == "FLASER":
            body = f"{readings} {laser_pose} 0 0 0"
        else:
            geometry = f"0 {-math.pi / 2} {math.pi} {_ANGLE_INCREMENT} 81.92 0.01 0"
            body = f"{geometry} {readings} 2 0.5 0.5 {laser_pose} {' '.join(map(str, pose))} 0 0 0 0 0"
        lines += [f"ODOM 0 0 0 0 0 0 {time_s} host 0", f"{message_type} {body} {time_s} host 0"]
    return lines


def make_header(time_s, frame):
    return {"stamp": {"sec": int(time_s), "nanosec": round(time_s % 1 * 1e9)}, "frame_id": frame}


def make_quaternion_fields(roll, pitch, yaw):
    return dict(zip("wxyz", euler2quat(roll, pitch, yaw), strict=True))


def make_tf_event(time_s, parent_frame, child_frame, pose, topic="/tf", rotation=None):
    """Make a TFMessage with one transform. The quaternion fields `rotation` replace the yaw of `pose`."""
    x, y, yaw = pose
    transform = {"translation": {"x": x, "y": y}, "rotation": rotation or make_quaternion_fields(0, 0, yaw)}
    stamped = {"header": make_header(time_s, parent_frame), "child_frame_id": child_frame, "transform": transform}
    return BagEvent(time_s, topic, "tf2_msgs/msg/TFMessage", {"transforms": [stamped]})


def make_robot_events(namespace="", frame_prefix=""):
    """Make the messages that a robot with SLAM would publish on the drive."""
    map_frame, odom_frame, base_frame, laser_frame = (
        frame_prefix + name for name in ("map", "odom", "base_link", "laser")
    )
    events = [make_tf_event(START_TIME_S, base_frame, laser_frame, LASER_IN_ROBOT, f"{namespace}/tf_static")]
    for index, (time_s, pose, ranges) in enumerate(simulate_drive()):
        x, y, yaw = map_to_odom(pose, index)
        odometry_fields = {
            "header": make_header(time_s, odom_frame),
            "child_frame_id": base_frame,
            "pose": {"pose": {"position": {"x": x, "y": y}, "orientation": make_quaternion_fields(0, 0, yaw)}},
        }
        scan_fields = {
            "header": make_header(time_s, laser_frame),
            "angle_min": -math.pi / 2,
            "angle_increment": _ANGLE_INCREMENT,
            "range_max": 12.0,
            "ranges": ranges,
        }
        events += [
            BagEvent(time_s, f"{namespace}/scan", "sensor_msgs/msg/LaserScan", scan_fields),
            make_tf_event(time_s, map_frame, odom_frame, get_odom_in_map(index), f"{namespace}/tf"),
            make_tf_event(time_s, odom_frame, base_frame, (x, y, yaw), f"{namespace}/tf"),
            BagEvent(time_s, f"{namespace}/odom", "nav_msgs/msg/Odometry", odometry_fields),
        ]
    return events


def make_image_events(topic, type_name, frame, fields):
    """Make one sensor_msgs message with `fields` for each step of the drive."""
    message_type = f"sensor_msgs/msg/{type_name}"
    return [
        BagEvent(step.time_s, topic, message_type, {"header": make_header(step.time_s, frame), **fields})
        for step in simulate_drive()
    ]


def make_rgb_image_fields(pixels):
    height, width, _ = pixels.shape
    return {"height": height, "width": width, "step": 3 * width, "encoding": "rgb8", "data": pixels.ravel()}


def drop_topics(events, *topics):
    return [event for event in events if event.topic not in topics]


def sort_by_receive_time(events):
    return sorted(events, key=lambda event: event.receive_time_s)


def write_bag(path, events, storage="MCAP", compression=None):
    """Write `events` in the order given, and return `path`. `storage` is MCAP, SQLITE3 or ROS1."""
    typestore = _get_typestore(is_ros1=storage == "ROS1")
    if storage == "ROS1":
        writer, serialize = rosbag1.Writer(path), typestore.serialize_ros1
        writer.chunk_threshold = 20_000
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
        serialize = typestore.serialize_cdr
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for receive_time_s, topic, message_type, fields in events:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message_type, typestore=typestore)
            data = serialize(_build_message(typestore, message_type, fields), message_type)
            writer.write(connections[topic], round(receive_time_s * 1e9), data)
    return path


def write_bag_file(directory, events, storage, compression=None):
    """Write a bag in `directory`, and return the path of its data file."""
    path = write_bag(directory / "tour.bag", events, storage, compression)
    return path if path.is_file() else next(path.glob("tour*"))


@cache
def _get_typestore(*, is_ros1):
    typestore = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
    if is_ros1:
        typestore.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
    return typestore


def _build_message(typestore, message_type, fields):
    def build_value(field_type, value):
        node_type, details = field_type
        if node_type.name == "NAME":
            return _build_message(typestore, details, value or {})
        if node_type.name == "BASE":
            return value or ("" if details[0] == "string" else 0)
        element_type, length = details
        if element_type[0].name == "NAME":
            return [build_value(element_type, element) for element in value or []]
        return np.asarray(np.zeros(length) if value is None else value, element_type[1][0])

    _, field_types = typestore.fielddefs[message_type]
    values = {name: build_value(field_type, fields.get(name.lower())) for name, field_type in field_types}
    return typestore.types[message_type](**values)
