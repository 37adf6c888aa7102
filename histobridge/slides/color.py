"""A slide's colour: correcting it, and noticing when it is unlike the training slides'."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import msgspec
import numpy as np
import shapely

from histobridge.geometry import Geometries, points_in
from histobridge.raster.grid import Computed, Grid, Raster, Window
from histobridge.raster.rasterize import PolygonRaster
from histobridge.slides.slide import Slide
from histobridge.support.arrays import Array
from histobridge.support.parallel import map_ahead

_OVERVIEW_SIDE = 1024
# Clear glass is looked for in cells of this many overview pixels.
_CELL = 16
_MOST_TINT, _DARKEST_SHADE = 0.07, 0.45

Triple = tuple[float, float, float]


class Corrections(msgspec.Struct, frozen=True):
    darkened_areas: bool = False
    color_target: tuple[Triple, Triple] | None = None
    """The mean and spread, in CIELAB, to which each slide's tissue is brought (Reinhard)."""


class CorrectedSlide:
    """The corrections come from the whole slide, so they never depend on the window."""

    def __init__(self, slide: Slide, tissue: Geometries, corrections: Corrections) -> None:
        self.slide, self._tissue = slide, tissue
        self.gain: _Gain | None = None
        self.lab_matrix = None
        if corrections.darkened_areas:
            overview, grid = slide.overview(_OVERVIEW_SIDE)
            self.gain = _Gain(_gain_by_cell(overview), grid.coarser(_CELL))
        if corrections.color_target:
            mean, spread = self.color_statistics()
            scale = np.clip(
                np.divide(corrections.color_target[1], np.maximum(spread, 0.5)), 0.25, 4
            )
            self.lab_matrix = np.column_stack(
                [np.diag(scale), corrections.color_target[0] - scale * mean]
            )

    def color_statistics(self) -> Array:
        """The tissue's mean and spread in CIELAB before normalisation, as two rows."""
        image, grid = self.slide.overview(_OVERVIEW_SIDE)
        lab = _to_lab(self.gain.applied(image, grid, grid.window) if self.gain else image)
        inside = PolygonRaster(self._tissue, 1, grid).read(grid.window) > 0
        pixels = lab[inside] if inside.any() else lab.reshape(-1, 3)
        return np.array([pixels.mean(axis=0, dtype=float), pixels.std(axis=0, dtype=float)])

    def view(self, grid: Grid) -> Raster:
        view = self.slide.view(grid)
        if self.gain is None and self.lab_matrix is None:
            return view
        return Computed(grid, lambda window: self._corrected(view.read(window), grid, window))

    def _corrected(self, image: Array, grid: Grid, window: Window) -> Array:
        if self.gain:
            image = self.gain.applied(image, grid, window)
        if self.lab_matrix is not None:
            lab = cv2.transform(_to_lab(image), self.lab_matrix)
            image = cv2.convertScaleAbs(cv2.cvtColor(lab, cv2.COLOR_Lab2RGB), alpha=255)
        return image


def _to_lab(image: Array) -> Array:
    return cv2.cvtColor(image * np.float32(1 / 255), cv2.COLOR_RGB2Lab)


@dataclass(frozen=True)
class _Gain:
    cells: Array
    grid: Grid

    def applied(self, image: Array, grid: Grid, window: Window) -> Array:
        step = np.divide(grid.scale, self.grid.scale)
        corner = np.add(window[:2], 0.5) * step - 0.5
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        matrix = np.column_stack([np.diag(step), corner])
        gain = cv2.warpAffine(self.cells, matrix, window[2:], None, flags, cv2.BORDER_REPLICATE)
        return cv2.convertScaleAbs(image * gain[..., None])


