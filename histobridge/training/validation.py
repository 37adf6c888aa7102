"""Scoring a model on held-out parts, through the same steps as `segment`."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
import shapely
from msgspec import structs

from histobridge.annotations import Annotations
from histobridge.classes import Spellings
from histobridge.evaluation.counting import Counts, compare
from histobridge.evaluation.metrics import Score, Scores, mean, score
from histobridge.geometry import Geometries, clipped, shared_areas
from histobridge.masks.labels import Labels
from histobridge.models.card import Pipeline
from histobridge.models.folder import Model
from histobridge.models.prediction import Predictor
from histobridge.models.runtimes import Runtime
from histobridge.objects.extract import extract_objects
from histobridge.objects.settings import CleanupGroup
from histobridge.raster.grid import Window
from histobridge.raster.pictures import draw_classes, draw_outlines, to_jpeg, with_legend
from histobridge.raster.tiles import TileCache, TileStore
from histobridge.study.manifest import Study
from histobridge.support.arrays import Array
from histobridge.support.files import write_bytes
from histobridge.training.intervals import interval, match_terms, overlap_terms
from histobridge.training.loop import Quality
from histobridge.training.patches import SlideReader
from histobridge.training.splits import Part, sample_parts
from histobridge.training.undrawn import undrawn_among

# Predictions reach this many pixels past the scored region, so that objects on its edge are whole.
_OVERHANG = 48
# Validation sets are small, so another clean-up must beat the default by more than chance does.
_WORTHWHILE_GAIN = 0.01
_LEAST_NOISE = 0.02
_OVERLAY_SIDE, _MOST_OVERLAYS = 1600, 12
_TRUTH_COLOR = (0, 0, 0)
# Fewer would be little more than the tiles that were picked for their objects.
_LEAST_PIXELS = 2e6

type Summary = dict[str, dict[str, float | None]]


@dataclass
class Validation(Quality):
    """A model's output on the held-out parts."""

    pipeline: Pipeline
    outputs: list[TileStore]
    objects: list[Annotations]
    counts: list[Counts]
    scores: Scores
    by_class: dict[str, Score]
    """Dice, averaged with object F1 where objects can be counted. `score` is their mean."""


