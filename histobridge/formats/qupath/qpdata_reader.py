"""Reading the objects in a .qpdata file."""

import json
import re
import uuid
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path
from struct import Struct, unpack_from
from typing import Any

import numpy as np
import shapely

from histobridge.annotations import UNCLASSIFIED, Annotations, Color
from histobridge.classes import unpacked
from histobridge.formats.marks import MISSING_CORE_KEY, from_stored_metadata
from histobridge.formats.measurements import MeasurementColumns
from histobridge.formats.parsing import parsing
from histobridge.formats.qupath import schemas
from histobridge.formats.qupath.java import FIRST_HANDLE, Converter, Shortcut, read_stream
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
from histobridge.support.arrays import batches
from histobridge.support.text import within_size_limit

Fields = dict[str, Any]
Roi = tuple[str, Any, Any, tuple[int, int, int]]
"""The tool, x and y as the file has them, and the plane. They become geometries all at once."""


MAX_CLASS_NAME = 10_000

_COLUMNS = (
    "classes",
    "names",
    "ids",
    "kinds",
    "locked",
    "object_colors",
    "metadata",
    "rois",
    "nuclei",
)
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
_BOXED = ("rectangle", "ellipse", "ruler")


def read_qpdata(path: Path) -> tuple[Annotations, dict[str, Any] | None]:
    """The objects in QuPath's frame, and the image's description (absent before 0.3)."""
    data = within_size_limit(path).read_bytes()
    with parsing(path, "QuPath data file"):
        objects = _Objects(len(data))
        items = read_stream(data, objects.converters(), objects.shortcuts())
        if b"Data file version" not in items[0] or objects.top_level is None:
            raise ValueError("it holds no hierarchy of objects")
        if "EOF" not in items:
            raise ValueError("it ends early")
        builder = json.loads(items[1]).get("server") if items[1].startswith("{") else None
        return repaired(from_stored_metadata(objects.annotations())), builder


class _Objects:
    """Receives each object as the stream completes it, so children come before their parent."""

    def __init__(self, file_size: int) -> None:
        self.rows: list[tuple[Any, ...]] = []
        self.usual: UsualDetections | None = None
        self.children: dict[int, list[int]] = {}
        self.top_level: list[int] | None = None
        self.measurements = MeasurementColumns()
        self.colors: dict[str, Color] = {}
        # Objects may share a value, but not so often that a small file fills the memory.
        self.allowance = 20 * file_size + 10_000_000

    def converters(self) -> dict[str, Converter]:
        converters: dict[str, Converter] = {
            "java.lang.Integer": lambda fields, _: fields["value"],
            "java.lang.Boolean": lambda fields, _: fields["value"],
            "java.util.ArrayList": lambda _, items: tuple(items[1:]),
            "java.util.CollSer": lambda _, items: tuple(items[1:]),
            "java.util.Collections$EmptyList": lambda *_: (),
            "java.util.Collections$UnmodifiableList": lambda fields, _: fields["c"],
            "java.util.Collections$UnmodifiableRandomAccessList": lambda fields, _: fields["c"],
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

    def shortcuts(self) -> dict[str, Shortcut]:
        kinds = ("detection", "cell", "tile")
        return {schemas.KINDS[kind].name: partial(self._usual_detection, kind) for kind in kinds}

    def _usual_detection(
        self, kind: str, data: bytes, at: int, handles: list[Any]
    ) -> tuple[int, int] | None:
        self.usual = self.usual or UsualDetections(handles)
        found = self.usual.read(data, at, kind == "cell")
        if not found:
            return None
        object_id, measurements, locked, class_name, roi, nucleus, end = found
        row = len(self.rows)
        if measurements:
            self.measurements.add(row, *measurements)
        self.rows.append((class_name or "", "", object_id, kind, locked, -1, None, roi, nucleus))
        return row, end

    def _spend(self, size: int) -> None:
        self.allowance -= size
        if self.allowance < 0:
            raise ValueError("it repeats its contents far more than QuPath does")

    def _metadata(self, _: Fields, items: list[Any]) -> dict[str, str]:
        self._spend(8 * len(items[1]))
        return dict(zip(items[1], items[2], strict=True))

    def _named_values(self, fields: Fields, _: list[Any]) -> tuple[Any, Any]:
        entries = [entry for entry, _ in fields["list"]]
        self._spend(8 * len(entries))
        return tuple(e["name"] for e in entries), [e.get("value", np.nan) for e in entries]

    def _packed_values(self, code: str, fields: Fields, _: list[Any]) -> tuple[Any, Any]:
        names = fields["names"]
        self._spend(8 * len(names))
        return names, unpack_from(f">{len(names)}{code}", fields["values"])

    def _class(self, fields: Fields, _: list[Any]) -> str:
        name = ": ".join(filter(None, [fields.get("parentClass"), fields["name"]]))
        if len(name) > MAX_CLASS_NAME:
            raise ValueError("a class has an endless name")
        if name and fields["colorRGB"] is not None:
            self.colors.setdefault(name, unpacked(fields["colorRGB"]))
        return name

    def _root(self, _: Fields, items: list[Any]) -> None:
        self.top_level = _split(items)[2]

    def _object(self, kind: str, _: Fields, items: list[Any]) -> int:
        metadata, measurements, children, rest = _split(items)
        locked = rest.pop(0) if type(rest[0]) is bool else False
        class_name, roi = rest[:2]
        if roi is None or roi[0] not in _TOOLS.values():
            raise ValueError("an object has a kind of ROI that QuPath 0.2 to 0.7 does not write")
        row, color = len(self.rows), items[1]
        size = len(roi[1]) + 8 * len(metadata)
        if measurements:
            size += len(measurements[0])
            self.measurements.add(row, *measurements)
        if children:
            self.children[row] = children
        if kind == "tma_core" and rest[-1][-1]:
            metadata[MISSING_CORE_KEY] = "true"
        nucleus = rest[3] if kind == "cell" else None
        self._spend(size + len(nucleus[1]) if nucleus else size)
        self.rows.append(
            (
                class_name or UNCLASSIFIED,
                items[0] or "",
                metadata.pop(schemas.ID_KEY, ""),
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
        columns: dict[str, Any] = dict(zip(_COLUMNS, zip(*self.rows, strict=True), strict=False))
        texts = [text for name in _COLUMNS[:3] for text in columns.get(name, ())]
        for entries in filter(None, columns.get("metadata", ())):
            texts += [*entries, *filter(None, entries.values())]
        if not set(map(type, [*texts, *self.measurements.names])) <= {str}:
            raise ValueError("a name is not text")
        parents = np.full(len(self.rows), -1)
        for row, children in self.children.items():
            parents[children] = row
        rois = columns.pop("rois", ())
        objects = Annotations.of(
            _geometries(rois, self._spend),
            nuclei=_geometries(columns.pop("nuclei", ()), self._spend),
            shapes=[roi[0] if roi[0] in _BOXED else "" for roi in rois],
            planes=np.fromiter(chain.from_iterable(roi[3] for roi in rois), np.int32).reshape(
                -1, 3
            ),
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


def _split(items: list[Any]) -> tuple[dict[str, str], Any, list[int], list[Any]]:
    """An object's metadata, measurements and children, and the items that follow them."""
    metadata: dict[str, str] = {}
    measurements = None
    at = 2  # after the name and the colour
    if type(items[at]) is uuid.UUID:  # a later layout, which counts its fields
        metadata[schemas.ID_KEY] = str(items[at])
        at += 2
    while type(value := items[at]) is not bytes:
        if type(value) is dict:
            metadata.update(value)
        elif value:
            measurements = value
        at += 1
    end = at + 1 + int.from_bytes(value)
    return metadata, measurements, items[at + 1 : end], items[end:]


def _uuid(fields: Fields, _: list[Any]) -> uuid.UUID:
    return uuid.UUID(int=fields["mostSigBits"] % 2**64 << 64 | fields["leastSigBits"] % 2**64)


def _roi(tool: str, fields: Fields, _: list[Any]) -> Roi:
    plane = fields["c"], fields["z"], fields["t"]
    if tool == "wkb":
        return tool, fields["wkb"], None, plane
    if tool in _BOXED:
        return tool, (fields["x"], fields["x2"]), (fields["y"], fields["y2"]), plane
    return tool, fields["x"], fields["y"], plane


def _geometries(rois: Sequence[Roi | None], spend: Callable[[int], None]) -> Geometries:
    result = np.full(len(rois), None, object)
    rows, xs, ys = [], [], []
    for row, roi in enumerate(rois):
        if roi is None:
            continue
        tool, x, y, _ = roi
        if tool == "polygon" and len(x) == len(y):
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
        geometry = shapely.from_wkb(x)
    checked(shapely.get_coordinates(geometry))
    return of_one_kind(geometry) if geometry.geom_type == "GeometryCollection" else geometry


def _points(x: bytes, y: bytes) -> Points:
    with np.errstate(invalid="ignore"):
        return np.stack([np.frombuffer(x, ">f4"), np.frombuffer(y, ">f4")], axis=1, dtype=float)


_START = re.compile(
    rb"pp(sq....q....uq....\0\0\0\x01q....)uq....\0\0\0\x01t\0\$([-\w]{36})x"
    rb"(?:p|(sq.....(?:p|q....)?q....)uq....(....))",
    re.DOTALL,
)
_LOCK_AND_CLASS = re.compile(rb"w\x04\0\0\0\0(q....(?:p|q....))", re.DOTALL)
_POLYGON = re.compile(rb"(sq.{16})(?:pp|p(s)q.{64})?(uq....(....))", re.DOTALL)
_PROBABILITY = b"w\x08"


class UsualDetections:
    """What a run of references means is worked out once for each spelling of it."""

    def __init__(self, handles: list[Any]) -> None:
        self._handles = handles
        self._is_id = cache(self._parse_is_id)
        self._measurements = cache(self._parse_measurements)
        self._lock_and_class = cache(self._parse_lock_and_class)
        self._plane = cache(self._parse_plane)

    def read(self, data: bytes, at: int, is_cell: bool) -> tuple[Any, ...] | None:
        """The id, measurements, lock, class, outline and nucleus, and where the object ends."""
        start = _START.match(data, at)
        if not start or not self._is_id(start[1]):
            return None
        object_id, list_header, count = start[2].decode(), start[3], start[4]
        at, measurements = start.end(), None
        inner: list[Any] = [None, None, None, object_id]
        if list_header:
            names, values = self._measurements(list_header, count)
            if values is None:
                return None
            measurements = names, values.unpack_from(data, at)
            at += values.size
            inner += (measurements, None)
        middle = _LOCK_AND_CLASS.match(data, at)
        if not middle:
            return None
        outline, at = self._polygon(data, middle.end(), inner)
        if not outline or not data.startswith(_PROBABILITY, at):
            return None
        nucleus, at = self._polygon(data, at + 10, inner) if is_cell else (None, at + 10)
        if data[at] != 0x78:
            return None
        locked, class_name = self._lock_and_class(middle[1])
        self._handles += inner
        return object_id, measurements, locked, class_name, outline, nucleus, at + 1

    def _polygon(self, data: bytes, at: int, inner: list[Any]) -> tuple[Roi | None, int]:
        if data[at] == 0x70:
            return None, at + 1
        found = _POLYGON.match(data, at)
        if found:
            header, has_statistics, array_header, count = found.groups()
            x_start, size = found.end(), 4 * int.from_bytes(count)
            y_start = x_start + size + len(array_header)
            plane = self._plane(header)
            if plane and data.startswith(array_header, x_start + size):
                x, y = data[x_start : x_start + size], data[y_start : y_start + size]
                roi = "polygon", x, y, plane
                inner += (roi, None, x, y) if has_statistics else (roi, x, y)
                return roi, y_start + size
        return None, at

    def _at(self, spelling: bytes, start: int) -> Any:
        return self._handles[int.from_bytes(spelling[start:][:4]) - FIRST_HANDLE]

    def _parse_is_id(self, spelling: bytes) -> bool:
        found = self._at(spelling, 2).name, self._at(spelling, -4)
        return found == (schemas.METADATA.name, schemas.ID_KEY)

    def _parse_measurements(self, spelling: bytes, count: bytes) -> tuple[Any, Struct | None]:
        names = self._at(spelling, -4)
        is_floats = self._at(spelling, 2).name == schemas.FLOAT_LIST.name
        usual = is_floats and len(names) == int.from_bytes(count)
        return names, Struct(f">{len(names)}f") if usual else None

    def _parse_lock_and_class(self, spelling: bytes) -> tuple[bool, str | None]:
        return self._at(spelling, 1), self._at(spelling, 6) if len(spelling) > 6 else None

    def _parse_plane(self, spelling: bytes) -> tuple[int, int, int] | None:
        c, t, z = Struct(">iii").unpack(spelling[6:])
        return (c, z, t) if self._at(spelling, 2).name == schemas.POLYGON.name else None
