"""The layers that networks share."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from monai.networks.blocks import Convolution
from torch import Tensor, nn


def conv(inputs: int, outputs: int, kernel: int = 3, dilation: int = 1) -> nn.Module:
    """Convolution, batch norm and ReLU."""
    after: dict[str, Any] = {"norm": "batch", "act": ("relu", {"inplace": True})}
    return Convolution(2, inputs, outputs, 1, kernel, dilation=dilation, bias=False, **after)


def stack(widths: Sequence[int], dilation: int = 1) -> nn.Module:
    """3×3 convolutions from each width to the next."""
    return nn.Sequential(*(conv(a, b, dilation=dilation) for a, b in pairwise(widths)))


def enlarge(features: Tensor, factor: int) -> Tensor:
    return nn.functional.interpolate(features, scale_factor=factor, mode="bilinear")
