"""Scoring files or folders of predictions against a reference."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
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
from histobridge.evaluation.comparison import METRICS, Difference, differences
from histobridge.evaluation.counting import Counts, compare, ignored_areas, shared_region
from histobridge.evaluation.dots import dot_rule, note_unscored, with_dots
from histobridge.evaluation.metrics import Score, Scores, mean, score
from histobridge.evaluation.pairs import Pairing, pair_sides
from histobridge.masks.dots import check_radius
from histobridge.masks.labels import Labels
from histobridge.masks.naming import LabelNames
from histobridge.raster.grid import Grid
from histobridge.roles import ONLY_CLASS, are_boxes
from histobridge.slides.info import SlideInfo, check_given_mpp, pixel_size
from histobridge.support.files import StrPath
from histobridge.support.progress import track
from histobridge.support.text import as_names, counted

log = logging.getLogger(__name__)


class Comparison(msgspec.Struct):
    """A result, A, against another, B, on the slides that both have."""

    classes: dict[str, dict[str, Difference]]
    """For each class, by the scores of `slide_means`."""
    any_class: dict[str, Difference]
    only_in_a: list[str]
    """Slides that are in no score, since B lacks them."""
    only_in_b: list[str]
    against: "Evaluation"
    """B's own scores."""


class Evaluation(msgspec.Struct):
    pooled: Scores
    slides: dict[str, Scores]
    slide_means: dict[str, dict[str, Score]]
    """For each class, Dice, F1, AJI and panoptic quality averaged over the slides."""
    any_class_means: dict[str, Score]
    """The same, as if all objects were of one class."""
    iou: float
    area_unit: str
    background_known: bool
    """False if neither a slide, a mask nor a region says how much background there is."""
    unpaired: list[str]
    failures: list[str]
    """Why each file that could not be read or paired was left out."""
    comparison: Comparison | None = None
    """Only with `against`."""

    def __repr__(self) -> str:
        scores = {"Dice": self.pooled.mean_dice, "F1": self.pooled.mean_f1}
        shown = [f"{name} {value:.3f}" for name, value in scores.items() if value is not None]
        shown += [counted(len(self.failures), "failure")] * bool(self.failures)
        return f"<Evaluation of {counted(len(self.slides), 'slide')}: {', '.join(shown)}>"


def evaluate(
    predicted: Annotations | StrPath,
    truth: Annotations | StrPath,
    *,
    against: Annotations | StrPath | None = None,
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
    instance_maps: StrPath | None = None,
    points: float | None = None,
    plane: str | None = None,
) -> Evaluation:
    """Compare two sets of objects, annotation or mask files, folders of them or QuPath projects.

    Objects match one to one at an intersection over union of `iou` or more. `slide` is the
    slide, or a folder of them; by default they are looked for beside the reference.
    `background` names classes or mask values that are no objects, and cut holes in those.
    `class_from` says where the reference keeps its classes, and `instance_maps` numbers the
    objects of its masks. A dot matches the object that holds it, or a dot within `points` µm.
    With `against`, a second result, only the slides of both are scored, and `comparison` tells
    how the two differ.
    """
    if not 0 < iou <= 1:
        raise UsageError(f"`iou` must be above 0 and at most 1, not {iou}.")
    check_given_mpp(slide_mpp)
    check_radius(points)
    results = [predicted] if against is None else [predicted, against]
    pairings = [pair_sides(each, truth, slide, series, roi, results) for each in results]
    pairs = [pair for each in pairings for pair in each.pairs]
    source = Path("`truth`" if isinstance(truth, Annotations) else truth)
    if any(pair.predicted.is_mask or pair.truth.is_mask for pair in pairs):
        names = LabelNames.of(renames, background, ignore)
    else:
        names = LabelNames(dict(renames or {}), as_names(background), as_names(ignore), False)
    by_color = names.has_colors or (
        not instances and any(colors_are_classes(each.pairs) for each in pairings)
    )
    reader = Reader(roi, plane, instances, names, by_color, class_from, instance_maps)
    runs = [reader.read_all(each, source) for each in pairings]
    runs, left_out = (runs, []) if against is None else _on_shared_slides(runs, source)
    cases = [case for run in runs for case in run]
    check_given_mpp(slide_mpp, [case.slide for case in runs[0] if case.slide])
    labelled, dotted = _labelled(cases, names, source, every_dot=points is not None)
    parts = [slice(start, start + len(runs[0])) for start in range(0, len(cases), len(runs[0]))]
    classes = _classes_of_all([(labelled[part], dotted[part]) for part in parts], source)
    if against is not None:
        _on_equal_terms(labelled[parts[0]], labelled[parts[1]])
    first, *others = (
        _scored(run, labelled[part], dotted[part], pairing, classes, iou, slide_mpp, points, source)
        for run, part, pairing in zip(runs, parts, pairings, strict=True)
    )
    for other in others:
        first.comparison = _compared(first, other, left_out)
        first.failures = list(dict.fromkeys(first.failures + other.failures))
    return first


