"""Projects, folders below folders, scenes, and outlines as people draw them."""

import json
import shutil

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

from histobridge import Annotations, InputError, convert, evaluate, read_project, segment
from histobridge.formats.qupath.qpdata_writer import write_qpdata
from histobridge.slides.slide import slide_info
from tests.evaluation.test_pairing import f1, outline, scans
from tests.helpers import annotate, disc, one_line_error, painted, write_project
from tests.slides.pictures import squares
from tests.slides.test_scenes import write_images

box = shapely.box
CASES = {"c1/HE": 1, "c2/HE": 1}


@pytest.fixture
def cases(tmp_path):
    """Two slides of one name with their XML in s, and perfect predictions in p."""
    for place, slide in enumerate(scans(tmp_path / "s", "c1/HE.tif", "c2/HE.tif")):
        outline(slide.with_suffix(".xml"), place)
        outline(tmp_path / "p" / slide.parent.name / "HE.geojson", place)
    return tmp_path


def remove(folder, pattern):
    for path in list(folder.glob(pattern)):
        path.unlink()


@pytest.mark.parametrize("missing", ["nothing", "s/c1/*.tif", "s/*/*.tif"])
def test_slides_of_one_name_are_scored_each_against_its_own(cases, missing):
    """B7"""
    remove(cases, missing)
    assert f1(evaluate(cases / "p", cases / "s")) == CASES
    (cases / "p/c2").rename(cases / "p/c3")
    if missing != "s/c1/*.tif":
        result = evaluate(cases / "p", cases / "s")
        assert f1(result) == {"HE": 1} and len(result.unpaired + result.failures) == 2


def test_a_file_whose_slide_is_missing_does_not_pair_with_another_case(cases):
    remove(cases, "s/c1/*.tif")
    remove(cases, "p/c2/*")
    assert f1(evaluate(cases / "p", cases / "s")) == {"HE": 1}


def test_a_file_that_fits_two_cases_is_refused(cli, cases):
    remove(cases, "s/*/*.tif")
    outline(cases / "flat/HE.geojson", 0)
    one_line_error(cli("evaluate", cases / "flat", cases / "s"), "fits both")


def test_older_versions_and_predictions_below_the_reference_are_not_the_reference(tmp_path):
    outline(tmp_path / "a.xml", 0)
    outline(tmp_path / "old/a.xml", 1)
    outline(tmp_path / "p/a.geojson", 0)
    outline(tmp_path / "p/b.geojson", 0)
    assert f1(evaluate(tmp_path / "p", tmp_path)) == {"a": 1}


def test_results_are_scored_against_an_archive_and_its_project(cases, color_model):
    """B7"""
    results = segment(cases / "s", color_model, cases / "s/results", report=False).results
    convert(cases / "s", cases / "q")
    assert f1(evaluate(results, cases / "s")) == f1(evaluate(results, cases / "q")) == CASES


@pytest.mark.parametrize("slides", ["there", "gone", "moved"])
def test_a_project_may_be_either_side(cases, slides):
    convert(cases / "s", project := cases / "q/project.qpproj")
    if slides != "there":
        (cases / "s").rename(cases / "moved")
    keywords = {"slide": cases / "moved"} if slides == "moved" else {}
    for sides in ((cases / "p", project), (project.parent, cases / "p"), (project, project)):
        result = evaluate(*sides, **keywords)
        assert f1(result) == CASES and result.area_unit == "µm²"
        assert result.background_known == (slides != "gone")
    result = evaluate(cases / "p/c2/HE.geojson", project, **keywords)
    assert f1(result) == {"HE": 1} and not result.unpaired


def test_two_peoples_projects_may_link_to_copies_of_the_slides(cases):
    for case, name in (("c1", "x"), ("c2", "y")):
        for suffix in (".tif", ".xml"):
            (cases / "copy").mkdir(exist_ok=True)
            shutil.copy(cases / f"s/{case}/HE{suffix}", cases / f"copy/{name}{suffix}")
    for name in ("s", "copy"):
        convert(cases / name, cases / f"{name}-project")
    assert f1(evaluate(cases / "copy-project", cases / "s-project")) == CASES


def test_predictions_in_a_project_are_no_truth_and_an_empty_entry_is_no_reference(cases):
    remove(cases, "s/c2/*.xml")
    convert(cases / "s", cases / "q")
    entry = read_project(cases / "q")[0]
    objects = entry.read()
    objects.predicted[1:] = True
    write_qpdata(objects, {}, entry.data_file)
    result = evaluate(cases / "p", cases / "q")
    assert list(result.slides) == ["c1/HE"] and result.pooled.object_confusion == [[0, 0], [0, 1]]


