"""Objects from a network that has learned their rims: cores, grown back over the rims."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import shapely

from histobridge.raster.grid import Geometries, Grid, Pixels, Raster, Window, is_uniform, uniform
from histobridge.raster.rasterizing import numbered
from histobridge.raster.tracing import trace

# A rim that the network only suspects still dents the probability of the core around it.
_SURE = 0.8
# Sure parts that cover less of a core than this do not say where it should be divided.
_LEAST_COVER = 0.4


def whole_objects(
    cores: Geometries, smallest: Pixels, probabilities: Raster, boundary: int, tile: int
) -> tuple[Geometries, Pixels]:
    """The objects, and the row of the core that each came from. Sizes are in pixels.

    A core with several sure parts, each of its `smallest` area or more, becomes several objects.
    """
    grid = Grid(probabilities.grid.width, probabilities.grid.height)
    parts, _ = trace(_SureCores(grid, probabilities), tile)
    core, part = shapely.STRtree(shapely.point_on_surface(parts)).query(cores, "contains")
    area = shapely.area(parts)[part]
    large = area >= np.maximum(smallest[core], 4)
    core, part, area = core[large], part[large], area[large]
    is_divided = np.bincount(core, minlength=len(cores)) > 1
    is_divided &= np.bincount(core, area, len(cores)) >= _LEAST_COVER * shapely.area(cores)
    seeds = np.concatenate([cores[~is_divided], parts[part[is_divided[core]]]])
    origins = np.concatenate([np.flatnonzero(~is_divided), core[is_divided[core]]])
    del parts
    grown = _Grown(grid, numbered(seeds, grid), probabilities, 2 * boundary + 4)
    polygons, numbers = trace(grown, tile)
    return polygons, origins[numbers - 1]


@dataclass(frozen=True)
class _SureCores:
    grid: Grid
    probabilities: Raster

    def read(self, window: Window) -> Pixels:
        pixels = self.probabilities.read(window)
        if is_uniform(pixels) and not pixels[0, 0].any():
            return uniform(window, np.uint8(0))
        total = sum(
            pixels[..., channel].astype(np.uint16) for channel in range(pixels.shape[2] - 1)
        )
        return np.greater(total, _SURE * 255).view(np.uint8)


@dataclass(frozen=True)
class _Grown:
    """Numbered cores, each grown over the foreground beside it."""

    grid: Grid
    cores: Raster
    probabilities: Raster
    reach: int

    def read(self, window: Window) -> Pixels:
        context = window.grown(self.reach)
        cores = self.cores.read(context)
        if is_uniform(cores):
            return cores[window.within(context)]
        foreground = reduce(np.maximum, np.moveaxis(self.probabilities.read(context), 2, 0)) > 0
        numbers = np.pad(cores, 1)
        flat, step = numbers.ravel(), numbers.shape[1]
        free = np.flatnonzero(np.pad(foreground & (cores == 0), 1))
        for _ in range(self.reach):
            flat[free] = found = reduce(np.maximum, (flat[free + d] for d in (-1, 1, -step, step)))
            free = free[found == 0]
        return numbers[window.within(context.grown(1))]
