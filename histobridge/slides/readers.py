"""The table of slide readers. Each gives pyramid levels that are decoded tile by tile."""

import errno
import logging
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import openslide
import simplejpeg
import tifffile
from lxml import etree
from PIL import Image

from histobridge.errors import InputError
from histobridge.raster.grid import Window, mosaic, uniform
from histobridge.raster.tiles import TileCache
from histobridge.support.arrays import Array

DAMAGED_FIX = "Copy the file again from its source"
# An image that is not tiled is decoded in one piece.
MAX_PIXELS_AT_ONCE = 1_000_000_000

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MICRONS = {"µm": 1, "um": 1, "micron": 1, "microns": 1, r"\u00B5m": 1, "nm": 1e-3, "mm": 1e3}
_MICRONS_BY_TIFF_UNIT = {2: 25400, 3: 1e4, 4: 1e3, 5: 1}
# Tells the decoder that a JPEG holds RGB, which TIFF states outside the stream.
_ADOBE_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"


@dataclass(frozen=True)
class Level:
    path: Path
    width: int
    height: int
    scale: tuple[float, float]
    """Full-resolution pixels per pixel, across and down."""
    tile: tuple[int, int]
    decode: Callable[[Window], Array] = field(compare=False)
    """Gives the pixels of one whole cell of the tile lattice, or at least those in the image."""
    reduction: int = 1
    """How much smaller than stored the tiles are decoded."""

    @property
    def window(self) -> Window:
        return Window(0, 0, self.width, self.height)

    def read(self, window: Window, fill: Any, cache: TileCache) -> Array:
        cells = window.intersection(self.window).cells(*self.tile)
        pieces = [(cell.intersection(self.window), self._tile(cell, cache)) for cell in cells]
        return mosaic(window, pieces, fill)

    def _tile(self, cell: Window, cache: TileCache) -> Array:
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


@dataclass
class StoredImage:
    levels: list[Level]
    """Full resolution first. Tiles have three axes: row, column, channel."""
    dtype: np.dtype[Any]
    channels: int
    planes: int = 1
    """Images besides the channels: z slices, time points or separate fluorescence channels."""
    mpp: float | None = None
    palette: Array | None = None
    ome: Any = None
    """The root element of an OME-TIFF's metadata."""
    is_lossy: bool = False
    close: Callable[[], None] = field(default=lambda: None)
    properties: dict[str, str] = field(default_factory=dict)
    """OpenSlide's, if it can open the file."""


class Reader(NamedTuple):
    recognises: Callable[[Path], bool]
    open: Callable[[Path, int], StoredImage]
    """Takes the value of the tiles that a sparse file leaves out."""
    keeps_values: bool
    """It gives pixels as they are stored, so it can read masks."""


def open_image(path: Path, *, labels: bool = False) -> StoredImage:
    """With the first of `READERS` that recognises the file."""
    usable = (each for each in READERS if each.keeps_values or not labels)
    try:
        return next(each for each in usable if each.recognises(path)).open(
            path, 0 if labels else 255
        )
    except InputError:
        raise
    except Image.UnidentifiedImageError as error:
        fix = "Give a slide, or a TIFF, JPEG or PNG image"
        raise InputError(path, "this is not an image", fix) from error
    except Exception as error:  # a damaged header can fail anywhere in a parser
        if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE, errno.EIO):
            fix = "Check the drive, and the limit on open files"
            raise InputError(path, f"it cannot be read ({error.strerror})", fix) from error
        raise InputError(path, f"the image is damaged ({error})", DAMAGED_FIX) from error


def _is_vendor_slide(path: Path) -> bool:
    return openslide.OpenSlide.detect_format(path) is not None


def _open_vendor_slide(path: Path, blank: int) -> StoredImage:
    vendor = openslide.OpenSlide.detect_format(path)
    try:
        handle = openslide.OpenSlide(path)
    except openslide.OpenSlideError:
        if vendor not in ("generic-tiff", "aperio"):
            raise
        return _open_tiff(path, blank)
    properties = dict(handle.properties)
    is_jpeg_svs = vendor == "aperio" and "JPEG/" in properties.get("tiff.ImageDescription", "")
    if vendor != "generic-tiff" and not is_jpeg_svs:
        return replace(_openslide_image(path, handle), properties=properties)
    # Reading plain TIFF tiles ourselves is faster, and finds the pyramid of an OME-TIFF.
    handle.close()
    return replace(_open_tiff(path, blank), properties=properties)


