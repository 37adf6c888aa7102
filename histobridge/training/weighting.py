"""Choosing the sizes at which each class passes from one expert to the next."""

from collections.abc import Mapping, Sequence

import numpy as np
import shapely

from histobridge.masks.files import IGNORED
from histobridge.models.card import SizeWeighting
from histobridge.models.heatmaps import size_weights
from histobridge.raster.grid import Raster, Window
from histobridge.support.arrays import Array

# The sigmoids span about this many times less than the smallest threshold.
_SHARPNESS = 4
_CANDIDATES_UM2 = 10 ** np.arange(-1, 9.1, 0.5)
_MOST_TILES, _TILE, _SAMPLES_PER_VALUE = 64, 512, 4000

HeldOut = tuple[Raster, Sequence[Raster], shapely.Geometry]
"""Labels, the experts' structures, and the region in which to compare them."""


def weighting_at(thresholds: Sequence[float]) -> SizeWeighting:
    ordered = sorted(map(float, thresholds))
    return SizeWeighting(ordered, _SHARPNESS / min(ordered, default=1))


def tune_weighting(
    held_out: Sequence[HeldOut], areas: Mapping[int, Array], seed: int
) -> dict[int, SizeWeighting]:
    """Start at quantiles of each value's areas, then fit the map to data the experts never saw."""
    truth, seen, weight = _sample_pixels(held_out, np.random.default_rng(seed))
    levels = seen.shape[1]
    return {
        value: _tuned(
            np.quantile(sizes if len(sizes) else 1, np.arange(1, levels) / levels).tolist(),
            truth == value,
            seen[..., 1] * (seen[..., 0] == value + 1),
            seen[..., 2],
            weight,
        )
        for value, sizes in areas.items()
    }


def _tuned(
    thresholds: list[float], truth: Array, heat: Array, area: Array, weight: Array
) -> SizeWeighting:
    relevant = truth | heat.any(axis=1)
    truth, heat, area, weight = truth[relevant], heat[relevant], area[relevant], weight[relevant]

    def error(candidate: list[float]) -> float:
        weighting = weighting_at(candidate)
        total = sum(
            heat[:, i] * size_weights(area[:, i], weighting, i) for i in range(heat.shape[1])
        )
        return float(weight @ (np.minimum(total, 1) - truth) ** 2)

    for index in [*range(len(thresholds))] * 2:
        # Moving one threshold past another carries that one along.
        moves = [
            [
                min(t, at) if i < index else max(t, at) if i > index else at
                for i, t in enumerate(thresholds)
            ]
            for at in _CANDIDATES_UM2.tolist()
        ]
        thresholds = min([thresholds, *moves], key=error)
    return weighting_at(thresholds)


def _sample_pixels(
    held_out: Sequence[HeldOut], rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """True values, what each expert says there, and how many pixels each sample stands for."""
    tiles = [
        (labels, experts, tile)
        for labels, experts, region in held_out
        for tile in Window.around(*np.divide(region.bounds, labels.grid.downsample)).tiles(_TILE)
        if region.intersects(labels.grid.box(tile))
    ]
    chosen = rng.permutation(len(tiles))[:_MOST_TILES]
    truths, seen, weights = [], [], []
    for labels, experts, tile in (tiles[row] for row in sorted(chosen)):
        truth = labels.read(tile).ravel()
        counts = np.bincount(truth, minlength=256)
        chance = np.minimum(_SAMPLES_PER_VALUE / len(chosen) / np.maximum(counts, 1), 1)
        picked = np.flatnonzero((rng.random(len(truth)) < chance[truth]) & (truth != IGNORED))
        y, x = np.divmod(picked, tile.width)
        columns = []
        for level, expert in enumerate(experts):
            window = tile.scaled(1 / 2**level)
            columns.append(
                expert.read(window)[
                    ((y + tile.y) >> level) - window.y, ((x + tile.x) >> level) - window.x
                ]
            )
        truths.append(truth[picked])
        seen.append(np.stack(columns, axis=1))
        weights.append(1 / chance[truth[picked]])
    return np.concatenate(truths), np.concatenate(seen), np.concatenate(weights)
