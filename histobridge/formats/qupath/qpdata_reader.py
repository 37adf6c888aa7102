"""Reading the objects in a .qpdata file."""

import json
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from struct import calcsize, unpack_from
from types import NoneType
from typing import Any, NamedTuple

import msgspec
import numpy as np
import shapely

from histobridge.annotations import UNCLASSIFIED, Annotations, Color
from histobridge.classes import unpacked
from histobridge.errors import Malformed
from histobridge.formats.frames import bounds_origin
from histobridge.formats.marks import MISSING_CORE_KEY, from_stored_metadata
from histobridge.formats.measurements import MeasurementColumns, with_computed_area
from histobridge.formats.parsing import Int32, parsing
from histobridge.formats.qupath import schemas
from histobridge.formats.qupath.images import ImageView
from histobridge.formats.qupath.java import Converter, read_stream, typed
from histobridge.geometry import (
    Geometries,
    Points,
    checked,
    drawn,
    even_odd,
    of_one_kind,
    outlines,
    repaired,
)
from histobridge.slides.info import SlideInfo
from histobridge.support.arrays import batches
from histobridge.support.text import within_size_limit

Fields = dict[str, Any]


class Roi(NamedTuple):
    """x and y are as the file has them, and become geometries all at once."""

    tool: str
    x: Any
    y: Any
    plane: tuple[int, int, int]


class _Measurements(NamedTuple):
    names: tuple[str, ...]
    values: Sequence[float]


MAX_CLASS_NAME = 10_000

_COLUMNS = "classes names ids kinds locked object_colors metadata rois nuclei"
_TOOLS = {
    schemas.RECTANGLE: "rectangle",
    schemas.ELLIPSE: "ellipse",
    schemas.LINE: "ruler",
    schemas.POLYGON: "polygon",
    schemas.POLYLINE: "line",
    schemas.POINTS: "points",
    schemas.AREA: "rings",
    schemas.GEOMETRY: "wkb",
}
_PLANE = tuple[Int32, Int32, Int32]
_BOXED = ("rectangle", "ellipse", "ruler")


def read_qpdata_file(path: Path, slide: SlideInfo | None, _class_from: str) -> Annotations:
    """A file outside its project, placed by the image that it describes itself."""
    annotations, builder = read_qpdata(path)
    view = ImageView.of(builder or {})
    if builder is None and bounds_origin(slide) != (0, 0):
        annotations = annotations.with_notes(
            "Took positions to count from the scanned area, as in QuPath 0.2. "
            "If an older QuPath drew them and they are off, convert the file with `offset`."
        )
    return with_computed_area(view.placed(replace(annotations, mpp=view.mpp), slide, path))


def read_qpdata(path: Path) -> tuple[Annotations, dict[str, Any] | None]:
    """The objects in QuPath's frame, and the image's description (absent before 0.3)."""
    data = within_size_limit(path).read_bytes()
    with parsing(path, "QuPath data file"):
        objects = _Objects(len(data))
        items = read_stream(data, objects.converters())
        if len(items) < 2 or objects.top_level is None:
            raise Malformed("it holds no hierarchy of objects")
        if "EOF" not in items:
            raise Malformed("it ends early")
        header = json.loads(items[1]) if typed(items[1], str).startswith("{") else {}
        builder = typed(header.get("server"), dict, NoneType)
        return repaired(from_stored_metadata(objects.annotations())), builder


