"""The context paper's test: how a model copes when some of its scales are noise."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from histobridge.classes import class_key
from histobridge.errors import UsageError
from histobridge.evaluation.counting import BACKGROUND, Counts
from histobridge.evaluation.metrics import Score, score
from histobridge.masks.files import IGNORED
from histobridge.models.folder import Model, load_model
from histobridge.raster.tiles import TileCache
from histobridge.study.manifest import Study, open_study
from histobridge.support.files import StrPath
from histobridge.training.optimiser import batch_on, run_batch
from histobridge.training.patches import Places, Sampler, SlideReader
from histobridge.training.recipe import Recipe
from histobridge.training.splits import split_study

_NOISE_BATCH = 50


def noise_test(
    model: StrPath | Model,
    study: StrPath | Study,
    *,
    probabilities: Sequence[float] = (0, 0.1, 0.3, 0.5),
    locations: int = 1000,
    seed: int = 0,
) -> dict[float, dict[str, Score]]:
    """Each class's F1 on held-out locations, when each scale is noise with each probability."""
    if not all(0 <= each <= 1 for each in probabilities):
        raise UsageError(f"`probabilities` are from 0 to 1, not {probabilities}.")
    model, study = load_model(model), open_study(study)
    card, network = model.card, model.card.networks[model.card.needed_networks[0]]
    is_same = [*map(class_key, card.classes)] == [*map(class_key, study.classes)]
    if card.multires or not network.contexts or not is_same:
        raise UsageError("The noise test needs a context model and a study with the same classes.")
    size = network.stride
    layers_of = partial(SlideReader(study, card, TileCache()).layers, network=network, patch=size)
    places = Places(split_study(study).validation, study.classes, seed)
    recipe = Recipe(batch=_NOISE_BATCH, object_share=0.8, augmentation="none")
    sampler = Sampler(places, layers_of, recipe, seed)
    names, rng = [BACKGROUND, *card.classes], np.random.default_rng(seed)
    counts = {probability: Counter[tuple[str, str]]() for probability in probabilities}
    for number in range(-(-locations // _NOISE_BATCH)):
        first, *scales = sampler.batch(number)
        for probability, table in counts.items():
            noisy = [(images.copy(), labels) for images, labels in scales]
            for images, _ in noisy:
                lost = rng.random(len(images)) < probability
                images[lost] = rng.normal(127, 1, images[lost].shape).round()
            with torch.inference_mode():
                batch = batch_on([first, *noisy], torch.device("cpu"))
                outputs = run_batch(model.network, batch)  # type: ignore[arg-type]
            logits, labels = (each[..., size // 2, size // 2] for each in outputs[0])
            pairs = zip(labels.tolist(), logits.argmax(dim=1).tolist(), strict=True)
            table.update((names[true], names[found]) for true, found in pairs if true != IGNORED)
    return {
        probability: {
            name: each.dice for name, each in score(Counts(table), card.classes).classes.items()
        }
        for probability, table in counts.items()
    }
