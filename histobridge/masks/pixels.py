"""How the pixels of a mask from elsewhere hold labels: as numbers, colours or channels.

A label is a pixel's number or grey value, and 0 is background. A colour is the negative number
~0xRRGGBB. A pixel alone decides its label, so that the masks of one data set agree.
"""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

from histobridge.annotations import Color
from histobridge.classes import class_key, class_parts, hex_color, unpacked
from histobridge.errors import InputError
from histobridge.raster.grid import Raster, is_uniform, per_pixel
from histobridge.slides.kinds import TIFF_SUFFIXES
from histobridge.slides.readers import StoredImage
from histobridge.support.arrays import Array
from histobridge.support.text import as_names

WHITE = "#FFFFFF"
BLACK = ~0
"""The label of value 0, when that is traced."""

_NAMELESS_CHANNEL = re.compile(r"(?i)((channel|ch|c|label)[ :_-]*[\d:]+)?")
_BACKGROUND_CHANNELS = {"*background*", "background", "bg"}
_COLOR_CHANNELS = {"", "red", "green", "blue", "alpha", "r", "g", "b", "a"}
_SAMPLE_BYTES, _SAMPLE_BLOCKS, _BLOCK = 16 << 20, 64, 1024
# No one chooses a colour this dark, so such a red is a number, as in PANDA's masks.
_DARK = 32

log = logging.getLogger(__name__)


def label_name(label: int) -> str:
    return hex_color(unpacked(~label)) if label < BLACK else str(max(label, 0))


def color_name(color: Color) -> str:
    return label_name(int(_of_colors(np.array([color], np.uint8))[0]))


@dataclass(frozen=True)
class LabelPlane:
    """A whole mask, or the channel of one class."""

    labels: Raster
    has_zero: bool
    channel: int | None = None
    name: str = ""
    palette: Array | None = None


def label_planes(
    path: Path, image: StoredImage, stored: Raster, *, instances: bool, by_color: bool
) -> list[LabelPlane]:
    """With `by_color`, a palette's colours are the labels and its numbers are not."""
    sample = _sample(stored)

    def plane(pixels: Callable[[Array], Array], *, is_exact: bool = False) -> LabelPlane:
        """`pixels` gives one channel or three."""
        blocks = [pixels(block) for block in sample]
        found = [_labels(path, block, instances) for block in blocks]
        if is_exact or not (image.is_lossy or _is_blended(found, instances)):
            raster = per_pixel(stored, lambda block: _labels(path, pixels(block), instances))
            return LabelPlane(raster, not all(block.all() for block in found))
        two_levels = None if instances else _two_levels(blocks)
        if two_levels is None:
            how = "JPEG compression has changed" if image.is_lossy else "smoothing has blended"
            cause = f"it is a picture, or a mask in which {how} the labels"
            fix = "Give a PNG or TIFF that was made without smoothing or JPEG compression"
            raise InputError(path, cause, fix)
        log.warning("%s: it is blurred, and each pixel was given the nearer of two labels.", path)
        ends, labels = two_levels, _labels(path, two_levels)
        raster = per_pixel(stored, lambda block: labels[_distances(pixels(block), ends).argmin(-1)])
        return LabelPlane(raster, not labels.all())

    names = list(map(_class_of_channel, _channel_names(path, image)))
    if _has_class_channels(image, names, sample):
        if not (instances or any(names)):
            said = "%s: its channels count from 0. If one is its background, pass `background`."
            log.warning(said, path)
        return [
            replace(plane(partial(np.take, indices=[index], axis=2)), channel=index, name=name)
            for index, name in enumerate(names)
            if class_key(name) not in _BACKGROUND_CHANNELS
        ]
    if image.palette is not None:
        colors = np.pad(image.palette, [(0, max(256 - len(image.palette), 0)), (0, 0)])

        def painted(block: Array) -> Array:
            return colors[block[..., 0]]

        if not instances and (by_color or _is_reordered(path, colors, list(map(painted, sample)))):
            return [plane(painted)]
        return [replace(plane(lambda block: block[..., :1], is_exact=True), palette=colors)]
    return [plane(_visible(image, sample))]


