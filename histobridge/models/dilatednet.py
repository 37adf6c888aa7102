"""DilatedNet: a VGG front end that stops pooling at stride 8, and a dilated context module."""

from collections.abc import Sequence

from torch import Tensor, nn

from histobridge.models.blocks import conv, enlarge, stack


class DilatedNet(nn.Module):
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
