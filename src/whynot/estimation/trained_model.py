"""Converts between model files and torch networks, for training, exporting and gradients."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray

from whynot.errors import ConfigError, EstimatorError, MissingDependencyError
from whynot.estimation.corrections import Correction
from whynot.estimation.model_file import ModelMetadata, StoredModel, read_model_file, validate_shapes, write_model_file
from whynot.estimation.network import Ensemble
from whynot.estimation.onnx_graph import get_sidecar_path, read_sidecar, write_sidecar
from whynot.estimation.registry import load_architecture
from whynot.extras import require_modules
from whynot.io import validate_model, wrap_read_errors


@dataclass(frozen=True, eq=False)
class TrainedModel:
    network: Ensemble
    training: dict[str, Any]  # Provenance, such as the hyperparameters and the starting model's revision.
    revision: str  # A prefix of the file's SHA-256.
    corrections: tuple[Correction, ...] = ()
    graph: bytes | None = None  # From the file or its sidecar. It stays valid when only the weights change.


def save_model(
    path: Path,
    network: Ensemble,
    training: dict[str, Any],
    corrections: Sequence[Correction] = (),
    *,
    graph: bytes | None = None,
) -> None:
    """Write a model file. With several members, parameters are stored as float16, so that two take the space of one.

    Args:
        graph: The ONNX graph of a network with the same configs and oracle bias. By default, one is exported.
    """
    float16_names = dict(network.named_parameters()).keys() if len(network.members) > 1 else set()
    weights = {
        name: tensor.to("cpu", torch.float16 if name in float16_names else tensor.dtype).contiguous().numpy()
        for name, tensor in network.state_dict().items()
    }
    metadata = validate_model(
        ModelMetadata,
        {
            "architecture": network.architecture.name,
            "feature_set": network.architecture.feature_set,
            "feature_names": network.architecture.feature_names,
            "networks": [member.config.model_dump(mode="json", by_alias=True) for member in network.members],
            "merge_subgoals": network.merge_subgoals,
            "rivalry": network.oracle_logit_bias,
            "training": training,
            "corrections": corrections,
        },
    )
    write_model_file(path, StoredModel(metadata, weights, network.ood_detector, graph or try_export(network, path)))


def load_model(path: Path) -> TrainedModel:
    """Load a model file of any version, in eval mode. Raises FileError if it is unreadable or invalid."""
    model = read_model_file(path)
    with wrap_read_errors(path, "model"):
        network = build_ensemble(model)
    graph = model.graph or read_sidecar(path, model.revision)
    return TrainedModel(network, model.metadata.training, model.revision, tuple(model.metadata.corrections), graph)


def load_uncorrected_model(path: Path) -> TrainedModel:
    """Load a model in order to change its embeddings. Raises ConfigError if that would invalidate corrections."""
    model = load_model(path)
    if model.corrections:
        raise ConfigError(f"{path} holds interventions, which would be lost; use the model that it was saved from")
    return model


def build_ensemble(model: StoredModel) -> Ensemble:
    """Return the torch network of `model`, in eval mode. Raises FileFormatError if the weights do not match it."""
    # A few bytes of metadata could describe gigabytes of parameters. The meta device allocates none.
    with torch.device("meta"):
        expected = _build_untrained_ensemble(model)
    validate_shapes(model.weights, {name: tuple(tensor.shape) for name, tensor in expected.state_dict().items()})
    model.validate_embedding_size(expected.embedding_size)
    network = _build_untrained_ensemble(model)
    network.load_state_dict({name: torch.tensor(array) for name, array in model.weights.items()})
    return network.eval()


def draw_random_weights(model: StoredModel, seed: int) -> dict[str, NDArray]:
    """Return initial weights for the network of `model`, without advancing torch's global generator."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return {name: tensor.numpy() for name, tensor in _build_untrained_ensemble(model).state_dict().items()}


def export_sidecar(path: Path) -> Path | None:
    """Export a model file's graph to its sidecar, and return the sidecar's path, or None if the file holds a graph."""
    if read_model_file(path).graph:
        return None
    model = load_model(path)
    write_sidecar(path, model.revision, _export_graph(model.network))
    return get_sidecar_path(path)


def try_export(network: Ensemble, output_path: Path) -> bytes | None:
    """Return the graph of `network`. If exporting fails, warn and return None, so that the weights are still saved."""
    try:
        return _export_graph(network)
    except (EstimatorError, MissingDependencyError) as error:
        logging.getLogger("whynot").warning(
            "%s will need torch until `whynot export %s` succeeds: %s", output_path, output_path, error
        )
        return None


def _build_untrained_ensemble(model: StoredModel) -> Ensemble:
    architecture = load_architecture(model.metadata.architecture)
    configs = [validate_model(architecture.config_type, config) for config in model.metadata.networks]
    members, metadata = map(architecture.build_network, configs), model.metadata
    return Ensemble(architecture, members, model.ood_detector, metadata.rivalry, merge_subgoals=metadata.merge_subgoals)


def _export_graph(network: Ensemble) -> bytes:
    require_modules("exporting a model to ONNX", "onnxscript")
    from whynot.estimation.export import export_graph  # The exporter takes seconds to import.

    return export_graph(network)
