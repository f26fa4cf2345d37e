"""Keepout regions as immutable values. They accompany each map, and every decision stores them."""

import base64
import math
import sys
import unicodedata
import zlib
from abc import abstractmethod
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Literal, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, PositiveInt, TypeAdapter, model_validator

from whynot.errors import InvalidInputError
from whynot.io import StrictModel
from whynot.mapping.grid import FREE, MAX_CELL_COUNT, OCCUPIED, Floats, GridMap, Mask, Point, Pose, compute_bounding_box
from whynot.mapping.resampling import resample_max

MAX_ZONE_COUNT = 200
MAX_VERTEX_COUNT = 2000
MAX_NAME_LENGTH = 80
_MAX_SHAPE_EXTENT_M = 10_000.0
_MAX_KEEPOUT_COUNT = MAX_ZONE_COUNT + 10  # The others are the boundary and the masks.
_MAX_TOTAL_MASK_CELL_COUNT = 2 * MAX_CELL_COUNT  # A keepout mask and a costmap.
_MAX_ENCODED_MASK_BYTES = 2_000_000  # Every decision stores a copy.

PointArray = Floats  # Shape (n, 2).


def _validate_extent(points: tuple[Point, ...]) -> tuple[Point, ...]:
    if points and (extent_m := np.ptp(points, axis=0).max()) > _MAX_SHAPE_EXTENT_M:
        raise InvalidInputError(f"points must lie within {_MAX_SHAPE_EXTENT_M:.0f} m of each other, got {extent_m:g} m")
    return points


def _validate_polygon(vertices: tuple[Point, ...]) -> tuple[Point, ...]:
    if vertices and (error_message := _find_polygon_error(vertices)):
        raise InvalidInputError(error_message)
    return vertices


@lru_cache(maxsize=256)  # The same polygons arrive with every message.
def _find_polygon_error(vertices: tuple[Point, ...]) -> str | None:
    offsets = np.subtract(vertices, vertices[0])
    if np.linalg.matrix_rank(offsets, tol=1e-6) < 2:
        return "polygon must have at least three vertices that are not collinear"
    normals = (np.roll(offsets, -1, axis=0) - offsets)[:, ::-1] * (-1, 1)
    signed_distances = (normals @ offsets.T - (normals * offsets).sum(1, keepdims=True)).round(6)  # [edge, vertex]
    straddles = signed_distances * np.roll(signed_distances, -1, axis=1) < 0
    if (straddles & straddles.T).any():  # A self-intersecting polygon would omit part of the intended area.
        return "polygon edges must not intersect; list the vertices in order around the perimeter"
    return None


_Points = Annotated[tuple[Point, ...], Field(max_length=MAX_VERTEX_COUNT), AfterValidator(_validate_extent)]
_Polygon = Annotated[_Points, AfterValidator(_validate_polygon)]


class _Region(StrictModel):
    @property
    @abstractmethod
    def location_text(self) -> str:
        """A phrase that cites the region in the robot's sentences, such as "outside the boundary"."""

    @property
    @abstractmethod
    def bounding_points(self) -> PointArray:
        """Points whose bounding box contains the region's edge."""

    @abstractmethod
    def rasterize(self, image: NDArray[np.uint8], reference: GridMap) -> None:
        """Set the region's cells to 1 in `image`, which has the layout of `reference`."""

    @abstractmethod
    def compute_distance(self, position: Point, max_distance_m: float) -> float:
        """Return the distance in metres to the region, or 0 inside it. Past `max_distance_m`, it may be too high."""


