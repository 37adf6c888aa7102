"""Running a network on tiles: ONNX Runtime on a CPU, torch in mixed precision on a GPU."""

from __future__ import annotations

import os
import threading
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from histobridge.errors import InputError
from histobridge.files import require_file
from histobridge.models.folder import GRAPH, RESTORE_FIX, Model
from histobridge.raster.grid import Pixels
from histobridge.raster.scheduler import core_count

if TYPE_CHECKING:
    import torch

# One tile per core is fastest, but each takes its own memory. More cores share the tiles.
_MOST_TILES_AT_ONCE = 3


class Runtime(Protocol):
    workers: int
    """How many threads should read tiles and call `logits`."""
    tile: int
    """The longest side of a tile that suits it."""

    def logits(self, image: Pixels) -> Pixels:
        """From H×W×3 bytes to C×H×W floats."""


def open_runtime(model: Model, device: str) -> Runtime:
    if device == "cpu":
        return OnnxRuntime(model.folder / GRAPH)
    return TorchRuntime(model.network, device)


class OnnxRuntime:
    tile = 1024

    def __init__(self, graph: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        cores = core_count()
        self.workers = min(cores, _MOST_TILES_AT_ONCE if cores % 3 == 0 else 2)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores // self.workers
        options.enable_mem_pattern = False  # tiles differ in size
        options.log_severity_level = 4
        data = require_file(graph).read_bytes()
        self._idle: SimpleQueue[Any] = SimpleQueue()
        try:
            for _ in range(self.workers):
                self._idle.put(
                    onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
                )
        except Exception as error:  # its exception classes share no base of their own
            raise InputError(graph, "this is not a whole ONNX graph", RESTORE_FIX) from error

    def logits(self, image: Pixels) -> Pixels:
        batch = np.multiply(image.transpose(2, 0, 1)[None], 1 / 255, dtype=np.float32, order="C")
        session = self._idle.get()
        try:
            return session.run(None, {"image": batch})[0][0]
        finally:
            self._idle.put(session)


class TorchRuntime:
    def __init__(self, network: torch.nn.Module, device: str) -> None:
        import torch

        self._device = torch.device(device)
        self._network = network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._busy = threading.Lock()
        on_gpu = self._device.type == "cuda"
        self.workers = min(core_count(), 8) if on_gpu else 0
        self.tile = 1536 if on_gpu else 512

    def logits(self, image: Pixels) -> Pixels:
        import torch

        pixels = torch.tensor(image)[None]
        with self._busy, torch.inference_mode(), mixed_precision(self._device):
            return self._network(to_batch(pixels, self._device))[0].float().cpu().numpy()


def to_batch(pixels: torch.Tensor, device: torch.device) -> torch.Tensor:
    """From N×H×W×3 bytes to what a network takes."""
    return pixels.to(device).permute(0, 3, 1, 2) / 255


def mixed_precision(device: torch.device) -> torch.autocast:
    import torch

    return torch.autocast(device.type, enabled=device.type == "cuda")
