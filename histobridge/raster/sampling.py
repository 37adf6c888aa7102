"""Random points inside polygons."""

import numpy as np
import shapely

from histobridge.raster.grid import Geometries, Pixels


def points_in(
    geometries: Geometries, weights: Pixels, count: int, rng: np.random.Generator
) -> tuple[Pixels, Pixels]:
    """Random points, and the row of the geometry that holds each."""
    rows = rng.choice(len(geometries), count, p=weights / weights.sum())
    bounds = shapely.bounds(geometries)
    used = np.unique(rows)
    shapely.prepare(geometries[used])
    points, missed = np.empty((count, 2)), np.arange(count)
    for _ in range(30):
        points[missed] = rng.uniform(bounds[rows[missed], :2], bounds[rows[missed], 2:])
        missed = missed[~shapely.contains_xy(geometries[rows[missed]], points[missed])]
    points[missed] = shapely.get_coordinates(shapely.point_on_surface(geometries[rows[missed]]))
    shapely.destroy_prepared(geometries[used])
    return points, rows
