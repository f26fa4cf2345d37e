"""Masks out the parts of a camera's image that show the robot or its operator."""

import math
from pathlib import Path

import cv2
import numpy as np

from whynot.errors import FileFormatError, InvalidInputError
from whynot.io import expand_user, read_bytes, wrap_read_errors
from whynot.io.images import MAX_IMAGE_BYTES, decode_image
from whynot.sensors.stitching import RgbImage

_MIN_UNMASKED_GRAY_LEVEL = 128
_ASPECT_RATIO_TOLERANCE = 0.03


class ImageMask:
    """A mask file of any size, with the camera's aspect ratio. Dark pixels are masked out."""

    def __init__(self, path: Path | str) -> None:
        self._path = expand_user(path)
        with wrap_read_errors(self._path, "camera mask"):
            content = read_bytes(self._path, MAX_IMAGE_BYTES)
            gray_levels = decode_image(content, cv2.IMREAD_GRAYSCALE)
            alpha = np.atleast_3d(decode_image(content))[..., 3:]
            # Transparency is ambiguous: the robot may have been erased, or painted on an empty layer.
            if not alpha.all():
                raise FileFormatError("the mask has transparent pixels; use black to mask out, and white elsewhere")
            self._is_masked = gray_levels < _MIN_UNMASKED_GRAY_LEVEL
            if self._is_masked.all():
                raise FileFormatError("every pixel is masked out; use white for the pixels to keep")
        self._resized_mask = self._is_masked[:0]  # Cached at the size of the latest image.

    def apply(self, image: RgbImage) -> RgbImage:
        """Black out every pixel that overlaps the mask at all, so that a downscaled image retains none of it."""
        height, width, _ = image.shape
        if self._resized_mask.shape != (height, width):
            mask_height, mask_width = self._is_masked.shape
            if not math.isclose(width / height, mask_width / mask_height, rel_tol=_ASPECT_RATIO_TOLERANCE):
                raise InvalidInputError(
                    f"the mask {self._path} is {mask_width} by {mask_height}, "
                    f"but must have the image's aspect ratio of {width / height:.2f}"
                )
            coverage = cv2.resize(self._is_masked.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)
            self._resized_mask = coverage > 0
        return np.where(self._resized_mask[..., None], np.uint8(0), image)
