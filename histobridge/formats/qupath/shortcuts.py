"""Reading in one step the three things that every detection in a .qpdata file has.

Each function knows the bytes of the usual case, in which all classes and names were seen before.
It gives the same value as the general reader, which takes over when it returns None. In the
patterns, 'p' is null, 'q....' a reference, 's' an object, 'u' an array and 't' a string.
"""

import re
from dataclasses import dataclass
from struct import Struct, unpack_from
from typing import Any

from histobridge.formats.qupath.java_grammar import FIRST_HANDLE

Found = tuple[Any, int] | None

_ONLY_ID = re.compile(rb"q....uq....\0\0\0\x01q(....)uq....\0\0\0\x01t\0\$([-\w]{36})x", re.DOTALL)
_FLOAT_LIST = re.compile(rb".(?:p|q....)?q(....)uq....(....)", re.DOTALL)
_POLYGON = re.compile(rb".{12}(?:pp|p(sq.{64}))?(uq....(....))", re.DOTALL)
_plane = Struct(">iii").unpack_from
_as_int = int.from_bytes


@dataclass(slots=True)
class Roi:
    """Coordinates as the file has them. They become geometries all at once."""

    tool: str
    x: Any
    y: Any
    plane: tuple[int, int, int]


def only_id(data: bytes, at: int, handles: list[Any]) -> Found:
    found = _ONLY_ID.match(data, at)
    if not found:
        return None
    text = found[2].decode()
    handles += (None, None, text)
    return {handles[_as_int(found[1]) - FIRST_HANDLE]: text}, found.end()


def float_list(data: bytes, at: int, handles: list[Any]) -> Found:
    found = _FLOAT_LIST.match(data, at)
    if not found:
        return None
    names, count = handles[_as_int(found[1]) - FIRST_HANDLE], _as_int(found[2])
    if count != len(names):
        return None
    handles.append(None)
    start = found.end()
    return (names, unpack_from(f">{count}f", data, start)), start + 4 * count


def polygon(data: bytes, at: int, handles: list[Any]) -> Found:
    found = _POLYGON.match(data, at)
    if not found:
        return None
    statistics, array_header, count = found.groups()
    start, size = found.end(), 4 * _as_int(count)
    if not data.startswith(array_header, start + size):
        return None
    second = start + size + len(array_header)
    x, y = data[start : start + size], data[second : second + size]
    handles += (None, x, y) if statistics else (x, y)
    c, t, z = _plane(data, at)
    return Roi("polygon", x, y, (c, z, t)), second + size
