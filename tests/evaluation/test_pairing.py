"""Which file is scored against which, and what counts as the reference."""

import json

import pytest
import shapely

from histobridge import evaluate, open_results, review, segment
from tests.helpers import ODD_STEMS, annotate, disc, one_line_error
from tests.results.cohort import centres, scan

SHIFT = 12  # discs that are this far apart do not match


def outline(path, place):
    """The discs of the slide that `scans` made in this place."""
    return annotate(path, *(("Red", disc(*at, 15)) for at in centres(SHIFT * place)))


def scans(folder, *names):
    return [scan(folder / name, SHIFT * place) for place, name in enumerate(names)]


def f1(result):
    return {name: scores.mean_f1 for name, scores in result.slides.items()}


@pytest.fixture
def segmented(tmp_path, color_model):
    return lambda slides: segment(slides, color_model, tmp_path / "results", report=False).results


def test_one_reference_never_serves_several_slides(cli, tmp_path, segmented):
    """A13"""
    results = segmented(scans(tmp_path / "s", "a.tif", "a.tiff", "A.ome.tif"))
    outline(tmp_path / "s/a.xml", 0)
    one_line_error(cli("evaluate", results.folder, tmp_path / "s"), "a.xml", "fits both")
    outline(tmp_path / "s/a.tiff.xml", 1)
    done = cli("evaluate", results.folder, tmp_path / "s", "--json")
    one_line_error(done, "a.xml", "fits both")
    assert list(json.loads(done.out)["slides"]) == ["a.tiff"]
    (tmp_path / "s/a.xml").rename(tmp_path / "s/a.tif.xml")
    outline(tmp_path / "s/A.ome.tif.xml", 2)
    assert f1(evaluate(results, tmp_path / "s")) == {"a.tif": 1, "a.tiff": 1, "A.ome.tif": 1}


def test_slides_of_one_name_are_told_apart_by_their_folders(cli, tmp_path, segmented):
    """A13"""
    slides = scans(tmp_path, "p1/HE.tif", "p2/HE.tif")
    results = segmented(slides)
    for place, slide in enumerate(slides):
        outline(slide.with_suffix(".xml"), place)
        result = evaluate(results, slide.parent)
        assert f1(result) == {"HE": 1} and len(result.unpaired) == 1
    outline(tmp_path / "labels/HE.xml", 1)
    one_line_error(cli("evaluate", results.folder, tmp_path / "labels"), "HE.xml", "fits both")


def test_similar_names_and_stray_json_are_not_paired(tmp_path):
    """A13"""
    for folder, suffix in (("p", ".geojson"), ("t", ".xml")):
        for place, stem in enumerate(["S1 1", "S11"]):
            outline(tmp_path / folder / (stem + suffix), place)
        (tmp_path / folder / "dataset.json").write_text('{"name": "kidneys"}')
    result = evaluate(tmp_path / "p", tmp_path / "t")
    assert f1(result) == {"S1 1": 1, "S11": 1} and not result.unpaired + result.failures


def test_a_renamed_slide_finds_its_results_and_a_rescan_does_not(tmp_path, segmented):
    """A4, A9"""
    first, second = scans(tmp_path / "s", "a.tif", "b.tif")
    results = segmented([first, second])
    outline(first.rename(tmp_path / "s/renamed.tif").with_suffix(".xml"), 0)
    outline(scan(second, SHIFT * 2).with_suffix(".xml"), 2)
    result = evaluate(results, tmp_path / "s")
    assert f1(result) == {"renamed": 1} and len(result.unpaired) == 2


@pytest.mark.parametrize("stem", ODD_STEMS.values(), ids=ODD_STEMS)
def test_odd_names_are_scored_and_a_loop_of_links_fails_alone(cli, tmp_path, stem):
    """A26"""
    for name in (f"p/{stem}.geojson", f"t/{stem}.xml", "p/loop.geojson"):
        outline(tmp_path / name, 0)
    (tmp_path / "t/loop.xml").symlink_to("loop.xml")
    done = cli("evaluate", tmp_path / "p", tmp_path / "t", "--json")
    one_line_error(done, "loop.xml")
    assert [each["mean_f1"] for each in json.loads(done.out)["slides"].values()] == [1]


