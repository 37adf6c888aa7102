"""A raster that is filled tile by tile and kept compressed, on disk once it grows."""

import threading
from collections import defaultdict
from tempfile import SpooledTemporaryFile
from typing import Any, Self

import imagecodecs
import numpy as np

from histobridge.raster.grid import Grid, Pixels, Window, mosaic

_BYTES_IN_MEMORY = 64 << 20
_CELL = 512


class TileStore:
    """Windows that were never put read as `fill`, which also sets the dtype and channels."""

    def __init__(self, grid: Grid, fill: Any) -> None:
        self.grid, self._fill = grid, fill
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115 (closed on exit)
        self._lock = threading.Lock()
        self._cells: dict[Window, list[tuple[Window, int, int]]] = defaultdict(list)

    def put(self, window: Window, pixels: Pixels) -> None:
        """Add a tile that overlaps no other."""
        for cell in window.cells(_CELL, _CELL):
            place = cell.intersection(window)
            data = imagecodecs.zstd_encode(pixels[place.within(window)].tobytes(), 1)
            with self._lock:
                self._cells[cell].append((place, self._file.seek(0, 2), len(data)))
                self._file.write(data)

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
