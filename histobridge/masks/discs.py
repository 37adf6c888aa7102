"""A disc around each point, cut at the midline to its neighbours.

All discs are cut at once, in arrays: GEOS would need an overlay for each.
"""

import math

import numpy as np
import shapely

from histobridge.geometry import Geometries, Points
from histobridge.support.arrays import Array, Rows, batches, expand_ranges

# A disc has enough sides to stay this many pixels from the circle, within these limits.
_FLATNESS, _FEWEST_SIDES, _MOST_SIDES = 0.1, 24, 128
_DISCS_PER_BATCH = 5000


def divided_discs(centres: Points, radii: tuple[float, float]) -> Geometries:
    """`centres` are distinct. `radii` are across and down, and differ where pixels are oblong."""
    sides = math.pi * math.sqrt(max(radii) / (2 * _FLATNESS))
    sides = min(max(4 * math.ceil(sides / 4), _FEWEST_SIDES), _MOST_SIDES)
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    # In units of the radius, where distances are those on the glass.
    scaled = centres / radii
    own, other = _neighbours(scaled)
    discs = np.empty(len(centres), object)
    for rows in batches(len(centres), _DISCS_PER_BATCH):
        pairs = slice(*np.searchsorted(own, [rows.start, rows.stop]))
        towards = scaled[other[pairs]] - scaled[own[pairs]]
        corners, disc = _cut(circle, len(scaled[rows]), own[pairs] - rows.start, towards)
        rings = shapely.linearrings(centres[rows][disc] + corners * radii, indices=disc)
        discs[rows] = shapely.polygons(rings)
    # A cut through a corner leaves that corner twice, with rounding errors.
    broken = ~shapely.is_valid(discs)
    discs[broken] = shapely.convex_hull(discs[broken])
    return discs


def _neighbours(points: Points) -> tuple[Rows, Rows]:
    """The pairs whose unit discs may meet along a midline, both ways round, by first row."""
    if len(points) < 2:
        return np.empty(0, int), np.empty(0, int)
    from scipy.spatial import Delaunay

    centred = points - np.median(points, axis=0)
    # With a frame beyond reach, dots in one line can be triangulated too.
    frame = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (2 * np.abs(centred).max() + 4)
    framed = np.concatenate([centred, frame])
    starts, other = Delaunay(framed).vertex_neighbor_vertices
    own = np.arange(len(framed)).repeat(np.diff(starts))
    near = np.hypot(*(framed[own] - framed[other]).T) < 2
    return own[near], other[near]


def _cut(circle: Points, count: int, own: Rows, towards: Points) -> tuple[Points, Rows]:
    """The corners of `count` discs about the origin, and the disc of each.

    Disc `own` has a neighbour at `towards`. Each round cuts every disc that has one left.
    """
    corners, disc = np.tile(circle, (count, 1)), np.arange(count).repeat(len(circle))
    first, cuts = np.searchsorted(own, np.arange(count)), np.bincount(own, minlength=count)
    finished = []
    for turn in range(cuts.max() + 1):
        is_done = cuts[disc] == turn
        finished.append((corners[is_done], disc[is_done]))
        corners, disc = corners[~is_done], disc[~is_done]
        if len(disc):
            corners, disc = _nearer_halves(corners, disc, towards[first[disc] + turn])
    corners, disc = (np.concatenate(each) for each in zip(*finished, strict=True))
    order = np.argsort(disc, kind="stable")
    return corners[order], disc[order]


def _nearer_halves(corners: Points, disc: Rows, neighbour: Points) -> tuple[Points, Array]:
    """Sutherland and Hodgman's clipping, to what is nearer to the origin than to the neighbour."""
    beyond = np.einsum("ij,ij->i", corners - neighbour / 2, neighbour)
    starts = np.flatnonzero(np.diff(disc, prepend=-1))
    following = np.arange(1, len(disc) + 1)
    following[np.append(starts[1:], len(disc)) - 1] = starts
    is_kept = beyond <= 0
    crosses = is_kept != is_kept[following]
    row, is_crossing = expand_ranges(1 - is_kept, 1 + crosses)
    result, start = corners[row], row[is_crossing == 1]
    share = beyond[start] / (beyond[start] - beyond[following[start]])
    result[is_crossing == 1] += share[:, None] * (corners[following[start]] - corners[start])
    return result, disc[row]
