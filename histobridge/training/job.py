"""What the networks of one training run share: slides, the card, and the time available."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
import shapely
import torch

from histobridge.errors import UsageError
from histobridge.models.card import Architecture, ModelCard
from histobridge.models.encoder import load_encoder_weights
from histobridge.models.networks import Network, new_network
from histobridge.models.runtimes import Runtime
from histobridge.models.torch_runtime import TorchRuntime
from histobridge.raster.grid import Grid, Raster
from histobridge.raster.tiles import Cached, TileCache
from histobridge.slides.color import CorrectedSlide, Corrections
from histobridge.study.manifest import Study
from histobridge.training.checkpoints import Checkpoints, History
from histobridge.training.inheriting import inherit_weights
from histobridge.training.parts import Part
from histobridge.training.planning import Plan
from histobridge.training.recipe import Recipe
from histobridge.training.request import Request
from histobridge.training.sampling import OPEN_SLIDES, Layer, Sampler, Targets

_CACHE_MEGABYTES = 768
# Without a stated length: this many passes over the tissue, within these limits on steps.
_DEFAULT_EPOCHS = 30
_DEFAULT_STEPS = {"cpu": (2000, 8000), "cuda": (8000, 40_000)}
_SLIDES_FOR_COLOR = 30

log = logging.getLogger(__name__)


@dataclass
class SlideReader:
    """A study's slides and labels as a model sees them."""

    study: Study
    card: ModelCard
    cache: TileCache = field(default_factory=lambda: TileCache(_CACHE_MEGABYTES), kw_only=True)

    def slide(self, part: Part) -> CorrectedSlide:
        return self._open_slide(part.slide.name)

    @cached_property
    def _open_slide(self) -> Callable[[str], CorrectedSlide]:
        entries = {slide.name: slide for slide in self.study.slides}

        @lru_cache(OPEN_SLIDES)
        def open_slide(name: str) -> CorrectedSlide:
            slide = self.study.open_slide(entries[name], self.cache)
            is_plain = self.card.corrections == Corrections()
            tissue = np.empty(0, object) if is_plain else self.study.tissue(entries[name])
            return CorrectedSlide(slide, tissue, self.card.corrections)

        return open_slide

    def grid(self, part: Part, factor: int = 1) -> Grid:
        return self.slide(part).slide.working_grid(self.card.mpp).coarser(factor)

    def targets(self, part: Part, grid: Grid, boundary: int = 0) -> Raster:
        targets = Targets(part, grid, self.study.values, boundary)
        return Cached(targets, self.cache, (part, grid, boundary), 512)

    def layers(self, part: Part, name: str, patch: int, factor: int = 1) -> list[Layer]:
        """The inputs of a network that works `factor` times coarser than the model."""
        sizes = [(factor, patch)]
        sizes += [
            (factor * f, patch // f + 2 * margin) for f, margin in self.card.networks[name].contexts
        ]
        layers: list[Layer] = []
        for coarser, size in sizes:
            grid = self.grid(part, coarser)
            boundary = 0 if layers else self.card.boundary
            layers.append(
                Layer(self.slide(part).view(grid), self.targets(part, grid, boundary), size)
            )
        return layers


@dataclass
class Job(SlideReader):
    plan: Plan
    request: Request
    device: torch.device
    checkpoints: Checkpoints
    started: float
    deadline: float | None = None
    networks: dict[str, Network] = field(default_factory=dict)
    histories: dict[str, History] = field(default_factory=dict)
    sampler: Sampler | None = None
    """That of a model with one network."""

    @property
    def was_interrupted(self) -> bool:
        return any(history.done < 1 for history in self.histories.values())

    def runtimes(self) -> dict[str, Runtime]:
        return {name: TorchRuntime(each, str(self.device)) for name, each in self.networks.items()}

    def add_network(
        self, name: str, architecture: Architecture, outputs: int, recipe: Recipe
    ) -> Network:
        torch.manual_seed(self.card.seed + len(self.networks))
        network, card = new_network(architecture, outputs, margin=recipe.margin, tile=recipe.tile)
        if card.contexts and recipe.patch % card.stride:
            raise UsageError(
                f"'{architecture.name}' needs a patch that is a multiple of {card.stride}."
            )
        self.networks[name], self.card.networks[name] = network, card
        if earlier := self.request.earlier:
            inherit_weights(network, name, self.card, earlier)
            self.card.training["from"] = earlier.fingerprint()
        else:
            source = load_encoder_weights(network, self.request.encoder_weights)
            self.card.training.setdefault("encoder_weights", source)
        return network

    def steps_for(self, recipe: Recipe, parts: list[Part], mpp: float) -> int | None:
        if self.request.steps or self.deadline is not None:
            return self.request.steps
        tissue = sum(shapely.area(part.known_tissue).sum() * part.slide.mpp**2 for part in parts)
        per_epoch = max(math.ceil(tissue / (recipe.patch * mpp) ** 2 / recipe.batch), 1)
        fewest, most = _DEFAULT_STEPS[self.device.type]
        steps = recipe.steps or (recipe.epochs or 0) * per_epoch
        steps = steps or min(max(_DEFAULT_EPOCHS * per_epoch, fewest), most)
        log.info("No `minutes` given, so training for %d steps.", steps)
        return steps

    def choose_corrections(self, parts: list[Part]) -> None:
        """Colour is normalised to the average of the training slides."""
        recipe = self.plan.recipe
        self.card.corrections = Corrections(recipe.correct_darkened)
        if recipe.normalise_color:
            statistics = []
            for part in parts[:: len(parts) // _SLIDES_FOR_COLOR + 1]:
                with self.study.open_slide(part.slide) as slide:
                    corrected = CorrectedSlide(slide, part.tissue, self.card.corrections)
                    statistics.append(corrected.color_statistics())
            mean, spread = map(tuple, np.mean(statistics, axis=0).round(2).tolist())
            self.card.corrections = Corrections(recipe.correct_darkened, (mean, spread))
