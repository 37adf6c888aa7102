"""Running a network over the wanted parts of a slide, tile by tile."""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from histobridge.geometry import Geometries
from histobridge.models.card import NetworkCard
from histobridge.models.runtimes import Runtime, TileTooLargeError
from histobridge.raster.grid import Raster, Window
from histobridge.raster.rasterize import PolygonRaster, touched_pixels
from histobridge.raster.tiles import TileStore, fit_tiles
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
