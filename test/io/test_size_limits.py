"""Small files that would expand to gigabytes, or never finish loading, are rejected within memory and CPU limits."""

import bz2
import json
import resource
import shutil
import signal
import sqlite3
import struct
import zipfile
import zlib
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import zstandard
from mcap import records as mcap
from mcap.data_stream import RecordBuilder
from support import stored_files
from support.robot_logs import make_robot_events, read_log, write_bag_file

from whynot.errors import FileFormatError
from whynot.replay.compression import decompress
from whynot.sensors.masks import ImageMask

INFINITE_QUERY = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"
CPU_TIMEOUT_S = 120


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(stored_files.STORED_DIRECTORY, tmp_path / "stored")


@contextmanager
def expect_bounded_rejection(pattern=None, max_extra_bytes=200_000_000):
    """Expect a FileFormatError. The CPU timeout ends the whole process, since nothing else stops a library's loop."""
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    previous_limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + max_extra_bytes, previous_limits[1]))
    signal.setitimer(signal.ITIMER_PROF, CPU_TIMEOUT_S)
    try:
        with pytest.raises(FileFormatError, match=pattern):
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, previous_limits)


def make_black_png(side_px):
    def make_chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">II5B", side_px, side_px, 1, 0, 0, 0, 0)
    rows = b"IDAT" + zlib.compress(bytes(side_px * (1 + side_px // 8)), 1)
    return b"\x89PNG\r\n\x1a\n" + make_chunk(header) + make_chunk(rows) + make_chunk(b"IEND")


def make_zstd_of_ten_gigabytes():
    return zstandard.compress(bytes(10_000_000)) * 1000


def replace_table_with_infinite_view(path, table):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            f"ALTER TABLE {table} RENAME TO t; CREATE VIEW {table} AS SELECT * FROM t WHERE ({INFINITE_QUERY})"
        )


@pytest.mark.parametrize(
    "load",
    [stored_files.load_stored_map, stored_files.load_stored_frames, lambda directory: ImageMask(directory / "map.png")],
    ids=["map", "recording", "mask"],
)
def test_image_with_too_many_pixels_is_rejected(directory, load):
    png = make_black_png(20_000)
    (directory / "map.png").write_bytes(png)
    with closing(sqlite3.connect(directory / "recording.trip")) as database, database:
        database.execute("UPDATE moments SET map = ?", [png])
    with expect_bounded_rejection("20,000 by 20,000"):
        load(directory)


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("map.yaml", stored_files.load_stored_map),
        ("map.png", stored_files.load_stored_map),
        ("episodes.jsonl", stored_files.load_stored_episodes),
        ("decision.json", stored_files.load_stored_decision),
        ("zones.json", stored_files.load_stored_zones),
        ("model.safetensors", stored_files.decide_with_stored_model),
    ],
)
def test_file_over_size_limit_is_rejected(directory, name, load):
    with (directory / name).open("wb") as file:
        file.truncate(3_000_000_000)
    with expect_bounded_rejection("3,000,000,000"):
        load(directory)


def test_yaml_with_exponential_aliases_is_rejected(directory):
    lines = [f"l{level + 1}: &l{level + 1} [{f'*l{level}, ' * 9}]" for level in range(20)]
    (directory / "map.yaml").write_text("\n".join(["l0: &l0 [0]", *lines, "image: *l20", "mode: *l20"]))
    with expect_bounded_rejection("'image'"):
        stored_files.load_stored_map(directory)


def test_model_describing_oversized_network_is_rejected(directory):
    metadata = {"shapes": [{"channels": 256, "width": 1024, "layers": 12}] * 16}
    safetensors.numpy.save_file({"a": np.zeros(1)}, directory / "model.safetensors", {"whynot": json.dumps(metadata)})
    with expect_bounded_rejection():
        stored_files.decide_with_stored_model(directory)


def test_dataset_with_oversized_sample_is_rejected(directory):
    with zipfile.ZipFile(next(directory.glob("data/*")), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("samples/9", bytes(20_000_000))
    with expect_bounded_rejection("samples/9"):
        stored_files.load_stored_dataset(directory)


def test_recording_with_infinite_view_is_rejected(directory):
    replace_table_with_infinite_view(directory / "recording.trip", "trip")
    with expect_bounded_rejection():
        stored_files.load_stored_frames(directory)


def test_bag_with_infinite_view_is_rejected(tmp_path):
    path = write_bag_file(tmp_path, make_robot_events()[:5], "SQLITE3")
    replace_table_with_infinite_view(path, "topics")
    with expect_bounded_rejection("damaged"):
        read_log(path, tmp_path)


@pytest.mark.parametrize("magic", [b"FLASER", b"SQLite format 3"])
def test_log_over_compression_ratio_is_rejected(tmp_path, magic):
    (path := tmp_path / "log.bz2").write_bytes(bz2.compress(magic + b" " * 100) + bz2.compress(bytes(5_000_000)) * 2000)
    (temp_directory := tmp_path / "temp").mkdir()
    with expect_bounded_rejection(f" {path.stat().st_size / 1000:.0f} MB"):
        read_log(path, temp_directory)


def test_mcap_chunk_over_record_limit_is_rejected(tmp_path):
    mcap.Chunk("zstd", make_zstd_of_ten_gigabytes(), 0, 0, 0, 10**10).write(builder := RecordBuilder())
    (path := tmp_path / "log.mcap").write_bytes(b"\x89MCAP0\r\n" + builder.end())
    with expect_bounded_rejection("500 MB", max_extra_bytes=800_000_000):
        read_log(path, tmp_path)


def test_decompress_message_over_record_limit_is_rejected():
    data = make_zstd_of_ten_gigabytes()
    with expect_bounded_rejection("500 MB", max_extra_bytes=800_000_000):
        decompress(data)
