"""What patches tell as they were scanned: where blank space begins, and whether hue is a clue."""

import cv2
import numpy as np

from histobridge.masks.files import BACKGROUND, IGNORED
from histobridge.raster.grid import Computed, Raster, Window
from histobridge.slides.color import DENSITY
from histobridge.support.arrays import Array
from histobridge.training.augmentation import Pair

_WINDOW = 7
# Tissue has gaps of its own, so the limit leaves this share of it on the blank side.
_PALE_PERCENT = 2
_DARKEST_GLASS = 180
_HUE_STEPS, _TELLING_DICE = 24, 0.7


def is_told_by_hue(batches: list[Pair]) -> bool:
    """Whether a class can be found by its pixels' hue alone, as a marker in another colour can."""
    images, labels = (np.concatenate(each)[:, ::2, ::2] for each in zip(*batches, strict=True))
    density, labels = DENSITY[images[labels != IGNORED]], labels[labels != IGNORED]
    shares = density[:, :2] / (density.sum(axis=1, keepdims=True) + 0.05)
    hues = (shares * _HUE_STEPS).astype(int) @ (_HUE_STEPS, 1)
    everything = np.bincount(hues)
    for value in np.unique(labels[labels != BACKGROUND]):
        own = np.bincount(hues[labels == value], minlength=len(everything))
        order = np.argsort(-own / np.maximum(everything, 1))
        dice = 2 * own[order].cumsum() / (everything[order].cumsum() + own.sum())
        if dice.max() > _TELLING_DICE:
            return True
    return False


def palest_tissue(batches: list[Pair]) -> float:
    """How light the labelled pixels get."""
    lightness = [
        _lightness(image)[each != IGNORED]
        for images, labels in batches
        for image, each in zip(images, labels, strict=True)
    ]
    return max(float(np.percentile(np.concatenate(lightness), 100 - _PALE_PERCENT)), _DARKEST_GLASS)


def with_blanks(targets: Raster, image: Raster, palest: float) -> Raster:
    """Background for a study that has none: the blank space that nobody gave a class."""

    def read(window: Window) -> Array:
        context, labels = window.grown(_WINDOW), targets.read(window)
        # The mean of a window is light only well inside a blank, so it is spread back to the edge.
        lightest = cv2.dilate(_lightness(image.read(context)), np.ones((_WINDOW - 2,) * 2))
        is_blank = lightest[window.within(context)] > palest
        return np.where(is_blank & (labels == IGNORED), np.uint8(BACKGROUND), labels)

    return Computed(targets.grid, read)


def _lightness(image: Array) -> Array:
    """Every stain takes light from some channel."""
    return cv2.blur(image.min(axis=2), (_WINDOW, _WINDOW))
