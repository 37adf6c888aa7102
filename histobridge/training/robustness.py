"""The context paper's noise test: how a model copes when whole scales are lost."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from histobridge.errors import UsageError
from histobridge.evaluation.counting import BACKGROUND, Counts
from histobridge.evaluation.metrics import Score, score
from histobridge.masks.files import IGNORED
from histobridge.models.card import ONLY_NETWORK
from histobridge.models.folder import load_model
from histobridge.study.manifest import open_study
from histobridge.support.files import StrPath
from histobridge.training.job import SlideReader
from histobridge.training.recipe import Recipe
from histobridge.training.sampling import Places, Sampler
from histobridge.training.splitting import split_study
from histobridge.training.stepping import run_batch

_BATCH = 50


def noise_test(
    model: StrPath,
    study: StrPath,
    *,
    probabilities: Sequence[float] = (0, 0.1, 0.3, 0.5),
    locations: int = 1000,
    seed: int = 0,
) -> dict[float, dict[str, Score]]:
    """Each class's F1 on held-out locations, when each scale is noise with each probability."""
    loaded, source = load_model(model), open_study(study)
    card = loaded.card
    if card.multires or not card.networks[ONLY_NETWORK].contexts or card.classes != source.classes:
        raise UsageError("The noise test needs a context model and a study with the same classes.")
    size = card.networks[ONLY_NETWORK].stride
    layers_of = partial(SlideReader(source, card).layers, name=ONLY_NETWORK, patch=size)
    places = Places(split_study(source).validation, card.classes, seed)
    sampler = Sampler(
        places, layers_of, Recipe(batch=_BATCH, object_share=0.8, augmentation="none"), seed
    )
    names, rng = [BACKGROUND, *card.classes], np.random.default_rng(seed)
    counts = {probability: Counter[tuple[str, str]]() for probability in probabilities}
    for number in range(-(-locations // _BATCH)):
        first, *scales = sampler.batch(number)
        for probability, table in counts.items():
            noisy = [(images.copy(), labels) for images, labels in scales]
            for images, _ in noisy:
                lost = rng.random(len(images)) < probability
                images[lost] = rng.normal(127, 1, images[lost].shape).round()
            with torch.inference_mode():
                outputs = run_batch(loaded.network, [first, *noisy], torch.device("cpu"))  # type: ignore[arg-type]
            logits, labels = (each[..., size // 2, size // 2] for each in outputs[0])
            pairs = zip(labels.tolist(), logits.argmax(dim=1).tolist(), strict=True)
            table.update((names[true], names[found]) for true, found in pairs if true != IGNORED)
    return {
        probability: {
            name: each.dice for name, each in score(Counts(table), card.classes).classes.items()
        }
        for probability, table in counts.items()
    }
