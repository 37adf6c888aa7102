"""JPEG tiles in a TIFF, whose tags and whose own markers often disagree about the colours."""

import struct
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import Image

from histobridge.support.arrays import Array

# libjpeg takes JFIF for YCbCr before anything else, and then believes Adobe's marker.
_JFIF = b"\xff\xe0\x00\x10JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00"
_ADOBE_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_APP0, _APP14, _LOSSLESS = 0xE0, 0xEE, 0xC3
_FRAMES = (0xC0, 0xC1, 0xC2, _LOSSLESS, 0xC9, 0xCA)


class _Header(NamedTuple):
    start: bytes
    """A tile's bytes to the end of its frame's description."""
    width: int
    height: int
    is_lossless: bool
    has_jfif: bool
    is_rgb: bool | None
    """None if the stream does not tell."""


class JpegTiles:
    def __init__(
        self, tables: bytes | None, is_tagged_rgb: bool, examples: Callable[[], Iterable[bytes]]
    ) -> None:
        """`examples` are a few tiles, in case that only their colours can tell."""
        self._tables = (tables or b"")[2:-2].replace(b"JFIF", b"none", 1)
        self._is_tagged_rgb, self._examples = is_tagged_rgb, examples
        self._latest: _Header | None = None

    def decode(self, data: bytes, by: int) -> Array:
        """JPEG decodes at a half, a quarter or an eighth of its size for much less work."""
        header = self._latest
        if header is None or not data.startswith(header.start):
            header = self._latest = _header(data)
        is_rgb = header.is_rgb
        if is_rgb is None:
            is_rgb = self._is_tagged_rgb and (not header.has_jfif or self._looks_like_rgb)
        return self._decoded(data, header, is_rgb, by)

    def _decoded(self, data: bytes, header: _Header, is_rgb: bool, by: int) -> Array:
        if is_rgb and header.has_jfif:
            data = data.replace(b"JFIF", b"none", 1)
        marker = _ADOBE_RGB if is_rgb else _JFIF
        stream = b"".join((data[:2], marker, self._tables, memoryview(data)[2:]))
        if header.is_lossless:  # libjpeg does not shrink these, and would overrun the buffer
            return np.asarray(Image.fromarray(simplejpeg.decode_jpeg(stream)).reduce(by))
        width, height = -(-header.width // by), -(-header.height // by)
        return simplejpeg.decode_jpeg(stream, min_width=width, min_height=height)

    @cached_property
    def _looks_like_rgb(self) -> bool:
        """The wrong reading turns glass pink and tissue green, so the paler one is right."""
        examples = list(self._examples())

        def saturation(is_rgb: bool) -> float:
            tiles = (self._decoded(data, _header(data), is_rgb, 8) for data in examples)
            return sum(np.ptp(tile, axis=2).mean() for tile in tiles)

        return saturation(True) < saturation(False)


def _header(data: bytes) -> _Header:
    at, has_jfif, is_rgb = 2, False, None
    while at + 19 < len(data) and data[at] == 0xFF:
        marker = data[at + 1]
        if marker == _APP0 and data.startswith(b"JFIF", at + 4):
            has_jfif = True
        elif marker == _APP14 and data.startswith(b"Adobe", at + 4):
            is_rgb = data[at + 15] == 0
        elif marker in _FRAMES:
            height, width = struct.unpack_from(">HH", data, at + 5)
            names, sampling = data[at + 10 : at + 19 : 3], data[at + 11 : at + 19 : 3]
            # Only chroma is ever stored coarser than the rest.
            if is_rgb is None and (names == b"RGB" or len(set(sampling)) > 1):
                is_rgb = names == b"RGB"
            return _Header(data[: at + 19], width, height, marker == _LOSSLESS, has_jfif, is_rgb)
        at += 1 if marker == 0xFF else 2 + int.from_bytes(data[at + 2 : at + 4])
    raise ValueError("it is no JPEG")
