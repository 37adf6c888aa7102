"""Matching a dot to the object that holds it, or to a dot nearby."""

from dataclasses import dataclass

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.geometry import Geometries, overlap_ratios
from histobridge.masks.labels import Labels
from histobridge.roles import IGNORE_CLASS
from histobridge.support.arrays import Array, Rows


@dataclass(frozen=True)
class DotRule:
    """How one slide's dots are scored."""

    classes: frozenset[str] = frozenset()
    """Those whose objects are dots on either side, so that their areas say nothing."""
    reach: tuple[float, float] | None = None
    """How many pixels apart two dots may be, across and down."""


NO_DOTS = DotRule()


@dataclass(frozen=True)
class DotPairs:
    """The objects of both sides, dots among them, and the pairs that could match."""

    true: Annotations
    found: Annotations
    rows: Rows
    columns: Rows
    is_scored: Array
    """For each pair. One that is not still excuses its objects from being missed or extra."""
    true_counts: Array
    """Which objects are errors if they stay unmatched."""
    found_counts: Array

    @classmethod
    def of(
        cls,
        predicted: Labels,
        truth: Labels,
        region: shapely.Geometry | None,
        ignored: Geometries,
        iou: float,
        reach: tuple[float, float] | None,
    ) -> "DotPairs":
        """Two outlines pair at `iou`, and two dots within `reach`.

        Nothing is clipped: an object is scored, whole, if its dot is, or else its centre.
        """
        true, found = (
            Annotations.concatenate(
                [each.objects, Annotations.of(each.ignored_dots, classes=IGNORE_CLASS)]
            )
            for each in (truth, predicted)
        )
        true_dots, found_dots = np.flatnonzero(~true.has_area), np.flatnonzero(~found.has_area)
        holders, held = _holding(found, true_dots, true)
        pairs = [_overlapping(true, found, iou), (held, holders), _holding(true, found_dots, found)]
        if reach:
            first, second = _within(true.geometries[true_dots], found.geometries[found_dots], reach)
            pairs.append((true_dots[first], found_dots[second]))
        rows, columns = np.concatenate(pairs, axis=1)
        true_in, found_in = (_are_scored(each, region, ignored) for each in (true, found))
        by_found = true.has_area[rows] & ~found.has_area[columns]
        is_scored = np.where(by_found, found_in[columns], true_in[rows])
        is_scored &= (rows < len(truth.objects)) & (columns < len(predicted.objects))
        true_in[rows[~is_scored]] = found_in[columns[~is_scored]] = False
        return cls(true, found, rows, columns, is_scored, true_in, found_in)

    def matched(self, *, by_class: bool) -> tuple[Rows, Rows, Rows, Rows]:
        """The true and found rows that match one to one, then those that are missed, and extra.

        As many as possible match within their class, and then of the rest across classes.
        """
        partner, is_taken = np.full(len(self.true), -1), np.zeros(len(self.found), bool)
        same = self.true.classes[self.rows] == self.found.classes[self.columns]
        for allowed in (same & by_class, True):
            is_open = allowed & self.is_scored & (partner[self.rows] < 0) & ~is_taken[self.columns]
            if is_open.any():
                rows, columns = _most_pairs(self.rows[is_open], self.columns[is_open])
                partner[rows], is_taken[columns] = columns, True
        rows = np.flatnonzero(partner >= 0)
        missed, extra = self.true_counts & (partner < 0), self.found_counts & ~is_taken
        return rows, partner[rows], np.flatnonzero(missed), np.flatnonzero(extra)


def _most_pairs(rows: Rows, columns: Rows) -> tuple[Rows, Rows]:
    """As many of these pairs as can be taken one to one, as a flow from rows to columns.

    Near dots link up over a whole slide. The table of `geometry.match` would then be dense, and
    SciPy's own bipartite matching can take many minutes.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_flow

    nodes = columns + rows.max() + 1
    source, sink = int(nodes.max()) + 1, int(nodes.max()) + 2
    first, last = np.unique(rows), np.unique(nodes)
    starts = np.concatenate([np.full(len(first), source), rows, last])
    ends = np.concatenate([first, nodes, np.full(len(last), sink)])
    graph = csr_array((np.ones(len(starts), np.int32), (starts, ends)), shape=(sink + 1, sink + 1))
    is_taken = maximum_flow(graph, source, sink).flow[rows, nodes] > 0
    return rows[is_taken], columns[is_taken]


def _overlapping(true: Annotations, found: Annotations, iou: float) -> tuple[Rows, Rows]:
    first, second = np.flatnonzero(true.has_area), np.flatnonzero(found.has_area)
    rows, columns, ratios = overlap_ratios(true.geometries[first], found.geometries[second])
    enough = ratios >= iou - 1e-9
    return first[rows[enough]], second[columns[enough]]


def _holding(outlined: Annotations, dots: Rows, dotted: Annotations) -> tuple[Rows, Rows]:
    """The rows of each outline and dot in it. A dot on the outline is in it."""
    areas = np.flatnonzero(outlined.has_area)
    tree = shapely.STRtree(dotted.geometries[dots])
    area, dot = tree.query(outlined.geometries[areas], predicate="intersects")
    return areas[area], dots[dot]


def _within(first: Geometries, second: Geometries, reach: tuple[float, float]) -> tuple[Rows, Rows]:
    one, other = (shapely.points(shapely.get_coordinates(e) / reach) for e in (first, second))
    rows, columns = shapely.STRtree(other).query(one, "dwithin", 1 + 1e-9)
    return rows, columns


def _are_scored(
    objects: Annotations, region: shapely.Geometry | None, ignored: Geometries
) -> Array:
    centres = shapely.centroid(objects.geometries)
    is_scored = objects.classes != IGNORE_CLASS
    is_scored[shapely.STRtree(centres).query(ignored, predicate="intersects")[1]] = False
    if region is not None:
        shapely.prepare(region)
        is_scored &= shapely.intersects(region, centres)
    return is_scored
