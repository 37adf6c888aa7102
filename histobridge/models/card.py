"""`model.json`: everything about a model except its weights."""

from typing import Annotated, Any

import msgspec

from histobridge.annotations import Color
from histobridge.objects.cleanup_settings import CleanupGroup

FORMAT_VERSION = 1

Positive = Annotated[int, msgspec.Meta(gt=0)]


class Architecture(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str = "resnet-fpn"
    options: dict[str, Any] = {}


class Normalisation(msgspec.Struct, frozen=True):
    """The network takes RGB from 0 to 1, and applies this itself."""

    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)


class ModelCard(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    classes: Annotated[list[str], msgspec.Meta(min_length=1)]
    """Output channel 0 is background, and these follow."""
    colors: dict[str, Color]
    mpp: Annotated[float, msgspec.Meta(gt=0)]
    architecture: Architecture
    normalisation: Normalisation = Normalisation()
    stride: Positive
    """The network gives the same answer after a shift by a multiple of this many pixels."""
    margin: Annotated[int, msgspec.Meta(ge=0)]
    """Pixels of context read around each tile."""
    boundary: int = 0
    """If above 0, a last channel marks this many pixels inside the edge of each object."""
    cleanup: list[CleanupGroup] = []
    detections: list[str] = []
    """Classes that are too small and many to be QuPath annotations."""
    recipe: dict[str, Any] = {}
    seed: int = 0
    training: dict[str, Any] = {}
    validation: dict[str, Any] = {}
    training_slides: list[str] = []
    """Fingerprints, which reveal nothing about the slides."""
    validation_slides: list[str] = []

    @property
    def channels(self) -> int:
        return 1 + len(self.classes) + bool(self.boundary)
