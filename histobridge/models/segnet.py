"""SegNet: a VGG encoder, and a decoder that unpools to the places its maxima came from."""

from collections.abc import Sequence

from torch import Tensor, nn

from histobridge.models.blocks import stack


class SegNet(nn.Module):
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
