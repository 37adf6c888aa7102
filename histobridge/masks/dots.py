"""Dots and scribbles: which of them count, and the areas that they stand for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from histobridge.annotations import UNCLASSIFIED, Annotations
from histobridge.classes import has_class
from histobridge.errors import InputError, UsageError
from histobridge.formats.tools import are_dots, are_lines, with_closed_strokes
from histobridge.geometry import Geometries, Points, subtracted, without_cutters
from histobridge.masks.discs import divided_discs
from histobridge.masks.labels import Labels, are_background
from histobridge.masks.outlines import kept_whole
from histobridge.roles import ONLY_CLASS, Role, roles_of
from histobridge.support.arrays import Array, Rows, group_roots
from histobridge.support.text import counted, sentences

USE_POINTS = "Pass `points` with the objects' radius in µm"
MAX_RADIUS = 1000
# Dots nearer than this many pixels are one, apart from a viewer's rounding.
_SAME_PLACE = 0.9
# A disc with a smaller radius, in pixels, may cover the centre of none.
_LEAST_RADIUS = 0.75
# A scribble's width in µm, and at least in pixels.
_SCRIBBLE_WIDTH, _SCRIBBLE_PIXELS = 4, 3


def check_radius(points: float | None) -> None:
    if points is None:
        return
    if isinstance(points, bool | str) or not 0 < points <= MAX_RADIUS:
        raise UsageError(
            f"`points` is a radius in µm, above 0 and up to {MAX_RADIUS}: not {points}."
        )


def only_dots(annotations: Annotations) -> str:
    """As in 'it has 3 dots and no outlined object', or '' if people set none."""
    rows = are_dots(annotations)
    rows[rows] = roles_of(annotations[rows]) <= Role.UNCLASSIFIED
    count = shapely.get_num_geometries(annotations.geometries[rows]).sum()
    return f"it has {counted(count, 'dot')} and no outlined object" if count else ""


def places_of(dots: Annotations) -> tuple[Points, Rows]:
    """The distinct places of single dots, and the place of each dot."""
    from scipy.spatial import KDTree

    places, place = np.unique(shapely.get_coordinates(dots.geometries), axis=0, return_inverse=True)
    pairs = KDTree(places).query_pairs(_SAME_PLACE, output_type="ndarray")
    roots, merged = np.unique(group_roots(len(places), *pairs.T), return_inverse=True)
    return places[roots], merged[place]


@dataclass(frozen=True)
class Marks:
    """The dots and lines of a slide, by the user's names for regions, ignored and background."""

    annotations: Annotations
    roi: str | Annotations | None = None
    ignore: Sequence[str] = ()
    background: Sequence[str] = ()

    def dots(self) -> Annotations:
        """A row for each dot, but for those that an outline of their class stands for."""
        dots = self._single(self._counting_dots())
        if not len(dots):
            return dots
        outlines = self._outlines()
        outline, dot = _own_outlines(outlines, dots, dots.geometries)
        held = len(np.unique(dot))
        notes = sentences({"Left out {} inside an outline of the same class.": held}, "dot")
        if (np.bincount(outline) > 2).any():
            notes[0] += " If an outline marks where dots were counted, name it in `roi`."
        return replace(dots[np.delete(np.arange(len(dots)), dot)], notes=tuple(notes))

    def as_areas(self, sides: tuple[float, float], points: float | None, file: Path) -> Annotations:
        """With background scribbles as bands, and with dots as discs of `points` µm, if given.

        `sides` are a pixel's width and height in µm.
        """
        scribbled = are_background(self.annotations, self.background)
        marks = replace(self, annotations=with_closed_strokes(self.annotations, scribbled))
        if points is not None and (rows := marks._counting_dots()).any():
            if points / max(sides) < _LEAST_RADIUS:
                cause = f"a disc of {points:g} µm may cover none of its {max(sides):g} µm pixels"
                least = math.ceil(100 * _LEAST_RADIUS * max(sides)) / 100
                raise InputError(file, cause, f"Pass `points` with {least:g} or more")
            discs = marks._discs((points / sides[0], points / sides[1]))
            marks = replace(self, annotations=marks._replacing(rows, discs))
        return marks._with_bands(sides)

    def _counting_dots(self) -> Array:
        """A region of interest needs an outline, so dots of such a class are no labels."""
        rows = are_dots(self.annotations)
        dots = self.annotations[rows]
        rows[rows] = ~np.isin(roles_of(dots), [Role.REGION, Role.REVIEWED, Role.LAYOUT])
        if isinstance(self.roi, str) and rows.any():
            rows &= ~has_class(self.annotations, [self.roi])
        return rows

    def _single(self, rows: Array) -> Annotations:
        groups = self.annotations[rows]
        points, group = shapely.get_coordinates(groups.geometries, return_index=True)
        # Ids and measurements may be those of a whole group.
        return Annotations.of(
            shapely.points(points),
            classes=groups.classes[group],
            layers=groups.layers[group],
            planes=groups.planes[group],
            predicted=groups.predicted[group],
        )

    def labels(self, *, unclassified_is_class: bool | None = None) -> Labels:
        """Of the outlines alone."""
        return Labels.of(
            self.annotations,
            roi=self.roi,
            ignore=self.ignore,
            background=self.background,
            unclassified_is_class=unclassified_is_class,
        )

    def _outlines(self) -> Annotations:
        return self.labels(unclassified_is_class=True).objects

    def _discs(self, radii: tuple[float, float]) -> Annotations:
        """Repeated dots get the same disc, and are then counted as repeated outlines are."""
        dots = self.dots()
        discs = np.empty(len(dots), object)
        # A prediction yields to what was drawn, and never changes it.
        for rows in (np.ones(len(dots), bool),) * bool(dots.predicted.any()) + (~dots.predicted,):
            places, place = places_of(dots[rows])
            discs[rows] = divided_discs(places, radii)[place]
        outlines = self._outlines()
        outline, disc = _own_outlines(outlines, dots, discs)
        order = np.argsort(disc, kind="stable")
        discs = without_cutters(discs, outlines.geometries, disc[order], outline[order])
        return kept_whole(replace(dots, geometries=discs))

    def _with_bands(self, sides: tuple[float, float]) -> Annotations:
        marked = self.annotations
        rows = are_lines(marked) & ~marked.predicted
        if rows.any():
            rows &= are_background(marked, self.background)
        if not rows.any():
            return marked
        lines, width = marked[rows], max(_SCRIBBLE_WIDTH, _SCRIBBLE_PIXELS * max(sides))
        bands = shapely.buffer(lines.transformed(scale=sides).geometries, width / 2, quad_segs=4)
        bands = shapely.transform(bands, lambda points: points / sides)
        # Nobody drew the width, so it must not cut an object that somebody did draw.
        objects = self._outlines()
        bands = subtracted(bands, objects.geometries[~objects.predicted])
        hidden = {"Left out {} wholly on an object.": shapely.is_empty(bands).sum()}
        notes = tuple(sentences(hidden, "background scribble"))
        areas = replace(lines, geometries=bands, notes=notes)
        return self._replacing(rows, areas[areas.has_area])

    def _replacing(self, rows: Array, areas: Annotations) -> Annotations:
        return Annotations.concatenate([self.annotations[~rows], areas])


def _own_outlines(
    outlines: Annotations, dots: Annotations, shapes: Geometries
) -> tuple[Rows, Rows]:
    """Each outline, and each dot of its class whose shape it meets.

    A predicted outline never stands for a drawn dot.
    """
    outline, dot = shapely.STRtree(shapes).query(outlines.geometries, predicate="intersects")
    classes = np.where(dots.classes == UNCLASSIFIED, ONLY_CLASS, dots.classes)
    own = outlines.classes[outline] == classes[dot]
    own &= dots.predicted[dot] | ~outlines.predicted[outline]
    return outline[own], dot[own]
