"""Reads serialized messages from MCAP, SQLite and ROS 1 bag files, in the order written.

Indexes and metadata are not used: they are written last, so a killed recorder leaves none.
"""

import shutil
import sqlite3
import struct
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import IO, NamedTuple

from mcap import records as mcap
from mcap.stream_reader import StreamReader, breakup_chunk

from whynot.io import forbid_sql_views
from whynot.replay.compression import (
    MAX_RECORD_BYTES,
    READ_BLOCK_BYTES,
    decompress,
    is_compressed,
    open_truncation_tolerant,
)
from whynot.replay.log import SkipLog

_ROS1_OP_MESSAGE = b"\x02"
_ROS1_OP_CHUNK = b"\x05"
_ROS1_OP_CHUNK_INFO = b"\x06"
_ROS1_OP_CONNECTION = b"\x07"


class Channel(NamedTuple):
    topic: str
    message_type: str  # For example, sensor_msgs/msg/LaserScan.
    encoding: str  # "cdr" or "ros1".


class Record(NamedTuple):
    receive_time_s: float  # By the recorder's clock.
    channel: Channel
    data: bytes


ChannelFilter = Callable[[Channel], bool]


def read_mcap_records(path: Path, channel_filter: ChannelFilter, skip_log: SkipLog) -> Iterator[Record]:
    schema_names, channels = {0: ""}, {}
    with open_truncation_tolerant(path, skip_log) as file:
        for entry in _read_mcap_entries(file):
            if isinstance(entry, mcap.Schema):
                schema_names[entry.id] = entry.name
            elif isinstance(entry, mcap.Channel):
                channels[entry.id] = _make_channel(entry.topic, schema_names[entry.schema_id], entry.message_encoding)
            elif isinstance(entry, mcap.Message) and channel_filter(channel := channels[entry.channel_id]):
                yield Record(entry.log_time / 1e9, channel, entry.data)


def _read_mcap_entries(file: IO[bytes]) -> Iterator[mcap.McapRecord]:
    """Yield the file's entries with chunks expanded. They are decompressed here, as the library has no size limit."""
    for entry in StreamReader(file, emit_chunks=True, validate_crcs=True, record_size_limit=MAX_RECORD_BYTES).records:
        if isinstance(entry, mcap.Chunk):
            data = decompress(entry.data) if entry.compression else entry.data
            yield from breakup_chunk(replace(entry, compression="", data=data), validate_crc=True)
        else:
            yield entry


def read_sqlite_records(path: Path, channel_filter: ChannelFilter, skip_log: SkipLog) -> Iterator[Record]:
    """Read a file that `prepare_sqlite_file` returned."""
    with (
        open_truncation_tolerant(path, skip_log),
        closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as database,
    ):
        database.execute("PRAGMA writable_schema = ON")  # Otherwise SQLite rejects a truncated file entirely.
        forbid_sql_views(database)
        channels = {
            int(topic_id): channel
            for topic_id, *fields in database.execute("SELECT id, name, type, serialization_format FROM topics")
            if channel_filter(channel := _make_channel(*fields))
        }
        query = f"SELECT timestamp, topic_id, data FROM messages WHERE topic_id IN ({','.join('?' * len(channels))})"
        for timestamp_ns, topic_id, data in database.execute(f"{query} ORDER BY rowid", list(channels)):
            yield Record(timestamp_ns / 1e9, channels[topic_id], memoryview(data).tobytes())


def prepare_sqlite_file(path: Path, temp_directory: Path, skip_log: SkipLog) -> Path:
    """Return `path`, or a copy in `temp_directory` if it must be decompressed or has a journal to apply."""
    journal_paths = [journal for suffix in ("-wal", "-journal") if (journal := Path(f"{path}{suffix}")).exists()]
    if not (journal_paths or is_compressed(path)):
        return path
    copy_path = temp_directory / path.name
    with copy_path.open("wb") as copy_file:
        copy_file.writelines(_read_blocks(path, skip_log))
    for journal_path in journal_paths:
        shutil.copyfile(journal_path, temp_directory / journal_path.name)
    with closing(sqlite3.connect(copy_path)) as database, suppress(sqlite3.Error):  # Reading reports any corruption.
        database.execute("PRAGMA journal_mode = DELETE")
    return copy_path


def read_ros1_records(path: Path, channel_filter: ChannelFilter, skip_log: SkipLog) -> Iterator[Record]:
    channels, has_index = {}, False
    with open_truncation_tolerant(path, skip_log) as file:
        file.readline(16)  # The version line.
        for header, data in _read_ros1_entries(file):
            has_index |= header[b"op"] == _ROS1_OP_CHUNK_INFO
            if header[b"op"] == _ROS1_OP_CONNECTION:
                message_type = _parse_ros1_header(data)[b"type"].decode()
                channels[header[b"conn"]] = _make_channel(header[b"topic"].decode(), message_type, "ros1")
            elif header[b"op"] == _ROS1_OP_MESSAGE and channel_filter(channel := channels[header[b"conn"]]):
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                yield Record(seconds + nanoseconds / 1e9, channel, data)
        if not has_index:
            raise EOFError


def _read_ros1_entries(file: IO[bytes]) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    """Yield (header, data) with chunks expanded. An uncompressed chunk's length is ignored, since it may be unset."""
    while header_prefix := file.read(4):
        header = _parse_ros1_header(_read_length_prefixed(file, header_prefix))
        data_prefix = file.read(4)
        if header[b"op"] != _ROS1_OP_CHUNK:
            yield header, _read_length_prefixed(file, data_prefix)
        elif header[b"compression"] != b"none":
            yield from _read_ros1_entries(BytesIO(decompress(_read_length_prefixed(file, data_prefix))))


def _parse_ros1_header(header: bytes) -> dict[bytes, bytes]:
    file, fields = BytesIO(header), {}
    while length_prefix := file.read(4):
        name, value = _read_length_prefixed(file, length_prefix).split(b"=", 1)
        fields[name] = value
    return fields


def _read_length_prefixed(file: IO[bytes], length_prefix: bytes) -> bytes:
    length = int.from_bytes(length_prefix, "little")
    if len(length_prefix) < 4 or length > MAX_RECORD_BYTES or len(data := file.read(length)) < length:
        raise EOFError
    return data


def _read_blocks(path: Path, skip_log: SkipLog) -> Iterator[bytes]:
    with open_truncation_tolerant(path, skip_log) as file:
        while block := file.read(READ_BLOCK_BYTES):
            yield block


def _make_channel(topic: str, message_type: str, encoding: str) -> Channel:
    """Normalize the topic to an absolute name, and the type to ROS 2's package/msg/Name."""
    package, *_, name = message_type.split("/") if "/" in message_type else ("", message_type)
    return Channel("/" + topic.lstrip("/"), f"{package}/msg/{name}", encoding)
