"""Reading GeoJSON: every dialect of QuPath's, and that of other programs."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
from msgspec import Raw
from msgspec.json import Decoder

from histobridge.annotations import Annotations, Color
from histobridge.classes import CLASS_SOURCES, property_values
from histobridge.errors import Malformed
from histobridge.formats.compression import start_of
from histobridge.formats.frames import Offset, bounds_origin, shifted
from histobridge.formats.geojson.class_keys import with_color_classes, with_found_classes
from histobridge.formats.geojson.geometries import GEOMETRY_TYPES, GeometryColumn, inscribed_ellipse
from histobridge.formats.geojson.other_json import is_geojson, not_geojson
from histobridge.formats.geojson.properties import KINDS, PropertyReader, Traits
from histobridge.formats.geojson.schema import Collection, Feature, FileExtras, Geometry
from histobridge.formats.geojson.values import as_text, restored
from histobridge.formats.marks import MARK, from_stored_metadata
from histobridge.formats.measurements import MeasurementColumns
from histobridge.geometry import repaired
from histobridge.slides.info import SlideInfo, plausible_mpp
from histobridge.support.text import read_utf8, sentences, within_size_limit

_COLUMNS = (
    *("classes", "names", "ids", "kinds", "shapes", "layers", "parents", "planes", "locked"),
    *("object_colors", "metadata"),
)
_STRING_OR_NAN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|-?Infinity|NaN')
_FOR_NAN = {b"NaN": b"null", b"Infinity": b'"Infinity"', b"-Infinity": b'"-Infinity"'}
_ORIGIN = re.compile(rb'.*"histobridge":{"origin":\[(-?\d+\.?\d*),(-?\d+\.?\d*)]')
_GEOMETRY_MEMBERS = ("type", "coordinates", "geometries", "isEllipse", "plane")
_MOST_KNOWN_TRAITS = 1000
_DEEPEST = 100
_NO_GEOMETRY = re.compile(rb"null|\{\s*}|\[\s*]")  # R writes a gap as {}

_decode = Decoder().decode
_decode_top = Decoder(Collection | list[Raw], strict=False).decode
_decode_members = Decoder(dict[str, Raw]).decode
_decode_list = Decoder(list[Raw]).decode
_decode_feature = Decoder(Feature, strict=False).decode
_decode_geometry = Decoder(Geometry, strict=False).decode


def read_geojson(path: Path, slide: SlideInfo | None, class_from: str) -> Annotations:
    objects, extras = _read_file(path)
    keys = objects.properties.other_keys
    annotations = repaired(from_stored_metadata(objects.annotations()))
    if class_from == "color" and class_from not in keys:
        annotations = with_color_classes(annotations)
    if class_from in CLASS_SOURCES and class_from not in keys:
        annotations = with_found_classes(annotations, keys)
    if extras:
        annotations = replace(annotations, mpp=plausible_mpp(extras.mpp))
    return shifted(annotations, (extras and extras.origin) or bounds_origin(slide))


def stated_origin(path: Path | None) -> Offset | None:
    """Where the (0, 0) of a GeoJSON file that we wrote lies in its slide. Others do not say."""
    found = path and _ORIGIN.match(start_of(path)[:200])
    return (float(found[1]), float(found[2])) if found else None


def _read_file(path: Path) -> tuple["_Objects", FileExtras | None]:
    # Our own files have a feature on each line. Reading them by line saves the file's size in
    # memory, which is a gigabyte for a million objects.
    with (
        suppress(Malformed, UnicodeDecodeError, msgspec.DecodeError),
        within_size_limit(path).open("rb", 1 << 20) as file,
    ):
        header = file.readline(1 << 20).rstrip()
        if header.endswith(b'},"features":[') and isinstance(
            top := _decode_top(header + b"]}"), Collection
        ):
            return _read_features(_feature_lines(file), top.histobridge)
    try:
        found = _top_level(read_utf8(path))
    except msgspec.DecodeError:
        if is_geojson(start := start_of(path)) or len(start.strip()) < 20:
            raise
        found = None
    if found is None:
        raise not_geojson(path, start_of(path))
    return _read_features(*found)


def _feature_lines(file: BinaryIO) -> Iterator[bytes]:
    for line in map(bytes.rstrip, file):
        if line == b"]}" and not file.read().strip():
            return
        yield line.removesuffix(b",")
    raise Malformed("the file ends early")


def _read_features(
    features: Iterable[bytes | Raw], extras: FileExtras | None
) -> tuple["_Objects", FileExtras | None]:
    objects = _Objects(dict(extras.classes) if extras else {})
    for number, raw in enumerate(features, 1):
        try:
            objects.add(_feature(raw), -1)
        except (Malformed, msgspec.ValidationError) as error:
            raise Malformed(f"feature {number}: {error}") from None
    return objects, extras


_Found = tuple[list[Raw], FileExtras | None] | None


def _top_level(text: bytes) -> _Found:
    """The features of a file, or None if it is other JSON."""
    with suppress(msgspec.DecodeError):
        return _in_document(text)
    # Python, and QuPath before 0.5, write NaN and Infinity without quotes, which is not JSON.
    text = _STRING_OR_NAN.sub(lambda found: _FOR_NAN.get(found[0], found[0]), text)
    # A sequence has a document on each line, which may begin with a record separator.
    documents = Decoder(Raw).decode_lines(text.replace(b"\x1e", b""))
    return _in_list(documents) if documents else None


def _in_document(text: bytes | Raw) -> _Found:
    top = _decode_top(text)
    if isinstance(top, list):
        return _in_list(top)
    if top.features is None:
        if top.type == "FeatureCollection":
            raise Malformed("it has no list of features")
        return ([Raw(text)], None) if _is_feature(text) else None
    is_declared = top.type == "FeatureCollection" or all(map(_is_feature, top.features[:1]))
    return (top.features, top.histobridge) if is_declared else None


def _in_list(items: list[Raw]) -> _Found:
    """Features, or else whole documents that were put together."""
    if not items or _is_feature(items[0]):
        return items, None
    features: list[Raw] = []
    stated = []
    for item in items:
        if bytes(memoryview(item)[:1]) not in b"{[" or not (found := _in_document(item)):
            return None
        features += _in_layer(found[0], item) if items[1:] else found[0]
        stated.append(found[1])
    if len({extras and extras.origin for extras in stated}) > 1:
        raise Malformed("it joins files that have different origins")
    return features, stated[0]


def _in_layer(features: list[Raw], collection: Raw) -> list[Raw]:
    """Some programs write a collection for each class, and name only that."""
    with suppress(msgspec.ValidationError):
        members = _decode_members(collection)
        about = members | _property_members(members.get("properties", b"null"))
        if "name" in about:
            named = ({"layer": about["name"]} | _decode_members(each) for each in features)
            return [Raw(msgspec.json.encode(each)) for each in named]
    return features


def _is_feature(raw: bytes | Raw) -> bool:
    try:
        members = _decode_members(raw)
        kind = _decode(members.get("type", b"null"))
        if kind in GEOMETRY_TYPES:
            return "coordinates" in members or "geometries" in members
        if kind is None and "geometry" in members:
            return _decode_geometry(members["geometry"]).type in GEOMETRY_TYPES
    except msgspec.ValidationError:
        return False
    return bool(kind == "Feature")


def _feature(raw: bytes | Raw) -> Feature:
    try:
        feature: Feature = _decode_feature(raw)
    except msgspec.ValidationError:
        feature = _unusual_feature(_decode_members(raw))
    if feature.type != "Feature":
        raise Malformed(f"{feature.type!r} is not a Feature")
    return feature


def _unusual_feature(members: dict[str, Raw]) -> Feature:
    """A bare geometry, or a feature with members of its own, which count as properties."""
    kind = as_text(_decode(members.get("type", b'"Feature"')))
    if kind in GEOMETRY_TYPES:
        own = {key: members.pop(key) for key in _GEOMETRY_MEMBERS if key in members}
        kind, members["geometry"] = "Feature", Raw(msgspec.json.encode(own))
    elif "type" not in members and "geometry" not in members:
        raise Malformed("it has no type")
    geometry, nucleus = (
        None if _NO_GEOMETRY.fullmatch(raw) else _decode_geometry(raw)
        for raw in (members.pop(key, Raw(b"null")) for key in ("geometry", "nucleusGeometry"))
    )
    object_id = as_text(_decode(members.pop("id", b"null")))
    stated = _property_members(members.pop("properties", b"null"))
    rest = {key: raw for key, raw in members.items() if key not in ("type", "bbox", "crs")}
    return Feature(kind, object_id, geometry, nucleus, Raw(msgspec.json.encode(rest | stated)))


def _property_members(raw: bytes | Raw) -> dict[str, Raw]:
    with suppress(msgspec.ValidationError):
        return _decode_members(raw)
    return _decode_members(msgspec.json.encode(restored(_decode(raw)) or {}))


def _split_properties(text: bytes) -> tuple[dict[str, Any], list[Raw]]:
    """The properties, and apart from them the nested features, which stay undecoded."""
    if text.startswith(b"{") and b'"child' not in text:
        return _decode(text), []
    members = _property_members(text)
    children = _children(members)
    return {key: _decode(raw) for key, raw in members.items()}, children


def _children(properties: dict[str, Raw]) -> list[Raw]:
    """Takes the nested features out. Other programs use the same keys for other things."""
    for key in ("childObjects", "children"):
        if key in properties:
            with suppress(msgspec.ValidationError):
                nested: list[Raw] = _decode_list(properties[key])
                if all(map(_is_feature, nested[:1])):
                    del properties[key]
                    return nested
    return []


class _Objects:
    def __init__(self, colors: dict[str, Color]) -> None:
        self.properties = PropertyReader(colors)
        self.known_traits: dict[bytes, Traits] = {}
        self.geometries, self.nuclei = GeometryColumn(), GeometryColumn()
        self.rows: list[tuple[Any, ...]] = []
        self.parent_ids: dict[int, str] = {}
        self.boxed_ellipses: list[int] = []
        self.measurements = MeasurementColumns()
        self.events: Counter[str] = Counter()

    def add(self, feature: Feature, parent: int, depth: int = 0) -> None:
        if depth > _DEEPEST:  # each level copies the text of those below it
            raise RecursionError
        # Most objects have the same properties as many others.
        traits = self.known_traits.get(text := bytes(feature.properties))
        children: list[Raw] = []
        if traits is None:
            values, children = _split_properties(text)
            traits = self.properties.read(values)
            if not children and len(self.known_traits) < _MOST_KNOWN_TRAITS:
                self.known_traits[text] = traits
        kind = traits.kind
        if feature.id in KINDS:  # QuPath 0.2 keeps the type of object there
            kind, feature.id = kind or KINDS[str(feature.id)], None
        if kind != "root":
            self._add_row(feature, traits, kind, parent)
            parent = len(self.rows) - 1
        for child in children:
            self.add(_feature(child), parent, depth + 1)

    def _add_row(self, feature: Feature, traits: Traits, kind: str, parent: int) -> None:
        row, geometry, extras = len(self.rows), feature.geometry, traits.extras
        if geometry and geometry.type == "GeometryCollection":
            self.events["Kept only the largest kind of shape in {} of mixed geometry."] += 1
        if traits.numbers:
            self.measurements.add(row, tuple(traits.numbers), traits.numbers.values())
        if extras.parent:
            self.parent_ids[row] = extras.parent
        if traits.is_boxed_ellipse:
            self.boxed_ellipses.append(row)
        if geometry:
            self.geometries.add(row, geometry)
        if feature.nucleus_geometry:
            self.nuclei.add(row, feature.nucleus_geometry)
        plane = geometry.plane if geometry else None
        self.rows.append(
            (
                traits.class_name,
                traits.name,
                traits.id or ("" if feature.id is None else as_text(feature.id)),
                kind,
                "ellipse" if geometry and geometry.is_ellipse else extras.shape,
                extras.layer,
                parent,
                (plane.c, plane.z, plane.t) if plane else (-1, 0, 0),
                traits.locked,
                traits.color,
                MARK if traits.texts == MARK else traits.texts.copy() or None,
            )
        )

    def annotations(self) -> Annotations:
        count = len(self.rows)
        columns: dict[str, Any] = {
            name: [row[at] for row in self.rows] for at, name in enumerate(_COLUMNS)
        }
        self.rows.clear()
        result = Annotations.of(
            self.geometries.column(count),
            nuclei=self.nuclei.column(count),
            measurements=self.measurements.columns(count),
            colors=self.properties.colors,
            notes=sentences(self.events),
            **columns,
        )
        row_of = {name: row for row, name in enumerate(result.ids)} if self.parent_ids else {}
        for row, parent_id in self.parent_ids.items():
            result.parents[row] = row_of.get(parent_id, -1)
        for row in self.boxed_ellipses:
            result.geometries[row] = inscribed_ellipse(result.geometries[row])
        self._take_kinds_from_type(result)
        result.kinds[result.kinds == ""] = "annotation"
        return result

    def _take_kinds_from_type(self, objects: Annotations) -> None:
        """`type` is the type of object if it never holds anything else. Elsewhere it is a class."""
        if "type" in self.properties.other_keys:
            types = property_values(objects, "type")
            if set(types) <= {"", *KINDS} - {"root", "PathRootObject"}:
                del self.properties.other_keys["type"]
                for row in np.flatnonzero(types != ""):
                    objects.kinds[row] = objects.kinds[row] or KINDS[types[row]]
                    del objects.metadata[row]["type"]
