"""From a raster of class probabilities to separate objects, each with one class."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.objects.cleanup import clean
from histobridge.objects.cleanup_settings import Cleanup, CleanupGroup
from histobridge.objects.rims import whole_objects
from histobridge.raster.grid import Geometries, Grid, Pixels, Raster, Window, is_uniform, uniform
from histobridge.raster.rasterizing import PolygonRaster, numbered
from histobridge.raster.tracing import TILE, reading_order, trace
from histobridge.threads import map_ahead


@dataclass(frozen=True)
class Objects:
    polygons: Geometries
    """They follow pixel edges, in the raster's pixels, and do not overlap."""
    values: Pixels
    """Classes, counted from 1."""
    confidence: Pixels
    """The mean probability of the object's class over its pixels."""


@dataclass(frozen=True)
class MostProbable:
    """The label raster of a raster that holds a byte per class, all 0 in the background."""

    probabilities: Raster

    @property
    def grid(self) -> Grid:
        return self.probabilities.grid

    def read(self, window: Window) -> Pixels:
        pixels = self.probabilities.read(window)
        if is_uniform(pixels) and not pixels[0, 0].any():
            return uniform(window, np.uint8(0))
        best = pixels[..., 0]
        labels = (best > 0).view(np.uint8)
        for channel in range(1, pixels.shape[2]):
            labels[pixels[..., channel] > best] = channel + 1
            best = np.maximum(best, pixels[..., channel])
        return labels


def extract_objects(
    probabilities: Raster,
    classes: Sequence[str],
    cleanup: Sequence[CleanupGroup],
    *,
    boundary: int = 0,
    tile: int = TILE,
) -> Objects:
    """With `boundary`, a last channel marks rims of that width, which keep neighbours apart."""
    grid = probabilities.grid
    regions, values = trace(MostProbable(probabilities), tile)
    groups = [
        ([classes.index(name) + 1 for name in group.classes], group.steps) for group in cleanup
    ]
    grouped = {value for members, _ in groups for value in members}
    choices = [members for members, _ in groups]
    choices += [[value] for value in range(1, len(classes) + 1) if value not in grouped]
    found = []
    for index, members in enumerate(choices):
        chosen = np.isin(values, members)
        if index < len(groups) and chosen.any():
            found.append(clean(regions[chosen], values[chosen], groups[index][1], grid, tile))
        else:
            found.append(regions[chosen])
    polygons = np.concatenate(found)
    choice = np.repeat(np.arange(len(choices)), [len(each) for each in found])
    pixel_grid = Grid(grid.width, grid.height)
    del regions, found  # a million outlines take a gigabyte
    steps_of = [steps for _, steps in groups] + [Cleanup()] * len(choices)
    smallest = np.array([steps.min_area for steps in steps_of]) / (grid.mpp or 1) ** 2
    if boundary:
        polygons, origins = whole_objects(polygons, smallest[choice], probabilities, boundary, tile)
        choice = choice[origins]
    elif len(choices) > 1 and any(
        steps.closing or steps.fill_holes or steps.min_hole for _, steps in groups
    ):
        # Closing and filling may have spread one class over another. The smaller object wins.
        polygons, numbers = trace(numbered(polygons, pixel_grid), tile)
        choice = choice[numbers - 1]
        kept = shapely.area(polygons) >= smallest[choice]
        polygons, choice = polygons[kept], choice[kept]

    sums = _probability_sums(polygons, probabilities, len(classes) + bool(boundary), tile)
    allowed = np.array([np.isin(np.arange(1, len(classes) + 1), members) for members in choices])
    best = np.where(allowed[choice], sums[:, : len(classes)], -1).argmax(axis=1)
    support = sums[np.arange(len(best)), best] + (sums[:, -1] if boundary else 0)
    confidence = np.minimum(support / 255 / shapely.area(polygons), 1)
    order = reading_order(polygons, best)
    # Doubt about which class an object has is no doubt that it is one.
    certainty = sums.sum(axis=1) / 255 / shapely.area(polygons)
    order = order[(certainty >= np.array([s.min_confidence for s in steps_of])[choice])[order]]
    return Objects(polygons[order], best[order] + 1, confidence[order])


def clean_annotations(
    traced: Annotations, cleanup: Sequence[CleanupGroup], grid: Grid
) -> Annotations:
    """Clean a traced mask, in its own pixels. Classes that no group names stay as they are."""
    names = [name for group in cleanup for name in group.classes]
    chosen = np.isin(traced.classes, names)
    values = [names.index(name) + 1 for name in traced.classes[chosen]]
    labels = PolygonRaster(traced.geometries[chosen], values, Grid(grid.width, grid.height))
    objects = extract_objects(_Certain(grid, labels, len(names)), names, cleanup)
    cleaned = Annotations.of(
        objects.polygons,
        classes=np.array(names, object)[objects.values - 1],
        predicted=traced.predicted.any(),
    )
    return Annotations.concatenate([traced[:0], cleaned, traced[~chosen]])


@dataclass(frozen=True)
class _Certain:
    """Labels as probabilities."""

    grid: Grid
    labels: Raster
    classes: int

    def read(self, window: Window) -> Pixels:
        table = np.eye(self.classes + 1, dtype=np.uint8)[:, 1:] * np.uint8(255)
        labels = self.labels.read(window)
        return (
            uniform(window, table[labels[0, 0]])
            if is_uniform(labels)
            else table.take(labels, axis=0)
        )


def _probability_sums(polygons: Geometries, source: Raster, channels: int, tile: int) -> Pixels:
    painted = numbered(polygons, Grid(source.grid.width, source.grid.height))

    def tile_sums(window: Window) -> tuple[Pixels, Pixels]:
        numbers = painted.read(window)
        if is_uniform(numbers) and not numbers[0, 0]:
            return np.empty(0, int), np.empty((0, channels))
        # Runs of one object along a row are summed first, which leaves little to sort.
        flat = numbers.ravel()
        starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
        inside = flat[starts] > 0
        present, local = np.unique(flat[starts][inside], return_inverse=True)
        channel_sums = [
            np.bincount(
                local, np.add.reduceat(each.ravel(), starts, dtype=np.uint32)[inside], len(present)
            )
            for each in np.moveaxis(source.read(window), 2, 0)
        ]
        return present - 1, np.stack(channel_sums, axis=1)

    sums = np.zeros((len(polygons), channels))
    for rows, part in map_ahead(tile_sums, source.grid.window.tiles(tile)):
        sums[rows] += part
    return sums
