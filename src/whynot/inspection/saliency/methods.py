"""The saliency methods. Each scores every patch, for one estimate or for the choice of its subgoal."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from whynot.estimation.crop_transformer.features import FEATURE_SET
from whynot.estimation.learned import LearnedEstimator
from whynot.estimation.protocol import Estimator
from whynot.extras import is_installed, require_modules
from whynot.inspection.attribution_target import AttributionTarget
from whynot.inspection.decision_lookup import get_candidate_index
from whynot.inspection.saliency.masked_estimator import MaskedEstimator, MaskedLearnedEstimator
from whynot.inspection.saliency.patches import PatchGrid
from whynot.inspection.saliency.sarfa import sarfa
from whynot.inspection.scene import Scene
from whynot.mapping.grid import Floats

if TYPE_CHECKING:
    from whynot.inspection.saliency.masked_network import MaskedNetwork

GRADIENT_MODULES = ("captum", "torch")  # captum first, since its extra installs both.
_RANDOM_BASELINE_COUNT = 3
_REFINED_BLOCK_COUNT = 3
_SURROGATE_MASKS_PER_PATCH = 3
_SURROGATE_MASKED_FRACTION = 0.1
_SARFA_TEMPERATURE_FRACTION = 0.1  # Of the expected cost.


class PatchScores(NamedTuple):
    """The output of a method. The fields are those of `Attribution`."""

    scores: Floats
    fidelity: float | None = None
    sample_counts: Floats | None = None


class SaliencyMethod(NamedTuple):
    """An entry of `METHODS`.

    Attributes:
        compute_scores: Takes a `MaskedNetwork` if `needs_gradients` is set, and otherwise any `MaskedEstimator`.
        default_patch_size_px: Larger for the methods whose run time grows with the number of patches.
        signed: A score's sign is the direction in which the patch moves the value.
        of_choice: The method explains the choice of the subgoal, and not an estimate.
    """

    compute_scores: Callable[[Any], PatchScores]
    default_patch_size_px: int
    signed: bool = False
    of_choice: bool = False
    needs_gradients: bool = False


def is_supported_network(estimator: Estimator) -> bool:
    """Return True if `estimator` has the architecture that `MaskedNetwork` wraps."""
    return isinstance(estimator, LearnedEstimator) and estimator.feature_set == FEATURE_SET


def make_masked_estimator(scene: Scene, target: AttributionTarget, patches: PatchGrid) -> MaskedEstimator:
    """Wrap the scene's estimator, as a `MaskedNetwork` if its gradients are available."""
    if not _has_gradients(scene.estimator):
        return make_black_box_estimator(scene, target, patches)
    from whynot.inspection.saliency.masked_network import MaskedNetwork

    return MaskedNetwork(scene, target, patches)


def make_black_box_estimator(scene: Scene, target: AttributionTarget, patches: PatchGrid) -> MaskedEstimator:
    """Wrap the scene's estimator without importing torch."""
    wrapper_type = MaskedLearnedEstimator if isinstance(scene.estimator, LearnedEstimator) else MaskedEstimator
    return wrapper_type(scene, target, patches)


def list_supported_methods(estimator: Estimator) -> list[str]:
    """List the names of the methods that work for `estimator` in this installation. The first is its default."""
    has_gradients = _has_gradients(estimator)
    return [name for name, method in METHODS.items() if has_gradients or not method.needs_gradients]


def _has_gradients(estimator: Estimator) -> bool:
    return is_supported_network(estimator) and all(map(is_installed, GRADIENT_MODULES))


def _compute_integrated_gradients(model: "MaskedNetwork") -> PatchScores:
    return PatchScores(model.compute_integrated_gradients(), sample_counts=model.sample_counts)


def _compute_gradient_magnitudes(model: "MaskedNetwork") -> PatchScores:
    return PatchScores(model.compute_gradient_magnitudes(), sample_counts=model.sample_counts)


def _compute_occlusion(model: MaskedEstimator) -> PatchScores:
    return PatchScores(_ablate_patches(model)[model.target_index])


