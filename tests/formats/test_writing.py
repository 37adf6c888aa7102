import json
import re
from dataclasses import replace

import numpy as np
import pytest
import rasterio.features
import shapely
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from lxml import etree

from histobridge.annotations import Annotations
from histobridge.formats import read_annotations, write_annotations

FORMATS = pytest.mark.parametrize("suffix", [".xml", ".geojson"])
reusing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def traced(mask, merged):
    found = [
        (shapely.geometry.shape(s), int(v)) for s, v in rasterio.features.shapes(mask, mask > 0)
    ]
    if merged:
        values = sorted({value for _, value in found})
        found = [(shapely.union_all([g for g, v in found if v == each]), each) for each in values]
    return Annotations.of([g for g, _ in found], classes=[f"c{value}" for _, value in found])


def painted(annotations, shape):
    mask = np.zeros(shape, np.uint8)
    for geometry, name in zip(annotations.geometries, annotations.classes, strict=True):
        rasterio.features.rasterize([(geometry, int(name[1:]))], out=mask)
    return mask


@FORMATS
@reusing_fixtures
@given(arrays(np.uint8, (9, 9), elements=st.integers(0, 2)), st.booleans())
def test_a_mask_survives_a_file(through, suffix, mask, merged):
    objects = traced(mask, merged)
    back = through(objects, suffix)
    assert (painted(back, mask.shape) == mask).all()
    assert len(back) == len(objects)


@FORMATS
@pytest.mark.parametrize("merged", [False, True])
def test_noise_and_deeply_nested_islands_survive_a_file(through, suffix, merged):
    depth = np.abs(np.mgrid[-20:21, -20:21]).max(axis=0)
    noise = np.random.default_rng(1).choice(3, depth.shape, p=[0.3, 0.6, 0.1])
    for mask in (depth % 2, depth % 3, noise, np.indices(depth.shape).sum(axis=0) % 2):
        mask = mask.astype(np.uint8)
        assert (painted(through(traced(mask, merged), suffix), mask.shape) == mask).all()


def test_no_layer_relies_on_how_imagescope_treats_an_island(tmp_path):
    ring = shapely.box(0, 0, 10, 10).difference(shapely.box(2, 2, 8, 8))
    objects = Annotations.of([shapely.box(4, 4, 6, 6), ring, shapely.box(7, 0, 12, 5)], classes="A")
    write_annotations(objects, tmp_path / "a.xml")
    layers = etree.parse(tmp_path / "a.xml").findall("Annotation")
    assert [layer.get("Name") for layer in layers] == ["A", "A"]
    signs = [[region.get("NegativeROA") for region in layer.iter("Region")] for layer in layers]
    assert signs == [["0", "1"], ["0", "0"]]
    assert sorted(shapely.area(read_annotations(tmp_path / "a.xml").geometries)) == [4, 25, 64]


def test_xml_has_imagescopes_skeleton_and_metrics(data, tmp_path):
    original = data / "formats/aperio/glomeruli_a.xml"
    write_annotations(read_annotations(original), tmp_path / "a.xml")
    assert (tmp_path / "a.xml").read_bytes().startswith(b"<Annotations ")
    pairs = zip(etree.parse(original).iter(), etree.parse(tmp_path / "a.xml").iter(), strict=True)
    for theirs, ours in pairs:
        assert (ours.tag, ours.keys()) == (theirs.tag, theirs.keys())
        for name in set(theirs.keys()) - {"Zoom", "Selected", "Id", "DisplayId"}:
            assert ours.get(name) == theirs.get(name)


def test_every_real_file_keeps_its_objects_through_geojson_and_xml(data, through):
    folders = ("aperio", "asap", "halo", "qupath-geojson")
    paths = [path for folder in folders for path in (data / "formats" / folder).iterdir()]
    assert len(paths) > 45
    for path in paths:
        before = read_annotations(path)
        after = through(through(before, ".geojson"), ".xml")
        assert after.class_names == before.class_names, path
        assert after.colors == {name: before.color_of(name) for name in before.class_names}, path
        assert sorted(zip(after.classes, after.names, strict=True)) == sorted(
            zip(before.classes, before.names, strict=True)
        ), path
        _, apart = shapely.STRtree(shapely.centroid(after.geometries)).query_nearest(
            shapely.centroid(before.geometries), return_distance=True
        )
        assert (apart < 0.2).all(), path
        expected = shapely.area(before.geometries).sum()
        assert shapely.area(after.geometries).sum() == pytest.approx(expected, rel=5e-4), path


def test_a_repaired_stroke_is_still_one_region(data, tmp_path):
    found = read_annotations(data / "formats/aperio/monuseg_open_selfcross.xml")
    write_annotations(found, tmp_path / "a.xml")
    assert (tmp_path / "a.xml").read_text().count('NegativeROA="0"') == 359


