"""What corrections teach outside the confirmed region, where only the changes are a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.formats.marks import review_verdicts
from histobridge.geometry import Geometries, subtracted, twins
from histobridge.results.corrections import Corrections
from histobridge.results.record import as_text
from histobridge.roles import Role, roles_of
from histobridge.study.layers import Lessons
from histobridge.support.arrays import Array

# One or two false objects are picked out by hand, even if they were all that there was.
_LEAST_SWEPT = 3
# A rim is this share of its object's width, within these limits in the model's pixels.
_RIM_SHARE, _RIM_LIMITS = 0.1, (2, 8)

Edit = tuple[str, str]
"""A class and an outline as well-known text. A deleted prediction has no class."""


@dataclass(frozen=True)
class Changes:
    """The changes in a file that count, one by one."""

    found: Corrections
    is_example: Array
    """For each of its objects."""
    is_deleted: Array
    """For each prediction that was handed over."""
    swept: Geometries
    """Predictions that were deleted or reclassified wholesale, which is no verdict."""

    @classmethod
    def of(cls, found: Corrections) -> "Changes":
        objects, is_swept = found.objects, _swept(found)
        is_example = np.isin(review_verdicts(objects), ["edited", "reclassified", "added"])
        is_example &= (roles_of(objects) == Role.OBJECT) & ~found.is_region
        is_example &= ~np.append(is_swept, False)[found.origin]
        is_deleted = (found.fates == "deleted") & ~is_swept
        return cls(found, is_example, is_deleted, found.handed.geometries[is_swept])

    def without(self, withdrawn: Sequence[Edit] | None) -> tuple["Changes", list[Edit]]:
        """Those that are not withdrawn, and the withdrawn ones that are still there.

        None withdraws all. A change that was undone and made again counts again.
        """
        examples, deleted = self.found.objects[self.is_example], self.found.handed[self.is_deleted]
        outlines = np.concatenate([examples.geometries, deleted.geometries])
        classes = np.concatenate([examples.classes, np.full(len(deleted), "", object)])
        is_void = np.full(len(outlines), withdrawn is None)
        if withdrawn:
            names, texts = np.array(withdrawn, object).T
            own, old = twins(outlines, shapely.make_valid(shapely.from_wkt(texts)))
            is_void[own[classes[own] == names[old]]] = True
        is_example, is_deleted = self.is_example.copy(), self.is_deleted.copy()
        is_example[self.is_example] = ~is_void[: len(examples)]
        is_deleted[self.is_deleted] = ~is_void[len(examples) :]
        void = sorted(zip(classes[is_void], map(as_text, outlines[is_void]), strict=True))
        return replace(self, is_example=is_example, is_deleted=is_deleted), void

    def lessons(self, region: shapely.Geometry, pixel: float) -> Lessons:
        """What they add beyond `region`. `pixel` is the model's, in slide pixels."""
        found, outlines = self.found, self.found.objects.geometries
        predictions = found.handed.geometries
        shapely.prepare(region)
        is_example = self.is_example.copy()
        is_example[is_example] = ~shapely.covers(region, outlines[is_example])
        is_open = ~shapely.covers(region, predictions)
        # What was cut from a prediction is as wrong as a deleted one.
        is_trimmed = np.isin(np.arange(len(predictions)), found.origin[is_example])
        is_judged = self.is_deleted | (found.fates == "redrawn")
        is_judged[found.origin[self.is_example & (found.origin >= 0)]] = True
        unconfirmed = predictions[is_open & ~is_judged]
        others = outlines[~self.is_example & ~found.is_region]
        unsure = np.concatenate([unconfirmed, others, found.ignored, found.unknown])

        examples = outlines[is_example]
        width = 4 * shapely.area(examples) / shapely.length(examples)
        reach = np.clip(_RIM_SHARE * width, *np.multiply(_RIM_LIMITS, pixel))
        rims = shapely.buffer(examples, reach, quad_segs=4)
        around = subtracted(np.concatenate([rims, predictions[is_trimmed]]), unsure)
        deleted = subtracted(predictions[self.is_deleted & is_open], unsure)
        unclassified = outlines[roles_of(found.objects) != Role.OBJECT]
        return Lessons(
            is_example,
            np.concatenate([examples, around]),
            deleted[shapely.area(deleted) > 0],
            np.concatenate([unconfirmed, found.ignored, unclassified]),
        )


def _swept(found: Corrections) -> Array:
    """Predictions that one stroke removed or renamed: all of a layer, a class or the slide.

    Those in Reviewed regions are a verdict anyway, and do not show that the rest was looked at.
    """
    handed, fates = found.handed, found.fates
    reviewed = shapely.union_all(found.regions)
    shapely.prepare(reviewed)
    is_outside = ~shapely.intersects(reviewed, handed.geometries)
    is_swept = (fates == "deleted") & np.isin(handed.classes, found.dropped_layers)
    for group in _groups(handed, found.is_own):
        outside = fates[group & is_outside]
        for fate in () if (outside == "accepted").any() else ("deleted", "reclassified"):
            count = (outside == fate).sum()
            if count >= _LEAST_SWEPT and 2 * count > len(outside):
                is_swept |= group & (fates == fate)
    return is_swept


def _groups(handed: Annotations, is_own: Array) -> list[Array]:
    """What a viewer selects at once. In QuPath, each run's predictions stand for a layer."""
    classes = [handed.classes == name for name in set(handed.classes)]
    layers = [handed.layers == layer for layer in set(handed.layers) - {""}]
    runs = [is_own, ~is_own, *(each & run for each in classes for run in (is_own, ~is_own))]
    return [np.ones(len(handed), bool), *classes, *layers, *runs]
