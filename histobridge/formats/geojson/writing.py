"""Writing GeoJSON that every QuPath imports. One bad feature would fail the whole file."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import shapely
from msgspec import Raw
from msgspec.json import encode

from histobridge.annotations import Annotations
from histobridge.classes import class_parts, packed, tidy_name, unpacked
from histobridge.formats.frames import bounds_origin
from histobridge.formats.geojson.schema import (
    Feature,
    FileExtras,
    Geometry,
    ObjectExtras,
    Plane,
    Properties,
)
from histobridge.formats.marks import MISSING_CORE_KEY, stored_metadata
from histobridge.formats.measurements import count_infinite, measurement_rows
from histobridge.formats.storage import Output, for_qupath
from histobridge.geometry import Geometries, only, vertex_texts
from histobridge.support.arrays import batches
from histobridge.support.parallel import map_ahead
from histobridge.support.text import sentences


def write_geojson(parts: Iterable[Annotations], output: Output) -> Iterator[bytes]:
    """A FeatureCollection in pieces, one feature to a line. The first part declares the classes."""
    origin = bounds_origin(output.slide) if output.slide else output.origin
    prepare = partial(for_qupath, slide=output.slide, origin=origin, are_traced=output.are_traced)
    separator = b"\n"
    for number, part in enumerate(map_ahead(prepare, parts, 1)):
        infinite = {"Left out infinite measurements of {}.": count_infinite(part)}
        output.losses.extend([*part.notes, *sentences(infinite)])
        if not number:
            colors = {name: _color(part, name) for name in part.class_names}
            extras = FileExtras(origin, colors, part.mpp and float(part.mpp))
            yield b'{"type":"FeatureCollection","histobridge":%b,"features":[' % encode(extras)
        for feature in _features(part):
            yield from (separator, encode(feature))
            separator = b",\n"
    yield b"\n]}\n"


def _color(annotations: Annotations, name: str) -> tuple[int, int, int]:
    return unpacked(packed(annotations.color_of(name)))


def _spelling(name: str) -> str:
    """QuPath splits a name at its colons and refuses an empty part."""
    parts = class_parts(name)
    return tidy_name(name) if len(parts) > name.count(":") else ": ".join(parts)


def _features(annotations: Annotations) -> Iterator[Feature]:
    a = annotations
    # From 0.4, QuPath refuses a class that has no colour.
    classes = {
        name: {"name": _spelling(name), "color": _color(a, name)}
        for name in a.class_names
        if class_parts(name)
    }
    parents = np.append(a.ids, "")[a.parents]
    columns = (a.kinds, a.names, a.object_colors, a.classes, a.locked, a.shapes, a.layers, parents)
    for geometry, nucleus, measurements, metadata, is_placed, plane, object_id, *traits in zip(
        _geometries(a.geometries),
        _geometries(a.nuclei) if a.nuclei.astype(bool).any() else [None] * len(a),
        measurement_rows(a),
        stored_metadata(a),
        (a.planes != (-1, 0, 0)).any(axis=1).tolist(),
        a.planes,
        a.ids,
        *(column.tolist() for column in columns),
        strict=True,
    ):
        assert geometry is not None
        kind, name, color, class_name, locked, shape, layer, parent = traits
        geometry.is_ellipse = shape == "ellipse"
        for part in filter(None, (geometry, nucleus)) if is_placed else ():
            part.plane = Plane(*plane.tolist())
        extras = ObjectExtras("" if geometry.is_ellipse else shape, layer, parent)
        is_core = kind == "tma_core"
        properties = Properties(
            objectType="tmaCore" if is_core else kind,
            name=name or None,
            color=unpacked(color) if color >= 0 else None,
            classification=classes.get(class_name),
            isLocked=locked or None,
            isMissing=MISSING_CORE_KEY in (metadata or ()) if is_core else None,
            measurements=measurements or None,
            metadata=metadata or None,
            histobridge=extras if extras.shape or extras.layer or extras.parent else None,
        )
        yield Feature("Feature", object_id or None, geometry, nucleus, Raw(encode(properties)))


def _geometries(geometries: Geometries) -> Iterator[Geometry | None]:
    for rows in batches(len(geometries)):
        batch = geometries[rows]
        one_ring = (shapely.get_type_id(batch) == shapely.GeometryType.POLYGON) & (
            shapely.get_num_interior_rings(batch) == 0
        )
        for geometry, ring in zip(batch, vertex_texts(only(batch, one_ring)), strict=True):
            if ring != b"[]":
                yield Geometry("Polygon", Raw(b"[%b]" % ring))
            elif geometry is None:
                yield None
            else:
                yield Geometry(geometry.geom_type, Raw(_coordinates(geometry)))


def _coordinates(geometry: shapely.Geometry) -> bytes | bytearray:
    if geometry.geom_type.startswith("Multi"):
        return b"[%b]" % b",".join(map(_coordinates, shapely.get_parts(geometry)))
    if geometry.geom_type != "Polygon":
        (points,) = vertex_texts(np.array([geometry]))
        return points[1:-1] if geometry.geom_type == "Point" else points
    text = bytearray(b"[" + vertex_texts(np.array([geometry.exterior]))[0])
    holes = np.arange(shapely.get_num_interior_rings(geometry))
    for rows in batches(len(holes)):
        text += b"," + b",".join(vertex_texts(shapely.get_interior_ring(geometry, holes[rows])))
    text += b"]"
    return text
