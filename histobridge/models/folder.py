"""A model is a folder that explains itself: `model.json`, weights and ONNX graphs."""

from __future__ import annotations

import glob
import hashlib
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from histobridge.errors import InputError, UsageError
from histobridge.models.card import FORMAT_VERSION, ONLY_NETWORK, ModelCard, NetworkCard
from histobridge.models.runtimes import OnnxRuntime, Runtime, input_names
from histobridge.raster.grid import Window
from histobridge.support.files import StrPath, digest, require_file, write_bytes
from histobridge.support.records import read_record

if TYPE_CHECKING:
    import torch

    from histobridge.models.external import ExternalModel

CARD = "model.json"
RESTORE_FIX = "Copy the whole model folder again"


@dataclass
class Model:
    folder: Path
    card: ModelCard
    external: ExternalModel | None = None
    """Set for an ONNX graph that was not made by `train`."""

    @property
    def mpp(self) -> float:
        return self.card.mpp

    @property
    def classes(self) -> list[str]:
        """The classes of output channels 1 onwards. Channel 0 is background."""
        return self.card.classes

    @cached_property
    def network(self) -> torch.nn.Module:
        """From an N×3×H×W batch of RGB in 0 to 1 to logits of the same height and width."""
        if self.card.multires:
            raise UsageError("A two-stage model has several networks. Use load_network(name).")
        return self.load_network(ONLY_NETWORK)

    def load_network(self, name: str) -> torch.nn.Module:
        from histobridge.models.networks import build_network

        if self.external:
            cause = "it is an ONNX graph from elsewhere, without weights that torch can load"
            raise InputError(self.folder, cause, "Give a model that `histobridge train` wrote")
        network = build_network(self.card.networks[name], self.card.normalisation)
        load_weights(network, self.folder, name)
        return network.eval()

    def open_runtimes(self, device: str, *, int8: bool = True) -> dict[str, Runtime]:
        """ONNX Runtime on a CPU, with the int8 graph if the model has one, and torch on a GPU."""
        if self.external:
            return {ONLY_NETWORK: self.external.open_runtime()}
        names = self.card.needed_networks
        if device == "cpu":
            return {name: OnnxRuntime(self.graph(name, int8=int8)) for name in names}
        from histobridge.models.torch_runtime import TorchRuntime

        return {name: TorchRuntime(self.load_network(name), device) for name in names}

    def graph(self, name: str, *, int8: bool = False) -> Path:
        return require_file(self.folder / graph_name(name, int8=int8 and self.card.int8))

    def fingerprint(self) -> str:
        """Changes with anything that could change the model's results."""
        if self.external:  # a large graph keeps its weights in a file beside it
            graphs = sorted(self.folder.glob(f"{glob.escape(self.external.graph.name)}*"))
        else:
            graphs = [*map(self.graph, self.card.needed_networks)]
            graphs += [self.graph(ONLY_NETWORK, int8=True)] if self.card.int8 else []
        files = [self.folder / CARD, *graphs]
        return hashlib.sha256("".join(map(digest, files)).encode()).hexdigest()[:32]


def graph_name(network: str, *, int8: bool = False) -> str:
    return f"{network}.int8.onnx" if int8 else f"{network}.onnx"


def load_model(folder: StrPath) -> Model:
    """Open a model folder. torch is imported only if `.network` is used."""
    folder = Path(folder)
    folder = folder.parent if folder.name == CARD else folder
    if (folder / CARD).is_file() and b'"networks"' not in (folder / CARD).read_bytes():
        from histobridge.models.external import ExternalModel

        external = ExternalModel.read(folder / CARD)
        return Model(folder, external.card(), external)
    card = read_record(folder / CARD, ModelCard, FORMAT_VERSION, "train")
    named = {name for group in card.cleanup for name in group.classes}
    if unknown := named - set(card.classes):
        cause = f"its clean-up names '{min(unknown)}', which is not one of its classes"
        raise InputError(folder / CARD, cause, "Spell the class the same way throughout")
    if missing := set(card.needed_networks) - set(card.networks):
        raise InputError(folder / CARD, f"it lacks the network '{min(missing)}'", RESTORE_FIX)
    return Model(folder, card)


def load_weights(network: torch.nn.Module, folder: Path, name: str) -> None:
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    path = require_file(folder / f"{name}.safetensors")
    try:
        network.load_state_dict(load_file(path))
    except (SafetensorError, RuntimeError) as error:
        raise InputError(path, f"these are not the weights of {CARD}", RESTORE_FIX) from error


def save_network(network: torch.nn.Module, card: NetworkCard, folder: Path, name: str) -> None:
    """Write the weights and the graph. The network is left on the CPU."""
    import torch
    from safetensors.torch import save

    weights = {key: each.contiguous() for key, each in network.cpu().eval().state_dict().items()}
    write_bytes(folder / f"{name}.safetensors", save(weights))
    side = card.stride + 3
    sides = [side, *(each.width for each in card.context_windows(Window(0, 0, side, side)))]
    names = input_names(len(sides))
    axes = {key: {0: "batch", 2: f"{key}_height", 3: f"{key}_width"} for key in [*names, "logits"]}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter takes a second, and unlike the newer one records no source paths.
        torch.onnx.export(
            network,
            tuple(torch.zeros(1, card.inputs, each, each) for each in sides),
            folder / f"{name}.onnx",
            input_names=names,
            output_names=["logits"],
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )
