"""Writing an image's objects as a .qpdata file."""

import json
import math
import struct
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.classes import argb, class_parts, packed
from histobridge.formats.marks import stored_metadata
from histobridge.formats.measurements import without_computed
from histobridge.formats.qupath import schemas
from histobridge.formats.qupath.java import BYTES, FLOATS, OBJECTS, JavaWriter, short_text
from histobridge.roles import Role, roles_of
from histobridge.support.files import atomic_output
from histobridge.support.text import sentences

MAX_NESTING = 50
_VERTEX_ROIS = {
    "LineString": schemas.POLYLINE,
    "Point": schemas.POINTS,
    "MultiPoint": schemas.POINTS,
}


def write_qpdata(annotations: Annotations, builder: dict[str, Any], path: Path) -> list[str]:
    """Write objects that are already in QuPath's frame, and return what could not be kept."""
    with atomic_output(path) as partial, partial.open("wb") as file:
        out = JavaWriter(file)
        out.block(short_text("Data file version 3"))
        out.text(json.dumps({"dataVersion": 3, "server": builder}))
        out.constant(schemas.IMAGE_TYPE, _image_type(builder))
        out.begin(schemas.HIERARCHY)
        _Hierarchy(out, annotations).write_root()
        out.text("EOF")
    cores = (annotations.kinds == "tma_core").sum()
    return sentences({"Wrote {} as annotations, since their grid is not kept.": cores}, "TMA core")


def _image_type(builder: dict[str, Any]) -> str:
    """Without one QuPath asks. It drops every object if a brightfield image lacks three channels.

    Which stains a slide has is not known, and QuPath adds its default ones itself.
    """
    channels = (builder.get("metadata") or {}).get("channels", ())
    is_czi = builder.get("uri", "").lower().endswith(".czi")  # OpenSlide reads only those in colour
    return "BRIGHTFIELD_OTHER" if len(channels) == 3 or is_czi else "OTHER"


class _Hierarchy:
    def __init__(self, out: JavaWriter, annotations: Annotations) -> None:
        self.out, self.objects = out, annotations
        self.metadata = stored_metadata(annotations)
        self.measurements = without_computed(annotations)
        # QuPath's brush, used inside an unlocked region, would edit the region.
        is_region = np.isin(roles_of(annotations), (Role.REGION, Role.REVIEWED))
        self.locked = annotations.locked | (is_region & (annotations.kinds == "annotation"))
        self.children = defaultdict(list)
        for row, parent in enumerate(_shallow(annotations.parents).tolist()):
            self.children[parent].append(row)

    def write_root(self) -> None:
        self.out.begin(schemas.ROOT)
        for _ in ("name", "colour", "measurements"):
            self.out.null()
        self._write_children(-1)
        self.out.end()

    def _write_children(self, row: int) -> None:
        children = self.children.get(row, ())
        self.out.block(len(children).to_bytes(4))
        for child in children:
            self._write_object(child)

    def _write_object(self, row: int) -> None:
        out, objects = self.out, self.objects
        kind = "annotation" if objects.kinds[row] == "tma_core" else objects.kinds[row]
        plane = objects.planes[row].tolist()
        out.begin(schemas.KINDS[kind])
        out.text(objects.names[row] or None)
        if objects.object_colors[row] < 0:
            out.null()
        else:
            out.integer(argb(int(objects.object_colors[row])))
        self._write_metadata(row)
        self._write_measurements(row, compact=kind != "annotation")
        self._write_children(row)
        out.boolean(bool(self.locked[row]))
        self._write_class(class_parts(objects.classes[row]), objects.classes[row])
        self._write_roi(objects.geometries[row], objects.shapes[row], plane)
        out.block(struct.pack(">d", math.nan))  # the class's probability
        if kind == "cell":
            self._write_roi(objects.nuclei[row], "", plane)
        out.end()

    def _write_metadata(self, row: int) -> None:
        entries = dict(self.metadata[row] or {})
        if self.objects.ids[row]:
            entries[schemas.ID_KEY] = self.objects.ids[row]
        if not entries:
            return
        self.out.begin(schemas.METADATA)
        self.out.integer(1)
        for texts in (entries.keys(), entries.values()):
            self.out.array(OBJECTS, len(entries))
            for text in texts:
                self.out.text(text, shared=text != self.objects.ids[row])
        self.out.end()

    def _write_measurements(self, row: int, compact: bool) -> None:
        out = self.out
        columns = self.measurements.items()
        values = {name: column[row] for name, column in columns if not math.isnan(column[row])}
        if not values:
            out.null()
        elif compact:
            out.begin(schemas.FLOAT_LIST, b"\1")
            if not out.repeated(names := ("names", *values)):
                with out.array_list(len(values), names):
                    for name in values:
                        out.text(name, shared=True)
            out.array(FLOATS, len(values), np.array(list(values.values()), ">f4").tobytes())
        else:
            out.begin(schemas.MEASUREMENT_LIST)
            with out.array_list(len(values)):
                for name, value in values.items():
                    out.begin(schemas.MEASUREMENT, struct.pack(">d", value))
                    out.text(name, shared=True)

    def _write_class(self, parts: list[str], name: str) -> None:
        if not parts:
            self.out.null()
        elif not self.out.repeated(key := ("class", name)):
            self.out.begin(schemas.PATH_CLASS, key=key)
            self.out.integer(argb(packed(self.objects.color_of(name))))
            self.out.text(parts[-1])
            self._write_class(parts[:-1], ": ".join(parts[:-1]))

    def _write_roi(self, geometry: shapely.Geometry | None, shape: str, plane: list[int]) -> None:
        if geometry is None:
            return self.out.null()
        c, z, t = plane
        kind, points = geometry.geom_type, shapely.get_coordinates(geometry)
        schema = _VERTEX_ROIS.get(kind)
        if kind == "Polygon" and not shapely.get_num_interior_rings(geometry):
            schema, points = schemas.POLYGON, points[:-1]
        if shape in ("rectangle", "ellipse"):
            x, y, x2, y2 = geometry.bounds
            schema = schemas.RECTANGLE if shape == "rectangle" else schemas.ELLIPSE
            self.out.begin(schema, struct.pack(">iiddddi", c, t, x, x2, y, y2, z))
        elif kind == "LineString" and len(points) == 2:
            self.out.begin(schemas.LINE, struct.pack(">iiddddi", c, t, *points.T.flat, z))
        elif schema:
            self.out.begin(schema, struct.pack(">iii", c, t, z))
            for axis in points.astype(">f4").T:
                self.out.array(FLOATS, len(axis), axis.tobytes())
        else:
            self.out.begin(schemas.GEOMETRY, struct.pack(">iii", c, t, z))
            wkb = shapely.to_wkb(geometry, output_dimension=2, byte_order=0)
            self.out.array(BYTES, len(wkb), wkb)


def _shallow(parents: np.ndarray) -> np.ndarray:
    """Objects in a loop of parents, or nested beyond any real use, go to the top level."""
    ancestors = parents
    for _ in range(MAX_NESTING):
        ancestors = np.where(ancestors < 0, -1, parents[ancestors])
    return np.where(ancestors < 0, parents, -1)
