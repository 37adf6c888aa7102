import json
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
import shapely
import tifffile

import histobridge
from histobridge import open_results, read_annotations, read_project, segment
from histobridge.models.runtimes import OnnxRuntime
from histobridge.results import exports
from histobridge.support.locking import exclusive
from histobridge.support.tables import read_table, write_table
from tests.helpers import (
    BLUE,
    RED,
    TISSUE,
    annotate,
    disc,
    inside,
    one_line_error,
    painted,
    snapshot,
    write_color_model,
    write_slide,
)

RING = disc(130, 130, 60).difference(disc(130, 130, 20))
SHAPES = [
    (shapely.box(30, 30, 330, 280), TISSUE),
    (shapely.box(800, 30, 1100, 280), TISSUE),
    (RING, RED),
    (disc(900, 150, 30), RED),
]
EVERYTHING = ("qupath", "imagescope", "mask")


@pytest.fixture(scope="module")
def pixels():
    return painted(1200, 600, *SHAPES)


@pytest.fixture
def slide(tmp_path, pixels):
    return write_slide(tmp_path / "slides/a.tif", pixels)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results"


def other_slide(path):
    return write_slide(path, painted(200, 200, (disc(90, 90, 40), BLUE), ground=TISSUE))


def edit(path):
    path.write_bytes(path.read_bytes() + b"\n")
    return path.read_bytes()


def test_every_export_holds_the_same_marked_objects(slide, color_model, out):
    segment(slide, color_model, out, exports=EVERYTHING)
    (entry,) = read_project(out / "qupath")
    assert entry.slide_path.samefile(slide) and entry.mpp == 1
    for objects in (
        read_annotations(out / "a.geojson"),
        read_annotations(out / "a.xml"),
        entry.read(),
    ):
        assert objects.predicted.all() and objects.kinds.tolist() == ["annotation"] * 2
        for found, (expected, _) in zip(
            sorted(objects.geometries, key=lambda g: -g.area), SHAPES[2:], strict=True
        ):
            assert found.area == pytest.approx(expected.area, rel=0.01)
            assert found.hausdorff_distance(expected) < 1.5
    assert read_annotations(out / "a.xml").class_names == ["Red", "Blue", "Reviewed"]
    assert 'NegativeROA="1"' in (out / "a.xml").read_text()
    np.testing.assert_array_equal(
        tifffile.imread(out / "a.mask.ome.tif"), inside(RING.union(SHAPES[3][0]), 1200, 600)
    )
    assert {"Area µm^2", "Diameter µm", "Solidity", "Confidence", "Section"} <= set(
        entry.read().measurements
    )


def test_measurements_are_in_microns(tmp_path, pixels, color_model, out):
    segment(write_slide(tmp_path / "a.tif", pixels, mpp=0.5), color_model, out)
    ring, solid = read_table(out / "objects.csv", ["slide"])
    assert [row["section"] for row in (ring, solid)] == ["1", "2"]
    expected = {
        "x": 900,
        "y": 150,
        "area_um2": np.pi * 15**2,
        "diameter_um": 30,
        "solidity": 1,
        "confidence": 0.99,
    }
    assert {key: float(solid[key]) for key in expected} == pytest.approx(expected, rel=0.04)
    assert float(ring["solidity"]) == pytest.approx(8 / 9, abs=0.02)


def test_the_tile_size_changes_nothing_and_glass_is_skipped(
    slide, color_model, tmp_path, monkeypatch
):
    seen, logits = [], OnnxRuntime.logits
    monkeypatch.setattr(
        OnnxRuntime,
        "logits",
        lambda self, image: seen.append(image.size / 3) or logits(self, image),
    )
    segment(slide, color_model, tmp_path / "large", report=False)
    assert sum(seen) < 0.55 * 1200 * 600
    segment(slide, color_model, tmp_path / "small", tile=32, report=False)
    assert (tmp_path / "large/a.geojson").read_bytes() == (
        tmp_path / "small/a.geojson"
    ).read_bytes()
    assert not (tmp_path / "small/report").exists()


def test_small_objects_are_detections(slide, tmp_path, out):
    segment(slide, write_color_model(tmp_path / "m", detections=["Red"]), out, exports="qupath")
    assert set(read_project(out / "qupath")[0].read().kinds) == {"detection"}


@pytest.mark.parametrize("by", ["class", "file"])
def test_a_region_limits_the_work(slide, color_model, out, by):
    regions = annotate(slide.with_suffix(".xml"), ("Cortex", shapely.box(700, 0, 1200, 300)))
    result = segment(slide, color_model, out, roi="cortex" if by == "class" else regions)
    assert result.segmented[0].counts == {"Red": 1, "Blue": 0}


