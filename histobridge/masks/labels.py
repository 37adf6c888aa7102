"""What annotations say about each part of a slide: a class, background, or nothing known."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from histobridge.annotations import UNCLASSIFIED, Annotations
from histobridge.classes import UNCLASSIFIED_LABEL, Spellings, has_class
from histobridge.errors import InputError, UsageError
from histobridge.formats import read_annotations
from histobridge.formats.table import SUFFIXES
from histobridge.formats.tools import are_dots
from histobridge.geometry import Geometries, clipped, polygon_parts, twins
from histobridge.masks.files import BACKGROUND, IGNORED
from histobridge.masks.outlines import in_parts, repeats, with_holes
from histobridge.raster.grid import Grid, Window, is_uniform, uniform
from histobridge.raster.rasterize import PolygonRaster
from histobridge.roles import (
    ONLY_CLASS,
    PREDICTED_CLASS,
    REGION_CLASS,
    Role,
    ignoring,
    role_of,
    roles_of,
)
from histobridge.slides.info import SlideInfo
from histobridge.slides.pairing import pair_files
from histobridge.support.arrays import Array
from histobridge.support.files import StrPath
from histobridge.support.text import counted, sentences

_REVIEWED_NOTE = "Reviewed region(s), which `histobridge review` reads."
_NUMBERS = frozenset(map(str, range(1, IGNORED)))


def on_one_plane(annotations: Annotations, path: Path, plane: str | None = None) -> Annotations:
    """The objects of the plane 'Z,T', or all if they share one. Planes are never flattened."""
    planes = annotations.planes[:, 1:]
    if plane is not None:
        try:
            z, t = map(int, plane.split(","))
        except ValueError:
            raise UsageError(
                f"`plane` takes a z slice and a time point, as 0,0: not '{plane}'."
            ) from None
        return annotations[(planes == (z, t)).all(axis=1)]
    if (planes != planes[:1]).any():
        cause = f"its objects lie on {len(np.unique(planes, axis=0))} z slices or time points"
        raise InputError(path, cause, 'Choose one with `plane="Z,T"`')
    return annotations


def are_background(
    annotations: Annotations, background: Sequence[str], roles: Array | None = None
) -> Array:
    roles = roles_of(annotations) if roles is None else roles
    found = has_class(annotations, background) | (roles == Role.BACKGROUND)
    if Spellings(background).get(UNCLASSIFIED_LABEL):
        found |= annotations.classes == UNCLASSIFIED
    return found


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
    reviewed: tuple[shapely.Geometry, ...] = ()
    """Where a person has checked the predictions. Only `as_reference` uses them."""
    unconfirmed: tuple[shapely.Geometry, ...] = ()
    """The areas that `as_reference` added to `unknown`, for lying under a prediction."""
    background: tuple[shapely.Geometry, ...] = ()
    """Drawn as background, which it is even where unannotated tissue is ignored."""
    recounts: tuple[str, ...] = ()
    """Those of the notes that say why there are more or fewer objects than outlines."""
    ignored_dots: tuple[shapely.Geometry, ...] = ()
    """For `evaluate`, whose objects may be dots: what holds one of these is no error."""

    @classmethod
    def of(
        cls,
        annotations: Annotations,
        *,
        roi: str | Annotations | None = None,
        ignore: Sequence[str] = (),
        background: Sequence[str] = (),
        rank: Sequence[str] = (),
        unclassified_is_class: bool | None = None,
    ) -> Labels:
        """The areas by role, as `drawn` sorts them, with their objects as `counted` gives them."""
        return cls.drawn(
            annotations,
            roi=roi,
            ignore=ignore,
            background=background,
            unclassified_is_class=unclassified_is_class,
        ).counted(rank)

    @classmethod
    def drawn(
        cls,
        annotations: Annotations,
        *,
        roi: str | Annotations | None = None,
        ignore: Sequence[str] = (),
        background: Sequence[str] = (),
        unclassified_is_class: bool | None = None,
    ) -> Labels:
        """Sort areas by role. `roi` is a class, or the regions; QuPath's Region* is the default.

        Unclassified areas are a class of their own only if no area has a real class.
        """
        if both := [name for name in background if Spellings(ignore).get(name)]:
            raise UsageError(f"`background` and `ignore` both name '{both[0]}'. Choose one.")
        areas = _selected(annotations, annotations.has_area)
        roles = roles_of(areas)
        in_roi_class = has_class(areas, [roi]) if isinstance(roi, str) else roles == Role.REGION
        regions = areas.geometries[in_roi_class]
        if isinstance(roi, Annotations):
            regions = roi.geometries[roi.has_area]
            in_roi_class[twins(areas.geometries, regions)[0]] = True
        excluded = has_class(areas, ignore)
        other = in_roi_class | excluded | np.isin(roles, [Role.REGION, Role.REVIEWED, Role.LAYOUT])
        unclassified = areas.classes == UNCLASSIFIED
        is_hole = are_background(areas, background, roles) & ~other
        other |= is_hole
        unknown = (roles == Role.IGNORED) & ~other
        if unclassified_is_class is None:
            unclassified_is_class = bool((other | unknown | unclassified).all())
        if not unclassified_is_class:
            unknown |= unclassified & ~other
        objects = _selected(areas, ~other & ~unknown)
        gone = Spellings(
            [*ignore, *background, *(set(areas.classes[other]) - set(objects.classes))]
        )
        gone.add(roi if isinstance(roi, str) else REGION_CLASS)
        objects = replace(
            objects,
            classes=np.where(objects.classes == UNCLASSIFIED, ONLY_CLASS, objects.classes),
            colors={
                name: color
                for name, color in objects.colors.items()
                if role_of(name) == Role.OBJECT and not gone.get(name)
            },
        )
        region = shapely.union_all(regions) if len(regions) else None
        flat = "Left out {} point(s), line(s), ruler(s) or arrow(s)."
        if len(areas) < len(annotations) and are_dots(annotations).any():
            flat += " With `points`, dots are objects."
        counts = {
            "Left out {} " + _REVIEWED_NOTE: (~in_roi_class & (roles == Role.REVIEWED)).sum(),
            flat: len(annotations) - len(areas),
            "Ignored {} unclassified area(s).": (unknown & unclassified).sum(),
            "Ignored {} area(s) of an ignored class.": (
                excluded | unknown & ~unclassified & (areas.classes != PREDICTED_CLASS)
            ).sum(),
        }
        notes = tuple(text.format(count) for text, count in counts.items() if count)
        shapes, reviewed = areas.geometries, tuple(areas.geometries[roles == Role.REVIEWED])
        holes = tuple(shapes[is_hole])
        return cls(objects, region, shapes[unknown], shapes[excluded], notes, reviewed, (), holes)

    def counted(self, rank: Sequence[str] = ()) -> Labels:
        """Each separate part is an object, a repeated outline is one, and background cuts holes.

        An outline in several classes is ignored, unless `rank` lists one of them.
        """
        objects = in_parts(self.objects)
        gained = len(objects) - len(self.objects)
        is_repeat, conflicts = repeats(objects, rank)
        counts = {
            "Counted separate parts of outlines singly, which gives {} more.": gained,
            "Left out {} whose outline only repeats another.": is_repeat.sum(),
        }
        recounts = sentences(counts) + conflict_notes(objects, conflicts)
        is_repeat[list(conflicts)] = True
        unknown = np.concatenate([self.unknown, objects.geometries[list(conflicts)]])
        objects = _selected(objects, ~is_repeat)
        holes = polygon_parts(np.array(self.background, object))[0]
        if len(holes):
            objects = replace(objects, geometries=with_holes(objects.geometries, holes))
            objects = in_parts(_selected(objects, objects.has_area))
            unknown = with_holes(unknown, holes)
            holes = holes if self.region is None else clipped(holes, self.region)
        return replace(
            self,
            objects=objects,
            unknown=unknown[shapely.area(unknown) > 0],
            background=tuple(holes[shapely.area(holes) > 0]),
            notes=(*self.notes, *recounts),
            recounts=tuple(recounts),
        )

    @property
    def is_prediction(self) -> bool:
        """True if nobody drew or confirmed any of the objects."""
        return bool(self.objects.predicted.all() and not self.reviewed)

    def as_reference(self) -> Labels:
        """What to score against. Predictions count inside Reviewed regions, and only those count.

        Without such a region, the tissue under predictions is ignored.
        """
        objects, predicted = self.objects, self.objects.predicted
        if self.reviewed:
            region = shapely.union_all(self.reviewed)
            notes = [note for note in self.notes if not note.endswith(_REVIEWED_NOTE)]
            return replace(
                self,
                objects=replace(objects, predicted=np.zeros_like(predicted)),
                region=region if self.region is None else region & self.region,
                notes=(*notes, "Only its Reviewed regions count, with the predictions in them."),
            )
        if not predicted.any():
            return self
        under = Labels.drawn(ignoring(objects, predicted)).unknown
        dots = objects.geometries[predicted & ~objects.has_area]
        count = counted(predicted.sum(), "prediction")
        return replace(
            self,
            objects=objects[~predicted],
            unknown=np.concatenate([self.unknown, under]),
            unconfirmed=tuple(under),
            ignored_dots=(*self.ignored_dots, *dots),
            notes=(*self.notes, f"Ignored the tissue under {count}, which nobody has confirmed."),
        )

    def check_placement(self, path: Path, slide: SlideInfo) -> list[str]:
        """Refuse objects that all miss the slide or the region, and note it if some do."""
        if not len(self.objects):
            fix = "Draw closed regions in a class that is not ignored or used as `roi`"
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

    def paint_order(self, rank: Sequence[str] = ()) -> tuple[Geometries, Array]:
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
        holes = np.array(self.background, object)
        painted = PolygonRaster(
            np.concatenate([holes, geometries, self.excluded]),
            np.r_[[BACKGROUND] * len(holes), value_of_row[rows], [IGNORED] * len(self.excluded)],
            grid,
            fill=unannotated,
        )
        inside = None if self.region is None else PolygonRaster(np.array([self.region]), 1, grid)
        return LabelRaster(grid, painted, inside)


def conflict_notes(
    objects: Annotations, conflicts: Mapping[int, list[str]], noun: str = "outline"
) -> list[str]:
    rows: dict[str, list[int]] = {}
    for row, classes in conflicts.items():
        rows.setdefault(" and ".join(f"'{name}'" for name in classes), []).append(row)
    return [
        f"Ignored {counted(len(each), noun)} in conflict, drawn as {classes} alike, as at "
        f"({centre.x:.0f}, {centre.y:.0f}). Delete the copies in the wrong class."
        for classes, each in rows.items()
        for centre in [objects.geometries[each[0]].centroid]
    ]


def _selected(annotations: Annotations, rows: Array) -> Annotations:
    """Not a copy if every row is kept: labels never change, and a million rows take 110 MB."""
    return annotations if rows.all() else annotations[rows]


@dataclass(frozen=True)
class LabelRaster:
    grid: Grid
    painted: PolygonRaster
    inside: PolygonRaster | None

    def read(self, window: Window) -> Array:
        if self.inside is None:
            return self.painted.read(window)
        inside = self.inside.read(window)
        if is_uniform(inside):
            return self.painted.read(window) if inside[0, 0] else uniform(window, np.uint8(IGNORED))
        return np.where(inside, self.painted.read(window), np.uint8(IGNORED))


def class_values(names: Sequence[str]) -> dict[str, int]:
    """Mask values count from 1. Classes that are all numbers, as from a mask, keep them."""
    if len(names) >= IGNORED:
        raise UsageError(f"A mask holds 254 classes, not {len(names)}. Merge some with `renames`.")
    if all(name in _NUMBERS for name in names):
        return {name: int(name) for name in names}
    return {name: value for value, name in enumerate(names, 1)}


class RegionSource:
    """The `roi` of a command: a class, regions, a file, or a folder with a file for each slide."""

    def __init__(self, roi: StrPath | Annotations | None, slides: Sequence[Path]) -> None:
        is_text = isinstance(roi, str) and not roi.lower().endswith(SUFFIXES)
        is_folder = isinstance(roi, str | os.PathLike) and os.path.isdir(roi)  # noqa: PTH112 (never raises on odd names)
        self.class_name = str(roi) if is_text and not is_folder else None
        self._roi = roi if roi is None or isinstance(roi, Annotations) else Path(roi)
        self._files = pair_files(slides, str(self._roi), SUFFIXES) if is_folder else None

    def of(self, path: Path, slide: SlideInfo | None) -> str | Annotations | None:
        """The class, or the regions on the slide at `path`, which is one of those given."""
        if self.class_name or self._roi is None:
            return self.class_name
        if isinstance(self._roi, Annotations):
            source, regions = Path("`roi`"), self._roi
        else:
            file = self._roi if self._files is None else self._files.get(path)
            if file is None:
                raise InputError(self._roi, f"it has no regions for {path.name}", "Add a file")
            if isinstance(file, InputError):
                raise file
            source, regions = file, read_annotations(file, slide=slide)
        regions = regions[regions.has_area]
        if not len(regions):
            raise InputError(source, "it holds no region with an area", "Draw one, or leave it out")
        is_region = roles_of(regions) == Role.REGION
        return regions[is_region] if is_region.any() else regions
