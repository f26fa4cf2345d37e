"""SARFA (Puri et al., ICLR 2020): specific and relevant feature attribution, for one action."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from whynot.errors import InvalidInputError
from whynot.mapping.grid import Floats


def sarfa(q_before: ArrayLike, q_after: ArrayLike, action: int) -> float:
    """Compute the saliency of a perturbation for `action`, from the Q-values before and after it.

    The action probabilities are a softmax of the Q-values, so divide costs in meters by a temperature first.

    Returns:
        A value from 0 to 1. It is high if `action` lost probability while the others kept their relative ones.
    """
    before, after = _validate_q_values(q_before, "q_before"), _validate_q_values(q_after, "q_after")
    if len(before) != len(after):
        raise InvalidInputError(f"q_before and q_after must have the same length, got {len(before)} and {len(after)}")
    if isinstance(action, bool) or not isinstance(action, Integral) or not 0 <= action < len(before):
        raise InvalidInputError(f"action must be an index from 0 to {len(before) - 1}, got {action!r:.60}")
    specificity = np.exp(_log_softmax(before)[action]) - np.exp(_log_softmax(after)[action])
    if specificity <= 0:
        return 0.0
    others_before, others_after = (_log_softmax(np.delete(values, action)) for values in (before, after))
    kl_divergence = np.exp(others_before) @ (others_before - others_after)
    relevance = 1 / (1 + kl_divergence)
    return float(2 * relevance * specificity / (relevance + specificity))


def _log_softmax(values: Floats) -> Floats:
    return values - np.logaddexp.reduce(values)


def _validate_q_values(values: ArrayLike, name: str) -> Floats:
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.ndim != 1 or not len(array) or not np.isfinite(array).all():
        raise InvalidInputError(f"{name} must be a list of finite numbers, one for each action, got {values!r:.60}")
    return array
