"""The layers of a slide's annotations, and their merge.

A slide has what was imported, and a layer for each review. No layer alters another, so a review
can be replaced or withdrawn. A layer holds objects, its region, and ignored areas. A review
also holds the places beyond its region that single corrections have made known.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.formats.marks import review_verdicts
from histobridge.geometry import (
    Geometries,
    areas_only,
    clipped,
    overlap_ratios,
    shared_areas,
    subtracted,
    twins,
)
from histobridge.masks.labels import Labels
from histobridge.masks.outlines import kept_whole
from histobridge.roles import (
    BACKGROUND_CLASS,
    CORRECTED_CLASS,
    DELETED_CLASS,
    EXCLUDED_CLASS,
    IGNORE_CLASS,
    PREDICTED_CLASS,
    REGION_CLASS,
    UNTOUCHED_CLASS,
    Role,
    ignoring,
    roles_of,
)
from histobridge.support.arrays import Array, batches

Unannotated = Literal["roi", "sections", "sparse"]
"""Where unannotated tissue is background: in the region, in annotated sections, or nowhere."""

# Two outlines show the same thing if they share this much.
_SAME = 0.5
# A newer review's outline replaces an older one's of its class from this intersection over union.
_REDRAWN = 0.2
_CERTAIN = [REGION_CLASS, CORRECTED_CLASS, DELETED_CLASS]


@dataclass(frozen=True)
class Lessons:
    """What a review says beyond its region."""

    is_example: Array
    """Which of its objects count whole, since a person drew or changed them."""
    around: Geometries
    """The examples, and the background that is known around them."""
    deleted: Geometries
    untouched: Geometries
    """Predictions on which there is no verdict, and what was drawn without one."""


def as_layer(labels: Labels) -> Annotations:
    """Each object stays one when the layer is read again, even if a region has cut it in two."""
    return Annotations.concatenate(
        [
            kept_whole(labels.objects),
            Annotations.of([] if labels.region is None else [labels.region], classes=REGION_CLASS),
            Annotations.of(labels.unknown, classes=IGNORE_CLASS),
            Annotations.of(labels.excluded, classes=EXCLUDED_CLASS),
            Annotations.of(labels.background, classes=BACKGROUND_CLASS),
        ]
    )


def with_predictions(layer: Annotations, predictions: Geometries) -> Annotations:
    """The layer with the tissue under unconfirmed predictions ignored."""
    both = Annotations.concatenate([layer, Annotations.of(predictions)])
    return ignoring(both, np.arange(len(both)) >= len(layer))


def review_layer(
    objects: Annotations,
    region: shapely.Geometry,
    ignored: Geometries,
    unconfirmed: Geometries,
    changed: shapely.Geometry,
    lessons: Lessons,
) -> Annotations:
    """What a person has confirmed in the region, and their corrections beyond it.

    `changed` was confirmed once and edited since. No older review shows there, and it is ignored
    but for the lessons.
    """
    objects = replace(
        objects,
        geometries=np.where(
            lessons.is_example, objects.geometries, clipped(objects.geometries, region)
        ),
        predicted=np.zeros(len(objects), bool),
        planes=Annotations.of(objects.geometries).planes,
        measurements={},
    )
    roles = roles_of(objects)
    unknown = np.concatenate([clipped(ignored, region), objects.geometries[roles != Role.OBJECT]])
    labels = Labels(objects[roles == Role.OBJECT], region | changed, unknown, unknown[:0])
    unsettled = subtracted(np.array([changed]), np.append(lessons.around, lessons.deleted))
    layer = Annotations.concatenate(
        [
            with_predictions(as_layer(labels), np.append(clipped(unconfirmed, region), unsettled)),
            Annotations.of(lessons.around, classes=CORRECTED_CLASS),
            Annotations.of(lessons.deleted, classes=DELETED_CLASS),
            Annotations.of(lessons.untouched, classes=UNTOUCHED_CLASS),
        ]
    )
    return layer[layer.has_area]


def layer_digest(layer: Annotations, *settings: object) -> str:
    """Tells whether storing a layer again would change anything."""
    digest = hashlib.sha256(repr((list(layer.classes), settings)).encode())
    for rows in batches(len(layer)):
        digest.update(shapely.get_coordinates(layer.geometries[rows]).round(2).tobytes())
    return digest.hexdigest()[:32]


def objects_of(layer: Annotations) -> Annotations:
    return layer[roles_of(layer) == Role.OBJECT]


def areas_of(layer: Annotations, class_name: str) -> Geometries:
    return layer.geometries[layer.classes == class_name]


def certain_areas(review: Annotations) -> Geometries:
    """Where a review says that nothing but the objects is there."""
    return review.geometries[np.isin(review.classes, _CERTAIN)]


def without_model_outlines(layer: Annotations) -> Annotations:
    """For validation, where a model must not be scored against a model."""
    return ignoring(layer, np.isin(review_verdicts(layer), ["accepted", "reclassified"]))


def merged(
    imported: Annotations,
    known: shapely.Geometry,
    reviews: Sequence[Annotations],
    *,
    is_presumed: bool = False,
) -> Annotations:
    """`known` is where the imported layer tells what is background.

    If that `is_presumed`, it does not hold under a prediction that nobody has judged.
    """
    review = reduce(_overlaid, reviews)
    objects = _with_review(objects_of(imported), review, is_import=True)
    certain, background = certain_areas(review), areas_of(imported, BACKGROUND_CLASS)
    unknown, named = (
        areas_of(imported, IGNORE_CLASS),
        review.geometries[review.classes != UNTOUCHED_CLASS],
    )
    labels = Labels(
        objects,
        shapely.union_all([known, *certain, *background]),
        np.concatenate(
            [np.delete(unknown, twins(unknown, named)[0]), areas_of(review, IGNORE_CLASS)]
        ),
        areas_of(imported, EXCLUDED_CLASS),
    )
    unreviewed = subtracted(areas_of(imported, PREDICTED_CLASS), certain)
    predictions = [unreviewed, areas_of(review, PREDICTED_CLASS)]
    if is_presumed:
        untouched = areas_of(review, UNTOUCHED_CLASS)
        untouched = np.delete(untouched, _shown_by(untouched, objects.geometries))
        predictions.append(subtracted(untouched, np.append(certain, background)))
    return with_predictions(as_layer(labels), np.concatenate(predictions))


def _are_changed(objects: Annotations) -> Array:
    return ~np.isin(review_verdicts(objects), ["accepted", "existing"])


def _shown_by(outlines: Geometries, others: Geometries) -> Array:
    """The rows of the outlines that show the same thing as one of the others."""
    rows, _, iou = overlap_ratios(outlines, others)
    return rows[iou >= _SAME]


def _overlaid(older: Annotations, newer: Annotations) -> Annotations:
    """Inside its region, a review replaces the ones before it. Elsewhere it does so by object."""
    marks = older[roles_of(older) != Role.OBJECT]
    outside = subtracted(marks.geometries, areas_of(newer, REGION_CLASS))
    is_open = marks.classes == PREDICTED_CLASS
    outside[is_open] = subtracted(outside[is_open], certain_areas(newer))
    is_kept = np.isin(marks.classes, _CERTAIN)
    marks = replace(marks, geometries=np.where(is_kept, marks.geometries, outside))
    objects = _with_review(objects_of(older), newer, is_import=False)
    return Annotations.concatenate(
        [objects, marks[marks.has_area], newer[roles_of(newer) != Role.OBJECT]]
    )


def _with_review(below: Annotations, review: Annotations, *, is_import: bool) -> Annotations:
    """The objects of both. A deletion takes out an older review's object, but never an import's."""
    new, region = objects_of(review), shapely.union_all(areas_of(review, REGION_CLASS))
    # Examples reach beyond the region, so they are compared with whole outlines.
    holders = shapely.STRtree(areas_of(review, CORRECTED_CLASS))
    rows = np.flatnonzero(_are_changed(new))
    inside = holders.query(shapely.point_on_surface(new.geometries[rows]), "intersects")[0]
    is_example = np.isin(np.arange(len(new)), rows[inside])
    examples = new[is_example]
    if not is_import:
        old, own, iou = overlap_ratios(below.geometries, examples.geometries)
        redrawn = old[(iou >= _REDRAWN) & (below.classes[old] == examples.classes[own])]
        deleted = _shown_by(below.geometries, areas_of(review, DELETED_CLASS))
        below = below[np.delete(np.arange(len(below)), np.append(redrawn, deleted))]
    if len(examples):
        met = shapely.STRtree(below.geometries).query(examples.geometries)[1]
        is_met = np.isin(np.arange(len(below)), met)
        both = np.append(below.geometries[is_met], examples.geometries)
        everywhere = shapely.box(*shapely.total_bounds(both))
        left, examples = _merged_objects(below[is_met], examples, everywhere, is_import=True)
        below = Annotations.concatenate([below[~is_met], left])
    inner = _merged_objects(below, new[~is_example], region, is_import=is_import)
    return Annotations.concatenate([*inner, examples])


def _merged_objects(
    below: Annotations, new: Annotations, region: shapely.Geometry, *, is_import: bool
) -> tuple[Annotations, Annotations]:
    """What is left of each. `new` is everything that was confirmed in `region`.

    There it replaces what older reviews gave. An imported annotation stays, unless the reviewer
    has drawn or changed the same object. An outline that only repeats one is left out.
    """
    shapely.prepare(region)
    near = shapely.intersects(region, below.geometries)
    old = below[near]
    within = clipped(old.geometries, region)
    beyond = areas_only(shapely.difference(old.geometries, region))
    first, second, shared = shared_areas(within, new.geometries)
    old_area, new_area = shapely.area(within)[first], shapely.area(new.geometries)[second]
    same_class = old.classes[first] == new.classes[second]
    is_twin = shared >= _SAME * (old_area + new_area - shared)
    repeats = is_twin | (same_class & (shared >= _SAME * np.minimum(old_area, new_area)))

    is_replaced = np.full(len(old), not is_import)
    is_replaced[first[is_twin & _are_changed(new)[second]]] = True
    outlines, remains = new.geometries.copy(), np.where(is_replaced, beyond, old.geometries)
    pairs = np.column_stack([first, second])
    for row, partner in pairs[repeats & ~is_replaced[first]]:
        outlines[partner] = outlines[partner].difference(old.geometries[row])
    is_left = shapely.area(outlines) >= _SAME * shapely.area(new.geometries)
    # The part of a replaced object beyond the region stays with the part that replaces it.
    for row, partner in pairs[repeats & is_replaced[first] & same_class]:
        if is_left[partner]:
            outlines[partner] = outlines[partner].union(remains[row])
            remains[row] = shapely.Polygon()
    old, new = replace(old, geometries=remains), replace(new, geometries=areas_only(outlines))
    return Annotations.concatenate([below[~near], old[old.has_area]]), new[is_left & new.has_area]
