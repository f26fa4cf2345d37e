"""The part of saliency that depends on the crop transformer's internals: gradients with respect to its inputs.

No other module of this package imports torch or captum. Without them, any model is inspected as a black box.
"""

from functools import lru_cache
from itertools import compress
from typing import cast

import numpy as np
import torch
from captum.attr import IntegratedGradients, Saliency
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import avg_pool2d

from whynot.estimation.corrections import to_logit_space
from whynot.estimation.crop_transformer.batch import CropBatch
from whynot.estimation.crop_transformer.crops import CROP_CHANNELS, PATH_CHANNEL, MapCropper
from whynot.estimation.crop_transformer.features import CropFeatures
from whynot.estimation.crop_transformer.subgoal_images import IMAGE_HEIGHT_PX, IMAGE_WIDTH_PX, compute_sample_indices
from whynot.estimation.fusion import fuse_for_inference
from whynot.estimation.learned import LearnedEstimator
from whynot.estimation.model_file import StoredModel
from whynot.estimation.network import Ensemble
from whynot.estimation.torch_runner import use_single_thread
from whynot.estimation.trained_model import build_ensemble
from whynot.inspection.attribution_target import AttributionTarget
from whynot.inspection.saliency.masked_estimator import MaskedEstimator
from whynot.inspection.saliency.patches import PatchGrid, PatchLabels
from whynot.inspection.scene import Scene
from whynot.mapping.grid import Floats

_MAX_SUBGOALS_PER_BATCH = 64  # Summed over all the masks of one forward pass.
_INTEGRATION_STEP_COUNT = 12


