"""Training patches, read straight from the slides and balanced by class."""

import os
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import cv2
import numpy as np
import shapely

from histobridge.geometry import Geometries, points_in
from histobridge.masks.files import IGNORED
from histobridge.models.card import NetworkCard, Pipeline
from histobridge.raster.grid import Computed, Grid, Raster, Window
from histobridge.raster.rasterize import PolygonRaster
from histobridge.raster.tiles import Cached, TileCache
from histobridge.slides.color import CorrectedSlide, Corrections
from histobridge.study.manifest import Study
from histobridge.support.arrays import Array
from histobridge.training.augmentation import AUGMENTATIONS, Pair
from histobridge.training.recipe import Recipe
from histobridge.training.splits import Part
from histobridge.training.survey import with_blanks

_MOST_OPEN_SLIDES = 200
_SLIDES_FOR_COLOR = 30
_POINTS_PER_POOL = 20_000


def targets_of(
    part: Part, grid: Grid, values: dict[str, int], boundary: int = 0, regions: Sequence[str] = ()
) -> Raster:
    """What the network should answer on one part: labels, with boundaries of that width."""
    rank = part.slide.rank
    plain = part.labels.raster(grid, values, rank=rank, unannotated=part.slide.unannotated_value)
    if not boundary:
        return plain
    geometries, rows = part.labels.paint_order(rank)
    is_object = np.r_[~np.isin(part.labels.objects.classes, regions), False][rows]
    objects = PolygonRaster(geometries, (rows + 1) * is_object, grid, dtype=np.float32)
    # Towards a neighbour the boundary is a pixel wider, since that is where it matters.
    usual, wider = (
        cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
        for radius in (boundary, boundary + 1)
    )

    def read(window: Window) -> Array:
        context = window.grown(boundary + 1)
        labels, numbers = np.array(plain.read(window)), np.array(objects.read(context))
        lowest = cv2.erode(np.where(numbers > 0, numbers, np.float32(np.inf)), wider)
        on_edge = (cv2.erode(numbers, usual) != numbers) | (cv2.dilate(numbers, wider) != lowest)
        on_edge = (on_edge & (numbers > 0))[window.within(context)]
        labels[on_edge & (labels > 0) & (labels != IGNORED)] = len(values) + 1
        return labels

    return Computed(grid, read)


@dataclass(frozen=True)
class Layer:
    """One input of a network on one part, with its targets."""

    image: Raster
    targets: Raster
    size: int


class SlideReader:
    """A study's slides and labels as a model sees them. Only so many slides are open at once."""

    def __init__(self, study: Study, pipeline: Pipeline, cache: TileCache) -> None:
        self.study, self.pipeline, self.cache = study, pipeline, cache
        self.palest_tissue: float | None = None
        """If set, unlabelled pixels that are lighter than this are background."""
        files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
        most = min(files // 3, _MOST_OPEN_SLIDES) if files > 0 else _MOST_OPEN_SLIDES
        self.slide = lru_cache(most)(self._open)

    def _open(self, part: Part) -> CorrectedSlide:
        opened = self.study.open_slide(part.slide, self.cache)
        slide = CorrectedSlide(opened, part.tissue, self.pipeline.corrections)
        # A thread may still be reading a slide that leaves the cache, so its last user closes it.
        weakref.finalize(slide, opened.__exit__)
        return slide

    def close(self) -> None:
        self.slide.cache_clear()

    def grid(self, part: Part, factor: int = 1) -> Grid:
        slide = self.slide(part)
        return slide.slide.working_grid(self.pipeline.mpp).coarser(factor)

    def image(self, part: Part, grid: Grid) -> Raster:
        """A view that does not keep its slide open."""

        def read(window: Window) -> Array:
            slide = self.slide(part)  # this reference keeps it open during the read
            return slide.view(grid).read(window)

        return Computed(grid, read)

    def targets(self, part: Part, grid: Grid, boundary: int = 0) -> Raster:
        targets = targets_of(part, grid, self.study.values, boundary, self.pipeline.regions)
        if self.palest_tissue is not None:
            targets = with_blanks(targets, self.image(part, grid), self.palest_tissue)
        return Cached(targets, self.cache, (part, grid, boundary, self.palest_tissue), 512)

    def layers(self, part: Part, network: NetworkCard, patch: int, factor: int = 1) -> list[Layer]:
        """The inputs of a network that works `factor` times coarser than the model."""
        inputs = [(self.grid(part, factor), patch, self.pipeline.boundary)]
        inputs += [
            (self.grid(part, factor * f), patch // f + 2 * m, 0) for f, m in network.contexts
        ]
        return [
            Layer(self.image(part, grid), self.targets(part, grid, edge), size)
            for grid, size, edge in inputs
        ]


def choose_corrections(study: Study, parts: list[Part], recipe: Recipe) -> Corrections:
    """Colour is normalised to the average of the training slides."""
    plain, statistics = Corrections(recipe.correct_darkened), []
    if not recipe.normalise_color:
        return plain
    for part in parts[:: len(parts) // _SLIDES_FOR_COLOR + 1]:
        with study.open_slide(part.slide) as slide:
            statistics.append(CorrectedSlide(slide, part.tissue, plain).color_statistics())
    mean, spread = map(tuple, np.mean(statistics, axis=0).round(2).tolist())
    return Corrections(recipe.correct_darkened, (mean, spread))


def _marked(part: Part) -> Geometries:
    areas = shapely.get_parts(np.array([part.certain, *part.labels.background], object))
    return areas[shapely.area(areas) > 0]


@dataclass(frozen=True)
class _Pool:
    points: Array
    parts: Array


class Places:
    """Where patches may be centred: a pool of points for each class, and one for any tissue."""

    def __init__(self, parts: list[Part], classes: list[str], seed: int) -> None:
        self.parts, self._rng = parts, np.random.default_rng(seed)
        labelled = [part.labels.objects for part in parts]
        # What a search added has its own turn, so that it never crowds out what was drawn.
        by_class = [
            [each.geometries[(each.classes == name) & ~each.predicted] for each in labelled]
            for name in classes
        ]
        by_class.append([each.geometries[each.predicted] for each in labelled])
        # So have scribbles and reviewed places, which are small and teach most.
        by_class.append([_marked(part) for part in parts])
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
        self._layers = lru_cache(_MOST_OPEN_SLIDES)(lambda index: layers_of(places.parts[index]))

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
        centre = pool.points[row] / grid.scale + rng.uniform(-0.3, 0.3, 2) * patch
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
