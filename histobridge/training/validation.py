"""Scoring a network on the held-out parts, through the same steps as `segment`."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.evaluation.counting import Counts, compare
from histobridge.evaluation.metrics import Scores, mean, score
from histobridge.masks.labels import Labels
from histobridge.models.card import ModelCard
from histobridge.models.folder import Model
from histobridge.models.prediction import Predictor
from histobridge.models.runtimes import Runtime
from histobridge.objects.extract import extract_objects
from histobridge.objects.settings import CleanupGroup
from histobridge.raster.grid import Window
from histobridge.raster.pictures import draw_classes, draw_outlines, to_jpeg, with_legend
from histobridge.raster.tiles import TileStore
from histobridge.support.files import write_bytes
from histobridge.training.job import Job, SlideReader
from histobridge.training.loop import Verdict
from histobridge.training.parts import Part, sample_parts

# Predictions reach this many pixels past the scored region, so that objects on its edge are whole.
_OVERHANG = 48
# Validation sets are small, so another clean-up must beat the default by more than chance does.
_WORTHWHILE_GAIN = 0.01
_MOST_NOISE = 0.03
_OVERLAY_SIDE, _MOST_OVERLAYS = 1600, 12
_TRUTH_COLOR = (0, 0, 0)


@dataclass
class Validation(Verdict):
    """A model's output on the held-out parts."""

    outputs: list[TileStore]
    cleanup: list[CleanupGroup]
    objects: list[Annotations]
    scores: Scores


class Validator:
    def __init__(self, job: Job, parts: list[Part]) -> None:
        self._job, self._all_parts = job, parts
        self.parts: list[Part] = []

    def run(self, runtimes: Mapping[str, Runtime], pixels: float) -> Validation:
        """If the parts hold more than `pixels` the first time, a fixed sample of them is used."""
        job = self._job
        self.parts = self.parts or sample_parts(self._all_parts, job.card.mpp, pixels)
        return self._scored(job.card, self._outputs(job, runtimes), job.card.cleanup)

    def before_cleanup(self, validation: Validation) -> Scores:
        """Free of the jumps that an object makes when it just passes a limit on size."""
        return self._scored(self._job.card, validation.outputs, []).scores

    def of_other(self, model: Model) -> Scores:
        """Another model's scores on the parts that `run` used."""
        reader = SlideReader(self._job.study, model.card, cache=self._job.cache)
        outputs = self._outputs(reader, model.open_runtimes(self._job.request.device))
        return self._scored(model.card, outputs, model.card.cleanup).scores

    def _outputs(self, job: SlideReader, runtimes: Mapping[str, Runtime]) -> list[TileStore]:
        predictor = Predictor(job.card, runtimes)
        # A two-stage model has to see structures whole to know their size.
        overhang = _OVERHANG * (8 if job.card.multires else 1) * job.card.mpp
        return [
            predictor.probabilities(
                job.slide(part), part.area_to_predict(overhang / part.slide.mpp)
            )
            for part in self.parts
        ]

    def with_best_cleanup(self, best: Validation, deadline: float | None) -> Validation:
        """Try the first alternative of every group, then the second, while there is time."""
        for alternatives in zip_longest(*(candidates[1:] for candidates in self._job.plan.cleanup)):
            for index, candidate in enumerate(alternatives):
                if candidate is None or (deadline is not None and time.monotonic() > deadline):
                    continue
                cleanup = [*best.cleanup[:index], candidate, *best.cleanup[index + 1 :]]
                trial = self._scored(self._job.card, best.outputs, cleanup)
                share = len(candidate.classes) / len(best.scores.classes)
                if trial.merit > best.merit + _WORTHWHILE_GAIN * share:
                    best = trial
        return best

    def write_overlays(self, validation: Validation, name: str) -> None:
        """Into the study, because a model folder is shared and must hold no tissue."""
        for part, found in list(zip(self.parts, validation.objects, strict=True))[:_MOST_OVERLAYS]:
            places = np.concatenate([part.known_tissue, part.labels.objects.geometries])
            bounds = shapely.total_bounds(places)
            with self._job.study.open_slide(part.slide) as slide:
                grid = slide.grid().coarser(max((bounds[2:] - bounds[:2]).max() / _OVERLAY_SIDE, 1))
                window = Window.around(*bounds / grid.downsample)
                image = np.array(slide.view(grid).read(window))
            draw_outlines(image, grid, window, part.labels.objects.geometries, _TRUTH_COLOR, 2)
            scored = found[shapely.intersects(part.labels.region, found.geometries)]
            draw_classes(image, grid, window, scored)
            legend = {"Annotated": _TRUTH_COLOR} | {
                f"Predicted: {n}": c for n, c in found.colors.items()
            }
            path = self._job.study.folder / "validation" / name / f"{part.slide.name}.jpg"
            write_bytes(path, to_jpeg(with_legend(image, legend)))

    def _scored(
        self, card: ModelCard, outputs: list[TileStore], cleanup: list[CleanupGroup]
    ) -> Validation:
        counts, objects = Counts(), []
        for part, output in zip(self.parts, outputs, strict=True):
            found = extract_objects(output, card.classes, cleanup, boundary=card.boundary)
            classes = np.array(card.classes, object)[found.values - 1]
            objects.append(
                Annotations.of(
                    output.grid.to_slide(found.polygons), classes=classes, colors=card.colors
                )
            )
            predicted = Labels.of(objects[-1])
            if part.slide.unannotated == "sparse":
                predicted = replace(predicted, region=shapely.union_all(part.known_tissue))
            counts += compare(predicted, part.labels, output.grid)
        scores = score(counts, self._job.card.classes)
        merits = [
            mean([each.dice, each.f1 if name in self._job.plan.countable else None])
            for name, each in scores.classes.items()
        ]
        merit = mean(merits) or 0
        drawn = [each.true_positives + each.false_negatives for each in scores.classes.values()]
        noise = min(1 / max(min(drawn), 1), _MOST_NOISE)  # one object of the rarest class
        return Validation(
            merit, scores.mean_dice, scores.mean_f1, outputs, cleanup, objects, scores, noise=noise
        )


def summary_of(scores: Scores) -> dict[str, dict[str, float | None]]:
    return {
        name: {
            **{key: getattr(each, key) for key in ("dice", "precision", "recall", "f1")},
            "objects": each.true_positives + each.false_negatives,
        }
        for name, each in scores.classes.items()
    }
