"""Fine-tunes a tree's leaves by gradient descent through the planner, so that it makes the reference's choices."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, softmax

from whynot.estimation.tree.estimator import TERM_NAMES, TreeEstimator, decode_outputs
from whynot.inspection.tree.induction import TrainingSet, make_leaf
from whynot.inspection.tree.samples import DistillationSample
from whynot.mapping.grid import Floats
from whynot.planning.ordering import Indices, compute_cost_and_gradient, solve_orders

_SOFTMAX_TEMPERATURE_M = 2.5
_MAX_CANDIDATES = 7  # Ordering 16 would take a hundred times as long.
_BATCH_SIZE = 64  # Decisions.
_LEARNING_RATE = 0.02
# Weights of the regression losses on the three estimates, relative to the choice loss. Explanations quote the
# estimates, so they must stay accurate.
_REGRESSION_LOSS_WEIGHTS = np.array([0.2, 0.02, 0.02])


def fit_leaves(
    tree: TreeEstimator, samples: Sequence[DistillationSample], *, epochs: int, seed: int = 0
) -> TreeEstimator:
    """Return a tree with the same splits and terms, and fine-tuned weights.

    The choice loss is the cross-entropy between the softmaxes of the reference's Q-values and the tree's.
    """
    samples = [sample for sample in samples if len(sample.estimates) > 1]
    if not (samples and epochs):
        return tree
    reference_costs_m = [sample.compute_expected_costs(sample.estimates, _MAX_CANDIDATES + 2) for sample in samples]
    (features, design_matrix, targets), rng = TrainingSet.from_samples(samples), np.random.default_rng(seed)
    leaf_indices = tree.find_leaf_indices(features)
    row_offsets = np.cumsum([0, *(len(sample.estimates) for sample in samples)])
    reference_p_success = expit(targets[:, 0])
    weights, trainable_mask = tree.weights.copy(), tree.weights != 0
    trainable_mask[..., -1] = True

    # Optimize in coordinates that are standardized per leaf, since a feature may barely vary within one.
    means, scales = _compute_leaf_statistics(design_matrix, leaf_indices, len(weights))
    standardized = (design_matrix - means[leaf_indices].astype(np.float32)) / scales[leaf_indices].astype(np.float32)
    weights[..., -1] += np.einsum("lkt,lt->lk", weights, means)
    weights *= scales[:, None]

    permutations = (rng.permutation(len(samples)) for _ in range(epochs))
    batches = [batch for order in permutations for batch in np.array_split(order, 1 + len(samples) // _BATCH_SIZE)]
    first_moment, second_moment = np.zeros_like(weights), np.zeros_like(weights)
    for step, batch in enumerate(batches, 1):
        rows_by_sample = [np.arange(row_offsets[index], row_offsets[index + 1]) for index in batch]
        rows = np.concatenate(rows_by_sample)
        outputs = np.einsum("nkt,nt->nk", weights[leaf_indices[rows]], standardized[rows])
        estimates = decode_outputs(outputs, features[rows])
        estimates_by_sample = np.split(estimates, np.cumsum(list(map(len, rows_by_sample[:-1])), dtype=int))
        output_gradient = np.concatenate(
            [
                _compute_choice_loss_gradient(samples[index], sample_estimates, reference_costs_m[index])
                for index, sample_estimates in zip(batch, estimates_by_sample, strict=True)
            ]
        )
        output_gradient *= _compute_decoding_derivatives(outputs, estimates)
        regression_gradient = outputs - targets[rows]
        regression_gradient[:, 0] = estimates[:, 0] - reference_p_success[rows]  # That of a cross-entropy.
        output_gradient += _REGRESSION_LOSS_WEIGHTS * regression_gradient
        leaf_masks = leaf_indices[rows] == np.arange(len(weights))[:, None]
        gradient = trainable_mask * ((leaf_masks[:, None] * output_gradient.T) @ standardized[rows])
        # Adam, with a learning rate that decays linearly to zero.
        first_moment += 0.1 * (gradient - first_moment)
        second_moment += 0.01 * (gradient**2 - second_moment)
        learning_rate = _LEARNING_RATE * (1 - (step - 1) / len(batches))
        weights -= learning_rate * first_moment / (np.sqrt(second_moment / (1 - 0.99**step)) + 1e-3)

    weights /= scales[:, None]
    weights[..., -1] -= np.einsum("lkt,lt->lk", weights, means)
    return tree.with_leaves(map(make_leaf, weights))


def _compute_leaf_statistics(
    design_matrix: np.ndarray, leaf_indices: Indices, leaf_count: int
) -> tuple[Floats, Floats]:
    """Return the mean and the scale of each term within each leaf, both of shape (leaves, terms)."""
    means, scales = np.zeros((leaf_count, len(TERM_NAMES))), np.ones((leaf_count, len(TERM_NAMES)))
    for leaf_index in np.unique(leaf_indices):
        terms = design_matrix[leaf_indices == leaf_index, :-1]
        means[leaf_index, :-1], scales[leaf_index, :-1] = terms.mean(0), terms.std(0) + 0.1
    return means, scales


def _compute_decoding_derivatives(outputs: Floats, estimates: Floats) -> Floats:
    """Differentiate `decode_outputs` elementwise, giving shape (n, 3)."""
    p_success, log_costs = estimates[:, 0], outputs[:, 1:]
    return np.column_stack([p_success * (1 - p_success), np.exp(log_costs.clip(max=7)) * (log_costs > 0)])


def _compute_choice_loss_gradient(sample: DistillationSample, estimates: Floats, reference_costs_m: Floats) -> Floats:
    """Differentiate the choice loss with respect to `estimates`. The reference's choice is always a candidate."""
    indices, problem = sample.build_ordering_problem(estimates, _MAX_CANDIDATES, int(reference_costs_m.argmin()))
    costs_m, orders = solve_orders(problem)
    logits = np.array([reference_costs_m[indices], costs_m]) / -_SOFTMAX_TEMPERATURE_M
    reference_policy, tree_policy = softmax(logits, axis=1)
    policy_errors, gradient = reference_policy - tree_policy, np.zeros_like(estimates)
    for first in np.flatnonzero(np.abs(policy_errors) > 0.01):
        _, cost_gradient = compute_cost_and_gradient(problem, orders[first])
        gradient[indices] += policy_errors[first] / _SOFTMAX_TEMPERATURE_M * cost_gradient
    return gradient
