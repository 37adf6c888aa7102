"""Running a network on tiles with torch: in batches and in mixed precision on a GPU."""

import math
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress

import numpy as np
import torch

from histobridge.models.runtimes import Runtime, TileTooLargeError
from histobridge.support.arrays import Array
from histobridge.support.parallel import core_count

# cuDNN plans anew for each shape, and only tiles of one shape share a batch.
_SHAPE_STEP = 256

type _Call = tuple[list[Array], Future[Array]]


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
        self.shape_step = math.lcm(_SHAPE_STEP, getattr(network, "stride", 1)) if on_gpu else 0

    def logits(self, image: Array, *contexts: Array) -> Array:
        views = [image, *contexts]
        if self.shape_step:
            with suppress(TileTooLargeError):
                return self._answer(self._padded(views))[:, : image.shape[0], : image.shape[1]]
            self.shape_step = 0  # there is no memory to spare for padding
        return self._answer(views)

    def _padded(self, views: list[Array]) -> list[Array]:
        size = np.array(views[0].shape[:2])
        size += -size % self.shape_step
        contexts = getattr(self._network, "contexts", [])
        sizes = [size, *(size // factor + 2 * margin for factor, margin in contexts)]
        return [
            np.pad(view, [(0, rows - view.shape[0]), (0, columns - view.shape[1]), (0, 0)], "edge")
            for view, (rows, columns) in zip(views, sizes, strict=False)
        ]

    def _answer(self, views: list[Array]) -> Array:
        answer: Future[Array] = Future()
        with self._queueing:
            self._waiting.append((views, answer))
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
        except Exception as error:  # left waiting, these tiles would fail every later one
            for _, answer in calls:
                answer.set_exception(error)
        with self._queueing:
            self._waiting = [call for call in self._waiting if not call[1].done()]

    def _forward(self, calls: list[_Call]) -> Array:
        inputs = [np.stack(views) for views in zip(*(views for views, _ in calls), strict=True)]
        with torch.inference_mode(), mixed_precision(self._device):
            logits = self._network(*(as_input(on_device(x, self._device)) for x in inputs))
            return logits.float().contiguous().cpu().numpy()


def torch_runtimes(networks: Mapping[str, torch.nn.Module], device: str) -> dict[str, Runtime]:
    return {name: TorchRuntime(network, device) for name, network in networks.items()}


def on_device(pixels: Array, device: torch.device) -> torch.Tensor:
    """From pinned memory, a copy to a GPU does not wait for the work before it."""
    tensor = torch.from_numpy(pixels)
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def as_input(pixels: torch.Tensor) -> torch.Tensor:
    """From N×H×W×channels bytes to what a network takes."""
    return pixels.permute(0, 3, 1, 2) / 255


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 on a GPU that has it. float16 overflows, so older ones stay in float32."""
    has_bfloat16 = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return torch.autocast(device.type, torch.bfloat16, has_bfloat16, cache_enabled=False)
