import math
import re

import numpy as np
import pytest
import shapely
from lxml import etree

from histobridge.formats import read_annotations
from histobridge.formats.aperio.reading import read_layers
from histobridge.formats.parsing import parse_document
from histobridge.geometry import drawings


def areas(annotations):
    return shapely.area(annotations.geometries).tolist()


def test_areas_before_repair_equal_imagescopes_own(data):
    sources = (data / "formats/SOURCES.tsv").read_text("utf-8").splitlines()
    paths = [data / "formats" / s.split("\t")[0] for s in sources if "[ImageScope-written]" in s]
    checked = 0
    for path in [*paths, *data.glob("nuclei/*/*.xml")]:
        document = parse_document(path)
        regions = [region for layer in read_layers(document) for region in layer.regions]
        ours = shapely.area(drawings([r.tool for r in regions], [r.vertices for r in regions]))
        theirs = [float(region.get("Area")) for region in etree.parse(path).iter("Region")]
        assert np.nan_to_num(ours) == pytest.approx(theirs, abs=0.1), path
        assert shapely.is_valid(read_annotations(path).geometries).all(), path
        checked += len(regions)
    assert checked > 10_000


def test_negatives_give_the_area_that_aperio_analysed(data):
    found = read_annotations(data / "formats/aperio/negative_algo.xml")
    square_mm = sum(areas(found[found.layers == "39256"])) * found.mpp**2 / 1e6
    assert square_mm == pytest.approx(35.5955, rel=3e-4)
    assert len(found) == 2
    assert "2 layers of analysis results" in found.notes[0]


def test_hand_drawn_nuclei_are_all_kept_and_repairs_are_counted(data):
    found = read_annotations(data / "formats/aperio/monuseg_open_selfcross.xml")
    assert len(found) == 359
    assert "Repaired 300 regions" in found.notes[0]


def test_negatives_that_cut_nothing_are_reported(data):
    found = read_annotations(data / "formats/aperio/monuseg_orphan_negatives.xml")
    assert any("20 regions drawn with the negative pen" in note for note in found.notes)


def test_an_ellipse_has_area_and_arrows_have_none(data):
    found = read_annotations(data / "formats/aperio/types_0123.xml")
    ellipse = found.geometries[found.shapes == "ellipse"][0]
    assert ellipse.area == pytest.approx(math.pi / 4 * ellipse.envelope.area, rel=1e-3)
    assert found.has_area[found.shapes == "arrow"].tolist() == [False] * 3
    assert found.mpp is None


def test_geoshape_dialect_has_its_shape_and_class_elsewhere(data):
    found = read_annotations(data / "formats/aperio/geoshape_cmu1.xml")
    assert found.classes.tolist() == ["Layer 1", "Necrosis", "Fold", "Layer 1"]
    assert found.has_area.tolist() == [False, True, True, True]
    assert found.shapes.tolist() == ["", "rectangle", "", "ellipse"]


def test_both_lobes_of_a_bow_tie_are_kept(aperio):
    bow_tie = aperio.region([(0, 0), (10, 10), (10, 0), (0, 10)])
    assert areas(aperio.read(aperio.layer(bow_tie))) == [50]


def test_a_negative_cuts_only_its_own_layer_and_spares_islands(aperio):
    hole = aperio.square(3, 7, NegativeROA=1)
    found = aperio.read(
        aperio.layer(hole, aperio.square(0, 10), aperio.square(4, 6), aperio.square(6, 8)),
        aperio.layer(aperio.square(0, 10)),
    )
    assert areas(found) == [84, 4, 3, 100]


def test_an_analysis_layer_counts_once_when_its_input_is_gone(aperio):
    source = "<InputAnnotationId>7</InputAnnotationId>"
    layers = [aperio.layer(aperio.square(0, 5), extra=source, Id=n, Type=3) for n in (8, 9)]
    assert areas(aperio.read(*layers)) == [25]


