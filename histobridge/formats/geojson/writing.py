"""Writing GeoJSON that every QuPath imports. One bad feature would fail the whole file."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import shapely
from msgspec import Raw
from msgspec.json import encode
from shapely.geometry.base import BaseMultipartGeometry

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
from histobridge.geometry import vertex_json
from histobridge.support.parallel import map_ahead
from histobridge.support.text import sentences


def write_geojson(parts: Iterable[Annotations], output: Output) -> Iterator[bytes]:
    """A FeatureCollection in pieces, one feature to a line. The first part declares the classes."""
    origin = bounds_origin(output.slide) if output.slide else output.origin
    prepare = partial(for_qupath, slide=output.slide, origin=origin)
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
    for row, (measurements, metadata, *traits) in enumerate(
        zip(measurement_rows(a), stored_metadata(a), *(c.tolist() for c in columns), strict=True)
    ):
        kind, name, color, class_name, locked, shape, layer, parent = traits
        plane = None if (stated := Plane(*a.planes[row].tolist())) == Plane() else stated
        geometry = _geometry(a.geometries[row], plane)
        geometry.is_ellipse = shape == "ellipse"
        nucleus = None if a.nuclei[row] is None else _geometry(a.nuclei[row], plane)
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
        yield Feature("Feature", a.ids[row] or None, geometry, nucleus, properties)


def _geometry(geometry: shapely.Geometry, plane: Plane | None) -> Geometry:
    return Geometry(geometry.geom_type, Raw(_coordinates(geometry)), plane=plane)


def _coordinates(geometry: shapely.Geometry) -> bytes | bytearray:
    # Not shapely.to_geojson, which needs gigabytes for one sheet of tissue with many holes.
    if isinstance(geometry, BaseMultipartGeometry):
        return b"[%b]" % b",".join(map(_coordinates, geometry.geoms))
    if isinstance(geometry, shapely.Point):
        return vertex_json(geometry)[1:-1]
    if isinstance(geometry, shapely.LineString):
        return vertex_json(geometry)
    text = bytearray(b"[" + vertex_json(geometry.exterior))
    for hole in range(shapely.get_num_interior_rings(geometry)):
        text += b"," + vertex_json(shapely.get_interior_ring(geometry, hole))
    text += b"]"
    return text
