"""Morphological clean-up of traced polygons, equal to doing it on the whole mask at once."""

import cv2
import numpy as np
import shapely

from histobridge.errors import UsageError
from histobridge.geometry import Geometries, touching_groups
from histobridge.objects.settings import Cleanup
from histobridge.objects.split import split, split_by_class
from histobridge.raster.grid import Computed, Grid, Window, content_window, is_uniform
from histobridge.raster.rasterize import PolygonRaster
from histobridge.raster.trace import TILE, trace
from histobridge.support.arrays import Array

# Far above any real use; a disk's cost grows with the square of its radius.
MAX_RADIUS_PIXELS = 256


def clean(
    regions: Geometries,
    values: Array,
    steps: Cleanup,
    grid: Grid,
    tile: int = TILE,
    by_class: bool = True,
) -> Geometries:
    """Objects from the union of traced regions. All are in the pixels of `grid`.

    With `by_class`, an object is cut where two values meet at a waist.
    """
    mpp = grid.mpp or 1.0
    closing, opening = round(steps.closing / mpp), round(steps.opening / mpp)
    if max(closing, opening) > MAX_RADIUS_PIXELS:
        raise UsageError(
            f"A closing or opening radius may be {MAX_RADIUS_PIXELS * mpp:g} µm at most."
        )
    pixel_grid = Grid(grid.width, grid.height)
    if closing:
        polygons = _filtered(regions, cv2.MORPH_CLOSE, closing, pixel_grid, tile)
    elif len(set(values)) > 1:
        polygons = trace(PolygonRaster(regions, 1, pixel_grid), tile)[0]
    else:
        polygons = regions
    if steps.fill_holes:
        polygons = _filled(polygons)
    elif steps.min_hole:
        polygons = _without_small_holes(polygons, steps.min_hole / mpp**2)
    if opening:
        polygons = _filtered(polygons, cv2.MORPH_OPEN, opening, pixel_grid, tile)
    smallest = steps.min_area / mpp**2
    objects = list(polygons[is_large(polygons, smallest, steps.edge_share, grid)])
    if by_class and len(set(values)) > 1:
        tree = shapely.STRtree(regions)
        objects = [
            part
            for each, near in zip(objects, map(tree.query, objects), strict=True)
            for part in split_by_class(each, regions[near], values[near], smallest)
        ]
    if steps.split_two or steps.split_three:
        limits = steps.split_two / mpp**2, steps.split_three / mpp**2
        objects = [p for each in objects for p in split(each, *limits, at_waists=steps.at_waists)]
    return np.array(objects, object)


def is_large(
    polygons: Geometries, smallest: Array | float, edge_share: Array | float, grid: Grid
) -> Array:
    """One that the image's edge cuts needs only a share of the smallest area."""
    bounds = shapely.bounds(polygons)
    is_cut = ((bounds[:, :2] <= 0) | (bounds[:, 2:] >= (grid.width, grid.height))).any(axis=1)
    return shapely.area(polygons) >= smallest * np.where(is_cut, edge_share, 1)


def _filled(polygons: Geometries) -> Geometries:
    """Fill background that cannot reach the outside, also where corners alone enclose it."""
    shells = shapely.polygons(shapely.get_exterior_ring(polygons))
    filled = []
    for rows in touching_groups(shells):
        if len(rows) == 1:
            filled.append(shells[rows[0]])
        else:
            outline = shapely.boundary(shapely.union_all(shells[rows]))
            faces = shapely.polygonize([shapely.node(outline)])
            filled.append(shapely.union_all(shapely.get_parts(faces)))
    return shapely.get_parts(np.array(filled, object))


def _without_small_holes(polygons: Geometries, smallest: float) -> Geometries:
    rings, owners = shapely.get_rings(polygons, return_index=True)
    kept = (np.diff(owners, prepend=-1) > 0) | (shapely.area(shapely.polygons(rings)) >= smallest)
    filled = shapely.polygons(rings[kept], indices=owners[kept])
    _, swallowed = shapely.STRtree(filled).query(shapely.polygons(rings[~kept]), predicate="covers")
    return np.delete(filled, swallowed)


def _filtered(
    polygons: Geometries, operation: int, radius: int, grid: Grid, tile: int
) -> Geometries:
    """An opening or closing with a disk. What lies beyond the image's edge has no effect."""
    source = PolygonRaster(polygons, 1, grid)
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    disk = (x * x + y * y <= radius * radius).astype(np.uint8)

    def read(window: Window) -> Array:
        context = window.grown(2 * radius).intersection(grid.window)
        mask = source.read(context)
        if not is_uniform(mask):
            local = Window(0, 0, context.width, context.height)
            busy = content_window(mask).grown(2 * radius + 1).intersection(local).within(local)
            mask[busy] = cv2.morphologyEx(mask[busy], operation, disk)
        return mask[window.within(context)]

    return trace(Computed(grid, read), tile)[0]
