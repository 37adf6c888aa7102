"""What lies behind the tissue: glass of any tint and lighting, and a scanner's fill.

Both are sheets: stretches of an overview without texture or an edge. Lighting changes slowly, so
it stays within one sheet, while even the faintest tissue has an edge that parts it from the glass.
Colours are 8-bit levels.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from histobridge.slides.overviews import Mask, Probe, largest_channel, most_within, opened, spread
from histobridge.support.arrays import Array

# Sheets are made of cells of this many pixels, in which noise averages out.
_CELL = 4
_MOST_GRAIN, _MOST_SLOPE, _MOST_BEND = 2.2, 3, 1.3
_LEAST_CELLS, _LEAST_SHARE = 12, 0.01
# Glass may be cream, grey or bluish, but hardly pink: that is eosin.
_MOST_TINT, _MOST_BLUE, _MOST_PINK, _GREY = 48, 32, 12, 14
_DARKEST = 150
_SAME, _BLOTCH, _DISTINCT = 4, 6, 14
# Corners for each cell of an outline. A disc has about 0.6.
_MOST_CORNERS = 0.3


@dataclass(frozen=True)
class Background:
    glass: Array
    """The colour that each pixel would have with nothing on it."""
    fill: Mask
    """What the scanner skipped."""
    noise: float
    """How much the glass varies from pixel to pixel."""
    blotches: float
    """How much darker it may be in places, as where embedding medium is left on it."""


def find_background(image: Array, grain: Array, is_blank: Probe) -> Background | None:
    """None if the image has neither glass nor fill."""
    sheets = _Sheets(image, grain)
    is_fill = _fills(sheets)
    glass = _glass(sheets, is_fill, is_blank)
    # Glass that is perfectly flat has no seam, unless with a fill of another colour.
    is_glass = sheets.count(glass) > 0
    is_fill &= ~(is_glass & (sheets.light <= sheets.light[is_glass].min(initial=255) + _SAME))
    if not glass.any():
        is_fill &= ~sheets.is_clear | sheets.is_pure
    if np.count_nonzero(glass) + sheets.size[is_fill].sum() < _LEAST_SHARE * glass.size:
        return None
    fill = np.zeros_like(grain)
    for color in {tuple(each) for each in sheets.color[is_fill].round()}:
        fill |= opened(cv2.inRange(image, np.subtract(color, 1), np.add(color, 1)), 2)
    if not glass.any():
        return Background(np.full_like(image, 255), fill, 0, 0)
    colors = cv2.resize(spread(sheets.cells, glass), None, fx=_CELL, fy=_CELL)
    blotches = _BLOTCH * np.mean(sheets.labels[glass] == 0)
    return Background(
        colors[: len(fill), : fill.shape[1]], fill, sheets.grain[glass].mean(), blotches
    )


class _Sheets:
    """`cells`, `grain`, `slope` and `labels` are pictures. The others have a row for each sheet,
    after a row 0 for all that is no sheet."""

    def __init__(self, image: Array, grain: Array) -> None:
        self.cells, self.grain = _by_cell(image), _by_cell(cv2.multiply(grain, 8)) / np.float32(8)
        steps = cv2.morphologyEx(self.cells, cv2.MORPH_GRADIENT, np.ones((3, 3)))
        self.slope = largest_channel(steps)
        is_level = (self.slope <= _MOST_SLOPE) | _is_ramp(self.cells[..., 1], self.slope)
        found = _labelled(is_level & (self.grain <= _MOST_GRAIN))
        is_large = np.bincount(found.ravel()) >= _LEAST_CELLS
        is_large[0] = False
        self.labels = (np.cumsum(is_large) * is_large)[found]
        self.size = np.maximum(np.bincount(self.labels.ravel()), 1)
        is_sheet = np.arange(len(self.size)) > 0

        self.color = np.column_stack([self.mean(channel) for channel in cv2.split(self.cells)])
        variance = self.mean(np.square(self.cells[..., 1], dtype=float)) - self.color[:, 1] ** 2
        self.unevenness = np.sqrt(np.maximum(variance, 0))
        is_still = self.count((self.slope == 0) & (self.grain == 0)) > 0.6 * self.size
        self.is_flat = is_sheet & is_still & (self.unevenness < 1)
        self.light, self.tint, self.pink = _traits(self.color)
        self.is_clear = is_sheet & _is_clear(self.color)
        self.is_pure = self.is_flat & ((self.light >= 253.5) | (self.light + self.tint <= 1))

        border = np.ones(found.shape, bool)
        border[1:-1, 1:-1] = False
        self.at_border = is_sheet & (self.count(border) > 0)
        inside = (self.labels > 0).view(np.uint8)
        block = cv2.boxFilter(inside, -1, (2, 2), normalize=False, borderType=cv2.BORDER_REPLICATE)
        owner = cv2.dilate(self.labels.astype(np.float32), np.ones((2, 2)))
        corners, outline = (
            np.bincount(owner[where].astype(int), minlength=len(self.size))
            for where in (block % 2 == 1, block % 4 > 0)
        )
        self.is_straight = corners <= _MOST_CORNERS * outline
        # An edge is a few cells wide, so what is wider and grainy has texture. Without any
        # texture or noise this is a drawing, where being flat says nothing.
        has_texture = _cores(self.grain > _MOST_GRAIN / 4).mean() > 0.002
        self.is_scan = has_texture or (self.is_clear & ~is_still).any()

    def mean(self, values: Array) -> Array:
        return np.bincount(self.labels.ravel(), values.ravel()) / self.size

    def count(self, where: Array) -> Array:
        return np.bincount(self.labels[where], minlength=len(self.size))


def _fills(sheets: _Sheets) -> Array:
    """The sheets that are pure white or black, or flat margins with a scanner's straight edges."""
    is_margin = sheets.is_flat & sheets.at_border & sheets.is_straight
    lightest = sheets.light[sheets.is_clear].max(initial=0)
    is_dim = (sheets.tint <= _GREY) & (sheets.light < lightest - _DISTINCT)
    is_lightest = sheets.is_clear & (sheets.light == lightest)
    is_eosin = (sheets.pink > _MOST_PINK) & (sheets.light > 0)
    return sheets.is_pure | (is_margin & ~is_eosin & (is_dim | is_lightest | sheets.is_scan))


