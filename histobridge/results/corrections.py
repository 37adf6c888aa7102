"""What a person did to each prediction."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from histobridge.annotations import UNCLASSIFIED, Annotations
from histobridge.classes import class_key, has_class, rename_classes, unnamed_layer_class
from histobridge.errors import InputError
from histobridge.formats.marks import REVIEW_KEY
from histobridge.geometry import Geometries, match, overlap_ratios
from histobridge.masks.labels import on_one_plane
from histobridge.objects.measure import CONFIDENCE, SECTION
from histobridge.roles import REGION_CLASS, REVIEWED_CLASS
from histobridge.support.arrays import Array

VERDICTS = ("accepted", "edited", "reclassified", "deleted", "added")

# Without ids, objects are the same from this intersection over union: of one class, and of two.
_SAME_CLASS_IOU, _OTHER_CLASS_IOU = 0.2, 0.5
_NEARLY_EQUAL_IOU = 0.9
# Viewers round coordinates, at worst to whole pixels. A difference thinner than this is no edit.
_ROUNDING = 0.8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison:
    objects: Annotations
    """As corrected, each with its verdict in its metadata."""
    counts: dict[str, int]
    region: shapely.Geometry | None
    """Where the person has said that all is right."""
    ignored: Geometries
    concerns_predictions: bool
    """False for a file of annotations that the predictions were never in."""

    @property
    def shows_work(self) -> bool:
        changed = sum(self.counts.values()) - self.counts["accepted"]
        return bool(changed or self.region or len(self.ignored))


def compare_review(predicted: Annotations, saved: Annotations, source: Path) -> Comparison:
    saved = on_one_plane(saved[saved.has_area], source)
    spellings = {class_key(name): name for name in predicted.class_names}
    names = {name: spellings.get(class_key(name), name) for name in saved.class_names}
    saved = rename_classes(saved, names)
    # A new layer that nobody has named says no more about its objects than no class does.
    nameless = saved.classes == np.array(list(map(unnamed_layer_class, saved.layers)), object)
    nameless &= ~has_class(saved, spellings.values())
    saved = replace(
        saved, classes=np.where(nameless, np.array(UNCLASSIFIED, object), saved.classes)
    )
    if count := (saved.classes == UNCLASSIFIED).sum():
        log.warning("%s: %d object(s) have no class, and training will ignore them.", source, count)
    is_region = has_class(saved, [REVIEWED_CLASS])
    if mistaken := (is_region & saved.predicted).sum():
        cause = f"{mistaken} predicted object(s) have the class {REVIEWED_CLASS}"
        raise InputError(source, cause, "Give them their own class, and draw a region around them")
    regions = saved.geometries[is_region]
    if nested := shapely.STRtree(regions).query(regions, "contains_properly").shape[1]:
        log.warning("%s: %d Reviewed region(s) lie in another. Are they objects?", source, nested)
    is_layout = is_region | has_class(saved, [REGION_CLASS])
    is_ignored = np.array([name.endswith("*") for name in saved.classes], bool) & ~is_layout
    # Cells or tiles that QuPath itself has detected since are no correction.
    is_ours = (saved.kinds == "annotation") | saved.predicted | has_class(saved, spellings.values())
    objects = saved[is_ours & ~is_layout & ~is_ignored]

    origin = _origins(predicted, objects)
    verdicts = np.full(len(objects), "added", object)
    found, own = origin >= 0, origin[origin >= 0]
    is_same = _unchanged(predicted.geometries[own], objects.geometries[found])
    verdicts[found] = np.where(is_same, "accepted", "edited")
    verdicts[np.flatnonzero(found)[predicted.classes[own] != objects.classes[found]]] = (
        "reclassified"
    )
    kept = _without_redrawn(objects, verdicts)

    counts = Counter(verdicts[kept]) + Counter(deleted=len(predicted) - len(own))
    measurements = {
        name: np.where(verdicts == "accepted", np.append(column, np.nan)[origin], np.nan)
        for name, column in predicted.measurements.items()
        if name in (CONFIDENCE, SECTION)
    }
    corrected = replace(
        objects,
        measurements=measurements,
        metadata=np.array([{REVIEW_KEY: verdict} for verdict in verdicts], object),
        predicted=objects.predicted | (verdicts == "accepted"),
        colors=objects.colors | predicted.colors,
    )
    return Comparison(
        corrected[kept],
        {verdict: counts[verdict] for verdict in VERDICTS},
        shapely.union_all(regions) if is_region.any() else None,
        saved.geometries[is_ignored],
        bool(counts["accepted"] or saved.predicted.any() or is_region.any() or not len(predicted)),
    )


def _origins(predicted: Annotations, saved: Annotations) -> Array:
    """For each saved object, the row of the prediction that it was, or -1."""
    by_id = {name: row for row, name in enumerate(predicted.ids) if name}
    origin = np.array([by_id.pop(name, -1) for name in saved.ids], int)
    loose, free = np.flatnonzero(origin < 0), np.setdiff1d(np.arange(len(predicted)), origin)
    new, old, iou = overlap_ratios(saved.geometries[loose], predicted.geometries[free])
    new, old = loose[new], free[old]
    same = saved.classes[new] == predicted.classes[old]
    # Untouched objects are paired first, so that an edited neighbour never takes their partner.
    for least in (_NEARLY_EQUAL_IOU, np.where(same, _SAME_CLASS_IOU, _OTHER_CLASS_IOU)):
        allowed = (iou >= least) & (origin[new] < 0) & ~np.isin(old, origin)
        pairs = match(new, old, iou + same, allowed)
        origin[new[pairs]] = old[pairs]
    return origin


def _unchanged(before: Geometries, after: Geometries) -> Array:
    same = shapely.equals_exact(before, after, 0.1, normalize=True)
    difference = shapely.symmetric_difference(before[~same], after[~same])
    same[~same] = shapely.is_empty(shapely.buffer(difference, -_ROUNDING / 2))
    return same


def _without_redrawn(objects: Annotations, verdicts: Array) -> Array:
    """Where a person's outline lies on an untouched prediction, it counts once, as an edit."""
    drawn, left = np.flatnonzero(verdicts == "added"), np.flatnonzero(verdicts == "accepted")
    new, old, iou = overlap_ratios(objects.geometries[drawn], objects.geometries[left])
    same = objects.classes[drawn[new]] == objects.classes[left[old]]
    pairs = match(new, old, iou, same & (iou >= _OTHER_CLASS_IOU))
    verdicts[drawn[new[pairs]]] = "edited"
    return np.delete(np.arange(len(objects)), left[old[pairs]])
