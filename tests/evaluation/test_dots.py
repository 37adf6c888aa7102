"""Scoring against dots, and regardless of class. Objects are synthetic unless said otherwise."""

import json
import time

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.optimize import linear_sum_assignment
from shapely import MultiPoint, Point, box

from histobridge import Annotations, InputError, UsageError, evaluate
from tests.helpers import annotate, disc, one_line_error

CELLS = [("A", disc(x, 20, 8)) for x in (20, 50, 80, 110)]
AREA_SCORES = "dice", "iou", "pixel_precision", "pixel_recall", "aji", "panoptic_quality"


def objects(*pairs, **columns):
    classes, geometries = zip(*pairs, strict=True)
    return Annotations.of(geometries, classes=list(classes), **columns)


def dots(name, *xs):
    return name, MultiPoint([(x, 20) for x in xs])


def tally(scores):
    return scores.true_positives, scores.false_positives, scores.false_negatives


def test_a_dot_matches_one_object_and_areas_have_no_score(cli, tmp_path):
    found = annotate(tmp_path / "found.geojson", *CELLS, ("B", disc(140, 20, 8)))
    true = annotate(tmp_path / "true.xml", dots("A", 20, 20, 48, 52, 140, 200))
    result = json.loads(cli("evaluate", found, true, "--json").out)
    pooled = result["pooled"]
    assert pooled["object_confusion"] == [[0, 2, 0], [2, 2, 1], [0, 0, 0]]
    assert [pooled["classes"]["A"][key] for key in ("precision", "recall")] == [0.5, 0.4]
    assert pooled["any_class"]["f1"] == 0.6
    assert {each[key] for each in pooled["classes"].values() for key in AREA_SCORES} == {None}
    assert {pooled[key] for key in ("mean_dice", "global_accuracy", "mean_iou")} == {None}
    assert {cell for row in pooled["pixel_confusion"] for cell in row} == {None}
    assert result["slide_means"]["A"] == {
        "dice": None,
        "f1": 4 / 9,
        "aji": None,
        "panoptic_quality": None,
    }
    row = cli("evaluate", found, true, "--details").out.splitlines()[1]
    assert row.split() == ["A", "-", "-", "0.500", "0.400", "0.444", "2", "3", "2", "-", "-"]


PLACES = st.lists(
    st.tuples(st.integers(0, 9), st.integers(0, 9), st.sampled_from("AB")),
    min_size=1,
    max_size=25,
    unique_by=lambda each: each[:2],
)


@given(PLACES, PLACES, st.sampled_from(["true", "found", "both"]))
def test_as_many_match_as_an_assignment_of_distances_allows(first, second, dotted):
    def side(places, as_dots):
        shapes = [Point(5 * x, 5 * y) if as_dots else disc(5 * x, 5 * y, 8) for x, y, _ in places]
        return Annotations.of(
            shapes, classes=[each[2] for each in places], colors=dict.fromkeys("AB", (0, 0, 0))
        )

    def most(classes):
        one, other = (
            np.reshape([p[:2] for p in each if p[2] in classes], (-1, 2))
            for each in (first, second)
        )
        near = 5 * np.linalg.norm(one[:, None] - other, axis=2) < 8
        hits = near[linear_sum_assignment(near, maximize=True)].sum()
        return hits, len(other) - hits, len(one) - hits

    true, found = side(first, dotted != "found"), side(second, dotted != "true")
    pooled = evaluate(found, true, points=4 if dotted == "both" else None, slide_mpp=0.5).pooled
    assert tally(pooled.any_class) == most("AB")
    assert all(tally(scores) == most(name) for name, scores in pooled.classes.items())


def test_dots_on_both_sides_need_a_distance(cli, tmp_path):
    found, true = (annotate(tmp_path / f"{x}.geojson", dots("A", x, 99)) for x in (20, 26))
    one_line_error(cli("evaluate", found, true), "26.geojson", "--points")
    one_line_error(cli("evaluate", found, true, "--points", 3), "--slide-mpp")
    f1 = [evaluate(found, true, points=each, slide_mpp=0.5).pooled.mean_f1 for each in (2.9, 3)]
    assert f1 == [0.5, 1]


