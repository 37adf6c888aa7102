"""Telling QuPath how to open a slide."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from histobridge.classes import argb
from histobridge.formats.qupath.locations import uri_of
from histobridge.slides.info import SlideInfo

Size = tuple[int, int]

_OPENSLIDE = "qupath.lib.images.servers.openslide.OpenslideServerBuilder"
_CHANNELS = {"Red": 0xFF0000, "Green": 0x00FF00, "Blue": 0x0000FF}

log = logging.getLogger(__name__)


def server_builder(slide: SlideInfo, path_map: Mapping[str, str] | None) -> dict[str, Any]:
    """OpenSlide where it reads the file, so that the origin is known. Otherwise QuPath chooses."""
    builder: dict[str, Any] = {
        "builderType": "uri",
        "uri": uri_of(slide.path, path_map),
        "args": [],
    }
    if slide.vendor:
        builder["providerClassName"] = _OPENSLIDE
    # A pixel size can only be stored in a full description, which replaces the reader's own.
    # With wrong levels QuPath would draw the wrong pixels, and with wrong channels refuse to.
    if slide.mpp and (header := _rgb_header(slide)):
        builder["metadata"] = _description(slide, *header)
    elif slide.mpp:
        log.warning("%s: check in QuPath that its pixel size is %g µm.", slide.path, slide.mpp)
    return builder


def _rgb_header(slide: SlideInfo) -> tuple[Sequence[Size], float | None] | None:
    """The levels and magnification that QuPath's reader will see, if it will see 8-bit RGB."""
    import openslide
    import tifffile
    from PIL import Image

    with suppress(OSError, ValueError, openslide.OpenSlideError):
        if slide.vendor:
            with openslide.OpenSlide(slide.path) as handle:
                power = handle.properties.get(openslide.PROPERTY_NAME_OBJECTIVE_POWER)
                return handle.level_dimensions, float(power) if power else None
        if slide.path.suffix.lower() in (".jpg", ".jpeg", ".png", ".bmp"):
            with Image.open(slide.path) as image:
                return ([image.size], None) if image.mode == "RGB" else None
        with tifffile.TiffFile(slide.path) as tiff:
            series = tiff.series[0]
            pages = [level.keyframe for level in series.levels]
            sizes = [(page.imagewidth, page.imagelength) for page in pages]
            is_rgb = series.dtype == "uint8" and series.sizes.get("sample") == 3 == series.ndim
            if (
                is_rgb
                and sizes[0] == (slide.width, slide.height)
                and (tiff.is_ome or not sizes[1:])
            ):
                return sizes, None
    return None


def _description(
    slide: SlideInfo, level_sizes: Sequence[Size], magnification: float | None
) -> dict[str, Any]:
    width, height = slide.bounds[2:] if slide.bounds else (slide.width, slide.height)
    levels = []
    for size in level_sizes:
        factor = _downsample(slide, size)
        if (width, height) != (slide.width, slide.height):
            size = int(width / factor), int(height / factor)
        levels.append({"downsample": factor, "width": size[0], "height": size[1]})
    side = {"value": slide.mpp, "unit": "µm"}
    description = {
        "name": slide.path.name,
        "width": width,
        "height": height,
        "sizeZ": 1,
        "sizeT": 1,
        "channelType": "DEFAULT",
        "isRGB": True,
        "pixelType": "UINT8",
        "levels": levels,
        "channels": [{"name": name, "color": argb(rgb)} for name, rgb in _CHANNELS.items()],
        "pixelCalibration": {
            "pixelWidth": side,
            "pixelHeight": side,
            "zSpacing": {"value": 1.0, "unit": "z-slice"},
            "timeUnit": "SECONDS",
            "timepoints": [],
        },
        "preferredTileWidth": 256 if len(levels) > 1 else min(width, 2048),
        "preferredTileHeight": 256 if len(levels) > 1 else min(height, 2048),
    }
    return description | ({"magnification": magnification} if magnification else {})


def _downsample(slide: SlideInfo, size: Size) -> float:
    """A whole number where rounding the level's size explains the difference."""
    mean = (slide.width / size[0] + slide.height / size[1]) / 2
    for whole in (2 ** (round(mean * 1.4).bit_length() - 1), round(mean)):
        if abs(slide.width / whole - size[0]) < 2 and abs(slide.height / whole - size[1]) < 2:
            return float(whole)
    return mean
