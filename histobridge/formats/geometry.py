"""From the vertices that viewers store to valid geometries, and back."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import orjson
import shapely
from numpy.typing import NDArray
from shapely import GeometryType

from histobridge.annotations import Annotations
from histobridge.formats.text import sentences
from histobridge.threads import map_ahead

Geometries = NDArray[np.object_]
Points = NDArray[np.float64]

MAX_COORDINATE = 1e9
_SLIVER_WIDTH = 0.02

# With 128 sides an ellipse keeps its exact bounds and all but 0.04% of its area.
_ANGLES = np.linspace(0, 2 * np.pi, 128, endpoint=False)
_UNIT_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).round(12)


def checked(points: Points) -> Points:
    if len(points) and not -MAX_COORDINATE < points.min() <= points.max() < MAX_COORDINATE:
        raise ValueError(f"a coordinate is not a number below {MAX_COORDINATE:,.0f}")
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
    """What a tool other than the pen makes of its vertices, or None when there are none."""
    if not len(checked(points)):
        return None
    if len(points) == 1:
        return shapely.Point(points[0])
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


def in_batches(function: Callable[..., NDArray[Any]], *columns: NDArray[Any]) -> NDArray[Any]:
    """`function(*columns)` with small temporaries, on several cores since GEOS frees the lock."""
    pieces = batches(len(columns[0]))
    if len(pieces) < 3:
        return function(*columns)
    results = map_ahead(lambda rows: function(*(column[rows] for column in columns)), pieces)
    return np.concatenate(list(results))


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


def batches(count: int, size: int = 2000) -> list[slice]:
    """Slices that keep temporary copies of the coordinates small."""
    return [slice(start, start + size) for start in range(0, count, size)]
