"""The inverse sensor model: how much free space each beam of a real laser is evidence for.

Drivers report a failed return (a dark or shiny surface, a blocked window, a dead laser) exactly as they report that
nothing is in range. So a beam with no return is checked against its neighbors, the laser's earlier scans and the map.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import Floats, Mask
from whynot.mapping.scan import Scan
from whynot.numba_cache import jit_helper, njit

# Takes beam angles and a maximum range, and returns each beam's distance to a mapped obstacle, or inf.
RangePredictor = Callable[[Floats, float], Floats]
_Runs = NDArray[np.int64]  # Shape (n, 2): the first index and the length of each run of adjacent beams.

MAX_RANGE_M = 100.0
_MAX_NO_RETURN_RANGE_M = 12.0  # Long-range lasers miss dark surfaces from about this far.

# A gap is a run of adjacent beams with no return. Its flanks are the beams on either side.
_MAX_FLANK_ANGLE_RAD = math.radians(5)  # Past this, the gap ends at the edge of the field of view.
_MIN_OPENING_WIDTH_M = 0.3
_MIN_OPENING_ANGLE_RAD = math.radians(15)  # Longer than most runs of dropouts.
_MAX_MASK_ANGLE_RAD = math.radians(200)  # Wider than any part of the robot that blocks the laser.
_SURFACE_MARGIN_M = 0.15  # Kept in front of a surface that is only inferred from the flanks.
_ASSURED_RANGE_M = 1.5  # Even a dark surface returns a beam from this distance.
_SHORT_RANGE_M = 4.0  # Indoors, a laser of this range often has nothing to hit.
_FAR_FLANK_RANGE_M = 6.0  # Some drivers declare a range_max of 100 m for a laser that reaches 8.
_FAR_FLANK_FRACTION = 0.7  # Of range_max: a surface that is seen this far probably continues out of range.

_MIN_NAN_DRIVER_RANGE_M = 20.0

# A laser has dropouts once one scan has this many narrow gaps, or this many holes in a mapped wall.
_MIN_NARROW_GAP_COUNT = 5
_MIN_MISSED_WALL_COUNT = 3
_MAX_DROPOUT_WIDTH_M = 0.15
_MAX_HOLE_DEPTH_M = 0.3

_MAX_PERSON_WIDTH_M = 1.0
_MAX_DOOR_WIDTH_M = 2.0

_BEARING_BIN_COUNT = 360
_MASKED_AFTER_SCAN_COUNT = 3

_FAILURE_RETURN_FRACTION = 0.1
_FAILURE_MIN_WIDTH_M = 1.5  # Of lost surface: more than a person who leaves.
_IN_RANGE_FRACTION = 0.85  # Of range_max: farther surfaces leave the range as the robot drives.

_MIN_OUTLIER_BEAM_COUNT = 4
_OUTLIER_RULES = ((12.0, math.radians(2)), (30.0, math.radians(10)))  # (range, angle that must support it)


class Beams(NamedTuple):
    """The evidence in one scan."""

    angles: Floats  # From the laser's yaw, ascending within one turn.
    lengths_m: Floats  # Of free space.
    has_return: Mask  # A beam without one is weak evidence.
    is_hit: Mask  # The beam ends on an obstacle.
    obstacle_vanished: Mask  # The beam ends in front of a mapped obstacle that has left.

    def truncate(self, max_length_m: float) -> "Beams":
        is_within_range = self.lengths_m < max_length_m
        return self._replace(
            lengths_m=np.minimum(self.lengths_m, max_length_m),
            is_hit=self.is_hit & is_within_range,
            obstacle_vanished=self.obstacle_vanished & is_within_range,
        )


class SensorModel:
    """Interprets the scans of one laser, and learns its driver's conventions from them."""

    def __init__(self) -> None:
        self.failure: str | None = None  # Why the latest scan was rejected.
        self._reports_infinity = False
        self._has_dropouts = False
        self._return_width_m = math.inf  # In the latest scan that was accepted.
        self._has_returned = np.zeros(_BEARING_BIN_COUNT, np.bool_)
        self._miss_counts = np.zeros(_BEARING_BIN_COUNT, np.int64)  # Scans in which a mapped wall gave no return.

    @property
    def has_returned(self) -> bool:
        """Whether any beam has ever had a return."""
        return bool(self._has_returned.any())

    def interpret(self, scan: Scan, predict_ranges: RangePredictor) -> Beams | None:
        """Return the evidence in `scan`, or None if the laser has failed."""
        order, angles, step_rad, bins, is_adjacent = _compute_beam_layout(scan.angles.tobytes())
        ranges, has_return = np.asarray(scan.ranges, np.float64)[order], scan.has_return[order]
        range_max = min(float(scan.range_max), _MAX_NO_RETURN_RANGE_M)

        predicted = np.full(len(angles), np.inf)
        if len(missing_indices := np.flatnonzero(~has_return)):
            predicted[missing_indices] = predict_ranges(angles[missing_indices], range_max)
        if self._detect_failure(ranges[has_return], predicted, step_rad, range_max):
            return None

        is_masked = self._find_masked_beams(bins, has_return, predicted)
        is_used = has_return | (self._find_no_returns(ranges, step_rad, scan.range_max) & ~is_masked)
        ranges[missing_indices] = predicted[missing_indices]
        if not is_used.all():
            angles, has_return, ranges = angles[is_used], has_return[is_used], ranges[is_used]
            is_adjacent = _find_adjacent_beams(angles)

        self._has_dropouts = self._has_dropouts or _has_dropouts(is_adjacent, ranges, has_return, step_rad, range_max)
        # Only then can +inf be taken to mean that nothing is in range, as REP 117 specifies.
        is_reliable = self._reports_infinity and not self._has_dropouts
        lengths_m, obstacle_vanished = _compute_free_lengths(
            is_adjacent, ranges, has_return, step_rad, range_max, is_reliable
        )
        is_used = (lengths_m > 0) & ~_find_outliers(lengths_m, has_return, step_rad)
        has_return = has_return[is_used]
        return Beams(angles[is_used], lengths_m[is_used], has_return, has_return, obstacle_vanished[is_used])

    def _detect_failure(self, returned_ranges: Floats, predicted: Floats, step_rad: float, range_max: float) -> bool:
        """Detect that nearly all returns are missing, although mapped obstacles are in range.

        The returns of a dark wall fade as the robot leaves it. So distant obstacles count only if the returns stopped
        at once, or if they surround the laser.
        """
        return_width_m = float(returned_ranges.sum()) * step_rad
        is_sudden = max(return_width_m / _FAILURE_RETURN_FRACTION, _FAILURE_MIN_WIDTH_M) < self._return_width_m
        expected = predicted[predicted < _IN_RANGE_FRACTION * range_max]
        if not is_sudden and len(expected) * step_rad < _MAX_MASK_ANGLE_RAD:
            expected = expected[expected < _ASSURED_RANGE_M]
        is_blind = len(returned_ranges) < _FAILURE_RETURN_FRACTION * len(expected)
        has_failed = is_blind and float(expected.sum()) * step_rad > _FAILURE_MIN_WIDTH_M
        if has_failed:
            self.failure = f"it returns almost nothing, although mapped obstacles are within {range_max:g} m"
        else:
            self.failure, self._return_width_m = None, return_width_m
        return has_failed

    def _find_no_returns(self, ranges: Floats, step_rad: float, range_max: float) -> Mask:
        """Find the beams whose value means no return, as opposed to an error.

        A driver that uses +inf sends 0 and over-range values as error codes. Others send them for no return.
        NaN usually marks a beam that a filter removed. It is no return for the LDS-02, LDS-03 and LD19, whose drivers
        publish a full turn and a `range_max` far beyond the laser's.
        """
        is_infinite = ranges == np.inf
        self._reports_infinity |= bool(is_infinite.any())
        if self._reports_infinity:
            return is_infinite
        uses_nan = range_max >= _MIN_NAN_DRIVER_RANGE_M and step_rad * len(ranges) > 0.95 * math.tau
        return (ranges == 0) | (ranges >= range_max) | (np.isnan(ranges) & uses_nan)

    def _find_masked_beams(self, bins: NDArray[np.int64], has_return: Mask, predicted: Floats) -> Mask:
        """Find bearings that have faced walls and never returned: they are filtered out, or blocked by the robot."""
        self._has_returned[bins[has_return]] = True
        self._miss_counts[bins[predicted < _ASSURED_RANGE_M]] += 1
        return ((self._miss_counts >= _MASKED_AFTER_SCAN_COUNT) & ~self._has_returned)[bins]


