"""An int8 copy of a graph, which runs nearly twice as fast on a CPU."""

import logging
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

from histobridge.models.onnx_runtime import graph_inputs, import_onnxruntime
from histobridge.support.arrays import Array


def quantise(graph: Path, out: Path, batches: Iterable[list[Array]]) -> None:
    """The batches, each an image and its contexts, set the range of every layer's output."""
    import_onnxruntime()
    import onnx
    from onnxruntime.quantization import QuantType, quantize_static

    feeds = map(graph_inputs, batches)
    model = onnx.load(graph)
    # The last layer and what follows stay in float32, or outlines would move in coarse steps.
    last = max(row for row, node in enumerate(model.graph.node) if node.op_type == "Conv")
    # It gives advice through the root logger, which would set itself up to print everything.
    logging.root.addHandler(silence := logging.NullHandler())
    try:
        quantize_static(
            model,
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
