"""Reading the usual detection in a few steps, since a file can hold a million of them.

That is a polygon with an id, measurements and a class, whose names all occurred before. Anything
else gives None and is left to the general reader. In the patterns, 'p' is null, 'q....' is a
reference, 's' starts an object, 'u' an array, 't' a string and 'w' a block, and 'x' is an end.
"""

import re
from functools import cache
from struct import Struct
from typing import Any

from histobridge.formats.qupath import schemas
from histobridge.formats.qupath.java_grammar import FIRST_HANDLE

_START = re.compile(
    rb"pp(sq....q....uq....\0\0\0\x01q....)uq....\0\0\0\x01t\0\$([-\w]{36})x"
    rb"(?:p|(sq.....(?:p|q....)?q....)uq....(....))",
    re.DOTALL,
)
_LOCK_AND_CLASS = re.compile(rb"w\x04\0\0\0\0(q....(?:p|q....))", re.DOTALL)
_POLYGON = re.compile(rb"(sq.{16})(?:pp|p(s)q.{64})?(uq....(....))", re.DOTALL)
_PROBABILITY = b"w\x08"

Roi = tuple[str, Any, Any, tuple[int, int, int]]
"""The tool, x and y as the file has them, and the plane. They become geometries all at once."""


class UsualDetections:
    """What a run of references means is worked out once for each spelling of it."""

    def __init__(self, handles: list[Any]) -> None:
        self._handles = handles
        self._is_id = cache(self._parse_is_id)
        self._measurements = cache(self._parse_measurements)
        self._lock_and_class = cache(self._parse_lock_and_class)
        self._plane = cache(self._parse_plane)

    def read(self, data: bytes, at: int, is_cell: bool) -> tuple[Any, ...] | None:
        """The id, measurements, lock, class, outline and nucleus, and where the object ends."""
        start = _START.match(data, at)
        if not start or not self._is_id(start[1]):
            return None
        object_id, list_header, count = start[2].decode(), start[3], start[4]
        at, measurements = start.end(), None
        inner: list[Any] = [None, None, None, object_id]
        if list_header:
            names, values = self._measurements(list_header, count)
            if values is None:
                return None
            measurements = names, values.unpack_from(data, at)
            at += values.size
            inner += (measurements, None)
        middle = _LOCK_AND_CLASS.match(data, at)
        if not middle:
            return None
        outline, at = self._polygon(data, middle.end(), inner)
        if not outline or not data.startswith(_PROBABILITY, at):
            return None
        nucleus, at = self._polygon(data, at + 10, inner) if is_cell else (None, at + 10)
        if data[at] != 0x78:
            return None
        locked, class_name = self._lock_and_class(middle[1])
        self._handles += inner
        return object_id, measurements, locked, class_name, outline, nucleus, at + 1

    def _polygon(self, data: bytes, at: int, inner: list[Any]) -> tuple[Roi | None, int]:
        if data[at] == 0x70:
            return None, at + 1
        found = _POLYGON.match(data, at)
        if found:
            header, has_statistics, array_header, count = found.groups()
            x_start, size = found.end(), 4 * int.from_bytes(count)
            y_start = x_start + size + len(array_header)
            plane = self._plane(header)
            if plane and data.startswith(array_header, x_start + size):
                x, y = data[x_start : x_start + size], data[y_start : y_start + size]
                roi = "polygon", x, y, plane
                inner += (roi, None, x, y) if has_statistics else (roi, x, y)
                return roi, y_start + size
        return None, at

    def _at(self, spelling: bytes, start: int) -> Any:
        return self._handles[int.from_bytes(spelling[start:][:4]) - FIRST_HANDLE]

    def _parse_is_id(self, spelling: bytes) -> bool:
        found = self._at(spelling, 2).name, self._at(spelling, -4)
        return found == (schemas.METADATA.name, schemas.ID_KEY)

    def _parse_measurements(self, spelling: bytes, count: bytes) -> tuple[Any, Struct | None]:
        names = self._at(spelling, -4)
        is_floats = self._at(spelling, 2).name == schemas.FLOAT_LIST.name
        usual = is_floats and len(names) == int.from_bytes(count)
        return names, Struct(f">{len(names)}f") if usual else None

    def _parse_lock_and_class(self, spelling: bytes) -> tuple[bool, str | None]:
        return self._at(spelling, 1), self._at(spelling, 6) if len(spelling) > 6 else None

    def _parse_plane(self, spelling: bytes) -> tuple[int, int, int] | None:
        c, t, z = Struct(">iii").unpack(spelling[6:])
        return (c, z, t) if self._at(spelling, 2).name == schemas.POLYGON.name else None
