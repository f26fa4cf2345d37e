"""Simulates the robot's odometry and SLAM."""

from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from whynot.errors import ConfigError
from whynot.io import StrictModel
from whynot.mapping.grid import FREE, OCCUPIED, GridMap, Pose
from whynot.mapping.laser_mapper import LaserMapper
from whynot.mapping.scan import Scan
from whynot.simulation.fake_slam import FakeSlam
from whynot.simulation.noise import NoisyOdometry

_TIME_TOLERANCE_S = 1e-6
# The exact map imitates a SLAM that publishes occupancy probabilities, in percent, and not only 0 and 100.
_FREE_CELL_OCCUPANCY = 30
_OCCUPIED_CELL_OCCUPANCY = 70


class LocalizationParameters(StrictModel):
    noisy: bool = Field(
        False, description="Simulate a 360-beam laser with noise and dropouts, and odometry with drift."
    )
    slam_period: float | None = Field(
        None,
        gt=0,
        description="Seconds between the maps of a fake SLAM, which imitates slam_toolbox if `noisy`, and otherwise"
        " publishes exact occupancy probabilities. By default there is no SLAM.",
    )
    external_slam: bool = Field(
        False, description="Do not publish the transform from the map frame to odom, since a real SLAM does."
    )

    @model_validator(mode="after")
    def _validate_single_slam(self) -> Self:
        if self.slam_period and self.external_slam:
            raise ConfigError("set slam_period or external_slam, not both")
        return self


class FakeLocalizer:
    def __init__(
        self, parameters: LocalizationParameters, world_grid: GridMap, start_pose: Pose, rng: np.random.Generator
    ) -> None:
        self.odometry_pose = start_pose
        self._slam_period_s = parameters.slam_period
        self._last_map_time_s = -np.inf
        self._noisy_odometry = NoisyOdometry(start_pose, rng) if parameters.noisy else None
        self._slam: FakeSlam | LaserMapper | None = None
        if self._slam_period_s:
            self._slam = FakeSlam(world_grid, rng) if parameters.noisy else LaserMapper()

    @property
    def map_from_odom(self) -> Pose | None:
        """The odom frame's pose in the map frame, or None if no SLAM corrects it."""
        return self._slam.map_from_odom if isinstance(self._slam, FakeSlam) else None

    def update(self, scan: Scan, now_s: float) -> GridMap | None:
        """Process a scan that has the ground-truth pose, and return SLAM's map if one is due."""
        self.odometry_pose = self._noisy_odometry.update(scan.pose) if self._noisy_odometry else scan.pose
        if self._slam is None or self._slam_period_s is None:
            return None
        if isinstance(self._slam, FakeSlam):
            self._slam.add_scan(scan, self.odometry_pose)
        else:
            self._slam.add(scan, self.odometry_pose)
        if now_s - self._last_map_time_s < self._slam_period_s - _TIME_TOLERANCE_S:
            return None
        self._last_map_time_s = now_s
        grid = self._slam.grid
        if self._noisy_odometry:
            return grid
        conditions = [grid.cells == FREE, grid.cells == OCCUPIED]
        return replace(grid, cells=np.select(conditions, [_FREE_CELL_OCCUPANCY, _OCCUPIED_CELL_OCCUPANCY], grid.cells))
