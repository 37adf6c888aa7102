"""Traced polygons in plain arrays, which take a quarter of the memory of shapely's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely

from histobridge.formats.geometry import batches, in_batches
from histobridge.groups import expand_ranges
from histobridge.raster.grid import Geometries, Pixels


@dataclass(frozen=True)
class Outlines:
    corners: Pixels
    """Those of all rings, each of which ends where it began."""
    rings: Pixels
    """For each ring, where its corners start and stop."""
    regions: Pixels
    """For each polygon, where its rings start and stop, its value, and its first y and x."""

    @classmethod
    def none(cls) -> Outlines:
        return cls(np.empty((0, 2), np.int32), np.empty((0, 2), int), np.empty((0, 5), int))

    @classmethod
    def in_reading_order(cls, parts: list[Outlines]) -> Outlines:
        """By value, then from the top."""
        corners = np.cumsum([0, *(len(part.corners) for part in parts)])
        rings = np.cumsum([0, *(len(part.rings) for part in parts)])[:, None] * (1, 1, 0, 0, 0)
        regions = np.concatenate([p.regions + at for p, at in zip(parts, rings, strict=False)])
        return cls(
            np.concatenate([part.corners for part in parts]),
            np.concatenate([part.rings + at for part, at in zip(parts, corners, strict=False)]),
            regions[np.lexsort(regions.T[:1:-1])],
        )

    @property
    def values(self) -> Pixels:
        return self.regions[:, 2].copy()

    def polygons(self, rows: slice = slice(None)) -> Geometries:
        return in_batches(self._built, self.regions[rows])

    def _built(self, regions: Pixels) -> Geometries:
        if not len(regions):
            return np.empty(0, object)
        rings = self.rings[expand_ranges(regions[:, 0], regions[:, 1])[1]]
        corners = np.empty((np.diff(rings).sum(), 2))
        filled = 0
        for rows in batches(len(rings)):  # one polygon may have millions of corners
            piece = self.corners.take(expand_ranges(*rings[rows].T)[1], axis=0)
            corners[filled : (filled := filled + len(piece))] = piece
        offsets = [np.append(0, np.cumsum(each[:, 1] - each[:, 0])) for each in (rings, regions)]
        return shapely.from_ragged_array(shapely.GeometryType.POLYGON, corners, offsets)
