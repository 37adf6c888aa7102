"""JPEG, PNG and whatever else Pillow reads, in one piece."""

from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

from histobridge.raster.grid import Window
from histobridge.slides.readers.image import Level, Samples, StoredImage, check_piece
from histobridge.slides.readers.scenes import ImageSummary, check_series
from histobridge.support.arrays import Array

_PNG_DEPTH_AT = 24
_PNG_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}


def list_picture(path: Path) -> list[ImageSummary]:
    level = open_picture(path, None, False).levels[0]
    return [ImageSummary(0, "", level.width, level.height)]


def open_picture(path: Path, series: int | None, labels: bool) -> StoredImage:
    Image.MAX_IMAGE_PIXELS = None  # our own limit applies
    with Image.open(path) as image:
        size, mode, kind = image.size, image.mode, image.format
        check_piece(path, *size)
        check_series(path, series or 0, [ImageSummary(0, "", *size)])
        is_clear = image.has_transparency_data
        if is_clear and not labels:
            mode = "RGBA"
        elif mode in ("CMYK", "YCbCr", "LAB", "HSV"):
            mode = "RGB"
        palette = image.getpalette() if mode == "P" else None
    sample = np.atleast_3d(np.asarray(Image.new(mode, (1, 1))))
    # Pillow keeps only the upper half of a deep PNG's colours.
    if deep := _deep_channels(path) if kind == "PNG" else 0:
        sample = np.empty((1, 1, deep + (is_clear and deep % 2)), np.uint16)

    def decode(_: Window) -> Array:
        if deep:
            return np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
        with Image.open(path) as image:
            return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))

    channels = sample.shape[2]
    return StoredImage(
        [Level(path, *size, (1, 1), size, decode)],
        sample.dtype,
        channels,
        samples=Samples(
            "palette" if palette else "rgb" if channels > 2 else "grey",
            alpha=None if channels % 2 else channels - 1,
        ),
        palette=np.array(palette, np.uint8).reshape(-1, 3) if palette else None,
        is_lossy=kind in ("JPEG", "MPO", "WEBP", "AVIF"),
    )


def _deep_channels(png: Path) -> int:
    """0 unless it has 16 bits for each."""
    with png.open("rb") as file:
        depth, color_type = file.read(_PNG_DEPTH_AT + 2)[-2:]
    return _PNG_CHANNELS[color_type] if depth == 16 else 0
