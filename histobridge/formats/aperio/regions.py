"""Writing objects as ImageScope's regions."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

import msgspec
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import GeometryType

from histobridge.annotations import Annotations
from histobridge.formats.aperio.tags import LINE_TAG, PART_TAG, tag_value
from histobridge.formats.marks import DESCRIPTION_KEY, PREDICTED
from histobridge.geometry import Geometries, made_valid, vertex_lists
from histobridge.support.arrays import batches

DESCRIPTION_COLUMN, TAG_COLUMN = 1, 2
PEN, RECTANGLE, ELLIPSE, ARROW, RULER, POINT = range(6)

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_SPACES = str.maketrans({"\n": "&#10;", "\r": "&#13;", "\t": "&#9;"})
_VERTEX_START, _VERTEX_END = b'\t\t\t\t\t<Vertex X="', b'" Z="0"/>\n'


@dataclass(frozen=True)
class Parts:
    """The pieces that get an outline each, and the row of the object to which each belongs."""

    geometries: Geometries
    rows: NDArray[np.intp]
    has_siblings: NDArray[np.bool_]

    @classmethod
    def of(cls, annotations: Annotations) -> "Parts":
        wholes = annotations.geometries.copy()
        counts = shapely.get_num_geometries(wholes)
        kinds = shapely.get_type_id(wholes)
        for row in np.flatnonzero((kinds == GeometryType.MULTIPOLYGON) & (counts > 1)):
            wholes[row] = _one_outline(wholes[row]) or wholes[row]
        counts = shapely.get_num_geometries(wholes)
        rows = np.repeat(np.arange(len(wholes)), counts)
        geometries = wholes[rows]
        grouped = shapely.get_type_id(wholes) >= GeometryType.MULTIPOINT
        geometries[grouped[rows]] = shapely.get_parts(wholes[grouped])
        return cls(geometries, rows, counts[rows] > 1)

    def __getitem__(self, index: NDArray[np.intp] | slice) -> "Parts":
        return Parts(self.geometries[index], self.rows[index], self.has_siblings[index])


def _one_outline(lobes: shapely.MultiPolygon) -> shapely.Polygon | None:
    """Lobes that meet at vertices as the single stroke that they were before repair."""
    if shapely.get_num_interior_rings(shapely.get_parts(lobes)).any():
        return None
    rings = vertex_lists(shapely.get_parts(shapely.orient_polygons(lobes)))
    rings_at: dict[tuple[float, ...], list[tuple[int, int]]] = {}
    for number, ring in enumerate(rings):
        for place, point in enumerate(ring[:-1]):
            rings_at.setdefault(tuple(point), []).append((number, place))
    stroke, visited, ahead = [], {0}, rings[0][::-1]
    while ahead:
        stroke.append(point := ahead.pop())
        for number, place in rings_at[tuple(point)]:
            if number not in visited:
                visited.add(number)
                ahead += (rings[number][place + 1 : -1] + rings[number][: place + 1])[::-1]
    if len(visited) < len(rings):
        return None
    outline = shapely.Polygon(stroke)
    return outline if made_valid(np.array([outline]))[0].equals(lobes) else None


def quoted(text: str) -> str:
    return '"' + escape(_NOT_IN_XML.sub("\ufffd", text)).translate(_SPACES) + '"'


def attributes_xml(attributes: list[tuple[object, str]], indent: str) -> str:
    lines = [
        f'{indent}\t<Attribute Name="{name}" Id="0" Value={quoted(value)}/>\n'
        for name, value in attributes
    ]
    if not lines:
        return f"{indent}<Attributes/>\n"
    return f"{indent}<Attributes>\n{''.join(lines)}{indent}</Attributes>\n"


def regions_xml(annotations: Annotations, parts: Parts, mpp: float) -> Iterator[bytes]:
    """One layer's regions: each part's outline, followed by its holes as negative regions."""
    number = 0
    for batch in batches(len(parts.rows)):
        chunk = parts[batch]
        strokes, owners = _strokes(chunk.geometries)
        kinds = shapely.get_type_id(strokes)
        areas = np.zeros(len(strokes))
        closed = kinds == GeometryType.LINEARRING
        areas[closed] = shapely.area(shapely.polygons(strokes[closed]))
        for vertices, owner, negative, kind, length, area in zip(
            vertex_lists(strokes),
            owners.tolist(),
            (np.diff(owners, prepend=-1) == 0).tolist(),
            kinds.tolist(),
            shapely.length(strokes).tolist(),
            areas.tolist(),
            strict=True,
        ):
            number += 1
            row = chunk.rows[owner]
            tool, vertices = _tool(annotations, row, kind, vertices)
            is_line = tool == PEN and kind == GeometryType.LINESTRING
            attributes = _attributes(annotations, row, chunk.has_siblings[owner], is_line)
            yield (
                f'\t\t\t<Region Id="{number}" Type="{tool}" Zoom="1" Selected="0" ImageLocation="" '
                f'ImageFocus="-1" Length="{length:.1f}" Area="{area:.1f}" '
                f'LengthMicrons="{length * mpp:.1f}" AreaMicrons="{area * mpp**2:.1f}" '
                f"Text={quoted('' if negative else annotations.names[row])} "
                f'NegativeROA="{negative:d}" InputRegionId="0" Analyze="{area > 0:d}" '
                f'DisplayId="{number}">\n'
                + attributes_xml([] if negative else attributes, "\t" * 4)
            ).encode()
            yield b"\t\t\t\t<Vertices>\n%b\t\t\t\t</Vertices>\n\t\t\t</Region>\n" % _vertices_xml(
                vertices
            )


def _strokes(parts: Geometries) -> tuple[Geometries, NDArray[np.intp]]:
    """Every ring, line and point in order, and the part that each came from."""
    is_area = shapely.get_type_id(parts) == GeometryType.POLYGON
    owners = np.repeat(np.arange(len(parts)), 1 + shapely.get_num_interior_rings(parts))
    strokes = parts[owners]
    strokes[is_area[owners]] = shapely.get_rings(parts[is_area])
    return strokes, owners


def _tool(
    annotations: Annotations, row: int, kind: int, vertices: list[list[float]]
) -> tuple[int, list[list[float]]]:
    shape = annotations.shapes[row]
    if shape == "rectangle" and len(vertices) == 5:
        return RECTANGLE, vertices[:4]
    if shape == "ellipse":
        return ELLIPSE, [np.min(vertices, axis=0).tolist(), np.max(vertices, axis=0).tolist()]
    if shape == "arrow":
        head_is_last = (annotations.metadata[row] or {}).get("arrowhead") == ">"
        return ARROW, vertices[::-1] if head_is_last else vertices
    if kind == GeometryType.POINT:
        return POINT, vertices
    return RULER if len(vertices) == 2 else PEN, vertices


def _attributes(
    annotations: Annotations, row: int, has_siblings: bool, is_line: bool
) -> list[tuple[object, str]]:
    tags = [PREDICTED] * bool(annotations.predicted[row]) + [LINE_TAG] * is_line
    if has_siblings:
        # The position keeps the code apart from those of layers that are added later.
        place = zlib.crc32(shapely.bounds(annotations.geometries[row]).tobytes())
        tags.append(f"{PART_TAG}{row}-{place:08x}")
    attributes: list[tuple[object, str]] = []
    if description := (annotations.metadata[row] or {}).get(DESCRIPTION_KEY):
        attributes.append((DESCRIPTION_COLUMN, description))
    if tags:
        attributes.append((TAG_COLUMN, tag_value(tags)))
    return attributes


def _vertices_xml(vertices: list[list[float]]) -> bytes:
    # A JSON encoder prints numbers several times faster than string formatting does.
    pairs = msgspec.json.encode(vertices)[2:-2]
    lines = pairs.replace(b"],[", _VERTEX_END + _VERTEX_START).replace(b",", b'" Y="')
    return (_VERTEX_START + lines + _VERTEX_END).replace(b'.0"', b'"')
