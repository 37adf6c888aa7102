"""Corrections are found wherever they are saved, and nothing else passes for them."""

import json
import shutil
import stat
from dataclasses import replace

import numpy as np
import pytest
import shapely

import histobridge
from histobridge import Annotations, open_results, read_annotations, read_project
from histobridge.formats.qupath.qpdata_reader import read_qpdata
from histobridge.formats.qupath.qpdata_writer import write_qpdata
from tests.helpers import annotate, disc, one_line_error, snapshot, write_color_model, write_project
from tests.results.cohort import FIX, FIXED, LEFT, NOTHING, WHOLE, A, B, centres, places, scan
from tests.results.corrections import VIEWERS, correct_in_imagescope, entry_of

PREDICTED = {"slide": "a", "status": "predicted", **NOTHING, "confirmed": 0}
EXPORTED = {"qupath": "qupath", "imagescope": "a.xml"}


@pytest.mark.parametrize("viewer", VIEWERS)
def test_a_missing_file_undoes_nothing(cohort, viewer):
    """A1"""
    cohort.segment()
    cohort.correct(viewer, **FIX)
    cohort.review("--accept", "a", "--into", cohort.study)
    place = cohort.results / EXPORTED[viewer]
    away = place.rename(cohort.home / place.name)
    for flags in ((), ("--accept", "a")):
        outcome = cohort.review("--into", cohort.study, *flags, status=1)
        one_line_error(outcome, place.name, "missing")
        assert cohort.counted() == cohort.learned() == FIXED
        cohort.segment()  # which must not put the predictions in its place
    assert cohort.row("--annotations", away)["status"] == cohort.row()["status"] == "reviewed"
    assert cohort.counted() == FIXED


@pytest.mark.parametrize("viewer", VIEWERS)
def test_a_slide_whose_file_went_missing_unread_is_not_accepted(cohort, viewer):
    """A1"""
    cohort.segment()
    cohort.correct(viewer, **FIX)
    (cohort.results / EXPORTED[viewer]).rename(cohort.home / "away")
    assert EXPORTED[viewer] in cohort.review().err
    one_line_error(cohort.review("--accept", "a", "--into", cohort.study, status=1), "missing")
    assert not cohort.study.exists()


def test_the_target_of_into_is_remembered(cohort):
    """A2"""
    cohort.segment("--into", cohort.slides)
    correct_in_imagescope(cohort.slides, "a", **FIX)
    cohort.review("--accept", "a", "--into", cohort.study)
    assert cohort.counted() == cohort.learned() == FIXED


def test_a_backup_in_the_place_of_the_target_is_no_deletion(cohort):
    annotate(cohort.slides / "a.xml", ("Red", disc(200, 90, 15)))
    cohort.segment("--into", cohort.slides)
    shutil.copy(cohort.slides / "a.xml.backup-1", cohort.slides / "a.xml")
    assert cohort.row() == PREDICTED
    one_line_error(cohort.review("--accept", "a", status=1), "a.xml", "no longer holds")
    cohort.segment("--into", cohort.slides)
    correct_in_imagescope(cohort.slides, "a", delete=A)
    assert cohort.row()["deleted"] == 6


@pytest.mark.parametrize("name", ["a (1).xml", "b.xml", "corrected.geojson"])
@pytest.mark.parametrize("by", ["file", "folder"])
def test_a_file_of_any_name_is_matched_by_its_predictions(cohort, name, by):
    """A3"""
    cohort.segment()
    raw = (cohort.results / "a.xml").read_bytes()
    cohort.correct(**FIX)
    mail = cohort.home / "mail" / name
    if name.endswith(".xml"):
        mail.parent.mkdir()
        shutil.copy(cohort.results / "a.xml", mail)
    else:
        histobridge.convert(cohort.results / "a.xml", mail)
    (cohort.results / "a.xml").write_bytes(raw)
    cohort.review("--annotations", mail if by == "file" else mail.parent, "--accept", "a")
    assert (cohort.counted(), cohort.counted("b")) == (FIXED, B)


