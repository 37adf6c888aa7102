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
from histobridge.classes import (
    Spellings,
    check_classes,
    rename_classes,
    unnamed_layer_class,
)
from histobridge.errors import InputError, UsageError
from histobridge.evaluation.cases import MAX_COORDINATE, Case, Reader, colors_are_classes
from histobridge.evaluation.counting import Counts, compare
from histobridge.evaluation.metrics import Score, Scores, mean, score
from histobridge.evaluation.pairs import pair_sides
from histobridge.masks.labels import Labels
from histobridge.masks.naming import LabelNames
from histobridge.raster.grid import Grid
from histobridge.roles import ONLY_CLASS
from histobridge.slides.info import SlideInfo, check_given_mpp, pixel_size
from histobridge.support.files import StrPath
from histobridge.support.progress import track
from histobridge.support.text import as_names, counted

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
    failures: list[str]
    """Why each file that could not be read or paired was left out."""

    def __repr__(self) -> str:
        scores = {"Dice": self.pooled.mean_dice, "F1": self.pooled.mean_f1}
        shown = [f"{name} {value:.3f}" for name, value in scores.items() if value is not None]
        shown += [counted(len(self.failures), "failure")] * bool(self.failures)
        return f"<Evaluation of {counted(len(self.slides), 'slide')}: {', '.join(shown)}>"


def evaluate(
    predicted: Annotations | StrPath,
    truth: Annotations | StrPath,
    *,
    roi: Annotations | StrPath | None = None,
    iou: float = 0.5,
    ignore: Sequence[str] = (),
    background: Sequence[str] = (),
    renames: Mapping[str, str] | None = None,
    class_from: str = "auto",
    slide: StrPath | SlideInfo | None = None,
    series: int | None = None,
    slide_mpp: float | None = None,
    instances: bool = False,
    plane: str | None = None,
) -> Evaluation:
    """Compare two sets of objects, annotation or mask files, folders of them or QuPath projects.

    Objects match one to one at an intersection over union of `iou` or more. `slide` is the
    slide, or a folder of them; by default they are looked for beside the reference.
    `background` names classes or mask values that are no objects, and cut holes in those.
    `class_from` says where the reference keeps its classes.
    """
    if not 0 < iou <= 1:
        raise UsageError(f"`iou` must be above 0 and at most 1, not {iou}.")
    check_given_mpp(slide_mpp)
    pairing = pair_sides(predicted, truth, slide, series, roi)
    source = Path("`truth`" if isinstance(truth, Annotations) else truth)
    if any(pair.predicted.is_mask or pair.truth.is_mask for pair in pairing.pairs):
        names = LabelNames.of(renames, background, ignore)
    else:
        names = LabelNames(dict(renames or {}), as_names(background), as_names(ignore), False)
    ignore, background, renames = names.ignore, names.background, names.renames
    by_color = names.has_colors or (not instances and colors_are_classes(pairing.pairs))
    reader = Reader(roi, plane, instances, names, by_color, class_from)
    cases = reader.read_all(pairing, source)
    check_given_mpp(slide_mpp, [case.slide for case in cases if case.slide])
    check_classes(source, [s for case in cases for s in case.sides], {"`renames`": list(renames)})
    _align_classes(cases, names)
    named = {"`roi`": cases[0].roi, "`ignore`": ignore, "`background`": background}
    check_classes(source, [side for case in cases for side in case.sides], named)
    labelled = [_labels(case, ignore, background) for case in cases]
    _settle_predictions(cases, labelled, source)
    classes = _shared_classes(labelled, source)

    sizes = [
        pixel_size(
            given=slide_mpp,
            project=case.project_mpp,
            image=case.slide.mpp if case.slide else None,
            file=case.sides[1].mpp or case.sides[0].mpp,
        )
        for case in cases
    ]
    counts = {}
    for case, (found, true), size in zip(track(cases, "Scoring"), labelled, sizes, strict=True):
        if isinstance(case.roi, str) and found.region is None and true.region is None:
            log.warning("%s has no '%s' region, so all of it is scored.", case.name, case.roi)
        grid = _grid(case)
        if case.slide and found.region is None:
            found = replace(found, region=grid.box(grid.window))
        if case.views:
            regions = [*case.views, *([] if found.region is None else [found.region])]
            found = replace(found, region=shapely.intersection_all(regions))
        area_scale = size.mpp**2 if size and all(sizes) else 1
        counts[case.name] = compare(found, true, grid, iou=iou, area_scale=area_scale)
    total = sum(counts.values(), Counts())
    if not total.objects:
        raise InputError(source, "no object lies in the scored region", "Check `roi` and `ignore`")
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
            case.slide or any(side.region is not None for side in sides)
            for case, sides in zip(cases, labelled, strict=True)
        ),
        unpaired=pairing.unpaired,
        failures=list(map(str, pairing.failures)),
    )


def _align_classes(cases: list[Case], names: LabelNames) -> None:
    """Apply the user's names, then give each class the spelling of the reference."""
    spellings = Spellings()
    for side in (1, 0):
        renamed = [rename_classes(case.sides[side], names.renames) for case in cases]
        found = {name for each in renamed for name in each.class_names}
        implied = names.implied(found, cases[0].files[side])
        for case, each in zip(cases, renamed, strict=True):
            case.sides[side] = spellings.applied(rename_classes(each, implied))


def _labels(case: Case, ignore: Sequence[str], background: Sequence[str]) -> list[Labels]:
    sides = [Labels.of(s, roi=case.roi, ignore=ignore, background=background) for s in case.sides]
    for file, labels in zip(case.files, sides, strict=True):
        for note in labels.recounts:
            log.warning("%s: %s", file, note)
    return sides


def _settle_predictions(cases: list[Case], labelled: list[list[Labels]], truth: Path) -> None:
    """Decide how predictions in the reference count, once for all slides."""
    references = [true for _, true in labelled]
    if all(each.is_prediction for each in references):
        if any(len(each.objects) for each in references):
            log.warning("%s holds predictions, so this measures agreement and not accuracy.", truth)
        return
    for case, sides, before in zip(cases, labelled, references, strict=True):
        sides[1] = before.as_reference()
        if sides[1] is not before:
            log.warning("%s: %s", case.files[1], sides[1].notes[-1])


def _shared_classes(labelled: list[list[Labels]], truth: Path) -> list[str]:
    found, true = (
        list(dict.fromkeys(name for sides in labelled for name in sides[side].objects.classes))
        for side in (0, 1)
    )
    if len(found) == len(true) == 1 and found != true and any(map(_is_placeholder, found + true)):
        name = found[0] if _is_placeholder(true[0]) else true[0]
        log.info("Each side has one class, '%s' and '%s': they are compared.", found[0], true[0])
        for sides in labelled:
            for at, each in enumerate(sides):
                classes = np.full(len(each.objects), name, object)
                sides[at] = replace(each, objects=replace(each.objects, classes=classes))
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


def _grid(case: Case) -> Grid:
    if case.slide:
        return Grid(case.slide.width, case.slide.height)
    sets = [*case.sides, *([case.roi] if isinstance(case.roi, Annotations) else [])]
    geometries = np.concatenate([[shapely.Point(1, 1)], *(each.geometries for each in sets)])
    _, _, right, bottom = shapely.total_bounds(geometries)
    if max(right, bottom) > MAX_COORDINATE:
        cause = f"a coordinate in it or its partner is over the limit of {MAX_COORDINATE:,} pixels"
        raise InputError(case.files[1], cause, "Check that both are in slide pixels")
    return Grid(math.ceil(right), math.ceil(bottom))
