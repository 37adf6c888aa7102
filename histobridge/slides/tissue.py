"""Telling tissue from glass, and one tissue section from the next."""

import cv2
import numpy as np
import shapely

from histobridge.geometry import Geometries, near_pairs
from histobridge.raster.trace import trace_array
from histobridge.slides.slide import Slide
from histobridge.support.arrays import Array, linked_groups

_MPP = 16
_SIDE_RANGE = (256, 3000)
# Glass is bright, nearly grey and smooth. Values are 8-bit levels.
_GLASS_DARKEST, _GLASS_TINT, _GLASS_ROUGHNESS = 150, 14, 2.5
_LEAST_GLASS = 0.05
_TISSUE_ROUGHNESS = 4
_RIM_UM = 32
_LARGEST_LUMEN_UM2 = 10e6
# A piece this small beside a much larger one is a fragment of it.
_FRAGMENT_SHARE, _FRAGMENT_REACH_UM = 0.2, 1000


def find_tissue(slide: Slide) -> Geometries:
    """Polygons around everything that is not glass, with a narrow rim, in slide pixels.

    Whatever is not clearly glass counts as tissue, so an image with no glass is all tissue.
    """
    longest_um = max(slide.info.width, slide.info.height) * (slide.info.mpp or 0.5)
    image, grid = slide.overview(int(np.clip(longest_um / _MPP, *_SIDE_RANGE)))
    mpp = grid.mpp or grid.downsample / 2
    whole = shapely.box(0, 0, slide.info.width, slide.info.height)
    mask = _not_glass(image)
    rim = 2 * max(round(_RIM_UM / mpp), 1) + 1
    mask = cv2.dilate(mask, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (rim, rim)))
    _fill_lumens(mask, _LARGEST_LUMEN_UM2 / mpp**2)
    if mask.mean() > 1 - _LEAST_GLASS:
        return np.array([whole])
    pieces = shapely.get_parts(shapely.intersection(grid.to_slide(trace_array(mask)[0]), whole))
    return pieces[shapely.area(pieces) > 0]


def find_sections(tissue: Geometries, mpp: float, count: int | None = None) -> Geometries:
    """Group pieces of tissue into sections, ordered along the slide.

    With `count`, the pieces that are nearest each other are joined until that many are left.
    """
    if len(tissue) < 2:
        return tissue
    area = shapely.area(tissue)
    # Specks follow their nearest large piece, so that dust never bridges two sections.
    is_large = area >= _FRAGMENT_SHARE * area.max()
    if count:
        is_large[np.argsort(-area)[:count]] = True
    large, small = np.flatnonzero(is_large), np.flatnonzero(~is_large)
    outlines = shapely.simplify(tissue, _MPP / mpp)
    reach = None if count else _FRAGMENT_REACH_UM / mpp
    found, host = shapely.STRtree(outlines[large]).query_nearest(
        outlines[small], max_distance=reach, all_matches=False
    )
    links = [(small[found], large[host])]
    stray = np.delete(small, found)
    first, second = near_pairs(outlines[stray], _FRAGMENT_REACH_UM / mpp / 4)
    links.append((stray[first], stray[second]))
    if count and len(large) > count:
        links.append(_nearest_links(outlines, large, count))
    groups = linked_groups(len(tissue), *map(np.concatenate, zip(*links, strict=True)))
    sections = np.array([shapely.multipolygons(tissue[rows]) for rows in groups])
    centres = shapely.get_coordinates(shapely.centroid(sections))
    return sections[np.argsort(centres[:, np.ptp(centres, axis=0).argmax()], kind="stable")]


def _nearest_links(outlines: Geometries, rows: Array, count: int) -> tuple[Array, Array]:
    from scipy.sparse.csgraph import minimum_spanning_tree

    gaps = shapely.distance(outlines[rows, None], outlines[rows]) + 1  # 0 would mean no link
    tree = minimum_spanning_tree(gaps).tocoo()
    shortest = np.argsort(tree.data)[: len(rows) - count]
    return rows[tree.row[shortest]], rows[tree.col[shortest]]


def _not_glass(image: Array) -> Array:
    red, green, blue = cv2.split(image)
    darkest, brightest = cv2.min(cv2.min(red, green), blue), cv2.max(cv2.max(red, green), blue)
    level = darkest.astype(np.float32)
    roughness = cv2.blur(level * level, (3, 3)) - cv2.blur(level, (3, 3)) ** 2
    smooth = roughness < _GLASS_ROUGHNESS**2
    tint = brightest - darkest
    clear = smooth & (darkest >= _GLASS_DARKEST) & (tint <= _GLASS_TINT)
    # Scanners fill what they skipped with pure white or black, which says nothing about the glass.
    padding = (roughness < 0.1) & ((darkest >= 254) | (brightest <= 1))
    if (clear | padding).mean() < _LEAST_GLASS:
        return np.ones(darkest.shape, np.uint8)
    scanned = clear & ~padding
    if scanned.mean() >= _LEAST_GLASS / 2 and np.median(tint[scanned]) <= _GLASS_TINT / 2:
        clear = scanned
    if not clear.any():
        return (~padding).astype(np.uint8)
    # Smooth pale tissue passes for clear too, and may outnumber the glass: take the bright end.
    samples = image[clear][:: max(int(clear.sum()) // 50_000, 1)]
    lightness = samples.min(axis=1)
    samples = samples[lightness >= np.percentile(lightness, 90) - 8]
    glass = np.median(samples, axis=0)
    tolerance = np.clip(5 * np.median(np.abs(samples - glass)), 9, 15)
    is_light = cv2.inRange(image, np.ceil(glass - tolerance), np.full(3, 255.0)) > 0
    is_glass = is_light & (roughness < _TISSUE_ROUGHNESS**2)
    return (~is_glass & ~padding).astype(np.uint8)


def _fill_lumens(mask: Array, largest: float) -> None:
    _, found, stats, _ = cv2.connectedComponentsWithStats(1 - mask, connectivity=4)
    labels = np.asarray(found, np.int32)
    is_lumen = stats[:, cv2.CC_STAT_AREA] <= largest
    for edge in (labels[0], labels[-1], labels[:, 0], labels[:, -1]):
        is_lumen[edge] = False
    mask[is_lumen[labels]] = 1