class _Objects:
    """Receives each object as the stream completes it, so children come before their parent."""

    def __init__(self, file_size: int) -> None:
        self.rows: list[tuple[Any, ...]] = []
        self.children: dict[int, list[int]] = {}
        self.top_level: list[int] | None = None
        self.measurements = MeasurementColumns()
        self.colors: dict[str, Color] = {}
        # A stream can refer to one value many times, so a small file could fill the memory.
        self.allowance = 20 * file_size + 10_000_000

    def converters(self) -> dict[str, Converter]:
        converters: dict[str, Converter] = {
            "java.lang.Integer": lambda fields, _: fields.get("value"),
            "java.lang.Boolean": lambda fields, _: fields.get("value"),
            "java.util.ArrayList": lambda _, items: tuple(items[1:]),
            "java.util.CollSer": lambda _, items: tuple(items[1:]),
            "java.util.Collections$EmptyList": lambda *_: (),
            "java.util.Collections$UnmodifiableList": lambda fields, _: fields.get("c"),
            "java.util.Collections$UnmodifiableRandomAccessList": lambda fields, _: fields.get("c"),
            "java.util.UUID": _uuid,
            "qupath.lib.roi.ClosedShapeStatistics": lambda *_: None,
            schemas.METADATA.name: self._metadata,
            schemas.PATH_CLASS.name: self._class,
            schemas.MEASUREMENT_LIST.name: self._named_values,
            schemas.FLOAT_LIST.name: partial(self._packed_values, "f"),
            schemas.DOUBLE_LIST.name: partial(self._packed_values, "d"),
            schemas.ROOT.name: self._root,
        }
        converters |= {schema.name: partial(_roi, tool) for schema, tool in _TOOLS.items()}
        return converters | {s.name: partial(self._object, k) for k, s in schemas.KINDS.items()}

    def _spend(self, size: int) -> None:
        self.allowance -= size
        if self.allowance < 0:
            raise Malformed("it repeats its contents far more than QuPath does")

    def _metadata(self, _: Fields, items: list[Any]) -> dict[str, str | None]:
        _version, keys, values = msgspec.convert(items, tuple[Any, list[str], list[str | None]])
        if len(keys) != len(values):
            raise Malformed("an object's metadata is incomplete")
        self._spend(8 * len(keys))
        return dict(zip(keys, values, strict=True))

    def _named_values(self, fields: Fields, _: list[Any]) -> _Measurements:
        entries = msgspec.convert(fields.get("list"), list[tuple[Fields, Any]])
        self._spend(8 * len(entries))
        return _Measurements(
            tuple(typed(entry.get("name"), str) for entry, _ in entries),
            [typed(entry.get("value", np.nan), float) for entry, _ in entries],
        )

    def _packed_values(self, code: str, fields: Fields, _: list[Any]) -> _Measurements:
        names = msgspec.convert(fields.get("names"), tuple[str, ...])
        values, layout = typed(fields.get("values"), bytes), f">{len(names)}{code}"
        if len(values) < calcsize(layout):
            raise Malformed("a measurement has no value")
        self._spend(8 * len(names))
        return _Measurements(names, unpack_from(layout, values))

    def _class(self, fields: Fields, _: list[Any]) -> str:
        parts = (typed(fields.get(key), str, NoneType) for key in ("parentClass", "name"))
        name, color = ": ".join(filter(None, parts)), typed(fields.get("colorRGB"), int, NoneType)
        if len(name) > MAX_CLASS_NAME:
            raise Malformed("a class has an endless name")
        if name and color is not None:
            self.colors.setdefault(name, unpacked(color))
        return name

    def _root(self, _: Fields, items: list[Any]) -> None:
        self.top_level = _split(items, len(self.rows))[2]

    def _object(self, kind: str, _: Fields, items: list[Any]) -> int:
        row = len(self.rows)
        metadata, measurements, children, rest = _split(items, row)
        locked = rest.pop(0) if rest and type(rest[0]) is bool else False
        if len(rest) < (4 if kind == "cell" else 2) or type(rest[1]) is not Roi:
            raise Malformed("an object has a kind of ROI that QuPath 0.2 to 0.7 does not write")
        roi, color = rest[1], typed(items[1], int, NoneType)
        size = len(roi.x) + 8 * len(metadata)
        if measurements:
            size += len(measurements.names)
            self.measurements.add(row, *measurements)
        if children:
            self.children[row] = children
        if kind == "tma_core" and any(typed(rest[-1], bytes)[-1:]):
            metadata[MISSING_CORE_KEY] = "true"
        nucleus = typed(rest[3], Roi, NoneType) if kind == "cell" else None
        self._spend(size + len(nucleus.x) if nucleus else size)
        self.rows.append(
            (
                typed(rest[0], str, NoneType) or UNCLASSIFIED,
                typed(items[0], str, NoneType) or "",
                metadata.pop(schemas.ID_KEY, None) or "",
                kind,
                locked,
                -1 if color is None else color & 0xFFFFFF,
                metadata or None,
                roi,
                nucleus,
            )
        )
        return row

    def annotations(self) -> Annotations:
        values = zip(*self.rows, strict=True)
        columns: dict[str, Any] = dict(zip(_COLUMNS.split(), values, strict=False))
        parents = np.full(len(self.rows), -1)
        for row, children in self.children.items():
            parents[children] = row
        rois = columns.pop("rois", ())
        objects = Annotations.of(
            _geometries(rois, self._spend),
            nuclei=_geometries(columns.pop("nuclei", ()), self._spend),
            shapes=[roi.tool if roi.tool in _BOXED else "" for roi in rois],
            planes=[roi.plane for roi in rois],
            parents=parents,
            measurements=self.measurements.columns(len(self.rows)),
            colors=self.colors,
            **columns,
        )
        return objects[self._parents_first()]

    def _parents_first(self) -> list[int]:
        """The rows under the root, in the order in which QuPath lists them."""
        order = []
        ahead = list(reversed(self.top_level or []))
        while ahead:
            order.append(row := ahead.pop())
            if row in self.children:
                ahead += reversed(self.children.pop(row))
        return list(dict.fromkeys(order))


