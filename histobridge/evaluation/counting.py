"""Comparing two sets of objects on one slide. Counts add up, so slides can be pooled."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import shapely

from histobridge.annotations import Annotations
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

    def __add__(self, other: Counts) -> Counts:
        return Counts(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


def compare(
    predicted: Labels, truth: Labels, grid: Grid, *, iou: float = 0.5, area_scale: float = 1
) -> Counts:
    """Both sides are clipped to the regions of either, and lose what either ignores.

    Pixels are counted on `grid`. Objects are compared as polygons. `area_scale` turns areas in
    slide pixels into the unit of the size bins.
    """
    if truth.unconfirmed:
        # Otherwise the rim of each object that was found there again would be a false positive.
        found = predicted.objects
        outside = subtracted(found.geometries, np.array(truth.unconfirmed))
        is_scored = shapely.area(outside) > shapely.area(found.geometries) / 2
        predicted = replace(predicted, objects=found[is_scored])
    regions = [each.region for each in (predicted, truth) if each.region is not None]
    region = shapely.intersection_all(regions) if regions else None
    ignored = np.concatenate([_ignored_areas(predicted), _ignored_areas(truth)])
    sides = [_clipped(each.objects, region, ignored) for each in (predicted, truth)]
    counts = Counts()
    _count_objects(counts, sides[0], sides[1], iou, area_scale)
    nothing = np.empty(0, object)
    _count_pixels(
        counts,
        Labels(predicted.objects, None, nothing, nothing),
        Labels(truth.objects, region, nothing, ignored),
        grid,
    )
    return counts


def _ignored_areas(labels: Labels) -> Geometries:
    objects, unknown = labels.objects.geometries, labels.unknown.copy()
    tree = shapely.STRtree(objects)
    for row, area in enumerate(unknown):
        near = objects[tree.query(area, predicate="intersects")]
        unknown[row] = area.difference(shapely.union_all(near[shapely.area(near) < area.area]))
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

    panoptic = match(true, found, iou, same & (iou > 0.5))
    by_overlap = np.flatnonzero(same)[np.argsort(-iou[same], kind="stable")]
    best = by_overlap[np.unique(true[by_overlap], return_index=True)[1]]
    terms = {
        "panoptic_iou": [(truth.classes[true[panoptic]], iou[panoptic])],
        "aji_intersection": [(truth.classes[true[best]], shared[best])],
        "aji_union": [
            (truth.classes[true[best]], union[best]),
            (np.delete(truth.classes, true[best]), np.delete(true_area, true[best])),
            (np.delete(predicted.classes, found[best]), np.delete(found_area, found[best])),
        ],
    }
    for term, parts in terms.items():
        for classes, amounts in parts:
            for name in set(classes):
                counts.sums[name, term] += amounts[classes == name].sum().item()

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
