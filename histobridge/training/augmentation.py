"""Random changes to a training patch and its labels.

With equally seeded generators, patches of different sizes get the same change about their centres.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np

from histobridge.slides.color import DENSITY
from histobridge.support.arrays import Array

Pair = tuple[Array, Array]
Reader = Callable[[int], Pair]
"""Gives the image and labels of a square of that side around the sampled point."""


def stain(read: Reader, size: int, rng: np.random.Generator) -> Pair:
    """Any orientation, a little zoom, and the looks of other labs and scanners."""
    image, labels = _turned(read, size, (-0.22, 0.22), rng)
    return _sharpness(_restained(image, np.eye(3), rng), rng), labels


def other_stains(read: Reader, size: int, rng: np.random.Generator) -> Pair:
    """Also other stains, thinner sections and cameras, for structures known by their form."""
    image, labels = _turned(read, size, (-0.35, 0.25), rng)
    if rng.random() < 0.25:
        return _thinned(image, rng), labels
    # Each channel takes its density from some mixture of all three.
    dyes = rng.dirichlet([0.4] * 3, 3) * np.exp(rng.normal(0, 0.25, (3, 1)))
    share = rng.uniform(0.3, 1) * (rng.random() < 0.3)
    image = _restained(image, (1 - share) * np.eye(3) + share * dyes, rng)
    return _photographed(_sharpness(image, rng), rng), labels


def glomeruli(read: Reader, size: int, rng: np.random.Generator) -> Pair:
    """The three groups of the glomerulosclerosis paper, in its order."""
    pair, pixel_rng = read(size), rng.spawn(1)[0]
    for move in (np.rot90, np.fliplr, np.flipud):
        if rng.random() < 0.25:
            pair = np.ascontiguousarray(move(pair[0])), np.ascontiguousarray(move(pair[1]))
    if rng.random() < 0.25:
        pair = _warped(pair, np.eye(2) / rng.uniform(0.8, 1.2), size)
    group_two = rng.choice(("noise", "blur", "elastic", "none"), p=(0.1, 0.1, 0.2, 0.6))
    if group_two == "elastic":
        pair = _elastic(pair, rng.uniform(2, 5), rng.uniform(100, 300), pixel_rng)
    image: Array = pair[0] / np.float32(255)
    if group_two == "noise":
        image += rng.uniform(0, 0.01) * pixel_rng.standard_normal(image.shape, np.float32)
    elif group_two == "blur":
        image = cv2.GaussianBlur(image, (3, 3), rng.uniform(1e-3, 0.1))
    if rng.random() < 0.5:
        hsv = cv2.cvtColor(image.clip(0, 1), cv2.COLOR_RGB2HSV)
        hsv[..., 0] = (hsv[..., 0] + 360 * rng.uniform(-0.1, 0.1)) % 360
        hsv[..., 1] = (hsv[..., 1] + rng.uniform(-0.1, 0.1)).clip(0, 1)
        image = cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)
    return (image * 255).round().clip(0, 255).astype(np.uint8), pair[1]


def flips(read: Reader, size: int, rng: np.random.Generator) -> Pair:
    """Any of a square's eight orientations."""
    turns, direction = int(rng.integers(4)), rng.choice((-1, 1))
    image, labels = (np.rot90(pixels, turns)[::direction] for pixels in read(size))
    return image, labels


AUGMENTATIONS: dict[str, Callable[[Reader, int, np.random.Generator], Pair]] = {
    "stain": stain,
    "other-stains": other_stains,
    "glomeruli": glomeruli,
    "flips": flips,
    "none": lambda read, size, _: read(size),
}


def _turned(
    read: Reader, size: int, log_zooms: tuple[float, float], rng: np.random.Generator
) -> Pair:
    angle, zoom = rng.uniform(0, 2 * np.pi), np.exp(rng.uniform(*log_zooms))
    stretch = np.exp(rng.uniform(-0.1, 0.1))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = rotation * (zoom * stretch * rng.choice((-1, 1)), zoom / stretch)
    side = size + 2 * math.ceil((np.abs(linear).sum(axis=1).max() - 1) * size / 2 + 2)
    return _warped(read(side), linear, size)


