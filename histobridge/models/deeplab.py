"""DeepLab v3+ on ResNet-18.

It has no image-level pooling branch, which would make a pixel's class depend on the tile size.
"""

from collections.abc import Sequence

import torch
from monai.networks.blocks import SimpleASPP
from torch import Tensor, nn

from histobridge.models.blocks import conv, enlarge
from histobridge.models.encoder import ResNetEncoder


class DeepLab(nn.Module):
    stride = 16

    def __init__(
        self, channels: int, stages: int = 4, width: int = 256, rates: Sequence[int] = (6, 12, 18)
    ) -> None:
        super().__init__()
        if stages not in (3, 4):
            raise ValueError("stages must be 3 or 4")
        self.encoder = ResNetEncoder(stages)
        if stages == 4:
            self.encoder.dilate_last_stage()
        kernels, dilations = [1, *(3 for _ in rates)], [1, *rates]
        self.pyramid = SimpleASPP(
            2, self.encoder.widths[-1], width, kernels, dilations, acti_type="relu", bias=False
        )
        # MONAI joins the bare convolutions. DeepLab normalises and rectifies each one first.
        self.pyramid.convs = nn.ModuleList(
            nn.Sequential(branch, nn.BatchNorm2d(width), nn.ReLU(inplace=True))
            for branch in self.pyramid.convs
        )
        self.pyramid.conv_k1 = conv(width * len(kernels), width, 1)  # type: ignore[assignment]
        detail = width * 3 // 16
        self.detail = conv(self.encoder.widths[1], detail, 1)
        self.head = nn.Sequential(
            conv(width + detail, width), conv(width, width), nn.Conv2d(width, channels, 1)
        )

    def forward(self, image: Tensor) -> Tensor:
        features = self.encoder(image)
        context = enlarge(self.pyramid(features[-1]), 4)
        return enlarge(self.head(torch.cat([context, self.detail(features[1])], dim=1)), 4)