@pytest.mark.parametrize("content", [b"", b"<Annotations/>", b"<Annotations><Anno"])
@pytest.mark.parametrize("name", ["a.xml", "a (1).xml"])
@pytest.mark.parametrize("by", ["file", "folder"])
def test_an_empty_or_damaged_file_accepts_nothing(cohort, content, name, by):
    """A3"""
    cohort.segment()
    (mail := cohort.home / name).write_bytes(content)
    given = mail if by == "file" else mail.parent
    outcome = cohort.review(
        "--annotations", given, "--accept", "a", "--into", cohort.study, status=1
    )
    assert name in outcome.err and not cohort.study.exists() and cohort.row() == PREDICTED


def test_a_project_on_another_copy_of_the_slides_is_matched(cohort):
    """A3"""
    cohort.segment(exports=[])
    copy = shutil.copy(cohort.a, cohort.home / "their name.tif")
    with histobridge.open_slide(copy) as slide:
        write_project(
            cohort.home / "qupath", [(slide.info, read_annotations(cohort.results / "a.geojson"))]
        )
    VIEWERS["qupath"](cohort.home, "their name", **FIX)
    cohort.review("--annotations", cohort.home / "qupath", "--accept", "a")
    assert cohort.counted() == FIXED


def test_the_predictions_of_another_model_are_refused(cohort):
    """A3"""
    cohort.segment()
    other = write_color_model(cohort.home / "other", mpp=2.0)
    histobridge.segment(cohort.a, other, cohort.home / "second", exports="imagescope")
    one_line_error(
        cohort.review("--annotations", cohort.home / "second/a.xml", status=1), "none of"
    )


def test_a_file_that_was_not_chosen_counts_again_once_it_changes(cohort):
    cohort.segment()
    cohort.correct("qupath", delete=A[:2])
    cohort.correct(**FIX)
    cohort.review("--annotations", cohort.results / "a.xml")
    assert cohort.row()["deleted"] == 1
    cohort.correct("qupath", delete=A[2:3])
    one_line_error(cohort.review(status=1), "a.xml", "project.qpproj")


@pytest.mark.parametrize("viewer", VIEWERS)
def test_a_rescan_is_a_new_slide(cohort, viewer):
    """A4"""
    annotate(cohort.slides / "a.xml", ("Red", disc(200, 90, 15)))
    histobridge.import_xml(cohort.a, cohort.study)
    cohort.segment()
    cohort.correct(viewer, **FIX)
    cohort.review("--accept", "a", "--into", cohort.study)
    scan(cohort.a, 9)
    cohort.segment()
    assert cohort.row() == PREDICTED and cohort.counted() == centres(9)
    assert [slide.name for slide in open_results(cohort.results).finished] == ["b", "a"]
    assert places(entry_of(cohort.results, "a").read()) == centres(9)
    assert len(read_project(cohort.results / "qupath")) == 2
    assert places(read_annotations(cohort.results / "corrected/a.geojson.backup-1")) == FIXED
    kept = cohort.results / "a.xml.backup-1"
    old = (
        read_project(cohort.results / "qupath.backup-1")[0].read()
        if viewer == "qupath"
        else read_annotations(kept)
    )
    assert places(old) == FIXED

    one_line_error(cohort.cli("import-xml", cohort.a, "--out", cohort.study), "a.xml", "--force")
    study = histobridge.import_xml(cohort.a, cohort.study, force=True).study
    assert len(study.slides) == 1 and cohort.learned() == [(200, 90)]
    with study.open_slide(study["a"]) as slide:
        assert slide.fingerprint() == open_results(cohort.results)["a"].fingerprint
    assert list(cohort.study.glob("reviews/*.backup-1"))


