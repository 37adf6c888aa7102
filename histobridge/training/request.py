"""A call to train, checked before any of the work starts."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from histobridge.errors import UsageError
from histobridge.files import StrPath
from histobridge.models.devices import choose_device
from histobridge.training.recipe import Recipe, load_recipe


@dataclass(frozen=True)
class Request:
    recipe: Recipe
    minutes: float | None
    steps: int | None
    seed: int
    encoder_weights: StrPath | None
    device: str


def checked_request(
    *,
    recipe: StrPath = "auto",
    settings: Mapping[str, Any] | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    mpp: float | None = None,
    seed: int = 0,
    encoder_weights: StrPath | None = None,
    device: str = "auto",
) -> Request:
    for flag, value in {"--minutes": minutes, "--steps": steps, "--mpp": mpp}.items():
        if value is not None and not 0 < value < math.inf:
            raise UsageError(f"{flag} must be above 0, not {value}.")
    if not 0 <= seed < 2**62:
        raise UsageError(f"--seed must be a whole number from 0, not {seed}.")
    loaded = load_recipe(recipe, {**(settings or {}), **({"mpp": mpp} if mpp else {})})
    # Threads that spin while they wait make training ten times slower beside any other program.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    return Request(loaded, minutes, steps, seed, encoder_weights, choose_device(device))
