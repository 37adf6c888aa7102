"""Two results against one reference. The objects are synthetic."""

import json
import statistics

import numpy as np
import pytest
from shapely import MultiPoint, box

from histobridge import evaluate
from histobridge.evaluation.comparison import differences
from histobridge.evaluation.metrics import AnyClassScores
from tests.helpers import annotate, one_line_error

BOXES = [box(20 * n, 0, 20 * n + 10, 10) for n in range(10)]
REGION = ("Region*", box(0, 0, 200, 10))


def folder(path, counts, name="A"):
    """A slide for each count, with so many of the ten boxes. None leaves the slide out."""
    path.mkdir()
    for slide, count in enumerate(counts):
        if count is not None:
            annotate(path / f"s{slide}.geojson", REGION, *((name, each) for each in BOXES[:count]))
    return path


def compared(tmp_path, a, b, true=None):
    true = folder(tmp_path / "true", true or [10] * len(a))
    result = evaluate(folder(tmp_path / "a", a), true, against=folder(tmp_path / "b", b))
    return result.comparison.classes["A"]["f1"]


def test_the_interval_is_that_of_a_paired_t_test(cli, tmp_path):
    a, b = [10, 9, 8, 10, 7, 4, None], [6, 6, 5, 7, 7, None, 3]
    sides = (
        folder(tmp_path / "a", a),
        "--against",
        folder(tmp_path / "b", b),
        folder(tmp_path / "t", [10] * 7),
    )
    outcome = cli("evaluate", *sides, "--json")
    result = json.loads(outcome.out)
    comparison = result["comparison"]
    found = comparison["classes"]["A"]["f1"]
    scores = [[2 * n / (10 + n) for n in each[:5]] for each in (a, b)]
    gaps = np.subtract(*scores).tolist()
    half = 2.776445 * statistics.stdev(gaps) / 5**0.5  # from a table of t, 4 degrees of freedom
    assert found["interval"] == pytest.approx(
        [np.mean(gaps) - half, np.mean(gaps) + half], abs=1e-6
    )
    assert [found["a"], found["b"]] == pytest.approx(np.mean(scores, axis=1))
    assert [found[key] for key in ("slides", "objects", "a_wins", "b_wins", "ties")] == [
        5,
        50,
        4,
        0,
        1,
    ]
    assert (comparison["only_in_a"], comparison["only_in_b"]) == (["s5"], ["s6"])
    assert (
        list(result["slides"])
        == list(comparison["against"]["slides"])
        == [f"s{n}" for n in range(5)]
    )
    text = cli("evaluate", *sides).out
    assert "A has the better F1" in text and "only B has them: s6" in text
    swapped = evaluate(sides[2], sides[3], against=sides[0]).comparison.classes["A"]["f1"]
    assert swapped.interval == pytest.approx([-end for end in found["interval"][::-1]])
    assert swapped.verdict.startswith("B has the better F1")


@pytest.mark.parametrize(
    ("a", "b", "has_interval", "words"),
    [
        ([10], [1], False, "only 1 slide, a difference in F1 cannot be told from chance"),
        ([10, 10], [1, 2], False, "only 2 slides"),
        ([10, 5, 8], [6, 9, 7], True, "cannot be told from chance"),
        ([10] * 3, [5] * 3, False, "on each of 3 slides, cannot be told"),
        ([10] * 6, [5] * 6, False, "more than chance"),
        ([3, 4, 5], [3, 4, 5], False, "the same F1"),
    ],
)
def test_the_verdict_claims_no_more_than_the_slides_show(tmp_path, a, b, has_interval, words):
    found = compared(tmp_path, a, b)
    assert words in found.verdict and (found.interval is not None) == has_interval
    assert found.beyond_chance == (words == "more than chance")


def test_extra_objects_on_empty_slides_are_told_apart(tmp_path):
    found = compared(tmp_path, [9, 8, 7, 4], [5, 5, 5, 0], [10, 10, 10, 0])
    assert (found.slides, found.empty_slides, found.a_extra, found.b_extra) == (3, 1, 4, 0)
    assert "A has 4 extra objects and B has 0" in found.verdict


def test_equal_results_seem_to_differ_one_time_in_twenty():
    def scores(f1):
        return AnyClassScores(None, None, None, f1, 1, 0, 0, None, None)

    trials = np.random.default_rng(0).normal(0.7, 0.05, (400, 5, 2)).tolist()
    found = [differences([(scores(a), scores(b)) for a, b in each])["f1"] for each in trials]
    assert 0.02 < np.mean([each.beyond_chance for each in found]) < 0.08
    assert all(e.beyond_chance == (e.interval[0] > 0 or e.interval[1] < 0) for e in found)


def test_both_are_scored_only_where_both_have_looked(tmp_path):
    true = annotate(tmp_path / "true.xml", *(("A", each) for each in BOXES))
    a = annotate(
        tmp_path / "a.geojson", ("Region*", box(0, 0, 75, 10)), *(("A", e) for e in BOXES[:4])
    )
    b = annotate(
        tmp_path / "b.geojson", ("Ignore*", box(0, 0, 15, 10)), *(("A", e) for e in BOXES[1:5])
    )
    found = evaluate(a, true, against=b).comparison.classes["A"]["f1"]
    assert (found.a, found.b, found.objects) == (1, 1, 3)


def test_results_may_name_the_one_class_differently_and_the_reference_may_be_dots(tmp_path):
    true = annotate(tmp_path / "true.geojson", ("", MultiPoint([each.centroid for each in BOXES])))
    a, b = (folder(tmp_path / name, [n], name) / "s0.geojson" for name, n in (("X", 10), ("Y", 5)))
    ((name, found),) = evaluate(a, true, against=b).comparison.classes.items()
    assert (name, found["f1"].a, found["f1"].b, found["dice"].a) == ("X", 1, 2 / 3, None)


def test_no_shared_slide_and_a_damaged_file(cli, tmp_path):
    true, a = folder(tmp_path / "true", [10, 10]), folder(tmp_path / "a", [5, None])
    b = folder(tmp_path / "b", [None, 5])
    one_line_error(cli("evaluate", a, true, "--against", b), "in both results", "--against")
    (b / "s0.geojson").write_text('{"type": "FeatureCollection", "features": [')
    outcome = cli("evaluate", true, true, "--against", b)
    one_line_error(outcome, "s0.geojson")
    assert "only A has them: s0" in outcome.out and "leave out 1 file" in outcome.out
