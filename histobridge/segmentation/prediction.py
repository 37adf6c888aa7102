"""Running a network over the wanted parts of a slide, tile by tile."""

import math
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from histobridge.models.card import ModelCard
from histobridge.models.runtimes import Runtime
from histobridge.progress import progress
from histobridge.raster.grid import Geometries, Pixels, Raster, Window
from histobridge.raster.rasterizing import PolygonRaster
from histobridge.raster.scheduler import fit_tiles, map_ahead
from histobridge.raster.store import TileStore

# Tiles are fitted to the tissue in steps of this many pixels, or of the network's stride.
_CELL = 32


@dataclass(frozen=True)
class Tiling:
    """Tiles of at most `tile` pixels a side, each read with `margin` around it."""

    tile: int | None = None
    margin: int | None = None


def predict(
    image: Raster, area: Geometries, card: ModelCard, runtime: Runtime, tiling: Tiling | None = None
) -> TileStore:
    """A byte of probability for each channel but the background's. Close it after use.

    All are 0 where background is the likelier, and outside `area`, which is in slide pixels.
    """
    grid, tiling = image.grid, tiling or Tiling()
    cell = math.lcm(_CELL, card.stride)
    margin = card.margin if tiling.margin is None else tiling.margin
    margin = math.ceil(margin / card.stride) * card.stride
    cells = grid.coarser(cell)
    wanted = PolygonRaster(area, 1, cells, all_touched=True).read(cells.window)
    longest = max((tiling.tile or runtime.tile) // cell, 1)
    tiles = [
        tile.scaled(cell).intersection(grid.window)
        for tile in fit_tiles(wanted, longest, margin / cell)
    ]
    # With the large ones first, no core is left alone with a large one at the end.
    tiles.sort(key=lambda tile: tile.area < (longest * cell) ** 2 / 2)
    inside = PolygonRaster(area, 1, grid)
    store = TileStore(grid, np.zeros(card.channels - 1, np.uint8))

    def run(tile: Window) -> int:
        context = tile.grown(margin).intersection(grid.window)
        logits = runtime.logits(image.read(context))[:, *tile.within(context)]
        pixels = foreground_probabilities(logits, inside.read(tile) > 0)
        if pixels is not None:
            store.put(tile, pixels)
        return tile.area

    with progress("Segmenting", sum(tile.area for tile in tiles)) as update:
        for done in accumulate(map_ahead(run, tiles, runtime.workers)):
            update(done)
    return store


def foreground_probabilities(logits: Pixels, allowed: Pixels) -> Pixels | None:
    """A pixel is foreground when the other channels together outweigh the background."""
    others = len(logits) - 1
    # Most pixels are ruled out without an exponential.
    candidates = allowed & (logits[1:].max(axis=0) + math.log(others) > logits[0])
    if not candidates.any():
        return None
    chosen = np.stack([channel[candidates] for channel in logits])
    odds = np.exp(chosen - chosen.max(axis=0))
    probabilities = odds / odds.sum(axis=0)
    pixels = np.zeros((*candidates.shape, others), np.uint8)
    for channel in range(others):
        pixels[..., channel][candidates] = (probabilities[channel + 1] * 255 + 0.5) * (
            probabilities[0] < 0.5
        )
    return pixels
