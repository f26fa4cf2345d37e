import shutil

import numpy as np
import pytest
from support.datasets import BUILDING_CONFIG, TRIP_COUNT

from whynot import Navigator
from whynot.data.collection import CollectionConfig, _run_trip, collect_shards
from whynot.data.dataset import SubgoalDataset
from whynot.errors import ConfigError, EstimatorError
from whynot.mapping.grid import OCCUPIED
from whynot.parallel import TaskRunner
from whynot.simulation.registry import load_world
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.traversability import TraversabilityMap

IN_PROCESS = TaskRunner(jobs=1)


@pytest.fixture(scope="module")
def samples(building_directory):
    return list(SubgoalDataset([building_directory]))


def test_collect_shards_recreates_only_missing_shard_exactly(building_directory, tmp_path):
    shutil.copytree(building_directory, tmp_path, dirs_exist_ok=True)
    (tmp_path / "000001.zip").unlink()
    modification_time_ns = (tmp_path / "000000.zip").stat().st_mtime_ns
    assert list(collect_shards(BUILDING_CONFIG, tmp_path, TRIP_COUNT, IN_PROCESS)) == [6, 6]
    assert (tmp_path / "000001.zip").read_bytes() == (building_directory / "000001.zip").read_bytes()
    assert (tmp_path / "000000.zip").stat().st_mtime_ns == modification_time_ns


def test_collect_shards_with_other_config_raises(building_directory):
    with pytest.raises(ConfigError, match="seed"):
        list(collect_shards(CollectionConfig(seed=4), building_directory, TRIP_COUNT, IN_PROCESS))


def test_collected_samples_are_fully_labeled(samples):
    assert len(samples) > 30
    assert all(np.isfinite(sample.labels).all() for sample in samples)


def test_collected_samples_of_exact_map_have_a_success(building_directory, tmp_path):
    """On a noisy map, a wall that is mapped too thick can hide the only subgoal that succeeds."""
    shutil.copy(building_directory / "000000.zip", tmp_path)
    assert {sample.labels.success.max() for sample in SubgoalDataset([tmp_path])} == {1}


def test_collected_samples_have_consistent_shapes(samples):
    for features, targets, _, robot_distances_m, pairwise_distances_m in samples:
        subgoal_count = len(features.scalars)
        assert pairwise_distances_m.shape == (subgoal_count, subgoal_count)
        assert len(targets["connectivity"]) == len(robot_distances_m) == subgoal_count
        assert len(features.images) == (features.view_geometry[:, 0] >= 0).sum()


def test_run_trip_skips_occupied_goal_but_raises_other_errors(monkeypatch):
    class EmptyEstimator:
        def estimate(self, observation, subgoals):
            return []

    traversability_map, rng = TraversabilityMap(load_world("building:2"), 0.22), np.random.default_rng(0)
    episode = traversability_map.sample_episode(rng, min_separation_m=20)
    robot = GridRobot(traversability_map, episode, RobotConfig(noisy=True, camera=False))
    wall_position = robot.mapper.grid.cell_to_world(np.argwhere(robot.mapper.grid.cells == OCCUPIED)[0])
    monkeypatch.setattr(traversability_map, "sample_position_near", lambda *_: wall_position)
    with pytest.raises(EstimatorError):
        _run_trip(robot, Navigator(estimator=EmptyEstimator()), rng)
