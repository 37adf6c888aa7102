"""The layers and regions of a file, as it spells them."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from histobridge.annotations import Color
from histobridge.classes import unpacked
from histobridge.formats.marks import LINE_TAG, TAG_PREFIX
from histobridge.formats.parsing import Document, Element
from histobridge.geometry import Points
from histobridge.support.text import number

ALGORITHM_LAYER, COUNTER_LAYER = "3", "9"

# ImageScope numbers its tools. HALO, and scripts in their GeoShape attribute, name them.
_TOOLS = {
    "1": "rectangle",
    "2": "ellipse",
    "3": "arrow",
    "4": "ruler",
    "5": "points",
    "rectangle": "rectangle",
    "ellipse": "ellipse",
    "ruler": "ruler",
    "pin": "points",
    "points": "points",
    "line": "line",
    "polyline": "line",
    "area": "rings",
}
_TRUE = ("1", "true", "True", "TRUE")
_NO_VERTICES = np.empty((0, 2))
_DESCRIPTION = "Description"
_FIXED_COLUMN = re.compile(r"-\d+|999[6-9]")  # Region, Length, Area and Text


@dataclass(slots=True)
class Region:
    tool: str
    vertices: Points
    negative: bool
    text: str
    attribute: str
    comments: str
    tags: list[str]
    id: str
    input_id: str
    """In an analysis layer, the Id of the region that was analysed."""
    description: str
    columns: dict[str, str]
    """The other columns by their titles. Regions may share it, so it is never changed."""


@dataclass
class Layer:
    id: str
    type: str
    name: str
    attribute: str
    color: Color | None
    input_id: str
    tags: list[str]
    regions: list[Region]
    texts_are_classes: bool
    attributes: list[tuple[str, str]]
    has_plots: bool


def read_layers(document: Document) -> list[Layer]:
    elements = document.root.iter("Annotation")
    return [_layer(document, element, place) for place, element in enumerate(elements, 1)]


def _layer(document: Document, element: Element, place: int) -> Layer:
    tags, attributes = _read_attributes(element.find("Attributes"))
    layer_type = element.get("Type", "")
    # A label is typed over the name 'Description', or as its value.
    labels = [value if name.lower() in ("", "description") else name for name, value in attributes]
    color = number(element.get("LineColor", "").strip() or "nan")
    titles = _column_titles(element)
    regions = [
        each for region in element.iter("Region") for each in _regions(document, region, titles)
    ]
    if layer_type == COUNTER_LAYER:
        for region in regions:
            region.tool = "points"
    first = element.find("Regions/Region")
    return Layer(
        id=element.get("Id", "").strip() or str(place),
        type=layer_type,
        name=(element.get("Name") or element.get("LayerName", "")).strip(),
        attribute="" if layer_type == ALGORITHM_LAYER else next(filter(None, labels), ""),
        color=unpacked(int(color))[::-1] if math.isfinite(color) else None,
        input_id=(element.findtext("InputAnnotationId") or element.get("InputAnnotationId", "")),
        tags=tags,
        regions=regions,
        texts_are_classes=first is not None and "GeoShape" in first.attrib,
        attributes=attributes,
        has_plots=element.find("Plots/*") is not None,
    )


def _column_titles(layer: Element) -> dict[str, str]:
    """A region's attribute is named by the Id of its column. No two titles are the same."""
    titles = {
        column: header.get("Name", "").strip() or f"Column {column}"
        for header in layer.iterfind("Regions/RegionAttributeHeaders/AttributeHeader")
        if not _FIXED_COLUMN.fullmatch(column := header.get("Id", "").strip())
    }
    return dict(zip(titles, numbered(titles.values()), strict=True))


def numbered(names: Iterable[str]) -> Iterator[str]:
    """A name that comes again is followed by (2), (3) and so on."""
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name} ({seen[name]})"


def _columns(attributes: list[tuple[str, str]], titles: dict[str, str]) -> dict[str, str]:
    """Scripts write no headers. They name an attribute themselves, or number it."""
    filled = [
        (titles.get(name) or (_DESCRIPTION if name.isdecimal() or not name else name), value)
        for name, value in attributes
        if value
    ]
    return dict(zip(numbered(name for name, _ in filled), (v for _, v in filled), strict=True))


def _regions(document: Document, element: Element, titles: dict[str, str]) -> list[Region]:
    group, attribute, comments = [(element.get("Id", ""), _NO_VERTICES)], "", ""
    columns: dict[str, str] = {}
    tags: list[str] = []
    for child in element:
        if child.tag == "Vertices":
            group = document.vertices(child)
        elif not len(child):
            continue
        elif child.tag == "Attributes":
            tags, others = _read_attributes(child)
            attribute = next((value for _, value in others if value), "")
            columns = _columns(others, titles)
        elif child.tag == "Comments":
            comments = "\n".join(comment.get("Body", "") for comment in child)
    # Where there is a GeoShape, Type holds the number of a class.
    tool = _TOOLS.get((element.get("GeoShape") or element.get("Type", "")).lower(), "polygon")
    if LINE_TAG in tags or element.get("HasEndcaps") in _TRUE:
        tool = "line"
    text = element.get("Text", "")
    negative = element.get("NegativeROA") in _TRUE
    text = "" if text == "null" else text
    source, remark = element.get("InputRegionId", ""), columns.pop(_DESCRIPTION, "")
    return [
        Region(tool, xy, negative, text, attribute, comments, tags, own, source, remark, columns)
        for own, xy in group
    ]


def _read_attributes(attributes: Element | None) -> tuple[list[str], list[tuple[str, str]]]:
    """Our words in an `Attributes` element, and the name and value of everything else."""
    words, others = [], []
    for attribute in () if attributes is None else attributes:
        value = attribute.get("Value", "").strip()
        if value.startswith(TAG_PREFIX):
            words += value.split()[1:]
        else:
            others.append((attribute.get("Name", "").strip(), value))
    return words, others
