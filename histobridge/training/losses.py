"""Losses that leave ignored pixels out."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from histobridge.masks.files import IGNORED
from histobridge.training.recipe import Recipe
from histobridge.training.sampling import Sampler

Loss = Callable[[Tensor, Tensor], Tensor]

_PIXELS_FOR_FREQUENCIES = 8_000_000


def build_loss(recipe: Recipe, channels: int, sampler: Sampler, device: torch.device) -> Loss:
    if recipe.loss == "cross-entropy":
        return weighted_cross_entropy
    if recipe.loss == "dice-cross-entropy":
        return dice_cross_entropy
    counts, batches = np.zeros(channels), 0
    while batches < 25 and counts.sum() < _PIXELS_FOR_FREQUENCIES:
        counts += np.bincount(sampler.batch(batches)[0][1].ravel(), minlength=256)[:channels]
        batches += 1
    weights = torch.tensor(inverse_frequencies(counts), dtype=torch.float32, device=device)
    # The weights multiply the odds that the loss settles on. Adding them here takes that share
    # off the network, whose own output then is a probability and does not inflate rare classes.
    shift = weights.clamp(min=1).log().view(1, -1, 1, 1) * recipe.calibrate
    return lambda logits, labels: weighted_cross_entropy(logits + shift, labels, weights)


def inverse_frequencies(counts: np.ndarray) -> np.ndarray:
    """A class that never occurs gets no weight."""
    return np.divide(counts.sum(), counts, out=np.zeros(len(counts)), where=counts > 0)


def weighted_cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """The weighted mean over known pixels, and 0 rather than NaN if there are none."""
    known = labels != IGNORED
    total = known.sum() if weights is None else weights[labels[known]].sum()
    summed = cross_entropy(logits, labels, weights, ignore_index=IGNORED, reduction="sum")
    return summed / total.clamp(min=1)


def dice_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy plus soft Dice over the batch, for the channels after the background."""
    logits = logits.contiguous()
    classes = torch.arange(1, logits.shape[1], device=logits.device).view(1, -1, 1, 1)
    truth = labels[:, None] == classes
    found = logits.softmax(dim=1)[:, 1:] * (labels != IGNORED)[:, None]
    axes = (0, 2, 3)
    dice = (2 * (found * truth).sum(axes) + 1) / (found.sum(axes) + truth.sum(axes) + 1)
    return weighted_cross_entropy(logits, labels) + 1 - dice.mean()
