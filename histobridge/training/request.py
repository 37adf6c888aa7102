"""A call to train, checked before any of the work starts."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from histobridge.errors import InputError, UsageError
from histobridge.models.folder import Model, load_model
from histobridge.models.runtimes import choose_device
from histobridge.study.manifest import Study
from histobridge.support.files import StrPath
from histobridge.training.planning import Plan, plan_training
from histobridge.training.recipe import Recipe, changed, load_recipe
from histobridge.training.splitting import Split, split_study


@dataclass(frozen=True)
class Request:
    recipe: Recipe
    minutes: float | None
    steps: int | None
    seed: int
    encoder_weights: StrPath | None
    device: str
    earlier: Model | None
    """The model to fine-tune."""

    def planned(self, study: Study) -> tuple[Split, Plan]:
        split = split_study(study, self.earlier.card if self.earlier else None)
        if not any(len(part.labels.objects) for part in split.training):
            cause = "no object is left to train on"
            raise InputError(study.folder, cause, "Import more annotations")
        return split, plan_training(self.recipe, study.classes, split.training)


def checked_request(
    *,
    recipe: StrPath | None = None,
    from_model: StrPath | Model | None = None,
    settings: Mapping[str, Any] | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    mpp: float | None = None,
    seed: int = 0,
    encoder_weights: StrPath | None = None,
    device: str = "auto",
) -> Request:
    for flag, value in {"`minutes`": minutes, "`steps`": steps, "`mpp`": mpp}.items():
        if value is not None and not 0 < value < math.inf:
            raise UsageError(f"{flag} must be above 0, not {value}.")
    if not 0 <= seed < 2**62:
        raise UsageError(f"`seed` must be a whole number from 0, not {seed}.")
    changes = {**(settings or {}), **({"mpp": mpp} if mpp else {})}
    earlier = from_model if isinstance(from_model, Model | None) else load_model(from_model)
    if earlier and earlier.external:
        cause = "an ONNX graph from elsewhere cannot be fine-tuned"
        raise InputError(earlier.folder, cause, "Leave out `from_model`")
    if earlier and recipe is None:
        loaded = changed(earlier.card.recipe, changes)
    else:
        loaded = load_recipe(recipe or "auto", changes)
    if earlier:
        loaded = replace(
            loaded,
            mpp=loaded.mpp or earlier.mpp,
            architecture=loaded.architecture
            or earlier.card.networks[earlier.card.needed_networks[0]].architecture,
        )
    # Threads that spin while they wait make training ten times slower beside any other program.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    return Request(loaded, minutes, steps, seed, encoder_weights, choose_device(device), earlier)