class Validator:
    def __init__(
        self,
        reader: SlideReader,
        parts: list[Part],
        countable: Sequence[str],
        base: Model | None = None,
    ) -> None:
        self.reader, self._all_parts, self._countable = reader, parts, countable
        self.parts: list[Part] = []
        self._old = {*base.card.training_slides, *base.card.validation_slides} if base else set()
        self.is_partial = False
        """True if objects were left undrawn, so that finding one is no error."""

    def run(self, pipeline: Pipeline, runtimes: Mapping[str, Runtime], pixels: float) -> Validation:
        """If the parts hold more than `pixels` the first time, a fixed sample of them is used."""
        if not self.parts:
            groups = self.groups(self._all_parts).values()
            share = max(pixels, _LEAST_PIXELS) / len(groups)
            self.parts = [p for parts in groups for p in sample_parts(parts, pipeline.mpp, share)]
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

    def groups(self, parts: list[Part]) -> dict[str, list[Part]]:
        """The slides that a base model knew, apart from the others."""
        groups: dict[str, list[Part]] = {}
        for part in parts:
            key = "old_slides" if part.slide.fingerprint in self._old else "new_slides"
            groups.setdefault(key, []).append(part)
        return groups or {"new_slides": []}

    def summary(self, validation: Validation, parts: list[Part] | None = None) -> Summary:
        """Each class's scores for the card, with their intervals. By default, on all the parts."""
        rows = [row for row, part in enumerate(self.parts) if parts is None or part in parts]
        counts = sum((validation.counts[row] for row in rows), Counts())
        is_precision_known = self._knows_precision([self.parts[row] for row in rows])
        table: Summary = {}
        for name, each in score(counts, self.reader.study.classes).classes.items():
            terms = [_overlaps(self.parts[row], validation.objects[row], name) for row in rows]
            f1 = each.f1 if is_precision_known else None
            errors = each.false_positives + each.false_negatives
            bounds = [
                *interval(each.dice, np.concatenate([np.empty((0, 2)), *terms])),
                *interval(f1, match_terms(each.true_positives, errors)),
            ]
            table[name] = {
                "dice": each.dice,
                "precision": each.precision if is_precision_known else None,
                "recall": each.recall,
                "f1": f1,
                "objects": each.true_positives + each.false_negatives,
                **dict(zip(("dice_low", "dice_high", "f1_low", "f1_high"), bounds, strict=True)),
            }
        return table

    def _knows_precision(self, parts: list[Part]) -> bool:
        return not self.is_partial or all(part.certain is None for part in parts)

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
                best = self.with_cleanup(trial, cleanup)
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
        classes, counts, objects = self.reader.study.classes, [], []
        # A base model may spell a class differently, or have one that the study lacks.
        names = np.array([*map(Spellings(classes).get, pipeline.classes)], object)
        for part, output in zip(self.parts, outputs, strict=True):
            found = extract_objects(
                output,
                pipeline.classes,
                pipeline.cleanup,
                boundary=pipeline.boundary,
                regions=pipeline.regions,
            )
            polygons, named = output.grid.to_slide(found.polygons), names[found.values - 1]
            kept = named.astype(bool) & ~_only_ignored(polygons, part.labels)
            if self.is_partial:
                kept &= ~undrawn_among(polygons, part)
            objects.append(
                Annotations.of(polygons[kept], classes=named[kept], colors=pipeline.colors)
            )
            predicted = Labels.of(objects[-1])
            if part.slide.unannotated == "sparse":
                predicted = replace(predicted, region=shapely.union_all(part.known_tissue))
            counts.append(compare(predicted, part.labels, output.grid))
        scores = score(sum(counts, Counts()), classes)
        by_class = {
            name: mean([each.dice, each.f1 if name in self._countable else None])
            for name, each in scores.classes.items()
        }
        drawn = [each.true_positives + each.false_negatives for each in scores.classes.values()]
        noise = max(mean(2 / count for count in drawn if count) or 1, _LEAST_NOISE)
        f1 = scores.mean_f1 if self._knows_precision(self.parts) else None
        quality = mean(by_class.values()) or 0, scores.mean_dice, f1
        return Validation(
            *quality, pipeline, outputs, objects, counts, scores, by_class, noise=noise
        )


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
    classes = [before.scores.classes[name] for name in group.classes]
    chance = 1 / max(sum(each.true_positives + each.false_negatives for each in classes), 1)
    if before.pipeline.boundary and len(group.classes) == len(before.pipeline.classes):
        # Clean-up separates objects and types none, and the rare kinds' scores are mostly noise.
        whole = (each.scores.any_class for each in (before, after))
        old, new = (mean([each.aji, each.panoptic_quality]) or 0 for each in whole)
        return new > old + max(_WORTHWHILE_GAIN / 2, chance)
    old, new = (mean(each.by_class[n] for n in group.classes) or 0 for each in (before, after))
    return new > old + max(_WORTHWHILE_GAIN, chance)


def _overlaps(part: Part, found: Annotations, name: str) -> Array:
    drawn, predicted = (
        clipped(each.geometries[each.classes == name], part.labels.region)
        for each in (part.labels.objects, found)
    )
    return overlap_terms(drawn, predicted[shapely.area(predicted) > 0])


def validate_model(
    model: Model, study: Study, parts: list[Part], device: str, *, int8: bool, is_partial: bool
) -> tuple[Validator, Validation]:
    """A stored model, on the whole of these parts."""
    with closing(SlideReader(study, model.card, TileCache())) as reader:
        validator = Validator(reader, parts, ())
        validator.parts, validator.is_partial = (
            [p for p in parts if len(p.known_tissue)],
            is_partial,
        )
        return validator, validator.run(
            model.card, model.open_runtimes(device, int8=int8), math.inf
        )
