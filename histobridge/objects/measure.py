"""The measurements that every object carries."""

import numpy as np
import shapely

from histobridge.formats.measurements import AREA
from histobridge.geometry import Geometries
from histobridge.support.arrays import Array, in_batches

DIAMETER = "Diameter µm"
SOLIDITY = "Solidity"
CONFIDENCE = "Confidence"
SECTION = "Section"


def diameter_of(area: Array) -> Array:
    """That of a disc with the same area."""
    return 2 * np.sqrt(area / np.pi)


def measure_shapes(polygons: Geometries, mpp: float) -> dict[str, Array]:
    area = shapely.area(polygons)
    return {
        AREA: (area * mpp**2).round(2),
        DIAMETER: (diameter_of(area) * mpp).round(2),
        SOLIDITY: (area / in_batches(_hull_area, polygons)).round(4),
    }


def _hull_area(polygons: Geometries) -> Array:
    return shapely.area(shapely.convex_hull(polygons))


def section_of(polygons: Geometries, sections: Geometries) -> Array:
    """The number, from 1, of the section that each object lies in or nearest to."""
    if len(sections) < 2:
        return np.ones(len(polygons), int)
    points = shapely.point_on_surface(polygons)
    numbers = np.zeros(len(polygons), int)
    section, inside = shapely.STRtree(points).query(sections, predicate="intersects")
    numbers[inside] = section + 1
    outside = np.flatnonzero(numbers == 0)
    found, section = shapely.STRtree(sections).query_nearest(points[outside], all_matches=False)
    numbers[outside[found]] = section + 1
    return numbers