class KeepoutZone(_Region):
    """A never-go zone: the inside of `polygon`, or else the discs of `radius` metres around the points `places`."""

    source: Literal["never_go"] = "never_go"
    name: str = Field(min_length=1, max_length=MAX_NAME_LENGTH)
    polygon: _Polygon = ()
    places: _Points = ()
    radius: float = Field(0.0, ge=0, le=1000)

    @model_validator(mode="after")
    def _validate_name_and_shape(self) -> Self:
        if any(unicodedata.category(character) == "Cc" for character in self.name):
            raise InvalidInputError(f"name must be printable, got {self.name!r}")
        if (bool(self.places), bool(self.radius)) != (not self.polygon,) * 2:
            raise InvalidInputError("a zone must have either a polygon, or places and a radius above 0")
        return self

    @property
    def location_text(self) -> str:
        return f"inside the never-go zone '{self.name}'"

    @property
    def bounding_points(self) -> PointArray:
        points = np.array(self.polygon or self.places)
        (left, bottom), (right, top) = points.min(0) - self.radius, points.max(0) + self.radius
        return np.array([(left, bottom), (right, bottom), (right, top), (left, top)])

    def rasterize(self, image: NDArray[np.uint8], reference: GridMap) -> None:
        if self.polygon:
            cv2.fillPoly(image, [_world_to_pixels(self.polygon, reference)], (1,))
            return
        for center in _world_to_pixels(self.places, reference).tolist():
            cv2.circle(image, center, round(self.radius / reference.resolution), (1,), cv2.FILLED)

    def compute_distance(self, position: Point, max_distance_m: float) -> float:
        if self.polygon:
            return max(-_compute_signed_distance(self.polygon, position), 0.0)
        return max(min(math.dist(center, position) for center in self.places) - self.radius, 0.0)


class Boundary(_Region):
    """A geofence: everything outside `polygon`."""

    source: Literal["boundary"] = "boundary"
    polygon: _Polygon = Field(min_length=3)

    @property
    def location_text(self) -> str:
        return "outside the boundary"

    @property
    def bounding_points(self) -> PointArray:
        return np.array(self.polygon)

    def rasterize(self, image: NDArray[np.uint8], reference: GridMap) -> None:
        outside, contours = np.ones_like(image), [_world_to_pixels(self.polygon, reference)]
        cv2.fillPoly(outside, contours, (0,))
        cv2.polylines(outside, contours, True, (1,))
        image |= outside

    def compute_distance(self, position: Point, max_distance_m: float) -> float:
        return max(_compute_signed_distance(self.polygon, position), 0.0)


class KeepoutMask(_Region):
    """The lethal cells of a keepout mask or a costmap."""

    source: Literal["keepout", "costmap"]
    resolution: float
    origin: Pose
    shape: tuple[PositiveInt, PositiveInt]
    # One bit for each cell, encoded with zlib and base64. Interned, so that the decisions of a trip share one copy.
    cells: Annotated[str, AfterValidator(sys.intern)] = Field(repr=False)

    @classmethod
    def from_grid(cls, source: Literal["keepout", "costmap"], grid: GridMap) -> tuple["KeepoutMask", ...]:
        """Return one mask, or none if no cell is lethal. As in Nav2, only 100 is lethal, and lower values are costs."""
        low, high = compute_bounding_box(grid.cells == OCCUPIED)
        if low == high:
            return ()
        cropped = grid.crop(low, high)
        encoded = base64.b64encode(zlib.compress(np.packbits(cropped.cells == OCCUPIED).data)).decode()
        if len(encoded) > _MAX_ENCODED_MASK_BYTES:
            raise InvalidInputError(
                f"the {source} grid must compress to at most {_MAX_ENCODED_MASK_BYTES:,} bytes, got {len(encoded):,}"
            )
        height, width = cropped.cells.shape
        mask = cls(
            source=source, resolution=cropped.resolution, origin=cropped.origin, shape=(height, width), cells=encoded
        )
        return (mask,)

    @property
    def location_text(self) -> str:
        return "inside the keepout mask" if self.source == "keepout" else "inside an obstacle in Nav2's costmap"

    @property
    def bounding_points(self) -> PointArray:
        return _decode_mask(self).corners

    def rasterize(self, image: NDArray[np.uint8], reference: GridMap) -> None:
        image |= resample_max(_decode_mask(self), reference)

    def compute_distance(self, position: Point, max_distance_m: float) -> float:
        return _decode_mask(self).compute_clearance(position, max_distance_m, outside_value=FREE)


