"""Which parts of a study are trained on, and which are held out."""

from dataclasses import dataclass

import numpy as np
import shapely
from msgspec.structs import replace

from histobridge.geometry import points_in
from histobridge.models.card import Bounds, ModelCard
from histobridge.study.manifest import Study
from histobridge.study.splits import describe_split, patient_key
from histobridge.training.parts import Part, whole_parts

_HELD_OUT_SHARE = 0.16


@dataclass(frozen=True)
class Split:
    training: list[Part]
    validation: list[Part]
    held_out: dict[str, Bounds]
    """By fingerprint, the end that a training slide gives up to validation."""
    description: str


def split_study(study: Study, earlier: ModelCard | None = None) -> Split:
    """With no validation slide, each slide gives up one end. So does one for each class they lack.

    What validated the `earlier` model stays out of training, and what trained it out of validation.
    """
    study = _with_earlier_sides(study, earlier) if earlier else study
    parts, description = whole_parts(study), describe_split(study.slides)
    validation = [part for part in parts if part.slide.split == "validation"]
    training = [part for part in parts if part.slide.split == "train"]
    trained = set(earlier.training_slides if earlier else ())
    ends = {}
    for part in training:
        known = part.slide.fingerprint
        if earlier and known in earlier.validation_slides:
            ends[part] = earlier.held_out.get(known) or _end_of(part, _HELD_OUT_SHARE)
        elif not validation and known not in trained:
            ends[part] = _end_of(part, _HELD_OUT_SHARE)
    if validation and ends:
        description += ", and a separate part of some training slides"
    fresh = [part for part in training if part.slide.fingerprint not in trained]
    for name in study.classes if validation else ():
        holders = [part for part in fresh if name in part.slide.counts]
        if holders and not any(name in part.slide.counts for part in (*validation, *ends)):
            richest = max(holders, key=lambda part: part.slide.counts[name])
            ends[richest] = _end_of(richest, _HELD_OUT_SHARE)
            description += f", and a separate part of a training slide for '{name}'"
    if not (validation or ends):
        ends = {part: _end_of(part, _HELD_OUT_SHARE) for part in training}
        description += ", which the earlier model was trained on"
    cuts = {part: _cut(part, end) for part, end in ends.items()}
    return Split(
        [cuts[part][0] if part in cuts else part for part in training],
        validation + [end for _, end in cuts.values()],
        {part.slide.fingerprint: end for part, end in ends.items()},
        description,
    )


def split_in_two(parts: list[Part]) -> tuple[list[Part], list[Part]]:
    """Halves by patient if both then have every class, and otherwise halves of each slide."""
    patients = list(dict.fromkeys(patient_key(part.slide) for part in parts))
    first = [part for part in parts if patient_key(part.slide) in patients[::2]]
    second = [part for part in parts if patient_key(part.slide) in patients[1::2]]
    classes = [
        {name for part in half for name in part.labels.objects.classes} for half in (first, second)
    ]
    if classes[0] == classes[1]:
        return first, second
    halves = [_cut(part, _end_of(part, 0.5)) for part in parts]
    return [one for one, _ in halves], [other for _, other in halves]


def _with_earlier_sides(study: Study, earlier: ModelCard) -> Study:
    trained, held_out = set(earlier.training_slides), set(earlier.validation_slides)
    sides = {patient_key(s): "train" for s in study.slides if s.fingerprint in trained}
    sides |= {
        patient_key(s): "validation" for s in study.slides if s.fingerprint in held_out - trained
    }
    slides = [replace(s, split=sides.get(patient_key(s), s.split)) for s in study.slides]
    return study.with_slides(slides)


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
