"""From trained networks to a model folder: the last choices on validation data, and the files."""

import logging
import time
from pathlib import Path

from msgspec.structs import replace

from histobridge.models.card import ONLY_NETWORK
from histobridge.models.folder import CARD, Model, graph_name, save_network
from histobridge.models.runtimes import OnnxRuntime, quantise
from histobridge.slides.color import appearance_of
from histobridge.support.records import write_record
from histobridge.training.curves import write_curves
from histobridge.training.job import Job
from histobridge.training.parts import Part
from histobridge.training.recipe import write_recipe
from histobridge.training.splitting import Split
from histobridge.training.validation import Validation, Validator, summary_of

CURVES, RECIPE = "learning-curves.png", "recipe.toml"

_MOST_APPEARANCES = 100
_CALIBRATION_BATCHES = 6
# int8 may cost a class this much Dice, and this share of the objects that are found.
_INT8_DICE_LOSS, _INT8_OBJECT_LOSS = 0.003, 0.005

log = logging.getLogger(__name__)


def write_model(
    job: Job, split: Split, validator: Validator, best: Validation, folder: Path
) -> Validation:
    """Fill the folder, and return the validation of the model as it is written."""
    card, earlier = job.card, job.request.earlier
    best = validator.with_best_cleanup(best, job.deadline)
    card.cleanup = best.cleanup
    card.validation = {"split": split.description, "classes": summary_of(best.scores)}
    if earlier:
        card.validation["earlier"] = summary_of(validator.of_other(earlier))
    for name, network in job.networks.items():
        save_network(network, card.networks[name], folder, name)
    if job.plan.recipe.int8 and not job.was_interrupted:
        card.int8 = _quantised_without_loss(job, validator, best, folder)
    _record_slides(job, split, earlier)
    card.training |= {
        "seconds": round(time.monotonic() - job.started),
        "device": job.request.device,
        "run": job.checkpoints.run,
        "interrupted": job.was_interrupted,
        "networks": {
            name: {
                "steps": len(each.losses),
                "best_step": each.best_step,
                "share_in_network": round(each.network_share, 3),
            }
            for name, each in job.histories.items()
        },
    }
    write_record(folder / CARD, card)
    write_recipe(replace(job.plan.as_recipe(), class_cleanup=card.cleanup), folder / RECIPE)
    write_curves(job.histories, folder / CURVES)
    return best


def _quantised_without_loss(job: Job, validator: Validator, best: Validation, folder: Path) -> bool:
    if not (sampler := job.sampler):
        return False
    graph = folder / graph_name(ONLY_NETWORK, int8=True)
    # Training batches, since their changes of stain reach the values that other labs' slides will.
    batches = ([images for images, _ in sampler.batch(n)] for n in range(_CALIBRATION_BATCHES))
    quantise(folder / graph_name(ONLY_NETWORK), graph, batches)
    rough = validator.run({ONLY_NETWORK: OnnxRuntime(graph)}, 0)
    job.card.validation["int8"] = summary_of(rough.scores)
    exact_pixels, rough_pixels = (validator.before_cleanup(each).classes for each in (best, rough))
    for name, exact in best.scores.classes.items():
        lost = exact.true_positives - rough.scores.classes[name].true_positives
        loses_objects = (
            name in job.plan.countable and lost > _INT8_OBJECT_LOSS * exact.true_positives
        )
        dice_loss = (exact_pixels[name].dice or 0) - (rough_pixels[name].dice or 0)
        if loses_objects or dice_loss > _INT8_DICE_LOSS:
            log.info("In int8 the model is worse on '%s', so it will run in float32.", name)
            graph.unlink()
            return False
    log.info("In int8 the model validates as well, so a CPU will run that.")
    return True


def _record_slides(job: Job, split: Split, earlier: Model | None) -> None:
    card = job.card

    def fingerprints(parts: list[Part], before: list[str]) -> list[str]:
        return list(dict.fromkeys([*(part.slide.fingerprint for part in parts), *before]))

    before = earlier.card if earlier else card
    card.training_slides = fingerprints(split.training, before.training_slides)
    card.validation_slides = fingerprints(split.validation, before.validation_slides)
    card.held_out = before.held_out | split.held_out
    seen = (
        appearance_of(job.slide(part).slide.view(job.grid(part)), part.known_tissue)
        for part in split.training[:: len(split.training) // _MOST_APPEARANCES + 1]
    )
    card.appearances = list(filter(None, seen))
