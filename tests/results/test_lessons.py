"""What single corrections teach a study outside Reviewed regions."""

import numpy as np
import pytest
import shapely
from lxml import etree

import histobridge
from histobridge import import_xml, open_study
from tests.helpers import BLUE, RED, TISSUE, annotate, disc, inside, painted, snapshot, write_slide
from tests.results.cohort import LEFT, A, places
from tests.results.corrections import VIEWERS

IGNORED = 255
pytestmark = pytest.mark.parametrize("viewer", VIEWERS)


def within(shape):
    return inside(shape, 400, 120)


def teach(cohort, viewer, *flags, **changes):
    cohort.correct(viewer, **changes)
    return cohort.review("--into", cohort.study, "--no-report", *flags)


def certain(cohort):
    study = open_study(cohort.study)
    return study.certain_region(study["a"])


def rescan(cohort, *discs):
    write_slide(cohort.a, painted(400, 120, *discs, ground=TISSUE))


def test_each_correction_teaches_its_own_place_and_no_other(cohort, viewer):
    cohort.segment()
    grown, drawn = disc(*A[2], 20), disc(300, 90, 15)
    changes = {"delete": A[:1], "reclassify": [(A[1], "Blue")], "reshape": [(A[2], grown)]}
    teach(cohort, viewer, **changes, add=[("Red", drawn)])
    mask, values = cohort.mask(), open_study(cohort.study).values
    assert (mask[within(disc(*A[0], 14))] == 0).all()
    for shape, name in ((disc(*A[1], 15), "Blue"), (grown, "Red"), (drawn, "Red")):
        assert (mask[within(shape.buffer(-1))] == values[name]).all()
        assert (mask[within(shape.buffer(2) - shape.buffer(1))] == 0).all()
    known = shapely.union_all([disc(*A[0], 16), disc(*A[1], 20), disc(*A[2], 25), drawn.buffer(4)])
    assert (mask[~within(known)] == IGNORED).all()
    row = cohort.row()
    assert (row["status"], row["confirmed"]) == ("partly reviewed", 0)
    assert histobridge.open_results(cohort.results).reference("a") is None
    study, before = open_study(cohort.study), snapshot(cohort.study)
    assert places(study.labels(study["a"], drawn_only=True).objects) == [A[2], (300, 90)]
    assert [slide.name for slide in study.slides] == ["a"]
    cohort.review("--into", cohort.study)
    assert snapshot(cohort.study) == before


@pytest.mark.parametrize("seed", range(3))
def test_a_rim_never_covers_an_untouched_prediction(cohort, viewer, seed):
    cohort.segment()
    angles = np.random.default_rng(seed).uniform(0.6, 2.5, 5)
    drawn = [
        disc(x + 30 * np.cos(a), y + 30 * np.sin(a), 14)
        for (x, y), a in zip(A[1:], angles, strict=True)
    ]
    teach(cohort, viewer, add=[("Red", each) for each in drawn])
    predicted = histobridge.open_results(cohort.results).predictions("a").geometries
    mask = cohort.mask()
    assert not (mask[within(shapely.union_all(predicted))] == 0).any()
    assert len(cohort.learned()) == 5 and (mask == 0).sum() > 5 * 150


def test_what_was_cut_from_a_prediction_is_background(cohort, viewer):
    cohort.segment()
    teach(cohort, viewer, reshape=[(A[0], disc(*A[0], 8))])
    assert cohort.mask()[35, [35, 48, 55]].tolist() == [1, 0, IGNORED]


def test_an_example_counts_whole_across_the_edge_of_a_region(cohort, viewer):
    cohort.segment()
    teach(cohort, viewer, add=[("Red", disc(200, 90, 15)), ("Reviewed", LEFT)])
    assert cohort.learned() == [*A[:3], (200, 90)]
    assert cohort.mask()[90, [210, 216, 225]].tolist() == [1, 0, IGNORED]


@pytest.mark.parametrize("name", ["Ignore*", "Unsure*"])
def test_a_prediction_given_an_ignored_class_is_no_background(cohort, viewer, name):
    cohort.segment()
    teach(cohort, viewer, delete=[A[1]], reclassify=[(A[0], name)])
    assert (cohort.mask()[within(disc(*A[0], 14))] == IGNORED).all()


def test_a_region_in_a_strange_class_is_no_example(cohort, viewer):
    cohort.segment()
    teach(cohort, viewer, add=[("Reviewd", LEFT), ("Artery", disc(300, 90, 15))])
    assert open_study(cohort.study).classes == ["Artery"] and cohort.learned() == [(300, 90)]


@pytest.mark.parametrize(
    "changes",
    [
        {"delete": A},
        {"reclassify": [(at, "Blue") for at in A]},
    ],
)
def test_a_whole_class_that_went_or_was_renamed_is_no_verdict(cohort, viewer, changes):
    cohort.segment()
    said = teach(cohort, viewer, **changes).err
    assert "6 prediction(s)" in said and "Nothing was added" in said and not cohort.study.exists()
    assert "whole class" not in cohort.review("--accept", "a", "--into", cohort.study).err
    assert (cohort.mask() != IGNORED).all()


