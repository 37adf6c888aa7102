"""Sharing a batch among a CPU's cores, a few patches to each.

A small network's operations are too short to gain much from torch's own threads. Whole passes are
not. As under torchrun, each share has its own batch statistics, and those of the first are kept.
"""

import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor, nn

from histobridge.models.networks import Network

# Fewer patches give batch statistics that are too unlike those of the whole.
_LEAST_SHARE = 4


def team_size(network: Network, batch: int) -> int:
    # Threads would draw dropout's random numbers in another order each time.
    layers = (each for each in network.modules() if isinstance(each, nn.Dropout | nn.Dropout2d))
    return (
        1 if any(each.p for each in layers) else min(torch.get_num_threads(), batch // _LEAST_SHARE)
    )


class Team:
    def __init__(self, network: Network, size: int) -> None:
        self._parameters = list(network.parameters())
        shared = {id(each): each for each in self._parameters}
        self._replicas = [network, *(copy.deepcopy(network, dict(shared)) for _ in range(size - 1))]
        self._threads = torch.get_num_threads()
        self._pool = ThreadPoolExecutor(
            size, initializer=_use, initargs=(max(self._threads // size, 1),)
        )

    def gradients(self, loss_of: Callable[[Network, slice], Tensor], batch: int) -> Tensor:
        """The mean of the shares' losses. Its gradients are left in the parameters."""
        size = len(self._replicas)

        def run(number: int) -> list[Tensor]:
            rows = slice(batch * number // size, batch * (number + 1) // size)
            loss = loss_of(self._replicas[number], rows) / size
            return [loss.detach(), *torch.autograd.grad(loss, self._parameters)]

        losses, *shares = zip(*self._pool.map(run, range(size)), strict=True)
        for parameter, (first, *others) in zip(self._parameters, shares, strict=True):
            # A fused optimiser needs each gradient to have the memory layout of its parameter.
            total = torch.empty_like(parameter) if parameter.grad is None else parameter.grad
            parameter.grad = total.copy_(first)
            for each in others:
                total += each
        return torch.stack(losses).sum()

    def close(self) -> None:
        self._pool.shutdown()
        torch.set_num_threads(self._threads)  # the last call sets it for later threads too


def _use(threads: int) -> None:
    torch.get_num_threads()  # a thread's first use of torch would otherwise undo the next line
    torch.set_num_threads(threads)
