"""Any estimator as a function of a patch mask, which is the interface that the saliency methods use."""

from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from whynot.errors import ConfigError
from whynot.estimation.corrections import to_logit_space
from whynot.estimation.learned import LearnedEstimator
from whynot.estimation.protocol import Observation
from whynot.inspection.attribution_target import AttributionTarget
from whynot.inspection.saliency.patches import PatchGrid
from whynot.inspection.scene import Scene
from whynot.mapping.grid import Floats
from whynot.planning.ordering import ESTIMATE_PROPERTIES, solve_orders


class MaskedEstimator:
    """Runs the scene's estimator on masked observations.

    `masks` have shape (batch, patches), with 1 for a visible patch and 0 for a masked one. `outputs` have shape
    (batch, subgoals, 3): the log-odds of success, and the two costs in meters.

    Attributes:
        target_index: Selects the target from `outputs`.
        all_visible: A batch of one mask, which hides nothing.
    """

    def __init__(self, scene: Scene, target: AttributionTarget, patches: PatchGrid) -> None:
        if target.property not in ESTIMATE_PROPERTIES:
            raise ConfigError(f"property must be one of {', '.join(ESTIMATE_PROPERTIES)}, got {target.property!r:.60}")
        self.scene, self.target, self.patches = scene, target, patches
        subgoal_index = scene.get_subgoal_index(target.subgoal)
        self.target_index = slice(None), subgoal_index, ESTIMATE_PROPERTIES.index(target.property)
        self.all_visible = np.ones((1, patches.patch_count), bool)

    def compute_outputs(self, masks: NDArray) -> Floats:
        return np.array([self._compute_output(self.patches.mask_observation(mask > 0.5)) for mask in masks])

    def compute_target(self, masks: NDArray) -> Floats:
        """Compute the target's output for each mask, giving shape (batch,)."""
        return self.compute_outputs(masks)[self.target_index]

    def compute_q_values(self, outputs: Floats) -> Floats:
        """Replan for each row, and return minus the expected cost with each candidate first: (batch, candidates)."""
        problems = map(self.scene.build_ordering_problem, convert_to_estimates(outputs))
        return -np.array([solve_orders(problem)[0] for problem in problems])

    def _compute_output(self, observation: Observation) -> Floats:
        return to_logit_space(self.scene.compute_estimates(observation))


class MaskedLearnedEstimator(MaskedEstimator):
    """Runs a network of any architecture on masked observations, without torch.

    The out-of-distribution check and the corrections keep their results for the unmasked scene. Otherwise, one masked
    patch could discard the whole panorama or a correction, and would be credited with all of that effect.
    """

    def __init__(self, scene: Scene, target: AttributionTarget, patches: PatchGrid) -> None:
        super().__init__(scene, target, patches)
        self._estimator = cast(LearnedEstimator, scene.estimator)
        self._accepted_view_ids = list(self._estimator.drop_ood_views(scene.observation).views)
        self._correction_shifts = to_logit_space(scene.estimates) - self._run_network(scene.observation)

    def _compute_output(self, observation: Observation) -> Floats:
        return self._run_network(observation) + self._correction_shifts

    def _run_network(self, observation: Observation) -> Floats:
        views = {subgoal_id: observation.views[subgoal_id] for subgoal_id in self._accepted_view_ids}
        return to_logit_space(self._estimator.run_network(replace(observation, views=views), self.scene.subgoals))


def convert_to_estimates(outputs: Floats) -> Floats:
    """Convert log-odds to probabilities, and clamp the costs at 0."""
    probabilities = (1 + np.tanh(outputs[..., :1] / 2)) / 2
    return np.concatenate([probabilities, np.maximum(outputs[..., 1:], 0)], axis=-1)
