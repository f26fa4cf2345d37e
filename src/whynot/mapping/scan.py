"""A laser scan, with the pose from which it was taken."""

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from whynot.errors import InvalidInputError
from whynot.mapping.grid import Floats, Mask, Pose, validate_array, validate_pose

MAX_BEAM_COUNT = 100_000
DEFAULT_RANGE_MAX_M = 30.0  # Below the large values that drivers send for no return (32.7, 50, 65.5, 81.9).


@dataclass(frozen=True, eq=False)
class Scan:
    """One sweep of a laser. `SensorModel` interprets the beams that have no return.

    Attributes:
        pose: The laser's pose in the map frame.
        angles: Each beam's angle in radians, counterclockwise from the laser's yaw.
        ranges: Each beam's range in metres, as the driver reports it.
        range_max: Upper bound of a valid range. If the driver leaves it at 0, it is `DEFAULT_RANGE_MAX_M`.
        range_min: Lower bound of a valid range.
        sensor: A name that distinguishes the lasers of one robot.
        height_m: Height of the scan plane. A laser does not clear what only lasers at other heights have hit.
    """

    pose: Pose
    angles: NDArray[np.floating]
    ranges: NDArray[np.floating]
    range_max: float
    range_min: float = 0.0
    sensor: str = ""
    height_m: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "pose", validate_pose(self.pose, "the laser's pose"))
        object.__setattr__(self, "angles", validate_array(self.angles, "angles", np.float64))
        with np.errstate(invalid="ignore"):  # Casting a signaling NaN would warn.
            object.__setattr__(self, "ranges", validate_array(self.ranges, "ranges", np.float64))
        if self.ranges.ndim != 1 or self.angles.shape != self.ranges.shape:
            raise InvalidInputError(
                f"angles and ranges must be 1-D and of equal length, got shapes {self.angles.shape}"
                f" and {self.ranges.shape}"
            )
        if len(self.ranges) > MAX_BEAM_COUNT:
            raise InvalidInputError(f"ranges must have at most {MAX_BEAM_COUNT:,} beams, got {len(self.ranges):,}")
        if not (is_finite := np.isfinite(self.angles)).all():
            raise InvalidInputError(f"angles must be finite, got {self.angles[~is_finite][0]}")
        if not isinstance(self.sensor, str):
            raise InvalidInputError(f"sensor must be a string, got {self.sensor!r:.80}")
        if not (isinstance(self.height_m, Real) and math.isfinite(self.height_m)):
            raise InvalidInputError(f"height_m must be a finite number, got {self.height_m!r:.80}")
        if self.range_max == 0:
            object.__setattr__(self, "range_max", DEFAULT_RANGE_MAX_M)
        if not 0 <= self.range_min < self.range_max:
            raise InvalidInputError(
                f"expected 0 <= range_min < range_max, got range_min={self.range_min} and range_max={self.range_max}"
            )

    @property
    def has_return(self) -> Mask:
        """Whether each beam has a valid range."""
        return (self.ranges > 0) & (self.ranges >= self.range_min) & (self.ranges < self.range_max)

    @property
    def hit_points(self) -> Floats:
        """The end points (n, 2) in the map frame of the beams that have a return."""
        has_return = self.has_return
        bearings = self.angles[has_return] + self.pose[2]
        return self.pose[:2] + self.ranges[has_return, None] * np.column_stack([np.cos(bearings), np.sin(bearings)])

    def limit_range(self, max_range_m: float) -> "Scan":
        """Return the scan without the finite readings from `max_range_m` up, which then clear no space."""
        is_dropped = np.isfinite(self.ranges) & (self.ranges >= max_range_m)
        ranges = np.where(is_dropped, -np.inf, self.ranges)
        return replace(self, ranges=ranges, range_max=min(self.range_max, max_range_m))

    def deskew(self, end_pose: Pose) -> "Scan":
        """Correct for motion during the sweep, and return the scan as if it had been taken from the middle pose.

        The first beam was measured from `pose`, the last from `end_pose`, and the others at even steps in between.
        """
        x, y, yaw = self.pose
        end_x, end_y, end_yaw = validate_pose(end_pose, "end_pose")
        rotation, translation = math.remainder(end_yaw - yaw, math.tau), complex(end_x - x, end_y - y)
        middle_yaw = yaw + rotation / 2
        fractions = np.linspace(-0.5, 0.5, len(self.ranges)) if len(self.ranges) > 1 else np.array([-0.5])
        angles, ranges, has_return = self.angles + fractions * rotation, self.ranges.copy(), self.has_return
        origins = fractions[has_return] * translation * np.exp(-1j * middle_yaw)
        points = origins + ranges[has_return] * np.exp(1j * angles[has_return])
        angles[has_return] = np.angle(points)
        # A valid range must stay valid, although it is now measured from another position.
        ranges[has_return] = np.clip(np.abs(points), max(self.range_min, 1e-3), np.nextafter(self.range_max, 0))
        return replace(self, pose=((x + end_x) / 2, (y + end_y) / 2, middle_yaw), angles=angles, ranges=ranges)
