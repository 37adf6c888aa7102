import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from histobridge.objects.smooth import smooth
from histobridge.raster.grid import Grid
from histobridge.raster.trace import trace, trace_array
from tests.helpers import ArrayRaster, disc, inside


@given(st.integers(0, 10_000), st.sampled_from([0, 1, 3]), st.sampled_from([1, 3.97]))
def test_outlines_stay_valid_keep_their_area_and_open_no_gap(seed, blur, downsample):
    field = ndimage.gaussian_filter(
        np.random.default_rng(seed).random((30, 40, 3)), (blur, blur, 0)
    )
    traced, _ = trace(ArrayRaster(field.argmax(axis=2).astype(np.uint8) + 1))
    width, height = round(40 * downsample), round(30 * downsample)
    grid, slide = Grid(40, 30, downsample), shapely.box(0, 0, width, height)
    outlines = smooth(traced, grid, (width, height))
    points = shapely.get_coordinates(outlines)
    assert shapely.is_valid(outlines).all() and (points == points.round(2)).all()
    expected = shapely.area(shapely.intersection(grid.to_slide(traced), slide))
    np.testing.assert_allclose(shapely.area(outlines), expected, rtol=0.01)
    union = shapely.union_all(outlines)
    assert union.geom_type == "Polygon" and not union.interiors
    assert shapely.area(outlines).sum() == pytest.approx(union.area)


@pytest.mark.parametrize("radius", [6, 24, 100])
def test_a_disc_needs_few_vertices_and_stays_round(radius):
    shape = disc(120.3, 119.6, radius)
    traced, _ = trace(ArrayRaster(inside(shape, 240, 240).astype(np.uint8)))
    (outline,) = smooth(traced, Grid(240, 240), (240, 240))
    assert len(outline.exterior.coords) <= 40
    assert outline.hausdorff_distance(shape) < 1
    assert outline.length == pytest.approx(shape.length, rel=0.03)


def test_a_sheet_with_many_holes_and_islands_stays_valid_and_keeps_them():
    noise = cv2.GaussianBlur(np.random.default_rng(0).random((700, 700)), (0, 0), 2)
    polygons, _ = trace_array(np.digitize(noise, [0.44, 0.56]) + (noise < 0.4) * 2)
    holes = shapely.get_num_interior_rings(polygons)
    assert holes.max() > 500
    outlines = smooth(polygons, Grid(700, 700), (700, 700))
    assert shapely.is_valid(outlines).all()
    np.testing.assert_array_equal(shapely.get_num_interior_rings(outlines), holes)
    np.testing.assert_allclose(shapely.area(outlines), shapely.area(polygons), rtol=0.01)
    assert shapely.union_all(outlines).area == pytest.approx(shapely.area(outlines).sum())
