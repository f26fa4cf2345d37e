"""Encodes maps, panoramas and overlays as data URLs, and provides the pages' color palette."""

import base64
import io
import math
from collections.abc import Sequence
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from whynot.estimation.protocol import Panorama
from whynot.mapping.grid import OCCUPIED, GridMap
from whynot.mapping.planning_map import PlanningMap

_MAX_MAP_PIXELS = 2_000_000  # A larger map is downsampled.
_CELL_COLORS_RGBA = (0, 0, 0, 0), (255, 255, 255, 255), (44, 56, 72, 255)  # Unknown, free, wall.
_KEEPOUT_COLORS_RGBA = (0, 0, 0, 0), (213, 94, 0, 80)  # Allowed, forbidden.
_PNG_COMPRESS_LEVEL = 3  # The live page encodes its map while the robot drives.
_PANORAMA_QUALITY = 80


def encode_map_layer(planning_map: PlanningMap) -> dict[str, Any]:
    """Return the map's image, origin and resolution. Row 0 comes first, and unknown cells are transparent."""
    obstacle_mask = planning_map.obstacles
    free_mask = planning_map.free & ~obstacle_mask
    # Walls are thickened only into unknown space, where that hides nothing.
    wall_mask = cv2.dilate(obstacle_mask.view(np.uint8), np.ones((3, 3), np.uint8))
    return _encode_layer(np.where(free_mask, np.uint8(1), 2 * wall_mask), _CELL_COLORS_RGBA, planning_map.grid)


def encode_keepout_layer(mask: GridMap) -> dict[str, Any]:
    """Return a layer like `encode_map_layer`'s that tints the lethal cells of `mask`."""
    return _encode_layer((mask.cells == OCCUPIED).view(np.uint8), _KEEPOUT_COLORS_RGBA, mask)


def encode_panorama(panorama: Panorama, image_format: Literal["webp", "jpeg"] = "webp") -> str:
    """Return a data URL. WebP is smaller, and JPEG is faster to encode."""
    return _encode_data_url(Image.fromarray(panorama), image_format, quality=_PANORAMA_QUALITY)


def encode_overlay(rgba: NDArray[np.uint8]) -> str:
    return _encode_data_url(Image.fromarray(rgba), "webp", lossless=True)


def make_viridis_palette(color_count: int) -> list[str]:
    """Return CSS hex colors, from dark to light."""
    levels = np.linspace(0, 255, color_count).round().astype(np.uint8)
    return [f"#{bytes(bgr[::-1]).hex()}" for bgr in cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS).reshape(-1, 3)]


def _encode_layer(color_indices: NDArray, colors_rgba: Sequence[Sequence[int]], grid: GridMap) -> dict[str, Any]:
    factor = math.ceil(math.sqrt(color_indices.size / _MAX_MAP_PIXELS))
    # Max pooling keeps every wall, however thin.
    pooled_indices = cv2.dilate(color_indices, np.ones((factor, factor), np.uint8), anchor=(0, 0))[::factor, ::factor]
    image = Image.fromarray(pooled_indices)
    image.putpalette([channel for color in colors_rgba for channel in color], "RGBA")
    return {
        "image": _encode_data_url(image, "png", compress_level=_PNG_COMPRESS_LEVEL),
        "origin": grid.origin,
        "resolution": factor * grid.resolution,
    }


def _encode_data_url(image: Image.Image, image_format: str, **options: Any) -> str:
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"
