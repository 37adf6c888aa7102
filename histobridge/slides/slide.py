"""Slides of any vendor, read as RGB by window at any pixel size."""

from __future__ import annotations

import logging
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
from histobridge.slides.discovery import one_scene, scenes_of
from histobridge.slides.identity import fingerprint
from histobridge.slides.info import SlideInfo, check_mpp
from histobridge.slides.readers import Level, StoredImage, open_image
from histobridge.slides.readers.colors import TrueColors
from histobridge.support.arrays import Array
from histobridge.support.files import StrPath, as_paths, with_series
from histobridge.support.parallel import map_ahead

WHITE = np.full(3, 255, np.uint8)

# A level may be this much coarser than asked for, since the next finer one is 4 times the work.
_LEVEL_TOLERANCE = 1.02
_SOURCE_PIXELS_PER_READ = 4096
# Scanners' axes differ by a few in a thousand, which is not worth resampling for.
_SQUARE_ENOUGH = 0.02

log = logging.getLogger(__name__)


def open_slide(
    path: StrPath, *, series: int | None = None, cache: TileCache | None = None
) -> Slide:
    """Open a slide or a plain image, read-only. Use it as a context manager.

    Of a file with several scenes, `series` picks one. Without it, the largest is opened.
    """
    if isinstance(path, Slide) and series is None:  # it may have been calibrated
        return Slide(path.info, open_image(path.path), cache or TileCache())
    image = open_image(wanted := with_series(path, series))
    place, *others = scenes_of(wanted)
    if others:
        said = "%s: it holds %d scenes, and only the largest is read. `series` picks another."
        log.warning(said, path, 1 + len(others))
        place = with_series(path, image.series)
    if image.legend is not None:
        image.close()
        raise InputError(path, "this is a mask, not a slide", "Read its labels with vectorize")
    return Slide(info_of(place, image), image, cache or TileCache())


def info_of(path: Path, image: StoredImage) -> SlideInfo:
    properties = image.properties
    bounds = [properties.get(f"openslide.bounds-{key}") for key in ("x", "y", "width", "height")]
    centre = [properties.get(f"hamamatsu.{axis}OffsetFromSlideCentre") for axis in "XY"]
    # QuPath's older OpenSlide gives bounds only for these.
    is_cropped = properties.get("openslide.vendor") in ("leica", "mirax")
    return SlideInfo(
        path,
        image.levels[0].width,
        image.levels[0].height,
        image.mpp,
        properties.get("openslide.vendor"),
        tuple(map(int, bounds)) if all(bounds) and is_cropped else None,  # type: ignore[arg-type]
        tuple(map(float, centre)) if all(centre) else None,  # type: ignore[arg-type]
        image.aspect,
        image.series,
    )


def slide_info(path: StrPath) -> SlideInfo:
    """Unlike `open_slide` it takes no scene for granted, since annotations are placed by it."""
    if isinstance(path, Slide):
        return path.info
    with open_slide(one_scene(Path(path))) as slide:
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
        self._colors = TrueColors(image)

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
        (x, across), (y, down) = map(divmod, location, grid.scale)
        view = replace(self.view(grid), shift=(across, down))
        return np.array(view.read(Window(*map(int, (x, y, *size)))), order="C")

    def calibrate(self, given: float | None = None, *, file: float | None = None) -> str:
        """Set the pixel size from the most trusted source that has one, and say which.

        `file` is the size that an annotation file states.
        """
        mpp, source = self.info.calibration(given, file=file)
        self.info, self.given_mpp = self.info.with_mpp(mpp), given or self.given_mpp
        return source

    def grid(self, mpp: float | None = None) -> Grid:
        """The grid of square pixels of that size in µm, or the stored one at full resolution."""
        full = Grid(self.width, self.height, 1.0, self.info.mpp)
        if mpp is None:
            return full
        check_mpp(mpp)
        if self.info.mpp is None:
            self.calibrate()
        return self._square_grid(round(mpp / (self.info.mpp or 1), 9))

    def _square_grid(self, downsample: float) -> Grid:
        grid = self.grid().coarser(downsample)
        if abs(self.info.aspect - 1) < _SQUARE_ENOUGH:
            return grid
        stretch = self.info.aspect**0.5, self.info.aspect**-0.5
        size = np.divide((self.width, self.height), stretch) / downsample
        width, height = np.ceil(size.round(6)).astype(int).tolist()
        return replace(grid, width=width, height=height, stretch=stretch)

    def working_grid(self, mpp: float) -> Grid:
        """Like `grid`, but snapped to a stored level if that moves no pixel by more than one.

        Stored pixels need no resampling, which is faster and does not blur.
        """
        grid = self.grid(mpp)
        scale = np.array(self.view(grid).level.scale)
        stretch = scale * (grid.downsample / scale).round() / grid.downsample
        size = np.array([self.width, self.height]) / grid.downsample
        if grid.stretch != (1, 1) or not ((stretch >= 1) & ((stretch - 1) * size < 1.01)).all():
            return grid
        width, height = np.ceil((size / stretch).round(6)).astype(int).tolist()
        return Grid(width, height, grid.downsample, grid.mpp, tuple(stretch.tolist()))

    def view(self, grid: Grid) -> SlideView:
        limit = max(min(grid.downsample, *grid.scale) * _LEVEL_TOLERANCE, 1)
        fine_enough = [level for level in self.image.levels if max(level.scale) <= limit]
        level = max(fine_enough, key=lambda each: (round(each.scale[0], 2), -each.reduction))
        return SlideView(grid, self._colors.of(level), self._cache)

    def overview(self, longest_side: int) -> tuple[Array, Grid]:
        """The whole slide in its true proportions, at most this many pixels long."""
        longest = max(np.divide((self.width, self.height), self._square_grid(1).stretch).tolist())
        grid = self._square_grid(max(longest / longest_side, 1))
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
