"""The learned question policy: ask where an oracle that knows the map is predicted to save the most distance."""

import hashlib
import math
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, field_validator

from whynot.assistance.policies import Occasion
from whynot.errors import InvalidInputError
from whynot.estimation.loading import PRETRAINED_DIRECTORY
from whynot.io import StrictModel, get_file_signature, read_json, validate_model, wrap_read_errors

PRETRAINED_POLICY_PATH = PRETRAINED_DIRECTORY / "asking" / "learned.json"

# These strings are the keys of `weights` in policy files.
POLICY_FEATURE_NAMES = (
    "value",
    "value_within_1_m",
    "value_within_3_m",
    "expected_cost",
    "driven",
    "chosen_distance",
    "chosen_exploration_cost",
    "chosen_p_success",
    "best_forks_within_1_m",
)

_MIN_VALUE_M = 0.5  # Below this value of information, the question's claim to be unsure would be false.

_Weight = Annotated[float, Field(ge=-1000, le=1000)]


def extract_policy_features(occasion: Occasion) -> list[float]:
    """Return the features in the order of POLICY_FEATURE_NAMES. Distances are transformed to `log(1 + meters)`."""
    information = occasion.doubt
    distances_m = (
        information.value,
        information.compute_value_within(1),
        information.compute_value_within(3),
        information.decision.expected_cost,
        occasion.driven,
        information.robot_distances_m[0],
        information.exploration_cost[0],
    )
    p_best_diverges_soon = information.p_best[1:] @ np.exp(-information.shared_distances_m[1:])
    return np.append(np.log1p(distances_m), [information.p_success[0], p_best_diverges_soon]).tolist()


class LearnedPolicy(StrictModel):
    """A log-linear model of the meters that the oracle would save by asking now (zero where it would not ask)."""

    version: Literal[1] = 1
    weights: dict[str, _Weight]
    bias: _Weight
    # The policy asks if the predicted saving in meters exceeds `price` divided by the remaining question count.
    price: float = Field(gt=0)

    @field_validator("weights")
    @classmethod
    def _validate_weights(cls, weights: dict[str, float]) -> dict[str, float]:
        if mismatched_keys := weights.keys() ^ set(POLICY_FEATURE_NAMES):
            raise InvalidInputError(
                f"'{min(mismatched_keys):.60}' is missing or unknown: the keys are {', '.join(POLICY_FEATURE_NAMES)}"
            )
        return weights

    @classmethod
    def load(cls, path: Path) -> "LearnedPolicy":
        """Read a policy file. Every trip calls this, so the result is cached until the file changes."""
        with wrap_read_errors(path, "asking policy"):
            return _load_cached(path, get_file_signature(path))

    @property
    def revision(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]

    def __call__(self, occasion: Occasion) -> bool:
        if occasion.doubt.value < _MIN_VALUE_M:
            return False
        features = zip(POLICY_FEATURE_NAMES, extract_policy_features(occasion), strict=True)
        log_saving = self.bias + sum(self.weights[name] * value for name, value in features)
        return log_saving > math.log(self.price / occasion.left)


@lru_cache(maxsize=1)
def _load_cached(path: Path, _file_signature: object) -> LearnedPolicy:
    return validate_model(LearnedPolicy, read_json(path))
