"""Label-preserving augmentation. A subgoal recurs throughout a trip, and the network would otherwise memorize it."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.estimation.crop_transformer.features import CropFeatures
from whynot.estimation.crop_transformer.subgoal_images import IMAGE_HEIGHT_PX, NO_VIEW_GEOMETRY

_IMAGE_DROPOUT_PROBABILITY = 0.15  # Per decision, so that the map alone remains sufficient.
_SHIFT_STD_PX = 0.6
_LOG_SCALE_STD = 0.07
_ROTATION_STD_RAD = 0.04
_LOG_COLOR_GAIN_STD = 0.15
_MIRROR_PROBABILITY = 0.5
_SWAP_PROBABILITY = 0.8


def augment_features(features: CropFeatures, rng: np.random.Generator, *, allow_image_dropout: bool) -> CropFeatures:
    """Apply a small random affine warp to each crop and image, and a random gain to each image's color channels."""
    if allow_image_dropout and rng.random() < _IMAGE_DROPOUT_PROBABILITY:
        features = drop_images(features)
    images = _warp_randomly(features.images, rng)
    gains = rng.lognormal(0, _LOG_COLOR_GAIN_STD, (len(images), 1, 1, 3))
    return features._replace(
        crops=_warp_randomly(features.crops, rng), images=(images * gains).clip(0, 255).astype(np.uint8)
    )


def swap_upper_halves(batch: Sequence[CropFeatures], rng: np.random.Generator) -> list[CropFeatures]:
    """Mirror half of the images, and permute most upper halves, since the walls of a few trips are easily memorized."""
    images = np.concatenate([features.images for features in batch])
    is_mirrored = rng.random(len(images)) < _MIRROR_PROBABILITY
    is_swapped = rng.random(len(images)) < _SWAP_PROBABILITY
    images[is_mirrored] = images[is_mirrored, :, ::-1]
    images[is_swapped, : IMAGE_HEIGHT_PX // 2] = rng.permutation(images[is_swapped, : IMAGE_HEIGHT_PX // 2])
    parts = np.split(images, np.cumsum([len(features.images) for features in batch])[:-1])
    return [features._replace(images=part) for features, part in zip(batch, parts, strict=True)]


def drop_images(features: CropFeatures) -> CropFeatures:
    """Return the features that a robot without a camera would have."""
    return features._replace(
        view_geometry=np.full_like(features.view_geometry, NO_VIEW_GEOMETRY), images=features.images[:0]
    )


def _warp_randomly(images: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """Shift, scale and rotate each image of shape (..., height, width, 3) slightly about its center."""
    flat_images, size_px = images.reshape(-1, *images.shape[-3:]), np.array(images.shape[-2:-4:-1])
    count = len(flat_images)
    linear_parts = np.eye(2) * rng.lognormal(0, _LOG_SCALE_STD, (count, 1, 2))
    linear_parts += rng.normal(0, _ROTATION_STD_RAD, (count, 1, 1)) * np.array([[0, -1], [1, 0]])
    translations = (np.eye(2) - linear_parts) @ (size_px - 1) / 2 + rng.normal(0, _SHIFT_STD_PX, (count, 2))
    warped = np.empty_like(flat_images)
    # Nearest-neighbor sampling, since blurred crops would differ from those at inference.
    for image, matrix, output in zip(flat_images, np.dstack([linear_parts, translations]), warped, strict=True):
        cv2.warpAffine(image, matrix, size_px.tolist(), output, cv2.INTER_NEAREST, cv2.BORDER_REPLICATE)
    return warped.reshape(images.shape)
