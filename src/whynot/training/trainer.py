"""The training loop: seeded, resumable, on a GPU if there is one, and data-parallel under torchrun."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from whynot.data.dataset import SubgoalDataset
from whynot.errors import ConfigError
from whynot.estimation.network import Ensemble, Network
from whynot.estimation.ood_detection import MIN_PANORAMA_COUNT
from whynot.estimation.registry import load_architecture
from whynot.estimation.sample import Sample
from whynot.estimation.trained_model import TrainedModel, save_model
from whynot.io import validate_model
from whynot.training.batches import StepDataset
from whynot.training.checkpoint import Checkpoint
from whynot.training.config import TrainConfig
from whynot.training.distillation_loss import compute_distillation_loss
from whynot.training.distributed import all_reduce_gradients, join_process_group
from whynot.training.explanation_loss import compute_explanation_loss
from whynot.training.metrics_log import MetricsLog
from whynot.training.muon import Muon
from whynot.training.regret_loss import compute_regret_loss

_CHECKPOINT_INTERVAL_STEPS = 100
_WARMUP_STEPS = 50
_MAX_GRADIENT_NORM = 10.0
_MIN_SAMPLES_TO_UPDATE_BATCH_NORM = 10_000
_MIN_MUON_DIMENSION = 8
_PAPER_CROSS_ENTROPY_WEIGHT = 0.1  # With loss="explaining".
_COMBINED_EXPLANATION_WEIGHT = 3.0  # With loss="both".
# The model file names its architecture separately, and the last two do not affect the weights.
_UNRECORDED_KEYS = {"architecture", "network", "validation_interval", "loader_workers"}


class TrainProgress(NamedTuple):
    completed_steps: int
    total_steps: int
    losses: dict[str, float]
    validation_losses: dict[str, float] | None  # None unless this step was validated.


def get_metrics_path(model_path: Path) -> Path:
    return model_path.with_name(f"{model_path.name}.metrics.jsonl")


def train_model(
    config: TrainConfig,
    dataset: SubgoalDataset,
    output_path: Path,
    *,
    start: TrainedModel | None = None,
    teacher: TrainedModel | None = None,
    validation_dataset: SubgoalDataset | None = None,
) -> Iterator[TrainProgress]:
    """Train, yielding after each step, and write the model and its metrics log. An interrupted run is resumed.

    Args:
        dataset: Opened for the architecture of `start`, or else of `config`. So is `validation_dataset`.
        start: A model to fine-tune. Its network is modified in place.
        teacher: The model to distill, and to imitate where a label is missing. By default, `start` as it is now.

    Raises:
        ConfigError: `config` does not suit the data, the starting model, the teacher or an existing checkpoint.
    """
    with join_process_group() as group:
        torch.manual_seed(config.seed)
        ensemble = (start.network if start else _build_ensemble(config)).to(group.device)
        teacher_network = _prepare_teacher(config, ensemble, teacher or start, group.device)
        # In eval mode, batch norms keep their statistics. A few trips would replace them with unrepresentative ones.
        ensemble.train(not start or len(dataset) >= _MIN_SAMPLES_TO_UPDATE_BATCH_NORM)
        if config.camera_only:
            _validate_camera_training(dataset, start)
            _freeze_all_but_camera(ensemble)
        else:
            ensemble.merge_subgoals = dataset.has_merged_subgoals
        optimizers = _build_optimizers(ensemble, config)
        member_configs = [member.config for member in ensemble.members]
        run_record = config.model_dump(exclude=_UNRECORDED_KEYS)
        run_record |= {"decisions": len(dataset), "start": start and start.revision}
        run_record |= {"teacher": teacher.revision} if teacher else {}
        network_record = {ensemble.architecture.name: [item.model_dump(mode="json") for item in member_configs]}
        checkpoint_path = output_path.with_name(f"{output_path.name}.checkpoint")
        checkpoint = Checkpoint(checkpoint_path, run_record, network_record, [ensemble, *optimizers])
        first_step = checkpoint.restore()
        metrics_log = MetricsLog(get_metrics_path(output_path), first_step)
        steps = StepDataset(dataset, config, member_configs, group)
        validation_interval = config.validation_interval or math.ceil(len(dataset) / config.batch)

        for completed_steps, batch in enumerate(steps.iter_batches(first_step), first_step + 1):
            torch.manual_seed(batch.torch_seed)
            learning_rate = config.learning_rate * _get_lr_scale(completed_steps - 1, len(steps))
            losses = _backpropagate(ensemble, batch.samples_by_member, config, teacher_network, group.device)
            all_reduce_gradients(ensemble, group.world_size)
            _update_weights(ensemble, optimizers, learning_rate)
            validation_losses = None
            if group.rank == 0:
                metrics_log.add(completed_steps, "train", losses, learning_rate=learning_rate)
                if validation_dataset and (completed_steps % validation_interval == 0 or completed_steps == len(steps)):
                    validation_losses = compute_dataset_losses(ensemble, validation_dataset, config, group.device)
                    metrics_log.add(completed_steps, "validation", validation_losses)
                if completed_steps % _CHECKPOINT_INTERVAL_STEPS == 0:
                    metrics_log.flush()  # First, so that the log is never behind the checkpoint.
                    checkpoint.save(completed_steps)
            yield TrainProgress(completed_steps, len(steps), losses, validation_losses)

        if group.rank == 0:
            metrics_log.flush()
            ensemble.ood_detector.fit(dataset.iter_panoramas())
            save_model(output_path, ensemble, run_record, graph=start.graph if start else None)
            checkpoint.path.unlink(missing_ok=True)


@torch.no_grad()
def compute_dataset_losses(
    ensemble: Ensemble, dataset: SubgoalDataset, config: TrainConfig, device: torch.device | str = "cpu"
) -> dict[str, float]:
    """Return each loss term's mean over the samples and the members, in eval mode and without augmentation."""
    members = [deepcopy(member).eval() for member in ensemble.members]
    mean_losses: Counter[str] = Counter()
    for first_index in range(0, len(dataset), config.batch):
        samples = [dataset[index] for index in range(first_index, min(first_index + config.batch, len(dataset)))]
        weight = len(samples) / len(dataset) / len(members)
        batch = ensemble.collate([sample.features for sample in samples], device)
        for member in members:
            losses = _compute_losses(member, batch, samples, config)
            mean_losses.update({name: weight * loss.item() for name, loss in losses.items()})
    return dict(mean_losses)


