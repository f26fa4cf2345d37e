"""Data-parallel training under torchrun."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import distributed, nn


class ProcessGroup(NamedTuple):
    rank: int
    world_size: int
    device: torch.device


@contextmanager
def join_process_group() -> Iterator[ProcessGroup]:
    """Join torchrun's process group if there is one, and select a GPU if there is one."""
    gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    device = torch.device(f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % gpu_count}" if gpu_count else "cpu")
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ProcessGroup(0, 1, device)
        return
    distributed.init_process_group("gloo")  # NCCL rejects processes that share a GPU.
    try:
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size(), device)
    finally:
        distributed.destroy_process_group()


def all_reduce_gradients(module: nn.Module, world_size: int) -> None:
    """Replace each gradient with its mean over all processes."""
    if world_size == 1:
        return
    gradients = [parameter.grad for parameter in module.parameters() if parameter.grad is not None]
    flat_gradients = torch.cat([gradient.flatten() for gradient in gradients]) / world_size
    distributed.all_reduce(flat_gradients)
    means = flat_gradients.split([gradient.numel() for gradient in gradients])
    for gradient, mean in zip(gradients, means, strict=True):
        gradient.copy_(mean.view(gradient.shape))
