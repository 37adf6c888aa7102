"""From a study to a model folder."""

import logging
import math
import os
import time
from pathlib import Path

import msgspec
import shapely

from histobridge.errors import InputError, UsageError
from histobridge.files import StrPath, atomic_output, check_output
from histobridge.models.card import ModelCard
from histobridge.models.devices import choose_device
from histobridge.models.folder import CARD, Model, load_model, save_network
from histobridge.records import write_record
from histobridge.study.manifest import open_study
from histobridge.study.patients import describe_split
from histobridge.training.parts import Part, split_study
from histobridge.training.planning import Plan, plan_training
from histobridge.training.recipe import load_recipe

CURVES = "learning-curves.png"

# Kept back from --minutes for exporting, pictures and leaving the program.
_SECONDS_TO_FINISH = 5
# Without a stated length: this many passes over the tissue, within these limits on steps.
_DEFAULT_EPOCHS = 30
_DEFAULT_STEPS = {"cpu": (2000, 8000), "cuda": (8000, 40_000)}

log = logging.getLogger(__name__)


def train(
    study: StrPath,
    out: StrPath,
    *,
    recipe: StrPath = "auto",
    minutes: float | None = None,
    steps: int | None = None,
    mpp: float | None = None,
    seed: int = 0,
    encoder_weights: StrPath | None = None,
    device: str = "auto",
    force: bool = False,
) -> Model:
    """Train a model on a study and write its folder.

    `minutes` is the wall-clock time of the whole call, and `steps` a number of batches.
    `encoder_weights` is a safetensors file or 'none'; by default they are downloaded once.
    """
    started = time.monotonic()
    for flag, value in {"--minutes": minutes, "--steps": steps, "--mpp": mpp}.items():
        if value is not None and not 0 < value < math.inf:
            raise UsageError(f"{flag} must be above 0, not {value}.")
    if not 0 <= seed < 2**63:
        raise UsageError(f"--seed must be a whole number from 0, not {seed}.")
    settings = load_recipe(recipe)
    settings = msgspec.structs.replace(settings, mpp=mpp or settings.mpp)
    # Threads that spin while they wait make training ten times slower beside any other program.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    source = open_study(study)
    out = check_output(out, force=force, inputs=[source.folder])
    device = choose_device(device)
    training, validation = split_study(source)
    if not any(len(part.labels.objects) for part in training):
        raise InputError(study, "no object is left to train on", "Import more annotations")
    plan = plan_training(settings, source.classes, training)

    import torch

    from histobridge.models.encoder import load_encoder_weights
    from histobridge.models.networks import build_network
    from histobridge.training.curves import write_curves
    from histobridge.training.loop import Length, fit
    from histobridge.training.losses import build_loss
    from histobridge.training.sampling import Sampler
    from histobridge.training.validation import Validator

    card = ModelCard(
        classes=source.classes,
        colors=source.manifest.colors,
        mpp=plan.mpp,
        architecture=plan.architecture,
        stride=1,
        margin=settings.margin,
        boundary=plan.boundary,
        detections=plan.detections,
        recipe=msgspec.to_builtins(plan.recipe),
        seed=seed,
        training_slides=[part.slide.fingerprint for part in training],
        validation_slides=[part.slide.fingerprint for part in validation],
    )
    torch.manual_seed(seed)
    network = build_network(plan.architecture, card.channels)
    card.stride = network.stride
    pretrained = load_encoder_weights(network, encoder_weights)
    split = describe_split(source.slides)
    log.info(
        "Recipe %s: %s at %g µm per pixel%s. Validation: %s.",
        settings.name,
        plan.architecture.name,
        plan.mpp,
        ", learning the rims of touching objects" if plan.boundary else "",
        split,
    )
    if minutes is None and steps is None:
        steps = _default_steps(plan, training, device)
        log.info("No --minutes given, so training for %d steps.", steps)
    deadline = None if minutes is None else started + 60 * minutes - _SECONDS_TO_FINISH
    sampler = Sampler(source, training, plan, seed)
    # Entered first, so that a folder which cannot be written fails before the training.
    with atomic_output(out) as folder:
        folder.mkdir()
        validator, best, history = fit(
            network,
            plan.recipe,
            sampler,
            build_loss(settings, card.channels, sampler, torch.device(device)),
            lambda pixels: Validator(source, validation, plan, card, pixels),
            Length(steps, deadline),
            torch.device(device),
        )
        best = validator.with_best_cleanup(best)
        card.cleanup = best.cleanup
        card.validation = {
            "split": split,
            "classes": {
                name: {
                    "dice": each.dice,
                    "precision": each.precision,
                    "recall": each.recall,
                    "f1": each.f1,
                    "objects": each.true_positives + each.false_negatives,
                }
                for name, each in best.scores.classes.items()
            },
        }
        card.training = {
            "steps": len(history.losses),
            "best_step": history.best_step,
            "seconds": round(time.monotonic() - started),
            "share_in_network": round(history.network_share, 3),
            "device": device,
            "encoder_weights": pretrained,
        }
        save_network(network, folder)
        write_record(folder / CARD, card)
        write_curves(history, folder / CURVES)
    try:
        validator.write_overlays(best, Path(out).resolve().name)
    except OSError as error:  # the study may be on a read-only share
        log.warning("No validation overlays were written to %s: %s.", study, error.strerror)
    return load_model(out)


def _default_steps(plan: Plan, parts: list[Part], device: str) -> int:
    recipe = plan.recipe
    if recipe.steps:
        return recipe.steps
    tissue = sum(shapely.area(part.known_tissue).sum() * part.slide.mpp**2 for part in parts)
    per_epoch = math.ceil(tissue / (recipe.patch * plan.mpp) ** 2 / recipe.batch)
    if recipe.epochs:
        return recipe.epochs * max(per_epoch, 1)
    fewest, most = _DEFAULT_STEPS[device.partition(":")[0]]
    return min(max(_DEFAULT_EPOCHS * per_epoch, fewest), most)
