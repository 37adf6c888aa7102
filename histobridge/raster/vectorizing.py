"""A mask file as annotations."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.raster.grid import Geometries, Grid, Pixels, Window
from histobridge.raster.labels import IGNORE_CLASS, ONLY_CLASS
from histobridge.raster.masks import IGNORED, MaskFile
from histobridge.raster.tracing import trace


def trace_mask(mask: MaskFile, *, instances: bool = False, zero: bool = False) -> Annotations:
    """Exact outlines in the mask's own pixels. `layers` holds each object's value.

    A value without a name is its own class. With `instances`, each value is one object.
    With `zero`, value 0 is traced too.
    """
    polygons, values = trace(_PlusOne(mask.grid, mask) if zero else mask)
    return named_objects(mask, polygons, values - zero, instances=instances)


def named_objects(
    mask: MaskFile, polygons: Geometries, values: Pixels, *, instances: bool = False
) -> Annotations:
    names = {} if mask.legend is None else {**mask.legend.classes, IGNORED: IGNORE_CLASS}
    if instances:
        polygons, values = _one_per_value(polygons, values)
        values, names = np.minimum(values, 1), {1: ONLY_CLASS}
    distinct, rows = np.unique(values, return_inverse=True)
    texts = np.array([str(value) for value in distinct.tolist()], object)
    return Annotations.of(
        polygons,
        classes=np.array([names.get(int(text), text) for text in texts], object)[rows],
        layers=texts[rows],
        predicted=bool(mask.legend and mask.legend.predicted),
        colors=mask.legend.colors if mask.legend else None,
        mpp=mask.grid.mpp and mask.grid.mpp / mask.grid.downsample,
    )


def on_slide(annotations: Annotations, mask: MaskFile) -> Annotations:
    """From the mask's pixels to the slide's."""
    geometries = mask.grid.to_slide(annotations.geometries)
    if mask.legend and (size := mask.legend.slide_size) and mask.grid.downsample != 1:
        geometries = shapely.transform(geometries, lambda points: np.minimum(points, size))
    return replace(annotations, geometries=geometries)


def meaning_of_255(classes: Collection[str]) -> dict[str, str]:
    """In a mask from elsewhere, 255 is the foreground if it stands alone, and ignored if not."""
    value = str(IGNORED)
    if value not in classes:
        return {}
    return {value: IGNORE_CLASS if set(classes) - {value, "0"} else ONLY_CLASS}


@dataclass(frozen=True)
class _PlusOne:
    grid: Grid
    mask: MaskFile

    def read(self, window: Window) -> Pixels:
        return self.mask.read(window).astype(np.int32) + 1


def _one_per_value(polygons: Geometries, values: Pixels) -> tuple[Geometries, Pixels]:
    distinct, first, owner, counts = np.unique(
        values, return_index=True, return_inverse=True, return_counts=True
    )
    if len(distinct) == len(values):
        return polygons, values
    return np.where(
        counts > 1, shapely.multipolygons(polygons, indices=owner), polygons[first]
    ), distinct
