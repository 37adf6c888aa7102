"""One network that sees detail and wide context together.

A second encoder reads the slide `factor` times coarser. Its features join the deepest ones of
the detail encoder at the same place. It is also trained on its own labels, which gives it far
more to learn from than the small part that overlaps the detail.
"""

from collections.abc import Sequence

from torch import Tensor, nn

from histobridge.models.blocks import conv, enlarge
from histobridge.models.encoder import ResNetEncoder
from histobridge.models.resnet_fpn import ResNetFPN

_CONTEXT_STRIDE = 8
_CONTEXT_WIDTH = 64


class JointNet(nn.Module):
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
