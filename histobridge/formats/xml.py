"""Parsing annotation XML safely and quickly."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from lxml import etree

from histobridge.errors import InputError
from histobridge.formats.geometry import Points
from histobridge.formats.text import number

Element = etree._Element

# Vertices are nearly all of a file. Lists spelled the usual way become arrays directly, which
# is several times faster and smaller than a tree. Any other spelling is left to the parser.
_USUAL_VERTICES = re.compile(
    rb'<Vertices>((?:\s*+<V(?:ertex)?+ X="-?+\d++\.?+\d*+" Y="-?+\d++\.?+\d*+"(?: Z="0")?+ ?+/>)++)'
    rb"\s*+</Vertices>"
)
_AXES_TO_SPACES = bytes.maketrans(b"XY", b"  ")
_MARKUP = bytes(set(range(256)) - set(b"XY-.0123456789"))
_ARRAY_NUMBER = "histobridge-array"


@dataclass(frozen=True)
class Document:
    root: Element
    _arrays: list[Points]

    def vertices(self, element: Element) -> Points:
        """The points of a `Vertices` element."""
        if (index := element.get(_ARRAY_NUMBER)) is not None:
            return self._arrays[int(index)]
        return points_of(list(element.iterchildren("Vertex", "V")))


def parse_document(path: Path, text: bytes) -> Document:
    arrays: list[Points] = []

    def set_aside(match: re.Match[bytes]) -> bytes:
        numbers = match[1].replace(b'Z="0"', b"").translate(_AXES_TO_SPACES, _MARKUP)
        arrays.append(np.fromstring(numbers, sep=" ").reshape(-1, 2))
        return b'<Vertices %b="%d"/>' % (_ARRAY_NUMBER.encode(), len(arrays) - 1)

    return Document(parse_xml(path, _USUAL_VERTICES.sub(set_aside, text)), arrays)


def parse_xml(path: Path, text: bytes) -> Element:
    """Parse UTF-8 text, whatever encoding it declares."""
    if b"<!ENTITY" in text:
        raise InputError(
            path, "it declares XML entities, which are never expanded", "Remove its DOCTYPE"
        )
    parser = etree.XMLParser(
        encoding="utf-8", resolve_entities=False, no_network=True, remove_blank_text=True
    )
    try:
        return etree.fromstring(text.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        cause = re.sub(r",? (line \d+|use XML_PARSE_HUGE).*", "", error.msg, flags=re.DOTALL)
        raise ValueError(cause) from None


def points_of(elements: list[Element]) -> Points:
    """The X and Y attributes of each element."""
    return np.array([(number(e.get("X")), number(e.get("Y"))) for e in elements]).reshape(-1, 2)


def html_color(text: str | None) -> int:
    """'#RRGGBB' as a number, or -1."""
    return int(text[1:], 16) if text and re.fullmatch("#[0-9a-fA-F]{6}", text) else -1
