"""Polygons to pixels. A pixel belongs to a polygon when its centre is inside."""

import threading
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike
from rasterio import Affine, features

from histobridge.raster.grid import Geometries, Grid, Pixels, Window, uniform

# A centre exactly on an outline is moved by this many pixels, right and down. Neighbours then
# never share a pixel, and no result depends on the window. The ratio avoids diagonal ties.
_NUDGE = (1e-6, 0.6180339887e-6)
_MANY_VERTICES = 500

# rasterio changes the process's warning filters, and GEOS builds a prepared index on first use.
GDAL_LOCK = threading.RLock()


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
        all_touched: bool = False,
    ) -> None:
        parts, owners = shapely.get_parts(geometries, return_index=True)
        is_polygon = (shapely.get_type_id(parts) == 3) & ~shapely.is_empty(parts)
        self.grid = grid
        self._polygons = parts[is_polygon]
        self._values = np.broadcast_to(values, len(geometries))[owners[is_polygon]].astype(dtype)
        self._is_large = shapely.get_num_coordinates(self._polygons) > _MANY_VERTICES
        self._tree = shapely.STRtree(self._polygons)
        self._bounds = shapely.bounds(self._polygons)
        self._fill, self._all_touched = np.dtype(dtype).type(fill), all_touched

    def read(self, window: Window) -> Pixels:
        box = self.grid.box(window)
        with GDAL_LOCK:
            rows, fill = self._visible(box)
            if not len(rows):
                return uniform(window, fill)
            polygons = self._polygons[rows]
            large = self._is_large[rows]
            polygons[large] = _clipped(polygons[large], self.grid.box(window.grown(2)))
            across, down = self.grid.scale
            x, y = (window.x + _NUDGE[0]) * across, (window.y + _NUDGE[1]) * down
            pixels = np.full(window.shape, fill)
            if shapes := _as_shapes(polygons, self._values[rows]):
                transform = Affine(across, 0, x, 0, down, y)
                features.rasterize(
                    shapes, out=pixels, transform=transform, all_touched=self._all_touched
                )
        return pixels

    def _visible(self, box: shapely.Polygon) -> tuple[Pixels, Any]:
        """The polygons to paint, and the value of the topmost one that covers the whole box."""
        rows = np.sort(self._tree.query(box))
        bounds = self._bounds[rows]
        spans = (bounds[:, 2:] - bounds[:, :2]).max(axis=1) >= box.length / 4
        big = self._polygons[rows[spans]]
        shapely.prepare(big)
        covering = rows[spans][shapely.covers(big, box)]
        rows = np.setdiff1d(rows, rows[spans][~shapely.intersects(big, box)], assume_unique=True)
        if len(covering):
            return rows[rows > covering[-1]], self._values[covering[-1]]
        return rows, self._fill


def _clipped(polygons: Geometries, box: shapely.Polygon) -> Geometries:
    try:
        return shapely.clip_by_rect(polygons, *box.bounds)
    except shapely.errors.GEOSException:  # the quick clip fails on slivers; it only saves time
        return polygons


def _as_shapes(geometries: Geometries, values: Pixels) -> list[tuple[dict[str, Any], int]]:
    """GeoJSON-like pairs for rasterio, far faster than each geometry's own interface."""
    polygons, owners = shapely.get_parts(geometries, return_index=True)
    rings, polygon_of_ring = shapely.get_rings(polygons, return_index=True)
    points = shapely.get_coordinates(rings).tolist()
    ends = np.cumsum(shapely.get_num_coordinates(rings)).tolist()
    coordinates: list[list[Any]] = [[] for _ in polygons]
    for polygon, start, end in zip(polygon_of_ring.tolist(), [0, *ends], ends, strict=False):
        coordinates[polygon].append(points[start:end])
    return [
        ({"type": "Polygon", "coordinates": rings}, value)
        for rings, value in zip(coordinates, values[owners].tolist(), strict=True)
        if rings
    ]
