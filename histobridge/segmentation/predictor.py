"""From a slide to class probabilities, with one network or in two stages."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from histobridge.models.card import ONLY_NETWORK, ModelCard, aggregator_name, expert_name
from histobridge.models.runtimes import Runtime
from histobridge.raster.corrections import CorrectedSlide
from histobridge.raster.grid import Geometries, Pixels, Raster
from histobridge.raster.levels import Cached, TileCache
from histobridge.raster.store import TileStore
from histobridge.segmentation.prediction import Tiling, foreground_probabilities, predict
from histobridge.segmentation.structures import (
    Structures,
    WeightedMaps,
    WithMaps,
    confident_pixels,
    most_probable,
)


@dataclass(frozen=True)
class Predictor:
    card: ModelCard
    runtimes: Mapping[str, Runtime]
    tiling: Tiling = field(default_factory=Tiling)

    def probabilities(self, slide: CorrectedSlide, area: Geometries) -> TileStore:
        """A byte for each channel after the background, where all are 0. Close it after use."""
        card, grid = self.card, slide.slide.working_grid(self.card.mpp)
        store = TileStore(grid, np.zeros(card.channels - 1, np.uint8))
        if card.multires is None:
            network = card.networks[ONLY_NETWORK]
            views = [slide.view(grid), *(slide.view(grid.coarser(f)) for f, _ in network.contexts)]
            predict(
                views,
                area,
                network,
                self.runtimes[ONLY_NETWORK],
                self.tiling,
                foreground_probabilities,
                store,
            )
            return store
        with ExitStack() as stack:
            experts = self.structures(slide, area, card.multires.factors, stack, TileCache())
            maps = WeightedMaps(grid, experts, card.multires.weightings)
            names = [aggregator_name(value) for value in card.multires.weightings]
            runtime = _Aggregators([self.runtimes[name] for name in names])
            views = [WithMaps(grid, slide.view(grid), maps, slice(None))]
            predict(views, area, card.networks[names[0]], runtime, self.tiling, _winners, store)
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
            store = stack.enter_context(TileStore(grid, np.zeros(2, np.uint8)))
            network, runtime = self.card.networks[name], self.runtimes[name]
            predict(
                [slide.view(grid)], area, network, runtime, self.tiling, confident_pixels, store
            )
            experts.append(Cached(Structures(store), cache, store, 512))
        return experts


class _Aggregators:
    """Each network sees RGB and its own map. Together they give one log-odds for each value."""

    def __init__(self, runtimes: Sequence[Runtime]) -> None:
        self._runtimes = runtimes
        self.workers, self.tile_scale = runtimes[0].workers, runtimes[0].tile_scale

    def logits(self, image: Pixels, *contexts: Pixels) -> Pixels:
        pairs = (each.logits(image[..., [0, 1, 2, 3 + i]]) for i, each in enumerate(self._runtimes))
        odds = [pair[1] - pair[0] for pair in pairs]
        # A single class has no network for the background: it wins above 0.5.
        return np.stack(odds if len(odds) > 1 else [np.zeros_like(odds[0]), *odds])


def _winners(logits: Pixels, allowed: Pixels) -> Pixels:
    labels, best = most_probable(logits)
    byte = ((best * 255 + 0.5) * allowed).astype(np.uint8)
    return np.dstack([byte * (labels == value) for value in range(1, len(logits))])
