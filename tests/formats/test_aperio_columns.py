import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from histobridge.annotations import Annotations
from histobridge.formats import read_annotations, write_annotations
from histobridge.formats.qupath.qpdata_writer import write_qpdata
from histobridge.formats.storage import for_qupath


def attributes(pairs):
    inner = "".join(f'<Attribute Name="{k}" Id="0" Value="{v}"/>' for k, v in pairs.items())
    return f"<Attributes>{inner}</Attributes>"


def headers(titles):
    inner = "".join(f'<AttributeHeader Id="{k}" Name="{v}"/>' for k, v in titles.items())
    return f"<RegionAttributeHeaders>{inner}</RegionAttributeHeaders>"


def numbers(objects, row):
    return {k: v[row] for k, v in objects.measurements.items() if not np.isnan(v[row])}


@pytest.fixture(params=["read", ".geojson", ".xml", ".qpdata", "there and back"])
def carried(request, through, tmp_path):
    """Objects after a trip through each output."""

    def through_qpdata(objects):
        write_qpdata(for_qupath(objects, None), {}, tmp_path / "a.qpdata")
        return read_annotations(tmp_path / "a.qpdata")

    return {
        "read": lambda objects: objects,
        ".qpdata": through_qpdata,
        "there and back": lambda objects: through(through_qpdata(objects), ".xml"),
    }.get(request.param, lambda objects: through(objects, request.param))


@pytest.fixture
def graded(aperio):
    return aperio.file(
        aperio.layer(
            headers({9998: "Text", 1: "Description", 2: "Gleason", 3: "Percent", 4: "Block"}),
            aperio.square(0, 5, extra=attributes({1: "cribriform", 2: "4+3", 3: "12.5", 4: "007"})),
            aperio.square(10, 15, extra=attributes({1: "", 2: "6"})),
            Name="Tumour",
            extra=attributes({"Description": "Second reading", "Reader": "AB"}),
        )
    )


def test_columns_and_the_layers_attributes_are_kept(graded, carried):
    """C8"""
    found = carried(read_annotations(graded))
    layer = {"Layer description": "Second reading", "Layer attribute: Reader": "AB"}
    first = {"ANNOTATION_DESCRIPTION": "cribriform", "Gleason": "4+3", "Block": "007"}
    assert found.metadata.tolist() == [first | layer, {"Gleason": "6"} | layer]
    assert [numbers(found, 0), numbers(found, 1)] == [{"Percent": 12.5}, {}]
    assert found.classes.tolist() == ["Tumour"] * 2


def test_they_are_written_where_imagescope_keeps_them(graded, tmp_path):
    """C8"""
    assert write_annotations(graded, tmp_path / "b.xml") == []
    (layer,) = etree.parse(tmp_path / "b.xml").getroot()
    (column,) = layer.xpath(".//AttributeHeader[@Name='Gleason']/@Id")
    assert layer.xpath(f".//Region//Attribute[@Name='{column}']/@Value") == ["4+3", "6"]
    assert layer.xpath("Attributes/*[@Name='Description']/@Value") == ["Second reading"]


def test_a_column_can_be_the_class(graded):
    assert read_annotations(graded, class_from="gleason").class_names == ["4+3", "6"]


def test_an_unnamed_layer_keeps_its_class_beside_columns(through):
    boxes = [shapely.box(0, 0, 5, 5)] * 2
    for metadata in ({"Reader": "AB"}, {"Layer description": "Second reading"}):
        objects = Annotations.of(boxes, classes="Layer 2", layers="2", metadata=[metadata] * 2)
        assert through(objects, ".xml").class_names == ["Layer 2"]


def analysis(aperio, *results, name="Count", layer_id=5, input_id=1):
    """Each result is the analysed region's Id, its corner and its value."""
    regions = [
        aperio.square(low, low + 5, extra=attributes({70: value}), Id=50 + n, InputRegionId=source)
        for n, (source, low, value) in enumerate(results)
    ]
    extra = f"<InputAnnotationId>{input_id}</InputAnnotationId>"
    extra += attributes({"Algorithm": "Nuclear v9", "Positive": "9"})
    return aperio.layer(
        headers({70: "Positive"}), *regions, extra=extra, Id=layer_id, Type=3, Name=name
    )


