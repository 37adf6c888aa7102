"""Reading every dialect of QuPath's GeoJSON."""

import math
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import msgspec
import numpy as np
import shapely
from msgspec.json import Decoder

from histobridge.annotations import UNCLASSIFIED, Annotations, Color
from histobridge.classes import packed, unpacked
from histobridge.errors import InputError, Malformed
from histobridge.formats.compression import start_of
from histobridge.formats.frames import Offset, bounds_origin, shifted
from histobridge.formats.geojson.schema import (
    Classification,
    Collection,
    Feature,
    FileExtras,
    Geometry,
    ObjectExtras,
    Properties,
)
from histobridge.formats.marks import MARK, MISSING_CORE_KEY, from_stored_metadata
from histobridge.formats.measurements import MeasurementColumns
from histobridge.formats.parsing import html_color
from histobridge.geometry import Points, checked, drawn, of_one_kind, repaired
from histobridge.slides.info import SlideInfo, plausible_mpp
from histobridge.support.text import read_utf8, sentences, within_size_limit

_KINDS = {
    "PathAnnotationObject": "annotation",
    "PathDetectionObject": "detection",
    "PathCellObject": "cell",
    "PathTileObject": "tile",
    "TMACoreObject": "tma_core",
    "PathRootObject": "root",
    "tmaCore": "tma_core",
}
_KINDS |= {kind: kind for kind in _KINDS.values()}
_COLUMNS = (
    *("geometries", "nuclei", "classes", "names", "ids", "kinds", "shapes", "layers", "parents"),
    *("planes", "locked", "object_colors", "metadata"),
)
_STRING_OR_NAN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(-?Infinity|NaN)')
_ORIGIN = re.compile(rb'.*"histobridge":{"origin":\[(-?\d+\.?\d*),(-?\d+\.?\d*)]')
_NOT_A_NUMBER = (OverflowError, TypeError, ValueError)
_NO_PROPERTIES, _NO_EXTRAS = Properties(), ObjectExtras()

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
_GEOMETRY_TYPES = (*_DECODERS, "GeometryCollection")
_THREE_LEVELS = re.compile(rb"(\[\s*){3}[-\d]")

_decode_top = Decoder(Collection | list[msgspec.Raw], strict=False).decode
_decode_feature = Decoder(Feature, strict=False).decode


def read_geojson(path: Path, slide: SlideInfo | None, _class_from: str) -> Annotations:
    annotations, origin = _read_file(path)
    return shifted(annotations, origin or bounds_origin(slide))


def _read_file(path: Path) -> tuple[Annotations, Offset | None]:
    """The objects in the file's own frame, and that frame's origin if the file states it."""
    # Our own files have a feature on each line. Reading them by line saves the file's size in
    # memory, which is a gigabyte for a million objects.
    with (
        suppress(Malformed, UnicodeDecodeError, msgspec.DecodeError),
        within_size_limit(path).open("rb") as file,
    ):
        header = file.readline(1 << 20).rstrip()
        if header.endswith(b'},"features":[') and isinstance(
            top := _decode_top(header + b"]}"), Collection
        ):
            return _read_features(_feature_lines(file), top.histobridge)
    return _read_features(*_top_level(path, read_utf8(path)))


def _feature_lines(file: BinaryIO) -> Iterator[bytes]:
    for line in map(bytes.rstrip, file):
        if line == b"]}" and not file.read().strip():
            return
        yield line.removesuffix(b",")
    raise Malformed("the file ends early")


def _read_features(
    features: Iterable[bytes], extras: FileExtras | None
) -> tuple[Annotations, Offset | None]:
    objects = _Objects(dict(extras.classes) if extras else {})
    for number, raw in enumerate(features, 1):
        try:
            feature = _decode_feature(raw)
            if feature.type in _GEOMETRY_TYPES:
                feature.geometry = msgspec.json.decode(raw, type=Geometry)
            elif feature.type != "Feature":
                raise Malformed(f"{feature.type!r} is not a Feature")
            objects.add(feature, -1)
        except (Malformed, msgspec.ValidationError) as error:
            raise Malformed(f"feature {number}: {error}") from None
    annotations = repaired(from_stored_metadata(objects.annotations()))
    if extras:
        return replace(annotations, mpp=plausible_mpp(extras.mpp)), extras.origin
    return annotations, None


def stated_origin(path: Path | None) -> Offset | None:
    """Where the (0, 0) of a GeoJSON file that we wrote lies in its slide. Others do not say."""
    if path is None:
        return None
    found = _ORIGIN.match(start_of(path)[:200])
    return (float(found[1]), float(found[2])) if found else None


def _top_level(path: Path, text: bytes) -> tuple[list[Any], FileExtras | None]:
    try:
        top = _decode_top(text)
    except msgspec.DecodeError:
        # Before 0.5, QuPath writes NaN and Infinity without quotes, which is not JSON.
        text = _STRING_OR_NAN.sub(lambda m: b'"%b"' % m[1] if m[1] else m[0], text)
        top = _decode_top(text)
    if isinstance(top, list):
        return top, None
    if top.features is not None:
        return top.features, top.histobridge
    if top.type == "Feature" or top.type in _GEOMETRY_TYPES:
        return [text], None
    raise InputError(path, "this JSON is not GeoJSON", "In QuPath, export objects as GeoJSON")


