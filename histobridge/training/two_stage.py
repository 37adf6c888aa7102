"""Training the multiresolution method: experts, size weighting, then a network for each class."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely
import torch
from msgspec.structs import replace

from histobridge.masks.files import IGNORED
from histobridge.models.card import Multires, aggregator_name, expert_name
from histobridge.models.heatmaps import WeightedMaps, WithMaps
from histobridge.models.prediction import Predictor
from histobridge.raster.grid import Grid, Raster, Window
from histobridge.raster.tiles import Cached
from histobridge.support.arrays import Array
from histobridge.support.progress import track
from histobridge.training.job import Job
from histobridge.training.loop import Fit, Length, Verdict
from histobridge.training.losses import Loss, build_loss
from histobridge.training.parts import Part, sample_parts
from histobridge.training.recipe import Recipe, SecondStage
from histobridge.training.sampling import Layer, Places, Sampler
from histobridge.training.splitting import split_in_two
from histobridge.training.stepping import run_batch
from histobridge.training.weighting import tune_weighting

# For each minute of training, the experts map this many pixels for the second stage.
_MAP_PIXELS_PER_MINUTE = {"cpu": 2e6, "cuda": 2e8}
_MAP_TILE = 2048
# The share of the time that is kept for making those maps, and for the last validation.
_SHARE_FOR_MAPS, _SHARE_FOR_VALIDATION = 0.1, 0.07

log = logging.getLogger(__name__)


def train_two_stage(
    job: Job,
    stage: SecondStage,
    training: list[Part],
    validation: list[Part],
) -> None:
    card, recipe = job.card, job.plan.recipe
    factors = [2**level for level in range(stage.resolutions)]
    values = list(range(card.channels)) if len(card.classes) > 1 else [1]
    # On the experts' own data their maps look perfect, and the second stage would trust them.
    for_experts, for_aggregators = split_in_two(training)
    left = None if job.deadline is None else job.deadline - time.monotonic()
    trainer = _Trainer(job, left)
    working = 1 - _SHARE_FOR_MAPS - _SHARE_FOR_VALIDATION

    places = [Places(parts, card.classes, card.seed) for parts in (for_experts, validation)]
    for factor in factors:
        name = expert_name(factor)
        job.add_network(name, job.plan.architecture, card.channels, recipe)
        layers_of = partial(job.layers, name=name, patch=recipe.patch, factor=factor)
        trainer.train(
            name, recipe, places, layers_of, working * (1 - stage.share) / len(factors), factor
        )

    with ExitStack() as stack:
        pixels = (
            np.inf if left is None else max(left, 1) / 60 * _MAP_PIXELS_PER_MINUTE[job.device.type]
        )
        halves = [
            sample_parts(parts, card.mpp, pixels * share, _MAP_TILE)
            for parts, share in ((for_aggregators, 0.7), (validation, 0.3))
        ]
        predictor = Predictor(card, job.runtimes())
        experts = {
            part: predictor.structures(
                job.slide(part),
                part.area_to_predict(_MAP_TILE / 8 * card.mpp / part.slide.mpp),
                factors,
                stack,
                job.cache,
            )
            for part in track([*halves[0], *halves[1]], "Making heat maps")
        }
        held_out = [
            (job.targets(part, job.grid(part)), experts[part], part.labels.region)
            for part in experts
        ]
        weightings = tune_weighting(
            held_out, {v: _areas(for_experts, card.classes, v) for v in values}, card.seed
        )
        card.multires = Multires(factors, weightings)
        maps = {
            part: Cached(
                WeightedMaps(job.grid(part), found, weightings), job.cache, (part, "maps"), 512
            )
            for part, found in experts.items()
        }

        def with_map(part: Part, channel: int) -> list[Layer]:
            grid = job.grid(part)
            image = WithMaps(
                grid, job.slide(part).view(grid), maps[part], slice(channel, channel + 1)
            )
            return [
                Layer(
                    image,
                    _OneAgainstRest(grid, job.targets(part, grid), values[channel]),
                    stage.patch,
                )
            ]

        shared = {
            key: getattr(stage, key)
            for key in ("patch", "batch", "margin", "tile", "epochs", "optimiser")
        }
        second = replace(recipe, **shared, augmentation="flips", loss="weighted-cross-entropy")
        places = [Places(parts, card.classes, card.seed) for parts in halves]
        for channel, value in enumerate(values):
            job.add_network(aggregator_name(value), stage.architecture, 2, second)
            share = working * stage.share / len(values)
            if job.deadline is not None and left and not job.checkpoints.are_present:
                spare = (job.deadline - time.monotonic()) / left - _SHARE_FOR_VALIDATION
                share = spare / (len(values) - channel)
            trainer.train(
                aggregator_name(value), second, places, partial(with_map, channel=channel), share
            )


@dataclass(frozen=True)
class _Trainer:
    job: Job
    seconds: float | None

    def train(
        self,
        name: str,
        recipe: Recipe,
        places: list[Places],
        layers_of: Callable[[Part], list[Layer]],
        share: float,
        factor: int = 1,
    ) -> None:
        """Train one network for its share of the time."""
        job = self.job
        log.info("Training %s", name)
        deadline = None if self.seconds is None else time.monotonic() + share * self.seconds
        length = Length(job.steps_for(recipe, places[0].parts, job.card.mpp * factor), deadline)
        sampler = Sampler(places[0], layers_of, recipe, job.card.seed + len(job.networks))
        held_out = Sampler(places[1], layers_of, replace(recipe, augmentation="none"), 0)
        loss_of = build_loss(recipe, job.card.networks[name].outputs, sampler, job.device)
        validate = _PatchValidator(job, name, recipe, held_out, loss_of)
        fit = Fit(job, name, recipe, loss_of, validate)
        fit.run(sampler, length)
        if fit.was_asked_to_stop:  # there is no model until every network has been trained
            raise KeyboardInterrupt


@dataclass
class _PatchValidator:
    """The loss on fixed held-out patches, since one network alone gives no objects."""

    job: Job
    name: str
    recipe: Recipe
    sampler: Sampler
    loss_of: Loss
    batches: int = 0

    @torch.inference_mode()
    def __call__(self, pixels: float) -> Verdict:
        self.batches = self.batches or int(
            np.clip(pixels / self.recipe.batch / self.recipe.patch**2, 1, 200)
        )
        loss, size = 0.0, self.job.card.networks[self.name].outputs
        confusion = np.zeros(size * size)
        for number in range(self.batches):
            logits, labels = run_batch(
                self.job.networks[self.name], self.sampler.batch(number), self.job.device
            )[0]
            loss += self.loss_of(logits, labels).item()
            pairs = (labels * size + logits.max(dim=1).indices)[labels != IGNORED]
            confusion += pairs.bincount(minlength=size * size).cpu().numpy()
        table = confusion.reshape(size, size)
        dice = (2 * table.diagonal() / np.maximum(table.sum(0) + table.sum(1), 1))[1:].mean()
        return Verdict(-loss, float(dice), None)


@dataclass(frozen=True)
class _OneAgainstRest:
    grid: Grid
    labels: Raster
    value: int

    def read(self, window: Window) -> Array:
        labels = self.labels.read(window)
        return np.where(labels == IGNORED, labels, labels == self.value)


def _areas(parts: list[Part], classes: list[str], value: int) -> Array:
    """The annotated areas of a label value in µm². Background has those of all classes."""
    wanted = classes[value - 1 : value] or classes
    areas = [
        shapely.area(part.labels.objects.geometries[np.isin(part.labels.objects.classes, wanted)])
        * part.slide.mpp**2
        for part in parts
    ]
    return np.concatenate(areas)