def test_counter_points_take_the_class_of_their_linked_layer(aperio):
    link = "<InputAnnotationId>1</InputAnnotationId>"
    found = aperio.read(
        aperio.layer(Id=1, Name="Mitosis"),
        aperio.layer(aperio.region([(3, 4)], Type=5), extra=link, Id=2, Type=9),
    )
    assert (found.classes[0], found.geometries[0]) == ("Mitosis", shapely.Point(3, 4))


@pytest.mark.parametrize("attribute", ['Name="Tumor" Value=""', 'Name="Description" Value="Tumor"'])
def test_class_in_a_layer_attribute(aperio, attribute):
    extra = f"<Attributes><Attribute {attribute}/></Attributes>"
    assert aperio.read(aperio.layer(aperio.square(0, 5), extra=extra)).classes[0] == "Tumor"


def test_class_in_a_region_attribute(aperio):
    extra = '<Attributes><Attribute Name="1" Id="0" Value="In situ"/></Attributes>'
    assert aperio.read(aperio.layer(aperio.square(0, 5, extra=extra))).classes[0] == "In situ"


@pytest.mark.parametrize(
    ("texts", "classes"),
    [
        (["Tumor", "tumor ", "Stroma"], ["Tumor", "Tumor", "Stroma"]),
        (["check this", "", ""], ["Layer 4"] * 3),
        (["glom 1", "glom 2", "glom 3"], ["Layer 4"] * 3),
        (["1", "2", "1"], ["Layer 4"] * 3),
        (["daf94732ce0846b3", "9225c0a07b834a25", "2402c0782b22481e"], ["Layer 4"] * 3),
    ],
)
def test_text_is_the_class_only_when_it_looks_like_one(aperio, texts, classes):
    found = aperio.read(aperio.layer(*(aperio.square(0, 5, Text=t) for t in texts), Id=4))
    assert found.classes.tolist() == classes
    assert any("class_from" in note for note in found.notes) == (classes[0] == "Layer 4")


@pytest.mark.parametrize(
    ("source", "expected"),
    [("auto", "Named"), ("text", "Typed"), ("id", "Layer 3"), ("color", "#FF0000")],
)
def test_the_user_chooses_where_the_class_is(aperio, source, expected):
    layer = aperio.layer(aperio.square(0, 5, Text="Typed"), Id=3, Name="Named", LineColor=255)
    assert aperio.read(layer, class_from=source).classes[0] == expected


def test_empty_layers_are_declared_in_order_with_their_colours(aperio):
    found = aperio.read(
        aperio.layer(Id=1, Name="Empty", LineColor=16711680),
        aperio.layer(aperio.square(0, 5), Id=2, LineColor=65535),
    )
    assert list(found.colors.items()) == [("Empty", (0, 0, 255)), ("Layer 2", (255, 255, 0))]


def test_a_stroke_that_stops_far_from_its_start_is_closed_and_reported(aperio):
    arc = [(100 * math.cos(t / 20), 100 * math.sin(t / 20)) for t in range(64)]
    assert "Closed 1 region" in aperio.read(aperio.layer(aperio.region(arc))).notes[0]


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: re.sub(r'(X="[^"]*") (Y="[^"]*")', r"\2 \1", text),
        lambda text: re.sub(r'X="([^"]*)"', lambda m: f'X="{float(m[1]):.12e}"', text),
        lambda text: text.replace('"', "'"),
        lambda text: text.replace("<Vertices>", '<Vertices><!-- <Vertex X="1" Y="2"/> -->'),
    ],
)
def test_every_spelling_of_a_vertex_gives_what_the_parser_sees(aperio, respell):
    points = [(-1.5, 0), (10.25, -3), (7, 8.125)]
    path = aperio.file(aperio.layer(aperio.region(points)))
    assert read_annotations(path).geometries[0] == shapely.Polygon(points)
    path.write_text(respell(path.read_text()))
    assert len(etree.parse(path).findall(".//Vertex")) == 3
    assert read_annotations(path).geometries[0] == shapely.Polygon(points)
