"""Joining a review to a slide's earlier annotations, so that none is lost and none doubled."""

from dataclasses import replace

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.formats.marks import review_verdicts
from histobridge.geometry import Geometries, areas_only, same_as, shared_areas
from histobridge.masks.labels import Labels
from histobridge.support.arrays import Array

# Two outlines show the same thing if they share this much.
_SAME = 0.5


def merged_objects(earlier: Annotations, new: Annotations, region: shapely.Geometry) -> Annotations:
    """`new` is everything that was confirmed in `region`.

    There it replaces what earlier reviews gave. An imported annotation stays, unless the reviewer
    has drawn or changed the same object. A prediction that only repeats one is left out.
    """
    shapely.prepare(region)
    near = shapely.intersects(region, earlier.geometries)
    old = earlier[near]
    within = areas_only(shapely.intersection(old.geometries, region))
    beyond = areas_only(shapely.difference(old.geometries, region))
    first, second, shared = shared_areas(within, new.geometries)
    old_area, new_area = shapely.area(within)[first], shapely.area(new.geometries)[second]
    same_class = old.classes[first] == new.classes[second]
    is_twin = shared >= _SAME * (old_area + new_area - shared)
    repeats = is_twin | (same_class & (shared >= _SAME * np.minimum(old_area, new_area)))

    is_replaced = review_verdicts(old) != ""
    is_replaced[first[is_twin & (review_verdicts(new)[second] != "accepted")]] = True
    outlines, remains = new.geometries.copy(), np.where(is_replaced, beyond, old.geometries)
    for row, partner in _pairs(first, second, repeats & ~is_replaced[first]):
        outlines[partner] = outlines[partner].difference(old.geometries[row])
    is_left = shapely.area(outlines) >= _SAME * shapely.area(new.geometries)
    # The part of a replaced object beyond the region stays with the part that replaces it.
    for row, partner in _pairs(first, second, repeats & is_replaced[first] & same_class):
        if is_left[partner]:
            outlines[partner] = outlines[partner].union(remains[row])
            remains[row] = shapely.Polygon()
    old, new = replace(old, geometries=remains), replace(new, geometries=areas_only(outlines))
    return Annotations.concatenate([earlier[~near], old[old.has_area], new[is_left & new.has_area]])


def merged_labels(earlier: Labels, known: shapely.Geometry, review: Labels) -> Labels:
    """`known` is where the earlier annotations said what is background."""
    assert review.region is not None
    named = np.concatenate([review.unknown, review.objects.geometries])
    unknown: Geometries = earlier.unknown[~same_as(earlier.unknown, named)]
    return Labels(
        merged_objects(earlier.objects, review.objects, review.region),
        known.union(review.region),
        np.concatenate([unknown, review.unknown]),
        earlier.excluded,
        review.notes,
    )


def _pairs(first: Array, second: Array, chosen: Array) -> list[tuple[int, int]]:
    return list(zip(first[chosen].tolist(), second[chosen].tolist(), strict=True))
