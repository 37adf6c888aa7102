"""Building many GeoJSON geometries at once."""

import re
from itertools import chain
from typing import Any

import numpy as np
import shapely
from msgspec.json import Decoder

from histobridge.formats.geojson.schema import Geometry
from histobridge.geometry import Geometries, Points, drawn, of_one_kind, outlines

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
_NUMBERS_AND_SPACES = b"0123456789.+-eE \t\r\n"
_BYTES_PER_BATCH = 1 << 20
_THREE_LEVELS = re.compile(rb"(\[\s*){3}[-\d]")


class GeometryColumn:
    """Nearly every object is one ring. Those are parsed together, as one flat list of numbers."""

    def __init__(self) -> None:
        self._others: dict[int, shapely.Geometry | None] = {}
        self._rows: list[int] = []
        self._counts: list[int] = []
        self._texts: list[bytes] = []
        self._built: list[Geometries] = []
        self._waiting_bytes = 0

    def add(self, row: int, geometry: Geometry) -> None:
        if geometry.type == "Polygon":
            text = bytes(geometry.coordinates)
            skeleton = text.translate(None, _NUMBERS_AND_SPACES)
            count = (len(skeleton) - 3) // 4
            if count > 0 and skeleton == b"[[%b[,]]]" % (b"[,]," * (count - 1)):
                self._rows.append(row)
                self._counts.append(count)
                self._texts.append(text)
                self._waiting_bytes += len(text)
                if self._waiting_bytes > _BYTES_PER_BATCH:
                    self._build_waiting()
                return
        self._others[row] = _build(geometry, _coordinates(geometry))

    def column(self, row_count: int) -> Geometries:
        self._build_waiting()
        result = np.full(row_count, None, object)
        result[self._rows] = np.concatenate(self._built)
        for row, geometry in self._others.items():
            result[row] = geometry
        return result

    def _build_waiting(self) -> None:
        numbers = _DECODERS["Point"].decode(b"[%b]" % b",".join(self._texts).translate(None, b"[]"))
        points = np.fromiter(numbers, float, len(numbers)).reshape(-1, 2)
        self._built.append(outlines(points, self._counts))
        self._counts, self._texts, self._waiting_bytes = [], [], 0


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
