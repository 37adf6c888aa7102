"""Pixels to polygons: the exact inverse of rasterising."""

from functools import partial
from itertools import chain

import numpy as np
import shapely
from rasterio import features

from histobridge.groups import touching_groups
from histobridge.progress import track
from histobridge.raster.grid import Geometries, Pixels, Raster, Window, content_window, is_uniform
from histobridge.raster.rasterizing import GDAL_LOCK
from histobridge.raster.scheduler import map_ahead

TILE = 1024


def trace(raster: Raster, tile: int = TILE) -> tuple[Geometries, Pixels]:
    """One valid polygon, and its value, for each edge-connected region of a non-zero value.

    Outlines follow pixel edges, in the raster's own pixels. Neither they nor their order (by
    value, then from the top) depend on `tile`.
    """
    windows = raster.grid.window.tiles(tile)
    polygons, values, at_seam = [], [], []
    traced = map_ahead(partial(_trace_tile, raster), windows)
    for window, (found, found_values) in zip(track(windows, "Tracing"), traced, strict=True):
        polygons.append(found)
        values.append(found_values)
        at_seam.append((shapely.bounds(found) == window.bounds).any(axis=1))
    joined, joined_values = _join(*map(np.concatenate, (polygons, values, at_seam)))
    order = reading_order(joined, joined_values)
    return joined[order], joined_values[order]


def trace_array(labels: Pixels, x: int = 0, y: int = 0) -> tuple[Geometries, Pixels]:
    """Trace an array whose first pixel is at (x, y)."""
    content = content_window(labels)
    if not content.area:
        return np.empty(0, object), np.empty(0, np.int64)
    labels = labels[content.y : content.bottom, content.x : content.right]
    labels = labels.astype(np.uint8 if labels.dtype in (bool, np.uint8) else np.int32)
    with GDAL_LOCK:
        shapes = list(features.shapes(labels, labels != 0, connectivity=4))
    rings = [ring for shape, _ in shapes for ring in shape["coordinates"]]
    points = np.fromiter(chain.from_iterable(chain.from_iterable(rings)), float).reshape(-1, 2)
    points += (x + content.x, y + content.y)
    offsets = (
        np.cumsum([0, *map(len, rings)]),
        np.cumsum([0, *(len(shape["coordinates"]) for shape, _ in shapes)]),
    )
    polygons = shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, offsets)
    return shapely.normalize(polygons), np.array([value for _, value in shapes], np.int64)


def reading_order(polygons: Geometries, values: Pixels) -> Pixels:
    left, top, right, bottom = shapely.bounds(polygons).T
    return np.lexsort((shapely.area(polygons), bottom, right, left, top, values))


def _trace_tile(raster: Raster, window: Window) -> tuple[Geometries, Pixels]:
    labels = raster.read(window)
    if not is_uniform(labels) and labels.min() != labels.max():
        return trace_array(labels, window.x, window.y)
    count = int(labels[0, 0] != 0)
    return np.full(count, shapely.box(*window.bounds)), np.full(count, labels[0, 0], np.int64)


def _join(polygons: Geometries, values: Pixels, at_seam: Pixels) -> tuple[Geometries, Pixels]:
    pieces, piece_values = polygons[at_seam], values[at_seam]
    merged, merged_values = [], []
    for rows in touching_groups(pieces, piece_values):
        merged.append(pieces[rows[0]] if len(rows) == 1 else shapely.union_all(pieces[rows]))
        merged_values.append(piece_values[rows[0]])
    parts, owners = shapely.get_parts(np.array(merged, object), return_index=True)
    # Normalising first starts each ring at a corner, so every vertex left by a seam goes.
    parts = shapely.simplify(shapely.normalize(parts), 0, preserve_topology=False)
    return (
        np.concatenate([polygons[~at_seam], shapely.normalize(parts)]),
        np.concatenate([values[~at_seam], np.array(merged_values, np.int64)[owners]]),
    )
