"""Reads and writes model files without torch: safetensors with the weights, an ONNX graph and JSON metadata.

A version 1 file has no graph, and adding one would change its revision, so its graph is in a sidecar file.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from whynot.errors import FileFormatError
from whynot.estimation.architecture import Architecture
from whynot.estimation.corrections import Correction
from whynot.estimation.ood_detection import TENSOR_PREFIX, OodDetector
from whynot.estimation.registry import VERSION_1_ARCHITECTURE, VERSION_1_FEATURE_SET, load_architecture
from whynot.io import FileKind, read_bytes, validate_model, wrap_read_errors, write_output

_METADATA_KEY = "whynot"
_GRAPH_TENSOR_NAME = "onnx_graph"
_MAX_FILE_BYTES = 500_000_000
_MAX_MEMBER_COUNT = 16

_NetworkConfigs = Annotated[list[dict[str, Any]], Field(min_length=1, max_length=_MAX_MEMBER_COUNT)]


class _CommonMetadata(BaseModel):
    version: Literal[1, 2] = 1
    rivalry: float = Field(0.0, ge=0, le=2)  # `Ensemble.oracle_logit_bias`.
    training: dict[str, Any] = {}
    corrections: list[Correction] = []


class _Version1Metadata(_CommonMetadata):
    shapes: _NetworkConfigs


class ModelMetadata(_CommonMetadata):
    version: Literal[2] = 2
    architecture: str
    feature_set: str
    feature_names: tuple[str, ...] | None  # None if upgraded from version 1.
    networks: _NetworkConfigs
    merge_subgoals: bool = False  # Whether the model was trained on merged subgoals.


@dataclass(frozen=True, eq=False)
class StoredModel:
    """The content of a model file.

    Attributes:
        weights: By their names in `Ensemble.state_dict`.
        graph: A serialized ONNX model whose inputs include `weights`. None if the file has none.
        revision: A prefix of the file's SHA-256. Empty for a model that was not read from a file.
    """

    metadata: ModelMetadata
    weights: Mapping[str, NDArray]
    ood_detector: OodDetector
    graph: bytes | None
    revision: str = ""

    def with_metadata(self, **changes: Any) -> "StoredModel":
        return replace(self, metadata=validate_model(ModelMetadata, dict(self.metadata) | changes))

    def validate_embedding_size(self, embedding_size: int) -> None:
        """Raise FileFormatError unless the corrections suit a network whose embeddings have `embedding_size`."""
        if any(len(correction.encoding) != embedding_size for correction in self.metadata.corrections):
            raise FileFormatError(f"each of the corrections must have an encoding of size {embedding_size}")


def write_model_file(path: Path, model: StoredModel) -> None:
    tensors = {**model.weights, **model.ood_detector.to_tensors()}
    if model.graph is not None:
        tensors[_GRAPH_TENSOR_NAME] = np.frombuffer(model.graph, np.uint8)
    content = safetensors.numpy.save(tensors, {_METADATA_KEY: model.metadata.model_dump_json()})
    write_output(path, content, FileKind.MODEL)


def read_model_file(path: Path) -> StoredModel:
    """Read a model file of any version. Raises FileError if it is unreadable or invalid."""
    with wrap_read_errors(path, "model"):
        content = read_bytes(path, _MAX_FILE_BYTES)
        try:
            tensors = safetensors.numpy.load(content)
            with safetensors.safe_open(path, "np") as file:
                entries = file.metadata() or {}
        except safetensors.SafetensorError as error:
            raise FileFormatError(f"the file is damaged or not in safetensors format ({error})") from error
        except KeyError as error:
            raise FileFormatError(f"a tensor has the unsupported data type {error}") from error
        if _METADATA_KEY not in entries:
            raise FileFormatError(f"the metadata entry {_METADATA_KEY!r} is missing, so this is not a whynot model")
        metadata = _parse_metadata(entries[_METADATA_KEY])
        _validate_features(metadata, load_architecture(metadata.architecture))
        graph = tensors.pop(_GRAPH_TENSOR_NAME).tobytes() if _GRAPH_TENSOR_NAME in tensors else None
        for name, tensor in sorted(tensors.items()):
            if not np.isfinite(tensor).all():
                raise FileFormatError(f"tensor {name!r:.60} has values that are not finite")
        ood_tensors = {name: tensors.pop(name) for name in list(tensors) if name.startswith(TENSOR_PREFIX)}
        validate_shapes(ood_tensors, {name: array.shape for name, array in OodDetector().to_tensors().items()})
    revision = hashlib.sha256(content).hexdigest()[:12]
    return StoredModel(metadata, tensors, OodDetector.from_tensors(ood_tensors), graph, revision)


def validate_shapes(tensors: Mapping[str, NDArray], expected_shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Raise FileFormatError unless `tensors` has exactly the names and shapes of `expected_shapes`."""
    if mismatched_names := sorted(tensors.keys() ^ expected_shapes.keys()):
        name = mismatched_names[0]
        cause = "is not part of" if name in tensors else "is missing from"
        raise FileFormatError(f"tensor {name!r:.60} {cause} the network that the file describes")
    for name, tensor in sorted(tensors.items()):  # safetensors returns them in a random order.
        if tensor.shape != expected_shapes[name]:
            raise FileFormatError(f"tensor {name!r:.60} has shape {tensor.shape}, expected {expected_shapes[name]}")


def _parse_metadata(text: str) -> ModelMetadata:
    data = json.loads(text)
    if validate_model(_CommonMetadata, data).version == 1:
        data |= {
            "version": 2,
            "architecture": VERSION_1_ARCHITECTURE,
            "feature_set": VERSION_1_FEATURE_SET,
            "feature_names": None,
            "networks": validate_model(_Version1Metadata, data).shapes,
        }
    return validate_model(ModelMetadata, data)


def _validate_features(metadata: ModelMetadata, architecture: Architecture) -> None:
    remedy = "train the model again, or use the release that wrote it"
    if metadata.feature_set != architecture.feature_set:
        raise FileFormatError(
            f"feature_set is {metadata.feature_set!r:.60}, but {architecture.name} computes"
            f" {architecture.feature_set!r}; {remedy}"
        )
    if metadata.feature_names not in (None, architecture.feature_names):
        raise FileFormatError(f"feature_names differ from those that {architecture.name} computes; {remedy}")
