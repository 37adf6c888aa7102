"""A TIFF's pages as levels, and what their samples mean."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from histobridge.errors import InputError
from histobridge.raster.grid import Window, uniform
from histobridge.slides.readers.image import (
    DAMAGED_FIX,
    NO_TILE,
    ColorModel,
    Level,
    Refusal,
    Samples,
    Size,
    check_piece,
    level_scale,
)
from histobridge.slides.readers.jpeg import JpegTiles
from histobridge.support.arrays import Array

JPEG_KINDS = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)
_MODELS: dict[int, ColorModel] = {
    PHOTOMETRIC.MINISWHITE: "inverted grey",
    PHOTOMETRIC.MINISBLACK: "grey",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.SEPARATED: "cmyk",
    PHOTOMETRIC.YCBCR: "ycbcr",
    PHOTOMETRIC.CIELAB: "lab",
    PHOTOMETRIC.ICCLAB: "icc lab",
}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def samples_of(page: Any) -> tuple[Samples, Refusal | None]:
    model, extras = _MODELS.get(page.photometric), page.extrasamples
    colors = page.samplesperpixel - len(extras)
    if not model or (model == "cmyk" and (page.tags.valueof("InkSet", 1) != 1 or colors != 4)):
        cause = f"its colours are stored as {_named(page.photometric)}, which we do not read"
        return Samples(), Refusal(cause, "Export it as an RGB image")
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        return Samples(), Refusal(f"we do not read its compression, {_named(page.compression)}")
    if model.endswith("lab") and page.compression in JPEG_KINDS:
        return Samples(), Refusal("we do not read Lab in JPEG", "Export it as an RGB image")
    if model == "ycbcr" and _codec_gives_rgb(page):
        model = "rgb"
    if (model, colors) == ("rgb", 4):  # Bio-Formats and others leave out the tag for opacity
        colors, extras = 3, (EXTRASAMPLE.UNASSALPHA,)
    kind = next((each for each in extras if each in _ALPHAS), None)
    alpha = None if kind is None else colors + extras.index(kind)
    bits = page.bitspersample if page.bitspersample != 8 * page.dtype.itemsize else None
    stated: dict[str, Any] = {}
    for field, tag in (("luma", "YCbCrCoefficients"), ("reference", "ReferenceBlackWhite")):
        if model == "ycbcr" and (value := page.tags.valueof(tag)):
            stated[field] = tuple(np.divide(value[::2], value[1::2]).tolist())
    if isinstance(bits, tuple) or (model == "ycbcr" and page.bitspersample != 8):
        cause = f"we do not read {_named(page.photometric)} of {page.bitspersample} bits"
        return Samples(), Refusal(cause, "Export it as an RGB image")
    return Samples(model, None, alpha, kind == EXTRASAMPLE.ASSOCALPHA, bits, **stated), None


def palette_of(page: Any) -> Array | None:
    if page.photometric != PHOTOMETRIC.PALETTE:
        return None
    # The entries have 16 bits, but some writers fill only 8.
    return (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)


def _named(value: Any) -> str:
    return str(getattr(value, "name", value))


def _codec_gives_rgb(page: Any) -> bool:
    if page.compression in JPEG_KINDS:
        return page.planarconfig == 1 and not page.extrasamples
    return page.compression in tifffile.TIFF.IMAGE_COMPRESSIONS and _chroma_block(page) != (1, 1)


def _chroma_block(page: Any) -> Size:
    is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR
    return page.tags.valueof("YCbCrSubSampling", (2, 2)) if is_ycbcr else (1, 1)


def page_levels(path: Path, pages: list[Any], full: Size) -> list[Level]:
    """The pages are the channels of one level."""
    page = pages[0]
    for each in pages:
        if np.add(each.dataoffsets, each.databytecounts).max() > page.parent.filehandle.size:
            raise InputError(path, "the file is cut short", DAMAGED_FIX)
    size = (page.imagewidth, page.imagelength)
    tile = (page.tilewidth, page.tilelength) if page.is_tiled else (size[0], page.rowsperstrip)
    check_piece(path, *tile)
    needed = page.shaped[0] * -(-size[0] // tile[0]) * -(-size[1] // tile[1])
    if page.imagedepth == 1 and any(len(each.databytecounts) != needed for each in pages):
        raise InputError(path, "its size does not fit its number of tiles", DAMAGED_FIX)
    scale = level_scale(full, size)
    is_rgb = page.photometric == PHOTOMETRIC.RGB
    is_color = page.shape[2:] == (3,) and (is_rgb or page.photometric == PHOTOMETRIC.YCBCR)
    if not (page.compression == COMPRESSION.JPEG and is_color and page.bitspersample == 8):
        return [Level(path, *size, scale, tile, partial(_decode_any, pages, {}))]
    tiles = JpegTiles(page.jpegtables, is_rgb, partial(_plainest_and_richest, page))
    return [
        Level(
            path,
            # Rounded down: a last, partial pixel would be mixed with the tile's padding.
            max(size[0] // by, 1),
            max(size[1] // by, 1),
            (scale[0] * by, scale[1] * by),
            (tile[0] // by, tile[1] // by),
            partial(_decode_jpeg, page, tiles, by),
            by,
        )
        for by in ((1, 2, 4, 8) if page.is_tiled else (1,))
        if tile[0] % by == tile[1] % by == 0
    ]


def _segment(page: Any, index: int) -> bytes:
    if not page.dataoffsets[index]:
        return b""
    file = page.parent.filehandle
    with file.lock:
        file.seek(page.dataoffsets[index])
        return file.read(page.databytecounts[index])


def _plainest_and_richest(page: Any) -> list[bytes]:
    counts = np.array(page.databytecounts)
    by_size = np.argsort(counts, kind="stable")[(counts == 0).sum() :]
    return [_segment(page, by_size[place]) for place in (0, len(by_size) // 2, -1)]


def _segment_index(cell: Window, width: int) -> int:
    return cell.y // cell.height * -(-width // cell.width) + cell.x // cell.width


def _decode_jpeg(page: Any, tiles: JpegTiles, by: int, cell: Window) -> Array:
    data = _segment(page, _segment_index(cell, -(-page.imagewidth // by)))
    return tiles.decode(data, by) if data else NO_TILE


def _decode_any(pages: list[Any], flat: dict[bytes, Array], cell: Window) -> Array:
    """Most tiles of a mask have one value and so the same bytes. `flat` remembers those."""
    planes, is_stored = [], False
    for page in pages:
        per_plane = len(page.dataoffsets) // page.shaped[0]
        first = _segment_index(cell, page.imagewidth)
        for index in range(first, len(page.dataoffsets), per_plane):
            data = _segment(page, index)
            is_stored |= bool(data)
            if not data or data in flat:
                planes.append(uniform(cell, flat.get(data, np.zeros(page.shaped[4], page.dtype))))
                continue
            pixels = _decode_segment(page, data, index, cell)
            if len(data) * 100 < pixels.size and len(flat) < 256 and pixels.min() == pixels.max():
                flat[data] = pixels[0, 0].copy()
            planes.append(pixels)
    if len(planes) == 1 or not is_stored:
        return planes[0] if is_stored else NO_TILE
    height, width = np.min([plane.shape[:2] for plane in planes], axis=0)
    return np.concatenate([plane[:height, :width] for plane in planes], axis=2)


def _decode_segment(page: Any, data: bytes, index: int, cell: Window) -> Array:
    across, down = _chroma_block(page)
    is_packed = page.planarconfig == 1 and page.compression not in tifffile.TIFF.IMAGE_COMPRESSIONS
    if (across, down) == (1, 1) or not is_packed:
        return page.decode(data, index, jpegtables=page.jpegtables)[0][0]
    # tifffile leaves these out: each block of luma values is followed by one Cb and one Cr.
    columns, per_block = -(-cell.width // across), across * down + 2
    values = np.frombuffer(tifffile.TIFF.DECOMPRESSORS[page.compression](data), np.uint8)
    rows = len(values) // (columns * per_block)
    blocks = values[: rows * columns * per_block].reshape(rows, columns, per_block)
    luma = blocks[..., :-2].reshape(rows, columns, down, across).swapaxes(1, 2)
    chroma = blocks[..., -2:].repeat(down, axis=0).repeat(across, axis=1)
    return np.dstack([luma.reshape(chroma.shape[:2]), chroma])
