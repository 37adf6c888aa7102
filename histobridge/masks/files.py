"""Mask files: pyramidal OME-TIFFs that carry their pixel size and class names."""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import imagecodecs
import msgspec
import numpy as np
import shapely
import tifffile

from histobridge.annotations import PALETTE, Annotations, Color
from histobridge.classes import unpacked
from histobridge.errors import InputError
from histobridge.geometry import Geometries
from histobridge.masks.outlines import kept_whole
from histobridge.masks.pixels import BLACK, WHITE, LabelPlane, label_name, label_planes
from histobridge.raster.grid import Computed, Grid, Raster, Window, is_uniform, per_pixel
from histobridge.raster.tiles import TileCache, TileStore
from histobridge.raster.trace import Outlines, trace_outlines
from histobridge.roles import BACKGROUND_CLASS, IGNORE_CLASS, ONLY_CLASS
from histobridge.slides.info import SlideInfo, plausible_mpp
from histobridge.slides.readers import open_image
from histobridge.slides.readers.image import LEGEND_KEY
from histobridge.support.arrays import Array
from histobridge.support.files import StrPath, atomic_output, require_file
from histobridge.support.parallel import map_ahead
from histobridge.support.progress import track

BACKGROUND = 0
IGNORED = 255

_TILE = 512
_LEVEL_STEP = 4
# Keeps the labels of the channels apart.
_PLANE_STEP = 1 << 40
_MANY_CLASSES = 64

log = logging.getLogger(__name__)


class Legend(msgspec.Struct, frozen=True):
    """What a mask's values and pixels mean."""

    classes: dict[int, str]
    colors: dict[str, Color]
    downsample: float
    predicted: bool = False
    slide_size: tuple[int, int] | None = None
    """In full-resolution pixels. A coarse mask's last row and column may reach beyond it."""
    vendor: str | None = None
    bounds: tuple[int, int, int, int] | None = None
    """The part of the slide that QuPath shows."""
    stretch: tuple[float, float] = (1.0, 1.0)
    """Multiplies `downsample` across and down, as for square pixels on a slide of oblong ones."""
    aspect: float = 1.0
    """The height of one of the slide's pixels over its width."""

    @classmethod
    def of(
        cls, values: Mapping[str, int], objects: Annotations, grid: Grid, slide: SlideInfo
    ) -> Legend:
        return cls(
            {value: name for name, value in values.items()},
            {name: objects.color_of(name) for name in values},
            grid.downsample,
            bool(objects.predicted.any()),
            (slide.width, slide.height),
            slide.vendor,
            slide.bounds,
            grid.stretch,
            slide.aspect,
        )


def write_mask(raster: Raster, path: Path, legend: Legend, *, source: Path | None = None) -> None:
    """With `source`, the file that the objects came from, a mask without any is refused."""
    has_objects = threading.Event()
    grids = [raster.grid]
    while max(grids[-1].width, grids[-1].height) > 2 * _TILE:
        grids.append(grids[-1].coarser(_LEVEL_STEP))
    metadata: dict[str, Any] = {
        "axes": "YX",
        "MapAnnotation": {LEGEND_KEY: msgspec.json.encode(legend).decode()},
    }
    if sides := _pixel_sides(raster.grid, legend):
        metadata |= {"PhysicalSizeX": sides[0], "PhysicalSizeY": sides[1]}
    with (
        atomic_output(path) as partial,
        tifffile.TiffWriter(partial, bigtiff=True, ome=True) as tiff,
        ExitStack() as stores,
    ):
        for index, grid in enumerate(grids):
            next_level = stores.enter_context(TileStore(grid.coarser(_LEVEL_STEP), np.uint8(0)))
            sides = _pixel_sides(grid, legend)
            tiff.write(
                _encoded_tiles(raster, next_level, has_objects),
                shape=grid.window.shape,
                dtype=np.uint8,
                tile=(_TILE, _TILE),
                compression="zlib",
                photometric="minisblack",
                resolution=sides and (1e4 / sides[0], 1e4 / sides[1]),
                resolutionunit="centimeter" if grid.mpp else None,
                subifds=None if index else len(grids) - 1,
                subfiletype=1 if index else 0,
                metadata=None if index else metadata,
            )
            raster = next_level
        if source and not has_objects.is_set():
            cause = "no object covers a pixel of the mask"
            raise InputError(source, cause, "Use a finer `mpp`, and check `roi` and `ignore`")


