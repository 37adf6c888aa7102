"""Pixels to polygons: the exact inverse of rasterising."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np
import shapely
from rasterio import features

from histobridge.groups import touching_groups
from histobridge.progress import track
from histobridge.raster.grid import Geometries, Pixels, Raster, Window, is_uniform
from histobridge.raster.rasterizing import GDAL_LOCK
from histobridge.raster.scheduler import map_ahead

TILE = 1024
# An empty strip of this many pixels is worth cutting out.
_WORTH_A_CUT = 2000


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
    labels = labels.astype(np.uint8 if labels.dtype in (bool, np.uint8) else np.int32)
    whole = Window(0, 0, labels.shape[1], labels.shape[0])
    blocks = list(_occupied_blocks(labels, whole))
    if not blocks:
        return np.empty(0, object), np.empty(0, np.int64)
    if (
        sum(block.height + 1 for block in blocks) * max(block.width for block in blocks)
        > whole.area
    ):
        blocks = [whole]
    # Each call to GDAL is costly too, so the blocks are stacked, with an empty row between them.
    tops = np.cumsum([0, *(block.height + 1 for block in blocks)])
    stack = np.zeros((tops[-1], max(block.width for block in blocks)), labels.dtype)
    for top, block in zip(tops, blocks, strict=False):
        stack[top : top + block.height, : block.width] = labels[block.within(whole)]
    with GDAL_LOCK:
        shapes = list(features.shapes(stack, stack != 0, connectivity=4))
    rings = [ring for shape, _ in shapes for ring in shape["coordinates"]]
    points = np.fromiter(chain.from_iterable(chain.from_iterable(rings)), float).reshape(-1, 2)
    shifts = np.array([(x + b.x, y + b.y - top) for top, b in zip(tops, blocks, strict=False)])
    points += shifts[np.searchsorted(tops, points[:, 1], side="right") - 1]
    offsets = (
        np.cumsum([0, *map(len, rings)]),
        np.cumsum([0, *(len(shape["coordinates"]) for shape, _ in shapes)]),
    )
    polygons = shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, offsets)
    return shapely.normalize(polygons), np.array([value for _, value in shapes], np.int64)


def _occupied_blocks(labels: Pixels, place: Window) -> Iterator[Window]:
    """Cut along wide empty strips, because GDAL takes as long over an empty pixel as over any."""
    part = labels[place.y : place.bottom, place.x : place.right]
    rows, columns = (np.flatnonzero(part.any(axis=axis)) for axis in (1, 0))
    if not len(rows):
        return
    rows, columns = rows + place.y, columns + place.x
    content = Window.around(columns[0], rows[0], columns[-1] + 1, rows[-1] + 1)
    for axis, used, breadth in ((1, rows, content.width), (0, columns, content.height)):
        runs = np.split(used, np.flatnonzero((np.diff(used) - 1) * breadth >= _WORTH_A_CUT) + 1)
        if len(runs) > 1:
            for run in runs:
                bounds = list(content.bounds)
                bounds[axis], bounds[axis + 2] = run[0], run[-1] + 1
                yield from _occupied_blocks(labels, Window.around(*bounds))
            return
    yield content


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
