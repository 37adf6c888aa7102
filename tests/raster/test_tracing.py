import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio import features
from scipy import ndimage

from histobridge.raster.grid import Grid, mosaic
from histobridge.raster.rasterize import PolygonRaster
from histobridge.raster.tiles import fit_tiles
from histobridge.raster.trace import trace
from tests.helpers import ArrayRaster, disc, inside

seeds = st.integers(0, 10_000)


@settings(max_examples=80)
@given(seeds, st.integers(1, 30), st.floats(0.2, 0.9))
def test_tracing_is_exact_for_any_tile_size(seed, tile, density):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 26, 2)
    mask = ((rng.random(shape) < density) * rng.choice([1, 1, 1, 7], shape)).astype(np.uint8)
    raster = ArrayRaster(mask)
    polygons, values = trace(raster, tile)
    assert shapely.is_valid(polygons).all()
    assert len(polygons) == sum(ndimage.label(mask == value)[1] for value in (1, 7))
    assert shapely.area(polygons).sum() == np.count_nonzero(mask)
    np.testing.assert_array_equal(
        PolygonRaster(polygons, values, raster.grid).read(raster.grid.window), mask
    )
    assert shapely.to_wkb(polygons).tolist() == shapely.to_wkb(trace(raster)[0]).tolist()


def test_a_ring_across_four_tiles_is_one_polygon_with_one_hole():
    mask = np.zeros((16, 16), np.uint8)
    mask[3:13, 3:13], mask[6:10, 6:10] = 1, 0
    (ring,), _ = trace(ArrayRaster(mask), 8)
    assert (ring.area, len(ring.interiors), shapely.get_num_coordinates(ring)) == (84, 1, 10)


@given(seeds, st.sampled_from([1, 2, 3.7]), st.integers(5, 40))
def test_a_pixel_is_inside_when_its_centre_is(seed, downsample, tile):
    rng = np.random.default_rng(seed)
    blobs = shapely.union_all([disc(*rng.uniform(0, 100, 2), rng.uniform(3, 40)) for _ in range(8)])
    shape = blobs.difference(disc(50, 50, rng.uniform(2, 20))).segmentize(0.5)
    grid = Grid(100, 90).coarser(downsample)
    raster = PolygonRaster(np.array([shape]), 1, grid)
    tiled = mosaic(grid.window, [(w, raster.read(w)) for w in grid.window.tiles(tile)], np.uint8(0))
    np.testing.assert_array_equal(tiled, inside(shape, grid.width, grid.height, downsample))


def test_neighbours_share_no_pixel_when_centres_lie_on_their_border():
    halves = [shapely.Polygon([(1, 1), (21, 1), corner]) for corner in [(21, 21)]]
    halves.append(shapely.box(1, 1, 21, 21).difference(halves[0]))
    grid = Grid(30, 30).coarser(2)
    total = sum(PolygonRaster(np.array([half]), 1, grid).read(grid.window) for half in halves)
    assert (total.max(), total.sum()) == (1, 100)


@given(seeds, st.integers(1, 12))
def test_fitted_tiles_cover_each_wanted_cell_once(seed, longest):
    wanted = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(23, 31)), 2) > 0.05
    covered = np.zeros(wanted.shape, int)
    for tile in fit_tiles(wanted, longest, 1.5):
        assert max(tile.shape) <= longest
        covered[tile.y : tile.bottom, tile.x : tile.right] += 1
    assert covered.max() <= 1 and covered[wanted].all()


def test_scattered_objects_are_traced_exactly():
    mask = np.zeros((700, 900), np.uint8)
    for x, y, side in np.random.default_rng(0).integers(1, (900, 700, 40), (25, 3)):
        mask[y : y + side, x : x + side] = 1
    polygons, values = trace(ArrayRaster(mask))
    assert len(polygons) == ndimage.label(mask)[1]
    np.testing.assert_array_equal(
        PolygonRaster(polygons, values, Grid(900, 700)).read(Grid(900, 700).window), mask
    )


@pytest.mark.parametrize("seed", range(4))
def test_long_rings_and_many_holes_agree_with_gdal_both_ways(seed):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).random((300, 400)), (0, 0), 1.2)
    labels = np.digitize(noise, [0.45, 0.58]).astype(np.uint8)
    theirs = [shapely.geometry.shape(s) for s, _ in features.shapes(labels, labels > 0)]
    polygons, values = trace(ArrayRaster(labels), 64)
    assert shapely.get_num_interior_rings(polygons).max() > 100
    assert sorted(shapely.to_wkb(shapely.normalize(polygons))) == sorted(
        shapely.to_wkb(shapely.normalize(theirs))
    )
    skewed = shapely.transform(polygons, lambda xy: xy @ [[0.9371, 0.1113], [-0.2137, 1.0719]])
    expected = features.rasterize(zip(skewed, values.tolist(), strict=True), labels.shape)
    raster = PolygonRaster(skewed, values, Grid(400, 300))
    for window in raster.grid.window.tiles(130):
        differing = raster.read(window) != expected[window.within(raster.grid.window)]
        assert differing.sum() <= 1  # a centre within a millionth of a pixel of an outline