def _openslide_image(path: Path, handle: openslide.OpenSlide) -> StoredImage:
    def decode(index: int, cell: Window) -> Array:
        # OpenSlide divides by its own downsample, so this lands on the level's pixel.
        step = handle.level_downsamples[index]
        origin = (round(cell.x * step), round(cell.y * step))
        return np.asarray(handle.read_region(origin, index, (cell.width, cell.height)))

    levels = [
        Level(path, *size, level_scale(handle.dimensions, size), (512, 512), partial(decode, index))
        for index, size in enumerate(handle.level_dimensions)
    ]
    return StoredImage(levels, np.dtype(np.uint8), 4, close=handle.close)


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _TIFF_SIGNATURES


def _check_piece(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS_AT_ONCE:
        cause = f"{width} × {height} pixels in one piece is over the limit of one billion"
        raise InputError(path, cause, "Save it as a tiled, pyramidal TIFF")


def _open_plain(path: Path, _blank: int) -> StoredImage:
    Image.MAX_IMAGE_PIXELS = None  # our own limit applies
    with Image.open(path) as image:
        size, mode = image.size, "RGB" if image.mode in ("CMYK", "YCbCr") else image.mode
        _check_piece(path, *size)
        is_lossy = image.format == "JPEG"
        palette = image.getpalette() if mode == "P" else None

    def decode(_: Window) -> Array:
        with Image.open(path) as image:
            return np.atleast_3d(np.asarray(image.convert(mode) if mode == "RGB" else image))

    sample = np.atleast_3d(np.asarray(Image.new(mode, (1, 1))))
    return StoredImage(
        [Level(path, *size, (1, 1), size, decode)],
        sample.dtype,
        sample.shape[2],
        palette=np.array(palette, np.uint8).reshape(-1, 3) if palette else None,
        is_lossy=is_lossy,
    )


class _BrokenPages(logging.Handler):
    """tifffile logs a broken chain of pages and carries on, which would hide a cut-off file."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.thread, self.broken = threading.get_ident(), False

    def emit(self, record: logging.LogRecord) -> None:
        self.broken |= record.thread == self.thread and "page offset" in record.getMessage()


def _open_tiff(path: Path, blank: int) -> StoredImage:
    watcher = _BrokenPages()
    tifffile.logger().addHandler(watcher)
    tiff = None
    try:
        tiff = tifffile.TiffFile(path)
        # After its first series an SVS has only the label and macro, which name the patient.
        candidates = tiff.series[:1] if tiff.is_svs else tiff.series
        series = max(candidates, key=lambda each: each.keyframe.size, default=None)
        if series is None or watcher.broken:
            raise InputError(path, "the file is cut short", DAMAGED_FIX)
        tiff.filehandle.set_lock(True)
        return _describe_tiff(path, tiff, series, blank)
    except BaseException:
        if tiff:
            tiff.close()
        raise
    finally:
        tifffile.logger().removeHandler(watcher)


def _describe_tiff(path: Path, tiff: Any, series: Any, blank: int) -> StoredImage:
    pages = [level.keyframe for level in series.levels]
    first = pages[0]
    ome = None
    if tiff.is_ome:
        ome = etree.fromstring(tiff.ome_metadata.encode(), etree.XMLParser(resolve_entities=False))
    # Bio-Formats stores red, green and blue as three pages.
    rgb_pages = first.samplesperpixel == 1 and series.axes == "CYX" and series.shape[0] == 3
    rgb_pages &= first.dtype == np.uint8
    full = (first.imagewidth, first.imagelength)
    levels = []
    for level, page in zip(series.levels, pages, strict=True):
        planes = [each.aspage() for each in level.pages] if rgb_pages else [page]
        levels += _page_levels(path, planes, full, blank)
    return StoredImage(
        levels,
        first.dtype,
        3 if rgb_pages else first.samplesperpixel,
        1 if rgb_pages else series.size // first.size,
        _tiff_mpp(tiff, first, ome),
        (first.colormap.T >> 8).astype(np.uint8) if first.photometric == 3 else None,
        ome,
        first.compression in (6, 7),
        tiff.close,
    )


def _tiff_mpp(tiff: Any, page: Any, ome: Any) -> float | None:
    pixels = None if ome is None else ome.find(".//{*}Pixels[@PhysicalSizeX]")
    if pixels is not None:
        unit = _MICRONS.get(pixels.get("PhysicalSizeXUnit", "µm"), 0)
        return float(pixels.get("PhysicalSizeX")) * unit
    unit = _MICRONS.get((tiff.imagej_metadata or {}).get("unit", ""), 0)
    unit = unit or _MICRONS_BY_TIFF_UNIT.get(page.resolutionunit, 0)
    return unit / page.resolution[0] if page.resolution[0] else None


def _page_levels(path: Path, pages: list[Any], full: tuple[int, int], blank: int) -> list[Level]:
    page = pages[0]
    for each in pages:
        if np.add(each.dataoffsets, each.databytecounts).max() > page.parent.filehandle.size:
            raise InputError(path, "the file is cut short", DAMAGED_FIX)
    size = (page.imagewidth, page.imagelength)
    tile = (page.tilewidth, page.tilelength) if page.is_tiled else (size[0], page.rowsperstrip)
    _check_piece(path, *tile)
    scale = level_scale(full, size)
    if not (page.compression == 7 and page.is_tiled and page.shape[2:] == (3,)):
        return [Level(path, *size, scale, tile, partial(_decode_any, pages, blank, {}))]
    # JPEG decodes at a half, a quarter or an eighth of its size for much less work.
    return [
        Level(
            path,
            # Rounded down: a last, partial pixel would be mixed with the tile's padding.
            max(size[0] // by, 1),
            max(size[1] // by, 1),
            (scale[0] * by, scale[1] * by),
            (tile[0] // by, tile[1] // by),
            partial(_decode_jpeg, page, by, blank),
            by,
        )
        for by in (1, 2, 4, 8)
        if tile[0] % by == tile[1] % by == 0
    ]


def _segment(page: Any, index: int) -> bytes:
    file = page.parent.filehandle
    with file.lock:
        file.seek(page.dataoffsets[index])
        return file.read(page.databytecounts[index])


def _segment_index(cell: Window, width: int) -> int:
    return cell.y // cell.height * -(-width // cell.width) + cell.x // cell.width


def _decode_jpeg(page: Any, by: int, blank: int, cell: Window) -> Array:
    data = _segment(page, _segment_index(cell, -(-page.imagewidth // by)))
    if not data:
        return uniform(cell, np.full(3, blank, np.uint8))
    marker = _ADOBE_RGB_MARKER if page.photometric == 2 else b""
    stream = data[:2] + marker + (page.jpegtables or b"")[2:-2] + data[2:]
    height, width, _, _ = simplejpeg.decode_jpeg_header(stream)
    return simplejpeg.decode_jpeg(stream, min_width=-(-width // by), min_height=-(-height // by))


def _decode_any(pages: list[Any], blank: int, flat: dict[bytes, Array], cell: Window) -> Array:
    """Most tiles of a mask have one value and so the same bytes. `flat` remembers those."""
    planes = []
    for page in pages:
        per_plane = len(page.dataoffsets) // page.shaped[0]
        first = _segment_index(cell, page.imagewidth)
        for index in range(first, len(page.dataoffsets), per_plane):
            data = _segment(page, index)
            if not data or data in flat:
                planes.append(
                    uniform(cell, flat.get(data, np.full(page.shaped[4], blank, page.dtype)))
                )
                continue
            pixels = page.decode(data, index, jpegtables=page.jpegtables)[0][0]
            if len(data) * 100 < pixels.size and len(flat) < 256 and pixels.min() == pixels.max():
                flat[data] = pixels[0, 0].copy()
            planes.append(pixels)
    if len(planes) == 1:
        return planes[0]
    height, width = np.min([plane.shape[:2] for plane in planes], axis=0)
    return np.concatenate([plane[:height, :width] for plane in planes], axis=2)


READERS = (
    Reader(_is_vendor_slide, _open_vendor_slide, keeps_values=False),
    Reader(_is_tiff, _open_tiff, keeps_values=True),
    Reader(lambda _: True, _open_plain, keeps_values=True),  # Pillow refuses what it does not know
)
