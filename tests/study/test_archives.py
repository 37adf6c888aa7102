"""Importing from folders below folders, scenes and other programs' frames. All is synthetic."""

import gzip
import json
import shutil

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from shapely import box

import histobridge
from histobridge import Annotations, import_masks, import_qupath, import_xml, open_study
from tests.helpers import annotate, annotated_slide, one_line_error, write_project
from tests.slides.test_scenes import write_images
from tests.slides.test_zarr import write_zarr

SQUARE = box(20, 10, 60, 50)


def squares(count):
    return [("A", box(30 * n, 10, 30 * n + 20, 30)) for n in range(count)]


def counts(study):
    return {slide.path.removeprefix("../"): slide.counts["A"] for slide in study.slides}


def noise(seed, width=300):
    return np.random.default_rng(seed).integers(90, 160, (200, width, 3), np.uint8)


@pytest.fixture
def study(tmp_path):
    return tmp_path / "study"


@pytest.mark.parametrize("place", ["archive", "xml"])
def test_slides_of_one_name_in_folders_of_their_own_stay_apart(cli, tmp_path, study, place):
    """B7"""
    for number in (1, 2):
        annotated_slide(tmp_path / f"archive/p{number}/HE.tif", seed=number)
        annotate(tmp_path / f"{place}/p{number}/HE.xml", *squares(number))
    annotate(tmp_path / f"{place}/p1/HE (1).xml", *squares(3))
    flags = ["--annotations", tmp_path / place] * (place == "xml")
    done = cli("import-xml", tmp_path / "archive", "--out", study, *flags)
    assert done.status == 0 and "HE (1).xml: passed over" in done.err
    assert counts(open_study(study)) == {"archive/p1/HE.tif": 1, "archive/p2/HE.tif": 2}


def test_a_study_inside_the_archive_is_not_searched(tmp_path):
    annotated_slide(tmp_path / "p1/a.tif", *squares(1))
    import_xml(tmp_path, tmp_path / "study")
    again = import_xml(tmp_path, tmp_path / "study")
    assert (len(again.imported), len(again.skipped), again.failed) == (0, 1, [])


def test_a_slide_that_cannot_be_read_has_failed_even_without_annotations(cli, tmp_path, study):
    """B6"""
    slides = annotated_slide(tmp_path / "slides/a.tif", *squares(1)).parent
    annotated_slide(slides / "bare.tif", seed=1)
    (slides / "c.isyntax").write_text("a stand-in")
    done = cli("import-xml", slides, "--out", study)
    one_line_error(done, "c.isyntax", "Philips")
    assert "1 imported, 1 skipped, 1 failed" in done.out


def test_compressed_geojson_is_found(tmp_path, study):
    """C4"""
    slide = annotated_slide(tmp_path / "slides/a.tif")
    plain = annotate(tmp_path / "a.geojson", *squares(2))
    slide.with_suffix(".geojson.gz").write_bytes(gzip.compress(plain.read_bytes()))
    assert counts(import_qupath(slide.parent, study).study) == {"slides/a.tif": 2}


@pytest.mark.parametrize("command", ["import-xml", "import-qupath", "rasterize"])
def test_a_y_axis_that_runs_upwards(cli, tmp_path, study, command):
    """C12"""
    slide, mask = annotated_slide(tmp_path / "a.tif"), study / "masks/a.mask.ome.tif"
    drawn = slide.with_suffix(".xml" if command == "import-xml" else ".geojson")
    annotate(drawn, ("A", SQUARE))
    words = (drawn, "--slide", slide, "--out", mask) if command == "rasterize" else ()
    assert cli(command, *(words or (slide, "--out", study)), "--flip-y").status == 0
    pixels = np.argwhere(tifffile.imread(mask) == 1)
    assert (pixels.min(axis=0).tolist(), pixels.max(axis=0).tolist()) == ([150, 20], [189, 59])


@pytest.fixture
def scenes(tmp_path):
    (path := tmp_path / "slides/scan.ome.tif").parent.mkdir()
    return write_images(path, ("Scene 0", noise(0), 1), ("Scene 1", noise(1, 400), 2))


def test_each_scene_is_a_slide_of_the_study(tmp_path, scenes, study):
    """B1"""
    for number in (0, 1):
        annotate(scenes.with_name(f"scan.series-{number}.xml"), ("A", SQUARE))
    made = import_xml(scenes.parent, study).study
    assert [slide.areas["A"] for slide in made.slides] == [1600, 6400]
    assert not import_xml(scenes.parent, study).imported
    renamed = scenes.rename(scenes.with_name("other.ome.tif"))
    with made.open_slide(made.slides[1]) as slide:
        assert slide.width == 400
    annotated_slide(scenes, seed=5)
    renamed.unlink()
    with pytest.raises(histobridge.InputError, match="not the slide"):
        open_study(study).slide_path(made.slides[1])


