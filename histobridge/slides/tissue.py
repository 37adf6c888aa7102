"""Telling tissue from glass, and one tissue section from the next."""

from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import shapely

from histobridge.geometry import Geometries, near_pairs
from histobridge.raster.grid import Grid, Window
from histobridge.raster.rasterize import PolygonRaster
from histobridge.raster.trace import trace_array
from histobridge.slides.glass import Background, find_background
from histobridge.slides.ink import Picture, find_ink
from histobridge.slides.overviews import (
    Mask,
    above,
    below,
    grain_of,
    grown,
    largest_channel,
    most_within,
    opened,
)
from histobridge.slides.slide import Slide
from histobridge.support.arrays import Array, linked_groups

_MPP = 16
_SIDE_RANGE = (256, 3000)
# 8-bit levels below the glass: for one pixel, and for the mean of a patch.
_STAINED, _FAINT = 10, 4
_CLOSE_MPP, _CLOSE_SIDE, _MOST_CLOSE_TEXTURE = 2, 24, 4
_LEAST_GLASS = 0.05
_RIM_UM = 32
_FRINGE_UM, _FRINGE_PALER = 300, 5
_LARGEST_LUMEN_UM2 = 10e6
# A piece this small beside a much larger one is a fragment of it.
_FRAGMENT_SHARE, _FRAGMENT_REACH_UM = 0.2, 1000


@dataclass(frozen=True)
class Tissue:
    pieces: Geometries
    """Polygons with a narrow rim, so that no object at an edge is cut, in slide pixels."""
    ink: shapely.Geometry
    """Marks through which no tissue shows, whether on glass or across a piece."""
    mask: Mask
    """The tissue without the rim, on `grid`."""
    grid: Grid

    def area_in(self, region: shapely.Geometry) -> float:
        """In slide pixels, without the rim."""
        if not region.area:
            return 0
        window = Window.around(*np.divide(region.bounds, self.grid.scale * 2))
        window = window.intersection(self.grid.window)
        parts = shapely.get_parts(region)
        inside = PolygonRaster(parts[shapely.area(parts) > 0], 1, self.grid).read(window)
        found = np.count_nonzero(self.mask[window.within(self.grid.window)] & inside)
        return float(region.area * found / max(np.count_nonzero(inside), 1))


def find_tissue(slide: Slide) -> Geometries:
    return survey_tissue(slide).pieces


def survey_tissue(slide: Slide) -> Tissue:
    """Whatever is not clearly glass, fill or ink is tissue, so an image with none is all tissue."""
    longest_um = max(slide.info.width, slide.info.height) * (slide.info.mpp or 0.5)
    image, grid = slide.overview(int(np.clip(longest_um / _MPP, *_SIDE_RANGE)))
    mpp = grid.mpp or grid.downsample / 2
    whole = shapely.box(0, 0, slide.info.width, slide.info.height)
    grain, is_blank = grain_of(cv2.extractChannel(image, 1)), partial(_is_blank, slide, grid, mpp)
    background = find_background(image, grain, is_blank)
    if background is None:
        return Tissue(np.array([whole]), shapely.Polygon(), np.full_like(grain, 255), grid)
    shade = largest_channel(cv2.subtract(background.glass, image)) & ~background.fill
    stained, bare = _stained(shade, background), shapely.Polygon()
    picture = Picture(
        image, background.glass, shade, stained, grain, background.noise, mpp, is_blank
    )
    if ink := find_ink(picture):
        stained, bare = ink.tissue, shapely.union_all(_traced(ink.bare, grid, whole))
        shade &= ~grown(ink.bare, 2)
    rim = max(round(_RIM_UM / mpp), 1) + 1
    mask = grown(stained, rim)
    _fill_lumens(mask, _LARGEST_LUMEN_UM2 / mpp**2)
    body = ~grown(~mask, rim)
    if mpp >= _MPP / 2:  # in a small field, the pale parts are cytoplasm and stroma
        body &= ~_fringe(body, shade, mpp, ink.bare if ink else None)
    # Blur widens tissue, whose edge lies where the stain is at half its depth.
    body &= ~(grown(~body, 1) & below(shade, cv2.blur(shade, (3, 3))))
    if cv2.countNonZero(mask) > (1 - _LEAST_GLASS) * mask.size:
        return Tissue(np.array([whole]), bare, body, grid)
    return Tissue(_traced(mask, grid, whole), bare, body, grid)


def _stained(shade: Mask, background: Background) -> Mask:
    """The pixels that are clearly darker than the glass, and the patches that are faintly so."""
    stained = above(shade, _STAINED + 2 * background.noise + background.blotches)
    faint = above(cv2.blur(shade & ~stained, (5, 5)), _FAINT + background.blotches)
    stained |= opened(faint, 2)
    if background.fill.any():
        # The seam between fill and glass is neither.
        seam = most_within(background.fill, 3)
        stained &= ~background.fill & most_within(stained & ~seam, 3)
    return stained


def _fringe(body: Mask, shade: Mask, mpp: float, ink: Mask | None) -> Mask:
    """Stain bleeds into the embedding medium around a section.

    A fringe is narrow, open to the glass, and far paler than the tissue beside it.
    """
    reach = max(round(_FRINGE_UM / mpp), 2)
    # A few dark objects do not make a fringe of the pale tissue around them.
    darkest = min(2 * int(np.median(shade[body > 0])), 255) if body.any() else 0
    beside = np.minimum(most_within(cv2.blur(shade, (3, 3)), reach), darkest)
    is_pale = below(shade, beside // _FRINGE_PALER)
    if ink is not None:
        is_pale &= ~grown(ink, 2)
    core = ~opened(~body | is_pale, 2)
    outside = np.pad(core | opened(body & ~core, reach // 2), 1)
    cv2.floodFill(outside, None, (0, 0), 1)
    return np.asarray(cv2.inRange(outside[1:-1, 1:-1], 1, 1), np.uint8) & most_within(~body, reach)


def _traced(mask: Array, grid: Grid, whole: shapely.Polygon) -> Geometries:
    pieces = shapely.get_parts(shapely.intersection(grid.to_slide(trace_array(mask)[0]), whole))
    return pieces[shapely.area(pieces) > 0]


def _is_blank(slide: Slide, overview: Grid, mpp: float, places: Array) -> bool:
    """Seen closely, tissue always has texture. Ink lies on the coverslip, out of focus."""
    grid = overview.coarser(max(_CLOSE_MPP / mpp, 1 / overview.downsample))
    zoom = overview.downsample / grid.downsample
    if zoom < 2:
        return True
    side = min(round(3 * zoom), _CLOSE_SIDE) + 4
    view, texture = slide.view(grid), []
    for x, y in (places * zoom - side / 2).astype(int).tolist():
        patch = view.read(Window(x, y, side, side).intersection(grid.window)).astype(np.float32)
        if min(patch.shape[:2]) > 4:
            for _ in range(2):  # once would leave the curve of a soft edge
                patch -= cv2.blur(patch, (5, 5))
            texture.append(np.abs(patch[2:-2, 2:-2]).mean(axis=(0, 1)).max())
    return bool(np.median(texture or [0]) <= _MOST_CLOSE_TEXTURE)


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


def _fill_lumens(mask: Mask, largest: float) -> None:
    for outline in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if 0 < cv2.contourArea(outline, oriented=True) <= largest:  # holes run the other way
            cv2.fillPoly(mask, [outline], 255)
