"""From outlines as people draw them to the objects that are counted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from histobridge.annotations import UNCLASSIFIED, Annotations
from histobridge.classes import has_class
from histobridge.geometry import (
    Geometries,
    near_pairs,
    polygon_parts,
    unchanged,
    without_cutters,
)
from histobridge.support.arrays import Array, Rows, expand_ranges, group_roots, linked_groups

# The metadata of an object in several pieces, as one of an instance map or one cut by a region.
_WHOLE = {"histobridge parts": "one object"}
# The lobes of a stroke that crosses itself touch, until a file rounds their coordinates.
_TOUCHING = 0.1
# A brush leaves specks, which belong to the part beside them: in px², and as a share of that part.
_SPECK_AREA, _SPECK_SHARE = 16, 0.01
# An outline is compared with this many. More copies than that are found through each other.
_MOST_COPIES = 16


def kept_whole(objects: Annotations) -> Annotations:
    """Mark the objects that are in several pieces, so that each still counts once in a file."""
    rows = np.flatnonzero(shapely.get_num_geometries(objects.geometries) > 1)
    if not len(rows):
        return objects
    metadata = objects.metadata.copy()
    metadata[rows] = [(entries or {}) | _WHOLE for entries in metadata[rows]]
    return replace(objects, metadata=metadata)


def in_parts(objects: Annotations) -> Annotations:
    """A row for each separate part, as of the outlines that QuPath's Merge has joined."""
    rows, pieces = np.ones(len(objects), int), {}
    for row in np.flatnonzero(shapely.get_num_geometries(objects.geometries) > 1):
        is_whole = _WHOLE.items() <= (objects.metadata[row] or {}).items()
        if not is_whole and len(parts := _separate_parts(objects.geometries[row : row + 1])) > 1:
            rows[row], pieces[row] = len(parts), parts
    if not pieces:
        return objects
    apart, is_part = objects[np.arange(len(objects)).repeat(rows)], (rows > 1).repeat(rows)
    apart.geometries[is_part] = np.concatenate(list(pieces.values()))
    # These were of the whole.
    apart.ids[is_part], apart.nuclei[is_part] = "", None
    for column in apart.measurements.values():
        column[is_part] = np.nan
    return apart


def _separate_parts(outline: Geometries) -> Geometries:
    parts = polygon_parts(outline)[0]
    group = group_roots(len(parts), *near_pairs(parts, _TOUCHING))
    areas = np.bincount(group, shapely.area(parts))
    is_speck = areas < min(_SPECK_AREA, _SPECK_SHARE * areas.max())
    group = np.unique(np.where(is_speck[group], areas.argmax(), group), return_inverse=True)[1]
    order = np.argsort(group, kind="stable")
    joined = shapely.multipolygons(parts[order], indices=group[order])
    return np.where(np.bincount(group) > 1, joined, shapely.get_geometry(joined, 0))


def repeats(
    areas: Annotations, rank: Sequence[str] = (), groups: list[Rows] | None = None
) -> tuple[Array, dict[int, list[str]]]:
    """Which rows only repeat an outline, and the classes of each kept row that has several.

    A drawn outline goes before a prediction, a class before none, and a ranked one before others.
    `groups` are the rows that repeat each other, if they are known.
    """
    is_repeat, conflicts = np.zeros(len(areas), bool), {}
    groups = repeated_outlines(areas.geometries) if groups is None else groups
    place = np.full(len(areas) if groups else 0, len(rank))
    for index, name in reversed(list(enumerate(rank if groups else ()))):
        place[has_class(areas, [name])] = index
    for rows in groups:
        weakness = {
            row: (areas.predicted[row], areas.classes[row] == UNCLASSIFIED, place[row])
            for row in rows.tolist()
        }
        kept = min(weakness, key=weakness.__getitem__)
        is_repeat[rows[rows != kept]] = True
        classes = {areas.classes[row] for row in weakness if weakness[row] == weakness[kept]}
        if len(classes) > 1:
            conflicts[kept] = sorted(classes)
    return is_repeat, conflicts


def repeated_outlines(geometries: Geometries) -> list[Rows]:
    """The rows of each outline that is there more than once, apart from a viewer's rounding."""
    if len(geometries) < 2:
        return []
    # Sorting the corners into bands finds neighbours ten times as fast as a tree does.
    boxes = shapely.bounds(geometries)
    band = np.ptp(boxes[:, 0]) + 4
    keys = np.floor(boxes[:, 1]) * band + boxes[:, 0]
    order = np.lexsort((boxes[:, 2] + boxes[:, 3], keys))
    keys, pairs = keys[order], []
    for shift in (0, band):
        starts = np.searchsorted(keys, keys + band - 1) if shift else np.arange(len(keys)) + 1
        stops = np.minimum(np.searchsorted(keys, keys + shift + 1, "right"), starts + _MOST_COPIES)
        first, second = (order[rows] for rows in expand_ranges(starts, stops))
        # Neighbours of a few pixels, as in a mask, differ by no more than rounding does.
        slack = np.minimum((boxes[first, 2:] - boxes[first, :2]).min(axis=1) / 6, 1)
        close = np.abs(boxes[first] - boxes[second]).max(axis=1) <= slack
        close[close] = unchanged(geometries[first[close]], geometries[second[close]])
        pairs.append((first[close], second[close]))
    rows, ends = np.unique(np.concatenate(pairs, axis=1), return_inverse=True)
    return [rows[group] for group in linked_groups(len(rows), *ends.reshape(2, -1))]


def with_holes(geometries: Geometries, holes: Geometries) -> Geometries:
    """Each hole is cut from the larger areas that it overlaps. A smaller one is an island."""
    rows, cutters = shapely.STRtree(holes).query(geometries)
    # Areas first: testing each island against a hole that has thousands of them takes long.
    is_cut = shapely.area(holes)[cutters] < shapely.area(geometries)[rows]
    cut = geometries[np.unique(rows[is_cut])]
    shapely.prepare(cut)
    is_cut[is_cut] = shapely.intersects(geometries[rows[is_cut]], holes[cutters[is_cut]])
    shapely.destroy_prepared(cut)
    return without_cutters(geometries, holes, rows[is_cut], cutters[is_cut])
