"""What an ImageScope file says about itself, read apart from its outlines to check them."""

import math
import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from histobridge.annotations import Color
from histobridge.classes import unpacked
from histobridge.formats.compression import is_compressed, unpacked_files
from histobridge.support.text import read_utf8

_COMMENT = re.compile(rb"(?s)<!--.*?-->")
# An attribute may hold a >, but never a <.
_LAYER, _REGION = re.compile(rb"<Annotation\b([^<]*)"), re.compile(rb"<Region\b([^<]*)")
_NEGATIVE = re.compile(rb"""NegativeROA\s*=\s*["'](?:1|(?i:true))["']""")
_BLOCK = 1 << 20
_ANALYSIS = b"3"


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
    for block in _blocks(path):
        pieces = _LAYER.split(_COMMENT.sub(b"", block) if b"!" in block else block)
        for tag, content in zip([None, *pieces[1::2]], pieces[::2], strict=True):
            if tag is not None:
                layers.append(_layer(tag, len(layers) + 1))
            if layers:
                _add_regions(layers[-1], _REGION.findall(content))
    return layers


def _blocks(path: Path) -> Iterator[bytes]:
    """Pieces that end after a region and outside any comment, so that memory stays small."""
    with path.open("rb") as file:
        if b"\0" in file.peek(4)[:4]:  # UTF-16
            yield read_utf8(path)
            return
        waiting = bytearray()
        while block := file.read(_BLOCK):
            whole, ending, rest = block.rpartition(b"</Region>")
            waiting += whole + ending
            if ending and (b"!" not in waiting or waiting.rfind(b"<!--") <= waiting.rfind(b"-->")):
                yield bytes(waiting)
                waiting.clear()
            waiting += rest
        yield bytes(waiting)


def _layer(tag: bytes, place: int) -> StatedLayer:
    number, name, color, kind = (
        b"".join(_values(key, tag)[:1]).strip() for key in (b"Id", b"Name", b"LineColor", b"Type")
    )
    rgb = unpacked(int(bgr))[::-1] if math.isfinite(bgr := _number(color)) else None
    return StatedLayer(number.decode("latin-1") or str(place), bool(name), rgb, kind == _ANALYSIS)


def _add_regions(layer: StatedLayer, tags: list[bytes]) -> None:
    negative = list(filter(_NEGATIVE.search, tags))
    layer.regions += len(tags) - len(negative)
    layer.negative_regions += len(negative)
    text = b"".join(tags)
    for unit, key in enumerate((b"Area", b"AreaMicrons")):
        areas, holes = _values(key, text), _values(key, b"".join(negative))
        # The scripts that write a GeoShape give every region the same area.
        if len(areas) != len(tags) or b"GeoShape" in text:
            layer.areas[unit] = math.nan
        layer.areas[unit] += sum(map(_number, areas)) - 2 * sum(map(_number, holes))


def _values(key: bytes, tags: bytes) -> list[bytes]:
    return re.findall(rb"""%b(?<=\s%b)\s*=\s*["']([^"']*)""" % (key, key), tags)


def drawn_layers(layers: Iterable[StatedLayer], read: Container[str]) -> list[StatedLayer]:
    """Without the layers of analysis results that only repeat drawn outlines."""
    return [layer for layer in layers if not layer.is_analysis or layer.id in read]


def _number(text: bytes) -> float:
    try:
        return float(text.replace(b",", b"."))
    except ValueError:
        return math.nan
