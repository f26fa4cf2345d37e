"""Connects this package to the model boundary."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from whynot.estimation.architecture import Architecture
from whynot.estimation.crop_transformer.augmentation import augment_features, swap_upper_halves
from whynot.estimation.crop_transformer.config import CropTransformerConfig
from whynot.estimation.crop_transformer.crops import CONNECTIVITY_QUERY_POINTS
from whynot.estimation.crop_transformer.features import (
    CONNECTIVITY_TARGET,
    FEATURE_SET,
    SCALAR_FEATURE_NAMES,
    CropFeatures,
    extract_features,
)
from whynot.estimation.protocol import Observation
from whynot.estimation.sample import GroundTruth
from whynot.mapping.subgoals import Subgoal

if TYPE_CHECKING:
    from whynot.estimation.network import Network


class CropTransformerArchitecture(Architecture[CropFeatures, CropTransformerConfig]):
    feature_set = FEATURE_SET
    features_type = CropFeatures
    config_type = CropTransformerConfig

    @property
    def feature_names(self) -> tuple[str, ...]:
        return (*CropFeatures._fields, *(f"scalars.{name}" for name in SCALAR_FEATURE_NAMES))

    def extract_features(self, observation: Observation, subgoals: Sequence[Subgoal]) -> CropFeatures:
        return extract_features(observation, subgoals)

    def build_network(self, config: CropTransformerConfig) -> "Network":
        from whynot.estimation.crop_transformer.network import CropTransformer

        return CropTransformer(config)

    def collate(self, features: Sequence[CropFeatures]) -> dict[str, NDArray]:
        subgoal_counts = np.array([len(item.scalars) for item in features])
        return super().collate(features) | {"mask": np.arange(subgoal_counts.max()) < subgoal_counts[:, None]}

    def extract_targets(self, features: CropFeatures, ground_truth: GroundTruth) -> dict[str, NDArray]:
        return {CONNECTIVITY_TARGET: ground_truth.classify_connectivity(CONNECTIVITY_QUERY_POINTS @ features.axes)}

    def augment_batch(
        self,
        features: Sequence[CropFeatures],
        config: CropTransformerConfig,
        rng: np.random.Generator,
        *,
        camera_only: bool,
    ) -> Sequence[CropFeatures]:
        allow_image_dropout = config.uses_map and not camera_only
        augmented = [augment_features(item, rng, allow_image_dropout=allow_image_dropout) for item in features]
        return swap_upper_halves(augmented, rng) if camera_only else augmented


ARCHITECTURE = CropTransformerArchitecture()
