"""Resolves which of a bag's topics and frames are one robot's lasers, poses and cameras."""

from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from whynot.errors import ConfigError, FileFormatError
from whynot.replay.bags.summary import BagSummary, get_child_frame_id, get_frame_id
from whynot.replay.log import Sources
from whynot.sensors.cameras import get_camera_info_topic
from whynot.sensors.lasers import get_floor_frame

# Conventional frame names, in order of preference. They may have a prefix, as in robot1/odom.
_MAP_FRAME_NAMES = ("map", "odom")
_BASE_FRAME_NAMES = ("base_link", "base_footprint")


class TopicMapping:
    """The topics and frames to read: those in `sources`, and the only candidate for each that it omits.

    Raises:
        ConfigError: A source is not in the bag, or is ambiguous. The message names the option and its candidates.
        FileFormatError: The bag has no laser, no poses, or no calibration or transform for a camera.
    """

    def __init__(self, summary: BagSummary, sources: Sources, *, find_camera: bool) -> None:
        self._summary = summary
        self._sources = sources
        laser_messages = summary.scans | summary.clouds
        self.scan_topics = self._resolve_scan_topics(laser_messages)
        self._laser_frames = [get_frame_id(laser_messages[topic]) for topic in self.scan_topics]
        # The first laser identifies the robot.
        self._primary_topic, self.laser_frame = self.scan_topics[0], self._laser_frames[0]
        self._peer_topics = summary.scans if self._primary_topic in summary.scans else summary.clouds
        self.tf_topics = [
            min(topics, key=len)
            for suffix in ("/tf_static", "/tf")
            if (topics := self._filter_robot_topics(topic for topic in summary.links if topic.endswith(suffix)))
        ]
        self.links = {child: link for topic in self.tf_topics for child, link in summary.links[topic].items()}
        self._parent_frames = {child: link.parent_frame for child, link in self.links.items()}
        self.mount_parent_frame = self._resolve_mount_parent_frame() if sources.mount else None
        if self.mount_parent_frame:
            self._parent_frames[self.laser_frame] = self.mount_parent_frame
        self._check_lasers(laser_messages)
        self.odometry_topic: str | None = None  # Set only if tf does not provide the poses.
        if map_frame := self._resolve_tf_map_frame():
            self.map_frame = map_frame
        else:
            self.odometry_topic = self._resolve_odometry_topic()
            self.map_frame = get_frame_id(summary.odometry[self.odometry_topic])
        self.robot_frame = self._resolve_robot_frame()
        self.image_topics, self.is_camera_ring = self._resolve_cameras(find_camera)

    def __str__(self) -> str:
        poses = f"poses from {self.odometry_topic or 'tf'} in the frame '{self.map_frame}'"
        images = f", and pictures from {', '.join(self.image_topics)}" if self.image_topics else ""
        return f"scans from {' and '.join(self.scan_topics)}, with {poses}{images}"

    @property
    def odometry_child_frame(self) -> str:
        """The frame whose pose `odometry_topic` gives."""
        assert self.odometry_topic
        return self._get_odometry_child_frame(self.odometry_topic)

    @property
    def required_frames(self) -> set[str]:
        """The child frames of all links that pose lookups may traverse."""
        camera_frames = (get_frame_id(self._summary.images[topic]) for topic in self.image_topics)
        root_frame = self.odometry_child_frame if self.odometry_topic else self.map_frame
        endpoints = *self._laser_frames, self.robot_frame, get_floor_frame(self.robot_frame), root_frame, *camera_frames
        return {frame for endpoint in endpoints for frame in self._get_chain_to_root(endpoint)[:-1]}

    def _resolve_scan_topics(self, laser_topics: Collection[str]) -> list[str]:
        if not laser_topics:
            raise FileFormatError(
                self._summary.skip_log.format_failure(
                    "the bag has no sensor_msgs/LaserScan or PointCloud2 messages; convert other laser types to one"
                )
            )
        requested_topics = [_select_topic("laser", laser_topics, topic, "--scan") for topic in self._sources.scan]
        # In a bag with a LaserScan, a cloud is usually that scan's source or a depth camera's.
        default_topics = sorted(self._summary.scans)
        return (
            [*dict.fromkeys(requested_topics)]
            or default_topics
            or [_select_topic("laser", laser_topics, None, "--scan")]
        )

    def _check_lasers(self, laser_topics: Collection[str]) -> None:
        """Require the lasers to be on one robot and, unless they were requested, to have distinct frames."""
        frames = self._laser_frames
        base_frames = {tuple(_match_frame_names(self._get_chain_to_root(frame), _BASE_FRAME_NAMES)) for frame in frames}
        is_one_robot = len(base_frames) == 1 and all(map(self._is_connected_to_laser, frames))
        if self._sources.scan and not is_one_robot:
            raise ConfigError(f"no transforms connect the frames of --scan ({', '.join(frames)}) to one robot")
        if not self._sources.scan and not (is_one_robot and len(set(frames)) == len(frames)):
            raise ConfigError(f"the bag has more than one laser; give --scan {' or '.join(sorted(laser_topics))}")

    def _resolve_tf_map_frame(self) -> str | None:
        """Return the tf frame to map in, or None if poses must come from odometry."""
        if self._sources.frame:
            return self._validate_frame(self._sources.frame, "--frame")
        if self._sources.odometry:
            return None
        chain = self._get_chain_to_root(self.laser_frame)
        if conventional_frames := _match_frame_names(chain[1:], _MAP_FRAME_NAMES):
            return conventional_frames[-1]
        moving_frames = [frame for frame in chain[:-1] if frame in self.links and self.links[frame].is_translating]
        if not moving_frames:
            return None
        candidates = self._get_chain_to_root(moving_frames[0])[1:]
        if len(candidates) > 1:
            raise ConfigError(f"the laser moves in several frames; give --frame {' or '.join(candidates)}")
        return candidates[0]

    def _resolve_odometry_topic(self) -> str:
        all_topics, requested_topic = self._summary.odometry, self._sources.odometry
        candidates = list(all_topics) if requested_topic else self._filter_robot_topics(all_topics)
        if requested_topic or candidates:
            topic = _select_topic("odometry topic", candidates, requested_topic, "--odometry")
            if self._is_connected_to_laser(self._get_odometry_child_frame(topic)):
                return topic
        elif not any(link.is_translating for link in self.links.values()):
            raise FileFormatError(
                self._summary.skip_log.format_failure(
                    f"the bag has scans on {self._primary_topic} but no poses: neither a transform from map or odom"
                    f" to the laser's frame '{self.laser_frame}', nor odometry. Record /tf and /tf_static too, or run"
                    " SLAM on the bag first"
                )
            )
        raise ConfigError(
            f"no transform connects the laser's frame '{self.laser_frame}' to the robot, as when /tf_static was not"
            " recorded; give the laser's pose on the robot with --mount X Y YAW"
        )

    def _resolve_mount_parent_frame(self) -> str:
        """Return the frame in which `sources.mount` gives the laser's pose."""
        if self._sources.robot_frame:
            return self._sources.robot_frame.lstrip("/")
        odometry = self._summary.odometry
        odometry_frames = [get_child_frame_id(odometry[topic]) for topic in self._filter_robot_topics(odometry)]
        moving_frames = [child for child, link in self.links.items() if link.is_translating]
        all_frames = sorted({*self._parent_frames, *self._parent_frames.values(), *odometry_frames} - {""})
        candidates = (
            _match_frame_names(all_frames, _BASE_FRAME_NAMES)
            or sorted({*odometry_frames, *moving_frames} - {""})
            or [_BASE_FRAME_NAMES[0]]
        )
        if len(candidates) > 1:
            raise ConfigError(f"--mount could refer to several frames; give --robot-frame {' or '.join(candidates)}")
        return candidates[0]

    def _resolve_robot_frame(self) -> str:
        if self._sources.robot_frame:
            return self._validate_frame(self._sources.robot_frame, "--robot-frame")
        if base_frames := _match_frame_names(self._get_chain_to_root(self.laser_frame), _BASE_FRAME_NAMES):
            return base_frames[0]
        return self.mount_parent_frame or (self.odometry_child_frame if self.odometry_topic else self.laser_frame)

    def _resolve_cameras(self, find_camera: bool) -> tuple[list[str], bool]:
        """Return the image topics, and whether they are a ring of pinhole cameras."""
        images, camera_infos, sources = self._summary.images, self._summary.camera_infos, self._sources
        is_ring, option = bool(sources.ring), "--panorama, or --ring for each pinhole camera:"
        requested_topics = filter(None, sources.ring or [sources.panorama])
        topics = [_select_topic("camera", images, topic, option) for topic in requested_topics]
        if find_camera and not topics:
            topics = [_select_topic("camera", self._filter_robot_topics(images), None, option)]
            camera_info = camera_infos.get(get_camera_info_topic(topics[0]))
            is_ring = camera_info is not None and bool(camera_info.k[0])
        for topic in topics:
            if is_ring and get_camera_info_topic(topic) not in camera_infos:
                raise FileFormatError(f"the bag has no {get_camera_info_topic(topic)} to calibrate {topic}")
            if not self._is_connected_to_laser(frame := get_frame_id(images[topic])):
                raise FileFormatError(f"no transform connects the frame '{frame}' of {topic} to the robot")
        return list(dict.fromkeys(topics)), is_ring

    def _filter_robot_topics(self, topics: Iterable[str]) -> list[str]:
        """Keep the topics whose namespace best matches the first laser's, and matches no other laser's better."""
        depths = {
            topic: depth
            for topic in topics
            if (depth := _get_common_namespace_depth(topic, self._primary_topic))
            == max(_get_common_namespace_depth(topic, peer_topic) for peer_topic in self._peer_topics)
        }
        return [topic for topic, depth in depths.items() if depth == max(depths.values())]

    def _validate_frame(self, frame: str, option: str) -> str:
        """Return `frame` without a leading slash. Raise ConfigError if tf does not connect it to the laser."""
        if not self._is_connected_to_laser(frame := frame.lstrip("/")):
            candidates = " or ".join(reversed(self._get_chain_to_root(self.laser_frame)))
            raise ConfigError(
                f"no transform connects '{frame}' to the laser; give {option} {candidates}, or --mount X Y YAW"
            )
        return frame

    def _get_odometry_child_frame(self, topic: str) -> str:
        return get_child_frame_id(self._summary.odometry[topic]) or _BASE_FRAME_NAMES[0]

    def _is_connected_to_laser(self, frame: str) -> bool:
        return self._get_chain_to_root(frame)[-1] == self._get_chain_to_root(self.laser_frame)[-1]

    def _get_chain_to_root(self, frame: str) -> list[str]:
        """Return `frame` and then its ancestors. A cycle ends the chain."""
        chain = [frame]
        while (parent := self._parent_frames.get(chain[-1])) is not None and parent not in chain:
            chain.append(parent)
        return chain


def _select_topic(description: str, topics: Collection[str], requested_topic: str | None, option: str) -> str:
    """Return `requested_topic` as an absolute name, or else the only one of `topics`. Otherwise raise ConfigError."""
    absolute_topic = requested_topic and "/" + requested_topic.lstrip("/")
    matches = [topic for topic in topics if not absolute_topic or topic == absolute_topic]
    if len(matches) == 1:
        return matches[0]
    if matches:
        message = f"the bag has more than one {description}"
    else:
        message = f"the bag has no {description} {absolute_topic or ''}".strip()
    raise ConfigError(f"{message}; give {option} {' or '.join(sorted(topics))}" if topics else message)


def _match_frame_names(frames: Collection[str], names: Iterable[str]) -> list[str]:
    """Return the frames that match, ignoring prefixes, the first of `names` that has any match."""
    for name in names:
        if matches := [frame for frame in frames if frame.rpartition("/")[2] == name]:
            return matches
    return []


def _get_common_namespace_depth(first_topic: str, second_topic: str) -> int:
    return len({*PurePosixPath(first_topic).parents} & {*PurePosixPath(second_topic).parents})
