"""Writing layers and regions, in the skeleton that ImageScope itself saves."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import count

import msgspec
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import GeometryType

from histobridge.annotations import UNCLASSIFIED, Annotations, Color
from histobridge.classes import UNCLASSIFIED_LABEL, packed, unnamed_layer_class, unpacked
from histobridge.formats.aperio.columns import columns_of, layer_attributes, lost_measurements
from histobridge.formats.marks import (
    DESCRIPTION_KEY,
    LINE_TAG,
    MARK_KEY,
    PART_TAG,
    PREDICTED,
    UNCLASSIFIED_TAG,
    tag_value,
)
from histobridge.formats.storage import Output, for_imagescope
from histobridge.geometry import Geometries, made_valid, only, vertex_lists
from histobridge.support.arrays import batches
from histobridge.support.text import sentences

DESCRIPTION_COLUMN, TAG_COLUMN = 1, 2
PEN, RECTANGLE, ELLIPSE, ARROW, RULER, POINT = range(6)

_HEADERS = {9999: "Region", 9997: "Length", 9996: "Area", 9998: "Text"}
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


@dataclass
class _Layer:
    name: str
    id: str
    color: Color
    predicted: bool
    parts: Parts
    attributes: tuple[tuple[str, str], ...] = ()


def write_aperio(parts: Iterable[Annotations], output: Output) -> Iterator[bytes]:
    first, *others = parts
    whole = Annotations.concatenate([first, *others]) if others else first
    ready = for_imagescope(whole, output.slide)
    output.losses.extend([*ready.notes, *aperio_losses(ready)])
    return aperio_xml(ready)


def aperio_xml(annotations: Annotations, tags: Sequence[str] = ()) -> Iterator[bytes]:
    """A whole file, in pieces."""
    scale = f' MicronsPerPixel="{annotations.mpp:.6f}"' if annotations.mpp else ""
    yield f"<Annotations{scale}>\n".encode()
    yield from layers_xml(annotations, None, tags)
    yield b"</Annotations>\n"


def layers_xml(
    annotations: Annotations, first_id: int | None, tags: Sequence[str]
) -> Iterator[bytes]:
    """At least one layer for every class. Ids count from `first_id`, if there is one."""
    layers = _plan(annotations)
    if first_id is None:
        _number(layers)
    else:
        for number, layer in enumerate(layers, first_id):
            layer.id = str(number)
    for layer in layers:
        cells = columns_of(annotations, layer.parts.rows)
        titles = dict.fromkeys(title for row in cells.values() for title in row)
        free = (each for each in count(TAG_COLUMN + 1) if each not in _HEADERS)
        ids = dict(zip(titles, free, strict=False))
        extra = {row: [(ids[k], v) for k, v in cells[row].items()] for row in cells}
        yield _opening(annotations, layer, tags, ids).encode()
        yield from _regions_xml(annotations, layer.parts, annotations.mpp or 0.0, extra)
        yield b"\t\t</Regions>\n\t\t<Plots/>\n\t</Annotation>\n"


def aperio_losses(annotations: Annotations) -> list[str]:
    lost = {
        "measurements": lost_measurements(annotations),
        "ids": annotations.ids != "",
        "parents": annotations.parents >= 0,
        "object types (detection, cell, tile or TMA core)": annotations.kinds != "annotation",
        "nucleus outlines": ~shapely.is_missing(annotations.nuclei),
        "channel, z and time planes": (annotations.planes != (-1, 0, 0)).any(axis=1),
        "own colours": (annotations.object_colors >= 0) & (annotations.layers == ""),
        "locks": annotations.locked,
    }
    return sentences(
        {f"Aperio XML cannot hold the {what} of {{}}.": rows.sum() for what, rows in lost.items()}
    )


def _plan(annotations: Annotations) -> list[_Layer]:
    parts = Parts.of(annotations)
    own_colors = np.where(annotations.layers == "", -1, annotations.object_colors)
    columns = annotations.classes, annotations.layers, own_colors, annotations.predicted
    about = map(layer_attributes, annotations.metadata[parts.rows])
    groups = defaultdict(list)
    for index, key in enumerate(
        zip(*(c[parts.rows].tolist() for c in columns), about, strict=True)
    ):
        groups[key].append(index)
    layers: dict[str, list[_Layer]] = {name: [] for name in [*annotations.class_names, ""]}
    for (name, layer_id, own_color, predicted, said), indices in groups.items():
        group = parts[np.array(indices)]
        color = unpacked(own_color) if own_color >= 0 else annotations.color_of(name)
        # A negative region cuts everything in its layer, so what meets a hole gets another layer.
        sheets = _separate(only(group.geometries, shapely.get_dimensions(group.geometries) == 2))
        layers[name] += [
            _Layer(name, layer_id, color, predicted, group[np.flatnonzero(sheets == sheet)], said)
            for sheet in sorted(set(sheets.tolist()))
        ]
    for name in annotations.class_names:
        empty = _Layer(name, "", annotations.color_of(name), False, parts[:0])
        layers[name] = layers[name] or [empty]
    # Some tools know a class by its layer's position, so further layers follow all first ones.
    return [
        layer for rank in (slice(1), slice(1, None)) for of in layers.values() for layer in of[rank]
    ]


def _number(layers: list[_Layer]) -> None:
    """Keep the Ids that layers were read with, since an unnamed layer has no other identity."""
    taken = set()
    for layer in layers:
        if not layer.id and layer.name == unnamed_layer_class(digits := layer.name.split(" ")[-1]):
            layer.id = digits
        if not layer.id.isdecimal() or layer.id in taken:
            layer.id = ""
        taken.add(layer.id)
    free = (str(number) for number in count(1) if str(number) not in taken)
    for layer in layers:
        layer.id = layer.id or next(free)


def _opening(
    annotations: Annotations, layer: _Layer, extra_tags: Sequence[str], column_ids: dict[str, int]
) -> str:
    rows, name = layer.parts.rows, layer.name
    tags = [PREDICTED] * layer.predicted + list(extra_tags)
    described = bool(column_ids) or any(
        entries and DESCRIPTION_KEY in entries for entries in annotations.metadata[rows]
    )
    has_texts = described or layer.attributes or any(annotations.names[rows])
    if name == UNCLASSIFIED:
        name, tags = UNCLASSIFIED_LABEL, [*tags, UNCLASSIFIED_TAG]
    elif name == unnamed_layer_class(layer.id) and not has_texts:
        name = ""  # as it was read; with texts, an unnamed layer would take them as classes
    headers = dict(_HEADERS)
    if described:
        headers[DESCRIPTION_COLUMN] = "Description"
    has_lines = (shapely.get_dimensions(layer.parts.geometries) == 1).any()
    if layer.predicted or layer.parts.has_siblings.any() or has_lines:
        headers[TAG_COLUMN] = MARK_KEY
    headers |= {number: title for title, number in column_ids.items()}
    attributes = [*layer.attributes, *[("Description", tag_value(tags))] * bool(tags)]
    return (
        f'\t<Annotation Id="{layer.id}" Name={_quoted(name)} ReadOnly="0" NameReadOnly="0" '
        f'LineColorReadOnly="0" Incremental="0" Type="4" LineColor="{packed(layer.color[::-1])}" '
        'Visible="1" Selected="0" MarkupImagePath="" MacroName="">\n'
        + _attributes_xml(attributes, "\t\t")
        + "\t\t<Regions>\n\t\t\t<RegionAttributeHeaders>\n"
        + "".join(
            f'\t\t\t\t<AttributeHeader Id="{number}" Name={_quoted(title)} ColumnWidth="-1"/>\n'
            for number, title in headers.items()
        )
        + "\t\t\t</RegionAttributeHeaders>\n"
    )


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


def _quoted(text: str) -> str:
    return '"' + escape(_NOT_IN_XML.sub("\ufffd", text)).translate(_SPACES) + '"'


def _attributes_xml(attributes: Sequence[tuple[object, str]], indent: str) -> str:
    lines = [
        f'{indent}\t<Attribute Name={_quoted(str(name))} Id="0" Value={_quoted(value)}/>\n'
        for name, value in attributes
    ]
    if not lines:
        return f"{indent}<Attributes/>\n"
    return f"{indent}<Attributes>\n{''.join(lines)}{indent}</Attributes>\n"


def _regions_xml(
    annotations: Annotations, parts: Parts, mpp: float, extra: dict[int, list[tuple[int, str]]]
) -> Iterator[bytes]:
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
            attributes += extra.get(row, ())
            yield (
                f'\t\t\t<Region Id="{number}" Type="{tool}" Zoom="1" Selected="0" ImageLocation="" '
                f'ImageFocus="-1" Length="{length:.1f}" Area="{area:.1f}" '
                f'LengthMicrons="{length * mpp:.1f}" AreaMicrons="{area * mpp**2:.1f}" '
                f"Text={_quoted('' if negative else annotations.names[row])} "
                f'NegativeROA="{negative:d}" InputRegionId="0" Analyze="{area > 0:d}" '
                f'DisplayId="{number}">\n'
                + _attributes_xml([] if negative else attributes, "\t" * 4)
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
        # The row alone could clash with an object in layers that are added later.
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


def _separate(parts: Geometries) -> NDArray[np.intp]:
    """A sheet number for each part, such that no hole meets another part on the same sheet."""
    sheets = np.zeros(len(parts), np.intp)
    holed = np.flatnonzero(shapely.get_num_interior_rings(parts))
    if not len(holed):
        return sheets
    rings, owners = shapely.get_rings(parts[holed], return_index=True)
    is_hole = np.diff(owners, prepend=-1) == 0
    met, hole = shapely.STRtree(shapely.polygons(rings[is_hole])).query(parts, "intersects")
    rivals = defaultdict(set)
    for part, owner in zip(met.tolist(), holed[owners[is_hole]][hole].tolist(), strict=True):
        if part != owner:
            rivals[part].add(owner)
            rivals[owner].add(part)
    sheets[list(rivals)] = -1
    widths = np.ptp(shapely.bounds(parts)[:, ::2], axis=1)
    for part in sorted(rivals, key=lambda part: (-widths[part], part)):
        used = set(sheets[list(rivals[part])].tolist())
        sheets[part] = next(sheet for sheet in count() if sheet not in used)
    return sheets
