"""What a network is trained to make small."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from monai.losses import DiceLoss
from torch import Tensor
from torch.nn.functional import cross_entropy, max_pool2d

from histobridge.masks.files import IGNORED
from histobridge.training.patches import Sampler
from histobridge.training.recipe import Recipe

type Loss = Callable[[Tensor, Tensor], Tensor]
"""From logits and labels. It must not read a value back from the device."""

_PIXELS_FOR_FREQUENCIES = 8_000_000
# Generalised cross-entropy is the usual one at 0, and the absolute error at 1.
_POWER = 0.7
_DICE = DiceLoss(include_background=False, batch=True, smooth_nr=1, smooth_dr=1)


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
    # Weights bias a network towards rare classes.
    shift = np.log(np.maximum(inverse, 1)) * recipe.calibrate
    return with_priors(partial(weighted_cross_entropy, weights=weights), shift.tolist(), device)


def weighted_cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """The weighted mean over known pixels, and 0 rather than NaN if there are none."""
    known = labels != IGNORED
    total = known.sum() if weights is None else (weights[labels * known] * known).sum()
    summed = cross_entropy(logits, labels, weights, ignore_index=IGNORED, reduction="sum")
    return summed / total.clamp(min=1)


def dice_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """MONAI's DiceCELoss cannot ignore pixels, so its two terms are taken separately."""
    logits, known = logits.contiguous(), (labels != IGNORED)[:, None]
    truth = labels[:, None] == torch.arange(logits.shape[1], device=logits.device).view(-1, 1, 1)
    return weighted_cross_entropy(logits, labels) + _DICE(logits.softmax(dim=1) * known, truth)


def found_then_typed(loss_of: Loss, kinds: list[list[int]], channels: int, device: str) -> Loss:
    """Half of the loss is for the same labels with each list of `kinds` taken as one class."""
    groups = [[each] for each in range(channels) if not any(each in group for group in kinds)]
    groups += kinds
    table = torch.full((IGNORED + 1,), IGNORED)
    for number, group in enumerate(groups):
        table[group] = number
    table = table.to(device)

    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        merged = [torch.stack([logits[:, c] for c in group]).logsumexp(0) for group in groups]
        found = loss_of(torch.stack(merged, dim=1), table[labels])
        return (found + loss_of(logits, labels)) / 2

    return loss


def with_priors(loss_of: Loss, shift: list[float], device: str) -> Loss:
    """With `shift` added to the logits in the loss only, the network need not learn that bias."""
    added = torch.tensor(shift, dtype=torch.float32, device=device).view(1, -1, 1, 1)
    return lambda logits, labels: loss_of(logits + added, labels)


def cautious(loss_of: Loss, rim: int) -> Loss:
    """Background that is over `rim` pixels from an outline may hold objects that nobody drew.

    It weighs no more than the outlines however much of it there is, and its loss is generalised
    cross-entropy, which gives up on pixels that clearly look like something else.
    """

    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        near = ((labels > 0) & (labels != IGNORED)).float()
        near = max_pool2d(near, (2 * rim + 1, 1), 1, (rim, 0))
        far = (labels == 0) & (max_pool2d(near, (1, 2 * rim + 1), 1, (0, rim)) == 0)
        doubted = (1 - (_POWER * logits.log_softmax(dim=1)[:, 0]).exp()) / _POWER
        beyond = (doubted * far).sum() / far.sum().clamp(min=1)
        return loss_of(logits, labels.masked_fill(far, IGNORED)) + 2 * beyond

    return loss
