import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
import shapely
from PIL import Image

from histobridge.annotations import Annotations
from histobridge.formats import read_annotations, write_annotations
from histobridge.formats.qupath import read_project
from histobridge.slides.info import SlideInfo
from histobridge.slides.slide import slide_info
from tests.helpers import ODD_STEMS, one_line_error, painted, snapshot, write_project, write_slide

GOLDEN = Path(__file__).parents[1] / "data/qupath-golden/0.7.0"
SQUARE = Annotations.of([shapely.box(110, 210, 120, 220)], classes="Tumor", mpp=0.5)


@pytest.fixture
def slides(tmp_path):
    folder = tmp_path / "slides"
    folder.mkdir()
    for stem, suffix in (("a", ".xml"), ("é b.1", ".XML"), ("bare", None)):
        Image.new("RGB", (300, 300)).save(folder / f"{stem}.png")
        if suffix:
            write_annotations(SQUARE, folder / f"{stem}{suffix}")
    return folder


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_one_command_keeps_holes_and_rulers(cli, data, tmp_path):
    done = cli("convert", data / "formats/aperio/negative_rulers.xml", tmp_path / "a.geojson")
    assert (done.status, done.out) == (0, f"Wrote {tmp_path / 'a.geojson'} (11 objects)\n")
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert len(features[0]["geometry"]["coordinates"]) == 2
    assert [each["geometry"]["type"] for each in features[1:]] == ["LineString"] * 10


def test_a_project_of_one_image_becomes_one_xml(cli, data, tmp_path):
    done = cli("convert", data / "formats/qupath-project/v04_with_geojson", tmp_path / "a.xml")
    assert done.status == 0
    assert (tmp_path / "a.xml").read_text().count("<Region ") == 7


def test_slides_with_xml_become_a_project_and_xml_again(cli, slides, tmp_path):
    assert cli("convert", slides, tmp_path / "p", "--class", "tumor=Cancer").status == 0
    entries = read_project(tmp_path / "p")
    assert [(e.name, e.mpp) for e in entries] == [
        ("a.png", 0.5),
        ("é b.1.png", 0.5),
        ("bare.png", None),
    ]
    moved = shutil.move(slides, tmp_path / "moved")
    assert cli("convert", tmp_path / "p", tmp_path / "xml", "--slides", moved).status == 0
    back = read_annotations(tmp_path / "xml/é b.1.xml")
    assert (back.classes[0], back.geometries[0]) == ("Cancer", SQUARE.geometries[0])


def test_every_saved_entry_survives_geojson_and_a_new_project(cli, tmp_path):
    assert cli("convert", GOLDEN / "project", tmp_path / "json", "--to", "geojson").status == 0
    assert "shapes.entry-5.geojson" in names(tmp_path / "json")
    done = cli("convert", tmp_path / "json", tmp_path / "p/new.qpproj", "--slides", GOLDEN)
    assert done.status == 0 and "TMA cores" in done.err
    assert sorted(len(entry.read()) for entry in read_project(tmp_path / "p")) == [1, 4, 7, 21]


def test_planes_are_not_flattened_silently(cli, tmp_path):
    done = cli(
        "convert", GOLDEN / "project", tmp_path / "a.xml", "--slide", GOLDEN / "images/stack.tif"
    )
    assert done.status == 0 and "planes of 3 objects" in done.err


def test_a_folder_of_files_goes_each_to_the_other_viewer(cli, slides, tmp_path):
    for path in slides.glob("*.png"):
        path.unlink()
    write_annotations(SQUARE, slides / "c.json")
    (slides / "run.json").write_text('{"model": "x"}')
    assert cli("convert", slides, tmp_path / "out").status == 0
    assert names(tmp_path / "out") == ["a.geojson", "c.xml", "conversion.csv", "é b.1.geojson"]


@pytest.mark.parametrize("broken", ["a.png", "a.xml"])
@pytest.mark.parametrize("to", ["qupath", "geojson"])
def test_one_bad_slide_is_named_and_the_rest_are_converted(cli, slides, tmp_path, broken, to):
    (slides / broken).write_bytes(b"<broken")
    done = cli("convert", slides, tmp_path / "out", "--to", to)
    assert done.status == 1 and broken in done.err and "(1 object)" in done.out


def test_existing_work_is_refused_and_with_force_backed_up(cli, slides, tmp_path):
    write_annotations(SQUARE.transformed(offset=(1, 1)), tmp_path / "new.geojson")
    before = (slides / "a.xml").read_bytes()
    done = cli("convert", tmp_path / "new.geojson", slides / "a.xml")
    assert done.status == 1 and "--force" in done.err
    assert cli("convert", tmp_path / "new.geojson", slides / "a.xml", "--force").status == 0
    assert (slides / "a.xml.backup-1").read_bytes() == before
    assert cli("convert", slides / "a.xml", slides / "a.xml", "--force").status == 1


