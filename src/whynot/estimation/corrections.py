"""Persistent interventions, as local shifts of a network's estimates around one point in embedding space.

Refitting the output head would move every estimate a little, and twenty such refits add up. A correction changes
nothing outside its radius, and removing it restores the network exactly.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from whynot.estimation.protocol import MAX_COST_M, Estimator, Observation
from whynot.io import StrictModel
from whynot.mapping.grid import Floats
from whynot.mapping.subgoals import Subgoal

_Shift = Annotated[float, Field(ge=-MAX_COST_M, le=MAX_COST_M)]

# Radii are distances between unit-length embeddings.
_MIN_RADIUS = 1e-3
_MAX_RADIUS = 0.45
_PROBABILITY_EPSILON = 1e-4  # Keeps logits finite.


class Correction(StrictModel):
    """Model revisions hash the `repr` of this class, so its name and its fields' names must not change."""

    encoding: tuple[Annotated[float, Field(ge=-1, le=1)], ...]  # The embedding of the corrected subgoal.
    reach: float = Field(ge=_MIN_RADIUS, le=2)  # The radius around `encoding` at which the shift decays to 0.
    shift: tuple[_Shift, _Shift, _Shift]  # In logit space.

    @classmethod
    def from_embeddings(cls, index: int, embeddings: Floats, shift: Floats) -> "Correction":
        """Create a correction for `embeddings[index]`, with a radius that excludes the other subgoals."""
        distances = np.linalg.norm(np.delete(embeddings, index, axis=0) - embeddings[index], axis=1)
        radius = min(max(0.99 * distances.min(initial=2.0), _MIN_RADIUS), _MAX_RADIUS)
        return cls(encoding=embeddings[index].round(6).tolist(), reach=radius, shift=shift.tolist())


@runtime_checkable
class Correctable(Estimator, Protocol):
    """An estimator whose interventions can persist beyond their trip."""

    def encode(self, observation: Observation, subgoals: Sequence[Subgoal]) -> tuple[Floats, Floats]:
        """Return the unit-length embeddings, shape (n, size), and the corrected estimates, shape (n, 3)."""
        ...

    def with_corrections(self, corrections: Sequence[Correction]) -> "Correctable":
        """Return an estimator that applies `corrections` in addition to this one's."""
        ...

    def save(self, path: Path) -> None:
        """Write a new model file that includes the corrections."""
        ...


def apply_corrections(estimates: Floats, embeddings: Floats, corrections: Iterable[Correction]) -> Floats:
    """Shift `estimates`, shape (n, 3), by each correction whose radius contains their embedding."""
    shifts = np.zeros_like(estimates)
    for correction in corrections:
        relative_distances = np.linalg.norm(embeddings - correction.encoding, axis=1) / correction.reach
        shifts += np.outer(np.maximum(1 - relative_distances**4, 0), correction.shift)
    return apply_shifts(estimates, shifts)


def to_logit_space(estimates: ArrayLike) -> Floats:
    """Replace p_success in `estimates`, shape (..., 3), by its logit, so that shifts are additive."""
    values = np.array(estimates, np.float64)
    probabilities = np.clip(values[..., 0], _PROBABILITY_EPSILON, 1 - _PROBABILITY_EPSILON)
    values[..., 0] = np.log(probabilities / (1 - probabilities))
    return values


def apply_shifts(estimates: Floats, shifts: Floats) -> Floats:
    """Add `shifts` in logit space. Values whose shift is 0 are returned exactly."""
    shifted = to_logit_space(estimates) + shifts
    shifted[..., 0] = (1 + np.tanh(shifted[..., 0] / 2)) / 2
    return np.where(shifts != 0, np.maximum(shifted, 0), estimates)
