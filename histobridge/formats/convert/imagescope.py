"""What an ImageScope file says about itself, read apart from its outlines to check them."""

import math
import re
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from histobridge.annotations import Color
from histobridge.classes import unpacked
from histobridge.formats.compression import is_compressed, unpacked_files
from histobridge.support.text import read_utf8

_TAG = re.compile(
    rb"""(?s)<(?:!--.*?-->|(Annotation|Region)\b((?:[^>"']++|"[^"]*+"|'[^']*+')*+)>)"""
)
_ATTRIBUTE = re.compile(
    rb"""\s(Id|Type|Name|LineColor|Area|AreaMicrons|NegativeROA|GeoShape)\s*=\s*["']\s*([^"']*)"""
)
_ANALYSIS = b"3"
_TRUE = (b"1", b"true")


@dataclass
class StatedLayer:
    id: str
    has_name: bool
    color: Color | None
    is_analysis: bool
    regions: int = 0
    negative_regions: int = 0
    areas: list[float] = field(default_factory=lambda: [0.0, 0.0])
    """In px² and µm², less those of negative regions. NaN unless every region states its own."""


def stated_layers(path: Path) -> list[StatedLayer]:
    if is_compressed(path):
        with unpacked_files(path) as copies:
            return [layer for copy in copies.values() if copy for layer in stated_layers(copy)]
    layers: list[StatedLayer] = []
    for tag in _TAG.finditer(read_utf8(path)):
        stated = dict(_ATTRIBUTE.findall(tag[2] or b""))
        if tag[1] == b"Annotation":
            number = stated.get(b"Id", b"").strip().decode(errors="replace") or str(len(layers) + 1)
            name, bgr = stated.get(b"Name"), _number(stated.get(b"LineColor", b""))
            color = unpacked(int(bgr))[::-1] if math.isfinite(bgr) else None
            layers.append(StatedLayer(number, bool(name), color, stated.get(b"Type") == _ANALYSIS))
        elif tag[1] and layers:
            layer, is_negative = layers[-1], stated.get(b"NegativeROA", b"").lower() in _TRUE
            layer.regions += not is_negative
            layer.negative_regions += is_negative
            for unit, key in enumerate((b"Area", b"AreaMicrons")):
                # The scripts that write a GeoShape give every region the same area.
                area = math.nan if b"GeoShape" in stated else _number(stated.get(key, b""))
                layer.areas[unit] += -area if is_negative else area
    return layers


def drawn_layers(layers: Iterable[StatedLayer], read: Container[str]) -> list[StatedLayer]:
    """Without the layers of analysis results that only repeat drawn outlines."""
    return [layer for layer in layers if not layer.is_analysis or layer.id in read]


def _number(text: bytes) -> float:
    try:
        return float(text.replace(b",", b"."))
    except ValueError:
        return math.nan
