import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import histobridge
from benchmarks.plain_cleanup import plain_cleanup
from histobridge import Cleanup, CleanupRequest
from histobridge.objects.cleanup import clean
from histobridge.objects.extract import extract_objects
from histobridge.objects.settings import PRESETS, CleanupGroup
from histobridge.objects.split import split
from histobridge.raster.grid import Grid
from histobridge.raster.rasterize import PolygonRaster
from histobridge.raster.trace import trace
from tests.helpers import ArrayRaster, disc, inside


def blobs(seed, blur=2.0, shape=(70, 90)):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), blur) > 0.04


@given(
    st.integers(0, 10_000),
    st.integers(9, 100),
    st.integers(0, 3),
    st.integers(0, 4),
    st.sampled_from([0.6, 2]),
)
def test_tiled_cleanup_equals_the_whole_array_version(seed, tile, closing, opening, blur):
    mask, grid = blobs(seed, blur), Grid(90, 70, 1, 2.0)
    steps = Cleanup(2 * closing, True, 2 * opening, 4 * 30)
    cleaned = clean(*trace(ArrayRaster(mask.astype(np.uint8)), tile), steps, grid, tile)
    expected = plain_cleanup(mask, closing, opening, 30)
    np.testing.assert_array_equal(PolygonRaster(cleaned, 1, grid).read(grid.window), expected)
    assert len(cleaned) == ndimage.label(expected)[1]


def glomeruli(folder, *objects, mpp=2.0, cleanup="glomeruli"):
    """Vectorize (value, shape in µm) pairs."""
    mask = np.zeros((round(800 / mpp), round(1100 / mpp)), np.uint8)
    for value, shape in objects:
        mask[inside(shape, *mask.shape[::-1], mpp)] = value
    Image.fromarray(mask).save(folder / "mask.png")
    return histobridge.vectorize(folder / "mask.png", slide_mpp=mpp, cleanup=cleanup)


@pytest.mark.parametrize("mpp", [1, 2, 3.3, 4])
@pytest.mark.parametrize(
    "centres",
    [
        [(200, 200)],
        [(200, 200), (478, 200)],
        [(200, 200), (397, 397)],
        [(200, 200), (478, 200), (756, 200)],
        [(200, 200), (478, 200), (339, 441)],
    ],
)
def test_touching_discs_of_280_um_are_split_at_any_resolution(tmp_path, centres, mpp):
    found = glomeruli(tmp_path, *((1, disc(x, y, 140)) for x, y in centres), mpp=mpp)
    np.testing.assert_allclose(
        shapely.area(found.geometries) * mpp**2, [np.pi * 140**2] * len(centres), rtol=0.06
    )


@pytest.mark.parametrize("radii", [(140, 140), (100, 60), (65, 50)])
def test_a_sclerotic_glomerulus_touching_a_healthy_one_stays_two(tmp_path, radii):
    healthy, scarred = disc(200, 200, radii[0]), disc(200 + sum(radii) - 6, 200, radii[1])
    found = glomeruli(tmp_path, (1, healthy), (2, scarred))
    assert found.classes.tolist() == ["1", "2"]
    np.testing.assert_allclose(
        shapely.area(found.geometries) * 4, [healthy.area, scarred.area], rtol=0.08
    )


@pytest.mark.parametrize(
    "part", [shapely.box(0, 0, 190, 400), shapely.box(0, 0, 175, 400), disc(200, 200, 28)]
)
def test_a_partly_sclerotic_glomerulus_is_one_object_of_the_likelier_class(tmp_path, part):
    whole = disc(200, 200, 46)
    found = glomeruli(tmp_path, (1, whole), (2, whole.intersection(part)))
    assert found.classes.tolist() == ["1"]
    assert found.geometries[0].area * 4 == pytest.approx(whole.area, rel=0.03)


def test_the_papers_way_cleans_each_class_alone(tmp_path):
    whole = disc(200, 200, 46)
    halves = (
        (1, whole),
        (2, whole.intersection(shapely.box(0, 0, 200, 400))),
        (1, disc(600, 300, 90)),
    )
    assert len(glomeruli(tmp_path, *halves)) == 2
    assert (
        len(glomeruli(tmp_path, *halves, cleanup=CleanupRequest("glomeruli", per_class=True))) == 1
    )


