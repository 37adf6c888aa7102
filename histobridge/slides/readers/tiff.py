"""TIFF and OME-TIFF, read directly: the images of a file, their pyramids and pixel sizes."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import tifffile

from histobridge.errors import InputError
from histobridge.slides.kinds import CONVERT_FIX
from histobridge.slides.readers import metadata
from histobridge.slides.readers.image import DAMAGED_FIX, Sides, StoredImage, not_brightfield
from histobridge.slides.readers.scenes import Candidate, ImageSummary, chosen, summarised
from histobridge.slides.readers.tiff_pages import JPEG_KINDS, page_levels, palette_of, samples_of

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
# In these kinds of file tifffile takes any image of half the size for a level.
_GUESSED_PYRAMIDS = ("generic", "shaped", "uniform")
_MOST_IMAGES = 1000


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


def list_tiff(path: Path) -> list[ImageSummary]:
    with _opened(path) as (tiff, candidates), tiff:
        return summarised(path, candidates)


def open_tiff(path: Path, series: int | None, labels: bool) -> StoredImage:
    with _opened(path, labels) as (tiff, candidates):
        if labels and series is None:  # only the full resolution is read
            return replace(max(candidates, key=lambda each: each.area).image, close=tiff.close)
        return replace(chosen(path, candidates, series), close=tiff.close)


class _BrokenPages(logging.Handler):
    """tifffile logs a broken chain of pages and carries on, which would hide a cut-off file."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.thread, self.broken = threading.get_ident(), False

    def emit(self, record: logging.LogRecord) -> None:
        self.broken |= record.thread == self.thread and "page offset" in record.getMessage()


@contextmanager
def _opened(path: Path, labels: bool = False) -> Iterator[tuple[Any, list[Candidate]]]:
    """The file stays open unless something fails."""
    watcher = _BrokenPages()
    tifffile.logger().addHandler(watcher)
    tiff = None
    try:
        tiff = tifffile.TiffFile(path)
        if not tiff.series or watcher.broken:
            raise InputError(path, "the file is cut short", DAMAGED_FIX)
        tiff.filehandle.set_lock(True)
        yield tiff, _candidates(path, tiff, labels)
    except BaseException:
        if tiff:
            tiff.close()
        raise
    finally:
        tifffile.logger().removeHandler(watcher)


def _candidates(path: Path, tiff: Any, labels: bool) -> list[Candidate]:
    ome = metadata.parse_ome(tiff.ome_metadata.encode()) if tiff.is_ome else None
    images = tiff.series if len(tiff.series) > _MOST_IMAGES else list(_numbered(tiff, ome, labels))
    if len(images) > _MOST_IMAGES:
        cause = f"it holds {len(images):,} images, over the limit of {_MOST_IMAGES:,}"
        raise InputError(path, cause, "Export the ones that are slides")
    found = []
    for number, levels, element in images:
        page = levels[0].keyframe
        size = (page.imagewidth, page.imagelength)
        sides = None if element is None else metadata.ome_pixel_sides(element)
        described = page.description.rpartition("\n")[2].split(" ")[0] if not tiff.is_ome else ""
        found.append(
            Candidate(
                number,
                levels[0].name
                or page.tags.valueof("PageName")
                or described[:40] * described.isalpha(),
                size,
                sides or _tagged_sides(tiff, page),
                partial(_image, path, levels, ome, element, labels),
                is_reduced=page.is_reduced or page.is_mask,
                is_tiled=page.is_tiled,
            )
        )
    if not found:
        raise InputError(path, "it is one part of an image in several files", CONVERT_FIX)
    return found


def _numbered(tiff: Any, ome: Any, labels: bool) -> Iterator[tuple[int, list[Any], Any]]:
    """Each image's number, its levels as tifffile's series, and its OME element."""
    if tiff.pages.first.is_svs:
        # As in OpenSlide, the tiled pages are levels. The rest are the label and the like.
        pages = [page.aspage() for page in tiff.pages]
        pages = pages[:1] + [page for page in pages[1:] if page.is_tiled]
        yield 0, list(map(_alone, pages)), None
    elif tiff.series[0].kind == "ome":
        # The files of a set all describe the whole set, and tifffile skips what is missing.
        elements = (e for e in enumerate(ome.iterfind("{*}Image")) if _starts_in(e[1], ome, tiff))
        for series in (each for each in tiff.series if each.keyframe.parent is tiff):
            if found := next((each for each in elements if _describes(each[1], series)), None):
                yield found[0], series.levels, found[1]
    else:
        pyramids = []
        for series in tiff.series:
            pyramids.append(series.levels[:1])
            for level in series.levels[1:]:
                if series.kind in _GUESSED_PYRAMIDS and not level.keyframe.is_subifd:
                    pyramids.append([])
                pyramids[-1].append(level)
        if not labels:
            pyramids = [each for levels in pyramids for each in _unstacked(levels)]
        pyramids.sort(key=lambda levels: levels[0].keyframe.treeindex)
        images = [] if ome is None else ome.findall("{*}Image")
        for number, levels in enumerate(pyramids):
            fitting = [each for each in images if _has_size(each, levels[0].keyframe)]
            yield number, levels, fitting[0] if len(fitting) == 1 else None


