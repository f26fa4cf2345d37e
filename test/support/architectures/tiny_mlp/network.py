"""The network and its losses."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from whynot.estimation.losses import (
    LabelBatch,
    compute_gamma_deviance,
    compute_masked_cross_entropy,
    concatenate_to_tensor,
)
from whynot.estimation.network import Network
from whynot.estimation.sample import Connectivity


class TinyBatch(NamedTuple):
    inputs: Tensor
    unseen_distances_m: Tensor


class TinyOutput(NamedTuple):
    logit: Tensor
    log_exploration_cost: Tensor

    def to_estimates(self, batch):
        exploration_costs_m = self.log_exploration_cost.clamp(0, 7).expm1()
        return torch.stack([self.logit.sigmoid(), batch.unseen_distances_m, exploration_costs_m], dim=1)


class TinyNetwork(Network[TinyBatch, TinyOutput]):
    batch_type = TinyBatch

    def __init__(self, config):
        super().__init__(config, embedding_size=config.hidden_size)
        self.encoder = nn.Sequential(nn.Linear(4, config.hidden_size), nn.Tanh())
        self.head = nn.Linear(config.hidden_size, 2)
        self.connectivity_head = nn.Linear(config.hidden_size, 4)

    def encode(self, batch):
        return self.encoder(batch.inputs)

    def predict(self, embeddings):
        return TinyOutput(*self.head(embeddings).unbind(1))

    def compute_losses(self, batch, embeddings, output, samples):
        labels = LabelBatch.from_samples(samples, embeddings.device)
        targets = concatenate_to_tensor([sample.targets["connectivity"] for sample in samples], embeddings.device)
        losses = {
            "p_success": compute_masked_cross_entropy(output.logit, labels.is_success, labels.is_failure),
            "exploration_cost": compute_gamma_deviance(
                output.log_exploration_cost[labels.is_failure], labels.exploration_cost_m[labels.is_failure]
            ),
            "blocked": compute_masked_cross_entropy(
                self.connectivity_head(embeddings), targets == Connectivity.BLOCKED, targets == Connectivity.CONNECTED
            ),
        }
        return {name: loss.sum() / len(samples) for name, loss in losses.items()}
