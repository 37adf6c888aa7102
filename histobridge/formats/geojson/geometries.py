"""Building many GeoJSON geometries at once."""

import re
from array import array
from itertools import chain
from typing import Any

import numpy as np
import shapely
from msgspec.json import Decoder

from histobridge.formats.geojson.schema import Geometry
from histobridge.formats.geometry import Geometries, Points, drawn, of_one_kind, outlines

_Line = list[list[float]]
_DECODERS: dict[str, Decoder[Any]] = {
    "Point": Decoder(list[float], strict=False),
    "MultiPoint": Decoder(_Line, strict=False),
    "LineString": Decoder(_Line, strict=False),
    "MultiLineString": Decoder(list[_Line], strict=False),
    "Polygon": Decoder(list[_Line], strict=False),
    "MultiPolygon": Decoder(list[list[_Line]], strict=False),
}
GEOMETRY_TYPES = (*_DECODERS, "GeometryCollection")
_THREE_LEVELS = re.compile(rb"(\[\s*){3}[-\d]")


class GeometryColumn:
    """Nearly every object is one ring, and those are built together at the end."""

    def __init__(self) -> None:
        self._others: dict[int, shapely.Geometry | None] = {}
        self._rows: list[int] = []
        self._counts: list[int] = []
        self._numbers = array("d")

    def add(self, row: int, geometry: Geometry) -> None:
        coordinates = _coordinates(geometry)
        if geometry.type == "Polygon" and len(coordinates) == 1:
            ring = coordinates[0]
            if set(map(len, ring)) == {2}:
                self._rows.append(row)
                self._counts.append(len(ring))
                self._numbers.fromlist(list(chain.from_iterable(ring)))
                return
        self._others[row] = _build(geometry, coordinates)

    def column(self, row_count: int) -> Geometries:
        result = np.full(row_count, None, object)
        result[self._rows] = outlines(np.reshape(self._numbers, (-1, 2)), self._counts)
        for row, geometry in self._others.items():
            result[row] = geometry
        return result


def _coordinates(geometry: Geometry) -> Any:
    if geometry.type not in GEOMETRY_TYPES:
        raise ValueError(f"{geometry.type!r} is not a type of geometry")
    if geometry.type == "GeometryCollection":
        return geometry.geometries
    if geometry.type == "MultiPolygon" and _THREE_LEVELS.match(geometry.coordinates):
        geometry.type = "Polygon"  # published data sets have polygons under the wrong type
    return _DECODERS[geometry.type].decode(geometry.coordinates)


def _build(geometry: Geometry, coordinates: Any) -> shapely.Geometry | None:
    if not coordinates:
        return None
    match geometry.type:
        case "Point":
            return drawn("points", _points([coordinates]))
        case "MultiPoint":
            return drawn("points", _points(coordinates))
        case "LineString":
            return drawn("line", _points(coordinates))
        case "Polygon":
            return _polygon(coordinates)
        case "MultiLineString":
            parts = [drawn("line", _points(line)) for line in coordinates]
        case "MultiPolygon":
            parts = [_polygon(rings) for rings in coordinates if rings]
        case _:
            parts = [_build(member, _coordinates(member)) for member in coordinates]
    types = {part.geom_type for part in parts if part is not None}
    if types == {"Polygon"}:
        return shapely.multipolygons(parts)
    if types == {"LineString"}:
        return shapely.multilinestrings(parts)
    return of_one_kind(shapely.geometrycollections(parts)) if types else None


def _polygon(rings: list[_Line]) -> shapely.Geometry | None:
    areas = outlines(_points(list(chain.from_iterable(rings))), [len(ring) for ring in rings])
    shell, *holes = shapely.get_exterior_ring(areas)
    holes = [hole for hole in holes if hole is not None]
    return areas[0] if shell is None or not holes else shapely.polygons(shell, holes)


def _points(positions: _Line) -> Points:
    return np.array([(x, y) for x, y, *_ in positions]).reshape(-1, 2)