def _unstacked(levels: list[Any]) -> list[list[Any]]:
    """tifffile stacks pages of one size, though nothing in the file calls them planes."""
    if levels[0].axes[0] != "I" or levels[0].keyframe.samplesperpixel < 3:
        return [levels]
    stacks = (each.pages for each in levels if len(each.pages) == len(levels[0].pages))
    return [[_alone(page.aspage()) for page in pages] for pages in zip(*stacks, strict=True)]


def _alone(page: Any) -> Any:
    return tifffile.TiffPageSeries([page], page.shape, page.dtype, page.axes)


def _starts_in(element: Any, ome: Any, tiff: Any) -> bool:
    file = element.find("{*}Pixels/{*}TiffData/{*}UUID")
    if file is None or ome.get("UUID"):
        return file is None or file.text == ome.get("UUID")
    return file.get("FileName", "").lower() == tiff.filename.lower()


def _describes(element: Any, series: Any) -> bool:
    return element.get("Name") in (None, "", series.name) and _has_size(element, series.keyframe)


def _has_size(element: Any, page: Any) -> bool:
    size = [element.find("{*}Pixels").get(f"Size{axis}") for axis in "XY"]
    return size == [str(page.imagewidth), str(page.imagelength)]


def _tagged_sides(tiff: Any, page: Any) -> Sides | None:
    # In Aperio's description, an arrow says that the image was shrunk, and MPP is the scan's.
    is_scan = tiff.pages.first.is_svs and "->" not in page.description
    if stated := is_scan and re.search(r"\|MPP = ([\d.]+)", page.description):
        return metadata.both_sides(*[metadata.in_microns(stated[1], "um")] * 2)
    imagej = tiff.imagej_metadata or {}
    across = imagej.get("unit") or _UNITS.get(page.resolutionunit)
    units = across, imagej.get("yunit", across)
    resolution = page.resolution if "YResolution" in page.tags else page.resolution[:1] * 2
    sizes = (1 / each if each else 0 for each in resolution)
    return metadata.both_sides(*map(metadata.in_microns, sizes, units))


def _image(path: Path, levels: list[Any], ome: Any, element: Any, labels: bool) -> StoredImage:
    series, first = levels[0], levels[0].keyframe
    if any(page is None or page.parent is not first.parent for page in series.pages):
        cause = "some of its planes are missing, or are in other files"
        raise InputError(path, cause, f"{DAMAGED_FIX}, or convert the set with bioformats2raw")
    planes = series.size // first.size * first.imagedepth
    # Bio-Formats stores red, green and blue as three pages, and QuPath a mask for each class.
    axes = "".join(axis for axis, size in zip(series.axes, series.shape, strict=True) if size > 1)
    is_stacked = axes in ("CYX", *["IYX", "QYX"] * labels) and len(series.pages) == planes > 1
    count = planes if is_stacked else first.samplesperpixel
    channels = [] if element is None else metadata.ome_channels(element)
    samples, refusal = samples_of(first)
    colors = count - (samples.alpha is not None)
    if not refusal and (is_stacked or samples.model == "grey"):
        named, refusal = metadata.from_channels(channels, colors)
        samples = replace(named, bits=samples.bits) if colors > 1 else samples
        samples = samples if samples.alpha or colors == count else replace(samples, alpha=colors)
        if series.kind == "qpi":
            refusal = not_brightfield("it has fluorescence channels")
    if element is not None and first.dtype.itemsize > 1:
        samples = replace(samples, bits=samples.bits or metadata.ome_bits(element))
    full = (first.imagewidth, first.imagelength)
    stacks = [
        [p.aspage() for p in each.pages] if is_stacked else [each.keyframe] for each in levels
    ]
    return StoredImage(
        [level for pages in stacks for level in page_levels(path, pages, full)],
        first.dtype,
        count,
        1 if is_stacked else planes,
        samples,
        tuple(each.name for each in channels) if len(channels) == count else (),
        palette=palette_of(first) if count == first.samplesperpixel else None,
        ome=ome,
        is_lossy=first.compression in JPEG_KINDS,
        is_sparse=any(0 in pages[0].databytecounts for pages in stacks),
        refusal=refusal or metadata.fluorescence(channels),
    )
