"""Which clean-up steps run on which classes."""

from collections.abc import Sequence
from typing import Annotated

import msgspec

from histobridge.classes import Spellings
from histobridge.errors import UsageError

Size = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class Cleanup(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The steps in the order that they run. Radii are in µm and areas in µm². 0 skips a step."""

    closing: Size = 0
    fill_holes: bool = False
    opening: Size = 0
    min_area: Size = 0
    split_two: Size = 0
    """Split in two when the convex hull exceeds the object by more than this (deltaArea)."""
    split_three: Size = 0
    at_waists: bool = False
    """Above `split_two`, take the number of parts from the shape rather than from deltaArea."""
    min_hole: Size = 0
    """Where holes are kept, smaller ones are still filled."""
    min_confidence: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0
    """Drop objects whose mean probability of not being background is lower."""
    edge_share: Annotated[float, msgspec.Meta(ge=0, le=1)] = 1.0
    """The share of `min_area` that is asked of an object that the image's edge cuts."""
    min_core: Size = 0.0
    """With learned boundaries, the least area inside them. Without it, `min_area` is that too."""
    divide_above: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.8
    """A core with several parts above this probability is divided. 1 divides none."""

    def __str__(self) -> str:
        steps = {
            f"close {self.closing:g} µm": self.closing,
            "fill holes": self.fill_holes,
            f"fill holes under {self.min_hole:g} µm²": self.min_hole and not self.fill_holes,
            f"open {self.opening:g} µm": self.opening,
            f"drop objects under {self.min_area:g} µm²": self.min_area,
            f"split above a deltaArea of {self.split_two:g} µm²": self.split_two,
            f"in three above {self.split_three:g} µm²": self.split_three,
            f"drop objects below a confidence of {self.min_confidence:g}": self.min_confidence,
        }
        return ", ".join(text for text, is_on in steps.items() if is_on) or "none"


class CleanupGroup(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Classes that are cleaned as one shape. Each object then takes its most probable class."""

    classes: list[str]
    steps: Cleanup


PRESETS = {
    "none": Cleanup(),
    "glomeruli": Cleanup(10, True, 20, 4000, 3600, 20_000),
}


class CleanupRequest(msgspec.Struct, frozen=True):
    """What a user asks for, on top of a model's own clean-up or of none."""

    preset: str | None = None
    changes: dict[str, float | bool] = {}
    """Fields of `Cleanup` to replace."""
    classes: list[str] = []
    """The classes that this applies to. By default, all."""
    per_class: bool = False
    """A preset cleans its classes as one shape, unless this is set."""

    def groups(
        self, classes: Sequence[str], default: Sequence[CleanupGroup] = ()
    ) -> list[CleanupGroup]:
        if not (self.preset or self.changes or self.per_class):
            return list(default)
        if self.preset and self.preset.lower() not in PRESETS:
            raise UsageError(f"`cleanup` takes {' or '.join(PRESETS)}, not '{self.preset}'.")
        chosen = set(Spellings(classes).chosen(self.classes, "cleanup_class") or classes)
        others = [
            CleanupGroup(rest, group.steps)
            for group in default
            if (rest := [name for name in group.classes if name not in chosen])
        ]
        if self.preset:
            preset = PRESETS[self.preset.lower()]
            named = [name for name in classes if name in chosen]
            base = [] if preset == Cleanup() else [CleanupGroup(named, preset)]
        else:
            base = [CleanupGroup([n for n in g.classes if n in chosen], g.steps) for g in default]
        covered = {name for group in base for name in group.classes}
        base += [CleanupGroup([n], Cleanup()) for n in classes if n in chosen - covered]
        changed = [
            CleanupGroup(names, self._changed(group.steps))
            for group in base
            for names in ([[name] for name in group.classes] if self.per_class else [group.classes])
        ]
        return others + [group for group in changed if group.classes and group.steps != Cleanup()]

    def _changed(self, steps: Cleanup) -> Cleanup:
        by_count = {"at_waists": False} if "split_three" in self.changes else {}
        try:
            return msgspec.convert(msgspec.structs.asdict(steps) | by_count | self.changes, Cleanup)
        except msgspec.ValidationError as error:
            raise UsageError(f"A clean-up setting is wrong: {error}.") from error


def as_request(cleanup: CleanupRequest | Cleanup | str | None) -> CleanupRequest:
    """From any form that the Python API takes: a request, steps for each class, or a preset."""
    if isinstance(cleanup, Cleanup):
        return CleanupRequest("none", msgspec.structs.asdict(cleanup))
    return cleanup if isinstance(cleanup, CleanupRequest) else CleanupRequest(cleanup)