SensorModels = defaultdict[str, SensorModel]  # By `Scan.sensor`.


class _BeamLayout(NamedTuple):
    order: NDArray[np.intp]  # Sorts a scan's beams by angle. The other arrays are in that order.
    angles: Floats
    step_rad: float
    bearing_bins: NDArray[np.int64]
    is_adjacent: Mask


@lru_cache(maxsize=4)
def _compute_beam_layout(angle_bytes: bytes) -> _BeamLayout:
    """Cached, because a laser's angles are the same in every scan that was not deskewed."""
    angles = np.frombuffer(angle_bytes) % math.tau
    order = np.argsort(angles, kind="stable")
    angles = angles[order]
    bins = (angles * (_BEARING_BIN_COUNT / math.tau)).astype(np.int64)
    bins[bins == _BEARING_BIN_COUNT] = 0  # An angle may round up to a full turn.
    return _BeamLayout(order, angles, _compute_angle_step(angles), bins, _find_adjacent_beams(angles))


def _compute_angle_step(angles: Floats) -> float:
    """Return the mean angle between adjacent beams, without the largest, which may be outside the field of view."""
    if len(angles) < 2:
        return 0.0
    max_step_rad = max(angles[0] + math.tau - angles[-1], (angles[1:] - angles[:-1]).max())
    return float(math.tau - max_step_rad) / (len(angles) - 1)


