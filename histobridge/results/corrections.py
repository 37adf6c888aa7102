"""What a person did: a saved file, compared with what it held when it was handed over."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from histobridge.annotations import UNCLASSIFIED, Annotations
from histobridge.classes import Spellings, unnamed_layer_class
from histobridge.errors import InputError
from histobridge.formats.marks import PREDICTED_ID_PREFIX, REVIEW_KEY
from histobridge.geometry import (
    Geometries,
    match,
    overlap_ratios,
    polygon_parts,
    touching_groups,
    twins,
    unchanged,
)
from histobridge.objects.measure import CONFIDENCE, SECTION
from histobridge.roles import IGNORE_CLASS, REVIEWED_CLASS, Role, roles_of
from histobridge.support.arrays import Array

VERDICTS = ("accepted", "edited", "reclassified", "deleted", "added")
# The verdict on an object that a person had drawn before the handover, and has left as it was.
EXISTING = "existing"

# Without ids, objects are the same from this intersection over union: of one class, and of two.
_SAME_CLASS_IOU, _OTHER_CLASS_IOU = 0.2, 0.5
_NEARLY_EQUAL_IOU = 0.9
# A loose part below this share of the smallest prediction is a slip of the brush, and no object.
_SPECK = 0.1


@dataclass(frozen=True)
class Corrections:
    objects: Annotations
    """As corrected, each with its verdict in its metadata."""
    counts: dict[str, int]
    regions: Geometries
    """Drawn since the handover, to say that all is right there."""
    ignored: Geometries
    """Drawn since the handover."""
    unknown: Geometries
    """Outlines that this review says nothing about, and whose tissue is no background."""
    handed: Annotations
    """The predictions that the file held at the handover."""
    fates: Array
    """The verdict on each of those, or 'redrawn' if a person's outline stands in for it."""
    is_own: Array
    """Which of those are of this run, as far as ids tell."""
    origin: Array
    """For each object, the row of `handed` that it was, or -1."""
    is_region: Array
    """Which objects are in a class that the model lacks, and drawn around its predictions."""
    dropped_layers: list[str]
    """The classes whose layers are gone from ImageScope's file."""

    @property
    def shows_work(self) -> bool:
        changed = sum(self.counts.values()) - self.counts["accepted"]
        return bool(changed or len(self.regions) or len(self.ignored))

    @property
    def outlines(self) -> Annotations:
        """What an accept vouches for."""
        ignored = Annotations.of(self.ignored, classes=IGNORE_CLASS)
        return Annotations.concatenate([replace(self.objects, measurements={}), ignored])

    def equals(self, other: "Corrections") -> bool:
        regions = Annotations.of(self.regions), Annotations.of(other.regions)
        return not (len(differences(self.outlines, other.outlines)) or len(differences(*regions)))


def differences(first: Annotations, second: Annotations) -> Geometries:
    """The outlines of either that the other lacks, or has in another class."""
    a, b = twins(first.geometries, second.geometries)
    same = first.classes[a] == second.classes[b]
    return np.append(np.delete(first.geometries, a[same]), np.delete(second.geometries, b[same]))


