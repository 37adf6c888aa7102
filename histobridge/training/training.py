"""From a study to a model folder."""

import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from histobridge.errors import InputError, UsageError
from histobridge.models.folder import Model, load_model
from histobridge.study.manifest import open_study
from histobridge.support.files import StrPath, check_output
from histobridge.training.recipe import write_recipe
from histobridge.training.request import checked_request

log = logging.getLogger(__name__)


def train(study: StrPath, out: StrPath, *, force: bool = False, **options: Any) -> Model:
    """Train a model on a study and write its folder.

    The keywords are `recipe`, `settings` (changes to the recipe, by dotted name), `from_model`
    (a model to fine-tune), `minutes` (the wall-clock time of the whole call), `steps` (batches for
    each network), `mpp`, `seed`, `device` and `encoder_weights` (a safetensors file or 'none'; by
    default, a download). After Ctrl-C, `out` has the best model so far, and the same call goes on.
    """
    started, source = time.monotonic(), open_study(study)
    request = checked_request(**options)
    inputs = [source.folder, *([request.earlier.folder] if request.earlier else [])]
    interrupted = _interrupted_run(Path(out))
    out = check_output(out, force=force or bool(interrupted), inputs=inputs)

    from histobridge.training import team
    from histobridge.training.fitting import checkpoints_for, fit_model

    if interrupted != checkpoints_for(source, request, out).run:
        check_output(out, force=force)
    try:
        with team.together(request.device):
            fit_model(source, out, request, request.minutes and started + 60 * request.minutes, out)
    except KeyboardInterrupt:
        log.info("Run the same command again to continue the training.")
        raise
    return load_model(out)


def plan(study: StrPath, out: StrPath, *, force: bool = False, **options: Any) -> list[str]:
    """Write what `train` would do as a recipe file, and return the same in words.

    The keywords are those of `train`.
    """
    if Path(out).suffix.lower() != ".toml":
        raise UsageError(f"A plan is a recipe file, so name it like plan.toml, not '{out}'.")
    source, out = open_study(study), check_output(out, force=force)
    split, planned = checked_request(**options).planned(source)
    write_recipe(planned.as_recipe(), out)
    return planned.description(split)


def _interrupted_run(folder: Path) -> str | None:
    """The name of the run that left its best model so far in the folder."""
    with suppress(InputError):
        training = load_model(folder).card.training
        return training["run"] if training.get("interrupted") else None
    return None