def test_predictions_in_the_reference_count_by_one_rule_on_every_slide(tmp_path):
    """A11"""
    near, far = ("A", disc(20, 20, 9)), ("A", disc(90, 20, 9))
    reviewed = ("Reviewed", shapely.box(0, 0, 50, 50))
    for stem in ("untouched", "mixed", "reviewed"):
        annotate(tmp_path / f"p/{stem}.geojson", near, far)
    annotate(tmp_path / "t/untouched.xml", near, far, predicted=True)
    assert evaluate(tmp_path / "p", tmp_path / "t").pooled.classes["A"].true_positives == 2
    annotate(tmp_path / "t/mixed.xml", near, far, predicted=[False, True])
    annotate(tmp_path / "t/reviewed.xml", near, far, reviewed, predicted=[True, True, False])
    slides = evaluate(tmp_path / "p", tmp_path / "t").slides
    assert {name: each.object_confusion for name, each in slides.items()} == {
        "untouched": [[0, 0], [0, 0]],
        "mixed": [[0, 0], [0, 1]],
        "reviewed": [[0, 0], [0, 1]],
    }


def test_an_object_on_an_unconfirmed_prediction_is_not_a_false_positive(tmp_path):
    """A11"""
    drawn, unconfirmed = ("A", disc(20, 20, 9)), ("A", disc(90, 20, 9))
    truth = annotate(tmp_path / "t.xml", drawn, unconfirmed, predicted=[False, True])
    found = annotate(tmp_path / "p.xml", drawn, ("A", disc(92, 20, 9)), ("A", disc(90, 35, 9)))
    assert evaluate(found, truth).pooled.object_confusion == [[0, 1], [0, 1]]


def test_a_slide_that_nobody_confirmed_is_not_scored(cli, tmp_path, segmented):
    """A11"""
    folder = segmented(scans(tmp_path / "s", "a.tif", "b.tif")).folder
    review(folder, accept=["b"], report=False)
    assert f1(evaluate(open_results(folder), folder / "corrected")) == {"b": 1}
    assert cli("evaluate", folder / "b.geojson", folder / "corrected/b.geojson").status == 0


def test_slides_and_regions_may_lie_in_folders_of_their_own(cli, tmp_path):
    for place, slide in enumerate(scans(tmp_path / "s", "x/a.tif", "y/b.tif")):
        outline(tmp_path / f"p/{slide.stem}.geojson", place)
        outline(tmp_path / f"t/{slide.stem}.xml", place)
    folders = tmp_path / "p", tmp_path / "t"
    result = evaluate(*folders, slide=tmp_path / "s")
    assert result.area_unit == "µm²" and sum(map(sum, result.pooled.pixel_confusion)) == 96_000
    annotate(tmp_path / "r/a.xml", ("Area", shapely.box(0, 0, 60, 60)))
    result = evaluate(*folders, slide=tmp_path / "s", roi=tmp_path / "r")
    assert result.pooled.object_confusion == [[0, 0], [0, 1]]
    assert len(result.failures) == 1 and "no regions for b.tif" in result.failures[0]
    one_line_error(
        cli("evaluate", *folders, "--slide", tmp_path / "s/x/a.tif"), "--slide", status=2
    )


def test_a_slide_with_two_references_is_scored_once(cli, tmp_path):
    for name in ("p/a.geojson", "t/a.xml", "t/a.geojson"):
        outline(tmp_path / name, 0)
    done = cli("evaluate", tmp_path / "p", tmp_path / "t", "--json")
    assert "a.geojson is not scored" in done.err
    assert json.loads(done.out)["pooled"]["object_confusion"] == [[0, 0], [0, 6]]
