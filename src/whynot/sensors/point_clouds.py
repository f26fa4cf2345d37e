"""Projects PointCloud2 messages to planar scans: in each direction, the nearest point in a band above the floor."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from whynot.errors import ConfigError, InvalidMessageError
from whynot.io import StrictModel
from whynot.mapping.grid import Floats
from whynot.mapping.scan import Scan
from whynot.mapping.sensor_model import MAX_RANGE_M
from whynot.sensors.messages import Message, time_from_ros
from whynot.sensors.transforms import Matrix, matrix_to_pose2d

MAX_POINT_COUNT = 5_000_000

_BEAM_COUNT = 720
_BEAM_ANGLES_RAD = (np.arange(_BEAM_COUNT) + 0.5) * math.tau / _BEAM_COUNT - math.pi
_DATATYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), 1))  # As in sensor_msgs/PointField.
_TIME_FIELDS = ("time", "t", "timestamp", "offset_time")  # Velodyne, Ouster, Livox and RoboSense.
_MAX_TIME_OFFSET_S = 0.5
_MIN_RANGE_M = 0.05  # Some drivers put invalid points at the origin.
_FLOOR_SLOPE = 0.02  # The band's lower edge rises with range, as the floor does under a pitch error of 1 degree.
# Beams that graze the robot's body leave isolated points around it. A real obstacle this near returns many points.
_MAX_SPECKLE_RANGE_M = 1.5
_SPECKLE_CELL_SIZE_M = 0.1
_MIN_POINTS_PER_CELL = 4
_OBSTACLE_DEPTH_M = 0.15
_FIELD_OF_VIEW_SLOPE_MARGIN = 0.02


class HeightBand(StrictModel):
    """The range of heights above the floor in which a point is an obstacle."""

    min_obstacle_height: float = Field(
        0.1, ge=-10, le=10, description="Minimum height above the floor, in meters, of a PointCloud2 obstacle point."
    )
    max_obstacle_height: float = Field(
        1.5, ge=-10, le=10, description="Maximum height above the floor, in meters, of a PointCloud2 obstacle point."
    )

    @model_validator(mode="after")
    def _validate_height_order(self) -> Self:
        if self.min_obstacle_height >= self.max_obstacle_height:
            raise ConfigError(
                f"min_obstacle_height ({self.min_obstacle_height:g}) must be below "
                f"max_obstacle_height ({self.max_obstacle_height:g})"
            )
        return self


class PointCloud(NamedTuple):
    points: Floats  # Shape (3, n), in the sensor's frame.
    time_offsets_s: Floats  # Relative to the stamp; zeros if the message has no per-point times.


def decode_point_cloud(message: Message) -> PointCloud:
    """Return the valid points of a PointCloud2, or raise InvalidMessageError."""
    height, width, point_step, row_step = message.height, message.width, message.point_step, message.row_step
    if height * width > MAX_POINT_COUNT:
        raise InvalidMessageError(f"a point cloud may have at most {MAX_POINT_COUNT:,} points, got {height * width:,}")
    row_step = max(row_step, width * point_step)  # Some drivers leave it at 0.
    if len(message.data) < height * row_step:
        raise InvalidMessageError(
            f"a point cloud with width={width}, height={height} and row_step={row_step} "
            f"needs {height * row_step} bytes of data, got {len(message.data)}"
        )
    fields = {field.name: field for field in message.fields}

    def read_field(name: str) -> NDArray:
        if name not in fields or fields[name].datatype not in _DATATYPES:
            raise InvalidMessageError(
                f"a point cloud needs a numeric field {name!r}, got the fields {list(fields)!r:.100}"
            )
        offset = fields[name].offset
        dtype = np.dtype((">" if message.is_bigendian else "<") + _DATATYPES[fields[name].datatype])
        if offset + dtype.itemsize > point_step:
            raise InvalidMessageError(f"the field {name!r} at offset {offset} exceeds point_step={point_step}")
        return np.ndarray((height, width), dtype, message.data, offset, (row_step, point_step)).ravel()

    if not height * width:
        return PointCloud(np.empty((3, 0)), np.empty(0))
    with np.errstate(invalid="ignore", over="ignore"):
        points = np.array([read_field(axis) for axis in "xyz"], np.float64)
        squared_ranges = np.einsum("ij,ij->j", points, points)
        is_valid = (squared_ranges > _MIN_RANGE_M**2) & (squared_ranges < MAX_RANGE_M**2)
        times = next((read_field(name)[is_valid] for name in _TIME_FIELDS if name in fields), None)
        offsets_s = None if times is None else _infer_time_offsets(times, time_from_ros(message.header.stamp))
    return PointCloud(points[:, is_valid], np.zeros(np.count_nonzero(is_valid)) if offsets_s is None else offsets_s)


def _infer_time_offsets(times: NDArray, stamp_s: float) -> Floats | None:
    """Convert per-point times to seconds from the stamp, or return None if no convention puts them all near it.

    Drivers use seconds or nanoseconds, either relative to the stamp or absolute.
    """
    for unit_s in (1.0, 1e-9) if times.dtype.kind == "f" else (1e-9,):
        for origin_s in 0.0, stamp_s:
            offsets_s = times.astype(np.float64) * unit_s - origin_s
            if (np.abs(offsets_s) <= _MAX_TIME_OFFSET_S).all():
                return offsets_s
    return None


class CloudProjector:
    """Projects one 3-D lidar's clouds, and retains the low obstacles that pass below its field of view."""

    def __init__(self, height_band: HeightBand) -> None:
        self._height_band = height_band
        self._obstacle_tops = np.empty((3, 0))  # In the map frame.

    def project_cloud(self, points: Floats, sensor_position: Floats, floor_in_map: Matrix) -> Scan:
        """Return a scan in the map frame, with 0.0 where no point is in the band and -inf where there is none at all.

        Args:
            points: Shape (3, n), in the floor frame, which is the robot's frame projected onto the floor.
            sensor_position: The lidar's position in the floor frame.
            floor_in_map: The floor frame in the map frame.
        """
        rotation, translation = floor_in_map[:3, :3], floor_in_map[:3, 3:]
        min_height_m, max_height_m = self._height_band.min_obstacle_height, self._height_band.max_obstacle_height
        beams, ranges, slopes = _convert_to_polar(points, sensor_position)
        # Beams that pass over a low obstacle would otherwise erase it just as the robot comes near.
        retained = rotation.T @ (self._obstacle_tops - translation)
        min_visible_slope = slopes.min(initial=np.inf) + _FIELD_OF_VIEW_SLOPE_MARGIN
        is_below_view = _convert_to_polar(retained, sensor_position)[2] < min_visible_slope
        retained = retained[:, is_below_view] if len(beams) else retained[:, :0]
        retained_beams, retained_ranges, _ = _convert_to_polar(retained, sensor_position)

        has_points = np.bincount(beams, minlength=_BEAM_COUNT) > 0
        is_in_band = (points[2] >= min_height_m + _FLOOR_SLOPE * ranges) & (points[2] <= max_height_m)
        is_near = is_in_band & (ranges < _MAX_SPECKLE_RANGE_M)
        is_in_band[is_near] = _count_points_in_cell(points[:, is_near]) >= _MIN_POINTS_PER_CELL
        points = np.concatenate([points[:, is_in_band], retained], axis=1)
        beams, ranges = np.append(beams[is_in_band], retained_beams), np.append(ranges[is_in_band], retained_ranges)
        min_ranges = np.full(_BEAM_COUNT, np.inf)
        np.minimum.at(min_ranges, beams, ranges)

        is_front = ranges <= min_ranges[beams] + _OBSTACLE_DEPTH_M
        top_heights = np.full(_BEAM_COUNT, -np.inf)
        np.maximum.at(top_heights, beams[is_front], points[2, is_front])
        top_indices = np.flatnonzero(is_front & (points[2] == top_heights[beams]))
        top_indices = top_indices[np.unique(beams[top_indices], return_index=True)[1]]
        self._obstacle_tops = rotation @ points[:, top_indices] + translation

        x, y, _ = (rotation @ sensor_position + translation[:, 0]).tolist()
        pose = x, y, matrix_to_pose2d(floor_in_map)[2]
        scan_ranges = np.where(np.isfinite(min_ranges), min_ranges, np.where(has_points, 0.0, -np.inf))
        return Scan(pose, _BEAM_ANGLES_RAD, scan_ranges, MAX_RANGE_M, height_m=max_height_m)


def _count_points_in_cell(points: Floats) -> NDArray[np.int64]:
    """Return, for each point, the number of points in its cell of the floor plane."""
    columns, rows = np.floor(points[:2] / _SPECKLE_CELL_SIZE_M)
    _, cell_indices, counts = np.unique(columns + 1j * rows, return_inverse=True, return_counts=True)
    return counts[cell_indices]


def _convert_to_polar(points: Floats, sensor_position: Floats) -> tuple[NDArray[np.int64], Floats, Floats]:
    """Return each point's beam index, horizontal range and slope, relative to the sensor."""
    x, y, z = points - sensor_position[:, None]
    ranges = np.maximum(np.sqrt(x * x + y * y), 1e-6)
    beams = ((np.arctan2(y, x) + math.pi) * (_BEAM_COUNT / math.tau)).astype(np.int64) % _BEAM_COUNT
    return beams, ranges, z / ranges
