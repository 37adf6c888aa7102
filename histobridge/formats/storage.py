"""Objects as they go into a file: in the viewer's frame, at its precision, and still valid."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import GeometryType

from histobridge.annotations import Annotations
from histobridge.formats.frames import Offset, bounds_origin, shifted, to_imagescope
from histobridge.formats.marks import with_ids
from histobridge.geometry import (
    Geometries,
    Points,
    are_invalid,
    drawn,
    made_valid,
    of_one_kind,
    only,
)
from histobridge.slides.info import SlideInfo
from histobridge.support.arrays import batches, in_batches
from histobridge.support.text import sentences

DECIMALS = 2
# Tried in turn on an outline that float32 breaks. The last is exact in float32 and in decimals.
_GRIDS = (0.01, 0.05, 0.25)


@dataclass(frozen=True)
class Output:
    """What a format's writer is told, and where it reports what the format could not hold."""

    slide: SlideInfo | None
    origin: Offset | None
    """Where QuPath's (0, 0) lies if there is no slide, or None if that is unknown."""
    are_traced: bool = False
    """Traced outlines are valid and on whole pixels, and are spared the checks."""
    losses: list[str] = field(default_factory=list)


def for_imagescope(annotations: Annotations, slide: SlideInfo | None) -> Annotations:
    """The objects as they go into a file. Its notes say only what that step lost."""
    return _storable(to_imagescope(annotations, slide), slide, float32=False)


def for_qupath(
    annotations: Annotations,
    slide: SlideInfo | None,
    origin: Offset | None = None,
    *,
    are_traced: bool = False,
) -> Annotations:
    """The objects as they go into a file or project. Its notes say only what that step lost."""
    x, y = origin or bounds_origin(slide)
    moved = shifted(annotations, (-x, -y))
    if are_traced:
        return with_ids(replace(moved, mpp=(slide and slide.mpp) or moved.mpp, notes=()))
    return with_ids(_storable(moved, slide, float32=True))


def _storable(annotations: Annotations, slide: SlideInfo | None, *, float32: bool) -> Annotations:
    geometries, moved = _on_grid(annotations.geometries, float32)
    nuclei, moved_nuclei = _on_grid(annotations.nuclei, float32)
    moved += moved_nuclei
    vanished = shapely.is_missing(geometries)
    events = {
        "Moved the vertices of {} by under 0.2 px, to fit QuPath's precision.": moved,
        "Left out {} too thin to be stored.": vanished.sum(),
    }
    result = replace(
        annotations,
        geometries=geometries,
        nuclei=nuclei,
        mpp=(slide and slide.mpp) or annotations.mpp,
        notes=tuple(sentences(events)),
    )
    result = result[~vanished] if vanished.any() else result
    return replace(result, shapes=_true_shapes(result))


def _on_grid(geometries: Geometries, float32: bool) -> tuple[Geometries, int]:
    if shapely.is_missing(geometries).all():
        return geometries.copy(), 0
    return _valid_in_float32(_rounded(geometries)) if float32 else (_rounded(geometries), 0)


def _rounded(geometries: Geometries) -> Geometries:
    """Valid geometries on the 0.01 px grid to which QuPath snaps, or None where none is left."""
    geometries = geometries.copy()
    for row in np.flatnonzero(shapely.get_type_id(geometries) == GeometryType.GEOMETRYCOLLECTION):
        geometries[row] = of_one_kind(geometries[row])
    return in_batches(_rounded_batch, geometries)


def _rounded_batch(batch: Geometries) -> Geometries:
    off_grid = _having_any(batch, lambda points: points != points.round(DECIMALS))
    result = batch.copy()
    result[off_grid] = shapely.transform(batch[off_grid], lambda xy: xy.round(DECIMALS))
    broken = ~(shapely.is_valid(result) | shapely.is_missing(result))
    result[broken] = _snapped(made_valid(batch[broken]), 10**-DECIMALS)
    return _plain(result)


def _having_any(
    geometries: Geometries, test: Callable[[Points], NDArray[np.bool_]]
) -> NDArray[np.intp]:
    """The rows with a coordinate that passes the test."""
    coordinates = shapely.get_coordinates(geometries)
    passed = [test(coordinates[rows]) for rows in batches(len(coordinates) + 1, 1 << 16)]
    points = np.flatnonzero(np.concatenate(passed)) // 2
    ends = np.cumsum(shapely.get_num_coordinates(geometries))
    return np.flatnonzero(np.diff(np.searchsorted(points, ends), prepend=0))


def _valid_in_float32(geometries: Geometries) -> tuple[Geometries, int]:
    """Rounded geometries that QuPath can hold, and how many had to be moved for that.

    QuPath keeps coordinates as float32, in steps of 1/64 px at 200,000. Where that makes an
    outline cross itself, QuPath refuses the whole file.
    """
    geometries, moved = geometries.copy(), 0
    for rows in batches(len(geometries)):
        batch = geometries[rows]
        broken = _broken_by_float32(batch)
        originals = batch[broken]
        for grid in _GRIDS if len(broken) else ():
            batch[broken] = _plain(_snapped(originals, grid))
            moved += len(broken) if grid == _GRIDS[1] else 0
            still = _broken_by_float32(batch[broken])
            broken, originals = broken[still], originals[still]
    return geometries, moved


def _broken_by_float32(geometries: Geometries) -> NDArray[np.intp]:
    inexact = _having_any(geometries, lambda points: points != points.astype(np.float32))
    held = shapely.transform(geometries[inexact], lambda xy: xy.astype(np.float32).astype(float))
    return inexact[are_invalid(held)]


def _snapped(geometries: Geometries, grid: float) -> Geometries:
    # The second call keeps the geometry from carrying the grid into every later operation.
    return shapely.set_precision(shapely.set_precision(geometries, grid), 0)


def _plain(geometries: Geometries) -> Geometries:
    """QuPath before 0.6 refuses a MultiPolygon of one part."""
    wrapped = (shapely.get_type_id(geometries) >= GeometryType.MULTIPOINT) & (
        shapely.get_num_geometries(geometries) == 1
    )
    geometries[wrapped] = shapely.get_geometry(geometries[wrapped], 0)
    return only(geometries, ~shapely.is_empty(geometries))


def _true_shapes(annotations: Annotations) -> NDArray[np.object_]:
    """The `shapes` column, without the tools that an edited or cut outline no longer fits."""
    shapes = annotations.shapes.copy()
    for row in np.flatnonzero(shapes != ""):
        geometry, tool = annotations.geometries[row], shapes[row]
        if tool in ("ruler", "arrow"):
            fits = geometry.geom_type == "LineString" and len(geometry.coords) == 2
        elif geometry.geom_type != "Polygon" or geometry.interiors:
            fits = False
        else:
            ideal = drawn(tool, np.reshape(geometry.bounds, (2, 2)))
            slack = 0.002 * geometry.area + 0.005 * geometry.length if tool == "ellipse" else 0
            fits = shapely.area(shapely.symmetric_difference(geometry, ideal)) <= slack
        if not fits:
            shapes[row] = ""
    return shapes
