"""The parts of a study's slides that are trained on, and those held out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely

from histobridge.progress import track
from histobridge.raster.grid import Geometries, Pixels
from histobridge.raster.labels import Labels
from histobridge.study.manifest import Study, StudySlide

_HELD_OUT_SHARE = 0.16


@dataclass(frozen=True)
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


def split_study(study: Study) -> tuple[list[Part], list[Part]]:
    """Training and validation parts. With no validation slide, each slide gives up one end."""
    parts = []
    for slide in track(study.slides, "Reading the study"):
        study.open_slide(slide).image.close()  # a moved slide should fail now, not an hour in
        labels, whole = study.labels(slide), shapely.box(0, 0, slide.width, slide.height)
        labels = replace(labels, region=labels.region or whole)
        parts.append(Part(slide, labels, study.tissue(slide)).within(whole))
    validation = [part for part in parts if part.slide.split == "validation"]
    if validation:
        return [part for part in parts if part.slide.split == "train"], validation
    halves = [_cut(part) for part in parts]
    return [training for training, _ in halves], [held_out for _, held_out in halves]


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


def _cut(part: Part) -> tuple[Part, Part]:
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
                cost = (
                    np.abs(share - _HELD_OUT_SHARE).max()
                    + crossed
                    + 0.03 * (axis != spread.argmax())
                )
                options.append((cost, axis, at, side))
    _, axis, at, side = min(options)
    held_out, training = ([0, 0, part.slide.width, part.slide.height] for _ in range(2))
    held_out[axis + 2 - side] = training[axis + side] = at
    return part.within(shapely.box(*training)), part.within(shapely.box(*held_out))
