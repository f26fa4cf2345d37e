"""Files that earlier releases wrote, of a synthetic building, still load completely. Add files, and rewrite none."""

import json
import shutil

import numpy as np
import pytest
from support import stored_files

from whynot import Decision, Recording
from whynot.data.dataset import SubgoalDataset
from whynot.errors import WhynotError
from whynot.estimation.trained_model import load_model
from whynot.estimation.tree.estimator import TreeEstimator
from whynot.evaluation.intervention_experiment import InterventionExperiment, InterventionResult
from whynot.inspection import Scene
from whynot.io import read_json, validate_model


def contains_stored_values(value, stored_value):
    """Compare recursively. `value` may have extra keys, since later releases may add some."""
    if isinstance(stored_value, dict):
        return all(key in value and contains_stored_values(value[key], item) for key, item in stored_value.items())
    if isinstance(stored_value, list):
        return len(value) == len(stored_value) and all(map(contains_stored_values, value, stored_value))
    return value == stored_value


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(stored_files.STORED_DIRECTORY, tmp_path / "stored")


def test_stored_map_has_expected_cells(directory):
    grid = stored_files.load_stored_map(directory)
    assert (grid.cells.shape, grid.resolution, np.count_nonzero(grid.cells == 0)) == ((80, 120), 0.1, 4000)


def test_stored_episode_resolves_relative_map_path(directory):
    (episode,) = stored_files.load_stored_episodes(directory)
    assert (episode.map, episode.start, episode.goal) == (str(directory / "map.yaml"), (1.5, 1.5), (6.5, 6.0))


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("runs.jsonl", lambda path: stored_files.load_stored_runs(path.parent)[0]),
        ("decision.json", lambda path: stored_files.load_stored_decision(path.parent)),
        ("asking/runs.jsonl", lambda path: stored_files.load_stored_runs(path.parent)[0]),
        ("asking/decision.json", lambda path: stored_files.load_stored_decision(path.parent)),
        ("asking/policy.json", lambda path: stored_files.load_stored_policy(path.parent)),
        ("interventions/intervention-1.json", lambda path: stored_files.load_stored_interventions(path.parents[1])[0]),
        ("trials/trial-0.json", lambda path: validate_model(InterventionResult, read_json(path))),
        ("trials/experiment.json", lambda path: validate_model(InterventionExperiment, read_json(path))),
    ],
)
def test_stored_json_round_trips_every_value(directory, name, load):
    path = directory / name
    assert contains_stored_values(load(path).model_dump(mode="json"), json.loads(path.read_text()))


def test_stored_zones_round_trip_every_value(directory):
    zones = [zone.model_dump(mode="json") for zone in stored_files.load_stored_zones(directory)]
    assert contains_stored_values(zones, read_json(directory / "zones.json")["zones"])


def test_stored_map_signatures_accept_their_map(directory):
    assert stored_files.decide_in_corridor(zones=directory / "bound_zones").target


def test_stored_map_signatures_reject_displaced_map(directory):
    assert "the map differs" in stored_files.decide_on_displaced_map(directory).no_way


def test_stored_recording_has_expected_decisions(directory):
    decisions = [frame.decision for frame in stored_files.load_stored_frames(directory)]
    assert [decision.order[:2] for decision in decisions] == [[0, 1], [0, 2], [2, 4], [2, 4], []]
    assert decisions[0] == Decision.from_dict(read_json(directory / "decision.json"))


def test_stored_recording_images_match_poses(directory):
    for decision, grid, view in stored_files.load_stored_frames(directory):
        assert grid.cells[grid.world_to_cell(decision.pose)] == 0
        assert (view.panorama.shape, view.pose) == ((128, 512, 3), decision.pose)


def test_stored_recording_version_1_is_checked_by_recomputing_estimates(directory):
    path = directory / "asking/recording.trip"
    assert Recording(path).get_model_revision(0) is None
    with pytest.raises(WhynotError, match="optimistic"):
        Scene.recorded(path, 0, "optimistic")


def test_stored_recording_version_2_names_model_of_each_decision(directory):
    recording = Recording(directory / "version2/recording.trip")
    revisions = [recording.get_model_revision(decision_id) for decision_id in (0, 1)]
    assert [frame.decision.order[0] for frame in recording] == [0, 4]
    assert revisions == ["ac2a9378edc3", "ac2a9378edc3+7ea24f"]


@pytest.mark.parametrize(("name", "expected_kinds"), [("version2", []), ("version3", ["intervention", "outcome"])])
def test_stored_recording_has_events_from_version_3(directory, name, expected_kinds):
    assert [event.kind for event in Recording(directory / name / "recording.trip").read_events()] == expected_kinds


def test_stored_recording_with_question_keeps_exchange_and_advice(directory):
    frames = stored_files.load_stored_frames(directory / "asking")
    (decision,) = (frame.decision for frame in frames if frame.decision.exchange)
    assert contains_stored_values(decision.to_dict(), read_json(directory / "asking/decision.json"))
    assert (decision.exchange.number, len(decision.advice)) == (1, 1)


def test_stored_dataset_has_expected_shapes(directory):
    samples, panoramas = stored_files.load_stored_dataset(directory)
    assert [sample.features.scalars.shape for sample in samples] == [(2, 39), (10, 39), (4, 39), (4, 39)]
    assert all(
        len(sample.labels.success) == len(sample.pairwise_distances_m) == len(sample.targets["connectivity"])
        for sample in samples
    )
    assert [panorama.shape for panorama in panoramas] == [(128, 512, 3)] * 4


def test_stored_dataset_version_2_holds_samples_and_observations(directory):
    dataset = SubgoalDataset([directory / "version2/data"])
    assert [sample.labels.success.tolist() for sample in dataset] == [[1, 0, 0, 0, 0, 0], [0, 1, 0, 0, 0, 0]]
    assert [len(sample.features.images) for sample in dataset] == [6, 0]
    observation, subgoals = dataset.load_observation(0)
    assert (observation.terrain.pose, observation.terrain.goal, len(subgoals)) == ((4.5, 3.5, 0), (6.5, 6.0), 6)
    assert observation.views[subgoals[0].id].panorama[0, 0].tolist() == [200, 190, 170]


def test_stored_model_version_2_reproduces_estimates(directory):
    assert load_model(directory / "version2/model.safetensors").network.architecture.name == "crop_transformer"
    assert load_model(directory / "version2/model.safetensors").graph
    subgoal = stored_files.decide_with_stored_model(directory / "version2").subgoals[0]
    assert (subgoal.p_success, subgoal.exploration_cost) == pytest.approx((0.138, 2.098), rel=0.01)


def test_stored_tree_version_2_merges_subgoals_and_saves_identically(directory):
    tree = TreeEstimator.load(directory / "version2/tree.json")
    tree.save(directory / "copy.json")
    assert tree.merge_subgoals
    assert not TreeEstimator.load(directory / "tree.json").merge_subgoals
    assert (directory / "copy.json").read_bytes() == (directory / "version2/tree.json").read_bytes()


def test_stored_model_keeps_its_corrections(directory):
    assert len(load_model(directory / "model.safetensors").corrections) == 4


@pytest.mark.parametrize(
    ("decide", "expected_estimates"),
    [(stored_files.decide_with_stored_model, (0.11, 2.433)), (stored_files.decide_with_stored_tree, (0.0474, 1.718))],
    ids=["model", "tree"],
)
def test_stored_estimator_reproduces_estimates(directory, decide, expected_estimates):
    subgoal = decide(directory).subgoals[0]
    assert (subgoal.p_success, subgoal.exploration_cost) == pytest.approx(expected_estimates, rel=0.01)
