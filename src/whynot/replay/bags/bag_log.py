"""Reads a bag's scans and images, and looks up the pose of each at its timestamp."""

import heapq
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from transforms3d.euler import euler2quat

from whynot.config import Settings
from whynot.errors import WhynotError
from whynot.estimation.protocol import View
from whynot.replay.bags.bag import CLOUD_TYPE, IMAGE_TYPES, ODOMETRY_TYPE, SCAN_TYPE, TF_TYPES, Bag
from whynot.replay.bags.summary import BagSummary, get_child_frame_id, get_frame_id
from whynot.replay.bags.topic_resolution import TopicMapping
from whynot.replay.log import SensorFrame, SkipLog, Sources
from whynot.sensors import messages
from whynot.sensors.cameras import CameraRig, get_camera_info_topic
from whynot.sensors.lasers import LaserReader
from whynot.sensors.transforms import Matrix, StampedTransform, TransformBuffer, TransformUnavailableError

_TRANSFORM_TIMEOUT_S = 5.0  # In receive time, from a scan or an image to its transforms.


class _MissingPoseError(WhynotError):
    """The bag has no transform for a message."""


class _TransformUpdate(NamedTuple):
    receive_time_s: float
    parent_frame: str
    child_frame: str
    transform: StampedTransform
    is_static: bool = False


class _LookaheadTransformBuffer:
    """A transform buffer with its own pass over the bag, which reads ahead of the sensors' as far as a lookup needs."""

    def __init__(self, updates: Iterator[_TransformUpdate], skip_log: SkipLog) -> None:
        self._buffer = TransformBuffer()
        self._updates = updates
        self._skip_log = skip_log
        self._next_update = next(updates, None)

    def lookup_transform(self, target_frame: str, source_frame: str, stamp_s: float, receive_time_s: float) -> Matrix:
        while self._apply_next_update(receive_time_s):
            pass
        while True:
            try:
                return self._buffer.lookup_transform(target_frame, source_frame, stamp_s)
            except TransformUnavailableError:
                if not self._apply_next_update(receive_time_s + _TRANSFORM_TIMEOUT_S):
                    raise

    def _apply_next_update(self, max_receive_time_s: float) -> bool:
        """Add the next update to the buffer. Return False if there is none by `max_receive_time_s`."""
        if self._next_update is None or self._next_update.receive_time_s > max_receive_time_s:
            return False
        update, self._next_update = self._next_update, next(self._updates, None)
        try:
            self._buffer.add_transform(
                update.parent_frame, update.child_frame, update.transform, static=update.is_static
            )
        except WhynotError as error:
            self._skip_log.record_skip("transforms", error)
        return True


