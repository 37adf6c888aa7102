"""What each class's training annotations look like."""

from dataclasses import dataclass

import numpy as np
import shapely

from histobridge.objects.measure import diameter_of
from histobridge.support.arrays import Array
from histobridge.training.parts import Part

_MOST_SAMPLES = 2000


@dataclass(frozen=True)
class ClassShape:
    """A sample of one class's objects, in µm."""

    area: Array
    delta_area: Array
    width: Array
    """Four times area over perimeter: a disc's diameter, or twice a ribbon's width."""
    has_holes: Array
    touches_own_class: Array
    is_nested: Array

    @property
    def diameter(self) -> float:
        return float(np.median(diameter_of(self.area)))

    @property
    def is_compact(self) -> bool:
        """Convex things of one kind of size, which can be counted."""
        small, large = np.percentile(diameter_of(self.area), [20, 90])
        roundness = np.median(self.width / diameter_of(self.area))
        solidity = np.median(self.area / (self.area + self.delta_area))
        return bool(
            len(self.area) >= 3 and solidity > 0.88 and roundness > 0.75 and large < 3.5 * small
        )

    @property
    def typical_size(self) -> float:
        if self.is_compact:
            return self.diameter
        return float(np.percentile(self.width, 25, weights=self.area, method="inverted_cdf"))


def measure_class(name: str, parts: list[Part]) -> ClassShape | None:
    total = sum(int((part.labels.objects.classes == name).sum()) for part in parts)
    columns = []
    for part in parts:
        objects, mpp = part.labels.objects, part.slide.mpp
        rows = np.flatnonzero(objects.classes == name)[:: total // _MOST_SAMPLES + 1]
        sample = objects.geometries[rows]
        area = shapely.area(sample)
        own, other = shapely.STRtree(objects.geometries).query(sample, "dwithin", distance=1.5)
        same = objects.classes[other] == name
        pieces, owner = shapely.get_parts(sample, return_index=True)
        filled = np.bincount(
            owner, shapely.area(shapely.polygons(shapely.get_exterior_ring(pieces))), len(rows)
        )
        hulls = shapely.convex_hull(objects.geometries[other[~same]])
        nested = own[~same][shapely.contains(hulls, shapely.centroid(sample[own[~same]]))]
        columns.append(
            (
                area * mpp**2,
                (shapely.area(shapely.convex_hull(sample)) - area) * mpp**2,
                4 * area / shapely.length(sample) * mpp,
                filled > 1.02 * area,
                np.isin(np.arange(len(rows)), own[same & (rows[own] != other)]),
                np.isin(np.arange(len(rows)), nested),
            )
        )
    return ClassShape(*map(np.concatenate, zip(*columns, strict=True))) if total else None
