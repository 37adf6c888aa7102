"""Training the multiresolution method: experts, size weighting, then a network for each class."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import shapely
import torch
from msgspec.structs import replace

from histobridge.masks.files import IGNORED
from histobridge.models.card import (
    Architecture,
    Multires,
    SizeWeighting,
    aggregator_name,
    expert_name,
)
from histobridge.models.heatmaps import size_weights, weighted_maps, with_maps
from histobridge.models.prediction import Predictor
from histobridge.raster.grid import Raster, Window, per_pixel
from histobridge.raster.tiles import Cached
from histobridge.support.arrays import Array
from histobridge.support.progress import track
from histobridge.training.loop import Learner, Lesson, Loop, Quality
from histobridge.training.losses import Loss, build_loss
from histobridge.training.methods import (
    Trained,
    base_channels,
    inherit,
    new_learner,
    runtimes_of,
    steps_for,
    with_networks,
)
from histobridge.training.optimiser import batch_on, run_batch
from histobridge.training.patches import Layer, Places, Sampler, SlideReader
from histobridge.training.plan import Plan
from histobridge.training.recipe import Recipe, Request
from histobridge.training.splits import Part, sample_parts, split_in_two
from histobridge.training.validation import Validator

# For each minute of training, the experts map this many pixels for the second stage.
_MAP_PIXELS_PER_MINUTE = {"cpu": 2e6, "cuda": 2e8}
_MAP_TILE = 2048
# The share of the time that is kept for making those maps, and for the last validation.
_SHARE_FOR_MAPS, _SHARE_FOR_VALIDATION = 0.1, 0.07
# The last validation looks at this share of the pixels that training did.
_VALIDATION_SHARE = 0.03
# The slope of the sigmoids is this over the smallest threshold.
_SHARPNESS = 4
_CANDIDATES_UM2 = 10 ** np.arange(-1, 9.1, 0.5)
_MOST_TILES, _TILE, _SAMPLES_PER_VALUE = 64, 512, 4000

LayersOf = Callable[[Part], list[Layer]]
HeldOut = tuple[Raster, Sequence[Raster], shapely.Geometry]
"""Labels, the experts' structures, and the region in which to compare them."""

log = logging.getLogger(__name__)


