import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
from PIL import Image

from histobridge.annotations import Annotations
from histobridge.formats.qupath import read_project
from histobridge.formats.qupath.locations import uri_of
from histobridge.slides.info import SlideInfo
from histobridge.slides.slide import slide_info
from tests.helpers import write_project

SQUARE = Annotations.of([shapely.box(150, 250, 160, 260)], classes="A", predicted=True)


def picture(path, mode="RGB"):
    path.parent.mkdir(exist_ok=True)
    Image.new(mode, (300, 300)).save(path)
    return SlideInfo(path, 300, 300, 0.25)


def images_of(project):
    return json.loads(project.read_text("utf-8"))["images"]


@pytest.mark.parametrize("entry", [0, 2])
def test_project_to_geojson_to_project_keeps_every_column(golden, through, tmp_path, entry):
    source = read_project(golden / "project")[entry]
    before = source.read()
    slide = SlideInfo(source.slide_path, 512, 384)
    project = write_project(tmp_path / "new", [(slide, through(before, ".geojson"))])
    after = read_project(project)[0].read()
    apart = {"geometries", "nuclei", "ids", "measurements", "mpp", "notes"}
    for name in vars(before).keys() - apart:
        np.testing.assert_equal(getattr(after, name), getattr(before, name))
    assert (after.ids == before.ids)[before.ids != ""].all()
    assert (shapely.hausdorff_distance(after.geometries, before.geometries) < 0.01).all()
    np.testing.assert_allclose(shapely.area(after.nuclei), shapely.area(before.nuclei))
    for name in before.measurements.keys() - {"Missing", "Infinite"}:
        np.testing.assert_equal(after.measurements[name], before.measurements[name])


def test_an_interruption_leaves_nothing(tmp_path):
    def images():
        yield picture(tmp_path / "a.png"), SQUARE
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_project(tmp_path / "p", images())
    assert not (tmp_path / "p").exists()


def test_objects_are_stored_from_the_corner_of_the_scanned_area(tmp_path):
    slide = SlideInfo(tmp_path / "a.mrxs", 1000, 2000, None, "mirax", (100, 200, 500, 600))
    (entry,) = read_project(write_project(tmp_path / "p", [(slide, SQUARE)]))
    assert entry.read().geometries[0].bounds == (50, 50, 60, 60)
    assert entry.read(slide).geometries[0].bounds == (150, 250, 160, 260)


def test_a_calibrated_slide_keeps_its_pyramid(data, tmp_path):
    slide = replace(slide_info(data / "formats/slides/j2k_ycbcr.svs"), mpp=0.3)
    project = write_project(tmp_path, [(slide, SQUARE)])
    levels = images_of(project)[0]["serverBuilder"]["metadata"]["levels"]
    assert [level["downsample"] for level in levels] == [1, 4]
    assert read_project(project)[0].mpp == 0.3


def test_channels_are_never_guessed(tmp_path, caplog):
    project = write_project(tmp_path, [(picture(tmp_path / "a.png", "P"), SQUARE)])
    assert "metadata" not in images_of(project)[0]["serverBuilder"]
    assert "0.25 µm" in caplog.text


def test_a_loop_of_parents_loses_no_object(tmp_path):
    looped = Annotations.of([shapely.box(0, 0, 1, 1)] * 3, parents=[1, 0, 2], names="é\0🔬" * 9000)
    project = write_project(tmp_path, [(picture(tmp_path / "a.png"), looped)])
    assert read_project(project)[0].read().names.tolist() == looped.names.tolist()


@pytest.mark.parametrize(
    ("there", "uri"),
    [
        ("\\\\server\\my slides", "file:////server/my%20slides/case%20%231/%C3%A9.svs"),
        ("Z:\\", "file:/Z:/case%20%231/%C3%A9.svs"),
        ("/Volumes/lab/", "file:/Volumes/lab/case%20%231/%C3%A9.svs"),
    ],
)
def test_uris_for_the_reviewers_machines(tmp_path, there, uri):
    assert uri_of(Path(tmp_path, "case #1", "é.svs"), {str(tmp_path): there}) == uri
