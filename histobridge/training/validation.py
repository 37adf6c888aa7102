"""Scoring a network on the held-out parts, through the same steps as `segment`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.evaluation.counting import Counts, compare
from histobridge.evaluation.metrics import Scores, mean, score
from histobridge.files import write_bytes
from histobridge.models.card import ModelCard
from histobridge.models.runtimes import Runtime
from histobridge.objects.cleanup_settings import CleanupGroup
from histobridge.objects.extraction import extract_objects
from histobridge.raster.grid import Window
from histobridge.raster.labels import Labels
from histobridge.raster.pictures import draw_classes, draw_outlines, to_jpeg, with_legend
from histobridge.raster.store import TileStore
from histobridge.segmentation.prediction import predict
from histobridge.study.manifest import Study
from histobridge.training.parts import Part
from histobridge.training.planning import Plan

_TILE = 512
# Predictions reach this many pixels past the scored region, so that objects on its edge are whole.
_OVERHANG = 48
# Validation sets are small, so another clean-up must beat the default by more than chance does.
_WORTHWHILE_GAIN = 0.01
_OVERLAY_SIDE, _MOST_OVERLAYS = 1600, 12
_TRUTH_COLOR = (0, 0, 0)


@dataclass
class Validation:
    """One network's output on the held-out parts."""

    outputs: list[TileStore]
    cleanup: list[CleanupGroup]
    objects: list[Annotations]
    scores: Scores
    merit: float


class Validator:
    def __init__(
        self, study: Study, parts: list[Part], plan: Plan, card: ModelCard, pixels: float
    ) -> None:
        """If the parts hold more than `pixels`, a fixed sample of them is used."""
        self._study, self._plan, self._card = study, plan, card
        self.parts = _sample(parts, plan.mpp, pixels)

    def run(self, runtime: Runtime) -> Validation:
        outputs = []
        for part in self.parts:
            with self._study.open_slide(part.slide) as slide:
                grid = slide.grid(self._plan.mpp)
                reach = shapely.buffer(
                    part.labels.region, _OVERHANG * grid.downsample, join_style="mitre"
                )
                area = shapely.get_parts(shapely.intersection(part.tissue, reach))
                outputs.append(predict(slide.view(grid), area, self._card, runtime))
        return self._scored(outputs, [candidates[0] for candidates in self._plan.cleanup])

    def with_best_cleanup(self, best: Validation) -> Validation:
        for index, candidates in enumerate(self._plan.cleanup):
            for candidate in candidates[1:]:
                cleanup = [*best.cleanup[:index], candidate, *best.cleanup[index + 1 :]]
                trial = self._scored(best.outputs, cleanup)
                if trial.merit > best.merit + _WORTHWHILE_GAIN:
                    best = trial
        return best

    def write_overlays(self, validation: Validation, name: str) -> None:
        """Into the study, because a model folder is shared and must hold no tissue."""
        for part, found in list(zip(self.parts, validation.objects, strict=True))[:_MOST_OVERLAYS]:
            places = np.concatenate([part.known_tissue, part.labels.objects.geometries])
            bounds = shapely.total_bounds(places)
            with self._study.open_slide(part.slide) as slide:
                grid = slide.grid().coarser(max((bounds[2:] - bounds[:2]).max() / _OVERLAY_SIDE, 1))
                window = Window.around(*bounds / grid.downsample)
                image = np.array(slide.view(grid).read(window))
            draw_outlines(image, grid, window, part.labels.objects.geometries, _TRUTH_COLOR, 2)
            scored = found[shapely.intersects(part.labels.region, found.geometries)]
            draw_classes(image, grid, window, scored)
            legend = {"Annotated": _TRUTH_COLOR} | {
                f"Predicted: {n}": c for n, c in found.colors.items()
            }
            path = self._study.folder / "validation" / name / f"{part.slide.name}.jpg"
            write_bytes(path, to_jpeg(with_legend(image, legend)))

    def _scored(self, outputs: list[TileStore], cleanup: list[CleanupGroup]) -> Validation:
        card, counts, objects = self._card, Counts(), []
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
        scores = score(counts, card.classes)
        merits = [
            mean([each.dice, each.f1 if name in self._plan.countable else None])
            for name, each in scores.classes.items()
        ]
        return Validation(outputs, cleanup, objects, scores, mean(merits) or 0)


def _sample(parts: Sequence[Part], mpp: float, pixels: float) -> list[Part]:
    """Tiles in a fixed random order, after one for each class, until the pixels are used up."""
    tiles = []
    for index, part in enumerate(parts):
        side = _TILE * mpp / part.slide.mpp
        cells = Window.around(0, 0, part.slide.width / side, part.slide.height / side).tiles(1)
        boxes = shapely.box(*(np.array([cell.bounds for cell in cells]) * side).T)
        box, piece = shapely.STRtree(part.known_tissue).query(boxes, predicate="intersects")
        area = shapely.area(shapely.intersection(boxes[box], part.known_tissue[piece]))
        sizes = np.bincount(box, area, len(boxes)) * (part.slide.mpp / mpp) ** 2
        objects = part.labels.objects
        tree = shapely.STRtree(objects.geometries)
        tiles += [
            (index, box, size, set(objects.classes[tree.query(box, predicate="intersects")]))
            for box, size in zip(boxes, sizes, strict=True)
            if size
        ]
    if sum(size for _, _, size, _ in tiles) <= pixels:
        return [parts[index] for index in dict.fromkeys(index for index, *_ in tiles)]
    order = np.random.default_rng(0).permutation(len(tiles)).tolist()
    firsts = {name: row for row in reversed(order) for name in sorted(tiles[row][3])}
    chosen: dict[int, list[shapely.Polygon]] = {}
    for row in dict.fromkeys([*firsts.values(), *order]):
        index, box, size, _ = tiles[row]
        if pixels <= 0 and chosen and row not in firsts.values():
            break
        chosen.setdefault(index, []).append(box)
        pixels -= size
    return [parts[index].within(shapely.union_all(boxes)) for index, boxes in chosen.items()]
