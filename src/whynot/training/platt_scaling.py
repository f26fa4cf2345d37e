"""Platt scaling: an affine map of the log-odds of p_success, folded into a model's weights."""

from pathlib import Path

from whynot.errors import ConfigError
from whynot.estimation.network import SupportsLogitScaling
from whynot.estimation.trained_model import load_uncorrected_model, save_model


def scale_model_logits(model_path: Path, output_path: Path, scale: float, offset: float) -> None:
    """Write a model whose log-odds of success are `scale` times those of `model_path`, plus `offset`.

    Raises:
        ConfigError: The model's architecture does not support it.
    """
    model = load_uncorrected_model(model_path)
    for member in model.network.members:
        if not isinstance(member, SupportsLogitScaling):
            raise ConfigError(f"the architecture {model.network.architecture.name} does not implement scale_logits")
        member.scale_logits(scale, offset)
    provenance = {"calibrated": model.training | {"revision": model.revision}, "scale": scale, "offset": offset}
    save_model(output_path, model.network, provenance, graph=model.graph)
