"""Several inputs, folders below them, and slides of one name."""

import gzip
import json
import shutil

import pytest
import shapely

from histobridge import Annotations, InputError, UsageError, convert, read_annotations, read_project
from tests.convert.archive import add_case, classes_by_slide, statuses, table
from tests.helpers import annotate, one_line_error, snapshot
from tests.slides.pictures import squares
from tests.slides.test_scenes import write_images

BOX = shapely.box(10, 10, 30, 30)


@pytest.fixture
def archive(tmp_path):
    for case in ("p1", "p2", "old/p3"):
        add_case(tmp_path / "archive", f"{case}/HE", f"Of {case[-2:]}")
    return tmp_path / "archive"


def test_a_folder_for_each_slide_becomes_one_project(cli, archive, tmp_path):
    """B7"""
    assert cli("convert", archive, tmp_path / "q").status == 0
    assert classes_by_slide(tmp_path / "q") == {f"p{n}/HE.tif": [f"Of p{n}"] for n in (1, 2, 3)}
    names = {entry.name for entry in read_project(tmp_path / "q")}
    assert names == {"p1 - HE.tif", "p2 - HE.tif", "old - p3 - HE.tif"}


@pytest.mark.parametrize("inputs", [["."], ["p1", "p2", "old"], ["p1/HE.xml", "p2/HE.tif", "old"]])
def test_files_of_one_name_stay_apart_and_find_their_slides_again(archive, tmp_path, inputs):
    """B7"""
    convert([archive / each for each in inputs], tmp_path / "out", to="geojson")
    files = {
        p.parent.name: read_annotations(p).classes[0] for p in tmp_path.glob("out/**/*.geojson")
    }
    assert files == {f"p{n}": f"Of p{n}" for n in (1, 2, 3)}
    convert(tmp_path / "out", tmp_path / "q", to="qupath", slides=archive)
    assert classes_by_slide(tmp_path / "q") == {f"p{n}/HE.tif": [f"Of p{n}"] for n in (1, 2, 3)}


def test_inputs_that_overlap_give_each_slide_once(cli, archive, tmp_path):
    done = cli("convert", archive, archive / "p1", *archive.glob("p2/*"), tmp_path / "q")
    assert done.status == 0 and len(read_project(tmp_path / "q")) == 3


def test_a_file_whose_slide_is_missing_does_not_take_a_namesake(cli, archive, tmp_path):
    (archive / "p1/HE.tif").unlink()
    shutil.rmtree(archive / "old")
    one_line_error(cli("convert", archive, tmp_path / "q"), "p1", "needs the slide")
    assert classes_by_slide(tmp_path / "q") == {"p2/HE.tif": ["Of p2"]}


def test_slides_and_their_files_may_be_separate_inputs(cli, archive, tmp_path):
    shutil.copytree(archive, tmp_path / "xml", ignore=shutil.ignore_patterns("*.tif"))
    for file in archive.rglob("*.xml"):
        file.unlink()
    assert cli("convert", archive, tmp_path / "xml", tmp_path / "q").status == 0
    assert classes_by_slide(tmp_path / "q") == {f"p{n}/HE.tif": [f"Of p{n}"] for n in (1, 2, 3)}


@pytest.mark.parametrize("has_slides", [True, False])
@pytest.mark.parametrize(
    "output",
    [["out"], ["out", "--to", "geojson"], [".", "--to", "geojson"], ["out", "--to", "xml"]],
)
def test_files_written_inside_the_input_are_never_inputs(cli, archive, output, has_slides):
    for slide in () if has_slides else list(archive.rglob("*.tif")):
        slide.unlink()
    command = ["convert", archive, archive / output[0], *output[1:]]
    assert cli(*command).status == 0
    before = snapshot(archive)
    assert cli(*command).status == 0 and snapshot(archive) == before
    (archive / output[0] / "conversion.csv").unlink()  # as after a run that was stopped
    assert cli(*command).status == 0 and snapshot(archive) == before


@pytest.mark.parametrize("output", [".", "project.qpproj", "p1/q.qpproj"])
def test_a_project_may_lie_among_its_slides(cli, archive, output):
    assert cli("convert", archive, archive / output).status == 0
    before = snapshot(archive)
    assert cli("convert", archive, archive / output).status == 0 and snapshot(archive) == before
    add_case(archive, "p4/HE", "Of p4")
    assert cli("convert", archive, archive / output).status == 0
    assert classes_by_slide(archive / output) == {f"p{n}/HE.tif": [f"Of p{n}"] for n in range(1, 5)}