def _split(
    items: list[Any], row: int
) -> tuple[dict[str, str], _Measurements | None, list[int], list[Any]]:
    """An object's metadata, measurements and children, and the items that follow them."""
    metadata: dict[str, str] = {}
    measurements = None
    start = 2  # after the name and the colour
    if len(items) > start and type(items[start]) is uuid.UUID:  # a later layout
        metadata[schemas.ID_KEY] = str(items[start])
        start += 2
    for at, value in enumerate(items[start:], start + 1):
        if type(value) is bytes:  # the number of children
            end = at + int.from_bytes(value)
            if not all(type(child) is int and 0 <= child < row for child in items[at:end]):
                break
            return metadata, measurements, items[at:end], items[end:]
        if type(value) is dict:
            metadata.update(value)
        elif value:
            measurements = typed(value, _Measurements)
    raise Malformed("an object's children are not objects")


def _uuid(fields: Fields, _: list[Any]) -> uuid.UUID:
    high, low = (typed(fields.get(key), int) % 2**64 for key in ("mostSigBits", "leastSigBits"))
    return uuid.UUID(int=high << 64 | low)


def _roi(tool: str, fields: Fields, _: list[Any]) -> Roi:
    plane = msgspec.convert((fields.get("c"), fields.get("z"), fields.get("t")), _PLANE)
    if tool == "wkb":
        return Roi(tool, typed(fields.get("wkb"), bytes), None, plane)
    if tool in _BOXED:
        corners = [typed(fields.get(key), float) for key in ("x", "x2", "y", "y2")]
        return Roi(tool, corners[:2], corners[2:], plane)
    x, y = fields.get("x"), fields.get("y")
    rings = zip_longest(typed(x, list), typed(y, list)) if tool == "rings" else [(x, y)]
    for across, down in rings:
        if (size := len(typed(across, bytes))) != len(typed(down, bytes)) or size % 4:
            raise Malformed("an outline's x and y coordinates do not pair")
    return Roi(tool, x, y, plane)


def _geometries(rois: Sequence[Roi | None], spend: Callable[[int], None]) -> Geometries:
    result = np.full(len(rois), None, object)
    rows, xs, ys = [], [], []
    for row, roi in enumerate(rois):
        if roi is None:
            continue
        tool, x, y, _ = roi
        if tool == "polygon":
            rows.append(row)
            xs.append(x)
            ys.append(y)
        else:
            spend(sum(map(len, x)) if tool == "rings" else 0)
            result[row] = _geometry(tool, x, y)
    polygons = np.array(rows, int)
    for batch in batches(len(rows)):
        points = _points(b"".join(xs[batch]), b"".join(ys[batch]))
        result[polygons[batch]] = outlines(points, [len(x) // 4 for x in xs[batch]])
    return result


def _geometry(tool: str, x: Any, y: Any) -> shapely.Geometry | None:
    if tool in _BOXED:
        return drawn(tool, np.array([x, y], float).T)
    if tool == "rings":
        return even_odd([_points(*ring) for ring in zip(x, y, strict=True)])
    if tool != "wkb":
        return drawn(tool, _points(x, y))
    with np.errstate(invalid="ignore"):
        try:
            geometry = shapely.from_wkb(x)
        except NotImplementedError:
            raise Malformed("an outline is made of curves") from None
    checked(shapely.get_coordinates(geometry))
    return of_one_kind(geometry) if geometry.geom_type == "GeometryCollection" else geometry


def _points(x: bytes, y: bytes) -> Points:
    with np.errstate(invalid="ignore"):
        return np.stack([np.frombuffer(x, ">f4"), np.frombuffer(y, ">f4")], axis=1, dtype=float)
