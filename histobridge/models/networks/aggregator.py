"""The second stage of the multiresolution method: a U-Net on an EfficientNet-B0 encoder.

It sees RGB and one class's weighted heat map, and tells that class from the rest.
"""

from collections.abc import Sequence

import torch
from monai.networks.nets.efficientnet import MBConvBlock
from torch import Tensor, nn

from histobridge.models.networks.blocks import conv, enlarge, stack

# EfficientNet-B0 by resolution. Each stage: kernel, expansion, width and number of blocks.
_LEVELS = (
    ((3, 1, 16, 1),),
    ((3, 6, 24, 2),),
    ((5, 6, 40, 2),),
    ((3, 6, 80, 3), (5, 6, 112, 3)),
    ((5, 6, 192, 4), (3, 6, 320, 1)),
)
_STEM, _TOP = 32, 1280
# Squeeze-and-excitation pools over this many cells, so that the tile size cannot matter.
_SQUEEZE_WINDOW = 5
_TRUST_IN_MAP = 2.0


class Aggregator(nn.Module):
    inputs = 4

    def __init__(
        self,
        channels: int,
        width: float = 1,
        depth: float = 1,
        decoder: Sequence[int] = (704, 352, 176, 88, 44),
    ) -> None:
        """`decoder` has a width for each level. With fewer than five, the encoder is cut short."""
        super().__init__()
        self.stride = 2 ** len(decoder)
        inputs = round(_STEM * width)
        stem = nn.Conv2d(self.inputs, inputs, 3, 2, 1, bias=False)
        layers: list[nn.Module] = [stem, nn.BatchNorm2d(inputs), nn.SiLU()]
        self.down, skips = nn.ModuleList(), [self.inputs]
        for level in range(len(decoder)):
            for kernel, expansion, outputs, repeats in _LEVELS[level]:
                for _ in range(max(round(repeats * depth), 1)):
                    step = 1 if layers else 2
                    layers.append(_block(inputs, round(outputs * width), kernel, step, expansion))
                    inputs = round(outputs * width)
            if level == len(_LEVELS) - 1:
                layers.append(conv(inputs, round(_TOP * width), 1))
                inputs = round(_TOP * width)
            self.down.append(nn.Sequential(*layers))
            layers = []
            skips.append(inputs)
        below = [skips.pop(), *decoder]
        self.up = nn.ModuleList(
            stack([below[level] + skips[-1 - level], outputs, outputs])
            for level, outputs in enumerate(decoder)
        )
        self.head = nn.Conv2d(decoder[-1], channels, 1)

    def forward(self, image: Tensor) -> Tensor:
        skips = [image]
        for level in self.down:
            skips.append(level(skips[-1]))
        features = skips.pop()
        for level in self.up:
            features = level(torch.cat([enlarge(features, 2), skips.pop()], dim=1))
        # It starts from the first stage's answer and learns the corrections.
        heat = image[:, 3:] * (_TRUST_IN_MAP / 2)
        return self.head(features) + torch.cat([-heat, heat], dim=1)


def _block(inputs: int, outputs: int, kernel: int, step: int, expansion: int) -> nn.Module:
    block = MBConvBlock(
        2,
        inputs,
        outputs,
        kernel,
        step,
        [64, 64],
        expansion,
        0.25,
        norm="batch",
        drop_connect_rate=None,
    )
    block._swish = nn.SiLU()
    # Padding inside the pooling gives wrong gradients on CUDA (pytorch#188344).
    padding, pooling = nn.ZeroPad2d(_SQUEEZE_WINDOW // 2), nn.AvgPool2d(_SQUEEZE_WINDOW, 1)
    block._se_adaptpool = nn.Sequential(padding, pooling)
    return block
