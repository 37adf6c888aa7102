"""Background classes, merged outlines and repeated outlines, on synthetic slides."""

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from shapely import box

import histobridge
from histobridge import Annotations
from histobridge.masks.labels import Labels
from histobridge.masks.outlines import repeated_outlines
from histobridge.study.layers import Lessons, as_layer, layer_digest, review_layer
from tests.helpers import annotate, annotated_slide, disc, one_line_error

CELLS = [disc(20 + 28 * (n % 10), 30 + 40 * (n // 10), 9) for n in range(20)]
TUMOR, HOLE, ISLAND = box(50, 50, 150, 150), box(70, 70, 110, 110), box(80, 80, 90, 90)


@pytest.fixture
def slide(tmp_path):
    return annotated_slide(tmp_path / "a.tif")


def imported(slide, *objects, **options):
    annotate(slide.with_suffix(".geojson"), *objects)
    return histobridge.import_qupath(slide, slide.parent / "study", **options).study


def mask_of(study):
    return tifffile.imread(study.mask_path(study.slides[0]))


def test_a_background_class_cuts_holes(cli, tmp_path, slide):
    """C5"""
    outlines = "".join(
        f'<Annotation Name="{group}" Type="Polygon" PartOfGroup="{group}"><Coordinates>'
        + "".join(
            f'<Coordinate Order="{n}" X="{x}" Y="{y}"/>'
            for n, (x, y) in enumerate(shape.exterior.coords[:4])
        )
        + "</Coordinates></Annotation>"
        for group, shape in (("_0", TUMOR), ("_2", HOLE))
    )
    xml, mask = tmp_path / "a.xml", tmp_path / "m.ome.tif"
    xml.write_text(f"<ASAP_Annotations><Annotations>{outlines}</Annotations></ASAP_Annotations>")
    command = ("rasterize", xml, "--slide", slide, "--out", mask)
    one_line_error(cli(*command, "--background", "_3"), "no class '_3'", "--background")
    one_line_error(cli(*command, "--background", "_2", "--ignore", "_2"), "both", status=2)
    assert cli(*command, "--background", "_2").status == 0
    assert np.bincount(tifffile.imread(mask).ravel()).tolist() == [51_600, 8400]
    assert cli("import-xml", slide, "--background", "_2", "--out", tmp_path / "s").status == 0
    study = histobridge.open_study(tmp_path / "s")
    assert (study.classes, study.slides[0].areas) == (["_0"], {"_0": 8400})
    np.testing.assert_array_equal(mask_of(study), tifffile.imread(mask))


@pytest.mark.parametrize("sparse", [False, True])
def test_an_island_stays_and_drawn_background_is_known(slide, sparse):
    """C5"""
    objects = ("A", TUMOR), ("Gap", HOLE), ("B", ISLAND), ("Gap", box(200, 0, 220, 10))
    study = imported(slide, *objects, background="gap", sparse=sparse)
    assert study.slides[0].areas == {"A": 8400, "B": 100}
    rest = 255 if sparse else 0
    assert mask_of(study)[[60, 75, 85, 5, 5], [60, 75, 85, 210, 5]].tolist() == [1, 0, 2, 0, rest]


def test_a_hole_parts_an_object_as_its_mask_does():
    drawn = Annotations.of([TUMOR, box(90, 40, 100, 160)], classes=["A", "Gap"])
    pieces = Labels.of(drawn, background=["Gap"]).objects.geometries
    assert sorted(shapely.area(pieces)) == [4000, 5000]


def test_separate_parts_count_singly(slide):
    """C3"""
    merged = Annotations.of([shapely.multipolygons(CELLS)], classes="Cell")
    scores = histobridge.evaluate(Annotations.of(CELLS, classes="Cell"), merged).pooled
    assert (scores.classes["Cell"].true_positives, scores.mean_f1) == (20, 1)
    study = imported(slide, ("Cell", merged.geometries[0]))
    assert study.slides[0].counts == {"Cell": 20}


def test_lobes_and_specks_are_no_objects_of_their_own():
    lobes = shapely.make_valid(shapely.Polygon([(0, 0), (20, 20), (20, 0), (0, 20)]))
    brushed = shapely.multipolygons([TUMOR, box(152, 50, 154, 52)])
    objects = Labels.of(Annotations.of([lobes, brushed], classes="A")).objects
    assert shapely.area(objects.geometries).tolist() == [200, 10_004]


def test_an_object_that_a_region_cuts_in_two_counts_once():
    region = box(0, 0, 300, 200) - box(90, 0, 100, 160)
    drawn, nothing = Annotations.of([TUMOR], classes="A"), np.empty(0, object)
    layer = review_layer(
        drawn,
        region,
        nothing,
        nothing,
        shapely.Polygon(),
        Lessons(np.False_, *[np.empty(0, object)] * 3),
    )
    assert shapely.area(Labels.of(layer).objects.geometries).tolist() == [9000]
    scores = histobridge.evaluate(drawn, drawn, roi=Annotations.of([region])).pooled
    assert scores.classes["A"].true_positives == 1


def test_an_instance_in_two_pieces_counts_once(tmp_path, slide):
    numbers = np.zeros((200, 300), np.uint8)
    numbers[10:20, 10:20] = numbers[10:20, 30:40] = 1
    numbers[50:60, 10:20] = 2
    (tmp_path / "labels").mkdir()
    Image.fromarray(numbers).save(mask := tmp_path / "labels/a.png")
    study = histobridge.import_masks(slide, mask.parent, tmp_path / "s", instances=True).study
    assert study.slides[0].counts == {"Object": 2}
    assert len(study.labels(study.slides[0]).objects) == 2
    histobridge.vectorize(mask, traced := tmp_path / "t.geojson", instances=True)
    assert histobridge.evaluate(traced, mask, instances=True).pooled.mean_f1 == 1


def test_an_outline_drawn_twice_counts_once(slide):
    """C10"""
    rounded = [shapely.set_precision(cell, 0.5) for cell in CELLS]
    twice = Annotations.of(CELLS + rounded, classes="Cell")
    scores = histobridge.evaluate(Annotations.of(CELLS, classes="Cell"), twice).pooled
    assert (scores.classes["Cell"].true_positives, scores.mean_f1) == (20, 1)
    study = imported(slide, *(("Cell", each) for each in twice.geometries))
    assert study.slides[0].counts == {"Cell": 20}


def test_an_outline_in_two_classes_is_a_named_conflict(slide, caplog):
    """C10"""
    objects = ("A", TUMOR), ("B", TUMOR), ("A", CELLS[0]), ("B", CELLS[1])
    study = imported(slide, *objects)
    assert "drawn as 'A' and 'B' alike, as at (100, 100)" in caplog.text
    assert (study.slides[0].counts, mask_of(study)[100, 100]) == ({"A": 1, "B": 1}, 255)
    study = imported(slide, *objects, rank="B", force=True)
    assert (study.slides[0].counts, mask_of(study)[100, 100]) == ({"A": 1, "B": 2}, 2)


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3, st.floats(0, 0.3)), max_size=60))
def test_repeats_are_found_and_neighbours_are_not(draws):
    squares = [
        box(x + 0.9 + slip, y + 0.9 + slip, x + 20 + 3 * size, y + 20)
        for x, y, size, slip in ((2 * x, 2 * y, size, slip) for x, y, size, slip in draws)
    ]
    groups = [[n for n, draw in enumerate(draws) if draw[:3] == own[:3]] for own in draws]
    found = {tuple(rows) for rows in repeated_outlines(np.array(squares, object))}
    assert found == {tuple(rows) for rows in groups if len(rows) > 1}


def test_the_pixels_of_a_mask_are_not_repeats():
    pixels = [box(x, y, x + 1, y + 1) for x in range(5) for y in range(5)]
    assert repeated_outlines(np.array(pixels)) == []


def test_a_slide_is_recognised_by_its_outlines_as_they_were_drawn(slide):
    """So a study made before parts and repeats were counted takes the same file as unchanged."""
    objects = ("A", shapely.multipolygons(CELLS)), ("A", TUMOR), ("A", TUMOR)
    study = imported(slide, *objects)
    read, nothing = histobridge.read_annotations(slide.with_suffix(".geojson")), np.empty(0, object)
    digest = layer_digest(as_layer(Labels(read, None, nothing, nothing)), 1.0, False, [])
    assert study.slides[0].labels_digest == digest
