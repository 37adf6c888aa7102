"""From stored samples of any colour model, depth and transparency to 8-bit RGB over white."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np
from PIL import Image

from histobridge.errors import InputError
from histobridge.raster.tiles import TileCache
from histobridge.slides.readers.image import Level, Samples, StoredImage
from histobridge.support.arrays import Array

_COLOR_CHANNELS = {"grey": 1, "inverted grey": 1, "palette": 1, "cmyk": 4}
# Their glass is zero and shows no range, so only a picture that would be blank has fewer bits.
_INKS, _INK_BITS = ("cmyk", "inverted grey"), (8, 10, 12)
_PIXELS_SAMPLED, _MOST_TILES_SAMPLED = 1 << 20, 4096
# Lossy codecs overshoot, and cameras have hot pixels.
_OVERSHOOT, _BRIGHT_PERCENTILE = 1.1, 99.9
_MOST_SHADES, _MOST_DARK_SHADES = 64, 4


class TrueColors:
    """An image's levels, as they look."""

    def __init__(self, image: StoredImage) -> None:
        self._image, self._samples = image, image.samples
        self._count = _COLOR_CHANNELS.get(image.samples.model, 3)
        self._order = image.samples.order or slice(self._count)

    def of(self, level: Level) -> Level:
        image, path = self._image, level.path
        if image.refusal:
            raise InputError(path, *image.refusal)
        if image.planes > 1 or image.dtype.kind not in "buif" or image.channels < self._count:
            cause = f"it has {image.planes} plane(s) of {image.channels} {image.dtype} channel(s)"
            raise InputError(path, cause, "Export one plane as a brightfield RGB image")
        white = self._white
        if (self._samples, image.channels, image.dtype) == (Samples(), 3, np.uint8):
            return level
        return replace(level, decode=lambda cell: self._as_rgb(level.decode(cell), white))

    @cached_property
    def _white(self) -> float:
        """The stored value that is 255."""
        dtype, stated = self._image.dtype, self._samples.bits
        if dtype.kind == "b":
            return 1
        most = 8 * dtype.itemsize
        if dtype == np.uint8 or self._samples.model not in ("grey", "rgb", *_INKS):
            return 2 ** min(stated or most, most) - 1
        values = np.concatenate([np.zeros(1, dtype), *self._sampled()])
        if np.percentile(values, 1) < -0.1 * values.max():
            cause = f"its {dtype} values go below zero, so they are not colours"
            raise InputError(self._image.levels[0].path, cause, "Export it as an RGB image")
        if dtype.kind != "f":
            # Converters fill what was not scanned with the type's largest value.
            scanned = values[values < np.iinfo(dtype).max]
            # In a drawing of few colours it may be the glass, unless the rest is all but black.
            shades, is_dark = len(np.unique(scanned)), scanned.max() < 2**most / 16
            if (stated or most) < most or shades > (_MOST_DARK_SHADES if is_dark else _MOST_SHADES):
                values = scanned
        bright = np.percentile(values, _BRIGHT_PERCENTILE) / _OVERSHOOT
        if dtype.kind == "f" and bright <= 2:
            return 1
        is_ink = self._samples.model in _INKS
        fits_glass = is_ink or 2 ** (stated or 0) < 2 * _OVERSHOOT * bright
        fits = [stated] if stated and stated < most and fits_glass else []
        fits += _INK_BITS if is_ink else range(8, most)
        bits = next((bits for bits in fits if bright < 2**bits), most)
        return 2 ** (bits if dtype.kind == "f" else min(bits, most - (dtype.kind == "i"))) - 1

    def _sampled(self) -> Iterator[Array]:
        count = 0
        for tile in sampled_tiles(self._image):
            step = max(round((tile[..., 0].size / _PIXELS_SAMPLED) ** 0.5), 1)
            values = np.nan_to_num(tile[::step, ::step, self._order]).ravel()
            if values.min() == values.max():  # fill, which must not crowd out the glass
                yield values[:64]
                continue
            yield values
            if (count := count + tile[..., 0].size) >= _PIXELS_SAMPLED:
                return

    def _as_rgb(self, pixels: Array, white: float) -> Array:
        samples = self._samples
        if not pixels.size:
            return pixels
        if samples.alpha == 3 and samples.model == "rgb" and pixels.dtype == np.uint8:
            import cv2

            if not samples.order and pixels.shape[2] == 4 and pixels[..., 3].min() == 255:
                return cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
        if self._image.palette is not None:
            rgb = self._image.palette[pixels[..., 0].astype(np.uint16, copy=False)]
        else:
            rgb = _from_model(_as_bytes(pixels[..., self._order], white), samples)
        if samples.alpha is None:
            return np.ascontiguousarray(rgb)
        # Opacity may fill its type though the colours do not.
        alpha = pixels[..., samples.alpha, None].astype(np.float32)
        is_wider = pixels.dtype.kind == "u" and alpha.max() > white
        opacity = np.minimum(alpha / (np.iinfo(pixels.dtype).max if is_wider else white), 1)
        # No ink is white already, so only light needs the glass behind it.
        if samples.is_premultiplied and samples.model in _INKS:
            return np.ascontiguousarray(rgb)
        shown = rgb if samples.is_premultiplied else rgb * opacity
        return np.minimum(shown + 255 * (1 - opacity), 255).round().astype(np.uint8)


