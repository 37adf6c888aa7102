"""Which of a file's images are scenes, and which are labels, overviews or smaller copies."""

import math
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice, product, starmap
from pathlib import Path
from typing import NamedTuple

import cachetools
import numpy as np
from PIL import Image

from histobridge.errors import InputError
from histobridge.raster.grid import Window
from histobridge.raster.tiles import TileCache
from histobridge.slides.readers.colors import TrueColors
from histobridge.slides.readers.image import Level, Sides, Size, StoredImage, level_scale
from histobridge.support.arrays import Array

_SIDE_NAME = re.compile(
    r"(?i)(?:^|[-_ #:(\[]|slide)"
    r"(label|barcode|macro|overview|thumbnail|preview|sample mask|focus map)"
    r"[-_ ]?(?:image|picture|scan)?[)\]]?[\s\d#]*$"
)
_SCENE_NAME = re.compile(r"(?:scene|region|(?<![a-z])roi)[\W_]*(?:\d+|[a-z](?![a-z]))")
# A camera's picture of the whole glass has pixels of 10 µm or more.
_CAMERA_UM, _FINEST_OVERVIEW_UM, _LEAST_OVERVIEW_RATIO = 10, 3, 4
_LONGEST_SIDE_PICTURE = 4096
_LEAST_LEVEL_RATIO = 1.3
_CELLS, _COMPARED_SIDE, _LEAST_CONTRAST = 8, 256, 8
# From the centre outwards, as fractions of each side.
_PLACES = sorted(product((0.5, 0.2, 0.8, 0, 1), repeat=2), key=partial(math.dist, (0.5, 0.5)))
_PLACES_COMPARED = 3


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

    @property
    def scene_names(self) -> list[str]:
        """As "scene 2". Converters put the file's name, which may hold one too, on every image."""
        return _SCENE_NAME.findall(self.name.lower())


def _version_of(path: Path, *_: object) -> tuple[object, ...]:
    found = path.stat()
    return path.absolute(), found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


# One memory for all that list a file's images, since a command asks several times.
remembered = cachetools.cached(cachetools.LRUCache(4096), _version_of, threading.Lock())


@remembered
def summarised(path: Path, candidates: Sequence[Candidate]) -> list[ImageSummary]:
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


def chosen(path: Path, candidates: Sequence[Candidate], series: int | None) -> StoredImage:
    """That series, or the largest scene, with its reduced copies as levels."""
    images, by_series = summarised(path, candidates), {each.series: each for each in candidates}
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
    if [each.scene_names for each in others].count(image.scene_names) == 1 and image.scene_names:
        return False
    largest = others[0]
    finest = min((min(each.pixel_sides) for each in others if each.pixel_sides), default=0)
    if not largest.pixel_sides and finest >= (
        _FINEST_OVERVIEW_UM if largest.is_tiled else _CAMERA_UM
    ):
        # It is the scan that lacks a size, and it must not give way to its macro.
        if image is largest:
            return False
        finest = min(finest, _CAMERA_UM / _LEAST_OVERVIEW_RATIO)
    is_plain = not image.is_tiled and any(each.is_tiled for each in others)
    if image.pixel_sides:
        side, ratio = min(image.pixel_sides), _LEAST_OVERVIEW_RATIO / (1 + is_plain)
        return side > _FINEST_OVERVIEW_UM and side >= ratio * finest
    if max(image.size) > _LONGEST_SIDE_PICTURE:
        return False
    return bool(finest) or (image is not largest and (image.is_reduced or is_plain))


def _is_copy(small: Candidate, pyramid: Sequence[Candidate]) -> bool:
    """Converters store levels as images of their own, often with the full one's pixel size."""
    top, above = pyramid[0], pyramid[-1]
    ratio = max(top.size) / max(small.size)
    if np.abs(np.divide(top.size, ratio) - small.size).max() > 2:
        return False
    if small.is_reduced:
        return True
    if max(above.size) < _LEAST_LEVEL_RATIO * max(small.size):
        return False
    if small.scene_names and small.scene_names != top.scene_names:
        return False
    try:
        levels = [TrueColors(each.image).of(each.image.levels[0]) for each in (above, small)]
        return all(starmap(_look_alike, islice(_telling_places(*levels), _PLACES_COMPARED)))
    except InputError:
        return True  # opening it names the cause, once


def _telling_places(large: Level, small: Level) -> Iterator[tuple[Array, Array]]:
    """The same place of both in grey, at the small one's scale, wherever there is contrast."""
    full, less = np.array([(large.width, large.height), (small.width, small.height)])
    size = np.minimum(max(_COMPARED_SIDE * less[0] // full[0], 2 * _CELLS), less)
    white, cache = np.full(3, 255, np.uint8), TileCache(16)

    def grey(level: Level, bounds: Array) -> Array:
        pixels = level.read(Window.around(*bounds.round()), white, cache)
        return _shrunk(pixels[..., 1], tuple(size.tolist()))

    corners = (tuple(np.multiply(place, less - size).astype(int)) for place in _PLACES)
    for corner in dict.fromkeys(corners):
        bounds = np.concatenate([corner, corner + size])
        pair = grey(large, bounds * np.tile(full / less, 2)), grey(small, bounds)
        if max(each.std() for each in pair) > _LEAST_CONTRAST:
            yield pair


def _look_alike(first: Array, second: Array) -> bool:
    """Levels are shrunk in many ways, so fine texture may differ by as much as it has itself."""
    texture = max(np.abs(np.diff(each)).mean() for each in (first, second))
    coarse = _shrunk(first, (_CELLS, _CELLS)) - _shrunk(second, (_CELLS, _CELLS))
    shared = ((first - first.mean()) * (second - second.mean())).mean()
    return bool(np.abs(coarse).mean() < 2 + texture and shared > first.std() * second.std() / 12)


def _shrunk(pixels: Array, size: Size) -> Array:
    image = Image.fromarray(np.ascontiguousarray(pixels, np.float32))
    return np.asarray(image.resize(size, Image.Resampling.BOX))
