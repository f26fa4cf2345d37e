import json
import os
import shutil
import socket
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
import torch
from support.stored_files import STORED_DIRECTORY

from whynot.data.dataset import SubgoalDataset
from whynot.errors import ConfigError, FileFormatError
from whynot.estimation.crop_transformer.augmentation import drop_images
from whynot.estimation.crop_transformer.losses import compute_supervised_losses
from whynot.estimation.loading import find_model_file, load_estimator
from whynot.estimation.trained_model import load_model
from whynot.training.config import TrainConfig, load_train_config
from whynot.training.trainer import compute_dataset_losses, get_metrics_path, train_model

SMALL_NETWORK = {"channels": 8, "width": 16, "layers": 1}
STEP_COUNT = 130


def make_config(dataset, step_count, batch=2, **overrides):
    values = {"network": SMALL_NETWORK, "batch": batch, "epochs": batch * step_count / len(dataset)}
    return TrainConfig(**values | overrides)


def load_version_1_model():
    return load_model(find_model_file("default_v1"))


def read_metrics(model_path, split):
    entries = map(json.loads, get_metrics_path(model_path).read_text().splitlines())
    return [entry for entry in entries if entry["split"] == split]


@pytest.fixture(scope="module")
def building_dataset(building_directory):
    return SubgoalDataset([building_directory])


@pytest.fixture(scope="module")
def maze_dataset(maze_directory):
    return SubgoalDataset([maze_directory])


@pytest.fixture(scope="module")
def stored_dataset():
    """Four samples, in format version 1."""
    return SubgoalDataset([STORED_DIRECTORY / "data"])


@pytest.fixture(scope="module")
def config(building_dataset):
    return make_config(building_dataset, STEP_COUNT, loss="both", validation_interval=50)


@pytest.fixture(scope="module")
def interrupted_run(config, building_dataset, stored_dataset, tmp_path_factory):
    """The directory of one run, as it was after step 110, and the finished run's model path."""
    finished_directory, interrupted_directory = map(tmp_path_factory.mktemp, ("finished", "interrupted"))
    steps = train_model(config, building_dataset, finished_directory / "model", validation_dataset=stored_dataset)
    list(islice(steps, 110))
    shutil.copytree(finished_directory, interrupted_directory, dirs_exist_ok=True)
    list(steps)
    return interrupted_directory, finished_directory / "model"


@pytest.fixture
def finished_path(interrupted_run):
    return interrupted_run[1]


@pytest.fixture
def interrupted_path(interrupted_run, tmp_path):
    return shutil.copytree(interrupted_run[0], tmp_path / "run") / "model"


def test_train_model_reduces_subgoal_losses(finished_path, building_dataset, tmp_path):
    list(train_model(make_config(building_dataset, 1), building_dataset, tmp_path / "untrained"))
    samples = [building_dataset[index] for index in range(0, len(building_dataset), 3)]

    @torch.no_grad()
    def compute_loss(model_path):
        network = load_model(model_path).network
        batch = network.collate([sample.features for sample in samples])
        return sum(compute_supervised_losses(network(batch), batch, samples).values())

    assert compute_loss(finished_path) < 0.8 * compute_loss(tmp_path / "untrained")


def test_train_model_logs_each_loss_term_at_each_step(finished_path):
    entries = read_metrics(finished_path, "train")
    expected_terms = {"p_success", "success_cost", "exploration_cost", "cost_to_go", "oracle_choice", "connectivity"}
    assert [entry["step"] for entry in entries] == list(range(1, STEP_COUNT + 1))
    assert all(entry["losses"].keys() == expected_terms | {"explaining"} for entry in entries)


def test_train_model_merges_subgoals_only_if_its_data_does(finished_path, stored_dataset, tmp_path):
    list(train_model(make_config(stored_dataset, 1), stored_dataset, tmp_path / "unmerged"))
    assert load_estimator(finished_path).merge_subgoals
    assert not load_estimator(tmp_path / "unmerged").merge_subgoals


