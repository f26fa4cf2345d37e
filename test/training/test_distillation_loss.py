import numpy as np
import pytest
import torch

from whynot.data.dataset import SubgoalDataset
from whynot.errors import ConfigError
from whynot.estimation.loading import find_model_file
from whynot.estimation.trained_model import load_model
from whynot.training.config import TrainConfig, load_train_config
from whynot.training.distillation_loss import compute_distillation_loss
from whynot.training.trainer import train_model


@pytest.fixture(scope="module")
def teacher():
    return load_model(find_model_file("default"))


@pytest.fixture(scope="module")
def dataset(building_directory):
    return SubgoalDataset([building_directory])


def compute_gradient(teacher, sample, scale, labeled_weight):
    """Differentiate the loss at the teacher's estimates times `scale`."""
    batch = teacher.network.collate([sample.features])
    estimates = (scale * teacher.network(batch).to_estimates(batch)).detach().requires_grad_()
    loss = compute_distillation_loss(estimates, teacher.network, batch, [sample], labeled_weight)
    return torch.autograd.grad(loss, estimates)[0]


def test_distillation_loss_is_minimal_at_teacher_estimates(teacher, dataset):
    assert compute_gradient(teacher, dataset[0], 1.0, 3.0).abs().max() < 1e-3
    assert (compute_gradient(teacher, dataset[0], 0.5, 3.0) < 0).all()


def test_distillation_loss_without_labeled_weight_moves_only_unlabeled_subgoals(teacher, dataset):
    sample = next(sample for sample in map(dataset.__getitem__, range(len(dataset))) if len(sample.labels.success) > 2)
    is_unlabeled = np.arange(len(sample.labels.success)) == 1
    labels = sample.labels._replace(success=np.where(is_unlabeled, np.float32("nan"), sample.labels.success))

    gradient = compute_gradient(teacher, sample._replace(labels=labels), 0.5, 0.0)

    assert gradient.any(1).tolist() == is_unlabeled.tolist()


def test_train_model_with_teacher_reduces_distillation_loss(teacher, dataset, tmp_path):
    overrides = {"network": {"channels": 8, "width": 16, "layers": 1}, "batch": 4, "epochs": 4 * 50 / len(dataset)}
    config = load_train_config(None, overrides | {"learning_rate": 0.02}, is_fine_tuning=False, has_teacher=True)

    losses = [step.losses["distillation"] for step in train_model(config, dataset, tmp_path / "model", teacher=teacher)]

    assert np.mean(losses[-15:]) < 0.85 * np.mean(losses[:15])
    assert load_model(tmp_path / "model").training["teacher"] == teacher.revision


def test_train_model_with_teacher_weight_but_no_teacher_raises(dataset, tmp_path):
    with pytest.raises(ConfigError, match="teacher_weight=2"):
        next(train_model(TrainConfig(teacher_weight=2), dataset, tmp_path / "model"))
