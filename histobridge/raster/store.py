"""A raster that is filled tile by tile and kept compressed, on disk once it grows."""

import struct
import threading
import zlib
from collections import defaultdict
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Self

import imagecodecs
import numpy as np

from histobridge.raster.grid import Grid, Pixels, Window, mosaic

_BYTES_IN_MEMORY = 64 << 20
_CELL = 512
# A tile is its checksum, then its window and length, then for each cell a length and the pixels.
_NUMBER, _HEADER = struct.Struct("<I"), struct.Struct("<4iI")


class TileStore:
    """Windows that were never put read as `fill`, which also sets the dtype and channels.

    With a `path`, the tiles outlive the process. One that was cut off by a kill is dropped.
    """

    def __init__(self, grid: Grid, fill: Any, path: Path | None = None) -> None:
        self.grid, self._fill = grid, fill
        self.finished: set[Window] = set()
        self._lock = threading.Lock()
        self._cells: dict[Window, list[tuple[Window, int, int]]] = defaultdict(list)
        self._file: IO[bytes] = path.open("a+b") if path else SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._file.truncate(self._recover())

    def put(self, window: Window, pixels: Pixels | None) -> None:
        """Add a tile that overlaps no other. None marks it as finished and empty."""
        body = bytearray()
        if pixels is not None:
            for place in window.tiles(_CELL):
                data = imagecodecs.zstd_encode(pixels[place.within(window)].tobytes(), 1)
                body += _NUMBER.pack(len(data)) + data
        record = _HEADER.pack(*window, len(body)) + body
        with self._lock:
            start = self._file.seek(0, 2)
            self._file.write(_NUMBER.pack(zlib.crc32(record)) + record)
            self._file.flush()
            self._index(window, bytes(body), start)

    def read(self, window: Window) -> Pixels:
        pieces = []
        for cell in window.cells(_CELL, _CELL):
            for place, offset, size in self._cells.get(cell, ()):
                if place.intersection(window).area:
                    with self._lock:
                        self._file.seek(offset)
                        data = self._file.read(size)
                    pixels = np.frombuffer(imagecodecs.zstd_decode(data), self._fill.dtype)
                    pieces.append((place, pixels.reshape(*place.shape, *self._fill.shape)))
        return mosaic(window, pieces, self._fill)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def _index(self, window: Window, body: bytes, start: int) -> None:
        self.finished.add(window)
        at = 0
        for cell in window.cells(_CELL, _CELL) if body else ():
            (size,) = _NUMBER.unpack_from(body, at)
            offset = start + 2 * _NUMBER.size + _HEADER.size + at
            self._cells[cell].append((cell.intersection(window), offset, size))
            at += _NUMBER.size + size

    def _recover(self) -> int:
        """Index the whole tiles that the file holds, and return where they end."""
        total, start = self._file.seek(0, 2), self._file.seek(0)
        while start + _NUMBER.size + _HEADER.size <= total:
            (checksum,) = _NUMBER.unpack(self._file.read(_NUMBER.size))
            *window, length = _HEADER.unpack(header := self._file.read(_HEADER.size))
            body = self._file.read(min(length, total - start))
            if zlib.crc32(header + body) != checksum:
                break
            self._index(Window(*window), body, start)
            start = self._file.tell()
        return start
