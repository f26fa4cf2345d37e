"""Optimizes a trained network for inference."""

from copy import deepcopy

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from whynot.estimation.network import Ensemble


def fuse_for_inference(ensemble: Ensemble) -> Ensemble:
    """Return a faster copy with the same outputs, up to rounding. It cannot be trained or saved."""
    fused = deepcopy(ensemble).eval().requires_grad_(False)
    for module in list(fused.modules()):
        if isinstance(module, nn.Sequential):
            _fuse_batch_norms(module)
        elif isinstance(module, nn.Linear):
            module.weight.data = module.weight.T.contiguous().T  # The memory layout in which it is multiplied.
    return fused.to(memory_format=torch.channels_last)


def _fuse_batch_norms(layers: nn.Sequential) -> None:
    for index in reversed(range(1, len(layers))):
        convolution, batch_norm = layers[index - 1], layers[index]
        if isinstance(convolution, nn.Conv2d) and isinstance(batch_norm, nn.BatchNorm2d):
            layers[index - 1] = fuse_conv_bn_eval(convolution, batch_norm)
            del layers[index]
