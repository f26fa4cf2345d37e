"""Measures how closely a tree matches its reference estimator."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whynot.errors import InvalidInputError
from whynot.estimation.tree.estimator import TreeEstimator
from whynot.inspection.tree.samples import DistillationSample
from whynot.mapping.grid import Floats


class Fidelity(NamedTuple):
    """Means over the decisions with at least two subgoals. The field names are JSON keys of `whynot inspect fidelity`.

    The errors are mean absolute errors. Those of the three properties are over the reference's candidates.

    Attributes:
        decisions: The number of those decisions.
        agreement: The fraction in which both choose the same subgoal, with no switch cost.
        agreement_with_switch_cost: The same, with the recorded switch costs added for both.
        regret_m: The extra expected cost of the tree's choice, by the reference's estimates and with no switch cost.
        q_error_m: Of the expected cost with a subgoal first, over the candidates that both select.
    """

    decisions: int
    agreement: float
    agreement_with_switch_cost: float
    regret_m: float
    q_error_m: float
    p_success_error: float
    success_cost_error_m: float
    exploration_cost_error_m: float


def tree_fidelity(trees: Sequence[TreeEstimator], cases: Sequence[DistillationSample]) -> list[Fidelity]:
    """Compare each tree with the estimator that labeled `cases`."""
    samples = [sample for sample in cases if len(sample.estimates) > 1]
    if not samples:
        raise InvalidInputError(f"fidelity needs a decision with at least 2 subgoals; none of {len(cases)} has that")
    reference_costs_m = [sample.compute_expected_costs(sample.estimates) for sample in samples]
    fidelities = []
    for tree in trees:
        metrics = [
            _compute_sample_metrics(sample, costs_m, tree.predict(sample.features))
            for sample, costs_m in zip(samples, reference_costs_m, strict=True)
        ]
        fidelities.append(Fidelity(len(samples), *np.mean(metrics, 0).tolist()))
    return fidelities


def _compute_sample_metrics(
    sample: DistillationSample, reference_costs_m: Floats, tree_estimates: Floats
) -> list[float]:
    """Return the fields of `Fidelity` after `decisions`, for one decision."""
    tree_costs_m, reference_mask = sample.compute_expected_costs(tree_estimates), np.isfinite(reference_costs_m)
    tree_choice, shared_mask = int(tree_costs_m.argmin()), reference_mask & np.isfinite(tree_costs_m)
    regret_costs_m = reference_costs_m
    if not reference_mask[tree_choice]:  # The reference has no cost for it until it is made a candidate.
        regret_costs_m = sample.compute_expected_costs(sample.estimates, required_index=tree_choice)
    if shared_mask.any():
        q_error_m = np.abs(tree_costs_m[shared_mask] - reference_costs_m[shared_mask]).mean()
    else:
        q_error_m = abs(tree_costs_m.min() - reference_costs_m.min())
    return [
        tree_choice == reference_costs_m.argmin(),
        (tree_costs_m + sample.switch_costs_m).argmin() == (reference_costs_m + sample.switch_costs_m).argmin(),
        regret_costs_m[tree_choice] - regret_costs_m.min(),
        q_error_m,
        *np.abs(tree_estimates - sample.estimates)[reference_mask].mean(0),
    ]
