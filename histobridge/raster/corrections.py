"""Colour normalisation and the correction of darkened areas, as a view on a slide."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import msgspec
import numpy as np

from histobridge.raster.grid import Geometries, Grid, Pixels, Raster, Window
from histobridge.raster.rasterizing import PolygonRaster
from histobridge.raster.slides import Slide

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
            self.gain = _Gain(_gain_by_cell(overview), grid.downsample * _CELL)
        if corrections.color_target:
            mean, spread = self.color_statistics()
            scale = np.clip(
                np.divide(corrections.color_target[1], np.maximum(spread, 0.5)), 0.25, 4
            )
            self.lab_matrix = np.column_stack(
                [np.diag(scale), corrections.color_target[0] - scale * mean]
            )

    def color_statistics(self) -> Pixels:
        """The tissue's mean and spread in CIELAB before normalisation, as two rows."""
        image, grid = self.slide.overview(_OVERVIEW_SIDE)
        lab = _to_lab(self.gain.applied(image, grid, grid.window) if self.gain else image)
        inside = PolygonRaster(self._tissue, 1, grid).read(grid.window) > 0
        pixels = lab[inside] if inside.any() else lab.reshape(-1, 3)
        return np.array([pixels.mean(axis=0, dtype=float), pixels.std(axis=0, dtype=float)])

    def view(self, grid: Grid) -> Raster:
        view = self.slide.view(grid)
        return (
            view if self.gain is None and self.lab_matrix is None else _Corrected(grid, view, self)
        )


def _to_lab(image: Pixels) -> Pixels:
    return cv2.cvtColor(image * np.float32(1 / 255), cv2.COLOR_RGB2Lab)


@dataclass(frozen=True)
class _Corrected:
    grid: Grid
    source: Raster
    corrections: CorrectedSlide

    def read(self, window: Window) -> Pixels:
        image = self.source.read(window)
        if gain := self.corrections.gain:
            image = gain.applied(image, self.grid, window)
        if self.corrections.lab_matrix is not None:
            lab = cv2.transform(_to_lab(image), self.corrections.lab_matrix)
            image = cv2.convertScaleAbs(cv2.cvtColor(lab, cv2.COLOR_Lab2RGB), alpha=255)
        return image


@dataclass(frozen=True)
class _Gain:
    cells: Pixels
    cell_size: float
    """In slide pixels."""

    def applied(self, image: Pixels, grid: Grid, window: Window) -> Pixels:
        step = grid.downsample / self.cell_size
        x, y = ((edge + 0.5) * step - 0.5 for edge in window[:2])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        matrix = np.array([[step, 0, x], [0, step, y]])
        gain = cv2.warpAffine(self.cells, matrix, window[2:], None, flags, cv2.BORDER_REPLICATE)
        return cv2.convertScaleAbs(image * gain[..., None])


def _gain_by_cell(overview: Pixels) -> Pixels:
    """Shade dims glass and lumens without tinting them. Stain always tints."""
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