class _Objects:
    def __init__(self, colors: dict[str, Color]) -> None:
        self.colors = colors
        self.rows: list[tuple[Any, ...]] = []
        self.parent_ids: dict[int, str] = {}
        self.measurements = MeasurementColumns()
        self.events: Counter[str] = Counter()

    def add(self, feature: Feature, parent: int) -> None:
        properties = feature.properties or _NO_PROPERTIES
        # QuPath 0.2 keeps the type of object in `id`.
        stated = properties.objectType or properties.object_type or properties.type or feature.id
        kind = _KINDS.get(str(stated), "annotation")
        if kind != "root":
            self._add_row(feature, properties, kind, parent)
            parent = len(self.rows) - 1
        children = properties.childObjects or []
        if isinstance(properties.children, list):
            nested = [child for child in properties.children if isinstance(child, dict)]
            children = [_decode_feature(msgspec.json.encode(child)) for child in nested]
        for child in children:
            self.add(child, parent)

    def _add_row(self, feature: Feature, properties: Properties, kind: str, parent: int) -> None:
        row, geometry = len(self.rows), feature.geometry
        extras = properties.histobridge or _NO_EXTRAS
        if geometry and geometry.type == "GeometryCollection":
            self.events["Kept only the largest kind of shape in {} of mixed geometry."] += 1
        if properties.measurements:
            self._add_measurements(row, properties.measurements)
        if extras.parent:
            self.parent_ids[row] = extras.parent
        metadata = {k: str(v) for k, v in (properties.metadata or {}).items() if v is not None}
        if properties.isMissing:
            metadata[MISSING_CORE_KEY] = "true"
        plane = geometry.plane if geometry else None
        self.rows.append(
            (
                _geometry(geometry),
                _geometry(feature.nucleus_geometry),
                self._class_of(properties.classification),
                "" if properties.name is None else str(properties.name),
                "" if feature.id is None or feature.id in _KINDS else str(feature.id),
                kind,
                "ellipse" if geometry and geometry.is_ellipse else extras.shape,
                extras.layer,
                parent,
                (plane.c, plane.z, plane.t) if plane else (-1, 0, 0),
                bool(properties.isLocked),
                _rgb(properties.colorRGB if properties.color is None else properties.color),
                MARK if metadata == MARK else metadata or None,
            )
        )

    def _add_measurements(self, row: int, values: dict[str, Any] | list[dict[str, Any]]) -> None:
        if isinstance(values, list):
            values = {str(entry["name"]): entry.get("value") for entry in values if "name" in entry}
        try:
            numbers = list(map(float, values.values()))
        except _NOT_A_NUMBER:
            numbers = [_number_or_nan(value) for value in values.values()]
            self.events["Skipped measurements that are not numbers on {}."] += 1
        self.measurements.add(row, tuple(values), numbers)

    def _class_of(self, classification: Classification) -> str:
        name = _class_name(classification)
        if name and name not in self.colors and isinstance(classification, dict):
            rgb = _rgb(classification.get("color", classification.get("colorRGB")))
            if rgb >= 0:
                self.colors[name] = unpacked(rgb)
        return sys.intern(name)

    def annotations(self) -> Annotations:
        count = len(self.rows)
        columns: dict[str, Any] = {
            name: [row[at] for row in self.rows] for at, name in enumerate(_COLUMNS)
        }
        self.rows.clear()
        result = Annotations.of(
            measurements=self.measurements.columns(count),
            colors=self.colors,
            notes=sentences(self.events),
            **columns,
        )
        row_of = {name: row for row, name in enumerate(result.ids)} if self.parent_ids else {}
        for row, parent_id in self.parent_ids.items():
            result.parents[row] = row_of.get(parent_id, -1)
        return result


def _class_name(classification: Classification) -> str:
    if isinstance(classification, dict):
        own = _class_name(classification.get("names") or classification.get("name"))
        parent = classification.get("parentClass")
        return ": ".join(filter(None, [_class_name(parent), own])) if parent else own
    if isinstance(classification, list):
        return ": ".join(map(str, classification))
    return UNCLASSIFIED if classification is None else str(classification)


def _rgb(color: Any) -> int:
    if isinstance(color, list) and len(color) >= 3:
        channels = msgspec.convert(color[:3], list[float], strict=False)
        red, green, blue = (int(each) & 255 if math.isfinite(each) else 0 for each in channels)
        return packed((red, green, blue))
    if isinstance(color, str):
        return html_color(color)
    return color & 0xFFFFFF if isinstance(color, int) else -1


def _number_or_nan(value: Any) -> float:
    try:
        return float(value)
    except _NOT_A_NUMBER:
        return np.nan


def _geometry(geometry: Geometry | None) -> shapely.Geometry | None:
    if geometry is None:
        return None
    if geometry.type not in _GEOMETRY_TYPES:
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
