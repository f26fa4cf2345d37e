import sys
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from support.inspection import corridor_to_world, make_corridor_scene
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Estimate, Navigator, why_not
from whynot.errors import ConfigError, InvalidInputError, MissingDependencyError, UnknownSubgoalError
from whynot.estimation.loading import load_estimator
from whynot.explaining.explanation import runner_up
from whynot.inspection import Scene, attribute, check, evidence
from whynot.inspection.attribution_target import AttributionTarget
from whynot.inspection.saliency.methods import METHODS, make_black_box_estimator, make_masked_estimator
from whynot.inspection.saliency.scoring import UnsupportedArchitectureError

BLACK_BOX_METHODS = [name for name, method in METHODS.items() if not method.needs_gradients]
SALIENT_PIXEL = (100, 300)
SALIENT_POSITION = corridor_to_world(6.55, 1.25)


class TwoInputEstimator:
    """The first subgoal's p_success depends only on SALIENT_PIXEL's red value, and on SALIENT_POSITION being free."""

    def estimate(self, observation, subgoals):
        panorama, planning_map = observation.views[subgoals[0].id].panorama, observation.terrain
        is_free = planning_map.free[planning_map.grid.world_to_cell(SALIENT_POSITION)]
        odds = panorama[SALIENT_PIXEL][0] / 50 * (1 + is_free)
        return [Estimate(odds / (1 + odds), 20, 5)] + [Estimate(0.5, 20, 5)] * (len(subgoals) - 1)


@pytest.fixture(scope="module")
def geometric_scene():
    return make_corridor_scene("geometric")


@pytest.fixture(scope="module")
def two_input_scene():
    panorama = np.full((128, 512, 3), 20, np.uint8)
    panorama[96:104, 296:304] = 250
    return make_corridor_scene(TwoInputEstimator(), panorama=panorama)


@pytest.fixture(scope="module", params=BLACK_BOX_METHODS)
def two_input_attribution(request, two_input_scene):
    return attribute(two_input_scene, two_input_scene.subgoal_ids[0], method=request.param, pixels=32)


@pytest.fixture(scope="module")
def maze_attribution(maze_trip):
    return attribute(maze_trip.scenes[-1])


def test_black_box_method_ranks_both_true_inputs_first(two_input_attribution):
    patches = two_input_attribution.patches
    cell = patches.grid.world_to_cell(SALIENT_POSITION)
    expected_patches = {patches.pixel_labels[SALIENT_PIXEL], patches.cell_labels[cell]}
    assert set(np.argsort(-two_input_attribution.scores)[:2]) == expected_patches
    assert two_input_attribution.fidelity is None or two_input_attribution.fidelity > 0.9


def test_black_box_heatmaps_peak_at_true_inputs(two_input_attribution):
    patches, map_heat = two_input_attribution.patches, two_input_attribution.map_heat
    row, column = np.array(patches.grid.world_to_cell(SALIENT_POSITION)) // patches.map_patch_size_cells
    assert map_heat[row, column] == map_heat.max() > 0
    panorama_heat = two_input_attribution.panorama_heat
    assert panorama_heat[112, 304] == pytest.approx(panorama_heat.max(), abs=0.01)


def test_check_with_black_box_estimator_runs_only_deletion(two_input_attribution):
    result = check(two_input_attribution)
    assert result.rank_correlation is None
    assert result.deletion > 2 * result.random_deletion


@pytest.mark.parametrize("property", Estimate._fields)
def test_integrated_gradients_sum_to_change_from_baseline(maze_trip, property):
    scene = maze_trip.scenes[-1]
    attribution = attribute(scene, runner_up(scene.decision), property)
    model = make_masked_estimator(scene, attribution.target, attribution.patches)

    change = (model.compute_target(model.all_visible) - model.compute_target(~model.all_visible)).item()

    assert attribution.scores.sum() == pytest.approx(change, abs=0.1 * np.abs(attribution.scores).sum())
    estimate = Estimate(*scene.estimates[scene.get_subgoal_index(attribution.target.subgoal)])
    assert attribution.value == pytest.approx(getattr(estimate, property), 0.02)


@pytest.mark.parametrize("method", ["gradient", "integrated_gradients"])
def test_attribute_without_panorama_scores_only_map(method):
    attribution = attribute(make_corridor_scene("default"), method=method)
    assert attribution.to_dict()["panorama"] is None
    assert np.abs(attribution.map_heat).max() == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "expected_error", "expected_pattern"),
    [
        ({"method": "gradient"}, UnsupportedArchitectureError, "'gradient'.*geometric.*occlusion"),
        ({"method": "magic"}, ConfigError, "'magic'"),
        ({"subgoal": 99}, UnknownSubgoalError, "99"),
        ({"property": "luck"}, ConfigError, "'luck'"),
        ({"pixels": 0}, ConfigError, "pixels"),
    ],
)
def test_attribute_with_invalid_option_raises(geometric_scene, options, expected_error, expected_pattern):
    with pytest.raises(expected_error, match=expected_pattern):
        attribute(geometric_scene, **options)


