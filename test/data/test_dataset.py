import zipfile
from copy import copy

import numpy as np
import pytest
import safetensors.numpy
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii
from support.stored_files import STORED_DIRECTORY

from whynot import Observation, Settings
from whynot.data.dataset import ShardWriter, SubgoalDataset, make_sample
from whynot.errors import FileAccessError, FileFormatError
from whynot.estimation.oracle import Oracle
from whynot.estimation.protocol import View
from whynot.estimation.registry import load_architecture
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import find_subgoals


def open_without_cache(directory):
    """Open a data set for a copy of the default architecture whose features no shard caches."""
    architecture = copy(load_architecture())
    architecture.feature_set = "uncached"
    return SubgoalDataset([directory], architecture)


@pytest.fixture
def corridor_decision(tmp_path):
    """The observation and subgoals of a shard in `tmp_path`, which holds that decision twice."""
    grid, settings = grid_from_ascii(CORRIDOR, origin=(0.013, -0.007, 0.0)), Settings(robot_radius=0.15)
    planning_map = PlanningMap(grid, CORRIDOR_POSE, (15.0, 6.0), settings)
    subgoals = find_subgoals(planning_map)
    view = View(np.random.default_rng(0).integers(256, size=(128, 512, 3), dtype=np.uint8), CORRIDOR_POSE)
    observation = Observation(planning_map, {subgoal.id: view for subgoal in subgoals[1:]})
    writer, oracle = ShardWriter(), Oracle.from_later_map(grid, settings)
    for _ in range(2):
        writer.add_sample(
            make_sample(writer.architecture, oracle, observation, subgoals), oracle, observation, subgoals
        )
    (tmp_path / "shard.zip").write_bytes(writer.finish([]))
    return observation, subgoals


def test_load_observation_returns_what_was_written(corridor_decision, tmp_path):
    def describe(observation, subgoals):
        planning_map = observation.terrain
        state = planning_map.pose, planning_map.goal, planning_map.settings, planning_map.grid.origin
        return [state, planning_map.grid.cells, observation.views, [vars(subgoal) for subgoal in subgoals]]

    np.testing.assert_equal(describe(*SubgoalDataset([tmp_path]).load_observation(1)), describe(*corridor_decision))


def test_shard_writer_stores_shared_view_and_oracle_once(corridor_decision, tmp_path):
    with zipfile.ZipFile(tmp_path / "shard.zip") as archive:
        assert [name for name in archive.namelist() if name.startswith(("views", "oracles"))] == [
            "oracles/0",
            "views/0",
        ]


def test_recomputed_sample_with_incomplete_oracle_equals_cached(corridor_decision, tmp_path):
    np.testing.assert_equal(open_without_cache(tmp_path)[0], SubgoalDataset([tmp_path])[0])


def test_recomputed_collected_samples_equal_cached(building_directory):
    cached, uncached = SubgoalDataset([building_directory]), open_without_cache(building_directory)
    for index in range(0, len(cached), 15):
        np.testing.assert_equal(uncached[index], cached[index])


def test_dataset_reads_repeated_directory_once(corridor_decision, tmp_path):
    assert len(SubgoalDataset([tmp_path, tmp_path])) == 2


def test_dataset_mixes_format_versions(corridor_decision, tmp_path):
    samples = list(SubgoalDataset([STORED_DIRECTORY / "data", tmp_path]))
    assert len(samples) == 6
    for sample in samples:
        np.testing.assert_array_equal(sample.robot_distances_m, sample.features.scalars[:, 0])


def test_load_observation_from_version_1_raises():
    with pytest.raises(FileFormatError, match="version 1"):
        SubgoalDataset([STORED_DIRECTORY / "data"]).load_observation(0)


def test_dataset_empty_directory_raises(tmp_path):
    with pytest.raises(FileAccessError):
        SubgoalDataset([tmp_path])


def test_dataset_truncated_shard_raises(corridor_decision, tmp_path):
    (tmp_path / "truncated.zip").write_bytes((tmp_path / "shard.zip").read_bytes()[:5000])
    with pytest.raises(FileFormatError, match=r"truncated\.zip"):
        SubgoalDataset([tmp_path])


def test_load_observation_with_oversized_runs_raises(corridor_decision, tmp_path):
    with zipfile.ZipFile(tmp_path / "shard.zip", "a") as archive:
        arrays = safetensors.numpy.load(archive.read("observations/0"))
        arrays["run_lengths"] = np.full_like(arrays["run_lengths"], 2**32 - 1)
        archive.writestr("observations/2", safetensors.numpy.save(arrays))
        archive.writestr("samples/2", archive.read("samples/0"))
    with pytest.raises(FileFormatError, match="cells"):
        SubgoalDataset([tmp_path]).load_observation(2)
