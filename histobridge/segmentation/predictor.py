"""From a slide to class probabilities, with one network or in two stages."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from histobridge.geometry import Geometries
from histobridge.models.card import ONLY_NETWORK, ModelCard, aggregator_name, expert_name
from histobridge.models.runtimes import Runtime
from histobridge.raster.grid import Grid, Raster
from histobridge.raster.tiles import Cached, TileCache, TileStore
from histobridge.segmentation.prediction import Tiling, foreground_probabilities, predict
from histobridge.segmentation.structures import (
    Structures,
    WeightedMaps,
    WithMaps,
    confident_pixels,
    most_probable,
)
from histobridge.slides.color import CorrectedSlide
from histobridge.support.arrays import Array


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