@pytest.mark.parametrize(
    "stray", [dots("A", 110), dots("A", 20, 110, 300), dots("Note", 5, 6, 7, 8, 9)]
)
def test_stray_dots_change_no_score_and_are_named(stray, caplog):
    region = objects(("", box(0, 0, 400, 40)))
    found, true = objects(*CELLS), CELLS[:2]
    assert evaluate(found, objects(*true, stray), roi=region) == evaluate(
        found, objects(*true), roi=region
    )
    assert "as strays" in caplog.text


def test_outlines_among_dots_are_objects_too(caplog):
    true = objects(CELLS[0], dots("A", 20, 50, 80, 200, 300))
    scores = evaluate(objects(*CELLS), true).pooled.classes["A"]
    assert tally(scores) == (3, 1, 2) and scores.dice is None
    assert "Counted 4 dots of 'A'" in caplog.text
    few = evaluate(objects(*CELLS), objects(CELLS[0], dots("A", 50)), points=1)
    assert tally(few.pooled.classes["A"]) == (2, 2, 0)


def test_an_outlined_class_keeps_its_scores_beside_one_of_dots():
    tumor = ("Tumor", box(0, 0, 100, 40))
    pooled = evaluate(objects(tumor, *CELLS), objects(tumor, dots("A", 20, 50))).pooled
    assert pooled.classes["Tumor"].dice == pooled.mean_dice == 1
    assert tally(pooled.classes["A"]) == (2, 2, 0) and pooled.global_accuracy is None


def test_a_slide_without_dots_has_no_dice_either(tmp_path):
    region = ("Region*", box(0, 0, 200, 40))
    for side in "ft":
        (tmp_path / side).mkdir()
    for name, true in {"a": [dots("A", 20, 50)], "b": []}.items():
        annotate(tmp_path / f"f/{name}.geojson", *CELLS)
        annotate(tmp_path / f"t/{name}.geojson", region, *true)
    result = evaluate(tmp_path / "f", tmp_path / "t")
    assert result.slides["b"].classes["A"].dice is None
    assert tally(result.pooled.classes["A"]) == (2, 6, 0)


@pytest.mark.parametrize(
    ("edge", "expected"), [(47, (1, 0, 0)), (49, (2, 0, 0)), (78, (2, 0, 0)), (85, (2, 1, 0))]
)
def test_at_a_regions_edge_an_object_goes_with_its_dot_or_else_its_centre(edge, expected):
    region = objects(("", box(0, 0, edge, 40)))
    result = evaluate(objects(*CELLS), objects(dots("A", 20, 48)), roi=region)
    assert tally(result.pooled.classes["A"]) == expected


@pytest.mark.parametrize(
    ("other", "keywords"),
    [
        ([dots("Ignore*", 50)], {}),
        ([dots("", 50)], {}),
        ([dots("Unsure", 50)], {"ignore": ["Unsure"]}),
        ([dots("A", 50), dots("B", 50)], {}),
        ([("Fold", box(40, 0, 60, 40)), dots("A", 45, 55)], {"ignore": ["Fold"]}),
        ([("Ignore*", box(40, 0, 60, 40)), dots("A", 45, 55)], {}),
    ],
)
def test_what_is_ignored_is_neither_found_nor_extra(other, keywords):
    result = evaluate(objects(*CELLS), objects(dots("A", 20), *other), **keywords)
    assert tally(result.pooled.classes["A"]) == (1, 2, 0)


def test_a_predicted_dot_in_the_reference_is_no_truth():
    true = objects(dots("A", 20), dots("A", 50, 300), predicted=[False, True])
    assert tally(evaluate(objects(*CELLS), true).pooled.classes["A"]) == (1, 2, 0)


