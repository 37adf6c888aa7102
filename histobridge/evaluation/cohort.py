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
from histobridge.classes import (
    Spellings,
    check_classes,
    rename_classes,
    unnamed_layer_class,
)
from histobridge.errors import InputError, UsageError
from histobridge.evaluation.counting import Counts, compare
from histobridge.evaluation.metrics import Score, Scores, mean, score
from histobridge.evaluation.pairs import Pair, Pairing, pair_sides
from histobridge.formats import read_annotations
from histobridge.formats.frames import as_slide_info
from histobridge.formats.geojson.reading import stated_origin
from histobridge.formats.table import as_annotations
from histobridge.masks.files import MaskFile, meaning_of_255, on_slide, trace_mask
from histobridge.masks.labels import Labels, RegionSource, on_one_plane
from histobridge.raster.grid import Grid
from histobridge.roles import ONLY_CLASS
from histobridge.slides.info import SlideInfo, check_given_mpp, pixel_size
from histobridge.support.files import StrPath, require_file
from histobridge.support.progress import track
from histobridge.support.text import as_names, counted

# Ten times the longest side of the largest scans.
MAX_COORDINATE = 5_000_000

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


@dataclass
class _Case:
    """One pair as it was read, in the pixels of its slide."""

    name: str
    reference: Path
    sides: list[Annotations]
    """The predictions, then the reference."""
    slide: SlideInfo | None
    roi: str | Annotations | None


