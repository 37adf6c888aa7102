"""Building any of the networks behind one contract."""

from typing import Any

import torch
from torch import Tensor, nn

from histobridge.errors import UsageError
from histobridge.models.card import Architecture, Normalisation
from histobridge.models.deeplab import DeepLab
from histobridge.models.resnet_fpn import ResNetFPN
from histobridge.models.segnet import SegNet

# Each takes the number of output channels and has a `stride`, which must divide its input size.
ARCHITECTURES: dict[str, Any] = {"resnet-fpn": ResNetFPN, "deeplab": DeepLab, "segnet": SegNet}


class Network(nn.Module):
    """From RGB in 0 to 1, of any size, to logits of that size."""

    mean: Tensor
    std: Tensor

    def __init__(self, body: Any, normalisation: Normalisation) -> None:
        super().__init__()
        self.body = body
        self.stride: int = body.stride
        for name in ("mean", "std"):
            values = torch.tensor(getattr(normalisation, name)).view(1, 3, 1, 1)
            self.register_buffer(name, values, persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        height, width = image.shape[2], image.shape[3]
        right, bottom = (
            (self.stride - side % self.stride) % self.stride for side in (width, height)
        )
        padded = nn.functional.pad((image - self.mean) / self.std, (0, right, 0, bottom))
        return self.body(padded)[:, :, :height, :width]


def build_network(
    architecture: Architecture, channels: int, normalisation: Normalisation | None = None
) -> Network:
    if architecture.name not in ARCHITECTURES:
        known = ", ".join(ARCHITECTURES)
        raise UsageError(f"There is no architecture '{architecture.name}'. Choose from {known}.")
    try:
        body = ARCHITECTURES[architecture.name](channels, **architecture.options)
    except (TypeError, ValueError, IndexError) as error:
        raise UsageError(f"The options do not suit '{architecture.name}': {error}.") from error
    return Network(body, normalisation or Normalisation())
