"""Array helpers: ranges, batches and connected groups."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from histobridge.support.parallel import map_ahead

Array = NDArray[Any]
Rows = NDArray[np.intp]


def expand_ranges(starts: Rows, stops: Rows) -> tuple[Rows, Rows]:
    """For every number in the ranges [start, stop): the row of its range, and the number."""
    lengths = stops - starts
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return rows, np.arange(len(rows)) + (stops - np.cumsum(lengths))[rows]


def linked_groups(count: int, first: Rows, second: Rows) -> list[Rows]:
    """The rows of each connected group, given the linked pairs, in order of first row."""
    root = group_roots(count, first, second)
    order = np.argsort(root, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(root[order])) + 1) if count else []


def group_roots(count: int, first: Rows, second: Rows) -> Rows:
    """For each row, the first row of its connected group."""
    # Union-find in arrays: scipy's version would cost a fifth of a second to import.
    root = np.arange(count)
    while (differs := root[first] != root[second]).any():
        first, second = first[differs], second[differs]
        a, b = root[first], root[second]
        np.minimum.at(root, np.maximum(a, b), np.minimum(a, b))
        while (root[root] != root).any():
            root = root[root]
    return root


def in_batches(function: Callable[..., NDArray[Any]], *columns: NDArray[Any]) -> NDArray[Any]:
    """`function(*columns)` with small temporaries, on several cores since GEOS frees the lock."""
    pieces = batches(len(columns[0]))
    if len(pieces) < 3:
        return function(*columns)
    results = map_ahead(lambda rows: function(*(column[rows] for column in columns)), pieces)
    return np.concatenate(list(results))


def batches(count: int, size: int = 2000) -> list[slice]:
    """Slices that keep temporary copies of the coordinates small."""
    return [slice(start, start + size) for start in range(0, count, size)]
