"""Writing the `serverBuilder` with which QuPath opens a slide."""

import logging
from collections.abc import Mapping
from typing import Any

from histobridge.classes import argb
from histobridge.formats.qupath.locations import uri_of
from histobridge.formats.qupath.readers import OPENSLIDE, Reading, reading_of
from histobridge.formats.qupath.wrappers import CANVAS, Box, Size
from histobridge.slides.info import SlideInfo

_CHANNELS = {3: {"Red": 0xFF0000, "Green": 0x00FF00, "Blue": 0x0000FF}, 1: {"Channel 1": 0xFFFFFF}}
# QuPath reads all of the smallest level to open an image.
_SLOW_PIXELS = 2**28

log = logging.getLogger(__name__)


def builder_for(slide: SlideInfo, path_map: Mapping[str, str] | None, name: str) -> dict[str, Any]:
    reading, uri = reading_of(slide), uri_of(slide.file, path_map)
    builder = _canvas(slide, reading, uri) if reading.parts else _reader(reading, uri)
    # A pixel size can only be stored in a full description, which replaces the reader's own.
    # With wrong levels QuPath would draw the wrong pixels, and with wrong channels refuse to.
    if reading.levels:
        builder["metadata"] = _description(slide, reading, name)
        if min(width * height for width, height in reading.levels) > _SLOW_PIXELS:
            said = "%s: QuPath sees no pyramid and will be slow. Save it as a pyramidal OME-TIFF."
            log.warning(said, slide.path)
    elif slide.mpp:
        log.warning("%s: check in QuPath that its pixel size is %g µm.", slide.path, slide.mpp)
    else:
        log.warning("%s: its pixel size is unknown, whatever QuPath shows for it.", slide.path)
    return builder


def _reader(reading: Reading, uri: str) -> dict[str, Any]:
    arguments = [] if reading.series is None else ["--series", str(reading.series)]
    named = {"providerClassName": reading.provider} if reading.provider else {}
    return {"builderType": "uri", "uri": uri, "args": arguments, **named}


def _canvas(slide: SlideInfo, reading: Reading, uri: str) -> dict[str, Any]:
    """The series side by side, as they lie on the glass."""
    parts = list(enumerate(reading.parts))
    if any(min(box[axis] for _, box in parts) for axis in (0, 1)):
        parts.insert(0, (0, Box(0, 0, 1, 1)))  # QuPath counts from the corner of what there is
    regions = []
    for series, box in parts:
        reader = _reader(reading._replace(series=series), uri)
        resolutions = [
            {"downsample": _downsample(slide, size), "serverBuilder": reader}
            for size in reading.levels
        ]
        regions.append({"region": {**box._asdict(), "z": 0, "t": 0}, "resolutions": resolutions})
    return {"builderType": "sparse", "path": CANVAS + uri, "regions": regions}


def _description(slide: SlideInfo, reading: Reading, name: str) -> dict[str, Any]:
    is_cropped = reading.provider == OPENSLIDE
    width, height = slide.bounds[2:] if slide.bounds and is_cropped else (slide.width, slide.height)
    levels = []
    for size in reading.levels:
        factor = _downsample(slide, size)
        if (width, height) != (slide.width, slide.height):
            size = int(width / factor), int(height / factor)
        levels.append({"downsample": factor, "width": size[0], "height": size[1]})
    # Left to itself, QuPath takes a print resolution such as 72 dpi for the pixel size.
    across, down = (
        {"value": side, "unit": "µm" if slide.mpp else "px"} for side in slide.pixel_sides or (1, 1)
    )
    channels = _CHANNELS[reading.channels]
    description = {
        "name": name,
        "width": width,
        "height": height,
        "sizeZ": 1,
        "sizeT": 1,
        "channelType": "DEFAULT",
        "isRGB": (reading.channels, reading.pixel_type) == (3, "uint8"),
        "pixelType": reading.pixel_type.upper(),
        "levels": levels,
        "channels": [{"name": label, "color": argb(rgb)} for label, rgb in channels.items()],
        "pixelCalibration": {
            "pixelWidth": across,
            "pixelHeight": down,
            "zSpacing": {"value": 1.0, "unit": "z-slice"},
            "timeUnit": "SECONDS",
            "timepoints": [],
        },
        "preferredTileWidth": 256 if len(levels) > 1 else min(width, 2048),
        "preferredTileHeight": 256 if len(levels) > 1 else min(height, 2048),
    }
    return description | ({"magnification": reading.magnification} if reading.magnification else {})


def _downsample(slide: SlideInfo, size: Size) -> float:
    """A whole number where rounding the level's size explains the difference."""
    mean = (slide.width / size[0] + slide.height / size[1]) / 2
    for whole in (2 ** (round(mean * 1.4).bit_length() - 1), round(mean)):
        if abs(slide.width / whole - size[0]) < 2 and abs(slide.height / whole - size[1]) < 2:
            return float(whole)
    return mean
