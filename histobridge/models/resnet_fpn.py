"""The default network: a pretrained ResNet-18, cut short, under a thin feature pyramid."""

from torch import Tensor, nn

from histobridge.models.blocks import conv, enlarge
from histobridge.models.encoder import ResNetEncoder

_WIDTH_AT_STRIDE = {2: 16, 4: 32, 8: 64, 16: 96, 32: 128}


class ResNetFPN(nn.Module):
    def __init__(self, channels: int, stages: int = 3, output_stride: int = 4) -> None:
        super().__init__()
        self.encoder = ResNetEncoder(stages, antialias=True)
        self.stride = 2 ** (stages + 1)
        if output_stride not in (2, 4, 8):
            raise ValueError("output_stride must be 2, 4 or 8")
        self.output_stride = output_stride
        skips = [
            (width, _WIDTH_AT_STRIDE[2**depth])
            for depth, width in enumerate(self.encoder.widths, 1)
            if 2**depth >= output_stride
        ][::-1]
        widths = [width for _, width in skips]
        self.laterals = nn.ModuleList(conv(inputs, width, 1) for inputs, width in skips)
        # Each level narrows to the next one's width before it is enlarged, where that is cheap.
        narrowed = [*widths[1:], widths[-1]]
        self.mixers = nn.ModuleList(map(conv, widths, narrowed))
        self.head = nn.Conv2d(widths[-1], channels, 1)

    def forward(self, image: Tensor) -> Tensor:
        return self.decode(self.encoder(image))

    def decode(self, skips: list[Tensor]) -> Tensor:
        features = self.mixers[0](self.laterals[0](skips[-1]))
        for level in range(1, len(self.mixers)):
            lateral = self.laterals[level](skips[-1 - level])
            features = self.mixers[level](enlarge(features, 2) + lateral)
        return enlarge(self.head(features), self.output_stride)
