"""The training configuration, merged from defaults, a YAML file and command-line options."""

from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from whynot.errors import ConfigError
from whynot.estimation.registry import DEFAULT_ARCHITECTURE, load_architecture
from whynot.io import StrictModel, read_yaml, validate_model, wrap_read_errors
from whynot.training.types import LossName

_FINE_TUNING_DEFAULTS = {"learning_rate": 5e-4}
_DISTILLATION_DEFAULTS = {"teacher_weight": 3.0}
# The camera's layers are few, and have much to unlearn.
_CAMERA_ONLY_DEFAULTS = {"epochs": 10.0, "learning_rate": 0.01, "weight_decay": 1.0}


class TrainConfig(StrictModel):
    """The field names are the keys of config files, and of the `training` record in model files."""

    architecture: str = Field(DEFAULT_ARCHITECTURE, description="Architecture of a new network.")
    network: dict[str, Any] = Field(default_factory=dict, description="Its hyperparameters, for a new network.")
    epochs: float = Field(2.0, gt=0, description="Passes over the training data.")
    batch: int = Field(32, ge=2, description="Batch size in decisions, summed over all processes.")
    block_size: int = Field(1, ge=1, description="Consecutive decisions that are shuffled as one block.")
    learning_rate: float = Field(3e-3, gt=0, description="Peak learning rate.")
    weight_decay: float = Field(0.2, ge=0, description="Decoupled weight decay of the weight matrices.")
    loss: LossName = Field("supervised", description="Learn from labels, by explaining, or both.")
    properties: int | None = Field(4, ge=1, description="Estimates that get the explanation gradient; None for all.")
    regret_weight: float = Field(0.0, ge=0, description="Weight per meter of the plans' regret under the labels.")
    teacher_weight: float = Field(0.0, ge=0, description="Weight of the teacher's estimates beside a subgoal's label.")
    camera_only: bool = Field(False, description="Freeze all but the camera's layers of the starting model.")
    seed: int = Field(0, ge=0, description="Seeds the initial weights, the sample order and the augmentation.")
    validation_interval: int | None = Field(None, ge=1, description="Steps between validations; None for one epoch.")
    loader_workers: int = Field(0, ge=0, description="DataLoader worker processes; 0 to load in the main process.")

    @field_validator("properties", mode="before")
    @classmethod
    def _convert_zero_to_none(cls, value: Any) -> Any:
        """Accept 0 for all, as `--properties` does."""
        return None if value == 0 else value


def load_train_config(
    config_path: Path | None, overrides: dict[str, Any], *, is_fine_tuning: bool, has_teacher: bool = False
) -> TrainConfig:
    """Merge and validate the configuration.

    Args:
        config_path: A YAML file of `TrainConfig` keys, which replace the defaults.
        overrides: Keys that replace the file's. Those under "network" are merged one by one.
        is_fine_tuning: Whether training starts from a model, which lowers the default learning rate.
        has_teacher: Whether a teacher is given, which raises the default `teacher_weight`.

    Raises:
        ConfigError: The merged configuration is invalid.
        FileError: The file is unreadable, or invalid by itself.
    """
    file_values = _read_config_file(config_path) if config_path else {}
    values = file_values | overrides | {"network": file_values.get("network", {}) | overrides.get("network", {})}
    if is_fine_tuning and (fixed_keys := [key for key in ("architecture", "network") if values.get(key)]):
        raise ConfigError(f"a model keeps its own {fixed_keys[0]}, so {fixed_keys[0]!r} cannot go with --start")
    defaults = _CAMERA_ONLY_DEFAULTS if values.get("camera_only") else _FINE_TUNING_DEFAULTS if is_fine_tuning else {}
    config = validate_model(TrainConfig, defaults | (_DISTILLATION_DEFAULTS if has_teacher else {}) | values)
    validate_model(load_architecture(config.architecture).config_type, config.network)
    return config


def _read_config_file(path: Path) -> dict[str, Any]:
    with wrap_read_errors(path, "training config"):
        content = read_yaml(path)
        return validate_model(TrainConfig, {} if content is None else content).model_dump(exclude_unset=True)
