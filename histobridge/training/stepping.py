"""One step of training: the optimiser, its schedule, and a batch through the network."""

import logging
import math

import torch
from torch import Tensor

from histobridge.errors import HistobridgeError
from histobridge.models.encoder import ResNetEncoder
from histobridge.models.networks import Network
from histobridge.models.torch_runtime import mixed_precision, to_batch
from histobridge.training import team
from histobridge.training.augmentation import Pair
from histobridge.training.losses import Loss
from histobridge.training.recipe import Optimiser

_WARM_UP_SHARE = 0.04

log = logging.getLogger(__name__)


class Stepper:
    def __init__(
        self, network: Network, settings: Optimiser, loss_of: Loss, device: torch.device
    ) -> None:
        self._network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._settings, self._loss_of, self._device = settings, loss_of, device
        self._norms = [each for each in network.modules() if isinstance(each, torch.nn.BatchNorm2d)]
        self._scaler = torch.amp.GradScaler(device.type, enabled=device.type == "cuda")
        self._pieces = 1
        self.optimiser = _optimiser(network, settings)

    def step(self, batch: list[Pair], number: int, done: float) -> float:
        """Learn from a batch, and return its loss. `done` is the share of the schedule behind."""
        for group in self.optimiser.param_groups:
            group["lr"] = group["full_rate"] * rate_share(self._settings, done)
        # Small batches are noisy, so their statistics are averaged over ever more of them.
        for layer in self._norms:
            layer.momentum = min(max(10 / number, 0.02), 0.1)
        loss = self._gradients(batch)
        if not math.isfinite(loss):
            raise HistobridgeError("Training diverged. Lower learning_rate in the recipe.")
        team.average_gradients(self._network.parameters())
        self._scaler.step(self.optimiser)
        self._scaler.update()
        return loss

    def _gradients(self, batch: list[Pair]) -> float:
        """A batch that does not fit the GPU is taken in pieces, whose gradients add up."""
        size = len(batch[0][0])
        while True:
            self.optimiser.zero_grad()
            try:
                pieces = [slice(first, None, self._pieces) for first in range(self._pieces)]
                return sum(self._backward([(x[at], y[at]) for x, y in batch]) for at in pieces)
            except torch.OutOfMemoryError:
                if self._pieces == size:
                    raise HistobridgeError(
                        "One patch does not fit the GPU's memory. Lower patch in the recipe."
                    ) from None
                self._pieces = min(2 * self._pieces, size)
                log.info("The GPU's memory ran out: each batch now goes in %d parts.", self._pieces)

    def _backward(self, batch: list[Pair]) -> float:
        outputs = run_batch(self._network.train(), batch, self._device)
        loss = torch.stack([self._loss_of(*pair) for pair in outputs]).sum() / self._pieces
        self._scaler.scale(loss).backward()
        return loss.item()


def rate_share(settings: Optimiser, done: float) -> float:
    """The share of the full learning rate when that share of the training is done."""
    if settings.schedule == "constant":
        return 1
    if settings.schedule == "piecewise":
        return settings.drop_factor ** min(int(done * 3), 2)
    return min(done / _WARM_UP_SHARE + 0.02, 1) * (1 + math.cos(math.pi * done)) / 2


def run_batch(
    network: Network, batch: list[Pair], device: torch.device
) -> list[tuple[Tensor, Tensor]]:
    """Each output's logits, with its labels."""
    with mixed_precision(device):
        outputs = network.outputs(
            *(to_batch(torch.from_numpy(images), device) for images, _ in batch)
        )
    return [
        (logits.float(), torch.from_numpy(labels).to(device).long())
        for logits, (_, labels) in zip(outputs, batch, strict=False)
    ]


def _optimiser(network: torch.nn.Module, settings: Optimiser) -> torch.optim.Optimizer:
    encoders = [module for module in network.modules() if isinstance(module, ResNetEncoder)]
    in_encoder = {parameter for encoder in encoders for parameter in encoder.parameters()}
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
