"""Tiles: fitting them to the tissue, storing them, and caching them."""

import struct
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Self

import cachetools
import imagecodecs
import numpy as np

from histobridge.raster.grid import Grid, Raster, Window, content_window, is_uniform, mosaic
from histobridge.support.arrays import Array


def fit_tiles(wanted: Array, longest: int, margin: float) -> list[Window]:
    """Cover the wanted cells with rectangles that cost little once `margin` is added to each.

    All sizes are in cells. No side is longer than `longest`.
    """
    whole = Window(0, 0, wanted.shape[1], wanted.shape[0])

    def trimmed(window: Window) -> Window:
        content = content_window(wanted[window.within(whole)])
        return content._replace(x=content.x + window.x, y=content.y + window.y)

    def cost(window: Window) -> float:
        return (window.width + 2 * margin) * (window.height + 2 * margin) if window.area else 0

    def refined(window: Window) -> list[Window]:
        if not window.area or wanted[window.within(whole)].all():
            return [window] if window.area else []
        x, y, right, bottom = window.bounds
        cuts = [((x, y, at, bottom), (at, y, right, bottom)) for at in range(x + 1, right)]
        cuts += [((x, y, right, at), (x, at, right, bottom)) for at in range(y + 1, bottom)]
        halves = ([trimmed(Window.around(*half)) for half in cut] for cut in cuts)
        first, second = min(halves, key=lambda pair: cost(pair[0]) + cost(pair[1]))
        if cost(first) + cost(second) >= cost(window):
            return [window]
        return refined(first) + refined(second)

    def even_spans(start: int, length: int) -> list[tuple[int, int]]:
        edges = np.linspace(start, start + length, -(-length // longest) + 1).round().astype(int)
        return list(zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True))

    tiles = []
    content = trimmed(whole)
    for top, bottom in even_spans(content.y, content.height):
        band = trimmed(Window.around(content.x, top, content.right, bottom))
        for left, right in even_spans(band.x, band.width):
            tiles += refined(trimmed(Window.around(left, top, right, bottom)))
    return tiles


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

    def put(self, window: Window, pixels: Array | None) -> None:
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

    def read(self, window: Window) -> Array:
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


class TileCache:
    """Keeps the most recently used tiles up to a number of bytes, and always the latest one."""

    def __init__(self, megabytes: int = 48) -> None:
        limit = max(megabytes << 20, 1)
        self._tiles: cachetools.LRUCache[object, Array] = cachetools.LRUCache(
            limit, lambda tile: min(4096 if is_uniform(tile) else tile.nbytes, limit)
        )
        self._lock = threading.Lock()

    def get(self, key: object, decode: Callable[[], Array]) -> Array:
        with self._lock:
            tile = self._tiles.get(key)
        if tile is None:
            tile = decode()  # outside the lock, so that threads decode side by side
            with self._lock:
                self._tiles[key] = tile
        return tile


class Cached:
    """A raster that is costly to compute, kept in tiles. Windows may reach past its edges."""

    def __init__(self, raster: Raster, cache: TileCache, key: object, tile: int = 256) -> None:
        self.grid = raster.grid
        self._raster, self._cache, self._key, self._tile = raster, cache, key, tile

    def read(self, window: Window) -> Array:
        pieces = [
            (cell, self._cache.get((self._key, cell), partial(self._raster.read, cell)))
            for cell in window.cells(self._tile, self._tile)
        ]
        return mosaic(window, pieces, pieces[0][1][0, 0])
