"""The learning curves that a model folder carries."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from histobridge.training.loop import History

_MOST_POINTS = 200


def write_curves(history: History, path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    chunks = np.array_split(np.arange(len(history.losses)), min(len(history.losses), _MOST_POINTS))
    losses = np.array(history.losses)
    left.plot([chunk.mean() + 1 for chunk in chunks], [losses[chunk].mean() for chunk in chunks])
    left.set(title="Training loss", xlabel="Step", ylim=(0, None))
    steps, dice, f1 = np.array(history.validations, float).T
    right.plot(steps, dice, "o-", label="Dice")
    right.plot(steps, f1, "s-", label="Object F1")
    right.axvline(history.best_step, color="grey", linestyle=":", label="Weights kept")
    right.set(title="Validation", xlabel="Step", ylim=(0, 1.02))
    right.legend(loc="lower right")
    figure.savefig(path, dpi=110)