def drawn(aperio):
    return aperio.layer(
        *(aperio.square(10 * n, 10 * n + 5, Id=n) for n in (1, 2, 3)), Id=1, Name="A"
    )


def test_results_go_to_the_regions_that_were_analysed(aperio, carried):
    """C8"""
    first = analysis(aperio, (3, 30, "2,5"), (1, 10, "6.5e-001"))
    second = analysis(aperio, (50, 30, "7"), layer_id=6, input_id=5)
    found = carried(aperio.read(drawn(aperio), first, second))
    total = {"Count (whole layer): Positive": 9}
    again = {"Count (2): Positive": 7, "Count (2) (whole layer): Positive": 9}
    assert [numbers(found, row) for row in range(3)] == [
        {"Count: Positive": 0.65} | total,
        {},
        {"Count: Positive": 2.5} | total | again,
    ]
    assert found.metadata[0] == {"Count (whole layer): Algorithm": "Nuclear v9"}


def test_results_are_kept_when_the_drawn_layer_is_gone(aperio):
    found = aperio.read(
        analysis(aperio, (1, 10, 4)), analysis(aperio, (1, 10, 5), name="B", layer_id=6)
    )
    assert len(found) == 1
    assert numbers(found, 0).items() >= {("Count: Positive", 4), ("B: Positive", 5)}


def test_what_no_object_can_carry_is_reported(aperio):
    hole = aperio.square(1, 2, extra=attributes({"Why": "fold"}), NegativeROA=1)
    notes = " ".join(
        aperio.read(
            drawn(aperio),
            aperio.layer(aperio.square(0, 5), hole, Id=2),
            aperio.layer(Id=3, Name="Empty", extra=attributes({"Description": "Not yet"})),
            analysis(aperio, (8, 80, 1), (2, 24, 2)),
        ).notes
    )
    for words in (
        "results of 1 region",
        "1 region whose outline was changed",
        "columns of 1 region",
        "description of 1 layer",
    ):
        assert words in notes


def test_aperios_own_results_match_the_outline(data):
    """C8"""
    found = read_annotations(data / "formats/aperio/negative_algo.xml")
    area = found.measurements["pTDP-43 Colour Deconvolution-v4 output: Total Analysis Area (mm^2)"]
    assert area[0] == pytest.approx(found.geometries[0].area * 0.252**2 / 1e6, rel=1e-3)
    assert np.isnan(area[1])


def test_only_the_measurements_that_are_left_out_are_losses(tmp_path):
    objects = Annotations.of(
        [shapely.box(0, 0, 5, 5)] * 4,
        kinds=["annotation", "annotation", "annotation", "cell"],
        predicted=[False, False, True, False],
        measurements={"m": [1, np.inf, 2, 3]},
    )
    assert "measurements of 3 objects" in " ".join(write_annotations(objects, tmp_path / "a.xml"))
    assert np.nansum(read_annotations(tmp_path / "a.xml").measurements["m"]) == 1


WORDS = st.text("a<>&\"'é\n 腫", max_size=6).map(lambda text: f"x{text}x")
FINITE = st.floats(allow_nan=False, allow_infinity=False)


@given(st.dictionaries(WORDS, WORDS, min_size=1), FINITE)
def test_any_metadata_and_number_come_back(tmp_path_factory, metadata, value):
    path = tmp_path_factory.mktemp("columns") / "a.xml"
    metadata |= {f"Layer attribute: {key}": text for key, text in metadata.items()}
    objects = Annotations.of(
        [shapely.box(0, 0, 5, 5)], classes="A", metadata=[metadata], measurements={"m": [value]}
    )
    write_annotations(objects, path)
    found = read_annotations(path)
    assert (found.metadata[0], numbers(found, 0)) == (metadata, {"m": value})