def _gain_by_cell(overview: Array) -> Array:
    """How much to brighten each cell. Pixels that are dim but grey are shaded glass, not stain."""
    brightest = overview.max(axis=2).astype(np.float32)
    clear = np.where(np.ptp(overview, axis=2) <= _MOST_TINT * brightest, brightest, 0)
    padded = np.pad(clear, [(0, -side % _CELL) for side in clear.shape])
    white = padded.reshape(-1, _CELL, padded.shape[1] // _CELL, _CELL).max(axis=(1, 3))
    usual = np.percentile(white[white > 0], 75) if white.any() else 1
    known = white >= _DARKEST_SHADE * usual
    gain = np.where(known, np.maximum(usual / np.maximum(white, 1), 1), 0).astype(np.float32)
    # Cells without glass follow their neighbours, and far from any they stay as they are.
    total, weight = (cv2.GaussianBlur(each, (0, 0), 2) for each in (gain, known.astype(np.float32)))
    return np.where(known, gain, (total + 0.01) / (weight + 0.01)).astype(np.float32)


# For each number: the difference that counts as 1, and the words for less and for more.
_TRAITS = (
    (0.6, "paler", "darker"),
    (0.045, "of another hue", "of another hue"),
    (0.045, "of another hue", "of another hue"),
    (0.5, "lower in contrast", "higher in contrast"),
    (0.4, "more blurred", "sharper"),
    (0.4, "coarser in texture", "finer in texture"),
)
_FAR, _ENOUGH_FOR_SPREAD = 1.25, 8
_PATCH, _PATCHES = 64, 24
_LEAST_DENSITY = 0.08
DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)
"""The optical density of each 8-bit level."""


def appearance_of(view: Raster, tissue: Geometries) -> list[float] | None:
    """The median over patches spread through the tissue, or None if none holds any stain."""
    windows = _spread_windows(view, tissue)
    found = [each for each in map_ahead(lambda w: _traits(view.read(w)), windows) if each]
    return np.median(found, axis=0).round(4).tolist() if found else None


def differences(appearance: Sequence[float], known: Sequence[Sequence[float]]) -> list[str]:
    """How a slide differs from the most similar known one. Nothing if it is close to any."""
    units = np.array([unit for unit, _, _ in _TRAITS])
    own, others = np.divide(appearance, units), np.divide(known, units)
    distances = np.linalg.norm(others - own, axis=1)
    limit = _FAR
    if len(others) >= _ENOUGH_FOR_SPREAD:  # slides from many labs make a wider range usual
        nearest = np.sort(np.linalg.norm(others[:, None] - others, axis=2))[:, 1]
        limit = max(limit, 1.25 * np.percentile(nearest, 75))
    if distances.min() <= limit:
        return []
    gaps = own - others[distances.argmin()]
    largest = np.abs(gaps) >= 0.6 * np.abs(gaps).max()
    words = (
        _TRAITS[row][2] if gaps[row] > 0 else _TRAITS[row][1] for row in np.flatnonzero(largest)
    )
    return list(dict.fromkeys(words))


def _spread_windows(view: Raster, tissue: Geometries) -> list[Window]:
    area = shapely.area(tissue)
    if not area.sum():
        return []
    points, _ = points_in(tissue, area, _PATCHES, np.random.default_rng(0))
    corners = (points / view.grid.scale - _PATCH / 2).astype(int).tolist()
    return [Window(x, y, _PATCH, _PATCH).intersection(view.grid.window) for x, y in corners]


def _traits(image: Array) -> list[float] | None:
    density = DENSITY[image]
    total = density.mean(axis=2)
    stained = total > _LEAST_DENSITY
    if stained.sum() < 16 or total[stained].std() < 1e-3:
        return None
    mean = density[stained].mean(axis=0, dtype=float)
    blurred = [total, *(cv2.GaussianBlur(total, (0, 0), sigma) for sigma in (1, 2.5, 6))]
    fine, middle, coarse = (np.log((blurred[i] - blurred[i + 1])[stained].std()) for i in range(3))
    strength = np.log(mean.mean())
    red, green, blue = mean / mean.sum()
    hue = (red - blue) / np.sqrt(2), (2 * green - red - blue) / np.sqrt(6)
    return [*map(float, (strength, *hue, middle - strength, fine - middle, middle - coarse))]