def _glass(sheets: _Sheets, is_fill: Array, is_blank: Probe) -> Array:
    """The cells that show the glass's colour."""
    glass = _glass_along_fill(sheets, is_fill)
    others = sheets.is_clear & ~(is_fill & glass.any())
    glass |= (others & (sheets.count(glass) > 0))[sheets.labels]
    if not glass.any() and others.any():
        # Smooth pale tissue may outnumber the glass, but is never lighter.
        is_large = others & (sheets.size >= 0.1 * sheets.size[others].max())
        glass = sheets.labels == np.argmax(sheets.color.sum(axis=1) * is_large)
    places = np.flatnonzero(glass)
    if not len(places):
        return glass
    places = np.column_stack(np.divmod(places[:: len(places) // 5 + 1], glass.shape[1]))
    is_tinted = np.ptp(cv2.mean(sheets.cells, glass.view(np.uint8))[:3]) > _GREY
    if is_tinted and not is_blank((places[:, ::-1] + 0.5) * _CELL):
        return np.zeros_like(glass)
    if not (others & (sheets.count(glass) < sheets.size)).any():
        return glass
    shade = sheets.mean(largest_channel(cv2.subtract(spread(sheets.cells, glass), sheets.cells)))
    # Glass that is cut off from the rest may be lit differently, if the lighting varies at all.
    unevenness = np.maximum(sheets.unevenness, sheets.cells[..., 1][glass].std())
    is_alike = shade <= _SAME + 4 * unevenness * sheets.at_border
    # Beyond a coverslip, the glass has another shade.
    is_beyond = sheets.at_border & sheets.is_straight & (shade > _DISTINCT) & (sheets.pink <= _SAME)
    return glass | (others & (is_alike | (is_beyond & sheets.is_scan)))[sheets.labels]


def _glass_along_fill(sheets: _Sheets, is_fill: Array) -> Array:
    """A scanner stops in the glass around the tissue, which may be too narrow to be a sheet.

    Faint tissue on flat glass looks much the same, but holds no other tissue.
    """
    fill = is_fill[sheets.labels]
    if not fill.any():
        return fill
    seam = _near(fill, 2)
    bare = (sheets.grain <= _MOST_GRAIN) & _is_clear(sheets.cells) & ~seam
    if not (sheets.is_scan or sheets.is_pure[is_fill].any()):
        # In a drawing, what is much darker than a flat ground is tissue.
        bare &= sheets.cells[..., 1] >= sheets.color[is_fill, 1].max() - 2 * _DISTINCT
    along = _near(seam, 2)
    # A sheet that lies within the glass is smooth tissue.
    bare &= (sheets.labels == 0) | (sheets.count(along) > 0)[sheets.labels]
    labels = _labelled(bare)
    # What is flat and dark is an object or ink, which faint tissue may hold too.
    is_dark = sheets.cells.min(axis=2) < _DARKEST / 2
    by_tissue = _near(_cores(~bare & ~seam & (sheets.is_scan | ~_near(is_dark, 1))), 5)
    # Unless the straight edges of a scan show it to be fill, only very even glass is sure.
    is_straight = sheets.size[is_fill & sheets.is_straight].sum() > sheets.size[is_fill].sum() / 2
    is_even = sheets.slope <= _MOST_SLOPE * (3 if is_straight else 1)
    size, even, on_tissue, on_fill = (
        np.bincount(labels[where], minlength=labels.max() + 1)
        for where in (bare, is_even, by_tissue, along)
    )
    tissue_on_fill = np.count_nonzero(by_tissue & seam)
    holds_tissue = on_tissue > 0.4 * np.minimum(on_fill, tissue_on_fill)
    return (holds_tissue & (even > size / 2))[labels] & bare & along


def _is_ramp(green: Array, slope: Array) -> Array:
    """Steep all around but without a bend, as in the corners of a vignette."""
    is_steep = _cores((slope >= _MOST_SLOPE - 1) & (slope <= 3 * _MOST_SLOPE))
    continued = np.pad(green.astype(np.float32), 2, "reflect", reflect_type="odd")
    bend = np.abs(continued - cv2.blur(continued, (5, 5)))[2:-2, 2:-2]
    return is_steep & ~_near(bend > _MOST_BEND, 1)


def _traits(colors: Array) -> tuple[Array, Array, Array]:
    """The darkest channel, how far the others are above it, and the lack of green."""
    red, green, blue = np.moveaxis(colors.astype(np.float32), -1, 0)
    light = np.minimum(np.minimum(red, blue), green)
    return light, np.maximum(np.maximum(red, blue), green) - light, np.minimum(red, blue) - green


def _is_clear(colors: Array) -> Array:
    light, tint, pink = _traits(colors)
    is_blue = colors[..., 2] > colors[..., 0]
    most_tint = np.where(is_blue, _MOST_BLUE, _MOST_TINT)
    return (light >= _DARKEST) & (tint <= most_tint) & (pink <= _MOST_PINK)


def _by_cell(image: Array) -> Array:
    down, across = (-side % _CELL for side in image.shape[:2])
    whole = cv2.copyMakeBorder(image, 0, down, 0, across, cv2.BORDER_REPLICATE)
    # Halving is several times quicker than any other factor.
    for _ in range(_CELL // 2):
        whole = cv2.resize(whole, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return whole


def _labelled(cells: Array) -> Array:
    return cv2.connectedComponents(cells.view(np.uint8), connectivity=4)[1]


def _near(cells: Array, reach: int) -> Array:
    return most_within(cells.view(np.uint8), reach) > 0


def _cores(cells: Array) -> Array:
    return ~_near(~cells, 2)
