"""What a slide's tissue looks like, in a few numbers, and telling an unlike slide by them."""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely

from histobridge.raster.grid import Geometries, Pixels, Raster, Window
from histobridge.raster.sampling import points_in
from histobridge.threads import map_ahead

# For each number: the difference that counts as 1, and the words for less and for more.
_TRAITS = (
    (0.6, "paler", "darker"),
    (0.045, "of another hue", "of another hue"),
    (0.045, "of another hue", "of another hue"),
    (0.5, "lower in contrast", "higher in contrast"),
    (0.4, "more blurred", "sharper"),
    (0.4, "coarser in texture", "finer in texture"),
)
_FAR, _ENOUGH_FOR_SPREAD = 1.25, 8
_PATCH, _PATCHES = 64, 24
_LEAST_DENSITY = 0.08
DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)
"""The optical density of each 8-bit level."""


def appearance_of(view: Raster, tissue: Geometries) -> list[float] | None:
    """The median over patches spread through the tissue, or None if none holds any stain."""
    windows = _spread_windows(view, tissue)
    found = [each for each in map_ahead(lambda w: _traits(view.read(w)), windows) if each]
    return np.median(found, axis=0).round(4).tolist() if found else None


def differences(appearance: Sequence[float], known: Sequence[Sequence[float]]) -> list[str]:
    """How a slide differs from the most similar known one. Nothing if it is close to any."""
    units = np.array([unit for unit, _, _ in _TRAITS])
    own, others = np.divide(appearance, units), np.divide(known, units)
    distances = np.linalg.norm(others - own, axis=1)
    limit = _FAR
    if len(others) >= _ENOUGH_FOR_SPREAD:  # slides from many labs make a wider range usual
        nearest = np.sort(np.linalg.norm(others[:, None] - others, axis=2))[:, 1]
        limit = max(limit, 1.25 * np.percentile(nearest, 75))
    if distances.min() <= limit:
        return []
    gaps = own - others[distances.argmin()]
    largest = np.abs(gaps) >= 0.6 * np.abs(gaps).max()
    words = (
        _TRAITS[row][2] if gaps[row] > 0 else _TRAITS[row][1] for row in np.flatnonzero(largest)
    )
    return list(dict.fromkeys(words))


def _spread_windows(view: Raster, tissue: Geometries) -> list[Window]:
    area = shapely.area(tissue)
    if not area.sum():
        return []
    points, _ = points_in(tissue, area, _PATCHES, np.random.default_rng(0))
    corners = (points / view.grid.downsample - _PATCH / 2).astype(int).tolist()
    return [Window(x, y, _PATCH, _PATCH).intersection(view.grid.window) for x, y in corners]


def _traits(image: Pixels) -> list[float] | None:
    density = DENSITY[image]
    total = density.mean(axis=2)
    stained = total > _LEAST_DENSITY
    if stained.sum() < 16 or total[stained].std() < 1e-3:
        return None
    mean = density[stained].mean(axis=0, dtype=float)
    blurred = [total, *(cv2.GaussianBlur(total, (0, 0), sigma) for sigma in (1, 2.5, 6))]
    fine, middle, coarse = (np.log((blurred[i] - blurred[i + 1])[stained].std()) for i in range(3))
    strength = np.log(mean.mean())
    red, green, blue = mean / mean.sum()
    hue = (red - blue) / np.sqrt(2), (2 * green - red - blue) / np.sqrt(6)
    return [strength, *hue, middle - strength, fine - middle, middle - coarse]
