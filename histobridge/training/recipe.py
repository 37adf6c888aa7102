"""Recipes: a method's settings, as TOML."""

import copy
import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from histobridge.errors import InputError, UsageError
from histobridge.models.card import Architecture, Margin, Mpp, Orientations, Positive
from histobridge.models.folder import Model
from histobridge.objects.settings import Cleanup, CleanupGroup
from histobridge.slides.info import check_mpp
from histobridge.support.files import StrPath, write_bytes
from histobridge.support.text import read_utf8

_FOLDER = Path(__file__).with_name("recipes")

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Patch = Annotated[int, msgspec.Meta(ge=16, le=4096)]
Batch = Annotated[int, msgspec.Meta(gt=0, le=4096)]


class _Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Optimiser(_Settings, frozen=True):
    name: Literal["adamw", "adam", "nadam", "sgd"] = "adamw"
    learning_rate: Annotated[float, msgspec.Meta(gt=0)] = 2e-3
    encoder_share: Share = 1
    """The pretrained encoder learns at this share of the rate."""
    weight_decay: Share = 0.01
    momentum: Share = 0.9
    schedule: Literal["cosine", "piecewise", "constant"] = "cosine"
    """Piecewise drops the rate by `drop_factor` after each third of the training."""
    drop_factor: Share = 0.3


class SecondStage(_Settings, frozen=True):
    """Makes a recipe two-stage. Its other settings then describe the experts."""

    resolutions: Annotated[int, msgspec.Meta(ge=1, le=4)] = 4
    architecture: Architecture = Architecture("aggregator")
    patch: Patch = 256
    batch: Batch = 10
    margin: Margin = 128
    tile: Positive = 384
    epochs: Positive | None = None
    optimiser: Optimiser = Optimiser("nadam", 1e-3, weight_decay=0, schedule="constant")
    share: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.5
    """Its share of `minutes`."""


class Recipe(_Settings, frozen=True):
    """What is None is planned from the study."""

    name: str = "custom"
    architecture: Architecture | None = None
    mpp: Mpp | None = None
    patch: Patch = 128
    batch: Batch = 8
    margin: Margin = 48
    tile: Positive = 1024
    boundary: Annotated[int, msgspec.Meta(ge=0, le=32)] | None = None
    object_share: Share = 0.6
    """The share of patches placed on an object. The classes take turns."""
    augmentation: Literal["stain", "other-stains", "glomeruli", "flips", "none"] = "stain"
    loss: Literal["dice-cross-entropy", "cross-entropy", "weighted-cross-entropy"] = (
        "dice-cross-entropy"
    )
    calibrate: bool = True
    """Undo the bias towards rare classes that a weighted loss, or taking turns, leaves."""
    optimiser: Optimiser = Optimiser()
    steps: Positive | None = None
    epochs: Positive | None = None
    """An epoch has as many patches as would tile the training tissue once."""
    validations: Positive = 5
    patience: Positive | None = None
    """Stop after this many validations without a gain."""
    cleanup: Cleanup | None = None
    cleanup_per_class: bool = False
    cleanup_if_harmless: bool = False
    """Plan the clean-up from the study if `cleanup` would damage its own annotations."""
    class_cleanup: list[CleanupGroup] | None = None
    """Each group of classes with its own steps, instead of `cleanup`."""
    detections: list[str] | None = None
    """The classes that QuPath gets as detections."""
    int8: bool = False
    """Add an int8 graph for CPUs, if it validates as well."""
    orientations: Orientations = 1
    """For small images, if the network has one input."""
    find_undrawn: bool = False
    """Allow for objects that nobody drew, outside a region of interest."""
    normalise_color: bool = False
    correct_darkened: bool = False
    second_stage: SecondStage | None = None


def recipe_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def load_recipe(recipe: StrPath, changes: Mapping[str, Any] | None = None) -> Recipe:
    """One of ours by name, or a TOML file. `changes` replaces settings by their dotted names."""
    path = Path(recipe)
    if path.suffix.lower() != ".toml":
        if str(recipe).lower() not in recipe_names():
            known = ", ".join(recipe_names())
            raise UsageError(f"`recipe` takes {known} or a .toml file, not '{recipe}'.")
        path = _FOLDER / f"{str(recipe).lower()}.toml"
    try:
        loaded = msgspec.toml.decode(read_utf8(path), type=Recipe)
    except (msgspec.DecodeError, RecursionError) as error:
        fix = "Correct it; docs/recipes.md lists the settings"
        raise InputError(path, f"this is not a valid recipe ({error})", fix) from error
    return _changed(msgspec.to_builtins(loaded), changes)


def chosen_recipe(
    recipe: StrPath | None,
    settings: Mapping[str, Any] | None,
    mpp: float | None,
    base: Model | None,
) -> Recipe:
    """By default auto, or the recipe of the model to fine-tune, with the user's changes."""
    changes = dict(settings or {})
    if mpp is not None:
        check_mpp(mpp)
        changes["mpp"] = mpp
    if base is None:
        return load_recipe(recipe or "auto", changes)
    if base.external:
        cause = "an external model cannot be fine-tuned"
        raise InputError(base.folder, cause, "Leave out `from_model`")
    loaded = load_recipe(recipe, changes) if recipe else _changed(base.card.recipe, changes)
    own = base.card.networks[base.card.needed_networks[0]].architecture
    return replace(loaded, mpp=loaded.mpp or base.mpp, architecture=loaded.architecture or own)


def _changed(settings: dict[str, Any], changes: Mapping[str, Any] | None) -> Recipe:
    settings = copy.deepcopy(settings)
    try:
        for dotted, value in (changes or {}).items():
            *tables, key = dotted.split(".")
            table = settings
            for name in tables:
                table[name] = table = table.get(name) or {}
            table[key] = value
        return msgspec.convert(settings, Recipe)
    except (msgspec.ValidationError, TypeError, AttributeError) as error:
        raise UsageError(f"`settings` does not fit the recipe: {error}.") from error


@dataclass(frozen=True)
class Request:
    """A recipe, with the other keywords of a call to `train`."""

    recipe: Recipe
    base: Model | None
    """The model to fine-tune."""
    minutes: float | None
    steps: int | None
    seed: int
    encoder_weights: StrPath | None
    device: str

    def __post_init__(self) -> None:
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise UsageError(f"`minutes` must be above 0, not {self.minutes}.")
        if self.steps is not None and (self.steps < 1 or self.steps % 1):
            raise UsageError(f"`steps` must be a whole number from 1, not {self.steps}.")
        if not 0 <= self.seed < 2**62:
            raise UsageError(f"`seed` must be a whole number from 0, not {self.seed}.")

    def run_name(self, data: object) -> str:
        """The same for two trainings only if one may continue the other."""
        settings = self.recipe, self.seed, self.steps, self.minutes
        identity = data, settings, str(self.encoder_weights), self.base and self.base.fingerprint()
        return hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:16]


def write_recipe(recipe: Recipe, path: Path) -> None:
    def stated(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: stated(each) for key, each in value.items() if each is not None}
        return value

    title = b"# Edit this, and train with --recipe FILE. docs/recipes.md explains the settings.\n"
    write_bytes(path, title + msgspec.toml.encode(stated(msgspec.to_builtins(recipe))), backup=True)
