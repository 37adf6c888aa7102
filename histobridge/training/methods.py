"""What every training method starts from and returns, and the method of a single network."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path

import shapely
import torch
from msgspec.structs import replace

from histobridge.classes import class_key
from histobridge.errors import UsageError
from histobridge.models.card import ONLY_NETWORK, Architecture, NetworkCard, Pipeline
from histobridge.models.folder import Model
from histobridge.models.networks import build_network, new_network
from histobridge.models.networks.encoders import load_encoder_weights
from histobridge.models.runtimes import Runtime
from histobridge.models.torch_runtime import torch_runtimes
from histobridge.training.lessons import Lessons
from histobridge.training.loop import Learner, Loop
from histobridge.training.patches import Sampler
from histobridge.training.plan import Plan
from histobridge.training.recipe import Recipe, Request
from histobridge.training.splits import Part
from histobridge.training.validation import Validation, Validator

# Without a stated length: this many passes over the tissue, within these limits on steps.
_DEFAULT_EPOCHS = 30
_DEFAULT_STEPS = {"cpu": (2000, 8000), "cuda": (8000, 40_000)}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    learners: list[Learner]
    validation: Validation
    """Of the networks as they are, with the pipeline that runs them."""
    calibration: Sampler | None = None
    """Patches for an int8 graph, if the method allows one."""

    @property
    def is_finished(self) -> bool:
        return all(learner.history.done == 1 for learner in self.learners)


def train_single(
    request: Request, plan: Plan, validator: Validator, checkpoints: Path, deadline: float | None
) -> Trained:
    recipe, reader, parts = plan.recipe, validator.reader, plan.split.training
    learner = new_learner(
        request, ONLY_NETWORK, 0, plan.architecture, reader.pipeline.channels, recipe
    )
    if request.base:
        inherit(learner, request.base, ONLY_NETWORK, base_channels(reader.pipeline, request.base))
    pipeline = with_networks(reader.pipeline, [learner])
    lessons = Lessons(request, plan, validator, learner, pipeline)

    def validate(pixels: float) -> Validation:
        return validator.run(pipeline, runtimes_of([learner], request), pixels)

    # After the last step, each of these takes about as long as a validation.
    has_choices = any(len(candidates) > 1 for candidates in plan.cleanup)
    validations = 1 + has_choices + recipe.int8 + bool(request.base)
    steps = steps_for(request, recipe, parts, pipeline.mpp)
    loop = Loop(learner, request, recipe, validate, checkpoints)
    loop.run(lessons.first(), steps, deadline, validations)
    return Trained([learner], loop.best(), lessons.sampler)


def new_learner(
    request: Request,
    name: str,
    number: int,
    architecture: Architecture,
    outputs: int,
    recipe: Recipe,
) -> Learner:
    """A model's networks are numbered from 0, so that each has its own seed."""
    torch.manual_seed(request.seed + number)
    network, card = new_network(architecture, outputs, recipe.margin, recipe.tile)
    if card.contexts and recipe.patch % card.stride:
        raise UsageError(
            f"'{architecture.name}' needs a patch that is a multiple of {card.stride}."
        )
    origin = load_encoder_weights(network, "none" if request.base else request.encoder_weights)
    return Learner(name, network, card, origin)


def with_networks(pipeline: Pipeline, learners: list[Learner]) -> Pipeline:
    return replace(pipeline, networks={each.name: each.card for each in learners})


def runtimes_of(learners: list[Learner], request: Request) -> dict[str, Runtime]:
    return torch_runtimes({each.name: each.network for each in learners}, request.device)


def steps_for(request: Request, recipe: Recipe, parts: list[Part], mpp: float) -> int | None:
    if request.steps or request.minutes:
        return request.steps
    tissue = sum(shapely.area(part.known_tissue).sum() * part.slide.mpp**2 for part in parts)
    per_epoch = max(math.ceil(tissue / (recipe.patch * mpp) ** 2 / recipe.batch), 1)
    fewest, most = _DEFAULT_STEPS[torch.device(request.device).type]
    steps = recipe.steps or (recipe.epochs or 0) * per_epoch
    steps = steps or min(max(_DEFAULT_EPOCHS * per_epoch, fewest), most)
    log.info("Without `minutes`, training takes %d steps.", steps)
    return steps


def base_channels(pipeline: Pipeline, base: Model) -> dict[int, int]:
    """For each output channel that the base model has too, its number there."""
    known = {class_key(name): channel for channel, name in enumerate(base.classes, 1)}
    keys = enumerate(map(class_key, pipeline.classes), 1)
    channels = {0: 0} | {channel: known[key] for channel, key in keys if key in known}
    if pipeline.boundary and base.card.boundary:
        channels[pipeline.channels - 1] = base.card.channels - 1
    return channels


def inherit(learner: Learner, base: Model, name: str, channels: dict[int, int]) -> None:
    """Start from the base model's network of that name. Other output channels stay untrained."""
    stored = base.card.networks.get(name)
    if not stored or stored.architecture != learner.card.architecture:
        raise UsageError(
            f"{base.folder} has other networks than the recipe. Leave out `recipe` or `from_model`."
        )
    weights, own = base.load_network(name).state_dict(), learner.network.state_dict()
    for key in _output_layers(learner.card):
        own[key][list(channels)] = weights[key][list(channels.values())]
        weights[key] = own[key]
    learner.network.load_state_dict(weights)


def _output_layers(card: NetworkCard) -> list[str]:
    """The weights whose size follows the number of channels, in any architecture."""
    with torch.device("meta"):
        usual = build_network(card).state_dict()
        wider = build_network(replace(card, outputs=card.outputs + 1)).state_dict()
    return [key for key in usual if usual[key].shape[:1] != wider[key].shape[:1]]
