"""What enters a study, and what leaves it again."""

import os
import subprocess
import sys

import pytest

import histobridge
from histobridge import import_xml, open_study
from histobridge.support.locking import exclusive
from tests.helpers import annotate, annotated_slide, disc, one_line_error
from tests.results.cohort import FIX, FIXED, LEFT, WHOLE, A, B, places
from tests.results.corrections import VIEWERS, correct_in_imagescope, entry_of

DRAWN = ("Red", disc(200, 90, 15))


@pytest.mark.parametrize("viewer", VIEWERS)
@pytest.mark.parametrize("by", ["region", "accept", "accept again"])
def test_an_imported_outline_returns_when_its_edit_is_undone(cohort, viewer, by):
    """A7"""
    annotate(cohort.slides / "a.xml", ("Red", disc(*A[0], 17)))
    study = import_xml(cohort.a, cohort.study).study
    imported = study.imported_path(study["a"]).read_bytes()
    cohort.segment()
    cohort.correct(viewer, add=[("Reviewed", WHOLE)] * (by == "region"))
    file = (
        entry_of(cohort.results, "a").data_file if viewer == "qupath" else cohort.results / "a.xml"
    )
    before = file.read_bytes()

    def radius_after_review(*flags):
        cohort.review("--into", cohort.study, *flags)
        assert cohort.learned() == A
        return int((cohort.mask()[35, :65] == 1).sum() / 2)

    cohort.correct(viewer, reshape=[(A[0], disc(*A[0], 21))])
    assert radius_after_review(*["--accept", "a"] * (by != "region")) == 21
    file.write_bytes(before)
    assert radius_after_review(*["--accept", "a"] * (by == "accept again")) == 17
    assert study.imported_path(study["a"]).read_bytes() == imported


def test_an_accept_covers_only_the_corrections_that_it_saw(cohort):
    cohort.segment()
    cohort.correct(**FIX)
    cohort.review("--accept", "a", "--into", cohort.study)
    cohort.correct(delete=[A[1]], add=[("Red", disc(300, 90, 15))])
    assert cohort.row("--into", cohort.study)["status"] == "partly reviewed"
    assert cohort.learned() == cohort.counted()  # each change is a correction of its own
    assert cohort.mask()[[35, 90, 90], [95, 300, 200]].tolist() == [0, 1, 0]
    assert cohort.row("--accept", "a", "--into", cohort.study)["status"] == "reviewed"
    assert cohort.learned() == cohort.counted() and (300, 90) in cohort.learned()


def test_a_prediction_that_returns_after_an_accept_is_unconfirmed(cohort):
    cohort.segment()
    untouched = (cohort.results / "a.xml").read_bytes()
    cohort.correct(**FIX)
    cohort.review("--accept", "a", "--into", cohort.study)
    (cohort.results / "a.xml").write_bytes(untouched)
    assert cohort.row("--into", cohort.study)["status"] == "partly reviewed"
    assert cohort.learned() == A[1:]
    assert cohort.mask()[[35, 90, 90], [35, 35, 200]].tolist() == [255, 255, 0]


@pytest.mark.parametrize("is_imported", [False, True])
def test_a_mistyped_accept_is_withdrawn(cohort, is_imported):
    """A8"""
    if is_imported:
        annotate(cohort.slides / "a.xml", DRAWN)
        import_xml(cohort.a, cohort.study)
    cohort.segment()
    cohort.review("--accept-all", "--into", cohort.study)
    assert len(cohort.learned()) == 6 + is_imported
    assert cohort.row("--withdraw", "a")["status"] == cohort.row()["status"] == "predicted"
    assert not (cohort.results / "corrected/a.geojson").exists() and cohort.learned("b") == B
    if is_imported:
        assert cohort.learned() == [(200, 90)] and cohort.mask()[35, 35] == 0
    else:
        assert [slide.name for slide in open_study(cohort.study).slides] == ["b"]
        assert not (cohort.study / "masks/a.mask.ome.tif").exists()


@pytest.mark.parametrize("viewer", VIEWERS)
@pytest.mark.parametrize("by", ["removing it", "withdrawing"])
def test_a_reviewed_region_can_be_taken_back(cohort, viewer, by):
    """A8"""
    cohort.segment()
    cohort.correct(viewer, delete=[A[0]], add=[("Reviewed", LEFT)])
    cohort.review("--into", cohort.study)
    assert cohort.learned() == A[1:3]
    if by == "removing it":
        cohort.correct(viewer, unmark=True)
        assert "older state" in cohort.review().err
    else:
        cohort.review("--withdraw", "a")
    row = cohort.row("--into", cohort.study)
    assert (row["deleted"], row["confirmed"]) == (1, 0)
    if by == "removing it":  # the deletion still stands
        assert not cohort.learned() and cohort.mask()[35, [35, 65, 95]].tolist() == [0, 255, 255]
    else:
        assert not open_study(cohort.study).slides
    cohort.correct(viewer, add=[("Reviewed", WHOLE)])
    cohort.review("--into", cohort.study)
    assert cohort.learned() == A[1:]


