"""A model is a folder that explains itself: `model.json`, weights and ONNX graphs."""

from __future__ import annotations

import glob
import hashlib
import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from histobridge.errors import InputError, UsageError
from histobridge.models.card import (
    FORMAT_VERSION,
    ONLY_NETWORK,
    RESTORE_FIX,
    ModelCard,
    NetworkCard,
    tidied,
)
from histobridge.models.external import ExternalModel, ExternalRuntime
from histobridge.models.prediction import Predictor
from histobridge.models.runtimes import (
    OnnxRuntime,
    Runtime,
    choose_device,
    input_names,
    require_torch,
)
from histobridge.raster.grid import Window
from histobridge.support.arrays import Array
from histobridge.support.files import StrPath, digest, require_file, write_bytes
from histobridge.support.records import read_record

if TYPE_CHECKING:
    import torch

CARD = "model.json"


@dataclass
class Model:
    folder: Path
    card: ModelCard
    external: ExternalModel | None = None
    """Set for an ONNX graph that was not made by `train`."""

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        recipe = self.card.recipe.get("name", "custom")
        return f"<Model {self.folder}: {', '.join(self.classes)}; {recipe} at {self.mpp:g} µm>"

    def __reduce__(self) -> tuple[type[Model], tuple[object, ...]]:
        """Open networks are not sent to other processes."""
        return Model, (self.folder, self.card, self.external)

    @property
    def mpp(self) -> float:
        return self.card.mpp

    @property
    def classes(self) -> list[str]:
        """The classes of output channels 1 onwards. Channel 0 is background."""
        return self.card.classes

    def predict(
        self, image: Array, *, mpp: float | None = None, device: str = "auto", float32: bool = False
    ) -> Array:
        """From H×W×3 bytes of RGB to C×H×W probabilities: the background, then `classes`.

        `mpp` is the image's pixel size, by default the model's. `float32` avoids an int8 graph.
        """
        if (device, float32) not in self._predictors:
            chosen = choose_device("cpu" if self.external else device)
            runtimes = self.open_runtimes(chosen, int8=not float32)
            self._predictors[device, float32] = Predictor(self.card, runtimes)
        return self._predictors[device, float32].on_array(image, self.mpp if mpp is None else mpp)

    @cached_property
    def _predictors(self) -> dict[tuple[str, bool], Predictor]:
        return {}

    @cached_property
    def network(self) -> torch.nn.Module:
        """From an N×3×H×W batch of RGB in 0 to 1 to logits of the same height and width."""
        if self.card.multires:
            raise UsageError("A two-stage model has several networks. Use load_network(name).")
        return self.load_network(ONLY_NETWORK)

    def load_network(self, name: str) -> torch.nn.Module:
        require_torch("Loading a network")
        from safetensors import SafetensorError
        from safetensors.torch import load_file

        from histobridge.models.networks import build_network

        if self.external:
            cause = "it is an external model, without weights that torch can load"
            raise InputError(self.folder, cause, "Give a model that `histobridge train` wrote")
        path = require_file(self.folder / f"{name}.safetensors")
        try:
            network = build_network(self.card.networks[name], self.card.normalisation)
            network.load_state_dict(load_file(path))
        except (SafetensorError, RuntimeError, UsageError) as error:
            raise InputError(path, f"these are not the weights of {CARD}", RESTORE_FIX) from error
        return network.eval()

    def open_runtimes(self, device: str, *, int8: bool = True) -> dict[str, Runtime]:
        """ONNX Runtime on a CPU, with the int8 graph if the model has one, and torch on a GPU."""
        if self.external:
            return {ONLY_NETWORK: ExternalRuntime(self.external)}
        names = self.card.needed_networks
        if device == "cpu":
            return {name: self._open_graph(name, int8) for name in names}
        from histobridge.models.torch_runtime import torch_runtimes

        return torch_runtimes({name: self.load_network(name) for name in names}, device)

    def _open_graph(self, name: str, int8: bool) -> OnnxRuntime:
        runtime = OnnxRuntime(path := self.graph(name, int8=int8))
        stated = [size for size in runtime.output.shape[1:2] if isinstance(size, int)]
        if stated and stated != [self.card.networks[name].outputs]:
            raise InputError(path, f"this is not the graph of {CARD}", RESTORE_FIX)
        return runtime

    def graph(self, name: str, *, int8: bool = False) -> Path:
        return require_file(self.folder / graph_name(name, int8=int8 and self.card.int8))

    def fingerprint(self) -> str:
        """Changes with anything that could change the model's results."""
        if self.external:  # a large graph keeps its weights in a file beside it
            graphs = sorted(self.folder.glob(f"{glob.escape(self.external.graph.name)}*"))
        else:
            graphs = [*map(self.graph, self.card.needed_networks)]
            graphs += [self.graph(ONLY_NETWORK, int8=True)] if self.card.int8 else []
        digests = [digest(require_file(self.folder / CARD))]
        for path, stat in zip(graphs, map(Path.stat, graphs), strict=True):
            version = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
            digests.append(_digest_of_version(path, version))
        return hashlib.sha256("".join(digests).encode()).hexdigest()[:32]


@lru_cache(1024)
def _digest_of_version(path: Path, version: tuple[int, ...]) -> str:
    return digest(path)


def graph_name(network: str, *, int8: bool = False) -> str:
    return f"{network}.int8.onnx" if int8 else f"{network}.onnx"


def load_model(folder: StrPath | Model) -> Model:
    """Open a model folder. torch is imported only if `.network` is used."""
    if isinstance(folder, Model):
        return folder
    path = Path(folder) if Path(folder).name == CARD else Path(folder, CARD)
    if path.is_file() and b'"networks"' not in require_file(path).read_bytes():
        external = ExternalModel.read(path)
        return Model(path.parent, tidied(external.card(), path), external)
    card = tidied(read_record(path, ModelCard, FORMAT_VERSION, "train"), path)
    if missing := set(card.needed_networks) - set(card.networks):
        raise InputError(path, f"it lacks the network '{min(missing)}'", RESTORE_FIX)
    if card.networks[card.needed_networks[0]].outputs != card.channels:
        raise InputError(path, "its classes do not match its network's outputs", RESTORE_FIX)
    return Model(path.parent, card)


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
        # The tracing exporter is deprecated, so pyproject.toml bounds torch. It takes half a second
        # where the newer one takes eight, for a graph that is as fast, and records no source paths.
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