def train_two_stage(
    request: Request, plan: Plan, validator: Validator, checkpoints: Path, deadline: float | None
) -> Trained:
    recipe, reader, stage = plan.recipe, validator.reader, plan.recipe.second_stage
    assert stage
    pipeline, base, is_resumed = reader.pipeline, request.base, checkpoints.exists()
    inherited = base_channels(pipeline, base) if base else {}
    factors = [2**level for level in range(stage.resolutions)]
    values = list(range(pipeline.channels)) if len(pipeline.classes) > 1 else [1]
    # On the experts' own data their maps look perfect, and the second stage would trust them.
    for_experts, for_aggregators = split_in_two(plan.split.training)
    seconds = math.inf if deadline is None else deadline - time.monotonic()
    working = seconds * (1 - _SHARE_FOR_MAPS - _SHARE_FOR_VALIDATION)
    learners: list[Learner] = []

    def add(name: str, architecture: Architecture, outputs: int, recipe: Recipe) -> Learner:
        learners.append(new_learner(request, name, len(learners), architecture, outputs, recipe))
        return learners[-1]

    def train(recipe: Recipe, layers_of: LayersOf, seconds: float, factor: int = 1) -> None:
        """Train the network that was added last on `places[0]`, and validate on `places[1]`."""
        learner, end = learners[-1], deadline and time.monotonic() + seconds
        log.info("Training %s", learner.name)
        steps = steps_for(request, recipe, places[0].parts, pipeline.mpp * factor)
        sampler = Sampler(places[0], layers_of, recipe, request.seed + len(learners))
        held_out = Sampler(places[1], layers_of, replace(recipe, augmentation="none"), 0)
        loss_of = build_loss(recipe, learner.card.outputs, sampler, request.device)
        validate = partial(_patch_quality, learner, recipe, held_out, loss_of)
        loop = Loop(learner, request, recipe, validate, checkpoints)
        loop.run(Lesson(sampler, loss_of), steps, end)
        if learner.was_asked_to_stop:  # there is no model until every network has been trained
            raise KeyboardInterrupt

    places = [
        Places(p, pipeline.classes, request.seed) for p in (for_experts, plan.split.validation)
    ]
    for factor in factors:
        learner = add(expert_name(factor), plan.architecture, pipeline.channels, recipe)
        if base:
            inherit(learner, base, learner.name, inherited)
        layers_of = partial(reader.layers, network=learner.card, patch=recipe.patch, factor=factor)
        train(recipe, layers_of, working * (1 - stage.share) / len(factors), factor)

    with ExitStack() as stack:
        pixels = max(seconds, 1) / 60 * _MAP_PIXELS_PER_MINUTE[torch.device(request.device).type]
        halves = [
            sample_parts(parts, pipeline.mpp, pixels * share, _MAP_TILE)
            for parts, share in ((for_aggregators, 0.7), (plan.split.validation, 0.3))
        ]
        predictor = Predictor(with_networks(pipeline, learners), runtimes_of(learners, request))
        areas = {value: _areas(for_experts, pipeline.classes, value) for value in values}
        parts = [*halves[0], *halves[1]]
        multires, maps = _heat_maps(reader, predictor, parts, factors, areas, request.seed, stack)

        def with_map(part: Part, channel: int) -> list[Layer]:
            grid, binary = reader.grid(part), partial(_one_against_rest, values[channel])
            image = with_maps(reader.image(part, grid), maps[part], slice(channel, channel + 1))
            return [Layer(image, per_pixel(reader.targets(part, grid), binary), stage.patch)]

        keys = ("patch", "batch", "margin", "tile", "epochs", "optimiser")
        second = replace(recipe, **{key: getattr(stage, key) for key in keys})
        second = replace(second, augmentation="flips", loss="weighted-cross-entropy")
        places = [Places(parts, pipeline.classes, request.seed) for parts in halves]
        for channel, value in enumerate(values):
            learner = add(aggregator_name(value), stage.architecture, 2, second)
            source = aggregator_name(inherited.get(value, -1))
            if base and source in base.card.networks:
                inherit(learner, base, source, {0: 0, 1: 1})
            allowed = working * stage.share / len(values)
            if deadline is not None and not is_resumed:  # share out the time that is really left
                spare = deadline - time.monotonic() - seconds * _SHARE_FOR_VALIDATION
                allowed = spare / (len(values) - channel)
            train(second, partial(with_map, channel=channel), allowed)

    pipeline = replace(with_networks(pipeline, learners), multires=multires)
    seen = sum(len(each.history.losses) for each in learners) * stage.batch * stage.patch**2
    pixels = seen * _VALIDATION_SHARE / pipeline.channels
    return Trained(learners, validator.run(pipeline, runtimes_of(learners, request), pixels))


def _heat_maps(
    reader: SlideReader,
    predictor: Predictor,
    parts: list[Part],
    factors: list[int],
    areas: Mapping[int, Array],
    seed: int,
    stack: ExitStack,
) -> tuple[Multires, dict[Part, Raster]]:
    """The experts' weighting, tuned on the parts, and their maps, which last as long as `stack`."""
    experts = {}
    for part in track(parts, "Making heat maps"):
        area = part.area_to_predict(_MAP_TILE / 8 * reader.pipeline.mpp / part.slide.mpp)
        experts[part] = predictor.structures(reader.slide(part), area, factors, stack, reader.cache)
    held_out = [(reader.targets(p, reader.grid(p)), experts[p], p.labels.region) for p in parts]
    weightings = tune_weighting(held_out, areas, seed)
    return Multires(factors, weightings), {
        p: Cached(weighted_maps(found, weightings), reader.cache, (p, "maps"), 512)
        for p, found in experts.items()
    }


@torch.inference_mode()
def _patch_quality(
    learner: Learner, recipe: Recipe, sampler: Sampler, loss_of: Loss, pixels: float
) -> Quality:
    """The loss on fixed held-out patches, since one network alone gives no objects."""
    loss, size = 0.0, learner.card.outputs
    confusion = np.zeros(size * size)
    for number in range(int(np.clip(pixels / recipe.batch / recipe.patch**2, 1, 200))):
        batch = batch_on(sampler.batch(number), learner.network.mean.device)
        logits, labels = run_batch(learner.network, batch)[0]
        loss += loss_of(logits, labels).item()
        pairs = (labels * size + logits.max(dim=1).indices)[labels != IGNORED]
        confusion += pairs.bincount(minlength=size * size).cpu().numpy()
    table = confusion.reshape(size, size)
    dice = (2 * table.diagonal() / np.maximum(table.sum(0) + table.sum(1), 1))[1:].mean()
    return Quality(-loss, float(dice), None)