@pytest.mark.parametrize("viewer", VIEWERS)
@pytest.mark.parametrize("change", ["region", "pixel size"])
def test_a_forced_slide_starts_again_everywhere(cohort, viewer, change):
    """A5"""
    cohort.segment()
    cohort.correct(viewer, **FIX)
    cohort.correct(viewer, "b", delete=B[:1])
    cohort.review("--accept-all")
    roi = annotate(cohort.home / "roi.geojson", ("Region*", LEFT))
    flags = ("--roi", roi) if change == "region" else ("--slide-mpp", 2)
    cohort.segment("--force", *flags, slides=cohort.a, exports=[])
    expected = A[:3] if change == "region" else A
    assert open_results(cohort.results)["a"].review_status == "predicted"
    assert cohort.row() == PREDICTED and cohort.counted() == expected
    assert places(entry_of(cohort.results, "a").read()) == expected
    assert places(read_annotations(cohort.results / "a.xml")) == expected
    assert cohort.row(name="b")["status"] == "reviewed" and cohort.counted("b") == B[1:]


def test_nobody_has_reviewed_what_was_in_the_target_before_or_came_after(cohort):
    """A6"""
    own = (
        ("Red", disc(*A[0], 18)),
        ("Red", disc(200, 90, 15)),
        ("Cortex", WHOLE),
        ("Fold", disc(300, 90, 9)),
    )
    annotate(cohort.slides / "a.xml", *own)
    first = write_color_model(cohort.home / "first", mpp=2.0)
    roi = annotate(cohort.home / "roi.geojson", ("Region*", LEFT))
    histobridge.segment(cohort.a, first, cohort.home / "old", into=cohort.slides, roi=roi)
    cohort.segment("--into", cohort.slides, exports=[])
    assert cohort.row() == PREDICTED
    assert histobridge.review(cohort.home / "old").results["a"].review is None

    correct_in_imagescope(cohort.slides, "a")  # opened and saved
    assert cohort.row() == PREDICTED
    cohort.review("--accept", "a", "--into", cohort.study)
    assert cohort.counted() == cohort.learned() == sorted([*A, (200, 90)])
    assert histobridge.open_study(cohort.study).classes == ["Red"]
    assert cohort.mask()[90, [100, 300]].tolist() == [0, 255]


def test_corrections_that_imagescope_saved_beside_the_slide_stop_an_accept(cohort):
    """A2"""
    cohort.segment()
    shutil.copy(cohort.results / "a.xml", cohort.slides)
    correct_in_imagescope(cohort.slides, "a", **FIX)
    one_line_error(cohort.review("--accept", "a", status=1), "a.xml", "--annotations")
    assert cohort.row() == PREDICTED
    cohort.review("--accept", "a", "--annotations", cohort.slides)
    assert cohort.counted() == FIXED


def test_an_accept_is_not_guessed_between_files_that_show_different_predictions(cohort):
    """A4, A6"""
    cohort.segment("--into", cohort.slides)
    scan(cohort.a, 9)
    cohort.segment("--into", cohort.slides)  # the XML keeps the outlines of the old scan
    assert cohort.row() == PREDICTED
    one_line_error(cohort.review("--accept", "a", status=1), "a.xml", "--annotations")
    cohort.review("--accept", "a", "--annotations", cohort.results / "qupath")
    assert cohort.row()["status"] == "reviewed" and cohort.counted() == centres(9)


def test_an_old_reviewed_region_confirms_no_newer_prediction(cohort):
    """A6"""
    first = write_color_model(cohort.home / "first", mpp=2.0)
    histobridge.segment(cohort.a, first, cohort.home / "old", into=cohort.slides)
    correct_in_imagescope(cohort.slides, "a", delete=A[:1], add=[("Reviewed", WHOLE)])
    cohort.segment("--into", cohort.slides, exports=[])
    assert len(read_annotations(cohort.slides / "a.xml")) == 7  # the deleted one is back
    assert cohort.row() == PREDICTED
    histobridge.review(cohort.home / "old", into=cohort.study)
    assert cohort.learned() == A[1:]


