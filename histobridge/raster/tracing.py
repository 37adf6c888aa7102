"""Pixels to polygons: the exact inverse of rasterising.

Each run of pixels has a left and a right edge. Linking those edges gives the outlines, so the cost
follows their length, and a region that spans tiles is traced once, whole.
"""

from contextlib import closing
from itertools import groupby

import numpy as np
import shapely

from histobridge.progress import track
from histobridge.raster.grid import Geometries, Pixels, Raster, Window
from histobridge.raster.runs import Runs
from histobridge.raster.scheduler import map_ahead

TILE = 1024

Traced = tuple[Geometries, Pixels]


def trace(raster: Raster, tile: int = TILE) -> Traced:
    """One valid polygon, and its value, for each edge-connected region of a non-zero value.

    Outlines follow pixel edges, in the raster's own pixels. Neither they nor their order (by
    value, then from the top) depend on `tile`.
    """

    def trace_tile(window: Window) -> tuple[Window, Traced, Runs]:
        return window, *_settled(Runs.of(raster.read(window), window.x, window.y), window)

    whole = raster.grid.window
    windows, found, crossing_bands = whole.tiles(tile), [], []
    with closing(map_ahead(trace_tile, windows)) as tiles:
        for _, group in groupby(track(tiles, "Tracing", len(windows)), lambda each: each[0].y):
            places, traced, crossing = zip(*group, strict=True)
            band = Window(-1, places[0].y, whole.width + 2, places[0].height)
            in_band, rest = _settled(Runs.joined(list(crossing)), band)
            found += [*traced, in_band]
            crossing_bands.append(rest)
    runs = Runs.joined(crossing_bands)
    polygons, values = map(
        np.concatenate, zip(*found, _outlines(runs, runs.regions()), strict=True)
    )
    order = reading_order(polygons, values)
    return polygons[order], values[order]


def trace_array(labels: Pixels, x: int = 0, y: int = 0) -> Traced:
    """Trace an array whose first pixel is at (x, y)."""
    runs = Runs.of(labels, x, y)
    return _outlines(runs, runs.regions())


def reading_order(polygons: Geometries, values: Pixels) -> Pixels:
    left, top, right, bottom = shapely.bounds(polygons).T
    return np.lexsort((shapely.area(polygons), bottom, right, left, top, values))


def _settled(runs: Runs, window: Window) -> tuple[Traced, Runs]:
    """The regions that lie clear of the window's edges, and the runs of the others."""
    if not len(runs.y):
        return _outlines(runs, runs.y), runs
    regions, is_open = runs.regions(), np.zeros(len(runs.y), bool)
    at_side = (runs.left == window.x) | (runs.right == window.right)
    is_open[regions[at_side | (runs.y == window.y) | (runs.y == window.bottom - 1)]] = True
    is_open = is_open[regions]
    return _outlines(runs.take(~is_open), regions[~is_open]), runs.take(is_open)


def _outlines(runs: Runs, regions: Pixels) -> Traced:
    if not len(regions):
        return np.empty(0, object), np.empty(0, np.int64)
    order = np.argsort(regions, kind="stable")
    runs, begins_region = runs.take(order), np.diff(regions[order], prepend=-1) != 0
    # Left edges run down and right edges up. Each ends at `y`, where the outline turns sideways.
    x, y = np.concatenate([runs.left, runs.right]), np.concatenate([runs.y + 1, runs.y])
    following = _following_edges(runs, begins_region)
    edges, ring, firsts = _in_ring_order(following)
    turns = x[edges] != x[following[edges]]
    edges, ring = edges[turns], ring[turns]
    corners = np.stack([x[edges], y[edges], x[following[edges]], y[edges]], axis=1, dtype=float)
    corners, ends = corners.reshape(-1, 2), 2 * np.cumsum(np.bincount(ring))
    closed = np.insert(corners, ends, corners[np.append(0, ends[:-1])], axis=0)
    # A region's first ring starts at its first run, and is its shell.
    offsets = (
        np.append(0, ends + np.arange(1, len(ends) + 1)),
        np.append(np.flatnonzero(begins_region[firsts]), len(firsts)),
    )
    polygons = shapely.from_ragged_array(shapely.GeometryType.POLYGON, closed, offsets)
    return polygons, runs.value[begins_region]


def _following_edges(runs: Runs, begins_region: Pixels) -> Pixels:
    """Along a line between two rows of a region, the n-th edge to end leads to the n-th to start.

    Where a region touches itself at a corner, left edges sort first. That keeps a hole a ring of
    its own, as a valid polygon needs.
    """
    line = np.cumsum((np.diff(runs.y, prepend=0) != 0) + 2 * begins_region)
    pitch = int(runs.right.max() - runs.left.min()) + 1
    left, right = line * pitch + runs.left, line * pitch + runs.right
    following = np.empty(2 * len(line), np.intp)
    ending = np.argsort(np.concatenate([left + pitch, right]), kind="stable")
    following[ending] = np.argsort(np.concatenate([left, right + pitch]), kind="stable")
    return following


def _in_ring_order(following: Pixels) -> tuple[Pixels, Pixels, Pixels]:
    """All edges ring by ring, the ring of each, and each ring's first edge."""
    # By pointer jumping: the lowest edge within reach, above the number of steps that lead there.
    edges = np.arange(len(following))
    nearest, ahead, reach = edges << 32, following, 1
    while ((further := nearest[ahead] + reach) < nearest).any():
        nearest, ahead, reach = np.minimum(nearest, further), ahead[ahead], 2 * reach
    first, steps = nearest >> 32, nearest & 0xFFFFFFFF
    sizes = np.bincount(first)
    firsts, order = np.flatnonzero(sizes), np.empty_like(edges)
    order[np.cumsum(sizes)[first] - 1 - steps] = edges
    return order, np.repeat(np.arange(len(firsts)), sizes[firsts]), firsts
