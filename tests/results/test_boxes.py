"""Suggested boxes in a viewer's files: no objects, until one is given the class Reviewed."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
from lxml import etree

import histobridge
from histobridge import open_results, open_study, read_annotations, write_annotations
from histobridge.formats.qupath.qpdata_reader import read_qpdata
from histobridge.formats.qupath.qpdata_writer import write_qpdata
from histobridge.results import into
from tests.helpers import annotate, disc, inside, one_line_error, snapshot, write_project
from tests.results.cohort import FIX, FIXED, LEFT, NOTHING, A, Cohort
from tests.results.corrections import VIEWERS, correct_in_imagescope, entry_of

DRAWN = ("Red", disc(200, 90, 15))


def file_of(cohort, viewer):
    if viewer == "qupath":
        return entry_of(cohort.results, "a").data_file
    return (cohort.slides if viewer == "into" else cohort.results) / "a.xml"


def boxes_in(file):
    objects = read_annotations(file)
    return objects[objects.classes == "Suggested*"]


def change_first_box(file, *, to=None, text=None, move=0, delete=False):
    """In the file's own structure, as the viewer would. Returns the box as it was."""
    box = boxes_in(file).geometries[0]
    if file.suffix == ".qpdata":
        objects, builder = read_qpdata(file)
        row = list(objects.classes).index("Suggested*")
        objects.classes[row] = objects.classes[row] if to is None else to
        objects.names[row] = text or objects.names[row]
        objects.geometries[row] = shapely.affinity.translate(box, move)
        write_qpdata(objects[(np.arange(len(objects)) != row) | (not delete)], builder, file)
        return box
    tree = etree.parse(file)
    region = tree.find("Annotation[@Name='Suggested*']/Regions/Region")
    region.set("Text", text or region.get("Text"))
    for vertex in region.iter("Vertex"):
        vertex.set("X", str(float(vertex.get("X")) + move))
    if delete:
        region.getparent().remove(region)
    elif to:
        tree.find(f"Annotation[@Name='{to}']/Regions").append(region)
    tree.write(file)
    return box


def test_both_viewers_get_the_same_boxes_and_no_table_does(cohort, tmp_path):
    plain = Cohort(tmp_path / "plain", cohort.model, cohort.cli)
    plain.segment()
    assert "Suggested 4 box(es)" in cohort.segment("--suggest", 2).out
    project, xml = (boxes_in(file_of(cohort, viewer)) for viewer in VIEWERS)
    assert len(project) == 2 and project.locked.all() and not project.predicted.any()
    assert shapely.equals(project.geometries, xml.geometries).all()
    assert not xml.predicted.any() and xml.shapes.tolist() == ["rectangle"] * 2
    for name in ("a.geojson", "objects.csv", "slides.csv"):
        assert (cohort.results / name).read_bytes() == (plain.results / name).read_bytes()
    assert cohort.summary()["classes"] == plain.summary()["classes"]


@pytest.mark.parametrize("viewer", [*VIEWERS, "into"])
@pytest.mark.parametrize("change", [{}, {"move": 7}, {"delete": True}, {"to": "Red"}])
def test_a_box_changes_no_review(cohort, viewer, change):
    cohort.segment("--suggest", 2, "--into", cohort.slides)
    change_first_box(file_of(cohort, viewer), **change)
    row = cohort.row("--into", cohort.study)
    assert row == {"slide": "a", "status": "predicted", **NOTHING, "confirmed": 0}
    assert not cohort.study.exists()
    cohort.review("--accept", "a", "--into", cohort.study)
    assert cohort.learned() == A and (cohort.mask() != 255).all()


@pytest.mark.parametrize("viewer", [*VIEWERS, "into"])
@pytest.mark.parametrize("change", [{"to": "Reviewed"}, {"text": " reviewed"}])
def test_a_box_that_is_called_reviewed_is_confirmed(cohort, viewer, change):
    cohort.segment("--suggest", 2, "--into", cohort.slides)
    box = change_first_box(file_of(cohort, viewer), **change)
    row = cohort.row("--into", cohort.study)
    assert row["confirmed"] == shapely.intersects_xy(box, A).sum() > 0
    assert ((cohort.mask() != 255) == inside(box, 400, 120)).all()


@pytest.mark.parametrize("viewer", VIEWERS)
def test_importers_and_evaluate_see_no_boxes(cohort, tmp_path, viewer):
    plain, found = Cohort(tmp_path / "plain", cohort.model, cohort.cli), []
    for each, flags in ((plain, ()), (cohort, ("--suggest", 3))):
        each.segment(*flags, slides=each.a)
        each.correct(viewer, add=[DRAWN])
        if viewer == "qupath":
            histobridge.import_qupath(source := each.results / "qupath", each.study)
        else:
            histobridge.import_xml(each.a, each.study, annotations=each.results)
            source = each.results / "a.xml"
        truth = annotate(each.home / "a.geojson", DRAWN, ("Red", disc(*A[0], 15)))
        scores = [histobridge.evaluate(*pair).pooled for pair in ((source, truth), (truth, source))]
        found.append((each.mask().tobytes(), open_study(each.study).classes, scores))
    assert found[0] == found[1] and found[0][1] == ["Red"]


