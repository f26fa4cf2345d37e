"""Runs an ensemble with torch: the reference for its ONNX graph, and the fallback for a model file without one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import layer_norm, normalize

from whynot.estimation.network import Ensemble


class TorchRunner(nn.Module):
    """Implements `NetworkRunner` for an ensemble in eval mode. `forward` is the function that is exported to ONNX."""

    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__()
        self.ensemble = ensemble  # The attribute's name is `onnx_graph.WEIGHT_PREFIX`.
        self.embedding_size = ensemble.embedding_size

    def forward(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        batch = self.ensemble.make_batch(inputs)
        member_embeddings = self.ensemble.encode(batch)
        estimates = self.ensemble.predict(member_embeddings, batch).to_estimates(batch)
        # Standardized, so that the members have equal weight.
        standardized = [layer_norm(embeddings, embeddings.shape[1:]) for embeddings in member_embeddings]
        return estimates, normalize(torch.cat(standardized, 1))

    def run(self, inputs: Mapping[str, NDArray]) -> tuple[NDArray, NDArray]:
        with use_single_thread(), torch.inference_mode():
            estimates, embeddings = self({name: torch.from_numpy(array) for name, array in inputs.items()})
        return estimates.numpy(), embeddings.numpy()


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Limit torch to one thread. The network is too small to gain from more, and they stall on a busy computer."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)
