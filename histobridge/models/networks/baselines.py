"""The networks that the papers train from scratch: U-Net, SegNet and DilatedNet."""

from collections.abc import Sequence

from monai.networks.nets import BasicUNet
from torch import Tensor, nn

from histobridge.models.networks.blocks import conv, enlarge, stack


class UNet(BasicUNet):
    """The experts and the baseline of the multiresolution paper."""

    stride = 16

    def __init__(self, channels: int, width: int = 32, dropout: float = 0.25) -> None:
        features = [*(width * 2**level for level in range(5)), width]
        relu = ("relu", {"inplace": True})
        super().__init__(2, 3, channels, features, relu, "batch", bias=False, dropout=dropout)
        # Sizes are multiples of the stride, so the steps that pad odd ones are not needed.
        for up in (self.upcat_1, self.upcat_2, self.upcat_3, self.upcat_4):
            up.is_pad = False


class SegNet(nn.Module):
    """A VGG encoder, and a decoder that unpools to the places of the maxima."""

    def __init__(
        self,
        channels: int,
        widths: Sequence[int] = (64, 128, 256, 512, 512),
        depths: Sequence[int] = (2, 2, 3, 3, 3),
    ) -> None:
        super().__init__()
        self.stride = 2 ** len(widths)
        self.down, self.up = nn.ModuleList(), nn.ModuleList()
        for stage, (width, depth) in enumerate(zip(widths, depths, strict=True)):
            before = widths[max(stage - 1, 0)]
            self.down.append(stack([before if stage else 3, *[width] * depth]))
            self.up.insert(0, stack([*[width] * depth, before] if stage else [width] * depth))
        self.head = nn.Conv2d(widths[0], channels, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        maxima = []
        for stage in self.down:
            features, indices = nn.functional.max_pool2d(stage(features), 2, return_indices=True)
            maxima.append(indices)
        for stage in self.up:
            features = stage(unpool(features, maxima.pop()))
        return self.head(features)


def unpool(features: Tensor, indices: Tensor) -> Tensor:
    """`max_unpool2d` for 2×2 windows, in operations that ONNX export knows."""
    batch, channels, height, width = features.shape
    empty = features.new_zeros((batch, channels, 4 * height * width))
    filled = empty.scatter(2, indices.flatten(2), features.flatten(2))
    return filled.view(batch, channels, 2 * height, 2 * width)


class DilatedNet(nn.Module):
    """A VGG front end that stops pooling at stride 8, and a dilated context module."""

    stride = 8

    def __init__(
        self, channels: int, width: int = 64, rates: Sequence[int] = (1, 1, 2, 4, 8, 16, 1)
    ) -> None:
        super().__init__()
        self.front = nn.Sequential(
            stack([3, width, width]),
            nn.MaxPool2d(2),
            stack([width, *[2 * width] * 2]),
            nn.MaxPool2d(2),
            stack([2 * width, *[4 * width] * 3]),
            nn.MaxPool2d(2),
            stack([4 * width, *[8 * width] * 3]),
            stack([8 * width] * 4, dilation=2),
            conv(8 * width, 16 * width, dilation=4),
            conv(16 * width, 2 * width, 1),
        )
        self.context = nn.ModuleList(conv(2 * width, 2 * width, dilation=rate) for rate in rates)
        self.head = nn.Conv2d(2 * width, channels, 1)

    def forward(self, image: Tensor) -> Tensor:
        features = self.front(image)
        # The original starts these layers as the identity. Adding them does the same job.
        for layer in self.context:
            features = features + layer(features)
        return enlarge(self.head(features), self.stride)
