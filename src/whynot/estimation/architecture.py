"""The model boundary: all that data sets, training, model files and `LearnedEstimator` know of an architecture.

An architecture is a subpackage of `whynot.estimation` whose module `architecture` defines `ARCHITECTURE`. That module
imports torch only inside `build_network`, so that collecting data and inference run without it.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from whynot.estimation.protocol import Estimate, Observation
from whynot.estimation.sample import GroundTruth
from whynot.mapping.subgoals import Subgoal

if TYPE_CHECKING:
    from whynot.estimation.network import Network


class Architecture[FeaturesT: NamedTuple, ConfigT: BaseModel](Protocol):
    """Subclass this to inherit the optional methods.

    Attributes:
        feature_set: Identifies the outputs of `extract_features` and `extract_targets`. Change it whenever they
            change: older model files are then rejected, and data sets recompute their cached features.
        features_type: A NamedTuple of numpy arrays.
        config_type: The hyperparameters of one network, each with a default. Model files store them, so bound any
            that determines the network's size.
    """

    feature_set: str
    features_type: type[FeaturesT]
    config_type: type[ConfigT]

    @property
    def name(self) -> str:
        """The name of the architecture's package, which config files and model files use."""
        return type(self).__module__.split(".")[-2]

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The network's inputs, in order. Model files store them, and must match when loaded."""
        return self.features_type._fields

    def extract_features(self, observation: Observation, subgoals: Sequence[Subgoal]) -> FeaturesT:
        """Compute the network's inputs for one decision."""
        ...

    def build_network(self, config: ConfigT) -> "Network":
        """Return a network with random weights, drawn from torch's global generator."""
        ...

    def collate(self, features: Sequence[FeaturesT]) -> dict[str, NDArray]:
        """Combine several decisions' features into the fields of `Network.batch_type`, for training and inference."""
        columns = zip(*features, strict=True)
        return dict(zip(self.features_type._fields, map(np.concatenate, columns), strict=True))

    def extract_targets(self, features: FeaturesT, ground_truth: GroundTruth) -> dict[str, NDArray]:
        """Compute the targets of any auxiliary losses for one decision."""
        return {}

    def augment_batch(
        self, features: Sequence[FeaturesT], config: ConfigT, rng: np.random.Generator, *, camera_only: bool
    ) -> Sequence[FeaturesT]:
        """Return randomly perturbed copies of one training batch's features. All randomness must come from `rng`."""
        return features


@runtime_checkable
class FeatureEstimator(Protocol):
    """An estimator that can run on precomputed features, provided that they belong to its `feature_set`."""

    @property
    def feature_set(self) -> str: ...

    def estimate_from_features(self, features: Any) -> list[Estimate]: ...
