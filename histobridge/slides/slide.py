"""Slides of any vendor, read as RGB by window at any pixel size."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from histobridge.errors import InputError, UsageError
from histobridge.raster.grid import Grid, Window, mosaic
from histobridge.raster.tiles import TileCache
from histobridge.slides.discovery import fingerprint
from histobridge.slides.info import SlideInfo, plausible_mpp
from histobridge.slides.readers import Level, StoredImage, open_image
from histobridge.support.arrays import Array
from histobridge.support.files import StrPath, as_paths, require_file
from histobridge.support.parallel import map_ahead

WHITE = np.full(3, 255, np.uint8)

# A level may be this much coarser than asked for, since the next finer one is 4 times the work.
_LEVEL_TOLERANCE = 1.02
_SOURCE_PIXELS_PER_READ = 4096


def open_slide(path: StrPath, *, cache: TileCache | None = None) -> Slide:
    """Open a slide or a plain image, read-only. Use it as a context manager."""
    image = open_image(file := require_file(path))
    if isinstance(path, Slide):  # it may have been calibrated
        return Slide(path.info, image, cache or TileCache())
    properties = image.properties
    sizes = [float(properties.get(f"openslide.mpp-{axis}", 0)) for axis in "xy"]
    ours, theirs = plausible_mpp(image.mpp), plausible_mpp(sum(sizes) / 2 if all(sizes) else None)
    bounds = [properties.get(f"openslide.bounds-{key}") for key in ("x", "y", "width", "height")]
    centre = [properties.get(f"hamamatsu.{axis}OffsetFromSlideCentre") for axis in "XY"]
    info = SlideInfo(
        file,
        image.levels[0].width,
        image.levels[0].height,
        (theirs or ours) if image.ome is None else (ours or theirs),  # OpenSlide ignores OME-XML
        properties.get("openslide.vendor"),
        tuple(map(int, bounds)) if all(bounds) else None,  # type: ignore[arg-type]
        tuple(map(float, centre)) if all(centre) else None,  # type: ignore[arg-type]
    )
    return Slide(info, image, cache or TileCache())


def slide_info(path: StrPath) -> SlideInfo:
    if isinstance(path, Slide):
        return path.info
    with open_slide(path) as slide:
        return slide.info


def with_given_mpp(
    slides: StrPath | Iterable[StrPath], given: float | None
) -> tuple[list[Path], float | None]:
    """The paths and the `slide_mpp` of a call, in which a calibrated Slide stands for both."""
    slides = [slides] if isinstance(slides, str | os.PathLike) else list(slides)
    sizes = {given or (each.given_mpp if isinstance(each, Slide) else None) for each in slides}
    if len(sizes) > 1:
        raise UsageError("Give slides that were calibrated differently in a call each.")
    return as_paths(slides), next(iter(sizes), given)


class Slide:
    """An open slide, from `open_slide`. It can be given wherever a path can."""

    def __init__(self, info: SlideInfo, image: StoredImage, cache: TileCache) -> None:
        self.info, self.image, self._cache = info, image, cache
        self.given_mpp: float | None = None

    def __fspath__(self) -> str:
        return str(self.info.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        scale = f"{self.mpp:g} µm per pixel" if self.mpp else "pixel size unknown"
        return f"<Slide {self.path.name}: {self.width:,} × {self.height:,} px, {scale}>"

    @property
    def path(self) -> Path:
        return self.info.path

    @property
    def width(self) -> int:
        return self.info.width

    @property
    def height(self) -> int:
        return self.info.height

    @property
    def mpp(self) -> float | None:
        """µm per full-resolution pixel, or None if that is unknown."""
        return self.info.mpp

    def close(self) -> None:
        self.image.close()

    def read_region(
        self, location: tuple[float, float], size: tuple[int, int], mpp: float | None = None
    ) -> Array:
        """RGB pixels as height × width × 3 uint8, white beyond the slide's edges.

        `location` is the top left (x, y) in full-resolution pixels, and `size` the (width, height)
        of the result, whose pixels are `mpp` µm, or those of the full resolution.
        """
        if not all(side >= 1 and side % 1 == 0 for side in size):
            raise UsageError(f"`size` is a width and a height in whole pixels, not {size}.")
        grid = self.grid(mpp)
        (x, across), (y, down) = (divmod(each, grid.downsample) for each in location)
        view = replace(self.view(grid), shift=(across, down))
        return np.array(view.read(Window(*map(int, (x, y, *size)))), order="C")

    def calibrate(self, given: float | None = None, *, file: float | None = None) -> str:
        """Set the pixel size from the most trusted source that has one, and say which.

        `file` is the size that an annotation file states.
        """
        mpp, source = self.info.calibration(given, file=file)
        self.info, self.given_mpp = replace(self.info, mpp=mpp), given or self.given_mpp
        return source

    def grid(self, mpp: float | None = None) -> Grid:
        """The grid at a pixel size in µm, or at full resolution."""
        full = Grid(self.width, self.height, 1.0, self.info.mpp)
        if mpp is None:
            return full
        if not 0.01 <= mpp <= 1000:
            raise UsageError(f"`mpp` is in µm per pixel, from 0.01 to 1000: not {mpp}.")
        if self.info.mpp is None:
            self.calibrate()
        return full.coarser(round(mpp / (self.info.mpp or 1), 9))

    def working_grid(self, mpp: float) -> Grid:
        """Like `grid`, but snapped to a stored level if that moves no pixel by more than one.

        Stored pixels need no resampling, which is faster and does not blur.
        """
        grid = self.grid(mpp)
        scale = np.array(self.view(grid).level.scale)
        stretch = scale * (grid.downsample / scale).round() / grid.downsample
        size = np.array([self.width, self.height]) / grid.downsample
        if not ((stretch >= 1) & ((stretch - 1) * size < 1.01)).all():
            return grid
        width, height = np.ceil((size / stretch).round(6)).astype(int).tolist()
        return Grid(width, height, grid.downsample, grid.mpp, tuple(stretch.tolist()))

    def view(self, grid: Grid) -> SlideView:
        image = self.image
        is_color = image.channels in (3, 4) and image.dtype in (np.uint8, np.uint16)
        if image.planes > 1 or not (is_color or (image.channels == 1 and image.dtype == np.uint8)):
            cause = f"it has {image.planes} plane(s) of {image.channels} {image.dtype} channel(s)"
            raise InputError(self.info.path, cause, "Export one plane as a brightfield RGB image")
        limit = max(grid.downsample * _LEVEL_TOLERANCE, 1)
        fine_enough = [level for level in image.levels if max(level.scale) <= limit]
        level = max(fine_enough, key=lambda each: (round(each.scale[0], 2), -each.reduction))
        return SlideView(grid, _as_rgb(level, image), self._cache)

    def overview(self, longest_side: int) -> tuple[Array, Grid]:
        """The whole slide, at most this many pixels long."""
        factor = max(self.width, self.height) / longest_side
        grid = self.grid().coarser(max(factor, 1))
        return self.view(grid).read(grid.window), grid

    def fingerprint(self) -> str:
        return fingerprint(self.info.path)


@dataclass(frozen=True)
class SlideView:
    """A slide on one grid. It is white beyond its edges."""

    grid: Grid
    level: Level
    cache: TileCache
    shift: tuple[float, float] = (0, 0)
    """Moves the grid by part of one of its pixels, in full-resolution pixels."""

    def read(self, window: Window) -> Array:
        inside = window.intersection(self.grid.window)
        # A slide without a pyramid is shrunk piece by piece.
        size = max(int(_SOURCE_PIXELS_PER_READ * self.level.scale[0] / self.grid.downsample), 1)
        if max(inside.shape) <= size:
            pieces = [(inside, self._resample(inside))] if inside.area else []
        else:
            tiles = inside.tiles(max(size // 2, 1))
            pieces = list(zip(tiles, map_ahead(self._resample, tiles), strict=True))
        return mosaic(window, pieces, WHITE)

    def _resample(self, window: Window) -> Array:
        import cv2  # slow to load, and commands that read no pixels do not need it

        across, down = np.divide(self.grid.scale, self.level.scale).round(9).tolist()
        if across == down and across.is_integer() and not any(self.shift):
            source = self._source(window.scaled(across))
            if across == 1:
                return source
            return cv2.resize(source, (window.width, window.height), interpolation=cv2.INTER_AREA)
        box = np.multiply(window.bounds, (across, down, across, down))
        box += np.tile(np.divide(self.shift, self.level.scale), 2)
        outer = Window.around(*box).grown(math.ceil(2 * max(across, down, 1)))
        box -= (outer.x, outer.y, outer.x, outer.y)
        image = Image.fromarray(self._source(outer))
        size = (window.width, window.height)
        return np.asarray(image.resize(size, Image.Resampling.BICUBIC, tuple(box)))

    def _source(self, window: Window) -> Array:
        """Level pixels, with the edge repeated so that white does not bleed into the last row."""
        import cv2

        x, y = min(window.x, self.level.width - 1), min(window.y, self.level.height - 1)
        reach = Window.around(x, y, window.right, window.bottom)
        inside = reach.intersection(self.level.window)
        pixels = self.level.read(inside, WHITE, self.cache)
        if inside == window:
            return pixels
        top, left = inside.y - y, inside.x - x
        bottom, right = reach.bottom - inside.bottom, reach.right - inside.right
        padded = cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_REPLICATE)
        return padded[window.within(reach)]


def _over_white(rgba: Array) -> Array:
    import cv2

    if rgba[..., 3].min() == 255:
        return cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
    opacity = rgba[..., 3:] / np.float32(255)
    return (rgba[..., :3] * opacity + 255 * (1 - opacity)).round().astype(np.uint8)


def _as_rgb(level: Level, image: StoredImage) -> Level:
    def decode(cell: Window) -> Array:
        pixels = level.decode(cell)
        if image.palette is not None:
            return image.palette[pixels[..., 0]]
        if pixels.dtype != np.uint8:
            pixels = (pixels >> 8).astype(np.uint8)
        if image.channels == 4:
            return _over_white(pixels)
        return pixels if image.channels == 3 else pixels.repeat(3, axis=2)

    return replace(level, decode=decode)
