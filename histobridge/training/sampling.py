"""Training patches, read straight from the slides and balanced by class."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
import shapely

from histobridge.raster.grid import Geometries, Grid, Pixels, Window
from histobridge.raster.levels import TileCache
from histobridge.raster.masks import IGNORED
from histobridge.raster.rasterizing import PolygonRaster
from histobridge.raster.slides import SlideView
from histobridge.study.entries import unannotated_value
from histobridge.study.manifest import Study
from histobridge.training.augmentation import AUGMENTATIONS, Pair
from histobridge.training.parts import Part, points_in
from histobridge.training.planning import Plan

_POINTS_PER_POOL = 30_000
_CACHE_MEGABYTES = 768
_OPEN_SLIDES = 200


class Targets:
    """What the network should answer on one part: labels, with rims marked if the plan says so."""

    def __init__(self, part: Part, grid: Grid, values: dict[str, int], boundary: int) -> None:
        rank, fill = part.slide.rank, unannotated_value(part.slide)
        self.grid, self._boundary, self._rim_value = grid, boundary, len(values) + 1
        self._labels = part.labels.raster(grid, values, rank=rank, unannotated=fill)
        if boundary:
            geometries, rows = part.labels.paint_order(rank)
            self._numbers = PolygonRaster(geometries, rows + 1, grid, dtype=np.float32)

    def read(self, window: Window) -> Pixels:
        labels = np.array(self._labels.read(window))
        if self._boundary:
            context = window.grown(self._boundary)
            numbers = np.array(self._numbers.read(context))
            shape = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * self._boundary + 1,) * 2)
            on_edge = (
                cv2.morphologyEx(numbers, cv2.MORPH_GRADIENT, shape)[window.within(context)] > 0
            )
            labels[on_edge & (labels > 0) & (labels != IGNORED)] = self._rim_value
        return labels


@dataclass(frozen=True)
class _Pool:
    points: Pixels
    parts: Pixels


class Sampler:
    """A batch depends only on the seed and its number, so threads may make them in any order."""

    def __init__(self, study: Study, parts: list[Part], plan: Plan, seed: int) -> None:
        self._study, self._parts, self._plan, self._seed = study, parts, plan, seed
        self._cache = TileCache(_CACHE_MEGABYTES)
        self._rasters = lru_cache(_OPEN_SLIDES)(self._open)
        rng = np.random.default_rng(seed)
        by_class = (
            [part.labels.objects.geometries[part.labels.objects.classes == name] for part in parts]
            for name in study.classes
        )
        # The square root lets small objects be seen without starving large regions.
        self._objects = [pool for found in by_class if (pool := self._pool(found, 0.5, rng))]
        self._tissue = self._pool([part.known_tissue for part in parts], 1, rng) or self._objects[0]

    def batch(self, number: int) -> Pair:
        """N×H×W×3 images and N×H×W labels, as bytes."""
        recipe, rng = self._plan.recipe, np.random.default_rng((self._seed, number))
        pairs = []
        for slot in range(number * recipe.batch, (number + 1) * recipe.batch):
            turn = int(slot * recipe.object_share)
            on_object = int((slot + 1) * recipe.object_share) > turn
            pool = self._objects[turn % len(self._objects)] if on_object else self._tissue
            pairs.append(self._patch(pool, rng))
        return np.stack([image for image, _ in pairs]), np.stack([labels for _, labels in pairs])

    def _patch(self, pool: _Pool, rng: np.random.Generator) -> Pair:
        recipe, row = self._plan.recipe, rng.integers(len(pool.points))
        image, targets = self._rasters(int(pool.parts[row]))
        grid = image.grid
        centre = pool.points[row] / grid.downsample + rng.uniform(-0.3, 0.3, 2) * recipe.patch
        size = np.array([grid.width, grid.height])
        inset = np.minimum(size, 0.8 * recipe.patch) / 2
        centre = np.clip(centre, inset, size - inset)

        def read(side: int) -> Pair:
            x, y = (centre - side / 2).round().astype(int).tolist()
            window = Window(x, y, side, side)
            return image.read(window), targets.read(window)

        return AUGMENTATIONS[recipe.augmentation](read, recipe.patch, rng)

    def _open(self, index: int) -> tuple[SlideView, Targets]:
        part = self._parts[index]
        slide = self._study.open_slide(part.slide, self._cache)
        grid = slide.grid(self._plan.mpp)
        return slide.view(grid), Targets(part, grid, self._study.values, self._plan.boundary)

    def _pool(
        self, found: list[Geometries], power: float, rng: np.random.Generator
    ) -> _Pool | None:
        geometries = np.concatenate(found)
        if not len(geometries):
            return None
        parts = np.repeat(np.arange(len(found)), [len(each) for each in found])
        mpp = np.array([part.slide.mpp for part in self._parts])[parts]
        weights = (shapely.area(geometries) * mpp**2) ** power
        points, rows = points_in(geometries, weights, _POINTS_PER_POOL, rng)
        regions = np.array([part.labels.region for part in self._parts])
        inside = shapely.intersects_xy(regions[parts[rows]], points)
        return _Pool(points[inside], parts[rows][inside]) if inside.any() else None
