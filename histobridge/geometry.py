"""Arrays of shapely geometries: building, repairing and comparing them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import orjson
import shapely
from numpy.typing import NDArray
from shapely import GeometryType

from histobridge.annotations import Annotations
from histobridge.errors import Malformed
from histobridge.support.arrays import (
    Array,
    Rows,
    batches,
    in_batches,
    linked_groups,
)
from histobridge.support.text import sentences

Geometries = NDArray[np.object_]
Points = NDArray[np.float64]

MAX_COORDINATE = 1e9
_SLIVER_WIDTH = 0.02
# Viewers round coordinates, at worst to whole pixels. A difference thinner than this is no edit.
_ROUNDING = 0.8
_MOST_VERTICES = 400
_MOST_HALVINGS = 24

# With 128 sides an ellipse keeps its exact bounds and all but 0.04% of its area.
_ANGLES = np.linspace(0, 2 * np.pi, 128, endpoint=False)
_UNIT_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).round(12)


def checked(points: Points) -> Points:
    if len(points) and not -MAX_COORDINATE < points.min() <= points.max() < MAX_COORDINATE:
        raise Malformed(f"a coordinate is not a number below {MAX_COORDINATE:,.0f}")
    return points


def outlines(points: Points, counts: Sequence[int] | NDArray[np.intp]) -> Geometries:
    """A polygon, not yet repaired, for each run of `counts` points. Too few make a line."""
    counts = np.asarray(counts, np.intp)
    ends = np.cumsum(counts)
    closable = counts >= 3
    result = np.full(len(counts), None, object)
    checked(points)
    if closable.any():
        offsets = np.append(0, np.cumsum(counts[closable])), np.arange(closable.sum() + 1)
        corners = points if closable.all() else points[np.repeat(closable, counts)]
        result[closable] = shapely.from_ragged_array(GeometryType.POLYGON, corners, offsets)
    for row in np.flatnonzero(~closable):
        result[row] = drawn("line", points[ends[row] - counts[row] : ends[row]])
    return result


def drawn(tool: str, points: Points) -> shapely.Geometry | None:
    """What one stroke of a tool makes of its vertices, or None when there are none."""
    if not len(checked(points)):
        return None
    if len(points) == 1:
        return shapely.Point(points[0])
    if tool == "polygon" and len(points) > 2:
        return shapely.polygons(points)
    if tool == "points":
        return shapely.multipoints(points)
    low, high = points.min(axis=0), points.max(axis=0)
    if tool == "ellipse":
        return shapely.polygons((low + high) / 2 + _UNIT_CIRCLE * (high - low) / 2)
    if tool == "rectangle":
        return shapely.polygons([low, (high[0], low[1]), high, (low[0], high[1])])
    return shapely.linestrings(points)


def drawings(tools: Sequence[str], vertices: Sequence[Points]) -> Geometries:
    """Geometries from polygon, rectangle, ellipse, points, line, ruler and arrow tools."""
    result = np.full(len(tools), None, object)
    pen_rows = []
    for row, (tool, points) in enumerate(zip(tools, vertices, strict=True)):
        # ImageScope calls some freehand outlines rectangles, so only two corners make a box.
        if tool == "polygon" or (tool == "rectangle" and len(points) > 2):
            pen_rows.append(row)
        else:
            result[row] = drawn(tool, points)
    for rows in (pen_rows[batch] for batch in batches(len(pen_rows))):
        strokes = [vertices[row] for row in rows]
        result[rows] = outlines(np.concatenate(strokes), [len(s) for s in strokes])
    return result


def are_invalid(geometries: Geometries) -> NDArray[np.bool_]:
    return ~(in_batches(shapely.is_valid, geometries) | shapely.is_missing(geometries))


def made_valid(geometries: Geometries) -> Geometries:
    """Keep every lobe of a self-crossing outline, as QuPath fills it. No area leaves a line."""
    fixed = shapely.make_valid(geometries, method="structure", keep_collapsed=False)
    # Where a stroke runs back over itself, GEOS can leave lobes that share an edge.
    again = are_invalid(fixed)
    fixed[again] = shapely.make_valid(fixed[again], method="structure", keep_collapsed=False)
    flat = shapely.is_empty(fixed)
    fixed[flat] = shapely.make_valid(geometries[flat], method="structure", keep_collapsed=True)
    return fixed


def repaired(annotations: Annotations) -> Annotations:
    """Make every geometry valid, leave out objects that have none, and say so in the notes."""
    geometries, broken = _repaired_column(annotations.geometries)
    nuclei, broken_nuclei = _repaired_column(annotations.nuclei)
    result = replace(annotations, geometries=geometries, nuclei=nuclei)
    absent = shapely.is_missing(geometries)
    counts = {
        "Repaired {} whose outline crossed or touched itself.": (broken | broken_nuclei).sum(),
        "Skipped {} with no coordinates.": absent.sum(),
    }
    return (result[~absent] if absent.any() else result).with_notes(*sentences(counts))


def _repaired_column(geometries: Geometries) -> tuple[Geometries, NDArray[np.bool_]]:
    geometries = geometries.copy()
    broken = are_invalid(geometries)
    geometries[broken] = made_valid(geometries[broken])
    geometries[shapely.is_empty(geometries)] = None
    return geometries, broken


def only(geometries: Geometries, kept: NDArray[np.bool_]) -> Geometries:
    """A copy with None in the other rows."""
    return np.where(kept, geometries, np.array(None))


def single_parts(geometry: shapely.Geometry) -> Geometries:
    """The polygons, lines and points in a geometry, however it groups them."""
    parts = shapely.get_parts(geometry)
    while (shapely.get_type_id(parts) >= GeometryType.MULTIPOINT).any():
        parts = shapely.get_parts(parts)
    return parts


def polygon_parts(geometries: Geometries) -> tuple[Geometries, NDArray[np.intp]]:
    """The polygons in order, and the row that holds each. Single ones are not copied."""
    parts, owners = geometries, np.arange(len(geometries))
    while (grouped := shapely.get_type_id(parts) >= GeometryType.MULTIPOINT).any():
        members, group = shapely.get_parts(parts[grouped], return_index=True)
        parts = np.concatenate([parts[~grouped], members])
        owners = np.concatenate([owners[~grouped], owners[grouped][group]])
    rows = np.flatnonzero(
        (shapely.get_type_id(parts) == GeometryType.POLYGON) & ~shapely.is_empty(parts)
    )
    rows = rows[np.argsort(owners[rows], kind="stable")]
    return parts[rows], owners[rows]


def areas_only(geometries: Geometries) -> Geometries:
    """Without the lines, points and rounding slivers that an overlay leaves. Some may be empty."""
    parts, owners = polygon_parts(geometries)
    real = shapely.area(parts) > _SLIVER_WIDTH * shapely.length(parts) / 2
    parts, owners = parts[real], owners[real]
    result = np.full(len(geometries), shapely.Polygon(), object)
    several = np.bincount(owners, minlength=1)[owners] > 1
    result[owners[~several]] = parts[~several]
    shapely.multipolygons(parts[several], indices=owners[several], out=result)
    return result


def of_one_kind(collection: shapely.Geometry) -> shapely.Geometry:
    """The areas of a mixed collection, else its lines, else its points. QuPath takes no mix."""
    parts = made_valid(single_parts(collection))
    dimensions = shapely.get_dimensions(parts)
    return shapely.union_all(parts[dimensions == dimensions.max(initial=0)])


def even_odd(rings: Sequence[Points]) -> shapely.Geometry:
    """The area of rings that do not say which of them are holes."""
    areas = made_valid(drawings(["polygon"] * len(rings), rings))
    solid = areas[shapely.area(areas) > 0]
    return reduce(shapely.symmetric_difference, solid) if len(solid) else shapely.union_all(areas)


def vertex_lists(geometries: Geometries) -> list[list[Any]]:
    """Each geometry's [x, y] pairs as plain lists, ready to be encoded."""
    points = (shapely.get_coordinates(geometries) + 0.0).tolist()  # adding zero turns -0 into 0
    ends = np.cumsum(shapely.get_num_coordinates(geometries)).tolist()
    return [points[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def vertex_texts(geometries: Geometries) -> list[bytes]:
    """Each geometry's [x, y] pairs as JSON."""
    points = shapely.get_coordinates(geometries) + 0.0  # adding zero turns -0 into 0
    if np.array_equal(whole := points.astype(np.int64), points):
        points = whole
    ends = np.cumsum(shapely.get_num_coordinates(geometries)).tolist()
    return [
        orjson.dumps(points[start:end], option=orjson.OPT_SERIALIZE_NUMPY)
        for start, end in zip([0, *ends], ends, strict=False)
    ]


def touching_groups(geometries: Geometries) -> list[Rows]:
    return linked_groups(len(geometries), *near_pairs(geometries))


def near_pairs(geometries: NDArray[Any], distance: float = 0) -> tuple[Rows, Rows]:
    """Each pair of geometries that touch, or come within `distance`, once."""
    reach = shapely.bounds(geometries) + np.array([-1, -1, 1, 1]) * distance
    tree, step = shapely.STRtree(geometries), 20_000  # a million boxes at once take 500 MB
    pairs = [
        tree.query(shapely.box(*reach[at : at + step].T)) + np.array([[at], [0]])
        for at in range(0, len(geometries) + 1, step)
    ]
    first, second = np.concatenate(pairs, axis=1)
    # The one with more vertices goes first and is prepared, which makes huge polygons fast.
    size = shapely.get_num_coordinates(geometries)
    once = (size[first] > size[second]) | ((size[first] == size[second]) & (first < second))
    first, second = first[once], second[once]
    indexed = geometries[np.unique(first[size[first] > 200])]
    shapely.prepare(indexed)
    if distance:
        near = shapely.dwithin(geometries[first], geometries[second], distance)
    else:
        near = shapely.intersects(geometries[first], geometries[second])
    shapely.destroy_prepared(indexed)
    return first[near], second[near]


def shared_areas(first: Geometries, second: Geometries) -> tuple[Array, Array, Array]:
    """The rows of each pair that overlaps, and the area of the overlap."""
    (left, left_rows), (right, right_rows) = _in_pieces(first), _in_pieces(second)
    a, b = shapely.STRtree(right).query(left, predicate="intersects")
    areas = in_batches(lambda i, j: shapely.area(shapely.intersection(left[i], right[j])), a, b)
    pairs, owner = np.unique(left_rows[a] * len(second) + right_rows[b], return_inverse=True)
    totals = np.bincount(owner, areas, len(pairs))
    rows, columns = np.divmod(pairs[totals > 0], max(len(second), 1))
    return rows, columns, totals[totals > 0]


def overlap_ratios(first: Geometries, second: Geometries) -> tuple[Array, Array, Array]:
    """The rows of each pair that overlaps, and its intersection over union."""
    rows, columns, shared = shared_areas(first, second)
    union = shapely.area(first)[rows] + shapely.area(second)[columns] - shared
    return rows, columns, shared / union


def _in_pieces(geometries: Geometries) -> tuple[Geometries, Array]:
    """Pieces of few vertices, and the row of each. An overlay costs as much as both polygons."""
    rows = np.arange(len(geometries))
    for _ in range(_MOST_HALVINGS):
        large = shapely.get_num_coordinates(geometries) > _MOST_VERTICES
        if not large.any():
            break
        bounds = shapely.bounds(geometries[large])
        low, high, each = bounds.copy(), bounds.copy(), np.arange(len(bounds))
        axis = (bounds[:, 2:] - bounds[:, :2]).argmax(axis=1)
        low[each, axis + 2] = high[each, axis] = (bounds[each, axis] + bounds[each, axis + 2]) / 2
        boxes = shapely.box(*np.concatenate([low, high]).T)
        halves = shapely.intersection(np.tile(geometries[large], 2), boxes)
        parts, half = shapely.get_parts(halves, return_index=True)
        has_area = shapely.area(parts) > 0
        geometries = np.concatenate([geometries[~large], parts[has_area]])
        rows = np.concatenate([rows[~large], np.tile(rows[large], 2)[half[has_area]]])
    return geometries, rows


def points_in(
    geometries: Geometries, weights: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Random points, and the row of the geometry that holds each."""
    rows = rng.choice(len(geometries), count, p=weights / weights.sum())
    bounds = shapely.bounds(geometries)
    used = np.unique(rows)
    shapely.prepare(geometries[used])
    points, missed = np.empty((count, 2)), np.arange(count)
    for _ in range(30):
        points[missed] = rng.uniform(bounds[rows[missed], :2], bounds[rows[missed], 2:])
        missed = missed[~shapely.contains_xy(geometries[rows[missed]], points[missed])]
    points[missed] = shapely.get_coordinates(shapely.point_on_surface(geometries[rows[missed]]))
    shapely.destroy_prepared(geometries[used])
    return points, rows


def twins(geometries: Geometries, others: Geometries) -> tuple[Rows, Rows]:
    """The rows of each pair that is one outline, apart from a viewer's rounding."""
    boxes = shapely.bounds(geometries), shapely.bounds(others)
    own, theirs = (shapely.points(each[:, :2]) for each in boxes)
    first, second = shapely.STRtree(theirs).query(own, "dwithin", 1.5)
    close = (np.abs(boxes[0][first] - boxes[1][second]) <= 1).all(axis=1)
    close[close] = unchanged(geometries[first[close]], others[second[close]])
    return first[close], second[close]


def unchanged(before: Geometries, after: Geometries) -> Array:
    """For each pair, whether it differs by no more than a viewer's rounding."""
    same = shapely.equals_exact(before, after, 0.1, normalize=True)
    difference = shapely.symmetric_difference(before[~same], after[~same])
    same[~same] = shapely.is_empty(shapely.buffer(difference, -_ROUNDING / 2))
    return same


def match(first: Array, second: Array, score: Array, allowed: Array) -> Array:
    """Choose among the allowed pairs, one to one: as many as possible, with the highest score."""
    pairs = np.flatnonzero(allowed)
    a, b = first[pairs], second[pairs]
    contested = (np.bincount(a)[a] > 1) | (np.bincount(b)[b] > 1)
    chosen, pairs = [pairs[~contested]], pairs[contested]
    if len(pairs):
        from scipy.optimize import linear_sum_assignment

        # Pairs compete when they share an object: link each to the first pair of its two objects.
        leaders = []
        for side in (first[pairs], second[pairs]):
            _, leader, owner = np.unique(side, return_index=True, return_inverse=True)
            leaders.append(leader[owner])
        own = np.tile(np.arange(len(pairs)), 2)
        for group in linked_groups(len(pairs), own, np.concatenate(leaders)):
            rivals = pairs[group]
            rows, columns = (
                np.unique(side[rivals], return_inverse=True)[1] for side in (first, second)
            )
            table = np.full((rows.max() + 1, columns.max() + 1), -1)
            table[rows, columns] = rivals
            picked = table[
                linear_sum_assignment(np.where(table < 0, 0, score[table] + 2), maximize=True)
            ]
            chosen.append(picked[picked >= 0])
    return np.concatenate(chosen)


def subtracted(geometries: Geometries, cutters: Geometries) -> Geometries:
    """What is left of each area outside all the cutters. Some may be empty."""
    pairs = shapely.STRtree(cutters).query(geometries, predicate="intersects")
    return without_cutters(geometries, cutters, *pairs)


def without_cutters(
    geometries: Geometries, cutters: Geometries, rows: Rows, near: Rows
) -> Geometries:
    """Like `subtracted`, for only these pairs of a row and a cutter, in the order of the rows."""
    result = geometries.copy()
    cut, starts = np.unique(rows, return_index=True)
    for row, group in zip(cut, np.split(near, starts[1:]), strict=False):
        result[row] = geometries[row].difference(shapely.union_all(cutters[group]))
    result[cut] = areas_only(result[cut])
    return result


def clipped(geometries: Geometries, region: shapely.Geometry) -> Geometries:
    """The part of each area that lies in the region. Some may be empty."""
    result = geometries.copy()
    shapely.prepare(region)
    crossing = ~shapely.covers(region, geometries)
    result[crossing] = areas_only(shapely.intersection(geometries[crossing], region))
    return result


def cut_holes(positives: Geometries, negatives: Geometries) -> tuple[Geometries, int]:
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