def evaluate(
    predicted: Annotations | StrPath,
    truth: Annotations | StrPath,
    *,
    roi: Annotations | StrPath | None = None,
    iou: float = 0.5,
    ignore: Sequence[str] = (),
    renames: Mapping[str, str] | None = None,
    slide: StrPath | SlideInfo | None = None,
    slide_mpp: float | None = None,
    instances: bool = False,
    plane: str | None = None,
) -> Evaluation:
    """Compare two sets of objects, two annotation or mask files, or two folders of them.

    Objects match one to one at an intersection over union of `iou` or more. `slide` is the
    slide, or a folder of them; by default they are looked for beside the reference.
    """
    if not 0 < iou <= 1:
        raise UsageError(f"`iou` must be above 0 and at most 1, not {iou}.")
    check_given_mpp(slide_mpp)
    ignore, renames = as_names(ignore), renames or {}
    pairing = pair_sides(predicted, truth, slide)
    source = Path("`truth`" if isinstance(truth, Annotations) else truth)
    reader = _Reader(roi, plane, instances, zero="0" in (*ignore, *renames))
    cases = reader.read_all(pairing, source)
    check_given_mpp(slide_mpp, [case.slide for case in cases if case.slide])
    check_classes(source, [s for case in cases for s in case.sides], {"`renames`": list(renames)})
    _align_classes(cases, renames)
    named = {"`roi`": cases[0].roi, "`ignore`": ignore}
    check_classes(source, [side for case in cases for side in case.sides], named)
    labelled = [[Labels.of(s, roi=case.roi, ignore=ignore) for s in case.sides] for case in cases]
    _settle_predictions(cases, labelled, source)
    classes = _shared_classes(labelled, source)

    sizes = [
        pixel_size(
            given=slide_mpp,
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


@dataclass(frozen=True)
class _Reader:
    roi: Annotations | StrPath | None
    plane: str | None
    instances: bool
    zero: bool
    """Value 0 of a mask from elsewhere is a class."""

    def read_all(self, pairing: Pairing, truth: Path) -> list[_Case]:
        """A pair that cannot be read joins the pairing's failures, unless none can."""
        regions = RegionSource(self.roi, [pair.path for pair in pairing.pairs])
        cases: list[_Case] = []
        for pair in track(pairing.pairs, "Reading"):
            try:
                cases += filter(None, [self._read(pair, regions)])
            except InputError as error:
                pairing.failures.append(error)
        if not cases:
            fix = "Draw a Reviewed region or accept a slide, and run `histobridge review`"
            raise next(iter(pairing.failures), InputError(truth, "nothing is confirmed", fix))
        for failure in pairing.failures:
            log.error("%s", failure)
        return cases

    def _read(self, pair: Pair, regions: RegionSource) -> _Case | None:
        both = dict(enumerate([pair.predicted, pair.truth]))
        objects = {index: side.objects() for index, side in both.items() if side.objects}
        if any(each is None for each in objects.values()):
            log.warning("%s is not scored, since nothing on it is confirmed.", pair.name)
            return None
        slide, sides = _slide_of(pair), {}
        # Masks go first, because they know the size and frame of the slide.
        for index in [index for index, side in both.items() if side.is_mask]:
            with MaskFile(both[index].path, slide) as mask:
                foreign, grid = mask.legend is None, mask.grid
                traced = trace_mask(
                    mask, instances=self.instances and foreign, zero=self.zero and foreign
                )
                sides[index] = on_slide(traced, mask)
                slide = (
                    slide or mask.slide or SlideInfo(mask.path, grid.width, grid.height, grid.mpp)
                )
        frame = slide or _stated_frame([side.path for side in both.values() if not side.objects])
        # The reference is often XML, which needs the most memory to read, so it goes first.
        for index in sorted(both.keys() - sides.keys(), reverse=True):
            given, path = objects.get(index), both[index].path
            read = as_annotations(path if given is None else given, frame)
            read = on_one_plane(read, path, self.plane)
            # Ids and measurements are not scored, and a million of them take much memory.
            sides[index] = replace(read, ids=np.full(len(read), "", object), measurements={})
            del read
        roi = regions.of(pair.path, frame)
        return _Case(pair.name, pair.truth.path, [sides[0], sides[1]], slide, roi)


def _slide_of(pair: Pair) -> SlideInfo | None:
    if pair.slide_is_given:
        return as_slide_info(pair.slide)
    # An image that merely has the reference's name may be a thumbnail, which would clip it.
    with suppress(InputError):
        info = as_slide_info(pair.slide)
        is_recorded = pair.truth.slide or pair.predicted.slide
        if not info or info.vendor or is_recorded or pair.truth.is_mask:
            return info
        corners = shapely.bounds(read_annotations(pair.truth.path).geometries)[:, :2]
        if (corners < (info.width, info.height)).all():
            return info
    return None


def _stated_frame(files: list[Path]) -> SlideInfo | None:
    """Our GeoJSON says where QuPath's origin is on the slide, which QuPath's own does not."""
    for file in files:
        if origin := stated_origin(require_file(file)):
            bounds = (round(origin[0]), round(origin[1]), MAX_COORDINATE, MAX_COORDINATE)
            return SlideInfo(files[-1], MAX_COORDINATE, MAX_COORDINATE, bounds=bounds)
    return None


def _align_classes(cases: list[_Case], renames: Mapping[str, str]) -> None:
    """Apply the user's names, then give each class the spelling of the reference."""
    spellings = Spellings()
    for side in (1, 0):
        renamed = [rename_classes(case.sides[side], renames) for case in cases]
        implied = meaning_of_255({name for each in renamed for name in each.class_names})
        for case, each in zip(cases, renamed, strict=True):
            case.sides[side] = spellings.applied(rename_classes(each, implied))


def _settle_predictions(cases: list[_Case], labelled: list[list[Labels]], truth: Path) -> None:
    """Decide how predictions in the reference count, once for all slides."""
    references = [true for _, true in labelled]
    if all(each.is_prediction for each in references):
        if any(len(each.objects) for each in references):
            log.warning("%s holds predictions, so this measures agreement and not accuracy.", truth)
        return
    for case, sides, before in zip(cases, labelled, references, strict=True):
        sides[1] = before.as_reference()
        if sides[1] is not before:
            log.warning("%s: %s", case.reference, sides[1].notes[-1])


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


def _grid(case: _Case) -> Grid:
    if case.slide:
        return Grid(case.slide.width, case.slide.height)
    sets = [*case.sides, *([case.roi] if isinstance(case.roi, Annotations) else [])]
    geometries = np.concatenate([[shapely.Point(1, 1)], *(each.geometries for each in sets)])
    _, _, right, bottom = shapely.total_bounds(geometries)
    if max(right, bottom) > MAX_COORDINATE:
        cause = f"a coordinate in it or its partner is over the limit of {MAX_COORDINATE:,} pixels"
        raise InputError(case.reference, cause, "Check that both are in slide pixels")
    return Grid(math.ceil(right), math.ceil(bottom))
