"""The parts of a study's slides whose labels count, and samples of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely

from histobridge.geometry import Geometries
from histobridge.masks.labels import Labels
from histobridge.raster.grid import Window
from histobridge.study.manifest import Study, StudySlide
from histobridge.support.progress import track


@dataclass(frozen=True, eq=False)
class Part:
    """A slide with its labels, whose region is never None and never leaves the slide."""

    slide: StudySlide
    labels: Labels
    tissue: Geometries

    def within(self, place: shapely.Geometry) -> Part:
        region = shapely.intersection(self.labels.region, place)
        shapely.prepare(region)
        objects = self.labels.objects[shapely.intersects(region, self.labels.objects.geometries)]
        return replace(self, labels=replace(self.labels, region=region, objects=objects))

    def area_to_predict(self, overhang: float) -> Geometries:
        """The tissue up to `overhang` slide pixels past the region, to keep objects whole."""
        reach = shapely.buffer(self.labels.region, overhang, join_style="mitre")
        return shapely.get_parts(shapely.intersection(self.tissue, reach))

    @cached_property
    def known_tissue(self) -> Geometries:
        """Polygons of the tissue whose labels count."""
        tissue = (
            self.labels.objects.geometries if self.slide.unannotated == "sparse" else self.tissue
        )
        known = shapely.intersection(shapely.get_parts(tissue), self.labels.region)
        known = shapely.get_parts(
            shapely.difference(known, shapely.union_all(self.labels.excluded))
        )
        return known[shapely.area(known) > 0]


def whole_parts(study: Study) -> list[Part]:
    parts = []
    for slide in track(study.slides, "Reading the study"):
        study.open_slide(slide).image.close()  # a moved slide should fail now, not an hour in
        labels, whole = study.labels(slide), shapely.box(0, 0, slide.width, slide.height)
        labels = replace(labels, region=labels.region or whole)
        parts.append(Part(slide, labels, study.tissue(slide)).within(whole))
    return parts


def sample_parts(parts: list[Part], mpp: float, pixels: float, tile: int = 512) -> list[Part]:
    """Tiles in a fixed random order, after one for each class, until the pixels are used up."""
    tiles = []
    for index, part in enumerate(parts):
        side = tile * mpp / part.slide.mpp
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