def test_reviews_of_two_runs_are_layers_and_outlive_a_new_import(cohort):
    annotate(cohort.slides / "a.xml", DRAWN)
    import_xml(cohort.a, cohort.study)
    cohort.segment()
    cohort.correct(**FIX)
    cohort.review("--accept", "a", "--into", cohort.study)
    second = histobridge.segment(
        cohort.a, cohort.model, cohort.home / "second", exports="imagescope"
    )
    correct_in_imagescope(
        second.results.folder, "a", delete=A[:2], add=[("Reviewed", LEFT.buffer(-20))]
    )
    histobridge.review(second.results, into=open_study(cohort.study))
    assert cohort.learned() == sorted([*A[2:], (200, 90), (35, 102)])
    histobridge.review(second.results, withdraw="a")
    annotate(cohort.slides / "a.xml", ("Red", disc(300, 90, 15)))
    import_xml(cohort.a, cohort.study, force=True)
    assert cohort.learned() == sorted([*FIXED, (300, 90)])


@pytest.mark.parametrize("viewer", VIEWERS)
def test_importers_ignore_the_tissue_under_predictions(cohort, viewer):
    """A10"""
    cohort.segment()
    source = ["import-qupath", cohort.results / "qupath"]
    source = (
        source if viewer == "qupath" else ["import-xml", cohort.a, "--annotations", cohort.results]
    )
    one_line_error(cohort.cli(*source, "--out", cohort.study), "histobridge review")
    cohort.correct(viewer, reshape=[(A[1], disc(*A[1], 20))], add=[DRAWN, ("Red", disc(*A[2], 25))])
    assert "histobridge review" in cohort.cli(*source, "--out", cohort.study).err
    assert cohort.mask()[[35, 35, 35, 90, 90], [35, 112, 155, 200, 300]].tolist() == [
        255,
        255,
        1,
        1,
        0,
    ]
    cohort.correct(viewer, delete=[A[0]])
    cohort.review("--accept", "a", "--into", cohort.study)
    assert cohort.mask()[35, [35, 112, 235]].tolist() == [0, 1, 1]


def test_predictions_that_were_added_to_its_xml_change_no_import(cohort):
    annotate(cohort.slides / "a.xml", DRAWN)
    import_xml(cohort.a, cohort.study)
    cohort.segment("--into", cohort.slides)
    assert import_xml(cohort.a, cohort.study).skipped


def test_confirmed_objects_are_the_reference_inside_what_was_reviewed(cohort):
    """A11"""
    cohort.segment()
    cohort.correct(delete=[A[0], A[5]], add=[("Reviewed", LEFT)])
    cohort.review("--accept", "b")
    scores = histobridge.evaluate(cohort.results, cohort.results / "corrected").pooled.classes[
        "Red"
    ]
    assert (scores.true_positives, scores.false_positives, scores.false_negatives) == (8, 1, 0)


@pytest.mark.parametrize("order", ["pattern first", "pattern later"])
def test_a_patient_stays_on_one_side_across_imports(tmp_path, order):
    """A12"""
    for part in (0, 1):
        for patient in range(5):
            annotated_slide(
                tmp_path / f"{part}/P{patient}-{part}.tif", DRAWN, seed=5 * part + patient
            )
        pattern = r"P\d" if part == (order == "pattern later") else None
        study = import_xml(tmp_path / str(part), tmp_path / "study", patient_pattern=pattern).study
    sides = {(slide.name[:2], slide.split) for slide in study.slides}
    assert len(sides) == 5 and sum(split == "validation" for _, split in sides) == 1


def test_slides_without_a_patient_are_refused_by_a_study_that_has_patients(cli, tmp_path):
    """A12, A13"""
    slides = [annotated_slide(tmp_path / f"p{n}/HE.tif", DRAWN, seed=n) for n in (1, 2, 3)]
    (table := tmp_path / "patients.csv").write_text("slide,patient\nHE,One\n")
    command = ("import-xml", *slides[:2], "--out", tmp_path / "study", "--patients", table)
    assert "fits both" in cli(*command).err
    table.write_text("slide,patient\np1\\HE.tif,One\np2/HE.tif,Two\n")
    assert cli(*command).status == 0
    assert [slide.patient for slide in open_study(tmp_path / "study").slides] == ["One", "Two"]
    one_line_error(cli("import-xml", slides[2], "--out", tmp_path / "study"), "--patients")


