"""Detects out-of-distribution panoramas, which a model would misread and therefore ignores."""

from collections.abc import Iterable, Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.estimation.protocol import Panorama
from whynot.mapping.grid import Floats

_BAND_COUNT = 4  # Horizontal bands, from the ceiling to the floor.
_STATISTIC_COUNT = 13 * _BAND_COUNT
# The threshold is this quantile of the training panoramas' distances, times this margin.
_THRESHOLD_QUANTILE = 0.99
_THRESHOLD_MARGIN = 1.25
MIN_PANORAMA_COUNT = 2 * _STATISTIC_COUNT  # To estimate the covariance.
TENSOR_PREFIX = "familiarity."  # In model files.


class OodDetector:
    """A Gaussian over a normalized panorama's brightness, color and texture. Until fitted, it rejects every one."""

    def __init__(self) -> None:
        self._mean = np.zeros(_STATISTIC_COUNT, np.float32)
        self._whitening = np.eye(_STATISTIC_COUNT, dtype=np.float32)
        self._threshold = np.array(-1.0, np.float32)  # On the Mahalanobis distance.

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, NDArray]) -> "OodDetector":
        """Restore a detector from `tensors`, which must include those of `to_tensors`."""
        detector = cls()
        for name, array in detector.to_tensors().items():
            array[...] = tensors[name]
        return detector

    def to_tensors(self) -> dict[str, NDArray]:
        """Return the parameters, by their names in model files."""
        parameters = {"mean": self._mean, "whitening": self._whitening, "limit": self._threshold}
        return {f"{TENSOR_PREFIX}{name}": array for name, array in parameters.items()}

    def fit(self, panoramas: Iterable[Panorama]) -> None:
        """Fit the Gaussian and its threshold. With fewer than MIN_PANORAMA_COUNT `panoramas`, nothing changes."""
        statistics = np.array([_compute_statistics(panorama) for panorama in panoramas])
        if len(statistics) < MIN_PANORAMA_COUNT:
            return
        self._mean[...] = statistics.mean(0)
        cholesky_factor = np.linalg.cholesky(np.cov(statistics.T) + 1e-4 * np.eye(_STATISTIC_COUNT))
        self._whitening[...] = np.linalg.inv(cholesky_factor)
        distance = np.quantile(self._compute_mahalanobis_distance(statistics), _THRESHOLD_QUANTILE)
        # The divisor converts it to a leave-one-out distance, which matters when there are few panoramas.
        self._threshold[...] = _THRESHOLD_MARGIN * distance / np.sqrt(max(1 - distance**2 / len(statistics), 0.25))

    def is_in_distribution(self, panorama: Panorama) -> bool:
        return bool(self._compute_mahalanobis_distance(_compute_statistics(panorama)) <= self._threshold)

    def _compute_mahalanobis_distance(self, statistics: Floats) -> Floats:
        return np.linalg.norm((statistics - self._mean) @ self._whitening.T, axis=-1)


def _compute_statistics(panorama: Panorama) -> Floats:
    """Return the log of each measure's mean in each band, shape (_STATISTIC_COUNT,)."""
    downscaled = cv2.resize(panorama, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    luma, chroma_red, chroma_blue = cv2.split(cv2.cvtColor(downscaled, cv2.COLOR_RGB2YCrCb).astype(np.float32))
    gradient_x, gradient_y = (np.abs(cv2.Sobel(luma, -1, dx, 1 - dx, ksize=1)) for dx in (1, 0))
    min_gradient = np.minimum(gradient_x, gradient_y)
    saturation = np.sqrt((chroma_red - 128) ** 2 + (chroma_blue - 128) ** 2)
    chroma_edges = np.abs(cv2.Laplacian(chroma_red, -1)) + np.abs(cv2.Laplacian(chroma_blue, -1))
    full_resolution_planes = cv2.split(cv2.cvtColor(panorama, cv2.COLOR_RGB2YCrCb))[:2]
    luma_noise, chroma_noise = (cv2.absdiff(plane, cv2.blur(plane, (3, 3))) for plane in full_resolution_planes)
    measures = [luma, saturation, chroma_edges, luma_noise, gradient_x, gradient_y, min_gradient]
    # Clipped measures give the fraction of the image that has any texture, however strong its edges are.
    measures += [
        cv2.threshold(luma_noise, 2, 0, cv2.THRESH_TRUNC)[1],
        cv2.threshold(chroma_noise, 1, 0, cv2.THRESH_TRUNC)[1],
        np.minimum(gradient_x, 6),
        np.minimum(gradient_y, 6),
        np.minimum(min_gradient, 12),
        np.minimum(chroma_edges, 6),
    ]
    return np.log(np.concatenate([_compute_band_means(measure) for measure in measures]) + 0.1)


def _compute_band_means(measure: NDArray) -> NDArray:
    bands = measure.reshape(_BAND_COUNT, -1)
    if bands.dtype == np.uint8:  # numpy would convert each byte to a float, which is ten times slower.
        return np.array([cv2.sumElems(band)[0] for band in bands]) / bands.shape[1]
    return bands.sum(1) / bands.shape[1]
