"""Reads CARMEN logs: text files in which each scan line includes its pose."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from io import TextIOWrapper
from pathlib import Path

import numpy as np

from whynot.config import Settings
from whynot.errors import ConfigError, FileFormatError
from whynot.mapping.grid import validate_pose
from whynot.mapping.scan import Scan
from whynot.mapping.self_filter import filter_self_hits
from whynot.replay.compression import open_truncation_tolerant
from whynot.replay.log import SensorFrame, SkipLog, Sources

_MAX_LINE_LENGTH = 2_000_000
_DEFAULT_MAX_RANGE_M = 30.0  # Below every no-return value, except the 8.19 of a SICK laser in millimeter mode.
_NO_RETURN_FRACTION = 0.01  # Error codes lie within this fraction of the longest range.
_SUPPORTED_SOURCE_FIELDS = ("scan", "max_range")


class CarmenLogReader:
    """Reads one message type. The log does not declare its no-return range, so that is inferred and clears no space."""

    def __init__(self, path: Path, sources: Sources, settings: Settings) -> None:
        for field_name in sources.model_dump(exclude_defaults=True):
            if field_name not in _SUPPORTED_SOURCE_FIELDS:
                raise ConfigError(f"--{field_name.replace('_', '-')} applies only to bags, and the log is not a bag")
        self._path = path
        self._settings = settings
        skip_log = SkipLog()
        counts: Counter[str] = Counter()
        longest_ranges_m = dict.fromkeys(_PARSERS, 0.0)
        for message_type, (scan, *_) in self._parse_lines(tuple(_PARSERS), skip_log):
            counts[message_type] += 1
            longest_ranges_m[message_type] = float(
                scan.ranges.max(initial=longest_ranges_m[message_type], where=np.isfinite(scan.ranges))
            )
        if not counts:
            raise FileFormatError(
                skip_log.format_failure(f"expected a bag, or a CARMEN log with {' or '.join(_PARSERS)} lines")
            )
        # In a log with both message types, they come from the same laser.
        if len(sources.scan) > 1:
            raise ConfigError(f"a CARMEN log has one laser, got --scan {' and '.join(sources.scan)}")
        self._message_type = sources.scan[0] if sources.scan else max(_PARSERS, key=counts.__getitem__)
        if self._message_type not in counts:
            raise ConfigError(f"the log has no {self._message_type} lines; give --scan {' or '.join(counts)}")
        no_return_range_m = (1 - _NO_RETURN_FRACTION) * longest_ranges_m[self._message_type]
        self._max_range_m = sources.max_range or min(_DEFAULT_MAX_RANGE_M, no_return_range_m)
        self.scan_count = counts[self._message_type]
        self.description = (
            f"{self._message_type} lines, with their own poses, and readings under {self._max_range_m:.1f} m"
        )

    def read_frames(self, skip_log: SkipLog) -> Iterator[SensorFrame]:
        for _, (scan, pose, _) in self._parse_lines((self._message_type,), skip_log):
            limited_scan = scan.limit_range(min(scan.range_max, self._max_range_m))
            yield SensorFrame(filter_self_hits(limited_scan, pose, self._settings), pose)

    def _parse_lines(self, message_types: tuple[str, ...], skip_log: SkipLog) -> Iterator[tuple[str, SensorFrame]]:
        with open_truncation_tolerant(self._path, skip_log) as file:
            text_file = TextIOWrapper(file, "utf-8-sig", errors="replace")
            for line_number, line in enumerate(iter(partial(text_file.readline, _MAX_LINE_LENGTH), ""), 1):
                if not line.lstrip().startswith(message_types):
                    continue
                message_type, *tokens = line.split()
                if message_type not in message_types:
                    continue
                try:
                    frame = _PARSERS[message_type](tokens)
                except ValueError as error:  # Also from float() and int(), on a token that is not a number.
                    skip_log.record_skip("malformed scans", f"line {line_number}: {error!s:.100}")
                else:
                    yield message_type, frame


def _parse_robot_laser(tokens: list[str]) -> SensorFrame:
    """Parse a ROBOTLASER1 line.

    Its fields are the laser type, start angle, field of view, angle increment, maximum range, accuracy, remission
    mode, ranges, remissions, laser pose, robot pose, and 7 or 8 unused values.
    """
    ranges, remaining_tokens = _split_counted_array(tokens[7:])
    _, remaining_tokens = _split_counted_array(remaining_tokens)
    pose_values = _parse_pose_values(remaining_tokens, valid_token_counts=(13, 14))
    start_angle, _, angle_increment, range_max_m = map(float, tokens[1:5])
    if not (abs(start_angle) <= math.tau and 0 < abs(angle_increment) * len(ranges) <= 2 * math.tau):
        raise FileFormatError(
            f"invalid angles for {len(ranges)} beams: start {start_angle:g} rad, increment {angle_increment:g} rad"
        )
    angles = start_angle + angle_increment * np.arange(len(ranges))
    scan = Scan(validate_pose(pose_values[:3], "the pose"), angles, np.array(ranges, float), range_max_m)
    return SensorFrame(scan, validate_pose(pose_values[3:], "the pose"))


def _parse_front_laser(tokens: list[str]) -> SensorFrame:
    """Parse a FLASER line: ranges over 180 degrees, laser pose, odometry pose, and optionally time, host and time."""
    ranges, remaining_tokens = _split_counted_array(tokens)
    pose = validate_pose(_parse_pose_values(remaining_tokens, valid_token_counts=(6, 9))[:3], "the pose")
    if len(ranges) < 2:
        raise FileFormatError(f"expected at least 2 ranges, got {len(ranges)}")
    # An odd beam count includes both -90 and +90 degrees.
    angles = math.pi * (np.arange(len(ranges)) / (len(ranges) - len(ranges) % 2) - 0.5)
    return SensorFrame(Scan(pose, angles, np.array(ranges, float), math.inf), pose)


def _split_counted_array(tokens: list[str]) -> tuple[list[str], list[str]]:
    """Return the array whose length is the first token, and the tokens after it."""
    if not (tokens and tokens[0].isdecimal() and (length := int(tokens[0])) < len(tokens)):
        raise FileFormatError("the count of readings is invalid, or exceeds the values that follow it")
    return tokens[1 : length + 1], tokens[length + 1 :]


def _parse_pose_values(tokens: list[str], valid_token_counts: tuple[int, ...]) -> list[float]:
    """Return the six values of two poses. The count is checked, since a missing or extra token would shift them."""
    if len(tokens) not in valid_token_counts:
        raise FileFormatError(f"expected {valid_token_counts[-1]} values after the readings, got {len(tokens)}")
    return [float(token) for token in tokens[:6]]


_PARSERS = {"ROBOTLASER1": _parse_robot_laser, "FLASER": _parse_front_laser}
