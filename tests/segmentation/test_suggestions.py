"""Where boxes are suggested, on synthetic slides whose hard places are known."""

import cv2
import numpy as np
import pytest
import shapely

import histobridge
from histobridge import Annotations, Cleanup
from histobridge.slides.color import appearance_of
from tests.helpers import BLUE, GLASS, RED, TISSUE, disc, inside, write_color_model, write_slide

# The colour model gives these a probability of about 0.55, and of 0.3.
DOUBTFUL, MISSED = (156, 50, 50), (130, 50, 50)
SURE = [(disc(x, y, 15), RED) for x in range(60, 900, 130) for y in (50, 550)]


def scan(path, *shapes, ground=TISSUE, mpp=1.0):
    pixels = np.full((600, 900, 3), ground, np.uint8)
    for shape, color in shapes:
        cv2.fillPoly(pixels, [np.array(shape.exterior.coords).round().astype(np.int32)], color)
    return write_slide(path, pixels, mpp)


def suggested(path, model, count, **options):
    out = path.with_name(f"results-{count}")
    results = histobridge.segment(path, model, out, suggest=count, report=False, **options).results
    (slide,) = results.finished
    return slide.boxes.geometries, [each.reason for each in slide.suggestions]


@pytest.mark.parametrize("mpp", [1.0, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_boxes_find_doubt_and_near_misses(tmp_path, color_model, seed, mpp):
    rng = np.random.default_rng(seed)
    places = np.column_stack([rng.permutation([170, 730]), rng.uniform(220, 380, 2)])
    hard = [(disc(*at, 15), c) for at, c in zip(places, (DOUBTFUL, MISSED), strict=True)]
    boxes, reasons = suggested(scan(tmp_path / "a.tif", *SURE, *hard, mpp=mpp), color_model, 2)
    for (shape, _), reason in zip(hard, ("doubt", "likely miss"), strict=True):
        assert boxes[reasons.index(reason)].covers(shape)


def test_an_object_that_clean_up_dropped_is_a_likely_miss(tmp_path, color_model):
    path = scan(tmp_path / "a.tif", *SURE, (small := disc(400, 300, 10), BLUE))
    (box,), reasons = suggested(path, color_model, 1, cleanup=Cleanup(min_area=500))
    assert box.covers(small) and reasons == ["likely miss"]


def test_a_box_goes_to_tissue_unlike_the_training_slides(tmp_path):
    noise = np.random.default_rng(0).normal(0, 12, (600, 900, 1))
    usual = (TISSUE + noise).clip(0, 255).astype(np.uint8)
    with histobridge.open_slide(write_slide(tmp_path / "usual.tif", usual)) as slide:
        known = appearance_of(slide.view(slide.grid(1)), np.array([shapely.box(0, 0, 900, 600)]))
    model = write_color_model(tmp_path / "model", appearances=[known])
    odd = shapely.box(550, 250, 900, 600)
    usual[inside(odd, 900, 600)] //= np.array([2, 1, 2], np.uint8)
    (box,), reasons = suggested(write_slide(tmp_path / "a.tif", usual), model, 1)
    assert reasons == ["unlike tissue"] and odd.contains(box.centroid)


@pytest.mark.parametrize("seed", range(6))
def test_boxes_lie_apart_on_tissue_and_in_the_region(tmp_path, color_model, seed):
    rng = np.random.default_rng(seed)
    tissue = shapely.LineString(rng.uniform((100, 100), (800, 500), (4, 2))).convex_hull.buffer(90)
    points = rng.uniform(0, (900, 600), (30, 2))
    discs = [(disc(*at, 12), DOUBTFUL) for at in points if tissue.contains(disc(*at, 12))]
    path = scan(tmp_path / "a.tif", (tissue, TISSUE), *discs, ground=GLASS)
    region = disc(*tissue.centroid.coords[0], 260) if seed % 2 else shapely.box(0, 0, 900, 600)
    count = int(rng.integers(2, 9))
    boxes, _ = suggested(path, color_model, count, roi=Annotations.of([region]))
    assert len(boxes) == count and shapely.covers(region & shapely.box(0, 0, 900, 600), boxes).all()
    assert shapely.union_all(boxes).area == shapely.area(boxes).sum()
    assert shapely.contains(tissue, shapely.centroid(boxes)).all()
    assert (shapely.area(shapely.intersection(boxes, tissue)) > 0.45 * shapely.area(boxes)).all()


def test_boxes_spread_out_where_nothing_stands_out(tmp_path, color_model):
    boxes, reasons = suggested(scan(tmp_path / "a.tif"), color_model, 3)
    assert reasons == ["sample"] * 3
    assert min(boxes[i].distance(boxes[i - 1]) for i in range(3)) > 50


def test_a_box_is_a_few_objects_wide(tmp_path, color_model):
    (box,), _ = suggested(scan(tmp_path / "a.tif", (disc(450, 300, 40), RED)), color_model, 1)
    assert box.area**0.5 == pytest.approx(4 * 80, rel=0.05)


@pytest.mark.parametrize("side", [5, 40])
def test_a_slide_without_room_gets_fewer(tmp_path, color_model, caplog, side):
    path = write_slide(tmp_path / "a.tif", np.full((side, side, 3), TISSUE, np.uint8))
    assert len(suggested(path, color_model, 50)[0]) < 50 and "room for only" in caplog.text


def test_glass_gets_none(tmp_path, color_model):
    assert not len(suggested(scan(tmp_path / "a.tif", ground=GLASS), color_model, 2)[0])