def _find_runs(is_adjacent: Mask, mask: Mask) -> _Runs:
    """Return the runs of `mask`. A run may wrap around the end of the array."""
    runs = np.empty((len(mask), 2), np.int64)
    return runs[: _fill_runs(is_adjacent, mask, runs)]


@njit(cache=True)
def _fill_runs(is_adjacent: Mask, mask: Mask, runs: _Runs) -> int:
    """Write the runs to the start of `runs`, and return their count."""
    beam_count, run_count = len(mask), 0
    for start in range(beam_count):
        if mask[start] and not (mask[start - 1] and is_adjacent[start - 1]):
            length, index = 1, start + 1 - beam_count  # A negative index wraps without a division.
            while length < beam_count and mask[index] and is_adjacent[index - 1]:
                length, index = length + 1, index + 1
            runs[run_count, 0], runs[run_count, 1] = start, length
            run_count += 1
    if beam_count and not run_count and mask[0]:
        runs[0, 0], runs[0, 1], run_count = 0, beam_count, 1
    return run_count


def _find_adjacent_beams(angles: Floats) -> Mask:
    """Return whether each beam and the next are neighbors."""
    is_adjacent = np.zeros(len(angles), np.bool_)
    if len(angles) > 1:
        is_adjacent[:-1] = angles[1:] - angles[:-1] <= _MAX_FLANK_ANGLE_RAD
        is_adjacent[-1] = angles[0] - angles[-1] + math.tau <= _MAX_FLANK_ANGLE_RAD
    return is_adjacent