def test_one_xml_never_serves_several_slides(cli, tmp_path):
    """A13"""
    for seed, name in enumerate(["a.tif", "a.tiff", "A.ome.tif", "S1 1.tif", "S11.tif"]):
        annotated_slide(tmp_path / "slides" / name, seed=seed)
    for name in ("a.xml", "a.tiff.xml", "S11.xml"):
        annotate(tmp_path / "slides" / name, DRAWN)
    one_line_error(
        cli("import-xml", tmp_path / "slides", "--out", tmp_path / "study"), "a.xml", "fits"
    )
    paths = [slide.path for slide in open_study(tmp_path / "study").slides]
    assert paths == ["../slides/S11.tif", "../slides/a.tiff"]


def test_a_held_out_slide_is_validated_on_what_people_drew(cohort):
    """A19"""
    for path in (cohort.a, cohort.b):
        annotate(path.with_suffix(".xml"), DRAWN)
    study = import_xml(cohort.slides, cohort.study).study
    held, other = (s.name for s in sorted(study.slides, key=lambda s: s.split == "train"))
    cohort.segment()
    cohort.correct(name=held, add=[("Red", disc(300, 90, 15))])
    cohort.review("--accept-all", "--into", cohort.study)
    assert cohort.learned(held) == [(200, 90), (300, 90)] and cohort.mask(held)[35, 37] == 255
    study = open_study(cohort.study)
    assert len(cohort.learned(other)) == 7
    assert places(study.labels(study[other], drawn_only=True).objects) == [(200, 90)]


KILLING = """
import os, sys, histobridge
real, calls = os.replace, []
def fatal(*arguments):
    if len(calls) == int(sys.argv[1]):
        os._exit(9)
    calls.append(real(*arguments))
os.replace = fatal
getattr(histobridge, sys.argv[2])(*sys.argv[3:])
"""


def names_in(folder):
    return sorted(
        p.relative_to(folder) for p in folder.rglob("*") if not p.name.startswith(".lock")
    )


@pytest.mark.parametrize("count", [0, 2, 7, 11])
def test_a_killed_import_continues_and_leaves_nothing_over(cohort, count):
    """A23"""
    for path in (cohort.a, cohort.b):
        annotate(path.with_suffix(".xml"), DRAWN)
    arguments = map(str, (count, "import_xml", cohort.slides, cohort.study))
    assert subprocess.run([sys.executable, "-c", KILLING, *arguments]).returncode == 9
    for folder in (cohort.study, cohort.home / "whole"):
        assert len(import_xml(cohort.slides, folder).imported) == 2
    assert names_in(cohort.study) == names_in(cohort.home / "whole")


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_killed_conversion_to_a_project_leaves_no_orphan_data(cohort, count):
    """A23"""
    for path in (cohort.a, cohort.b):
        annotate(path.with_suffix(".xml"), DRAWN)
    project = cohort.home / "qupath/project.qpproj"
    arguments = map(str, (count, "convert", cohort.slides, project))
    assert subprocess.run([sys.executable, "-c", KILLING, *arguments]).returncode == 9
    histobridge.convert(cohort.slides, project)
    files = {entry.data_file for entry in histobridge.read_project(project)}
    assert set(project.parent.glob("data/*/*")) == files and len(files) == 2
    assert not list(project.parent.rglob(".*"))


def test_two_imports_cannot_make_one_study_at_once(cohort):
    """A23"""
    annotate(cohort.slides / "a.xml", DRAWN)
    with exclusive(cohort.study), pytest.raises(histobridge.OutputError, match="another run"):
        import_xml(cohort.a, cohort.study)


def test_a_full_disk_names_the_file_and_the_review_continues(cohort, monkeypatch):
    """A23"""
    cohort.segment()
    cohort.correct(**FIX)
    command = ("--accept", "a", "--into", cohort.study, "--no-report")
    for count in range(1, 100):
        calls = []

        def full(_, calls=calls, count=count):
            calls.append(None)
            if len(calls) >= count:
                raise OSError(28, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            outcome = cohort.cli("review", cohort.results, *command)
        if not outcome.status:
            break
        one_line_error(outcome, cohort.home, "No space")
        assert ".partial" not in outcome.err
    assert count > 5 and cohort.learned() == FIXED
    assert len(open_study(cohort.study)["a"].reviews) == 1
