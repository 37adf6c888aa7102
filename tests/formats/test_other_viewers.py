import json
from pathlib import Path

import pytest
import shapely

from histobridge.annotations import Annotations
from histobridge.classes import has_class
from histobridge.errors import InputError
from histobridge.formats import read_annotations, write_annotations
from histobridge.slides.info import SlideInfo

MRXS = SlideInfo(Path("a.mrxs"), 1000, 2000, 0.25, "mirax", (100, 200, 500, 600))
SCN = SlideInfo(Path("a.scn"), 1000, 2000, 0.25, "leica", (100, 200, 500, 600))
SVS = SlideInfo(Path("a.svs"), 1000, 2000, 0.25, "aperio")
NDPI = SlideInfo(Path("a.ndpi"), 1000, 2000, 0.5, "hamamatsu", centre_offset_nm=(50_000, -600_000))


def test_qupaths_origin_is_the_corner_of_the_scanned_area(tmp_path):
    path = tmp_path / "a.geojson"
    path.write_text('{"type": "Point", "coordinates": [0, 0]}')
    found = read_annotations(path, slide=MRXS)
    assert found.geometries[0] == shapely.Point(100, 200)
    write_annotations(found, path, slide=MRXS)
    assert json.loads(path.read_text())["features"][0]["geometry"]["coordinates"] == [0, 0]


@pytest.mark.parametrize("written_with", [None, MRXS])
@pytest.mark.parametrize("read_with", [None, MRXS])
def test_our_own_geojson_says_where_its_origin_is(tmp_path, written_with, read_with):
    point = shapely.Point(150, 250)
    write_annotations(Annotations.of([point]), tmp_path / "a.geojson", slide=written_with)
    assert read_annotations(tmp_path / "a.geojson", slide=read_with).geometries[0] == point


def test_halo_counts_from_the_bounds_of_mrxs_and_imagescope_does_not(aperio):
    for tool, corner in (("Rectangle", (101, 202)), ("1", (1, 2))):
        layer = aperio.layer(aperio.region([(1, 2), (5, 6)], Type=tool))
        assert aperio.read(layer, slide=MRXS).geometries[0].bounds[:2] == corner


def test_only_scn_is_turned_and_it_is_turned_back(aperio, tmp_path):
    layer = aperio.layer(aperio.region([(600, 0)], Type=5), aperio.region([(0, 500)], Type=5))
    assert aperio.read(layer, slide=SVS).geometries[0] == shapely.Point(600, 0)
    found = aperio.read(layer, slide=SCN)
    assert shapely.get_coordinates(found.geometries).tolist() == [[100, 200], [600, 800]]
    write_annotations(found, tmp_path / "back.xml", slide=SCN)
    assert read_annotations(tmp_path / "back.xml").geometries[0] == shapely.Point(600, 0)


def test_objects_off_the_slide_are_reported(aperio):
    found = aperio.read(aperio.layer(aperio.square(0, 5), aperio.square(3000, 3005)), slide=SVS)
    assert "1 object outside a.svs" in found.notes[0]


def test_ndpa_needs_its_slide_and_a_pin_at_the_offset_is_the_centre(data):
    path = data / "formats/ndpa/handmade_mixed.ndpa"
    with pytest.raises(InputError, match="`slide`"):
        read_annotations(path)
    found = read_annotations(path, slide=NDPI)
    assert found.classes.tolist() == ["Tumor", "Margin", "Review here"]
    assert shapely.area(found.geometries).tolist() == [200 * 400, 0, 0]
    assert found.geometries[2] == shapely.Point(500, 1000)
    assert "Skipped 1 object with no coordinates." in found.notes


@pytest.mark.parametrize(("x", "count", "share"), [(0, 1, 0.75), (90_000, 2, 1.25)])
def test_ndpa_circles_titled_clear_are_holes_where_they_lie_in_something(tmp_path, x, count, share):
    views = "".join(
        f'<ndpviewstate><title>{title}</title><annotation type="circle"><x>{centre}</x><y>0</y>'
        f"<radius>{radius}</radius></annotation></ndpviewstate>"
        for title, centre, radius in (("Tumor", 0, 10_000), ("clear", x, 5_000))
    )
    (tmp_path / "a.ndpa").write_text(f"<annotations>{views}</annotations>")
    found = read_annotations(tmp_path / "a.ndpa", slide=NDPI)
    assert len(found) == count
    assert shapely.area(found.geometries).sum() == pytest.approx(share * 3.1416 * 20**2, rel=1e-3)


def test_halo_shapes_keep_their_kind(data):
    found = read_annotations(data / "formats/halo/all_types.annotations")
    assert found.shapes[:6].tolist() == ["rectangle"] * 2 + ["ellipse"] * 2 + ["ruler"] * 2
    assert shapely.get_dimensions(found.geometries).tolist() == [2, 2, 2, 2, 1, 1, 2, 0, 1, 2]


def test_halo_holes_match_another_tools_conversion(data):
    ours = read_annotations(data / "formats/halo/multiple_holes.annotations")
    theirs = read_annotations(data / "formats/qupath-geojson/foreign_from_halo.geojson")
    assert ours.geometries[0].area == pytest.approx(theirs.geometries[0].area, rel=1e-6)


def test_asap_types_and_a_spline_through_its_control_points(data):
    found = read_annotations(data / "formats/asap/all_types.xml")
    assert shapely.get_dimensions(found.geometries).tolist() == [0, 2, 2, 2, 1]
    spline = found.geometries[3].exterior
    assert len(spline.coords) > 20
    assert spline.distance(shapely.Point(7979.69043, 20048.4746)) < 1e-6
    groups = read_annotations(data / "formats/asap/cmu1_groups.xml")
    assert groups.colors == {"malignant": (100, 254, 46), "benign": (100, 254, 46)}


def test_ndpa_is_placed_by_each_axis(tmp_path):
    """B4"""
    across, down = 0.2265, 0.2272  # 0.3% apart
    slide = SlideInfo(
        Path("a.ndpi"),
        100_000,
        60_000,
        (across * down) ** 0.5,
        aspect=down / across,
        centre_offset_nm=(7000, -9000),
    )
    x, y = 7000 + 45_000 * across * 1000, -9000 - 25_000 * down * 1000
    pin = f'<annotation type="pin"><x>{x}</x><y>{y}</y></annotation>'
    (tmp_path / "a.ndpa").write_text(
        f"<annotations><ndpviewstate>{pin}</ndpviewstate></annotations>"
    )
    (point,) = read_annotations(tmp_path / "a.ndpa", slide=slide).geometries
    assert (point.x, point.y) == pytest.approx((95_000, 5_000), abs=0.01)


def test_camelyons_groups_are_classes_that_can_be_named(tmp_path):
    """C5"""
    groups = ["_0", "_1", "_2", "Exclusion"]
    dot = '<Coordinates><Coordinate Order="0" X="1" Y="1"/></Coordinates>'
    drawn = "".join(
        f'<Annotation Name="_2" Type="Dot" PartOfGroup="{g}">{dot}</Annotation>' for g in groups
    )
    (tmp_path / "a.xml").write_text(
        f"<ASAP_Annotations><Annotations>{drawn}</Annotations><AnnotationGroups>"
        '<Group Name="_1" PartOfGroup="Tumor"/></AnnotationGroups></ASAP_Annotations>'
    )
    found = read_annotations(tmp_path / "a.xml")
    assert found.classes.tolist() == groups
    assert has_class(found, ["_2", "exclusion"]).tolist() == [False, False, True, True]
    assert found.metadata.tolist() == [None, {"Parent group": "Tumor"}, None, None]
