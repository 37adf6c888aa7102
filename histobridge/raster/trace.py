"""Pixels to polygons: the exact inverse of rasterising.

A label image is cut into runs along its rows. Linking the runs' left and right edges gives the
rings, so the cost follows the length of the outlines.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import shapely

from histobridge.geometry import Geometries
from histobridge.raster.grid import Raster, Window, is_uniform
from histobridge.support.arrays import Array, batches, expand_ranges, group_roots, in_batches
from histobridge.support.parallel import map_ahead
from histobridge.support.progress import track


class Runs(NamedTuple):
    """In reading order. `right` is one past the last pixel."""

    y: Array
    left: Array
    right: Array
    value: Array

    @classmethod
    def of(cls, labels: Array, x: int = 0, y: int = 0) -> Runs:
        """Of an array whose first pixel is at (x, y)."""
        height, width = labels.shape
        if is_uniform(labels):
            rows = np.arange(height if labels[0, 0] else 0)
            return cls(rows + y, rows * 0 + x, rows * 0 + x + width, rows * 0 + int(labels[0, 0]))
        flat, begins = labels.ravel(), np.empty(labels.size + 1, bool)
        np.not_equal(flat[1:], flat[:-1], out=begins[1:-1])
        begins[::width] = True
        breaks = np.flatnonzero(begins)
        filled = np.flatnonzero(flat[breaks[:-1]])
        starts = breaks[filled]
        rows, left = np.divmod(starts, width)
        right = left + (breaks[filled + 1] - starts)
        return cls(rows + y, left + x, right + x, flat[starts].astype(np.int64))

    @classmethod
    def joined(cls, parts: list[Runs]) -> Runs:
        """From tiles in reading order. A run that a seam has cut becomes one again."""
        runs = cls(*map(np.concatenate, zip(*parts, strict=True)))
        y, left, right, value = runs = runs.take(np.argsort(runs.y, kind="stable"))
        begins = np.ones(len(y) + 1, bool)
        begins[1:-1] = (y[1:] != y[:-1]) | (left[1:] != right[:-1]) | (value[1:] != value[:-1])
        return runs.take(begins[:-1])._replace(right=right[begins[1:]])

    def take(self, rows: Array) -> Runs:
        return Runs(*(column[rows] for column in self))

    def holding(self, x: Array, y: Array) -> Array:
        """The row of the run that holds each of these pixels."""
        return np.searchsorted((self.y << 32) + self.left, (y << 32) + x, side="right") - 1

    def regions(self) -> Array:
        """For each run, the first run of its edge-connected region of one value."""
        pitch = int(self.right.max(initial=0) - self.left.min(initial=0)) + 1
        starts, ends = self.y * pitch + self.left, self.y * pitch + self.right
        lower, upper = expand_ranges(
            np.searchsorted(ends, starts - pitch, side="right"),
            np.searchsorted(starts, ends - pitch),
        )
        same = self.value[lower] == self.value[upper]
        return group_roots(len(self.y), lower[same], upper[same])


class Rings(NamedTuple):
    corners: Array
    """Ring after ring, each ending where it began."""
    sizes: Array
    y: Array
    x: Array
    """A pixel of the region that the ring bounds: the first whose left edge lies on it."""


def rings_of(runs: Runs, regions: Array) -> tuple[Rings, Array, Array]:
    """All rings, which of them are shells, and the ring of each run's left and right edge."""
    order = np.argsort(regions, kind="stable")
    runs, begins_region = runs.take(order), np.diff(regions[order], prepend=-1) != 0
    # Left edges run down and right edges up. Each ends at `y`, where the outline turns sideways.
    x, y = np.concatenate([runs.left, runs.right]), np.concatenate([runs.y + 1, runs.y])
    following = _following_edges(runs, begins_region)
    edges, ring, firsts = _in_ring_order(following)
    ring_of_edge = np.empty_like(ring)
    ring_of_edge[np.concatenate([order, order + len(order)])[edges]] = ring
    turns = x[edges] != x[following[edges]]
    edges, sizes = edges[turns], 2 * np.bincount(ring[turns])
    corners = np.stack([x[edges], y[edges], x[following[edges]], y[edges]], axis=1, dtype=np.int32)
    corners, ends = corners.reshape(-1, 2), np.cumsum(sizes)
    closed = np.insert(corners, ends, corners[ends - sizes], axis=0)
    rings = Rings(closed, sizes + 1, runs.y[firsts], runs.left[firsts])
    return rings, begins_region[firsts], ring_of_edge.reshape(2, -1)


def _following_edges(runs: Runs, begins_region: Array) -> Array:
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


def _in_ring_order(following: Array) -> tuple[Array, Array, Array]:
    """All edges ring by ring, the ring of each, and each ring's first edge."""
    # Pointer jumping. `nearest` packs the lowest edge within reach and the steps that lead to it.
    edges = np.arange(len(following))
    nearest, ahead, reach = edges << 32, following, 1
    while ((further := nearest[ahead] + reach) < nearest).any():
        nearest, ahead, reach = np.minimum(nearest, further), ahead[ahead], 2 * reach
    first, steps = nearest >> 32, nearest & 0xFFFFFFFF
    sizes = np.bincount(first)
    firsts, order = np.flatnonzero(sizes), np.empty_like(edges)
    order[np.cumsum(sizes)[first] - 1 - steps] = edges
    return order, np.repeat(np.arange(len(firsts)), sizes[firsts]), firsts