def _labelled(
    cases: list[Case], names: LabelNames, source: Path, *, every_dot: bool
) -> tuple[list[list[Labels]], list[set[str]]]:
    """Both sides of each case, and its classes whose objects are dots."""
    ignore, background = names.ignore, names.background
    check_classes(source, [s for c in cases for s in c.sides], {"`renames`": list(names.renames)})
    _align_classes(cases, names)
    named = {"`roi`": cases[0].roi, "`ignore`": ignore, "`background`": background}
    check_classes(source, [side for case in cases for side in case.sides], named)
    labelled = [_labels(case, ignore, background) for case in cases]
    dotted = with_dots(cases, labelled, ignore, background, every_dot=every_dot)
    _settle_predictions(cases, labelled, source)
    for case, (found, true) in zip(cases, labelled, strict=True):
        if isinstance(case.roi, str) and found.region is None and true.region is None:
            log.warning("%s has no '%s' region, so all of it is scored.", case.name, case.roi)
    for case, sides, names_of_dots in zip(cases, labelled, dotted, strict=True):
        for file, labels in zip(case.files, sides, strict=True) if names_of_dots else ():
            note_unscored(file, labels)
        sides[0] = replace(sides[0], region=_shown_region(case, sides[0]))
    return labelled, dotted


def _shown_region(case: Case, found: Labels) -> shapely.Geometry | None:
    """The predictions' region, or else the slide, as far as QuPath's views showed it."""
    whole = shapely.box(0, 0, case.slide.width, case.slide.height) if case.slide else None
    region = whole if found.region is None else found.region
    return shared_region([*case.views, region]) if case.views else region


def _scored(
    cases: list[Case],
    labelled: list[list[Labels]],
    dotted: list[set[str]],
    pairing: Pairing,
    classes: list[str],
    iou: float,
    slide_mpp: float | None,
    points: float | None,
    source: Path,
) -> Evaluation:
    sizes = [
        pixel_size(
            given=slide_mpp,
            project=case.project_mpp,
            image=case.slide.mpp if case.slide else None,
            file=case.sides[1].mpp or case.sides[0].mpp,
        )
        for case in cases
    ]
    rules = [
        dot_rule(case, sides, names, points, size.mpp if size else None)
        for case, sides, names, size in zip(cases, labelled, dotted, sizes, strict=True)
    ]
    counts = {}
    for case, (found, true), size, rule in zip(
        track(cases, "Scoring"), labelled, sizes, rules, strict=True
    ):
        area_scale = size.mpp**2 if size and all(sizes) else 1
        counts[case.name] = compare(
            found, true, _grid(case), iou=iou, area_scale=area_scale, dots=rule
        )
    total = sum(counts.values(), Counts())
    if not total.objects:
        raise InputError(source, "no object lies in the scored region", "Check `roi` and `ignore`")
    by_slide = {name: score(each, classes) for name, each in counts.items()}
    return Evaluation(
        pooled=score(total, classes),
        slides=by_slide,
        slide_means={
            name: _means([s.classes[name] for s in by_slide.values()]) for name in classes
        },
        any_class_means=_means([each.any_class for each in by_slide.values()]),
        iou=iou,
        area_unit="µm²" if all(sizes) else "px²",
        background_known=all(any(side.region is not None for side in sides) for sides in labelled),
        unpaired=pairing.unpaired,
        failures=list(map(str, pairing.failures)),
    )