def _sample(stored: Raster) -> list[Array]:
    """The first blocks of pixels that tell how the rest are to be read."""
    flat: dict[bytes, Array] = {}
    mixed: list[Array] = []
    since_mixed = 0
    for window in stored.grid.window.tiles(_BLOCK):
        block = stored.read(window)
        if is_uniform(block):
            flat[block[0, 0].tobytes()] = block[:9, :9]
        else:
            mixed.append(block)
        since_mixed += bool(mixed)
        if since_mixed > _SAMPLE_BLOCKS or sum(each.nbytes for each in mixed) > _SAMPLE_BYTES:
            break
    return [*mixed, *flat.values()]


def _channel_names(path: Path, image: StoredImage) -> Sequence[str]:
    """QuPath's tiles are ImageJ TIFFs, which name their channels as they name slices."""
    names: Sequence[str] = image.channel_names
    if image.channels > 1 and not any(names) and path.suffix.lower() in TIFF_SUFFIXES:
        with suppress(tifffile.TiffFileError), tifffile.TiffFile(path) as tiff:
            names = as_names((tiff.imagej_metadata or {}).get("Labels", ()))
    return names if len(names) == image.channels else [""] * image.channels


def _has_class_channels(image: StoredImage, names: list[str], sample: list[Array]) -> bool:
    colors = image.channels - (image.samples.alpha is not None)
    if colors == 1:
        return False
    if colors != 3 or set(map(class_key, names)) - _COLOR_CHANNELS:
        return True
    # Four classes that exclude each other look like colours of which none can be seen.
    return (
        image.channels == 4
        and any(block[..., :3].any() for block in sample)
        and all(np.count_nonzero(block, axis=2).max() < 2 for block in sample)
    )


def _class_of_channel(name: str) -> str:
    """QuPath calls a class that was given label 0 '*Background*: Tumor'."""
    parts = class_parts(name)
    name = ": ".join(parts[1:]) if parts[1:] and parts[0] == "*Background*" else name
    return "" if _NAMELESS_CHANNEL.fullmatch(name) else name


def _is_reordered(path: Path, palette: Array, painted: list[Array]) -> bool:
    """A program that shrinks pictures has made the palette, so its numbers mean nothing."""
    labels = [_labels(path, block) for block in painted]
    has_black = any((block == 0).any() for block in labels)
    is_mostly_white = sum((block == 255).sum() - block.size / 2 for block in labels) > 0
    starts_with_class = np.ptp(palette[0]) > 0 and (has_black or is_mostly_white)
    return bool(starts_with_class) or _is_blended(labels, instances=False)


def _visible(image: StoredImage, sample: list[Array]) -> Callable[[Array], Array]:
    """Gives the grey or the colour of each pixel, with 0 where it is transparent."""
    alpha = image.samples.alpha
    count = 1 if image.channels - (alpha is not None) == 1 else 3
    order = list(image.samples.order) if image.samples.order else slice(count)
    if alpha is None:
        return lambda block: block[..., order]
    is_one_color = all((block[..., order] == sample[0][0, 0, order]).all() for block in sample)
    is_black = is_one_color and not sample[0][0, 0, order].any()
    if is_black and not all(block[..., alpha].all() for block in sample):
        return lambda block: block[..., [alpha]]
    most = max(block[..., alpha].max() for block in sample)
    if not (most or is_one_color):  # the channel is only padding
        return lambda block: block[..., order]
    limit = most // 2 if is_one_color else 0
    return lambda block: block[..., order] * (block[..., [alpha]] > limit)


def _labels(path: Path, pixels: Array, instances: bool = False) -> Array:
    """From one channel, or from red, green and blue."""
    if pixels.dtype.kind in "fi" and ((pixels < 0) | (pixels % 1 != 0)).any():
        cause = "this is not a mask: it has negative or fractional values"
        raise InputError(path, cause, "Give a PNG or TIFF with one whole number for each pixel")
    if pixels.shape[-1] > 1:
        return _of_colors(pixels, 0 if instances else _DARK)
    wide = np.int32 if pixels.dtype.itemsize < 4 else np.int64
    return pixels[..., 0] if pixels.dtype == np.uint8 else pixels[..., 0].astype(wide, order="C")


