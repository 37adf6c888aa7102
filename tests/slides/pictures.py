"""Synthetic pictures for the readers' tests."""

import cv2
import numpy as np

from histobridge import open_slide
from tests.helpers import GLASS, TISSUE

DARK = (40, 40, 40)


def stained(height=144, width=208, seed=0):
    """Smooth, so that lossy codecs keep it, with glass along its top and in few colours."""
    rng = np.random.default_rng(seed)
    depth = cv2.resize(rng.random((6, 8)), (width, height), interpolation=cv2.INTER_CUBIC)
    depth = (depth.clip(0, 1) * np.linspace(-0.3, 1.3, height).clip(0, 1)[:, None] * 200).round()
    return (np.array([244, 241, 243]) - depth[..., None] * (0.45, 1, 0.6)).round().astype(np.uint8)


def squares(width=320, height=240, side=40, seed=0):
    """Two dark squares on tissue."""
    pixels = np.full((height, width, 3), GLASS, np.uint8)
    pixels[10:-10, 10:-10] = TISSUE
    pixels[0, : seed + 1] -= 1
    for x in (40, 160 + seed):
        pixels[40 + seed : 40 + seed + side, x : x + side] = DARK
    return pixels


def read_whole(path, **keywords):
    with open_slide(path, **keywords) as slide:
        return slide.read_region((0, 0), (slide.width, slide.height))


def error(found, expected):
    return np.abs(found.astype(int) - expected).mean()
