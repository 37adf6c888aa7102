"""One step of training: the loss, the optimiser and its schedule."""

import logging
import math
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch
from monai.losses import DiceLoss
from torch import Tensor
from torch.nn.functional import cross_entropy

from histobridge.errors import HistobridgeError
from histobridge.masks.files import IGNORED
from histobridge.models.networks import Network
from histobridge.models.networks.blocks import encoders_in
from histobridge.models.torch_runtime import mixed_precision, to_batch
from histobridge.training.augmentation import Pair
from histobridge.training.distributed import replicated
from histobridge.training.patches import Sampler
from histobridge.training.recipe import Optimiser, Recipe

Loss = Callable[[Tensor, Tensor], Tensor]

_PIXELS_FOR_FREQUENCIES = 8_000_000
_WARM_UP_SHARE = 0.04
_DICE = DiceLoss(include_background=False, batch=True, smooth_nr=1, smooth_dr=1)

log = logging.getLogger(__name__)


def build_loss(recipe: Recipe, channels: int, sampler: Sampler, device: str) -> Loss:
    if recipe.loss == "cross-entropy":
        return weighted_cross_entropy
    if recipe.loss == "dice-cross-entropy":
        return dice_cross_entropy
    counts, batches = np.zeros(channels), 0
    while batches < 25 and counts.sum() < _PIXELS_FOR_FREQUENCIES:
        counts += np.bincount(sampler.batch(batches)[0][1].ravel(), minlength=256)[:channels]
        batches += 1
    inverse = np.divide(counts.sum(), counts, out=np.zeros(channels), where=counts > 0)
    weights = torch.tensor(inverse, dtype=torch.float32, device=device)
    # Weights bias a network towards rare classes. With their logarithm added to the logits in
    # the loss only, the network does not have to learn that bias.
    shift = weights.clamp(min=1).log().view(1, -1, 1, 1) * recipe.calibrate
    return lambda logits, labels: weighted_cross_entropy(logits + shift, labels, weights)


def weighted_cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """The weighted mean over known pixels, and 0 rather than NaN if there are none."""
    known = labels != IGNORED
    total = known.sum() if weights is None else weights[labels[known]].sum()
    summed = cross_entropy(logits, labels, weights, ignore_index=IGNORED, reduction="sum")
    return summed / total.clamp(min=1)


def dice_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """MONAI's DiceCELoss cannot ignore pixels, so its two terms are taken separately."""
    logits, known = logits.contiguous(), (labels != IGNORED)[:, None]
    truth = labels[:, None] == torch.arange(logits.shape[1], device=logits.device).view(-1, 1, 1)
    return weighted_cross_entropy(logits, labels) + _DICE(logits.softmax(dim=1) * known, truth)


class BatchLoss(torch.nn.Module):
    """From a batch to its loss, summed over the network's outputs."""

    def __init__(self, network: Network, loss_of: Loss) -> None:
        super().__init__()
        self.network, self._loss_of = network, loss_of

    def forward(self, batch: list[Pair]) -> Tensor:
        return torch.stack([self._loss_of(*pair) for pair in run_batch(self.network, batch)]).sum()


class Stepper:
    def __init__(
        self, network: Network, settings: Optimiser, loss_of: Loss, device: torch.device
    ) -> None:
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._loss = replicated(BatchLoss(network, loss_of))
        self._norms = [each for each in network.modules() if isinstance(each, torch.nn.BatchNorm2d)]
        self._scaler = torch.amp.GradScaler(device.type, enabled=device.type == "cuda")
        self._settings, self._pieces = settings, 1
        self.optimiser = _optimiser(network, settings)

    def step(self, batch: list[Pair], number: int, done: float) -> float:
        """Learn from a batch and return its loss. `done` is the completed share of the schedule."""
        for group in self.optimiser.param_groups:
            group["lr"] = group["full_rate"] * rate_share(self._settings, done)
        # Small batches are noisy, so their statistics are averaged over ever more of them.
        for layer in self._norms:
            layer.momentum = min(max(10 / number, 0.02), 0.1)
        loss = self._gradients(batch)
        if not math.isfinite(loss):
            raise HistobridgeError("Training diverged. Lower learning_rate in the recipe.")
        self._scaler.step(self.optimiser)
        self._scaler.update()
        return loss

    def _gradients(self, batch: list[Pair]) -> float:
        """A batch that does not fit the GPU is taken in pieces, whose gradients add up."""
        size = len(batch[0][0])
        while True:
            self.optimiser.zero_grad()
            try:
                return sum(self._backward(batch, piece) for piece in range(self._pieces))
            except torch.OutOfMemoryError:
                if self._pieces == size:
                    raise HistobridgeError(
                        "One patch does not fit the GPU's memory. Lower patch in the recipe."
                    ) from None
                self._pieces = min(2 * self._pieces, size)
                log.info("The GPU's memory ran out: each batch now goes in %d parts.", self._pieces)

    def _backward(self, batch: list[Pair], piece: int) -> float:
        rows = slice(piece, None, self._pieces)
        # Processes may need different numbers of pieces, so they exchange gradients only once.
        local = getattr(self._loss, "no_sync", nullcontext)
        with local() if piece + 1 < self._pieces else nullcontext():
            loss = self._loss.train()([(x[rows], y[rows]) for x, y in batch]) / self._pieces
            self._scaler.scale(loss).backward()
        return loss.item()


def rate_share(settings: Optimiser, done: float) -> float:
    """The share of the full learning rate when that share of the training is done."""
    if settings.schedule == "constant":
        return 1
    if settings.schedule == "piecewise":
        return settings.drop_factor ** min(int(done * 3), 2)
    return min(done / _WARM_UP_SHARE + 0.02, 1) * (1 + math.cos(math.pi * done)) / 2


def run_batch(network: Network, batch: list[Pair]) -> list[tuple[Tensor, Tensor]]:
    """Each output's logits, with its labels."""
    device = network.mean.device
    with mixed_precision(device):
        outputs = network.outputs(
            *(to_batch(torch.from_numpy(images), device) for images, _ in batch)
        )
    return [
        (logits.float(), torch.from_numpy(labels).to(device).long())
        for logits, (_, labels) in zip(outputs, batch, strict=False)
    ]


def _optimiser(network: torch.nn.Module, settings: Optimiser) -> torch.optim.Optimizer:
    in_encoder = {p for encoder in encoders_in(network) for p in encoder.parameters()}
    groups = [
        {
            "params": [p for p in network.parameters() if (p in in_encoder) == is_encoder],
            "full_rate": settings.learning_rate * (settings.encoder_share if is_encoder else 1),
        }
        for is_encoder in (True, False)
    ]
    if settings.name == "sgd":
        return torch.optim.SGD(
            groups, momentum=settings.momentum, weight_decay=settings.weight_decay
        )
    if settings.name == "nadam":
        return torch.optim.NAdam(groups, weight_decay=settings.weight_decay)
    adam = torch.optim.AdamW if settings.name == "adamw" else torch.optim.Adam
    return adam(groups, weight_decay=settings.weight_decay, fused=True)
