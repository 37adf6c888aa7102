"""Scoring a model on held-out parts: through the same steps as `segment`, or under noise."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest

import numpy as np
import shapely
import torch
from msgspec import structs

from histobridge.annotations import Annotations
from histobridge.classes import Spellings, class_key
from histobridge.errors import UsageError
from histobridge.evaluation.counting import BACKGROUND, Counts, compare
from histobridge.evaluation.metrics import Score, Scores, mean, score
from histobridge.geometry import Geometries, shared_areas
from histobridge.masks.files import IGNORED
from histobridge.masks.labels import Labels
from histobridge.models.card import Pipeline
from histobridge.models.folder import Model, load_model
from histobridge.models.prediction import Predictor
from histobridge.models.runtimes import Runtime
from histobridge.objects.extract import extract_objects
from histobridge.objects.settings import CleanupGroup
from histobridge.raster.grid import Window
from histobridge.raster.pictures import draw_classes, draw_outlines, to_jpeg, with_legend
from histobridge.raster.tiles import TileCache, TileStore
from histobridge.study.manifest import Study, open_study
from histobridge.support.arrays import Array
from histobridge.support.files import StrPath, write_bytes
from histobridge.training.loop import Quality
from histobridge.training.optimiser import run_batch
from histobridge.training.patches import Places, Sampler, SlideReader
from histobridge.training.recipe import Recipe
from histobridge.training.splits import Part, sample_parts, split_study

# Predictions reach this many pixels past the scored region, so that objects on its edge are whole.
_OVERHANG = 48
# Validation sets are small, so another clean-up must beat the default by more than chance does.
_WORTHWHILE_GAIN = 0.01
_MOST_NOISE = 0.03
_OVERLAY_SIDE, _MOST_OVERLAYS = 1600, 12
_TRUTH_COLOR = (0, 0, 0)
_NOISE_BATCH = 50


@dataclass
class Validation(Quality):
    """A model's output on the held-out parts."""

    pipeline: Pipeline
    outputs: list[TileStore]
    objects: list[Annotations]
    scores: Scores
    by_class: dict[str, Score]
    """Dice, averaged with object F1 where objects can be counted. `score` is their mean."""


class Validator:
    def __init__(self, reader: SlideReader, parts: list[Part], countable: Sequence[str]) -> None:
        self.reader, self._all_parts, self._countable = reader, parts, countable
        self.parts: list[Part] = []

    def run(self, pipeline: Pipeline, runtimes: Mapping[str, Runtime], pixels: float) -> Validation:
        """If the parts hold more than `pixels` the first time, a fixed sample of them is used."""
        self.parts = self.parts or sample_parts(self._all_parts, pipeline.mpp, pixels)
        predictor = Predictor(pipeline, runtimes)
        # A two-stage model has to see structures whole to know their size.
        overhang = _OVERHANG * (8 if pipeline.multires else 1) * pipeline.mpp
        outputs = [
            predictor.probabilities(
                self.reader.slide(part), part.area_to_predict(overhang / part.slide.mpp)
            )
            for part in self.parts
        ]
        return self._scored(pipeline, outputs)

    def with_cleanup(self, validation: Validation, cleanup: list[CleanupGroup]) -> Validation:
        pipeline = structs.replace(validation.pipeline, cleanup=cleanup)
        is_same = pipeline == validation.pipeline
        return validation if is_same else self._scored(pipeline, validation.outputs)

    def with_best_cleanup(
        self, best: Validation, candidates: list[list[CleanupGroup]], deadline: float | None
    ) -> Validation:
        """Try the first alternative of every group, then the second, while there is time."""
        for alternatives in zip_longest(*(group[1:] for group in candidates)):
            if deadline is not None and time.monotonic() > deadline:
                break
            pairs = list(zip(alternatives, best.pipeline.cleanup, strict=True))
            trial = self.with_cleanup(best, [new or old for new, old in pairs])
            cleanup = [new if new and _gains(best, trial, new) else old for new, old in pairs]
            if cleanup != best.pipeline.cleanup:
                best = max(best, self.with_cleanup(trial, cleanup), key=lambda each: each.score)
        return best

    def write_overlays(self, validation: Validation, name: str) -> None:
        """Into the study, because a model folder is shared and must hold no tissue."""
        for part, found in list(zip(self.parts, validation.objects, strict=True))[:_MOST_OVERLAYS]:
            places = np.concatenate([part.known_tissue, part.labels.objects.geometries])
            bounds = shapely.total_bounds(places)
            with self.reader.study.open_slide(part.slide) as slide:
                grid = slide.grid(slide.mpp)
                grid = grid.coarser(max((bounds[2:] - bounds[:2]).max() / _OVERLAY_SIDE, 1))
                window = Window.around(*bounds / (grid.scale * 2))
                image = np.array(slide.view(grid).read(window))
            draw_outlines(image, grid, window, part.labels.objects.geometries, _TRUTH_COLOR, 2)
            scored = found[shapely.intersects(part.labels.region, found.geometries)]
            draw_classes(image, grid, window, scored)
            legend = {"Annotated": _TRUTH_COLOR} | {
                f"Predicted: {n}": c for n, c in found.colors.items()
            }
            path = self.reader.study.folder / "validation" / name / f"{part.slide.name}.jpg"
            write_bytes(path, to_jpeg(with_legend(image, legend)))

    def _scored(self, pipeline: Pipeline, outputs: list[TileStore]) -> Validation:
        classes, counts, objects = self.reader.study.classes, Counts(), []
        # A base model may spell a class differently, or have one that the study lacks.
        names = np.array([*map(Spellings(classes).get, pipeline.classes)], object)
        for part, output in zip(self.parts, outputs, strict=True):
            found = extract_objects(
                output, pipeline.classes, pipeline.cleanup, boundary=pipeline.boundary
            )
            polygons, named = output.grid.to_slide(found.polygons), names[found.values - 1]
            kept = named.astype(bool) & ~_only_ignored(polygons, part.labels)
            objects.append(
                Annotations.of(polygons[kept], classes=named[kept], colors=pipeline.colors)
            )
            predicted = Labels.of(objects[-1])
            if part.slide.unannotated == "sparse":
                predicted = replace(predicted, region=shapely.union_all(part.known_tissue))
            counts += compare(predicted, part.labels, output.grid)
        scores = score(counts, classes)
        by_class = {
            name: mean([each.dice, each.f1 if name in self._countable else None])
            for name, each in scores.classes.items()
        }
        drawn = [each.true_positives + each.false_negatives for each in scores.classes.values()]
        noise = min(1 / max(min(drawn), 1), _MOST_NOISE)  # one object of the rarest class
        quality = mean(by_class.values()) or 0, scores.mean_dice, scores.mean_f1
        return Validation(*quality, pipeline, outputs, objects, scores, by_class, noise=noise)


