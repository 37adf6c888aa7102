"""The parts of a study's slides that are trained on, and those held out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely

from histobridge.progress import track
from histobridge.raster.grid import Geometries, Pixels, Window
from histobridge.raster.labels import Labels
from histobridge.study.manifest import Study, StudySlide
from histobridge.study.patients import patient_key

_HELD_OUT_SHARE = 0.16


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


def split_study(study: Study) -> tuple[list[Part], list[Part]]:
    """Training and validation parts. With no validation slide, each slide gives up one end."""
    parts = whole_parts(study)
    validation = [part for part in parts if part.slide.split == "validation"]
    if validation:
        return [part for part in parts if part.slide.split == "train"], validation
    halves = [_cut(part, _HELD_OUT_SHARE) for part in parts]
    return [training for training, _ in halves], [held_out for _, held_out in halves]


def split_in_two(parts: list[Part]) -> tuple[list[Part], list[Part]]:
    """Halves by patient if both then have every class, and otherwise halves of each slide."""
    patients = list(dict.fromkeys(patient_key(part.slide) for part in parts))
    first = [part for part in parts if patient_key(part.slide) in patients[::2]]
    second = [part for part in parts if patient_key(part.slide) in patients[1::2]]
    classes = [
        {name for part in half for name in part.labels.objects.classes} for half in (first, second)
    ]
    if classes[0] == classes[1]:
        return first, second
    halves = [_cut(part, 0.5) for part in parts]
    return [one for one, _ in halves], [other for _, other in halves]


def points_in(
    geometries: Geometries, weights: Pixels, count: int, rng: np.random.Generator
) -> tuple[Pixels, Pixels]:
    """Random points, and the row of the geometry that holds each."""
    rows = rng.choice(len(geometries), count, p=weights / weights.sum())
    bounds = shapely.bounds(geometries)
    used = np.unique(rows)
    shapely.prepare(geometries[used])
    points, missed = np.empty((count, 2)), np.arange(count)
    for _ in range(30):
        points[missed] = rng.uniform(bounds[rows[missed], :2], bounds[rows[missed], 2:])
        missed = missed[~shapely.contains_xy(geometries[rows[missed]], points[missed])]
    points[missed] = shapely.get_coordinates(shapely.point_on_surface(geometries[rows[missed]]))
    shapely.destroy_prepared(geometries[used])
    return points, rows


def _cut(part: Part, wanted: float) -> tuple[Part, Part]:
    """The straight cut that comes closest to holding out the wanted share of every class."""
    objects, rng = part.labels.objects, np.random.default_rng(0)
    groups = [
        objects.geometries[objects.classes == name] for name in dict.fromkeys(objects.classes)
    ]
    clouds = [
        points_in(group, shapely.area(group), 2000, rng)[0]
        for group in groups or [np.array([part.labels.region])]
    ]
    bounds = shapely.bounds(objects.geometries)
    spread = np.ptp(np.concatenate(clouds), axis=0)
    options = []
    for axis in (0, 1):
        for at in np.quantile(np.concatenate(clouds)[:, axis], np.linspace(0.04, 0.96, 93)):
            below = np.array([(cloud[:, axis] < at).mean() for cloud in clouds])
            crossed = ((bounds[:, axis] < at) & (at < bounds[:, axis + 2])).sum() / max(
                len(bounds), 1
            )
            for side, share in ((0, below), (2, 1 - below)):
                # A cut across the long axis leaves less border for the two sides to share.
                cost = np.abs(share - wanted).max() + crossed + 0.03 * (axis != spread.argmax())
                options.append((cost, axis, at, side))
    _, axis, at, side = min(options)
    held_out, training = ([0, 0, part.slide.width, part.slide.height] for _ in range(2))
    held_out[axis + 2 - side] = training[axis + side] = at
    return part.within(shapely.box(*training)), part.within(shapely.box(*held_out))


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
