"""Converts sensor messages, from rclpy or a bag reader, to whynot's types. Malformed ones raise InvalidMessageError."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cv2
import numpy as np

from whynot.errors import InvalidMessageError, WhynotError
from whynot.estimation.views import PANORAMA_WIDTH_PX
from whynot.io.images import decode_image
from whynot.mapping.grid import Point, validate_point
from whynot.mapping.scan import Scan
from whynot.sensors.stitching import CameraIntrinsics, RgbImage
from whynot.sensors.transforms import Matrix, StampedTransform, matrix_to_pose2d

Message = Any  # Any object with the fields of the ROS message type.

_ENCODINGS = {  # The channel count, and OpenCV's conversion to RGB.
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
}
_JPEG_MAGIC = b"\xff\xd8"
_MAX_LASER_TILT_RAD = math.radians(30)


def time_from_ros(time: Message) -> float:
    """Convert a Time to seconds."""
    return time.sec + time.nanosec / 1e9


def point_from_ros(point: Message) -> Point:
    return point.x, point.y


def matrix_from_ros(pose: Message, name: str) -> Matrix:
    """Convert a Pose to a homogeneous transform. `name` identifies the pose in error messages."""
    transform = _make_transform(0.0, pose.position, pose.orientation)
    with _wrap_message_errors():
        validate_point(point_from_ros(pose.position), name)
    if not (math.isfinite(pose.position.z) and np.isfinite(transform.rotation).all()):
        raise InvalidMessageError(f"{name} must have a finite position.z and orientation")
    return transform.matrix


def transform_from_ros(message: Message) -> StampedTransform:
    transform = message.transform
    return _make_transform(time_from_ros(message.header.stamp), transform.translation, transform.rotation)


def odometry_from_ros(message: Message) -> StampedTransform:
    pose = message.pose.pose
    return _make_transform(time_from_ros(message.header.stamp), pose.position, pose.orientation)


def scan_from_ros(message: Message, laser_in_map: Matrix) -> Scan:
    """Convert a LaserScan to a scan in the map frame. The laser may be mounted upside down."""
    ranges = np.frombuffer(message.ranges, np.float32)
    if not (len(ranges) and math.isfinite(message.angle_min) and 0 < abs(message.angle_increment) < math.inf):
        raise InvalidMessageError(
            "a scan needs ranges, a finite angle_min and a finite, non-zero angle_increment; "
            f"got {len(ranges)} ranges, angle_min={message.angle_min:g} and angle_increment={message.angle_increment:g}"
        )
    if abs(laser_in_map[2, 2]) < math.cos(_MAX_LASER_TILT_RAD):
        raise InvalidMessageError(
            f"the laser's frame '{message.header.frame_id}' is not level: "
            f"its tilt exceeds {math.degrees(_MAX_LASER_TILT_RAD):.0f} degrees"
        )
    angles = message.angle_min + message.angle_increment * np.arange(len(ranges))
    x, y = laser_in_map[:2, :2] @ (np.cos(angles), np.sin(angles))
    pose = matrix_to_pose2d(laser_in_map)
    with _wrap_message_errors():
        return Scan(pose, np.arctan2(y, x) - pose[2], ranges, message.range_max, message.range_min)


def image_from_ros(message: Message) -> RgbImage:
    """Decode an Image or a CompressedImage. One at least 4 times the panorama's width may be downscaled by 4."""
    return _decode_compressed_image(message) if hasattr(message, "format") else _decode_raw_image(message)


def intrinsics_from_ros(camera_info: Message) -> CameraIntrinsics:
    """Convert a CameraInfo, whose region of interest must be the full image."""
    width, height, roi = camera_info.width, camera_info.height, camera_info.roi
    if (roi.width or width, roi.height or height) != (width, height):
        raise InvalidMessageError(
            f"CameraInfo's roi must be the full {width} by {height} image, got {roi.width} by {roi.height}"
        )
    fx, _, cx, _, fy, cy = map(float, camera_info.k[:6])
    distortion = tuple(map(float, camera_info.d))
    with _wrap_message_errors():
        return CameraIntrinsics(width, height, (fx, fy), (cx, cy), camera_info.distortion_model, distortion)


@contextmanager
def _wrap_message_errors(prefix: str = "") -> Iterator[None]:
    """Re-raise the failed validation of a value that came from a message as InvalidMessageError."""
    try:
        yield
    except WhynotError as error:
        raise InvalidMessageError(f"{prefix}{error}") from error


def _decode_raw_image(message: Message) -> RgbImage:
    if message.encoding not in _ENCODINGS:
        raise InvalidMessageError(f"encoding must be one of {', '.join(_ENCODINGS)}; got {message.encoding!r:.40}")
    channel_count, color_conversion = _ENCODINGS[message.encoding]
    height, width, step = message.height, message.width, message.step
    is_yuv422 = channel_count == 2
    has_valid_width = 0 < width * channel_count <= step and not (is_yuv422 and width % 2)  # Pixel pairs share chroma.
    if not (height and has_valid_width and len(message.data) == height * step):
        raise InvalidMessageError(
            f"{len(message.data)} bytes with step={step} do not make a {width} by {height} {message.encoding} image"
        )
    rows = np.frombuffer(message.data, np.uint8).reshape(height, step)
    pixels = rows[:, : width * channel_count].reshape(height, width, channel_count)
    if not is_yuv422 and width >= 4 * PANORAMA_WIDTH_PX and height >= 4:
        for _ in range(2):  # OpenCV has a fast path for a factor of 2.
            pixels = np.asarray(cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8)
    return pixels if color_conversion is None else np.asarray(cv2.cvtColor(pixels, color_conversion), np.uint8)


def _decode_compressed_image(message: Message) -> RgbImage:
    data, image = bytes(message.data), None
    with _wrap_message_errors(f"cannot decode {len(data)} bytes in the format {message.format!r:.40}: "):
        if data.startswith(_JPEG_MAGIC):  # The JPEG decoder is faster at a reduced resolution.
            image = decode_image(data, cv2.IMREAD_REDUCED_COLOR_4 | cv2.IMREAD_IGNORE_ORIENTATION)
        if image is None or image.shape[1] < PANORAMA_WIDTH_PX:
            image = decode_image(data, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), np.uint8)


def _make_transform(stamp_s: float, translation: Message, rotation: Message) -> StampedTransform:
    return StampedTransform(
        stamp_s,
        np.array([translation.x, translation.y, translation.z]),
        np.array([rotation.w, rotation.x, rotation.y, rotation.z]),
    )
