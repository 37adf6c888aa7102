"""Pixel grids over a slide, and all window arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import shapely

from histobridge.geometry import Geometries
from histobridge.support.arrays import Array


class Window(NamedTuple):
    """A rectangle of whole pixels. It may reach beyond its grid."""

    x: int
    y: int
    width: int
    height: int

    @classmethod
    def around(cls, left: float, top: float, right: float, bottom: float) -> Window:
        x, y = math.floor(left), math.floor(top)
        return cls(x, y, math.ceil(right) - x, math.ceil(bottom) - y)

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def bounds(self) -> tuple[int, int, int, int]:
        return self.x, self.y, self.right, self.bottom

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def area(self) -> int:
        return self.width * self.height

    def grown(self, margin: int) -> Window:
        return Window.around(
            self.x - margin, self.y - margin, self.right + margin, self.bottom + margin
        )

    def scaled(self, factor: float) -> Window:
        return Window.around(*(edge * factor for edge in self.bounds))

    def intersection(self, other: Window) -> Window:
        x, y = max(self.x, other.x), max(self.y, other.y)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Window(x, y, max(right - x, 0), max(bottom - y, 0))

    def halves(self, step: int) -> tuple[int, list[Window]]:
        """The longer array axis, and the window cut across it at a multiple of `step`."""
        axis = int(self.width > self.height)
        first, second = list(self.bounds), list(self.bounds)
        cut = first[1 - axis] + max(self.shape[axis] // step // 2, 1) * step
        first[3 - axis] = second[1 - axis] = cut
        return axis, [Window.around(*first), Window.around(*second)]

    def within(self, outer: Window) -> tuple[slice, slice]:
        """Where this window lies in an array that holds `outer`."""
        return (
            slice(self.y - outer.y, self.bottom - outer.y),
            slice(self.x - outer.x, self.right - outer.x),
        )

    def cells(self, width: int, height: int) -> Iterator[Window]:
        """The whole cells that this window touches on a lattice from the origin, row by row."""
        if self.area:
            for y in range(self.y // height * height, self.bottom, height):
                for x in range(self.x // width * width, self.right, width):
                    yield Window(x, y, width, height)

    def tiles(self, size: int) -> list[Window]:
        return [cell.intersection(self) for cell in self.cells(size, size)]


@dataclass(frozen=True)
class Grid:
    """Pixel (x, y) covers `downsample` full-resolution pixels from (x, y) × `downsample`."""

    width: int
    height: int
    downsample: float = 1.0
    mpp: float | None = None
    stretch: tuple[float, float] = (1.0, 1.0)
    """Each axis' own factor: it makes a slide's oblong pixels square, or lets a pyramid level
    whose size was rounded down span the slide."""

    @property
    def scale(self) -> tuple[float, float]:
        """Full-resolution pixels per pixel, across and down."""
        return self.downsample * self.stretch[0], self.downsample * self.stretch[1]

    @property
    def window(self) -> Window:
        return Window(0, 0, self.width, self.height)

    def coarser(self, factor: float) -> Grid:
        """The grid with larger pixels that covers this one, to the far corner."""
        width, height = (math.ceil(round(side / factor, 6)) for side in (self.width, self.height))
        mpp = self.mpp and self.mpp * factor
        return Grid(max(width, 1), max(height, 1), self.downsample * factor, mpp, self.stretch)

    def box(self, window: Window) -> shapely.Polygon:
        """The window in full-resolution pixels."""
        return shapely.box(*np.multiply(window.bounds, self.scale * 2))

    def to_slide(self, geometries: Geometries) -> Geometries:
        """From this grid's pixels to full-resolution pixels."""
        if self.scale == (1, 1):
            return geometries
        return shapely.transform(geometries, lambda points: points * self.scale)


class Raster(Protocol):
    @property
    def grid(self) -> Grid: ...

    def read(self, window: Window) -> Array: ...


@dataclass(frozen=True)
class Computed:
    """A raster whose windows come from a function."""

    grid: Grid
    read: Callable[[Window], Array]


def uniform(window: Window, value: Any) -> Array:
    """A window of one value that takes no memory, and that `is_uniform` tells at no cost."""
    return np.broadcast_to(value, (*window.shape, *np.shape(value)))


def is_uniform(pixels: Array) -> bool:
    return pixels.strides[:2] == (0, 0)


def per_pixel(source: Raster, function: Callable[[Array], Array]) -> Raster:
    """`function` takes an array, and treats each pixel alone. Uniform windows stay uniform."""

    def read(window: Window) -> Array:
        pixels = source.read(window)
        if is_uniform(pixels):
            return uniform(window, function(pixels[:1, :1])[0, 0])
        return function(pixels)

    return Computed(source.grid, read)


def mosaic(window: Window, pieces: list[tuple[Window, Array]], fill: Any) -> Array:
    """Assemble a window from pieces that do not overlap. The result may be read-only."""
    parts = [(place.intersection(window), place, pixels) for place, pixels in pieces]
    parts = [part for part in parts if part[0].area]
    if not parts:
        return uniform(window, fill)
    if parts[0][0] == window:
        return parts[0][2][window.within(parts[0][1])]
    has_gaps = sum(part.area for part, _, _ in parts) < window.area
    if all(is_uniform(pixels) for _, _, pixels in parts):
        values = [pixels[0, 0] for _, _, pixels in parts] + [fill] * has_gaps
        if np.equal(values, values[0]).all():
            return uniform(window, values[0])
    result = np.empty((*window.shape, *np.shape(fill)), fill.dtype)
    if has_gaps:
        result[...] = fill
    for part, place, pixels in parts:
        result[part.within(window)] = pixels[part.within(place)]
    return result


def content_window(mask: Array) -> Window:
    """The smallest window that holds every non-zero pixel."""
    rows = np.flatnonzero(mask.any(axis=1))
    if not len(rows):
        return Window(0, 0, 0, 0)
    columns = np.flatnonzero(mask[rows[0] : rows[-1] + 1].any(axis=0))
    return Window.around(*map(int, (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1)))
