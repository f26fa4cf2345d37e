"""Converts a picture of a floor plan, such as a fire-escape plan, to a map."""

import cmath
import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.errors import ConfigError
from whynot.mapping.grid import FREE, OCCUPIED, GridMap, Mask, Point, format_point, validate_point

_RESOLUTION_M = 0.05
_PIXEL_SIZE_RANGE_M = (0.001, 0.25)
_MAX_SIDE_M = 700.0
_MIN_REFERENCE_DISTANCE_PX = 20
_MAX_WALL_CHROMA = 60  # Of 255. Routes and symbols are colored, and walls are black or gray.
_MAX_SYMBOL_SIZE_M = 0.8
_MAX_EXIT_WIDTH_M = 2.5  # Gaps in the outer wall up to this width are closed, in order to find the outside.


class ReferencePoint(NamedTuple):
    pixel: Point  # From the picture's top left corner: x to the right, and y down.
    position: Point  # In the map frame.


class PlanFrame:
    """The similarity transform from a picture's pixels to the map frame.

    Raises:
        ConfigError: The reference points are too close together, or give an implausible scale.
    """

    def __init__(self, first: ReferencePoint, second: ReferencePoint) -> None:
        pixels = [complex(*validate_point(point.pixel, "a reference pixel")).conjugate() for point in (first, second)]
        positions = [complex(*validate_point(point.position, "a reference position")) for point in (first, second)]
        if (distance_px := abs(pixels[1] - pixels[0])) < _MIN_REFERENCE_DISTANCE_PX:
            raise ConfigError(
                f"the reference points are {distance_px:.0f} px apart, expected at least {_MIN_REFERENCE_DISTANCE_PX}"
            )
        self._factor = (positions[1] - positions[0]) / (pixels[1] - pixels[0])
        self._offset = positions[0] - self._factor * pixels[0]
        self.pixel_size_m, self.yaw = cmath.polar(self._factor)
        if not _PIXEL_SIZE_RANGE_M[0] <= self.pixel_size_m <= _PIXEL_SIZE_RANGE_M[1]:
            raise ConfigError(
                f"the reference points make a pixel {self.pixel_size_m:.2g} m wide, expected {_PIXEL_SIZE_RANGE_M[0]}"
                f" to {_PIXEL_SIZE_RANGE_M[1]} m; give each as its pixel, then its position in meters"
            )

    def pixel_to_world(self, pixel: Point) -> Point:
        position = self._offset + self._factor * complex(*pixel).conjugate()
        return position.real, position.imag


def validate_pixel(pixel: Point, image: NDArray[np.uint8], name: str) -> None:
    """Raise a ConfigError that calls `pixel` by `name`, unless it is inside `image`."""
    height, width = image.shape[:2]
    if not (0 <= pixel[0] <= width and 0 <= pixel[1] <= height):
        raise ConfigError(f"{name} {format_point(pixel)} is outside the picture of {width} by {height} pixels")


def convert_plan_image(image: NDArray[np.uint8], frame: PlanFrame, min_wall_thickness_m: float) -> GridMap:
    """Return a map in which the dark, uncolored strokes and the space around the building are occupied.

    Args:
        image: Gray, BGR or BGRA, top row first.
        min_wall_thickness_m: Thinner strokes, such as door swings and lettering, are dropped.

    Raises:
        ConfigError: The picture is too large at this scale, or shows no enclosed floor.
    """
    height, width = image.shape[:2]
    if (side_m := max(height, width) * frame.pixel_size_m) > _MAX_SIDE_M:
        raise ConfigError(
            f"the reference points make the picture {side_m:,.0f} m wide, expected at most {_MAX_SIDE_M:g} m"
        )
    ink = _find_ink(image)
    stroke_px = max(1, round(min_wall_thickness_m / frame.pixel_size_m))
    walls = cv2.morphologyEx(ink, cv2.MORPH_OPEN, np.ones((stroke_px, stroke_px), np.uint8))
    scale = frame.pixel_size_m / _RESOLUTION_M
    size = math.ceil(width * scale), math.ceil(height * scale)
    ink_mask, wall_mask = (cv2.resize(mask, size, interpolation=cv2.INTER_AREA) > 63 for mask in (ink, walls))
    wall_mask = _drop_symbols(wall_mask)
    is_occupied = wall_mask | _find_outside(ink_mask)
    if is_occupied.all() or not wall_mask.any():
        raise ConfigError(
            f"the picture shows no floor enclosed by dark walls at least {min_wall_thickness_m:g} m thick;"
            " check the reference points, or lower --min-wall"
        )
    cells = np.where(is_occupied, np.int8(OCCUPIED), np.int8(FREE))[::-1]
    return GridMap(cells, _RESOLUTION_M, (*frame.pixel_to_world((0, height)), frame.yaw))


def _find_ink(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return 255 where a pixel is dark, uncolored and opaque."""
    channels = np.atleast_3d(image)
    brightness, chroma = channels[..., :3].max(2), np.ptp(channels[..., :3], axis=2)
    brightness[(chroma > _MAX_WALL_CHROMA) | (channels[..., 3:] < 128).any(2)] = 255
    return np.asarray(cv2.threshold(brightness, 0, 255, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1], np.uint8)


def _drop_symbols(wall_mask: Mask) -> Mask:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(wall_mask.view(np.uint8))
    is_large = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(1) * _RESOLUTION_M > _MAX_SYMBOL_SIZE_M
    return wall_mask & is_large[np.asarray(labels, np.int32)]


def _find_outside(ink_mask: Mask) -> Mask:
    """Return the cells that a square wider than any exit can reach from the picture's border."""
    side_cells = 2 * round(_MAX_EXIT_WIDTH_M / _RESOLUTION_M / 2) + 1
    kernel = np.ones((side_cells, side_cells), np.uint8)
    regions = cv2.dilate(np.pad(ink_mask, side_cells).view(np.uint8), kernel)
    cv2.floodFill(regions, None, (0, 0), (2,))
    is_outside = cv2.dilate((regions == 2).view(np.uint8), kernel).view(np.bool_)
    return is_outside[side_cells:-side_cells, side_cells:-side_cells]
