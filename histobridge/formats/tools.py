"""Which marks without an area can be labels. Rulers and arrows never are."""

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.support.arrays import Array


def are_dots(annotations: Annotations) -> Array:
    """The rows that hold one dot or many."""
    return _of_dimension(annotations, 0)


def are_lines(annotations: Annotations) -> Array:
    return _of_dimension(annotations, 1)


def _of_dimension(annotations: Annotations, dimension: int) -> Array:
    found = shapely.get_dimensions(annotations.geometries) == dimension
    found[found] = ~np.isin(annotations.shapes[found], ["ruler", "arrow"])
    return found & ~shapely.is_empty(annotations.geometries)
