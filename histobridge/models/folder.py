"""A model is a folder that explains itself: `model.json`, weights and an ONNX graph."""

from __future__ import annotations

import hashlib
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from histobridge.errors import InputError
from histobridge.files import StrPath, digest, require_file
from histobridge.models.card import FORMAT_VERSION, ModelCard
from histobridge.records import read_record

if TYPE_CHECKING:
    import torch

CARD = "model.json"
WEIGHTS = "weights.safetensors"
GRAPH = "model.onnx"
RESTORE_FIX = "Copy the whole model folder again"


@dataclass
class Model:
    folder: Path
    card: ModelCard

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
        from safetensors import SafetensorError
        from safetensors.torch import load_file

        from histobridge.models.networks import build_network

        path = require_file(self.folder / WEIGHTS)
        network = build_network(self.card.architecture, self.card.channels, self.card.normalisation)
        try:
            network.load_state_dict(load_file(path))
        except (SafetensorError, RuntimeError) as error:
            raise InputError(path, f"these are not the weights of {CARD}", RESTORE_FIX) from error
        return network.eval()

    def fingerprint(self) -> str:
        """Changes with anything that could change the model's results."""
        parts = [digest(require_file(self.folder / name)) for name in (CARD, GRAPH)]
        return hashlib.sha256("".join(parts).encode()).hexdigest()[:32]


def load_model(folder: StrPath) -> Model:
    """Open a model folder. torch is imported only if `.network` is used."""
    folder = Path(folder)
    folder = folder.parent if folder.name == CARD else folder
    card = read_record(folder / CARD, ModelCard, FORMAT_VERSION, "train")
    named = {name for group in card.cleanup for name in group.classes}
    if unknown := named - set(card.classes):
        cause = f"its clean-up names '{min(unknown)}', which is not one of its classes"
        raise InputError(folder / CARD, cause, "Spell the class the same way throughout")
    return Model(folder, card)


def save_network(network: torch.nn.Module, folder: Path) -> None:
    """Write the weights and the graph. The network is left on the CPU."""
    import torch
    from safetensors.torch import save

    network.cpu().eval()
    weights = {name: tensor.contiguous() for name, tensor in network.state_dict().items()}
    (folder / WEIGHTS).write_bytes(save(weights))
    free = {0: "batch", 2: "height", 3: "width"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter takes a second, and unlike the newer one records no source paths.
        torch.onnx.export(
            network,
            (torch.zeros(1, 3, 67, 67),),
            folder / GRAPH,
            input_names=["image"],
            output_names=["logits"],
            dynamic_axes={"image": free, "logits": free},
            opset_version=17,
            dynamo=False,
        )
