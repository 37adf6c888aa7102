"""Training one model, of one network or several, and writing its folder."""

import logging
import time
from functools import partial
from pathlib import Path

import msgspec
import torch

from histobridge.errors import InputError
from histobridge.files import atomic_output
from histobridge.models.card import ONLY_NETWORK, ModelCard
from histobridge.models.folder import CARD, save_network
from histobridge.models.runtimes import Runtime, TorchRuntime
from histobridge.records import write_record
from histobridge.study.manifest import Study
from histobridge.study.patients import describe_split
from histobridge.training.curves import write_curves
from histobridge.training.job import Job
from histobridge.training.loop import Length, fit
from histobridge.training.losses import build_loss
from histobridge.training.parts import Part, split_study
from histobridge.training.planning import plan_training
from histobridge.training.request import Request
from histobridge.training.resuming import FinishedNetworks
from histobridge.training.sampling import Places, Sampler
from histobridge.training.two_stage import train_two_stage
from histobridge.training.validation import Validation, Validator, summary_of

CURVES = "learning-curves.png"

# Kept back from --minutes for exporting, pictures and leaving the program.
_SECONDS_TO_FINISH, _SECONDS_PER_EXPORT = 4, 0.7
_TWO_STAGE_VALIDATION_SHARE = 0.03

log = logging.getLogger(__name__)


def fit_model(study: Study, out: Path, request: Request, deadline: float | None, home: Path) -> Job:
    """`home` is where the model will end up, which names its overlays and unfinished work."""
    started = time.monotonic()
    training, validation = split_study(study)
    job = _new_job(study, request, training, validation)
    card, stage = job.card, job.plan.recipe.second_stage
    if deadline is not None:
        exports = stage.resolutions + card.channels if stage else 1
        job.deadline = deadline - _SECONDS_TO_FINISH - exports * _SECONDS_PER_EXPORT
    identity = (
        study.manifest,
        job.plan.recipe,
        request.seed,
        request.steps,
        request.minutes,
        str(request.encoder_weights),
    )
    finished, validator = FinishedNetworks(home, identity), Validator(job, validation)
    # Entered first, so that a folder which cannot be written fails before the training.
    with atomic_output(out) as folder:
        folder.mkdir()
        if stage:
            train_two_stage(job, stage, training, validation, finished)
            seen = (
                sum(len(each.losses) for each in job.histories.values())
                * stage.batch
                * stage.patch**2
            )
            best = validator.run(
                runtimes_of(job), seen * _TWO_STAGE_VALIDATION_SHARE / card.channels
            )
        else:
            best = _train_single(job, training, validator)
        best = validator.with_best_cleanup(best, job.deadline)
        card.cleanup = best.cleanup
        card.validation = {
            "split": describe_split(study.slides),
            "classes": summary_of(best.scores),
        }
        card.training |= {"seconds": round(time.monotonic() - started), "device": request.device}
        card.training["networks"] = {
            name: {
                "steps": len(each.losses),
                "best_step": each.best_step,
                "share_in_network": round(each.network_share, 3),
            }
            for name, each in job.histories.items()
        }
        for name, network in job.networks.items():
            save_network(network, card.networks[name], folder, name)
        write_record(folder / CARD, card)
        write_curves(job.histories, folder / CURVES)
    finished.discard()
    try:
        validator.write_overlays(best, home.resolve().name)
    except OSError as error:  # the study may be on a read-only share
        log.warning("No validation overlays were written to %s: %s.", study.folder, error.strerror)
    return job


def runtimes_of(job: Job) -> dict[str, Runtime]:
    return {name: TorchRuntime(each.eval(), str(job.device)) for name, each in job.networks.items()}


def _new_job(study: Study, request: Request, training: list[Part], validation: list[Part]) -> Job:
    if not any(len(part.labels.objects) for part in training):
        raise InputError(study.folder, "no object is left to train on", "Import more annotations")
    plan = plan_training(request.recipe, study.classes, training)
    log.info(
        "Recipe %s: %s at %g µm per pixel%s. Validation: %s.",
        plan.recipe.name,
        plan.architecture.name,
        plan.mpp,
        ", learning the rims of touching objects" if plan.boundary else "",
        describe_split(study.slides),
    )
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
        training_slides=[part.slide.fingerprint for part in training],
        validation_slides=[part.slide.fingerprint for part in validation],
    )
    job = Job(
        study, card, plan, torch.device(request.device), request.encoder_weights, request.steps
    )
    job.choose_corrections(training)
    return job


def _train_single(job: Job, training: list[Part], validator: Validator) -> Validation:
    card, recipe = job.card, job.plan.recipe
    network = job.add_network(ONLY_NETWORK, job.plan.architecture, card.channels, recipe)
    layers_of = partial(job.layers, name=ONLY_NETWORK, patch=recipe.patch)
    sampler = Sampler(Places(training, card.classes, card.seed), layers_of, recipe, card.seed)
    has_choices = any(len(candidates) > 1 for candidates in job.plan.cleanup)
    best, job.histories[ONLY_NETWORK] = fit(
        network,
        recipe,
        sampler,
        build_loss(recipe, card.channels, sampler, job.device),
        lambda pixels: validator.run(runtimes_of(job), pixels),
        Length(job.steps_for(recipe, training, card.mpp), job.deadline, 2 if has_choices else 1),
        job.device,
    )
    return best
