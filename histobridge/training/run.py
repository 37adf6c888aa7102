"""One run of training: from a study to a model folder, which the same call can continue."""

import logging
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from histobridge.errors import InputError, OutputError, UsageError
from histobridge.models.folder import Model, load_model
from histobridge.models.runtimes import choose_device, require_torch
from histobridge.raster.tiles import TileCache
from histobridge.study.manifest import Study, open_study
from histobridge.support.files import StrPath, atomic_output, check_output, is_vacant, real_path
from histobridge.support.in_use import patiently
from histobridge.support.locking import exclusive
from histobridge.training.patches import SlideReader, choose_corrections
from histobridge.training.plan import plan_training
from histobridge.training.recipe import Request, chosen_recipe, write_recipe

_CACHE_MEGABYTES = 768
# Kept back from `minutes` for exporting, pictures and leaving the program.
_SECONDS_TO_FINISH, _SECONDS_PER_EXPORT, _SECONDS_TO_QUANTISE = 4, 0.7, 3

log = logging.getLogger(__name__)

# Threads that spin while they wait make training ten times slower beside any other program.
# torch reads this on import, so the modules that need torch are imported late.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def train(
    study: StrPath | Study,
    out: StrPath,
    *,
    recipe: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    from_model: StrPath | Model | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    mpp: float | None = None,
    seed: int = 0,
    encoder_weights: StrPath | None = None,
    device: str = "auto",
    force: bool = False,
) -> Model:
    """Train a model on a study and write its folder.

    `settings` changes the recipe, by dotted name. `minutes` is the wall-clock time of the whole
    call, and `steps` the batches for each network. `encoder_weights` is a safetensors file or
    'none'; by default, a download. After Ctrl-C, `out` has the best model so far, and the same
    call continues.
    """
    require_torch("Training")
    started, study = time.monotonic(), open_study(study)
    base = None if from_model is None else load_model(from_model)
    chosen = chosen_recipe(recipe, settings, mpp, base)
    request = Request(chosen, base, minutes, steps, seed, encoder_weights, choose_device(device))
    deadline = minutes and started + 60 * minutes
    try:
        fit_model(study, Path(out), request, deadline, real_path(out).name, force=force)
    except KeyboardInterrupt:
        log.info("Run the same command again to continue the training.")
        raise
    return load_model(Path(out))


def plan(
    study: StrPath | Study,
    out: StrPath,
    *,
    recipe: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    from_model: StrPath | Model | None = None,
    mpp: float | None = None,
    force: bool = False,
) -> list[str]:
    """Write what `train` would do with these keywords as a recipe file, and return it in words."""
    if Path(out).suffix.lower() != ".toml":
        raise UsageError(f"A plan is a recipe file, so name it like plan.toml, not '{out}'.")
    require_torch("Planning a training")
    study, out = open_study(study), check_output(out, force=force)
    base = None if from_model is None else load_model(from_model)
    planned = plan_training(chosen_recipe(recipe, settings, mpp, base), study, base)
    write_recipe(planned.as_recipe(planned.pipeline), out)
    return planned.description()


def fit_model(
    study: Study,
    out: Path,
    request: Request,
    deadline: float | None,
    name: str,
    force: bool = False,
) -> bool:
    """Train and write a model, with its overlays under `name` in the study.

    After Ctrl-C, the best model so far is written before KeyboardInterrupt is raised. A Ctrl-C
    in the last step lets the training finish, and makes this return True.
    """
    started, run = time.monotonic(), request.run_name(study.manifest)
    inputs = [each.folder for each in (study, request.base) if each]
    check_output(out, force=force or _holds_interim(out, run), inputs=inputs)

    from histobridge.training import distributed
    from histobridge.training.export import write_model
    from histobridge.training.methods import train_single
    from histobridge.training.two_stage import train_two_stage
    from histobridge.training.validation import Validator

    is_first, checkpoints = not distributed.rank(), _hidden_beside(out) / run
    with distributed.process_group(request.device), ExitStack() as stack:
        stack.enter_context(reserved(out) if is_first else nullcontext())
        # Another training may have finished since the first check.
        check_output(out, force=force or _holds_interim(out, run))
        plan = plan_training(request.recipe, study, request.base)
        for line in plan.description():
            log.info("%s", line)
        corrections = choose_corrections(study, plan.split.training, plan.recipe)
        pipeline = structs.replace(plan.pipeline, corrections=corrections)
        reader = SlideReader(study, pipeline, TileCache(_CACHE_MEGABYTES))
        stack.enter_context(closing(reader))
        validator = Validator(reader, plan.split.validation, plan.countable, request.base)
        stage = plan.recipe.second_stage
        if deadline is not None:
            exports = stage.resolutions + pipeline.channels if stage else 1
            deadline -= _SECONDS_TO_FINISH + exports * _SECONDS_PER_EXPORT
            deadline -= _SECONDS_TO_QUANTISE * plan.recipe.int8
        method = train_two_stage if stage else train_single
        trained = method(request, plan, validator, checkpoints, deadline)

        if is_first:
            best = validator.with_best_cleanup(trained.validation, plan.cleanup, deadline)
            facts = {
                "seconds": round(time.monotonic() - started),
                "device": request.device,
                "run": run,
            }
            with atomic_output(out) as folder:
                folder.mkdir()
                write_model(
                    folder, replace(trained, validation=best), request, plan, validator, facts
                )
                # The interim model needs no backup, unless someone has put files beside it.
                if _holds_interim(out, run) and all(
                    (folder / p.name).exists() for p in out.iterdir()
                ):
                    shutil.rmtree(checkpoints / "interim", ignore_errors=True)
                    patiently(out, lambda: real_path(out).rename(checkpoints / "interim"))
            for each in checkpoints.parent.glob("*/") if trained.is_finished else ():
                shutil.rmtree(each, ignore_errors=True)
            try:
                validator.write_overlays(best, name)
            except OSError as error:  # the study may be on a read-only share
                log.warning("No overlays were written to %s: %s.", study.folder, error.strerror)
            except OutputError as error:
                log.warning("Not all overlays were written. %s: %s.", error.path, error.cause)
        if not trained.is_finished:
            log.info("Wrote %s, the best model so far.", out)
            raise KeyboardInterrupt
    return trained.learners[-1].was_asked_to_stop


@contextmanager
def reserved(out: Path) -> Iterator[None]:
    """Keep other trainings away from `out`. Errors name it, not the hidden folder beside it."""
    hidden, is_ours = _hidden_beside(out), False
    try:
        with exclusive(hidden):
            is_ours = True
            yield
    except OutputError as error:
        raise (error if is_ours else OutputError(out, error.cause, error.fix)) from None
    except OSError as error:
        if hidden.name in str(error.filename):
            raise OSError(error.errno, error.strerror, str(out)) from error
        raise
    finally:
        if is_ours and is_vacant(hidden):
            shutil.rmtree(hidden, ignore_errors=True)


def _hidden_beside(out: Path) -> Path:
    """The folder of the lock, and of each unfinished run's checkpoints."""
    return real_path(out).parent / f".{real_path(out).name}.unfinished"


def _holds_interim(folder: Path, run: str) -> bool:
    """Whether that run was interrupted, and left its best model so far in the folder."""
    with suppress(InputError):
        training = load_model(folder).card.training
        return training.get("run") == run and bool(training.get("interrupted"))
    return False
