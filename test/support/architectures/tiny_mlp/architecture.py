"""The config and the preprocessing, which share nothing with the default architecture's."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from whynot.estimation.architecture import Architecture
from whynot.io import StrictModel

_QUERY_OFFSETS_M = np.array([(2.0, 0.0), (0.0, 2.0), (-2.0, 0.0), (0.0, -2.0)])


class TinyConfig(StrictModel):
    hidden_size: int = Field(16, ge=1, le=256)


class TinyFeatures(NamedTuple):
    inputs: np.ndarray  # Shape (n, 4).
    unseen_distances_m: np.ndarray  # Shape (n,).


class TinyArchitecture(Architecture[TinyFeatures, TinyConfig]):
    feature_set = "tiny_v1"
    features_type = TinyFeatures
    config_type = TinyConfig

    def extract_features(self, observation, subgoals):
        unseen_distances_m = np.array([subgoal.unseen_distance for subgoal in subgoals], np.float32)
        free_fraction = observation.terrain.free.mean()
        rows = [(subgoal.length, subgoal.id in observation.views, free_fraction) for subgoal in subgoals]
        inputs = np.column_stack([rows, unseen_distances_m - unseen_distances_m.min()])
        return TinyFeatures(np.log1p(inputs).astype(np.float32), unseen_distances_m)

    def extract_targets(self, features, ground_truth):
        offsets_m = np.broadcast_to(_QUERY_OFFSETS_M, (len(features.inputs), *_QUERY_OFFSETS_M.shape))
        return {"connectivity": ground_truth.classify_connectivity(offsets_m)}

    def build_network(self, config):
        from .network import TinyNetwork

        return TinyNetwork(config)


ARCHITECTURE = TinyArchitecture()
