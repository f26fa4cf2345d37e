"""A noise-free planar laser."""

import math

import numpy as np

from whynot.mapping.grid import FREE, Mask, Pose
from whynot.mapping.ray_casting import cast_rays
from whynot.mapping.scan import Scan
from whynot.simulation.world import World

DEFAULT_BEAM_COUNT = 1024


class LaserSimulator:
    """Casts evenly spaced beams, centered on the robot's heading.

    Args:
        range_max: In meters, as in `Scan`. A beam that hits nothing closer has an infinite range.
        field_of_view: In radians.
        transparent_mask: The cells that beams pass through; by default, the free cells of `world`. It is not copied,
            so in-place changes affect later scans.
    """

    def __init__(
        self,
        world: World,
        *,
        range_max: float = 12.0,
        field_of_view: float = math.tau,
        beam_count: int = DEFAULT_BEAM_COUNT,
        transparent_mask: Mask | None = None,
    ) -> None:
        self.range_max = range_max
        # Offset by half a beam, so that none runs exactly along a cell boundary.
        self.angles = ((np.arange(beam_count) + 0.5) / beam_count - 0.5) * field_of_view
        self._grid = world.grid
        self._transparent_mask = world.grid.cells == FREE if transparent_mask is None else transparent_mask

    def simulate_scan(self, pose: Pose) -> Scan:
        grid = self._grid
        row, column = grid.point_to_grid(pose)
        max_length, yaw = self.range_max / grid.resolution, pose[2] - grid.origin[2]
        ranges_cells = cast_rays(self._transparent_mask, row, column, self.angles, max_length, yaw)
        ranges_m = ranges_cells * grid.resolution
        return Scan(pose, self.angles, np.where(ranges_m < self.range_max, ranges_m, np.inf), self.range_max)
