import json

import numpy as np
import pytest
import shapely
from PIL import Image

import histobridge
from histobridge import evaluate
from histobridge.geometry import shared_areas
from histobridge.slides.info import SlideInfo
from tests.helpers import annotate, disc, inside, one_line_error

box = shapely.box


@pytest.mark.parametrize(
    ("confusion", "published"),
    [
        ([[0, 86, 14], [56, 436, 0], [28, 1, 58]], [(0.886, 0.834, 0.859), (0.667, 0.806, 0.730)]),
        ([[0, 24, 1], [43, 449, 0], [39, 7, 41]], [(0.913, 0.935, 0.924), (0.471, 0.976, 0.636)]),
    ],
    ids=["SegNet", "DeepLab"],
)
def test_tables_10_and_11_give_table_12(tmp_path, confusion, published):
    names = [None, "NS", "S"]
    pairs = [
        (names[t], names[p]) for t in range(3) for p in range(3) for _ in range(confusion[t][p])
    ]
    places = [(index % 30 * 30, index // 30 * 30) for index in range(len(pairs))]
    truth = [
        (t, box(x, y, x + 10, y + 10)) for (t, _), (x, y) in zip(pairs, places, strict=True) if t
    ]
    found = [
        (p, box(x + 6, y, x + 16, y + 10))
        for (_, p), (x, y) in zip(pairs, places, strict=True)
        if p
    ]
    scores = evaluate(
        annotate(tmp_path / "p.geojson", *found), annotate(tmp_path / "t.xml", *truth), iou=0.2
    ).pooled
    assert scores.object_confusion == confusion
    for each, expected in zip(scores.classes.values(), published, strict=True):
        assert (each.recall, each.precision, each.f1) == pytest.approx(expected, abs=5e-4)


def test_two_people_agree_as_published(cli, data):
    labels = data / "kidney/test-labels"
    outcome = cli(
        "evaluate",
        labels / "rater-b.geojson",
        labels / "rater-a.geojson",
        "--roi",
        labels / "valid-region.geojson",
        "--json",
    )
    scores = json.loads(outcome.out)["pooled"]["classes"]["Glomerulus"]
    assert (scores["dice"], scores["f1"]) == pytest.approx((0.893, 0.959), abs=5e-4)


def test_pixel_metrics_equal_plain_arrays(tmp_path):
    rng = np.random.default_rng(0)
    truth, found = (rng.choice(3, (40, 50), p=(0.6, 0.3, 0.1)).astype(np.uint8) for _ in range(2))
    truth[:5] = 255
    for name, mask in (("p", found), ("t", truth)):
        Image.fromarray(mask).save(tmp_path / f"{name}.png")
    scores = evaluate(tmp_path / "p.png", tmp_path / "t.png").pooled
    truth, found = truth[5:], found[5:]
    sides = [(truth == value, found == value) for value in range(3)]
    iou = [(t & p).sum() / (t | p).sum() for t, p in sides]
    dice = [2 * (t & p).sum() / (t.sum() + p.sum()) for t, p in sides]
    assert scores.global_accuracy == pytest.approx((truth == found).mean())
    assert scores.mean_recall == pytest.approx(np.mean([p[t].mean() for t, p in sides]))
    assert scores.mean_iou == pytest.approx(np.mean(iou))
    assert scores.weighted_iou == pytest.approx(
        np.average(iou, weights=[t.sum() for t, _ in sides])
    )
    assert (scores.mean_f_score, scores.mean_dice) == pytest.approx(
        (np.mean(dice), np.mean(dice[1:]))
    )
    assert scores.mean_pixel_precision == pytest.approx(
        np.mean([t[p].mean() for t, p in sides[1:]])
    )
    assert scores.mean_pixel_accuracy == pytest.approx(
        np.mean([(t == p).mean() for t, p in sides[1:]])
    )


@pytest.mark.parametrize("seed", range(4))
def test_aji_and_panoptic_quality_equal_their_definitions_on_arrays(tmp_path, seed):
    rng = np.random.default_rng(seed)
    centres, maps = rng.uniform(0, 80, (25, 2)), np.zeros((2, 80, 80), np.uint16)
    for name, labels in zip("tp", maps, strict=True):
        for number, centre in enumerate(centres + rng.normal(0, 2, (25, 2)), 250):
            labels[inside(disc(*centre, rng.uniform(3, 8)), 80, 80)] = number
        Image.fromarray(labels).save(tmp_path / f"{name}.png")
    truth, found = (np.array([labels == n for n in np.unique(labels)[1:]]) for labels in maps)
    shared, union = (
        combine(truth[:, None], found).sum(axis=(2, 3))
        for combine in (np.logical_and, np.logical_or)
    )
    iou = shared / union
    hit = iou.max(axis=1) > 0
    best = (np.flatnonzero(hit), iou.argmax(axis=1)[hit])
    aji = shared[best].sum() / (
        union[best].sum() + truth[~hit].sum() + np.delete(found, best[1], 0).sum()
    )
    (scores,) = evaluate(
        tmp_path / "p.png", tmp_path / "t.png", instances=True
    ).pooled.classes.values()
    assert scores.aji == pytest.approx(aji)
    assert scores.panoptic_quality == pytest.approx(
        2 * iou[iou > 0.5].sum() / (len(truth) + len(found))
    )


def test_matching_is_one_to_one_and_as_complete_as_can_be(tmp_path):
    truth = annotate(tmp_path / "t.xml", ("A", box(4, 0, 14, 10)), ("A", box(14, 0, 20, 10)))
    found = annotate(tmp_path / "p.xml", ("a", box(7, 0, 18, 10)), ("a", box(0, 0, 7, 10)))
    assert evaluate(found, truth, iou=0.2).pooled.object_confusion == [[0, 0], [0, 2]]


def test_regions_clip_both_sides_and_drop_what_becomes_empty(tmp_path):
    truth = [("A", box(40, 0, 60, 10)), ("Area", box(0, 0, 50, 50)), ("Fold", box(0, 20, 50, 40))]
    found = [("A", box(40, 0, 99, 10)), ("A", box(70, 20, 80, 30)), ("A", box(5, 25, 15, 35))]
    files = annotate(tmp_path / "p.geojson", *found), annotate(tmp_path / "t.xml", *truth)
    scores = evaluate(*files, roi="area", ignore=["Fold"]).pooled
    assert (scores.mean_dice, scores.mean_f1) == (1, 1)
    assert scores.pixel_confusion == [[1400, 0], [0, 100]]


def test_folders_are_pooled_and_sensitivity_is_given_by_size(cli, tmp_path):
    small, large = box(0, 0, 4, 4), box(20, 20, 60, 60)
    for stem, found in (("a", [large]), ("b", [small, large])):
        annotate(tmp_path / "t" / f"{stem.upper()}.XML", ("A", small), ("A", large), mpp=0.5)
        annotate(tmp_path / "p" / f"{stem}.geojson", *(("A", shape) for shape in found))
    annotate(tmp_path / "t" / "c.xml", ("A", small))
    result = evaluate(tmp_path / "p", tmp_path / "t")
    assert [each.classes["A"].recall for each in result.slides.values()] == [0.5, 1]
    assert result.unpaired == [str(tmp_path / "t" / "c.xml")]
    sizes = result.pooled.classes["A"].by_size
    assert [(round(s.min_area), s.objects, s.object_recall) for s in sizes] == [
        (3, 2, 0.5),
        (316, 2, 1),
    ]
    assert "Sensitivity by size" in cli("evaluate", tmp_path / "p", tmp_path / "t", "--details").out


def test_classes_that_do_not_pair_are_an_error_and_not_a_score_of_0(cli, tmp_path):
    found = annotate(tmp_path / "p.xml", ("Tumour", disc(20, 20, 9)))
    truth = annotate(tmp_path / "t.xml", ("Tumor", disc(20, 20, 9)))
    one_line_error(cli("evaluate", found, truth), "--class")
    assert evaluate(found, truth, renames={"tumour": "Tumor"}).pooled.mean_f1 == 1


def test_predicting_nothing_scores_0(tmp_path):
    histobridge.write_annotations(histobridge.Annotations.of(), tmp_path / "p.geojson")
    scores = evaluate(
        tmp_path / "p.geojson", annotate(tmp_path / "t.xml", ("A", disc(20, 20, 9)))
    ).pooled.classes["A"]
    assert (scores.dice, scores.f1, scores.precision) == (0, 0, None)


def test_predictions_in_the_reference_do_not_count_as_truth(tmp_path):
    objects = ("A", disc(20, 20, 9)), ("A", disc(60, 20, 9))
    truth = annotate(tmp_path / "t.xml", *objects, predicted=[False, True])
    assert evaluate(annotate(tmp_path / "p.xml", objects[1]), truth).pooled.mean_f1 == 0


def test_qupaths_export_of_a_cropped_scan_is_placed_like_our_results(tmp_path):
    slide = SlideInfo(tmp_path / "s.mrxs", 900, 900, vendor="mirax", bounds=(100, 200, 500, 500))
    found = histobridge.Annotations.of([disc(150, 250, 9)], classes="A")
    histobridge.write_annotations(found, tmp_path / "p.geojson", slide=slide)
    truth = tmp_path / "t.geojson"
    truth.write_text(json.dumps({"type": "Feature", "geometry": disc(50, 50, 9).__geo_interface__}))
    assert evaluate(tmp_path / "p.geojson", truth).pooled.mean_f1 == 1


def test_overlaps_with_a_huge_polygon_equal_plain_intersections():
    centres = np.random.default_rng(0).uniform(0, 300, (2, 60, 2))
    holes, small = (np.array([disc(x, y, 7) for x, y in each]) for each in centres)
    sheets = np.array([box(0, 0, 200, 300).difference(shapely.union_all(holes)), holes[0]])
    expected = shapely.area(shapely.intersection(sheets[:, None], small))
    rows, columns, areas = shared_areas(sheets, small)
    found = np.zeros_like(expected)
    found[rows, columns] = areas
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_thumbnail_beside_the_reference_is_not_its_slide(tmp_path):
    truth = annotate(tmp_path / "t.xml", ("A", disc(20, 20, 9)), ("A", disc(300, 20, 9)))
    Image.new("RGB", (50, 50)).save(tmp_path / "t.jpg")
    assert (
        evaluate(annotate(tmp_path / "p.xml", ("A", disc(20, 20, 9))), truth)
        .pooled.classes["A"]
        .recall
        == 0.5
    )
