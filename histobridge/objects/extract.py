"""From a raster of class probabilities to separate objects, each with one class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import shapely
from msgspec.structs import replace

from histobridge.annotations import Annotations
from histobridge.geometry import Geometries
from histobridge.objects.cleanup import clean, is_large
from histobridge.objects.settings import Cleanup, CleanupGroup
from histobridge.raster.grid import Computed, Grid, Raster, Window, is_uniform, per_pixel
from histobridge.raster.rasterize import PolygonRaster, numbered
from histobridge.raster.trace import TILE, Runs, reading_order, trace
from histobridge.support.arrays import Array
from histobridge.support.parallel import map_ahead


@dataclass(frozen=True)
class Objects:
    polygons: Geometries
    """They follow pixel edges, in the raster's pixels, and do not overlap."""
    values: Array
    """Classes, counted from 1."""
    confidence: Array
    """The mean probability of the object's class over its pixels."""
    certainty: Array
    """And that of any class."""


def _most_probable(pixels: Array) -> Array:
    """Labels from a byte for each class, all 0 in the background."""
    best = pixels[..., 0]
    labels = (best > 0).view(np.uint8)
    for channel in range(1, pixels.shape[2]):
        labels[pixels[..., channel] > best] = channel + 1
        best = np.maximum(best, pixels[..., channel])
    return labels


def _cores(pixels: Array) -> Array:
    """An object is found before it is typed, so all classes together outvote the boundary."""
    return _most_probable(pixels[..., :-1]) * (_any_class(pixels) >= pixels[..., -1])


def _any_class(pixels: Array) -> Array:
    return reduce(np.add, np.moveaxis(pixels[..., :-1], 2, 0).astype(np.uint16))


def _for_cores(steps: Cleanup) -> Cleanup:
    return replace(steps, min_area=min(steps.min_core or np.inf, steps.min_area))


def extract_objects(
    probabilities: Raster,
    classes: Sequence[str],
    cleanup: Sequence[CleanupGroup],
    *,
    boundary: int = 0,
    regions: Sequence[str] = (),
    tile: int = TILE,
) -> Objects:
    """With `boundary`, a last channel marks edges of that width, which keep neighbours apart.

    The classes in `regions` have no such edges.
    """
    grid = probabilities.grid
    traced, values = trace(per_pixel(probabilities, _cores if boundary else _most_probable), tile)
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
            steps = _for_cores(groups[index][1]) if boundary else groups[index][1]
            found.append(clean(traced[chosen], values[chosen], steps, grid, tile, not boundary))
        else:
            found.append(traced[chosen])
    polygons = np.concatenate(found)
    choice = np.repeat(np.arange(len(choices)), [len(each) for each in found])
    pixel_grid = Grid(grid.width, grid.height)
    del traced, found  # a million outlines take a gigabyte
    steps_of = [steps for _, steps in groups] + [Cleanup()] * len(choices)
    sizes = np.array([(s.min_area, _for_cores(s).min_area, s.edge_share) for s in steps_of])
    smallest, least_core = sizes[:, :2].T / (grid.mpp or 1) ** 2
    spreads = any(steps.closing or steps.fill_holes or steps.min_hole for _, steps in groups)
    if boundary or (spreads and len(choices) > 1):
        if boundary:
            least_core[: len(choices)][[classes[each[0] - 1] in regions for each in choices]] = (
                np.inf
            )
            levels = [s.divide_above for _, s in groups if s.divide_above != Cleanup().divide_above]
            sure = max(levels, default=Cleanup().divide_above)  # all classes share one boundary
            polygons, rows = _from_cores(
                polygons, least_core[choice], probabilities, boundary, sure, tile
            )
        else:  # closing and filling may have spread one class over another; the smaller object wins
            polygons, numbers = trace(numbered(polygons, pixel_grid), tile)
            rows = numbers - 1
        choice = choice[rows]
        kept = is_large(polygons, smallest[choice], sizes[choice, 2], grid)
        polygons, choice = polygons[kept], choice[kept]

    sums = _probability_sums(polygons, probabilities, len(classes) + bool(boundary), tile)
    allowed = np.array([np.isin(np.arange(1, len(classes) + 1), members) for members in choices])
    best = np.where(allowed[choice], sums[:, : len(classes)], -1).argmax(axis=1)
    support = sums[np.arange(len(best)), best] + (sums[:, -1] if boundary else 0)
    confidence = np.minimum(support / 255 / shapely.area(polygons), 1)
    order = reading_order(polygons, best)
    # `min_confidence` applies to the sum over all classes: the probability of any object.
    certainty = sums.sum(axis=1) / 255 / shapely.area(polygons)
    order = order[(certainty >= np.array([s.min_confidence for s in steps_of])[choice])[order]]
    return Objects(polygons[order], best[order] + 1, confidence[order], certainty[order])