@pytest.mark.parametrize("mpp", [1, 2, 4])
def test_none_of_rater_as_glomeruli_is_split_or_removed(data, mpp):
    drawn = histobridge.read_annotations(data / "kidney/test-labels/rater-a.geojson")
    assert len(drawn) == 174
    for outline in drawn.geometries:
        moved = shapely.transform(outline, lambda points: points - points.min(axis=0) // 4 * 4 + 60)
        grid = Grid(600, 600, 1, 1.0).coarser(mpp)
        traced = trace(PolygonRaster(np.array([moved]), 1, grid))
        assert len(clean(*traced, PRESETS["glomeruli"], grid)) == 1


@given(st.integers(0, 10_000), st.booleans())
def test_parts_are_connected_and_together_are_the_object(seed, at_waists):
    traced, _ = trace(ArrayRaster(blobs(seed, 3).astype(np.uint8)))
    polygon = max(traced, key=lambda each: each.area)
    parts = split(polygon, 5, 200, at_waists=at_waists)
    assert all(part.geom_type == "Polygon" and part.is_valid for part in parts)
    assert sum(part.area for part in parts) == polygon.area
    assert shapely.union_all(parts).equals(polygon)


def test_splitting_at_waists_follows_the_shape():
    def parts(shape):
        (traced,), _ = trace(ArrayRaster(inside(shape, 200, 200).astype(np.uint8)))
        return len(split(traced, 100, 0, at_waists=True))

    assert parts(shapely.union_all([disc(25 + 38 * i, 50, 20) for i in range(4)])) == 4
    assert parts(shapely.LineString([(40, 40), (70, 70), (110, 60)]).buffer(24)) == 1


@pytest.mark.parametrize("boundary", [0, 2])
@settings(max_examples=10)
@given(st.integers(0, 10_000), st.integers(11, 60))
def test_objects_on_seams_get_the_result_they_would_inside_a_tile(boundary, seed, tile):
    channels = [blobs(seed + index, 3) * (200 - index) for index in range(2 + bool(boundary))]
    probabilities = ArrayRaster(np.dstack(channels).astype(np.uint8), Grid(90, 70, 1, 1.0))
    cleanup = [CleanupGroup(["A", "B"], Cleanup(1, True, 2, 20, 30, 200))]
    tiled, whole = (
        extract_objects(probabilities, ["A", "B"], cleanup, boundary=boundary, tile=size)
        for size in (tile, 1000)
    )
    assert shapely.to_wkb(tiled.polygons).tolist() == shapely.to_wkb(whole.polygons).tolist()
    np.testing.assert_array_equal(tiled.values, whole.values)
    np.testing.assert_allclose(tiled.confidence, whole.confidence)


def test_a_learned_boundary_keeps_touching_objects_apart():
    shapes = disc(20, 20, 12), disc(43, 20, 12)
    cores = inside(shapely.union_all([shape.buffer(-2) for shape in shapes]), 70, 40)
    edges = inside(shapely.union_all(shapes), 70, 40) & ~cores
    found = extract_objects(
        ArrayRaster(np.dstack([cores, edges]) * np.uint8(204)), ["A"], [], boundary=2
    )
    np.testing.assert_allclose(shapely.area(found.polygons), shapes[0].area, rtol=0.04)
    np.testing.assert_allclose(found.confidence, [0.8, 0.8])


def test_each_step_has_a_flag_that_can_be_limited_to_a_class(cli, tmp_path):
    ring = disc(200, 200, 90).difference(disc(200, 200, 30))
    glomeruli(tmp_path, (1, ring), (1, disc(500, 200, 10)), (2, disc(700, 200, 10)))
    flags = ("--slide-mpp", 2, "--fill-holes", "--min-area", 1000, "--cleanup-class", 1)
    assert (
        cli("vectorize", tmp_path / "mask.png", "--out", tmp_path / "a.geojson", *flags).status == 0
    )
    found = histobridge.read_annotations(tmp_path / "a.geojson")
    assert found.classes.tolist() == ["1", "2"] and not found.geometries[0].interiors


def test_a_speck_of_one_region_leaves_no_hole_in_another(tmp_path):
    sheet, speck, patch = shapely.box(0, 0, 600, 600), disc(100, 100, 8), disc(400, 400, 60)
    found = glomeruli(
        tmp_path, (1, sheet), (2, speck), (2, patch), cleanup=Cleanup(min_area=500, min_hole=500)
    )
    assert found.classes.tolist() == ["1", "2"] and len(found.geometries[0].interiors) == 1
    assert shapely.area(found.geometries).sum() * 4 == sheet.area


def test_an_object_is_found_before_it_is_typed():
    """Neither class outweighs the boundary, but together they do."""
    pixels = np.zeros((20, 30, 3), np.uint8)
    pixels[5:15, 5:25] = 70, 80, 100
    pixels[5:15, 5:12] = 80, 70, 100
    group = CleanupGroup(["A", "B"], Cleanup(min_area=1))
    found = extract_objects(ArrayRaster(pixels), ["A", "B"], [group], boundary=2)
    assert (found.values.tolist(), shapely.area(found.polygons).tolist()) == ([2], [200])


def test_a_region_leaves_an_objects_boundary_to_the_object():
    pixels = np.full((30, 30, 3), (0, 250, 0), np.uint8)
    pixels[10:20, 10:20], pixels[12:18, 12:18] = (0, 0, 250), (250, 0, 0)
    found = extract_objects(ArrayRaster(pixels), ["A", "B"], [], boundary=2, regions=["B"])
    assert dict(zip(found.values, shapely.area(found.polygons), strict=True)) == {1: 100, 2: 800}


def test_an_object_that_the_edge_cuts_may_be_smaller():
    regions = shapely.box([0, 10, 20], [5, 5, 0], [4, 14, 22], [15, 15, 2])
    kept = clean(regions, np.ones(3), Cleanup(min_area=100, edge_share=0.25), Grid(40, 40))
    assert shapely.bounds(kept).tolist() == [[0, 5, 4, 15]]


def test_the_least_area_is_that_of_an_object_with_its_boundary():
    pixels = np.zeros((20, 40, 2), np.uint8)
    for left, side in ((2, 10), (20, 7)):
        pixels[2 : 2 + side, left : left + side] = 0, 250
        pixels[4:side, left + 2 : left + side - 2] = 250, 0
    group = CleanupGroup(["A"], Cleanup(min_area=60, min_core=4))
    found = extract_objects(ArrayRaster(pixels), ["A"], [group], boundary=2)
    assert shapely.area(found.polygons).tolist() == [100]
