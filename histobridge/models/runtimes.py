"""Running a network on tiles: the choice of device, and ONNX Runtime, which needs no torch."""

import ctypes
import logging
import os
import re
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path
from queue import SimpleQueue
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np

from histobridge.errors import HistobridgeError, InputError, UsageError
from histobridge.models.card import RESTORE_FIX
from histobridge.support.arrays import Array
from histobridge.support.parallel import core_count

# One tile per core is fastest, but each takes its own memory. More cores share the tiles.
_MOST_TILES_AT_ONCE = 3

log = logging.getLogger(__name__)


class Runtime(Protocol):
    workers: int
    """How many threads should read tiles and call `logits`."""
    tile_scale: float
    """The side of a tile that suits it, as a share of the network's own."""

    def logits(self, image: Array, *contexts: Array) -> Array:
        """From H×W×channels bytes to C×H×W floats."""


class TileTooLargeError(HistobridgeError):
    def __str__(self) -> str:
        return 'Even the smallest tile does not fit the GPU\'s memory. Use `device="cpu"`.'


def choose_device(request: str = "auto") -> str:
    """Resolve auto, cpu, cuda or cuda:N to a torch device name, and say which it is."""
    request = request.strip().lower()
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", request):
        raise UsageError(f"`device` takes auto, cpu, cuda or cuda:N, not '{request}'.")
    if request.startswith("cuda") or (request == "auto" and _driver_sees_gpu() and _has_torch()):
        require_torch("A GPU")
        import torch

        # torchrun gives each process its own GPU.
        index = int(request.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
        if _can_convolve_on(f"cuda:{index}"):
            log.info("Device: cuda:%d (%s)", index, torch.cuda.get_device_name(index))
            return f"cuda:{index}"
        fix = "Install a CUDA build of torch that suits the card and its driver"
        if request != "auto":
            raise HistobridgeError(
                f"torch cannot use the device '{request}'. {fix}, or use `device=\"cpu\"`."
            )
        log.warning("A GPU is present, but torch %s cannot use it. %s.", torch.__version__, fix)
    log.info("Device: cpu")
    return "cpu"


def _can_convolve_on(device: str) -> bool:
    """`torch.cuda.is_available` is also true of cards that the build has no kernels for."""
    import torch

    try:
        ones = torch.ones(1, 1, 2, 2, device=device)
        return torch.conv2d(ones, ones).item() == 4
    except (RuntimeError, AssertionError):  # a build for the CPU alone asserts
        return False


def require_torch(purpose: str) -> None:
    if not _has_torch():
        raise HistobridgeError(
            f"{purpose} needs torch and MONAI, which are not installed. Install histobridge again."
        )


def _has_torch() -> bool:
    return all(map(find_spec, ("torch", "monai")))


def _driver_sees_gpu() -> bool:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return (
        not (driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))) and count.value > 0
    )


class OnnxRuntime:
    tile_scale = 1.0

    def __init__(self, graph: Path) -> None:
        onnxruntime = import_onnxruntime()
        cores = core_count()
        self.workers = min(cores, _MOST_TILES_AT_ONCE if cores % 3 == 0 else 2)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores // self.workers
        options.enable_mem_pattern = False  # tiles differ in size
        options.log_severity_level = 4
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._idle: SimpleQueue[Any] = SimpleQueue()
        try:
            # A session with no threads of its own can serve every worker at once.
            sessions = [
                onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
                for _ in range(self.workers if options.intra_op_num_threads > 1 else 1)
            ]
        except Exception as error:  # its exception classes share no base of their own
            raise InputError(graph, "this is not a whole ONNX graph", RESTORE_FIX) from error
        for session in islice(cycle(sessions), self.workers):
            self._idle.put(session)
        self.inputs = {each.name: each for each in sessions[0].get_inputs()}
        self.output = sessions[0].get_outputs()[0]

    def logits(self, image: Array, *contexts: Array) -> Array:
        feed = graph_inputs([view[None] for view in (image, *contexts)])
        return self.run({name: feed[name] for name in self.inputs})[0]

    def run(self, feed: dict[str, Array]) -> Array:
        """The graph's first output."""
        session = self._idle.get()
        try:
            return session.run(None, feed)[0]
        finally:
            self._idle.put(session)


def input_names(count: int) -> list[str]:
    return ["image", *(f"context{index}" for index in range(1, count))]


def graph_inputs(batches: list[Array]) -> dict[str, Array]:
    """From N×H×W×channels bytes, the image and then its contexts, to what our graphs take."""
    return {
        name: np.multiply(batch.transpose(0, 3, 1, 2), 1 / 255, dtype=np.float32, order="C")
        for name, batch in zip(input_names(len(batches)), batches, strict=True)
    }


@cache
def import_onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    # All networks share one arena. Otherwise each would hold on to its own peak of memory.
    kind, memory = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    arena = onnxruntime.OrtArenaCfg({})
    onnxruntime.create_and_register_allocator(
        onnxruntime.OrtMemoryInfo("Cpu", kind, 0, memory), arena
    )
    return onnxruntime


def quantise(graph: Path, out: Path, batches: Iterable[list[Array]]) -> None:
    """Write an int8 copy of a graph, which runs nearly twice as fast on a CPU.

    The batches, each an image and its contexts, set the range of every layer's output.
    """
    import_onnxruntime()
    import onnx
    from onnxruntime.quantization import QuantType, quantize_static

    feeds = map(graph_inputs, batches)
    model = onnx.load(graph)
    # The last layer and what follows stay in float32, or outlines would move in coarse steps.
    last = max(row for row, node in enumerate(model.graph.node) if node.op_type == "Conv")
    # The quantiser logs to the root logger, which prints everything unless it has a handler.
    logging.root.addHandler(silence := logging.NullHandler())
    try:
        quantize_static(
            graph,  # given the loaded model, older versions lose its weights
            out,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            per_channel=True,
            reduce_range=True,  # with 8-bit weights, sums overflow on processors without VNNI
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            nodes_to_exclude=[node.name for node in model.graph.node[last:]],
        )
    finally:
        logging.root.removeHandler(silence)
