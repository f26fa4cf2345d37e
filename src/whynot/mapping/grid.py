"""The occupancy grid, and the coordinate conventions that every package shares.

A point is (x, y) in metres in the map frame, a pose adds a yaw in radians, and a cell is (row, column).
Row 0 and column 0 lie at the grid's origin; columns run along its x axis and rows along its y axis.
A box of cells runs from `low` up to, but not including, `high`.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated, Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from whynot.errors import InvalidInputError

UNKNOWN = -1
FREE = 0
OCCUPIED = 100

MAX_CELL_COUNT = 200_000_000  # A 700 m square at 0.05 m.
MIN_RESOLUTION_M = 0.005  # The cost of inflation grows with the fourth power of 1 / resolution.
MAX_RESOLUTION_M = 10.0
MAX_COORDINATE_M = 1e7  # Large enough for UTM coordinates.

Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE_M, le=MAX_COORDINATE_M)]  # Enforced in every file that is read.
Point = tuple[Coordinate, Coordinate]
Pose = tuple[Coordinate, Coordinate, Coordinate]
Cell = tuple[int, int]
Cells = NDArray[np.int64]  # Shape (n, 2).
Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class GridMap:
    """An occupancy grid, as in nav_msgs/OccupancyGrid.

    Attributes:
        cells: Indexed by [row, column]. -1 is unknown, and 0 to 100 runs from free to occupied.
        resolution: Side of a cell in metres.
        origin: Pose of the outer corner of cell (0, 0) in the map frame.
    """

    cells: NDArray[np.int8]
    resolution: float
    origin: Pose = (0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        cells = validate_array(self.cells, "cells")
        if cells.ndim != 2 or cells.dtype.kind not in "iuf":
            raise InvalidInputError(f"cells must be a 2-D array of numbers, got {cells.dtype} of shape {cells.shape}")
        if not 0 < cells.size <= MAX_CELL_COUNT:
            raise InvalidInputError(f"cells must have 1 to {MAX_CELL_COUNT:,} elements, got {cells.size:,}")
        if not (cells.min() >= UNKNOWN and cells.max() <= OCCUPIED):
            raise InvalidInputError(f"cells must be between -1 and 100, got values from {cells.min()} to {cells.max()}")
        if cells.dtype.kind == "f" and (cells % 1).any():
            raise InvalidInputError("cells must be integers (-1 for unknown, or 0 to 100), got fractional values")
        (resolution,) = _validate_coordinates([self.resolution], "resolution", ("metres",))
        if not MIN_RESOLUTION_M <= resolution <= MAX_RESOLUTION_M:
            raise InvalidInputError(
                f"resolution must be between {MIN_RESOLUTION_M} and {MAX_RESOLUTION_M:g} m, got {resolution}"
            )
        object.__setattr__(self, "cells", np.ascontiguousarray(cells, np.int8))
        object.__setattr__(self, "resolution", resolution)
        object.__setattr__(self, "origin", validate_pose(self.origin, "origin"))

    def world_to_grid(self, points: ArrayLike) -> Floats:
        """Return the fractional (row, column) of `points` (..., 2). A cell's center is at its index plus 0.5."""
        offsets = np.asarray(points, np.float64)[..., :2] - self._origin_position
        return offsets @ self._axes.T / self.resolution

    def point_to_grid(self, point: ArrayLike) -> tuple[float, float]:
        """Return `world_to_grid` of one point, without the overhead of array operations."""
        x, y, *_ = np.asarray(point, np.float64).tolist()
        dx, dy, cos, sin = x - self.origin[0], y - self.origin[1], math.cos(self.origin[2]), math.sin(self.origin[2])
        return (dy * cos - dx * sin) / self.resolution, (dx * cos + dy * sin) / self.resolution

    def world_to_cell(self, point: ArrayLike) -> Cell:
        """Return the cell that contains `point`. It may lie outside the grid."""
        row, column = self.point_to_grid(point)
        return math.floor(row), math.floor(column)

    def world_to_cells(self, points: ArrayLike) -> Cells:
        """Return the cells that contain `points` (..., 2). They may lie outside the grid."""
        return np.floor(self.world_to_grid(points)).astype(np.int64)

    def cells_to_world(self, cells: ArrayLike) -> Floats:
        """Return the centers of `cells` (..., 2), which may be fractional."""
        return (np.asarray(cells) + 0.5) * self.resolution @ self._axes + self._origin_position

    def cell_to_world(self, cell: ArrayLike) -> Point:
        """Return the center of `cell`, which may be fractional."""
        x, y = self.cells_to_world(cell).tolist()
        return x, y

    def contains_cell(self, cell: Cell) -> bool:
        return 0 <= cell[0] < self.cells.shape[0] and 0 <= cell[1] < self.cells.shape[1]

    def contains_cells(self, cells: Cells) -> Mask:
        return np.asarray(((cells >= 0) & (cells < self.cells.shape)).all(-1))

    def crop(self, low: Cell, high: Cell) -> "GridMap":
        """Copy a box of cells, padded with unknown cells where it extends past the grid."""
        row_count, column_count = high[0] - low[0], high[1] - low[1]
        if row_count * column_count > MAX_CELL_COUNT:
            raise InvalidInputError(
                f"a map must have at most {MAX_CELL_COUNT:,} cells, got {row_count:,} by {column_count:,}"
            )
        origin = (*self.cell_to_world(np.subtract(low, 0.5)), self.origin[2])
        return GridMap(crop_padded(self.cells, low, high, UNKNOWN), self.resolution, origin)

    def align_to(self, reference: "GridMap") -> "GridMap":
        """Crop or pad a copy to the extent of `reference`, to within half a cell. Resolution and yaw must match."""
        row, column = self.world_to_cell(reference.cell_to_world((0, 0)))
        return self.crop((row, column), (row + reference.cells.shape[0], column + reference.cells.shape[1]))

    def compute_clearance(self, position: ArrayLike, max_distance_m: float, *, outside_value: int) -> float:
        """Return the distance in metres from `position` to the edge of the nearest cell that is not free.

        Args:
            position: A point in the map frame.
            max_distance_m: Search radius. A greater clearance may be overestimated, or returned as inf.
            outside_value: Occupancy value of the cells outside the grid.
        """
        center, radius_cells = self.world_to_grid(position), max_distance_m / self.resolution + 1
        low, high = np.floor(center - radius_cells).astype(np.int64), np.ceil(center + radius_cells).astype(np.int64)
        blocking_cells = low + np.argwhere(crop_padded(self.cells, tuple(low), tuple(high), outside_value) != FREE)
        offsets = np.maximum(np.abs(blocking_cells + 0.5 - center) - 0.5, 0)
        return float(np.hypot(*offsets.T).min(initial=np.inf)) * self.resolution

    @property
    def corner_cells(self) -> Floats:
        """The grid's four corners, as the fractional cells that `cells_to_world` takes."""
        return np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * self.cells.shape - 0.5

    @property
    def corners(self) -> Floats:
        """The grid's four corners in the map frame."""
        return self.cells_to_world(self.corner_cells)

    @cached_property
    def _origin_position(self) -> Floats:
        return np.array(self.origin[:2])

    @cached_property
    def _axes(self) -> Floats:
        """Unit vectors in the map frame along increasing row and increasing column."""
        cos, sin = math.cos(self.origin[2]), math.sin(self.origin[2])
        return np.array([[-sin, cos], [cos, sin]])