def test_slides_beside_a_project_or_results_bring_their_own_files(archive, tmp_path):
    convert(archive / "p1", archive / "p1/mine.qpproj")
    (archive / "p2/run.json").write_text('{"format_version": 2}')
    annotate(archive / "p2/HE.geojson", ("Predicted", BOX), predicted=True)
    convert(archive, tmp_path / "q")
    assert classes_by_slide(tmp_path / "q") == {f"p{n}/HE.tif": [f"Of p{n}"] for n in (1, 2, 3)}


def test_an_earlier_conversion_is_passed_over_unless_it_was_edited(archive, tmp_path):
    convert(archive, archive, to="geojson")
    annotate(archive / "p2/HE.geojson", ("Edited", BOX))
    convert(archive, tmp_path / "q")
    found = sorted(entry.read().classes[0] for entry in read_project(tmp_path / "q"))
    assert found == ["Edited", "Of p1", "Of p2", "Of p3"]


def test_every_file_that_is_passed_over_is_listed(cli, archive, tmp_path):
    convert(archive / "p1", archive / "mine/project.qpproj")
    (archive / "mine/conversion.csv").unlink()
    (archive / "p1/report.pdf").write_text("%PDF")
    (archive / "p1/settings.json").write_text('{"zoom": 2}')
    (archive / "p2/HE.xml").unlink()
    done = cli("convert", archive, tmp_path / "out", "--to", "geojson")
    names = {"project.qpproj", "report.pdf", "settings.json", "HE.tif"}
    rows = [row for row in table(tmp_path / "out") if row["status"] == "passed over"]
    assert {row["source"].split("/")[-1] for row in rows} == names
    assert any("settings" in row["notes"] and "not GeoJSON" in row["notes"] for row in rows)
    assert done.status == 0 and all(name in done.err for name in names)


def test_compressed_geojson_is_converted_under_its_slides_name(tmp_path):
    """C4"""
    for name in ("with", "without"):
        plain = annotate(tmp_path / f"{name}.geojson", ("A", BOX))
        (tmp_path / "in").mkdir(exist_ok=True)
        (tmp_path / f"in/{name}.geojson.gz").write_bytes(gzip.compress(plain.read_bytes()))
    add_case(tmp_path, "in/with")
    written = convert(tmp_path / "in", tmp_path / "out").written
    assert written == {tmp_path / "out/with.xml": 1, tmp_path / "out/without.xml": 1}
    assert read_annotations(tmp_path / "out/with.xml").geometries[0].equals(BOX)


def test_a_y_axis_that_runs_upwards_is_turned(cli, tmp_path):
    """C12"""
    add_case(tmp_path, "a")
    source = annotate(tmp_path / "a.geojson", ("A", BOX))
    assert cli("convert", source, tmp_path / "b.xml", "--flip-y", "--offset", "0,5").status == 0
    assert read_annotations(tmp_path / "b.xml").geometries[0].bounds == (10, 175, 30, 195)
    (tmp_path / "a.tif").unlink()
    one_line_error(cli("convert", source, tmp_path / "c.xml", "--flip-y"), "--flip-y", "slide")


@pytest.mark.parametrize("annotated", [[], ["level0"], ["level1"]])
def test_a_dicom_series_is_one_entry(data, tmp_path, annotated):
    """D5"""
    folder = shutil.copytree(data / "formats/slides/dicom_tiny", tmp_path / "series")
    for name in annotated:
        annotate(folder / f"{name}.xml", ("A", shapely.box(1, 1, 5, 5)))
    rows = convert(folder, tmp_path / "q").rows
    assert [len(entry.read()) for entry in read_project(tmp_path / "q")] == [len(annotated)]
    assert len(rows) == 1
    for name in ("level0", "level1"):
        assert not convert(folder / f"{name}.dcm", tmp_path / "q", to="qupath").new_entries


def test_several_inputs_do_not_fit_one_file(archive, tmp_path):
    with pytest.raises(UsageError, match="holds one"):
        convert([archive / "p1/HE.xml", archive / "p2/HE.xml"], tmp_path / "a.geojson")
    with pytest.raises(UsageError, match="`source`"):
        convert([], tmp_path / "out")
    assert convert(Annotations.of(), tmp_path / "a.geojson").written == {tmp_path / "a.geojson": 0}


