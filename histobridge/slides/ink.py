"""Marker ink and the edges of a coverslip.

Stains come in every colour that ink does, so colour only picks the candidates. A mark is also
without texture, no wider than a pen, and lies at least partly on glass. In doubt it is tissue.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from histobridge.raster.grid import Window
from histobridge.slides.overviews import (
    Mask,
    Probe,
    above,
    grain_of,
    grown,
    largest_channel,
    most_within,
    opened,
    spread,
)
from histobridge.support.arrays import Array

# The least and most hue (in half degrees), saturation and value, once the glass is made white.
_PENS = {
    "black": [(0, 180, 0, 22, 0, 235), (0, 180, 0, 60, 0, 130), (0, 180, 0, 140, 0, 55)],
    "green": [(38, 97, 20, 255, 0, 255)],
    "blue": [(98, 122, 30, 255, 0, 255)],
    # Eosin is bluer and paler than this.
    "red": [
        (0, 5, 50, 255, 120, 255),
        (176, 180, 50, 255, 120, 255),
        (171, 180, 175, 255, 90, 255),
    ],
    "purple": [(123, 140, 50, 255, 0, 255), (141, 170, 140, 255, 0, 255)],
    "orange and brown": [(6, 37, 50, 255, 0, 255)],
}
# The usual stains have these colours, so such a mark is never sure.
_LIKE_STAINS = ("purple", "orange and brown")
_GREY_SATURATION, _VIVID_SATURATION, _DARK = 60, 140, 90
_SMALLEST_IMAGE_UM, _SHORTEST_UM, _SHORTEST_EDGE_UM = 800, 280, 3000
_WIDEST_UM, _WIDEST_PALE_UM = 2500, 1200
_LEAST_TISSUE_UM2 = 0.05e6
_MOST_MARKS = 200
# A hairline's outline over that of its hull: 2 for a ring, and under 4 for a row of them.
_MOST_LOOPS = 4
# In 8-bit levels.
_MOST_GRAIN, _SAME_COLOR, _FAINTEST_LINE = 3, 12, 25
_MOST_UNEVENNESS, _MOSTLY, _AS_CLOSE = 0.12, 0.7, 1.4
# In pixels: how far an edge is blurred, and half the width of the widest hairline.
_EDGE, _HAIRLINE = 3, 8


@dataclass(frozen=True)
class Picture:
    """An overview, with what is known of its background."""

    image: Array
    glass: Array
    shade: Array
    """How much darker than the glass each pixel is."""
    stained: Mask
    """Whatever is not background."""
    grain: Array
    noise: float
    mpp: float
    is_blank: Probe


@dataclass(frozen=True)
class Ink:
    tissue: Array
    """What is stained, without the marks. A section that one crosses stays whole."""
    bare: Mask
    """Ink through which no tissue shows."""


def find_ink(picture: Picture) -> Ink | None:
    stained, mpp = picture.stained, picture.mpp
    if max(stained.shape) * mpp < _SMALLEST_IMAGE_UM or min(stained.shape) < _EDGE:
        return None
    hairlines = _hairlines(picture)
    if not hairlines.any() and not _may_have_strokes(picture):
        return None
    hsv = _hsv(picture.image, picture.glass)
    colors = {pen: each & stained for pen, each in _by_pen(hsv).items()}
    smooth = _smooth(largest_channel(grain_of(picture.image)), picture.noise)
    vivid, pale = hairlines.copy(), np.zeros_like(stained)
    for pen, color in colors.items():
        for box, stroke, is_vivid in _strokes(picture, pen, color, smooth, hsv):
            (vivid if is_vivid else pale)[box] |= stroke

    def is_tissue(mask: Mask) -> bool:
        return cv2.countNonZero(opened(mask, _EDGE)) * mpp**2 >= _LEAST_TISSUE_UM2

    # What looks like ink is the tissue if there is no other, and the pale kind most of all.
    marks = vivid | pale
    rest = stained & ~grown(marks, _EDGE)
    if not is_tissue(rest & (~smooth | grown(~stained, 4 * _EDGE))):
        marks, rest = vivid, stained & ~grown(vivid, _EDGE)
    if not marks.any() or not is_tissue(rest):
        return None
    # A mark's colour shows where it goes on, however thinly, unless the stain has that colour too.
    tinted, unlike = marks, _unlike_ink(picture, marks)
    for color in (*colors.values(), ~unlike & above(picture.shade, _FAINTEST_LINE)):
        if cv2.countNonZero(color & rest) < cv2.countNonZero(rest) / 4:
            tinted = tinted | _touching(color, marks)
    return _lifted(picture, smooth, marks, tinted, opened(stained & unlike, 1))


def _may_have_strokes(picture: Picture) -> bool:
    """A quick look at every third pixel, since most slides have no ink."""
    image, glass, inner = (
        cv2.resize(each, None, fx=1 / 3, fy=1 / 3, interpolation=cv2.INTER_NEAREST)
        for each in (
            picture.image,
            picture.glass,
            picture.stained & _smooth(picture.grain, picture.noise),
        )
    )
    cores = inner.view(np.uint8) & reduce(np.bitwise_or, _by_pen(_hsv(image, glass)).values())
    return any(True for _ in _parts(cores, (_SHORTEST_UM / picture.mpp - 2 * _EDGE) // 3))


def _strokes(
    picture: Picture, pen: str, color: Mask, smooth: Mask, hsv: Array
) -> Iterator[tuple[tuple[slice, slice], Array, bool]]:
    """The marks of one pen, and whether each is too vivid or dark for a smooth stain."""
    mpp = picture.mpp
    for box, core in _parts(opened(color & smooth, 1), _SHORTEST_UM / mpp - 2 * _EDGE):
        whole = grown(core, _EDGE) & color[box]
        rim = grown(whole, 2 * _EDGE) & ~whole
        beside_glass = cv2.countNonZero(rim & ~picture.stained[box])
        if beside_glass < _EDGE * _SHORTEST_UM / mpp:
            continue
        depth = _distance_to(~whole) * (core > 0)
        _, saturation, value = np.median(hsv[box][core > 0], axis=0)
        may_be_stain = pen in _LIKE_STAINS and saturation < _VIVID_SATURATION
        # A line may lie mostly on tissue, but a round thing at its edge is part of it.
        is_round = cv2.countNonZero(whole) < 8 * depth.max() ** 2
        if is_round and (may_be_stain or beside_glass < cv2.countNonZero(rim) / 3):
            continue
        is_vivid = pen not in _LIKE_STAINS and (saturation >= _VIVID_SATURATION or value <= _DARK)
        if 2 * depth.max() * mpp > (_WIDEST_UM if is_vivid else _WIDEST_PALE_UM):
            continue
        if _is_blank(picture, box, depth):
            yield box, whole, is_vivid


def _is_blank(picture: Picture, box: tuple[slice, slice], depth: Array) -> bool:
    """At five places in the middle of a mark. `depth` is the distance from its edge."""
    deep = np.argwhere(depth >= 0.7 * depth.max())
    places = np.add(deep[len(deep) // 10 :: len(deep) // 5 + 1], (box[0].start, box[1].start))
    return picture.is_blank(places[:, ::-1] + 0.5)


def _hairlines(picture: Picture) -> Mask:
    """These are all edge. One is a single curve, where tissue branches, and is evenly dark."""
    stained, found = picture.stained, np.zeros_like(picture.stained)
    wide = most_within(opened(stained, _HAIRLINE), 2)
    thin = stained & ~wide & above(picture.shade, _FAINTEST_LINE)
    for box, part in _parts(thin, 2 * _EDGE):
        if not _is_long_or_a_link(part, wide[box], picture.mpp):
            continue
        outlines, _ = cv2.findContours(part, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        length = sum(cv2.arcLength(each, True) for each in outlines)
        hull = cv2.convexHull(np.concatenate(outlines))
        if length > _MOST_LOOPS * cv2.arcLength(hull, True):
            continue
        # Only its middle has the ink's full colour.
        hsv = _hsv(cv2.erode(picture.image[box], np.ones((3, 3))), picture.glass[box])
        shares = {pen: each[part > 0].mean() / 255 for pen, each in _by_pen(hsv).items()}
        if sum(shares.values()) < _MOSTLY:
            continue
        # A coverslip's edge is grey and long, and may be uneven.
        is_long = max(part.shape) * picture.mpp >= _SHORTEST_EDGE_UM
        is_edge = is_long and np.median(hsv[part > 0, 1]) <= _GREY_SATURATION
        peak = most_within(cv2.blur(picture.shade[box], (3, 3)), 2)[part > 0]
        low, usual, high = np.percentile(peak, (25, 50, 90))
        if not (is_edge or high - low <= _MOST_UNEVENNESS * usual):
            continue
        # What has a stain's colour, or is wide enough for a closer look, may be a sliver of tissue.
        is_fine = cv2.countNonZero(part) <= length * (_EDGE + 1)
        is_sure = is_fine and sum(shares[pen] for pen in _LIKE_STAINS) < _MOSTLY / 2
        if is_sure or _is_blank(picture, box, _distance_to(~part)):
            found[box] |= part
    return found


def _is_long_or_a_link(part: Mask, wide: Mask, mpp: float) -> bool:
    """Between two sections, little of a line may show."""
    if max(cv2.boundingRect(part)[2:]) * mpp >= _SHORTEST_UM:
        return True
    return cv2.connectedComponents(_touching(wide, most_within(part, 1)))[0] > 2


def _lifted(picture: Picture, smooth: Mask, marks: Mask, tinted: Mask, unlike: Mask) -> Ink:
    """Under ink lies whatever is nearest beside it: tissue or glass."""
    stained = picture.stained
    blurred = grown(tinted, _EDGE)
    # A soft rim is part of the mark, and so are the crumbs that a pen leaves along it.
    crumbs = grown(blurred, 2 * _EDGE) & stained & ~opened(stained & ~blurred, _EDGE)
    covered = (blurred | crumbs) & ~opened(unlike & ~tinted, 1)
    beside = stained & ~covered
    clear = opened(beside & ~blurred, 1)
    # Gaps within tissue are not glass that a mark could lie on.
    glass = opened(~stained, _EDGE + 1) & ~covered
    on_tissue = above(_distance_to(glass) - _distance_to(clear), -_EDGE / 2)
    shows = opened(stained & ~smooth & ~marks, _EDGE + 1)
    on_glass = marks & ~on_tissue
    middle = on_glass & _peaks(picture.shade)
    if not middle.any():
        return Ink(stained, middle)
    difference = largest_channel(cv2.absdiff(picture.image, spread(picture.image, middle > 0)))
    is_opaque = tinted & ~above(difference, _SAME_COLOR)
    bare = grown(on_glass | (is_opaque & ~shows), 2)
    seen = beside | (shows & ~bare) | (stained & on_tissue & ~grown(bare, 2))
    # Under bare ink, only what lies between two parts of a section is tissue.
    width = 1.5 * (_distance_to(~marks).max() + 2 * _EDGE)
    far = above(_distance_to(opened(seen, 1)), width)
    tissue: Array = seen | (stained & on_tissue & above(_distance_to(far), width - 1))
    tissue &= ~(covered & grown(_gaps(clear, covered & stained), 2 * _EDGE))
    # What is left along a mark, and has only its colour, is more of it.
    proof: Array = tissue & (unlike | shows | ~grown(blurred, _EDGE))
    return Ink(tissue & _touching(grown(tissue, 2), proof), bare)


def _peaks(shade: Array) -> Mask:
    return ~above(cv2.subtract(most_within(shade, 2), shade), _SAME_COLOR)


def _unlike_ink(picture: Picture, marks: Mask) -> Mask:
    """The pixels that are no blend of the glass and the nearest mark."""
    if not (middle := marks & _peaks(picture.shade)).any():
        return picture.stained
    own, pen = (
        cv2.subtract(picture.glass, each, dtype=cv2.CV_32F)
        for each in (picture.image, spread(picture.image, middle > 0))
    )
    share = np.einsum("...c,...c", own, pen) / (np.einsum("...c,...c", pen, pen) + 1)
    return above(largest_channel(cv2.convertScaleAbs(own - share[..., None] * pen)), _SAME_COLOR)


def _gaps(tissue: Mask, covered: Mask) -> Mask:
    """The midlines between pieces that go on side by side beyond a mark, about as close.

    The two parts of a section that a mark crosses face each other under the mark alone.
    """
    distance, nearest = cv2.distanceTransformWithLabels(~grown(tissue, 2), cv2.DIST_L2, 5)
    labels = nearest.astype(np.float32)
    low, high = (each(labels, np.ones((2, 2))) for each in (cv2.erode, cv2.dilate))
    midline = low != high
    pair = np.unique(low[midline] + 1j * high[midline], return_inverse=True)[1]
    apart, is_covered = distance[midline], covered[midline] > 0
    closest = np.full(pair.max(initial=0) + 1, np.inf)
    np.minimum.at(closest, pair[is_covered], apart[is_covered])
    over_glass = np.bincount(pair, ~is_covered & (apart <= _AS_CLOSE * closest[pair]), 1)
    gaps = np.zeros_like(covered)
    gaps[midline] = 255 * (over_glass > 2 * closest + _EDGE)[pair]
    return gaps


def _hsv(image: Array, glass: Array) -> Array:
    return cv2.cvtColor(cv2.divide(image, glass, scale=255), cv2.COLOR_RGB2HSV)


def _by_pen(hsv: Array) -> dict[str, Mask]:
    return {
        pen: np.asarray(reduce(cv2.max, (cv2.inRange(hsv, r[::2], r[1::2]) for r in ranges)))
        for pen, ranges in _PENS.items()
    }


def _smooth(grain: Array, noise: float) -> Mask:
    return ~above(cv2.blur(grain, (3, 3)), _MOST_GRAIN + 2 * noise)


def _parts(mask: Mask, shortest: float) -> Iterator[tuple[tuple[slice, slice], Array]]:
    """The longest connected parts, each as a box with a margin and its mask there."""
    outlines, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    whole = Window(0, 0, *mask.shape[::-1])
    for outline in sorted(outlines, key=len, reverse=True)[:_MOST_MARKS]:
        window = Window(*cv2.boundingRect(outline))
        is_hole = cv2.contourArea(outline, oriented=True) > 0
        if max(window.shape) >= shortest and not is_hole:
            window = window.grown(3 * _EDGE + 1).intersection(whole)
            part = mask[window.within(whole)].copy()
            cv2.floodFill(part, None, (outline[0, 0] - window[:2]).tolist(), 1, flags=8)
            yield window.within(whole), cv2.inRange(part, 1, 1)


def _touching(mask: Mask, seeds: Mask) -> Mask:
    count, found = cv2.connectedComponents(mask)
    labels = np.asarray(found, np.int32)
    is_hit = np.zeros(count, np.uint8)
    is_hit[labels[(seeds & mask) > 0]] = 255
    return is_hit[labels]


def _distance_to(mask: Mask) -> Array:
    return cv2.distanceTransform(~mask, cv2.DIST_L2, 5)
