"""Reads and deserializes the messages of a ROS 1 or ROS 2 bag, which may be split into several files."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from whynot.errors import FileFormatError
from whynot.replay.bags import containers
from whynot.replay.bags.containers import Channel, ChannelFilter, Record
from whynot.replay.compression import ZSTD_MAGIC, decompress, read_magic_bytes
from whynot.replay.log import SkipLog
from whynot.sensors.messages import Message

SCAN_TYPE = "sensor_msgs/msg/LaserScan"
CLOUD_TYPE = "sensor_msgs/msg/PointCloud2"
ODOMETRY_TYPE = "nav_msgs/msg/Odometry"
CAMERA_INFO_TYPE = "sensor_msgs/msg/CameraInfo"
TF_TYPES = "tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"
IMAGE_TYPES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"

_RecordReader = Callable[[Path, ChannelFilter, SkipLog], Iterator[Record]]

_READERS_BY_MAGIC: dict[bytes, _RecordReader] = {
    b"\x89MCAP": containers.read_mcap_records,
    b"SQLite format 3": containers.read_sqlite_records,
    b"#ROSBAG V2.0": containers.read_ros1_records,
}
_BAG_FILE_PATTERN = re.compile(r"(?P<bag_name>.*?)(_(?P<split_index>\d+))?\.(mcap|db3|bag)(\.zstd|\.active)?")


class Bag:
    """A bag's file or directory. `temp_directory` holds decompressed copies, and must exist while the bag is read."""

    def __init__(self, path: Path, temp_directory: Path) -> None:
        self._files: list[tuple[_RecordReader, Path]] = []
        self._open_warnings = SkipLog()
        for file_path in _list_bag_files(path) if path.is_dir() else [path]:
            header = read_magic_bytes(file_path, self._open_warnings)
            reader = next((reader for magic, reader in _READERS_BY_MAGIC.items() if header.startswith(magic)), None)
            if reader is None:
                self._open_warnings.add_warning(
                    f"{file_path.name} is not an MCAP file, an SQLite one or a ROS 1 bag of version 2.0."
                )
            elif reader is containers.read_sqlite_records:
                database_path = containers.prepare_sqlite_file(file_path, temp_directory, self._open_warnings)
                self._files.append((reader, database_path))
            else:
                self._files.append((reader, file_path))

    def read_records(self, channel_filter: ChannelFilter, skip_log: SkipLog) -> Iterator[Record]:
        for warning in self._open_warnings:
            skip_log.add_warning(warning)
        for reader, file_path in self._files:
            yield from reader(file_path, channel_filter, skip_log)

    def read_messages(
        self, topics: Collection[str], message_types: Collection[str], skip_log: SkipLog
    ) -> Iterator[tuple[float, str, Message]]:
        """Yield (receive time in seconds, topic, message) for the messages that match `topics` and `message_types`."""
        if not topics:
            return

        def is_requested(channel: Channel) -> bool:
            return channel.topic in topics and channel.message_type in message_types

        for record in self.read_records(is_requested, skip_log):
            if (message := deserialize_record(record, skip_log)) is not None:
                yield record.receive_time_s, record.channel.topic, message


def deserialize_record(record: Record, skip_log: SkipLog) -> Message | None:
    """Deserialize a record by its type's standard definition, or return None if it is corrupt.

    The definitions in the bag are not used, since rosbags would compile them to code.
    """
    (topic, message_type, encoding), data = record.channel, record.data
    try:
        if encoding != "ros1":
            if data.startswith(ZSTD_MAGIC):
                data = decompress(data)
            return _get_ros2_typestore().deserialize_cdr(data, message_type)
        message: Message = _get_ros1_typestore().deserialize_ros1(data, message_type)
    except Exception as error:  # The error types depend on the version of rosbags.
        skip_log.record_skip("damaged messages", f"on {topic}: {error!s:.100}")
        return None
    if message_type == CAMERA_INFO_TYPE:
        return SimpleNamespace(**vars(message), k=message.K, d=message.D)
    return message


def _list_bag_files(directory: Path) -> list[Path]:
    """Return the files of the one bag in `directory`, in order. Of a file and its compressed copy, return the file."""
    paths = sorted(directory.iterdir(), reverse=True)
    matches = [match for path in paths if (match := _BAG_FILE_PATTERN.fullmatch(path.name))]
    if not matches:
        raise FileFormatError("the directory has no .mcap, .db3 or .bag file; give a bag's directory, or a log file")
    if len(bag_names := {match["bag_name"] for match in matches}) > 1:
        raise FileFormatError(f"the directory has several bags ({', '.join(sorted(bag_names))}); give one file")
    paths_by_index = {int(match["split_index"] or -1): directory / match[0] for match in matches}
    return [paths_by_index[index] for index in sorted(paths_by_index)]


@cache
def _get_ros2_typestore() -> Typestore:
    return get_typestore(Stores.ROS2_HUMBLE)


@cache
def _get_ros1_typestore() -> Typestore:
    typestore = get_typestore(Stores.ROS1_NOETIC)
    for message_type in TF_TYPES:
        typestore.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", message_type))
    return typestore
