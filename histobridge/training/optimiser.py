"""One step of training: the gradients, the optimiser and its schedule."""

import logging
import math
from contextlib import nullcontext

import torch
from torch import Tensor

from histobridge.errors import HistobridgeError
from histobridge.models.networks import Network
from histobridge.models.networks.encoders import encoders_in
from histobridge.models.torch_runtime import as_input, mixed_precision, on_device
from histobridge.training import distributed
from histobridge.training.augmentation import Pair
from histobridge.training.losses import Loss
from histobridge.training.recipe import Optimiser, Recipe
from histobridge.training.threads import Team, team_size

type Batch = list[tuple[Tensor, Tensor]]
"""For each input of a network, its images and labels as bytes on the device."""

_WARM_UP_SHARE = 0.04

log = logging.getLogger(__name__)


class BatchLoss(torch.nn.Module):
    """From a batch to its loss, summed over the network's outputs."""

    def __init__(self, network: Network, loss_of: Loss) -> None:
        super().__init__()
        self.network, self.loss_of = network, loss_of

    def forward(self, batch: Batch) -> Tensor:
        return torch.stack([self.loss_of(*pair) for pair in run_batch(self.network, batch)]).sum()


class Stepper:
    def __init__(
        self, network: Network, recipe: Recipe, loss_of: Loss, device: torch.device
    ) -> None:
        network.train().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._own_loss = BatchLoss(network, loss_of)
        self._loss = distributed.replicated(self._own_loss)
        self._norms = [each for each in network.modules() if isinstance(each, torch.nn.BatchNorm2d)]
        self._network, self._settings, self._device, self._pieces = (
            network,
            recipe.optimiser,
            device,
            1,
        )
        self._losses: list[Tensor] = []
        is_alone_on_cpu = device.type == "cpu" and distributed.size() == 1
        size = team_size(network, recipe.batch) if is_alone_on_cpu else 1
        self._team = Team(network, size) if size > 1 else None
        self.optimiser = _optimiser(network, recipe.optimiser)

    def step(self, patches: list[Pair], number: int, done: float) -> None:
        """Learn from a batch. `done` is the completed share of the schedule."""
        for group in self.optimiser.param_groups:
            group["lr"] = group["full_rate"] * rate_share(self._settings, done)
        # Small batches are noisy, so their statistics are averaged over ever more of them.
        for layer in self._norms:
            layer.momentum = min(max(10 / number, 0.02), 0.1)
        if not self._network.training:
            self._loss.train()
        self._losses.append(self._gradients(batch_on(patches, self._device)))
        self.optimiser.step()

    def use(self, loss_of: Loss) -> None:
        self._own_loss.loss_of = loss_of

    def close(self) -> None:
        if self._team:
            self._team.close()

    def take_losses(self) -> list[float]:
        """Those of the steps since the last call. Only this waits for a GPU."""
        losses, self._losses = torch.stack(self._losses).tolist() if self._losses else [], []
        if not all(map(math.isfinite, losses)):
            raise HistobridgeError("Training diverged. Lower learning_rate in the recipe.")
        return losses

    def _gradients(self, batch: Batch) -> Tensor:
        """A batch that does not fit the GPU is taken in pieces, whose gradients add up."""
        size = len(batch[0][0])
        if self._team:
            loss_of = self._own_loss.loss_of
            return self._team.gradients(
                lambda network, rows: BatchLoss(network, loss_of)(_rows(batch, rows)), size
            )
        while True:
            try:
                return self._backward(batch)
            except torch.OutOfMemoryError:
                if self._pieces == size:
                    raise HistobridgeError(
                        "One patch does not fit the GPU's memory. Lower patch in the recipe."
                    ) from None
                self._pieces = min(2 * self._pieces, size)
                log.info("The GPU's memory ran out: each batch now goes in %d parts.", self._pieces)

    def _backward(self, batch: Batch) -> Tensor:
        self.optimiser.zero_grad()
        losses = []
        for piece in range(self._pieces):
            rows = slice(piece, None, self._pieces)
            # Processes may need different numbers of pieces, so they exchange gradients only once.
            local = getattr(self._loss, "no_sync", nullcontext)
            with local() if piece + 1 < self._pieces else nullcontext():
                loss = self._loss(_rows(batch, rows)) / self._pieces
                loss.backward()
            losses.append(loss.detach())
        return torch.stack(losses).sum()


def _rows(batch: Batch, rows: slice) -> Batch:
    return [(images[rows], labels[rows]) for images, labels in batch]


def rate_share(settings: Optimiser, done: float) -> float:
    """The share of the full learning rate when that share of the training is done."""
    if settings.schedule == "constant":
        return 1
    if settings.schedule == "piecewise":
        return settings.drop_factor ** min(int(done * 3), 2)
    return min(done / _WARM_UP_SHARE + 0.02, 1) * (1 + math.cos(math.pi * done)) / 2


def batch_on(patches: list[Pair], device: torch.device) -> Batch:
    return [(on_device(images, device), on_device(labels, device)) for images, labels in patches]


def run_batch(network: Network, batch: Batch) -> list[tuple[Tensor, Tensor]]:
    """Each output's logits, with its labels."""
    with mixed_precision(network.mean.device):
        outputs = network.outputs(*(as_input(images) for images, _ in batch))
    return [
        (logits.float(), labels.long()) for logits, (_, labels) in zip(outputs, batch, strict=False)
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
