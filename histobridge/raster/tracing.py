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
from histobridge.raster.outlines import Outlines
from histobridge.raster.runs import Runs
from histobridge.threads import map_ahead

TILE = 1024

Traced = tuple[Geometries, Pixels]


def trace(raster: Raster, tile: int = TILE) -> Traced:
    """One valid polygon, and its value, for each edge-connected region of a non-zero value.

    Outlines follow pixel edges, in the raster's own pixels. Neither they nor their order (by
    value, then from the top) depend on `tile`.
    """
    outlines = trace_outlines(raster, tile)
    return outlines.polygons(), outlines.values


def trace_outlines(raster: Raster, tile: int = TILE) -> Outlines:
    """Like `trace`, before any polygon is built."""

    def trace_tile(window: Window) -> tuple[Window, Outlines, Runs]:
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
    return Outlines.in_reading_order([*found, _outlines(runs, runs.regions())])


def trace_array(labels: Pixels, x: int = 0, y: int = 0) -> Traced:
    """Trace an array whose first pixel is at (x, y)."""
    runs = Runs.of(labels, x, y)
    outlines = _outlines(runs, runs.regions())
    return outlines.polygons(), outlines.values


def reading_order(polygons: Geometries, values: Pixels) -> Pixels:
    left, top, right, bottom = shapely.bounds(polygons).T
    return np.lexsort((shapely.area(polygons), bottom, right, left, top, values))


def _settled(runs: Runs, window: Window) -> tuple[Outlines, Runs]:
    """The regions that lie clear of the window's edges, and the runs of the others."""
    if not len(runs.y):
        return Outlines.none(), runs
    regions, is_open = runs.regions(), np.zeros(len(runs.y), bool)
    at_side = (runs.left == window.x) | (runs.right == window.right)
    is_open[regions[at_side | (runs.y == window.y) | (runs.y == window.bottom - 1)]] = True
    is_open = is_open[regions]
    return _outlines(runs.take(~is_open), regions[~is_open]), runs.take(is_open)


def _outlines(runs: Runs, regions: Pixels) -> Outlines:
    if not len(regions):
        return Outlines.none()
    order = np.argsort(regions, kind="stable")
    runs, begins_region = runs.take(order), np.diff(regions[order], prepend=-1) != 0
    # Left edges run down and right edges up. Each ends at `y`, where the outline turns sideways.
    x, y = np.concatenate([runs.left, runs.right]), np.concatenate([runs.y + 1, runs.y])
    following = _following_edges(runs, begins_region)
    edges, ring, firsts = _in_ring_order(following)
    turns = x[edges] != x[following[edges]]
    edges, ring = edges[turns], ring[turns]
    corners = np.stack([x[edges], y[edges], x[following[edges]], y[edges]], axis=1, dtype=np.int32)
    corners, ends = corners.reshape(-1, 2), 2 * np.cumsum(np.bincount(ring))
    closed = np.insert(corners, ends, corners[np.append(0, ends[:-1])], axis=0)
    # A region's first ring starts at its first run, and is its shell.
    rings = np.append(0, ends + np.arange(1, len(ends) + 1))
    shells = np.append(np.flatnonzero(begins_region[firsts]), len(firsts))
    first = runs.take(begins_region)
    return Outlines(
        closed,
        np.column_stack([rings[:-1], rings[1:]]),
        np.column_stack([shells[:-1], shells[1:], first.value, first.y, first.left]),
    )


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
