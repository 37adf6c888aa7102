import os
from pathlib import Path

import pytest
import shapely
from lxml import etree

from histobridge.annotations import Annotations
from histobridge.errors import HistobridgeError, InputError, OutputError, UsageError
from histobridge.formats import read_annotations
from histobridge.formats.qupath import read_project
from histobridge.results import into
from histobridge.results.into import open_target
from histobridge.slides.info import SlideInfo

SLIDE = SlideInfo(Path("slide.svs"), 512, 384, 0.5)
needs_qupath = pytest.mark.skipif(
    not os.environ.get("PAQUO_QUPATH_DIR"), reason="PAQUO_QUPATH_DIR does not name a QuPath"
)


def boxes(*lefts):
    outlines = [shapely.box(left, 0, left + 10, 10) for left in lefts]
    return Annotations.of(
        outlines, classes="Tumör 腫", predicted=True, colors={"Reviewed": (1, 2, 3)}
    )


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_new_layers_leave_every_byte_of_the_pathologists(aperio, encoding):
    path = aperio.file(aperio.layer(aperio.square(0, 5), Id=7, Name="Nécrose"))
    path.write_text(path.read_text("utf-8"), encoding)
    before = path.read_bytes()
    for _ in range(2):
        open_target(path, [SLIDE.path]).add(SLIDE, boxes(0, 20))
    assert path.read_bytes().startswith(before[:-28])
    assert [backup.read_bytes() for backup in path.parent.glob("*.backup-*")] == [before]
    found = read_annotations(path)
    assert found.classes.tolist() == ["Nécrose", "Tumör 腫", "Tumör 腫"]
    assert found.predicted.tolist() == [False, True, True]
    assert found.layers.tolist() == ["7", "9", "9"]


def test_edits_and_deletions_outlive_later_runs(tmp_path):
    path = tmp_path / "slide.xml"
    open_target(tmp_path, [SLIDE.path]).add(SLIDE, boxes(0, 20, 40))
    tree = etree.parse(path)
    edited, deleted, _ = tree.iter("Region")
    edited.find(".//Vertex[2]").set("Y", "14")
    deleted.getparent().remove(deleted)
    tree.write(path)
    before = snapshot(tmp_path)
    open_target(tmp_path, [SLIDE.path]).add(SLIDE, boxes(40, 20, 0))
    assert snapshot(tmp_path) == before
    said = open_target(tmp_path, [SLIDE.path]).add(SLIDE, boxes(1, 41, 60))
    assert shapely.area(read_annotations(path).geometries).tolist() == [120, 100, 100]
    assert "Left out 2 objects" in said[1]
    assert path.read_text().count('Name="Reviewed"') == 1


def test_a_file_with_no_layers_takes_some(tmp_path):
    (tmp_path / "SLIDE.XML").write_text('<Annotations MicronsPerPixel="0.5"/>')
    open_target(tmp_path, [SLIDE.path]).add(SLIDE, boxes(0))
    assert len(read_annotations(tmp_path / "SLIDE.XML")) == 1


def test_wrong_xml_targets_fail_before_any_work(aperio, tmp_path):
    target = open_target(aperio.file(), [SLIDE.path])
    target.check(SLIDE)
    with pytest.raises(UsageError, match="cannot hold both"):
        target.check(SlideInfo(Path("other.svs"), 1, 1))
    for content in ("<ASAP_Annotations/>", "<Annotations><Annot"):
        (tmp_path / "slide.xml").write_text(content)
        with pytest.raises(InputError):
            open_target(tmp_path, [SLIDE.path]).check(SLIDE)
    with pytest.raises(InputError):
        open_target(tmp_path / "missing", [SLIDE.path])


@pytest.fixture
def shapes(latest):
    return SlideInfo(latest / "images/shapes.tif", 512, 384, 0.5)


def test_without_qupath_the_check_points_to_the_script(latest, shapes, monkeypatch, tmp_path):
    monkeypatch.setenv("PAQUO_QUPATH_DIR", str(tmp_path))
    with pytest.raises(HistobridgeError, match=r"import_results\.groovy"):
        open_target(latest / "project", [SLIDE.path]).check(shapes)


def test_a_slide_that_the_project_lacks_is_refused(latest, tmp_path):
    (tmp_path / "shapes.tif").write_bytes(b"another slide")
    with pytest.raises(InputError, match="does not have"):
        open_target(latest / "project", [SLIDE.path]).check(
            SlideInfo(tmp_path / "shapes.tif", 512, 384)
        )


@pytest.mark.parametrize("kept", ["existing", "addition"])
def test_objects_that_qupath_drops_are_noticed(latest, shapes, tmp_path, monkeypatch, kept):
    worker = tmp_path / "worker.py"
    copy = f"shutil.copy(job['{kept}'], job['output'])"
    worker.write_text(f"import json, shutil, sys; job = json.load(sys.stdin); {copy}")
    monkeypatch.setattr(into, "WORKER", worker)
    monkeypatch.setattr(into, "find_spec", bool)
    before = snapshot(latest)
    with pytest.raises(OutputError, match="did not save every object"):
        open_target(latest / "project", [SLIDE.path]).add(shapes, boxes(0))
    assert snapshot(latest) == before


@needs_qupath
def test_qupath_adds_to_a_moved_project_once(latest, shapes):
    data_file = latest / "project/data/1/data.qpdata"
    before, original = read_project(latest / "project")[0].read(), data_file.read_bytes()
    target = open_target(latest / "project", [SLIDE.path])
    target.check(shapes)
    for results in (boxes(0, 20), boxes(0, 20), boxes(1, 40)):
        target.add(shapes, results)
    after = read_project(latest / "project")[0].read()
    assert after.predicted.sum() == 3
    assert after.ids[~after.predicted].tolist() == before.ids.tolist()
    assert data_file.with_name("data.qpdata.backup-1").read_bytes() == original
    assert b"H&E default" in data_file.read_bytes()