def _of_colors(pixels: Array, dark: int = _DARK) -> Array:
    red, green, blue = np.moveaxis(pixels, -1, 0)
    is_number = (green == blue) & ((red == green) | ((green == 0) & (red < dark)))
    if is_number.all():
        return red if red.dtype == np.uint8 else red.astype(np.int32)
    if pixels.dtype != np.uint8:
        pixels = np.where(pixels.max(axis=-1, keepdims=True) > 255, pixels // 256, pixels)
    return np.where(is_number, red.astype(np.int32), ~_packed(pixels))


def _packed(pixels: Array) -> Array:
    red, green, blue = (pixels[..., channel].astype(np.int32) for channel in range(3))
    return red << 16 | green << 8 | blue


def _is_blended(blocks: Sequence[Array], instances: bool) -> bool:
    """Smoothing and JPEG leave many labels that occur only along the edges of the true ones."""
    present = _distinct(blocks)
    if len(present) < 4:
        return False
    solid = _distinct(_inside(block) for block in blocks)
    # Smoothing leaves no trace between small numbers, so those are thin classes.
    thin = {label for label in present - solid if not 0 <= label < 16}
    if instances:
        return bool(solid - {0}) and len(thin) > 8 * len(solid)
    if 254 in thin and 255 in solid:
        return True
    return len(thin) > max(len(solid), 2) and (bool(solid - {0}) or len(thin) > 32)


def _distinct(blocks: Iterable[Array]) -> set[int]:
    found: set[int] = set()
    for flat in map(np.ravel, blocks):
        found.update(flat[:1].tolist(), np.unique(flat[1:][flat[1:] != flat[:-1]]).tolist())
    return found


def _inside(labels: Array) -> Array:
    """The labels of the pixels whose eight neighbours have the same."""
    centre, rows = labels[1:-1, 1:-1], labels[:, 1:-1]
    level = (rows == labels[:, :-2]) & (rows == labels[:, 2:])
    upright = (centre == rows[:-2]) & (centre == rows[2:])
    return centre[upright & level[:-2] & level[1:-1] & level[2:]]


def _two_levels(blocks: Sequence[Array]) -> Array | None:
    """The two colours of a blurred mask, or None if it has more. Between three, edges mislead."""
    import cv2

    if blocks[0].dtype != np.uint8:
        return None
    pixels = np.concatenate([block.reshape(-1, block.shape[2]) for block in blocks])
    first = _commonest(pixels)
    others = pixels[_distances(pixels, first[None])[:, 0] > 100]
    if not len(others):
        return np.stack([first, first]) if (pixels == first).all() else None
    ends = np.stack([first, _commonest(others)])
    if (_distances(others, ends[1:]) < _DARK).mean() < 0.4:
        return None
    for block in blocks:
        gaps = _distances(block, ends).min(axis=-1).astype(np.uint8)
        # A patch that differs from both, by much or over many pixels, is a third label.
        for side, most in ((5, _DARK), (9, 4)):
            if cv2.erode(gaps, np.ones((side, side), np.uint8), borderValue=0).max() > most:
                return None
    return np.where(ends < 8, 0, np.where(ends > 247, 255, ends)).astype(np.uint8)


def _commonest(pixels: Array) -> Array:
    keys = _packed(pixels) if pixels.shape[1] == 3 else pixels[:, 0]
    distinct, counts = np.unique(keys, return_counts=True)
    return pixels[(keys == distinct[counts.argmax()]).argmax()]


def _distances(pixels: Array, colors: Array) -> Array:
    """For each pixel, the largest difference of a channel from each colour."""
    return np.abs(pixels[..., None, :].astype(np.int16) - colors).max(axis=-1)
