"""Finding each region's class. ImageScope has no field for it, so labs use several places."""

import re

from histobridge.annotations import UNCLASSIFIED
from histobridge.classes import UNCLASSIFIED_LABEL, hex_color, unnamed_layer_class
from histobridge.formats.aperio.layers import COUNTER_LAYER, Layer
from histobridge.formats.aperio.tags import UNCLASSIFIED_TAG

# Serial numbers, measurements and hashes name one object, not a class.
_IDENTIFIER = re.compile(r"[\W\d_]+|[0-9a-fA-F-]{12,}|[\d.,]+ ?[µμumn]m.?")
_NUMBERED = re.compile(r".*\d")


def layer_class(layer: Layer, layers: list[Layer], class_from: str) -> str:
    """The class of the layer's regions, unless they carry their own."""
    if layer.type == COUNTER_LAYER and not layer.name:
        layer = next((other for other in layers if other.id == layer.input_id), layer)
    if UNCLASSIFIED_TAG in layer.tags and layer.name == UNCLASSIFIED_LABEL:
        return UNCLASSIFIED
    label = {
        "attribute": layer.attribute,
        "layer": layer.name,
        "id": "",
        "color": hex_color(layer.color) if layer.color else "",
    }.get(class_from, layer.name or layer.attribute)
    return label or unnamed_layer_class(layer.id)


def region_classes(layer: Layer, default: str, class_from: str) -> list[str]:
    texts = [region.text.strip() for region in layer.regions]
    attributes = [region.attribute for region in layer.regions]
    labels = [""] * len(texts)
    if class_from in ("text", "name"):
        labels = texts
    elif class_from == "attribute":
        labels = attributes
    elif class_from == "auto" and default == unnamed_layer_class(layer.id) and not layer.name:
        either = [attribute or text for attribute, text in zip(attributes, texts, strict=True)]
        if layer.texts_are_classes or _look_like_classes(either, layer):
            labels = either
    return [label or default for label in labels]


def _look_like_classes(labels: list[str], layer: Layer) -> bool:
    """True when most regions are labelled, and not with a remark on a few or a number on each."""
    drawn = [
        label
        for label, region in zip(labels, layer.regions, strict=True)
        if not region.negative and region.tool not in ("ruler", "arrow")
    ]
    given = list(filter(None, drawn))
    distinct = set(given)
    if 2 * len(given) <= len(drawn) or any(map(_IDENTIFIER.fullmatch, distinct)):
        return False
    return len(distinct) < len(given) or not all(map(_NUMBERED.fullmatch, distinct))
