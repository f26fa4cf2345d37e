"""Combines several model files into one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from whynot.errors import ConfigError
from whynot.estimation.network import Ensemble, Network
from whynot.estimation.trained_model import TrainedModel, load_uncorrected_model, save_model


def build_ensemble(
    model_paths: Sequence[Path], output_path: Path, rivalry: float | None = None, *, first_only: bool = False
) -> None:
    """Write a model that averages the outputs of all the models' networks.

    Args:
        model_paths: Models of one architecture. The first supplies the out-of-distribution detector.
        rivalry: The new model's `Ensemble.oracle_logit_bias`. None for the first model's.
        first_only: Take only the first network of each model.
    """
    models = [load_uncorrected_model(path) for path in model_paths]
    expected_name = models[0].network.architecture.name
    for path, model in zip(model_paths, models, strict=True):
        if (name := model.network.architecture.name) != expected_name:
            raise ConfigError(f"{path} has the architecture {name}, expected {expected_name} as in {model_paths[0]}")
    members = [member for model in models for member in model.network.members[: 1 if first_only else None]]
    _save_ensemble(output_path, models[0], members, rivalry, {"combined": _collect_provenance(models)})


def average_weights(model_paths: Sequence[Path], output_path: Path, rivalry: float | None = None) -> None:
    """As `build_ensemble`, but average the weights of the first model and of others fine-tuned from it."""
    base, *fine_tuned = models = [load_uncorrected_model(path) for path in model_paths]
    for path, model in zip(model_paths[1:], fine_tuned, strict=True):
        if model.training.get("start") != base.revision:  # The mean of unrelated networks is useless.
            raise ConfigError(f"{path} was not trained with --start {model_paths[0]}, as --blend requires")
    for members in zip(*(model.network.members for model in models), strict=True):
        states = [member.state_dict() for member in members]
        members[0].load_state_dict({name: sum(state[name] for state in states) / len(states) for name in states[0]})
    _save_ensemble(output_path, base, base.network.members, rivalry, {"blended": _collect_provenance(models)})


def _save_ensemble(
    path: Path, base: TrainedModel, members: Sequence[Network], rivalry: float | None, training: dict[str, Any]
) -> None:
    oracle_logit_bias = base.network.oracle_logit_bias if rivalry is None else rivalry
    ensemble = Ensemble(
        base.network.architecture,
        members,
        base.network.ood_detector,
        oracle_logit_bias,
        merge_subgoals=base.network.merge_subgoals,
    )
    has_same_graph = members == base.network.members and oracle_logit_bias == base.network.oracle_logit_bias
    save_model(path, ensemble, training, graph=base.graph if has_same_graph else None)


def _collect_provenance(models: Sequence[TrainedModel]) -> list[dict[str, Any]]:
    return [model.training | {"revision": model.revision} for model in models]
