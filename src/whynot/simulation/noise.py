"""Noise models of a low-cost laser and of wheel odometry."""

import math
from dataclasses import replace

import numpy as np

from whynot.mapping.grid import GridMap, Pose
from whynot.mapping.poses import compose_poses, invert_pose
from whynot.mapping.scan import Scan

NOISY_BEAM_COUNT = 360
_RANGE_STD_M = 0.01
_RANGE_STD_PER_M = 0.003
_DROPOUT_PROBABILITY = 0.03
_DROPOUT_RUN_COUNT = 2  # Runs of consecutive lost beams in each scan, as from dark surfaces.
_MAX_DROPOUT_RUN_FRACTION = 0.02

# Systematic odometry errors, sampled once per trip.
_DISTANCE_SCALE_STD = 0.02
_YAW_DRIFT_STD_RAD_PER_M = 0.01
_ROTATION_SCALE_STD = 0.02
_SLIP_STD = 0.01  # In meters and radians after 1 m; it grows with the square root of the distance.


def add_scan_noise(scan: Scan, world_grid: GridMap, rng: np.random.Generator) -> Scan:
    """Add Gaussian range noise and dropouts to a noise-free scan of `world_grid`."""
    beam_count = len(scan.ranges)
    range_stds_m = _RANGE_STD_M + _RANGE_STD_PER_M * np.minimum(scan.ranges, scan.range_max)
    # Move each return half a cell into the wall. At the cell's edge, any noise would thicken every wall by a cell.
    bearings = scan.angles + (scan.pose[2] - world_grid.origin[2])
    depths_m = world_grid.resolution / 2 / np.abs([np.cos(bearings), np.sin(bearings)]).max(0)
    ranges = scan.ranges + depths_m + rng.normal(0, range_stds_m)
    ranges[ranges >= scan.range_max] = np.inf
    ranges[rng.random(beam_count) < _DROPOUT_PROBABILITY] = np.nan
    for run_start in rng.integers(beam_count, size=_DROPOUT_RUN_COUNT):
        ranges[run_start : run_start + round(rng.uniform(0, _MAX_DROPOUT_RUN_FRACTION) * beam_count)] = np.nan
    return replace(scan, ranges=ranges)


class NoisyOdometry:
    """Dead reckoning with systematic calibration errors and random wheel slip."""

    def __init__(self, start: Pose, rng: np.random.Generator) -> None:
        self.pose = self._true_pose = start
        self._rng = rng
        errors = rng.normal(0, [_DISTANCE_SCALE_STD, _YAW_DRIFT_STD_RAD_PER_M, _ROTATION_SCALE_STD]).tolist()
        self._distance_scale_error, self._yaw_drift_rad_per_m, self._rotation_scale_error = errors

    def update(self, true_pose: Pose) -> Pose:
        """Integrate the motion since the previous call, and return the estimated pose."""
        dx, dy, rotation = compose_poses(invert_pose(self._true_pose), true_pose)
        distance_m = math.hypot(dx, dy)
        slip = self._rng.normal(0, _SLIP_STD * math.sqrt(distance_m), 3).tolist()
        scale = 1 + self._distance_scale_error
        rotation = rotation * (1 + self._rotation_scale_error) + self._yaw_drift_rad_per_m * distance_m
        self.pose = compose_poses(self.pose, (dx * scale + slip[0], dy * scale + slip[1], rotation + slip[2]))
        self._true_pose = true_pose
        return self.pose
