"""Helpers that the plots share: drawing a map as the background, and saving a figure."""

import io
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike, NDArray

from whynot.io import FileKind, write_output
from whynot.mapping.grid import GridMap, Pose

# From the Okabe-Ito palette, which is safe for color blindness.
BLUE = "#0072b2"
GREEN = "#009e73"
ORANGE = "#e69f00"
VERMILION = "#d55e00"

# For unknown, free and occupied cells.
_CELL_RGBA = np.array([(225, 228, 232, 255), (255, 255, 255, 255), (120, 128, 140, 255)], np.uint8)


def draw_map(
    axes: Axes, grid: GridMap, visible_points: ArrayLike, margin_m: float = 4.0, *, transparent_unknown: bool = False
) -> None:
    """Draw `grid`, and set the axis limits to the bounding box of `visible_points` (n, 2) plus `margin_m`."""
    image = _CELL_RGBA[np.digitize(grid.cells, (0, 50))]
    if transparent_unknown:
        image[grid.cells < 0, 3] = 0
    draw_grid_image(axes, image, grid.origin, grid.resolution)
    points = np.asarray(visible_points)
    (left, bottom), (right, top) = points.min(0) - margin_m, points.max(0) + margin_m
    axes.set(xlim=(left, right), ylim=(bottom, top), xlabel="m")


def draw_grid_image(axes: Axes, image: NDArray[np.uint8], origin: Pose, resolution_m: float, zorder: int = 0) -> None:
    """Draw `image` in world coordinates, with row 0 at `origin` as in a `GridMap`."""
    height_m, width_m = np.multiply(image.shape[:2], resolution_m)
    transform = Affine2D().rotate(origin[2]).translate(*origin[:2]) + axes.transData
    axes.imshow(image, origin="lower", extent=(0, width_m, 0, height_m), transform=transform, zorder=zorder)


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` atomically, in the format that the suffix of `path` names."""
    figure.savefig(buffer := io.BytesIO(), format=path.suffix[1:] or "png")
    write_output(path, buffer.getvalue(), FileKind.FIGURE)
