"""Small parts that several networks share."""

from monai.networks.blocks import Convolution
from torch import Tensor, nn


def conv(inputs: int, outputs: int, kernel: int = 3) -> nn.Module:
    """Convolution, batch norm and ReLU."""
    relu = ("relu", {"inplace": True})
    return Convolution(2, inputs, outputs, kernel_size=kernel, act=relu, norm="batch", bias=False)


def enlarge(features: Tensor, factor: int) -> Tensor:
    return nn.functional.interpolate(features, scale_factor=factor, mode="bilinear")
