"""Which of a file's images are scenes, and which are labels, overviews or smaller copies."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from histobridge.errors import InputError
from histobridge.raster.grid import Window
from histobridge.raster.tiles import TileCache
from histobridge.slides.readers.colors import TrueColors
from histobridge.slides.readers.image import Level, Sides, Size, StoredImage, level_scale
from histobridge.support.arrays import Array

_SIDE_NAME = re.compile(
    r"(?i)(?:^|[-_ #:(\[]|slide)(label|macro|overview|thumbnail|preview)"
    r"[-_ ]?(?:image|picture|scan)?[)\]]?[\s\d#]*$"
)
_SCENE_NAME = re.compile(r"(?i)scene|region|roi")
# A camera's picture of the whole glass has pixels of 10 µm or more.
_FINEST_OVERVIEW_UM, _LEAST_OVERVIEW_RATIO, _LONGEST_SIDE_PICTURE = 3, 4, 4096
_LEAST_LEVEL_RATIO = 1.3
_CELLS, _COMPARED_SIDE, _LEAST_CONTRAST = 8, 256, 8
_PLACES = (0.5, 0.3, 0.7, 0.1, 0.9)


class ImageSummary(NamedTuple):
    series: int
    name: str
    width: int
    height: int
    kind: str = "scene"
    """Or label, macro, overview, thumbnail, preview, side picture or reduced copy."""
    copy_of: int | None = None

    @property
    def is_scene(self) -> bool:
        return self.kind == "scene"


@dataclass
class Candidate:
    """An image of a file, before anything but its header is read."""

    series: int
    name: str
    size: Size
    pixel_sides: Sides | None
    open: Callable[[], StoredImage]
    is_reduced: bool = False
    """The file says that it is a smaller version of another."""
    is_tiled: bool = True

    @cached_property
    def image(self) -> StoredImage:
        return replace(self.open(), series=self.series, pixel_sides=self.pixel_sides)

    @property
    def area(self) -> int:
        return self.size[0] * self.size[1]


def summarised(candidates: Sequence[Candidate]) -> list[ImageSummary]:
    """In the order given. At least one is a scene."""
    kinds = {each.series: _named_kind(each) for each in candidates}
    by_size = sorted(candidates, key=lambda each: -each.area)
    unnamed = [each for each in by_size if not kinds[each.series]] or by_size[:1]
    pyramids: list[list[Candidate]] = []
    copies: dict[int, int] = {}
    for each in unnamed:
        earlier = [pyramid for pyramid in pyramids if pyramid[0].series < each.series]
        found = (p for p in (*reversed(earlier), *pyramids[len(earlier) :]) if _is_copy(each, p))
        if pyramid := next(found, None):
            pyramid.append(each)
            kinds[each.series], copies[each.series] = "reduced copy", pyramid[0].series
        else:
            pyramids.append([each])
    tops = [pyramid[0] for pyramid in pyramids]
    scenes = [each for each in tops if not _is_side_picture(each, tops)] or tops[:1]
    kinds |= dict.fromkeys((each.series for each in tops), "side picture")
    kinds |= dict.fromkeys((each.series for each in scenes), "scene")
    return [
        ImageSummary(
            each.series, each.name, *each.size, kinds[each.series], copies.get(each.series)
        )
        for each in candidates
    ]


def largest_scene(images: Sequence[ImageSummary]) -> ImageSummary:
    return max(images, key=lambda each: (each.is_scene, each.width * each.height))


def chosen(
    path: Path, candidates: Sequence[Candidate], images: Sequence[ImageSummary], series: int | None
) -> StoredImage:
    """That series, or the largest scene, with its reduced copies as levels."""
    by_series = {each.series: each for each in candidates}
    series = largest_scene(images).series if series is None else series
    check_series(path, series, images)
    image, full = by_series[series].image, by_series[series].size
    levels = list(image.levels)
    for copy in (by_series[each.series] for each in images if each.copy_of == series):
        if _is_stored_alike(copy.image, image):
            across, down = level_scale(full, copy.size)
            levels += [
                replace(level, scale=(level.scale[0] * across, level.scale[1] * down))
                for level in copy.image.levels
            ]
    return replace(image, levels=levels)


def check_series(path: Path, series: int, images: Sequence[ImageSummary]) -> None:
    if series not in [each.series for each in images]:
        scenes = ", ".join(str(each.series) for each in images if each.is_scene)
        raise InputError(path, f"it has no series {series}", f"Give `series` one of: {scenes}")


def _is_stored_alike(copy: StoredImage, image: StoredImage) -> bool:
    first, second = ((e.dtype, e.channels, e.planes, e.samples, e.refusal) for e in (copy, image))
    return first == second and np.array_equal(copy.palette, image.palette)  # type: ignore[arg-type]


def _named_kind(candidate: Candidate) -> str:
    found = _SIDE_NAME.search(candidate.name)
    return found[1].lower() if found else ""


def _is_side_picture(image: Candidate, others: Sequence[Candidate]) -> bool:
    """One with no telling name: it is much coarser, or small and without what the scans have."""
    finest = min((min(each.pixel_sides) for each in others if each.pixel_sides), default=None)
    if image.pixel_sides and finest:
        side = min(image.pixel_sides)
        return side > _FINEST_OVERVIEW_UM and side >= _LEAST_OVERVIEW_RATIO * finest
    if _SCENE_NAME.search(image.name) or max(image.size) > _LONGEST_SIDE_PICTURE:
        return False
    is_plain = not image.is_tiled and any(each.is_tiled for each in others)
    return bool(finest) or (image is not others[0] and (image.is_reduced or is_plain))


def _is_copy(small: Candidate, pyramid: Sequence[Candidate]) -> bool:
    """Converters store levels as images of their own, often with the full one's pixel size."""
    top, above = pyramid[0], pyramid[-1]
    ratio = max(top.size) / max(small.size)
    misfit = max(abs(side / ratio - less) for side, less in zip(top.size, small.size, strict=True))
    if misfit > 2 or max(above.size) / max(small.size) < (
        1 if small.is_reduced else _LEAST_LEVEL_RATIO
    ):
        return False
    if small.is_reduced:
        return True
    if _SCENE_NAME.search(small.name) and not small.name.startswith(top.name or "\0"):
        return False
    try:
        levels = [TrueColors(each.image).of(each.image.levels[0]) for each in (above, small)]
        return _show_the_same(*levels)
    except InputError:
        return True  # opening it names the cause, once


