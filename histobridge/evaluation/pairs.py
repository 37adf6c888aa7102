"""Finding and reading the two sides of a comparison, in one frame."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import shapely

from histobridge.annotations import Annotations
from histobridge.classes import class_key
from histobridge.errors import InputError, UsageError
from histobridge.formats import (
    ANNOTATION_SUFFIXES,
    read_annotations,
    stated_origin,
)
from histobridge.masks.files import MASK_SUFFIXES, MaskFile, on_slide, trace_mask
from histobridge.masks.labels import on_one_plane, resolve_roi
from histobridge.slides.discovery import SLIDE_SUFFIXES
from histobridge.slides.info import SlideInfo
from histobridge.slides.slide import slide_info
from histobridge.support.files import MASK_ENDING, StrPath, files_in, stem_of

# Ten times the longest side of the largest scans.
MAX_COORDINATE = 5_000_000

log = logging.getLogger(__name__)


@dataclass
class Pair:
    name: str
    sides: list[Annotations]
    slide: SlideInfo | None
    roi: str | Annotations | None


def pair_paths(predicted: Path, truth: Path) -> tuple[dict[str, tuple[Path, Path]], list[str]]:
    for path in (predicted, truth):
        if not path.exists():
            raise InputError(path, "no such file or folder", "Check the path")
    if predicted.is_dir() != truth.is_dir():
        raise UsageError("Give two files, or two folders whose files pair by stem.")
    if not truth.is_dir():
        return {stem_of(predicted): (predicted, truth)}, []
    # Beside annotation files, images are slides and not masks.
    drawn = sorted(ANNOTATION_SUFFIXES, key=lambda suffix: suffix != ".geojson")
    found, true = (
        {k: p for k, p in _by_stem(folder, drawn).items() if p.name != "run.json"}
        or _by_stem(folder, (MASK_ENDING, ".png", *MASK_SUFFIXES))
        for folder in (predicted, truth)
    )
    pairs = {stem_of(true[key]): (found[key], true[key]) for key in sorted(true) if key in found}
    if not pairs:
        raise InputError(
            predicted, f"no file here has the stem of one in {truth}", "Name them alike"
        )
    unpaired = [
        str(path)
        for key, path in sorted((found | true).items())
        if key not in found or key not in true
    ]
    for name in unpaired:
        log.warning("%s has no partner of the same stem, and is not scored.", name)
    return pairs, unpaired


def _by_stem(folder: Path, suffixes: Sequence[str]) -> dict[str, Path]:
    """Where a stem has several files, that with the earliest suffix."""
    found: dict[str, Path] = {}
    for suffix in suffixes:
        for path in files_in(folder, [suffix]):
            found.setdefault(class_key(stem_of(path)), path)
    return found


def slides_for(paths: dict[str, tuple[Path, Path]], given: Path | None) -> dict[str, SlideInfo]:
    if given and not given.is_dir():
        if len(paths) > 1:
            raise UsageError("With two folders, `slide` must be the folder of the slides.")
        return dict.fromkeys(paths, slide_info(given))
    folder = given or next(iter(paths.values()))[1].parent
    candidates = {
        class_key(stem_of(path)): path
        for path in files_in(folder, SLIDE_SUFFIXES)
        if not path.name.endswith(MASK_ENDING)
    }
    slides = {}
    for name, files in paths.items():
        path = candidates.get(class_key(stem_of(files[1])))
        if path is None or any(path.samefile(file) for file in files):
            continue
        if info := slide_info(path) if given else _as_slide_of(path, files[1]):
            slides[name] = info
    return slides


def _as_slide_of(image: Path, truth: Path) -> SlideInfo | None:
    """An image that merely has the same stem may be a thumbnail, which would clip the objects."""
    with suppress(InputError):
        info = slide_info(image)
        if info.vendor or truth.name.lower().endswith(MASK_SUFFIXES):
            return info
        corners = shapely.bounds(read_annotations(truth).geometries)[:, :2]
        if (corners < (info.width, info.height)).all():
            return info
    return None


def read_pair(
    name: str,
    files: tuple[Path, Path],
    slide: SlideInfo | None,
    roi: StrPath | None,
    instances: bool,
    zero: bool,
    plane: str | None,
) -> Pair:
    sides: dict[int, Annotations] = {}
    # Masks go first, because they know the size and frame of the slide.
    for index, path in enumerate(files):
        if path.name.lower().endswith(MASK_SUFFIXES):
            with MaskFile(path, slide) as mask:
                foreign = mask.legend is None
                traced = trace_mask(mask, instances=instances and foreign, zero=zero and foreign)
                sides[index] = on_slide(traced, mask)
                slide = (
                    slide
                    or mask.slide
                    or SlideInfo(path, mask.grid.width, mask.grid.height, mask.grid.mpp)
                )
    frame = slide
    # Our GeoJSON says where QuPath's origin is on this slide, which QuPath's own does not.
    if slide is None and (origin := stated_origin(files[0]) or stated_origin(files[1])):
        bounds = (round(origin[0]), round(origin[1]), MAX_COORDINATE, MAX_COORDINATE)
        frame = SlideInfo(files[1], MAX_COORDINATE, MAX_COORDINATE, bounds=bounds)
    # XML takes the most room while it is read, so the reference goes first.
    for index in sorted({0, 1} - set(sides), reverse=True):
        read = on_one_plane(read_annotations(files[index], slide=frame), files[index], plane)
        sides[index] = replace(read, ids=read.names, measurements={})
        del read
    marked = sides[1].predicted
    if marked.all() and len(marked):
        log.warning("%s holds predictions, so this measures agreement and not accuracy.", files[1])
    elif marked.any():
        log.warning("%s: left out %d predicted object(s).", files[1], marked.sum())
        sides[1] = sides[1][~marked]
    return Pair(name, [sides[0], sides[1]], slide, resolve_roi(roi, files[1], frame))
