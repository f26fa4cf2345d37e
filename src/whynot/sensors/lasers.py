"""Converts LaserScan and PointCloud2 messages to scans in the map frame, for the mapper node and for bags."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from whynot.config import Settings
from whynot.errors import WhynotError
from whynot.mapping.grid import Floats, Pose
from whynot.mapping.poses import compose_poses, invert_pose
from whynot.mapping.scan import Scan
from whynot.mapping.self_filter import filter_self_hits, is_inside_footprint
from whynot.sensors.messages import Message, scan_from_ros, time_from_ros
from whynot.sensors.point_clouds import CloudProjector, HeightBand, decode_point_cloud
from whynot.sensors.sweep_timing import SAMPLE_TIMES, Sweep, SweepTimingEstimator
from whynot.sensors.transforms import Matrix, TransformUnavailableError, matrix_to_pose2d

# Returns the transform of a frame in the map frame, at a time in seconds. Raises TransformUnavailableError if the
# transform may still arrive, and another WhynotError if it cannot.
FrameLookup = Callable[[str, float], Matrix]

_MAX_SWEEP_DURATION_S = 0.5  # A longer duration comes from a `time_increment` in the wrong unit.


def get_floor_frame(robot_frame: str) -> str:
    """Return the conventional name of the robot's frame on the floor, with the prefix of `robot_frame`."""
    prefix, slash, _ = robot_frame.rpartition("/")
    return f"{prefix}{slash}base_footprint"


class LaserReader:
    """Converts the messages of one sensor, deskews them, and filters out the returns from the robot's own body."""

    def __init__(self, sensor_name: str, robot_frame: str, height_band: HeightBand) -> None:
        self._sensor_name = sensor_name
        self._robot_frame = robot_frame
        self._sweep_timing = SweepTimingEstimator()
        self._cloud_projector = CloudProjector(height_band)

    def read_message(self, message: Message, lookup: FrameLookup, settings: Settings) -> tuple[Scan, Pose]:
        """Return the scan, and the robot's pose in the middle of the sweep.

        Args:
            settings: Gives the robot's radius or footprint.

        Raises:
            TransformUnavailableError: A transform has not arrived. No state has changed, so the call may be repeated.
            InvalidMessageError: The message is malformed.
            WhynotError: `lookup` has no transform at the message's stamp.
        """
        stamp_s = time_from_ros(message.header.stamp)
        if hasattr(message, "point_step"):
            scan, robot_pose = self._read_cloud(message, stamp_s, lookup, settings)
        else:
            scan, robot_pose = self._read_scan(message, stamp_s, lookup)
        return filter_self_hits(replace(scan, sensor=self._sensor_name), robot_pose, settings), robot_pose

    def _read_scan(self, message: Message, stamp_s: float, lookup: FrameLookup) -> tuple[Scan, Pose]:
        lookup_laser = partial(lookup, message.header.frame_id)
        laser_in_map, robot_in_map = lookup_laser(stamp_s), lookup(self._robot_frame, stamp_s)
        height_m = float(np.linalg.solve(robot_in_map, laser_in_map)[2, 3])
        scan = replace(scan_from_ros(message, laser_in_map), height_m=height_m)
        duration_s = abs(message.time_increment) * (len(scan.ranges) - 1)
        if not 0 < duration_s <= _MAX_SWEEP_DURATION_S:
            return scan, matrix_to_pose2d(robot_in_map)
        sweep = Sweep(scan, stamp_s, self._sample_poses(lookup_laser, stamp_s, duration_s))
        self._sweep_timing.update(sweep)
        first_beam_time, last_beam_time = self._sweep_timing.beam_times
        scan = replace(scan, pose=sweep.get_pose(first_beam_time)).deskew(sweep.get_pose(last_beam_time))
        robot_in_laser = compose_poses(invert_pose(matrix_to_pose2d(laser_in_map)), matrix_to_pose2d(robot_in_map))
        return scan, compose_poses(scan.pose, robot_in_laser)

    def _sample_poses(self, lookup_laser: Callable[[float], Matrix], stamp_s: float, duration_s: float) -> Floats:
        """Return the laser's poses at `SAMPLE_TIMES`, extrapolated to the times that have no transform."""
        poses_by_time = {}
        for sample_time in SAMPLE_TIMES:
            try:
                poses_by_time[sample_time] = matrix_to_pose2d(lookup_laser(stamp_s + sample_time * duration_s))
            except TransformUnavailableError:
                if max(self._sweep_timing.beam_times) > 0:
                    raise
            except WhynotError:
                continue
        times, poses = np.array(list(poses_by_time)), np.array(list(poses_by_time.values()))
        poses[:, 2] = np.unwrap(poses[:, 2])
        velocity = (poses[-1] - poses[0]) / (np.ptp(times) or 1.0)
        nearest_indices = np.abs(np.subtract.outer(SAMPLE_TIMES, times)).argmin(axis=1)
        return poses[nearest_indices] + np.outer(SAMPLE_TIMES - times[nearest_indices], velocity)

    def _read_cloud(
        self, message: Message, stamp_s: float, lookup: FrameLookup, settings: Settings
    ) -> tuple[Scan, Pose]:
        robot_in_map = lookup(self._robot_frame, stamp_s)
        sensor_in_robot = np.linalg.solve(robot_in_map, lookup(message.header.frame_id, stamp_s))
        points, offsets_s = decode_point_cloud(message)
        points = sensor_in_robot[:3, :3] @ points + sensor_in_robot[:3, 3:]
        # Before deskewing, which would smear the body, and before projection, where it would occlude obstacles.
        is_external = ~is_inside_footprint(points[0] + 1j * points[1], settings)
        points, offsets_s = points[:, is_external], offsets_s[is_external]
        if offsets_s.any():
            times_s = [min(offsets_s.min(), 0.0), 0.0, max(offsets_s.max(), 0.0)]
            transforms = [
                _lookup_or_default(lookup, self._robot_frame, stamp_s + time_s, robot_in_map) for time_s in times_s
            ]
            motions = np.array([matrix_to_pose2d(np.linalg.solve(robot_in_map, matrix)) for matrix in transforms])
            _move_points(points, *(np.interp(offsets_s, times_s, values) for values in motions.T))
        try:
            floor_height_m = np.linalg.solve(robot_in_map, lookup(get_floor_frame(self._robot_frame), stamp_s))[2, 3]
        except WhynotError:
            floor_height_m = 0.0
        floor_in_map = robot_in_map.copy()
        floor_in_map[:3, 3] += floor_height_m * robot_in_map[:3, 2]
        points[2] -= floor_height_m
        sensor_position = sensor_in_robot[:3, 3] - (0, 0, floor_height_m)
        scan = self._cloud_projector.project_cloud(points, sensor_position, floor_in_map)
        return scan, matrix_to_pose2d(robot_in_map)


def _lookup_or_default(lookup: FrameLookup, frame: str, time_s: float, default: Matrix) -> Matrix:
    """Look up `frame`, or return `default` if `time_s` precedes its earliest transform."""
    try:
        return lookup(frame, time_s)
    except TransformUnavailableError:
        raise
    except WhynotError:
        return default


def _move_points(points: Floats, x: Floats, y: Floats, yaw: Floats) -> None:
    """Apply a planar motion to each point, in place."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    points[0], points[1] = x + cos * points[0] - sin * points[1], y + sin * points[0] + cos * points[1]