@pytest.mark.parametrize("then", ["segment", "review"])
def test_a_renamed_slide_keeps_its_corrections(cohort, then):
    """A9"""
    cohort.segment("--into", cohort.slides)
    correct_in_imagescope(cohort.slides, "a", **FIX)
    for suffix in (".tif", ".xml"):
        cohort.a.with_suffix(suffix).rename(cohort.slides / f"case 7{suffix}")
    if then == "segment":
        assert "0 segmented" in cohort.segment("--into", cohort.slides).out
    cohort.review("--accept", "case 7", "--into", cohort.study)
    assert cohort.counted() == cohort.learned("case 7") == FIXED
    assert len(open_results(cohort.results).finished) == 2
    assert entry_of(cohort.results, "a").slide_path.name == "case 7.tif"


@pytest.mark.parametrize("viewer", VIEWERS)
def test_slides_and_results_can_be_copied_together(cohort, viewer):
    """A9"""
    cohort.segment()
    for name in ("slides", "results"):
        setattr(cohort, name, shutil.copytree(cohort.home / name, cohort.home / "copy" / name))
    cohort.correct(viewer, **FIX)
    shutil.copy(cohort.a, cohort.slides / "0 copy of a.tif")
    cohort.segment()
    cohort.review()
    assert cohort.counted() == FIXED and len(read_project(cohort.results / "qupath")) == 2
    assert [slide.path for slide in open_results(cohort.results).finished] == [
        "../slides/a.tif",
        "../slides/b.tif",
    ]


@pytest.mark.parametrize("named", ["a.tif", "b.tif"])
def test_an_entry_that_qupath_has_dropped_is_restored(cohort, named):
    """A17"""
    cohort.segment(slides=cohort.a)
    project = cohort.results / "qupath/project.qpproj"
    in_memory = project.read_bytes()
    cohort.segment(slides=cohort.b)
    cohort.correct("qupath", "b", delete=B[:1])
    project.write_bytes(in_memory)
    one_line_error(cohort.review("--accept", "b", status=1), "project.qpproj", "run segment")
    cohort.segment(slides=cohort.slides / named)
    assert [len(entry.read()) for entry in read_project(project)] == [6, 5]


def test_an_id_that_qupath_gave_to_another_image_is_left_to_it(cohort):
    """A17"""
    cohort.segment()
    project = cohort.results / "qupath/project.qpproj"
    document = json.loads(project.read_bytes())
    document["images"][1]["imageName"] = "theirs.tif"
    document["images"][1]["serverBuilder"]["uri"] = "file:/slides/theirs.tif"
    project.write_text(json.dumps(document))
    cohort.segment()
    assert [(e.entry_id, e.name) for e in read_project(project)] == [
        (1, "a.tif"),
        (2, "theirs.tif"),
        (3, "b.tif"),
    ]


def test_an_entry_is_found_after_its_name_and_its_slides_have_changed(cohort):
    """A9"""
    cohort.segment()
    cohort.correct("qupath", **FIX)
    project, path = cohort.results / "qupath/project.qpproj", cohort.a
    project.write_text(project.read_text().replace('"imageName": "a.tif"', '"imageName": "Case 1"'))
    for name in ("x.tif", "y.tif"):
        path = path.rename(path.with_name(name))
        cohort.review()
        assert cohort.counted() == FIXED and read_project(project)[0].slide_path == path


def in_qupath(cohort, change):
    entry = entry_of(cohort.results, "a")
    objects, builder = read_qpdata(entry.data_file)
    write_qpdata(change(objects), builder, entry.data_file)


def merged(objects):
    return Annotations.of([shapely.union_all(objects.geometries)], classes="Red")


def merged_and_split(objects):
    return Annotations.of(shapely.get_parts(merged(objects).geometries), classes="Red")


def with_cells(objects):
    cells = shapely.buffer(shapely.centroid(objects.geometries), 4)
    found = Annotations.of(cells, classes="Red", kinds="cell")
    both = Annotations.concatenate([objects, found])
    return replace(both, parents=np.append(objects.parents, np.arange(len(objects))))


