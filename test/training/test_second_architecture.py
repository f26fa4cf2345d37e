"""An architecture that is only a new package must work with every command."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors
import support.maps
from support.cli_runner import run_cli
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii
from support.stored_files import STORED_DIRECTORY

from whynot import Navigator, estimation, why_not
from whynot.errors import ConfigError, FileFormatError
from whynot.estimation.loading import load_estimator
from whynot.estimation.model_file import read_model_file, write_model_file
from whynot.estimation.onnx_graph import read_sidecar
from whynot.estimation.registry import list_architectures, load_architecture
from whynot.estimation.trained_model import load_model, save_model
from whynot.evaluation.evaluator import evaluate_episodes
from whynot.evaluation.results import Setup
from whynot.parallel import TaskRunner
from whynot.simulation.traversability import draw_episodes
from whynot.training.trainer import get_metrics_path

GOAL = (15.0, 6.0)
CONFIG = """
architecture: tiny_mlp
network: {hidden_size: 8}
batch: 4
epochs: 100  # Overridden on the command line.
learning_rate: 1e-1
loss: both
validation_interval: 20
"""


@pytest.fixture(scope="module", autouse=True)
def installed_architecture():
    """Make the package a subpackage of whynot.estimation, as copying it there would."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        directory = Path(support.maps.__file__).with_name("architectures")
        monkeypatch.setattr(estimation, "__path__", [*estimation.__path__, str(directory)])
        yield


@pytest.fixture(scope="module")
def no_onnx_export():
    """Override the fixture that skips the export."""


@pytest.fixture(scope="module")
def model_path(installed_architecture, maze_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tiny")
    (config_path := directory / "tiny.yaml").write_text(CONFIG)
    options = ["--config", config_path, "--epochs", 2, "--validation", maze_directory]
    run_cli("train", maze_directory, *options, "--out", directory / "tiny.safetensors")
    return directory / "tiny.safetensors"


def decide(navigator):
    return navigator.decide(grid_from_ascii(CORRIDOR), CORRIDOR_POSE, GOAL)


def test_list_architectures_discovers_new_package():
    assert list_architectures() == ["crop_transformer", "tiny_mlp"]


def test_train_names_architecture_and_features_in_model_file(model_path):
    with safetensors.safe_open(model_path, "np") as file:
        metadata = json.loads(file.metadata()["whynot"])
    assert (metadata["version"], metadata["architecture"], metadata["networks"]) == (
        2,
        "tiny_mlp",
        [{"hidden_size": 8}],
    )
    assert (metadata["feature_set"], metadata["feature_names"]) == ("tiny_v1", ["inputs", "unseen_distances_m"])


def test_train_exports_new_architecture(model_path):
    assert read_model_file(model_path).graph


def test_export_command_writes_sidecar_and_keeps_model(model_path, tmp_path):
    write_model_file(path := tmp_path / "old.safetensors", replace(read_model_file(model_path), graph=None))
    content, torch_estimator = path.read_bytes(), load_estimator(path)

    run_cli("export", path)

    assert path.read_bytes() == content
    assert read_sidecar(path, torch_estimator.revision) == read_model_file(model_path).graph
    expected_cost = decide(Navigator(estimator=model_path)).expected_cost
    assert decide(Navigator(estimator=torch_estimator)).expected_cost == pytest.approx(expected_cost, rel=1e-4)


def test_save_model_of_unexportable_network_keeps_weights_with_warning(model_path, tmp_path, monkeypatch, caplog):
    network = load_model(model_path).network
    encode = type(network.members[0]).encode
    # Tracing keeps only the branch that the traced size takes.
    monkeypatch.setattr(
        type(network.members[0]),
        "encode",
        lambda self, batch: encode(self, batch) if batch.inputs.shape[0] != 1 else -encode(self, batch),
    )

    save_model(tmp_path / "model", network, {})

    assert load_model(tmp_path / "model").graph is None
    assert "whynot export" in caplog.text


def test_train_options_override_config_file(model_path):
    training = load_model(model_path).training
    assert (training["epochs"], training["batch"], training["learning_rate"]) == (2, 4, 0.1)


def test_train_logs_each_loss_term_and_reduces_validation_loss(model_path):
    entries = [json.loads(line) for line in get_metrics_path(model_path).read_text().splitlines()]
    assert {tuple(entry["losses"]) for entry in entries} == {("p_success", "exploration_cost", "blocked", "explaining")}
    validation_losses = [entry["loss"] for entry in entries if entry["split"] == "validation"]
    assert validation_losses[-1] < validation_losses[0]


def test_evaluate_with_new_architecture_reaches_goal(model_path):
    episodes = list(draw_episodes([], "maze", 1, radius=0.22, seed=5))
    (result,) = evaluate_episodes(Setup(estimator=str(model_path)), episodes, None, TaskRunner(jobs=1))
    assert result.reached


def test_kept_intervention_survives_saving_new_architecture(model_path, tmp_path):
    navigator = Navigator(estimator=model_path, interventions=tmp_path / "interventions")
    decision = decide(navigator)
    navigator.accept(why_not(decision, decision.order[1]), keep=True)
    navigator.interventions.save_model(tmp_path / "corrected.safetensors")
    assert decide(Navigator(estimator=tmp_path / "corrected.safetensors")).order[0] == decision.order[1]


def test_with_random_weights_changes_estimates_of_new_architecture(model_path):
    estimator = load_estimator(model_path)
    trained, untrained = (decide(Navigator(estimator=item)) for item in (estimator, estimator.with_random_weights()))
    assert trained.subgoals != untrained.subgoals


def test_train_from_start_keeps_architecture(model_path, maze_directory, tmp_path):
    run_cli("train", maze_directory, "--start", model_path, "--epochs", 0.01, "--batch", 2, "--out", tmp_path / "tuned")
    assert load_model(tmp_path / "tuned").network.architecture.name == "tiny_mlp"


def test_combine_new_architecture_with_itself_keeps_estimates(model_path, tmp_path):
    run_cli("combine", model_path, model_path, "--out", tmp_path / "pair")
    single, pair = (decide(Navigator(estimator=path)).expected_cost for path in (model_path, tmp_path / "pair"))
    np.testing.assert_allclose(pair, single, rtol=0.01)


@pytest.mark.parametrize(("arguments", "expected_text"), [(["default"], "tiny_mlp"), (["--rivalry", 1], "rivalry")])
def test_combine_rejects_what_architecture_does_not_support(model_path, tmp_path, arguments, expected_text):
    with pytest.raises(ConfigError, match=expected_text):
        run_cli("combine", model_path, *arguments, "--out", tmp_path / "combined")


def test_train_camera_only_without_camera_layers_raises(model_path, maze_directory, tmp_path):
    with pytest.raises(ConfigError, match="tiny_mlp"):
        run_cli("train", maze_directory, "--start", model_path, "--camera-only", "--out", tmp_path / "model")


def test_train_new_architecture_on_version_1_data_raises(tmp_path):
    with pytest.raises(FileFormatError, match="version 1"):
        run_cli("train", STORED_DIRECTORY / "data", "--architecture", "tiny_mlp", "--out", tmp_path / "model")


def test_load_model_after_feature_set_change_raises(model_path, monkeypatch):
    monkeypatch.setattr(load_architecture("tiny_mlp"), "feature_set", "tiny_v2")
    with pytest.raises(FileFormatError, match="tiny_v1"):
        load_model(model_path)
