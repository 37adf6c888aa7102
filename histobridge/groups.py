"""Finding which objects belong together."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

Rows = NDArray[np.intp]


def expand_ranges(starts: Rows, stops: Rows) -> tuple[Rows, Rows]:
    """Every number of every range, after the row of its range."""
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


def touching_groups(geometries: NDArray[Any], values: NDArray[Any] | None = None) -> list[Rows]:
    """Groups of geometries that touch and have the same value."""
    first, second = near_pairs(geometries)
    same = slice(None) if values is None else values[first] == values[second]
    return linked_groups(len(geometries), first[same], second[same])


def near_pairs(geometries: NDArray[Any], distance: float = 0) -> tuple[Rows, Rows]:
    """Each pair of geometries that touch, or come within `distance`, once."""
    reach = shapely.bounds(geometries) + np.array([-1, -1, 1, 1]) * distance
    tree, step = shapely.STRtree(geometries), 20_000  # a million boxes at once take 500 MB
    pairs = [
        tree.query(shapely.box(*reach[at : at + step].T)) + np.array([[at], [0]])
        for at in range(0, len(geometries) + 1, step)
    ]
    first, second = np.concatenate(pairs, axis=1)
    # The one with more vertices goes first and is indexed, or a huge neighbour costs dearly.
    size = shapely.get_num_coordinates(geometries)
    once = (size[first] > size[second]) | ((size[first] == size[second]) & (first < second))
    first, second = first[once], second[once]
    indexed = geometries[np.unique(first[size[first] > 200])]
    shapely.prepare(indexed)
    if distance:
        near = shapely.dwithin(geometries[first], geometries[second], distance)
    else:
        near = shapely.intersects(geometries[first], geometries[second])
    shapely.destroy_prepared(indexed)
    return first[near], second[near]
