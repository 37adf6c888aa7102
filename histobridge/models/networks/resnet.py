"""The networks on a pretrained encoder: the default one, its joint form, and DeepLab v3+."""

from collections.abc import Sequence

import torch
from monai.networks.blocks import SimpleASPP
from torch import Tensor, nn

from histobridge.models.networks.blocks import conv, enlarge
from histobridge.models.networks.encoders import ENCODERS, ResNetEncoder

_WIDTH_AT_STRIDE = {2: 16, 4: 32, 8: 64, 16: 96, 32: 128}
_DETAIL = 16


class ResNetFPN(nn.Module):
    """The first stages of the encoder, under a thin feature pyramid."""

    def __init__(
        self, channels: int, stages: int = 3, output_stride: int = 4, encoder: str = "resnet18"
    ) -> None:
        super().__init__()
        if encoder not in ENCODERS or output_stride not in (2, 4, 8):
            known = " or ".join(ENCODERS)
            raise ValueError(f"output_stride must be 2, 4 or 8, and encoder {known}")
        self.encoder = ENCODERS[encoder](stages)
        self.stride, self.output_stride = self.encoder.strides[-1], output_stride
        levels = dict(zip(self.encoder.strides, self.encoder.widths, strict=True))
        # An encoder that starts at stride 4 has no finer features to draw thin edges from.
        self.detail = None if output_stride in levels else nn.Conv2d(3, _DETAIL, 4, 2, 1)
        skips = [
            (width, _WIDTH_AT_STRIDE[stride])
            for stride, width in ({2: _DETAIL} | levels).items()
            if stride >= output_stride
        ][::-1]
        widths = [width for _, width in skips]
        self.laterals = nn.ModuleList(conv(inputs, width, 1) for inputs, width in skips)
        # Each level narrows to the next one's width before it is enlarged, where that is cheap.
        narrowed = [*widths[1:], widths[-1]]
        self.mixers = nn.ModuleList(map(conv, widths, narrowed))
        self.head = nn.Conv2d(widths[-1], channels, 1)

    def forward(self, image: Tensor) -> Tensor:
        detail = [self.detail(image).relu()] if self.detail else []
        return self.decode([*detail, *self.encoder(image)])

    def decode(self, skips: list[Tensor]) -> Tensor:
        features = self.mixers[0](self.laterals[0](skips[-1]))
        for level in range(1, len(self.mixers)):
            lateral = self.laterals[level](skips[-1 - level])
            features = self.mixers[level](enlarge(features, 2) + lateral)
        return enlarge(self.head(features), self.output_stride)


_CONTEXT_STRIDE = 8
_CONTEXT_WIDTH = 64


class JointNet(nn.Module):
    """Sees detail and wide context together.

    A second encoder reads the slide `factor` times coarser, and its features join the deepest ones
    of the first. It is also trained on its own labels, since little of it overlaps the detail.
    """

    def __init__(
        self,
        channels: int,
        stages: int = 2,
        output_stride: int = 2,
        factor: int = 8,
        reach: int = 64,
        rates: Sequence[int] = (2, 4, 2),
    ) -> None:
        """`reach` is the margin of the context, in its own pixels."""
        super().__init__()
        self.detail = ResNetFPN(channels, stages, output_stride)
        self.stride = factor * _CONTEXT_STRIDE
        if reach <= 0 or reach % _CONTEXT_STRIDE or self.stride % self.detail.stride:
            raise ValueError("reach must be a multiple of 8, and factor a power of 2 from 2")
        self.contexts = [(factor, reach)]
        self.encoder = ResNetEncoder(2)
        self.narrow = conv(self.encoder.widths[-1], _CONTEXT_WIDTH, 1)
        self.widen = nn.ModuleList(conv(_CONTEXT_WIDTH, _CONTEXT_WIDTH, dilation=r) for r in rates)
        self.context_head = nn.Conv2d(_CONTEXT_WIDTH, channels, 1)
        self.bridge = nn.Conv2d(_CONTEXT_WIDTH, self.detail.encoder.widths[-1], 1)

    def forward(self, image: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        wide = self.narrow(self.encoder(context)[-1])
        for layer in self.widen:
            wide = wide + layer(wide)
        # One cell of the margin stays until after enlarging, so that tile edges do not show.
        outer, zoom = self.contexts[0][1] // _CONTEXT_STRIDE - 1, self.stride // self.detail.stride
        shared = self.bridge(wide[:, :, outer : -outer or None, outer : -outer or None])
        skips = self.detail.encoder(image)
        skips[-1] = skips[-1] + enlarge(shared, zoom)[:, :, zoom:-zoom, zoom:-zoom]
        return self.detail.decode(skips), enlarge(self.context_head(wide), _CONTEXT_STRIDE)


class DeepLab(nn.Module):
    """Without image-level pooling, which would make a pixel's class depend on the tile size."""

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
