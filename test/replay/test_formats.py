import bz2
import gzip
import lzma

import numpy as np
import pytest
import zstandard
from support.robot_logs import SCAN_COUNT, build_expected_map, make_carmen_lines, make_robot_events, read_log, write_bag

from whynot import LaserMapper
from whynot.errors import FileFormatError
from whynot.replay import replay_log


def assert_maps_the_drive(path, temp_directory):
    log, mapper, expected_grid = read_log(path, temp_directory), LaserMapper(), build_expected_map()
    for frame in log.frames:
        mapper.add(frame.scan)
    assert (len(log.frames), log.skip_summary) == (SCAN_COUNT, "")
    assert mapper.grid.origin == pytest.approx(expected_grid.origin)
    assert np.count_nonzero(mapper.grid.cells != expected_grid.cells) <= 5  # A bag's angles are float32.
    assert np.count_nonzero(expected_grid.cells == 100) > 500


@pytest.fixture(
    params=[
        *(("MCAP", compression) for compression in (None, "STORAGE", "FILE", "MESSAGE")),
        *(("SQLITE3", compression) for compression in (None, "FILE", "MESSAGE")),
    ],
    ids=str,
)
def ros2_bag(request, tmp_path):
    return write_bag(tmp_path / "tour à 100%", make_robot_events(), *request.param)


@pytest.fixture
def split_bag(tmp_path):
    """A bag whose parts, 2 and 10, sort differently as numbers and as text."""
    events, directory = make_robot_events(), tmp_path / "tour"
    directory.mkdir()
    for index, part_events in (2, events[:100]), (10, events[100:]):
        name = f"tour_{index}.mcap"
        (write_bag(tmp_path / f"tour_{index}", part_events) / name).rename(directory / name)
    return directory


def test_ros2_bag_metadata_path_maps_the_drive(ros2_bag, tmp_path):
    assert_maps_the_drive(ros2_bag / "metadata.yaml", tmp_path)


def test_ros2_bag_without_metadata_is_read_without_changes(ros2_bag, tmp_path):
    (ros2_bag / "metadata.yaml").unlink()
    (file_path,) = ros2_bag.iterdir()
    assert_maps_the_drive(file_path, tmp_path)
    assert len(read_log(ros2_bag, tmp_path).frames) == SCAN_COUNT
    assert list(ros2_bag.iterdir()) == [file_path]


@pytest.mark.parametrize("compression", [None, "BZ2", "LZ4"])
def test_ros1_bag_maps_the_drive(tmp_path, compression):
    assert_maps_the_drive(write_bag(tmp_path / "tour.bag", make_robot_events(), "ROS1", compression), tmp_path)


@pytest.mark.parametrize("message_type", ["FLASER", "ROBOTLASER1"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress, zstandard.compress])
def test_carmen_log_maps_the_drive(tmp_path, message_type, compress):
    (tmp_path / "tour").write_bytes(compress("\n".join(make_carmen_lines(message_type)).encode()))
    assert_maps_the_drive(tmp_path / "tour", tmp_path)


def test_split_bag_is_read_in_numeric_order(split_bag, tmp_path):
    assert_maps_the_drive(split_bag, tmp_path)


def test_directory_with_two_bags_raises_format_error(split_bag, tmp_path):
    (split_bag / "other_0.db3").touch()
    with pytest.raises(FileFormatError, match="other, tour"):
        read_log(split_bag, tmp_path)


@pytest.mark.parametrize(
    ("name", "expected_scan_count", "no_return_m"),
    [("intel", 910, 81), ("csail", 406, 81), ("aces", 440, 50), ("edmonton", 340, 51), ("orebro", 237, 32.7)],
)
def test_real_carmen_log_is_read_completely(shared_data, tmp_path, name, expected_scan_count, no_return_m):
    log = read_log(shared_data / f"logs/{name}.log.gz", tmp_path)
    assert (len(log.frames), log.skip_summary) == (expected_scan_count, "")
    assert 20 < log.frames[0].scan.range_max < no_return_m


@pytest.mark.parametrize(
    ("name", "topic"), [("stationary_512_beams", "/scan"), ("right_scan_768_beams", "/right_scan")]
)
def test_real_bag_without_poses_raises_format_error(shared_data, tmp_path, name, topic):
    with pytest.raises(FileFormatError, match=f"{name}.bag: .* {topic} .*no poses"):
        replay_log(shared_data / f"logs/{name}.bag", tmp_path / "out")
    assert not list(tmp_path.iterdir())
