"""Tiled clean-up against the same steps on a whole array in scikit-image."""

import time

import numpy as np
from msgspec.structs import replace

from benchmarks.common import parser
from benchmarks.plain_cleanup import plain_cleanup
from histobridge import read_annotations
from histobridge.objects.cleanup import clean
from histobridge.objects.settings import PRESETS
from histobridge.raster.grid import Grid
from histobridge.raster.rasterize import PolygonRaster
from histobridge.raster.trace import trace
from tests.helpers import ArrayRaster


def main():
    data = parser(__doc__).parse_args().data
    glomeruli = read_annotations(data / "kidney/test-labels/rater-a.geojson").geometries
    grid = Grid(16110, 11716, 1, 1.0).coarser(2)
    mask = PolygonRaster(glomeruli, 1, grid).read(grid.window)
    rng = np.random.default_rng(0)
    for x, y, side in rng.integers((0, 0, 1), (grid.width, grid.height, 14), (3000, 3)):
        mask[y : y + side, x : x + side] ^= 1  # specks and holes for the steps to remove

    started = time.perf_counter()
    steps = replace(PRESETS["glomeruli"], split_two=0, split_three=0)
    polygons = clean(*trace(ArrayRaster(mask)), steps, grid)
    ours = time.perf_counter() - started
    started = time.perf_counter()
    expected = plain_cleanup(mask > 0)
    theirs = time.perf_counter() - started

    if not np.array_equal(
        PolygonRaster(polygons, 1, Grid(grid.width, grid.height)).read(grid.window), expected
    ):
        raise SystemExit("The results differ.")
    print(f"Equal on {mask.size / 1e6:.0f} megapixels and {len(polygons)} objects.")
    print(f"Tiled {ours:.2f} s, scikit-image {theirs:.1f} s: {theirs / ours:.0f} times faster.")


if __name__ == "__main__":
    main()