def _one_against_rest(value: int, labels: Array) -> Array:
    return np.where(labels == IGNORED, labels, labels == value)


def _areas(parts: list[Part], classes: list[str], value: int) -> Array:
    """The annotated areas of a label value in µm². Background has those of all classes."""
    wanted = classes[value - 1 : value] or classes
    areas = [
        shapely.area(part.labels.objects.geometries[np.isin(part.labels.objects.classes, wanted)])
        * part.slide.mpp**2
        for part in parts
    ]
    return np.concatenate(areas)


def _weighting_at(thresholds: Sequence[float]) -> SizeWeighting:
    ordered = sorted(map(float, thresholds))
    return SizeWeighting(ordered, _SHARPNESS / min(ordered, default=1))


def tune_weighting(
    held_out: Sequence[HeldOut], areas: Mapping[int, Array], seed: int
) -> dict[int, SizeWeighting]:
    """Start at quantiles of each value's areas, then fit the map to data the experts never saw."""
    truth, seen, weight = _sample_pixels(held_out, np.random.default_rng(seed))
    levels = seen.shape[1]
    return {
        value: _tuned(
            np.quantile(sizes if len(sizes) else 1, np.arange(1, levels) / levels).tolist(),
            truth == value,
            seen[..., 1] * (seen[..., 0] == value + 1),
            seen[..., 2],
            weight,
        )
        for value, sizes in areas.items()
    }


def _tuned(
    thresholds: list[float], truth: Array, heat: Array, area: Array, weight: Array
) -> SizeWeighting:
    relevant = truth | heat.any(axis=1)
    truth, heat, area, weight = truth[relevant], heat[relevant], area[relevant], weight[relevant]

    def error(candidate: list[float]) -> float:
        weighting = _weighting_at(candidate)
        total = sum(
            heat[:, i] * size_weights(area[:, i], weighting, i) for i in range(heat.shape[1])
        )
        return float(weight @ (np.minimum(total, 1) - truth) ** 2)

    for index in [*range(len(thresholds))] * 2:
        # Moving one threshold past another carries that one along.
        moves = [
            [
                min(t, at) if i < index else max(t, at) if i > index else at
                for i, t in enumerate(thresholds)
            ]
            for at in _CANDIDATES_UM2.tolist()
        ]
        thresholds = min([thresholds, *moves], key=error)
    return _weighting_at(thresholds)


def _sample_pixels(
    held_out: Sequence[HeldOut], rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """True values, what each expert says there, and how many pixels each sample stands for."""
    tiles = [
        (labels, experts, tile)
        for labels, experts, region in held_out
        for tile in Window.around(*np.divide(region.bounds, labels.grid.scale * 2)).tiles(_TILE)
        if region.intersects(labels.grid.box(tile))
    ]
    chosen = rng.permutation(len(tiles))[:_MOST_TILES]
    truths, seen, weights = [], [], []
    for labels, experts, tile in (tiles[row] for row in sorted(chosen)):
        truth = labels.read(tile).ravel()
        counts = np.bincount(truth, minlength=256)
        chance = np.minimum(_SAMPLES_PER_VALUE / len(chosen) / np.maximum(counts, 1), 1)
        picked = np.flatnonzero((rng.random(len(truth)) < chance[truth]) & (truth != IGNORED))
        y, x = np.divmod(picked, tile.width)
        columns = []
        for level, expert in enumerate(experts):
            window = tile.scaled(1 / 2**level)
            columns.append(
                expert.read(window)[
                    ((y + tile.y) >> level) - window.y, ((x + tile.x) >> level) - window.x
                ]
            )
        truths.append(truth[picked])
        seen.append(np.stack(columns, axis=1))
        weights.append(1 / chance[truth[picked]])
    return np.concatenate(truths), np.concatenate(seen), np.concatenate(weights)