class MaskedNetwork(MaskedEstimator):
    """Applies masks directly to the network's input tensors, which is faster and differentiable.

    The scalar features and the crops' coordinate frames are held fixed.

    Attributes:
        inputs: The pixels that a mask can change, each of shape (1, ..., 3): the panorama pixels that the subgoal
            images sample, and the map crops.
        input_labels: The patch index of each pixel in `inputs`.
    """

    def __init__(self, scene: Scene, target: AttributionTarget, patches: PatchGrid) -> None:
        super().__init__(scene, target, patches)
        estimator = cast(LearnedEstimator, scene.estimator)
        self._network = _build_fused_network(estimator.model)
        goal, views = scene.observation.terrain.goal, scene.observation.views
        features = estimator.extract_features(scene.observation, scene.subgoals)
        self._batch = self._network.collate([features])

        imaged_subgoals = list(compress(scene.subgoals, features.view_geometry[:, 0] >= 0))
        image_indices = [index for index, subgoal in enumerate(imaged_subgoals) if patches.shares_panorama(subgoal.id)]
        self._maskable_image_indices = torch.tensor(image_indices, dtype=torch.int64)
        # A subgoal image is sampled at twice its resolution, and then average-pooled.
        rows = np.zeros((len(image_indices), 2 * IMAGE_HEIGHT_PX), np.intp)
        columns = np.zeros((len(image_indices), 2 * IMAGE_WIDTH_PX), np.intp)
        for index, image_index in enumerate(image_indices):
            subgoal = imaged_subgoals[image_index]
            rows[index], columns[index] = compute_sample_indices(views[subgoal.id], subgoal.position, goal)
        sample_indices = rows[:, :, None], columns[:, None]

        baseline_crops = features.crops * (np.arange(len(CROP_CHANNELS)) == PATH_CHANNEL)
        self.inputs = _to_batched_tensors(patches.panorama[sample_indices], features.crops)
        self._baselines = _to_batched_tensors(patches.baseline_panorama[sample_indices], baseline_crops)
        self.input_labels = (
            torch.from_numpy(patches.pixel_labels[sample_indices]),
            torch.from_numpy(_label_crop_pixels(scene, patches, features)),
        )
        self._correction_shifts = torch.zeros(len(scene.subgoals), 3)
        if estimator.corrections:  # They are held at their values for the unmasked scene.
            shifts = to_logit_space(scene.estimates) - self.compute_outputs(self.all_visible)[0]
            self._correction_shifts = torch.from_numpy(shifts).float()

    @property
    def sample_counts(self) -> Floats:
        """Shape (patches,): the number of pixels in `inputs` that belong to each patch."""
        labels = np.concatenate([labels.flatten() for labels in self.input_labels])
        return np.bincount(labels, minlength=self.patches.patch_count + 1)[:-1].astype(np.float64)

    @property
    def batch_size(self) -> int:
        """The number of masks in one forward pass."""
        return max(1, _MAX_SUBGOALS_PER_BATCH // len(self.scene.subgoals))

    def compute_outputs(self, masks: NDArray) -> Floats:
        with use_single_thread(), torch.no_grad():
            return self._run_masked(torch.from_numpy(masks)).double().numpy()

    def compute_integrated_gradients(self) -> Floats:
        """Return each patch's part of the target's change from all masked to all visible, shape (patches,)."""
        method = IntegratedGradients(lambda masks: self._run_masked(masks)[self.target_index])
        with use_single_thread():
            attributions = method.attribute(
                torch.from_numpy(self.all_visible).float(),
                baselines=0.0,
                n_steps=_INTEGRATION_STEP_COUNT,
                internal_batch_size=self.batch_size,
            )
        return attributions[0].detach().double().numpy()

    def compute_gradient_magnitudes(self) -> Floats:
        """Return the magnitude of the target's gradient, summed over each patch's pixels, shape (patches,)."""
        method = Saliency(lambda *inputs: self._run_network(*inputs)[self.target_index])
        patch_totals = torch.zeros(self.patches.patch_count + 1)
        with use_single_thread():
            magnitudes = method.attribute(tuple(pixels.clone().requires_grad_() for pixels in self.inputs))
            for input_magnitudes, labels in zip(magnitudes, self.input_labels, strict=True):
                patch_totals.index_add_(0, labels.flatten(), input_magnitudes.sum(-1).flatten())
        return patch_totals[:-1].double().numpy()

    def _run_masked(self, masks: Tensor) -> Tensor:
        padded = torch.nn.functional.pad(masks.float(), (0, 1), value=1.0)  # For the label that is never masked.
        return torch.cat([self._run_network(*self._apply_masks(chunk)) for chunk in padded.split(self.batch_size)])

    def _apply_masks(self, masks: Tensor) -> list[Tensor]:
        """Interpolate each input linearly, from its baseline where the mask is 0 to itself where it is 1."""
        return [
            baseline.lerp(pixels, masks.index_select(1, labels.flatten()).view(len(masks), *labels.shape, 1))
            for baseline, pixels, labels in zip(self._baselines, self.inputs, self.input_labels, strict=True)
        ]

    def _run_network(self, panorama_samples: Tensor, crops: Tensor) -> Tensor:
        batch_size = len(crops)
        pooled = avg_pool2d(panorama_samples.flatten(0, 1).permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)
        images = self._batch.images.float().expand(batch_size, -1, -1, -1, -1)
        images = images.index_copy(1, self._maskable_image_indices, pooled.unflatten(0, panorama_samples.shape[:2]))
        fixed_inputs = {
            name: torch.cat([tensor] * batch_size)
            for name, tensor in self._batch._asdict().items()
            if name not in ("crops", "images")
        }
        batch = CropBatch(crops=crops.flatten(0, 1), images=images.flatten(0, 1), **fixed_inputs)
        prediction = self._network(batch)
        outputs = torch.cat([prediction.logit[:, None], prediction.to_estimates(batch)[:, 1:]], 1)
        # captum needs a gradient for both inputs, even if there is no image or the network ignores the map.
        zero_dependency = 0 * (panorama_samples.sum() + crops.sum())
        return outputs.unflatten(0, (batch_size, -1)) + self._correction_shifts + zero_dependency


@lru_cache(maxsize=2)
def _build_fused_network(model: StoredModel) -> Ensemble:
    return fuse_for_inference(build_ensemble(model))


def _to_batched_tensors(*arrays: np.ndarray) -> tuple[Tensor, ...]:
    return tuple(torch.from_numpy(array.astype(np.float32))[None] for array in arrays)


def _label_crop_pixels(scene: Scene, patches: PatchGrid, features: CropFeatures) -> PatchLabels:
    """Return the patch index at the center of each crop pixel, shape (subgoals, scales, rows, columns)."""
    cropper = MapCropper(scene.observation.terrain)
    centers = patches.grid.world_to_grid([subgoal.position for subgoal in scene.subgoals])
    coordinates = np.array(list(map(cropper.compute_pixel_coordinates, centers, features.axes.astype(np.float64))))
    padded_labels = np.pad(patches.cell_labels, 1, constant_values=patches.patch_count)
    cells = np.clip(np.floor(coordinates + 1e-3).astype(np.int64) + 1, 0, np.subtract(padded_labels.shape, 1))
    return padded_labels[cells[..., 0], cells[..., 1]]