def everything():
    return Annotations.of(
        [
            shapely.box(0, 0, 50, 40),
            shapely.Polygon([(1, 1), (9.25, 1), (5, 8.5)]),
            shapely.LineString([(0, 0), (3, 4)]),
            shapely.LineString([(0, 0), (3, 4), (9, 0)]),
            shapely.MultiPoint([(1, 2), (3, 4)]),
        ],
        classes=["Tumor: Positive", "Zoë's <&>", "", "Tumor: Positive", "Tumor: Positive"],
        names=['a\n"b" 🔬', "", "head", "", ""],
        ids=["7eb0fe59-4fe6-3358-9b15-38867d1c46ac", "mine", "", "", ""],
        kinds=["annotation", "cell", "annotation", "annotation", "detection"],
        shapes=["rectangle", "", "arrow", "", ""],
        layers=["3", "", "", "", ""],
        parents=[-1, 0, -1, -1, -1],
        planes=[(-1, 0, 0), (1, 2, 3), *[(-1, 0, 0)] * 3],
        predicted=[True, False, False, False, False],
        locked=[True, False, False, False, False],
        object_colors=[-1, 0x010203, -1, -1, -1],
        nuclei=[None, shapely.box(4, 2, 5, 3), None, None, None],
        metadata=[{"ANNOTATION_DESCRIPTION": "é", "by": "x"}, None, None, None, None],
        measurements={"Area": [1.5, np.nan, 2, 3, 4]},
        colors={"Unused": (9, 9, 9), "Tumor: Positive": (1, 2, 3), "Zoë's <&>": (4, 5, 6)},
        mpp=0.25,
    )


def test_geojson_keeps_every_column(through):
    before = everything()
    after = replace(through(before, ".geojson"), notes=())
    np.testing.assert_equal(vars(after), vars(before))


def test_xml_keeps_what_it_can_and_reports_the_rest(tmp_path):
    losses = " ".join(write_annotations(everything(), tmp_path / "a.xml"))
    for lost in (
        "measurements",
        "ids",
        "parents",
        "types",
        "nucleus",
        "planes",
        "colours",
        "locks",
    ):
        assert lost in losses
    after = read_annotations(tmp_path / "a.xml")
    assert sorted(
        zip(after.classes, after.names, shapely.to_wkt(after.geometries), strict=True)
    ) == (
        sorted(
            zip(
                everything().classes,
                everything().names,
                shapely.to_wkt(everything().geometries),
                strict=True,
            )
        )
    )
    assert after.colors == everything().colors
    assert after.shapes[after.names == "head"].tolist() == ["arrow"]


def test_layer_ids_and_a_second_layers_colour_survive(aperio, through):
    before = aperio.read(
        aperio.layer(aperio.square(0, 5), Id=7, LineColor=255),
        aperio.layer(aperio.square(0, 6), Id=2, Name="A", LineColor=65280),
        aperio.layer(aperio.square(0, 7), Id=4, Name="a", LineColor=65535),
    )
    after = through(through(before, ".geojson"), ".xml")
    assert after.layers.tolist() == ["7", "2", "4"]
    assert after.object_colors.tolist() == [-1, -1, 0xFFFF00]


@reusing_fixtures
@given(arrays(float, (7, 2), elements=st.floats(0, 2), unique=True))
def test_outlines_are_valid_after_rounding_and_in_float32(tmp_path, points):
    ring = shapely.make_valid(shapely.Polygon(points + 150_000), method="structure")
    losses = write_annotations(Annotations.of([ring]), tmp_path / "a.geojson")
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert len(features) == 1 or "Left out 1" in losses[-1]
    for feature in features:
        geometry = shapely.geometry.shape(feature["geometry"])
        written = shapely.get_coordinates(geometry)
        assert geometry.is_valid and geometry.geom_type != "GeometryCollection"
        assert (written == written.round(2)).all()
        assert shapely.transform(geometry, lambda xy: xy.astype("f4").astype(float)).is_valid


def test_a_gap_that_float32_closes_is_mended_and_reported(tmp_path):
    x = 200_000
    halves = shapely.MultiPolygon(
        [shapely.box(x - 9, 0, x + 0.01, 9), shapely.box(x + 0.02, 0, x + 9, 9)]
    )
    (loss,) = write_annotations(Annotations.of([halves]), tmp_path / "a.geojson")
    assert "Moved the vertices of 1 object" in loss
    assert read_annotations(tmp_path / "a.geojson").geometries[0].area == 18 * 9


def test_geojson_avoids_what_qupath_refuses(tmp_path):
    objects = Annotations.of(
        [shapely.MultiPolygon([shapely.box(0, 0, 1, 1)])] * 2,
        classes=["A", ": B\t:"],
        measurements={"m": [np.nan, np.inf]},
    )
    assert len(write_annotations(objects, tmp_path / "a.geojson")) == 1
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert not re.search("null|NaN|Infinity|MultiPolygon", json.dumps(features))
    assert [f["properties"]["classification"]["name"] for f in features] == ["A", "B"]
    assert all(len(f["properties"]["classification"]["color"]) == 3 for f in features)


@FORMATS
def test_a_cut_ellipse_or_rectangle_is_written_as_drawn(through, suffix):
    half = shapely.Point(0, 0).buffer(50).intersection(shapely.box(0, -60, 60, 60))
    slanted = shapely.Polygon([(0, 5), (5, 0), (10, 5), (5, 10)])
    back = through(Annotations.of([half, slanted], shapes=["ellipse", "rectangle"]), suffix)
    assert back.shapes.tolist() == ["", ""]


@FORMATS
def test_the_same_objects_give_the_same_bytes_and_no_backup(tmp_path, suffix):
    objects = replace(everything(), predicted=np.ones(5, bool))
    for _ in range(2):
        write_annotations(objects, tmp_path / f"a{suffix}", backup=True)
    assert len(list(tmp_path.iterdir())) == 1
    write_annotations(objects[:1], tmp_path / f"a{suffix}", backup=True)
    assert len(read_annotations(tmp_path / f"a{suffix}.backup-1")) == 5


@FORMATS
def test_no_objects_still_declare_their_classes(through, suffix):
    assert through(Annotations.of(colors={"A": (1, 2, 3)}), suffix).colors == {"A": (1, 2, 3)}