@pytest.fixture
def other_architecture_scene(monkeypatch):
    """A scene whose network does not have the input features that `MaskedNetwork` supports."""
    monkeypatch.setattr("whynot.inspection.saliency.methods.FEATURE_SET", "other_features")
    return make_corridor_scene("default")


def test_attribute_with_other_architecture_defaults_to_occlusion(other_architecture_scene):
    assert attribute(other_architecture_scene, pixels=64).method == "occlusion"


def test_gradient_method_with_other_architecture_raises(other_architecture_scene):
    with pytest.raises(UnsupportedArchitectureError):
        attribute(other_architecture_scene, method="integrated_gradients")


@pytest.fixture
def without_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setitem(sys.modules, "captum", None)


def test_attribute_without_torch_defaults_to_occlusion(without_torch):
    assert attribute(make_corridor_scene("default"), pixels=64).method == "occlusion"


def test_gradient_method_without_torch_names_extra(without_torch):
    with pytest.raises(MissingDependencyError, match=r"\[inspect\]"):
        attribute(make_corridor_scene("default"), method="gradient")


@pytest.mark.parametrize(("use_gradients", "expected_method"), [(True, "integrated_gradients"), (False, "occlusion")])
def test_evidence_uses_gradients_unless_disabled(use_gradients, expected_method):
    scene = make_corridor_scene("default")
    target = AttributionTarget(scene.decision.order[0], "p_success")
    assert evidence(scene, target, use_gradients=use_gradients).method == expected_method


def test_black_box_occlusion_matches_occlusion_of_network_inputs(maze_trip):
    """A patch of this size makes the panorama out of distribution, which must not discard it."""
    scene = maze_trip.scenes[-1]
    expected = attribute(scene, method="occlusion", pixels=32)

    model = make_black_box_estimator(scene, expected.target, expected.patches)
    actual = METHODS["occlusion"].compute_scores(model)

    patch_count = expected.patches.panorama_patch_count
    assert np.abs(expected.scores[:patch_count]).max() > 0.3
    np.testing.assert_allclose(actual.scores[:patch_count], expected.scores[:patch_count], atol=0.05)


def test_evidence_with_two_salient_patches_matches_occlusion_with_fewer_runs(two_input_scene):
    expected = attribute(two_input_scene, two_input_scene.subgoal_ids[0], method="occlusion", pixels=32)

    with patch.object(TwoInputEstimator, "estimate", autospec=True, side_effect=TwoInputEstimator.estimate) as estimate:
        actual = evidence(two_input_scene, expected.target, use_gradients=False)

    assert np.count_nonzero(expected.scores) == 2
    np.testing.assert_allclose(actual.scores, expected.scores)
    assert 0 < estimate.call_count < 0.6 * expected.patches.patch_count


def test_panorama_heat_is_normalized_by_sample_count(maze_attribution):
    sample_counts = maze_attribution.sample_counts
    assert sample_counts[: maze_attribution.patches.panorama_patch_count].max() > 3 * np.median(sample_counts)

    heatmap = replace(maze_attribution, scores=sample_counts).panorama_heat  # Every sample contributes equally.

    assert np.percentile(heatmap, 5) > 0.99 * heatmap.max() > 0


def test_text_with_original_estimator_omits_recorded_value(maze_attribution):
    assert "decision itself" not in maze_attribution.text


def test_text_with_other_estimator_gives_recorded_value(maze_trip):
    scene = replace(maze_trip.scenes[-1], estimator=load_estimator("geometric"))
    assert "decision itself" in attribute(scene, pixels=64).text


def test_evidence_with_no_salient_patch_says_so(geometric_scene):
    decision = geometric_scene.decision
    assert "No patch bears on" in evidence(geometric_scene, why_not(decision, decision.order[1])).text


def test_evidence_with_explanation_of_other_decision_raises(maze_trip, geometric_scene):
    explanation = why_not(geometric_scene.decision, geometric_scene.subgoal_ids[0])
    with pytest.raises(InvalidInputError):
        evidence(maze_trip.scenes[0], explanation)


def test_evidence_after_intervention_uses_corrected_estimate():
    navigator, grid, goal = Navigator(), grid_from_ascii(CORRIDOR), (15, 6)
    first_decision = navigator.decide(grid, CORRIDOR_POSE, goal)
    intervention = navigator.accept(why_not(first_decision, runner_up(first_decision)))
    scene, change = Scene.of(navigator, navigator.decide(grid, CORRIDOR_POSE, goal)), intervention.changes[0]

    attribution = evidence(scene, AttributionTarget(change.subgoal, change.property))

    assert attribution.value == pytest.approx(change.after, abs=0.03)
