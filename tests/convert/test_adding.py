"""Adding to a project in which people have worked."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import shapely

from histobridge import Annotations, OutputError, convert, read_project
from histobridge.formats.qupath.qpdata_writer import write_qpdata
from histobridge.support.locking import exclusive
from tests.convert.archive import add_case, classes_by_slide, statuses, table
from tests.convert.test_converting import KILLED_AT_A_FLUSH
from tests.helpers import annotate, one_line_error, snapshot

GOLDEN = Path(__file__).parents[1] / "data/qupath-golden"
BOX = shapely.box(100, 100, 130, 130)


@pytest.fixture
def slides(tmp_path):
    add_case(tmp_path, "slides/a", "Tumor", "Stroma")
    add_case(tmp_path, "slides/b", "Tumor")
    return tmp_path / "slides"


@pytest.fixture
def project(slides, tmp_path):
    convert(slides, tmp_path / "out")
    return tmp_path / "out"


def save_in_qupath(project, number, change):
    entry = read_project(project)[number]
    write_qpdata(change(entry.read()), {}, entry.data_file)
    return entry.data_file


def document(project):
    return json.loads((project / "project.qpproj").read_text("utf-8"))


@pytest.mark.parametrize("version", ["0.2.3", "0.4.4", "0.7.0"])
def test_a_project_that_qupath_made_keeps_every_field_and_file(slides, tmp_path, version):
    project = shutil.copytree(GOLDEN / version, tmp_path / "golden") / "project"
    old = document(project) | {"metadata": {"lab": "Zürich"}, "later": [1.5, None]}
    (project / "project.qpproj").write_text(json.dumps(old))
    before = snapshot(project)
    assert len(convert(slides, project).new_entries) == 2
    new, after = document(project), snapshot(project)
    assert new["images"][:-2] == old["images"] and new["lastID"] == old["lastID"] + 2
    changed = {key for key in old if new[key] != old[key]}
    assert changed == {"images", "lastID", "modifyTimestamp"}
    classes = project / "classifiers/classes.json"
    assert {path for path in before if before[path] != after[path]} <= {
        project / "project.qpproj",
        classes,
    }
    listed, now = (json.loads(each[classes])["pathClasses"] for each in (before, after))
    assert now[: len(listed)] == listed and "Stroma" in [each["name"] for each in now]
    assert convert(slides, project).unchanged and snapshot(project) == after


def test_edits_stay_and_new_slides_come_in(cli, slides, project):
    edited = save_in_qupath(project, 0, lambda objects: objects[:1])
    before = edited.read_bytes()
    add_case(slides.parent, "slides/c", "Necrosis")
    done = cli("convert", slides, project)
    assert done.status == 0 and "a.xml: Its entry has been changed" in done.err
    assert "Added 1 slide; 2 already there" in done.out and edited.read_bytes() == before
    assert [len(entry.read()) for entry in read_project(project)] == [1, 1, 1]


def test_a_save_that_changes_no_object_is_no_edit(cli, slides, project):
    save_in_qupath(project, 0, lambda objects: objects[::-1])
    (project / "conversion.csv").unlink()
    done = cli("convert", slides, project)
    assert done.status == 0 and "changed" not in done.err and "Kept" in done.out


def test_other_objects_are_named_and_the_entry_is_left_alone(cli, slides, project):
    annotate(slides / "a.xml", ("Tumor", BOX))
    add_case(slides.parent, "slides/c", "Tumor")
    before = snapshot(project / "data")
    one_line_error(cli("convert", slides, project), "a.xml", "other objects", "left alone")
    assert before.items() < snapshot(project / "data").items()
    assert statuses(project) == [
        ("a.xml", "converted"),
        ("a.xml", "left alone"),
        ("b.xml", "converted"),
        ("c.xml", "converted"),
    ]
    with pytest.raises(OutputError, match="other objects"):
        convert(slides / "a.xml", project / "project.qpproj")


@pytest.mark.parametrize("state", ["as made", "never saved", "saved", "cropped"])
def test_annotations_that_come_later_fill_only_an_untouched_entry(cli, slides, tmp_path, state):
    (slides / "b.xml").rename(tmp_path / "b.xml")
    convert(slides, project := tmp_path / "out")
    if state == "saved":
        save_in_qupath(project, 1, lambda objects: objects)
    elif state != "as made":
        shutil.rmtree(project / "data/2")
    if state == "cropped":
        image = (whole := document(project))["images"][1]
        region = {"x": 5, "y": 5, "width": 99, "height": 99}
        inner = image["serverBuilder"]
        image["serverBuilder"] = {"builderType": "cropped", "region": region, "builder": inner}
        (project / "project.qpproj").write_text(json.dumps(whole))
    (tmp_path / "b.xml").rename(slides / "b.xml")
    is_filled = state in ("as made", "never saved")
    assert cli("convert", slides, project).status == (not is_filled)
    assert classes_by_slide(project)["slides/b.tif"] == ["Tumor"] * is_filled
    assert not is_filled or statuses(project) == [("a.xml", "converted"), ("b.xml", "converted")]


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_slides_that_were_moved_or_copied_are_not_added_twice(slides, project, tmp_path, carry):
    carry(slides, tmp_path / "elsewhere")
    result = convert(tmp_path / "elsewhere", project)
    assert not result.new_entries and not result.failures and len(read_project(project)) == 2
    assert [row["source"] for row in table(project)] == ["../elsewhere/a.xml", "../elsewhere/b.xml"]


def test_a_namesake_that_comes_later_is_another_slide(slides, project, tmp_path):
    add_case(tmp_path, "later/a", "Necrosis")
    convert(tmp_path / "later", project)
    assert [entry.name for entry in read_project(project)] == ["a.tif", "b.tif", "later - a.tif"]
    assert classes_by_slide(project)["later/a.tif"] == ["Necrosis"] and len(table(project)) == 3


def test_entries_that_qupath_dropped_are_added_again(slides, project, tmp_path):
    in_memory = (project / "project.qpproj").read_bytes()
    add_case(tmp_path, "later/c", "Necrosis")
    convert(tmp_path / "later", project)
    (project / "project.qpproj").write_bytes(in_memory)
    convert(slides, project)
    assert ("c.xml", "removed since") in statuses(project)
    convert(tmp_path / "later", project)
    assert classes_by_slide(project)["later/c.tif"] == ["Necrosis"]
    assert [status for _, status in statuses(project)] == ["converted"] * 3


def test_two_files_of_one_slide_keep_their_entries(slides, tmp_path):
    annotate(slides / "b.geojson", ("Second reader", BOX))
    convert(slides, tmp_path / "out")
    before = snapshot(tmp_path / "out")
    assert not convert(slides, tmp_path / "out").failures and snapshot(tmp_path / "out") == before
    assert len(read_project(tmp_path / "out")) == 3


@pytest.mark.parametrize("flush", range(1, 6))
def test_a_killed_addition_can_be_repeated(slides, project, tmp_path, flush):
    edited = save_in_qupath(project, 0, lambda _: Annotations.of([BOX], classes="Mine"))
    for name in "cd":
        add_case(tmp_path, f"slides/{name}", "Necrosis")
    command = [sys.executable, "-c", KILLED_AT_A_FLUSH, str(flush), "qupath"]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 9
    assert not convert(slides, project).failures
    found = list(classes_by_slide(project).values())
    assert found == [["Mine"], ["Tumor"], ["Necrosis"], ["Necrosis"]] and edited.exists()
    assert len(list(project.glob("data/*"))) == len(table(project)) == 4
    assert not [*project.rglob(".partial*"), *project.rglob(".unlisted")]


def test_two_runs_do_not_add_at_once(cli, slides, project):
    with exclusive(project):
        one_line_error(cli("convert", slides, project), "another run")
