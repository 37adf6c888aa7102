"""The learning curves that a model folder carries."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from histobridge.training.checkpoints import History

_MOST_POINTS = 200


def write_curves(histories: Mapping[str, History], path: Path) -> None:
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
