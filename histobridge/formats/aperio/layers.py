"""The layers and regions of a file, as they were drawn."""

from dataclasses import dataclass

import numpy as np

from histobridge.annotations import Color
from histobridge.classes import unpacked
from histobridge.formats.aperio.tags import LINE_TAG, read_attributes
from histobridge.formats.xml import Document, Element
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


@dataclass(slots=True)
class Region:
    tool: str
    vertices: Points
    negative: bool
    text: str
    attribute: str
    comments: str
    tags: list[str]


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


def read_layers(document: Document) -> list[Layer]:
    elements = document.root.iter("Annotation")
    return [_layer(document, element, place) for place, element in enumerate(elements, 1)]


def _layer(document: Document, element: Element, place: int) -> Layer:
    tags, attributes = read_attributes(element.find("Attributes"))
    layer_type = element.get("Type", "")
    # A label is typed over the name 'Description', or as its value.
    labels = [value if name.lower() in ("", "description") else name for name, value in attributes]
    color = element.get("LineColor", "").strip()
    regions = [each for region in element.iter("Region") for each in _regions(document, region)]
    if layer_type == COUNTER_LAYER:
        for region in regions:
            region.tool = "points"
    first = element.find("Regions/Region")
    return Layer(
        id=element.get("Id", "").strip() or str(place),
        type=layer_type,
        name=(element.get("Name") or element.get("LayerName", "")).strip(),
        attribute="" if layer_type == ALGORITHM_LAYER else next(filter(None, labels), ""),
        color=unpacked(int(number(color)))[::-1] if color else None,
        input_id=(element.findtext("InputAnnotationId") or element.get("InputAnnotationId", "")),
        tags=tags,
        regions=regions,
        texts_are_classes=first is not None and "GeoShape" in first.attrib,
    )


def _regions(document: Document, element: Element) -> list[Region]:
    group, attribute, comments = [_NO_VERTICES], "", ""
    tags: list[str] = []
    for child in element:
        if child.tag == "Vertices":
            group = document.vertices(child)
        elif not len(child):
            continue
        elif child.tag == "Attributes":
            tags, others = read_attributes(child)
            attribute = next((value for _, value in others if value), "")
        elif child.tag == "Comments":
            comments = "\n".join(comment.get("Body", "") for comment in child)
    # Where there is a GeoShape, Type holds the number of a class.
    tool = _TOOLS.get((element.get("GeoShape") or element.get("Type", "")).lower(), "polygon")
    if LINE_TAG in tags or element.get("HasEndcaps") in _TRUE:
        tool = "line"
    text = element.get("Text", "")
    negative = element.get("NegativeROA") in _TRUE
    text = "" if text == "null" else text
    return [Region(tool, vertices, negative, text, attribute, comments, tags) for vertices in group]
