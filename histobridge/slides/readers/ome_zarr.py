"""OME-Zarr 0.1 to 0.6, with one image or with the several of bioformats2raw's layout."""

import math
from dataclasses import replace
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from histobridge.errors import InputError
from histobridge.raster.grid import Window
from histobridge.slides.kinds import CONVERT_FIX
from histobridge.slides.readers import metadata
from histobridge.slides.readers.image import Level, Sides, StoredImage, check_piece, level_scale
from histobridge.slides.readers.scenes import Candidate, ImageSummary, chosen, summarised
from histobridge.support.arrays import Array

# Each read costs zarr about a millisecond, however small it is.
_LEAST_TILE = 512


def list_zarr(path: Path) -> list[ImageSummary]:
    return summarised(path, _candidates(path))


def open_zarr(path: Path, series: int | None, _labels: bool) -> StoredImage:
    return chosen(path, _candidates(path), series)


def _candidates(path: Path) -> list[Candidate]:
    try:
        import zarr
    except ImportError:
        fix = "Install it with: pip install 'histobridge[zarr]'"
        raise InputError(path, "reading OME-Zarr needs the zarr package", fix) from None
    try:
        root = zarr.open_group(path, mode="r")
    except (FileNotFoundError, zarr.errors.ContainsArrayError):
        raise _no_image(path) from None
    if "plate" in _attributes(root):
        raise InputError(path, "it is a plate of wells", "Export the images that are slides")
    groups: list[Any] = [root]
    elements = []
    if "multiscales" not in _attributes(root):
        listed = _attributes(root["OME"]).get("series") if "OME" in root else None
        names = listed or takewhile(root.__contains__, map(str, count()))
        groups = [root[name] for name in names]
    if (xml := path / "OME" / "METADATA.ome.xml").is_file():
        elements = metadata.parse_ome(xml.read_bytes()).findall("{*}Image")
    if not groups or not all(_attributes(group).get("multiscales") for group in groups):
        raise _no_image(path)
    elements = elements if len(elements) == len(groups) else [None] * len(groups)
    return list(map(partial(_candidate, path), count(), groups, elements))


def _no_image(path: Path) -> InputError:
    fix = f"Copy the whole folder, hidden files too. {CONVERT_FIX} if it is another kind of Zarr"
    return InputError(path, "this folder holds no OME-Zarr image", fix)


def _attributes(group: Any) -> dict[str, Any]:
    attributes = dict(group.attrs)
    return attributes.get("ome", attributes)


def _candidate(path: Path, series: int, group: Any, element: Any) -> Candidate:
    scales = _attributes(group)["multiscales"][0]
    # Before 0.4 axes were only names, and before 0.3 they were always these five.
    system = scales.get("coordinateSystems", [scales])[0]
    axes = [a if isinstance(a, dict) else {"name": a} for a in system.get("axes", "tczyx")]
    names = "".join("c" if a.get("type") == "channel" else a["name"][:1].lower() for a in axes)
    arrays = [group[dataset["path"]] for dataset in scales["datasets"]]
    if not {"x", "y"} <= set(names) or len(names) != arrays[0].ndim:
        raise InputError(path, f"its axes, {names}, are not those of a picture", CONVERT_FIX)
    sides = _pixel_sides(scales, axes, names)
    name = scales.get("name") or ""
    if element is not None:
        sides, name = sides or metadata.ome_pixel_sides(element), element.get("Name") or name
    size = (arrays[0].shape[names.index("x")], arrays[0].shape[names.index("y")])
    return Candidate(
        series, name, size, sides, partial(_image, path, group, arrays, names, element)
    )


def _pixel_sides(scales: dict[str, Any], axes: list[dict[str, Any]], names: str) -> Sides | None:
    """A transformation of all the levels comes on top of the first level's own."""
    steps = [
        step["scale"]
        for holder in (scales["datasets"][0], scales)
        for sequence in holder.get("coordinateTransformations", ())
        for step in sequence.get("transformations", [sequence])
        if "scale" in step
    ]
    sizes = (
        metadata.in_microns(math.prod(step[at] for step in steps), axes[at].get("unit"))
        for at in map(names.index, "xy")
    )
    return metadata.both_sides(*sizes) if steps else None


def _image(path: Path, group: Any, arrays: list[Any], names: str, element: Any) -> StoredImage:
    sizes = dict(zip(names, arrays[0].shape, strict=True))
    channels = [] if element is None else metadata.ome_channels(element)
    number = sizes.get("c", 1)
    if len(channels) != number:
        channels = list(map(_channel, _attributes(group).get("omero", {}).get("channels", ())))
    samples, refusal = metadata.from_channels(channels, number)
    if element is not None and arrays[0].dtype.itemsize > 1:
        samples = replace(samples, bits=metadata.ome_bits(element))
    levels = []
    for array in arrays:
        size, chunk = ([each[names.index(a)] for a in "xy"] for each in (array.shape, array.chunks))
        check_piece(path, *chunk)
        across, down = (side * -(-_LEAST_TILE // side) for side in chunk)
        scale = level_scale((sizes["x"], sizes["y"]), (size[0], size[1]))
        decode = partial(_decode, array, names)
        levels.append(Level(path, size[0], size[1], scale, (across, down), decode))
    return StoredImage(
        levels,
        arrays[0].dtype.newbyteorder("="),
        number,
        math.prod(arrays[0].shape) // (sizes["x"] * sizes["y"] * number),
        samples,
        tuple(each.name for each in channels),
        refusal=refusal,
    )


def _channel(shown: dict[str, Any]) -> metadata.Channel:
    color = shown.get("color")
    return metadata.Channel(str(shown.get("label") or ""), color and int(color.lstrip("#")[:6], 16))


def _decode(array: Any, names: str, cell: Window) -> Array:
    spans = {"x": slice(cell.x, cell.right), "y": slice(cell.y, cell.bottom), "c": slice(None)}
    pixels = array[tuple(spans.get(name, 0) for name in names)]
    kept = [name for name in names if name in spans]
    pixels = pixels.transpose([kept.index(name) for name in "yxc" if name in kept])
    return np.atleast_3d(np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("=")))
