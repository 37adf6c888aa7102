"""The scanners' own formats, through OpenSlide, or directly where that is faster and the same."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import openslide
import tifffile

from histobridge.errors import InputError
from histobridge.raster.grid import Window
from histobridge.slides.kinds import VENDOR_SUFFIXES
from histobridge.slides.readers import metadata
from histobridge.slides.readers.colors import sampled_tiles
from histobridge.slides.readers.image import (
    Level,
    Refusal,
    Samples,
    Sides,
    StoredImage,
    level_scale,
    not_brightfield,
)
from histobridge.slides.readers.scenes import ImageSummary, check_series
from histobridge.slides.readers.tiff import is_tiff, list_tiff, open_tiff
from histobridge.support.arrays import Array

_PLAIN_TIFF = "generic-tiff"
_NDPI_FILTER_SET = 65434
_BRIGHTER_THAN_14_BITS = 64
_DECLINED_FIX = (
    "If the scanner's viewer opens it, convert it to OME-Zarr with bioformats2raw. "
    "If not, copy it again, with any folder or files that came with it"
)


def is_vendor_slide(path: Path) -> bool:
    is_named = path.suffix.lower() in VENDOR_SUFFIXES and not is_tiff(path)
    return is_named or openslide.OpenSlide.detect_format(path) is not None


def list_vendor_slide(path: Path) -> list[ImageSummary]:
    """OpenSlide puts all the scenes of a file on one canvas, as they lie on the glass."""
    if openslide.OpenSlide.detect_format(path) == _PLAIN_TIFF:
        return list_tiff(path)
    image = open_vendor_slide(path, None, False)
    image.close()
    return [ImageSummary(0, "", image.levels[0].width, image.levels[0].height)]


def open_vendor_slide(path: Path, series: int | None, labels: bool) -> StoredImage:
    vendor = openslide.OpenSlide.detect_format(path)
    try:
        handle = openslide.OpenSlide(path)
    except openslide.OpenSlideError as error:
        if vendor in (_PLAIN_TIFF, "aperio"):
            return open_tiff(path, series, labels)
        cause = f"OpenSlide does not read this {path.suffix[1:].upper()} file ({error})"
        raise InputError(path, cause, _DECLINED_FIX) from error
    properties = dict(handle.properties)
    if vendor == _PLAIN_TIFF:
        # OpenSlide sees only the first image, none of OME's pyramid, and few kinds of colour.
        handle.close()
        return replace(open_tiff(path, series, labels), properties=properties)
    try:
        check_series(path, series or 0, [ImageSummary(0, "", *handle.dimensions)])
        image = _direct_svs(path, handle) if vendor == "aperio" else None
        image = image or openslide_image(path, handle)
        return replace(
            image,
            properties=properties,
            pixel_sides=_pixel_sides(properties) or image.pixel_sides,
            refusal=_fluorescence(path, properties) or _lost_bits(image, properties),
        )
    except BaseException:
        handle.close()
        raise


def _direct_svs(path: Path, handle: openslide.OpenSlide) -> StoredImage | None:
    """Only with plain JPEG tiles, all present: OpenSlide repaints a missing one from below."""
    if "JPEG/" not in handle.properties.get("tiff.ImageDescription", ""):
        return None
    image = open_tiff(path, None, False)
    sizes = tuple((level.width, level.height) for level in image.levels if level.reduction == 1)
    is_plain = image.is_lossy and (image.samples, image.channels) == (Samples(), 3)
    if is_plain and not image.is_sparse and sizes == handle.level_dimensions:
        handle.close()
        return image
    image.close()
    return None


def openslide_image(path: Path, handle: openslide.OpenSlide) -> StoredImage:
    def decode(index: int, cell: Window) -> Array:
        # OpenSlide divides by its own downsample, so this lands on the level's pixel.
        step = handle.level_downsamples[index]
        origin = (round(cell.x * step), round(cell.y * step))
        return np.asarray(handle.read_region(origin, index, (cell.width, cell.height)))

    levels = [
        Level(path, *size, level_scale(handle.dimensions, size), (512, 512), partial(decode, index))
        for index, size in enumerate(handle.level_dimensions)
    ]
    return StoredImage(levels, np.dtype(np.uint8), 4, samples=Samples(alpha=3), close=handle.close)


def _pixel_sides(properties: dict[str, str]) -> Sides | None:
    sizes = (metadata.in_microns(properties.get(f"openslide.mpp-{axis}"), "um") for axis in "xy")
    return metadata.both_sides(*sizes)


def _lost_bits(image: StoredImage, properties: dict[str, str]) -> Refusal | None:
    """OpenSlide keeps the upper half of 16 bits, which is nearly black if the camera had 12."""
    if properties.get("zeiss.Information.Image.PixelType") != "Bgr48":
        return None
    tiles = (tile[tile[..., 3] == 255, :3] for tile in sampled_tiles(image))
    if any(tile.max(initial=0) >= _BRIGHTER_THAN_14_BITS for tile in tiles):
        return None
    return Refusal("OpenSlide cannot read its colours, which use fewer than their 16 bits")


def _fluorescence(path: Path, properties: dict[str, str]) -> Refusal | None:
    """OpenSlide gives these as pictures like any other, in the colours of the dyes."""
    channel = properties.get("aperio.Dye", "")
    if "FLUORESCENCE" in properties.get("mirax.GENERAL.SLIDE_TYPE", ""):
        return not_brightfield("it is a fluorescence scan")
    if properties.get("openslide.vendor") == "hamamatsu" and is_tiff(path):
        with tifffile.TiffFile(path) as tiff:
            channel = str(tiff.pages.first.tags.valueof(_NDPI_FILTER_SET, "")).strip()
    return metadata.fluorescence([metadata.Channel(channel, is_fluorescent=bool(channel))])