def _only_ignored(found: Geometries, labels: Labels) -> Array:
    """Which objects match an ignored area. Their parts beyond it are not false positives."""
    if not len(labels.unknown):
        return np.zeros(len(found), bool)
    ignored, drawn = (
        np.bincount(*shared_areas(others, found)[1:], len(found))
        for others in (labels.unknown, labels.objects.geometries)
    )
    rest = shapely.area(found) - ignored
    return (ignored > rest) & (drawn <= rest / 2)


def _gains(before: Validation, after: Validation, group: CleanupGroup) -> bool:
    old, new = (mean(each.by_class[n] for n in group.classes) or 0 for each in (before, after))
    return new > old + _WORTHWHILE_GAIN


def score_model(model: Model, study: Study, parts: list[Part], device: str, int8: bool) -> Scores:
    with closing(SlideReader(study, model.card, TileCache())) as reader:
        runtimes = model.open_runtimes(device, int8=int8)
        return Validator(reader, parts, ()).run(model.card, runtimes, math.inf).scores


def summary_of(scores: Scores) -> dict[str, dict[str, float | None]]:
    return {
        name: {
            **{key: getattr(each, key) for key in ("dice", "precision", "recall", "f1")},
            "objects": each.true_positives + each.false_negatives,
        }
        for name, each in scores.classes.items()
    }


def noise_test(
    model: StrPath | Model,
    study: StrPath | Study,
    *,
    probabilities: Sequence[float] = (0, 0.1, 0.3, 0.5),
    locations: int = 1000,
    seed: int = 0,
) -> dict[float, dict[str, Score]]:
    """Each class's F1 on held-out locations, when each scale is noise with each probability."""
    if not all(0 <= each <= 1 for each in probabilities):
        raise UsageError(f"`probabilities` are from 0 to 1, not {probabilities}.")
    model, study = load_model(model), open_study(study)
    card, network = model.card, model.card.networks[model.card.needed_networks[0]]
    is_same = [*map(class_key, card.classes)] == [*map(class_key, study.classes)]
    if card.multires or not network.contexts or not is_same:
        raise UsageError("The noise test needs a context model and a study with the same classes.")
    size = network.stride
    layers_of = partial(SlideReader(study, card, TileCache()).layers, network=network, patch=size)
    places = Places(split_study(study).validation, study.classes, seed)
    recipe = Recipe(batch=_NOISE_BATCH, object_share=0.8, augmentation="none")
    sampler = Sampler(places, layers_of, recipe, seed)
    names, rng = [BACKGROUND, *card.classes], np.random.default_rng(seed)
    counts = {probability: Counter[tuple[str, str]]() for probability in probabilities}
    for number in range(-(-locations // _NOISE_BATCH)):
        first, *scales = sampler.batch(number)
        for probability, table in counts.items():
            noisy = [(images.copy(), labels) for images, labels in scales]
            for images, _ in noisy:
                lost = rng.random(len(images)) < probability
                images[lost] = rng.normal(127, 1, images[lost].shape).round()
            with torch.inference_mode():
                outputs = run_batch(model.network, [first, *noisy])  # type: ignore[arg-type]
            logits, labels = (each[..., size // 2, size // 2] for each in outputs[0])
            pairs = zip(labels.tolist(), logits.argmax(dim=1).tolist(), strict=True)
            table.update((names[true], names[found]) for true, found in pairs if true != IGNORED)
    return {
        probability: {
            name: each.dice for name, each in score(Counts(table), card.classes).classes.items()
        }
        for probability, table in counts.items()
    }
