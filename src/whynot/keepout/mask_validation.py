"""Rejects a keepout mask with marks that have no effect, such as stairs painted in a light color."""

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.errors import InvalidInputError
from whynot.mapping.grid import FREE, OCCUPIED, UNKNOWN, GridMap, Mask, format_point

_MAX_NOISE_VALUE = 4  # Cell values up to this are off-white pixels.
_MIN_CHROMA = 48  # Difference between a pixel's color channels from which it is not gray.
_MIN_UNKNOWN_MARK_WIDTH_M = 0.3
_MAX_UNKNOWN_FRACTION = 0.5  # Of the mask's border, or of its area. With more, unknown is its background.
_MIN_PATCH_FREE_FRACTION = 0.5  # Of its outline.
_MIN_LINE_FREE_FRACTION = 0.8
_MIN_LINE_LENGTH_M = 1.0

_NEIGHBORS = np.ones((3, 3), np.uint8)
_EDGE_KERNEL = np.ones((5, 5), np.uint8)  # An anti-aliased edge is at most two cells wide.


def validate_keepout_mask(mask: GridMap, name: str, pixels: NDArray[np.uint8] | None = None) -> None:
    """Raise InvalidInputError if `mask` has a mark that is neither free nor forbidden.

    Args:
        mask: The mask's cells.
        name: What to call the mask in the error.
        pixels: The image that the cells were read from, top row first, if it is available. It shows colors
            that the thresholds have turned into free or unknown cells.
    """
    is_near_forbidden = _dilate(mask.cells == OCCUPIED, _EDGE_KERNEL)
    marks = (_find_graded_marks(mask) | _find_colored_pixels(pixels)) & ~is_near_forbidden | _find_unknown_marks(mask)
    if marks.any():
        row, column = np.unravel_index(marks.argmax(), marks.shape)
        value = mask.cells[row, column]
        cause = "a color that the thresholds make free" if value == FREE else f"cell value {value}"
        raise InvalidInputError(
            f"{name} has a mark at {format_point(mask.cell_to_world((row, column)))} that is neither free nor forbidden"
            f" ({cause}); paint it black to forbid it, or white to allow it"
        )


def _find_graded_marks(mask: GridMap) -> Mask:
    """Find the peaks and plateaus below 100. The soft edge of a forbidden area has none: it rises to 100."""
    values = np.maximum(mask.cells, FREE).view(np.uint8)
    return (values > _MAX_NOISE_VALUE) & (values < OCCUPIED) & (cv2.dilate(values, _NEIGHBORS) == values)


def _find_colored_pixels(pixels: NDArray[np.uint8] | None) -> Mask:
    if pixels is None or pixels.ndim == 2:
        return np.array(False)
    is_visible = pixels[..., 3] > 0 if pixels.shape[2] == 4 else True
    return np.asarray((np.ptp(pixels[..., :3], axis=2) >= _MIN_CHROMA) & is_visible)[::-1]


def _find_unknown_marks(mask: GridMap) -> Mask:
    """Find unknown patches and lines in free space, which is what a trinary mask makes of a mid-tone mark.

    A mask that is drawn on a copy of the map, or on a transparent image, has unknown cells that are not marks.
    """
    is_unknown, is_free = mask.cells == UNKNOWN, mask.cells == FREE
    border = np.concatenate([is_unknown[0], is_unknown[-1], is_unknown[:, 0], is_unknown[:, -1]])
    if not is_unknown.any() or max(border.mean(), is_unknown.mean()) > _MAX_UNKNOWN_FRACTION:
        return np.array(False)
    width = max(round(_MIN_UNKNOWN_MARK_WIDTH_M / mask.resolution), 1) | 1
    is_thick = cv2.erode(is_unknown.view(np.uint8), np.ones((width, width), np.uint8)).view(np.bool_)
    label_count, labels = cv2.connectedComponents(is_unknown.view(np.uint8))
    outline_counts, free_counts = (
        np.bincount(labels[is_unknown & _dilate(neighbors, _NEIGHBORS)], minlength=label_count)
        for neighbors in (~is_unknown, is_free & ~_dilate(mask.cells == OCCUPIED, _EDGE_KERNEL))
    )
    free_fractions = free_counts / np.maximum(outline_counts, 1)
    # The soft edge of a forbidden area is thin too, but only one of its sides is free.
    is_line = (free_fractions >= _MIN_LINE_FREE_FRACTION) & (outline_counts * mask.resolution >= _MIN_LINE_LENGTH_M)
    return is_line[labels] | is_thick & (free_fractions >= _MIN_PATCH_FREE_FRACTION)[labels]


def _dilate(cells: Mask, kernel: NDArray[np.uint8]) -> Mask:
    return cv2.dilate(cells.view(np.uint8), kernel).view(np.bool_)
