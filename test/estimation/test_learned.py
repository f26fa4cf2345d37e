from functools import cache

import cv2
import numpy as np
import pytest

from whynot import Navigator
from whynot.estimation.inference import select_subgoals_to_estimate
from whynot.estimation.loading import load_estimator
from whynot.evaluation.evaluator import evaluate_episodes
from whynot.evaluation.results import Setup
from whynot.parallel import TaskRunner
from whynot.simulation.caching import load_cached_traversability_map
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.traversability import draw_episodes


@cache
def get_robot(map_name="building:2"):
    """Return a robot at the start of an episode. Tests must not move it."""
    traversability_map = load_cached_traversability_map(map_name, 0.22)
    episode = traversability_map.sample_episode(np.random.default_rng(0), min_separation_m=20)
    return GridRobot(traversability_map, episode, RobotConfig())


def decide(robot, panorama, navigator=None):
    return (navigator or Navigator()).decide(robot.mapper.grid, robot.pose, robot.episode.goal, panorama=panorama)


def observe(map_name):
    robot, navigator = get_robot(map_name), Navigator()
    decide(robot, robot.render_panorama(), navigator)
    return navigator.observation, select_subgoals_to_estimate(navigator.subgoals)


def test_estimate_uses_in_distribution_panorama(caplog):
    robot = get_robot()
    assert decide(robot, robot.render_panorama()).subgoals != decide(robot, None).subgoals
    assert not caplog.records


@pytest.mark.parametrize("intensity_bound", [1, 12, 256])
def test_estimate_ignores_black_or_noise_panorama_with_warning(caplog, intensity_bound):
    panorama = np.random.default_rng(0).integers(intensity_bound, size=(256, 512, 3), dtype=np.uint8)
    assert decide(get_robot(), panorama) == decide(get_robot(), None)
    assert [record.levelname for record in caplog.records] == ["WARNING"]


def test_estimate_ignores_photographs(shared_data):
    paths, expected = sorted((shared_data / "panoramas").glob("*.jpg")), decide(get_robot(), None)
    assert [decide(get_robot(), cv2.imread(str(path))[..., ::-1]) == expected for path in paths] == [True] * 8


def test_estimate_is_invariant_to_subgoal_order():
    estimator, (observation, subgoals) = load_estimator(), observe("building:2")
    reversed_estimates = estimator.estimate(observation, subgoals[::-1])
    np.testing.assert_allclose(reversed_estimates[::-1], estimator.estimate(observation, subgoals), 1e-3, 1e-4)


def test_padded_batch_matches_separate_estimates():
    estimator, inputs = load_estimator(), [observe("building:2"), observe("building:3")]
    expected = [estimator.estimate(*item) for item in inputs]
    assert len(expected[0]) != len(expected[1])
    network = estimator.build_torch_network()
    batch = network.collate([estimator.extract_features(*item) for item in inputs])
    np.testing.assert_allclose(network(batch).to_estimates(batch).detach(), np.concatenate(expected), 1e-3, 1e-4)


@pytest.mark.parametrize("has_camera", [True, False])
def test_maze_model_is_near_optimal_only_with_camera(has_camera):
    episodes = list(draw_episodes([], "maze", 12, radius=0.22, seed=5))
    setup = Setup(estimator="maze", rig={"camera": has_camera})
    results = list(evaluate_episodes(setup, episodes, None, TaskRunner(jobs=1)))
    distance_ratio = sum(result.distance_m for result in results) / sum(result.known_map_m for result in results)
    assert (distance_ratio < 1.05) == has_camera
