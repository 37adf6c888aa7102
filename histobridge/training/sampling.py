"""Training patches, read straight from the slides and balanced by class."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import cv2
import numpy as np
import shapely

from histobridge.geometry import Geometries, points_in
from histobridge.masks.files import IGNORED
from histobridge.raster.grid import Grid, Raster, Window
from histobridge.raster.rasterize import PolygonRaster
from histobridge.support.arrays import Array
from histobridge.training.augmentation import AUGMENTATIONS, Pair
from histobridge.training.parts import Part
from histobridge.training.recipe import Recipe

OPEN_SLIDES = 200
_POINTS_PER_POOL = 20_000


class Targets:
    """What the network should answer on one part: labels, with rims marked if the plan says so."""

    def __init__(self, part: Part, grid: Grid, values: dict[str, int], boundary: int) -> None:
        rank, fill = part.slide.rank, part.slide.unannotated_value
        self.grid, self._boundary, self._rim_value = grid, boundary, len(values) + 1
        self._labels = part.labels.raster(grid, values, rank=rank, unannotated=fill)
        if boundary:
            geometries, rows = part.labels.paint_order(rank)
            self._numbers = PolygonRaster(geometries, rows + 1, grid, dtype=np.float32)

    def read(self, window: Window) -> Array:
        labels = np.array(self._labels.read(window))
        if self._boundary:
            context = window.grown(self._boundary + 1)
            numbers = np.array(self._numbers.read(context))
            rim, wider = (
                cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
                for radius in (self._boundary, self._boundary + 1)
            )
            # Towards a neighbour the rim is a pixel wider, since that is where it matters.
            lowest = cv2.erode(np.where(numbers > 0, numbers, np.float32(np.inf)), wider)
            on_edge = (cv2.erode(numbers, rim) != numbers) | (cv2.dilate(numbers, wider) != lowest)
            on_edge = on_edge[window.within(context)]
            labels[on_edge & (labels > 0) & (labels != IGNORED)] = self._rim_value
        return labels


@dataclass(frozen=True)
class Layer:
    """One input of a network on one part, with its targets."""

    image: Raster
    targets: Raster
    size: int


@dataclass(frozen=True)
class _Pool:
    points: Array
    parts: Array


class Places:
    """Where patches may be centred: a pool of points for each class, and one for any tissue."""

    def __init__(self, parts: list[Part], classes: list[str], seed: int) -> None:
        self.parts, self._rng = parts, np.random.default_rng(seed)
        by_class = (
            [part.labels.objects.geometries[part.labels.objects.classes == name] for part in parts]
            for name in classes
        )
        # The square root lets small objects be seen without starving large regions.
        self.objects = [pool for found in by_class if (pool := self._pool(found, 0.5))]
        tissue = self._pool([part.known_tissue for part in parts], 1)
        self.tissue = tissue or self._pool([np.array([part.labels.region]) for part in parts], 1)

    def _pool(self, found: list[Geometries], power: float) -> _Pool | None:
        geometries = np.concatenate(found)
        if not len(geometries):
            return None
        parts = np.repeat(np.arange(len(found)), [len(each) for each in found])
        mpp = np.array([part.slide.mpp for part in self.parts])[parts]
        weights = (shapely.area(geometries) * mpp**2) ** power
        points, rows = points_in(geometries, weights, _POINTS_PER_POOL, self._rng)
        regions = np.array([part.labels.region for part in self.parts])
        inside = shapely.intersects_xy(regions[parts[rows]], points)
        return _Pool(points[inside], parts[rows][inside]) if inside.any() else None


class Sampler:
    """A batch depends only on the seed and its number, so threads may make them in any order."""

    def __init__(
        self, places: Places, layers_of: Callable[[Part], list[Layer]], recipe: Recipe, seed: int
    ) -> None:
        self._places, self._recipe, self._seed = places, recipe, seed
        self._layers = lru_cache(OPEN_SLIDES)(lambda index: layers_of(places.parts[index]))

    def batch(self, number: int) -> list[Pair]:
        """For each layer, N×H×W×channels images and N×H×W labels, as bytes."""
        recipe, rng = self._recipe, np.random.default_rng((self._seed, number))
        objects, samples = self._places.objects, []
        for slot in range(number * recipe.batch, (number + 1) * recipe.batch):
            turn = int(slot * recipe.object_share)
            on_object = objects and int((slot + 1) * recipe.object_share) > turn
            pool = objects[turn % len(objects)] if on_object else self._places.tissue
            assert pool
            samples.append(self._sample(pool, rng))
        return [
            (np.stack([image for image, _ in layer]), np.stack([labels for _, labels in layer]))
            for layer in zip(*samples, strict=True)
        ]

    def _sample(self, pool: _Pool, rng: np.random.Generator) -> list[Pair]:
        row = rng.integers(len(pool.points))
        layers = self._layers(int(pool.parts[row]))
        grid, patch = layers[0].image.grid, layers[0].size
        centre = pool.points[row] / grid.downsample + rng.uniform(-0.3, 0.3, 2) * patch
        size = np.array([grid.width, grid.height])
        inset = np.minimum(size, 0.8 * patch) / 2
        # The centre is a pixel corner of the coarsest layer, and so of all of them.
        coarsest = max(layer.image.grid.downsample for layer in layers)
        centre = (
            np.clip(centre, inset, size - inset) * grid.downsample / coarsest
        ).round() * coarsest

        def read(layer: Layer, side: int) -> Pair:
            x, y = ((centre / layer.image.grid.downsample).round().astype(int) - side // 2).tolist()
            window = Window(x, y, side, side)
            return layer.image.read(window), layer.targets.read(window)

        augment, seed = AUGMENTATIONS[self._recipe.augmentation], rng.integers(2**63)
        return [
            augment(partial(read, each), each.size, np.random.default_rng(seed)) for each in layers
        ]
