import pytest

from whynot.estimation.loading import load_estimator
from whynot.inspection import draw_episodes
from whynot.inspection.saliency.localization_benchmark import average_metrics, evaluate_methods, sample_labeled_decision


@pytest.fixture(scope="module")
def labeled_decisions():
    estimator, episodes = load_estimator("maze"), draw_episodes([], "maze", 5, radius=0.22, seed=1)
    return [labeled for episode in episodes if (labeled := sample_labeled_decision(episode, estimator))]


@pytest.fixture(scope="module")
def mean_metrics(labeled_decisions):
    method = "integrated_gradients"
    return average_metrics([evaluate_methods(labeled, [method]) for labeled in labeled_decisions])[method]


def test_sample_labeled_decision_masks_green_pixels(labeled_decisions):
    assert labeled_decisions
    for scene, mark_mask, onward_mark_mask in labeled_decisions:
        red, green, _ = scene.observation.views[scene.decision.order[0]].panorama[mark_mask].mean(0)
        assert green > 2 * red
        assert mark_mask[onward_mark_mask].all()


def test_integrated_gradients_localize_onward_marks(mean_metrics):
    assert mean_metrics["auc_onward"] > 0.95


def test_integrated_gradients_pass_randomization_check(mean_metrics):
    assert abs(mean_metrics["likeness"]) < 0.2


def test_integrated_gradients_pass_deletion_check(mean_metrics):
    assert mean_metrics["deletion"] > 3 * mean_metrics["random_deletion"]
