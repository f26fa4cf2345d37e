"""The data for distillation: decisions as tree features, labeled with the reference estimator's estimates."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whynot.config import MAX_CANDIDATE_COUNT, Settings
from whynot.data.dataset import SubgoalDataset
from whynot.errors import ConfigError
from whynot.estimation.architecture import FeatureEstimator
from whynot.estimation.crop_transformer.augmentation import drop_images
from whynot.estimation.crop_transformer.features import CropFeatures
from whynot.estimation.loading import load_estimator
from whynot.estimation.protocol import Estimate, Estimator, uses_merged_subgoals
from whynot.estimation.sample import Sample
from whynot.estimation.tree.features import TREE_FEATURE_NAMES, compute_tree_features, extract_tree_features
from whynot.inspection.scene import Scene, list_inspectable_decision_ids, load_recorded_scenes
from whynot.io import expand_user
from whynot.mapping.grid import Floats
from whynot.planning.candidate_selection import clamp_success_cost, select_candidates
from whynot.planning.decision import Decision, ExclusionReason
from whynot.planning.ordering import Indices, OrderingProblem, solve_orders
from whynot.recording.trip_file import RECORDING_SUFFIX, Recording
from whynot.simulation.agents import NavigatorAgent, make_navigator
from whynot.simulation.caching import load_cached_traversability_map
from whynot.simulation.episodes import Episode, read_episodes
from whynot.simulation.robot import LASER_ONLY_CONFIG, GridRobot, RobotConfig
from whynot.simulation.runner import get_max_distance, run_episode

_ROBOT_DISTANCE_COLUMN = TREE_FEATURE_NAMES.index("robot_distance")
_LEAST_SUCCESS_COST_COLUMN = TREE_FEATURE_NAMES.index("least_success_cost")
_DECISION_STRIDE = 3  # Consecutive decisions are nearly identical, so only one in this many is used.


class DistillationSample(NamedTuple):
    """One decision, as arrays over its n subgoals.

    Attributes:
        features: Shape (n, len(TREE_FEATURE_NAMES)).
        estimates: Shape (n, 3), from the reference estimator.
        pairwise_distances_m: Shape (n, n).
        switch_costs_m: Shape (n,). All 0 if the robot had no active subgoal, or the source does not store it.
        is_merged: Whether the subgoals are merged ones.
    """

    features: NDArray[np.float32]
    estimates: Floats
    pairwise_distances_m: NDArray[np.float32]
    switch_costs_m: Floats
    is_merged: bool = False

    def build_ordering_problem(
        self, estimates: Floats, max_candidates: int, required_index: int | None
    ) -> tuple[Indices, OrderingProblem]:
        """Select candidates as the planner would with `estimates`, always including `required_index`.

        Returns:
            The candidates' indices, and their ordering problem without switch costs.
        """
        least_costs_m = self.features[:, _LEAST_SUCCESS_COST_COLUMN].tolist()
        estimates = np.array(list(map(clamp_success_cost, map(Estimate._make, estimates.tolist()), least_costs_m)))
        robot_distances_m = self.features[:, _ROBOT_DISTANCE_COLUMN].astype(np.float64)
        indices, failure_cost_m = select_candidates(estimates, robot_distances_m, max_candidates, required_index)
        distances_m = self.pairwise_distances_m[indices[:, None], indices].astype(np.float64)
        return indices, OrderingProblem(estimates[indices], robot_distances_m[indices], distances_m, failure_cost_m)

    def compute_expected_costs(
        self, estimates: Floats, max_candidates: int = MAX_CANDIDATE_COUNT, required_index: int | None = None
    ) -> Floats:
        """Compute the expected cost in meters (minus the Q-value) with each subgoal first.

        The cost is infinite for a subgoal that is not a candidate. `required_index` defaults to the active subgoal.
        """
        if required_index is None and self.switch_costs_m.any():
            required_index = int(self.switch_costs_m.argmin())
        indices, problem = self.build_ordering_problem(estimates, max_candidates, required_index)
        costs_m = np.full(len(estimates), np.inf)
        costs_m[indices] = solve_orders(problem)[0]
        return costs_m


def gather_cases(
    sources: Iterable[Path | str | Episode],
    estimator: Estimator | str | Path = "default",
    *,
    most: int | None = None,
    rig: RobotConfig = LASER_ONLY_CONFIG,
) -> Iterator[DistillationSample]:
    """Yield distillation samples, labeled by `estimator`.

    Args:
        sources: Recordings, directories of recordings, data sets, and episodes or episode files for `estimator`
            to drive.
        most: The maximum number of samples from each source.
    """
    reference = load_estimator(estimator)
    # All sources are opened first, so that an invalid one is rejected before any work is done.
    for samples in [_open_source(source, reference, most, rig) for source in sources]:
        yield from islice(samples, most)


def collect_episode_samples(
    reference: Estimator, behavior_estimator: Estimator, episode: Episode, robot_config: RobotConfig
) -> list[DistillationSample]:
    """Simulate `episode` with `behavior_estimator` planning, and label its decisions with `reference`."""
    robot = GridRobot(load_cached_traversability_map(episode.map, Settings().robot_radius), episode, robot_config)
    navigator, samples = make_navigator(robot, estimator=behavior_estimator), []

    def record_sample(decision: Decision) -> None:
        if decision.subgoals and decision.id % _DECISION_STRIDE == 0:
            scene = replace(Scene.of(navigator, decision), estimator=reference, is_what_if=True)
            samples.append(_convert_scene(scene))

    max_distance_m = get_max_distance(math.dist(episode.start, episode.goal))
    run_episode(robot, NavigatorAgent(navigator, record_sample), max_distance_m=max_distance_m)
    return samples


def _open_source(
    source: Path | str | Episode, reference: Estimator, max_count: int | None, robot_config: RobotConfig
) -> Iterator[DistillationSample]:
    """Validate `source` now, and return a lazy iterator over its samples."""
    if isinstance(source, Episode):
        return _simulate_episodes([source], reference, robot_config)
    if (path := expand_user(source)).suffix == ".jsonl":
        return _simulate_episodes(read_episodes(path), reference, robot_config)
    if recording_paths := sorted(path.glob(f"*{RECORDING_SUFFIX}")) if path.is_dir() else [path]:
        recordings = list(map(Recording, recording_paths))
        return (sample for recording in recordings for sample in _read_recording(recording, reference))
    dataset = SubgoalDataset([path])
    if not (isinstance(reference, FeatureEstimator) and reference.feature_set == dataset.architecture.feature_set):
        raise ConfigError(
            f"the data set {path} is read as cached features, so the estimator must be a crop_transformer or a tree,"
            f" got {type(reference).__name__}; give recordings instead"
        )
    indices = np.linspace(0, len(dataset) - 1, min(len(dataset), max_count or len(dataset))).astype(int)
    estimate = reference.estimate_from_features
    samples = (_convert_dataset_sample(dataset[index], estimate, robot_config) for index in indices)
    return (sample._replace(is_merged=dataset.has_merged_subgoals) for sample in samples)


def _simulate_episodes(
    episodes: list[Episode], reference: Estimator, robot_config: RobotConfig
) -> Iterator[DistillationSample]:
    for episode in episodes:
        yield from collect_episode_samples(reference, reference, episode, robot_config)


def _read_recording(recording: Recording, reference: Estimator) -> Iterator[DistillationSample]:
    decision_ids = set(list_inspectable_decision_ids(recording)[::_DECISION_STRIDE])
    return map(_convert_scene, load_recorded_scenes(recording, decision_ids, reference, what_if=True))


def _convert_scene(scene: Scene) -> DistillationSample:
    """Use the scene estimator's raw estimates, and omit subgoals that were excluded for any reason but low priority."""
    omitted_ids = {subgoal.id for subgoal in scene.decision.set_aside if subgoal.reason != ExclusionReason.UNPROMISING}
    rows = [row for row, subgoal_id in enumerate(scene.subgoal_ids) if subgoal_id not in omitted_ids]
    switch_costs_m = {candidate.id: candidate.switch_cost for candidate in scene.decision.subgoals}
    default_switch_cost_m = min((cost_m for cost_m in switch_costs_m.values() if cost_m), default=0.0)
    positions = [scene.subgoals[row].position for row in rows]
    return DistillationSample(
        features=extract_tree_features(scene.observation, scene.subgoals)[rows],
        estimates=scene.estimates[rows],
        pairwise_distances_m=scene.observation.terrain.compute_pairwise_distances(positions).astype(np.float32),
        switch_costs_m=np.array([switch_costs_m.get(scene.subgoal_ids[row], default_switch_cost_m) for row in rows]),
        is_merged=uses_merged_subgoals(scene.estimator),
    )


def _convert_dataset_sample(
    sample: Sample, estimate_from_features: Callable[[CropFeatures], list[Estimate]], robot_config: RobotConfig
) -> DistillationSample:
    # A tree for a robot with no camera must not be fitted to what the images contribute.
    features = sample.features if robot_config.camera else drop_images(sample.features)
    estimates = np.array(estimate_from_features(features))
    return DistillationSample(
        compute_tree_features(features), estimates, sample.pairwise_distances_m, np.zeros(len(estimates))
    )
