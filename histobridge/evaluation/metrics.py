"""Scores from counts. A score with nothing to measure is None, never 0 or 1."""

from collections.abc import Iterable, Sequence
from typing import SupportsFloat

import msgspec
import numpy as np
from msgspec.structs import replace

from histobridge.evaluation.counting import BACKGROUND, SIZE_BINS_PER_DECADE, Counts

Score = float | None
_NEED_AREAS = (
    "dice",
    "iou",
    "pixel_precision",
    "pixel_recall",
    "pixel_accuracy",
    "aji",
    "panoptic_quality",
)


class SizeBin(msgspec.Struct):
    min_area: float
    max_area: float
    objects: int
    object_recall: Score
    pixel_recall: Score


class ClassScores(msgspec.Struct):
    dice: Score
    iou: Score
    pixel_precision: Score
    pixel_recall: Score
    pixel_accuracy: Score
    """This class against all the rest."""
    precision: Score
    """Of objects, as are the scores that follow."""
    recall: Score
    f1: Score
    true_positives: int
    false_positives: int
    false_negatives: int
    aji: Score
    panoptic_quality: Score
    by_size: list[SizeBin]
    dots: bool = False
    """Its objects were dots on one side or both, so the scores that need areas are None."""


class AnyClassScores(msgspec.Struct):
    """As if all objects were of one class."""

    dice: Score
    precision: Score
    recall: Score
    f1: Score
    true_positives: int
    false_positives: int
    false_negatives: int
    aji: Score
    panoptic_quality: Score


class Scores(msgspec.Struct):
    classes: dict[str, ClassScores]
    mean_dice: Score
    """Over the classes without background, as are the four that follow."""
    mean_f1: Score
    mean_class_iou: Score
    mean_pixel_precision: Score
    mean_pixel_accuracy: Score
    global_accuracy: Score
    """With background as a class, as are the four that follow."""
    mean_recall: Score
    mean_iou: Score
    weighted_iou: Score
    mean_f_score: Score
    pixel_confusion: list[list[int | None]]
    """Rows are true and columns predicted: background first, then the classes in order."""
    object_confusion: list[list[int]]
    any_class: AnyClassScores


def ratio(part: SupportsFloat, whole: SupportsFloat) -> Score:
    return float(part) / float(whole) if whole else None


def mean(scores: Iterable[Score]) -> Score:
    known = [score for score in scores if score is not None]
    return ratio(sum(known), len(known))


def score(counts: Counts, classes: Sequence[str]) -> Scores:
    names = [BACKGROUND, *classes]
    pixels, objects = (
        np.array([[table[true, found] for found in names] for true in names], np.int64)
        for table in (counts.pixels, counts.objects)
    )
    background, *scored = (
        _class_scores(counts, name, index, pixels, objects) for index, name in enumerate(names)
    )
    has_dots = any(each.dots for each in scored)
    # Where objects are dots, nobody knows what is background.
    everything = [] if has_dots else [background, *scored]
    is_known = np.array([not has_dots, *(not each.dots for each in scored)])
    weighted = sum(
        (each.iou or 0) * n for each, n in zip(everything, pixels.sum(axis=1), strict=False)
    )
    return Scores(
        classes=dict(zip(classes, scored, strict=True)),
        mean_dice=mean(each.dice for each in scored),
        mean_f1=mean(each.f1 for each in scored),
        mean_class_iou=mean(each.iou for each in scored),
        mean_pixel_precision=mean(each.pixel_precision for each in scored),
        mean_pixel_accuracy=mean(each.pixel_accuracy for each in scored),
        global_accuracy=None if has_dots else ratio(pixels.trace(), pixels.sum()),
        mean_recall=mean(each.pixel_recall for each in everything),
        mean_iou=mean(each.iou for each in everything),
        weighted_iou=None if has_dots else ratio(weighted, pixels.sum()),
        mean_f_score=mean(each.dice for each in everything),
        pixel_confusion=np.where(is_known[:, None] & is_known, pixels, np.array(None)).tolist(),
        object_confusion=objects.tolist(),
        any_class=_any_class_scores(counts, pixels, has_dots),
    )


def _any_class_scores(counts: Counts, pixels: np.ndarray, has_dots: bool) -> AnyClassScores:
    terms = counts.any_class
    hits, missed, extra = terms["hits"], terms["missed"], terms["extra"]
    scores = AnyClassScores(
        dice=ratio(2 * pixels[1:, 1:].sum(), pixels[1:].sum() + pixels[:, 1:].sum()),
        precision=ratio(hits, hits + extra),
        recall=ratio(hits, hits + missed),
        f1=ratio(2 * hits, 2 * hits + missed + extra),
        true_positives=hits,
        false_positives=extra,
        false_negatives=missed,
        aji=ratio(terms["aji_intersection"], terms["aji_union"]),
        panoptic_quality=ratio(2 * terms["panoptic_iou"], 2 * hits + missed + extra),
    )
    return replace(scores, dice=None, aji=None, panoptic_quality=None) if has_dots else scores


def _class_scores(
    counts: Counts, name: str, index: int, pixels: np.ndarray, objects: np.ndarray
) -> ClassScores:
    shared, true, found = pixels[index, index], pixels[index].sum(), pixels[:, index].sum()
    hits, drawn, offered = objects[index, index], objects[index].sum(), objects[:, index].sum()
    sizes = counts.sizes
    scores = ClassScores(
        dice=ratio(2 * shared, true + found),
        iou=ratio(shared, true + found - shared),
        pixel_precision=ratio(shared, found),
        pixel_recall=ratio(shared, true),
        pixel_accuracy=ratio(pixels.sum() - true - found + 2 * shared, pixels.sum()),
        precision=ratio(hits, offered),
        recall=ratio(hits, drawn),
        f1=ratio(2 * hits, drawn + offered),
        true_positives=int(hits),
        false_positives=int(offered - hits),
        false_negatives=int(drawn - hits),
        aji=ratio(counts.sums[name, "aji_intersection"], counts.sums[name, "aji_union"]),
        panoptic_quality=ratio(2 * counts.sums[name, "panoptic_iou"], drawn + offered),
        by_size=[
            SizeBin(
                10 ** (size / SIZE_BINS_PER_DECADE),
                10 ** ((size + 1) / SIZE_BINS_PER_DECADE),
                int(sizes[name, size, "objects"]),
                ratio(sizes[name, size, "found"], sizes[name, size, "objects"]),
                ratio(sizes[name, size, "covered"], sizes[name, size, "area"]),
            )
            for size in sorted({size for owner, size, _ in sizes if owner == name})
        ],
    )
    if counts.dotted[name]:
        return replace(scores, dots=True, by_size=[], **dict.fromkeys(_NEED_AREAS))
    return scores
