"""Learning from slides on which only some of the objects were drawn.

Outside a region of interest, unannotated tissue is only probably background. So training starts
with a loss that objects there cannot mislead, and then looks at what the network finds. If that
is little more than what was drawn, the slides are taken for complete. Otherwise it learns from its
own surest finds, and searches again as it improves. Nothing of this enters the study.
"""

import logging
from dataclasses import dataclass, replace

import numpy as np
import shapely
from msgspec import structs

from histobridge.annotations import Annotations
from histobridge.geometry import Geometries, overlap_ratios, shared_areas, subtracted
from histobridge.models.card import ONLY_NETWORK, Pipeline
from histobridge.models.networks import Network
from histobridge.models.prediction import Predictor
from histobridge.models.torch_runtime import torch_runtimes
from histobridge.objects.extract import extract_objects
from histobridge.objects.settings import CleanupGroup
from histobridge.support.arrays import Array
from histobridge.training.patches import SlideReader
from histobridge.training.shapes import ClassShape
from histobridge.training.splits import Part, sample_parts

SEARCHES = (0.15, 0.3, 0.5, 0.7)
"""The shares of the training after which it searches."""
# A find is sure if it gets this far from even odds towards the confidence in drawn objects.
_SURE = 0.7
# Slides are partly annotated if sure finds cover this much, over the drawn area.
_MOST_UNDRAWN, _LEAST_FINDS = 0.7, 5
# The rim of an outline that is surely not the same object, in the model's pixels.
_RIM = 4

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Finds:
    """What the network found in the searched piece of a part that nobody drew."""

    searched: Part
    objects: Annotations
    confidence: Array
    of_drawn: Array
    """Its confidence in the drawn objects that it found."""


def undrawn_among(found: Geometries, part: Part) -> Array:
    """Which of them lie mostly on tissue that is only presumed to be background."""
    if part.certain is None:
        return np.zeros(len(found), bool)
    labels = part.labels
    marked = [labels.objects.geometries, labels.unknown, labels.excluded]
    known = np.concatenate([*marked, shapely.get_parts([part.certain, *labels.background])])
    covered = np.bincount(*shared_areas(known, found)[1:], len(found))
    return (covered < 0.3 * shapely.area(found)) & shapely.intersects(labels.region, found)


class Search:
    def __init__(
        self,
        reader: SlideReader,
        pipeline: Pipeline,
        parts: list[Part],
        shapes: dict[str, ClassShape],
    ) -> None:
        self._reader, self._parts, self._shapes = reader, parts, shapes
        # Doubtful finds are wanted too, so that they are not taught as background.
        groups = [
            CleanupGroup(g.classes, structs.replace(g.steps, min_confidence=0))
            for g in pipeline.cleanup
        ]
        self._pipeline = structs.replace(pipeline, cleanup=groups)

    def relabelled(
        self, network: Network, pixels: float, is_partial: bool
    ) -> tuple[list[Part], int]:
        """The parts with the network's finds as labels, and their number. 0 if they are complete.

        It looks at about `pixels`. Once `is_partial`, the parts are never taken for complete.
        """
        runtimes = torch_runtimes({ONLY_NETWORK: network}, str(network.mean.device))
        predictor = Predictor(self._pipeline, runtimes)
        presumed = [part for part in self._parts if part.certain is not None]
        finds = {
            each.slide.name: self._finds(each, predictor)
            for each in sample_parts(presumed, self._pipeline.mpp, pixels)
        }
        of_drawn = np.concatenate([[], *(each.of_drawn for each in finds.values())])
        least = 0.5 + _SURE * (np.median(of_drawn) - 0.5) if len(of_drawn) else np.inf
        sure = {name: self._is_sure(each, least) for name, each in finds.items()}
        areas = {name: _areas(finds[name], rows) for name, rows in sure.items()}
        undrawn, drawn = np.sum([(0, 0), *areas.values()], axis=0)
        count = sum(int(rows.sum()) for rows in sure.values())
        if not is_partial and (count < _LEAST_FINDS or undrawn < _MOST_UNDRAWN * drawn):
            return self._parts, 0

        def of(part: Part) -> Part:
            if part.certain is None:
                return part
            if (name := part.slide.name) not in finds:
                return self._with_finds(
                    part, shapely.Polygon(), Annotations.of(), np.empty(0, bool)
                )
            if areas[name][0] < _MOST_UNDRAWN / 3 * areas[name][1]:
                return part
            return self._with_finds(
                part, finds[name].searched.labels.region, finds[name].objects, sure[name]
            )

        return [*map(of, self._parts)], max(count, 1)

    def _finds(self, part: Part, predictor: Predictor) -> _Finds:
        card = self._pipeline
        area = part.area_to_predict(48 * card.mpp / part.slide.mpp)
        with predictor.probabilities(self._reader.slide(part), area) as output:
            found = extract_objects(
                output, card.classes, card.cleanup, boundary=card.boundary, regions=card.regions
            )
        polygons = output.grid.to_slide(found.polygons)
        rows, _, ratios = overlap_ratios(polygons, part.labels.objects.geometries)
        undrawn = undrawn_among(polygons, part)
        classes = np.array(card.classes, object)[found.values - 1]
        objects = Annotations.of(polygons, classes=classes, predicted=True)[undrawn]
        return _Finds(part, objects, found.certainty[undrawn], found.certainty[rows[ratios > 0.3]])

    def _is_sure(self, finds: _Finds, least: float) -> Array:
        """Confident, and of a size that was drawn."""
        sure = finds.confidence >= least
        area = shapely.area(finds.objects.geometries) * finds.searched.slide.mpp**2
        for name, shape in self._shapes.items():
            if shape.is_countable:
                small, large = np.percentile(shape.area, [10, 100])
                is_odd = (area < small / 2) | (area > 2 * large)
                sure &= ~(is_odd & (finds.objects.classes == name))
        return sure

    def _with_finds(
        self, part: Part, searched: shapely.Geometry, found: Annotations, sure: Array
    ) -> Part:
        """Presumed background is known only where it was searched, and around drawn objects."""
        labels, rim = part.labels, _RIM * self._pipeline.mpp / part.slide.mpp
        drawn, kept = labels.objects.geometries, found[sure]
        kept = replace(kept, geometries=subtracted(kept.geometries, drawn))
        doubtful = subtracted(shapely.buffer(found.geometries[~sure], rim, quad_segs=2), drawn)
        beyond = drawn[~shapely.contains(searched, drawn)]
        known = [searched, part.certain, *labels.background, *shapely.buffer(beyond, rim)]
        labels = replace(
            labels,
            objects=Annotations.concatenate([labels.objects, kept[kept.has_area]]),
            unknown=np.concatenate([labels.unknown, doubtful[shapely.area(doubtful) > 0]]),
        )
        return replace(part, labels=labels).within(shapely.union_all(known))


def _areas(finds: _Finds, sure: Array) -> tuple[float, float]:
    """Of the sure finds and of the drawn objects, in µm²."""
    part = finds.searched
    found, drawn = finds.objects.geometries[sure], part.labels.objects.geometries
    return tuple(shapely.area(each).sum() * part.slide.mpp**2 for each in (found, drawn))