def _build_ensemble(config: TrainConfig) -> Ensemble:
    architecture = load_architecture(config.architecture)
    network = architecture.build_network(validate_model(architecture.config_type, config.network))
    return Ensemble(architecture, [network])


def _prepare_teacher(
    config: TrainConfig, student: Ensemble, teacher: TrainedModel | None, device: torch.device
) -> Ensemble | None:
    """Return a frozen copy of the teacher's network, or None if there is none or it cannot judge the new images."""
    if config.teacher_weight and (teacher is None or config.camera_only):
        raise ConfigError(f"teacher_weight={config.teacher_weight} requires --teacher or --start, and no --camera-only")
    if teacher is None or config.camera_only:
        return None
    if (name := teacher.network.architecture.name) != student.architecture.name:
        raise ConfigError(f"--teacher has the architecture {name}, expected {student.architecture.name}")
    return deepcopy(teacher.network).to(device).eval()


def _validate_camera_training(dataset: SubgoalDataset, start: TrainedModel | None) -> None:
    if start is None:
        raise ConfigError("--camera-only requires a model to --start from")
    if not start.network.members[0].get_camera_modules():
        raise ConfigError(f"--camera-only requires camera layers, and {start.network.architecture.name} has none")
    if dataset.panorama_count < MIN_PANORAMA_COUNT:
        raise ConfigError(
            f"--camera-only requires at least {MIN_PANORAMA_COUNT} whole pictures, and the data holds"
            f" {dataset.panorama_count}; record more trips, and give --pictures to both `whynot replay` and"
            " `whynot label`"
        )


