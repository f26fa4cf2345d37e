"""Emulates the dropouts, special range values and motion distortion of common laser drivers."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whynot.mapping.grid import Pose
from whynot.mapping.scan import Scan
from whynot.simulation.types import LaserDriver

_BASE_DROPOUT_PROBABILITY = 0.03
_FAR_DROPOUT_PROBABILITY = 0.3  # Added at `range_max`.
_DROPOUT_RUN_COUNT = 3
_MAX_DROPOUT_RUN_RAD = math.radians(6)
_DARK_PATCH_SIZE_M = 0.7
_DARK_PATCH_PERIOD = 23  # One surface patch in this many is dark.
_DARK_DETECTION_RANGE_M = 2.0
_STANDOFF_ANGLES_RAD = np.radians([-135, -45, 45, 135])
_STANDOFF_HALF_WIDTH_RAD = math.radians(1.5)


class DriverProfile(NamedTuple):
    no_return: float  # The range reported for a beam that hits nothing.
    failed_return: float  # The range reported for a dropout.
    beam_times: tuple[float, float]  # Of the first and the last beam, in sweep durations from the stamp.
    declared_range_m: float | None = None  # Reported instead of the true `range_max`.
    has_standoffs: bool = False  # Whether the posts of the robot's top plate block some beams.


DRIVER_PROFILES: dict[LaserDriver, DriverProfile] = {
    "rplidar": DriverProfile(math.inf, math.inf, (1.0, 0.0), has_standoffs=True),
    "lds": DriverProfile(0.0, 0.0, (0.0, -1.0)),
    "lds02": DriverProfile(math.nan, math.nan, (0.0, -1.0), declared_range_m=100.0),
    "hokuyo": DriverProfile(65.533, math.nan, (0.0, 1.0)),
}


def apply_driver(scan: Scan, driver: LaserDriver, rng: np.random.Generator) -> Scan:
    """Add the dropouts and special values of `driver` to a scan that follows REP 117."""
    if driver == "ideal":
        return scan
    profile, beam_count, has_return = DRIVER_PROFILES[driver], len(scan.ranges), scan.has_return
    relative_ranges = np.where(has_return, scan.ranges / scan.range_max, 0)
    has_failed = rng.random(beam_count) < _BASE_DROPOUT_PROBABILITY + _FAR_DROPOUT_PROBABILITY * relative_ranges**4
    for center in rng.choice(scan.angles, _DROPOUT_RUN_COUNT):
        has_failed |= np.abs(scan.angles - center) < rng.uniform(0, _MAX_DROPOUT_RUN_RAD / 2)
    patch_x, patch_y = np.floor(scan.hit_points / _DARK_PATCH_SIZE_M).astype(np.int64).T
    is_dark = (patch_x * 73_856_093 ^ patch_y * 19_349_663) % _DARK_PATCH_PERIOD == 0
    has_failed[has_return] |= is_dark & (scan.ranges[has_return] > _DARK_DETECTION_RANGE_M)
    if profile.has_standoffs:
        has_failed |= (np.abs(scan.angles[:, None] - _STANDOFF_ANGLES_RAD) < _STANDOFF_HALF_WIDTH_RAD).any(axis=1)
    ranges = np.where(has_failed | ~has_return, profile.failed_return, scan.ranges)
    ranges[scan.ranges == np.inf] = profile.no_return
    return replace(scan, ranges=ranges, range_max=profile.declared_range_m or scan.range_max)


def simulate_sweep(take_scan: Callable[[Pose], Scan], first: Pose, last: Pose, segment_count: int = 8) -> Scan:
    """Return the distorted scan of a laser that moves from the pose of its `first` beam to that of its `last`."""
    motion = np.array([last[0] - first[0], last[1] - first[1], math.remainder(last[2] - first[2], math.tau)])
    segments = []
    for index in range(segment_count):
        x, y, yaw = (first + motion * (index + 0.5) / segment_count).tolist()
        scan = take_scan((x, y, yaw))
        segments.append(np.array_split(scan.ranges, segment_count)[index])
    return replace(scan, pose=first, ranges=np.concatenate(segments))