def test_series_picks_a_scene(cli, tmp_path, scenes, study):
    drawn, mask = annotate(scenes.with_name("scan.xml"), ("A", SQUARE)), tmp_path / "m.ome.tif"
    one_line_error(cli("import-xml", scenes, "--out", study), "--series")
    assert cli("import-xml", scenes, "--series", 1, "--out", study).status == 0
    assert [slide.areas for slide in open_study(study).slides] == [{"A": 6400}]
    one_line_error(cli("rasterize", drawn, "--slide", scenes, "--out", mask), "--series")
    assert cli("rasterize", drawn, "--slide", scenes, "--series", 1, "--out", mask).status == 0
    histobridge.rasterize(drawn.rename(tmp_path / "scan.series-0.xml"), scenes, tmp_path / "0.tif")
    assert tifffile.imread(tmp_path / "0.tif").shape == (200, 300)
    (labels := tmp_path / "labels").mkdir()
    Image.fromarray(tifffile.imread(mask)[::2, ::2]).save(labels / "scan.png")
    found = histobridge.vectorize(labels / "scan.png", slide=scenes, series=1)
    assert (found.mpp, found.geometries[0].bounds) == (2, SQUARE.bounds)
    assert import_masks(scenes, labels, tmp_path / "s", series=1).imported[0].areas == {"1": 6400}


def test_a_projects_scenes_are_slides(tmp_path, scenes, study):
    objects = Annotations.of([SQUARE], classes="A")
    images = [(histobridge.open_slide(f"{scenes}#{n}").info, objects) for n in (0, 1)]
    project = write_project(tmp_path / "project", images)
    assert [slide.areas["A"] for slide in import_qupath(project, study).imported] == [1600, 6400]
    result = import_qupath(project, tmp_path / "one", series=1)
    assert ([slide.width for slide in result.imported], len(result.skipped)) == ([400], 1)


def test_an_ome_zarr_folder_is_a_slide_of_the_study(tmp_path, study):
    store = write_zarr(tmp_path / "slides/a.ome.zarr", noise(0), axes="cyx")
    drawn = annotate(store.with_name("a.geojson"), ("A", SQUARE))
    Image.fromarray(np.ones((200, 300), np.uint8)).save(store.with_name("a_mask.png"))
    for given in (store, store.parent):
        made = import_qupath(given, study).study
        assert [(slide.name, slide.areas) for slide in made.slides] == [("a", {"A": 6400})]
    with made.open_slide(made.slides[0]) as slide:
        np.testing.assert_array_equal(slide.read_region((0, 0), (300, 200)), noise(0))
    assert import_masks(store, store.parent, tmp_path / "s").imported[0].counts == {"1": 1}
    assert histobridge.rasterize(drawn, store, tmp_path / "m.ome.tif").classes == {1: "A"}


def project_of(folder, slide, count):
    objects = Annotations.of([shape for _, shape in squares(count)], classes="A")
    return write_project(folder, [(histobridge.open_slide(slide).info, objects)])


def test_projects_below_a_folder_are_imported_with_the_loose_slides(cli, tmp_path, study):
    """B7"""
    lab = tmp_path / "lab"
    for number in (1, 2):
        slide = annotated_slide(lab / f"p{number}/HE.tif", seed=number)
        project_of(lab / f"p{number}/qupath", slide, number)
    annotate(annotated_slide(lab / "c.tif").with_suffix(".geojson"), *squares(3))
    project_of(lab / "broken", slide, 1).write_text("{")
    done = cli("import-qupath", lab, "--out", study)
    one_line_error(done, "broken")
    assert "3 imported, 0 skipped, 1 failed" in done.out
    assert counts(open_study(study)) == {"lab/p1/HE.tif": 1, "lab/p2/HE.tif": 2, "lab/c.tif": 3}
    shutil.copytree(lab / "p1/qupath", tmp_path / "projects/one")
    assert len(import_qupath(tmp_path / "projects", tmp_path / "s").imported) == 1


def test_only_what_a_turned_crop_showed_is_known(tmp_path, study):
    """C12"""
    project = project_of(tmp_path / "project", annotated_slide(tmp_path / "a.tif"), 1)
    document = json.loads(project.read_bytes())
    image, region = document["images"][0], {"x": 100, "y": 50, "width": 80, "height": 40}
    cropped = {"builderType": "cropped", "builder": image["serverBuilder"], "region": region}
    image["serverBuilder"] = {
        "builderType": "rotated",
        "builder": cropped,
        "rotation": "ROTATE_180",
    }
    project.write_text(json.dumps(document))
    made = import_qupath(project, study).study
    labels = made.labels(made.slides[0])
    assert labels.region.bounds == (100, 50, 180, 90)
    assert shapely.bounds(labels.objects.geometries).tolist() == [[160, 60, 180, 80]]
