"""From trained networks to a model folder: the graphs, the card and the learning curves."""

import logging
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np
from matplotlib.figure import Figure

from histobridge.models.card import ONLY_NETWORK, ModelCard
from histobridge.models.folder import CARD, Model, graph_name, save_network
from histobridge.models.runtimes import OnnxRuntime, quantise
from histobridge.slides.color import appearance_of
from histobridge.support.records import write_record
from histobridge.training.loop import History
from histobridge.training.methods import Trained
from histobridge.training.patches import SlideReader
from histobridge.training.plan import Plan
from histobridge.training.recipe import Request, write_recipe
from histobridge.training.splits import Part
from histobridge.training.validation import Summary, Validation, Validator, validate_model

CURVES, RECIPE = "learning-curves.png", "recipe.toml"

_MOST_APPEARANCES, _MOST_POINTS = 100, 200
_CALIBRATION_BATCHES = 6
# int8 may cost a class this much Dice, and this share of the objects that are found.
_INT8_DICE_LOSS, _INT8_OBJECT_LOSS = 0.003, 0.005

log = logging.getLogger(__name__)


def write_model(
    folder: Path,
    trained: Trained,
    request: Request,
    plan: Plan,
    validator: Validator,
    training: dict[str, object],
) -> None:
    """`training` is what the caller knows of the run, for the card."""
    best, split, base = trained.validation, plan.split, request.base
    validation: dict[str, object] = {"split": split.description, "classes": validator.summary(best)}
    if undrawn := trained.learners[0].history.undrawn:
        validation["undrawn"] = undrawn
    if base:
        validation |= _beside_base(base, best, validator, request.device)
    for learner in trained.learners:
        save_network(learner.network, learner.card, folder, learner.name)
    int8 = folder / graph_name(ONLY_NETWORK, int8=True)
    if plan.recipe.int8 and trained.is_finished and (sampler := trained.calibration):
        # Augmented batches reach the values that other labs' stains will.
        batches = ([images for images, _ in sampler.batch(n)] for n in range(_CALIBRATION_BATCHES))
        quantise(folder / graph_name(ONLY_NETWORK), int8, batches)
        quantised = validator.run(best.pipeline, {ONLY_NETWORK: OnnxRuntime(int8)}, 0)
        validation["int8"] = validator.summary(quantised)
        if not _is_as_good(quantised, best, validator, plan.countable):
            int8.unlink()
    origin = (
        {"from": base.fingerprint()} if base else {"encoder_weights": trained.learners[0].origin}
    )
    networks = {
        each.name: {
            "steps": len(each.history.losses),
            "best_step": each.history.best_step,
            "share_in_network": round(each.history.network_share, 3),
        }
        for each in trained.learners
    }
    # Validation does without them, since that would take their time at every check.
    is_plain = len(trained.learners) == 1 and not trained.learners[0].card.contexts
    orientations = plan.recipe.orientations if is_plain else 1
    card = ModelCard(
        **msgspec.structs.asdict(msgspec.structs.replace(best.pipeline, orientations=orientations)),
        recipe=msgspec.to_builtins(plan.recipe),
        seed=request.seed,
        training=origin | training | {"interrupted": not trained.is_finished, "networks": networks},
        validation=validation,
        training_slides=_fingerprints(split.training, base.card.training_slides if base else []),
        validation_slides=_fingerprints(
            split.validation, base.card.validation_slides if base else []
        ),
        held_out=(base.card.held_out if base else {}) | split.held_out,
        appearances=_appearances(validator.reader, split.training),
        int8=int8.exists(),
    )
    write_record(folder / CARD, card)
    write_recipe(plan.as_recipe(card), folder / RECIPE)
    _write_curves({each.name: each.history for each in trained.learners}, folder / CURVES)


def _beside_base(
    base: Model, best: Validation, validator: Validator, device: str
) -> dict[str, Summary]:
    """Pooled, the old slides can hide a great gain on a new lab's."""
    study, parts = validator.reader.study, validator.parts
    judge, earlier = validate_model(
        base, study, parts, device, int8=True, is_partial=validator.is_partial
    )
    tables = {"earlier": judge.summary(earlier)}  # the key is part of format 1
    groups = validator.groups(parts)
    for key, group in groups.items() if len(groups) > 1 else ():
        tables[key] = validator.summary(best, group)
        tables[f"{key}_earlier"] = judge.summary(earlier, group)
    return tables


def _is_as_good(
    quantised: Validation, exact: Validation, validator: Validator, countable: list[str]
) -> bool:
    # Dice is compared before clean-up, where an object near a limit on size would make it jump.
    pixels = [validator.with_cleanup(each, []).scores.classes for each in (exact, quantised)]
    for name, scores in exact.scores.classes.items():
        lost = scores.true_positives - quantised.scores.classes[name].true_positives
        loses_objects = name in countable and lost > _INT8_OBJECT_LOSS * scores.true_positives
        dice_loss = (pixels[0][name].dice or 0) - (pixels[1][name].dice or 0)
        if loses_objects or dice_loss > _INT8_DICE_LOSS:
            log.info("In int8 the model is worse on '%s', so it will run in float32.", name)
            return False
    log.info("In int8 the model validates as well, so a CPU will run that.")
    return True


def _fingerprints(parts: list[Part], inherited: list[str]) -> list[str]:
    return list(dict.fromkeys([*(part.slide.fingerprint for part in parts), *inherited]))


def _appearances(reader: SlideReader, parts: list[Part]) -> list[list[float]]:
    seen = []
    for part in parts[:: len(parts) // _MOST_APPEARANCES + 1]:
        slide = reader.slide(part)
        seen.append(appearance_of(slide.slide.view(reader.grid(part)), part.known_tissue))
    return list(filter(None, seen))


def _write_curves(histories: Mapping[str, History], path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    for name, history in histories.items():
        chunks = np.array_split(
            np.arange(len(history.losses)), min(len(history.losses), _MOST_POINTS)
        )
        losses = np.array(history.losses)
        left.plot(
            [chunk.mean() + 1 for chunk in chunks], [losses[chunk].mean() for chunk in chunks]
        )
        steps, dice, f1 = np.array(history.validations, float).T
        right.plot(steps, dice, "o-", label="Dice" if len(histories) == 1 else name)
        if len(histories) == 1:
            right.plot(steps, f1, "s-", label="Object F1")
            right.axvline(history.best_step, color="grey", linestyle=":", label="Weights kept")
    left.set(title="Training loss", xlabel="Step", ylim=(0, None))
    right.set(title="Validation", xlabel="Step", ylabel="Dice", ylim=(0, 1.02))
    right.legend(loc="lower right", fontsize="small")
    figure.savefig(path, dpi=110)
