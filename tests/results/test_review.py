import json

import pytest
import shapely
import tifffile

from histobridge import import_xml, open_results, open_study, review, segment
from histobridge.formats.qupath.project import class_list
from histobridge.support.tables import read_table
from tests.helpers import (
    RED,
    TISSUE,
    annotate,
    annotated_slide,
    disc,
    one_line_error,
    painted,
    snapshot,
    write_slide,
)
from tests.results.corrections import VIEWERS, correct_in_imagescope, correct_in_qupath

CENTRES = [(x, 60) for x in range(50, 600, 100)]
LEFT, WHOLE = shapely.box(0, 0, 450, 200), shapely.box(0, 0, 600, 200)
CHANGES = {
    "delete": [CENTRES[0]],
    "reclassify": [(CENTRES[1], "Blue")],
    "reshape": [(CENTRES[2], disc(250, 60, 26))],
    "add": [("Red", disc(50, 150, 20))],
}
COUNTS = {"accepted": 3, "edited": 1, "reclassified": 1, "deleted": 1, "added": 1}


@pytest.fixture
def slide(tmp_path):
    pixels = painted(600, 200, *((disc(*at, 20), RED) for at in CENTRES), ground=TISSUE)
    return write_slide(tmp_path / "slides/a.tif", pixels)


@pytest.fixture
def results(slide, color_model, tmp_path):
    segment(slide, color_model, tmp_path / "results", exports=VIEWERS, report=False)
    return tmp_path / "results"


@pytest.fixture(params=VIEWERS)
def correct(request, results):
    return lambda **changes: VIEWERS[request.param](results, "a", **changes)


def stored(folder, name="a"):
    study = open_study(folder)
    (entry,) = [slide for slide in study.slides if slide.name == name]
    return study.labels(entry).objects, tifffile.imread(study.mask_path(entry))


def test_every_export_offers_the_class(results):
    assert "Reviewed" in [entry["name"] for entry in class_list(results / "qupath")]
    assert 'Name="Reviewed"' in (results / "a.xml").read_text()
    assert "Reviewed" in json.loads((results / "a.geojson").read_bytes())["histobridge"]["classes"]


def test_each_kind_of_correction_is_counted_and_reported(cli, results, correct):
    correct(**CHANGES)
    theirs = snapshot(results / "qupath"), (results / "a.xml").read_bytes()
    (row,) = json.loads(cli("review", results, "--json").out)
    assert row == {"slide": "a", "status": "partly reviewed", **COUNTS, "confirmed": 0}
    (summary,) = json.loads((results / "report/summary.json").read_bytes())
    assert {name: each["count"] for name, each in summary["classes"].items()} == {
        "Red": 5,
        "Blue": 1,
    }
    for page in ("index.html", "slide-a.html"):
        assert "Partly reviewed" in (results / "report" / page).read_text(encoding="utf-8")
    (edited,) = [r for r in read_table(results / "objects.csv", ["id"]) if r["review"] == "edited"]
    assert float(edited["diameter_um"]) == pytest.approx(52, abs=0.5)
    assert (snapshot(results / "qupath"), (results / "a.xml").read_bytes()) == theirs


def test_saving_makes_nothing_true(cli, results, correct, tmp_path):
    correct()
    assert review(results).results.finished[0].review_status == "predicted"
    assert "Nothing was added" in cli("review", results, "--into", tmp_path / "study").err
    assert not (tmp_path / "study").exists()


def test_all_that_lies_in_a_reviewed_region_joins_the_study(results, correct, tmp_path):
    correct(**CHANGES | {"add": [*CHANGES["add"], ("Reviewed", LEFT)]})
    review(results, into=tmp_path / "study")
    objects, mask = stored(tmp_path / "study")
    assert sorted(objects.classes) == ["Blue", "Red", "Red", "Red", "Red"]
    assert (mask[:, 450:] == 255).all() and (mask[:, :450] != 255).all()
    assert mask[60, 50] == 0 and mask[150, 50] == mask[60, 440] == 1 and mask[60, 150] == 2
    before = snapshot(tmp_path / "study")
    assert not review(results, into=tmp_path / "study").imported.imported
    assert before.items() <= snapshot(tmp_path / "study").items()
    assert not list(tmp_path.rglob("*backup*"))


@pytest.mark.parametrize("accept", [(), ["A.tif"]])
def test_a_whole_slide_is_reviewed_by_a_region_or_by_name(results, correct, tmp_path, accept):
    correct(add=[] if accept else [("Reviewed", WHOLE)])
    review(results, accept=accept, into=tmp_path / "study")
    assert len(stored(tmp_path / "study")[0]) == len(CENTRES)
    assert review(results).results.finished[0].review_status == "reviewed"


def test_accepting_stops_at_the_region_that_was_segmented(slide, color_model, tmp_path):
    roi = annotate(tmp_path / "roi.geojson", ("Region*", LEFT))
    segment(slide, color_model, tmp_path / "results", roi=roi)
    review(tmp_path / "results", accept="a", into=tmp_path / "study")
    assert (stored(tmp_path / "study")[1][:, 450:] == 255).all()


