"""Writing layers, in the skeleton that ImageScope itself saves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import shapely

from histobridge.annotations import UNCLASSIFIED, Annotations, Color
from histobridge.classes import UNCLASSIFIED_LABEL, packed, unnamed_layer_class, unpacked
from histobridge.formats.aperio.negatives import separate
from histobridge.formats.aperio.regions import (
    DESCRIPTION_COLUMN,
    TAG_COLUMN,
    Parts,
    attributes_xml,
    quoted,
    regions_xml,
)
from histobridge.formats.aperio.tags import UNCLASSIFIED_TAG, tag_value
from histobridge.formats.marks import DESCRIPTION_KEY, MARK_KEY, PREDICTED
from histobridge.geometry import only
from histobridge.support.text import sentences

_HEADERS = {9999: "Region", 9997: "Length", 9996: "Area", 9998: "Text"}


@dataclass
class _Layer:
    name: str
    id: str
    color: Color
    predicted: bool
    parts: Parts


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
        yield _opening(annotations, layer, tags).encode()
        yield from regions_xml(annotations, layer.parts, annotations.mpp or 0.0)
        yield b"\t\t</Regions>\n\t\t<Plots/>\n\t</Annotation>\n"


def aperio_losses(annotations: Annotations) -> list[str]:
    measured = np.zeros(len(annotations), bool)
    for column in annotations.measurements.values():
        measured |= ~np.isnan(column)
    kept_keys = {DESCRIPTION_KEY, "arrowhead"}
    lost = {
        "measurements": measured,
        "ids": annotations.ids != "",
        "parents": annotations.parents >= 0,
        "object types (detection, cell, tile or TMA core)": annotations.kinds != "annotation",
        "nucleus outlines": ~shapely.is_missing(annotations.nuclei),
        "channel, z and time planes": (annotations.planes != (-1, 0, 0)).any(axis=1),
        "own colours": (annotations.object_colors >= 0) & (annotations.layers == ""),
        "locks": annotations.locked,
        "metadata": np.array([bool(m and m.keys() - kept_keys) for m in annotations.metadata]),
    }
    return sentences(
        {f"Aperio XML cannot hold the {what} of {{}}.": rows.sum() for what, rows in lost.items()}
    )


def _plan(annotations: Annotations) -> list[_Layer]:
    parts = Parts.of(annotations)
    own_colors = np.where(annotations.layers == "", -1, annotations.object_colors)
    columns = annotations.classes, annotations.layers, own_colors, annotations.predicted
    groups = defaultdict(list)
    for index, key in enumerate(zip(*(c[parts.rows].tolist() for c in columns), strict=True)):
        groups[key].append(index)
    layers: dict[str, list[_Layer]] = {name: [] for name in [*annotations.class_names, ""]}
    for (name, layer_id, own_color, predicted), indices in groups.items():
        group = parts[np.array(indices)]
        color = unpacked(own_color) if own_color >= 0 else annotations.color_of(name)
        # A negative cuts all that it meets in its layer, so islands and overlaps get further ones.
        sheets = separate(only(group.geometries, shapely.get_dimensions(group.geometries) == 2))
        layers[name] += [
            _Layer(name, layer_id, color, predicted, group[np.flatnonzero(sheets == sheet)])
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


def _opening(annotations: Annotations, layer: _Layer, extra_tags: Sequence[str]) -> str:
    rows, name = layer.parts.rows, layer.name
    tags = [PREDICTED] * layer.predicted + list(extra_tags)
    described = any(
        entries and DESCRIPTION_KEY in entries for entries in annotations.metadata[rows]
    )
    if name == UNCLASSIFIED:
        name, tags = UNCLASSIFIED_LABEL, [*tags, UNCLASSIFIED_TAG]
    elif name == unnamed_layer_class(layer.id) and not (described or any(annotations.names[rows])):
        name = ""  # as it was read; with text on its regions, that might pass for the class
    headers = dict(_HEADERS)
    if described:
        headers[DESCRIPTION_COLUMN] = "Description"
    has_lines = (shapely.get_dimensions(layer.parts.geometries) == 1).any()
    if layer.predicted or layer.parts.has_siblings.any() or has_lines:
        headers[TAG_COLUMN] = MARK_KEY
    return (
        f'\t<Annotation Id="{layer.id}" Name={quoted(name)} ReadOnly="0" NameReadOnly="0" '
        f'LineColorReadOnly="0" Incremental="0" Type="4" LineColor="{packed(layer.color[::-1])}" '
        'Visible="1" Selected="0" MarkupImagePath="" MacroName="">\n'
        + attributes_xml([("Description", tag_value(tags))] if tags else [], "\t\t")
        + "\t\t<Regions>\n\t\t\t<RegionAttributeHeaders>\n"
        + "".join(
            f'\t\t\t\t<AttributeHeader Id="{number}" Name="{title}" ColumnWidth="-1"/>\n'
            for number, title in headers.items()
        )
        + "\t\t\t</RegionAttributeHeaders>\n"
    )
