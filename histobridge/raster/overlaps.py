"""The areas that two sets of polygons share."""

import numpy as np
import shapely

from histobridge.formats.geometry import in_batches
from histobridge.raster.grid import Geometries, Pixels

_MOST_VERTICES = 400
_MOST_HALVINGS = 24


def shared_areas(first: Geometries, second: Geometries) -> tuple[Pixels, Pixels, Pixels]:
    """The rows of each pair that overlaps, and the area of the overlap."""
    (left, left_rows), (right, right_rows) = _in_pieces(first), _in_pieces(second)
    a, b = shapely.STRtree(right).query(left, predicate="intersects")
    areas = in_batches(lambda i, j: shapely.area(shapely.intersection(left[i], right[j])), a, b)
    pairs, owner = np.unique(left_rows[a] * len(second) + right_rows[b], return_inverse=True)
    totals = np.bincount(owner, areas, len(pairs))
    rows, columns = np.divmod(pairs[totals > 0], max(len(second), 1))
    return rows, columns, totals[totals > 0]


def overlap_ratios(first: Geometries, second: Geometries) -> tuple[Pixels, Pixels, Pixels]:
    """The rows of each pair that overlaps, and its intersection over union."""
    rows, columns, shared = shared_areas(first, second)
    union = shapely.area(first)[rows] + shapely.area(second)[columns] - shared
    return rows, columns, shared / union


def _in_pieces(geometries: Geometries) -> tuple[Geometries, Pixels]:
    """Halve large polygons, or each of their many small neighbours would cost their full size."""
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