def sampled_tiles(image: StoredImage) -> Iterator[Array]:
    """Tiles from all over the smallest level, the same ones every time."""
    level = min(image.levels, key=lambda each: each.width * each.reduction)
    cells = list(level.window.cells(*level.tile))
    for index in islice(np.random.default_rng(0).permutation(len(cells)), _MOST_TILES_SAMPLED):
        inside = cells[index].intersection(level.window)
        if (tile := level.cell(cells[index], TileCache(0))).size:
            yield tile[: inside.height, : inside.width]


def _as_bytes(values: Array, white: float) -> Array:
    if values.dtype == np.uint8 and white == 255:
        return values
    if values.dtype.kind in "ui" and white >= 255:
        fills_type = values.dtype.kind == "u" and white == np.iinfo(values.dtype).max
        clipped = values if fills_type else values.clip(0, int(white))
        return (clipped >> (int(white).bit_length() - 8)).astype(np.uint8)
    scaled = np.nan_to_num(values.astype(np.float32) * (255 / white), nan=255)
    return scaled.clip(0, 255).round().astype(np.uint8)


def _from_model(values: Array, samples: Samples) -> Array:
    match samples.model:
        case "grey":
            return values.repeat(3, axis=2)
        case "inverted grey":
            return (255 - values).repeat(3, axis=2)
        case "cmyk":
            return _converted(values, "CMYK")
        case "lab":
            return _converted(values, "LAB")
        case "icc lab":  # its a and b count from -128, where TIFF's own are signed
            return _converted(values ^ np.array([0, 128, 128], np.uint8), "LAB")
        case "ycbcr":
            return from_ycbcr(values, samples)
    return values


def _converted(values: Array, mode: str) -> Array:
    image = Image.frombytes(mode, values.shape[1::-1], values.tobytes())
    return np.asarray(image.convert("RGB"))


def from_ycbcr(values: Array, samples: Samples) -> Array:
    """As section 21 of TIFF 6.0 has it."""
    black, white = np.reshape(np.array(samples.reference, np.float32), (3, 2)).T
    spans = np.array([255, 127, 127], np.float32) / (white - black)
    luma, cb, cr = np.moveaxis((values - black) * spans, 2, 0)
    of_red, of_green, of_blue = samples.luma
    red, blue = luma + cr * (2 - 2 * of_red), luma + cb * (2 - 2 * of_blue)
    green = (luma - of_red * red - of_blue * blue) / of_green
    return np.dstack([red, green, blue]).clip(0, 255).round().astype(np.uint8)
