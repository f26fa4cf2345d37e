"""The entry points that run a saliency method on a scene."""

import numpy as np

from whynot.errors import ConfigError, EstimatorError, InvalidInputError
from whynot.explaining.explanation import Explanation
from whynot.extras import require_modules
from whynot.inspection.attribution_target import AttributionTarget, select_attribution_target
from whynot.inspection.saliency.attribution import Attribution
from whynot.inspection.saliency.masked_estimator import MaskedEstimator, convert_to_estimates
from whynot.inspection.saliency.methods import (
    GRADIENT_MODULES,
    METHODS,
    SaliencyMethod,
    compute_coarse_to_fine_occlusion,
    is_supported_network,
    list_supported_methods,
    make_black_box_estimator,
    make_masked_estimator,
)
from whynot.inspection.saliency.patches import PatchGrid
from whynot.inspection.scene import Scene

_PATCH_SIZES_PX = (4, 8, 16, 32, 64)
_EVIDENCE_METHOD_NAME = "occlusion"
_EVIDENCE_METHOD = METHODS[_EVIDENCE_METHOD_NAME]._replace(compute_scores=compute_coarse_to_fine_occlusion)
_EVIDENCE_PATCH_SIZE_PX = 32  # Coarse, since occlusion runs the estimator once for each patch.


class UnsupportedArchitectureError(EstimatorError):
    """A saliency method needs gradients, which are not implemented for the estimator's architecture."""


def attribute(
    scene: Scene,
    subgoal: int | None = None,
    property: str = "p_success",
    *,
    method: str | None = None,
    pixels: int | None = None,
) -> Attribution:
    """Compute the saliency of each patch of the subgoal's panorama and of the map.

    Args:
        subgoal: A subgoal id. By default, the chosen subgoal.
        method: A key of `METHODS`. By default, integrated gradients where it is available, and otherwise occlusion.
        pixels: The side of a panorama patch, which also scales the map's patches. Each method has its own default.

    Raises:
        ConfigError: `property`, `method` or `pixels` is invalid.
        UnknownSubgoalError: The scene has no estimate for `subgoal`.
        UnsupportedArchitectureError: `method` needs gradients, and the estimator is not a crop transformer.
        MissingDependencyError: `method` needs a package of the extra `inspect`, which is not installed.
    """
    method_name = _resolve_method_name(scene, method)
    if pixels not in (None, *_PATCH_SIZES_PX):
        raise ConfigError(f"pixels must be one of {', '.join(map(str, _PATCH_SIZES_PX))}, got {pixels!r:.60}")
    target = AttributionTarget(scene.decision.order[0] if subgoal is None else subgoal, property)
    patches = PatchGrid(scene.observation, target.subgoal, pixels or METHODS[method_name].default_patch_size_px)
    return _run_method(method_name, METHODS[method_name], make_masked_estimator(scene, target, patches))


def evidence(scene: Scene, about: Explanation | AttributionTarget, *, use_gradients: bool = True) -> Attribution:
    """Compute a saliency map quickly: by integrated gradients where they are available, or else by occlusion.

    The occlusion is approximate outside its most salient patches: see `compute_coarse_to_fine_occlusion`.

    Args:
        about: The estimate to explain, or an explanation, from which `select_attribution_target` selects one.
        use_gradients: If False, always use occlusion, which never imports torch.
    """
    if isinstance(about, Explanation):
        if about.decision != scene.decision:
            raise InvalidInputError(
                f"the explanation is about another decision (id {about.decision.id})"
                f" than the scene's (id {scene.decision.id})"
            )
        about = select_attribution_target(about)
    if use_gradients and METHODS[list_supported_methods(scene.estimator)[0]].needs_gradients:
        return attribute(scene, *about)
    patches = PatchGrid(scene.observation, about.subgoal, _EVIDENCE_PATCH_SIZE_PX)
    return _run_method(_EVIDENCE_METHOD_NAME, _EVIDENCE_METHOD, make_black_box_estimator(scene, about, patches))


def _run_method(method_name: str, method: SaliencyMethod, model: MaskedEstimator) -> Attribution:
    patches = model.patches
    scores, fidelity, sample_counts = method.compute_scores(model)
    masks = model.all_visible.repeat(3, axis=0)
    masks[1, : patches.panorama_patch_count] = masks[2, patches.panorama_patch_count :] = False
    estimates = convert_to_estimates(model.compute_outputs(masks))
    value, without_panorama, without_map = estimates[model.target_index].tolist()
    return Attribution(
        method=method_name,
        target=model.target,
        of_choice=method.of_choice,
        signed=method.signed,
        value=value,
        without_panorama=without_panorama,
        without_map=without_map,
        fidelity=fidelity,
        scores=scores.astype(np.float64),
        patches=patches,
        scene=model.scene,
        sample_counts=sample_counts,
    )


def _resolve_method_name(scene: Scene, requested_name: str | None) -> str:
    supported_names = list_supported_methods(scene.estimator)
    name = requested_name or supported_names[0]
    if name in supported_names:
        return name
    if name in METHODS:
        if is_supported_network(scene.estimator):
            require_modules(f"the method {name!r}", *GRADIENT_MODULES)
        raise UnsupportedArchitectureError(
            f"method {name!r} needs gradients, which are implemented only for the crop_transformer architecture;"
            f" for the estimator {scene.revision}, use one of {', '.join(supported_names)}"
        )
    raise ConfigError(f"method must be one of {', '.join(supported_names)}, got {name!r:.60}")