def test_finding_nothing_is_said(cli, tmp_path, color_model, out):
    bare = write_slide(tmp_path / "a.tif", painted(99, 99, ground=TISSUE))
    outcome = cli(
        "segment",
        bare,
        "--model",
        color_model,
        "--out",
        out,
        *(f"--export={name}" for name in EVERYTHING),
    )
    assert outcome.status == 0 and "tissue but no object" in outcome.err
    assert "tissue but no object" in (out / "report/index.html").read_text(encoding="utf-8")


def test_adding_a_slide_keeps_every_correction(slide, color_model, out):
    segment(slide, color_model, out, exports=EVERYTHING)
    edited = {path: edit(path) for path in (out / "a.xml", out / "qupath/data/1/data.qpdata")}
    same_stem = other_slide(slide.parent / "more/A.tif")
    result = segment([slide, same_stem], color_model, out, exports=EVERYTHING)
    assert [len(result.skipped), len(result.segmented)] == [1, 1]
    assert edited.items() <= snapshot(out).items()
    assert read_project(out / "qupath")[1].read().classes.tolist() == ["Blue"]
    assert len({row["slide"].lower() for row in read_table(out / "objects.csv", ["slide"])}) == 2


def test_a_later_export_equals_an_immediate_one(slide, color_model, tmp_path):
    segment(slide, color_model, tmp_path / "late")
    for name in ("late", "early"):
        segment(slide, color_model, tmp_path / name, exports=["imagescope"])
    assert (tmp_path / "late/a.xml").read_bytes() == (tmp_path / "early/a.xml").read_bytes()


def test_other_settings_are_refused_and_force_backs_up_only_edits(cli, slide, color_model, out):
    command = (
        "segment",
        slide,
        "--model",
        color_model,
        "--out",
        out,
        "--export",
        "qupath",
        "--export",
        "imagescope",
    )
    assert cli(*command).status == cli(*command, "--force").status == 0
    assert not list(out.glob("*backup*"))
    xml, data = edit(out / "a.xml"), edit(read_project(out / "qupath")[0].data_file)
    before = snapshot(out)
    one_line_error(cli(*command, "--min-area", 5000), "another --cleanup")
    assert snapshot(out) == before
    assert cli(*command, "--min-area", 5000, "--force").status == 0
    assert sorted(path.name for path in out.glob("*backup*")) == [
        "a.xml.backup-1",
        "qupath.backup-1",
    ]
    assert (out / "a.xml.backup-1").read_bytes() == xml
    assert read_project(out / "qupath.backup-1")[0].data_file.read_bytes() == data
    assert len(read_project(out / "qupath")[0].read()) == 1


def test_a_forced_run_that_fails_loses_nothing(cli, slide, color_model, out):
    segment(slide, color_model, out, exports=EVERYTHING)
    before = snapshot(out)
    slide.write_bytes(slide.read_bytes()[:300])
    one_line_error(cli("segment", slide, "--model", color_model, "--out", out, "--force"), "a.tif")
    assert snapshot(out) == before


def test_the_pathologists_own_xml_is_never_lost(cli, slide, color_model):
    own = annotate(slide.with_suffix(".xml"), ("Mine", RING))
    before = snapshot(slide.parent)
    command = (
        "segment",
        slide,
        "--model",
        color_model,
        "--out",
        slide.parent,
        "--export",
        "imagescope",
    )
    one_line_error(cli(*command), "a.xml", "--force")
    assert before.items() <= snapshot(slide.parent).items()
    assert cli(*command, "--force").status == 0
    assert (slide.parent / "a.xml.backup-1").read_bytes() == before[own]


def test_results_go_into_existing_xml_once(slide, color_model, out):
    own = annotate(slide.with_suffix(".xml"), ("Mine", RING))
    for _ in range(2):
        segment(slide, color_model, out, into=own)
        merged = read_annotations(own)
        assert list(zip(merged.classes, merged.predicted, strict=True)) == [
            ("Mine", False),
            ("Red", True),
            ("Red", True),
        ]


@pytest.mark.parametrize("name", ["0.tif", "z.tif"])
def test_a_bad_slide_is_named_and_the_rest_go_on(cli, slide, color_model, out, name):
    (slide.parent / name).write_bytes(b"not a slide")
    one_line_error(cli("segment", slide.parent, "--model", color_model, "--out", out), name)
    assert [each.status for each in open_results(out).record.slides] == ["done", "failed"]
    other_slide(slide.parent / name)
    segment(slide.parent, color_model, out)
    assert [each.status for each in open_results(out).record.slides] == ["done", "done"]


