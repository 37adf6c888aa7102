"""Running a network on tiles: ONNX Runtime on a CPU, torch in mixed precision on a GPU."""

from __future__ import annotations

import os
import threading
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from histobridge.errors import InputError
from histobridge.models.folder import RESTORE_FIX, Model
from histobridge.raster.grid import Pixels
from histobridge.raster.scheduler import core_count

if TYPE_CHECKING:
    import torch

# One tile per core is fastest, but each takes its own memory. More cores share the tiles.
_MOST_TILES_AT_ONCE = 3


class Runtime(Protocol):
    workers: int
    """How many threads should read tiles and call `logits`."""
    tile_scale: float
    """The side of a tile that suits it, as a share of the network's own."""

    def logits(self, image: Pixels, *contexts: Pixels) -> Pixels:
        """From H×W×channels bytes to C×H×W floats."""


def open_runtimes(model: Model, device: str) -> dict[str, Runtime]:
    return {
        name: OnnxRuntime(model.graph(name))
        if device == "cpu"
        else TorchRuntime(model.load_network(name), device)
        for name in model.card.needed_networks
    }


class OnnxRuntime:
    tile_scale = 1.0

    def __init__(self, graph: Path) -> None:
        onnxruntime = _onnxruntime()
        cores = core_count()
        self.workers = min(cores, _MOST_TILES_AT_ONCE if cores % 3 == 0 else 2)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores // self.workers
        options.enable_mem_pattern = False  # tiles differ in size
        options.log_severity_level = 4
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.add_session_config_entry("session.force_spinning_stop", "1")
        data = graph.read_bytes()
        self._idle: SimpleQueue[Any] = SimpleQueue()
        try:
            # A session with no threads of its own can serve every worker at once.
            sessions = [
                onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])
                for _ in range(self.workers if options.intra_op_num_threads > 1 else 1)
            ]
        except Exception as error:  # its exception classes share no base of their own
            raise InputError(graph, "this is not a whole ONNX graph", RESTORE_FIX) from error
        for session in islice(cycle(sessions), self.workers):
            self._idle.put(session)
        self._used = {each.name for each in sessions[0].get_inputs()}

    def logits(self, image: Pixels, *contexts: Pixels) -> Pixels:
        views = {"image": image} | {f"context{i}": view for i, view in enumerate(contexts, 1)}
        feed = {
            name: np.multiply(view.transpose(2, 0, 1)[None], 1 / 255, dtype=np.float32, order="C")
            for name, view in views.items()
            if name in self._used
        }
        session = self._idle.get()
        try:
            return session.run(None, feed)[0][0]
        finally:
            self._idle.put(session)


@cache
def _onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    # One arena for all networks: each would otherwise keep its own peak for good.
    kind, memory = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    arena = onnxruntime.OrtArenaCfg({})
    onnxruntime.create_and_register_allocator(
        onnxruntime.OrtMemoryInfo("Cpu", kind, 0, memory), arena
    )
    return onnxruntime


class TorchRuntime:
    def __init__(self, network: torch.nn.Module, device: str) -> None:
        import torch

        self._device = torch.device(device)
        self._network = network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._busy = threading.Lock()
        on_gpu = self._device.type == "cuda"
        self.workers = min(core_count(), 8) if on_gpu else 0
        self.tile_scale = 1.5 if on_gpu else 0.5

    def logits(self, image: Pixels, *contexts: Pixels) -> Pixels:
        import torch

        views = [torch.tensor(view)[None] for view in (image, *contexts)]
        with self._busy, torch.inference_mode(), mixed_precision(self._device):
            logits = self._network(*(to_batch(view, self._device) for view in views))
            return logits[0].float().cpu().numpy()


def to_batch(pixels: torch.Tensor, device: torch.device) -> torch.Tensor:
    """From N×H×W×3 bytes to what a network takes."""
    return pixels.to(device).permute(0, 3, 1, 2) / 255


def mixed_precision(device: torch.device) -> torch.autocast:
    import torch

    return torch.autocast(device.type, enabled=device.type == "cuda")
