import json

import pytest
import safetensors
import safetensors.torch
import torch

from whynot.errors import FileFormatError
from whynot.estimation.loading import PRETRAINED_DIRECTORY, load_estimator
from whynot.estimation.trained_model import load_model, save_model

VERSION_1_PATH = PRETRAINED_DIRECTORY / "default_v1.safetensors"


@pytest.fixture(scope="module")
def version_2_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    model = load_model(VERSION_1_PATH)
    save_model(path, model.network, {}, graph=model.graph)
    return path


@pytest.mark.parametrize("path", sorted(PRETRAINED_DIRECTORY.glob("*.safetensors")), ids=lambda path: path.stem)
def test_pretrained_model_is_small_with_matching_card(path):
    assert path.stat().st_size <= 5_000_000
    assert load_model(path).revision in path.with_suffix(".md").read_text()


@pytest.mark.parametrize(("name", "expected"), [("default", True), ("default_v1", False), ("maze", False)])
def test_only_model_trained_on_merged_subgoals_merges_them(name, expected):
    assert load_estimator(name).merge_subgoals is expected


def test_save_model_of_version_1_model_keeps_weights_and_rivalry(version_2_path):
    original, saved = load_model(VERSION_1_PATH).network, load_model(version_2_path).network
    torch.testing.assert_close(saved.state_dict(), original.state_dict(), rtol=0, atol=0)
    assert saved.oracle_logit_bias == original.oracle_logit_bias == 0.7


@pytest.mark.parametrize(
    ("corrupt", "expected_pattern"),
    [
        (lambda content: b"", "safetensors format"),
        (lambda content: content[:100_000], "safetensors format"),
        (lambda content: safetensors.torch.save({"weight": torch.zeros(2)}), "'whynot'"),
        (lambda content: content.replace(b'version\\":1', b'version\\":9'), "'version'"),
        (lambda content: content.replace(b'layers\\":2', b'layers\\":1'), r"tensor '0\.layers\.1"),
        (lambda content: content.replace(b'width\\":128', b'width\\":124'), r"shape \(\d+,\), expected \(124,\)"),
    ],
)
def test_load_model_corrupt_file_raises(tmp_path, corrupt, expected_pattern):
    (path := tmp_path / "model.safetensors").write_bytes(corrupt(VERSION_1_PATH.read_bytes()))
    with pytest.raises(FileFormatError, match=expected_pattern):
        load_estimator(path)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("architecture", "unknown"),
        ("architecture", "tree"),
        ("feature_set", "map_crops_v0"),
        ("feature_names", ["crops"]),
        ("networks", []),
    ],
)
def test_load_model_incompatible_metadata_raises(version_2_path, tmp_path, key, value):
    with safetensors.safe_open(version_2_path, "pt") as file:
        metadata = json.loads(file.metadata()["whynot"]) | {key: value}
    tensors = safetensors.torch.load_file(version_2_path)
    safetensors.torch.save_file(tensors, tmp_path / "model", {"whynot": json.dumps(metadata)})
    with pytest.raises(FileFormatError, match=f": .*{key}"):
        load_model(tmp_path / "model")


def test_load_model_nan_weight_raises(tmp_path):
    model = load_model(VERSION_1_PATH)
    model.network.members[0].head[1].bias.data[0] = torch.nan
    save_model(tmp_path / "model", model.network, {}, graph=model.graph)
    with pytest.raises(FileFormatError, match=r"0\.head\.1\.bias"):
        load_model(tmp_path / "model")


def test_load_estimator_unchanged_file_shares_model():
    first, second = load_estimator(VERSION_1_PATH), load_estimator(VERSION_1_PATH)
    assert first is not second
    assert first.model is second.model


def test_load_estimator_changed_file_is_reloaded(tmp_path):
    (path := tmp_path / "model").write_bytes(VERSION_1_PATH.read_bytes())
    first_revision = load_estimator(path).revision
    path.write_bytes((PRETRAINED_DIRECTORY / "maze.safetensors").read_bytes())
    assert load_estimator(path).revision == load_estimator("maze").revision != first_revision