def test_a_replaced_project_can_be_restored(cli, slides, tmp_path):
    folder = shutil.copytree(GOLDEN / "project", tmp_path / "p")
    assert cli("convert", slides, folder, "--force").status == 0
    assert len(read_project(folder)) == 3
    (folder / "project.qpproj.backup-1").replace(folder / "project.qpproj")
    assert [len(entry.read()) for entry in read_project(folder)] == [21, 7, 4, 0, 1]


def test_an_offset_moves_everything(cli, slides, tmp_path):
    assert cli("convert", slides / "a.xml", tmp_path / "b.xml", "--offset", "-100,0.5").status == 0
    assert read_annotations(tmp_path / "b.xml").geometries[0].bounds == (10, 210.5, 20, 220.5)


@pytest.mark.parametrize("ours", [True, False])
def test_geojson_to_geojson_stays_in_place_without_the_slide(cli, tmp_path, ours):
    slide = SlideInfo(Path("a.mrxs"), 999, 999, bounds=(100, 200, 50, 50))
    path = tmp_path / "a.geojson"
    write_annotations(SQUARE, path, slide=slide)
    features = json.loads(path.read_text())["features"]
    if not ours:
        path.write_text(json.dumps(features))
    assert cli("convert", path, tmp_path / "b.geojson").status == 0
    assert json.loads((tmp_path / "b.geojson").read_text())["features"] == features
    assert read_annotations(tmp_path / "b.geojson", slide=slide).geometries == SQUARE.geometries


def test_xml_is_refused_when_only_a_missing_slide_knows_the_origin(cli, tmp_path):
    slide = SlideInfo(tmp_path / "a.mrxs", 999, 999, vendor="mirax", bounds=(100, 200, 50, 50))
    done = cli("convert", write_project(tmp_path, [(slide, SQUARE)]), tmp_path / "a.xml")
    assert done.status == 1 and "--slides" in done.err


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["missing.xml", "out.geojson"], 1),
        (["a.png", "out.geojson"], 1),
        (["a.xml", "out.txt"], 2),
        (["a.xml", "out.xml", "--to", "geojson"], 2),
        (["a.xml", "out.xml", "--class-from", "mood"], 2),
        (["a.xml", "out.xml", "--offset", "nan,1"], 2),
        ([".", "out.xml"], 2),
        ([GOLDEN / "expected/1.geojson", "out/project.qpproj"], 1),
    ],
)
def test_a_wrong_call_gets_one_line_and_no_output(cli, slides, monkeypatch, arguments, status):
    monkeypatch.chdir(slides)
    before = names(slides)
    done = cli("convert", *arguments)
    assert (done.status, done.out, done.err.count("\n")) == (status, "", 1)
    assert names(slides) == before


