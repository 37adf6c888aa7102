"""Training in several processes under torchrun. For a process on its own, all this does nothing.

Every process runs the same steps on batches of its own. The first makes every decision that
depends on a clock or a score, and writes every file.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch

# Imported once a group exists, as torch itself would do, this keeps the group in its default
# arguments. The group's threads then outlive it, and can abort the process as Python exits.
import torch.distributed.nn
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from histobridge.support.parallel import core_count

# The others wait this long while the first validates or writes.
_TIMEOUT = timedelta(hours=2)


def size() -> int:
    is_launched = {"MASTER_ADDR", "RANK", "WORLD_SIZE"} <= set(os.environ)
    return int(os.environ["WORLD_SIZE"]) if is_launched else 1


def rank() -> int:
    return int(os.environ["RANK"]) if size() > 1 else 0


@contextmanager
def process_group(device: str) -> Iterator[None]:
    if size() == 1:
        yield
        return
    if rank():
        logging.getLogger("histobridge").setLevel(logging.ERROR)
    if device != "cpu":
        torch.cuda.set_device(device)
    elif os.environ.get("OMP_NUM_THREADS") == "1":  # torchrun's default, whatever the cores
        torch.set_num_threads(max(core_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1))
    backend = "gloo" if device == "cpu" else "cpu:gloo,cuda:nccl"
    distributed.init_process_group(backend, timeout=_TIMEOUT)
    try:
        yield
        broadcast(0)  # nobody returns before the model is written
    finally:
        distributed.destroy_process_group()


def broadcast(*numbers: float) -> list[float]:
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


def replicated(network: torch.nn.Module) -> torch.nn.Module:
    """The network, with its gradients averaged over the processes."""
    if size() == 1:
        return network
    replica = DistributedDataParallel(network)
    replica.broadcast_buffers = False  # `share_weights` does it once, not at every step
    return replica
