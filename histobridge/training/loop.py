"""The training loop. Its schedule fits itself to a number of steps or to a deadline."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count
from typing import TypeVar

import torch
from torch import Tensor

from histobridge.errors import HistobridgeError
from histobridge.models.encoder import ResNetEncoder
from histobridge.models.networks import Network
from histobridge.models.runtimes import mixed_precision, to_batch
from histobridge.progress import progress
from histobridge.raster.scheduler import core_count, map_ahead
from histobridge.training.augmentation import Pair
from histobridge.training.losses import Loss
from histobridge.training.recipe import Optimiser, Recipe
from histobridge.training.sampling import Sampler

_WARM_UP_SHARE = 0.04
# Together, validations may look at this share of the pixels that training does.
_VALIDATION_SHARE = 0.2
_MOST_TIME_VALIDATING = 0.07
_STEPS_BEFORE_ESTIMATE = 20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Length:
    """Training ends at whichever comes first."""

    steps: int | None
    deadline: float | None
    """On the clock of `time.monotonic`."""
    validations_to_reserve: float = 1
    """Time kept back from the deadline, in units of what one validation takes."""


@dataclass
class Checkpoint:
    merit: float
    dice: float | None
    f1: float | None


Result = TypeVar("Result", bound=Checkpoint)


@dataclass
class History:
    losses: list[float] = field(default_factory=list)
    validations: list[tuple[int, float | None, float | None]] = field(default_factory=list)
    """Step, mean Dice and mean object F1."""
    best_step: int = 0
    network_share: float = 0
    """The share of the steps' time that was spent in the network."""


def rate_share(settings: Optimiser, done: float) -> float:
    """The share of the full learning rate when that share of the training is done."""
    if settings.schedule == "constant":
        return 1
    if settings.schedule == "piecewise":
        return settings.drop_factor ** min(int(done * 3), 2)
    return min(done / _WARM_UP_SHARE + 0.02, 1) * (1 + math.cos(math.pi * done)) / 2


def fit(
    network: Network,
    recipe: Recipe,
    sampler: Sampler,
    loss_of: Loss,
    validate: Callable[[float], Result],
    length: Length,
    device: torch.device,
) -> tuple[Result, History]:
    """Train, and leave the network with the weights that validated best.

    `validate` is told how many pixels it may look at.
    """
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = _optimiser(network, recipe.optimiser)
    scaler = torch.amp.GradScaler(device.type, enabled=device.type == "cuda")
    history, started = History(), time.monotonic()
    best = best_weights = None
    norms = [layer for layer in network.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    made = 0
    done = in_network = in_validation = reserve = 0.0
    # With few cores, threads that make batches would only take them from the network.
    workers = min(core_count(), 8) if device.type == "cuda" else core_count() // 8
    batches = closing(map_ahead(sampler.batch, count(), workers))
    with progress("Training", 1) as update, batches as stream:
        for step, batch in enumerate(stream, 1):
            step_started = time.monotonic()
            for group in optimiser.param_groups:
                group["lr"] = group["full_rate"] * rate_share(recipe.optimiser, done)
            # Small batches are noisy, so their statistics are averaged over ever more of them.
            for layer in norms:
                layer.momentum = min(max(10 / step, 0.02), 0.1)
            loss = torch.stack(
                [loss_of(*pair) for pair in run_batch(network.train(), batch, device)]
            ).sum()
            optimiser.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
            history.losses.append(loss.item())
            if not math.isfinite(history.losses[-1]):
                raise HistobridgeError("Training diverged. Lower learning_rate in the recipe.")

            now = time.monotonic()
            in_network += now - step_started
            done = step / length.steps if length.steps else 0
            if length.deadline is not None:
                available = length.deadline - started - reserve - (now - step_started)
                done = max(done, (now - started) / max(available, 1e-9))
            elif step == _STEPS_BEFORE_ESTIMATE:
                log.info(
                    "That will take about %.0f minute(s).", max((now - started) / done / 55, 1)
                )
            done = min(done, 1)
            update(done)
            is_due = _validations_due(recipe, done) > made
            made = _validations_due(recipe, done)
            is_affordable = length.deadline is None or in_validation < _MOST_TIME_VALIDATING * (
                now - started
            )
            if done < 1 and not (is_due and is_affordable):
                continue

            network.eval()
            latest = validate(
                step
                / done
                * recipe.batch
                * recipe.patch**2
                * _VALIDATION_SHARE
                / recipe.validations
            )
            history.validations.append((step, latest.dice, latest.f1))
            objects = "" if latest.f1 is None else f", object F1 {latest.f1:.3f}"
            log.info("Step %d: validation Dice %.3f%s", step, latest.dice or 0, objects)
            if best is None or latest.merit >= best.merit:
                best, history.best_step = latest, step
                best_weights = {name: value.clone() for name, value in network.state_dict().items()}
            took = time.monotonic() - now
            in_validation += took
            reserve = took * length.validations_to_reserve
            stale = sum(at > history.best_step for at, _, _ in history.validations)
            if done == 1 or stale == recipe.patience:
                break
    assert best and best_weights
    network.load_state_dict(best_weights)
    history.network_share = in_network / max(time.monotonic() - started - in_validation, 1e-9)
    return best, history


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


def _validations_due(recipe: Recipe, done: float) -> int:
    # Under a cosine schedule the best weights come late, so that is where to look.
    return int(recipe.validations * (done**2 if recipe.optimiser.schedule == "cosine" else done))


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