def test_two_entries_of_one_slide_are_refused_unless_they_are_separate_crops(tmp_path):
    slide = slide_info(*scans(tmp_path, "a.tif"))
    square = Annotations.of([box(5, 5, 15, 15)], classes="A")
    project = write_project(tmp_path / "q", [(slide, square)] * 2)
    objects = [("A", box(x, 5, x + 10, 15)) for x in (5, 55, 150)]
    found = annotate(tmp_path / "a.geojson", *objects)
    with pytest.raises(InputError, match="entries 1 and 2"):
        evaluate(found, project)
    document = json.loads(project.read_text())
    for x, image in zip((0, 50), document["images"], strict=True):
        region, inner = {"x": x, "y": 0, "width": 50, "height": 40}, image["serverBuilder"]
        image["serverBuilder"] = {"builderType": "cropped", "region": region, "builder": inner}
    project.write_text(json.dumps(document))
    assert evaluate(found, project).pooled.pixel_confusion == [[3800, 0], [0, 200]]


@pytest.mark.parametrize("name", ["a_mask.png", "mask_a.png", "masks/a.png"])
@pytest.mark.parametrize("has_image", [True, False])
def test_masks_may_be_named_as_data_sets_name_them(tmp_path, name, has_image):
    """C6"""
    (mask := tmp_path / "t" / name).parent.mkdir(parents=True)
    Image.fromarray(np.pad(np.ones((10, 10), np.uint8), 20)).save(mask)
    if has_image:
        Image.fromarray(painted(50, 50, (disc(25, 25, 9), (9, 9, 200)))).save(tmp_path / "t/a.png")
    annotate(tmp_path / "p/a.geojson", ("A", box(20, 20, 30, 30)))
    for sides in ("pt", "tp"):
        result = evaluate(*(tmp_path / side for side in sides))
        assert result.pooled.pixel_confusion == [[2400, 0], [0, 100]] and not result.unpaired


@pytest.mark.parametrize("swap", [1, -1])
def test_separate_parts_count_singly(tmp_path, swap):
    """C3"""
    cells = [disc(20 * n + 10, 10, 6) for n in range(20)]
    merged = annotate(tmp_path / "a.geojson", ("Cell", shapely.MultiPolygon(cells)))
    apart = annotate(tmp_path / "b.geojson", *(("Cell", cell) for cell in cells))
    assert evaluate(*[merged, apart][::swap]).pooled.object_confusion == [[0, 0], [0, 20]]


@pytest.mark.parametrize("swap", [1, -1])
def test_an_outline_drawn_twice_counts_once_and_a_conflict_is_named(cli, tmp_path, swap):
    """C10"""
    objects = [("A", disc(20, 20, 9)), ("A", disc(60, 20, 9)), ("B", disc(99, 20, 9))]
    once = annotate(tmp_path / "once.xml", *objects)
    twice = annotate(tmp_path / "twice.xml", *objects, *objects[:2], ("A", objects[2][1]))
    done = cli("evaluate", *[once, twice][::swap], "--json")
    classes = json.loads(done.out)["pooled"]["classes"]
    assert (classes["A"]["true_positives"], classes["A"]["f1"]) == (2, 1)
    assert f"{twice}: Ignored 1 outline in conflict, drawn as 'A' and 'B'" in done.err


@pytest.mark.parametrize("swap", [1, -1])
def test_a_background_class_cuts_holes_on_either_side(cli, tmp_path, swap):
    """C5"""
    whole, hole = box(0, 0, 100, 100), box(30, 30, 70, 70)
    drawn = annotate(tmp_path / "a.xml", ("_0", whole), ("_2", hole))
    sides = [drawn, annotate(tmp_path / "b.geojson", ("_0", whole - hole))][::swap]
    done = cli("evaluate", *sides, "--background", "_2", "--json")
    assert json.loads(done.out)["pooled"]["pixel_confusion"] == [[1600, 0], [0, 8400]]
    one_line_error(cli("evaluate", *sides, "--background", "_3"), "--background", "'_3'")


