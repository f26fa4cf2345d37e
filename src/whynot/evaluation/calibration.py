"""Calibration of p_success against ground-truth outcomes."""

from collections.abc import Iterable
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field

BIN_COUNT = 10

_Sum = Annotated[float, Field(ge=0, le=1e15)]
_BinSums = Annotated[tuple[_Sum, ...], Field(min_length=BIN_COUNT, max_length=BIN_COUNT)]


class Calibration(BaseModel):
    """Sufficient statistics of p_success predictions, in bins of equal width. The field names are stored keys."""

    counts: _BinSums
    estimated: _BinSums  # The sum of the predicted probabilities.
    succeeded: _BinSums  # The number of successes.
    squared_error: _Sum

    @classmethod
    def from_predictions(cls, p_success: ArrayLike, success: ArrayLike) -> Self:
        predictions, outcomes = np.asarray(p_success, np.float64), np.asarray(success, np.float64)
        bin_indices = np.minimum((predictions * BIN_COUNT).astype(np.int64), BIN_COUNT - 1)
        counts, estimated, succeeded = (
            np.bincount(bin_indices, weights, BIN_COUNT).round(4).tolist() for weights in (None, predictions, outcomes)
        )
        squared_error = ((predictions - outcomes) ** 2).sum()
        return cls(counts=counts, estimated=estimated, succeeded=succeeded, squared_error=squared_error)

    @classmethod
    def merge(cls, calibrations: Iterable["Calibration"]) -> Self:
        dumps = [calibration.model_dump() for calibration in calibrations]
        return cls(**{name: np.sum([dump[name] for dump in dumps], axis=0).tolist() for name in cls.model_fields})

    @property
    def sample_count(self) -> int:
        return round(sum(self.counts))

    @property
    def expected_calibration_error(self) -> float:
        """The absolute difference between mean prediction and success rate, averaged over bins by their counts."""
        return float(np.abs(np.subtract(self.estimated, self.succeeded)).sum() / self.sample_count)

    @property
    def brier_skill(self) -> float:
        """The Brier skill score: 1 if perfect, 0 for predicting the base rate, and NaN if all outcomes are equal."""
        base_rate = sum(self.succeeded) / self.sample_count
        if not 0 < base_rate < 1:
            return float("nan")
        return 1 - self.squared_error / self.sample_count / (base_rate * (1 - base_rate))
