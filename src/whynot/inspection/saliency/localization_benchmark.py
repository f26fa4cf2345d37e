"""Benchmarks the saliency methods in the guided maze, where the ground truth is the green marks on the floor."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from whynot.config import Settings
from whynot.estimation.protocol import Estimator
from whynot.inspection.saliency.attribution import Attribution
from whynot.inspection.saliency.sanity_checks import check, check_shapley, compute_randomized_attribution
from whynot.inspection.saliency.scoring import attribute
from whynot.inspection.scene import Scene
from whynot.mapping.grid import Mask
from whynot.navigation.navigator import Navigator
from whynot.planning.decision import Decision
from whynot.simulation.agents import NavigatorAgent
from whynot.simulation.caching import load_cached_traversability_map
from whynot.simulation.camera.appearance import SceneAppearance
from whynot.simulation.camera.rendering import PanoramaRenderer
from whynot.simulation.episodes import Episode
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.runner import run_episode

MetricsByMethod = dict[str, dict[str, float | None]]

_MAX_TRIP_DISTANCE_M = 40.0
_PIXEL_SUBSAMPLE = np.s_[::2, ::2]  # A quarter of the pixels gives the same AUC, faster.


class LabeledDecision(NamedTuple):
    """A decision, with ground-truth masks over the chosen subgoal's panorama.

    Attributes:
        mark_mask: The pixels that show any mark.
        onward_mark_mask: Those that show a mark between the camera and the goal. The others lead back to the start,
            and carry no information.
    """

    scene: Scene
    mark_mask: Mask
    onward_mark_mask: Mask


def sample_labeled_decision(episode: Episode, estimator: Estimator) -> LabeledDecision | None:
    """Run the start of `episode`, and label one random decision with two or more candidates, correct or not.

    Returns:
        None if there is no such decision, or the sampled one shows no onward mark.
    """
    traversability_map = load_cached_traversability_map(episode.map, Settings().robot_radius)
    navigator, scenes = Navigator(estimator=estimator, budget=None), []

    def record_scene(decision: Decision) -> None:
        if len(decision.subgoals) > 1:
            scenes.append(Scene.of(navigator, decision))

    robot = GridRobot(traversability_map, episode, RobotConfig())
    run_episode(robot, NavigatorAgent(navigator, record_scene), max_distance_m=_MAX_TRIP_DISTANCE_M)
    if not scenes:
        return None
    scene = scenes[np.random.default_rng(list(episode.map.encode())).integers(len(scenes))]
    panorama, pose = scene.observation.views[scene.decision.order[0]]
    world, guide_path = traversability_map.world, traversability_map.plan_shortest_path(episode.start, episode.goal)
    mark_positions = SceneAppearance(world, guide_path=guide_path).mark_positions
    onward_positions = mark_positions[np.linalg.norm(mark_positions - pose[:2], axis=1).argmin() :]
    # The pose determines the rendering, noise included, so any pixel that differs from the unmarked maze is a mark.
    unmarked_panorama = PanoramaRenderer(world, guide_path=None).render(pose)
    onward_panorama = PanoramaRenderer(world, guide_path=onward_positions).render(pose)
    mark_mask = (panorama != unmarked_panorama).any(-1)
    onward_mark_mask = mark_mask & (onward_panorama != unmarked_panorama).any(-1)
    return LabeledDecision(scene, mark_mask, onward_mark_mask) if onward_mark_mask[_PIXEL_SUBSAMPLE].any() else None


def evaluate_methods(labeled: LabeledDecision, method_names: Iterable[str]) -> MetricsByMethod:
    """Compute each method's AUCs and sanity checks, for the chosen subgoal's p_success or for its choice."""
    metrics: MetricsByMethod = {}
    for name in method_names:
        attribution = attribute(labeled.scene, method=name)
        randomized = compute_randomized_attribution(attribution)
        metrics[name] = {
            "auc": _compute_auc(attribution, labeled, labeled.mark_mask),
            "auc_onward": _compute_auc(attribution, labeled, labeled.onward_mark_mask),
            "random_auc": _compute_auc(randomized, labeled, labeled.mark_mask) if randomized else None,
            "random_auc_onward": _compute_auc(randomized, labeled, labeled.onward_mark_mask) if randomized else None,
            **check(attribution, randomized).to_dict(),
            "fidelity": attribution.fidelity,
        }
    return metrics | {"shapley": check_shapley(labeled.scene).to_dict()}


def average_metrics(metrics_by_decision: Sequence[MetricsByMethod]) -> MetricsByMethod:
    def compute_mean(method: str, metric: str) -> float:
        return float(np.array([metrics[method][metric] for metrics in metrics_by_decision]).mean())

    return {
        method: {metric: None if value is None else compute_mean(method, metric) for metric, value in values.items()}
        for method, values in metrics_by_decision[0].items()
    }


def _compute_auc(attribution: Attribution, labeled: LabeledDecision, positive_mask: Mask) -> float:
    """Compute the ROC AUC of the heatmap's magnitude, for `positive_mask` against the pixels that show no mark."""
    included_mask = (positive_mask | ~labeled.mark_mask)[_PIXEL_SUBSAMPLE]
    magnitudes = np.abs(attribution.panorama_heat)[_PIXEL_SUBSAMPLE]
    return float(roc_auc_score(positive_mask[_PIXEL_SUBSAMPLE][included_mask], magnitudes[included_mask]))
