"""Scoring files or folders of predictions against a reference."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.classes import check_classes, class_key
from histobridge.errors import InputError, UsageError
from histobridge.evaluation.counting import Counts, compare
from histobridge.evaluation.metrics import Score, Scores, mean, score
from histobridge.evaluation.pairs import MAX_COORDINATE, Pair, pair_paths, read_pair, slides_for
from histobridge.formats import (
    rename_classes,
    unnamed_layer_class,
)
from histobridge.masks.files import meaning_of_255
from histobridge.masks.labels import Labels
from histobridge.raster.grid import Grid
from histobridge.roles import ONLY_CLASS
from histobridge.support.files import StrPath
from histobridge.support.progress import track
from histobridge.support.text import as_names

log = logging.getLogger(__name__)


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
