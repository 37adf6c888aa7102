"""Comparing two sets of objects on one slide. Counts add up, so slides can be pooled."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.evaluation.containment import NO_DOTS, DotPairs, DotRule
from histobridge.geometry import Geometries, clipped, match, shared_areas, subtracted
from histobridge.masks.files import IGNORED
from histobridge.masks.labels import Labels, class_values
from histobridge.raster.grid import Grid, Window, is_uniform
from histobridge.support.arrays import Array
from histobridge.support.parallel import map_ahead
from histobridge.support.progress import track

# Stands for background in the confusion counts. No class has this name.
BACKGROUND = ""
SIZE_BINS_PER_DECADE = 2


@dataclass
class Counts:
    pixels: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By true class and predicted class."""
    objects: Counter[tuple[str, str]] = field(default_factory=Counter)
    sums: Counter[Any] = field(default_factory=Counter)
    """By class and the name of a term of the Aggregated Jaccard Index or panoptic quality."""
    sizes: Counter[Any] = field(default_factory=Counter)
    """By class, size bin, and one of 'objects', 'found', 'area' and 'covered'."""
    any_class: Counter[str] = field(default_factory=Counter)
    """The terms of `sums` if classes are disregarded, with 'hits', 'missed' and 'extra'."""
    dotted: Counter[str] = field(default_factory=Counter)
    """By class, the slides on which its objects were dots, so that no area was counted."""

    def __add__(self, other: Counts) -> Counts:
        return Counts(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


def compare(
    predicted: Labels,
    truth: Labels,
    grid: Grid,
    *,
    iou: float = 0.5,
    area_scale: float = 1,
    dots: DotRule = NO_DOTS,
) -> Counts:
    """Both sides are clipped to the regions of either, and lose what either ignores.

    Pixels are counted on `grid`. Objects are compared as polygons. `area_scale` turns areas in
    slide pixels into the unit of the size bins.
    """
    counts, whole = Counts(), (predicted, truth)
    if dots.classes:
        predicted, truth = (_of_classes(each, dots.classes, False) for each in whole)
    if truth.unconfirmed:
        # Otherwise the rim of each object that was found there again would be a false positive.
        found = predicted.objects
        outside = subtracted(found.geometries, np.array(truth.unconfirmed))
        is_scored = shapely.area(outside) > shapely.area(found.geometries) / 2
        predicted = replace(predicted, objects=found[is_scored])
    region = shared_region([predicted.region, truth.region])
    ignored = np.concatenate([ignored_areas(predicted), ignored_areas(truth)])
    if dots.classes:
        found_dots, true_dots = (_of_classes(each, dots.classes, True) for each in whole)
        # The objects in an ignored area cannot vouch for it here: a dot has no extent.
        unknown = np.concatenate([*(each.unknown for each in whole), ignored])
        _count_dots(counts, found_dots, true_dots, region, unknown, iou, dots)
    sides = [_clipped(each.objects, region, ignored) for each in (predicted, truth)]
    _count_objects(counts, sides[0], sides[1], iou, area_scale)
    nothing = np.empty(0, object)
    _count_pixels(
        counts,
        Labels(predicted.objects, None, nothing, nothing),
        Labels(truth.objects, region, nothing, ignored),
        grid,
    )
    return counts


def shared_region(regions: Iterable[shapely.Geometry | None]) -> shapely.Geometry | None:
    """None stands for everywhere."""
    given = [each for each in regions if each is not None]
    return shapely.intersection_all(given) if given else None


def _of_classes(labels: Labels, names: Collection[str], wanted: bool) -> Labels:
    rows = np.array([(name in names) == wanted for name in labels.objects.classes], bool)
    return replace(labels, objects=labels.objects[rows])


def _count_dots(
    counts: Counts,
    predicted: Labels,
    truth: Labels,
    region: shapely.Geometry | None,
    ignored: Geometries,
    threshold: float,
    rule: DotRule,
) -> None:
    pairs = DotPairs.of(predicted, truth, region, ignored, threshold, rule.reach)
    true, found = pairs.true.classes, pairs.found.classes
    rows, columns, missed, extra = pairs.matched(by_class=True)
    counts.objects.update(zip(true[rows], found[columns], strict=True))
    counts.objects.update((name, BACKGROUND) for name in true[missed])
    counts.objects.update((BACKGROUND, name) for name in found[extra])
    rows, _, missed, extra = pairs.matched(by_class=False)
    counts.any_class.update(hits=len(rows), missed=len(missed), extra=len(extra))
    counts.dotted.update(rule.classes)


def ignored_areas(labels: Labels) -> Geometries:
    objects, unknown = labels.objects.geometries, labels.unknown.copy()
    tree = shapely.STRtree(objects)
    for row, area in enumerate(unknown):
        near = objects[tree.query(area, predicate="intersects")]
        smaller = near[(shapely.area(near) > 0) & (shapely.area(near) < area.area)]
        unknown[row] = area.difference(shapely.union_all(smaller))
    return np.concatenate([unknown, labels.excluded])


def _clipped(
    objects: Annotations, region: shapely.Geometry | None, ignored: Geometries
) -> Annotations:
    geometries = objects.geometries if region is None else clipped(objects.geometries, region)
    rest = replace(objects, geometries=subtracted(geometries, ignored))
    return rest if (kept := rest.has_area).all() else rest[kept]


def _count_pixels(counts: Counts, predicted: Labels, truth: Labels, grid: Grid) -> None:
    values = class_values(list(dict.fromkeys([*truth.objects.classes, *predicted.objects.classes])))
    rasters = [each.raster(grid, values) for each in (truth, predicted)]

    def confusion(window: Window) -> Array:
        true = rasters[0].read(window)
        if is_uniform(true) and true[0, 0] == IGNORED:
            return np.zeros(1, int)
        found = rasters[1].read(window)
        if is_uniform(true) and is_uniform(found):
            return np.bincount([int(true[0, 0]) << 8 | int(found[0, 0])]) * window.area
        pairs = true.astype(np.uint16) << 8 | found
        table = np.bincount(pairs[pairs > 0], minlength=1)
        table[0] = window.area - table.sum()
        return table

    total = np.zeros(1 << 16, np.int64)
    windows = grid.window.tiles(1024)
    for table in track(map_ahead(confusion, windows), "Comparing pixels", len(windows)):
        total[: len(table)] += table
    names = {0: BACKGROUND} | {value: name for name, value in values.items()}
    for true, true_name in names.items():
        for found, found_name in names.items():
            counts.pixels[true_name, found_name] += int(total[true << 8 | found])


def _count_objects(
    counts: Counts, predicted: Annotations, truth: Annotations, threshold: float, area_scale: float
) -> None:
    true_area, found_area = shapely.area(truth.geometries), shapely.area(predicted.geometries)
    true, found, shared = shared_areas(truth.geometries, predicted.geometries)
    union = true_area[true] + found_area[found] - shared
    iou = shared / union
    same = truth.classes[true] == predicted.classes[found]

    matches = match(true, found, iou + 4 * same, iou >= threshold - 1e-9)
    counts.objects.update(
        zip(truth.classes[true[matches]], predicted.classes[found[matches]], strict=True)
    )
    counts.objects.update((name, BACKGROUND) for name in np.delete(truth.classes, true[matches]))
    counts.objects.update(
        (BACKGROUND, name) for name in np.delete(predicted.classes, found[matches])
    )

    def terms(allowed: Array) -> list[tuple[str, Array, Array]]:
        """Each term's name, and its classes and amounts, if only these pairs may match."""
        panoptic = match(true, found, iou, allowed & (iou > 0.5))
        by_overlap = np.flatnonzero(allowed)[np.argsort(-iou[allowed], kind="stable")]
        best = by_overlap[np.unique(true[by_overlap], return_index=True)[1]]
        is_spare = ~np.isin(np.arange(len(predicted)), found[best])
        return [
            ("panoptic_iou", truth.classes[true[panoptic]], iou[panoptic]),
            ("aji_intersection", truth.classes[true[best]], shared[best]),
            ("aji_union", truth.classes[true[best]], union[best]),
            ("aji_union", np.delete(truth.classes, true[best]), np.delete(true_area, true[best])),
            ("aji_union", predicted.classes[is_spare], found_area[is_spare]),
        ]

    by_class = terms(same)
    for term, classes, amounts in by_class:
        for name in set(classes):
            counts.sums[name, term] += amounts[classes == name].sum().item()
    for term, _, amounts in by_class if same.all() else terms(np.ones_like(same)):
        counts.any_class[term] += amounts.sum().item()
    hits = len(matches if same.all() else match(true, found, iou, iou >= threshold - 1e-9))
    counts.any_class.update(hits=hits, missed=len(truth) - hits, extra=len(predicted) - hits)

    bins = np.floor(np.log10(true_area * area_scale) * SIZE_BINS_PER_DECADE).astype(int)
    covered = np.minimum(np.bincount(true[same], shared[same], len(truth)), true_area)
    is_found = np.isin(np.arange(len(truth)), true[matches][same[matches]])
    amounts_by_term = {
        "objects": np.ones(len(truth)),
        "found": is_found,
        "area": true_area,
        "covered": covered,
    }
    for name, size in set(zip(truth.classes, bins.tolist(), strict=True)):
        rows = (truth.classes == name) & (bins == size)
        for term, amounts in amounts_by_term.items():
            counts.sizes[name, size, term] += amounts[rows].sum().item()
