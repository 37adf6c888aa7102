"""Which of QuPath's readers shows a slide as we read it, and what that reader will see.

QuPath 0.5 to 0.7 come with OpenSlide 4.0.0, which is older than ours, and with Bio-Formats.
"""

import logging
import re
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import openslide
import tifffile
from PIL import Image

from histobridge.errors import InputError
from histobridge.formats.qupath.wrappers import Box, Size
from histobridge.raster.grid import Window
from histobridge.raster.tiles import TileCache
from histobridge.slides.info import SlideInfo
from histobridge.slides.readers import ImageSummary, StoredImage, list_images, open_image
from histobridge.slides.readers.colors import TrueColors
from histobridge.slides.readers.image import Samples
from histobridge.slides.readers.tiff import is_tiff

OPENSLIDE = "qupath.lib.images.servers.openslide.OpenslideServerBuilder"
BIO_FORMATS = "qupath.lib.images.servers.bioformats.BioFormatsServerBuilder"

_OLDER_VENDORS = (
    *("aperio", "dicom", "hamamatsu", "leica", "mirax", "philips", "sakura", "trestle"),
    "ventana",
)
_REVERSIBLE_JPEG_2000 = "1.2.840.10008.1.2.4.90"
_OPENSLIDE_CODECS = ("NONE", "LZW", "JPEG", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS")
_RARE_CODECS = ("ZSTD", "WEBP", "JPEGXL", "LZMA", "LERC", "PNG")
_PIXEL_TYPES = ("uint8", "uint16", "float32", "float64")
_PICTURE_CHANNELS = {"RGB": 3, "RGBA": 3, "L": 1}
_COMPARED_SIDE, _SAME_COLOR = 16, 24
_FALSE_COLORS = "%s: QuPath shows palette and CMYK images in false colours. Save it as RGB."

log = logging.getLogger(__name__)


class Reading(NamedTuple):
    provider: str = ""
    """Without one, QuPath chooses."""
    series: int | None = None
    levels: Sequence[Size] = ()
    """Empty unless they, the channels and the pixel type are all certain."""
    channels: int = 3
    pixel_type: str = "uint8"
    magnification: float | None = None
    parts: Sequence[Box] = ()
    """Where each series lies, if the slide is made of several."""


def reading_of(slide: SlideInfo) -> Reading:
    try:
        image = open_image(slide.path)
    except InputError:
        return Reading(OPENSLIDE if slide.vendor in _OLDER_VENDORS else "")
    with closing(image):
        if slide.file.is_dir():
            reading = _zarr(slide, image)
        elif slide.vendor == "zeiss":
            reading = _czi(slide, image)
        elif slide.vendor in _OLDER_VENDORS:
            reading = _scanners_own(slide, image)
        else:
            reading = _tiff(slide, image) if is_tiff(slide.file) else _picture(slide)
    # Fluorescence keeps the channels that QuPath finds.
    return reading._replace(levels=()) if image.refusal else reading


def scanned_regions(file: Path) -> list[Box]:
    """OpenSlide lays these on one canvas, and Bio-Formats gives each as an image."""
    with suppress(openslide.OpenSlideError), openslide.OpenSlide(file) as handle:
        properties = handle.properties
        count = sum(bool(re.fullmatch(r"openslide\.region\[\d+\]\.x", key)) for key in properties)
        starts = [f"openslide.region[{number}]." for number in range(count)]
        # A QuPath with a newer OpenSlide crops a TIFF with empty tiles to these.
        starts = starts or ["openslide.bounds-"] * ("openslide.bounds-x" in properties)
        return [Box(*(int(properties[start + side]) for side in Box._fields)) for start in starts]
    return []


def series_of(file: Path, image: ImageSummary) -> int | None:
    """Bio-Formats' number for an image of a TIFF or Zarr, or None if it has none for it."""
    if file.is_dir():
        return image.series
    with tifffile.TiffFile(file) as tiff:
        return _tiff_series(file, tiff, image)[0]


def _scanners_own(slide: SlideInfo, image: StoredImage) -> Reading:
    needs_newer = (
        "dicom.ConcatenationUID" in image.properties
        or image.properties.get("dicom.TransferSyntaxUID") == _REVERSIBLE_JPEG_2000
        or (slide.vendor == "hamamatsu" and slide.file.stat().st_size >= 2**32)
    )
    return Reading(BIO_FORMATS, 0) if needs_newer else _through_openslide(image)


def _through_openslide(image: StoredImage) -> Reading:
    """From the properties that OpenSlide gave when the image was opened."""
    stated = image.properties
    levels = [
        (int(stated[f"openslide.level[{n}].width"]), int(stated[f"openslide.level[{n}].height"]))
        for n in range(int(stated["openslide.level-count"]))
    ]
    power = stated.get(openslide.PROPERTY_NAME_OBJECTIVE_POWER)
    return Reading(OPENSLIDE, None, levels, magnification=float(power or 0))


def _czi(slide: SlideInfo, image: StoredImage) -> Reading:
    parts = scanned_regions(slide.file)
    if parts in ([], [(0, 0, slide.width, slide.height)]):
        return Reading(BIO_FORMATS, 0)
    return _through_openslide(image)._replace(provider=BIO_FORMATS, parts=parts)


def _zarr(slide: SlideInfo, image: StoredImage) -> Reading:
    if (slide.file / "zarr.json").exists():
        log.warning("%s: QuPath 0.7 reads OME-Zarr only up to version 0.4.", slide.file)
    has_copies = any(each.copy_of == slide.series for each in list_images(slide.file))
    levels = [(level.width, level.height) for level in image.levels]
    return _described(slide.series, image, levels[:1] if has_copies else levels, image.channels)


def _picture(slide: SlideInfo) -> Reading:
    """Bio-Formats and ImageJ agree on these, so QuPath may choose."""
    with Image.open(slide.file) as picture:
        if picture.mode in ("P", "PA", "CMYK"):
            log.warning(_FALSE_COLORS, slide.path)
        channels = _PICTURE_CHANNELS.get(picture.mode)
        return Reading("", None, [picture.size], channels) if channels else Reading()


def _tiff(slide: SlideInfo, image: StoredImage) -> Reading:
    images = list_images(slide.file)
    own = next(each for each in images if each.series == slide.series)
    with tifffile.TiffFile(slide.file) as tiff:
        series, page = _tiff_series(slide.file, tiff, own)
        levels = [(own.width, own.height)]
        if tiff.is_ome and page.subifds:
            levels += [(each.imagewidth, each.imagelength) for each in page.pages]
        is_plain = page.index == 0 and sum(each.is_scene for each in images) == 1
        if (codec := _codec(page)).startswith(_RARE_CODECS):
            log.warning("%s: QuPath may be unable to decode %s.", slide.path, codec)
            if is_plain and not tiff.is_ome:
                return Reading()  # it then tries each reader
        if is_plain and slide.vendor and not image.refusal and _suits_openslide(tiff):
            reading = _through_openslide(image)
            # OpenSlide sees no pyramid of OME's kind, and Bio-Formats no other.
            if len(reading.levels) >= len(levels) + tiff.is_ome and _agree(slide.file, image):
                return reading
        if series is None:
            fix = "Save it as an OME-TIFF"
            raise InputError(slide.path, "QuPath cannot open this image of the file", fix)
        if image.samples.model == "palette":  # it gives the numbers as one grey channel
            log.warning(_FALSE_COLORS, slide.path)
        if not (tiff.is_ome or tiff.is_imagej) and len(_pages(tiff)) > 1 and _are_times(tiff):
            return Reading(BIO_FORMATS, series)
        has_alpha = page.samplesperpixel == 4 and image.dtype == np.uint8  # which QuPath drops
        return _described(series, image, levels, 3 if has_alpha else image.channels)


def _described(series: int, image: StoredImage, levels: list[Size], channels: int) -> Reading:
    is_certain = image.planes == 1 and image.dtype.name in _PIXEL_TYPES and channels in (1, 3)
    if not is_certain or image.samples.order not in (None, (0, 1, 2)):
        return Reading(BIO_FORMATS, series)
    return Reading(BIO_FORMATS, series, levels, channels, image.dtype.name)


def _tiff_series(file: Path, tiff: Any, image: ImageSummary) -> tuple[int | None, Any]:
    """Bio-Formats' number for the image, and its first page."""
    size = (image.width, image.height)
    alike = [each for each in list_images(file) if (each.width, each.height) == size]
    pages = [series.keyframe for series in tiff.series] if tiff.is_ome else _pages(tiff)
    fitting = [n for n, page in enumerate(pages) if (page.imagewidth, page.imagelength) == size]
    if alike.index(image) >= len(fitting):
        return None, tiff.pages.first
    number = fitting[alike.index(image)]
    if tiff.is_ome:
        return image.series, pages[number]
    return (None if number and _are_times(tiff) else number), pages[number]


def _pages(tiff: Any) -> list[Any]:
    """Without OME's metadata, Bio-Formats passes over those that are marked as reduced."""
    pages = [page.aspage() for page in tiff.pages]
    return [page for page in pages if page.subfiletype != 1] or pages[:1]


def _are_times(tiff: Any) -> bool:
    """It takes pages of one shape for time points, and otherwise each for an image."""
    return len({(page.shape, page.dtype) for page in _pages(tiff)}) == 1


def _codec(page: Any) -> str:
    return getattr(page.compression, "name", "")


def _suits_openslide(tiff: Any) -> bool:
    """The older one fails on an empty tile."""
    tiled = [page for page in (each.aspage() for each in tiff.pages) if page.is_tiled]
    levels = tiled[:1] + [page for page in tiled[1:] if page.is_reduced]
    full = levels[0]
    return all(
        _codec(page) in _OPENSLIDE_CODECS
        and all(page.databytecounts)
        # It takes a reduced label for a level too.
        and abs(page.imagewidth * full.imagelength - page.imagelength * full.imagewidth)
        <= 2 * max(full.imagewidth, full.imagelength)
        for page in levels
    )


def _agree(file: Path, image: StoredImage) -> bool:
    """OpenSlide believes a wrong colour tag, and takes 12 bits for 16."""
    if (image.samples, image.channels, image.dtype, image.is_lossy) == (Samples(), 3, "u1", False):
        return True
    level = image.levels[0]
    window = Window(level.width // 2, level.height // 2, _COMPARED_SIDE, _COMPARED_SIDE)
    try:
        with openslide.OpenSlide(file) as handle:
            theirs = np.asarray(handle.read_region((window.x, window.y), 0, window.shape), int)
    except openslide.OpenSlideError:
        return False
    ours = TrueColors(image).of(level).read(window, np.full(3, 255, np.uint8), TileCache(16))
    opaque = theirs[..., 3] == 255
    return not opaque.any() or np.abs(theirs[..., :3] - ours)[opaque].mean() < _SAME_COLOR
