"""From a slide to class probabilities, tile by tile, with one network or in two stages."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate, starmap
from pathlib import Path

import cv2
import numpy as np
import shapely

from histobridge.errors import UsageError
from histobridge.geometry import Geometries
from histobridge.models.card import (
    ONLY_NETWORK,
    NetworkCard,
    Pipeline,
    aggregator_name,
    expert_name,
)
from histobridge.models.heatmaps import (
    Structures,
    confident_pixels,
    most_probable,
    weighted_maps,
    with_maps,
)
from histobridge.models.runtimes import Runtime, TileTooLargeError
from histobridge.raster.grid import Grid, Raster, Window
from histobridge.raster.rasterize import PolygonRaster, touched_pixels
from histobridge.raster.tiles import Cached, TileCache, TileStore, fit_tiles
from histobridge.slides.color import CorrectedSlide
from histobridge.slides.info import SlideInfo, check_mpp
from histobridge.slides.readers import Level, StoredImage
from histobridge.slides.slide import Slide
from histobridge.slides.tissue import find_tissue
from histobridge.support.arrays import Array
from histobridge.support.parallel import map_ahead
from histobridge.support.progress import progress

# Tiles are fitted to the tissue in steps of this many pixels, or of the network's stride.
_CELL = 32
# Several orientations take seconds on an image of this size, and minutes on a slide.
_MOST_PIXELS_TO_TURN = 1_200_000

Encode = Callable[[Array, Array], Array | None]
"""Turns a tile's logits, and the mask of the wanted area, into what is stored."""
Extend = Callable[[Encode], Encode]
"""Adds a last channel to what is stored."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Predictor[Card: Pipeline]:
    card: Card
    runtimes: Mapping[str, Runtime]
    tile: int | None = None
    """The longest side of a tile. By default the network's own, as is `margin`."""
    margin: int | None = None
    unfinished: Path | None = None
    """A folder that keeps finished tiles, so that a killed run can continue."""

    def probabilities(
        self, slide: CorrectedSlide, area: Geometries, extend: Extend | None = None
    ) -> TileStore:
        """A byte for each channel but the background's, in which all are 0. Close it after use."""
        encode: Encode = _winners if self.card.multires else foreground_probabilities
        fill = np.zeros(self.card.channels - 1 + bool(extend), np.uint8)
        return self._predicted(slide, area, extend(encode) if extend else encode, fill)

    def on_array(self, image: Array, mpp: float) -> Array:
        """The probabilities of the background and the classes at every pixel of an image."""
        slide, card = _as_slide(image, mpp), self.card
        height, width = slide.info.height, slide.info.width
        tissue = find_tissue(slide) if card.corrections.color_target else np.empty(0, object)
        with self._predicted(
            CorrectedSlide(slide, tissue, card.corrections),
            np.array([shapely.box(0, 0, width, height)]),
            partial(_class_probabilities, boundary=card.boundary),
            np.zeros(1 + len(card.classes), np.float32),
        ) as store:
            channels, (fx, fy) = np.moveaxis(store.read(store.grid.window), 2, 0), store.grid.scale
        return np.stack([cv2.resize(c, None, fx=fx, fy=fy)[:height, :width] for c in channels])

    def _predicted(
        self, slide: CorrectedSlide, area: Geometries, encode: Encode, fill: Array
    ) -> TileStore:
        card, grid = self.card, slide.slide.working_grid(self.card.mpp)
        with ExitStack() as on_failure, ExitStack() as experts_stores:
            store = on_failure.enter_context(self._store("result", grid, fill))
            if card.multires is None:
                network, runtime = card.networks[ONLY_NETWORK], self.runtimes[ONLY_NETWORK]
                if card.orientations > 1 and grid.window.area <= _MOST_PIXELS_TO_TURN:
                    runtime = _Averaged(runtime, card.orientations, network.stride)
                factors = [1, *(factor for factor, _ in network.contexts)]
                views = [slide.view(grid.coarser(factor)) for factor in factors]
            else:
                factors, weightings = card.multires.factors, card.multires.weightings
                experts = self.structures(slide, area, factors, experts_stores, TileCache())
                maps = weighted_maps(experts, weightings)
                names = [aggregator_name(value) for value in weightings]
                network = card.networks[names[0]]
                runtime = _Aggregators([self.runtimes[name] for name in names])
                views = [with_maps(slide.view(grid), maps)]
            self._fill(views, area, network, runtime, encode, store)
            on_failure.pop_all()
        return store

    def structures(
        self,
        slide: CorrectedSlide,
        area: Geometries,
        factors: Sequence[int],
        stack: ExitStack,
        cache: TileCache,
    ) -> list[Raster]:
        """Run the experts. Their outputs can be read until `stack` closes."""
        experts: list[Raster] = []
        finest = slide.slide.working_grid(self.card.mpp)
        for factor in factors:
            name, grid = expert_name(factor), finest.coarser(factor)
            store = stack.enter_context(self._store(name, grid, np.zeros(2, np.uint8)))
            network, runtime = self.card.networks[name], self.runtimes[name]
            self._fill([slide.view(grid)], area, network, runtime, confident_pixels, store)
            experts.append(Cached(Structures(store), cache, store, 512))
        return experts

    def _fill(
        self,
        views: Sequence[Raster],
        area: Geometries,
        network: NetworkCard,
        runtime: Runtime,
        encode: Encode,
        store: TileStore,
    ) -> None:
        """Fill `store` inside `area`, which is in slide pixels, except where it is finished.

        `views` are the network's image and then its contexts.
        """
        grid = views[0].grid
        cell = math.lcm(_CELL, network.stride)
        margin = network.margin if self.margin is None else self.margin
        margin = math.ceil(margin / network.stride) * network.stride
        cells = grid.coarser(cell)
        wanted = touched_pixels(area, cells)
        longest = max((self.tile or int(network.tile * runtime.tile_scale)) // cell, 1)
        tiles = [
            tile.scaled(cell).intersection(grid.window)
            for tile in fit_tiles(wanted, longest, margin / cell)
        ]
        if store.finished:
            log.info("Continuing after %d of %d tiles.", len(store.finished), len(tiles))
        tiles = [tile for tile in tiles if tile not in store.finished]
        # Large tiles go first, so that the cores finish at about the same time.
        tiles.sort(key=lambda tile: tile.area < (longest * cell) ** 2 / 2)
        inside = PolygonRaster(area, 1, grid)

        def logits_of(tile: Window) -> Array:
            padded = tile.grown(margin).intersection(grid.window)
            windows = [padded, *network.context_windows(padded)]
            images = [view.read(each) for view, each in zip(views, windows, strict=True)]
            try:
                logits = runtime.logits(*images)
            except TileTooLargeError:
                if max(tile.shape) <= cell:
                    raise
                axis, halves = tile.halves(cell)
                return np.concatenate([logits_of(half) for half in halves], axis + 1)
            return logits[:, *tile.within(padded)]

        def run(tile: Window) -> int:
            store.put(tile, encode(logits_of(tile), inside.read(tile) > 0))
            return tile.area

        with (
            progress("Segmenting", sum(tile.area for tile in tiles)) as update,
            closing(map_ahead(run, tiles, runtime.workers)) as areas,
        ):
            for done in accumulate(areas):
                update(done)

    def _store(self, name: str, grid: Grid, fill: Array) -> TileStore:
        path = self.unfinished and self.unfinished / f"{name}.tiles"
        return TileStore(grid, fill, path)


def _as_slide(image: Array, mpp: float) -> Slide:
    image = np.asarray(image)
    if image.shape[2:] != (3,) or image.dtype != np.uint8 or not image.size:
        raise UsageError(f"`image` takes H×W×3 RGB as uint8, not {image.shape} as {image.dtype}.")
    check_mpp(mpp)
    name, size = Path("image"), (image.shape[1], image.shape[0])
    level = Level(name, *size, (1, 1), size, lambda _: np.ascontiguousarray(image))
    return Slide(SlideInfo(name, *size, mpp), StoredImage([level], image.dtype, 3), TileCache())


class _Aggregators:
    """Each network sees RGB and its own map. Together they give one log-odds for each value."""

    def __init__(self, runtimes: Sequence[Runtime]) -> None:
        self._runtimes = runtimes
        self.workers, self.tile_scale = runtimes[0].workers, runtimes[0].tile_scale

    def logits(self, image: Array, *contexts: Array) -> Array:
        pairs = (each.logits(image[..., [0, 1, 2, 3 + i]]) for i, each in enumerate(self._runtimes))
        odds = [pair[1] - pair[0] for pair in pairs]
        # A single class has no network for the background: it wins above 0.5.
        return np.stack(odds if len(odds) > 1 else [np.zeros_like(odds[0]), *odds])


class _Averaged:
    """The mean of a network's logits over several orientations of each tile."""

    _MOVES = ((0, 1), (1, -1), (2, 1), (3, -1), (0, -1), (1, 1), (2, -1), (3, 1))

    def __init__(self, runtime: Runtime, orientations: int, stride: int) -> None:
        self._runtime, self._moves, self._stride = runtime, self._MOVES[:orientations], stride
        self.workers, self.tile_scale = runtime.workers, runtime.tile_scale

    def logits(self, image: Array, *contexts: Array) -> Array:
        # Padded before it is turned, so that the stride falls alike in every tile.
        height, width = image.shape[:2]
        extra = [(0, -height % self._stride), (0, -width % self._stride), (0, 0)]
        padded = np.pad(image, extra, constant_values=255)

        def turned(turns: int, direction: int) -> Array:
            view = np.ascontiguousarray(np.rot90(padded[::direction], turns))
            return np.rot90(self._runtime.logits(view), -turns, (1, 2))[:, ::direction]

        total = reduce(np.add, starmap(turned, self._moves))
        return total[:, :height, :width] / len(self._moves)


def _class_probabilities(logits: Array, _: Array, boundary: int) -> Array:
    """A boundary belongs to an object, so the classes share its probability."""
    from scipy.special import softmax

    found = softmax(logits.astype(np.float32), axis=0)
    if boundary:
        found[1:-1] += found[-1] * softmax(logits[1:-1], axis=0)
    return np.moveaxis(found[:-1] if boundary else found, 0, 2)


def _winners(logits: Array, allowed: Array) -> Array:
    labels, best = most_probable(logits)
    byte = ((best * 255 + 0.5) * allowed).astype(np.uint8)
    return np.dstack([byte * (labels == value) for value in range(1, len(logits))])


def foreground_probabilities(logits: Array, allowed: Array) -> Array | None:
    """A pixel is foreground when the other channels together outweigh the background."""
    others = len(logits) - 1
    # Most pixels are ruled out without an exponential.
    candidates = allowed & (logits[1:].max(axis=0) + math.log(others) > logits[0])
    count = np.count_nonzero(candidates)
    if not count:
        return None
    # Indexing is faster than the whole tile only when the candidates are few.
    chosen = np.flatnonzero(candidates) if count < candidates.size / 4 else slice(None)
    odds = logits.reshape(len(logits), -1)[:, chosen]
    odds = np.exp(odds - odds.max(axis=0))
    total = odds.sum(axis=0)
    odds *= 255 / total * ((2 * odds[0] < total) & candidates.ravel()[chosen])
    pixels = np.zeros((candidates.size, others), np.uint8)
    for channel in range(others):
        pixels[chosen, channel] = odds[channel + 1] + 0.5
    return pixels.reshape(*candidates.shape, others)
