"""Kinematics of a circular differential-drive robot that stops on collision."""

import math

import numpy as np

from whynot.errors import ConfigError, InvalidInputError
from whynot.mapping.grid import OCCUPIED, Pose, format_point, validate_pose
from whynot.simulation.world import World

# Planners treat a cell as its inscribed circle (see `inflate_mask`). The cell's corners extend this far beyond it.
CORNER_OVERHANG_CELLS = math.sqrt(0.5) - 0.5


class DifferentialDrive:
    def __init__(
        self,
        world: World,
        pose: Pose,
        *,
        radius_m: float = 0.22,
        max_speed_m_s: float = 1.0,
        max_turn_rate_rad_s: float = 2.0,
    ) -> None:
        limits = {"radius_m": radius_m, "max_speed_m_s": max_speed_m_s, "max_turn_rate_rad_s": max_turn_rate_rad_s}
        for name, value in limits.items():
            if not 0 < value < math.inf:
                raise ConfigError(f"{name} must be positive and finite, got {value}")
        self.pose = validate_pose(pose, "the start")
        self.distance_traveled_m = 0.0
        self.collision_count = 0  # Continuous contact counts once.
        self.max_speed_m_s = max_speed_m_s
        self.max_turn_rate_rad_s = max_turn_rate_rad_s
        self._grid = world.grid
        self._collision_radius_m = max(radius_m - CORNER_OVERHANG_CELLS * self._grid.resolution, radius_m / 2)
        self._is_blocked = False

        world.require_free(self.pose, "the start")
        if self._is_in_collision(self.pose):
            raise InvalidInputError(
                f"the start {format_point(pose)} is too close to a wall for a robot of radius {radius_m} m"
            )

    def step(self, linear_m_s: float, angular_rad_s: float, duration_s: float) -> None:
        """Integrate a velocity command for `duration_s`, or until a collision.

        If either velocity exceeds its limit, both are scaled by the same factor, which preserves the curvature.
        """
        if not (math.isfinite(linear_m_s) and math.isfinite(angular_rad_s) and 0 <= duration_s < math.inf):
            raise InvalidInputError(
                "velocities must be finite and duration_s finite and non-negative,"
                f" got {linear_m_s} m/s and {angular_rad_s} rad/s for {duration_s} s"
            )
        limit_ratio = max(1.0, abs(linear_m_s) / self.max_speed_m_s, abs(angular_rad_s) / self.max_turn_rate_rad_s)
        length_m, rotation_rad = linear_m_s / limit_ratio * duration_s, angular_rad_s / limit_ratio * duration_s
        substep_count = max(1, math.ceil(abs(length_m) / (self._collision_radius_m / 10)))
        for _ in range(substep_count):
            next_pose = _integrate_arc(self.pose, length_m / substep_count, rotation_rad / substep_count)
            if length_m:
                was_blocked, self._is_blocked = self._is_blocked, self._is_in_collision(next_pose)
                if self._is_blocked:
                    self.collision_count += not was_blocked
                    return
            self.pose = next_pose
            self.distance_traveled_m += abs(length_m) / substep_count

    def _is_in_collision(self, pose: Pose) -> bool:
        clearance_m = self._grid.compute_clearance(pose, self._collision_radius_m, outside_value=OCCUPIED)
        return clearance_m < self._collision_radius_m - 1e-9 * self._grid.resolution


def _integrate_arc(pose: Pose, length_m: float, rotation_rad: float) -> Pose:
    x, y, yaw = pose
    chord_m, heading = length_m * float(np.sinc(rotation_rad / math.tau)), yaw + rotation_rad / 2
    next_yaw = math.remainder(yaw + rotation_rad, math.tau)
    return x + chord_m * math.cos(heading), y + chord_m * math.sin(heading), next_yaw
