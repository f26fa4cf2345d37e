"""Distillation: a loss on the difference between a network's estimates and a teacher model's."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy

from whynot.estimation.losses import concatenate_to_tensor
from whynot.estimation.network import Ensemble
from whynot.estimation.sample import Sample

# Of the squared errors of log(1 + meters), relative to the cross-entropy of p_success.
_SUCCESS_COST_WEIGHT = 2.0
_EXPLORATION_COST_WEIGHT = 0.125


def compute_distillation_loss(
    estimates: Tensor, teacher: Ensemble, batch: Any, samples: Sequence[Sample], labeled_weight: float
) -> Tensor:
    """Return the loss, summed over subgoals and averaged over `samples`.

    A subgoal without a label has the weight 1. A robot's own trips label mostly the branches that it chose, and
    training on those alone would shift the estimates of all the others.

    Args:
        estimates: Shape (subgoals, 3), for `batch`.
        labeled_weight: The weight of a subgoal that has a label.
    """
    success = concatenate_to_tensor([sample.labels.success for sample in samples], estimates.device)
    weights = torch.where(success.isfinite(), labeled_weight, 1.0)
    if not weights.any():
        return estimates.new_zeros(())
    with torch.no_grad():
        targets = teacher(batch).to_estimates(batch)
    p_success = targets[:, 0]
    success_errors, exploration_errors = (estimates[:, 1:].log1p() - targets[:, 1:].log1p()).square().T
    losses = (
        binary_cross_entropy(estimates[:, 0], p_success, reduction="none")
        + _SUCCESS_COST_WEIGHT * p_success * success_errors
        + _EXPLORATION_COST_WEIGHT * (1 - p_success) * exploration_errors
    )
    return weights @ losses / len(samples)