def clean_annotations(
    traced: Annotations, cleanup: Sequence[CleanupGroup], grid: Grid
) -> Annotations:
    """Clean a traced mask, in its own pixels. Classes that no group names stay as they are."""
    names = [name for group in cleanup for name in group.classes]
    chosen = np.isin(traced.classes, names)
    values = [names.index(name) + 1 for name in traced.classes[chosen]]
    labels = PolygonRaster(traced.geometries[chosen], values, Grid(grid.width, grid.height))
    one_hot = np.eye(len(names) + 1, dtype=np.uint8)[:, 1:] * np.uint8(255)
    certain = per_pixel(labels, lambda block: one_hot.take(block, axis=0))
    objects = extract_objects(Computed(grid, certain.read), names, cleanup)
    cleaned = Annotations.of(
        objects.polygons,
        classes=np.array(names, object)[objects.values - 1],
        predicted=traced.predicted.any(),
    )
    return Annotations.concatenate([traced[:0], cleaned, traced[~chosen]])


def _probability_sums(polygons: Geometries, source: Raster, channels: int, tile: int) -> Array:
    painted = numbered(polygons, Grid(source.grid.width, source.grid.height))

    def tile_sums(window: Window) -> tuple[Array, Array]:
        runs = Runs.of(painted.read(window))
        present, local = np.unique(runs.value, return_inverse=True)
        if not len(present):
            return present, np.empty((0, channels))
        # Summing each run along its row first leaves little to group by object.
        edges = (runs.y * window.width + [runs.left, runs.right]).T.ravel()
        edges = edges[edges < window.area]
        channel_sums = [
            np.bincount(local, np.add.reduceat(each.ravel(), edges, dtype=np.uint32)[::2])
            for each in np.moveaxis(source.read(window), 2, 0)
        ]
        return present - 1, np.stack(channel_sums, axis=1)

    sums = np.zeros((len(polygons), channels))
    for rows, part in map_ahead(tile_sums, source.grid.window.tiles(tile)):
        sums[rows] += part
    return sums


# A core is divided only if its sure parts cover at least this share of it.
_LEAST_COVER = 0.4


def _from_cores(
    cores: Geometries, smallest: Array, probabilities: Raster, boundary: int, sure: float, tile: int
) -> tuple[Geometries, Array]:
    """The objects, and the row of the core that each came from. Sizes are in pixels.

    A core with several sure parts, each of its `smallest` area or more, becomes several objects.
    Where that is infinite it is a region, which stays as it is.
    """
    grid = Grid(probabilities.grid.width, probabilities.grid.height)
    # Even a faint boundary lowers the probability of the core around it.
    parts, _ = trace(per_pixel(probabilities, partial(_is_above, sure)), tile)
    core, part = shapely.STRtree(shapely.point_on_surface(parts)).query(cores, "contains")
    area = shapely.area(parts)[part]
    large = area >= np.maximum(smallest[core], 4)
    core, part, area = core[large], part[large], area[large]
    is_divided = np.bincount(core, minlength=len(cores)) > 1
    is_divided &= np.bincount(core, area, len(cores)) >= _LEAST_COVER * shapely.area(cores)
    seeds = np.concatenate([cores[~is_divided], parts[part[is_divided[core]]]])
    origins = np.concatenate([np.flatnonzero(~is_divided), core[is_divided[core]]])
    del parts
    can_grow = np.r_[False, np.isfinite(smallest)[origins]]
    grown = partial(_grown, numbered(seeds, grid), can_grow, probabilities, 2 * boundary + 4)
    polygons, numbers = trace(Computed(grid, grown), tile)
    return polygons, origins[numbers - 1]


def _is_above(level: float, pixels: Array) -> Array:
    return np.greater(np.minimum(_any_class(pixels), 255), level * 255).view(np.uint8)


def _grown(
    numbered_cores: Raster, can_grow: Array, probabilities: Raster, reach: int, window: Window
) -> Array:
    """Each core grown over the foreground beside it."""
    context = window.grown(reach)
    cores = numbered_cores.read(context)
    if is_uniform(cores):
        return cores[window.within(context)]
    foreground = reduce(np.maximum, np.moveaxis(probabilities.read(context), 2, 0)) > 0
    numbers = np.pad(cores * can_grow[cores], 1)
    flat, step = numbers.ravel(), numbers.shape[1]
    free = np.flatnonzero(np.pad(foreground & (cores == 0), 1))
    for _ in range(reach):
        flat[free] = found = reduce(np.maximum, (flat[free + d] for d in (-1, 1, -step, step)))
        free = free[found == 0]
    return np.maximum(numbers[1:-1, 1:-1], cores)[window.within(context)]
