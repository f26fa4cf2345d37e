"""Loads and augments training batches. Each depends only on the seed and its step, so resuming is exact."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from torch.utils.data import DataLoader, Dataset

from whynot.data.dataset import SubgoalDataset
from whynot.errors import WhynotError
from whynot.estimation.sample import Sample
from whynot.training.config import TrainConfig
from whynot.training.distributed import ProcessGroup


class StepBatch(NamedTuple):
    torch_seed: int
    samples_by_member: list[list[Sample]]  # Augmented separately, so that an ensemble's members stay diverse.


class StepDataset(Dataset[StepBatch | WhynotError]):
    """Item n is this process's share of the batch for step n."""

    def __init__(
        self, dataset: SubgoalDataset, config: TrainConfig, member_configs: Sequence[BaseModel], group: ProcessGroup
    ) -> None:
        self._dataset, self._config, self._member_configs, self._rank = dataset, config, member_configs, group.rank
        self._sample_indices = _schedule_samples(len(dataset), config)[:, group.rank :: group.world_size]

    def __len__(self) -> int:
        return len(self._sample_indices)

    def __getitem__(self, step: int) -> StepBatch | WhynotError:
        rng = np.random.default_rng([self._config.seed, step, self._rank])
        torch_seed = int(rng.integers(1 << 62))
        try:
            samples = [self._dataset[index] for index in self._sample_indices[step]]
        except WhynotError as error:  # Returned, since a DataLoader would put a traceback into its message.
            return error
        return StepBatch(torch_seed, [self._augment(samples, config, rng) for config in self._member_configs])

    def iter_batches(self, first_step: int) -> Iterator[StepBatch]:
        """Yield the batches from `first_step` on, prefetched by any `loader_workers`."""
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=range(first_step, len(self)),
            num_workers=self._config.loader_workers,
            collate_fn=_return_unchanged,
        )
        for batch in loader:
            if isinstance(batch, WhynotError):
                raise batch
            yield batch

    def _augment(self, samples: list[Sample], member_config: BaseModel, rng: np.random.Generator) -> list[Sample]:
        augmented = self._dataset.architecture.augment_batch(
            [sample.features for sample in samples], member_config, rng, camera_only=self._config.camera_only
        )
        return [sample._replace(features=features) for sample, features in zip(samples, augmented, strict=True)]


def _schedule_samples(sample_count: int, config: TrainConfig) -> NDArray[np.int64]:
    """Return the sample indices of every step, shape (steps, batch size), reshuffled for each epoch."""
    rng = np.random.default_rng(config.seed)
    step_count = max(1, round(sample_count * config.epochs / config.batch))
    epoch_count = math.ceil(step_count * config.batch / sample_count)
    epochs = [shuffle_blocks(sample_count, config.block_size, rng) for _ in range(epoch_count)]
    return np.concatenate(epochs)[: step_count * config.batch].reshape(step_count, config.batch)


def shuffle_blocks(sample_count: int, block_size: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Return every sample index once, in randomly ordered blocks of `block_size` consecutive indices.

    Consecutive samples come from one trip, and share most subgoals. If they are spread over an epoch, the later ones
    reward the network for memorizing the earlier ones, and it becomes overconfident in other buildings.
    """
    block_ranks = np.argsort(rng.permutation(math.ceil(sample_count / block_size)))
    return np.argsort(block_ranks[np.arange(sample_count) // block_size], kind="stable")


def _return_unchanged[T](item: T) -> T:
    """Replace the DataLoader's conversion of arrays to tensors, since each architecture collates its own batches."""
    return item
