"""What the annotations of each class look like."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from histobridge.masks.files import BACKGROUND, IGNORED
from histobridge.objects.measure import diameter_of
from histobridge.raster.grid import Grid
from histobridge.support.arrays import Array
from histobridge.training.splits import Part

_MOST_SAMPLES = 2000
_TOUCHING_SHARE, _LEAST_TOUCHING = 0.15, 20
# Outlines this many of the scan's pixels apart were meant to touch.
_CONTACT = 1.5
_FARTHEST_NEIGHBOUR_UM = 16
# Regions come in all sizes, so that most of their area is in outlines far larger than the median.
_WIDEST_SPREAD = 8
_LARGEST_OBJECT_UM = 800
_LEAST_BACKGROUND, _GLANCE = 0.01, 128


@dataclass(frozen=True)
class ClassShape:
    """A sample of one class's outlines, in µm."""

    has_background: bool
    """False if the study's classes share out all the tissue."""
    area: Array
    delta_area: Array
    width: Array
    """Four times area over perimeter: a disc's diameter, or twice a ribbon's width."""
    has_holes: Array
    hole_area: Array
    """The mean of its holes, or infinite if it has none."""
    gap: Array
    """To the nearest outline of a like size in any class, if that is close."""
    touches: Array
    touches_own_class: Array
    is_nested: Array

    @cached_property
    def diameter(self) -> float:
        return float(np.median(diameter_of(self.area)))

    @cached_property
    def is_countable(self) -> bool:
        """Objects, however jagged or long, rather than regions."""
        if len(self.area) < 3 or self.diameter > _LARGEST_OBJECT_UM:
            return False
        large = np.percentile(self.area, 50, weights=self.area, method="inverted_cdf")
        is_alike = large < _WIDEST_SPREAD * np.median(self.area)
        # The pieces of a region meet only here and there, at a corner.
        touching = self.touches_own_class
        is_packed = touching.sum() >= max(2 * _TOUCHING_SHARE * len(touching), _LEAST_TOUCHING)
        return bool((is_alike and self.has_background) or is_packed)

    def is_crowded(self, mpp: float) -> bool:
        """Whether neighbours would merge in pixels of that size."""
        touching, close = self.touches.sum(), (self.gap <= 2 * mpp).sum()
        # One pair among a few outlines is chance.
        least = max(_TOUCHING_SHARE * len(self.area), 2)
        return self.is_countable and bool(max(touching, close / 2) > least)

    def is_sized_like(self, other: ClassShape) -> bool:
        (low, high), (others_low, others_high) = (
            np.percentile(diameter_of(each.area), [10, 90]) for each in (self, other)
        )
        return 0.4 < self.diameter / other.diameter < 2.5 or bool(
            low < others_high and others_low < high
        )

    @property
    def typical_size(self) -> float:
        if self.is_countable:  # a long object is as hard to see as it is narrow
            return float(np.median(np.minimum(diameter_of(self.area), 1.6 * self.width)))
        return float(np.percentile(self.width, 25, weights=self.area, method="inverted_cdf"))


def has_background(parts: list[Part], values: dict[str, int]) -> bool:
    """False if every pixel that is known belongs to a class."""
    if any(part.labels.background for part in parts):
        return True
    for part in parts:
        slide = part.slide
        grid = Grid(slide.width, slide.height).coarser(max(slide.width, slide.height) / _GLANCE)
        labels = part.labels.raster(grid, values, unannotated=slide.unannotated_value)
        counts = np.bincount(labels.read(grid.window)[:-1, :-1].ravel(), minlength=IGNORED + 1)
        if counts[BACKGROUND] > _LEAST_BACKGROUND * counts[:IGNORED].sum():
            return True
    # A small region of interest can slip between the pixels of a glance.
    return not counts[:IGNORED].any() and slide.unannotated != "sparse"


def measure_class(name: str, parts: list[Part], background: bool) -> ClassShape | None:
    total = sum(int((part.labels.objects.classes == name).sum()) for part in parts)
    columns = []
    for part in parts:
        objects, mpp = part.labels.objects, part.slide.mpp
        rows = np.flatnonzero(objects.classes == name)[:: total // _MOST_SAMPLES + 1]
        sample = objects.geometries[rows]
        area, tree = shapely.area(sample), shapely.STRtree(objects.geometries)
        reach = np.clip(
            np.sqrt(area) / 8, 2 * _CONTACT, _FARTHEST_NEIGHBOUR_UM / mpp + 2 * _CONTACT
        )
        own, other = tree.query(sample, "dwithin", distance=reach)
        same, gap = objects.classes[other] == name, np.full(len(rows), np.inf)
        # A speck beside a region is no neighbour.
        ratio = shapely.area(objects.geometries[other]) / area[own]
        hulls = shapely.convex_hull(objects.geometries[other[~same]])
        nested = own[~same][shapely.contains(hulls, shapely.centroid(sample[own[~same]]))]
        is_like = (rows[own] != other) & (np.abs(np.log(ratio)) < np.log(_WIDEST_SPREAD))
        distances = np.full(len(own), np.inf)
        distances[is_like] = shapely.distance(
            sample[own[is_like]], objects.geometries[other[is_like]]
        )
        # An object inside one of another class is told from it by its class.
        is_inside = np.isin(own, nested) | shapely.contains(
            sample[own], shapely.centroid(objects.geometries[other])
        )
        np.minimum.at(gap, own, np.where(is_inside & ~same, np.inf, distances))
        pieces, owner = shapely.get_parts(sample, return_index=True)
        filled = np.bincount(
            owner, shapely.area(shapely.polygons(shapely.get_exterior_ring(pieces))), len(rows)
        )
        holes = np.bincount(owner, shapely.get_num_interior_rings(pieces), len(rows))
        columns.append(
            (
                area * mpp**2,
                (shapely.area(shapely.convex_hull(sample)) - area) * mpp**2,
                4 * area / shapely.length(sample) * mpp,
                filled > 1.02 * area,
                np.divide(
                    (filled - area) * mpp**2, holes, np.full(len(rows), np.inf), where=holes > 0
                ),
                gap * mpp,
                gap <= _CONTACT,
                np.isin(np.arange(len(rows)), own[same & (distances <= _CONTACT)]),
                np.isin(np.arange(len(rows)), nested),
            )
        )
    return (
        ClassShape(background, *map(np.concatenate, zip(*columns, strict=True))) if total else None
    )
