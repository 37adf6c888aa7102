"""What runs a network on tiles, and choosing it for a model and a device."""

from typing import Protocol

from histobridge.errors import HistobridgeError
from histobridge.models.card import ONLY_NETWORK
from histobridge.models.folder import Model
from histobridge.support.arrays import Array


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


def open_runtimes(model: Model, device: str, *, int8: bool = True) -> dict[str, Runtime]:
    """ONNX Runtime on a CPU, with the int8 graph if the model has one, and torch on a GPU."""
    if model.outside:
        return {ONLY_NETWORK: model.outside.open_runtime()}
    names = model.card.needed_networks
    if device == "cpu":
        from histobridge.models.onnx_runtime import OnnxRuntime

        return {name: OnnxRuntime(model.graph(name, int8=int8)) for name in names}
    from histobridge.models.torch_runtime import TorchRuntime

    return {name: TorchRuntime(model.load_network(name), device) for name in names}