def _freeze_all_but_camera(ensemble: Ensemble) -> None:
    """Freeze the other layers, which would memorize a few trips before the camera's had learned anything."""
    ensemble.eval().requires_grad_(False)
    for member in ensemble.members:
        for module in member.get_camera_modules():
            module.train().requires_grad_(True)


def _build_optimizers(ensemble: Ensemble, config: TrainConfig) -> list[torch.optim.Optimizer]:
    """Return Muon for the weight matrices and kernels, and Adam for the other trainable parameters."""
    matrices: list[Tensor] = []
    other_parameters: list[Tensor] = []
    for parameter in ensemble.parameters():
        if not parameter.requires_grad:
            continue
        # Zeros, so that the camera's layers have a gradient to all-reduce even if a batch has no images.
        parameter.grad = torch.zeros_like(parameter)
        is_matrix = parameter.ndim > 1 and min(parameter.flatten(1).shape) >= _MIN_MUON_DIMENSION
        (matrices if is_matrix else other_parameters).append(parameter)
    optimizers: list[torch.optim.Optimizer] = []
    if matrices:
        optimizers.append(Muon(matrices, config.learning_rate, config.weight_decay))
    if other_parameters:
        optimizers.append(torch.optim.Adam(other_parameters, config.learning_rate, betas=(0.9, 0.98), foreach=True))
    return optimizers


def _get_lr_scale(step: int, total_steps: int) -> float:
    """Return the factor of a linear warm-up, times a linear decay to zero."""
    return min((step + 1) / _WARMUP_STEPS, 1.0) * (1 - step / total_steps)


def _backpropagate(
    ensemble: Ensemble,
    samples_by_member: Sequence[Sequence[Sample]],
    config: TrainConfig,
    teacher: Ensemble | None,
    device: torch.device,
) -> dict[str, float]:
    """Compute one batch's gradients, and return each loss term's mean over the members."""
    ensemble.zero_grad(set_to_none=False)
    mean_losses: Counter[str] = Counter()
    for member, samples in zip(ensemble.members, samples_by_member, strict=True):
        batch = ensemble.collate([sample.features for sample in samples], device)
        losses = _compute_losses(member, batch, samples, config, teacher)
        total_loss = torch.stack(list(losses.values())).sum()
        if total_loss.requires_grad:  # With camera_only, a batch without images has no gradient.
            total_loss.backward()
        mean_losses.update({name: loss.item() / len(ensemble.members) for name, loss in losses.items()})
    return dict(mean_losses)


def _compute_losses(
    network: Network, batch: Any, samples: Sequence[Sample], config: TrainConfig, teacher: Ensemble | None = None
) -> dict[str, Tensor]:
    embeddings = network.encode(batch)
    output = network.predict(embeddings)
    losses = network.compute_losses(batch, embeddings, output, samples)
    if teacher:
        estimates = output.to_estimates(batch)
        losses["distillation"] = compute_distillation_loss(estimates, teacher, batch, samples, config.teacher_weight)
    if config.regret_weight:
        losses["regret"] = config.regret_weight * compute_regret_loss(output.to_estimates(batch), samples)
    if config.loss == "supervised":
        return losses
    explanation_loss = compute_explanation_loss(output.to_estimates(batch), samples, config.properties)
    if config.loss == "both":
        return losses | {"explaining": _COMBINED_EXPLANATION_WEIGHT * explanation_loss}
    # The paper averages the cross-entropy over subgoals instead of decisions.
    cross_entropy = _PAPER_CROSS_ENTROPY_WEIGHT * losses["p_success"] * len(samples) / len(embeddings)
    return {"p_success": cross_entropy, "explaining": explanation_loss}


def _update_weights(ensemble: Ensemble, optimizers: Sequence[torch.optim.Optimizer], learning_rate: float) -> None:
    torch.nn.utils.clip_grad_norm_(ensemble.parameters(), _MAX_GRADIENT_NORM, error_if_nonfinite=True)
    for optimizer in optimizers:
        optimizer.param_groups[0]["lr"] = learning_rate
        optimizer.step()
