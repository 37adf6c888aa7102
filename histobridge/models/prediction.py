"""From a slide to class probabilities, tile by tile, with one network or in two stages."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

import numpy as np

from histobridge.geometry import Geometries
from histobridge.models.card import (
    ONLY_NETWORK,
    ModelCard,
    NetworkCard,
    aggregator_name,
    expert_name,
)
from histobridge.models.heatmaps import (
    Structures,
    WeightedMaps,
    WithMaps,
    confident_pixels,
    most_probable,
)
from histobridge.models.runtimes import Runtime, TileTooLargeError
from histobridge.raster.grid import Grid, Raster, Window
from histobridge.raster.rasterize import PolygonRaster, touched_pixels
from histobridge.raster.tiles import Cached, TileCache, TileStore, fit_tiles
from histobridge.slides.color import CorrectedSlide
from histobridge.support.arrays import Array
from histobridge.support.parallel import map_ahead
from histobridge.support.progress import progress

# Tiles are fitted to the tissue in steps of this many pixels, or of the network's stride.
_CELL = 32

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tiling:
    """Tiles of at most `tile` pixels a side, each read with `margin` around it."""

    tile: int | None = None
    margin: int | None = None


@dataclass(frozen=True)
class Predictor:
    card: ModelCard
    runtimes: Mapping[str, Runtime]
    tiling: Tiling = field(default_factory=Tiling)
    unfinished: Path | None = None
    """A folder in which tiles outlive the process."""

    def probabilities(self, slide: CorrectedSlide, area: Geometries) -> TileStore:
        """A byte for each channel after the background, where all are 0. Close it after use."""
        card, grid = self.card, slide.slide.working_grid(self.card.mpp)
        store = self._store("result", grid, card.channels - 1)
        with ExitStack() as on_failure, ExitStack() as experts_stores:
            on_failure.enter_context(store)
            if card.multires is None:
                network, runtime = card.networks[ONLY_NETWORK], self.runtimes[ONLY_NETWORK]
                views = [
                    slide.view(grid.coarser(f)) for f in (1, *(f for f, _ in network.contexts))
                ]
                encode = foreground_probabilities
            else:
                factors, weightings = card.multires.factors, card.multires.weightings
                experts = self.structures(slide, area, factors, experts_stores, TileCache())
                maps = WeightedMaps(grid, experts, weightings)
                names = [aggregator_name(value) for value in weightings]
                network = card.networks[names[0]]
                runtime = _Aggregators([self.runtimes[name] for name in names])
                views, encode = [WithMaps(grid, slide.view(grid), maps, slice(None))], _winners
            predict(views, area, network, runtime, self.tiling, encode, store)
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
            store = stack.enter_context(self._store(name, grid, 2))
            network, runtime = self.card.networks[name], self.runtimes[name]
            predict(
                [slide.view(grid)], area, network, runtime, self.tiling, confident_pixels, store
            )
            experts.append(Cached(Structures(store), cache, store, 512))
        return experts

    def _store(self, name: str, grid: Grid, channels: int) -> TileStore:
        path = self.unfinished and self.unfinished / f"{name}.tiles"
        return TileStore(grid, np.zeros(channels, np.uint8), path)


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


def _winners(logits: Array, allowed: Array) -> Array:
    labels, best = most_probable(logits)
    byte = ((best * 255 + 0.5) * allowed).astype(np.uint8)
    return np.dstack([byte * (labels == value) for value in range(1, len(logits))])


def predict(
    views: Sequence[Raster],
    area: Geometries,
    network: NetworkCard,
    runtime: Runtime,
    tiling: Tiling,
    encode: Callable[[Array, Array], Array | None],
    store: TileStore,
) -> None:
    """Fill `store` inside `area`, which is in slide pixels, except where it is finished.

    `views` are the network's image and then its contexts. `encode` turns logits, and the mask
    of the area, into what is stored.
    """
    grid = views[0].grid
    cell = math.lcm(_CELL, network.stride)
    margin = network.margin if tiling.margin is None else tiling.margin
    margin = math.ceil(margin / network.stride) * network.stride
    cells = grid.coarser(cell)
    wanted = touched_pixels(area, cells)
    longest = max((tiling.tile or int(network.tile * runtime.tile_scale)) // cell, 1)
    tiles = [
        tile.scaled(cell).intersection(grid.window)
        for tile in fit_tiles(wanted, longest, margin / cell)
    ]
    if store.finished:
        log.info("Continuing after %d of %d tiles.", len(store.finished), len(tiles))
    tiles = [tile for tile in tiles if tile not in store.finished]
    # With the large ones first, no core is left alone with a large one at the end.
    tiles.sort(key=lambda tile: tile.area < (longest * cell) ** 2 / 2)
    inside = PolygonRaster(area, 1, grid)

    def logits_of(tile: Window) -> Array:
        padded = tile.grown(margin).intersection(grid.window)
        windows = [padded, *network.context_windows(padded)]
        try:
            logits = runtime.logits(*(view.read(w) for view, w in zip(views, windows, strict=True)))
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


def foreground_probabilities(logits: Array, allowed: Array) -> Array | None:
    """A pixel is foreground when the other channels together outweigh the background."""
    others = len(logits) - 1
    # Most pixels are ruled out without an exponential.
    candidates = allowed & (logits[1:].max(axis=0) + math.log(others) > logits[0])
    count = np.count_nonzero(candidates)
    if not count:
        return None
    # Picking pixels out pays only while they are few.
    chosen = np.flatnonzero(candidates) if count < candidates.size / 4 else slice(None)
    odds = logits.reshape(len(logits), -1)[:, chosen]
    odds = np.exp(odds - odds.max(axis=0))
    total = odds.sum(axis=0)
    odds *= 255 / total * ((2 * odds[0] < total) & candidates.ravel()[chosen])
    pixels = np.zeros((candidates.size, others), np.uint8)
    for channel in range(others):
        pixels[chosen, channel] = odds[channel + 1] + 0.5
    return pixels.reshape(*candidates.shape, others)