@pytest.mark.parametrize("stop_at", range(1, 10))
def test_an_interrupted_run_leaves_only_whole_files_and_continues(
    slide, color_model, tmp_path, out, monkeypatch, stop_at
):
    segment(slide, color_model, tmp_path / "whole", exports=EVERYTHING, report=False)
    calls, fsync = [], os.fsync

    def interrupting(descriptor):
        calls.append(fsync(descriptor))
        if len(calls) == stop_at:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupting)
    with pytest.raises(KeyboardInterrupt):
        segment(slide, color_model, out, exports=EVERYTHING, report=False)
    assert not list(tmp_path.rglob(".partial*"))
    segment(slide, color_model, out, exports=EVERYTHING, report=False)
    for name in ("a.geojson", "a.xml", "objects.csv"):
        assert (out / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    assert [len(entry.read()) for entry in read_project(out / "qupath")] == [2]


def test_two_runs_cannot_share_a_folder(slide, color_model, out):
    with exclusive(out), pytest.raises(histobridge.OutputError, match="another run"):
        segment(slide, color_model, out)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no umask")
def test_outputs_honour_the_umask(slide, color_model, out):
    previous = os.umask(0o002)
    try:
        segment(slide, color_model, out, exports=EVERYTHING)
    finally:
        os.umask(previous)
    assert {stat.S_IMODE(path.stat().st_mode) for path in out.rglob("*")} == {0o664, 0o775}


@pytest.mark.parametrize("damage", ["model.json", "model.onnx", "newer"])
def test_a_damaged_model_gives_one_line(cli, slide, color_model, tmp_path, out, damage):
    model = shutil.copytree(color_model, tmp_path / "model")
    if damage == "newer":
        (model / "model.json").write_text(json.dumps({"format_version": 99}))
    else:
        (model / damage).write_bytes((model / damage).read_bytes()[:100])
    one_line_error(cli("segment", slide, "--model", model, "--out", out), damage)
    assert not out.exists()


def test_slides_with_and_without_a_pixel_size_make_one_cohort(cli, slide, color_model, out):
    bare = write_slide(slide.parent / "bare.tif", painted(99, 99, ground=TISSUE), mpp=None)
    shared = ("--model", color_model, "--out", out)
    one_line_error(
        cli("segment", slide.parent, *shared, "--slide-mpp", 0.5), "a.tif", "stores 1 µm"
    )
    assert cli("segment", bare, *shared, "--slide-mpp", 0.5).status == 0
    assert cli("segment", slide.parent, *shared).status == 0
    assert [each.mpp for each in open_results(out).finished] == [0.5, 1]
    rows = read_table(out / "slides.csv", ["slide"])
    assert [(row["red"], row["flags"]) for row in rows] == [("0", "no objects"), ("2", "")]
    one_line_error(cli("segment", bare, *shared, "--slide-mpp", 2), "at 0.5", "--slide-mpp gives 2")


def test_objects_below_a_confidence_can_be_dropped(cli, tmp_path, color_model, out):
    shapes = (disc(50, 50, 20), RED), (disc(150, 50, 20), (150, 40, 40))
    slide = write_slide(tmp_path / "a.tif", painted(200, 100, *shapes, ground=TISSUE))
    for least, count in ((0.5, 2), (0.9, 1)):
        cli(
            "segment",
            slide,
            "--model",
            color_model,
            "--out",
            out,
            "--min-confidence",
            least,
            "--force",
        )
        assert open_results(out).finished[0].counts["Red"] == count


def test_the_export_on_the_architecture_page_works(tmp_path, color_model, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8")
    monkeypatch.setitem(exports.EXPORTS, "centres", None)  # so that the row goes again
    names = vars(exports) | {"shapely": shapely, "write_table": write_table}
    exec(page.split("```python")[1].split("```")[0], names)
    slide = write_slide(
        tmp_path / "a.tif", painted(200, 120, (disc(60, 50, 20), RED), ground=TISSUE)
    )
    segment(slide, color_model, tmp_path / "out", report=False)
    segment(slide, color_model, tmp_path / "out", exports=["centres"], report=False)
    (row,) = read_table(tmp_path / "out/a.centres.csv", ["x", "y"])
    assert (round(float(row["x"])), round(float(row["y"]))) == (60, 50)
