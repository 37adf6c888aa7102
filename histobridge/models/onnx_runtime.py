"""Running an ONNX graph on tiles, on a CPU and without torch."""

import os
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from histobridge.errors import InputError
from histobridge.support.arrays import Array
from histobridge.support.parallel import core_count

# One tile per core is fastest, but each takes its own memory. More cores share the tiles.
_MOST_TILES_AT_ONCE = 3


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
            fix = "Copy the whole model folder again"
            raise InputError(graph, "this is not a whole ONNX graph", fix) from error
        for session in islice(cycle(sessions), self.workers):
            self._idle.put(session)
        self.inputs = {each.name: each for each in sessions[0].get_inputs()}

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
    # One arena for all networks: each would otherwise keep its own peak for good.
    kind, memory = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    arena = onnxruntime.OrtArenaCfg({})
    onnxruntime.create_and_register_allocator(
        onnxruntime.OrtMemoryInfo("Cpu", kind, 0, memory), arena
    )
    return onnxruntime
