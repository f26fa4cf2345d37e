"""Detects unstitched frames from 360-degree cameras, which have the same 2:1 aspect ratio as a panorama."""

import numpy as np
from numpy.typing import NDArray

from whynot.estimation.protocol import Panorama

_MAX_ASPECT_RATIO = 2.2
_MAX_BLACK_LEVEL = 40  # Limited-range video has black at 16, and lens flare adds to that.
_MIN_CONTRAST = 8
_MIN_LIT_FRACTION = 0.2  # Of each region, since the robot or a dark object may cover most of it.

# Each half of the frame is sampled on this grid, whose unit is the radius of the inscribed circle.
_SAMPLES_PER_SIDE = 32
_SAMPLE_POSITIONS = (np.arange(_SAMPLES_PER_SIDE) + 0.5) / _SAMPLES_PER_SIDE
_X, _Y = np.abs(np.meshgrid(2 * _SAMPLE_POSITIONS - 1, 2 * _SAMPLE_POSITIONS - 1))
_CORNERS = np.hypot(_X, _Y) > 1.15  # An Insta360's image circle is slightly larger than the frame.
# A rectangular mask that leaves this visible, and the sides too, also leaves some of the corners visible.
_TOP_AND_BOTTOM = (np.hypot(_X, _Y) < 0.95) & (_Y > 0.8)


def is_dual_fisheye(image: Panorama) -> bool:
    """Return True if `image` shows two lit circles side by side on black. Reads 2,048 pixels at any resolution."""
    height, width, _ = image.shape
    if width > _MAX_ASPECT_RATIO * height:
        return False
    rows = (_SAMPLE_POSITIONS * height).astype(np.intp)
    columns = (np.append(_SAMPLE_POSITIONS, 1 + _SAMPLE_POSITIONS) * width / 2).astype(np.intp)
    halves = np.stack(np.hsplit(image[np.ix_(rows, columns)].max(axis=2), 2))
    black_level = float(np.percentile(halves[:, _CORNERS], 95))
    if black_level > _MAX_BLACK_LEVEL:
        return False
    return _is_lit(halves, black_level) and _is_lit(halves.transpose(0, 2, 1), black_level)


def _is_lit(halves: NDArray[np.uint8], black_level: float) -> bool:
    """Return True if the top and bottom of each circle are brighter than the corners in the same rows.

    A panorama's black band covers whole rows, and so fails. Transposed, the same holds for a masked sector.
    """
    row_black_levels = np.maximum((halves * _CORNERS).max(axis=(0, 2)), black_level).astype(np.float64)
    is_lit = halves > 2 * row_black_levels[:, None] + _MIN_CONTRAST
    return bool(is_lit[:, _TOP_AND_BOTTOM].mean(axis=1).min() >= _MIN_LIT_FRACTION)