def _pixel_sides(grid: Grid, legend: Legend) -> tuple[float, float] | None:
    """The width and height of the mask's pixels in µm."""
    if not grid.mpp or (grid.stretch == (1, 1) and legend.aspect == 1):
        return (grid.mpp, grid.mpp) if grid.mpp else None
    across, down = np.multiply(grid.stretch, legend.aspect ** np.array([-0.5, 0.5])) * grid.mpp
    return float(f"{across:.8g}"), float(f"{down:.8g}")


def _compress(tile: Array) -> bytes:
    padding = [(0, _TILE - side) for side in tile.shape]
    return bytes(imagecodecs.deflate_encode(np.pad(tile, padding).tobytes(), level=2))


@cache
def _uniform_tile(value: int) -> bytes:
    return _compress(np.full((_TILE, _TILE), value, np.uint8))


def _encoded_tiles(
    raster: Raster, next_level: TileStore, has_objects: threading.Event
) -> Iterator[bytes]:
    def encode(band: Window) -> list[bytes]:
        encoded = []
        for block in band.tiles(2 * _TILE):
            pixels = raster.read(block)
            if not is_uniform(pixels) or pixels[0, 0]:
                rows, columns = (np.arange(0, side, _LEVEL_STEP) for side in block.shape)
                rows = np.minimum(rows + _LEVEL_STEP // 2, block.height - 1)
                columns = np.minimum(columns + _LEVEL_STEP // 2, block.width - 1)
                next_level.put(block.scaled(1 / _LEVEL_STEP), pixels[rows][:, columns])
            for window in block.tiles(_TILE):
                tile = pixels[window.within(block)]
                sample = tile[:1, :1] if is_uniform(tile) else tile
                if not has_objects.is_set() and ((sample > 0) & (sample < IGNORED)).any():
                    has_objects.set()
                is_flat = sample.min() == sample.max()
                encoded.append(
                    (window.y, _uniform_tile(tile[0, 0]) if is_flat else _compress(tile))
                )
        return [data for _, data in sorted(encoded, key=lambda pair: pair[0])]

    whole = raster.grid.window
    bands = [band.intersection(whole) for band in whole.cells(whole.width, 2 * _TILE)]
    for tiles in track(map_ahead(encode, bands), "Writing the mask", len(bands)):
        yield from tiles


class MaskFile:
    """One of our masks, or any image of labels. Use it as a context manager."""

    def __init__(self, path: StrPath, slide: SlideInfo | None = None) -> None:
        """`slide` gives the scale of a mask that does not carry its own."""
        self.path = require_file(path)
        self._image = image = open_image(self.path, labels=True)
        self._cache = TileCache(16)
        try:
            self.legend = self._read_legend()
            if image.planes > 1:
                cause = "this is not a mask: it has several z slices or time points"
                raise InputError(self.path, cause, "Export one of them")
            level = image.levels[0]
            if legend := self.legend:
                mpp = image.mpp and image.mpp / round(math.prod(legend.stretch), 12) ** 0.5
                self.grid = Grid(level.width, level.height, legend.downsample, mpp, legend.stretch)
            else:
                mpp = plausible_mpp(image.mpp)
                self.grid = Grid(level.width, level.height, self._scale_to(slide), mpp)
        except BaseException:
            image.close()
            raise

    @property
    def slide(self) -> SlideInfo | None:
        """What one of our masks remembers about its slide."""
        if not (self.legend and self.legend.slide_size):
            return None
        mpp = self.grid.mpp and self.grid.mpp / self.grid.downsample
        legend, size = self.legend, self.legend.slide_size
        return SlideInfo(self.path, *size, mpp, legend.vendor, legend.bounds, aspect=legend.aspect)

    @property
    def palette(self) -> Array | None:
        return self._image.palette

    def read(self, window: Window) -> Array:
        """The stored values of the first channel, which are all of one of our masks."""
        return self._stored(window)[..., 0]

    def planes(self, *, instances: bool, by_color: bool) -> list[LabelPlane]:
        if self.legend:
            return [LabelPlane(self, has_zero=True)]
        stored = Computed(self.grid, self._stored)
        return label_planes(self.path, self._image, stored, instances=instances, by_color=by_color)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._image.close()

    def _stored(self, window: Window) -> Array:
        fill = np.zeros(self._image.channels, self._image.dtype)
        return self._image.levels[0].read(window, fill, self._cache)

    def _read_legend(self) -> Legend | None:
        text = self._image.legend
        try:
            return None if text is None else msgspec.json.decode(text, type=Legend)
        except msgspec.DecodeError as error:
            raise InputError(
                self.path, f"its legend is damaged ({error})", "Make it again"
            ) from error

    def _scale_to(self, slide: SlideInfo | None) -> float:
        level = self._image.levels[0]
        if slide is None:
            return 1.0
        ratio = max(slide.width, slide.height) / max(level.width, level.height)
        for scale in (max(round(ratio), 1), ratio):
            gaps = slide.width / scale - level.width, slide.height / scale - level.height
            if max(map(abs, gaps)) < 1:
                return scale
        cause = f"{level.width} × {level.height} pixels is not the shape of {slide.path.name}"
        raise InputError(self.path, cause, "Give the mask of that whole image")


@dataclass(frozen=True)
class TracedMask:
    """A mask's outlines in its own pixels, before any polygon is built."""

    mask: MaskFile
    outlines: Outlines
    planes: list[LabelPlane]

    @classmethod
    def of(
        cls, mask: MaskFile, *, instances: bool = False, zero: bool = False, by_color: bool = False
    ) -> TracedMask:
        planes = mask.planes(instances=instances, by_color=by_color)
        if planes and planes[0].channel is None:
            labels = planes[0].labels
            with_zero = per_pixel(labels, lambda block: np.where(block, block, np.int32(BLACK)))
            return cls(mask, trace_outlines(with_zero if zero else labels), planes)
        parts = [trace_outlines(plane.labels) for plane in planes]
        for index, part in enumerate(parts):
            part.regions[:, 2] += index * _PLANE_STEP
        return cls(mask, Outlines.in_reading_order([Outlines.none(), *parts]), planes)

    def objects(
        self, polygons: Geometries, *, instances: bool = False, background: Collection[str] = ()
    ) -> Annotations:
        """With `instances`, each label is one object, but for those of the `background`."""
        mask, values = self.mask, self.outlines.values
        if instances:
            polygons, values = _one_per_value(polygons, values)
        distinct, rows = np.unique(values, return_inverse=True)
        labels = distinct.tolist()
        layers, classes = self._names(labels, instances, background)
        if len(kinds := set(classes)) > _MANY_CLASSES and not mask.legend:
            said = "%s: each of its %d labels is a class. If they number objects, pass `instances`."
            log.warning(said, mask.path, len(kinds))
        objects = Annotations.of(
            polygons,
            classes=np.array(classes, object)[rows],
            layers=np.array(layers, object)[rows],
            predicted=bool(mask.legend and mask.legend.predicted),
            colors=mask.legend.colors if mask.legend else self._colors(labels, classes, instances),
            mpp=mask.grid.mpp and mask.grid.mpp / mask.grid.downsample,
        )
        return kept_whole(objects) if instances else objects

    def _names(
        self, labels: list[int], instances: bool, background: Collection[str]
    ) -> tuple[list[str], list[str]]:
        """Each label as a user types it, and its class."""
        if not labels or self.planes[0].channel is not None:
            planes = [self.planes[label // _PLANE_STEP] for label in labels]
            layers = [str(plane.channel) for plane in planes]
            nameless = [ONLY_CLASS] * len(layers) if instances else layers
            return layers, [p.name or name for p, name in zip(planes, nameless, strict=True)]
        legend, has_zero, is_colored = self.mask.legend, self.planes[0].has_zero, labels[0] < BLACK
        names = {**legend.classes, IGNORED: IGNORE_CLASS} if legend and not instances else {}
        if is_colored and not (instances and has_zero):
            names[IGNORED] = WHITE if has_zero else BACKGROUND_CLASS
        elif not (has_zero or instances or background) and IGNORED in labels and labels[1:]:
            said = "%s: it has value 255 and no 0. If 255 is its background, pass `background`."
            log.warning(said, self.mask.path)
        layers = list(map(label_name, labels))
        classes = [names.get(label, name) for label, name in zip(labels, layers, strict=True)]
        for row in range(len(labels) if instances else 0):
            if classes[row] not in ("0", BACKGROUND_CLASS, *background):
                layers[row], classes[row] = "1", ONLY_CLASS
        return layers, classes

    def _colors(self, labels: list[int], classes: list[str], instances: bool) -> dict[str, Color]:
        colors: dict[str, Color] = {}
        for label, name in () if instances else zip(labels, classes, strict=True):
            palette = self.planes[0].palette
            if label < BLACK:
                colors[name] = unpacked(~label)
            elif self.planes[0].channel is not None:
                colors[name] = PALETTE[label // _PLANE_STEP % len(PALETTE)]
            elif palette is not None and 0 < label < IGNORED and np.ptp(palette[label]):
                colors[name] = tuple(palette[label].tolist())
        return colors


def trace_mask(
    mask: MaskFile,
    *,
    instances: bool = False,
    zero: bool = False,
    by_color: bool = False,
    background: Collection[str] = (),
) -> Annotations:
    """Exact outlines in the mask's own pixels. `layers` holds each one's value, colour or channel.

    A label without a name is its own class. With `instances`, each label is one object.
    With `zero`, value 0 is traced too. With `by_color`, a palette's colours are the labels.
    """
    traced = TracedMask.of(mask, instances=instances, zero=zero, by_color=by_color)
    return traced.objects(traced.outlines.polygons(), instances=instances, background=background)


def palettes_disagree(masks: Iterable[Path]) -> bool:
    """True if a number has two colours, as when each file was given a palette of its own."""
    colors: dict[int, list[int]] = {}
    for path in masks:
        with suppress(InputError), MaskFile(path) as mask:  # reading it names the cause
            for number, color in enumerate([] if mask.palette is None else mask.palette.tolist()):
                is_padding = number and not any(color)
                if not is_padding and colors.setdefault(number, color) != color:
                    return True
    return False


def on_slide(annotations: Annotations, mask: MaskFile) -> Annotations:
    """From the mask's pixels to the slide's."""
    geometries = mask.grid.to_slide(annotations.geometries)
    if mask.legend and (size := mask.legend.slide_size) and mask.grid.scale != (1, 1):
        geometries = shapely.transform(geometries, lambda points: np.minimum(points, size))
    return replace(annotations, geometries=geometries)


def meaning_of_255(classes: Collection[str]) -> dict[str, str]:
    """In a mask from elsewhere, 255 is the foreground if it stands alone, and ignored if not.

    Among colours it is white: a class if any mask is black in places, and else the background.
    """
    value = str(IGNORED)
    if WHITE in classes:
        return {name: WHITE for name in (value, BACKGROUND_CLASS) if name in classes}
    if value not in classes:
        return {}
    if BACKGROUND_CLASS in classes:
        return {value: BACKGROUND_CLASS}
    return {value: IGNORE_CLASS if set(classes) - {value, "0"} else ONLY_CLASS}


def _one_per_value(polygons: Geometries, values: Array) -> tuple[Geometries, Array]:
    distinct, first, owner, counts = np.unique(
        values, return_index=True, return_inverse=True, return_counts=True
    )
    if len(distinct) == len(values):
        return polygons, values
    return np.where(
        counts > 1, shapely.multipolygons(polygons, indices=owner), polygons[first]
    ), distinct
