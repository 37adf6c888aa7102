"""The layers of a slide's annotations, and their merge.

A slide has what was imported, and a layer for each review. No layer alters another, so a review
can be replaced or withdrawn. A layer holds objects, its region, and ignored areas.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Literal

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.formats.marks import review_verdicts
from histobridge.geometry import Geometries, areas_only, clipped, shared_areas, subtracted, twins
from histobridge.masks.labels import Labels
from histobridge.masks.outlines import kept_whole
from histobridge.roles import (
    BACKGROUND_CLASS,
    EXCLUDED_CLASS,
    IGNORE_CLASS,
    PREDICTED_CLASS,
    REGION_CLASS,
    Role,
    ignoring,
    roles_of,
)
from histobridge.support.arrays import batches

Unannotated = Literal["roi", "sections", "sparse"]
"""Where unannotated tissue is background: in the region, in annotated sections, or nowhere."""

# Two outlines show the same thing if they share this much.
_SAME = 0.5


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
) -> Annotations:
    """What a person has confirmed: the part of their corrections that lies in the region.

    `changed` was confirmed once and edited since. It is ignored, and no older review shows there.
    """
    objects = replace(
        objects,
        geometries=clipped(objects.geometries, region),
        predicted=np.zeros(len(objects), bool),
        planes=Annotations.of(objects.geometries).planes,
        measurements={},
    )
    roles = roles_of(objects)
    unknown = np.concatenate([clipped(ignored, region), objects.geometries[roles != Role.OBJECT]])
    labels = Labels(objects[roles == Role.OBJECT], region | changed, unknown, unknown[:0])
    layer = with_predictions(as_layer(labels), np.append(clipped(unconfirmed, region), changed))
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


def without_model_outlines(layer: Annotations) -> Annotations:
    """For validation, where a model must not be scored against a model."""
    return ignoring(layer, np.isin(review_verdicts(layer), ["accepted", "reclassified"]))


def merged(
    imported: Annotations, known: shapely.Geometry, reviews: Sequence[Annotations]
) -> Annotations:
    """`known` is where the imported layer tells what is background."""
    review = reduce(_overlaid, reviews)
    region, drawn = shapely.union_all(areas_of(review, REGION_CLASS)), objects_of(imported)
    unknown, named = areas_of(imported, IGNORE_CLASS), review.geometries
    labels = Labels(
        _merged_objects(drawn, objects_of(review), region, is_import=True),
        shapely.union_all([known, region, *areas_of(imported, BACKGROUND_CLASS)]),
        np.concatenate(
            [np.delete(unknown, twins(unknown, named)[0]), areas_of(review, IGNORE_CLASS)]
        ),
        areas_of(imported, EXCLUDED_CLASS),
    )
    unreviewed = subtracted(areas_of(imported, PREDICTED_CLASS), np.array([region]))
    predictions = np.concatenate([unreviewed, areas_of(review, PREDICTED_CLASS)])
    return with_predictions(as_layer(labels), predictions)


def _overlaid(older: Annotations, newer: Annotations) -> Annotations:
    """Inside its region, a review replaces the ones before it."""
    region = shapely.union_all(areas_of(newer, REGION_CLASS))
    marks = older[roles_of(older) != Role.OBJECT]
    outside = subtracted(marks.geometries, np.array([region]))
    marks = replace(
        marks, geometries=np.where(marks.classes == REGION_CLASS, marks.geometries, outside)
    )
    objects = _merged_objects(objects_of(older), objects_of(newer), region, is_import=False)
    return Annotations.concatenate(
        [objects, marks[marks.has_area], newer[roles_of(newer) != Role.OBJECT]]
    )


def _merged_objects(
    below: Annotations, new: Annotations, region: shapely.Geometry, *, is_import: bool
) -> Annotations:
    """`new` is everything that was confirmed in `region`.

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
    is_changed = ~np.isin(review_verdicts(new), ["accepted", "existing"])
    is_replaced[first[is_twin & is_changed[second]]] = True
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
    return Annotations.concatenate([below[~near], old[old.has_area], new[is_left & new.has_area]])