def compare(
    saved: Annotations,
    handed: Annotations,
    predictions: Annotations,
    *,
    later: Array,
    within: shapely.Geometry | None,
    source: str,
    has_layers: bool = False,
) -> Corrections:
    """`later` marks the predictions of other runs. `within` is the region that was segmented."""
    classes = list(predictions.colors)
    unknown = [saved.geometries[later & saved.has_area]]
    saved, handed = _comparable(saved[~later], classes), _comparable(handed, classes)
    dropped = [name for name in classes if has_layers and name not in saved.class_names]
    roles, old_roles = roles_of(saved, classes), roles_of(handed, classes)
    if mistaken := ((roles == Role.REVIEWED) & saved.predicted).sum():
        cause = f"{mistaken} predicted object(s) have the class {REVIEWED_CLASS}"
        raise InputError(source, cause, "Give them their own class, and draw a region around them")
    marks = {}
    for role in (Role.REVIEWED, Role.IGNORED):
        found = saved.geometries[roles == role]
        old = twins(found, handed.geometries[old_roles == role])[0]
        marks[role] = np.delete(found, old)
    unknown.append(found[old])

    speck = _SPECK * shapely.area(predictions.geometries).min(initial=np.inf)
    objects = _in_parts(saved[roles <= Role.UNCLASSIFIED], speck)
    handed = _in_parts(handed[old_roles <= Role.UNCLASSIFIED], speck)
    # Cells or tiles that QuPath has detected are no correction, whatever class they were given.
    handed = handed[(handed.kinds == "annotation") | handed.predicted]
    is_kept = (objects.kinds == "annotation") | objects.predicted
    detected = np.flatnonzero(~is_kept)
    is_kept[detected[twins(objects.geometries[detected], handed.geometries)[0]]] = True
    objects = objects[is_kept]

    origin, is_copy = _origins(handed, objects)
    verdicts = _verdicts(handed, objects, origin)
    # What was there before in a class that the model lacks, such as a region, is not under review.
    is_other = ~handed.predicted & ~np.isin(handed.classes, classes)
    is_aside = np.append(is_other, False)[origin] & (verdicts != "reclassified")
    is_aside |= (origin < 0) & np.char.startswith(objects.ids.astype(str), PREDICTED_ID_PREFIX)
    is_aside &= ~is_copy
    is_region = is_aside | ~np.isin(objects.classes, classes)
    is_region[is_region] = _are_regions(objects.geometries[is_region], predictions.geometries)
    unknown.append(objects.geometries[is_aside & ~is_region])
    is_outside = np.isin(verdicts, ["accepted", EXISTING]) & (within is not None)
    is_outside[is_outside] = shapely.disjoint(within, objects.geometries[is_outside])
    unknown.append(objects.geometries[is_outside & ~is_aside])
    kept = ~(is_aside | is_copy | is_outside)
    deleted = (~is_other).sum() - (~is_other[origin[origin >= 0]]).sum()

    fates = np.full(len(handed), "deleted", object)
    fates[origin[origin >= 0]] = verdicts[origin >= 0]
    is_predicted = np.append(handed.predicted, False)[origin]
    objects, verdicts = replace(objects, predicted=is_predicted)[kept], verdicts[kept]
    redrawn = _redrawn(objects, verdicts)
    fates[origin[kept][redrawn[1]]] = "redrawn"
    origin = np.where(is_predicted, np.append(handed.predicted.cumsum(), 0)[origin] - 1, -1)
    counts = Counter(verdicts) + Counter(deleted=int(deleted))
    counts["accepted"] -= int((verdicts[redrawn[0]] == "edited").sum())
    objects = replace(
        objects,
        measurements=_inherited(objects, verdicts == "accepted", predictions),
        metadata=np.array([{REVIEW_KEY: verdict} for verdict in verdicts], object),
        colors=objects.colors | predictions.colors,
    )
    rows = np.delete(np.arange(len(objects)), redrawn[1])
    own = set(predictions.ids)
    return Corrections(
        objects[rows],
        {verdict: counts[verdict] for verdict in VERDICTS},
        marks[Role.REVIEWED],
        marks[Role.IGNORED],
        np.concatenate(unknown),
        handed=handed[handed.predicted],
        fates=fates[handed.predicted],
        is_own=np.array([name in own for name in handed.ids[handed.predicted]], bool),
        origin=origin[kept][rows],
        is_region=is_region[kept][rows],
        dropped_layers=dropped,
    )


def _comparable(annotations: Annotations, classes: Sequence[str]) -> Annotations:
    """The areas, in the model's spelling. A layer that nobody has named gives no class."""
    areas = Spellings(classes).applied(annotations[annotations.has_area])
    nameless = areas.classes == np.array(list(map(unnamed_layer_class, areas.layers)), object)
    nameless &= ~np.isin(areas.classes, classes)
    return replace(areas, classes=np.where(nameless, np.array(UNCLASSIFIED, object), areas.classes))


def _in_parts(objects: Annotations, speck: float) -> Annotations:
    """Separate parts are separate objects, as after QuPath's Merge."""
    rows, pieces = [], []
    for row in np.flatnonzero(shapely.get_num_geometries(objects.geometries) > 1):
        parts = polygon_parts(objects.geometries[row : row + 1])[0]
        groups = sorted(touching_groups(parts), key=lambda group: -shapely.area(parts[group]).sum())
        large = max(sum(shapely.area(parts[group]).sum() >= speck for group in groups), 1)
        if large > 1:
            groups = [np.concatenate([groups[0], *groups[large:]]), *groups[1:large]]
            pieces += [shapely.union_all(parts[group]) for group in groups]
            rows += [row] * large
    if not rows:
        return objects
    apart = replace(objects[rows], geometries=np.array(pieces), ids=np.full(len(rows), "", object))
    return Annotations.concatenate([objects[np.delete(np.arange(len(objects)), rows)], apart])


