"""Encodes and decodes map and camera images. Pixels are in OpenCV's order: top row first; gray, BGR or BGRA."""

from contextlib import suppress
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.errors import FileFormatError
from whynot.io.readers import read_bytes, wrap_read_errors

MAX_IMAGE_BYTES = 1_000_000_000
MAX_IMAGE_PIXELS = 200_000_000  # The maximum cell count of a map.

_PNG_END_CHUNK = b"\0\0\0\0IEND\xae\x42\x60\x82"
_DECODE_ERROR_MESSAGE = "the image is corrupt, or is not in PGM, PNG, BMP, JPEG or TIFF format"


def read_image(path: Path) -> NDArray[np.uint8]:
    with wrap_read_errors(path, "image"):
        return decode_image(read_bytes(path, MAX_IMAGE_BYTES))


def decode_image(content: bytes, flags: int = cv2.IMREAD_UNCHANGED) -> NDArray[np.uint8]:
    """Decode an image to 8 bits per channel. The header is checked first, since a small file can declare a huge size.

    Raises:
        FileFormatError: `content` is corrupt, has an unsupported format, or has over `MAX_IMAGE_PIXELS` pixels.
    """
    width, height = _read_image_size(content)
    if width * height > MAX_IMAGE_PIXELS:
        raise FileFormatError(f"image size ({width:,} by {height:,}) exceeds the limit of {MAX_IMAGE_PIXELS:,} pixels")
    pixels = None
    with suppress(cv2.error):
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if pixels is None or pixels.dtype.kind != "u":
        raise FileFormatError(_DECODE_ERROR_MESSAGE)
    return (pixels // 257 if pixels.dtype == np.uint16 else pixels).astype(np.uint8, copy=False)


def encode_png(pixels: NDArray) -> bytes:
    return cv2.imencode(".png", pixels)[1].tobytes()


def _read_image_size(content: bytes) -> tuple[int, int]:
    # Imported here, since most processes decode no image.
    from PIL import BmpImagePlugin, JpegImagePlugin, PngImagePlugin, PpmImagePlugin, TiffImagePlugin

    # Used directly, since PIL.Image.open applies its own pixel limit, which can only be changed process-wide.
    for file_class in (
        PngImagePlugin.PngImageFile,
        JpegImagePlugin.JpegImageFile,
        PpmImagePlugin.PpmImageFile,
        BmpImagePlugin.BmpImageFile,
        TiffImagePlugin.TiffImageFile,
    ):
        with suppress(SyntaxError, OSError, ValueError, IndexError), file_class(BytesIO(content)) as image:
            # libpng prints to stderr on a corrupt PNG, so detect that here. verify() does not check the end chunk.
            image.verify()
            if image.format != "PNG" or _PNG_END_CHUNK in content:
                return image.size
    raise FileFormatError(_DECODE_ERROR_MESSAGE)
