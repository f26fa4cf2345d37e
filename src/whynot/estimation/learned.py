"""The estimator that runs a trained model of any architecture, with ONNX Runtime."""

import hashlib
import logging
import shlex
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from whynot.errors import EstimatorError, FileAccessError, MissingDependencyError
from whynot.estimation.corrections import Correction, apply_corrections
from whynot.estimation.model_file import StoredModel, read_model_file, write_model_file
from whynot.estimation.onnx_graph import OnnxRunner, get_sidecar_path, read_sidecar
from whynot.estimation.protocol import Estimate, Observation, Panorama
from whynot.estimation.registry import load_architecture
from whynot.extras import is_installed, require_modules
from whynot.io import get_file_signature, wrap_read_errors
from whynot.mapping.grid import Floats
from whynot.mapping.subgoals import Subgoal

if TYPE_CHECKING:
    from whynot.estimation.network import Ensemble


class NetworkRunner(Protocol):
    embedding_size: int

    def run(self, inputs: Mapping[str, NDArray]) -> tuple[NDArray, NDArray]:
        """Return the estimates, shape (n, 3), and the unit-length embeddings, for a batch of one decision."""
        ...


class LearnedEstimator:
    """Implements `Correctable` and `FeatureEstimator`. Ignores panoramas that are out of distribution.

    A model that has no ONNX graph is run with torch.

    Attributes:
        model: The model as it was loaded, which copies of this estimator share.
        corrections: The model's own, followed by those of `with_corrections`.
    """

    def __init__(self, model: StoredModel) -> None:
        self.model, self.revision = model, model.revision
        self.corrections = tuple(model.metadata.corrections)
        self._architecture = load_architecture(model.metadata.architecture)
        self._runner = self._create_runner()
        model.validate_embedding_size(self._runner.embedding_size)
        # By id(panorama). Holding the panorama keeps its id unique.
        self._in_distribution_cache: dict[int, tuple[Panorama, bool]] = {}
        self._has_logged_ood_warning = False

    @classmethod
    def load(cls, path: Path) -> "LearnedEstimator":
        """Load a model file. Each trip creates an estimator, so they share weights while the file is unchanged.

        Raises:
            FileError: The file is unreadable or invalid.
            MissingDependencyError: The file has neither a graph nor a matching sidecar, and torch is not installed.
        """
        with wrap_read_errors(path, "model"):
            file_signature = get_file_signature(path)
        return copy(_load_cached(path, file_signature))

    @property
    def feature_set(self) -> str:
        return self._architecture.feature_set

    @property
    def merge_subgoals(self) -> bool:
        return self.model.metadata.merge_subgoals

    def build_torch_network(self) -> "Ensemble":
        """Return a new torch network with this model's weights. Raises MissingDependencyError without torch."""
        require_modules("building a model's torch network", "torch")
        from whynot.estimation.trained_model import build_ensemble

        return build_ensemble(self.model)

    def with_corrections(self, corrections: Sequence[Correction]) -> "LearnedEstimator":
        if not corrections:
            return self
        embedding_size = self._runner.embedding_size
        if (actual_sizes := {len(correction.encoding) for correction in corrections}) != {embedding_size}:
            raise EstimatorError(
                f"the interventions do not fit the model {self.revision}: their embeddings have size"
                f" {sorted(actual_sizes)}, expected {embedding_size}"
            )
        corrected = copy(self)
        corrected.revision = f"{self.revision}+{hashlib.sha256(repr(list(corrections)).encode()).hexdigest()[:6]}"
        corrected.corrections = (*self.corrections, *corrections)
        return corrected

    def with_random_weights(self, seed: int = 0) -> "LearnedEstimator":
        """Return an untrained estimator of the same size that accepts the same panoramas, as a control."""
        require_modules("initializing random weights", "torch")
        from whynot.estimation.trained_model import draw_random_weights

        model = self.model.with_metadata(training={}, corrections=[])
        return LearnedEstimator(replace(model, weights=draw_random_weights(model, seed), revision="randomised"))

    def estimate(self, observation: Observation, subgoals: Sequence[Subgoal]) -> list[Estimate]:
        return self.estimate_from_features(self.extract_features(observation, subgoals))

    def estimate_from_features(self, features: Any) -> list[Estimate]:
        _, estimates = self._encode_features(features)
        return [Estimate(*row) for row in estimates.tolist()]

    def run_network(self, observation: Observation, subgoals: Sequence[Subgoal]) -> Floats:
        """Return the network's own estimates, shape (n, 3): with every view, and without the corrections."""
        features = self._architecture.extract_features(observation, subgoals)
        estimates, _ = self._runner.run(self._architecture.collate([features]))
        return estimates.astype(np.float64)

    def encode(self, observation: Observation, subgoals: Sequence[Subgoal]) -> tuple[Floats, Floats]:
        return self._encode_features(self.extract_features(observation, subgoals))

    def save(self, path: Path) -> None:
        if path.exists():
            raise FileAccessError(f"{path} exists; save to another file")
        training = self.model.metadata.training | {"saved_from": self.revision}
        model = self.model.with_metadata(
            feature_names=self._architecture.feature_names, training=training, corrections=self.corrections
        )
        if not model.graph:
            from whynot.estimation.trained_model import try_export

            model = replace(model, graph=try_export(self.build_torch_network(), path))
        write_model_file(path, model)

    def extract_features(self, observation: Observation, subgoals: Sequence[Subgoal]) -> Any:
        """Return the architecture's features, computed without the out-of-distribution views."""
        return self._architecture.extract_features(self.drop_ood_views(observation), subgoals)

    def drop_ood_views(self, observation: Observation) -> Observation:
        ood_detector = self.model.ood_detector
        panoramas = {id(view.panorama): view.panorama for view in observation.views.values()}
        self._in_distribution_cache = cache = {
            key: self._in_distribution_cache.get(key) or (panorama, ood_detector.is_in_distribution(panorama))
            for key, panorama in panoramas.items()
        }
        views = {subgoal_id: view for subgoal_id, view in observation.views.items() if cache[id(view.panorama)][1]}
        if panoramas and not views and not self._has_logged_ood_warning:
            logging.getLogger("whynot").warning(
                "Ignoring the camera while its pictures are unlike those that the model was trained on."
            )
            self._has_logged_ood_warning = True
        return replace(observation, views=views)

    def _create_runner(self) -> NetworkRunner:
        if self.model.graph:
            return OnnxRunner(self.model.graph, self.model.weights)
        network = self.build_torch_network()
        from whynot.estimation.torch_runner import TorchRunner

        return TorchRunner(network)

    def _encode_features(self, features: Any) -> tuple[Floats, Floats]:
        outputs = self._runner.run(self._architecture.collate([features]))
        estimates, embeddings = (output.astype(np.float64) for output in outputs)
        return embeddings, apply_corrections(estimates, embeddings, self.corrections) if self.corrections else estimates


@lru_cache(maxsize=1)
def _load_cached(path: Path, _file_signature: object) -> LearnedEstimator:
    model = read_model_file(path)
    model = replace(model, graph=model.graph or read_sidecar(path, model.revision))
    if not model.graph and not is_installed("torch"):
        raise MissingDependencyError(
            f"the model {path} has no ONNX graph for its revision {model.revision}, and torch is not installed."
            f" On a computer with whynot's 'learn' extra, run `whynot export {shlex.quote(str(path))}`, and copy"
            f" {get_sidecar_path(path).name} beside the model"
        )
    with wrap_read_errors(path, "model"):
        return LearnedEstimator(model)