def test_converting_a_file_loads_no_heavy_library(tmp_path):
    write_annotations(SQUARE, tmp_path / "a.xml")
    code = (
        "import sys, histobridge; histobridge.convert('a.xml', 'a.geojson');"
        "print({'torch', 'cv2', 'openslide', 'tifffile', 'jpype'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).strip() == b"set()"


def test_groovy_scripts_are_copied_but_never_over_an_edited_one(cli, tmp_path):
    for _ in range(2):
        assert cli("groovy", "--out", tmp_path).status == 0
    assert names(tmp_path) == ["export_annotations.groovy", "import_results.groovy"]
    (tmp_path / "import_results.groovy").write_text("mine")
    assert cli("groovy", "--out", tmp_path).status == 1


def scans(folder, *names):
    """Slides that differ, each with its place in `names` as its width."""
    return [write_slide(folder / n, painted(300 + at, 300)) for at, n in enumerate(names)]


def test_one_xml_never_serves_several_slides(cli, tmp_path):
    """A13"""
    scans(tmp_path / "s", "a.tif", "a.tiff", "A.ome.tif", "S1 1.tif", "S11.tif")
    for name in ("a.xml", "a.tiff.xml", "S11.xml"):
        write_annotations(SQUARE, tmp_path / "s" / name)
    (tmp_path / "s/dataset.json").write_text('{"name": "kidneys"}')
    one_line_error(cli("convert", tmp_path / "s", tmp_path / "p"), "a.xml", "fits both")
    objects = {entry.name: len(entry.read()) for entry in read_project(tmp_path / "p")}
    assert objects == {"a.tiff": 1, "S11.tif": 1, "S1 1.tif": 0}
    one_line_error(cli("convert", tmp_path / "s/a.xml", tmp_path / "a.geojson"), "fits both")


def test_slides_of_one_name_get_a_file_each_and_never_the_other_ones(cli, tmp_path):
    """A13"""
    slides = scans(tmp_path / "s", "p1/HE.tif", "p2/HE.tif", "a.tif", "a.tiff")
    images = [
        (slide_info(path), Annotations.of(SQUARE.geometries, classes=f"Of {at}"))
        for at, path in enumerate(slides)
    ]
    project = write_project(tmp_path / "p", images)
    assert cli("convert", project, tmp_path / "xml").status == 0
    assert {
        path.name: read_annotations(path).classes[0] for path in tmp_path.glob("xml/*.xml")
    } == {
        "HE.entry-1.xml": "Of 0",
        "HE.entry-2.xml": "Of 1",
        "a.tif.xml": "Of 2",
        "a.tiff.xml": "Of 3",
    }
    assert cli("convert", project, tmp_path / "one.xml", "--slide", slides[1]).status == 0
    assert read_annotations(tmp_path / "one.xml").classes[0] == "Of 1"
    back = cli("convert", tmp_path / "xml", tmp_path / "q/q.qpproj", "--slides", tmp_path / "s")
    assert back.status == 1 and back.err.count("fits both") == 2
    assert [entry.slide_path for entry in read_project(tmp_path / "q")] == slides[2:]


def test_a_file_beside_its_slide_wins_over_a_namesake(cli, tmp_path):
    """A13"""
    _, second = scans(tmp_path / "s", "p1/HE.tif", "p2/HE.tif")
    write_annotations(SQUARE, xml := second.with_suffix(".xml"))
    assert cli("convert", xml, tmp_path / "p/p.qpproj", "--slides", tmp_path / "s").status == 0
    assert [entry.slide_path for entry in read_project(tmp_path / "p")] == [second]


@pytest.mark.parametrize("suffix", [".xml", ".geojson"])
def test_writing_onto_a_file_keeps_it(tmp_path, suffix):
    """A20"""
    (path := tmp_path / f"a{suffix}").write_text("a day's work")
    write_annotations(SQUARE, path)
    assert (tmp_path / f"a{suffix}.backup-1").read_text() == "a day's work"
    assert len(read_annotations(path)) == 1


KILLED_AT_A_FLUSH = """
import itertools, os, sys, histobridge
flushes = itertools.count(1)
os.fsync = lambda _: next(flushes) == int(sys.argv[1]) and os._exit(9)
histobridge.convert("slides", "out", to=sys.argv[2])
"""


def tree(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


@pytest.mark.parametrize(("to", "flush"), [("geojson", 2), *(("qupath", n) for n in (1, 3, 4, 5))])
def test_a_killed_run_is_continued_and_leaves_nothing_behind(cli, slides, tmp_path, to, flush):
    """A23"""
    command = [sys.executable, "-c", KILLED_AT_A_FLUSH, str(flush), to]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 9
    assert list(tmp_path.rglob(".partial-*"))
    for name in ("out", "clean"):
        assert cli("convert", slides, tmp_path / name, "--to", to).status == 0
    assert tree(tmp_path / "out") == tree(tmp_path / "clean")
    before = snapshot(tmp_path / "out")
    again = cli("convert", slides, tmp_path / "out", "--to", to)
    assert again.status == 0 and "Wrote" not in again.out
    assert snapshot(tmp_path / "out") == before


@pytest.mark.parametrize(("to", "flush"), [("geojson", 2), *(("qupath", n) for n in (1, 3, 4, 5))])
def test_a_full_disk_names_the_target_and_a_rerun_finishes(cli, slides, tmp_path, to, flush):
    """A23"""
    outcomes = [None] * (flush - 1) + [OSError(errno.ENOSPC, "No space left on device")]
    with patch("os.fsync", side_effect=outcomes):
        failed = cli("convert", slides, tmp_path / "out", "--to", to)
    one_line_error(failed, tmp_path / "out", "No space")
    assert ".partial" not in failed.err
    assert not [*tmp_path.rglob(".partial-*"), *tmp_path.glob("out/data/*")]
    for name in ("out", "clean"):
        assert cli("convert", slides, tmp_path / name, "--to", to).status == 0
    assert tree(tmp_path / "out") == tree(tmp_path / "clean")


@pytest.mark.parametrize("to", ["qupath", "geojson"])
@pytest.mark.parametrize("stem", ODD_STEMS.values(), ids=ODD_STEMS)
def test_odd_file_names_are_converted(cli, slides, tmp_path, to, stem):
    """A26"""
    for suffix in (".png", ".xml"):
        shutil.copy(slides / f"a{suffix}", slides / (stem + suffix))
    assert cli("convert", slides, tmp_path / "out", "--to", to).status == 0
    if to == "qupath":
        assert slides / f"{stem}.png" in [e.slide_path for e in read_project(tmp_path / "out")]
    assert cli("convert", tmp_path / "out", tmp_path / "xml", "--to", "xml").status == 0
    assert len(read_annotations(tmp_path / "xml" / f"{stem}.xml")) == 1


@pytest.mark.parametrize("to", ["qupath", "geojson"])
@pytest.mark.parametrize("name", ["a.png", "a.xml"])
def test_a_loop_of_links_fails_alone(cli, slides, tmp_path, to, name):
    """A26"""
    (slides / name).unlink()
    (slides / name).symlink_to(name)
    done = cli("convert", slides, tmp_path / "out", "--to", to)
    one_line_error(done, name)
    assert "(1 object)" in done.out


def test_a_folder_is_converted_in_place_and_again(cli, slides):
    for verb in ("Wrote", "Kept"):
        done = cli("convert", slides, slides, "--to", "geojson")
        assert (done.status, done.out.count(verb)) == (0, 2)
    assert len(list(slides.glob("*.geojson"))) == 2
