"""The mapping pipelines of a simulated robot: exact, or noisy through a fake SLAM."""

import math
from dataclasses import replace

import numpy as np

from whynot.mapping.fused_map import FusedMap
from whynot.mapping.grid import OCCUPIED, GridMap, Pose
from whynot.mapping.laser_mapper import LaserMapper
from whynot.mapping.poses import compose_poses
from whynot.mapping.scan import Scan
from whynot.simulation.fake_slam import MAP_UPDATE_PERIOD_S, FakeSlam
from whynot.simulation.laser_drivers import apply_driver
from whynot.simulation.noise import NoisyOdometry, add_scan_noise
from whynot.simulation.types import LaserDriver


class ExactMapper:
    """Builds a map from noise-free ranges at ground-truth poses, aligned with `world_grid`."""

    def __init__(self, world_grid: GridMap, rng: np.random.Generator, driver: LaserDriver = "ideal") -> None:
        self._rng = rng
        self._driver = driver
        self._mapper = LaserMapper(world_grid.resolution, origin=world_grid.origin)

    @property
    def grid(self) -> GridMap:
        return self._mapper.grid

    def add_scan(self, scan: Scan, now_s: float) -> None:
        self._mapper.add(apply_driver(scan, self._driver, self._rng))

    def add_contact(self, scan: Scan) -> None:
        """Add a short-range scan of the obstacle that stopped the robot."""
        self._mapper.add(replace(scan, sensor="bumper"))


class NoisyMapper:
    """Builds a map from noisy scans and drifting odometry, and fuses it with SLAM's as the mapper node does.

    `is_shared` is passed to `FusedMap`.
    """

    def __init__(
        self,
        world_grid: GridMap,
        start: Pose,
        rng: np.random.Generator,
        *,
        is_shared: bool,
        driver: LaserDriver = "ideal",
    ) -> None:
        self._world_grid = world_grid
        self._rng = rng
        self._driver = driver
        self._odometry = NoisyOdometry(start, rng)
        self._slam = FakeSlam(world_grid, rng)
        self._last_map_update_s = -math.inf
        self._fused_map = FusedMap(world_grid.crop((-1, -1), (0, 0)), is_shared=is_shared)
        self._contact_points = np.empty((0, 2))

    @property
    def grid(self) -> GridMap:
        grid = self._fused_map.grid
        contact_cells = grid.world_to_cells(self._contact_points)
        grid.cells[tuple(contact_cells[grid.contains_cells(contact_cells)].T)] = OCCUPIED
        return grid

    def add_scan(self, scan: Scan, now_s: float) -> None:
        """Add a noise-free scan, taken at the ground-truth pose."""
        scan = apply_driver(add_scan_noise(scan, self._world_grid, self._rng), self._driver, self._rng)
        odometry_pose = self._odometry.update(scan.pose)
        self._slam.add_scan(scan, odometry_pose)
        self._fused_map.add(replace(scan, pose=compose_poses(self._slam.map_from_odom, odometry_pose)))
        if now_s - self._last_map_update_s >= MAP_UPDATE_PERIOD_S:
            self._fused_map.update_slam_map(self._slam.grid)
            self._last_map_update_s = now_s

    def add_contact(self, scan: Scan) -> None:
        """Keep the obstacle that stopped the robot occupied regardless of SLAM's map, as Nav2's costmap would."""
        self._contact_points = np.concatenate([self._contact_points, scan.hit_points])
