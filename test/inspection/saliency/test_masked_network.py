import numpy as np
import pytest
from support.inspection import make_corridor_scene

from whynot.estimation.crop_transformer.crops import CROP_CHANNELS
from whynot.estimation.crop_transformer.features import extract_features
from whynot.inspection import attribute
from whynot.inspection.attribution_target import AttributionTarget
from whynot.inspection.saliency.masked_estimator import MaskedEstimator
from whynot.inspection.saliency.masked_network import MaskedNetwork
from whynot.inspection.saliency.patches import PatchGrid


def render_free_crops(scene, patches, patch_index):
    """Return the free-space channel of the scene's crops, with only one patch visible."""
    observation = patches.mask_observation(np.arange(patches.patch_count) == patch_index)
    observation.terrain.blocked = scene.observation.terrain.blocked  # It determines the crops' orientation.
    return extract_features(observation, scene.subgoals).crops[..., CROP_CHANNELS.index("free")]


def test_masked_network_matches_masking_of_observation(maze_trip):
    scene = maze_trip.scenes[-1]
    target = AttributionTarget(scene.decision.order[0])
    patches = PatchGrid(scene.observation, target.subgoal, 16)
    ranking = np.argsort(-attribute(scene, pixels=16).scores[: patches.panorama_patch_count])
    masks = np.ones((3, patches.patch_count))
    masks[1, ranking[0]] = masks[2, ranking[:3]] = 0  # With more, the panorama would be out of distribution.

    values = MaskedNetwork(scene, target, patches).compute_target(masks)

    expected_values = MaskedEstimator(scene, target, patches).compute_target(masks)
    assert expected_values[0] - expected_values[2] > 0.3
    np.testing.assert_allclose(values, expected_values, atol=0.03)


@pytest.mark.parametrize("goal", [(15, 6), (-5, 9), (150, 20)])
def test_crop_pixel_labels_match_map_patches(goal):
    scene = make_corridor_scene("default", goal)
    target = AttributionTarget(scene.subgoal_ids[0])
    patches = PatchGrid(scene.observation, target.subgoal, 4)

    labels = MaskedNetwork(scene, target, patches).input_labels[1].numpy()

    free_by_patch = np.array([render_free_crops(scene, patches, index) for index in range(patches.patch_count)])
    single_patch_mask = free_by_patch.max(0) > 150
    assert single_patch_mask[:, 0].sum() > 100
    assert (labels == free_by_patch.argmax(0))[single_patch_mask].mean() > 0.97
    for crop_index in np.ndindex(labels.shape[:2]):
        known_pixels = np.argwhere(free_by_patch.any(0)[crop_index])
        labeled_pixels = np.argwhere(labels[crop_index] < patches.patch_count)
        assert all(np.abs(known_pixels - pixel).max(1).min() <= 4 for pixel in labeled_pixels)