@jit_helper
def _get_flank_ranges(is_adjacent: Mask, ranges: Floats, start: int, length: int) -> tuple[float, float]:
    """Return the nearer and the farther range beside a run. One that is absent, or has no return, is inf."""
    if length == len(ranges):
        return np.inf, np.inf
    before = ranges[start - 1] if is_adjacent[start - 1] else np.inf
    after = ranges[(start + length) % len(ranges)] if is_adjacent[(start + length - 1) % len(is_adjacent)] else np.inf
    return min(before, after), max(before, after)


def _has_dropouts(is_adjacent: Mask, ranges: Floats, has_return: Mask, step_rad: float, range_max: float) -> bool:
    max_range_m = _IN_RANGE_FRACTION * range_max
    gaps, missed_walls = (
        _find_runs(is_adjacent, ~has_return),
        _find_runs(is_adjacent, ~has_return & (ranges < max_range_m)),
    )
    return (
        _count_narrow_gaps(gaps, is_adjacent, ranges, step_rad, max_range_m) >= _MIN_NARROW_GAP_COUNT
        or _count_wall_holes(missed_walls, ranges, has_return) >= _MIN_MISSED_WALL_COUNT
    )


@njit(cache=True)
def _count_narrow_gaps(gaps: _Runs, is_adjacent: Mask, ranges: Floats, step_rad: float, max_range_m: float) -> int:
    count = 0
    for gap in range(len(gaps)):
        start, length = gaps[gap, 0], gaps[gap, 1]
        near_m, far_m = _get_flank_ranges(is_adjacent, ranges, start, length)
        count += far_m < max_range_m and near_m * step_rad * length < _MAX_DROPOUT_WIDTH_M
    return count


@njit(cache=True)
def _count_wall_holes(missed_walls: _Runs, ranges: Floats, has_return: Mask) -> int:
    """Count the runs with the wall's own returns on both sides, which distinguish a hole from the trail of a person."""
    count = 0
    for run in range(len(missed_walls)):
        start = missed_walls[run, 0]
        after = (start + missed_walls[run, 1]) % len(ranges)
        depth_step_m = max(abs(ranges[start - 1] - ranges[start]), abs(ranges[after] - ranges[after - 1]))
        count += has_return[start - 1] and has_return[after] and depth_step_m < _MAX_HOLE_DEPTH_M
    return count


def _compute_free_lengths(
    is_adjacent: Mask, ranges: Floats, has_return: Mask, step_rad: float, range_max: float, is_reliable: bool
) -> tuple[Floats, Mask]:
    """Return each beam's length of free space, and whether it ends on an obstacle that has left.

    `ranges` holds the measured range of a beam with a return, and the range that the map predicts for any other.
    """
    is_open, lengths_m, obstacle_vanished = np.isinf(ranges), ranges.copy(), np.zeros(len(ranges), np.bool_)
    # A gap counts both as a whole and in the parts that mapped obstacles leave open.
    for mask in (~has_return, is_open):
        _limit_gap_lengths(
            _find_runs(is_adjacent, mask), is_adjacent, ranges, step_rad, range_max, is_reliable, lengths_m
        )
    missed_obstacles = _find_runs(is_adjacent, ~(has_return | is_open))
    _flag_vanished_obstacles(missed_obstacles, ranges, lengths_m, step_rad, is_reliable, obstacle_vanished)
    return lengths_m, obstacle_vanished


@njit(cache=True)
def _limit_gap_lengths(
    gaps: _Runs,
    is_adjacent: Mask,
    ranges: Floats,
    step_rad: float,
    range_max: float,
    is_reliable: bool,
    lengths_m: Floats,
) -> None:
    """Reduce `lengths_m` in each gap to the depth that its flanks support."""
    for gap in range(len(gaps)):
        start, length = gaps[gap, 0], gaps[gap, 1]
        near_m, far_m = _get_flank_ranges(is_adjacent, ranges, start, length)
        depth_m = min(_compute_gap_depth(near_m, far_m, step_rad * length, range_max, is_reliable), range_max)
        for index in range(start, start + length):
            lengths_m[index % len(ranges)] = min(lengths_m[index % len(ranges)], depth_m)