def crop_padded(array: NDArray, low: Cell, high: Cell, fill_value: float) -> NDArray:
    """Copy a box of `array`, padded with `fill_value` where it extends past the array."""
    cropped = np.full((high[0] - low[0], high[1] - low[1]), fill_value, array.dtype)
    top, left = max(low[0], 0), max(low[1], 0)
    overlap = array[top : max(high[0], 0), left : max(high[1], 0)]
    cropped[top - low[0] :, left - low[1] :][: overlap.shape[0], : overlap.shape[1]] = overlap
    return cropped


def compute_bounding_box(mask: Mask) -> tuple[Cell, Cell]:
    """Return `low` and `high` of the box around the true cells. They are equal if there are none."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return (top, left), (top + height, left + width)


def inflate_mask(mask: Mask, radius_m: float, resolution_m: float) -> Mask:
    """Mark each cell whose center-to-center distance from a true cell, less half a cell, is under `radius_m`."""
    radius_cells = int(radius_m / resolution_m) + 1
    offsets = np.arange(-radius_cells, radius_cells + 1)
    kernel = (np.hypot(offsets[:, None], offsets) - 0.5) * resolution_m < radius_m
    return cv2.dilate(mask.view(np.uint8), kernel.view(np.uint8)).view(np.bool_)


@lru_cache(maxsize=8)
def get_disc_offsets(radius_cells: float) -> Cells:
    """Return the (row, column) offsets within `radius_cells`, nearest first."""
    max_offset = int(radius_cells + 1e-9)
    offsets = np.argwhere(np.ones((2 * max_offset + 1, 2 * max_offset + 1))) - max_offset
    distances = np.hypot(*offsets.T)
    order = np.argsort(distances, kind="stable")
    return offsets[order[distances[order] <= radius_cells + 1e-9]]


def format_point(point: Point | Pose) -> str:
    return f"({point[0]:.2f}, {point[1]:.2f})"


def validate_point(value: Any, name: str) -> Point:
    """Convert `value` to (x, y), or raise an InvalidInputError that calls it `name`."""
    x, y = _validate_coordinates(value, name, ("x", "y"))
    return x, y


def validate_pose(value: Any, name: str) -> Pose:
    """Convert `value` to (x, y, yaw), or raise an InvalidInputError that calls it `name`."""
    x, y, yaw = _validate_coordinates(value, name, ("x", "y", "yaw"))
    return x, y, yaw


def validate_array(value: Any, name: str, dtype: type | None = None) -> NDArray:
    """Convert `value` to an array, or raise an InvalidInputError that calls it `name`."""
    try:
        return np.asarray(value, dtype)
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"{name} must be an array of numbers, got {value!r:.80}") from error


def _validate_coordinates(value: Any, name: str, component_names: tuple[str, ...]) -> list[float]:
    try:
        coordinates = [float(component) for component in value]
    except (TypeError, ValueError, OverflowError):
        coordinates = []
    if isinstance(value, str) or len(coordinates) != len(component_names):
        raise InvalidInputError(f"{name} must be ({', '.join(component_names)}), got {value!r:.80}")
    if not all(abs(coordinate) <= MAX_COORDINATE_M for coordinate in coordinates):
        raise InvalidInputError(f"{name} must be finite and within {MAX_COORDINATE_M:.0e}, got {tuple(coordinates)}")
    return coordinates
