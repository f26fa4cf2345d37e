"""Stitches the images of arbitrarily mounted cameras into one level equirectangular panorama."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.errors import InvalidInputError
from whynot.estimation.protocol import Panorama
from whynot.estimation.views import PANORAMA_HEIGHT_PX, PANORAMA_WIDTH_PX, validate_panorama

RgbImage = NDArray[np.uint8]  # Shape (height, width, 3).
Vectors = NDArray[np.float64]

# The axes of an optical frame (right, down, forward) as columns, in a frame whose x is forward and z is up.
OPTICAL_AXES = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])

_PANORAMA_SHAPE = PANORAMA_HEIGHT_PX, PANORAMA_WIDTH_PX
_PIXELS_PER_RADIAN = PANORAMA_WIDTH_PX / math.tau
_COEFFICIENT_COUNTS = {"plumb_bob": (4, 5, 8), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}
_MAX_OFF_AXIS_ANGLE_RAD = math.radians(89)
_ASPECT_RATIO_TOLERANCE = 0.02


@dataclass(frozen=True)
class CameraIntrinsics:
    """A perspective or fisheye camera's calibration, as in sensor_msgs/CameraInfo. Lengths are in pixels."""

    width: int
    height: int
    focal_lengths: tuple[float, float]
    principal_point: tuple[float, float]
    distortion_model: str = "plumb_bob"
    distortion: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        is_finite = np.isfinite([*self.focal_lengths, *self.principal_point, *self.distortion]).all()
        if not (is_finite and min(self.width, self.height, *self.focal_lengths) > 0):
            raise InvalidInputError(
                "the camera is not calibrated: the size and focal lengths must be positive, and all coefficients "
                f"finite; got {self.width} by {self.height} pixels and the focal lengths {self.focal_lengths}"
            )
        is_pinhole = self.distortion_model != "equidistant" and not any(self.distortion)
        if not (is_pinhole or len(self.distortion) in _COEFFICIENT_COUNTS.get(self.distortion_model, ())):
            raise InvalidInputError(
                f"unsupported distortion_model {self.distortion_model!r:.40} with {len(self.distortion)} coefficients;"
                f" expected one of {', '.join(_COEFFICIENT_COUNTS)}"
            )

    def project_to_image(self, rays: Vectors) -> Vectors:
        """Project rays to normalized image coordinates.

        Args:
            rays: Shape (n, 3): unit vectors in the optical frame.

        Returns:
            Shape (n, 2): x and y, which run from 0 to 1 inside the image; -1 where the model is not valid.
        """
        angles = np.linspace(0, _MAX_OFF_AXIS_ANGLE_RAD, 179)
        columns = self._project_to_pixels(np.column_stack([np.sin(angles), 0 * angles, np.cos(angles)]))[:, 0]
        # Past the angle at which the polynomial stops increasing, it would map other directions into the image.
        max_angle = angles[np.argmax(np.append(np.diff(columns) <= 0, True))]
        is_valid = rays[:, 2] > math.cos(max_angle)
        coordinates = np.full((len(rays), 2), -1.0)
        if is_valid.any():
            coordinates[is_valid] = (self._project_to_pixels(rays[is_valid]) + 0.5) / (self.width, self.height)
        return coordinates

    def _project_to_pixels(self, rays: Vectors) -> Vectors:
        points: NDArray = rays[:, :2] / rays[:, 2:]
        if self.distortion_model == "equidistant":
            points = cv2.fisheye.distortPoints(points[:, None], np.eye(3), np.array(self.distortion))[:, 0]
        elif any(self.distortion):
            points = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), np.eye(3), np.array(self.distortion))[0][:, 0]
        return points * self.focal_lengths + self.principal_point


class CameraFrame(NamedTuple):
    image: RgbImage  # From `downscale_image`.
    intrinsics: CameraIntrinsics | None  # None for an equirectangular image.
    optical_axes: Vectors  # Shape (3, 3): the rotation of the optical frame in the robot's frame.
    yaw_offset_rad: float = 0.0  # The robot's yaw at the exposure, minus the panorama's yaw.


def stitch_panorama(frames: Sequence[CameraFrame]) -> Panorama:
    """Return the horizon band around the robot. Each pixel comes from the camera whose axis is nearest, or is black."""
    panorama = np.zeros((*_PANORAMA_SHAPE, 3), np.uint8)
    best_priority = np.zeros(_PANORAMA_SHAPE, np.float32)
    for frame in frames:
        optical_axes = tuple(frame.optical_axes.round(4).ravel())
        remap_table, priority = _build_remap_table(frame.intrinsics, frame.image.shape[:2], optical_axes)
        layer = cv2.remap(frame.image, remap_table[0], remap_table[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
        shift_px = -round(frame.yaw_offset_rad * _PIXELS_PER_RADIAN)
        layer, priority = np.roll(layer, shift_px, axis=1), np.roll(priority, shift_px, axis=1)
        cv2.copyTo(layer, (priority > best_priority).view(np.uint8), panorama)  # In place.
        best_priority = np.maximum(best_priority, priority)
    return panorama


def downscale_image(image: RgbImage, intrinsics: CameraIntrinsics | None) -> RgbImage:
    """Downscale to about the panorama's angular resolution, since sampling a much finer image would alias.

    Raises:
        InvalidInputError: The image does not have the calibrated aspect ratio or, without intrinsics, is no panorama.
    """
    height, width, _ = image.shape
    if intrinsics is None:
        scale = PANORAMA_WIDTH_PX / validate_panorama(image).shape[1]
    elif math.isclose(width / height, intrinsics.width / intrinsics.height, rel_tol=_ASPECT_RATIO_TOLERANCE):
        scale = _PIXELS_PER_RADIAN / min(intrinsics.focal_lengths) * intrinsics.width / width
    else:
        raise InvalidInputError(
            f"the image is {width} by {height}, but was calibrated at {intrinsics.width} by {intrinsics.height}"
        )
    if scale >= 1:
        return image
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)


@lru_cache(maxsize=32)
def _build_remap_table(
    intrinsics: CameraIntrinsics | None, image_shape: tuple[int, int], optical_axes: tuple[float, ...]
) -> tuple[NDArray, NDArray]:
    """Return each panorama pixel's x and y in the image, and its priority: highest on the axis, 0 out of view."""
    yaw, pitch = np.meshgrid(
        *((size / 2 - 0.5 - np.arange(size)) / _PIXELS_PER_RADIAN for size in (PANORAMA_WIDTH_PX, PANORAMA_HEIGHT_PX))
    )
    directions = np.dstack([np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)])
    rays = directions.reshape(-1, 3) @ np.reshape(optical_axes, (3, 3))
    height, width = image_shape
    if intrinsics is None:
        right, down, forward = rays.T
        angles = np.column_stack([np.arctan2(right, forward), np.arctan2(down, np.hypot(right, forward))])
        coordinates = 0.5 + angles / math.tau * (1, width / height)
    else:
        coordinates = intrinsics.project_to_image(rays)
    priority = (2 + rays[:, 2]) * (np.abs(coordinates - 0.5) <= 0.5).all(axis=1)
    wrap_margin_px = 1 if intrinsics is None else 0
    pixels = (coordinates * (width, height) - 0.5).clip((-wrap_margin_px, 0), (width - 1 + wrap_margin_px, height - 1))
    return pixels.T.reshape(2, *_PANORAMA_SHAPE).astype(np.float32, order="C"), priority.reshape(_PANORAMA_SHAPE)
