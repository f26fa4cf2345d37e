"""The supervised losses, including the auxiliary tasks that only shape the embeddings."""

from collections.abc import Sequence

import torch
from torch import Tensor

from whynot.estimation.crop_transformer.batch import CropBatch, NetworkOutput
from whynot.estimation.crop_transformer.features import CONNECTIVITY_TARGET
from whynot.estimation.losses import (
    LabelBatch,
    compute_gamma_deviance,
    compute_masked_cross_entropy,
    concatenate_to_tensor,
)
from whynot.estimation.sample import Connectivity, Sample

_EXPLORATION_COST_WEIGHT = 0.25
_COST_TO_GO_WEIGHT = 0.3
_ORACLE_CHOICE_WEIGHT = 0.5
# These two are per query point.
_TRAVERSABLE_WEIGHT = 0.004
_CONNECTED_WEIGHT = 0.015
_FAILURE_PENALTY_M = 100  # Keeps a dead end from being the oracle's choice.
_MASKED_LOGIT = -1e4  # Finite, so that a decision without labels gives no NaN.


def compute_supervised_losses(output: NetworkOutput, batch: CropBatch, samples: Sequence[Sample]) -> dict[str, Tensor]:
    """Return each weighted term, summed over the subgoals that have its label and averaged over `samples`."""
    labels = LabelBatch.from_samples(samples, batch.scalars.device)
    is_success, is_failure, has_cost_to_go = labels.is_success, labels.is_failure, labels.cost_to_go_m.isfinite()
    excess_cost_m = labels.success_cost_m - batch.get_scalar("unseen_distance")
    excess_cost_to_go_m = labels.cost_to_go_m - batch.get_scalar("least_success_cost")
    oracle_loss = _compute_oracle_cross_entropy(output.oracle_logit, batch, labels)
    losses = {
        "p_success": compute_masked_cross_entropy(output.logit, is_success, is_failure),
        "success_cost": compute_gamma_deviance(output.log_excess_cost[is_success], excess_cost_m[is_success]),
        "exploration_cost": _EXPLORATION_COST_WEIGHT
        * compute_gamma_deviance(output.log_exploration_cost[is_failure], labels.exploration_cost_m[is_failure]),
        "cost_to_go": _COST_TO_GO_WEIGHT
        * compute_gamma_deviance(output.log_excess_cost_to_go[has_cost_to_go], excess_cost_to_go_m[has_cost_to_go]),
        "oracle_choice": _ORACLE_CHOICE_WEIGHT * oracle_loss,
    }
    return {name: loss.sum() / len(samples) for name, loss in losses.items()}


def compute_connectivity_loss(logits: Tensor, samples: Sequence[Sample]) -> Tensor:
    """Return the weighted cross-entropy at the connectivity query points, averaged over `samples`.

    Args:
        logits: Shape (subgoals, 2, points): that a point is traversable, and if so, that the subgoal leads there.
    """
    targets = concatenate_to_tensor([sample.targets[CONNECTIVITY_TARGET] for sample in samples], logits.device)
    is_connected, is_disconnected = targets == Connectivity.CONNECTED, targets == Connectivity.DISCONNECTED
    is_blocked = targets == Connectivity.BLOCKED
    traversable_loss = compute_masked_cross_entropy(logits[:, 0], is_connected | is_disconnected, is_blocked)
    connected_loss = compute_masked_cross_entropy(logits[:, 1], is_connected, is_disconnected)
    return (_TRAVERSABLE_WEIGHT * traversable_loss + _CONNECTED_WEIGHT * connected_loss).sum() / len(samples)


def _compute_oracle_cross_entropy(logits: Tensor, batch: CropBatch, labels: LabelBatch) -> Tensor:
    """Return the cross-entropy terms against a softmin of the true total costs, shape (decisions, max subgoals)."""
    has_label = labels.cost_to_go_m.isfinite()
    total_costs_m = batch.get_scalar("robot_distance") + labels.cost_to_go_m + _FAILURE_PENALTY_M * labels.is_failure
    padded_costs_m = batch.pad(torch.where(has_label, total_costs_m, torch.inf), torch.inf)
    target_probabilities = torch.softmax(-padded_costs_m, dim=1).nan_to_num()
    padded_logits = batch.pad(torch.where(has_label, logits, _MASKED_LOGIT), _MASKED_LOGIT)
    return -target_probabilities * torch.log_softmax(padded_logits, dim=1)
