"""Synthetic lung-like slides, on which both detail and context matter. They are drawings.

Two kinds of cell have the same mean colour and differ only up close. Large lumens are all blank
up close, so only the distant wall tells a vessel from an airway.
"""

from pathlib import Path

import numpy as np
import shapely

import histobridge
from histobridge.annotations import Annotations
from histobridge.demo.biopsies import GLASS, blob, dots, fill, save_slide, scatter
from histobridge.support.arrays import Array

COLORS = {
    "Alveolus": (0, 170, 255),
    "Vessel": (255, 80, 0),
    "Airway": (0, 200, 0),
    "Macrophage": (255, 200, 0),
    "Lymphocyte": (0, 60, 255),
}
MPP = 1.0

_SEPTUM, _MUSCLE, _EPITHELIUM = (222, 160, 196), (216, 96, 128), (128, 92, 176)
_DARK, _LIGHT, _MIDDLE = (70, 40, 110), (210, 160, 210), (150, 108, 166)
# The radii of one slide's vessels, and of its airways, as shares of its side.
_RADII = {"Vessel": (0.17, 0.06, 0.03, *[0.012] * 5, *[0.006] * 10), "Airway": (0.17, 0.06, 0.03)}


def make_lung(path: Path, *, seed: int, side: int = 2048) -> Annotations:
    """Write a pyramidal TIFF and its ImageScope XML. Septa are background."""
    rng = np.random.default_rng(seed)
    image, whole = np.full((side, side, 3), _SEPTUM, np.uint8), shapely.box(0, 0, side, side)
    dots(image, whole, 1 / 150, 1, _DARK, rng)
    tubes = _place_tubes(side, rng)
    for name, outline in tubes:
        _draw_tube(image, name, outline, rng)
    alveoli = _alveoli(whole, shapely.union_all([outline for _, outline in tubes]), rng)
    for alveolus in alveoli:
        fill(image, alveolus, GLASS)
    cells = _draw_cells(image, alveoli, rng)
    classes, outlines = zip(*tubes, *(("Alveolus", each) for each in alveoli), *cells, strict=True)
    annotations = Annotations.of(outlines, classes=list(classes), colors=COLORS, mpp=MPP)
    save_slide(path, image, annotations, rng)
    return annotations


def _place_tubes(side: int, rng: np.random.Generator) -> list[tuple[str, shapely.Polygon]]:
    wanted = sorted(
        ((share, name) for name, shares in _RADII.items() for share in shares), reverse=True
    )
    placed: list[tuple[str, shapely.Polygon]] = []
    for share, name in wanted:
        for _ in range(200):
            radius = share * side * rng.uniform(0.8, 1.15)
            x, y = rng.uniform(1.2 * radius, side - 1.2 * radius, 2)
            outline = blob((x, y), (1.1 * radius, radius / 1.1), rng, 0.02, rng.uniform(0, 3))
            if not any(shapely.dwithin(outline, other, 20) for _, other in placed):
                placed.append((name, outline))
                break
    return placed


def _draw_tube(image: Array, name: str, outline: shapely.Polygon, rng: np.random.Generator) -> None:
    lumen = outline.buffer(-2 - 0.09 * np.sqrt(outline.area / np.pi))
    fill(image, outline, _MUSCLE if name == "Vessel" else _EPITHELIUM)
    dots(image, outline.difference(lumen), 1 / (200 if name == "Vessel" else 40), 1, _DARK, rng)
    fill(image, lumen, GLASS)


def _alveoli(whole: shapely.Polygon, tubes: shapely.Geometry, rng: np.random.Generator) -> Array:
    lattice = np.mgrid[0 : whole.bounds[2] : 80, 0 : whole.bounds[3] : 80].reshape(2, -1).T
    seeds = shapely.multipoints(lattice + rng.uniform(0, 80, lattice.shape))
    rooms = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seeds)), whole)
    rooms = shapely.difference(rooms, tubes)
    rounded = shapely.buffer(shapely.buffer(rooms, -12), 8, quad_segs=3)
    parts = shapely.get_parts(rounded)
    return parts[shapely.area(parts) > 300]


def _draw_cells(
    image: Array, alveoli: Array, rng: np.random.Generator
) -> list[tuple[str, shapely.Polygon]]:
    cells = []
    for alveolus in alveoli:
        room = alveolus.buffer(-10)
        for x, y in [] if room.is_empty else scatter(room, 1 / 1500, rng)[:1]:
            name = str(rng.choice(["Macrophage", "Lymphocyte"]))
            outline = shapely.Point(x, y).buffer(rng.uniform(3.5, 7), quad_segs=4)
            fill(image, outline, _MIDDLE if name == "Lymphocyte" else _LIGHT)
            if name == "Macrophage":
                # Pigment in grains of two pixels, which average to the lymphocyte's colour.
                row, column = np.mgrid[y - 7 : y + 8, x - 7 : x + 8]
                grains = ((row // 2 + column // 2) % 2 == 0) & (rng.random(row.shape) < 0.9)
                grains &= shapely.contains_xy(outline, column + 0.5, row + 0.5)
                image[row[grains], column[grains]] = _DARK
            cells.append((name, outline))
    return cells


def lung_study(folder):
    """Make `folder`/study from ten slides, and return the folder of three others to test on."""
    for seed in range(10):
        make_lung(folder / f"train/lung-{seed}.tif", seed=seed)
    for seed in range(100, 103):
        make_lung(folder / f"test/lung-{seed}.tif", seed=seed)
    histobridge.import_xml(folder / "train", folder / "study")
    return folder / "test"
