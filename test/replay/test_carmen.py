import gzip
import math

import numpy as np
import pytest
from support.robot_logs import SCAN_COUNT, make_carmen_lines, read_log, simulate_drive

from whynot.errors import ConfigError, FileFormatError

VALID_LINE = "FLASER 3 1 2 3 0 0 0 0 0 0"
BOTH_MESSAGE_TYPES = "\n".join(make_carmen_lines() + make_carmen_lines("ROBOTLASER1"))


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, **sources):
        (tmp_path / "log").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_log(tmp_path / "log", tmp_path, **sources)

    return write_and_read


def get_poses(log):
    return [frame.pose for frame in log.frames]


@pytest.mark.parametrize(("beam_count", "expected_last_deg"), [(180, 89), (181, 90), (360, 89.5), (361, 90)])
def test_flaser_beams_sweep_counterclockwise_from_the_right(read_content, beam_count, expected_last_deg):
    (frame,) = read_content(f"FLASER {beam_count} {'2 ' * beam_count} 1 2 3 0 0 0").frames
    assert np.degrees(frame.scan.angles[[0, -1]]) == pytest.approx([-90, expected_last_deg])
    assert frame.pose == (1, 2, 3)


@pytest.mark.parametrize("no_return_m", [8.191, 32.767, 51.1])
def test_reader_undeclared_no_return_range_is_not_measured(read_content, no_return_m):
    (frame,) = read_content(f"FLASER 5 1 7.9 {no_return_m} {no_return_m - 0.008} 2 0 0 0 0 0 0").frames
    assert frame.scan.has_return.tolist() == [True, True, False, False, True]


def test_reader_bom_and_extra_whitespace_give_same_poses(read_content):
    lines = make_carmen_lines()[3:]
    reformatted_text = "\ufeff" + "\r\n\r\n".join(line.replace(" ", " \t") + " " for line in lines)
    assert get_poses(read_content(reformatted_text)) == get_poses(read_content("\n".join(lines)))


def test_reader_both_message_types_reads_only_robotlaser(read_content):
    log = read_content(BOTH_MESSAGE_TYPES)
    assert log.description.startswith("ROBOTLASER1")
    assert get_poses(log) == [step.pose for step in simulate_drive()]


def test_reader_scan_source_selects_message_type(read_content):
    assert read_content(BOTH_MESSAGE_TYPES, scan="FLASER").description.startswith("FLASER")


def test_reader_line_with_missing_token_is_skipped(read_content):
    lines = make_carmen_lines()
    tokens = lines[5].split()
    lines[5] = " ".join(tokens[:9] + tokens[10:])
    log = read_content("\n".join(lines))
    assert len(log.frames) == SCAN_COUNT - 1
    assert log.skip_summary.startswith("Skipped malformed scans: 1 (line 6: ")


def test_reader_truncated_gzip_yields_earlier_scans(read_content):
    compressed = gzip.compress("\n".join(make_carmen_lines()).encode())
    log = read_content(compressed[: len(compressed) // 2])
    assert 0.4 < len(log.frames) / SCAN_COUNT < 0.6
    assert "cut off or damaged" in log.skip_summary


@pytest.mark.parametrize(
    ("content", "expected_pattern"),
    [
        ("", "CARMEN"),
        ("ODOM 0 0 0 0 0 0 0 host 0", "ROBOTLASER1 or FLASER"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary"),
        ("FLASER 3 1,5 2,5 3,5 0 0 0 0 0 0", "line 1: .*'1,5'"),
        ("FLASER 3 1 2 3 nan 0 0 0 0 0", "line 1: .*pose"),
    ],
)
def test_reader_no_usable_scan_raises_format_error(read_content, content, expected_pattern):
    with pytest.raises(FileFormatError, match=expected_pattern):
        read_content(content)


@pytest.mark.parametrize(
    ("sources", "expected_option"), [({"scan": "/scan"}, "--scan FLASER"), ({"robot_frame": "base"}, "--robot-frame")]
)
def test_reader_inapplicable_source_raises_config_error(read_content, sources, expected_option):
    with pytest.raises(ConfigError, match=expected_option):
        read_content(VALID_LINE, **sources)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("message_type", ["FLASER", "ROBOTLASER1"])
def test_reader_corrupt_line_does_not_affect_other_scans(read_content, message_type):
    rng = np.random.default_rng(0)
    first_line, middle_line, last_line = make_carmen_lines(message_type)[3:8:2]
    invalid_tokens = ["", "nan", "inf", "-inf", "-1", "0", "1e308", "9" * 5000, "²", "\0", "\n", "FLASER", "1 2"]
    expected_poses = get_poses(read_content(f"{first_line}\n{last_line}"))
    for _ in range(200):
        tokens = middle_line.split()
        for index in rng.choice([*range(10), *range(-20, 0)], rng.integers(1, 4)):
            tokens[index] = invalid_tokens[rng.integers(len(invalid_tokens))]
        corrupt_line = " ".join(tokens)
        corrupt_line = corrupt_line[: rng.integers(4 * len(corrupt_line))]
        frames = read_content("\n".join([first_line, corrupt_line, last_line])).frames
        assert [frames[0].pose, frames[-1].pose] == expected_poses
        assert len(frames) <= 3
        assert all(map(math.isfinite, frames[1].scan.pose))