def _warped(pair: Pair, linear: Array, size: int) -> Pair:
    """`linear` maps the result to the source, about their centres. Edges are mirrored."""
    offset = (len(pair[1]) - 1) / 2 - linear.sum(axis=1) * (size - 1) / 2
    matrix = np.column_stack([linear, offset])
    image, labels = (
        cv2.warpAffine(
            pixels, matrix, (size, size), None, method | cv2.WARP_INVERSE_MAP, cv2.BORDER_REFLECT
        )
        for pixels, method in zip(pair, (cv2.INTER_CUBIC, cv2.INTER_NEAREST), strict=True)
    )
    return image, labels


def _elastic(pair: Pair, sigma: float, alpha: float, rng: np.random.Generator) -> Pair:
    """Simard's deformation: uniform noise, smoothed by `sigma` and scaled by `alpha`."""
    size = len(pair[1])
    noise = rng.uniform(-1, 1, (size, size, 2)).astype(np.float32)
    # The paper's alpha goes with 656 px patches. It keeps its share of a smaller one.
    shift = cv2.GaussianBlur(noise, (0, 0), sigma) * (alpha * size / 656)
    source = (np.dstack(np.meshgrid(np.arange(size), np.arange(size))) + shift).astype(np.float32)
    image, labels = (
        cv2.remap(pixels, source[..., 0], source[..., 1], method, None, cv2.BORDER_REFLECT)
        for pixels, method in zip(pair, (cv2.INTER_CUBIC, cv2.INTER_NEAREST), strict=True)
    )
    return image, labels


def _restained(image: Array, dyes: Array, rng: np.random.Generator) -> Array:
    """Stains add up in optical density, so strength, contrast and hue are changed there."""
    strong = rng.random() < 0.5
    strength = np.exp(rng.uniform(-1.4, 0.35) if strong else rng.uniform(-0.25, 0.2))
    power = np.exp(rng.uniform(-0.25, 0.5) if strong else rng.uniform(-0.1, 0.1))
    mixing = dyes + rng.normal(0, 0.11 if strong else 0.03, (3, 3))
    density = cv2.LUT(image, (DENSITY**power * strength).astype(np.float32))
    density = cv2.transform(density, np.column_stack([mixing, rng.normal(0, 0.025, 3)]))
    return cv2.convertScaleAbs(cv2.exp(-density), alpha=255)


def _sharpness(image: Array, rng: np.random.Generator) -> Array:
    if rng.random() < 0.5:
        return image
    amount = rng.uniform(-0.8, 1.2)
    return cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (5, 5), 1), -amount, 0)


def _photographed(image: Array, rng: np.random.Generator) -> Array:
    """As a microscope's camera shows it: with more or less local contrast, dim, and tinted."""
    if rng.random() < 0.4:
        side, amount = 2 * int(rng.integers(2, 12)) + 1, rng.uniform(-0.4, 1.2)
        image = cv2.addWeighted(image, 1 + amount, cv2.blur(image, (side, side)), -amount, 0)
    if rng.random() < 0.25:
        gains = rng.uniform(0.55, 1.05) * np.exp(rng.normal(0, 0.06, 3))
        image = cv2.transform(image, np.diag(gains))
    return image


def _thinned(image: Array, rng: np.random.Generator) -> Array:
    """A thin section is pale and crisp, and its spaces are clear of tissue above and below."""
    density = cv2.LUT(image, DENSITY)
    amount, haze = rng.uniform(0.5, 3), np.quantile(density[::4, ::4], rng.uniform(0, 0.2), (0, 1))
    blurred = cv2.GaussianBlur(density, (0, 0), rng.uniform(0.7, 1.5))
    density = np.maximum(cv2.addWeighted(density, 1 + amount, blurred, -amount, 0) - haze, 0)
    strength = min(rng.uniform(0.15, 0.5) / (density.mean() + 0.01), 1.5)
    mixing = strength * (np.eye(3) + rng.normal(0, 0.11, (3, 3)))
    density = cv2.transform(density.astype(np.float32), mixing)
    return cv2.convertScaleAbs(cv2.exp(-density), alpha=rng.uniform(235, 255))
