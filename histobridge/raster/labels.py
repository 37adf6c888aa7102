"""What annotations say about each part of a slide: a class, background, or nothing known."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from histobridge.annotations import UNCLASSIFIED, Annotations, class_key
from histobridge.errors import InputError, UsageError
from histobridge.raster.grid import Geometries, Grid, Pixels, Window, is_uniform, uniform
from histobridge.raster.masks import BACKGROUND, IGNORED
from histobridge.raster.rasterizing import PolygonRaster
from histobridge.slide_info import SlideInfo

REGION_CLASS = "Region*"
IGNORE_CLASS = "Ignore*"
# Marks where predictions have been checked. Only `review` gives it a meaning.
REVIEWED_CLASS = "Reviewed"
# The class of all objects when none has one.
ONLY_CLASS = "Object"


def has_class(annotations: Annotations, names: Iterable[str]) -> Pixels:
    """Which objects have one of these classes, in any spelling, or lie in a layer of that Id."""
    keys = {class_key(name) for name in names}
    wanted = {name for name in set(annotations.classes) if class_key(name) in keys}
    layers = keys - {class_key(name) for name in wanted}
    found = np.zeros(len(annotations), bool)
    for column, values in ((annotations.classes, wanted), (annotations.layers, layers)):
        for value in values & set(column):
            found |= column == value
    return found


def on_one_plane(annotations: Annotations, path: Path, plane: str | None = None) -> Annotations:
    """The objects of the plane 'Z,T', or all if they share one. Planes are never flattened."""
    planes = annotations.planes[:, 1:]
    if plane is not None:
        try:
            z, t = map(int, plane.split(","))
        except ValueError:
            raise UsageError(
                f"--plane takes a z slice and a time point, as 0,0: not '{plane}'."
            ) from None
        return annotations[(planes == (z, t)).all(axis=1)]
    if (planes != planes[:1]).any():
        cause = f"its objects lie on {len(np.unique(planes, axis=0))} z slices or time points"
        raise InputError(path, cause, "Choose one with --plane Z,T")
    return annotations


@dataclass(frozen=True)
class Labels:
    objects: Annotations
    """Areas of a real class."""
    region: shapely.Geometry | None
    """The region of interest. Nothing is known outside it."""
    unknown: Geometries
    """Ignored like an object of their size, so a smaller object inside one still counts."""
    excluded: Geometries
    """Ignored whatever lies there."""
    notes: tuple[str, ...] = ()
    """What did not become an object, as sentences."""

    @classmethod
    def of(
        cls,
        annotations: Annotations,
        *,
        roi: str | Annotations | None = None,
        ignore: Sequence[str] = (),
        unclassified_is_class: bool | None = None,
        layout: Sequence[str] = (REGION_CLASS, REVIEWED_CLASS),
    ) -> Labels:
        """Sort areas by role. `roi` is a class, or the regions; QuPath's Region* is the default.

        Unclassified areas are a class of their own only if no area has a real class.
        """
        areas = annotations[annotations.has_area]
        roi_class = roi if isinstance(roi, str) else REGION_CLASS
        in_roi_class = has_class(areas, [roi_class])
        regions = areas.geometries[in_roi_class]
        if isinstance(roi, Annotations):
            regions = roi.geometries[roi.has_area]
            in_roi_class |= has_class(areas, [REGION_CLASS]) | same_as(areas.geometries, regions)
        excluded = has_class(areas, ignore)
        # A tissue microarray's cores and QuPath's tiles are layout, not labels.
        other = in_roi_class | excluded | has_class(areas, layout)
        unclassified = areas.classes == UNCLASSIFIED
        other |= (areas.kinds == "tma_core") | ((areas.kinds == "tile") & unclassified)
        unknown = np.array([name.endswith("*") for name in areas.classes], bool) & ~other
        if unclassified_is_class is None:
            unclassified_is_class = bool((other | unknown | unclassified).all())
        if not unclassified_is_class:
            unknown |= unclassified & ~other
        objects = areas[~other & ~unknown]
        roles = {class_key(name) for name in (roi_class, *ignore, *layout)}
        roles |= {class_key(name) for name in set(areas.classes[other]) - set(objects.classes)}
        objects = replace(
            objects,
            classes=np.where(objects.classes == UNCLASSIFIED, ONLY_CLASS, objects.classes),
            colors={
                name: color
                for name, color in objects.colors.items()
                if class_key(name) not in roles and not name.endswith("*")
            },
        )
        region = shapely.union_all(regions) if len(regions) else None
        counts = {
            "Left out {} Reviewed region(s), which only `histobridge review` reads.": (
                other & ~in_roi_class & has_class(areas, [REVIEWED_CLASS])
            ).sum(),
            "Left out {} point(s), line(s), ruler(s) or arrow(s).": len(annotations) - len(areas),
            "Ignored {} unclassified area(s).": (unknown & unclassified).sum(),
            "Ignored {} area(s) of an ignored class.": (excluded | unknown & ~unclassified).sum(),
        }
        notes = tuple(text.format(count) for text, count in counts.items() if count)
        return cls(objects, region, areas.geometries[unknown], areas.geometries[excluded], notes)

    def check_placement(self, path: Path, slide: SlideInfo) -> list[str]:
        """Refuse objects that all miss the slide or the region, and note it if some do."""
        if not len(self.objects):
            fix = "Draw closed regions in a class that is not ignored or used as --roi"
            raise InputError(path, "it has no object with an area", fix)
        notes = []
        places = {slide.path.name: shapely.box(0, 0, slide.width, slide.height)}
        places |= {} if self.region is None else {"the region of interest": self.region}
        for name, place in places.items():
            shapely.prepare(place)
            outside = ~shapely.intersects(place, self.objects.geometries)
            if outside.all():
                fix = "Check that they were drawn on this slide, at its full resolution"
                raise InputError(path, f"every object lies outside {name}", fix)
            if outside.any():
                notes.append(f"{outside.sum()} of {len(outside)} objects lie outside {name}.")
        return notes

    def paint_order(self, rank: Sequence[str] = ()) -> tuple[Geometries, Pixels]:
        """Objects and unknown areas from bottom to top, with each one's row in `objects` or -1.

        The smaller wins. Ranked classes win over the rest, the first of them over all.
        """
        geometries = np.concatenate([self.objects.geometries, self.unknown])
        rows = np.concatenate([np.arange(len(self.objects)), np.full(len(self.unknown), -1)])
        priority = np.zeros(len(geometries))
        for index, name in enumerate(reversed(rank), 1):
            priority[: len(self.objects)][has_class(self.objects, [name])] = index
        # Class names break ties, so the order in the file never matters.
        names = np.concatenate([self.objects.classes, np.full(len(self.unknown), "*", object)])
        place = {name: index for index, name in enumerate(sorted(set(names)))}
        tie = np.array([place[name] for name in names])
        order = np.lexsort((tie, -shapely.area(geometries), priority))
        return geometries[order], rows[order]

    def raster(
        self,
        grid: Grid,
        values: Mapping[str, int],
        *,
        rank: Sequence[str] = (),
        unannotated: int = BACKGROUND,
    ) -> LabelRaster:
        geometries, rows = self.paint_order(rank)
        value_of_row = np.array([*(values[name] for name in self.objects.classes), IGNORED])
        painted = PolygonRaster(
            np.concatenate([geometries, self.excluded]),
            np.concatenate([value_of_row[rows], np.full(len(self.excluded), IGNORED)]),
            grid,
            fill=unannotated,
        )
        inside = None if self.region is None else PolygonRaster(np.array([self.region]), 1, grid)
        return LabelRaster(grid, painted, inside)


@dataclass(frozen=True)
class LabelRaster:
    grid: Grid
    painted: PolygonRaster
    inside: PolygonRaster | None

    def read(self, window: Window) -> Pixels:
        if self.inside is None:
            return self.painted.read(window)
        inside = self.inside.read(window)
        if is_uniform(inside):
            return self.painted.read(window) if inside[0, 0] else uniform(window, np.uint8(IGNORED))
        return np.where(inside, self.painted.read(window), np.uint8(IGNORED))


def class_values(names: Sequence[str]) -> dict[str, int]:
    """Mask values count from 1. Classes that are all numbers, as from a mask, keep them."""
    if len(names) >= IGNORED:
        raise UsageError(f"A mask holds 254 classes, not {len(names)}. Merge some with --class.")
    if all(name in _NUMBERS for name in names):
        return {name: int(name) for name in names}
    return {name: value for value, name in enumerate(names, 1)}


_NUMBERS = frozenset(map(str, range(1, IGNORED)))


def same_as(geometries: Geometries, regions: Geometries) -> Pixels:
    """Which of the geometries are also among the regions."""
    same = np.zeros(len(geometries), bool)
    region, found = shapely.STRtree(geometries).query(regions)
    same[found[shapely.equals_exact(geometries[found], regions[region], 0.01)]] = True
    return same