def test_running_again_renews_boxes_only_where_nobody_has_worked(cohort):
    cohort.segment()
    cohort.segment("--suggest", 2)
    assert [len(boxes_in(file_of(cohort, viewer))) for viewer in VIEWERS] == [2, 2]
    before = snapshot(cohort.results)
    for flags in ((), ("--suggest", 2)):
        assert "Device" not in cohort.segment(*flags).err  # the network does not run
        assert snapshot(cohort.results) == before
    box = change_first_box(file_of(cohort, "qupath"), to="Reviewed")
    cohort.correct("qupath", **FIX)
    work = file_of(cohort, "qupath").read_bytes()
    assert "keeps the boxes" in cohort.segment("--suggest", 3).err
    new = boxes_in(file_of(cohort, "imagescope")).geometries
    assert len(new) == 3 and not shapely.area(shapely.intersection(new, box)).any()
    cohort.segment("--suggest", 0)
    assert not len(boxes_in(file_of(cohort, "imagescope")))
    assert file_of(cohort, "qupath").read_bytes() == work
    assert cohort.row()["deleted"] == 1 and cohort.counted() == FIXED
    assert cohort.row(name="b")["status"] == "predicted"
    assert not list(cohort.home.rglob("*backup*"))


def test_a_later_export_gets_the_boxes_also_after_a_move(cohort, tmp_path):
    first = Cohort(tmp_path / "first", cohort.model, cohort.cli)
    assert "No viewer" in first.segment("--suggest", 2, exports=()).err
    moved = Cohort(first.home.rename(tmp_path / "moved"), cohort.model, cohort.cli)
    moved.segment()
    assert [len(boxes_in(file_of(moved, viewer))) for viewer in VIEWERS] == [2, 2]


def test_boxes_are_added_to_corrected_work_once_and_keep_its_review(cohort):
    file = annotate(cohort.slides / "a.xml", DRAWN)
    cohort.segment("--into", cohort.slides, exports=())
    correct_in_imagescope(cohort.slides, "a", delete=A[:1], add=[("Reviewed", LEFT)])
    work, flags = file.read_bytes(), ("--into", cohort.slides, "--suggest", 1)
    cohort.segment(*flags, exports=())
    assert file.read_bytes().startswith(work[:-20]) and work in snapshot(cohort.slides).values()
    assert not (change_first_box(file, delete=True) & LEFT).area
    cohort.segment(*flags, exports=())
    assert not len(boxes_in(file))
    row = cohort.row()
    assert (row["deleted"], row["added"], row["confirmed"]) == (1, 0, 3)  # two discs and DRAWN


def test_boxes_go_into_a_project_locked_and_beside_what_it_has(cohort, monkeypatch):
    def mock_qupath(self, job, fix):
        if job:
            old, builder = read_qpdata(Path(job["existing"]))
            both = histobridge.Annotations.concatenate([old, read_qpdata(Path(job["addition"]))[0]])
            both.metadata[0] = (both.metadata[0] or {}) | {job["tag"]: "added"}
            write_qpdata(both, builder, Path(job["output"]))

    monkeypatch.setattr(into.ProjectTarget, "_run_qupath", mock_qupath)
    drawn = histobridge.Annotations.of([DRAWN[1]], classes="Red")
    with histobridge.open_slide(cohort.a) as slide:
        project = write_project(cohort.home / "own", [(slide.info, drawn)])
    for _ in range(2):
        cohort.segment("--into", project, "--suggest", 2, slides=cohort.a, exports=())
    (entry,) = histobridge.read_project(project)
    assert len(entry.read()) == 9 and boxes_in(entry.data_file).locked.tolist() == [True] * 2
    assert cohort.row()["status"] == "predicted"
    change_first_box(entry.data_file, to="Reviewed")
    assert cohort.row()["status"] == "partly reviewed"


def test_a_new_round_avoids_what_the_study_has(cohort):
    cohort.segment("--suggest", 1)
    box = change_first_box(file_of(cohort, "imagescope"), to="Reviewed")
    cohort.review("--into", cohort.study, "--accept", "b")
    assert (
        "b: its unreviewed tissue has room for only 0"
        in cohort.segment("--suggest", 1, "--force").err
    )
    (new,) = open_results(cohort.results)["a"].boxes.geometries
    assert not (new & box).area


def test_a_box_is_known_in_geojson_without_its_class(cohort):
    cohort.segment("--suggest", 2)
    objects = read_annotations(file_of(cohort, "qupath"))
    classes = np.where(objects.predicted, objects.classes, "")
    write_annotations(replace(objects, classes=classes), saved := cohort.home / "a.geojson")
    assert cohort.row("--annotations", saved)["status"] == "predicted"


@pytest.mark.parametrize("count", [-1, 1000])
def test_an_impossible_number_is_refused(cohort, count):
    command = "segment", cohort.a, "--model", cohort.model, "--out", cohort.results
    one_line_error(cohort.cli(*command, f"--suggest={count}"), "--suggest", status=2)
    assert not cohort.results.exists()
