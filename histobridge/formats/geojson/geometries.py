"""GeoJSON's geometries as shapely's."""

import re
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np
import shapely
from msgspec.json import Decoder

from histobridge.errors import Malformed
from histobridge.formats.geojson.schema import Geometry
from histobridge.geometry import Points, checked, drawn, of_one_kind, outlines

_Position = Annotated[list[float], msgspec.Meta(min_length=2)]
_Line = list[_Position]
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
_OUTLINES_PER_BATCH = 200  # few enough to stay in the processor's cache
_decode_outline = Decoder(tuple[list[tuple[float, float]]]).decode


class GeometryColumn:
    """Collects geometries. Plain outlines are made in batches, which is several times faster."""

    def __init__(self) -> None:
        self._made: dict[int, shapely.Geometry | None] = {}
        self._rings: dict[int, list[tuple[float, float]]] = {}

    def add(self, row: int, geometry: Geometry) -> None:
        if geometry.type == "Polygon":
            try:
                (self._rings[row],) = _decode_outline(geometry.coordinates)
            except msgspec.ValidationError:
                pass  # it has holes, a third coordinate or an error
            else:
                return self._make_outlines() if len(self._rings) >= _OUTLINES_PER_BATCH else None
        self._made[row] = _geometry(geometry)
        return None

    def column(self, row_count: int) -> list[shapely.Geometry | None]:
        self._make_outlines()
        return list(map(self._made.get, range(row_count)))

    def _make_outlines(self) -> None:
        counts = list(map(len, self._rings.values()))
        numbers = chain.from_iterable(chain.from_iterable(self._rings.values()))
        points = np.fromiter(numbers, float, 2 * sum(counts)).reshape(-1, 2)
        self._made.update(zip(self._rings, outlines(points, counts), strict=True))
        self._rings.clear()


def inscribed_ellipse(box: shapely.Geometry | None) -> shapely.Geometry | None:
    """The ellipse in a box of four corners, which may be turned. Anything else stays."""
    if not isinstance(box, shapely.Polygon) or shapely.get_num_coordinates(box) != 5:
        return box
    corners = shapely.get_coordinates(box)
    unit = drawn("ellipse", np.array([(0.0, 0.0), (1.0, 1.0)]))
    return shapely.transform(unit, lambda xy: corners[0] + xy @ (corners[[1, 3]] - corners[0]))


def _geometry(geometry: Geometry) -> shapely.Geometry | None:
    if geometry.type not in GEOMETRY_TYPES:
        raise Malformed(f"{geometry.type!r} is not a type of geometry")
    if geometry.type == "MultiPolygon" and _THREE_LEVELS.match(geometry.coordinates):
        geometry.type = "Polygon"  # published data sets have polygons under the wrong type
    decoder = _DECODERS.get(geometry.type)
    coordinates: Any = decoder.decode(geometry.coordinates) if decoder else geometry.geometries
    if not coordinates:
        return None
    match geometry.type:
        case "Point":
            return drawn("points", _points([msgspec.convert(coordinates, _Position)]))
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
            parts = list(map(_geometry, coordinates))
    types = {part.geom_type for part in parts if part is not None}
    if types == {"Polygon"}:
        return shapely.multipolygons(parts)
    if types == {"LineString"}:
        return shapely.multilinestrings(parts)
    return of_one_kind(shapely.geometrycollections(parts)) if types else None


def _polygon(rings: list[_Line]) -> shapely.Geometry | None:
    shell = drawn("polygon", _points(rings[0]))
    holes = [checked(_points(ring)) for ring in rings[1:] if len(ring) > 2]
    if holes and isinstance(shell, shapely.Polygon):
        return shapely.Polygon(shell.exterior, holes)
    return shell


def _points(positions: _Line) -> Points:
    """Without any third coordinate."""
    return np.array([[each[0] for each in positions], [each[1] for each in positions]]).T