def _validate_masks(keepouts: tuple["Keepout", ...]) -> tuple["Keepout", ...]:
    """Check that the masks decode. A few bytes can encode millions of cells, so the cells are counted first."""
    masks = [keepout for keepout in keepouts if isinstance(keepout, KeepoutMask)]
    if (cell_count := sum(math.prod(mask.shape) for mask in masks)) > _MAX_TOTAL_MASK_CELL_COUNT:
        raise InvalidInputError(
            f"the masks must have at most {_MAX_TOTAL_MASK_CELL_COUNT:,} cells in total, got {cell_count:,}"
        )
    for mask in masks:
        _decode_mask(mask)
    return keepouts


Keepout = Annotated[KeepoutZone | Boundary | KeepoutMask, Field(discriminator="source")]
Keepouts = Annotated[tuple[Keepout, ...], Field(max_length=_MAX_KEEPOUT_COUNT), AfterValidator(_validate_masks)]
KEEPOUTS_ADAPTER: TypeAdapter[Keepouts] = TypeAdapter(Keepouts)


def find_keepout_at(keepouts: Iterable[Keepout], position: Point, margin_m: float = 0.0) -> Keepout | None:
    """Return the first keepout that contains `position`, or is within `margin_m` of it."""
    return next((keepout for keepout in keepouts if keepout.compute_distance(position, margin_m) <= margin_m), None)


def filter_static_keepouts(keepouts: Iterable[Keepout]) -> Keepouts:
    """Return the keepouts that a user set. A costmap's obstacles may move, and Nav2 avoids them by itself."""
    return tuple(keepout for keepout in keepouts if keepout.source != "costmap")


def rasterize_keepouts(keepouts: Iterable[Keepout], reference: GridMap) -> Mask:
    """Return whether each cell of `reference` is in a keepout."""
    image = np.zeros(reference.cells.shape, np.uint8)
    for keepout in keepouts:
        coordinates = reference.world_to_grid(keepout.bounding_points)
        if (coordinates.max(0) >= 0).all() and (coordinates.min(0) <= image.shape).all():
            keepout.rasterize(image, reference)
        elif isinstance(keepout, Boundary):
            image[:] = 1
    return image.view(np.bool_)


def _world_to_pixels(points: tuple[Point, ...], reference: GridMap) -> NDArray[np.int32]:
    return np.ascontiguousarray(reference.world_to_cells(points)[:, ::-1], np.int32)


def _compute_signed_distance(polygon: tuple[Point, ...], position: Point) -> float:
    """Return the distance in metres to the polygon's edge: positive inside, and negative outside."""
    return cv2.pointPolygonTest(np.subtract(polygon, position).astype(np.float32), (0, 0), True)


@lru_cache(maxsize=8)
def _decode_mask(mask: KeepoutMask) -> GridMap:
    """Return a grid whose cells are 1 where `mask` is lethal, and 0 elsewhere."""
    if (cell_count := math.prod(mask.shape)) > MAX_CELL_COUNT:
        raise InvalidInputError(f"a mask must have at most {MAX_CELL_COUNT:,} cells, got shape {mask.shape}")
    try:
        bits = zlib.decompressobj().decompress(base64.b64decode(mask.cells), cell_count // 8 + 1)
    except (ValueError, zlib.error) as error:
        raise InvalidInputError(f"cannot decode the mask's 'cells': {error}") from error
    if 8 * len(bits) < cell_count:
        raise InvalidInputError(f"the mask's 'cells' has {8 * len(bits):,} bits, too few for 'shape' {mask.shape}")
    cells = np.unpackbits(np.frombuffer(bits, np.uint8))[:cell_count].reshape(mask.shape)
    return GridMap(cells.view(np.int8), mask.resolution, mask.origin)
