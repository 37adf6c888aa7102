"""`model.json`: everything about a model except its weights."""

from pathlib import Path
from typing import Annotated, Any

import msgspec

from histobridge.annotations import Color
from histobridge.classes import Spellings, class_key, tidy_name
from histobridge.errors import InputError
from histobridge.objects.settings import CleanupGroup
from histobridge.raster.grid import Window
from histobridge.slides.color import Corrections
from histobridge.slides.info import COARSEST_MPP, FINEST_MPP

FORMAT_VERSION = 1
ONLY_NETWORK = "model"
RESTORE_FIX = "Copy the whole model folder again"

Positive = Annotated[int, msgspec.Meta(gt=0)]
Count = Annotated[int, msgspec.Meta(ge=0)]
Mpp = Annotated[float, msgspec.Meta(ge=FINEST_MPP, le=COARSEST_MPP)]
Margin = Annotated[int, msgspec.Meta(ge=0, le=1024)]
Orientations = Annotated[int, msgspec.Meta(ge=1, le=8)]
Bounds = tuple[float, float, float, float]
NetworkName = Annotated[str, msgspec.Meta(pattern=r"^[\w-]+$")]


class Architecture(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str = "resnet-fpn"
    options: dict[str, Any] = {}


class Normalisation(msgspec.Struct, frozen=True):
    """The network takes RGB from 0 to 1, and applies this itself."""

    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)


class NetworkCard(msgspec.Struct, frozen=True, kw_only=True):
    architecture: Architecture
    inputs: Positive = 3
    outputs: Positive
    stride: Positive = 1
    """The network gives the same answer after a shift by a multiple of this many pixels."""
    margin: Count = 0
    """Pixels of context read around each tile."""
    tile: Positive = 1024
    """The longest side of a tile whose activations fit the memory budget on a CPU."""
    contexts: list[tuple[Positive, Count]] = []
    """Further inputs: the same place this many times coarser, with this margin in their pixels."""

    def context_windows(self, window: Window) -> list[Window]:
        """For a window that starts at a multiple of the stride, each on its own grid."""
        padded = window.scaled(1 / self.stride).scaled(self.stride)
        return [padded.scaled(1 / factor).grown(margin) for factor, margin in self.contexts]


class SizeWeighting(msgspec.Struct, frozen=True):
    """τ in µm², one fewer than there are experts, and Δ in 1/µm²."""

    thresholds: list[float]
    slope: float


class Multires(msgspec.Struct, frozen=True):
    factors: list[Positive]
    """How much coarser than the model's pixel size each expert works."""
    weightings: dict[int, SizeWeighting]
    """By label value. Each of these values has an aggregating network."""


class Pipeline(msgspec.Struct, frozen=True, kw_only=True):
    """What it takes, besides weights, to get from a slide to objects."""

    format_version: int = FORMAT_VERSION
    classes: Annotated[list[str], msgspec.Meta(min_length=1)]
    """Output channel 0 is background, and these follow."""
    colors: dict[str, Color]
    mpp: Annotated[float, msgspec.Meta(gt=0)]
    networks: dict[NetworkName, NetworkCard]
    """By the stem of their files."""
    normalisation: Normalisation = Normalisation()
    corrections: Corrections = Corrections()
    multires: Multires | None = None
    keep_glass: bool = False
    """True if training objects lay on what looks like glass."""
    orientations: Orientations = 1
    """On a small image, the network's answers are averaged over this many."""
    boundary: Count = 0
    """If above 0, a last channel marks this many pixels inside the edge of each object."""
    regions: list[str] = []
    """Classes that are areas rather than objects, and have no boundary."""
    cleanup: list[CleanupGroup] = []
    detections: list[str] = []
    """Classes that are too small and many to be QuPath annotations."""

    @property
    def channels(self) -> int:
        return 1 + len(self.classes) + bool(self.boundary)

    @property
    def needed_networks(self) -> list[str]:
        if self.multires is None:
            return [ONLY_NETWORK]
        return [
            *map(expert_name, self.multires.factors),
            *map(aggregator_name, self.multires.weightings),
        ]


class ModelCard(Pipeline, frozen=True, kw_only=True):
    """A pipeline, with how it was trained and how well it validated."""

    recipe: dict[str, Any] = {}
    seed: int = 0
    training: dict[str, Any] = {}
    validation: dict[str, Any] = {}
    training_slides: list[str] = []
    """Fingerprints, which reveal nothing about the slides."""
    validation_slides: list[str] = []
    held_out: dict[str, Bounds] = {}
    """For a slide in both lists, the end of it that was validation."""
    appearances: list[Annotated[list[float], msgspec.Meta(min_length=6, max_length=6)]] = []
    """Stain and texture of each training slide, to flag slides that look different."""
    int8: bool = False
    """True if there is an int8 graph that validated as well as the float32 one."""


def tidied(card: ModelCard, path: Path) -> ModelCard:
    """The card with one tidy spelling of each class throughout."""
    classes = [tidy_name(name) for name in card.classes]
    if len({class_key(name) for name in classes} - {""}) < len(classes):
        raise InputError(path, "it names a class twice, or not at all", "Give each its own name")
    known = Spellings(classes)

    def spelled(name: str) -> str:
        return known.get(name) or name

    cleanup = [CleanupGroup([*map(spelled, group.classes)], group.steps) for group in card.cleanup]
    if unknown := {name for group in cleanup for name in group.classes} - set(classes):
        cause = f"its clean-up names '{min(unknown)}', which is not one of its classes"
        raise InputError(path, cause, "Spell the class the same way throughout")
    return msgspec.structs.replace(
        card,
        classes=classes,
        colors={spelled(name): color for name, color in card.colors.items()},
        cleanup=cleanup,
        detections=[*map(spelled, card.detections)],
        validation={
            key: {spelled(n): row for n, row in table.items()} if isinstance(table, dict) else table
            for key, table in card.validation.items()
        },
    )


def expert_name(factor: int) -> str:
    return f"expert-{factor}"


def aggregator_name(value: int) -> str:
    return f"aggregator-{value}"
