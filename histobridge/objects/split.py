"""Splitting touching objects by K-means, when deltaArea shows that they are not convex."""

import cv2
import numpy as np
import shapely

from histobridge.geometry import Geometries
from histobridge.raster.grid import Grid, Window, content_window
from histobridge.raster.rasterize import PolygonRaster
from histobridge.raster.trace import trace_array
from histobridge.support.arrays import Array

# A region with a larger bounding box is not two or three compact objects, and stays whole.
MAX_PIXELS = 16_000_000
_MAX_SAMPLES = 20_000
_MOST_PARTS = 5
_MOST_PIECES = 50
# A contact shorter than this share of the smaller part's width is a waist.
_WAIST = 0.9


def delta_area(polygons: Geometries | shapely.Polygon) -> Array:
    """Convex hull area minus area, in pixels, without the share that is due to pixel steps.

    The hull goes through the middles of the outermost pixel edges.
    """
    rings = shapely.segmentize(shapely.get_exterior_ring(np.atleast_1d(polygons)), 1)
    points, owners = shapely.get_coordinates(rings, return_index=True)
    same = owners[1:] == owners[:-1]
    middles = ((points[1:] + points[:-1]) / 2)[same]
    hulls = shapely.convex_hull(shapely.linestrings(middles, indices=owners[1:][same]))
    return np.maximum(shapely.area(hulls) - shapely.area(polygons), 0)


def split(
    polygon: shapely.Polygon, two_above: float, three_above: float, *, at_waists: bool = False
) -> list[shapely.Polygon]:
    """Connected parts that do not overlap and together are the polygon.

    The limits on deltaArea give the number of parts. With `at_waists`, an object over the first
    limit is cut in as many parts as the shape has bulges, which may be one.
    """
    window = Window.around(*polygon.bounds)
    limits = {2: two_above or np.inf, 3: three_above or np.inf}
    if polygon.convex_hull.area - polygon.area <= min(limits.values()) or window.area > MAX_PIXELS:
        return [polygon]
    delta = delta_area(polygon)[0]
    count = max((count for count, limit in limits.items() if delta > limit), default=1)
    if count == 1:
        return [polygon]
    mask = _rasterized(np.array([polygon]), 1, window)
    points = np.argwhere(mask).astype(float)

    def cut(count: int) -> Geometries:
        labels = np.zeros(mask.shape, np.uint8)
        labels[mask > 0] = _clusters(points, count) + 1
        return trace_array(_connected(labels), window.x, window.y)[0]

    if not at_waists:
        return list(cut(count))
    for count in range(2, _MOST_PARTS + 1):
        parts = cut(count)
        if delta_area(parts).max() <= min(limits.values()):
            break
    return _joined_except_at_waists(list(parts), 0)


def split_by_class(
    polygon: shapely.Polygon, regions: Geometries, values: Array, smallest: float
) -> list[shapely.Polygon]:
    """Cut where regions of two classes meet at a waist. Where they meet broadly, it stays whole."""
    window = Window.around(*polygon.bounds)
    if len(set(values)) < 2 or window.area > MAX_PIXELS:
        return [polygon]
    inside = _rasterized(np.array([polygon]), 1, window) > 0
    labels = _rasterized(regions, values, window) * inside
    smallest = max(smallest, polygon.area / _MOST_PIECES)
    distances = []
    for value in np.unique(values):
        own = (labels == value).view(np.uint8)
        _, pieces, stats, _ = cv2.connectedComponentsWithStats(own, connectivity=4)
        is_seed = stats[:, cv2.CC_STAT_AREA] >= smallest
        is_seed[0] = False
        if is_seed.any():
            distances.append(
                cv2.distanceTransform((~is_seed[pieces]).view(np.uint8), cv2.DIST_L2, 5)
            )
    if len(distances) < 2:
        return [polygon]
    nearest = (np.argmin(distances, axis=0) + 1) * inside
    parts = list(trace_array(nearest, window.x, window.y)[0])
    return _joined_except_at_waists(parts, smallest) if len(parts) <= _MOST_PIECES else [polygon]


def _rasterized(polygons: Geometries, values: Array | int, window: Window) -> Array:
    raster = PolygonRaster(polygons, values, Grid(window.right, window.bottom))
    return np.array(raster.read(window))


def _joined_except_at_waists(
    parts: list[shapely.Polygon], smallest: float
) -> list[shapely.Polygon]:
    """Join each part, smallest first, to a neighbour that it meets across most of its width."""
    settled: list[shapely.Polygon] = []
    while parts:
        parts.sort(key=lambda part: -part.area)
        part = parts.pop()
        others = parts + settled
        contacts = shapely.intersection(part, np.array(others, object))
        spans = 2 * shapely.minimum_bounding_radius(contacts) * (shapely.length(contacts) > 0)
        width = 2 * shapely.maximum_inscribed_circle(part, 0.5).length
        if spans.max(initial=0) > (_WAIST * width if part.area >= smallest else 0):
            neighbour = others[spans.argmax()]
            (parts if spans.argmax() < len(parts) else settled).remove(neighbour)
            parts.append(neighbour.union(part))
        else:
            settled.append(part)
    return settled


def _clusters(points: Array, count: int) -> Array:
    """Each point's cluster. K-means starts from points far apart, so that chance plays no part."""
    from scipy.cluster.vq import kmeans, vq

    samples = points[:: len(points) // _MAX_SAMPLES + 1]
    seeds = samples[[vq(samples, samples.mean(axis=0, keepdims=True))[1].argmax()]]
    while len(seeds) < count:
        seeds = np.vstack([seeds, samples[vq(samples, seeds)[1].argmax()]])
    return vq(points, kmeans(samples, seeds, thresh=0)[0])[0]


def _connected(labels: Array) -> Array:
    """Keep each label's largest piece, and grow those pieces over the other pieces."""
    kept = np.zeros_like(labels)
    for value in np.unique(labels[labels > 0]):
        piece = (labels == value).astype(np.uint8)
        _, pieces, stats, _ = cv2.connectedComponentsWithStats(piece, connectivity=4)
        kept[pieces == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()] = value
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    whole = Window(0, 0, labels.shape[1], labels.shape[0])
    busy = content_window(labels != kept).grown(1).intersection(whole).within(whole)
    while (loose := (labels[busy] > 0) & (kept[busy] == 0)).any():
        kept[busy][loose] = cv2.dilate(kept[busy], cross)[loose]
    return kept
