"""Weighting each expert's heat map by the size of its structures, and summing them.

A structure is an edge-connected region where an expert gives one class more than 0.5.
"""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from histobridge.models.card import SizeWeighting
from histobridge.raster.grid import Computed, Raster, Window, is_uniform, mosaic, uniform
from histobridge.support.arrays import Array, group_roots
from histobridge.support.parallel import map_ahead


def size_weights(area: Array, weighting: SizeWeighting, level: int) -> Array:
    """Equation 2: a band between two sigmoids. Over all levels the weights sum to 1."""
    edges = [-np.inf, *weighting.thresholds, np.inf]
    lower, upper = (
        np.tanh(weighting.slope * (area - edge) / 2) for edge in edges[level : level + 2]
    )
    return (lower - upper) / 2


def confident_pixels(logits: Array, allowed: Array) -> Array:
    """Two bytes for each pixel: one more than the class that is above 0.5, and its probability."""
    labels, best = most_probable(logits)
    sure = allowed & (best > 0.5)
    return np.dstack([(labels + 1) * sure, (best * 255 + 0.5) * sure]).astype(np.uint8)


def most_probable(logits: Array) -> tuple[Array, Array]:
    top = logits.max(axis=0)
    labels = np.zeros(top.shape, np.uint8)
    for channel in range(1, len(logits)):
        labels[logits[channel] == top] = channel
    return labels, 1 / np.exp(logits - top).sum(axis=0)


class Structures:
    """A raster of `confident_pixels`, with the whole area of the structure at each pixel.

    It reads as three floats: the class plus one, the probability, and the area in µm².
    Unlike tracing, this keeps only one number for each structure in memory.
    """

    def __init__(self, source: Raster, tile: int = 512) -> None:
        self.grid, self._source, self._tile = source.grid, source, tile
        self._first: dict[Window, int] = {}
        cells = list(self.grid.window.cells(tile, tile))
        areas: list[Array] = [np.zeros(1)]
        links = [np.zeros((2, 0), int)]
        # Each cell leaves its last row and column, as class and number, for its neighbours.
        waiting: dict[tuple[int, int, int], Array] = {}
        total = 0
        for cell, (pixels, numbers, count) in zip(
            cells, map_ahead(self._numbered, cells), strict=True
        ):
            self._first[cell] = total
            if not count:
                continue
            areas.append(np.bincount(numbers.ravel())[1:])
            for axis, beyond in enumerate([(cell.x, cell.bottom), (cell.right, cell.y)]):
                near, far = (
                    np.stack([pixels[..., 0].take(at, axis), numbers.take(at, axis) + total])
                    for at in (0, -1)
                )
                before = waiting.pop((axis, cell.x, cell.y), near * 0)
                joined = (before[0] == near[0]) & (near[0] > 0)
                links.append(np.unique([before[1, joined], near[1, joined]], axis=1))
                waiting[axis, *beyond] = far
            total += count
        roots = group_roots(total + 1, *np.concatenate(links, axis=1))
        whole = np.bincount(roots, np.concatenate(areas))[roots]
        self._areas = (whole * (self.grid.mpp or 1) ** 2).astype(np.float32)

    def read(self, window: Window) -> Array:
        pieces = []
        for cell in window.intersection(self.grid.window).cells(self._tile, self._tile):
            pixels, numbers, count = self._numbered(cell)
            if count:
                areas = self._areas[self._first[cell] :][numbers] * (numbers > 0)
                pieces.append(
                    (cell, np.dstack([pixels[..., 0], pixels[..., 1] / np.float32(255), areas]))
                )
        return mosaic(window, pieces, np.zeros(3, np.float32))

    def _numbered(self, cell: Window) -> tuple[Array, Array, int]:
        pixels = self._source.read(cell)
        if is_uniform(pixels) and not pixels[0, 0, 0]:
            return pixels, uniform(cell, 0), 0
        labels = np.ascontiguousarray(pixels[..., 0])
        numbers, total = np.zeros(cell.shape, np.int32), 0
        for value in np.flatnonzero(np.bincount(labels.ravel())[1:]) + 1:
            own = labels == value
            count, found = cv2.connectedComponents(own.view(np.uint8), connectivity=4)
            np.add(found, total, out=numbers, where=own)
            total += count - 1
        return pixels, numbers, total


def weighted_maps(experts: Sequence[Raster], weightings: Mapping[int, SizeWeighting]) -> Raster:
    """Equation 3, at the finest resolution: a byte for each label value that has a weighting.

    `experts` are `Structures`, on grids that are whole multiples of the first.
    """
    grid = experts[0].grid

    def read(window: Window) -> Array:
        total = np.zeros((len(weightings), *window.shape), np.float32)
        for level, expert in enumerate(experts):
            factor = round(expert.grid.downsample / grid.downsample)
            source = window.scaled(1 / factor).grown(2 * (factor > 1))
            labels, heat, area = cv2.split(np.ascontiguousarray(expert.read(source)))
            for channel, (value, weighting) in enumerate(weightings.items()):
                own = labels == value + 1
                if own.any():
                    weighted = np.zeros(source.shape, np.float32)
                    weighted[own] = heat[own] * size_weights(area[own], weighting, level)
                    enlarged = cv2.resize(
                        weighted, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC
                    )
                    total[channel] += enlarged[window.within(source.scaled(factor))]
        return np.moveaxis((total.clip(0, 1) * 255 + 0.5).astype(np.uint8), 0, 2)

    return Computed(grid, read)


def with_maps(image: Raster, maps: Raster, channels: slice = slice(None)) -> Raster:
    """A slide's RGB, followed by heat maps."""
    return Computed(image.grid, lambda w: np.dstack([image.read(w), maps.read(w)[..., channels]]))
