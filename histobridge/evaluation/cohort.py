"""Scoring files or folders of predictions against a reference."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.classes import check_classes, class_key, rename_classes, unnamed_layer_class
from histobridge.errors import InputError, UsageError
from histobridge.evaluation.counting import Counts, compare
from histobridge.evaluation.metrics import Score, Scores, mean, score
from histobridge.formats import read_annotations
from histobridge.formats.geojson.reading import stated_origin
from histobridge.masks.files import MASK_SUFFIXES, MaskFile, meaning_of_255, on_slide, trace_mask
from histobridge.masks.labels import Labels, on_one_plane, resolve_roi
from histobridge.raster.grid import Grid
from histobridge.roles import ONLY_CLASS
from histobridge.slides.discovery import ANNOTATION_SUFFIXES, SLIDE_SUFFIXES
from histobridge.slides.info import SlideInfo
from histobridge.slides.slide import slide_info
from histobridge.support.files import MASK_ENDING, StrPath, files_in, stem_of
from histobridge.support.progress import track
from histobridge.support.text import as_names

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


class Evaluation(msgspec.Struct):
    pooled: Scores
    slides: dict[str, Scores]
    slide_means: dict[str, dict[str, Score]]
    """For each class, Dice, F1 and the Aggregated Jaccard Index averaged over the slides."""
    iou: float
    area_unit: str
    background_known: bool
    """False if neither a slide, a mask nor a region says how much background there is."""
    unpaired: list[str]


def evaluate(
    predicted: StrPath,
    truth: StrPath,
    *,
    roi: StrPath | None = None,
    iou: float = 0.5,
    ignore: Sequence[str] = (),
    renames: Mapping[str, str] | None = None,
    slide: StrPath | None = None,
    slide_mpp: float | None = None,
    instances: bool = False,
    plane: str | None = None,
) -> Evaluation:
    """Compare two annotation or mask files, or two folders of them paired by stem.

    Objects match one to one at an intersection over union of `iou` or more. `slide` is the
    slide, or a folder of them; by default they are looked for beside the reference.
    """
    if not 0 < iou <= 1:
        raise UsageError(f"`iou` must be above 0 and at most 1, not {iou}.")
    paths, unpaired = pair_paths(Path(predicted), Path(truth))
    slides = slides_for(paths, Path(slide) if slide else None)
    ignore = as_names(ignore)
    zero = "0" in (*ignore, *(renames or ()))
    pairs = [
        read_pair(name, files, slides.get(name), roi, instances, zero, plane)
        for name, files in track(paths.items(), "Reading")
    ]
    check_classes(
        truth, [s for pair in pairs for s in pair.sides], {"`renames`": list(renames or ())}
    )
    _align_classes(pairs, renames or {})
    named = {"`roi`": pairs[0].roi, "`ignore`": ignore}
    check_classes(truth, [side for pair in pairs for side in pair.sides], named)
    labelled = [
        [Labels.of(side, roi=pair.roi, ignore=ignore) for side in pair.sides] for pair in pairs
    ]
    classes = _shared_classes(labelled, Path(truth))

    sizes = [
        slide_mpp or (pair.slide and pair.slide.mpp) or pair.sides[1].mpp or pair.sides[0].mpp
        for pair in pairs
    ]
    counts = {}
    for pair, (found, true), mpp in zip(track(pairs, "Scoring"), labelled, sizes, strict=True):
        if isinstance(pair.roi, str) and found.region is None and true.region is None:
            log.warning("%s has no '%s' region, so all of it is scored.", pair.name, pair.roi)
        grid = _grid(pair, paths[pair.name][1])
        if pair.slide and found.region is None:
            found = replace(found, region=grid.box(grid.window))
        area_scale = mpp**2 if mpp and all(sizes) else 1
        counts[pair.name] = compare(found, true, grid, iou=iou, area_scale=area_scale)
    total = sum(counts.values(), Counts())
    if not total.objects:
        raise InputError(truth, "no object lies in the scored region", "Check `roi` and `ignore`")
    by_slide = {name: score(each, classes) for name, each in counts.items()}
    return Evaluation(
        pooled=score(total, classes),
        slides=by_slide,
        slide_means={
            name: {
                metric: mean(getattr(each.classes[name], metric) for each in by_slide.values())
                for metric in ("dice", "f1", "aji")
            }
            for name in classes
        },
        iou=iou,
        area_unit="µm²" if all(sizes) else "px²",
        background_known=all(
            pair.slide or any(side.region is not None for side in sides)
            for pair, sides in zip(pairs, labelled, strict=True)
        ),
        unpaired=unpaired,
    )


def _align_classes(pairs: list[Pair], renames: Mapping[str, str]) -> None:
    """Apply the user's names, then give each class the spelling of the reference."""
    spellings: dict[str, str] = {}
    for side in (1, 0):
        renamed = [rename_classes(pair.sides[side], renames) for pair in pairs]
        implied = meaning_of_255({name for each in renamed for name in each.class_names})
        for pair, each in zip(pairs, renamed, strict=True):
            names = {n: spellings.setdefault(class_key(n), n) for n in each.class_names} | implied
            pair.sides[side] = rename_classes(each, {a: b for a, b in names.items() if a != b})


def _shared_classes(labelled: list[list[Labels]], truth: Path) -> list[str]:
    found, true = (
        list(dict.fromkeys(name for sides in labelled for name in sides[side].objects.classes))
        for side in (0, 1)
    )
    if len(found) == len(true) == 1 and found != true and any(map(_is_placeholder, found + true)):
        name = found[0] if _is_placeholder(true[0]) else true[0]
        log.info("Each side has one class, '%s' and '%s': they are compared.", found[0], true[0])
        for sides in labelled:
            sides[:] = [
                replace(
                    each,
                    objects=replace(each.objects, classes=np.full(len(each.objects), name, object)),
                )
                for each in sides
            ]
        return [name]
    declared = {name for sides in labelled for name in sides[0].objects.class_names}
    if found and true and not declared & set(true):
        cause = (
            f"its classes ({', '.join(true[:8])}) are not those predicted ({', '.join(found[:8])})"
        )
        raise InputError(truth, cause, "Pair them with `renames`")
    return list(dict.fromkeys(true + found))


def _is_placeholder(name: str) -> bool:
    return name == ONLY_CLASS or name.removeprefix(unnamed_layer_class("")).isdecimal()


def _grid(pair: Pair, truth: Path) -> Grid:
    if pair.slide:
        return Grid(pair.slide.width, pair.slide.height)
    sets = [*pair.sides, *([pair.roi] if isinstance(pair.roi, Annotations) else [])]
    geometries = np.concatenate([[shapely.Point(1, 1)], *(each.geometries for each in sets)])
    _, _, right, bottom = shapely.total_bounds(geometries)
    if max(right, bottom) > MAX_COORDINATE:
        cause = f"a coordinate in it or its partner is over the limit of {MAX_COORDINATE:,} pixels"
        raise InputError(truth, cause, "Check that both are in slide pixels")
    return Grid(math.ceil(right), math.ceil(bottom))