def duplicated(objects):
    return Annotations.concatenate([objects, replace(objects, ids=objects.names)])


@pytest.mark.parametrize("change", [merged, merged_and_split, with_cells, duplicated])
def test_qupaths_tools_change_no_count_and_draw_nothing(cohort, change):
    """A18"""
    cohort.segment()
    in_qupath(cohort, change)
    assert cohort.row() == PREDICTED
    cohort.correct("qupath", add=[("Red", disc(35, 90, 15))])
    assert cohort.row() == PREDICTED | {"status": "partly reviewed", "accepted": 6, "added": 1}
    assert cohort.counted() == sorted([*A, (35, 90)])
    histobridge.import_qupath(cohort.results / "qupath", cohort.study)
    assert cohort.learned() == [(35, 90)]


def test_into_follows_a_link_and_keeps_the_mode(cohort):
    """A22"""
    real = annotate(cohort.home / "archive/a.xml", ("Red", disc(200, 90, 15)))
    before = real.read_bytes()
    real.chmod(0o444)
    (cohort.slides / "a.xml").symlink_to(real)
    cohort.segment("--into", cohort.slides)
    assert (cohort.slides / "a.xml").is_symlink() and len(read_annotations(real)) == 7
    assert stat.S_IMODE(real.stat().st_mode) == 0o444
    assert real.with_name("a.xml.backup-1").read_bytes() == before


def test_a_full_disk_during_into_leaves_no_cut_backup(cohort, monkeypatch):
    """A22, A23"""
    annotate(cohort.slides / "a.xml", ("Red", disc(200, 90, 15)))
    before = snapshot(cohort.slides)

    def cut_short(source, target):
        target.write_bytes(source.read_bytes()[:100])
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfile", cut_short)
        one_line_error(cohort.segment("--into", cohort.slides, status=1), "a.xml", "No space")
    assert snapshot(cohort.slides) == before
    cohort.segment("--into", cohort.slides)
    assert len(read_annotations(cohort.slides / "a.xml")) == 7 and cohort.row() == PREDICTED


def test_one_file_never_takes_the_predictions_of_two_slides(cohort):
    """A13"""
    (folder := cohort.home / "xml").mkdir()
    first, second = (scan(cohort.home / f"p{n}/HE.tif", n) for n in (1, 2))
    cohort.segment("--into", folder, slides=first)
    one_line_error(cohort.segment("--into", folder, slides=second, status=1), "HE.xml", "p1")
    assert places(read_annotations(folder / "HE.xml")) == centres(1)


def test_accept_names_exactly_one_slide(cohort):
    """A13"""
    for shift, name in enumerate(["p1/HE.tif", "p2/HE.tif", "S1 1.tif", "S11.tif"], 5):
        cohort.segment(slides=scan(cohort.home / name, shift))
    for wrong in ("p3/HE.tif", "HE.tif", "S 11"):
        one_line_error(cohort.review("--accept", wrong, status=2), wrong, status=2)
    cohort.review("--accept", "p2/HE.tif", "--accept", "S11")
    assert [bool(each.review) for each in open_results(cohort.results).finished] == [
        False,
        True,
    ] * 2


@pytest.mark.parametrize("name", ["caf\udce9.tif", "x" * 230 + ".tif", "loop.tif"])
def test_an_odd_file_name_stops_no_other_slide(cohort, name):
    """A26"""
    odd = cohort.slides / name
    odd.symlink_to(odd) if name == "loop.tif" else scan(odd, 9)
    works = name.startswith("x")
    for path in (cohort.a, odd):
        annotate(path.with_suffix(".xml"), ("Red", disc(200, 90, 15)))
    for _ in range(2):
        cohort.segment("--export", "mask", "--force", status=int(not works))
    assert len(open_results(cohort.results).finished) == 2 + works
    assert cohort.cli("import-xml", cohort.slides, "--out", cohort.study).status == (not works)
    cohort.review("--accept-all", "--into", cohort.study)
    assert len(histobridge.open_study(cohort.study).slides) == 2 + works