def test_clearing_the_rest_is_no_verdict_beside_a_region_or_an_edit(cohort, viewer):
    cohort.segment()
    region = shapely.box(0, 0, 125, 120)
    near = disc(A[3][0], A[3][1] + 30, 14)
    edits = {"reshape": [(A[2], disc(*A[2], 19))], "add": [("Reviewed", region), ("Red", near)]}
    assert "3 prediction(s)" in teach(cohort, viewer, delete=[A[0], *A[3:]], **edits).err
    mask = cohort.mask()
    assert mask[35, [x for x, _ in A]].tolist() == [0, 1, 1, IGNORED, IGNORED, IGNORED]
    assert (mask[within(disc(*A[3], 14.5))] == IGNORED).all()


def test_one_class_is_cleared_while_another_is_corrected(cohort, viewer):
    blue = [(x, 90) for x, _ in A[:3]]
    rescan(cohort, *((disc(*at, 15), RED) for at in A), *((disc(*at, 15), BLUE) for at in blue))
    cohort.segment()
    teach(cohort, viewer, delete=[*blue, A[0]])
    assert cohort.mask()[[35, 90, 90, 90], [35, 35, 95, 155]].tolist() == [0, *[IGNORED] * 3]


@pytest.mark.parametrize("count", [1, 2])
def test_the_only_predictions_may_be_false(cohort, viewer, count):
    rescan(cohort, *((disc(*at, 15), RED) for at in A[:count]))
    cohort.segment()
    untouched = (cohort.results / "a.xml").read_bytes()
    teach(cohort, viewer, delete=A[:count])
    assert (cohort.mask()[35, [x for x, _ in A[:count]]] == 0).all()
    if viewer == "imagescope":  # but deleting their layer says nothing about them
        root = etree.fromstring(untouched)
        root.remove(root.find("Annotation[@Name='Red']"))
        (cohort.results / "a.xml").write_bytes(etree.tostring(root))
        cohort.review("--into", cohort.study)
        assert not open_study(cohort.study).slides


@pytest.mark.parametrize("rule", ["sections", "roi", "sparse"])
def test_an_import_gives_way_only_to_a_new_outline(cohort, viewer, rule):
    kept, large = disc(*A[0], 17), shapely.box(200, 60, 400, 120)
    drawn = [("Red", kept), ("Red", disc(*A[1], 17)), ("Red", disc(*A[4], 12)), ("Blue", large)]
    annotate(cohort.a.with_suffix(".xml"), *drawn, ("Region*", shapely.box(0, 0, 400, 120)))
    if rule != "roi":
        annotate(path := cohort.home / "plain.xml", *drawn)
        path.replace(cohort.a.with_suffix(".xml"))
    import_xml(cohort.a, cohort.study, sparse=rule == "sparse")
    cohort.segment()
    changes = {"reshape": [(A[1], disc(*A[1], 13))], "add": [("Red", disc(250, 90, 10))]}
    teach(cohort, viewer, delete=[A[0], A[2]], **changes)
    mask = cohort.mask()
    assert (mask[within(kept.buffer(-0.1))] == 1).all()
    assert (mask[within(large - disc(250, 90, 11))] == 2).all() and mask[90, 250] == 1
    assert abs((mask[:60, 65:125] == 1).sum() / disc(0, 0, 13).area - 1) < 0.05
    # Deleted, untouched, and untouched around an outline that a person drew.
    expected = {"sections": [0, IGNORED, 0], "roi": [0, 0, 0], "sparse": [0, IGNORED, IGNORED]}
    assert mask[35, [155, 235, 308]].tolist() == expected[rule]
    if rule == "sections":
        points = [A[2], (A[1][0] + 14, 35), A[3], (20, 110)]
        assert shapely.contains_xy(certain(cohort), points).tolist() == [True, True, False, False]
    else:
        assert certain(cohort) is None


def test_withdrawn_corrections_stay_out_and_later_ones_count(cohort, viewer):
    cohort.segment()
    teach(cohort, viewer, delete=A[:1], add=[("Red", disc(300, 90, 15))])
    cohort.review("--withdraw", "a")
    assert not open_study(cohort.study).slides
    teach(cohort, viewer, add=[("Red", disc(200, 90, 15))])
    assert cohort.learned() == [(200, 90)] and cohort.mask()[35, 35] == IGNORED
    assert (300, 90) in cohort.counted()
    teach(cohort, viewer, "--accept", "a")
    assert cohort.learned() == cohort.counted()


def test_a_later_run_corrects_an_earlier_review_object_by_object(cohort, viewer):
    cohort.segment()
    beside = disc(A[1][0], 72, 15)
    teach(cohort, viewer, "--accept", "a", add=[("Red", beside)])
    second = histobridge.segment(cohort.a, cohort.model, cohort.home / "2", exports=viewer).results
    VIEWERS[viewer](second.folder, "a", delete=A[:1], reshape=[(A[1], disc(*A[1], 21))])
    histobridge.review(second, into=cohort.study)
    assert cohort.learned() == sorted([*A[1:], (95, 72)])
    assert cohort.mask()[35, [35, 114, 155]].tolist() == [0, 1, 1]
    assert (cohort.mask()[within(beside.buffer(-1))] == 1).all()
    histobridge.review(second, withdraw="a")
    assert cohort.learned() == sorted([*A, (95, 72)]) and cohort.mask()[35, 114] == 0
