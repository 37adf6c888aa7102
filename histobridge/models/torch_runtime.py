"""Running a network on tiles with torch: in batches and in mixed precision on a GPU."""

import threading
from collections.abc import Mapping
from concurrent.futures import Future

import numpy as np
import torch

from histobridge.models.runtimes import Runtime, TileTooLargeError
from histobridge.support.arrays import Array
from histobridge.support.parallel import core_count

_Call = tuple[tuple[Array, ...], Future[Array]]


class TorchRuntime:
    """Tiles of one size that wait for the device at the same time go through it together."""

    def __init__(self, network: torch.nn.Module, device: str) -> None:
        self._device = torch.device(device)
        self._network = network.eval().to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._busy, self._queueing = threading.Lock(), threading.Lock()
        self._waiting: list[_Call] = []
        on_gpu = self._device.type == "cuda"
        self.workers = min(core_count(), 12) if on_gpu else 0
        self.tile_scale = 1.0 if on_gpu else 0.5
        self.batch = 8

    def logits(self, image: Array, *contexts: Array) -> Array:
        answer: Future[Array] = Future()
        with self._queueing:
            self._waiting.append(((image, *contexts), answer))
        with self._busy:
            while not answer.done():
                self._serve_first()
        return answer.result()

    def _serve_first(self) -> None:
        with self._queueing:
            shape = self._waiting[0][0][0].shape
            calls = [call for call in self._waiting if call[0][0].shape == shape][: self.batch]
        try:
            for (_, answer), logits in zip(calls, self._forward(calls), strict=True):
                answer.set_result(logits)
        except torch.OutOfMemoryError:
            self.batch = max(len(calls) // 2, 1)
            if len(calls) == 1:
                calls[0][1].set_exception(TileTooLargeError())
        with self._queueing:
            self._waiting = [call for call in self._waiting if not call[1].done()]

    def _forward(self, calls: list[_Call]) -> Array:
        inputs = [np.stack(views) for views in zip(*(views for views, _ in calls), strict=True)]
        with torch.inference_mode(), mixed_precision(self._device):
            logits = self._network(*(to_batch(torch.from_numpy(x), self._device) for x in inputs))
            return logits.float().contiguous().cpu().numpy()


def torch_runtimes(networks: Mapping[str, torch.nn.Module], device: str) -> dict[str, Runtime]:
    return {name: TorchRuntime(network, device) for name, network in networks.items()}


def to_batch(pixels: torch.Tensor, device: torch.device) -> torch.Tensor:
    """From N×H×W×3 bytes to what a network takes."""
    return pixels.to(device).permute(0, 3, 1, 2) / 255


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, enabled=device.type == "cuda")
