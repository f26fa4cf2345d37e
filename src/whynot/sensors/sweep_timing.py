"""Estimates when each beam of a LaserScan was measured.

The message specifies `stamp + index * time_increment`. RPLIDAR, LDS and LD19 drivers publish the beams in reverse
order with a positive increment, and several stamp the end of the sweep, so that following the specification doubles
the distortion. The timing is therefore estimated, by comparing scans while the robot turns.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import Floats, Pose
from whynot.mapping.scan import Scan
from whynot.numba_cache import njit

# Times are in sweep durations from the stamp. The laser's pose is looked up at these, and interpolated in between.
SAMPLE_TIMES = (-1.5, -0.75, 0.0, 1.0)
# The times of the first and the last beam: as specified, then reversed, simultaneous or in order at each offset.
_CANDIDATE_TIMINGS = np.array(
    [(0.0, 1.0)]
    + [(middle - half, middle + half) for half in (-0.5, 0.0, 0.5) for middle in np.linspace(0.5, -1.0, 7).tolist()]
)
_MIN_COMPARISON_PERIOD_S = 0.35
_MAX_COMPARISON_PERIOD_S = 2.0
_MIN_SWEEP_ROTATION_RAD = 0.015  # With less, every candidate gives the same points.
_QUERY_POINT_COUNT = 90
_REFERENCE_POINT_COUNT = 720
_MAX_RESIDUAL_M = 0.15
_MAX_COMPARED_RANGE_M = 8.0
_RESIDUAL_DECAY = 0.97
# Hysteresis: a candidate's residual must be below the selected one's by both this ratio and this margin.
_SWITCH_RATIO = 0.97
_SWITCH_MARGIN_M = 0.5
_TIE_RATIO = 1.01  # A constant rate of turn does not determine the offset, so the first tied candidate is selected.


class Sweep(NamedTuple):
    scan: Scan
    stamp_s: float
    poses: Floats  # Shape (len(SAMPLE_TIMES), 3): the laser's poses, with a continuous yaw.

    def get_pose(self, sweep_time: float) -> Pose:
        """Interpolate the laser's pose at `sweep_time`, in sweep durations from the stamp."""
        x, y, yaw = (float(np.interp(sweep_time, SAMPLE_TIMES, values)) for values in self.poses.T)
        return x, y, yaw


class SweepTimingEstimator:
    """Selects the beam times with which one laser's scans agree best with each other."""

    def __init__(self) -> None:
        self._selected_index = 0
        self._residuals = np.zeros(len(_CANDIDATE_TIMINGS))
        self._reference: Sweep | None = None

    @property
    def beam_times(self) -> tuple[float, float]:
        """The times of the first and the last beam, in sweep durations from the stamp."""
        first, last = _CANDIDATE_TIMINGS[self._selected_index].tolist()
        return first, last

    def update(self, sweep: Sweep) -> None:
        """Score the candidate timings by aligning `sweep` with an earlier one, if the robot is turning."""
        reference = self._reference
        elapsed_s = abs(sweep.stamp_s - reference.stamp_s) if reference else math.inf
        if elapsed_s < _MIN_COMPARISON_PERIOD_S:
            return
        self._reference = sweep
        if reference is None or elapsed_s > _MAX_COMPARISON_PERIOD_S:
            return
        rotation_rad = max(np.ptp(sweep.poses[:, 2]), np.ptp(reference.poses[:, 2])) / np.ptp(SAMPLE_TIMES)
        if rotation_rad < _MIN_SWEEP_ROTATION_RAD:
            return
        queries = _project_returns(sweep, _QUERY_POINT_COUNT)
        references = _project_returns(reference, _REFERENCE_POINT_COUNT)
        self._residuals = _RESIDUAL_DECAY * self._residuals + _sum_residuals(queries, references)
        min_residual, selected_residual = self._residuals.min(), self._residuals[self._selected_index]
        if min_residual < min(_SWITCH_RATIO * selected_residual, selected_residual - _SWITCH_MARGIN_M):
            self._selected_index = int(np.argmax(self._residuals <= _TIE_RATIO * min_residual))


def compile_sweep_timing() -> None:
    """Trigger JIT compilation, which would otherwise delay a scan in the robot's first turn."""
    _sum_residuals(*np.zeros((2, 1, 1), np.complex128))


def _project_returns(sweep: Sweep, max_point_count: int) -> NDArray[np.complex128]:
    """Return the hit points in the map frame under each candidate, with shape (candidates, points)."""
    scan = sweep.scan
    indices = np.flatnonzero(scan.has_return & (scan.ranges < _MAX_COMPARED_RANGE_M))
    indices = indices[:: max(math.ceil(len(indices) / max_point_count), 1)]
    first, last = _CANDIDATE_TIMINGS.T[..., None]
    times = first + (last - first) * indices / max(len(scan.ranges) - 1, 1)
    x, y, yaw = (np.interp(times, SAMPLE_TIMES, values) for values in sweep.poses.T)
    return x + 1j * y + scan.ranges[indices] * np.exp(1j * (yaw + scan.angles[indices]))


@njit(cache=True, fastmath=True)
def _sum_residuals(queries: NDArray[np.complex128], references: NDArray[np.complex128]) -> Floats:
    """For each candidate, sum the capped distances from its query points to the nearest of its reference points."""
    sums = np.zeros(len(queries))
    for candidate in range(len(queries)):
        xs, ys = references[candidate].real.copy(), references[candidate].imag.copy()
        for point in queries[candidate]:
            min_squared_distance = _MAX_RESIDUAL_M**2
            for index in range(len(xs)):
                min_squared_distance = min(
                    min_squared_distance, (xs[index] - point.real) ** 2 + (ys[index] - point.imag) ** 2
                )
            sums[candidate] += math.sqrt(min_squared_distance)
    return sums
