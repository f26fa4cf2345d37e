import cv2
import numpy as np
import pytest

from whynot.errors import FileAccessError, FileFormatError
from whynot.sensors.masks import ImageMask


@pytest.mark.parametrize(
    ("name", "channel_count", "dtype"), [("a.png", 4, np.uint8), ("a.png", 1, np.uint16), ("a.jpg", 3, np.uint8)]
)
def test_apply_any_file_format_masks_dark_pixels(tmp_path, name, channel_count, dtype):
    mask = np.full((32, 64, channel_count), np.iinfo(dtype).max, dtype)
    mask[:, :32, :3] = 0
    cv2.imwrite(str(tmp_path / name), mask)
    masked_image = ImageMask(tmp_path / name).apply(np.ones((2, 4, 3), np.uint8))
    assert masked_image[..., 0].tolist() == [[0, 0, 1, 1]] * 2


def test_image_mask_missing_file_raises(tmp_path):
    with pytest.raises(FileAccessError, match=r"missing\.png"):
        ImageMask(tmp_path / "missing.png")


def test_image_mask_empty_file_raises(tmp_path):
    (tmp_path / "empty.png").touch()
    with pytest.raises(FileFormatError, match=r"empty\.png"):
        ImageMask(tmp_path / "empty.png")


def test_image_mask_all_black_raises(tmp_path):
    cv2.imwrite(str(tmp_path / "mask.png"), np.zeros((8, 16), np.uint8))
    with pytest.raises(FileFormatError, match="every pixel"):
        ImageMask(tmp_path / "mask.png")


def test_image_mask_with_alpha_raises(tmp_path):
    mask = np.full((8, 16, 4), 255, np.uint8)
    mask[4:, :, 3] = 0
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    with pytest.raises(FileFormatError, match="transparent"):
        ImageMask(tmp_path / "mask.png")