class BagLogReader:
    """The `LogReader` for bags. See `open_log` for the arguments."""

    def __init__(
        self, path: Path, temp_directory: Path, sources: Sources, *, find_camera: bool, settings: Settings
    ) -> None:
        self._bag = Bag(path, temp_directory)
        self._sources = sources
        self._settings = settings
        self._summary = BagSummary(self._bag, include_cameras=bool(find_camera or sources.panorama or sources.ring))
        self._mapping = TopicMapping(self._summary, sources, find_camera=find_camera)
        self.description = str(self._mapping)
        self.scan_count = sum(self._summary.message_counts[topic] for topic in self._mapping.scan_topics)

    def read_frames(self, skip_log: SkipLog) -> Iterator[SensorFrame]:
        mapping, sources = self._mapping, self._sources
        cameras = self._make_camera_rig()
        tf_buffer = _LookaheadTransformBuffer(self._read_tf_updates(skip_log), skip_log)
        odometry_buffer = _LookaheadTransformBuffer(self._read_odometry_updates(skip_log), skip_log)
        laser_readers = {topic: LaserReader(topic, mapping.robot_frame, sources) for topic in mapping.scan_topics}

        def lookup_in_map(receive_time_s: float, frame: str, stamp_s: float) -> Matrix:
            """Return the pose of `frame` in the map frame. The buffers read ahead, so a failure is final."""
            try:
                if not mapping.odometry_topic:
                    return tf_buffer.lookup_transform(mapping.map_frame, frame, stamp_s, receive_time_s)
                base_frame = mapping.odometry_child_frame
                base_in_map = odometry_buffer.lookup_transform(
                    mapping.odometry_topic, base_frame, stamp_s, receive_time_s
                )
                return base_in_map @ tf_buffer.lookup_transform(base_frame, frame, stamp_s, receive_time_s)
            except WhynotError as error:
                raise _MissingPoseError(error) from error

        image_streams = (self._bag.read_messages([topic], IMAGE_TYPES, skip_log) for topic in mapping.image_topics)
        scan_stream = self._bag.read_messages(mapping.scan_topics, [SCAN_TYPE, CLOUD_TYPE], skip_log)
        for receive_time_s, topic, message in heapq.merge(*image_streams, scan_stream, key=itemgetter(0)):
            lookup_pose = partial(lookup_in_map, receive_time_s)
            try:
                if topic not in laser_readers:
                    self._add_image(cameras, topic, message, lookup_pose)
                    continue
                scan, pose = laser_readers[topic].read_message(message, lookup_pose, self._settings)
                scan = scan.limit_range(sources.max_range) if sources.max_range else scan
            except WhynotError as error:
                noun = "scans" if topic in laser_readers else "pictures"
                category = f"{noun} without a pose" if isinstance(error, _MissingPoseError) else f"malformed {noun}"
                skip_log.record_skip(category, error)
                continue
            yield SensorFrame(scan, pose, partial(_decode_view_or_skip, cameras.defer_pop_view(), skip_log))

    def _add_image(
        self, cameras: CameraRig, topic: str, message: messages.Message, lookup_pose: Callable[[str, float], Matrix]
    ) -> None:
        capture_time_s = messages.time_from_ros(message.header.stamp) - self._sources.camera_latency
        robot_in_map = lookup_pose(self._mapping.robot_frame, capture_time_s)
        camera_in_robot = np.linalg.solve(robot_in_map, lookup_pose(get_frame_id(message), capture_time_s))
        cameras.add_image(topic, message, robot_in_map=robot_in_map, camera_in_robot=camera_in_robot)

    def _make_camera_rig(self) -> CameraRig:
        mapping = self._mapping
        cameras = CameraRig(mapping.image_topics, is_ring=mapping.is_camera_ring, mask_paths=self._sources.masks)
        for topic in mapping.image_topics if mapping.is_camera_ring else ():
            cameras.set_calibration(topic, self._summary.camera_infos[get_camera_info_topic(topic)])
        return cameras

    def _read_tf_updates(self, skip_log: SkipLog) -> Iterator[_TransformUpdate]:
        """Yield the required transforms. Constant ones come first, however late or rarely they were recorded."""
        mapping, required_frames = self._mapping, self._mapping.required_frames
        if mapping.mount_parent_frame and self._sources.mount:
            required_frames.discard(mapping.laser_frame)
            x, y, yaw = self._sources.mount
            mount = StampedTransform(0.0, np.array([x, y, 0.0]), euler2quat(0, 0, yaw))
            yield _TransformUpdate(-np.inf, mapping.mount_parent_frame, mapping.laser_frame, mount, is_static=True)
        links = {child: link for child, link in mapping.links.items() if child in required_frames}
        for child, link in links.items():
            if not link.is_dynamic:
                transform = messages.transform_from_ros(link.first_transform)
                yield _TransformUpdate(-np.inf, link.parent_frame, child, transform, is_static=True)
        dynamic_links = {(link.parent_frame, child) for child, link in links.items() if link.is_dynamic}
        topics = mapping.tf_topics if dynamic_links else []
        for receive_time_s, topic, message in self._bag.read_messages(topics, TF_TYPES, skip_log):
            for stamped in message.transforms:
                if (frames := (get_frame_id(stamped), get_child_frame_id(stamped))) in dynamic_links:
                    transform = messages.transform_from_ros(stamped)
                    yield _TransformUpdate(receive_time_s, *frames, transform, is_static=topic.endswith("_static"))

    def _read_odometry_updates(self, skip_log: SkipLog) -> Iterator[_TransformUpdate]:
        mapping = self._mapping
        topics = [mapping.odometry_topic] if mapping.odometry_topic else []
        for receive_time_s, topic, message in self._bag.read_messages(topics, [ODOMETRY_TYPE], skip_log):
            # The topic serves as the parent frame, since some drivers publish a blank or wrong frame_id.
            transform = messages.odometry_from_ros(message)
            yield _TransformUpdate(receive_time_s, topic, mapping.odometry_child_frame, transform)


def _decode_view_or_skip(decode_view: Callable[[], View | None], skip_log: SkipLog) -> View | None:
    try:
        return decode_view()
    except WhynotError as error:
        skip_log.record_skip("malformed pictures", error)
        return None
