import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from support.robot_logs import (
    SCAN_COUNT,
    START_TIME_S,
    BagEvent,
    make_robot_events,
    read_log,
    simulate_drive,
    write_bag_file,
)


def assert_first_drive_poses(frames, expected_count):
    expected_poses = np.array([step.pose for step in simulate_drive()[:expected_count]])
    assert [frame.pose for frame in frames] == pytest.approx(expected_poses)


@pytest.mark.parametrize(
    ("storage", "compression"),
    [("MCAP", None), ("MCAP", "STORAGE"), ("MCAP", "FILE"), ("SQLITE3", None), ("ROS1", None), ("ROS1", "LZ4")],
)
def test_truncated_bag_yields_earlier_scans(tmp_path, storage, compression):
    rng, events = np.random.default_rng(0), []
    for event in make_robot_events():  # Incompressible padding makes the bag span several chunks.
        padding_fields = {"data": rng.integers(256, size=20_000)}
        events += [event, BagEvent(event.receive_time_s, "/noise", "sensor_msgs/msg/CompressedImage", padding_fields)]
    path = write_bag_file(tmp_path, events, storage, compression)
    path.write_bytes(path.read_bytes()[: int(0.6 * path.stat().st_size)])

    log = read_log(path, tmp_path)

    assert 0.4 < len(log.frames) / SCAN_COUNT < 0.65
    assert_first_drive_poses(log.frames, len(log.frames))
    assert log.skip_summary.count("is cut off or damaged") == 1


def test_sqlite_bag_with_write_ahead_log_is_read_without_changes(tmp_path):
    path, snapshot_directory = write_bag_file(tmp_path, make_robot_events(), "SQLITE3"), tmp_path / "snapshot"
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        later_rows = database.execute("SELECT * FROM messages WHERE timestamp > ?", [START_TIME_S * 1e9]).fetchall()
        database.execute("DELETE FROM messages WHERE timestamp > ?", [START_TIME_S * 1e9])
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", later_rows)
        # A copy of the open database is what a killed recorder leaves.
        shutil.copytree(path.parent, snapshot_directory, ignore=shutil.ignore_patterns("*.yaml"))
    initial_files = {file: file.read_bytes() for file in snapshot_directory.iterdir()}

    assert_first_drive_poses(read_log(snapshot_directory, tmp_path).frames, SCAN_COUNT)
    assert {file: file.read_bytes() for file in snapshot_directory.iterdir()} == initial_files
