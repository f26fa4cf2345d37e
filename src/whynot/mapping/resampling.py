"""Resamples a grid on the cells of another, without losing thin obstacles."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import UNKNOWN, GridMap


def resample_grid(grid: GridMap, reference: GridMap) -> GridMap:
    """Resample all of `grid` on cells that are aligned with those of `reference`."""
    corners = reference.world_to_grid(grid.corners)
    low, high = np.floor(corners.min(0) + 1e-3).astype(np.int64), np.ceil(corners.max(0) - 1e-3).astype(np.int64)
    output = reference.crop(low.tolist(), high.tolist())
    # OpenCV's coordinates are (column, row), from the center of a pixel.
    source_pixels, output_pixels = (
        cells[:3, ::-1].astype(np.float32) for cells in (grid.corner_cells, corners - low - 0.5)
    )
    matrix = cv2.getAffineTransform(source_pixels, output_pixels)
    source = grid.cells.astype(np.int16)
    cells = cv2.warpAffine(source, matrix, output.cells.shape[::-1], flags=cv2.INTER_NEAREST, borderValue=(UNKNOWN,))
    # Nearest-neighbor sampling may skip an occupied cell, so each is also projected forwards.
    source_cells = np.argwhere(source > 0)
    output_cells = output.world_to_cells(grid.cells_to_world(source_cells))
    np.maximum.at(cells, tuple(output_cells.T), source[tuple(source_cells.T)])
    return GridMap(cells.astype(np.int8), output.resolution, output.origin)


def resample_max(grid: GridMap, reference: GridMap) -> NDArray[np.uint8]:
    """Resample a non-negative `grid` on exactly the cells of `reference`, by max pooling. It is 0 outside `grid`."""
    pool_radius = math.ceil(reference.resolution / grid.resolution / 2) if reference.resolution > grid.resolution else 0
    return resample_nearest(grid, reference, pool_radius)


def resample_nearest(grid: GridMap, reference: GridMap, pool_radius: int = 0) -> NDArray[np.uint8]:
    """As `resample_max`, but pool over `pool_radius` cells of `grid`."""
    corners = grid.world_to_grid(reference.corners)
    low = np.maximum(np.floor(corners.min(0)).astype(np.int64) - pool_radius, 0)
    high = np.maximum(np.ceil(corners.max(0)).astype(np.int64) + pool_radius, 0)
    overlap: Any = grid.cells[low[0] : high[0], low[1] : high[1]].view(np.uint8)
    if not overlap.size:
        return np.zeros(reference.cells.shape, np.uint8)
    if pool_radius:
        kernel = np.ones((2 * pool_radius + 1, 2 * pool_radius + 1), np.uint8)
        overlap = cv2.dilate(np.pad(overlap, pool_radius), kernel)
    # OpenCV's coordinates are (column, row), from the center of a pixel.
    basis_points = reference.cells_to_world([(0, 0), (0, 1), (1, 0)])
    origin, next_column, next_row = (grid.world_to_grid(basis_points) - low + pool_radius - 0.5)[:, ::-1]
    matrix = np.column_stack([next_column - origin, next_row - origin, origin])
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(overlap, matrix, reference.cells.shape[::-1], flags=flags).view(np.uint8)