@dataclass(frozen=True)
class Outlines:
    corners: Array
    """Those of all rings, each of which ends where it began."""
    rings: Array
    """For each ring, where its corners start and stop."""
    regions: Array
    """For each polygon, where its rings start and stop, its value, and its first y and x."""

    @classmethod
    def none(cls) -> Outlines:
        return cls(np.empty((0, 2), np.int32), np.empty((0, 2), int), np.empty((0, 5), int))

    @classmethod
    def in_reading_order(cls, parts: list[Outlines]) -> Outlines:
        """By value, then from the top."""
        corners = np.cumsum([0, *(len(part.corners) for part in parts)])
        rings = np.cumsum([0, *(len(part.rings) for part in parts)])[:, None] * (1, 1, 0, 0, 0)
        regions = np.concatenate([p.regions + at for p, at in zip(parts, rings, strict=False)])
        return cls(
            np.concatenate([part.corners for part in parts]),
            np.concatenate([part.rings + at for part, at in zip(parts, corners, strict=False)]),
            regions[np.lexsort(regions.T[:1:-1])],
        )

    @property
    def values(self) -> Array:
        return self.regions[:, 2].copy()

    def polygons(self, rows: slice = slice(None)) -> Geometries:
        return in_batches(self._built, self.regions[rows])

    def _built(self, regions: Array) -> Geometries:
        if not len(regions):
            return np.empty(0, object)
        rings = self.rings[expand_ranges(regions[:, 0], regions[:, 1])[1]]
        corners = np.empty((np.diff(rings).sum(), 2))
        filled = 0
        for rows in batches(len(rings)):  # one polygon may have millions of corners
            piece = self.corners.take(expand_ranges(*rings[rows].T)[1], axis=0)
            corners[filled : (filled := filled + len(piece))] = piece
        offsets = [np.append(0, np.cumsum(each[:, 1] - each[:, 0])) for each in (rings, regions)]
        return shapely.from_ragged_array(shapely.GeometryType.POLYGON, corners, offsets)


TILE = 1024

Traced = tuple[Geometries, Array]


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
        return window, *_split_finished(Runs.of(raster.read(window), window.x, window.y), window)

    whole = raster.grid.window
    windows, found, crossing_bands, holes = whole.tiles(tile), [], [], []
    with closing(map_ahead(trace_tile, windows)) as tiles:
        for _, group in groupby(track(tiles, "Tracing", len(windows)), lambda each: each[0].y):
            places, traced, crossing = zip(*group, strict=True)
            band = Window(-1, places[0].y, whole.width + 2, places[0].height)
            in_band, rest = _split_finished(Runs.joined(list(crossing)), band)
            found += [*traced, in_band]
            rest, taken_out = _filled(rest)
            crossing_bands.append(rest)
            holes += taken_out
    runs = Runs.joined(crossing_bands)
    return Outlines.in_reading_order([*found, _outlines(runs, runs.regions(), holes)])


def trace_array(labels: Array, x: int = 0, y: int = 0) -> Traced:
    """Trace an array whose first pixel is at (x, y)."""
    runs = Runs.of(labels, x, y)
    outlines = _outlines(runs, runs.regions())
    return outlines.polygons(), outlines.values


def reading_order(polygons: Geometries, values: Array) -> Array:
    left, top, right, bottom = shapely.bounds(polygons).T
    return np.lexsort((shapely.area(polygons), bottom, right, left, top, values))


def _split_finished(runs: Runs, window: Window) -> tuple[Outlines, Runs]:
    """The regions that lie clear of the window's edges, and the runs of the others."""
    if not len(runs.y):
        return Outlines.none(), runs
    regions, is_open = runs.regions(), np.zeros(len(runs.y), bool)
    at_side = (runs.left == window.x) | (runs.right == window.right)
    is_open[regions[at_side | (runs.y == window.y) | (runs.y == window.bottom - 1)]] = True
    is_open = is_open[regions]
    return _outlines(runs.take(~is_open), regions[~is_open]), runs.take(is_open)


def _filled(runs: Runs) -> tuple[Runs, list[Rings]]:
    """The runs with their holes filled, and those holes as rings, which take far less memory."""
    if not len(runs.y):
        return runs, []
    rings, is_shell, (left, right) = rings_of(runs, runs.regions())
    corners = rings.corners[np.repeat(~is_shell, rings.sizes)]
    holes = Rings(corners, *(column[~is_shell] for column in rings[1:]))
    return runs.take(is_shell[left])._replace(right=runs.right[is_shell[right]]), [holes]


def _outlines(runs: Runs, regions: Array, holes: Sequence[Rings] = ()) -> Outlines:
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