def _show_the_same(large: Level, small: Level) -> bool:
    """By the first of several places that has any contrast."""
    import cv2

    ratio = np.divide((large.width, large.height), (small.width, small.height))
    side = max(round(_COMPARED_SIDE / ratio[0]), 2 * _CELLS)
    size = np.minimum(side, (small.width, small.height))
    white, cache = np.full(3, 255, np.uint8), TileCache(16)

    def grey(level: Level, window: Window, shape: Array) -> Array:
        pixels = level.read(window.intersection(level.window), white, cache)
        green = np.ascontiguousarray(pixels[..., 1], np.float32)
        return cv2.resize(green, tuple(shape.tolist()), interpolation=cv2.INTER_AREA)

    for place in ((x, y) for y in _PLACES for x in _PLACES):
        corner = (np.multiply(place, (small.width, small.height) - size)).astype(int)
        window = Window(*corner.tolist(), *size.tolist())
        bounds = np.multiply(window.bounds, np.tile(ratio, 2)).round()
        pair = grey(small, window, size), grey(large, Window.around(*bounds), size)
        if max(each.std() for each in pair) > _LEAST_CONTRAST:
            coarse = [
                cv2.resize(each, (_CELLS,) * 2, interpolation=cv2.INTER_AREA) for each in pair
            ]
            # Taking every nth pixel, as some writers do, keeps the noise that averaging removes.
            noise = 3 * pair[0].std() * _CELLS / np.sqrt(size.prod())
            allowed = 4 + noise + max(each.std() for each in coarse) / 3
            return bool(np.abs(coarse[0] - coarse[1]).mean() < allowed)
    return True
