"""Training in several processes under torchrun. For a process on its own, all this does nothing.

Every process runs the same steps on batches of its own. The first makes every decision that
depends on a clock or a score, and writes every file.
"""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import distributed

# The others wait this long while the first validates or writes.
_PATIENCE = timedelta(hours=2)


def size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "MASTER_ADDR" in os.environ else 1


def rank() -> int:
    return int(os.environ["RANK"]) if size() > 1 else 0


@contextmanager
def together(device: str) -> Iterator[None]:
    if size() == 1:
        yield
        return
    if rank():
        logging.getLogger("histobridge").setLevel(logging.ERROR)
    if device != "cpu":
        torch.cuda.set_device(device)
    backend = "gloo" if device == "cpu" else "cpu:gloo,cuda:nccl"
    distributed.init_process_group(backend, timeout=_PATIENCE)
    try:
        yield
        agreed(0)  # nobody returns before the model is written
    finally:
        distributed.destroy_process_group()


def agreed(*numbers: float) -> list[float]:
    """The first process's numbers."""
    if size() == 1:
        return list(numbers)
    shared = torch.tensor(numbers, dtype=torch.float64)
    distributed.broadcast(shared, 0)
    return shared.tolist()


def share_weights(network: torch.nn.Module) -> None:
    """Give every process the first one's weights and batch statistics."""
    for value in network.state_dict().values() if size() > 1 else ():
        shared = value.contiguous()
        distributed.broadcast(shared, 0)
        value.copy_(shared)


def average_gradients(parameters: Iterable[torch.nn.Parameter]) -> None:
    if size() == 1:
        return
    gradients = [each.grad for each in parameters if each.grad is not None]
    flat = torch.cat([each.flatten() for each in gradients]) / size()
    distributed.all_reduce(flat)
    for each, mean in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
        each.copy_(mean.view(each.shape))
