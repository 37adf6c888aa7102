"""Pixels to polygons: the exact inverse of rasterising."""

from collections.abc import Sequence
from contextlib import closing
from itertools import groupby

import numpy as np
import shapely

from histobridge.progress import track
from histobridge.raster.grid import Geometries, Pixels, Raster, Window
from histobridge.raster.outlines import Outlines
from histobridge.raster.rings import Rings, rings_of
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
    windows, found, crossing_bands, holes = whole.tiles(tile), [], [], []
    with closing(map_ahead(trace_tile, windows)) as tiles:
        for _, group in groupby(track(tiles, "Tracing", len(windows)), lambda each: each[0].y):
            places, traced, crossing = zip(*group, strict=True)
            band = Window(-1, places[0].y, whole.width + 2, places[0].height)
            in_band, rest = _settled(Runs.joined(list(crossing)), band)
            found += [*traced, in_band]
            rest, taken_out = _filled(rest)
            crossing_bands.append(rest)
            holes += taken_out
    runs = Runs.joined(crossing_bands)
    return Outlines.in_reading_order([*found, _outlines(runs, runs.regions(), holes)])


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


def _filled(runs: Runs) -> tuple[Runs, list[Rings]]:
    """Take out the holes, or those of a whole sheet of tissue would wait for its last row."""
    if not len(runs.y):
        return runs, []
    rings, is_shell, (left, right) = rings_of(runs, runs.regions())
    corners = rings.corners[np.repeat(~is_shell, rings.sizes)]
    holes = Rings(corners, *(column[~is_shell] for column in rings[1:]))
    return runs.take(is_shell[left])._replace(right=runs.right[is_shell[right]]), [holes]


def _outlines(runs: Runs, regions: Pixels, holes: Sequence[Rings] = ()) -> Outlines:
    if not len(regions):
        return Outlines.none()
    corners, sizes, y, x = map(np.concatenate, zip(rings_of(runs, regions)[0], *holes, strict=True))
    run = runs.holding(x, y)
    # A region's shell starts at its first pixel, and so comes first.
    order, ends = np.lexsort((x, y, regions[run])), np.cumsum(sizes)
    shells = np.flatnonzero(np.diff(regions[run][order], prepend=-1, append=-1))
    first = runs.take(run[order[shells[:-1]]])
    return Outlines(
        corners,
        np.column_stack([ends - sizes, ends])[order],
        np.column_stack([shells[:-1], shells[1:], first.value, first.y, first.left]),
    )