@pytest.mark.parametrize("swap", [1, -1])
@pytest.mark.parametrize("value", [0, 1])
def test_a_white_background_is_no_object(tmp_path, swap, value):
    """C5"""
    pixels = np.pad(np.full((10, 10), value, np.uint8), 20, constant_values=255)
    Image.fromarray(pixels).save(mask := tmp_path / "a.png")
    sides = [mask, annotate(tmp_path / "b.xml", ("A", box(20, 20, 30, 35)))][::swap]
    confusion = evaluate(*sides, background="255").pooled.pixel_confusion
    assert confusion == ([[2350, 0], [50, 100]] if swap == 1 else [[2350, 50], [0, 100]])


def sizes(result):
    (scores,) = result.pooled.classes.values()
    return [(round(each.min_area), each.objects) for each in scores.by_size]


def test_each_scene_is_scored_with_its_own_size(cli, tmp_path):
    (tmp_path / "s").mkdir()
    images = [("a", squares(), 2), ("b", squares(400, 300, seed=1), 0.2)]
    scan = write_images(tmp_path / "s/scan.ome.tif", *images)
    for number in (0, 1):
        for file in (f"s/scan.series-{number}.xml", f"p/scan.series-{number}.geojson"):
            annotate(tmp_path / file, ("A", box(number * 50, 0, number * 50 + 20, 20)))
    convert(tmp_path / "s", tmp_path / "q")
    for truth in (tmp_path / "s", tmp_path / "q"):
        result = evaluate(tmp_path / "p", truth)
        assert f1(result) == {"scan.series-0": 1, "scan.series-1": 1}
        assert sizes(result) == [(10, 1), (1000, 1)]
        assert sizes(evaluate(tmp_path / "p", truth, series=1)) == [(10, 1)]
    drawn = annotate(tmp_path / "s/scan.xml", ("A", box(0, 0, 20, 20)))
    one_line_error(cli("evaluate", drawn, drawn, "--slide", scan), "--series")
    for keywords in ({"series": 0}, {"slide": scan, "series": 0}, {"slide": f"{scan}#0"}):
        assert sizes(evaluate(drawn, drawn, **keywords)) == [(1000, 1)]


def test_an_ome_zarr_folder_is_a_slide(tmp_path):
    pytest.importorskip("zarr")
    from tests.slides.test_zarr import write_zarr

    slide = write_zarr(tmp_path / "s/a.ome.zarr", squares())
    drawn = annotate(tmp_path / "s/a.xml", ("A", box(0, 0, 20, 20)))
    found = annotate(tmp_path / "p/a.geojson", ("A", box(0, 0, 20, 20)))
    convert(tmp_path / "s", tmp_path / "q")
    for result in (
        evaluate(found, drawn, slide=slide),
        evaluate(found.parent, drawn.parent),
        evaluate(found.parent, tmp_path / "q"),
    ):
        assert sizes(result) == [(1000, 1)] and result.pooled.pixel_confusion[0][0] == 76_400


def test_sizes_are_true_on_oblong_pixels(tmp_path):
    """B4"""
    sides = {"PhysicalSizeX": 1, "PhysicalSizeY": 9}
    tifffile.imwrite(tmp_path / "a.ome.tif", squares(), photometric="rgb", metadata=sides)
    # 963 and 1,008 µm², on either side of a bin's edge.
    drawn = annotate(tmp_path / "a.xml", ("A", box(0, 0, 107, 1)), ("A", box(0, 9, 112, 10)))
    convert(drawn, project := tmp_path / "q/q.qpproj")
    for truth in (drawn, project):
        assert sizes(evaluate(drawn, truth)) == [(316, 1), (1000, 1)]


def test_colours_are_classes_whatever_numbers_a_palette_gives_them(tmp_path):
    """C6"""
    red, blue = box(0, 0, 10, 10), box(20, 0, 40, 10)
    pixels = painted(50, 50, (red, (255, 0, 0)), (blue, (0, 0, 255)), ground=(0, 0, 0))
    (tmp_path / "t").mkdir()
    for name, order in (("a", [255, 0, 0, 0, 0, 255]), ("b", [0, 0, 255, 255, 0, 0])):
        (palette := Image.new("P", (1, 1))).putpalette([0, 0, 0, *order])
        Image.fromarray(pixels).quantize(palette=palette).save(tmp_path / f"t/{name}.png")
        annotate(tmp_path / f"p/{name}.xml", ("#FF0000", red), ("#0000FF", blue))
    assert f1(evaluate(tmp_path / "p", tmp_path / "t")) == {"a": 1, "b": 1}
    scores = evaluate(tmp_path / "p", tmp_path / "t", background="0000FF").pooled
    assert scores.pixel_confusion == [[4800, 0], [0, 200]]