def _means(slides: Sequence[object]) -> dict[str, Score]:
    return {metric: mean(getattr(each, metric) for each in slides) for metric in METRICS}


def _on_shared_slides(
    runs: list[list[Case]], truth: Path
) -> tuple[list[list[Case]], list[list[str]]]:
    """Both results' cases in one order and under one name, and the slides that only one has."""
    first, second = ({case.reference: case for case in run} for run in runs)
    shared = [key for key in first if key in second]
    if not shared:
        raise InputError(truth, "none of its slides is in both results", "Check `against`")
    left_out = [[case.name for case in run if case.reference not in shared] for run in runs]
    for names, owner in zip(left_out, "AB", strict=True):
        for name in names:
            log.warning("%s is not compared, since only result %s has it.", name, owner)
    renamed = [replace(second[key], name=first[key].name) for key in shared]
    return [[first[key] for key in shared], renamed], left_out


def _on_equal_terms(first: list[list[Labels]], second: list[list[Labels]]) -> None:
    """What one result leaves out of a slide is scored for neither."""
    for one, other in zip(first, second, strict=True):
        region = shared_region([one[0].region, other[0].region])
        ignored = ignored_areas(other[0]), ignored_areas(one[0])
        for sides, theirs in zip((one, other), ignored, strict=True):
            sides[0] = replace(
                sides[0], region=region, excluded=np.append(sides[0].excluded, theirs)
            )


def _compared(first: Evaluation, second: Evaluation, left_out: list[list[str]]) -> Comparison:
    slides = [(scores, second.slides[name]) for name, scores in first.slides.items()]
    for name, own in first.pooled.classes.items():
        if own.dots != second.pooled.classes[name].dots:
            log.warning(
                "Only one result's '%s' is matched by dots, which is the easier test.", name
            )
    return Comparison(
        classes={
            name: differences([(a.classes[name], b.classes[name]) for a, b in slides])
            for name in first.pooled.classes
        },
        any_class=differences([(a.any_class, b.any_class) for a, b in slides]),
        only_in_a=left_out[0],
        only_in_b=left_out[1],
        against=second,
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


def _classes_of_all(
    runs: list[tuple[list[list[Labels]], list[set[str]]]], truth: Path
) -> list[str]:
    classes = [_shared_classes(*run, truth) for run in runs]
    names = {
        frozenset(n for _, true in labelled for n in true.objects.classes) for labelled, _ in runs
    }
    if len(names) == 1:
        return list(dict.fromkeys(chain(*classes)))
    # A result has lent its name to the reference's one class, and the other has not, or another.
    if any(len(each) > 1 for each in classes):
        raise InputError(
            truth, "the two results have different classes", "Pair them with `renames`"
        )
    name = min(chain(*classes), key=_is_placeholder)
    for run in runs:
        _name_alike(*run, name)
    return [name]


def _name_alike(labelled: list[list[Labels]], dotted: list[set[str]], name: str) -> None:
    for sides in labelled:
        for at, each in enumerate(sides):
            classes = np.full(len(each.objects), name, object)
            sides[at] = replace(each, objects=replace(each.objects, classes=classes))
    for names in filter(None, dotted):
        names.add(name)


def _shared_classes(labelled: list[list[Labels]], dotted: list[set[str]], truth: Path) -> list[str]:
    found, true = (
        list(dict.fromkeys(name for sides in labelled for name in sides[side].objects.classes))
        for side in (0, 1)
    )
    if len(found) == len(true) == 1 and found != true and any(map(_is_placeholder, found + true)):
        name = found[0] if _is_placeholder(true[0]) else true[0]
        log.info("Each side has one class, '%s' and '%s': they are compared.", found[0], true[0])
        _name_alike(labelled, dotted, name)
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
    drawn = (each.geometries[~are_boxes(each)] for each in sets)
    geometries = np.concatenate([[shapely.Point(1, 1)], *drawn])
    _, _, right, bottom = shapely.total_bounds(geometries)
    if max(right, bottom) > MAX_COORDINATE:
        cause = f"a coordinate in it or its partner is over the limit of {MAX_COORDINATE:,} pixels"
        raise InputError(case.files[1], cause, "Check that both are in slide pixels")
    return Grid(math.ceil(right), math.ceil(bottom))
