"""Subscribes to the cameras, and provides their latest panorama with the pose from which it was taken."""

import math
from collections.abc import Callable
from functools import partial
from typing import Self

from pydantic import Field, model_validator
from rclpy.callback_groups import ReentrantCallbackGroup
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from whynot.errors import ConfigError
from whynot.estimation.protocol import View
from whynot.io import StrictModel
from whynot.ros import topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import RosName
from whynot.ros.topics import TopicSpec
from whynot.sensors import messages
from whynot.sensors.cameras import CameraRig, ImageDecodeError, get_camera_info_topic

_IMAGE_TIMEOUT_S = 5.0
_THROTTLE_PERIOD_S = 0.4  # Slightly below the mapper's default `update_period`.
_LARGE_IMAGE_HINT = ", though it has a publisher; DDS drops large images unless configured as in docs/camera.md"


class CameraParameters(StrictModel):
    panorama_topic: RosName | None = Field(
        None,
        description="Image topic of an equirectangular camera. The default, `panorama`, need not have a publisher.",
    )
    ring_topics: list[RosName] | None = Field(
        None,
        min_length=1,
        max_length=16,
        description="Image topics of a ring of perspective or fisheye cameras, to use instead of `panorama_topic`.",
    )
    camera_latency: float = Field(0.0, ge=0, le=5, description="Seconds from an image's exposure to its time stamp.")
    camera_masks: list[str] | None = Field(
        None, description="One mask image file for each camera, black where the robot or its operator is visible."
    )

    @model_validator(mode="after")
    def _validate_topics(self) -> Self:
        ring_topics = self.ring_topics or []
        if self.panorama_topic and ring_topics:
            raise ConfigError("set panorama_topic or ring_topics, not both")
        if len(set(map(get_camera_info_topic, ring_topics))) < len(ring_topics):
            raise ConfigError(f"each of ring_topics needs its own namespace for its camera_info, got {ring_topics}")
        return self


class _ThrottledCallbackGroup(ReentrantCallbackGroup):
    """Lets a subscription take one message in each period. DDS drops the others before they are deserialized.

    Periods are counted from the clock's zero, which keeps the cameras of a ring synchronized.
    """

    def __init__(self, clock: Callable[[], float]) -> None:
        super().__init__()
        self._clock = clock
        self._last_period_index = math.nan

    def can_execute(self, _: object) -> bool:
        return self._clock() // _THROTTLE_PERIOD_S != self._last_period_index

    def beginning_execution(self, _: object) -> bool:
        self._last_period_index = self._clock() // _THROTTLE_PERIOD_S
        return True


class CameraSubscriber:
    """Feeds a `CameraRig` from the cameras' topics, and adds the diagnostic check `camera` to the node."""

    def __init__(self, node: BaseNode, parameters: CameraParameters, *, map_frame: str, robot_frame: str) -> None:
        self._node = node
        self._map_frame = map_frame
        self._robot_frame = robot_frame
        self._latency_s = parameters.camera_latency
        self._is_required = bool(parameters.ring_topics or parameters.panorama_topic)
        names = parameters.ring_topics or [parameters.panorama_topic or topics.PANORAMA.name]
        self._rig = CameraRig(names, is_ring=bool(parameters.ring_topics), mask_paths=parameters.camera_masks or ())
        self._last_image_times_s = dict.fromkeys(names, -math.inf)
        for name in names:
            self._subscribe_throttled(_make_image_topic(name), partial(self._on_image, name))
        for name in parameters.ring_topics or ():
            info_topic = TopicSpec(get_camera_info_topic(name), CameraInfo, best_effort=True)
            self._subscribe_throttled(info_topic, partial(self._rig.set_calibration, name))
        node.subscribe_to_transforms()
        node.checks["camera"] = self._find_fault

    def pop_view(self) -> View | None:
        """Decode and return the latest view, or None if there is no new one. A bad image is logged and dropped."""
        try:
            return self._rig.pop_view()
        except ImageDecodeError as error:
            self._node.log_dropped_message(_make_image_topic(error.camera_name), error)
            return None

    def _subscribe_throttled(self, topic: TopicSpec, callback: Callable[[messages.Message], None]) -> None:
        self._node.subscribe(topic, callback).callback_group = _ThrottledCallbackGroup(self._node.get_time_s)

    def _on_image(self, name: str, message: messages.Message) -> None:
        self._last_image_times_s[name] = self._node.get_time_s()
        exposure_time_s = messages.time_from_ros(message.header.stamp) - self._latency_s
        lookup_transform = self._node.transforms.lookup_transform
        self._rig.add_image(
            name,
            message,
            robot_in_map=lookup_transform(self._map_frame, self._robot_frame, exposure_time_s),
            camera_in_robot=lookup_transform(self._robot_frame, message.header.frame_id, exposure_time_s),
        )

    def _find_fault(self) -> str | None:
        if not self._is_required and max(self._last_image_times_s.values()) == -math.inf:
            return None
        for name, last_image_time_s in self._last_image_times_s.items():
            if abs(self._node.get_time_s() - last_image_time_s) > _IMAGE_TIMEOUT_S:
                resolved_name = self._node.resolve_topic_name(name)
                hint = _LARGE_IMAGE_HINT if self._node.count_publishers(resolved_name) else ""
                return f"no image has been received on '{resolved_name}' for {_IMAGE_TIMEOUT_S:g} s{hint}"
        return self._rig.fault


def _make_image_topic(name: str) -> TopicSpec:
    return topics.PANORAMA._replace(name=name, type=CompressedImage if name.endswith("/compressed") else Image)