@pytest.mark.parametrize("sparse", [False, True])
def test_earlier_annotations_are_neither_lost_nor_doubled(
    slide, results, correct, tmp_path, sparse
):
    drawn = [
        ("Red", disc(*CENTRES[2], 22)),  # the reviewer reshapes this one
        ("Red", disc(*CENTRES[3], 22)),  # predicted and accepted
        ("Red", disc(*CENTRES[4], 22)),  # the same, across the region's edge
        ("Blue", disc(350, 150, 15)),  # never predicted
        ("Blue", disc(550, 150, 15)),  # outside the region
    ]
    annotate(slide.with_suffix(".xml"), *drawn)
    study = import_xml(slide, tmp_path / "study", sparse=sparse).study.folder
    correct(**CHANGES | {"add": [*CHANGES["add"], ("Reviewed", LEFT)]})
    review(results, into=study)
    objects, mask = stored(study)
    assert len(objects) == len(drawn) + 2
    for _, outline in drawn[1:]:
        assert (shapely.hausdorff_distance(objects.geometries, outline) < 0.02).sum() == 1
    assert mask[60, 274] == 1 and mask[10, 10] == 0 and mask[10, 590] == (255 if sparse else 0)

    correct(delete=[(50, 150)])  # a change of mind replaces the earlier review
    review(results, into=study)
    assert len(stored(study)[0]) == len(drawn) + 1
    assert not import_xml(slide, study, sparse=sparse).failed
    assert sum(open_study(study).slides[0].counts.values()) == len(drawn) + 1


def test_xml_beside_the_slides_is_read_and_remembered(slide, results):
    correct_in_imagescope(results, "a", **CHANGES)
    text = (results / "a.xml").read_text().replace("histobridge:", "")  # the marks are gone too
    slide.with_suffix(".xml").write_text(text)
    (results / "a.xml").unlink()
    for folder in (slide.parent, None):
        assert review(results, annotations=folder).results.finished[0].review.counts == COUNTS


def test_annotations_that_never_held_the_predictions_are_no_review(slide, results):
    annotate(slide.with_suffix(".xml"), ("Red", disc(*CENTRES[0], 23)))
    correct_in_qupath(results, "a", **CHANGES)
    assert review(results, annotations=slide.parent).results.finished[0].review.counts == COUNTS


def test_an_object_in_a_new_unnamed_layer_is_no_class(results, tmp_path):
    correct_in_imagescope(results, "a", add=[("", disc(50, 150, 20)), ("Reviewed", LEFT)])
    assert review(results, into=tmp_path / "study").imported.study.classes == ["Red"]
    assert stored(tmp_path / "study")[1][150, 50] == 255


def test_a_drawn_outline_over_its_prediction_counts_once(slide, color_model, tmp_path):
    annotate(slide.with_suffix(".xml"), ("Red", disc(*CENTRES[0], 23)))
    segment(slide, color_model, tmp_path / "results", into=slide.parent)
    found = review(tmp_path / "results", annotations=slide.parent).results
    assert len(found.objects(found.finished[0])) == len(CENTRES)


def test_corrections_in_two_viewers_are_not_guessed_between(cli, results):
    correct_in_qupath(results, "a", delete=CENTRES[:1])
    correct_in_imagescope(results, "a", delete=CENTRES[:2])
    one_line_error(cli("review", results), "project.qpproj", "a.xml", "--annotations")
    for place, deleted in ((results / "qupath", 1), (results, 2)):
        found = review(results, annotations=place).results.finished[0]
        assert found.review.counts["deleted"] == deleted


def test_a_prediction_given_the_class_reviewed_is_refused(cli, results, correct):
    correct(reclassify=[(CENTRES[0], "Reviewed")])
    one_line_error(cli("review", results), "have the class Reviewed")


def test_a_reviewed_slide_is_trained_on_and_keeps_to_its_patient(cli, results, tmp_path):
    first = annotated_slide(tmp_path / "first/p1.tif", ("Red", disc(50, 50, 20)))
    (tmp_path / "patients.csv").write_text("slide,patient\np1,One\n")
    study = import_xml(first, tmp_path / "study", patients=tmp_path / "patients.csv").study.folder
    command = ("review", results, "--accept", "a", "--into", study)
    one_line_error(cli(*command), "--patients")
    assert cli(*command, "--patient-pattern", r"\w+").status == 0
    assert [(s.patient, s.split) for s in open_study(study).slides][1] == ("a", "train")


def test_adding_slides_keeps_the_review(slide, results, correct, color_model):
    correct(**CHANGES)
    review(results)
    annotated_slide(slide.with_stem("b"))
    segment(slide.parent, color_model, results, exports=VIEWERS)
    for found in (open_results(results), review(results).results):
        assert [each.review and each.review.counts for each in found.finished] == [COUNTS, None]


def test_a_reviewed_region_is_no_class_to_an_importer(results, slide, tmp_path):
    correct_in_imagescope(results, "a", add=[("Blue", disc(50, 150, 20)), ("Reviewed", LEFT)])
    assert import_xml(slide, tmp_path / "study", annotations=results).study.classes == ["Blue"]
