"""A label image as runs: stretches of one non-zero value along a row."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from histobridge.groups import expand_ranges, group_roots
from histobridge.raster.grid import Pixels, is_uniform


class Runs(NamedTuple):
    """In reading order. `right` is one past the last pixel."""

    y: Pixels
    left: Pixels
    right: Pixels
    value: Pixels

    @classmethod
    def of(cls, labels: Pixels, x: int = 0, y: int = 0) -> Runs:
        """Of an array whose first pixel is at (x, y)."""
        height, width = labels.shape
        if is_uniform(labels):
            rows = np.arange(height if labels[0, 0] else 0)
            return cls(rows + y, rows * 0 + x, rows * 0 + x + width, rows * 0 + int(labels[0, 0]))
        flat, begins = labels.ravel(), np.empty(labels.size + 1, bool)
        np.not_equal(flat[1:], flat[:-1], out=begins[1:-1])
        begins[::width] = True
        breaks = np.flatnonzero(begins)
        filled = np.flatnonzero(flat[breaks[:-1]])
        starts = breaks[filled]
        rows, left = np.divmod(starts, width)
        right = left + (breaks[filled + 1] - starts)
        return cls(rows + y, left + x, right + x, flat[starts].astype(np.int64))

    @classmethod
    def joined(cls, parts: list[Runs]) -> Runs:
        """From tiles in reading order. A run that a seam has cut becomes one again."""
        runs = cls(*map(np.concatenate, zip(*parts, strict=True)))
        y, left, right, value = runs = runs.take(np.argsort(runs.y, kind="stable"))
        begins = np.ones(len(y) + 1, bool)
        begins[1:-1] = (y[1:] != y[:-1]) | (left[1:] != right[:-1]) | (value[1:] != value[:-1])
        return runs.take(begins[:-1])._replace(right=right[begins[1:]])

    def take(self, rows: Pixels) -> Runs:
        return Runs(*(column[rows] for column in self))

    def holding(self, x: Pixels, y: Pixels) -> Pixels:
        """The row of the run that holds each of these pixels."""
        return np.searchsorted((self.y << 32) + self.left, (y << 32) + x, side="right") - 1

    def regions(self) -> Pixels:
        """For each run, the first run of its edge-connected region of one value."""
        pitch = int(self.right.max(initial=0) - self.left.min(initial=0)) + 1
        starts, ends = self.y * pitch + self.left, self.y * pitch + self.right
        lower, upper = expand_ranges(
            np.searchsorted(ends, starts - pitch, side="right"),
            np.searchsorted(starts, ends - pitch),
        )
        same = self.value[lower] == self.value[upper]
        return group_roots(len(self.y), lower[same], upper[same])
