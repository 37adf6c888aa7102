"""Polygons to pixels. A pixel belongs to a polygon when its centre is inside.

Outlines are crossed with the rows of pixel centres, in arrays. The cost follows the length of the
outlines near a window, and neither its area nor the size of the polygons.
"""

from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike

from histobridge.geometry import Geometries, polygon_parts
from histobridge.raster.grid import Grid, Window, uniform
from histobridge.support.arrays import Array, expand_ranges

# A centre exactly on an outline is moved by this many pixels, right and down. Neighbours then
# never share a pixel, and no result depends on the window. The ratio avoids diagonal ties.
_CENTRE = np.add(0.5, (1e-6, 0.6180339887e-6))
_EDGES_PER_STROKE = 512


class PolygonRaster:
    """Polygons, in full-resolution pixels, painted in order: the last one wins."""

    def __init__(
        self,
        geometries: Geometries,
        values: ArrayLike,
        grid: Grid,
        *,
        fill: int = 0,
        dtype: Any = np.uint8,
    ) -> None:
        polygons, owners = polygon_parts(geometries)
        self.grid, self._fill = grid, np.dtype(dtype).type(fill)
        self._values = np.broadcast_to(values, len(geometries))[owners].astype(dtype)
        self._strokes, self._polygon_of_stroke, reach = _strokes(polygons)
        self._tree = shapely.STRtree(reach)

    def read(self, window: Window) -> Array:
        near = self._tree.query(self.grid.box(window))
        if not (len(near) and window.area):
            return uniform(window, self._fill)
        polygon, starts, ends = self._spans(near, window)
        # Between two neighbouring ends of spans, the same polygon is on top all the way.
        breaks, at = np.unique(
            np.concatenate([starts, ends, [0, window.area]]), return_inverse=True
        )
        span, stretch = expand_ranges(at[: len(starts)], at[len(starts) : -2])
        values = np.full(len(breaks) - 1, self._fill)
        values[stretch] = self._values[polygon][span]
        if (values == values[0]).all():
            return uniform(window, values[0])
        return values.repeat(np.diff(breaks)).reshape(window.shape)

    def _spans(self, near: Array, window: Window) -> tuple[Array, Array, Array]:
        """In painting order: each span's polygon, and its start and end in the flat window."""
        points, stroke = shapely.get_coordinates(self._strokes[near], return_index=True)
        x, y = (points[:, axis] / self.grid.scale[axis] - _CENTRE[axis] for axis in (0, 1))
        rows = np.ceil(y).clip(window.y, window.bottom).astype(np.int64)
        edges = np.flatnonzero((rows[:-1] != rows[1:]) & (stroke[:-1] == stroke[1:]))
        # From the upper end always, so that two polygons round a shared edge alike.
        falls = rows[edges] < rows[edges + 1]
        upper, lower = edges + ~falls, edges + falls
        slope = (x[lower] - x[upper]) / (y[lower] - y[upper])
        edge, row = expand_ranges(rows[upper], rows[lower])
        start = upper[edge]
        column = np.ceil(x[start] + (row - y[start]) * slope[edge]).clip(window.x, window.right)
        place = (row - window.y) * window.width + (column.astype(np.int64) - window.x)
        keys = np.sort(self._polygon_of_stroke[near][stroke[start]] * (window.area + 1) + place)
        keys = keys.reshape(-1, 2)[keys[::2] < keys[1::2]]
        polygon, starts = np.divmod(keys[:, 0], window.area + 1)
        return polygon, starts, starts + (keys[:, 1] - keys[:, 0])


def numbered(polygons: Geometries, grid: Grid) -> PolygonRaster:
    """Each polygon as its row plus one. The smaller wins."""
    order = np.argsort(-shapely.area(polygons), kind="stable")
    return PolygonRaster(polygons[order], order + 1, grid, dtype=np.int32)


def touched_pixels(geometries: Geometries, grid: Grid) -> Array:
    """A mask of the whole grid, true at least wherever a polygon covers any part of a pixel."""
    touched = PolygonRaster(geometries, 1, grid).read(grid.window) > 0
    rings = shapely.segmentize(shapely.get_rings(polygon_parts(geometries)[0]), grid.downsample / 4)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    ends = np.stack([points[:-1], points[1:]])[:, ring[:-1] == ring[1:]] / grid.scale
    low, high = np.floor(ends.min(axis=0) + 1e-9), np.floor(ends.max(axis=0) - 1e-9)
    crosses = ((low <= high) & (high >= 0) & (low < (grid.width, grid.height))).all(axis=1)
    corners = np.stack([low, high])[:, crosses].clip(0, (grid.width - 1, grid.height - 1))
    x, y = corners.astype(int).transpose(2, 0, 1)
    touched[y[:, None], x[None]] = True
    return touched


def _strokes(polygons: Geometries) -> tuple[Geometries, Array, Geometries]:
    """Short runs of edges, the polygon of each, and geometries whose boxes say where each counts.

    A ring changes no pixel outside its box. A part of one changes none above or below itself.
    """
    is_plain = shapely.get_num_interior_rings(polygons) == 0
    is_plain &= shapely.get_num_coordinates(polygons) <= _EDGES_PER_STROKE
    rings, owners = shapely.get_rings(polygons[~is_plain], return_index=True)
    counts = shapely.get_num_coordinates(rings)
    ring, number = expand_ranges(counts * 0, -((1 - counts) // _EDGES_PER_STROKE))
    ends = np.cumsum(counts)
    firsts = (ends - counts)[ring] + number * _EDGES_PER_STROKE
    part, point = expand_ranges(firsts, np.minimum(firsts + _EDGES_PER_STROKE + 1, ends[ring]))
    parts = shapely.linestrings(shapely.get_coordinates(rings)[point], indices=part)
    boxes = shapely.bounds(parts)
    boxes[:, ::2] = shapely.bounds(rings)[ring, ::2]
    return (
        np.concatenate([polygons[is_plain], parts]),
        np.concatenate([np.flatnonzero(is_plain), np.flatnonzero(~is_plain)[owners[ring]]]),
        np.concatenate([polygons[is_plain], shapely.box(*boxes.T)]),
    )