def test_nameless_dots_are_the_one_class_and_a_box_around_dots_is_named(caplog):
    assert tally(evaluate(objects(*CELLS), objects(dots("", 20, 50))).pooled.classes["A"]) == (
        2,
        2,
        0,
    )
    true = objects(("", box(0, 0, 200, 40)), dots("A", 20, 50, 80, 150))
    with pytest.raises(InputError, match="no object lies"):
        evaluate(objects(*CELLS), true)
    assert "4 dots in ignored areas" in caplog.text and "Ignored 1 outline" in caplog.text
    result = evaluate(objects(*CELLS), true, renames={"Unclassified": "Area"}, roi="Area")
    assert tally(result.pooled.classes["A"]) == (3, 1, 1)


def panoptic_quality(true, found):
    """Kirillov's definition, on two instance maps."""
    table = np.zeros((true.max() + 1, found.max() + 1))
    np.add.at(table, (true, found), 1)
    sizes = table.sum(axis=1)[1:], table.sum(axis=0)[1:]
    iou = table[1:, 1:] / np.maximum(sizes[0][:, None] + sizes[1] - table[1:, 1:], 1)
    return 2 * iou[iou > 0.5].sum() / sum(map(np.count_nonzero, sizes))


def test_panoptic_quality_of_any_class_on_real_instance_maps(cli, data, tmp_path):
    expected = []
    for kind in ("classes", "instances", "found"):
        (tmp_path / kind).mkdir()
    for name in ("test_1", "test_3"):
        true, classes = (
            np.array(Image.open(data / f"colon/test/{kind}/{name}.png"))[:300, :300]
            for kind in ("instances", "classes")
        )
        found = np.roll(true, (2, 3), (0, 1))
        Image.fromarray(true).save(tmp_path / f"instances/{name}_inst.png")
        Image.fromarray(classes).save(tmp_path / f"classes/{name}_class.png")
        Image.fromarray(found).save(tmp_path / f"found/{name}.png")
        expected.append(panoptic_quality(true, found))
    sides = tmp_path / "found", tmp_path / "classes", "--instance-maps", tmp_path / "instances"
    outcome = cli("evaluate", *sides, "--instances", "--class", "Object=3", "--json")
    result = json.loads(outcome.out)
    assert result["any_class_means"]["panoptic_quality"] == pytest.approx(np.mean(expected))
    assert result["slide_means"]["3"]["panoptic_quality"] < np.mean(expected)
    merged = dict.fromkeys([*result["slide_means"], "Object"], "Nucleus")
    one = evaluate(*sides[:2], instances=True, instance_maps=sides[3], renames=merged)
    assert one.slide_means["Nucleus"] == pytest.approx(result["any_class_means"])

    (tmp_path / "instances/test_3_inst.png").unlink()
    one_line_error(cli("evaluate", *sides, "--instances", "--class", "Object=3"), "no instance map")


def test_instance_maps_go_with_masks(tmp_path):
    with pytest.raises(UsageError, match="`instance_maps`"):
        evaluate(objects(*CELLS), objects(*CELLS), instance_maps=tmp_path)


def test_touching_objects_stay_apart_with_one_instance_map(tmp_path):
    numbers = np.zeros((20, 40), np.uint8)
    numbers[5:15, 5:15], numbers[5:15, 15:25] = 7, 9
    Image.fromarray(numbers).save(tmp_path / "numbers.png")
    Image.fromarray(np.sign(numbers)).save(tmp_path / "kinds.png")
    found = Annotations.of(shapely.box([5, 15], 5, [15, 25], 15), classes="1")
    result = evaluate(found, tmp_path / "kinds.png", instance_maps=tmp_path / "numbers.png")
    assert result.slide_means["1"]["panoptic_quality"] == 1


def test_crowded_dots_on_both_sides_match_in_seconds():
    rng = np.random.default_rng(0)
    places = rng.permutation(np.mgrid[:600, :600].reshape(2, -1).T)[:20_000] * 3.0
    true, found = (
        Annotations.of([shapely.multipoints(each)])
        for each in (places, rng.permutation(places + 2))
    )
    started = time.process_time()
    assert evaluate(found, true, points=20, slide_mpp=1).pooled.mean_f1 == 1
    assert time.process_time() - started < 20
