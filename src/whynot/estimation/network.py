"""The torch half of the model boundary: the base class of every architecture's network, and ensembles of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, cast, runtime_checkable

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from whynot.errors import ConfigError
from whynot.estimation.architecture import Architecture
from whynot.estimation.ood_detection import OodDetector
from whynot.estimation.sample import Sample


class Output(Protocol):
    """A NamedTuple of tensors over a batch's subgoals. An ensemble averages its members' outputs field by field."""

    def to_estimates(self, batch: Any) -> Tensor:
        """Return p_success, success_cost and exploration_cost, shape (subgoals, 3), differentiably."""
        ...


class Network[BatchT, OutputT: Output](nn.Module, ABC):
    """Maps a batch of decisions to one output for each subgoal. Subgoals are concatenated across decisions.

    `encode`, `predict` and `Output.to_estimates` are exported to ONNX for a batch of one decision. They must read a
    variable size as `tensor.shape[0]`, since `len(tensor)` exports as a constant, and must not branch on tensor values.

    Attributes:
        batch_type: A NamedTuple of tensors, whose fields are the keys that `Architecture.collate` returns.
    """

    batch_type: type[BatchT]

    def __init__(self, config: BaseModel, embedding_size: int) -> None:
        super().__init__()
        self.config = config
        self.embedding_size = embedding_size

    @abstractmethod
    def encode(self, batch: BatchT) -> Tensor:
        """Return the embeddings, shape (subgoals, embedding_size). Persistent interventions are matched by them."""

    @abstractmethod
    def predict(self, embeddings: Tensor) -> OutputT:
        """Apply the output head."""

    @abstractmethod
    def compute_losses(
        self, batch: BatchT, embeddings: Tensor, output: OutputT, samples: Sequence[Sample]
    ) -> dict[str, Tensor]:
        """Return the weighted supervised loss terms by name, each summed over subgoals and averaged over `samples`.

        One term must be the cross-entropy "p_success", which training by explaining also uses.
        """

    def get_camera_modules(self) -> list[nn.Module]:
        """Return the modules that `--camera-only` trains. They must not affect a subgoal that has no view."""
        return []


@runtime_checkable
class SupportsOracleBias(Protocol):
    """A network that predicts the oracle's choice, as `whynot combine --rivalry` requires."""

    def add_oracle_bias(self, output: Any, batch: Any, logit_bias: float) -> Any: ...


@runtime_checkable
class SupportsLogitScaling(Protocol):
    """A network whose log-odds of success can be rescaled in place, as `whynot calibrate` requires."""

    def scale_logits(self, scale: float, offset: float) -> None: ...


class Ensemble(nn.Module):
    """One or more networks of one architecture, whose outputs are averaged.

    Each member is overconfident in unseen buildings, but their errors differ.

    Attributes:
        merge_subgoals: Whether the members were trained on merged subgoals.

    Raises:
        ConfigError: `oracle_logit_bias` is not 0, and the architecture does not support it.
    """

    def __init__(
        self,
        architecture: Architecture,
        members: Iterable[Network],
        ood_detector: OodDetector | None = None,
        oracle_logit_bias: float = 0.0,
        *,
        merge_subgoals: bool = False,
    ) -> None:
        super().__init__()
        self.merge_subgoals = merge_subgoals
        self.architecture = architecture
        self.members = list(members)
        self.oracle_logit_bias = oracle_logit_bias
        if oracle_logit_bias and not isinstance(self.members[0], SupportsOracleBias):
            raise ConfigError(f"rivalry must be 0 for the architecture {architecture.name}, got {oracle_logit_bias}")
        self.ood_detector = ood_detector or OodDetector()
        # The member indices are the prefixes of the tensor names in model files.
        for index, member in enumerate(self.members):
            self.add_module(str(index), member)

    @property
    def embedding_size(self) -> int:
        """The length of a subgoal's embeddings, concatenated over the members."""
        return sum(member.embedding_size for member in self.members)

    def collate(self, features: Sequence[Any], device: torch.device | str = "cpu") -> Any:
        """Combine several decisions' features into a batch of tensors, which every member accepts."""
        arrays = self.architecture.collate(features)
        return self.make_batch({name: torch.from_numpy(array).to(device) for name, array in arrays.items()})

    def make_batch(self, tensors: Mapping[str, Tensor]) -> Any:
        return self.members[0].batch_type(**tensors)

    def forward(self, batch: Any) -> Any:
        return self.predict(self.encode(batch), batch)

    def encode(self, batch: Any) -> list[Tensor]:
        return [member.encode(batch) for member in self.members]

    def predict(self, member_embeddings: Sequence[Tensor], batch: Any) -> Any:
        """Return the members' mean `Output`, with the oracle bias applied."""
        outputs = [
            member.predict(embeddings) for member, embeddings in zip(self.members, member_embeddings, strict=True)
        ]
        mean_output = type(outputs[0])(*(torch.stack(values).mean(0) for values in zip(*outputs, strict=True)))
        if not self.oracle_logit_bias:
            return mean_output
        return cast(SupportsOracleBias, self.members[0]).add_oracle_bias(mean_output, batch, self.oracle_logit_bias)
