import logging
import os
import shutil
import signal

import distributed
import numpy as np
import pytest
from support.stored_files import STORED_DIRECTORY

from whynot.errors import EstimatorError, InvalidInputError
from whynot.estimation.loading import find_model_file
from whynot.evaluation.evaluator import ResumeError, evaluate_episodes
from whynot.evaluation.metrics import merge_calibrations
from whynot.evaluation.results import Setup, append_result, read_runs
from whynot.parallel import TaskRunner
from whynot.simulation.caching import load_cached_estimator
from whynot.simulation.traversability import draw_episodes

SERIAL_RUNNER = TaskRunner(jobs=1)
GEOMETRIC_SETUP = Setup(estimator="geometric", rig={"camera": False})


def evaluate_serially(setup, episodes, output_path=None, **options):
    return list(evaluate_episodes(setup, episodes, output_path, SERIAL_RUNNER, **options))


@pytest.fixture(scope="module")
def episodes():
    return list(draw_episodes([], "building", 8, radius=0.22, seed=0))


@pytest.fixture(scope="module")
def geometric_results(episodes):
    return evaluate_serially(GEOMETRIC_SETUP, episodes[:4])


@pytest.fixture(scope="module")
def oracle_results(episodes):
    return evaluate_serially(Setup(planner="true_properties", calibration=True, rig={"camera": False}), episodes)


@pytest.fixture
def partial_runs_path(geometric_results, tmp_path):
    """A runs file with the results of the first two episodes."""
    path = tmp_path / "runs.jsonl"
    for result in geometric_results[:2]:
        append_result(path, result)
    return path


def test_evaluate_true_properties_is_near_known_map_distance(oracle_results):
    distances_m = [(result.distance_m, result.known_map_m, result.optimistic_m) for result in oracle_results]
    total_m, known_map_m, optimistic_m = np.sum(distances_m, axis=0)
    assert known_map_m <= total_m < min(1.05 * known_map_m, optimistic_m)


def test_evaluate_true_properties_is_perfectly_calibrated(oracle_results):
    calibration = merge_calibrations(oracle_results)
    assert (calibration.expected_calibration_error, calibration.brier_skill) == (0, 1)


def test_evaluate_chosen_calibration_counts_only_chosen_subgoals(oracle_results):
    weighed, chosen = (merge_calibrations(oracle_results, chosen_only=chosen_only) for chosen_only in (False, True))
    assert sum(chosen.succeeded) > 0.9 * chosen.sample_count
    assert sum(weighed.succeeded) < 0.5 * weighed.sample_count


def test_evaluate_truncated_output_resumes(episodes, geometric_results, partial_runs_path):
    partial_runs_path.write_bytes(partial_runs_path.read_bytes()[:-40])
    results = evaluate_serially(GEOMETRIC_SETUP, episodes[:3], partial_runs_path)
    assert results == read_runs(partial_runs_path) == geometric_results[:3]


def test_evaluate_output_of_other_setup_raises(episodes, partial_runs_path):
    with pytest.raises(ResumeError, match="planner"):
        evaluate_serially(Setup(planner="optimistic"), episodes[:3], partial_runs_path)


def test_evaluate_output_without_recordings_raises(episodes, partial_runs_path, tmp_path):
    with pytest.raises(ResumeError, match="my_trips"):
        evaluate_serially(GEOMETRIC_SETUP, episodes[:3], partial_runs_path, recording_directory=tmp_path / "my_trips")


@pytest.mark.parametrize("content", ["my notes", "my notes\n", '{"map": "a.yaml"}\n'])
def test_evaluate_unrelated_output_file_is_preserved(episodes, tmp_path, content):
    (path := tmp_path / "notes").write_text(content)
    with pytest.raises(ResumeError, match="--overwrite"):
        evaluate_serially(GEOMETRIC_SETUP, episodes[:1], path)
    assert path.read_text() == content


def test_evaluate_overwrite_with_invalid_episode_preserves_output(episodes, tmp_path):
    (path := tmp_path / "runs.jsonl").write_text("previous")
    invalid_episode = episodes[1].model_copy(update={"goal": (-9, 0)})
    with pytest.raises(InvalidInputError, match="episode 2"):
        evaluate_serially(GEOMETRIC_SETUP, [episodes[0], invalid_episode], path, overwrite=True)
    assert path.read_text() == "previous"


def test_evaluate_estimator_without_revision_cannot_resume(episodes, tmp_path, monkeypatch):
    (tmp_path / "unversioned.py").write_text(
        "class Constant:\n    def estimate(self, _, subgoals): return [(0.5, 0, 1)] * len(subgoals)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    setup, path = Setup(estimator="unversioned:Constant", rig={"camera": False}), tmp_path / "runs.jsonl"
    evaluate_serially(setup, episodes[:1], path)
    with pytest.raises(ResumeError, match="`revision`"):
        evaluate_serially(setup, episodes[:2], path)


def test_evaluate_cluster_with_killed_worker_gives_same_results(episodes, geometric_results):
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        task_runner = TaskRunner(scheduler=cluster.scheduler_address)
        results = evaluate_episodes(GEOMETRIC_SETUP, episodes[: len(geometric_results)], None, task_runner)
        first_result = next(results)
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        assert [first_result, *results] == geometric_results


def test_evaluate_worker_with_other_model_revision_raises(episodes, tmp_path):
    path = shutil.copy(find_model_file("tree"), tmp_path)
    results = evaluate_episodes(Setup(estimator=str(path), rig={"camera": False}), episodes[:2], None, SERIAL_RUNNER)
    expected_revision = next(results).model
    shutil.copy(STORED_DIRECTORY / "tree.json", path)
    load_cached_estimator.cache_clear()  # As in a newly started worker.
    with pytest.raises(EstimatorError, match=expected_revision):
        next(results)
