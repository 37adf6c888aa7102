"""What every reader gives: pyramid levels that are decoded tile by tile."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from histobridge.errors import InputError
from histobridge.raster.grid import Window, mosaic
from histobridge.raster.tiles import TileCache
from histobridge.slides.kinds import CONVERT_FIX
from histobridge.support.arrays import Array

LEGEND_KEY = "histobridge"
DAMAGED_FIX = "Copy the file again from its source"
# An image that is not tiled is decoded in one piece.
MAX_PIXELS_AT_ONCE = 1_000_000_000
# What a level gives for a tile that the file leaves out.
NO_TILE = np.empty((0, 0, 0), np.uint8)

Size = tuple[int, int]
Sides = tuple[float, float]
ColorModel = Literal["grey", "inverted grey", "rgb", "palette", "cmyk", "ycbcr", "lab", "icc lab"]


@dataclass(frozen=True)
class Level:
    path: Path
    width: int
    height: int
    scale: tuple[float, float]
    """Full-resolution pixels per pixel, across and down."""
    tile: Size
    decode: Callable[[Window], Array] = field(compare=False)
    """Gives the pixels of one whole cell of the tile lattice, or at least those in the image."""
    reduction: int = 1
    """How much smaller than stored the tiles are decoded."""

    @property
    def window(self) -> Window:
        return Window(0, 0, self.width, self.height)

    def read(self, window: Window, fill: Any, cache: TileCache) -> Array:
        cells = window.intersection(self.window).cells(*self.tile)
        pieces = [(cell.intersection(self.window), self.cell(cell, cache)) for cell in cells]
        return mosaic(window, [piece for piece in pieces if piece[1].size], fill)

    def cell(self, cell: Window, cache: TileCache) -> Array:
        return cache.get((self, cell), lambda: self._checked(cell))

    def _checked(self, cell: Window) -> Array:
        try:
            pixels, inside = self.decode(cell), cell.intersection(self.window)
            if pixels.size and (len(pixels) < inside.height or pixels.shape[1] < inside.width):
                raise ValueError("the tile is too small")
            return pixels
        except (InputError, MemoryError):
            raise
        except Exception as error:  # every codec has its own exception classes
            x, y = round(cell.x * self.scale[0]), round(cell.y * self.scale[1])
            cause = f"the pixels at ({x}, {y}) cannot be read ({error})"
            fix = CONVERT_FIX if isinstance(error, NotImplementedError) else DAMAGED_FIX
            raise InputError(self.path, cause, fix) from error


def level_scale(full: Size, level: Size) -> tuple[float, float]:
    """A level spans the whole image, so each axis has its own ratio.

    The exception is a size that was rounded up: there the last pixel hangs over the edge.
    """
    whole = 2 ** round(math.log2(max(full) / max(level)))
    if all(-(-side // whole) == small for side, small in zip(full, level, strict=True)):
        return whole, whole
    return full[0] / level[0], full[1] / level[1]


def check_piece(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS_AT_ONCE:
        cause = f"{width} × {height} pixels in one piece is over the limit of one billion"
        raise InputError(path, cause, "Save it as a tiled, pyramidal TIFF")


@dataclass(frozen=True)
class Samples:
    """What a pixel's stored values mean."""

    model: ColorModel = "rgb"
    order: tuple[int, ...] | None = None
    """Where red, green and blue are, if not first and in that order."""
    alpha: int | None = None
    """Which channel is the opacity."""
    is_premultiplied: bool = False
    bits: int | None = None
    """As the file states them."""
    luma: tuple[float, ...] = (0.299, 0.587, 0.114)
    reference: tuple[float, ...] = (0, 255, 128, 255, 128, 255)
    """YCbCr only: the weights of red, green and blue, and each channel's black and white."""


class Refusal(NamedTuple):
    cause: str
    fix: str = CONVERT_FIX


def not_brightfield(evidence: str) -> Refusal:
    return Refusal(f"it is not brightfield ({evidence})", "Give a brightfield scan")


@dataclass
class StoredImage:
    levels: list[Level]
    """Full resolution first. Tiles have three axes: row, column, channel."""
    dtype: np.dtype[Any]
    channels: int
    planes: int = 1
    """Images besides the channels: z slices or time points."""
    samples: Samples = field(default_factory=Samples)
    channel_names: tuple[str, ...] = ()
    pixel_sides: Sides | None = None
    """A pixel's width and height in µm, as stated."""
    palette: Array | None = None
    ome: Any = None
    """The root element of an OME-TIFF's metadata."""
    is_lossy: bool = False
    is_sparse: bool = False
    """Some tiles are left out."""
    series: int = 0
    refusal: Refusal | None = None
    """Why it has no colours for us. Its size may still be needed, to place annotations."""
    close: Callable[[], None] = field(default=lambda: None)
    properties: dict[str, str] = field(default_factory=dict)
    """OpenSlide's, if it can open the file."""

    @property
    def legend(self) -> str | None:
        """The JSON that one of our masks carries."""
        entry = None if self.ome is None else self.ome.find(f".//{{*}}M[@K='{LEGEND_KEY}']")
        return None if entry is None else entry.text or ""

    @property
    def mpp(self) -> float | None:
        if self.pixel_sides is None:
            return None
        across, down = self.pixel_sides
        return across if across == down else math.sqrt(across * down)

    @property
    def aspect(self) -> float:
        """A pixel's height over its width."""
        return self.pixel_sides[1] / self.pixel_sides[0] if self.pixel_sides else 1.0
