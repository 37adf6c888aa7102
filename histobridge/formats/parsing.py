"""What every reader needs: errors that name the file, and XML that is parsed safely."""

import gc
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import orjson
from lxml import etree
from shapely.errors import GEOSException

from histobridge.errors import InputError, Malformed
from histobridge.geometry import Points
from histobridge.support.text import as_utf8, number, within_size_limit

Int32 = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]

# Only what says that data is wrong. A TypeError or KeyError is a bug of ours, and must surface.
_DAMAGE = (
    Malformed,
    GEOSException,
    UnicodeDecodeError,
    json.JSONDecodeError,
    msgspec.DecodeError,
)


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Turn what a reader finds wrong into one line that names the file."""
    fix = "Save or export it again from the program that made it"
    try:
        with without_garbage_collection():
            yield
    except RecursionError:
        raise InputError(path, f"this {kind} is nested too deeply", fix) from None
    except _DAMAGE as error:
        raise InputError(path, f"this {kind} is damaged ({str(error)[:160]})", fix) from error


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Reading makes millions of containers and no cycles, so collecting only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


Element = etree._Element

# Vertices are nearly all of a file. Regions spelled the usual way become arrays directly, in a
# quarter of a tree's time and a tenth of its memory. Any other spelling is left to lxml.
_NUMBER = rb'"-?+(?:0|[1-9]\d{0,11}+)(?:\.\d++)?+"'
_USUAL_REGION = re.compile(
    rb'(<Region(?: \w++="[^"<]*+")*+>\s*+'
    rb"(?:<Attributes ?+/>|<Attributes>(?:\s*+<Attribute [^<>]*/>)*+\s*+</Attributes>)?+)\s*+"
    rb'<Vertices>((?:\s*+<V(?:ertex)?+ X=%b Y=%b(?: Z="0")?+ ?+/>)++)'
    rb"\s*+</Vertices>\s*+</Region>\s*+" % (_NUMBER, _NUMBER)
)
_UNREAD_ATTRIBUTES = re.compile(rb' (?:Id|Zoom|(?:Length|Area)(?:Microns)?|DisplayId)="[\d.]*+"')
_REGION_ID = re.compile(rb'<Region[^>]*? Id="([\w-]*+)"')
_AXES_TO_COMMAS = bytes.maketrans(b"XY", b",,")
_MARKUP = bytes(set(range(256)) - set(b"XY-.0123456789"))
_GROUP_NUMBER = "histobridge-group"
_BLOCK = 4 << 20
_Groups = dict[str, list[tuple[str, Points]]]


@dataclass(frozen=True)
class Document:
    root: Element
    _groups: _Groups

    def vertices(self, element: Element) -> list[tuple[str, Points]]:
        """The Id and points of the region, or the like regions, that `Vertices` stands for.

        Each element can be asked once, because its points are released to save memory.
        """
        group = self._groups.pop(element.get(_GROUP_NUMBER, ""), None)
        if group:
            return group
        region_id = next(element.iterancestors()).get("Id", "")
        return [(region_id, points_of(list(element.iterchildren("Vertex", "V"))))]


def parse_document(path: Path) -> Document:
    groups: _Groups = {}
    kept, waiting = [], bytearray()
    with within_size_limit(path).open("rb") as file:
        while block := file.read(_BLOCK):
            whole, ending, rest = block.rpartition(b"</Region>")
            if ending:
                kept.append(_extract_vertices(b"".join((waiting, whole, ending)), groups))
                waiting.clear()
            waiting += rest
    return Document(_parse_xml(path, as_utf8(b"".join((*kept, waiting)))), groups)


def _extract_vertices(text: bytes, groups: _Groups) -> bytes:
    """Move the usual regions' vertices into `groups`, and return the XML that is left.

    Neighbours that differ only in their vertices become one empty region with the group's number.
    """
    pieces, last_head = _USUAL_REGION.split(text), None
    lists = [v.replace(b'Z="0"', b"").translate(_AXES_TO_COMMAS, _MARKUP) for v in pieces[2::3]]
    points = np.array(orjson.loads(b"[%b]" % b"".join(lists)[1:]), float).reshape(-1, 2)
    kept, start = [], 0
    for before, head, numbers in zip(pieces[::3], pieces[1::3], lists, strict=False):
        region_id = found[1].decode() if (found := _REGION_ID.match(head)) else ""
        head, end = _UNREAD_ATTRIBUTES.sub(b"", head), start + numbers.count(b",") // 2
        if before or head != last_head:
            stand_in = b'<Vertices %b="%d"/></Region>' % (_GROUP_NUMBER.encode(), len(groups))
            kept += [before, head, stand_in]
            group = groups[str(len(groups))] = []
        group.append((region_id, points[start:end]))
        last_head, start = head, end
    return b"".join([*kept, pieces[-1]])


def _parse_xml(path: Path, text: bytes) -> Element:
    """Parse UTF-8 text, whatever encoding it declares."""
    if b"<!ENTITY" in text:
        raise InputError(
            path, "it declares XML entities, which are never expanded", "Remove its DOCTYPE"
        )
    parser = etree.XMLParser(
        encoding="utf-8", resolve_entities=False, no_network=True, remove_blank_text=True
    )
    try:
        root = etree.fromstring(text.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        cause = re.sub(r",? (line \d+|use XML_PARSE_HUGE).*", "", error.msg, flags=re.DOTALL)
        raise Malformed(cause) from None
    if root.nsmap.get(None):
        raise InputError(path, "its elements are in an XML namespace", "Remove the xmlns attribute")
    return root


def points_of(elements: list[Element]) -> Points:
    """The X and Y attributes of each element."""
    return np.array([(number(e.get("X")), number(e.get("Y"))) for e in elements]).reshape(-1, 2)


def html_color(text: str | None) -> int:
    """'#RRGGBB' as a number, or -1."""
    return int(text[1:], 16) if text and re.fullmatch("#[0-9a-fA-F]{6}", text) else -1
