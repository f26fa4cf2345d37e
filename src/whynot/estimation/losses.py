"""Loss functions and regression targets that any architecture can use."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from whynot.estimation.sample import Sample

MAX_SUCCESS_DETOUR_M = 20.0  # Beyond this, the robot would turn back and take a shorter path.
_MAX_REGRESSION_TARGET_M = 500
_MAX_EXPONENTIAL_LOG_RATIO = 4  # The deviance continues linearly above this, which bounds its gradient.


class LabelBatch(NamedTuple):
    """Tensors over a batch's subgoals. A subgoal without a label is neither a success nor a failure."""

    is_success: Tensor
    is_failure: Tensor
    success_cost_m: Tensor  # Valid where `is_success`.
    exploration_cost_m: Tensor  # Valid where `is_failure`.
    cost_to_go_m: Tensor  # NaN where unknown.

    @classmethod
    def from_samples(cls, samples: Sequence[Sample], device: torch.device | str) -> "LabelBatch":
        """Concatenate the labels, and limit the success costs to what a robot would really travel."""
        columns = zip(*(sample.labels for sample in samples), strict=True)
        success, cost_m, cost_to_go_m = (concatenate_to_tensor(column, device) for column in columns)
        return cls(
            is_success=success == 1,
            is_failure=success == 0,
            success_cost_m=torch.fmin(cost_m, cost_to_go_m + MAX_SUCCESS_DETOUR_M),
            exploration_cost_m=cost_m,
            cost_to_go_m=cost_to_go_m,
        )


def concatenate_to_tensor(arrays: Sequence[NDArray], device: torch.device | str) -> Tensor:
    return torch.from_numpy(np.concatenate(arrays)).to(device)


def compute_masked_cross_entropy(logits: Tensor, is_positive: Tensor, is_negative: Tensor) -> Tensor:
    """Return the elementwise binary cross-entropy, which is 0 where an element is neither positive nor negative."""
    return functional.softplus(torch.where(is_positive, -logits, logits)) * (is_positive | is_negative)


def compute_gamma_deviance(log_mean: Tensor, target_m: Tensor) -> Tensor:
    """Return the elementwise gamma deviance of `1 + target_m`.

    Its minimum is at the mean, which planning needs, yet it tolerates the long tail of path lengths.
    """
    log_ratio = (target_m.clamp(0, _MAX_REGRESSION_TARGET_M) + 1).log() - log_mean
    linear_factor = 1 + functional.relu(log_ratio - _MAX_EXPONENTIAL_LOG_RATIO)
    return log_ratio.clamp(max=_MAX_EXPONENTIAL_LOG_RATIO).exp() * linear_factor - log_ratio - 1
