"""The network's input and output tensors."""

from typing import NamedTuple

import torch
from torch import Tensor

from whynot.estimation.crop_transformer.features import SCALAR_FEATURE_NAMES

_MAX_LOG_COST = 7


class CropBatch(NamedTuple):
    """The `CropFeatures` of several decisions, concatenated over their subgoals."""

    crops: Tensor
    axes: Tensor
    scalars: Tensor
    positions: Tensor
    view_geometry: Tensor
    images: Tensor
    mask: Tensor  # Shape (decisions, max subgoals): False for padding.

    def get_scalar(self, name: str) -> Tensor:
        """Return the column of `scalars` that SCALAR_FEATURE_NAMES calls `name`."""
        return self.scalars[:, SCALAR_FEATURE_NAMES.index(name)]

    def pad(self, values: Tensor, fill_value: float = 0.0) -> Tensor:
        """Convert shape (subgoals, ...) to (decisions, max subgoals, ...)."""
        if len(self.mask) == 1:
            return values[None]
        padded = values.new_full((*self.mask.shape, *values.shape[1:]), fill_value)
        return padded.index_put((self.mask,), values)

    def unpad(self, values: Tensor) -> Tensor:
        """Convert shape (decisions, max subgoals, ...) to (subgoals, ...)."""
        return values[0] if len(self.mask) == 1 else values[self.mask]


class NetworkOutput(NamedTuple):
    """Tensors over subgoals. Costs are predicted as log(1 + meters), which keeps them positive."""

    logit: Tensor  # Of p_success.
    log_excess_cost: Tensor  # The success cost, minus unseen_distance.
    log_exploration_cost: Tensor
    log_excess_cost_to_go: Tensor  # Auxiliary: the true distance to the goal, minus least_success_cost.
    oracle_logit: Tensor  # Auxiliary: of being the oracle's choice among the decision's subgoals.

    def to_estimates(self, batch: CropBatch) -> Tensor:
        """Return p_success, success_cost and exploration_cost, shape (subgoals, 3)."""
        excess_cost_m = self.log_excess_cost.clamp(0, _MAX_LOG_COST).expm1()
        exploration_cost_m = self.log_exploration_cost.clamp(0, _MAX_LOG_COST).expm1()
        success_cost_m = batch.get_scalar("unseen_distance") + excess_cost_m
        return torch.stack([self.logit.sigmoid(), success_cost_m, exploration_cost_m], dim=1)
