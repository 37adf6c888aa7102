"""The table of networks, and the contract that they all meet."""

from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pad

from histobridge.errors import UsageError
from histobridge.models.card import Architecture, NetworkCard, Normalisation
from histobridge.models.networks.aggregator import Aggregator
from histobridge.models.networks.baselines import DilatedNet, SegNet, UNet
from histobridge.models.networks.context import ContextNet
from histobridge.models.networks.resnet import DeepLab, JointNet, ResNetFPN

# Each takes the number of output channels and has a `stride`, which must divide its input size.
# One that has `contexts` takes those inputs too, and may return logits for each of its inputs.
ARCHITECTURES: dict[str, Any] = {
    "resnet-fpn": ResNetFPN,
    "deeplab": DeepLab,
    "segnet": SegNet,
    "unet": UNet,
    "dilatednet": DilatedNet,
    "aggregator": Aggregator,
    "joint": JointNet,
    "context": ContextNet,
}
_HEAT_MEAN, _HEAT_STD = 0.5, 0.25


class Network(nn.Module):
    """From RGB in 0 to 1, of any size, to logits of that size."""

    mean: Tensor
    std: Tensor

    def __init__(self, body: Any, normalisation: Normalisation) -> None:
        super().__init__()
        self.body = body
        self.stride: int = body.stride
        self.inputs: int = getattr(body, "inputs", 3)
        self.contexts: list[tuple[int, int]] = getattr(body, "contexts", [])
        mean, std = [*normalisation.mean, _HEAT_MEAN], [*normalisation.std, _HEAT_STD]
        for name, values in (("mean", mean), ("std", std)):
            self.register_buffer(name, torch.tensor(values[: self.inputs]).view(1, -1, 1, 1), False)

    def forward(self, image: Tensor, *contexts: Tensor) -> Tensor:
        """Contexts that are left out are made from the image, with blank glass around it."""
        return self.outputs(image, *contexts)[0]

    def outputs(self, image: Tensor, *contexts: Tensor) -> list[Tensor]:
        """The image's logits, then those of any contexts that are trained on their own labels."""
        height, width = image.shape[2], image.shape[3]
        right, bottom = (
            (self.stride - side % self.stride) % self.stride for side in (width, height)
        )
        padded = pad(image, (0, right, 0, bottom), value=1)
        views = contexts or [
            pad(avg_pool2d(padded, factor), (margin,) * 4, value=1)
            for factor, margin in self.contexts
        ]
        result = self.body(*((view - self.mean) / self.std for view in (padded, *views)))
        logits, *others = result if isinstance(result, tuple) else (result,)
        return [logits[:, :, :height, :width], *others]


def build_network(card: NetworkCard, normalisation: Normalisation | None = None) -> Network:
    architecture = card.architecture
    if architecture.name not in ARCHITECTURES:
        known = ", ".join(ARCHITECTURES)
        raise UsageError(f"There is no architecture '{architecture.name}'. Choose from {known}.")
    try:
        body = ARCHITECTURES[architecture.name](card.outputs, **architecture.options)
    except (TypeError, ValueError, LookupError, RuntimeError) as error:
        raise UsageError(f"The options do not suit '{architecture.name}': {error}.") from error
    return Network(body, normalisation or Normalisation())


def new_network(
    architecture: Architecture, outputs: int, margin: int = 0, tile: int = 1024
) -> tuple[Network, NetworkCard]:
    """An untrained network, and its card with what the architecture itself decides."""
    card = NetworkCard(architecture=architecture, outputs=outputs, margin=margin, tile=tile)
    network = build_network(card)
    tile = min(tile, getattr(network.body, "tile", tile))
    return network, replace(
        card, inputs=network.inputs, stride=network.stride, contexts=network.contexts, tile=tile
    )
