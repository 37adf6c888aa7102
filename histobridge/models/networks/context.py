"""Classifying a location from concentric patches at four scales: variants A to J.

Locations lie 16 pixels apart. The trunk pads nothing, so running it over a whole tile gives
each location exactly what its own patch would, and neighbours share every convolution.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d, unfold

from histobridge.models.networks.blocks import enlarge

STEP = 16
PATCH, LARGE_PATCH = 64, 512
FACTORS = (8, 4, 2, 1)
ORDERS = {"low-to-high": FACTORS, "high-to-low": FACTORS[::-1], "bidirectional": FACTORS}


class Trunk(nn.Module):
    """Blocks of 4×4 convolution, batch norm, ReLU and pooling, then two dense layers."""

    def __init__(self, widths: Sequence[int], hidden: int, scales: int, dropout: float) -> None:
        """Scales that share the trunk keep their own batch statistics."""
        super().__init__()
        # Seven blocks already bring 512 pixels down to one, so an eighth has a single cell to see.
        self.convolutions = nn.ModuleList(
            nn.Conv2d(inputs, outputs, 4 if block < 7 else 1, bias=False)
            for block, (inputs, outputs) in enumerate(pairwise(widths))
        )
        self.norms = nn.ModuleList(
            nn.ModuleList(map(nn.BatchNorm2d, widths[1:])) for _ in range(scales)
        )
        self.dense = nn.Sequential(
            *(nn.Conv2d(widths[-1], hidden, 1), nn.ReLU(), nn.Dropout(dropout)),
            *(nn.Conv2d(hidden, hidden, 1), nn.ReLU(), nn.Dropout(dropout)),
        )

    def forward(self, features: Tensor, step: int, scale: int = 0) -> Tensor:
        """The features of the patches that start every `step` pixels."""
        dilation = 1
        for layer, norm in zip(self.convolutions, self.norms[scale], strict=True):  # type: ignore[call-overload]
            features = norm(conv2d(features, layer.weight, dilation=dilation)).relu()
            if layer.kernel_size == (1, 1):
                continue
            # Once the step is used up, pooling keeps every position and later layers skip them.
            features = max_pool2d(features, 2, min(step, 2), dilation=dilation)
            step, dilation = (step // 2, dilation) if step > 1 else (1, 2 * dilation)
        return self.dense(features)


class ContextNet(nn.Module):
    stride = STEP

    def __init__(
        self,
        channels: int,
        variant: str = "G",
        order: str | Sequence[int] = "low-to-high",
        widths: Sequence[int] = (32, 64, 128, 256),
        hidden: int = 512,
        dropout: float = 0.5,
    ) -> None:
        """`order` is a name from ORDERS, or the factors 1, 2, 4 and 8 in any order."""
        super().__init__()
        self.variant = variant = variant.upper()
        factors = ORDERS.get(order.lower(), ()) if isinstance(order, str) else tuple(order)
        if (
            variant not in list("ABCDEFGHIJ")
            or sorted(factors) != sorted(FACTORS)
            or len(widths) != 4
        ):
            raise ValueError(
                "it takes a variant from A to J, four widths, and an order that is "
                f"{', '.join(ORDERS)} or a list of 1, 2, 4 and 8"
            )
        if variant in "ABCDH":
            factors = (1 if variant == "H" else FACTORS["ABCD".index(variant)],)
        patch = LARGE_PATCH if variant == "H" else PATCH
        self.contexts = [(factor, (patch - STEP // factor) // 2) for factor in factors]
        # Early fusion mixes scales that move at different speeds, so it can share nothing.
        self.tile = 128 if variant == "E" else 1024
        layers = [12 if variant == "E" else 3, *widths, *[widths[-1]] * (4 * (variant == "H"))]
        scales = len(factors) if variant in "FG" else 1
        count = len(factors) if variant in "IJ" else 1
        self.trunks = nn.ModuleList(Trunk(layers, hidden, scales, dropout) for _ in range(count))
        both_ways = isinstance(order, str) and order.lower() == "bidirectional"
        self.lstm = nn.LSTM(hidden, hidden, bidirectional=both_ways) if variant in "GJ" else None
        # Forget gates start open, or the first scale hardly reaches the output to be learned from.
        for name, bias in self.lstm.named_parameters() if self.lstm else ():
            if name.startswith("bias_ih"):
                nn.init.constant_(bias[hidden : 2 * hidden], 2)
        fused = len(factors) if variant in "FI" else 2 if self.lstm and both_ways else 1
        self.head = nn.Conv2d(fused * hidden, channels, 1)

    def forward(self, image: Tensor, *views: Tensor) -> Tensor:
        return enlarge(self.classify(views, image.shape[2] // STEP, image.shape[3] // STEP), STEP)

    def classify(self, views: Sequence[Tensor], rows: int, columns: int) -> Tensor:
        """Logits for each location."""
        steps = [STEP // factor for factor, _ in self.contexts]
        batch = views[0].shape[0]
        if self.variant == "E":
            patches = [
                unfold(view, PATCH, stride=step) for view, step in zip(views, steps, strict=True)
            ]
            stacked = torch.cat(patches, dim=1).transpose(1, 2).reshape(-1, 12, PATCH, PATCH)
            fused = self.trunks[0](stacked, STEP)
        else:
            scales = [
                self.trunks[index](view, step)
                if len(self.trunks) > 1
                else self.trunks[0](view, step, index)
                for index, (view, step) in enumerate(zip(views, steps, strict=True))
            ]
            scales = [each[:, :, :rows, :columns] for each in scales]
            if self.lstm is None:
                return self.head(torch.cat(scales, dim=1))
            sequence = torch.stack([each.permute(0, 2, 3, 1).flatten(0, 2) for each in scales])
            fused = self.lstm(sequence)[1][0].transpose(0, 1)
        return self.head(fused.reshape(batch, rows, columns, -1).permute(0, 3, 1, 2))