def _origins(handed: Annotations, saved: Annotations) -> tuple[Array, Array]:
    """For each saved object, the row that it was or -1, and whether it only repeats another."""
    by_id = {name: row for row, name in enumerate(handed.ids) if name}
    origin = np.array([by_id.pop(name, -1) for name in saved.ids], int)

    def pair(new: Array, old: Array, score: Array, allowed: Array) -> None:
        pairs = match(new, old, score, allowed & (origin[new] < 0) & ~np.isin(old, origin))
        origin[new[pairs]] = old[pairs]

    # Untouched objects are paired first, so that an edited neighbour never takes their partner.
    loose, is_copy = np.flatnonzero(origin < 0), np.zeros(len(saved), bool)
    new, old = twins(saved.geometries[loose], handed.geometries)
    new, same = loose[new], saved.classes[loose[new]] == handed.classes[old]
    is_alike = saved.predicted[new] == handed.predicted[old]
    pair(new, old, 2.0 * same + is_alike, np.ones(len(new), bool))
    is_copy[new[same & (origin[new] < 0)]] = True

    loose = np.flatnonzero((origin < 0) & ~is_copy)
    free = np.setdiff1d(np.arange(len(handed)), origin)
    new, old, iou = overlap_ratios(saved.geometries[loose], handed.geometries[free])
    new, old = loose[new], free[old]
    same = saved.classes[new] == handed.classes[old]
    for least in (_NEARLY_EQUAL_IOU, np.where(same, _SAME_CLASS_IOU, _OTHER_CLASS_IOU)):
        pair(new, old, iou + same, iou >= least)
    return origin, is_copy


def _verdicts(handed: Annotations, saved: Annotations, origin: Array) -> Array:
    verdicts, found = np.full(len(saved), "added", object), origin >= 0
    own = origin[found]
    verdicts[found] = np.select(
        [
            handed.classes[own] != saved.classes[found],
            ~unchanged(handed.geometries[own], saved.geometries[found]),
            handed.predicted[own],
        ],
        ["reclassified", "edited", "accepted"],
        EXISTING,
    )
    return verdicts


def _redrawn(objects: Annotations, verdicts: Array) -> tuple[Array, Array]:
    """Pairs of a person's outline and the untouched prediction under it, which count once.

    A new such outline is an edit.
    """
    drawn = np.flatnonzero(np.isin(verdicts, ["added", "edited", EXISTING]) & ~objects.predicted)
    left = np.flatnonzero(verdicts == "accepted")
    new, old, iou = overlap_ratios(objects.geometries[drawn], objects.geometries[left])
    same = objects.classes[drawn[new]] == objects.classes[left[old]]
    pairs = match(new, old, iou, same & (iou >= _OTHER_CLASS_IOU))
    new, old = drawn[new[pairs]], left[old[pairs]]
    verdicts[new[verdicts[new] == "added"]] = "edited"
    return new, old


def _are_regions(outlines: Geometries, predictions: Geometries) -> Array:
    """An outline around a much smaller prediction is a region, and says nothing about objects."""
    rows, inside = shapely.STRtree(predictions).query(outlines, "covers")
    is_region = shapely.area(outlines[rows]) > 4 * shapely.area(predictions[inside])
    return np.isin(np.arange(len(outlines)), rows[is_region])


def _inherited(objects: Annotations, accepted: Array, predictions: Annotations) -> dict[str, Array]:
    """The measurements that only the model can give, for the outlines that are its own."""
    origin, rows = np.full(len(objects), -1), np.flatnonzero(accepted)
    own, predicted = twins(objects.geometries[rows], predictions.geometries)
    origin[rows[own]] = predicted
    return {
        name: np.append(column, np.nan)[origin]
        for name, column in predictions.measurements.items()
        if name in (CONFIDENCE, SECTION)
    }
