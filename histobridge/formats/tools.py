"""Which marks without an area can be labels. Rulers and arrows never are."""

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.geometry import drawings, made_valid
from histobridge.support.arrays import Array
from histobridge.support.text import sentences

# The `shapes` of a pen stroke that was left open, until it is known whether it is a scribble.
OPEN_STROKE = "open stroke"
CLOSED_NOTE = "Closed {} with a straight line, where the pen stopped far from its start."


def are_dots(annotations: Annotations) -> Array:
    """The rows that hold one dot or many."""
    return _of_dimension(annotations, 0)


def are_lines(annotations: Annotations) -> Array:
    return _of_dimension(annotations, 1)


def with_closed_strokes(annotations: Annotations, kept_open: Array) -> Annotations:
    """Close the strokes that `read_with_strokes` left open, as any other reading does."""
    are_open = annotations.shapes == OPEN_STROKE
    if not are_open.any():
        return annotations
    result, rows = annotations[:], are_open & ~kept_open
    vertices = list(map(shapely.get_coordinates, result.geometries[rows]))
    result.geometries[rows] = made_valid(drawings(["polygon"] * len(vertices), vertices))
    result.shapes[are_open] = ""
    return result.with_notes(*sentences({CLOSED_NOTE: rows.sum()}, "region"))


def _of_dimension(annotations: Annotations, dimension: int) -> Array:
    found = shapely.get_dimensions(annotations.geometries) == dimension
    found[found] = ~np.isin(annotations.shapes[found], ["ruler", "arrow"])
    return found & ~shapely.is_empty(annotations.geometries)
