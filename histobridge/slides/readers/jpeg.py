"""JPEG tiles in a TIFF, whose tags and whose own markers often disagree about the colours."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import simplejpeg

from histobridge.support.arrays import Array

# libjpeg takes JFIF for YCbCr before anything else, and then believes Adobe's marker.
_JFIF = b"\xff\xe0\x00\x10JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00"
_ADOBE_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_APP0, _APP14, _SCAN, _FRAMES = 0xE0, 0xEE, 0xDA, (0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA)


class _Header(NamedTuple):
    jfif_at: int | None
    is_rgb: bool | None
    """None if the stream does not tell."""


class JpegTiles:
    def __init__(
        self, tables: bytes | None, is_tagged_rgb: bool, examples: Callable[[], Iterable[bytes]]
    ) -> None:
        """`examples` are a few tiles, in case that only their colours can tell."""
        self._tables, self._is_tagged_rgb = (tables or b"")[2:-2], is_tagged_rgb
        self._examples = examples

    def decode(self, data: bytes, by: int) -> Array:
        """JPEG decodes at a half, a quarter or an eighth of its size for much less work."""
        header = _header(body := self._tables + data[2:])
        is_rgb = header.is_rgb
        if is_rgb is None:
            is_rgb = self._is_tagged_rgb and (header.jfif_at is None or self._looks_like_rgb)
        return _decoded(body, header, is_rgb, by)

    @cached_property
    def _looks_like_rgb(self) -> bool:
        """The wrong reading turns glass pink and tissue green, so the paler one is right."""
        bodies = [self._tables + data[2:] for data in self._examples()]

        def saturation(is_rgb: bool) -> float:
            tiles = (_decoded(body, _header(body), is_rgb, 8) for body in bodies)
            return sum(np.ptp(tile, axis=2).mean() for tile in tiles)

        return saturation(True) < saturation(False)


def _header(body: bytes) -> _Header:
    at, jfif_at, is_rgb = 0, None, None
    while at + 4 < len(body) and (marker := body[at + 1]) != _SCAN:
        if marker == _APP0 and body.startswith(b"JFIF", at + 4):
            jfif_at = at + 4
        elif marker == _APP14 and body.startswith(b"Adobe", at + 4):
            is_rgb = body[at + 15] == 0
        elif marker in _FRAMES and is_rgb is None:
            names, sampling = body[at + 10 : at + 19 : 3], body[at + 11 : at + 19 : 3]
            # Only chroma is ever stored coarser than the rest.
            is_rgb = True if names == b"RGB" else False if len(set(sampling)) > 1 else None
        at += 1 if marker == 0xFF else 2 + int.from_bytes(body[at + 2 : at + 4])
    return _Header(jfif_at, is_rgb)


def _decoded(body: bytes, header: _Header, is_rgb: bool, by: int) -> Array:
    if is_rgb and header.jfif_at:
        body = body.replace(b"JFIF", b"none", 1)
    stream = b"\xff\xd8" + (_ADOBE_RGB if is_rgb else _JFIF) + body
    height, width, _, _ = simplejpeg.decode_jpeg_header(stream)
    return simplejpeg.decode_jpeg(stream, min_width=-(-width // by), min_height=-(-height // by))
