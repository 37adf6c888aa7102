"""Mask files: pyramidal OME-TIFFs that carry their pixel size and class names."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import imagecodecs
import msgspec
import numpy as np
import shapely
import tifffile

from histobridge.annotations import Annotations, Color
from histobridge.errors import InputError
from histobridge.geometry import Geometries
from histobridge.masks.outlines import kept_whole
from histobridge.raster.grid import Grid, Raster, Window, is_uniform, per_pixel
from histobridge.raster.tiles import TileCache, TileStore
from histobridge.raster.trace import trace
from histobridge.roles import IGNORE_CLASS, ONLY_CLASS
from histobridge.slides.info import SlideInfo, plausible_mpp
from histobridge.slides.readers import open_image
from histobridge.support.arrays import Array
from histobridge.support.files import StrPath, atomic_output, require_file
from histobridge.support.parallel import map_ahead
from histobridge.support.progress import track

BACKGROUND = 0
IGNORED = 255

_TILE = 512
_LEVEL_STEP = 4
_LEGEND_KEY = "histobridge"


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
        )


def write_mask(raster: Raster, path: Path, legend: Legend, *, source: Path | None = None) -> None:
    """With `source`, the file that the objects came from, a mask without any is refused."""
    has_objects = threading.Event()
    grids = [raster.grid]
    while max(grids[-1].width, grids[-1].height) > 2 * _TILE:
        grids.append(grids[-1].coarser(_LEVEL_STEP))
    metadata: dict[str, Any] = {
        "axes": "YX",
        "MapAnnotation": {_LEGEND_KEY: msgspec.json.encode(legend).decode()},
    }
    if mpp := raster.grid.mpp:
        metadata |= {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp}
    with (
        atomic_output(path) as partial,
        tifffile.TiffWriter(partial, bigtiff=True, ome=True) as tiff,
        ExitStack() as stores,
    ):
        for index, grid in enumerate(grids):
            next_level = stores.enter_context(TileStore(grid.coarser(_LEVEL_STEP), np.uint8(0)))
            tiff.write(
                _encoded_tiles(raster, next_level, has_objects),
                shape=grid.window.shape,
                dtype=np.uint8,
                tile=(_TILE, _TILE),
                compression="zlib",
                photometric="minisblack",
                resolution=(1e4 / grid.mpp,) * 2 if grid.mpp else None,
                resolutionunit="centimeter" if grid.mpp else None,
                subifds=None if index else len(grids) - 1,
                subfiletype=1 if index else 0,
                metadata=None if index else metadata,
            )
            raster = next_level
        if source and not has_objects.is_set():
            cause = "no object covers a pixel of the mask"
            raise InputError(source, cause, "Use a finer `mpp`, and check `roi` and `ignore`")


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
    """One of our masks, or any image of integer labels. Use it as a context manager."""

    def __init__(self, path: StrPath, slide: SlideInfo | None = None) -> None:
        """`slide` gives the scale of a mask that does not carry its own."""
        self.path = require_file(path)
        self._image = image = open_image(self.path, labels=True)
        self._cache = TileCache(16)
        try:
            self.legend = self._read_legend()
            if image.planes > 1 or image.channels not in (1, 3, 4):
                raise self._not_labels("it has several planes or channels")
            level = image.levels[0]
            downsample = self.legend.downsample if self.legend else self._scale_to(slide)
            mpp = image.mpp if self.legend else plausible_mpp(image.mpp)
            self.grid = Grid(level.width, level.height, downsample, mpp)
        except BaseException:
            image.close()
            raise

    @property
    def slide(self) -> SlideInfo | None:
        """What one of our masks remembers about its slide."""
        if not (self.legend and self.legend.slide_size):
            return None
        mpp = self.grid.mpp and self.grid.mpp / self.grid.downsample
        return SlideInfo(
            self.path, *self.legend.slide_size, mpp, self.legend.vendor, self.legend.bounds
        )

    def read(self, window: Window) -> Array:
        fill = np.zeros(self._image.channels, self._image.dtype)
        pixels = self._image.levels[0].read(window, fill, self._cache)
        labels = pixels[..., 0]
        if pixels.shape[2] > 1 and (pixels[..., 1:3] != pixels[..., :1]).any():
            raise self._not_labels("it is a colour picture")
        if labels.dtype.kind in "fi" and ((labels < 0) | (labels % 1 != 0)).any():
            raise self._not_labels("it has negative or fractional values")
        return labels if labels.dtype == np.uint8 else labels.astype(np.int32, order="C")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._image.close()

    def _not_labels(self, why: str) -> InputError:
        fix = "Give a PNG or TIFF with one whole number for each pixel"
        return InputError(self.path, f"this is not a mask: {why}", fix)

    def _read_legend(self) -> Legend | None:
        if self._image.is_lossy:
            raise self._not_labels("JPEG compression has changed its values")
        ome = self._image.ome
        entry = None if ome is None else ome.find(f".//{{*}}M[@K='{_LEGEND_KEY}']")
        try:
            return None if entry is None else msgspec.json.decode(entry.text or "", type=Legend)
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


def trace_mask(mask: MaskFile, *, instances: bool = False, zero: bool = False) -> Annotations:
    """Exact outlines in the mask's own pixels. `layers` holds each object's value.

    A value without a name is its own class. With `instances`, each value is one object.
    With `zero`, value 0 is traced too.
    """
    source = per_pixel(mask, lambda block: block.astype(np.int32) + 1) if zero else mask
    polygons, values = trace(source)
    return named_objects(mask, polygons, values - zero, instances=instances)


def named_objects(
    mask: MaskFile, polygons: Geometries, values: Array, *, instances: bool = False
) -> Annotations:
    names = {} if mask.legend is None else {**mask.legend.classes, IGNORED: IGNORE_CLASS}
    if instances:
        polygons, values = _one_per_value(polygons, values)
        values, names = np.minimum(values, 1), {1: ONLY_CLASS}
    distinct, rows = np.unique(values, return_inverse=True)
    texts = np.array([str(value) for value in distinct.tolist()], object)
    objects = Annotations.of(
        polygons,
        classes=np.array([names.get(int(text), text) for text in texts], object)[rows],
        layers=texts[rows],
        predicted=bool(mask.legend and mask.legend.predicted),
        colors=mask.legend.colors if mask.legend else None,
        mpp=mask.grid.mpp and mask.grid.mpp / mask.grid.downsample,
    )
    return kept_whole(objects) if instances else objects


def on_slide(annotations: Annotations, mask: MaskFile) -> Annotations:
    """From the mask's pixels to the slide's."""
    geometries = mask.grid.to_slide(annotations.geometries)
    if mask.legend and (size := mask.legend.slide_size) and mask.grid.downsample != 1:
        geometries = shapely.transform(geometries, lambda points: np.minimum(points, size))
    return replace(annotations, geometries=geometries)


def meaning_of_255(classes: Collection[str]) -> dict[str, str]:
    """In a mask from elsewhere, 255 is the foreground if it stands alone, and ignored if not."""
    value = str(IGNORED)
    if value not in classes:
        return {}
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