@pytest.fixture
def scan(tmp_path):
    """A label, and then two scenes of 2 and 0.5 µm per pixel."""
    (tmp_path / "in").mkdir()
    images = [("label", squares(90, 90, 9), 9), ("a", squares(), 2), ("b", squares(400, 300), 0.5)]
    return write_images(tmp_path / "in/scan.ome.tif", *images)


def scenes_in(project):
    return {e.slide_path.name: (e.mpp, len(e.read(e.slide_path))) for e in read_project(project)}


def test_each_scene_is_an_entry_and_comes_back_under_its_own_name(scan, tmp_path):
    """B1"""
    annotate(scan.with_name("scan.series-2.xml"), ("A", BOX))
    convert(scan.parent, tmp_path / "q")
    assert scenes_in(tmp_path / "q") == {"scan.ome.tif#1": (2, 0), "scan.ome.tif#2": (0.5, 1)}
    before = snapshot(tmp_path / "q")
    assert not convert(scan.parent, tmp_path / "q").failures and snapshot(tmp_path / "q") == before
    moved = shutil.move(scan.parent, tmp_path / "moved")
    written = convert(tmp_path / "q", tmp_path / "xml", slides=moved).written
    assert {p.name: n for p, n in written.items()} == {
        "scan.series-1.xml": 0,
        "scan.series-2.xml": 1,
    }
    written = convert(tmp_path / "q", tmp_path / "a.xml", slide=moved / scan.name, series=2).written
    assert list(written.values()) == [1]


@pytest.mark.parametrize("given", ["", "scan.xml", "scan.ome.tif"])
def test_a_file_that_names_no_scene_needs_a_series(cli, scan, tmp_path, given):
    annotate(scan.with_name("scan.xml"), ("A", BOX))
    command = ["convert", scan.parent / given, tmp_path / "q/q.qpproj"]
    one_line_error(cli(*command), "scan.xml", "--series")
    assert cli(*command, "--series", 1).status == 0
    assert scenes_in(tmp_path / "q") == {"scan.ome.tif#1": (2, 1)}


def test_a_series_never_moves_a_file_to_another_scene(scan, tmp_path):
    annotate(scan.with_name("scan.series-2.xml"), ("A", BOX))
    with pytest.raises(InputError, match="not of series 1"):
        convert(scan.parent, tmp_path / "q", series=1)
    annotate(scan.with_name("scan.series-1.xml"), ("A", BOX), ("B", BOX))
    convert(scan.parent, tmp_path / "q", series=1)
    assert scenes_in(tmp_path / "q") == {"scan.ome.tif#1": (2, 2)}
    assert ("scan.series-2.xml", "passed over") in statuses(tmp_path / "q")


@pytest.mark.parametrize("ending", ["", "/", "/.zattrs", "/OME/METADATA.ome.xml"])
def test_an_ome_zarr_folder_is_found_however_qupath_links_to_it(tmp_path, ending):
    pytest.importorskip("zarr")
    from tests.slides.test_zarr import write_zarr

    slide = write_zarr(tmp_path / "in/case/a.ome.zarr", squares())
    annotate(slide.with_name("a.xml"), ("A", BOX))
    convert(tmp_path / "in", project := tmp_path / "q/q.qpproj")
    document = json.loads(project.read_text())
    document["images"][0]["serverBuilder"]["uri"] = slide.as_uri() + ending
    project.write_text(json.dumps(document))
    assert read_project(project)[0].slide_path == slide
    moved = shutil.move(tmp_path / "in", tmp_path / "moved")
    assert read_project(project, slides=moved)[0].slide_path == moved / "case/a.ome.zarr"


def test_slides_that_are_not_read_fail_in_a_project_but_their_files_convert(cli, tmp_path):
    """B6"""
    add_case(tmp_path, "in/a", "A")
    for name in ("b.vsi", "c.isyntax"):
        shutil.copy(tmp_path / "in/a.tif", tmp_path / "in" / name)
    annotate(tmp_path / "in/b.xml", ("B", BOX))
    done = cli("convert", tmp_path / "in", tmp_path / "q")
    assert done.status == 1 and "2 inputs" in done.out and done.err.count("bioformats2raw") == 2
    expected = [("a.xml", "converted"), ("b.xml", "failed"), ("c.isyntax", "failed")]
    assert statuses(tmp_path / "q") == expected
    assert len(convert(tmp_path / "in", tmp_path / "out", to="geojson").written) == 2
