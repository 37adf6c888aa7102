"""Holes as ImageScope keeps them: negative regions that cut everything in their own layer."""

from collections import defaultdict
from itertools import count

import numpy as np
import shapely
from numpy.typing import NDArray

from histobridge.geometry import Geometries


def subtract(positives: Geometries, negatives: Geometries) -> tuple[Geometries, int]:
    """The positives with their holes, and how many negatives cut nothing.

    A positive that lies wholly inside a negative is an island, which that negative leaves alone.
    """
    cut, cutter = shapely.STRtree(negatives).query(positives, predicate="intersects")
    island = shapely.area(positives)[cut] <= shapely.area(negatives)[cutter]
    island[island] = shapely.covers(negatives[cutter[island]], positives[cut[island]])
    cut, cutter = cut[~island], cutter[~island]
    result = positives.copy()
    rows, starts = np.unique(cut, return_index=True)
    for row, group in zip(rows, np.split(cutter, starts[1:]), strict=False):
        result[row] = _with_holes(positives[row], negatives[np.sort(group)])
    return result, len(negatives) - len(np.unique(cutter))


def _with_holes(positive: shapely.Geometry, holes: Geometries) -> shapely.Geometry:
    # Holes that lie apart and inside need no overlay, which is slow and reorders vertices.
    pieces = np.append(np.array([positive]), holes)
    rings = shapely.get_rings(pieces)
    if (shapely.get_type_id(pieces) == shapely.GeometryType.POLYGON).all() and (
        len(rings) == len(pieces)
    ):
        simple = shapely.polygons(rings[0], rings[1:])
        if simple.is_valid:
            return simple
    return shapely.difference(positive, shapely.union_all(holes))


def separate(parts: Geometries) -> NDArray[np.intp]:
    """A sheet number for each part, such that no hole meets another part on the same sheet."""
    sheets = np.zeros(len(parts), np.intp)
    holed = np.flatnonzero(shapely.get_num_interior_rings(parts))
    if not len(holed):
        return sheets
    rings, owners = shapely.get_rings(parts[holed], return_index=True)
    is_hole = np.diff(owners, prepend=-1) == 0
    met, hole = shapely.STRtree(shapely.polygons(rings[is_hole])).query(parts, "intersects")
    rivals = defaultdict(set)
    for part, owner in zip(met.tolist(), holed[owners[is_hole]][hole].tolist(), strict=True):
        if part != owner:
            rivals[part].add(owner)
            rivals[owner].add(part)
    sheets[list(rivals)] = -1
    widths = np.ptp(shapely.bounds(parts)[:, ::2], axis=1)
    for part in sorted(rivals, key=lambda part: (-widths[part], part)):
        used = set(sheets[list(rivals[part])].tolist())
        sheets[part] = next(sheet for sheet in count() if sheet not in used)
    return sheets
