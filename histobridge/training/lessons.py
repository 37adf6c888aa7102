"""The patches and the loss of a single network, from the first step to the last."""

import logging
from functools import cache, partial

import numpy as np
import shapely
from msgspec.structs import replace

from histobridge.models.card import Pipeline
from histobridge.training.augmentation import Pair
from histobridge.training.loop import Learner, Lesson
from histobridge.training.losses import build_loss, cautious, found_then_typed, with_priors
from histobridge.training.patches import Places, Sampler
from histobridge.training.plan import Plan, smallest_size
from histobridge.training.recipe import Recipe, Request
from histobridge.training.splits import Part
from histobridge.training.survey import is_told_by_hue, palest_tissue
from histobridge.training.undrawn import SEARCHES, Search
from histobridge.training.validation import Validator

_PATCHES_TO_LOOK_AT = 200

log = logging.getLogger(__name__)


class Lessons:
    def __init__(
        self,
        request: Request,
        plan: Plan,
        validator: Validator,
        learner: Learner,
        pipeline: Pipeline,
    ) -> None:
        self._seed, self._plan, self._learner = request.seed, plan, learner
        self._validator, self._reader, parts = validator, validator.reader, plan.split.training
        self._search = Search(self._reader, pipeline, parts, plan.shapes)
        self._recipe, places = plan.recipe, Places(parts, pipeline.classes, request.seed)
        plain = self._sampler(places, replace(plan.recipe, augmentation="none"))
        numbers = range(_PATCHES_TO_LOOK_AT // plan.recipe.batch + 1)
        scanned = cache(lambda: [plain.batch(number)[0] for number in numbers])
        if not plan.has_background:
            self._reader.palest_tissue = palest_tissue(scanned())
        if plan.recipe.augmentation == "other-stains" and is_told_by_hue(scanned()):
            log.info("A class stands out by its colour, so patches keep their stains.")
            self._recipe = replace(plan.recipe, augmentation="stain")
        self.sampler = self._sampler(places, self._recipe)
        self._loss = build_loss(plan.recipe, pipeline.channels, self.sampler, request.device)
        values = self._reader.study.values
        kinds = [[values[n] for n in g.classes] for g in pipeline.cleanup if len(g.classes) > 1]
        if kinds and plan.recipe.loss == "dice-cross-entropy":
            self._loss = found_then_typed(self._loss, kinds, pipeline.channels, request.device)
        is_all_regions = len(pipeline.regions) == len(values) > 1
        if is_all_regions and plan.recipe.calibrate and plan.recipe.loss == "dice-cross-entropy":
            shift = _oversampling(parts, pipeline, scanned())
            self._loss = with_priors(self._loss, shift, request.device)

    def first(self) -> Lesson:
        plan = self._plan
        is_presumed = any(part.certain is not None for part in plan.split.training)
        if not (plan.recipe.find_undrawn and plan.has_background and is_presumed):
            return Lesson(self.sampler, self._loss)
        assert plan.recipe.mpp
        size = smallest_size(plan.shapes) / plan.recipe.mpp
        loss_of = cautious(self._loss, int(np.clip(size / 5, 2, 16)))
        return Lesson(self.sampler, loss_of, SEARCHES[0], self._searched)

    def _searched(self) -> Lesson:
        history = self._learner.history
        parts, history.undrawn = self._search.relabelled(
            self._learner.network, history.search_pixels, history.undrawn > 0
        )
        if not history.undrawn:
            return Lesson(self.sampler, self._loss)
        if not self._validator.is_partial:
            log.warning("The model finds many objects that nobody drew, and will learn from them.")
        self._validator.is_partial = True
        places = Places(parts, self._reader.pipeline.classes, self._seed)
        sampler = self._sampler(places, self._recipe)
        until = next((at for at in SEARCHES if at > history.searched_at + 0.05), 1)
        return Lesson(sampler, self._loss, until, self._searched)

    def _sampler(self, places: Places, recipe: Recipe) -> Sampler:
        layers_of = partial(self._reader.layers, network=self._learner.card, patch=recipe.patch)
        return Sampler(places, layers_of, recipe, self._seed)


def _oversampling(parts: list[Part], pipeline: Pipeline, batches: list[Pair]) -> list[float]:
    """For each channel, the logarithm of how much commoner it is in patches than on the slides."""
    counts = np.bincount(np.concatenate([labels for _, labels in batches]).ravel(), minlength=256)
    seen, drawn = counts[1 : len(pipeline.classes) + 1] + 1, np.zeros(len(pipeline.classes))
    for part in parts:
        objects = part.labels.objects
        areas = shapely.area(objects.geometries) * part.slide.mpp**2
        drawn += [areas[objects.classes == name].sum() for name in pipeline.classes]
    shift = np.log(seen / seen.sum() * drawn.sum() / drawn)
    return [0, *shift.tolist(), *[0] * bool(pipeline.boundary)]
