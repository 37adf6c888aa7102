"""Steps on a slide's overview that the search for glass, ink and tissue shares."""

from collections.abc import Callable
from functools import reduce

import cv2
import numpy as np
from numpy.typing import NDArray

from histobridge.support.arrays import Array

Mask = NDArray[np.uint8]
"""0 or 255, as OpenCV has them."""

Probe = Callable[[Array], bool]
"""Whether the slide is without texture at these (x, y) of the overview, seen much closer."""


def grain_of(image: Array) -> Array:
    """How far each pixel is from its neighbours' mean: texture, but not a slope."""
    return cv2.absdiff(image, cv2.blur(image, (3, 3)))


def largest_channel(image: Array) -> NDArray[np.uint8]:
    return np.asarray(reduce(cv2.max, cv2.split(image)))


def above(values: Array, limit: float) -> Mask:
    return cv2.threshold(values, limit, 255, cv2.THRESH_BINARY)[1].astype(np.uint8, copy=False)


def below(values: Array, limits: Array) -> Mask:
    return np.asarray(cv2.compare(values, limits, cv2.CMP_LT))


def grown(mask: Array, radius: int) -> Mask:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    return np.asarray(cv2.dilate(mask, disc))


def most_within(values: Array, reach: int) -> NDArray[np.uint8]:
    """The largest value in a square around each pixel, which is quicker than in a disc."""
    return np.asarray(cv2.dilate(values, np.ones((2 * reach + 1,) * 2)))


def opened(mask: Array, reach: int) -> Mask:
    """Without whatever is too narrow for such a square."""
    return np.asarray(cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((2 * reach + 1,) * 2)))


def spread(image: Array, known: Array) -> Array:
    """The colours where they are known, continued smoothly over the rest."""
    with_weight = cv2.copyTo(cv2.cvtColor(image, cv2.COLOR_RGB2RGBA), known.view(np.uint8))
    layers: list[Array] = [with_weight.astype(np.float32)]
    while max(layers[-1].shape[:2]) > 1:
        layers.append(cv2.pyrDown(layers[-1]))
    # Each coarser layer counts for little, so it shows only where the finer ones know nothing.
    total = layers.pop()
    for layer in reversed(layers):
        total = cv2.scaleAdd(cv2.pyrUp(total, dstsize=layer.shape[1::-1]), 0.1, layer)
    weight = cv2.merge([cv2.extractChannel(total, 3)] * 4)
    return cv2.cvtColor(cv2.convertScaleAbs(total / weight, alpha=255), cv2.COLOR_RGBA2RGB)
