import shutil
import zipfile
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.onnx_export import skip_onnx_export

from whynot import Recorder, Recording
from whynot.data.dataset import SubgoalDataset
from whynot.data.hindsight_labeling import label_recordings
from whynot.errors import ConfigError
from whynot.estimation.oracle import Oracle, SubgoalGroundTruth
from whynot.estimation.torch_runner import use_single_thread
from whynot.evaluation.evaluator import evaluate_episodes
from whynot.evaluation.results import Setup
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import find_subgoals
from whynot.parallel import TaskRunner
from whynot.recording.trip_file import RecordedFrame
from whynot.simulation.caching import load_cached_traversability_map
from whynot.training.config import TrainConfig
from whynot.training.trainer import train_model

IN_PROCESS = TaskRunner(jobs=1)


@pytest.fixture(scope="module")
def true_map():
    return load_cached_traversability_map("building:2", 0.22)


@pytest.fixture(scope="module")
def recording_paths(true_map, tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("trips"), np.random.default_rng(0)
    episodes = [true_map.sample_episode(rng, min_separation_m=20) for _ in range(2)]
    list(evaluate_episodes(Setup(estimator="geometric"), episodes, None, IN_PROCESS, recording_directory=directory))
    return sorted(directory.iterdir())


@pytest.fixture(scope="module")
def labeled_directory(recording_paths, tmp_path_factory):
    """The first recording, labeled from its own map, with images."""
    directory = tmp_path_factory.mktemp("labeled")
    label(recording_paths[:1], directory, include_images=True)
    return directory


def label(recording_paths, directory, reference_map_path=None, **options):
    list(label_recordings(recording_paths, reference_map_path, directory, IN_PROCESS, **options))
    return SubgoalDataset([directory])


def write_map(directory, cells, resolution_m, origin):
    cv2.imwrite(str(directory / "map.png"), np.where(cells[::-1] == 0, 254, 0).astype(np.uint8))
    keys = f"resolution: {resolution_m}, origin: {origin}, negate: 0, occupied_thresh: 0.65, free_thresh: 0.196"
    (directory / "map.yaml").write_text(f"{{image: map.png, {keys}}}")
    return directory / "map.yaml"


def concatenate_success_labels(dataset):
    return np.concatenate([sample.labels.success for sample in dataset])


def list_member_kinds(directory):
    (shard_path,) = directory.iterdir()
    with zipfile.ZipFile(shard_path) as archive:
        return {name.partition("/")[0] for name in archive.namelist()}


def test_labels_from_last_map_never_contradict_true_map(recording_paths, true_map):
    recording, label_pairs = Recording(recording_paths[0]), []
    hindsight_oracle = Oracle.from_later_map(recording.last_frame.grid, recording.settings)
    oracles = hindsight_oracle, true_map.oracle
    for decision, grid, _ in recording:
        if decision.subgoals:
            planning_map = PlanningMap(grid, decision.pose, decision.goal)
            subgoals = find_subgoals(planning_map)
            label_pairs.append([SubgoalGroundTruth(oracle, planning_map, subgoals).success for oracle in oracles])
    hindsight_labels, true_labels = np.concatenate(label_pairs, axis=1)
    has_label = ~np.isnan(hindsight_labels)
    assert set(hindsight_labels[has_label]) == {0, 1}
    assert not has_label.all()
    np.testing.assert_array_equal(hindsight_labels[has_label], true_labels[has_label])


def test_label_recordings_stores_copied_recording_once(recording_paths, labeled_directory, tmp_path):
    directory = shutil.copytree(labeled_directory, tmp_path / "data")
    paths = [*recording_paths, shutil.copy(recording_paths[0], tmp_path / "copy.trip")]
    assert len(list(label_recordings(paths, None, directory, IN_PROCESS, include_images=True))) == 3
    assert len(list(directory.iterdir())) == 2


def test_train_model_with_missing_labels_reduces_loss(labeled_directory, tmp_path):
    dataset = SubgoalDataset([labeled_directory])
    assert np.isnan(concatenate_success_labels(dataset)).any()
    config = TrainConfig(network={"channels": 8, "width": 16}, batch=4, epochs=280 / len(dataset), loss="both")
    with use_single_thread(), skip_onnx_export():
        losses = [sum(progress.losses.values()) for progress in train_model(config, dataset, tmp_path / "model")]
    assert np.mean(losses[-15:]) < 0.8 * np.mean(losses[:15])


def test_reference_map_at_other_resolution_replaces_labels(recording_paths, labeled_directory, true_map, tmp_path):
    directory = shutil.copytree(labeled_directory, tmp_path / "data")
    map_path = write_map(tmp_path, true_map.world.grid.cells.repeat(2, 0).repeat(2, 1), 0.05, [0.01, 0.02, 0])
    label(recording_paths[:1], directory, map_path, recorded_goal_only=True)
    dataset = label(recording_paths[:1], directory)  # Without a map, the better labels are retained.
    assert len(list(directory.iterdir())) == 1
    assert set(concatenate_success_labels(dataset)) == {0, 1}


def test_label_recordings_with_include_images_stores_them(labeled_directory):
    assert {"panoramas", "views"} <= list_member_kinds(labeled_directory)
    assert len(SubgoalDataset([labeled_directory])[0].features.images)


def test_label_recordings_by_default_removes_all_images(recording_paths, labeled_directory, tmp_path):
    directory = shutil.copytree(labeled_directory, tmp_path / "data")
    dataset = label(recording_paths[:1], directory)
    assert list_member_kinds(directory) == {"samples", "observations", "oracles"}
    assert not any(len(sample.features.images) for sample in dataset)


def test_reference_map_adds_goals_unless_recorded_goal_only(recording_paths, true_map, tmp_path):
    arguments = recording_paths[:1], tmp_path / "data", write_map(tmp_path, true_map.world.grid.cells, 0.1, [0, 0, 0])
    recorded_goal_count = len(label(*arguments, recorded_goal_only=True))
    assert len(label(*arguments)) > 2 * recorded_goal_count


def test_reference_map_in_other_frame_raises(recording_paths, true_map, tmp_path):
    with pytest.raises(ConfigError, match="--map"):
        label(recording_paths, tmp_path / "data", write_map(tmp_path, true_map.world.grid.cells, 0.1, [3, 2, 0]))


def test_label_recordings_skips_decisions_moved_by_loop_closure(recording_paths, labeled_directory, tmp_path):
    recording, recorder = Recording(recording_paths[0]), Recorder(tmp_path / "drifted.trip")
    for decision, grid, _ in recording:
        drift = np.array([1.2, 1.2, 0.0]) * (decision.id < recording.last_frame.decision.id / 2)
        drifted_decision = decision.model_copy(update={"pose": tuple(drift + decision.pose)})
        drifted_grid = replace(grid, origin=tuple(drift + grid.origin))
        recorder.add_frame(recording.settings, RecordedFrame(drifted_decision, drifted_grid))
    assert 0 < len(label([recorder.path], tmp_path / "data")) < 0.6 * len(SubgoalDataset([labeled_directory]))
