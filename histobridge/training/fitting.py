"""Training one model, of one network or several."""

import logging
import time
from functools import partial
from pathlib import Path

import msgspec
import torch

from histobridge.models.card import ONLY_NETWORK, ModelCard
from histobridge.study.manifest import Study
from histobridge.support.files import atomic_output
from histobridge.training import team
from histobridge.training.checkpoints import Checkpoints
from histobridge.training.finishing import write_model
from histobridge.training.job import Job
from histobridge.training.loop import Fit, Length
from histobridge.training.losses import build_loss
from histobridge.training.parts import Part
from histobridge.training.request import Request
from histobridge.training.sampling import Places, Sampler
from histobridge.training.splitting import Split
from histobridge.training.two_stage import train_two_stage
from histobridge.training.validation import Validation, Validator

# Kept back from `minutes` for exporting, pictures and leaving the program.
_SECONDS_TO_FINISH, _SECONDS_PER_EXPORT, _SECONDS_TO_QUANTISE = 4, 0.7, 3
_TWO_STAGE_VALIDATION_SHARE = 0.03

log = logging.getLogger(__name__)


def checkpoints_for(study: Study, request: Request, home: Path) -> Checkpoints:
    earlier = request.earlier and request.earlier.fingerprint()
    settings = request.recipe, request.seed, request.steps, request.minutes
    return Checkpoints(home, (study.manifest, settings, str(request.encoder_weights), earlier))


def fit_model(study: Study, out: Path, request: Request, deadline: float | None, home: Path) -> Job:
    """`home` is where the model will end up, which names its overlays and unfinished work.

    After Ctrl-C, the best model so far is written before KeyboardInterrupt is raised.
    """
    started = time.monotonic()
    split, plan = request.planned(study)
    for line in plan.description(split):
        log.info("%s", line)
    card = ModelCard(
        classes=study.classes,
        colors=study.manifest.colors,
        mpp=plan.mpp,
        networks={},
        keep_glass=any(slide.objects_on_glass for slide in study.slides),
        boundary=plan.boundary,
        cleanup=[candidates[0] for candidates in plan.cleanup],
        detections=plan.detections,
        recipe=msgspec.to_builtins(plan.recipe),
        seed=request.seed,
    )
    checkpoints = checkpoints_for(study, request, home)
    job = Job(study, card, plan, request, torch.device(request.device), checkpoints, started)
    job.choose_corrections(split.training)
    stage, validator = plan.recipe.second_stage, Validator(job, split.validation)
    if deadline is not None:
        exports = stage.resolutions + card.channels if stage else 1
        job.deadline = deadline - _SECONDS_TO_FINISH - exports * _SECONDS_PER_EXPORT
        job.deadline -= _SECONDS_TO_QUANTISE * plan.recipe.int8
    if team.rank():
        _train(job, split, validator)
    else:
        # Entered first, so that a folder which cannot be written fails before the training.
        with atomic_output(out) as folder:
            folder.mkdir()
            best = write_model(job, split, validator, _train(job, split, validator), folder)
        try:
            validator.write_overlays(best, home.resolve().name)
        except OSError as error:  # the study may be on a read-only share
            log.warning("No overlays were written to %s: %s.", study.folder, error.strerror)
    if job.was_interrupted:
        log.info("Wrote %s, the best model so far.", out)
        raise KeyboardInterrupt
    if not team.rank():
        checkpoints.discard()
    return job


def _train(job: Job, split: Split, validator: Validator) -> Validation:
    stage = job.plan.recipe.second_stage
    if not stage:
        return _train_single(job, split.training, validator)
    train_two_stage(job, stage, split.training, split.validation)
    seen = sum(len(each.losses) for each in job.histories.values()) * stage.batch * stage.patch**2
    return validator.run(job.runtimes(), seen * _TWO_STAGE_VALIDATION_SHARE / job.card.channels)


def _train_single(job: Job, training: list[Part], validator: Validator) -> Validation:
    card, recipe = job.card, job.plan.recipe
    job.add_network(ONLY_NETWORK, job.plan.architecture, card.channels, recipe)
    layers_of = partial(job.layers, name=ONLY_NETWORK, patch=recipe.patch)
    job.sampler = Sampler(Places(training, card.classes, card.seed), layers_of, recipe, card.seed)
    loss_of = build_loss(recipe, card.channels, job.sampler, job.device)
    fit = Fit(job, ONLY_NETWORK, recipe, loss_of, lambda n: validator.run(job.runtimes(), n))
    has_choices = any(len(candidates) > 1 for candidates in job.plan.cleanup)
    validations = 1 + has_choices + recipe.int8 + bool(job.request.earlier)
    fit.run(
        job.sampler, Length(job.steps_for(recipe, training, card.mpp), job.deadline, validations)
    )
    return fit.best()
