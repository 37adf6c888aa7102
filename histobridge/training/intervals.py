"""How far a validation score could lie from that on more tissue of the same kind."""

import numpy as np
import shapely

from histobridge.geometry import Geometries, shared_areas
from histobridge.support.arrays import Array, group_roots

_DRAWS, _MOST_BUNDLES = 2000, 200


def overlap_terms(drawn: Geometries, found: Geometries) -> Array:
    """For each group of outlines that overlap, a row of Dice's numerator and denominator."""
    first, second, shared = shared_areas(drawn, found)
    areas = shapely.area(np.concatenate([drawn, found]))
    roots = group_roots(len(areas), first, second + len(drawn))
    terms = [
        np.bincount(roots[first], 2 * shared, len(areas)),
        np.bincount(roots, areas, len(areas)),
    ]
    return np.column_stack(terms)[np.unique(roots)]


def match_terms(matches: int, errors: int) -> Array:
    """For each match and each error, a row of F1's numerator and denominator."""
    return np.repeat([[2.0, 2.0], [0.0, 1.0]], [matches, errors], axis=0)


def interval(score: float | None, terms: Array) -> tuple[float | None, float | None]:
    """The 95% interval of a score that is a ratio of sums, by the Bayesian bootstrap.

    Half an unseen failure and half a success join the rows, as in Jeffreys' interval. Otherwise
    three objects that were all found would look certain.
    """
    if score is None or not len(terms):
        return None, None
    rng, size = np.random.default_rng(0), terms[:, 1].mean()
    bundles = np.array_split(rng.permutation(terms), min(len(terms), _MOST_BUNDLES))
    rows = np.array([*(each.sum(axis=0) for each in bundles), (0, size), (size, size)])
    weights = rng.gamma([1] * len(bundles) + [0.5, 0.5], size=(_DRAWS, len(rows)))
    ratios = np.divide(*(weights @ rows).T)
    # The score counts pixels and leaves out ignored areas, so it differs a little from the terms'.
    low, high = np.quantile(ratios, [0.025, 0.975]) + score - np.divide(*terms.sum(axis=0))
    return round(float(np.clip(low, 0, score)), 4), round(float(np.clip(high, score, 1)), 4)
