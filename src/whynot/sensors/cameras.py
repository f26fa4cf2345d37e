"""Combines the images of a robot's cameras into one level panorama, with the pose from which it was taken."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whynot.errors import ConfigError, InvalidMessageError, WhynotError
from whynot.estimation.protocol import View
from whynot.sensors import messages
from whynot.sensors.masks import ImageMask
from whynot.sensors.messages import Message
from whynot.sensors.stitching import OPTICAL_AXES, CameraFrame, CameraIntrinsics, downscale_image, stitch_panorama
from whynot.sensors.transforms import Matrix, matrix_to_pose2d

MAX_STAMP_SKEW_S = 0.5  # Between the images of one panorama.


class ImageDecodeError(InvalidMessageError):
    """An image from the camera `camera_name` cannot be decoded, or does not match its calibration or mask."""

    def __init__(self, camera_name: str, cause: WhynotError) -> None:
        super().__init__(str(cause))
        self.camera_name = camera_name


class _PosedImage(NamedTuple):
    message: Message
    robot_in_map: Matrix
    camera_in_robot: Matrix


class CameraRig:
    """One equirectangular camera, or a ring of perspective cameras.

    Images are decoded only when a view is popped, so adding them at the camera's full rate is cheap.

    Args:
        camera_names: The image topic of each camera.
        is_ring: Whether the cameras are perspective ones, which need `set_calibration`.
        mask_paths: Empty, or one mask file for each camera.
    """

    def __init__(self, camera_names: Sequence[str], *, is_ring: bool, mask_paths: Sequence[Path | str] = ()) -> None:
        if mask_paths and len(mask_paths) != len(camera_names):
            raise ConfigError(
                f"expected one mask for each camera, in the same order; got {len(mask_paths)} for {len(camera_names)}"
            )
        self._camera_names = tuple(camera_names)
        self._is_ring = is_ring
        self._masks = dict(zip(camera_names, map(ImageMask, mask_paths), strict=False))
        self._intrinsics: dict[str, CameraIntrinsics] = {}
        self._pending_images: dict[str, _PosedImage] = {}
        self._synchronized_images: dict[str, _PosedImage] = {}

    @property
    def fault(self) -> str | None:
        """The reason why the added images produce no panorama, or None."""
        for name in self._camera_names:
            if self._is_ring and name not in self._intrinsics:
                return f"no valid CameraInfo has been received on '{get_camera_info_topic(name)}'"
        if len(self._pending_images) == len(self._camera_names):
            return f"the cameras' latest images are stamped more than {MAX_STAMP_SKEW_S:g} s apart"
        return None

    def set_calibration(self, camera_name: str, camera_info: Message) -> None:
        self._intrinsics[camera_name] = messages.intrinsics_from_ros(camera_info)

    def add_image(self, camera_name: str, message: Message, *, robot_in_map: Matrix, camera_in_robot: Matrix) -> None:
        """Store an Image or CompressedImage, with the transforms at the time of its exposure."""
        if self._is_ring and camera_name not in self._intrinsics:
            return
        self._pending_images[camera_name] = _PosedImage(message, robot_in_map, camera_in_robot)
        if len(self._pending_images) < len(self._camera_names):
            return
        stamps_s = [messages.time_from_ros(image.message.header.stamp) for image in self._pending_images.values()]
        if max(stamps_s) - min(stamps_s) <= MAX_STAMP_SKEW_S:
            self._synchronized_images, self._pending_images = self._pending_images, {}

    def pop_view(self) -> View | None:
        """Stitch and return the latest view, or None until every camera has added a new image.

        Raises:
            ImageDecodeError: One of the images is unusable. All of them are discarded.
        """
        return self._pop_view(self._synchronized_images)

    def defer_pop_view(self) -> Callable[[], View | None]:
        """Return a `pop_view` that is bound to the current images, and ignores those that are added later."""
        return partial(self._pop_view, self._synchronized_images)

    def _pop_view(self, synchronized_images: dict[str, _PosedImage]) -> View | None:
        images = synchronized_images.copy()
        synchronized_images.clear()
        if not images:
            return None
        yaw = matrix_to_pose2d(images[self._camera_names[0]].robot_in_map)[2]
        camera_positions = [(image.robot_in_map @ image.camera_in_robot)[:2, 3] for image in images.values()]
        x, y = np.mean(camera_positions, axis=0).tolist()
        frames = [self._decode_frame(name, images[name], yaw) for name in self._camera_names]
        return View(stitch_panorama(frames), (x, y, yaw))

    def _decode_frame(self, camera_name: str, posed_image: _PosedImage, panorama_yaw: float) -> CameraFrame:
        message, robot_in_map, camera_in_robot = posed_image
        is_optical_frame = self._is_ring or "optical" in message.header.frame_id
        optical_axes = camera_in_robot[:3, :3] if is_optical_frame else camera_in_robot[:3, :3] @ OPTICAL_AXES
        intrinsics = self._intrinsics.get(camera_name)
        try:
            image = downscale_image(messages.image_from_ros(message), intrinsics)
            if camera_name in self._masks:
                image = self._masks[camera_name].apply(image)
        except WhynotError as error:
            raise ImageDecodeError(camera_name, error) from error
        return CameraFrame(image, intrinsics, optical_axes, matrix_to_pose2d(robot_in_map)[2] - panorama_yaw)


def get_camera_info_topic(image_topic: str) -> str:
    """Return the CameraInfo topic, which image_transport puts in the namespace of the raw image."""
    namespace, slash, _ = image_topic.removesuffix("/compressed").rpartition("/")
    return f"{namespace}{slash}camera_info"