def test_train_model_with_regret_weight_logs_regret(building_dataset, tmp_path):
    list(train_model(make_config(building_dataset, 4, regret_weight=1), building_dataset, tmp_path / "model"))
    assert sum(entry["losses"]["regret"] for entry in read_metrics(tmp_path / "model", "train")) > 0


def test_train_model_validates_at_interval_and_at_end(finished_path, config, stored_dataset):
    entries = read_metrics(finished_path, "validation")
    expected_losses = compute_dataset_losses(load_model(finished_path).network, stored_dataset, config)
    assert [entry["step"] for entry in entries] == [50, 100, STEP_COUNT]
    assert entries[-1]["losses"] == pytest.approx(expected_losses, rel=1e-4)


def test_train_model_replaces_checkpoint_with_model_when_finished(interrupted_path, finished_path):
    assert {path.name for path in interrupted_path.parent.iterdir()} == {"model.checkpoint", "model.metrics.jsonl"}
    assert {path.name for path in finished_path.parent.iterdir()} == {"model", "model.metrics.jsonl"}


def test_train_model_resumes_exactly(interrupted_path, finished_path, config, building_dataset, stored_dataset):
    with get_metrics_path(interrupted_path).open("a") as file:  # As if killed between the log and the checkpoint.
        file.write('{"step": 101, "split": "train", "losses": {}}\n')
    steps = list(train_model(config, building_dataset, interrupted_path, validation_dataset=stored_dataset))
    assert [progress.completed_steps for progress in steps] == list(range(101, STEP_COUNT + 1))
    assert interrupted_path.read_bytes() == finished_path.read_bytes()
    assert get_metrics_path(interrupted_path).read_bytes() == get_metrics_path(finished_path).read_bytes()


def test_train_model_weights_ignore_validation_and_workers(interrupted_path, finished_path, config, building_dataset):
    list(train_model(config.model_copy(update={"loader_workers": 1}), building_dataset, interrupted_path))
    assert interrupted_path.read_bytes() == finished_path.read_bytes()


@pytest.mark.parametrize("overrides", [{"loss": "supervised"}, {"network": SMALL_NETWORK | {"layers": 0}}])
def test_train_model_rejects_checkpoint_of_other_config(interrupted_path, config, building_dataset, overrides):
    with pytest.raises(ConfigError, match=r"model\.checkpoint"):
        next(train_model(config.model_copy(update=overrides), building_dataset, interrupted_path))


@pytest.mark.parametrize("file_name", ["model.checkpoint", "model.metrics.jsonl"])
def test_train_model_does_not_replace_foreign_file(stored_dataset, tmp_path, file_name):
    (tmp_path / file_name).write_text('{"notes": 1}')
    with pytest.raises(FileFormatError, match=file_name):
        next(train_model(make_config(stored_dataset, 1), stored_dataset, tmp_path / "model"))


def test_train_model_shard_corrupted_after_indexing_raises(tmp_path):
    dataset = SubgoalDataset([shutil.copytree(STORED_DIRECTORY / "data", tmp_path / "data")])
    next((tmp_path / "data").iterdir()).write_bytes(b"")
    with pytest.raises(FileFormatError):
        next(train_model(make_config(dataset, 1), dataset, tmp_path / "model"))


@pytest.fixture(scope="module")
def paper_model_path(maze_dataset, tmp_path_factory):
    path = tmp_path_factory.mktemp("paper") / "model"
    network = {"channels": 8, "width": 16, "inputs": "panorama"}
    list(train_model(make_config(maze_dataset, 100, batch=8, network=network, loss="explaining"), maze_dataset, path))
    return path


def test_paper_recipe_reduces_explanation_loss(paper_model_path):
    entries = read_metrics(paper_model_path, "train")
    losses = [entry["losses"]["explaining"] for entry in entries]
    assert entries[0]["losses"].keys() == {"explaining", "p_success"}
    assert np.mean(losses[-25:]) < 0.8 * np.mean(losses[:25])


def test_paper_network_reads_image_but_not_map(paper_model_path, maze_dataset):
    network, features = load_model(paper_model_path).network, maze_dataset[0].features

    def predict_logits(**replacements):
        return network(network.collate([features._replace(**replacements)])).logit

    assert torch.equal(predict_logits(), predict_logits(crops=~features.crops, scalars=features.scalars + 1))
    assert not torch.equal(predict_logits(), predict_logits(images=~features.images))


