"""The parts of a study's slides that are trained on, and those that are held out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import shapely
from msgspec import structs

from histobridge.errors import InputError
from histobridge.geometry import Geometries, points_in
from histobridge.masks.labels import Labels
from histobridge.models.card import Bounds, ModelCard
from histobridge.raster.grid import Window
from histobridge.study.manifest import Study, StudySlide
from histobridge.study.splits import describe_split, patient_key
from histobridge.support.progress import track

AGAINST_ACCEPTED = ", against accepted predictions, as nothing drawn could be held out"
_HELD_OUT_SHARE = 0.16


@dataclass(frozen=True, eq=False)
class Part:
    """A slide with its labels, whose region is never None and never leaves the slide."""

    slide: StudySlide
    labels: Labels
    tissue: Geometries
    certain: shapely.Geometry | None = None
    """Beyond this, unannotated tissue is only probably background. None for all of the region."""

    def within(self, place: shapely.Geometry) -> Part:
        region = shapely.intersection(self.labels.region, place)
        shapely.prepare(region)
        objects = self.labels.objects[shapely.intersects(region, self.labels.objects.geometries)]
        return replace(self, labels=replace(self.labels, region=region, objects=objects))

    def area_to_predict(self, overhang: float) -> Geometries:
        """The tissue up to `overhang` slide pixels past the region, to keep objects whole."""
        reach = shapely.buffer(self.labels.region, overhang, join_style="mitre")
        return shapely.get_parts(shapely.intersection(self.tissue, reach))

    @cached_property
    def known_tissue(self) -> Geometries:
        """Polygons of the tissue whose labels count."""
        tissue = self.tissue
        if self.slide.unannotated == "sparse":
            tissue = np.array([*self.labels.objects.geometries, *self.labels.background], object)
        known = shapely.intersection(shapely.get_parts(tissue), self.labels.region)
        known = shapely.get_parts(
            shapely.difference(known, shapely.union_all(self.labels.excluded))
        )
        return known[shapely.area(known) > 0]


def whole_part(study: Study, slide: StudySlide, *, drawn_only: bool = False) -> Part:
    with study.open_slide(slide):  # a moved slide should fail now, not an hour in
        labels = study.labels(slide, drawn_only=drawn_only)
    whole = shapely.box(0, 0, slide.width, slide.height)
    labels = replace(labels, region=labels.region or whole)
    return Part(slide, labels, study.tissue(slide), study.certain_region(slide)).within(whole)


def classes_in(parts: Iterable[Part]) -> set[str]:
    return {name for part in parts for name in part.labels.objects.classes}


def sample_parts(parts: list[Part], mpp: float, pixels: float, tile: int = 512) -> list[Part]:
    """About `pixels` of the parts: a tile with each class, then tiles in a fixed random order."""
    tiles = []
    for index, part in enumerate(parts):
        side = tile * mpp / part.slide.mpp
        cells = Window.around(0, 0, part.slide.width / side, part.slide.height / side).tiles(1)
        boxes = shapely.box(*(np.array([cell.bounds for cell in cells]) * side).T)
        box, piece = shapely.STRtree(part.known_tissue).query(boxes, predicate="intersects")
        area = shapely.area(shapely.intersection(boxes[box], part.known_tissue[piece]))
        sizes = np.bincount(box, area, len(boxes)) * (part.slide.mpp / mpp) ** 2
        objects = part.labels.objects
        tree = shapely.STRtree(objects.geometries)
        tiles += [
            (index, box, size, set(objects.classes[tree.query(box, predicate="intersects")]))
            for box, size in zip(boxes, sizes, strict=True)
            if size
        ]
    if sum(size for _, _, size, _ in tiles) <= pixels:
        return [parts[index] for index in dict.fromkeys(index for index, *_ in tiles)]
    order = np.random.default_rng(0).permutation(len(tiles)).tolist()
    firsts = {name: row for row in reversed(order) for name in sorted(tiles[row][3])}
    chosen: dict[int, list[shapely.Polygon]] = {}
    for row in dict.fromkeys([*firsts.values(), *order]):
        index, box, size, _ = tiles[row]
        if pixels <= 0 and chosen and row not in firsts.values():
            break
        chosen.setdefault(index, []).append(box)
        pixels -= size
    return [parts[index].within(shapely.union_all(boxes)) for index, boxes in chosen.items()]


@dataclass(frozen=True)
class Split:
    training: list[Part]
    validation: list[Part]
    held_out: dict[str, Bounds]
    """By fingerprint, the end of a training slide that is held out for validation."""
    description: str


def split_study(study: Study, base: ModelCard | None = None) -> Split:
    """Training has all labels, and validation those that people drew, if any can be held out.

    What validated the `base` model stays out of training, and what trained it out of validation.
    """
    study = _with_sides_of(base, study) if base else study
    parts = [whole_part(study, slide) for slide in track(study.slides, "Reading the study")]
    drawn = cache(lambda part: whole_part(study, part.slide, drawn_only=True))
    split = _split(parts, drawn, base)
    if not classes_in(split.validation):
        accepted = _split(parts, lambda part: part, base)
        if classes_in(accepted.validation):
            split = replace(accepted, description=accepted.description + AGAINST_ACCEPTED)
    if not classes_in(split.training):
        raise InputError(study.folder, "it has no object to train on", "Import more annotations")
    return split


def _split(parts: list[Part], reference: Callable[[Part], Part], base: ModelCard | None) -> Split:
    """With no validation slide, one end of each slide is held out.

    For a class that the validation slides lack, so is one end of the slide with most of it.
    `reference` gives a part with the labels to validate against.
    """
    description = describe_split([part.slide for part in parts])
    validation = [reference(part) for part in parts if part.slide.split == "validation"]
    training = [part for part in parts if part.slide.split == "train"]
    trained = set(base.training_slides if base else ())
    fresh = [part for part in training if part.slide.fingerprint not in trained]
    counts = cache(lambda part: Counter(reference(part).labels.objects.classes))
    ends: dict[Part, Bounds] = {}

    def hold_out(part: Part, end: Bounds | None = None) -> None:
        ends[part] = end or _end_of(reference(part), _HELD_OUT_SHARE)
        validation.append(_cut(reference(part), ends[part])[1])

    has_slides, covered = bool(validation), classes_in(validation)
    # The base model's own validation slides say nothing about a new lab's.
    old = set(base.validation_slides if base else ())
    has_new_slides = any(part.slide.fingerprint not in old for part in validation)
    for part in training:
        if base and part.slide.fingerprint in base.validation_slides:
            hold_out(part, base.held_out.get(part.slide.fingerprint))
            covered |= set(counts(part))
        elif part in fresh and (
            not has_slides or (not has_new_slides and counts(part).total() > 2)
        ):
            hold_out(part)
            covered |= set(counts(part))
    if has_slides and ends:
        description += ", and a separate part of some training slides"
    for name in sorted(classes_in(fresh)) if has_slides else ():
        if name not in covered and (holders := [part for part in fresh if name in counts(part)]):
            hold_out(richest := max(holders, key=lambda part: counts(part)[name]))
            covered |= set(counts(richest))
            description += f", and a separate part of a training slide for '{name}'"
    if not classes_in(validation) and (
        seen := [p for p in training if p not in ends and counts(p)]
    ):
        for part in seen:
            hold_out(part)
        description += ", including parts that the base model was trained on"
    return Split(
        [_cut(part, ends[part])[0] if part in ends else part for part in training],
        validation,
        {part.slide.fingerprint: end for part, end in ends.items()},
        description,
    )


def split_in_two(parts: list[Part]) -> tuple[list[Part], list[Part]]:
    """Halves by patient if both then have every class, and otherwise halves of each slide."""
    patients = list(dict.fromkeys(patient_key(part.slide) for part in parts))
    first = [part for part in parts if patient_key(part.slide) in patients[::2]]
    second = [part for part in parts if patient_key(part.slide) in patients[1::2]]
    if classes_in(first) == classes_in(second):
        return first, second
    halves = [_cut(part, _end_of(part, 0.5)) for part in parts]
    return [one for one, _ in halves], [other for _, other in halves]


def _with_sides_of(base: ModelCard, study: Study) -> Study:
    trained, held_out = set(base.training_slides), set(base.validation_slides)
    sides = {patient_key(s): "train" for s in study.slides if s.fingerprint in trained}
    sides |= {
        patient_key(s): "validation" for s in study.slides if s.fingerprint in held_out - trained
    }
    return study.with_slides(
        [structs.replace(s, split=sides.get(patient_key(s), s.split)) for s in study.slides]
    )


def _cut(part: Part, end: Bounds) -> tuple[Part, Part]:
    """The rest of the slide, and that end."""
    whole, box = shapely.box(0, 0, part.slide.width, part.slide.height), shapely.box(*end)
    return part.within(whole.difference(box)), part.within(box)


def _end_of(part: Part, wanted: float) -> Bounds:
    """The straight cut that comes closest to holding out the wanted share of every class."""
    objects, rng = part.labels.objects, np.random.default_rng(0)
    groups = [
        objects.geometries[objects.classes == name] for name in dict.fromkeys(objects.classes)
    ]
    clouds = [
        points_in(group, shapely.area(group), 2000, rng)[0]
        for group in groups or [np.array([part.labels.region])]
    ]
    bounds = shapely.bounds(objects.geometries)
    spread = np.ptp(np.concatenate(clouds), axis=0)
    options = []
    for axis in (0, 1):
        for at in np.quantile(np.concatenate(clouds)[:, axis], np.linspace(0.04, 0.96, 93)):
            below = np.array([(cloud[:, axis] < at).mean() for cloud in clouds])
            crossed = ((bounds[:, axis] < at) & (at < bounds[:, axis + 2])).sum() / max(
                len(bounds), 1
            )
            for side, share in ((0, below), (2, 1 - below)):
                # A cut across the long axis leaves less border for the two sides to share.
                cost = np.abs(share - wanted).max() + crossed + 0.03 * (axis != spread.argmax())
                options.append((cost, axis, at, side))
    _, axis, at, side = min(options)
    end = [0.0, 0.0, part.slide.width, part.slide.height]
    end[axis + 2 - side] = float(at)
    return end[0], end[1], end[2], end[3]