@njit(cache=True)
def _flag_vanished_obstacles(
    missed_obstacles: _Runs,
    ranges: Floats,
    lengths_m: Floats,
    step_rad: float,
    is_reliable: bool,
    obstacle_vanished: Mask,
) -> None:
    """Set `obstacle_vanished` for the beams that reach a mapped obstacle small enough to have left."""
    beam_count = len(ranges)
    for run in range(len(missed_obstacles)):
        start, length = missed_obstacles[run, 0], missed_obstacles[run, 1]
        lateral_m, nearest_m, farthest_m = 0.0, np.inf, 0.0
        for index in range(start, start + length):
            range_m = ranges[index % beam_count]
            lateral_m, nearest_m, farthest_m = (
                lateral_m + range_m * step_rad,
                min(nearest_m, range_m),
                max(farthest_m, range_m),
            )
        width_m = math.hypot(lateral_m, farthest_m - nearest_m)
        is_free_standing = math.isinf(ranges[start - 1]) and math.isinf(ranges[(start + length) % beam_count])
        if (is_reliable and width_m <= _MAX_DOOR_WIDTH_M) or (is_free_standing and width_m <= _MAX_PERSON_WIDTH_M):
            for index in range(start, start + length):
                obstacle_vanished[index % beam_count] = lengths_m[index % beam_count] == ranges[index % beam_count]


@jit_helper
def _compute_gap_depth(near_m: float, far_m: float, angle: float, range_max: float, is_reliable: bool) -> float:
    """Return the length of free space in a gap that spans `angle` radians, between flanks at `near_m` and `far_m`."""
    if is_reliable and not (far_m - near_m < _SURFACE_MARGIN_M and near_m * angle < _MIN_OPENING_WIDTH_M):
        return range_max
    # The space up to a line between the flanks is free whether the gap is an opening or a run of dropouts.
    depth_m = near_m * math.cos(min(angle, math.pi) / 2) - _SURFACE_MARGIN_M if math.isfinite(near_m) else 0.0
    if angle < _MIN_OPENING_ANGLE_RAD or near_m * angle < _MIN_OPENING_WIDTH_M:
        return depth_m
    if range_max <= _SHORT_RANGE_M:
        return range_max
    has_far_flank = min(_FAR_FLANK_FRACTION * range_max, _FAR_FLANK_RANGE_M) < far_m < np.inf
    is_open_space = has_far_flank or math.isinf(near_m) or angle > _MAX_MASK_ANGLE_RAD
    return max(depth_m, _SHORT_RANGE_M if is_open_space else _ASSURED_RANGE_M)


def _find_outliers(lengths_m: Floats, has_return: Mask, step_rad: float) -> Mask:
    """Find long readings that are over twice as long as any wide enough run of beams around them."""
    beam_count = len(lengths_m)
    is_outlier = np.zeros(beam_count, np.bool_)
    for min_range_m, support_angle in _OUTLIER_RULES:
        support_count = max(_MIN_OUTLIER_BEAM_COUNT, round(min(support_angle / max(step_rad, 1e-9), beam_count)))
        if beam_count > support_count:
            _flag_outliers(lengths_m, has_return, min_range_m, support_count, is_outlier)
    return is_outlier


@njit(cache=True)
def _flag_outliers(
    lengths_m: Floats, has_return: Mask, min_range_m: float, support_count: int, is_outlier: Mask
) -> None:
    beam_count = len(lengths_m)
    for index in range(beam_count):
        if not (has_return[index] and lengths_m[index] > min_range_m):
            continue
        run_length = 1
        for direction in (-1, 1):
            offset = direction
            while run_length < support_count and lengths_m[(index + offset) % beam_count] > lengths_m[index] / 2:
                run_length, offset = run_length + 1, offset + direction
        is_outlier[index] |= run_length < support_count