def test_fine_tuning_on_little_data_updates_weights_but_not_statistics(maze_dataset, tmp_path):
    list(train_model(make_config(maze_dataset, 3), maze_dataset, tmp_path / "model", start=load_version_1_model()))
    before, after = load_version_1_model().network, load_model(tmp_path / "model").network
    assert len(after.members) == 2
    for old_member, new_member in zip(before.members, after.members, strict=True):
        assert not torch.equal(old_member.head[1].weight, new_member.head[1].weight)
        assert all(map(torch.equal, old_member.buffers(), new_member.buffers()))


class SignpostedDataset(SubgoalDataset):
    """Replaces the images with those of an unknown camera, in which the floor toward the goal is bright."""

    panorama_count = 120

    def __getitem__(self, index):
        sample = super().__getitem__(index)
        images = np.random.default_rng(index).integers(100, size=sample.features.images.shape, dtype=np.uint8)
        images[sample.labels.success == 1, 16:] += 150
        return sample._replace(features=sample.features._replace(images=images))

    def iter_panoramas(self):
        return map(make_mosaic_panorama, range(self.panorama_count))


def make_mosaic_panorama(seed):
    return np.random.default_rng(seed).integers(256, size=(16, 64, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)


def make_camera_config(dataset):
    return load_train_config(None, {"camera_only": True, "batch": 8, "epochs": 480 / len(dataset)}, is_fine_tuning=True)


@pytest.fixture(scope="module")
def camera_network(maze_directory, tmp_path_factory):
    dataset, path = SignpostedDataset([maze_directory]), tmp_path_factory.mktemp("camera") / "model"
    list(train_model(make_camera_config(dataset), dataset, path, start=load_version_1_model()))
    return load_model(path).network.requires_grad_(False)


def test_camera_only_accepts_new_panoramas(camera_network):
    held_out_panorama = make_mosaic_panorama(1000)
    assert camera_network.ood_detector.is_in_distribution(held_out_panorama)
    assert not load_version_1_model().network.ood_detector.is_in_distribution(held_out_panorama)


def test_camera_only_keeps_laser_only_estimates(camera_network, maze_dataset):
    assert not camera_network.merge_subgoals
    batch = camera_network.collate([drop_images(sample.features) for sample in maze_dataset])
    expected_estimates = load_version_1_model().network.requires_grad_(False)(batch).to_estimates(batch)
    assert torch.equal(camera_network(batch).to_estimates(batch), expected_estimates)


def test_camera_only_learns_from_images(camera_network, maze_directory):
    samples = list(SignpostedDataset([maze_directory]))
    success = torch.from_numpy(np.concatenate([sample.labels.success for sample in samples]))

    def compute_brier_score(features):
        return (camera_network(camera_network.collate(features)).logit.sigmoid() - success).square().mean()

    features = [sample.features for sample in samples]
    assert compute_brier_score(features) < compute_brier_score(list(map(drop_images, features))) / 3


@pytest.mark.parametrize(("has_start", "expected_option"), [(False, "--start"), (True, "--pictures")])
def test_camera_only_without_model_or_panoramas_raises(maze_dataset, tmp_path, has_start, expected_option):
    start = load_version_1_model() if has_start else None
    with pytest.raises(ConfigError, match=expected_option):
        next(train_model(make_camera_config(maze_dataset), maze_dataset, tmp_path / "model", start=start))


def test_train_under_torchrun_writes_one_model(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    torchrun = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    data_directory = STORED_DIRECTORY / "data"
    arguments = [data_directory, "--validation", data_directory, "--batch", "4", "--out", tmp_path / "model"]
    command = [sys.executable, *torchrun.split(), "-m", "whynot.cli", "train", *arguments]
    output = subprocess.check_output(command, text=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, timeout=200)
    assert output.count("Trained on") == 1
    assert load_model(tmp_path / "model").training["decisions"] == 4
    assert [entry["step"] for entry in read_metrics(tmp_path / "model", "validation")] == [1, 2]
