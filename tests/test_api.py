"""The Python API as a notebook uses it."""

import inspect
import json
import re
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import shapely
import tifffile

import histobridge
from histobridge import Annotations, UsageError, open_slide, read_annotations
from histobridge.formats.marks import with_ids
from histobridge.formats.measurements import AREA
from histobridge.support import progress
from tests.helpers import RED, TISSUE, annotate, annotated_slide, disc, painted, write_slide

DOCS = Path(__file__).parents[1] / "docs"


def snippets(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture
def objects():
    boxes = [shapely.box(10, 10, 30, 30), shapely.box(50, 10, 60, 20), shapely.box(70, 10, 80, 20)]
    return Annotations.of(boxes, classes=["A", "B", "B"], measurements={"m": [1, np.nan, 3]})


@pytest.fixture
def slide(tmp_path):
    with open_slide(annotated_slide(tmp_path / "s.tif", mpp=0.5)) as opened:
        yield opened


def test_the_python_page_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate("ab"):
        shapes = [disc(x + number, 100, 20) for x in (60, 150, 240)]
        pixels = painted(300, 200, *((each, RED) for each in shapes), ground=TISSUE)
        write_slide(Path(f"slides/{name}.tif"), pixels)
        annotate(Path(f"slides/{name}.xml"), *(("Red", each) for each in shapes))
    monkeypatch.setattr(histobridge, "train", partial(histobridge.train, steps=2))
    exec("\n".join(snippets("python.md")), names := {})
    assert names["pixels"].shape == (48, 64, 3) and names["probabilities"].shape == (2, 48, 64)
    assert len(names["traced"]) == len(names["large"]) == 3
    assert "`iou`" in capsys.readouterr().out


def test_the_other_pages_snippets_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    annotated_slide(Path("slide.svs"), ("A", disc(50, 50, 20)))
    exec("\n".join(snippets("convert.md") + snippets("slides.md")), names := {})
    assert names["pixels"].shape == (512, 512, 3) and len(read_annotations("areas.geojson")) == 1


def test_every_exported_name_loads_and_no_function_hides_its_keywords():
    assert histobridge.__version__ == version("histobridge")
    for name in histobridge.__all__:
        if inspect.isfunction(exported := getattr(histobridge, name)):
            kinds = {each.kind for each in inspect.signature(exported).parameters.values()}
            assert inspect.Parameter.VAR_KEYWORD not in kinds, name


def test_reprs_say_what_is_inside(objects, slide):
    assert repr(objects) == "<Annotations: 2 B, 1 A>"
    assert repr(Annotations.of()) == "<Annotations: empty>"
    assert repr(slide) == "<Slide s.tif: 300 × 200 px, 0.5 µm per pixel>"
    assert "Dice 1.000" in repr(histobridge.evaluate(objects, objects))


def test_the_geo_interface_is_plain_json(objects):
    features = json.loads(json.dumps(objects.__geo_interface__, allow_nan=False))["features"]
    assert [shapely.geometry.shape(f["geometry"]) for f in features] == list(objects.geometries)
    rows = [(each["properties"]["class"], each["properties"]["m"]) for each in features]
    assert rows == [("A", 1), ("B", None), ("B", 3)]


def test_read_region_takes_slide_pixels_at_any_scale(slide):
    whole = tifffile.imread(slide.path)
    np.testing.assert_array_equal(slide.read_region((7, 9), (40, 30)), whole[9:39, 7:47])
    halved = whole[8:68, 6:86].reshape(30, 2, 40, 2, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(slide.read_region((6, 8), (40, 30), mpp=1), halved, atol=1)
    beyond = slide.read_region((290, -5), (20, 10))
    assert (beyond[:5] == 255).all() and (beyond[:, 10:] == 255).all() and beyond.flags.writeable


def test_read_region_is_not_snapped_to_coarse_pixels(tmp_path):
    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[None, :, None], (64, 256, 3))
    with open_slide(write_slide(tmp_path / "ramp.tif", ramp.copy())) as opened:
        row = opened.read_region((43, 16), (4, 1), mpp=8)[0, :, 0]
    np.testing.assert_allclose(row, [46.5, 54.5, 62.5, 70.5], atol=1)


def test_objects_and_slides_stand_in_for_their_files(objects, slide, tmp_path):
    histobridge.write_annotations(objects, tmp_path / "a.xml", slide=slide)
    histobridge.rasterize(objects, slide, mask := tmp_path / "a.ome.tif")
    histobridge.convert(objects, tmp_path / "p/p.qpproj", slide=slide)
    histobridge.convert(objects, tmp_path / "moved.geojson", offset=(1000, 0), renames={"a": "C"})
    (entry,) = histobridge.read_project(tmp_path / "p")
    for found in (
        read_annotations(tmp_path / "a.xml", slide=slide),
        histobridge.vectorize(mask, slide=slide),
        entry.read(slide),
    ):
        scores = histobridge.evaluate(found, objects, slide=slide).pooled
        assert found.mpp == 0.5 and scores.mean_dice == 1
        assert scores.pixel_confusion[0][0] == 300 * 200 - 600
    moved = histobridge.describe(read_annotations(tmp_path / "moved.geojson"))
    assert moved["bounds"][0] == 1010 and moved["classes"][0]["class"] == "C"
    assert histobridge.describe(slide)["width"] == 300
    region = Annotations.of([shapely.box(0, 0, 40, 40)])
    assert histobridge.evaluate(objects[:1], objects, roi=region).pooled.mean_f1 == 1


def test_results_stand_in_for_their_folder(color_model, tmp_path):
    path = write_slide(tmp_path / "a.tif", painted(99, 99, (disc(50, 50, 20), RED), ground=TISSUE))
    results = histobridge.segment(path, color_model, tmp_path / "results", report=False).results
    assert histobridge.describe(results)["kind"] == "results"
    assert histobridge.convert(results, tmp_path / "xml").written == {tmp_path / "xml/a.xml": 1}
    assert histobridge.evaluate(results, tmp_path / "xml").pooled.mean_f1 == 1


def test_a_slide_may_be_given_as_a_path(tmp_path):
    """A27"""
    slide = annotated_slide(tmp_path / "s.tif", ("A", disc(900, 50, 9)))
    assert "outside s.tif" in read_annotations(tmp_path / "s.xml", slide=slide).notes[0]


@pytest.mark.parametrize(
    ("function", "keyword", "value"),
    [
        ("convert", "to", "pdf"),
        ("convert", "offset", (np.nan, 0)),
        ("convert", "class_from", "mood"),
        ("evaluate", "iou", 50),
        ("evaluate", "ignore", "Typo"),
        ("evaluate", "renames", {"Typo": "A"}),
        ("evaluate", "plane", "top"),
        ("rasterize", "mpp", -1),
        ("rasterize", "rank", ["Typo"]),
        ("rasterize", "roi", "Typo"),
        ("rasterize", "slide_mpp", np.nan),
    ],
)
def test_errors_name_the_keyword_and_not_a_flag(objects, slide, tmp_path, function, keyword, value):
    arguments = {
        "convert": [tmp_path / "out.xml"],
        "evaluate": [objects],
        "rasterize": [slide, tmp_path / "out.tif"],
    }
    with pytest.raises(histobridge.HistobridgeError, match=f"`{keyword}`") as raised:
        getattr(histobridge, function)(objects, *arguments[function], **{keyword: value})
    assert "--" not in str(raised.value) and not list(tmp_path.glob("out.*"))


def test_objects_need_a_name_in_a_folder(objects, slide, tmp_path):
    with pytest.raises(UsageError, match="`slide`"):
        histobridge.convert(objects, tmp_path / "out")
    written = histobridge.convert(objects, tmp_path / "out", slide=slide).written
    assert written == {tmp_path / "out/s.geojson": 3}


@pytest.mark.parametrize("copy", [lambda a: a[np.ones(3, bool)], lambda a: a.concatenate([a])])
def test_taking_every_row_gives_a_copy(objects, copy):
    other = copy(objects)
    other.classes[0], other.measurements["m"][0], other.colors["A"] = "C", 9, (1, 2, 3)
    assert (objects.classes[0], objects.measurements["m"][0], objects.colors) == ("A", 1, {})


def test_usable_ids_are_not_computed_again(objects, monkeypatch):
    marked = with_ids(Annotations.of(objects.geometries, predicted=True))
    monkeypatch.setattr(shapely, "to_wkb", Mock(side_effect=AssertionError))
    assert with_ids(marked).ids.tolist() == marked.ids.tolist() and len(set(marked.ids)) == 3


@pytest.mark.parametrize("in_notebook", [True, False])
def test_progress_shows_in_a_notebook_and_not_in_a_log_file(monkeypatch, capsys, in_notebook):
    monkeypatch.setattr(progress, "SECONDS_BEFORE_BAR", -1)
    if in_notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", Mock())
    assert list(progress.track("ab", "Counting")) == ["a", "b"]
    assert ("Counting:  50%" in capsys.readouterr().err) == in_notebook


def test_a_calibrated_slide_keeps_its_pixel_size_in_every_call(tmp_path, color_model):
    shape = disc(100, 100, 20)
    path = write_slide(tmp_path / "a.tif", painted(200, 200, (shape, RED), ground=TISSUE), mpp=1.0)
    drawn = annotate(path.with_suffix(".xml"), ("Red", shape))
    with histobridge.open_slide(path) as slide:
        slide.calibrate(0.5)
        results = histobridge.segment(slide, color_model, tmp_path / "out", report=False).results
        study = histobridge.import_xml([slide], tmp_path / "study").study
        sizes = histobridge.evaluate(drawn, drawn, slide=slide).pooled.classes["Red"].by_size
        with pytest.raises(histobridge.UsageError, match="calibrated differently"):
            histobridge.import_xml([slide, tmp_path / "b.tif"], tmp_path / "other")
    (measured,) = results.objects("a").measurements[AREA]
    for area in (measured, study["a"].areas["Red"]):
        assert area == pytest.approx(shape.area / 4, rel=0.05)
    assert sizes[0].min_area <= shape.area / 4 + 1