def compute_coarse_to_fine_occlusion(model: MaskedEstimator) -> PatchScores:
    """Occlude blocks of 2 by 2 patches, and then each patch of the `_REFINED_BLOCK_COUNT` blocks with most effect.

    The patches of any other block share its score equally. This needs about 40% of occlusion's estimator runs.
    """
    block_labels = model.patches.label_blocks()
    block_sizes = np.bincount(block_labels)
    unmasked_value = model.compute_target(model.all_visible)
    block_scores = unmasked_value - model.compute_target(block_labels != np.arange(len(block_sizes))[:, None])
    scores = (block_scores / block_sizes)[block_labels]
    is_refined = np.isin(block_labels, np.argsort(-np.abs(block_scores), kind="stable")[:_REFINED_BLOCK_COUNT])
    scores[is_refined] = unmasked_value - model.compute_target(~np.eye(len(scores), dtype=bool)[is_refined])
    return PatchScores(scores)


def _compute_sensitivity(model: MaskedEstimator) -> PatchScores:
    """Compute the root mean square of the occlusion scores over several random baselines."""
    rng = np.random.default_rng(0)
    variants = [
        type(model)(model.scene, model.target, model.patches.randomize_baseline(rng))
        for _ in range(_RANDOM_BASELINE_COUNT)
    ]
    return PatchScores(np.sqrt(np.mean([_compute_occlusion(variant).scores ** 2 for variant in variants], axis=0)))


def _fit_linear_surrogate(model: MaskedEstimator) -> PatchScores:
    require_modules("the method 'surrogate'", "sklearn")
    # Imported here, since scikit-learn takes a second to import and the robot never needs it.
    from sklearn.linear_model import RidgeCV
    from sklearn.model_selection import train_test_split

    patch_count = model.patches.patch_count
    shape = _SURROGATE_MASKS_PER_PATCH * patch_count + 50, patch_count
    masks = (np.random.default_rng(0).random(shape) > _SURROGATE_MASKED_FRACTION).astype(np.float64)
    values = model.compute_target(masks)
    train_masks, test_masks, train_values, test_values = train_test_split(masks, values, test_size=0.2, random_state=0)
    regressor = RidgeCV(alphas=np.logspace(-2, 3, 6)).fit(train_masks, train_values)
    return PatchScores(regressor.coef_, fidelity=float(regressor.score(test_masks, test_values)))


def _compute_choice_scores(compare: Callable[[Floats, Floats, int], float], model: MaskedEstimator) -> PatchScores:
    """Score each patch as `compare(q_before, q_after, action)`, where `q_after` has that patch masked."""
    action = get_candidate_index(model.scene.decision, model.target.subgoal)
    outputs = model.compute_outputs(model.all_visible)
    q_before, *q_after_by_patch = model.compute_q_values(np.concatenate([outputs, outputs - _ablate_patches(model)]))
    return PatchScores(np.array([compare(q_before, q_after, action) for q_after in q_after_by_patch]))


def _compute_scaled_sarfa(q_before: Floats, q_after: Floats, action: int) -> float:
    temperature_m = max(-_SARFA_TEMPERATURE_FRACTION * q_before.max(), 1.0)
    return sarfa(q_before / temperature_m, q_after / temperature_m, action)


def _compute_q_change(q_before: Floats, q_after: Floats, action: int) -> float:
    return q_before[action] - q_after[action]


def _compute_q_vector_change(q_before: Floats, q_after: Floats, _action: int) -> float:
    return ((q_before - q_after) ** 2).sum() / 2


def _ablate_patches(model: MaskedEstimator) -> Floats:
    """Return the decrease in each output when each patch alone is masked, shape (patches, subgoals, 3)."""
    masks = ~np.eye(model.patches.patch_count, dtype=bool)
    return model.compute_outputs(model.all_visible) - model.compute_outputs(masks)


METHODS = {
    "integrated_gradients": SaliencyMethod(_compute_integrated_gradients, 4, signed=True, needs_gradients=True),
    "gradient": SaliencyMethod(_compute_gradient_magnitudes, 4, needs_gradients=True),
    "occlusion": SaliencyMethod(_compute_occlusion, 16, signed=True),
    "sensitivity": SaliencyMethod(_compute_sensitivity, 16),
    "surrogate": SaliencyMethod(_fit_linear_surrogate, 16, signed=True),
    "sarfa": SaliencyMethod(partial(_compute_choice_scores, _compute_scaled_sarfa), 16, of_choice=True),
    # The baselines in the SARFA paper.
    "q_change": SaliencyMethod(partial(_compute_choice_scores, _compute_q_change), 16, signed=True, of_choice=True),
    "q_vector": SaliencyMethod(partial(_compute_choice_scores, _compute_q_vector_change), 16, of_choice=True),
}
