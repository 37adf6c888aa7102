"""From a study to a model folder."""

import time
from typing import Any

from histobridge.files import StrPath, check_output
from histobridge.models.folder import Model, load_model
from histobridge.study.manifest import open_study
from histobridge.training.request import checked_request


def train(study: StrPath, out: StrPath, *, force: bool = False, **options: Any) -> Model:
    """Train a model on a study and write its folder.

    The keywords are `recipe`, `settings` (changes to the recipe, by dotted name), `minutes` (the
    wall-clock time of the whole call), `steps` (batches for each network), `mpp`, `seed`,
    `device` and `encoder_weights` (a safetensors file or 'none'; by default, a download).
    """
    started = time.monotonic()
    source = open_study(study)
    out = check_output(out, force=force, inputs=[source.folder])
    request = checked_request(**options)

    from histobridge.training.fitting import fit_model

    fit_model(source, out, request, request.minutes and started + 60 * request.minutes, out)
    return load_model(out)
