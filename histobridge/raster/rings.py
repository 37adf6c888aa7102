"""The rings around regions of runs.

Each run has a left and a right edge. Linking those edges gives the rings, so the cost follows
their length.
"""

from typing import NamedTuple

import numpy as np

from histobridge.raster.grid import Pixels
from histobridge.raster.runs import Runs


class Rings(NamedTuple):
    corners: Pixels
    """Ring after ring, each ending where it began."""
    sizes: Pixels
    y: Pixels
    x: Pixels
    """A pixel of the region that the ring bounds: the first whose left edge lies on it."""


def rings_of(runs: Runs, regions: Pixels) -> tuple[Rings, Pixels, Pixels]:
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
