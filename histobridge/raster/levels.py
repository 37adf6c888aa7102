"""One stored resolution of an image, decoded tile by tile through a shared cache."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from histobridge.errors import InputError
from histobridge.raster.grid import Pixels, Raster, Window, is_uniform, mosaic

DAMAGED_FIX = "Copy the file again from its source"


class TileCache:
    """Keeps the most recently used tiles up to a number of bytes, and always the latest one."""

    def __init__(self, megabytes: int = 48) -> None:
        self._free = megabytes << 20
        self._tiles: OrderedDict[object, Pixels] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: object, decode: Callable[[], Pixels]) -> Pixels:
        with self._lock:
            if key in self._tiles:
                self._tiles.move_to_end(key)
                return self._tiles[key]
        tile = decode()
        with self._lock:
            if key not in self._tiles:
                self._tiles[key] = tile
                self._free -= _cost(tile)
                while self._free < 0 and len(self._tiles) > 1:
                    self._free += _cost(self._tiles.popitem(last=False)[1])
        return tile


def _cost(tile: Pixels) -> int:
    return 4096 if is_uniform(tile) else tile.nbytes


@dataclass(frozen=True)
class Level:
    path: Path
    width: int
    height: int
    scale: tuple[float, float]
    """Full-resolution pixels per pixel, across and down."""
    tile: tuple[int, int]
    decode: Callable[[Window], Pixels] = field(compare=False)
    """Gives the pixels of one whole cell of the tile lattice, or at least those in the image."""
    reduction: int = 1
    """How much smaller than stored the tiles are decoded."""

    @property
    def window(self) -> Window:
        return Window(0, 0, self.width, self.height)

    def read(self, window: Window, fill: Any, cache: TileCache) -> Pixels:
        cells = window.intersection(self.window).cells(*self.tile)
        pieces = [(cell.intersection(self.window), self._tile(cell, cache)) for cell in cells]
        return mosaic(window, pieces, fill)

    def _tile(self, cell: Window, cache: TileCache) -> Pixels:
        try:
            return cache.get((self, cell), lambda: self.decode(cell))
        except Exception as error:  # every codec has its own exception classes
            x, y = round(cell.x * self.scale[0]), round(cell.y * self.scale[1])
            cause = f"the pixels at ({x}, {y}) cannot be read ({error})"
            raise InputError(self.path, cause, DAMAGED_FIX) from error


def level_scale(full: tuple[int, int], level: tuple[int, int]) -> tuple[float, float]:
    """A level spans the whole image, so each axis has its own ratio.

    The exception is a size that was rounded up: there the last pixel hangs over the edge.
    """
    whole = 2 ** round(math.log2(max(full) / max(level)))
    if all(-(-side // whole) == small for side, small in zip(full, level, strict=True)):
        return whole, whole
    return full[0] / level[0], full[1] / level[1]


class Cached:
    """A raster that is costly to compute, kept in tiles. Windows may reach past its edges."""

    def __init__(self, raster: Raster, cache: TileCache, key: object, tile: int = 256) -> None:
        self.grid = raster.grid
        self._raster, self._cache, self._key, self._tile = raster, cache, key, tile

    def read(self, window: Window) -> Pixels:
        pieces = [
            (cell, self._cache.get((self._key, cell), partial(self._raster.read, cell)))
            for cell in window.cells(self._tile, self._tile)
        ]
        return mosaic(window, pieces, pieces[0][1][0, 0])
